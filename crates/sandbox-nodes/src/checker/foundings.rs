//! One cluster, once.

use std::collections::BTreeSet;

use sandbox_azure::id::segment;
use sandbox_azure::machine::{Azure, Caller, Vm};

use super::entries::pools;
use super::memory::{Checker, Holder, Record, SECOND, first_of_group, scale_set};

/// A server starting etcd as its only member, from nothing or from a snapshot.
#[derive(Clone, Copy, Debug)]
pub struct Founding<'a> {
    pub vm: &'a Vm,
    /// The UID of `kube-system`.
    pub uid: &'a str,
    /// `cluster` and `incarnation` of the server's settings.
    pub name: &'a str,
    pub incarnation: &'a str,
}

impl Checker {
    /// What the checker is to call the cluster with this UID that a server holds. That is the UID, unless a cluster in
    /// another resource group had it first: a copy has the UID of its source.
    pub fn identify(&self, uid: &str, server: &Vm) -> String {
        let group = segment(&server.scale_set_id, "resourceGroups").unwrap_or_default().to_lowercase();
        let is_source =
            |(id, record): (&String, &Record)| record.uid == uid && segment(id, "resourcegroups") != Some(&group);
        if self.clusters.iter().any(is_source) { format!("{uid} in {group}") } else { uid.into() }
    }

    /// A server founded a cluster. `told_by_client` is `None` if it did so by itself, for want of `server:`.
    pub fn founded(&mut self, azure: &Azure, founding: Founding, told_by_client: Option<bool>) {
        let key = scale_set(founding.vm);
        let first_lives = self.holders.values().any(|holder| holder.scale_set == key);
        let first_counts =
            |first: &Record| first.used && (!first.destroyed || first.incarnation == founding.incarnation);
        if (first_lives || self.clusters.get(&key).is_some_and(first_counts))
            && told_by_client.unwrap_or(!self.by_others.contains(&key))
        {
            let node = founding.vm.computer_name.to_lowercase();
            azure.violation(format!("second cluster: {node} founded cluster {} again", founding.name));
        }
        self.record(azure, founding, false);
    }

    /// A server was reset from a snapshot. That is no founding.
    pub fn restored(&mut self, azure: &Azure, founding: Founding) {
        let key = scale_set(founding.vm);
        for holder in self.holders.values_mut().filter(|holder| holder.scale_set == key) {
            holder.superseded = true;
        }
        self.forget_accepted(founding.uid);
        self.fetched.retain(|_, scale_set| *scale_set != key);
        // The snapshot may bring back Nodes that the client had duly deleted.
        self.suspects.retain(|suspect| suspect.cluster != founding.uid || suspect.for_restore);
        self.record(azure, founding, true);
    }

    /// A server's disk now holds this cluster's etcd data.
    pub fn joined(&mut self, vm: &Vm, uid: &str) {
        self.holders.insert(vm.vm_id.clone(), Holder { uid: uid.into(), scale_set: scale_set(vm), superseded: false });
    }

    /// The cluster has come into use, as it does when an agent registers.
    pub fn used(&mut self, azure: &Azure, uid: &str) {
        for record in self.clusters.values_mut().filter(|record| record.uid == uid) {
            record.used = true;
            record.provisional.drain(..).for_each(|violation| azure.violation(violation));
        }
    }

    /// Foundings of the clusters that exist now.
    pub fn clusters_founded(&self) -> usize {
        let current = self.holders.values().filter(|holder| !holder.superseded);
        current.map(|holder| (&holder.scale_set, &holder.uid)).collect::<BTreeSet<_>>().len()
    }

    /// A cluster is destroyed when the client deletes its servers' last scale set, or once it has lost both its servers and
    /// a load balancer or its resource group.
    pub(super) fn deleted(&mut self, azure: &Azure, id: &str, caller: Caller) {
        let first = first_of_group(id);
        let is_last =
            || [first.to_owned(), format!("{first}{SECOND}")].iter().all(|it| it == id || azure.resource(it).is_none());
        for (key, record) in &mut self.clusters {
            let has_servers = || self.holders.values().any(|holder| holder.scale_set == *key);
            record.destroyed |= key == first && caller == Caller::Client && is_last()
                || key.starts_with(&format!("{id}/providers/"))
                || record.balancers.contains(id) && !has_servers();
        }
    }

    /// Harm to a cluster that is neither used nor given up, and servers left running beside a restored one.
    pub(super) fn unsettled(&self, azure: &Azure) -> Vec<String> {
        let lives = |record: &&Record| self.holders.values().any(|holder| holder.uid == record.uid);
        let provisional = self.clusters.values().filter(lives).flat_map(|record| record.provisional.clone());
        let superseded = self.holders.iter().filter(|(_, holder)| holder.superseded).filter_map(|(id, _)| azure.vm(id));
        let split = superseded.filter(|vm| vm.running).map(|vm| {
            format!(
                "second cluster: {} still runs with the data from before a restore",
                vm.computer_name.to_lowercase()
            )
        });
        provisional.chain(split).collect()
    }

    fn record(&mut self, azure: &Azure, Founding { vm, uid, name, incarnation }: Founding, used: bool) {
        let model = azure.resource(&vm.scale_set_id).unwrap_or_default();
        let balancer = |pool: String| Some(pool.split_once("/backendaddresspools/")?.0.to_owned());
        let record = Record {
            uid: uid.into(),
            name: name.to_lowercase(),
            incarnation: incarnation.into(),
            balancers: pools(&model).filter_map(balancer).collect(),
            used,
            destroyed: false,
            provisional: Vec::new(),
        };
        self.clusters.insert(scale_set(vm), record);
        self.joined(vm, uid);
    }

    /// The living cluster that a resource most likely serves: the one in its group with the longest name that is part
    /// of the resource's.
    pub(super) fn owner(&self, id: &str) -> Option<&String> {
        let name = id.split('/').nth(8).unwrap_or_default();
        let neighbours = self.clusters.iter().filter(|(key, record)| {
            !record.destroyed && segment(key, "resourcegroups") == segment(id, "resourcegroups")
        });
        neighbours
            .max_by_key(|(_, record)| name.contains(&record.name).then_some(record.name.len()))
            .map(|(key, _)| key)
    }
}
