//! The network security groups of servers and agents. Azure lets the tag `VirtualNetwork` in by default, so what must be
//! closed is denied here. That tag covers every route of the subnet, and so under a default route the whole internet.

use std::collections::BTreeSet;

use azure::ResourceId;
use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::json::{self, named, overlay, share};
use super::resource::ResourceSpec;
use crate::spec::{API_PORT, SUPERVISOR_PORT};

const ALLOW_API: &str = "rke2-allow-api";
const DENY_SSH: &str = "rke2-deny-ssh";
const ETCD_PORTS: &str = "2379-2381";

/// The cloud controller's rules count up from 500. Those that only correct Azure's defaults come after them, and after
/// most that people add, and clear of the last few, where both like to put a rule that denies everything.
const LATE: u16 = 4070;

#[derive(Clone, Debug)]
pub struct SecurityGroup {
    id: ResourceId,
    rules: Vec<Value>,
}

/// What of the servers has a public address.
#[derive(Clone, Copy, Debug)]
pub enum Exposure {
    Api,
    EveryPort,
}

impl SecurityGroup {
    /// A Service's packets keep its load balancer's address, which for an internal one is in the nodes' subnet, and has
    /// no rule of the cloud controller's. No rule could close a port to the network and leave it to such a Service.
    pub fn agents(id: ResourceId) -> Self {
        Self { id, rules: Vec::from_iter(rule(DENY_SSH, LATE, "Deny", "22", &["Internet"])) }
    }

    /// As version 0.1.0 built it.
    pub fn first_agents(id: ResourceId) -> Self {
        Self { id, rules: Vec::from_iter(rule(DENY_SSH, 400, "Deny", "22", &["*"])) }
    }

    /// `etcd` is the servers' subnet; within it, etcd's own client certificates keep agents out.
    pub fn servers(id: ResourceId, api: &[String], ssh: &[String], etcd: &[String]) -> Self {
        let rules = [
            rule(ALLOW_API, 100, "Allow", &API_PORT.to_string(), &disjoint(api)),
            rule("rke2-allow-ssh", 110, "Allow", "22", &disjoint(ssh)),
            rule("rke2-allow-etcd", 120, "Allow", ETCD_PORTS, etcd),
            rule(DENY_SSH, 400, "Deny", "22", &["*"]),
            rule("rke2-deny-etcd", 410, "Deny", ETCD_PORTS, &["*"]),
        ];
        Self { id, rules: rules.into_iter().flatten().collect() }
    }

    /// Closes the API and the supervisor to all, ahead of every other rule. A restored server is alone until it has been
    /// given new credentials, and does not pass this group to reach itself.
    pub fn closed(mut self) -> Self {
        self.rules.retain(|rule| rule["name"] != ALLOW_API);
        self.rules.extend(rule("rke2-close-api", 100, "Deny", &API_PORT.to_string(), &["*"]));
        self.rules.extend(rule("rke2-close-supervisor", 101, "Deny", &SUPERVISOR_PORT.to_string(), &["*"]));
        self
    }

    /// Closes what is exposed to all but the `inside` ranges and those that are allowed by name. If the ranges could not
    /// be read, only Azure's tag can tell who is outside.
    pub fn fenced(mut self, exposure: Exposure, inside: &[String]) -> Self {
        let ports = match exposure {
            Exposure::Api => API_PORT.to_string(),
            Exposure::EveryPort => "*".to_owned(),
        };
        let rules = [
            rule("rke2-allow-inside", LATE, "Allow", &ports, inside),
            rule("rke2-allow-probes", LATE + 1, "Allow", &ports, &["AzureLoadBalancer"]),
            rule("rke2-deny-outside", LATE + 2, "Deny", &ports, &[if inside.is_empty() { "Internet" } else { "*" }]),
        ];
        self.rules.extend(rules.into_iter().flatten());
        self
    }
}

/// Leaves out each range that lies in another, since Azure refuses a rule whose ranges overlap.
fn disjoint(ranges: &[String]) -> Vec<&String> {
    let parsed = BTreeSet::from_iter(ranges.iter().filter_map(|range| range.parse::<Ipv4Net>().ok()));
    let is_covered = |range: Ipv4Net| {
        std::iter::successors(range.supernet(), Ipv4Net::supernet).any(|wider| parsed.contains(&wider))
    };
    ranges.iter().filter(|range| !range.parse().is_ok_and(is_covered)).collect()
}

/// `None` if there are no `sources`.
fn rule(name: &str, priority: u16, access: &str, ports: &str, sources: &[impl AsRef<str>]) -> Option<Value> {
    let sources = Vec::from_iter(sources.iter().map(AsRef::as_ref));
    // Azure moves a list of one into the singular field, and takes only one of the two.
    let (one, many) = match sources.as_slice() {
        [] => return None,
        [one] => (Some(one), [].as_slice()),
        many => (None, many),
    };
    Some(json!({ "name": name, "properties": {
        "priority": priority,
        "direction": "Inbound",
        "access": access,
        "protocol": if ports == "*" { "*" } else { "Tcp" },
        "sourceAddressPrefix": one,
        "sourceAddressPrefixes": many,
        "sourcePortRange": "*",
        "destinationAddressPrefix": "VirtualNetwork",
        "destinationPortRange": ports,
    }}))
}

impl ResourceSpec for SecurityGroup {
    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn shape(&self, resource: &mut Value) {
        overlay(resource, &json!({ "properties": {} }));
        share(&mut resource["properties"], "securityRules", "name", |name| name.starts_with("rke2-"), &self.rules);
    }

    fn prepare(&self, resource: &mut Value, _exists: bool) {
        let reported = ["defaultSecurityRules", "networkInterfaces", "subnets", "flowLogs"];
        json::remove(&mut resource["properties"], &reported);
    }

    fn looks_ours(&self, resource: &Value) -> bool {
        named(&resource["properties"]["securityRules"], DENY_SSH).is_some()
    }
}
