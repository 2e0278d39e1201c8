//! Asks the servers what they see, with as few commands as will do: Azure allows each VM four a minute.
//!
//! One server, the witness, speaks for the cluster. The others are asked only if it cannot, or if they are not well.
//! A command takes half a minute, so those that will likely be needed are sent together.

use std::collections::BTreeMap;

use lifecycle::cluster::nodes::{self, NodeStatuses, Report, Server};
use lifecycle::record::Disk;
use lifecycle::{Boot, Member, Wait, servers};

use super::fleet::Fleet;
use crate::engine::client::{NodeClient, Reply, WAIT_SECONDS, check_uid};
use crate::engine::desired::Objects;
use crate::error::Result;
use crate::infra::{Instance, all, interfaces};
use crate::node::objects::ObjectSet;
use crate::node::protocol::{Applied, ClusterStatus, MemberStatus, Status, Until};

pub struct Servers {
    pub fleet: Fleet,
    round: Round,
    /// The digest of each set as this run has last applied it, with the server's answer.
    pub applied: BTreeMap<&'static str, (String, Applied)>,
}

/// One round of answers.
#[derive(Default)]
struct Round {
    replies: BTreeMap<String, Reply>,
    witness: Option<String>,
    /// The witness's answer came with an order's.
    is_by_order: bool,
    members: Vec<Member>,
    /// The servers that were not well.
    unwell: Vec<String>,
    /// Their answers of the next round, until it is seen whether they still are not.
    early: BTreeMap<String, Reply>,
}

impl Servers {
    pub fn new(fleet: Fleet) -> Self {
        Self { fleet, round: Round::default(), applied: BTreeMap::new() }
    }

    /// Begins a new round. The witness must answer for the cluster of this `uid`, and the VM of the `chosen` disk is
    /// always asked. Returns the seconds waited on a node.
    pub async fn observe(
        &mut self,
        client: &NodeClient<'_>,
        uid: Option<&str>,
        chosen: Option<&Disk>,
        wait: Option<&Wait>,
    ) -> Result<u64> {
        self.fleet.list().await?;
        let is_chosen = |vm: &Instance| chosen.is_some_and(|disk| disk.vm_id == vm.vm_id);
        let newcomer =
            self.fleet.newcomer().filter(|_| uid.is_some() && self.fleet.instances.iter().all(Instance::is_reachable));
        let implied = newcomer.map(|vm| Wait::Booted(vm.name.clone()));
        let (mut round, waited) = match self.last_word(client).filter(|_| wait.is_none()) {
            Some(round) => (round, 0),
            None => self.find_witness(client, uid.is_some(), is_chosen, wait.or(implied.as_ref())).await?,
        };
        let cluster = round.cluster().cloned();
        if let (Some(uid), Some(cluster), Some(witness)) = (uid, &cluster, &round.witness) {
            check_uid(uid, cluster, witness)?;
        }
        let fleet = &mut self.fleet;
        fleet.join(cluster.as_ref()).await?;
        fleet.read_origins().await?;
        round.members = members(fleet, cluster.as_ref()).await?;

        let votes = |name: &str| round.members.iter().any(|member| member.node == name && member.votes());
        let is_member = |name: &str| round.members.iter().any(|member| member.node == name);
        let pairs = fleet.instances.iter().zip(&fleet.vms);
        let unwell = pairs.filter(|(instance, vm)| {
            // It is drained and out of etcd, and goes next whatever it says.
            let is_retired = vm.node.is_some_and(|node| node.cordoned && node.drained) && !is_member(&vm.name);
            let is_well = vm.ready() && votes(&vm.name) && !vm.is_worth_asking();
            is_chosen(instance) || client.is_hung(instance) || !is_well && !is_retired
        });
        let unwell = Vec::from_iter(unwell.map(|(instance, _)| instance));
        round.unwell = unwell.iter().map(|vm| vm.name.clone()).collect();
        // Nothing has waited for them since they said that they were booting, and the next wait will be on one of them.
        if round.is_by_order && (uid.is_some() || chosen.is_some()) {
            for vm in unwell.iter().filter(|vm| !is_chosen(vm) && vm.is_reachable() && !client.is_hung(vm)) {
                let booting =
                    self.round.replies.remove(&vm.name).filter(|it| matches!(it.boot(), Boot::Running { .. }));
                booting.into_iter().for_each(|reply| _ = round.replies.entry(vm.name.clone()).or_insert(reply));
            }
        }
        round.ask(client, fleet, unwell, None).await?;
        for vm in &mut fleet.vms {
            if let Some(reply) = round.replies.get(&vm.name).filter(|reply| !matches!(reply, Reply::Silent(_))) {
                vm.boot = reply.boot();
            }
        }
        self.round = round;
        Ok(waited)
    }

