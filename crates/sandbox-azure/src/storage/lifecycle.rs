//! An account's lifecycle management policy. Of its actions only deletion has an effect here.
//!
//! Azure runs a policy about once a day. Here it has always just run.

use serde_json::Value;

use crate::arm::kind::{Draft, Kind};
use crate::arm::versions::STORAGE;
use crate::clock::Millis;
use crate::id;
use crate::json::{is, items, text};
use crate::state::contents::Blob;
use crate::state::world::World;
use crate::wire::{Answer, refuse};

const DAY: f64 = 86_400_000.0;

pub static POLICIES: Kind = Kind {
    name: "Microsoft.Storage/storageAccounts/managementPolicies",
    versions: STORAGE,
    created: 200,
    missing: "ManagementPolicyNotFound",
    admit,
    ..Kind::CHILD
};

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let rules = items(&draft.body["properties"]["policy"]["rules"]);
    if !draft.name().eq_ignore_ascii_case("default") {
        refuse!(400, "InvalidResourceName", "The name of a management policy is always 'default'.");
    } else if !(1..=100).contains(&rules.len()) {
        refuse!(400, "InvalidManagementPolicyRule", "A management policy has 1 to 100 rules.");
    }
    for (index, rule) in rules.iter().enumerate() {
        let is_repeated = rules[..index].iter().any(|other| other["name"] == rule["name"]);
        if let Some(lack) = lack(rule).or(is_repeated.then_some("a name of its own")) {
            refuse!(400, "InvalidManagementPolicyRule", "The rule {} needs {lack}.", rule["name"]);
        }
    }
    draft.body["name"] = "DefaultManagementPolicy".into();
    draft.properties()["lastModifiedTime"] = world.timestamp().into();
    Ok(())
}

fn lack(rule: &Value) -> Option<&'static str> {
    let (name, Value::Object(actions)) = (text(&rule["name"]), &rule["definition"]["actions"]) else {
        return Some("actions");
    };
    let filters = &rule["definition"]["filters"];
    let types = items(&filters["blobTypes"]);
    let steps: Vec<_> = actions.values().filter_map(Value::as_object).flatten().collect();
    let mut ages = steps.iter().filter_map(|(_, condition)| condition.as_object()).flat_map(|it| it.values());
    Some(if !(1..=256).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        "a name of up to 256 letters and digits"
    } else if rule["type"] != "Lifecycle" {
        "the type Lifecycle"
    } else if types.is_empty() || types.iter().any(|it| it != "blockBlob" && it != "appendBlob") {
        "blobTypes, of blockBlob and appendBlob"
    } else if items(&filters["prefixMatch"]).len() > 10 {
        "at most 10 prefixes"
    } else if steps.is_empty() {
        "actions"
    } else if types.iter().any(|it| it == "appendBlob") && steps.iter().any(|(step, _)| *step != "delete") {
        "to leave out appendBlob, or to do nothing but delete"
    } else if ages.any(|days| days.as_f64().is_none_or(|days| days.fract() != 0.0 || !(0.0..=99_999.0).contains(&days)))
    {
        "a whole number of days, from 0 to 99999"
    } else {
        return None;
    })
}

/// `path` starts with the container's name, as a rule's prefixes do.
fn deletes(rule: &Value, path: &str, blob: &Blob, now: Millis) -> bool {
    let (filters, condition) = (&rule["definition"]["filters"], &rule["definition"]["actions"]["baseBlob"]["delete"]);
    let prefixes = items(&filters["prefixMatch"]);
    let is_past = |key: &str, since: Millis| condition[key].as_f64().is_some_and(|it| (now - since) as f64 > it * DAY);
    rule["enabled"] != false
        // System containers, such as `$web`, are spared.
        && !path.starts_with('$')
        && items(&filters["blobTypes"]).iter().any(|it| is(it, blob.type_name()))
        && items(&filters["blobIndexMatch"]).is_empty()
        && (prefixes.is_empty() || prefixes.iter().any(|prefix| path.starts_with(text(prefix))))
        && (is_past("daysAfterModificationGreaterThan", blob.modified)
            || is_past("daysAfterCreationGreaterThan", blob.created))
}

/// Deletes the blobs of every account that its policy has had enough of.
pub fn run(world: &mut World) {
    let mut doomed = Vec::new();
    for policy in world.store.list(POLICIES.name, "") {
        let rules = items(&policy.properties()["policy"]["rules"]);
        for (container, contents) in &world.contents.containers {
            let blobs = contents.blobs.iter().filter(|_| id::within(container, id::parent(policy.id())));
            for (name, blob) in blobs {
                let path = format!("{}/{name}", id::name(container));
                if rules.iter().any(|rule| deletes(rule, &path, blob, world.now)) {
                    doomed.push((container.clone(), name.clone()));
                }
            }
        }
    }
    doomed.iter().for_each(|(container, name)| world.contents.commit(container, name, None));
}
