//! Clusters as the sandbox reads them from outside, with the certificates on their servers' disks.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::{join_all, select_ok};
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::blocks;
use sandbox_nodes::labels::UNINITIALIZED;
use sandbox_nodes::protocol::{SETTINGS_PATH, Settings};
use serde_json::Value;
use tokio::time::timeout;

use super::fleet::Fleet;
use super::machine::Machine;
use crate::etcd::{Etcd, Member};
use crate::kube::{self, Kube};
use crate::layout::{self, TLS, under};
use crate::pki::Pair;

/// A cluster and its running servers.
pub struct Cluster {
    /// What the disks tell it by, which stands for the UID of `kube-system` before there is one.
    pub id: String,
    /// Its VMs: those that hold its data, and the agents that trust its authority.
    pub vms: BTreeMap<String, VmId>,
    /// The names of those that are agents.
    pub agents: Vec<String>,
    servers: Vec<Server>,
}

struct Server {
    address: Ipv4Addr,
    kube: Option<Kube>,
    etcd: Etcd,
}

/// What the API has.
pub struct Workloads {
    pub kube: Kube,
    /// From before the rest was read.
    pub revision: String,
    pub nodes: Vec<Value>,
    pub pods: Vec<Value>,
}

/// Each of etcd's members, and whether it is a voter that commits a read.
pub type Members = Vec<(Member, bool)>;

pub fn clusters(fleet: &Fleet) -> Vec<Cluster> {
    let (mut state, mut clusters) = (fleet.state(), BTreeMap::new());
    for machine in state.machines.values_mut() {
        let Some(id) = machine.cluster.clone() else { continue };
        let blank = Cluster { id: id.clone(), vms: BTreeMap::new(), agents: Vec::new(), servers: Vec::new() };
        let (cluster, trust) = clusters.entry(id).or_insert((blank, BTreeSet::new()));
        trust.extend(authorities(machine, TLS));
        cluster.vms.insert(machine.node(), machine.vm.vm_id.clone());
        if machine.power.is_some() && !machine.superseded {
            machine.kube = administrator(machine);
            let address = machine.vm.address;
            let etcd = Etcd::new(&fleet.platform.etcd_programs(), &machine.disk, address);
            cluster.servers.push(Server { address, kube: machine.kube.clone().map(|(_, kube)| kube), etcd });
        }
    }
    for machine in state.machines.values().filter(|machine| machine.cluster.is_none()) {
        let trusted = authorities(machine, &format!("{}/agent", layout::DATA));
        for (cluster, _) in clusters.values_mut().filter(|(_, trust)| !trust.is_disjoint(&trusted)) {
            cluster.vms.insert(machine.node(), machine.vm.vm_id.clone());
            cluster.agents.push(machine.node());
        }
    }
    clusters.into_values().map(|(cluster, _)| cluster).collect()
}

/// Each server CA in a folder, with the address at which this node finds its cluster. A copy has its source's CAs.
fn authorities(machine: &Machine, folder: &str) -> BTreeSet<(Option<String>, String)> {
    let url = machine.read(SETTINGS_PATH).and_then(|text| Some(Settings::parse(&text).ok()?.server_url));
    let bundle = machine.read(&format!("{folder}/server-ca.crt")).unwrap_or_default();
    blocks(&bundle).into_iter().map(|authority| (url.clone(), authority)).collect()
}

fn administrator(machine: &Machine) -> Option<(String, Kube)> {
    let client = Pair::read(under(&machine.disk, TLS).join("client-admin")).ok()?;
    let authority = machine.read(&format!("{TLS}/server-ca.crt"))?;
    let certificates = format!("{authority}{}", client.cert);
    let known = machine.kube.clone().filter(|(made_from, _)| *made_from == certificates);
    known.or_else(|| Some((certificates, Kube::new(machine.vm.address, &authority, &client).ok()?)))
}

impl Cluster {
    /// Reads the first server that answers.
    pub async fn workloads(&self) -> Option<Workloads> {
        for kube in self.servers.iter().filter_map(|server| server.kube.clone()) {
            let read = async {
                let revision = kube.revision().await?;
                let (nodes, pods) = tokio::try_join!(kube.list("/api/v1/nodes"), kube.list("/api/v1/pods"))?;
                anyhow::Ok((revision, nodes, pods))
            };
            if let Ok(Ok((revision, nodes, pods))) = timeout(Duration::from_secs(10), read).await {
                return Some(Workloads { kube, revision, nodes, pods });
            }
        }
        None
    }

    pub async fn members(&self) -> Members {
        let lists: Vec<_> = self.servers.iter().map(|server| Box::pin(server.etcd.members())).collect();
        if lists.is_empty() {
            return Vec::new();
        }
        let members = select_ok(lists).await.map(|(members, _)| members).unwrap_or_default();
        let check = async |member: Member| {
            let server = self.servers.iter().find(|server| member.address() == Some(server.address) && !member.learner);
            let healthy = if let Some(server) = server { server.etcd.is_healthy().await } else { false };
            (member, healthy)
        };
        join_all(members.into_iter().map(check)).await
    }

    /// The node of etcd's leader.
    pub async fn leader<'a>(&self, members: &'a Members) -> Option<&'a str> {
        let (healthy, _) = members.iter().find(|(_, healthy)| *healthy)?;
        let server = self.servers.iter().find(|server| healthy.address() == Some(server.address))?;
        let status = server.etcd.run(&["endpoint", "status", "--write-out=json"], "").await.ok()?;
        let id = serde_json::from_str::<Value>(&status).ok()?[0]["Status"]["leader"].as_u64()?;
        members.iter().find(|(member, _)| member.id == id).map(|(member, _)| member.node())
    }
}

impl Workloads {
    pub fn node(&self, name: &str) -> Option<&Value> {
        self.nodes.iter().find(|node| kube::name(node) == name)
    }

    /// Whether a Node is Ready and initialised.
    pub fn is_ready(&self, name: &str) -> bool {
        self.node(name).is_some_and(|node| kube::has_condition(node, "Ready") && !is_uninitialized(node))
    }

    pub fn is_cordoned(&self, name: &str) -> bool {
        self.node(name).is_some_and(|node| node["spec"]["unschedulable"] == true)
    }

    /// Whether a Node is cordoned and has no pod that a drain would evict.
    pub fn is_drained(&self, name: &str) -> bool {
        let stays = |pod: &Value| {
            matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
                || items(&pod["metadata"]["ownerReferences"])
                    .iter()
                    .any(|owner| matches!(text(&owner["kind"]), "DaemonSet" | "Node"))
        };
        self.is_cordoned(name) && self.pods.iter().filter(|pod| pod["spec"]["nodeName"] == name).all(stays)
    }
}

pub fn is_uninitialized(node: &Value) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == UNINITIALIZED)
}
