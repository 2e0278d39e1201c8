//! Reads the users' own secrets and registries through the management API, which tells a secret's version and never its
//! value.

use azure::{Azure, ResourceId, unless_forbidden};
use lifecycle::external::Lookup;

use super::json::{self, items, text};
use crate::error::Result;

/// The newest version of a secret.
pub async fn secret(azure: &Azure, id: &ResourceId) -> Result<Lookup<String>> {
    Ok(match unless_forbidden(azure.at(id).get().await)? {
        None => Lookup::Denied,
        Some(None) => Lookup::Missing,
        Some(Some(found)) if found["properties"]["attributes"]["enabled"] == false => Lookup::Disabled,
        Some(Some(found)) => match text(&found, "properties/secretUriWithVersion").rsplit_once('/') {
            Some((_, version)) => Lookup::Found(version.to_owned()),
            None => Lookup::Denied,
        },
    })
}

/// The vaults of a subscription that the caller may see.
pub async fn vaults(azure: &Azure, subscription: &str) -> Result<Vec<ResourceId>> {
    let listed = azure.at(format!("/subscriptions/{subscription}/providers/Microsoft.KeyVault/vaults")).list().await;
    Ok(unless_forbidden(listed)?.iter().flatten().filter_map(json::id).collect())
}

/// The object ids that a vault's access policies let read secrets. `None` if it goes by roles, or cannot be read.
pub async fn policy_readers(azure: &Azure, vault: &ResourceId) -> Result<Option<Vec<String>>> {
    let Some(vault) = unless_forbidden(azure.at(vault).get().await)?.flatten() else { return Ok(None) };
    let reads = |policy: &&serde_json::Value| {
        let mut rights = items(&policy["permissions"]["secrets"]).iter().filter_map(|right| right.as_str());
        rights.any(|right| right.eq_ignore_ascii_case("get") || right.eq_ignore_ascii_case("all"))
    };
    let readers = items(&vault["properties"]["accessPolicies"]).iter().filter(reads);
    let readers = readers.map(|policy| text(policy, "objectId").to_lowercase()).collect();
    Ok((vault["properties"]["enableRbacAuthorization"] != true).then_some(readers))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerRegistry {
    pub host: String,
    /// It has permissions by repository, and ignores AcrPull.
    pub is_abac: bool,
}

pub async fn registry(azure: &Azure, id: &ResourceId) -> Result<Lookup<ContainerRegistry>> {
    Ok(match unless_forbidden(azure.at(id).get().await)? {
        None => Lookup::Denied,
        Some(None) => Lookup::Missing,
        Some(Some(found)) => Lookup::Found(ContainerRegistry {
            host: text(&found, "properties/loginServer").to_lowercase(),
            is_abac: text(&found, "properties/roleAssignmentMode") == "AbacRepositoryPermissions",
        }),
    })
}
