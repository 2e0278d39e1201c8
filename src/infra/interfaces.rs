//! The network interfaces of a scale set's VMs: their addresses, their security group, and the backend pools that they are in.
//!
//! A VM has its own copy of the model's network settings, so a write of the model neither shows nor undoes an edit of it.

use std::collections::BTreeMap;

use azure::json::{self, items, text};
use azure::{Azure, ResourceId};
use serde_json::{Value, json};

use crate::error::Result;

const POOLS: &str = "loadBalancerBackendAddressPools";

#[derive(Clone, Debug)]
pub struct Interface {
    pub address: String,
    pools: Vec<ResourceId>,
    security_group: Option<ResourceId>,
    is_public: bool,
}

/// What the interfaces of one scale set should be attached to.
#[derive(Clone, Debug)]
pub struct Attachments {
    /// Each backend pool of ours, and whether the VMs are in it.
    pub pools: Vec<(ResourceId, bool)>,
    /// The one among them that a VM with a public address of its own does without.
    pub outbound_pool: ResourceId,
    pub security_group: ResourceId,
}

impl Interface {
    /// Whether it lacks any of them.
    pub fn is_detached(&self, wanted: &Attachments) -> bool {
        self.security_group.is_none() || !self.missing(wanted).is_empty()
    }

    fn missing<'a>(&self, wanted: &'a Attachments) -> Vec<&'a ResourceId> {
        let is_needed = |pool| !(self.pools.contains(pool) || self.is_public && *pool == wanted.outbound_pool);
        wanted.pools.iter().filter(|(pool, is_in)| *is_in && is_needed(pool)).map(|(pool, _)| pool).collect()
    }
}

/// By the ARM id of their VM.
pub async fn list(azure: &Azure, scale_set: &ResourceId) -> Result<BTreeMap<ResourceId, Interface>> {
    // The network service answers this path, and only at a few old versions.
    let call = azure.at(format!("{scale_set}/networkInterfaces")).query("api-version", "2018-10-01");
    let parse = |interface: &Value| {
        let settings = &interface["properties"]["ipConfigurations"][0]["properties"];
        let parsed = Interface {
            address: text(settings, "privateIPAddress").to_owned(),
            pools: items(&settings[POOLS]).iter().filter_map(json::id).collect(),
            security_group: json::id(&interface["properties"]["networkSecurityGroup"]),
            is_public: !settings["publicIPAddress"].is_null(),
        };
        Some((json::id(&interface["properties"]["virtualMachine"])?, parsed))
    };
    Ok(call.list_with(|interface| parse(&interface)).await?.into_iter().flatten().collect())
}

/// The same, of several scale sets.
pub async fn list_all(
    azure: &Azure,
    scale_sets: impl Iterator<Item = &ResourceId>,
) -> Result<BTreeMap<ResourceId, Interface>> {
    Ok(futures::future::try_join_all(scale_sets.map(|id| list(azure, id))).await?.into_iter().flatten().collect())
}

/// Attaches what the `interface` of `vm` lacks. Bringing the VM to the model would too, but reimages one that is outdated.
pub async fn attach(azure: &Azure, vm: &ResourceId, interface: &Interface, wanted: &Attachments) -> Result<()> {
    let pools = interface.missing(wanted);
    let Some(mut found) = azure.at(vm).get().await? else { return Ok(()) };
    let mut network = found["properties"]["networkProfileConfiguration"].take();
    let Some(own) = network.pointer_mut("/networkInterfaceConfigurations/0/properties") else { return Ok(()) };
    if interface.security_group.is_none() {
        own["networkSecurityGroup"] = json!({ "id": wanted.security_group });
    }
    let Some(settings) = own.pointer_mut("/ipConfigurations/0/properties") else { return Ok(()) };
    let is_joined = |id: &str| pools.iter().any(|pool| pool.as_str().eq_ignore_ascii_case(id));
    json::share(settings, POOLS, "id", is_joined, &Vec::from_iter(pools.iter().map(|id| json!({ "id": id }))));
    let body = json!({ "location": found["location"], "properties": { "networkProfileConfiguration": network } });
    azure.at(vm).if_match(found["etag"].as_str()).put(&body).await?;
    Ok(())
}
