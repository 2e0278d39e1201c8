//! The servers, or one pool's agents: Azure's list of the VMs, joined with the cluster's Nodes. While they move, they are
//! in two scale sets, and all in the one that retires are outdated.
//!
//! Azure's lists can lag, and Azure gives a deleted VM's name to a new one. So a list is read until it agrees with the
//! scale set, and a Node counts as a stray only on a fresh read of its VM.

use std::collections::{BTreeMap, BTreeSet};

use azure::{Azure, ResourceId};
use lifecycle::history::History;
use lifecycle::progress::Roll;
use lifecycle::{Action, Boot, OpenChange, Power, Rke2Version, Vm, replacement};

use super::inventory::Origin;
use super::succession::Move;
use crate::error::{Error, Result};
use crate::infra::{Instance, ScaleSet, ScaleSets, backoff, fan_out, image, instances, suffix_of};
use crate::node::protocol::{Blocked, ClusterStatus, Group, Registration};
use crate::spec::{Cluster, Machine, NodePool, Role, Version};

/// How often a list that disagrees with the scale set's capacity is read again. They add up to about a minute.
const RELISTS: u32 = 12;

#[derive(Clone)]
pub struct Fleet {
    pub azure: Azure,
    /// The scale set that new VMs come up in, and the one that the nodes are leaving. Unless an update has chosen them,
    /// the first list finds out.
    pub id: ResourceId,
    pub retiring: Option<ResourceId>,
    is_located: bool,
    /// What its Nodes should look like, with none listed.
    pub wanted: Group,
    pub scale_set: Option<ScaleSet>,
    pub instances: Vec<Instance>,
    /// One for each of `instances`, once they are joined.
    pub vms: Vec<Vm>,
    pub strays: Vec<String>,
    /// What held up the last drain.
    pub blocked: Vec<Blocked>,
    pub history: History,
    /// By VM id, for VMs without a Node.
    revisions: BTreeMap<String, Option<String>>,
    /// The release of a current VM and, by VM id, what the others were built with.
    version: Rke2Version,
    pub origins: BTreeMap<String, Origin>,
}

impl Fleet {
    /// A VM is current if it has this `revision`.
    pub fn of_servers(azure: &Azure, cluster: &Cluster, revision: &str) -> Self {
        Self::new(
            azure,
            cluster.ids().servers(),
            (revision, cluster.rke2_version),
            &cluster.control_plane,
            Role::Server,
        )
    }

    pub fn of_agents(azure: &Azure, pool: &NodePool, revision: &str) -> Self {
        Self::new(azure, pool.scale_set(), (revision, pool.version()), &pool.machine, Role::Agent)
    }

    fn new(azure: &Azure, id: ResourceId, (revision, version): (&str, Version), machine: &Machine, role: Role) -> Self {
        let wanted = Group {
            prefix: id.name().to_lowercase(),
            nodes: Vec::new(),
            revision: revision.to_owned(),
            labels: machine.node_labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            taints: machine.taints(role).iter().map(ToString::to_string).collect(),
            explain: false,
        };
        let (scale_set, instances, vms, strays, blocked, history, revisions, origins) = Default::default();
        let (azure, version) = (azure.clone(), *version);
        Self {
            azure,
            id,
            retiring: None,
            is_located: false,
            wanted,
            scale_set,
            instances,
            vms,
            strays,
            blocked,
            history,
            revisions,
            version,
            origins,
        }
    }

    pub fn moving(self, moves: &Move) -> Self {
        Self { id: moves.to.clone(), retiring: moves.from.clone(), is_located: true, ..self }
    }

    pub fn ids(&self) -> impl Iterator<Item = &ResourceId> {
        self.retiring.iter().chain([&self.id])
    }

    /// The scale set that the nodes are leaving, once it has no VM.
    pub fn emptied(&self) -> Option<&ResourceId> {
        self.retiring.as_ref().filter(|id| !self.instances.iter().any(|vm| vm.is_in(id)))
    }

    /// Reads the scale sets and their VMs.
    pub async fn list(&mut self) -> Result<()> {
        if !self.is_located {
            let Move { to, from, .. } = Move::none(&ScaleSets::read(&self.azure, &self.id).await?);
            (self.id, self.retiring, self.is_located) = (to, from, true);
        }
        for round in 0..=RELISTS {
            let sets = futures::future::try_join_all(self.ids().map(|id| ScaleSet::read(&self.azure, id)));
            let (mut sets, instances) = futures::try_join!(sets, instances::list_all(&self.azure, self.ids()))?;
            let capacity: usize = sets.iter().flatten().map(ScaleSet::capacity).sum();
            (self.scale_set, self.instances) = (sets.pop().flatten(), instances);
            let changing = self.instances.iter().any(|vm| vm.power == Power::Changing);
            if changing || self.instances.len() == capacity {
                break;
            }
            tokio::time::sleep(backoff(round)).await;
        }
        self.blocked.retain(|blocked| self.instances.iter().any(|vm| vm.name == blocked.node));
        self.history.inherit(self.instances.iter().map(|vm| &vm.vm_id));
        Ok(())
    }

