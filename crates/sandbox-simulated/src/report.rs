//! The nodes' part of the sandbox's report.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_azure::machine::{NodeReport, NodesReport, VmId};
use sandbox_nodes::bootstrap::Credentials;
use sandbox_nodes::checker::{Remains, Suspect, describe_access, vault_secrets};
use serde_json::{Value, json};

use crate::access::charts;
use crate::state::cluster::{Cluster, Node};
use crate::state::machine::Machine;
use crate::state::world::World;
use crate::trust::Current;

impl World {
    pub fn report(&self) -> NodesReport {
        let current = BTreeMap::from_iter(self.clusters.iter().map(|(id, cluster)| (*id, Current::of(cluster))));
        let mut violations = self.checker.standing(&self.azure, |suspect| self.remains(suspect));
        violations.extend(self.unopenable_snapshots(&vault_secrets(&self.azure)));
        let (mut nodes, mut clusters, mut converged) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
        for (id, cluster) in self.clusters.iter().filter(|(_, cluster)| !cluster.servers.is_empty()) {
            clusters.push(self.describe_credentials(cluster, describe(cluster)));
            violations.extend(self.lost_secrets(cluster));
            converged.extend(self.checker.is_converged(&self.azure, cluster.identity()).then_some(*id));
        }
        for (vm, machine) in &self.machines {
            let mut node = self.describe_node(vm, machine);
            let old = machine.cluster.map_or_else(Vec::new, |id| self.old_credentials(machine, &current[&id]));
            if !old.is_empty() && machine.power.is_some() && machine.cluster.is_some_and(|id| converged.contains(&id)) {
                violations.push(format!(
                    "old credentials: {} is left with its earlier {}",
                    machine.name,
                    old.join(", ")
                ));
            }
            node.more.insert("old_credentials".into(), json!(old));
            nodes.insert(vm.clone(), node);
        }
        NodesReport { nodes, clusters_founded: self.checker.clusters_founded(), clusters, violations }
    }

    /// A key that is neither in etcd nor on any server's disk is lost, with the Secrets that are stored under it.
    fn lost_secrets(&self, Cluster { store, servers, .. }: &Cluster) -> Option<String> {
        let mut held = Credentials::of(&store.bootstrap);
        servers.iter().for_each(|vm| held.add(&Credentials::of(&self.machines[vm].held.files)));
        (!store.can_be_read_with(&held))
            .then(|| format!("unreadable Secrets: cluster {} has lost their key", store.uid))
    }

    fn describe_credentials(&self, cluster: &Cluster, mut described: Value) -> Value {
        let (accepted, servers) = (self.accepted(cluster), cluster.servers.iter().filter_map(|vm| self.azure.vm(vm)));
        describe_access(&self.azure, &accepted, &Vec::from_iter(servers), &mut described);
        described["api_outages"] = cluster.outages.api.into();
        described["secret_outages"] = cluster.outages.secrets.into();
        described
    }

    fn remains(&self, suspect: &Suspect) -> Remains {
        let readable = |cluster: &&Cluster| cluster.identity() == suspect.cluster && self.check_api(cluster).is_ok();
        let clusters = || self.clusters.values().filter(readable);
        Remains {
            node: clusters().any(|it| it.store.nodes.get(&suspect.node).is_some_and(|node| node.vm == suspect.vm)),
            member: clusters().any(|cluster| cluster.etcd.member_on(&suspect.vm).is_some()),
        }
    }

    fn describe_node(&self, vm: &VmId, machine: &Machine) -> NodeReport {
        let (cluster, node) = (self.cluster_of(vm), self.node_of(vm));
        let config = machine.data.as_ref().zip(machine.first_start_had_server).and_then(|(data, had_server)| {
            let config = data.config(false).ok()?.clone();
            Some(if had_server { config } else { config.without("server") }.resolved(|path| machine.file(path)))
        });
        let mut boot = machine.boot.describe();
        boot["message"] = json!(machine.boot.failure);
        let member = cluster.and_then(|cluster| cluster.etcd.member_on(vm));
        let more = [
            ("boot", boot),
            ("log", json!(machine.log)),
            ("api_server", self.describe_api_server(vm)),
            ("cluster_uid", json!(cluster.map(|cluster| &cluster.store.uid))),
            ("etcd", json!(member.map(|member| if member.learner { "learner" } else { "voter" }))),
            ("labels", json!(node.map(|node| &node.labels))),
            ("taints", json!(node.map(|node| &node.taints))),
            ("provider_id", json!(node.map(|node| &node.provider_id))),
            ("cordoned", json!(node.is_some_and(|node| node.cordoned))),
            ("shielded", json!(node.is_some_and(|node| node.shielded))),
            ("dead_backend", json!(self.is_dead_backend(vm))),
            ("service_keys", json!(self.service_keys(vm))),
            ("restarts", json!(machine.held.restarts)),
            ("pods_lost", json!(machine.held.pods_lost)),
            ("stale_caches", json!(machine.stale_caches)),
        ];
        NodeReport {
            role: machine.role().and_then(|role| json!(role).as_str().map(String::from)),
            ready: cluster.zip(node).is_some_and(|(it, node)| self.check_api(it).is_ok() && self.is_usable(it, node)),
            rke2_version: machine
                .data
                .as_ref()
                .filter(|_| machine.is_installed())
                .map(|it| it.settings.rke2_version.clone()),
            config: config.unwrap_or_default(),
            more: more.map(|(key, value)| (key.to_owned(), value)).into(),
        }
    }
}

fn describe(Cluster { etcd, store, addon_error, .. }: &Cluster) -> Value {
    let names = |learner| Vec::from_iter(etcd.members.iter().filter(|it| it.learner == learner).map(|it| &it.node));
    let marks =
        |(name, node): (&String, &Node)| (name.clone(), json!({ "labels": node.labels, "taints": node.taints }));
    json!({
        "uid": store.uid,
        "voters": names(false),
        "learners": names(true),
        "leader": etcd.leader.and_then(|id| etcd.member(id)).map(|member| &member.node),
        "nodes": Vec::from_iter(store.nodes.keys()),
        "marks": Value::from_iter(store.nodes.iter().map(marks)),
        "charts": charts::describe(store),
        "objects": Vec::from_iter(store.objects.values()),
        "volumes": Vec::from_iter(store.volumes.values()),
        "addon_error": addon_error,
    })
}
