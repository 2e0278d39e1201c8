//! What a refresh and a plan say about a cluster. Both know only what Azure's management API shows.

use std::collections::BTreeMap;

use super::goal::{Goal, Prior, Restore};
use super::inventory::Inventory;
use crate::observed::{Probe, Vm};
use crate::pending::{self, Comparison, Pending};
use crate::record::Phase;
use crate::version::Rke2Version;

/// What a refresh makes of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existence {
    /// It leaves the state.
    Gone,
    /// It stays whatever is found, since only a destroy can tell that a failed create has left nothing.
    Unfinished,
    Finished,
}

pub fn existence(state: &Prior, seen: &Inventory) -> Existence {
    match state.finished {
        _ if seen.is_taken_from(state.owner.as_deref()) => Existence::Gone,
        None => Existence::Unfinished,
        Some(_) if seen.balancer.ours().is_none() && seen.servers.is_absent() => Existence::Gone,
        Some(_) => Existence::Finished,
    }
}

/// How a finished cluster's resources differ from its state.
#[derive(Clone, Debug, Default)]
pub struct Drift {
    pub balancer: Option<Pending>,
    /// `None` if the servers' scale set is gone, or stores nothing to compare.
    pub model: Option<Comparison>,
    pub infrastructure: Vec<Pending>,
    /// An identity or an address that the servers were built with is gone, so that all of them are outdated.
    pub outdates: bool,
}

/// What an apply would have to do to a cluster that has these `vms`, and should be as the `state`'s goal says.
pub fn pending(state: &Goal, seen: &Inventory, vms: &[Vm], drift: Drift) -> Vec<Pending> {
    let count = state.servers.count;
    let record = match seen.record().phase {
        Phase::Formed { rejoining: false, .. } => None,
        Phase::Formed { .. } | Phase::Restoring { .. } => Some(Pending::FinishRestore),
        Phase::Missing | Phase::Forming { .. } => Some(Pending::RebuildRecord),
    };
    let model = drift.model.map(|it| Comparison { digest: it.digest.filter(|_| !drift.outdates), ..it });
    let servers = seen.servers.ours().zip(model.as_ref());
    let size = match vms.len() {
        0 => Some(Pending::NoServers),
        from if from == count && servers.is_some() => None,
        from => Some(Pending::Resize { from, to: count, noun: "servers" }),
    };
    let servers = servers.into_iter().flat_map(|(found, compared)| pending::of_scale_set(found, compared, vms));
    let is_exposed = state.protected && seen.protected() == Some(false);
    let rotation = seen.record().rotations.is_unfinished().then_some(Pending::FinishRotation);
    let own = [drift.balancer, is_exposed.then(|| Pending::Update("deletion_protection".into())), record, rotation];
    let objects = seen.facts.iter().flat_map(|facts| &facts.leftovers).cloned().map(Pending::Delete);
    own.into_iter().flatten().chain(servers).chain(drift.infrastructure).chain(size).chain(objects).collect()
}

/// What an update would do, apart from what it does to each node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update<'a> {
    pub restore: Option<&'a Restore>,
    /// The incarnation whose keys the cluster takes on, if that is not the one in the state.
    pub new_incarnation: Option<&'a str>,
    /// Whether [`crate::forecast`] can tell what happens to the servers.
    pub is_forecast: bool,
}

pub fn update<'a>(goal: &'a Goal, seen: &'a Inventory) -> Update<'a> {
    let restore = goal.due_restore(seen);
    let is_new = |wanted: &&str| goal.finished().is_some_and(|finished| *wanted != finished.incarnation);
    let new_incarnation = goal.incarnation(seen).filter(is_new);
    Update { restore, new_incarnation, is_forecast: restore.is_none() && seen.facts.is_some() }
}

/// Of the `versions` that `vms` run, those of the ones that report themselves as Ready voters.
pub fn live_versions(vms: &[Vm], versions: &[Option<Rke2Version>]) -> Vec<Rke2Version> {
    vms.iter().zip(versions).filter(|(vm, _)| vm.probe == Probe::Healthy).filter_map(|(_, version)| *version).collect()
}

/// Whether so many servers are in doubt that etcd may have lost its quorum.
pub fn doubts_quorum(vms: &[Vm]) -> bool {
    let doubted = vms.iter().filter(|vm| vm.is_doubted()).count();
    doubted > 0 && 2 * doubted >= vms.len()
}

/// What the cluster of a snapshot `had` of each setting that differs from the `wanted` one. etcd's data depends on them.
pub fn mismatches(had: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> Vec<String> {
    let changed = had.iter().filter(|(key, value)| wanted.get(*key) != Some(value));
    let added = wanted.keys().filter(|key| !had.contains_key(*key)).map(|key| format!("{key} at its default"));
    changed.map(|(key, value)| format!("{key} = {value}")).chain(added).collect()
}

/// Whether a create would stand where a protected cluster does. One that `restores` may bring back its lost servers.
pub fn blocks_create(seen: &Inventory, restores: bool) -> bool {
    seen.protected() == Some(true) && !(restores && seen.servers.is_absent())
}