    /// Lists the VMs with only what Azure knows of them, as a plan must.
    pub async fn list_without_cluster(&mut self) -> Result<()> {
        self.list().await?;
        if self.is_converged() {
            let revision = self.model_revision()?;
            self.revisions.extend(self.instances.iter().map(|vm| (vm.vm_id.clone(), revision.clone())));
        }
        self.join(None).await
    }

    /// Joins the listed VMs with the cluster's answer about [`group`](Self::group). Boots are left unknown.
    pub async fn join(&mut self, cluster: Option<&ClusterStatus>) -> Result<()> {
        let count = self.instances.len();
        let registrations = match cluster {
            Some(cluster) => cluster
                .registrations(count)
                .ok_or_else(|| Error::command(self.id.name(), "status", "the answer does not cover every node"))?,
            None => vec![Registration::Absent; count],
        };
        self.read_revisions(&registrations).await?;
        let pairs = || self.instances.iter().zip(&registrations);
        self.vms = pairs().map(|(vm, found)| self.describe(vm, *found)).collect();

        let unlisted = cluster.into_iter().flat_map(|cluster| self.strays_in(cluster)).map(|name| (name, None));
        let leftovers = pairs().filter(|(_, found)| **found == Registration::Leftover);
        let suspects = unlisted.chain(leftovers.map(|(vm, _)| (vm.name.clone(), Some(vm.vm_id.clone()))));
        // A kubelet does not register twice, so deleting a live VM's Node would lose it for good.
        let (azure, id) = (&self.azure, &self.id);
        let checks = Vec::from_iter(suspects.map(|(name, listed)| async move {
            Ok((instances::vm_id_of(azure, id, &name).await? == listed).then_some(name))
        }));
        self.strays = fan_out(checks).await?.into_iter().flatten().collect();
        self.strays.sort();
        Ok(())
    }

    /// A VM without a Node has its revision only in its own user data.
    async fn read_revisions(&mut self, registrations: &[Registration]) -> Result<()> {
        let (azure, model) = (&self.azure, &self.model_revision()?);
        let unknown = self.instances.iter().zip(registrations).filter(|(vm, found)| {
            !matches!(found, Registration::Present { .. })
                && vm.is_in(&self.id)
                && !self.revisions.contains_key(&vm.vm_id)
        });
        let reads = Vec::from_iter(unknown.map(|(vm, _)| async move {
            let revision = match vm.latest_model {
                true => model.clone(),
                false => instances::user_data(azure, vm).await?.map(|user_data| user_data.revision),
            };
            Ok((vm.vm_id.clone(), revision))
        }));
        let read = fan_out(reads).await?;
        self.revisions.extend(read);
        Ok(())
    }

    fn describe(&self, vm: &Instance, registration: Registration) -> Vm {
        let (node, current) = match registration {
            Registration::Present { node, current } => (Some(node), current),
            _ => (None, self.revisions.get(&vm.vm_id).is_some_and(|own| own.as_ref() == Some(&self.wanted.revision))),
        };
        Vm {
            power: self.history.power(&vm.vm_id, vm.power),
            current: current && vm.is_in(&self.id),
            fresh: self.history.is_fresh(&vm.vm_id),
            boot: if node.is_some_and(|node| node.ready) { Boot::Done } else { Boot::Unknown },
            node,
            ..vm.as_vm()
        }
    }

    /// Reads what each outdated VM was built with from its own user data, once.
    pub async fn read_origins(&mut self) -> Result<()> {
        let (azure, pairs) = (&self.azure, self.instances.iter().zip(&self.vms));
        let unknown = pairs.filter(|(instance, vm)| !vm.current && !self.origins.contains_key(&instance.vm_id));
        let reads = Vec::from_iter(unknown.map(|(vm, _)| async move {
            Ok((vm.vm_id.clone(), instances::user_data(azure, vm).await?.as_ref().map(Origin::of).unwrap_or_default()))
        }));
        let read = fan_out(reads).await?;
        self.origins.extend(read);
        Ok(())
    }

    /// One for each of `vms`, as far as they were read.
    pub fn versions(&self) -> Vec<Option<Rke2Version>> {
        let of = |(instance, vm): (&Instance, &Vm)| match vm.current {
            true => Some(self.version),
            false => self.origins.get(&instance.vm_id).and_then(|origin| origin.version),
        };
        self.instances.iter().zip(&self.vms).map(of).collect()
    }