    /// A round that begins with what came with the last order, if that covers the cluster.
    fn last_word(&self, client: &NodeClient<'_>) -> Option<Round> {
        let (vm_id, reply) = client.take_status(&self.fleet.group()).filter(|(_, reply)| reply.cluster().is_some())?;
        let mut round = Round { is_by_order: true, ..Round::default() };
        round.hear(self.fleet.instances.iter().find(|vm| vm.vm_id == vm_id)?, reply);
        Some(round)
    }

    /// Asks the likeliest server, and waits there; then the best of the others; then all.
    async fn find_witness(
        &self,
        client: &NodeClient<'_>,
        is_formed: bool,
        is_chosen: impl Fn(&Instance) -> bool,
        wait: Option<&Wait>,
    ) -> Result<(Round, u64)> {
        let (watched, until) = match wait {
            Some(Wait::Installed(server)) => (Some(server), Some(Until::Installed)),
            Some(Wait::Booted(server)) => (Some(server), Some(if is_formed { Until::Joined } else { Until::Booted })),
            Some(Wait::Job(server)) => (Some(server), Some(Until::Job)),
            Some(Wait::Ready(_) | Wait::Cluster) => (None, Some(Until::Ready)),
            Some(Wait::Azure(_)) | None => (None, None),
        };
        let (fleet, best) = (&self.fleet, self.best(&[]));
        let reachable = || fleet.instances.iter().filter(|vm| vm.is_reachable());
        let first = reachable().find(|vm| Some(&vm.name) == watched).or(reachable().find(|vm| is_chosen(vm))).or(best);

        let (mut round, mut waited) = (Round::default(), until.map_or(0, |_| WAIT_SECONDS));
        // Before there is a cluster, and with nothing to wait for, every server is asked at once below.
        if let Some(first) = first.filter(|_| is_formed || until.is_some()) {
            let is_early =
                |vm: &&Instance| until.is_none() && vm.name != first.name && self.round.unwell.contains(&vm.name);
            let (group, others) = (fleet.group(), Vec::from_iter(reachable().filter(is_early)));
            let early = all(others.iter().map(|vm| client.ask(vm, Some(&group), None)));
            let (reply, early) = futures::join!(client.ask(first, Some(&group), until), early);
            let reply = reply?;
            waited = waited.min(reply.waited());
            round.hear(first, reply);
            round.early = others.iter().map(|vm| vm.name.clone()).zip(early?).collect();
        }
        if round.witness.is_none() && is_formed {
            round.ask(client, fleet, Vec::from_iter(best), None).await?;
        }
        if round.witness.is_none() {
            // No step is open to servers that were just made until they have installed RKE2.
            let are_new = !is_formed && self.round.replies.is_empty() && fleet.history.inherited() == 0;
            round.ask(client, fleet, Vec::from_iter(&fleet.instances), are_new.then_some(Until::Installed)).await?;
        }
        Ok((round, waited))
    }

    /// What the planners are told. Without `objects`, the cluster is taken to have those that it should.
    pub fn summary(&self, objects: Option<&Objects>) -> NodeStatuses {
        let Fleet { instances, vms, strays, blocked, .. } = &self.fleet;
        let cluster = self.cluster().map(|cluster| {
            let is_known = objects.is_some_and(|objects| objects.is_known);
            let has = |set: &ObjectSet| {
                set.is_idle_in(cluster, is_known)
                    || self.applied.get(set.name).is_some_and(|(digest, _)| *digest == set.digest)
            };
            servers::Cluster {
                members: self.round.members.clone(),
                strays: strays.clone(),
                addons_current: objects.is_none_or(|objects| has(objects.addons(vms))),
                workloads_current: objects.is_none_or(|objects| has(&objects.workloads)),
                workloads_shape_network: objects.is_some_and(|it| !it.workloads.network_objects().is_empty()),
            }
        });
        let report = |status: &Status| Report {
            nonce: status.nonce.clone(),
            etcd_data: status.etcd_data,
            job: status.job.as_ref().map(|job| (job.id.clone(), job.state.into())),
        };
        let server = |(vm, version): (&Instance, _)| Server {
            name: vm.name.clone(),
            vm_id: vm.vm_id.clone(),
            version,
            has_lost_identity: self.fleet.has_lost_identity(vm),
            report: self.status(&vm.name).map(report),
        };
        NodeStatuses {
            vms: vms.clone(),
            servers: instances.iter().zip(self.fleet.versions()).map(server).collect(),
            cluster,
            drain_blocked: !blocked.is_empty(),
            can_install_reporter: self.fleet.can_install_reporter(false),
            kept: self.kept(),
            rejected: self.applied.values().flat_map(|(_, it)| &it.rejected).map(|it| it.object.clone()).collect(),
        }
    }

