//! The verbs that change Nodes and etcd's members.

use std::collections::BTreeSet;

use anyhow::Context;
use sandbox_azure::machine::{Command, VmId};
use sandbox_nodes::labels::check_label;
use serde_json::json;

use super::request::{Answer, Request, refuse_unless, required, suffix};
use crate::session::Session;
use crate::state::agenda::{Program, Unit};
use crate::state::machine::{Phase, Service};
use crate::state::world::World;

/// How long evicted pods take to end.
const GRACE_SECONDS: u64 = 30;
/// How long `withdraw` watches for etcd's end.
const WATCH_SECONDS: i64 = 1800;

impl Request {
    fn names(&self) -> anyhow::Result<Vec<String>> {
        let prefix = required(&self.prefix, "prefix")?;
        Ok(required(&self.nodes, "nodes")?.iter().map(|suffix| format!("{prefix}{suffix}")).collect())
    }
}

pub(super) async fn drain(session: &Session, request: &Request) -> Answer {
    let (vm, names, timeout) = (&session.vm, request.names()?, *required(&request.timeout, "timeout")?);
    let cordon = |world: &mut World| {
        let nodes = &mut world.cluster(world.local_cluster(vm)?.0).store.nodes;
        names.iter().for_each(|name| nodes.get_mut(name).into_iter().for_each(|node| node.cordoned = true));
        anyhow::Ok(())
    };
    session.change(cordon).await?;
    let mut waited = GRACE_SECONDS.min(timeout);
    session.simulation.pause(waited).await;
    let evict = |world: &mut World| world.evict(vm, &names, request.force == Some(true));
    let mut blocked = session.change(evict).await?;
    if !blocked.is_empty() {
        waited += session.wait(timeout - waited, |world| world.faults.evictions_left != Some(0)).await;
        blocked = session.change(evict).await?;
    }
    let describe =
        |node| json!({ "node": node, "pod": format!("default/immovable-{node}"), "budget": "default/immovable" });
    Ok(json!({ "waited": waited, "blocked": Vec::from_iter(blocked.iter().take(5).map(describe)) }))
}

impl World {
    /// Evicts what it can, and returns the Nodes that a budget holds.
    fn evict(&mut self, vm: &VmId, names: &[String], force: bool) -> anyhow::Result<Vec<String>> {
        let (id, mut blocked) = (self.local_cluster(vm)?.0, Vec::new());
        for name in names {
            let node = self.clusters.get_mut(&id).and_then(|cluster| cluster.store.nodes.get_mut(name));
            let Some(node) = node.filter(|node| node.has_pods && node.cordoned) else { continue };
            let is_guarded = !force && !node.is_server && node.alive && !self.faults.unready.contains(&node.vm);
            match self.faults.evictions_left.as_mut().filter(|_| is_guarded && node.is_initialized()) {
                Some(0) => blocked.push(name.clone()),
                left => {
                    left.into_iter().for_each(|left| *left -= 1);
                    node.has_pods = false;
                }
            }
        }
        self.agenda.after(10, Program::Addons(id));
        Ok(blocked)
    }

    pub(super) fn mark(&mut self, vm: &VmId, request: &Request) -> anyhow::Result<()> {
        let (prefix, id) = (required(&request.prefix, "prefix")?, self.local_cluster(vm)?.0);
        let (labels, taints) = (required(&request.labels, "labels")?, required(&request.taints, "taints")?);
        labels.iter().try_for_each(|(key, value)| check_label(key, value))?;
        let released: BTreeSet<_> = request.release.iter().flatten().map(String::as_str).collect();
        for (name, node) in &mut self.cluster(id).store.nodes {
            let Some(suffix) = suffix(name, prefix) else { continue };
            if node.booted.is_some() {
                node.mark(labels, taints);
                node.shielded = request.shield == Some(true);
            }
            if released.contains(suffix) {
                (node.cordoned, node.has_pods) = (false, true);
            }
        }
        self.agenda.after(10, Program::Addons(id));
        Ok(())
    }