    pub fn change(&self) -> Option<OpenChange> {
        self.scale_set.as_ref()?.summary().change
    }

    pub fn roll(&self) -> Option<Roll> {
        Roll::of(&self.vms, self.change()?.size)
    }

    /// What the planners are told of the replacement of one node that `change` is.
    pub fn replacement(&self, change: &OpenChange) -> replacement::Goal<'_> {
        let old = self.instances.iter().find(|vm| change.replaces.as_ref().is_some_and(|it| it.vm_id == vm.vm_id));
        replacement::Goal { node: old.map(|vm| vm.name.as_str()), size: change.size }
    }

    /// Whether the server `vm` was built with another identity than the model has.
    pub fn has_lost_identity(&self, vm: &Instance) -> bool {
        let model = self.scale_set.as_ref().and_then(|found| Origin::of(found.user_data().ok()??).identity);
        self.origins.get(&vm.vm_id).is_some_and(|origin| origin.identity.is_some() && origin.identity != model)
    }

    /// Whether a current VM can be given the health reporter. An image that is not pinned might come anew with it.
    pub fn can_install_reporter(&self, auto_repair: bool) -> bool {
        let is_pinned = |it: &ScaleSet| matches!(it.user_data(), Ok(Some(it)) if it.image_version != image::LATEST);
        let is_needed = self.vms.iter().any(Vm::lacks_reporter);
        self.scale_set.as_ref().is_some_and(|found| is_needed && is_pinned(found) && found.takes_reporter(auto_repair))
    }

    /// Takes in what the next list will not show of an action that has ended well.
    pub fn finish(&mut self, action: &Action) {
        match action {
            Action::Start(names) => {
                let started = self.instances.iter().filter(|vm| names.contains(&vm.name));
                started.for_each(|vm| self.history.note_start(&vm.vm_id));
            }
            Action::Delete(names) => self.blocked.retain(|blocked| !names.contains(&blocked.node)),
            _ => {}
        }
    }

    /// The scale set, provided that its model is still the one that this run wrote: VMs that were added from another
    /// would never be current.
    pub fn check_model(&self) -> Result<&ScaleSet> {
        let is_ours = self.model_revision()?.as_ref() == Some(&self.wanted.revision);
        self.scale_set.as_ref().filter(|_| is_ours).ok_or_else(|| Error::Superseded(self.id.name().to_owned()))
    }

    fn model_revision(&self) -> Result<Option<String>> {
        let user_data = self.scale_set.as_ref().map_or(Ok(None), ScaleSet::user_data)?;
        Ok(user_data.map(|user_data| user_data.revision.clone()))
    }

    pub fn is_converged(&self) -> bool {
        self.scale_set.as_ref().is_some_and(|found| found.summary().converged.is_some())
    }

    /// The listed VMs, as a request names them.
    pub fn group(&self) -> Group {
        self.group_without(&[])
    }

    /// The same, once the VMs of these `names` are gone.
    pub fn group_without(&self, names: &[String]) -> Group {
        let names: BTreeSet<_> = names.iter().collect();
        let name = |vm: &Instance| format!("{}:{}", suffix_of(&vm.name), vm.vm_id.get(..8).unwrap_or_default());
        Group {
            nodes: self.instances.iter().filter(|vm| !names.contains(&vm.name)).map(name).collect(),
            ..self.wanted.clone()
        }
    }

    /// The Nodes that the cluster has beyond the [`group`](Self::group) that it was asked about.
    pub fn strays_in(&self, cluster: &ClusterStatus) -> Vec<String> {
        cluster.strays.iter().map(|suffix| format!("{}{suffix}", self.wanted.prefix)).collect()
    }

    /// A running VM that this run has made, and that the last join did not see. No step is open until it is Ready or has
    /// failed. Beside a dead node it does not count, since a wait for all of them could only run out.
    pub fn newcomer(&self) -> Option<&Instance> {
        if !self.vms.iter().all(Vm::ready) {
            return None;
        }
        let seen: BTreeSet<_> = self.vms.iter().map(|vm| &vm.name).collect();
        self.instances
            .iter()
            .find(|vm| self.history.is_fresh(&vm.vm_id) && !seen.contains(&vm.name) && vm.is_reachable())
    }

    pub fn instance(&self, name: &str) -> Result<&Instance> {
        let found = self.instances.iter().find(|vm| vm.name == name);
        found.ok_or_else(|| Error::command(name, "status", "Azure no longer lists it"))
    }

    pub fn named(&self, names: &[String]) -> Vec<&Instance> {
        let names: BTreeSet<_> = names.iter().collect();
        self.instances.iter().filter(|vm| names.contains(&vm.name)).collect()
    }
}
