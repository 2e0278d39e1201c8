//! User-assigned managed identities.

use serde_json::json;

use crate::arm::kind::Kind;
use crate::arm::versions;
use crate::json::{fill, text};
use crate::wire::refuse;
use crate::{cloud, timings, types};

pub static IDENTITIES: Kind = Kind {
    name: types::IDENTITY,
    versions: versions::IDENTITY,
    pending: [""; 2],
    admit: |world, draft| {
        let name = draft.name();
        let is_valid = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if !is_valid || !(3..=128).contains(&name.len()) || name.starts_with(['-', '_']) {
            refuse!(400, "BadRequest", "The identity name '{name}' must be 3 to 128 letters, digits, '-' or '_'.");
        }
        draft.keep("tenantId", cloud::TENANT_ID);
        draft.keep("principalId", world.guid());
        draft.keep("clientId", world.guid());
        fill(&mut draft.body, json!({ "tags": {} }));
        fill(&mut draft.hidden, json!({ "replicated": world.due(timings::PRINCIPAL_REPLICATION) }));
        Ok(())
    },
    // This provider alone spells the segment in lower case.
    present: |_, _, body, _| body["id"] = text(&body["id"]).replacen("/resourceGroups/", "/resourcegroups/", 1).into(),
    ..Kind::PLAIN
};
