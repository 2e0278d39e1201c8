//! Federated identity credentials: whose tokens may log in as a managed identity.

use serde_json::json;

use crate::arm::kind::{Draft, Kind};
use crate::arm::versions;
use crate::json::{items, text};
use crate::seam::Caller;
use crate::state::world::World;
use crate::wire::{Answer, Call, refuse};
use crate::{id, timings, types};

const MOST: usize = 20;
const LONGEST: usize = 600;

pub static CREDENTIALS: Kind =
    Kind { name: types::FEDERATED_CREDENTIAL, versions: versions::FEDERATED_CREDENTIALS, admit, ..Kind::CHILD };

/// Refuses the client's write to any of an identity's credentials while another is under way.
pub fn check_alone(world: &World, call: &Call, identity: &str) -> Answer<()> {
    if call.caller == Caller::Client && world.is_in_flight(identity) {
        refuse!(409, "Conflict", "Concurrent writes to the federated identity credentials of {identity} are denied.");
    }
    Ok(())
}

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let (name, sent) = (draft.name(), &draft.body["properties"]);
    let is_name = (3..=120).contains(&name.len())
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let values = [&sent["issuer"], &sent["subject"], &sent["audiences"][0]].map(text);
    let others: Vec<_> =
        world.store.list(CREDENTIALS.name, id::parent(&draft.id)).filter(|other| other.id() != draft.id).collect();
    let reason = if !is_name {
        format!("Federated Identity Credential name '{name}' is invalid.")
    } else if items(&sent["audiences"]).len() != 1 {
        "Federated identity credentials must have exactly one audience.".into()
    } else if values.contains(&"") {
        "Federated Identity Credential from HTTP body has empty properties.".into()
    } else if values.iter().any(|value| value.len() > LONGEST) {
        format!("The issuer, subject and audience have a limit of {LONGEST} characters.")
    } else if others.iter().any(|other| ["issuer", "subject"].iter().all(|key| other.properties()[key] == sent[key])) {
        "Issuer and subject combination already exists for this Managed Identity.".into()
    } else if others.len() >= MOST {
        format!("A managed identity has at most {MOST} federated identity credentials.")
    } else {
        if draft.old["properties"] != *sent {
            draft.hidden = json!({ "effective": world.due(timings::FEDERATION_PROPAGATION) });
        }
        return Ok(());
    };
    refuse!(400, "BadRequest", "{reason}")
}