    pub(super) fn remove_member(&mut self, vm: &VmId, request: &Request, command: &Command) -> Answer<()> {
        let parse = |id: &String| u64::from_str_radix(id, 16).with_context(|| format!("{id:?} is not a member's id"));
        let (id, cluster) = self.local_cluster(vm)?;
        let Some(victim) = cluster.etcd.member(parse(required(&request.member, "member")?)?).cloned() else {
            return Ok(());
        };
        let expected: anyhow::Result<BTreeSet<_>> = required(&request.members, "members")?.iter().map(parse).collect();
        let actual = cluster.etcd.members.iter().map(|member| member.id).collect();
        refuse_unless(expected? == actual, "etcd's members are not the ones that were expected")?;
        refuse_unless(victim.vm != *vm, "a server cannot remove its own member")?;
        refuse_unless(request.dead != Some(true) || !victim.up || victim.learner, "the member is healthy again")?;

        let standing = self.standing(&victim.vm).filter(|_| cluster.servers.contains(&victim.vm));
        let etcd = &mut self.cluster(id).etcd;
        if etcd.leader == Some(victim.id) {
            etcd.move_leader(parse(required(&request.successor, "successor")?)?)?;
        }
        etcd.remove(victim.id)?;
        if let Some((server, standing)) = self.azure.vm(&victim.vm).zip(standing) {
            self.checker.member_removed(&self.azure, command, &server, &standing);
            self.machine(&victim.vm).audit.awaits_flush |= victim.up;
            // Its kubelet reports through its own API server, which has lost its etcd.
            self.set_alive(&victim.vm, false);
            let (now, machine) = (self.azure.now().unix_timestamp(), self.machine(&victim.vm));
            (machine.stranded, machine.ports_closed) = (victim.up, now < machine.watched_until);
            self.machine(&victim.vm).say("etcd: the member has been permanently removed from the cluster");
        }
        self.servers_changed(id);
        Ok(())
    }

    pub(super) fn remove_nodes(&mut self, vm: &VmId, request: &Request, command: &Command) -> Answer<()> {
        let names = match &request.keep {
            None => request.names()?,
            Some(prefixes) => {
                let nodes = self.local_cluster(vm)?.1.store.nodes.iter();
                let ours = nodes.filter(|(_, node)| node.labels.contains_key("rke2-azure/revision"));
                let names = ours.map(|(name, _)| name.clone());
                names.filter(|name| prefixes.iter().all(|prefix| suffix(name, prefix).is_none())).collect()
            }
        };
        refuse_unless(!names.contains(&self.machines[vm].name), "a server cannot delete its own Node")?;
        for name in names {
            let (id, cluster) = self.local_cluster(vm)?;
            let owner = cluster.store.nodes.get(&name).filter(|node| node.alive).map(|node| &node.vm);
            if let Some((owner, standing)) = owner.and_then(|owner| self.azure.vm(owner).zip(self.standing(owner))) {
                self.checker.node_deleted(&self.azure, command, &owner, &standing);
            }
            self.delete_node(id, &name, false);
        }
        self.agenda.wake();
        Ok(())
    }

    pub(super) fn withdraw(&mut self, vm: &VmId) {
        let (now, machine) = (self.azure.now().unix_timestamp(), self.machine(vm));
        (machine.watched_until, machine.ports_closed) = (now + WATCH_SECONDS, machine.stranded);
    }

    pub(super) fn restart(&mut self, vm: &VmId) -> Answer<()> {
        let machine = self.machine(vm);
        refuse_unless(!machine.job_is_running(), "a job is running")?;
        machine.boot.resume(&[Phase::Start, Phase::Finish]);
        if machine.service != Service::Stopped {
            machine.held.restarts += 1;
            self.kill_all(vm);
            self.start_rke2(vm);
        }
        self.agenda.cancel(&Program::On(vm.clone(), Unit::Patience));
        self.agenda.start(Program::On(vm.clone(), Unit::Boot));
        Ok(())
    }
}
