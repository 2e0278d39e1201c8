//! Secrets. ARM shows the newest version without its value; all versions are the resource's hidden part.

use serde_json::{Value, json};

use crate::arm::kind::{Draft, Endpoint, Kind, endpoint};
use crate::arm::{versions, view};
use crate::json::{at, fill, items, items_mut, merge, text};
use crate::route::Request;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Reply, refuse};
use crate::{id, types};

pub static SECRETS: Kind = Kind {
    name: types::SECRET,
    versions: versions::VAULT,
    created: 200,
    missing: "ResourceNotFound",
    admit,
    ..Kind::CHILD
};

pub const ENDPOINTS: &[Endpoint] = &[endpoint(
    ("PATCH", "Microsoft.KeyVault/vaults/*/secrets/*"),
    versions::VAULT,
    "Microsoft.KeyVault/vaults/secrets/write",
    patch,
)];

const MAX_BYTES: usize = 25_600;
/// Those that can be written.
const ATTRIBUTES: [&str; 3] = ["enabled", "nbf", "exp"];

/// Through ARM, a write that changes nothing makes no version.
fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let mut sent = draft.body["properties"].clone();
    sent["tags"] = draft.body["tags"].clone();
    let newest = items(&draft.hidden["versions"]).last();
    fill(at(&mut sent, "attributes"), json!({ "enabled": true }));
    let is_same = newest.is_some_and(|newest| {
        ["value", "contentType", "tags"].iter().all(|key| newest[key] == sent[key])
            && ATTRIBUTES.iter().all(|key| newest["attributes"][key] == sent["attributes"][key])
    });
    let old = Entry { body: draft.old.clone(), hidden: draft.hidden.clone(), ..Entry::default() };
    let entry = if is_same { old } else { with_version(world, &draft.id, &sent)? };
    (draft.body, draft.hidden) = (entry.body, entry.hidden);
    Ok(())
}

/// A value makes a new version. All else changes the newest.
fn patch(world: &mut World, request: &Request) -> Answer {
    let secret = view::require(world, &SECRETS, &request.route.id)?;
    let (id, mut sent) = (secret.id().to_owned(), request.call.body["properties"].clone());
    *at(&mut sent, "tags") = request.call.body["tags"].clone();
    if sent["value"].is_null() {
        update(world, &id, items(&secret.hidden["versions"]).len().saturating_sub(1), &sent);
    } else {
        let secret = with_version(world, &id, &sent)?;
        world.store.put(secret);
    }
    Reply::ok(world.store.body(&id))
}

/// Changes the attributes, content type and tags of the version at this index, as far as they are sent.
pub fn update(world: &mut World, id: &str, index: usize, sent: &Value) {
    let now = world.now / 1000;
    let Some(Entry { body, hidden, .. }) = world.store.get_mut(id) else { return };
    let versions = items_mut(&mut hidden["versions"]);
    let is_newest = index + 1 == versions.len();
    let Some(version) = versions.get_mut(index) else { return };
    let mut attributes = Value::from_iter(ATTRIBUTES.map(|key| (key, sent["attributes"][key].clone())));
    attributes["updated"] = now.into();
    let changes = json!({ "attributes": attributes, "contentType": sent["contentType"] });
    merge(version, &changes);
    if sent["tags"].is_object() {
        version["tags"] = sent["tags"].clone();
    }
    if is_newest {
        merge(&mut body["properties"], &changes);
        body["tags"] = version["tags"].clone();
        crate::json::drop_nulls(body);
    }
}

/// The secret with this id, after a new version is added from a data-plane request's body.
pub fn with_version(world: &mut World, id: &str, sent: &Value) -> Answer<Entry> {
    let name = id::name(id);
    if !(1..=127).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        refuse!(400, "BadParameter", "The request URI contains an invalid name: {name}");
    } else if sent["value"].as_str().is_none_or(|value| value.len() > MAX_BYTES) {
        refuse!(400, "BadParameter", "The secret {name} needs a value of at most {MAX_BYTES} bytes.");
    } else if sent["tags"].as_object().is_some_and(|tags| tags.len() > 15) {
        refuse!(400, "BadParameter", "The secret {name} has more than 15 tags.");
    }
    let (now, number) = (world.now / 1000, world.token());
    let Some(vault) = world.store.get(id::parent(id)) else {
        refuse!(404, "VaultNotFound", "The vault does not exist.")
    };
    if !vault.hidden["deleted"][name.to_ascii_lowercase()].is_null() {
        refuse!(409, "Conflict", "Secret {name} is currently in a deleted but recoverable state.");
    }
    let uri = format!("{}secrets/{name}", text(&vault.properties()["vaultUri"]));
    let mut version = json!({ "id": format!("{uri}/{number}"), "value": sent["value"] });
    for key in ["contentType", "tags", "attributes"].into_iter().filter(|key| !sent[key].is_null()) {
        version[key] = sent[key].clone();
    }
    fill(at(&mut version, "attributes"), json!({ "enabled": true }));
    (version["attributes"]["created"], version["attributes"]["updated"]) = (now.into(), now.into());

    let mut body = json!({
        "id": id,
        "name": name,
        "type": SECRETS.name,
        "location": vault.body["location"],
        "tags": version["tags"],
        "properties": {
            "contentType": version["contentType"],
            "attributes": version["attributes"],
            "secretUri": uri,
            "secretUriWithVersion": version["id"],
        },
    });
    crate::json::drop_nulls(&mut body);
    let mut hidden = world.store.get(id).map(|old| old.hidden.clone()).unwrap_or_default();
    items_mut(at(&mut hidden, "versions")).push(version);
    Ok(Entry { body, hidden, ..Entry::default() })
}
