//! The firewall that vaults, storage accounts and registries share.

use serde_json::Value;

use crate::cidr;
use crate::json::{is, items, text};
use crate::wire::Origin;

/// Whether the service with these `properties` lets a request in.
pub fn admits(properties: &Value, origin: &Origin) -> bool {
    let rules = &properties["networkAcls"];
    match origin {
        Origin::PrivateEndpoint | Origin::Operator => true,
        _ if is(&properties["publicNetworkAccess"], "Disabled") => false,
        _ if !is(&rules["defaultAction"], "Deny") => true,
        Origin::Internet(address) => items(&rules["ipRules"])
            .iter()
            .any(|rule| cidr::range(text(&rule["value"])).is_some_and(|range| range.contains(address))),
        Origin::Subnet(id) => items(&rules["virtualNetworkRules"]).iter().any(|rule| is(&rule["id"], id)),
        Origin::Host(_) => false,
    }
}
