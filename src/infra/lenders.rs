//! The statestores on which a cluster's servers were given roles for a restore or a replica.
//!
//! Each has a tag on the internal load balancer, so that whoever comes after a kill finds the roles, with any
//! configuration or with none.

use azure::ResourceId;

use super::resource::Resource;
use crate::stored::short_hash;

const PREFIX: &str = "rke2-azure-lender-";

/// Their vaults' ids, in lower case.
pub fn list(Resource(balancer): &Resource) -> Vec<String> {
    let tags = balancer["tags"].as_object().into_iter().flatten();
    let ours = tags.filter(|(key, _)| key.to_lowercase().starts_with(PREFIX));
    ours.filter_map(|(_, id)| id.as_str()?.parse().ok()).map(|id| key(&id)).collect()
}

/// How the planners know the statestore of this `vault`.
pub fn key(vault: &ResourceId) -> String {
    vault.as_str().to_lowercase()
}

pub fn set(balancer: &mut Resource, vault: &ResourceId, is_lender: bool) {
    let id = key(vault);
    balancer.set_tag(&format!("{PREFIX}{}", short_hash(&id, 8)), is_lender.then_some(&id));
}