    /// The objects that stay in the cluster, since their deletion was not announced.
    pub fn kept(&self) -> Vec<String> {
        self.applied.values().flat_map(|(_, applied)| applied.kept.clone()).collect()
    }

    /// The witness's view.
    pub fn cluster(&self) -> Option<&ClusterStatus> {
        self.round.cluster()
    }

    /// etcd's members, if a server could read them.
    pub fn members(&self) -> Option<&[Member]> {
        self.cluster().map(|_| self.round.members.as_slice())
    }

    pub fn status(&self, server: &str) -> Option<&Status> {
        self.round.replies.get(server)?.status()
    }

    /// Why each server gave no view of the cluster, a line each.
    pub fn excuses(&self) -> String {
        let blind = self.round.replies.iter().filter(|(_, reply)| reply.cluster().is_none());
        blind.map(|(server, reply)| format!("{server}: {}\n", reply.excuse())).collect()
    }

    /// The server best placed to act for the cluster, if possible not one of `except`.
    pub fn best(&self, except: &[String]) -> Option<&Instance> {
        let Round { members, witness, .. } = &self.round;
        let rank = |vm: &&Instance| nodes::rank(&vm.name, &self.fleet.vms, members, witness.as_deref(), except);
        self.fleet.instances.iter().rev().filter(|vm| vm.is_reachable()).max_by_key(rank)
    }
}

impl Round {
    fn cluster(&self) -> Option<&ClusterStatus> {
        self.replies.get(self.witness.as_ref()?)?.cluster()
    }

    /// Asks, side by side, those of `servers` that can be reached and have not been asked.
    async fn ask(
        &mut self,
        client: &NodeClient<'_>,
        fleet: &Fleet,
        mut servers: Vec<&Instance>,
        until: Option<Until>,
    ) -> Result<()> {
        for vm in &servers {
            self.early.remove(&vm.name).into_iter().for_each(|reply| self.hear(vm, reply));
        }
        servers.retain(|vm| vm.is_reachable() && !self.replies.contains_key(&vm.name));
        let group = fleet.group();
        let replies = all(servers.iter().map(|vm| client.ask(vm, Some(&group), until))).await?;
        servers.into_iter().zip(replies).for_each(|(vm, reply)| self.hear(vm, reply));
        Ok(())
    }

    fn hear(&mut self, server: &Instance, reply: Reply) {
        if reply.cluster().is_some() {
            self.witness.get_or_insert_with(|| server.name.clone());
        }
        self.replies.insert(server.name.clone(), reply);
    }
}

/// etcd's members by the names of their Nodes. One that has not started has no name yet, only an address.
async fn members(fleet: &Fleet, cluster: Option<&ClusterStatus>) -> Result<Vec<Member>> {
    let members = cluster.map_or(&[][..], |cluster| &cluster.members);
    let mut found = BTreeMap::new();
    if members.iter().any(|member| member.node.is_empty()) {
        found = interfaces::list_all(&fleet.azure, fleet.ids()).await?;
    }
    let name_at = |address: Option<&String>| {
        let vm =
            fleet.instances.iter().find(|vm| address.is_some() && found.get(&vm.id).map(|it| &it.address) == address);
        vm.map(|vm| &vm.name).or(address).cloned().unwrap_or_default()
    };
    let describe = |member: &MemberStatus| Member {
        id: member.id.clone(),
        node: if member.node.is_empty() { name_at(member.address.as_ref()) } else { member.node.clone() },
        learner: member.learner,
        healthy: member.healthy,
        leader: member.leader,
    };
    Ok(members.iter().map(describe).collect())
}
