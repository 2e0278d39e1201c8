//! How a starting RKE2 comes to belong to a cluster: by founding, joining, resuming or connecting.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow};
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{Credentials, Kind, SERVER_CA};
use sandbox_nodes::checker::Founding;
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::rke2_config::{Config, Token};

use crate::attempt::{Attempt, exits, waits};
use crate::bootstrap::Tokens;
use crate::network::API_PORT;
use crate::state::cluster::{Cluster, ClusterId, Store};
use crate::state::etcd::{Etcd, Member};
use crate::state::held::Outages;
use crate::state::machine::Service;
use crate::state::world::World;

impl World {
    /// Agents that have lost every server go back to their `server:`, and stay with a cluster there that has their CA.
    pub fn rehome_agents(&mut self) {
        let is_up = |cluster: &Cluster| cluster.etcd.members.iter().any(|member| member.up);
        let mut moves = Vec::new();
        for (from, old) in self.clusters.iter().filter(|(_, cluster)| !is_up(cluster)) {
            let heir = |vm: &VmId| {
                let knows = |new: &Cluster| self.loaded(vm).is_some() || new.store.uid == old.store.uid;
                let fits = |new: &Cluster| is_up(new) && knows(new) && self.is_trusted(new, vm);
                self.clusters.values().find(|new| fits(new))?;
                let url = self.machines[vm].data.as_ref()?.config(true).ok()?.string("server")?;
                self.servers_at(vm, &url).ok()?.into_iter().map(|(to, _)| to).find(|to| fits(&self.clusters[to]))
            };
            moves.extend(old.agents.iter().filter_map(|vm| Some((vm.clone(), *from, heir(vm)?))));
        }
        for (vm, from, to) in moves {
            self.set_alive(&vm, false);
            self.leave(&vm, from);
            self.cluster(to).agents.insert(vm.clone());
            let machine = self.machine(&vm);
            machine.cluster = Some(to);
            let alive = machine.service == Service::Running;
            machine.stale_caches = alive;
            self.set_alive(&vm, alive);
        }
    }

    /// Makes this server the only member of a new etcd cluster.
    pub fn lead_alone(&mut self, vm: &VmId, store: Store, judge: impl FnOnce(&mut Self, Founding)) -> ClusterId {
        let (id, etcd) = (self.rng.u32(..), Etcd::alone(self.new_member(vm)));
        let uid = self.azure.vm(vm).map_or(store.uid.clone(), |server| self.checker.identify(&store.uid, &server));
        let (alias, outages) = ((uid != store.uid).then(|| uid.clone()), Outages::default());
        let (servers, agents) = ([vm.clone()].into(), BTreeSet::new());
        self.clusters.insert(id, Cluster { etcd, store, servers, agents, addon_error: None, alias, outages });
        if let Some(old) = self.machine(vm).cluster.replace(id) {
            self.leave(vm, old);
        }
        if let Some((vm, data)) = self.azure.vm(vm).zip(self.machine(vm).data.clone()) {
            let (name, incarnation) = (&data.settings.cluster, &data.settings.incarnation);
            judge(self, Founding { vm: &vm, uid: &uid, name, incarnation });
        }
        self.servers_changed(id);
        id
    }

    pub fn found(&mut self, vm: &VmId, config: &Config, tokens: &Tokens, told: Option<bool>) -> Attempt<ClusterId> {
        let (uid, server_password, must_match) = (self.guid(), sha256(&tokens.server.password), config.must_match());
        let mut store = Store { uid, server_password, must_match, ..Store::default() };
        let machine = self.machine(vm);
        let mut files = machine.held.files.clone();
        machine.server_ca.take().into_iter().for_each(|authority| files.write(SERVER_CA, authority, 0));
        self.generate(files, &mut store, config, tokens);
        self.take_on(vm, &store.bootstrap, tokens, false).map_err(exits)?;
        self.machine(vm).held.supervises = true;
        Ok(self.lead_alone(vm, store, |world, founding| world.checker.founded(&world.azure, founding, told)))
    }

    pub fn resume(&mut self, vm: &VmId, id: ClusterId) -> Attempt<ClusterId> {
        let etcd = &mut self.cluster(id).etcd;
        let member = etcd.member_on(vm).context("etcd: the member has been permanently removed from the cluster");
        let Member { up, learner, estranged, .. } = *member.map_err(waits)?;
        if !up && !estranged {
            etcd.set_up(vm, true);
            self.servers_changed(id);
        }
        if self.cluster(id).etcd.member_on(vm).is_some_and(|member| member.estranged) {
            return Err(waits(anyhow!("Failed to test etcd connection: its peers' certificates are of another CA")));
        }
        if learner { Err(waits(anyhow!("Waiting for this etcd learner to be promoted"))) } else { Ok(id) }
    }

    /// A joining server asks whichever server the load balancer picks, and exits if that one turns it away.
    pub fn join(&mut self, vm: &VmId, config: &Config, tokens: &Tokens, url: &str) -> Attempt<ClusterId> {
        let mut servers = self.servers_at(vm, url).context("failed to get CA certs").map_err(waits)?;
        let (id, server) = servers.swap_remove(self.rng.usize(..servers.len()));
        let stored = self.serve_bootstrap(&server, &tokens.server).context(url.to_owned()).map_err(exits)?;
        self.take_on(vm, &stored, tokens, false).map_err(exits)?;
        let (member, cluster) = (self.new_member(vm), &self.clusters[&id]);
        config.must_match().check(&cluster.store.must_match).map_err(exits)?;
        if cluster.etcd.members.iter().any(|other| other.node == member.node) {
            return Err(exits(anyhow!(
                "etcd cluster join failed: duplicate node name found, please use a unique name"
            )));
        }
        for peer in cluster.etcd.voters().filter(|peer| peer.up) {
            let paths = [(vm, &peer.vm, 2379), (vm, &peer.vm, 2380), (&peer.vm, vm, 2380)];
            let reached = paths.into_iter().try_for_each(|(from, to, port)| self.reach_peer(from, to, port));
            reached.context("Failed to reach etcd").map_err(waits)?;
            if !self.agree(vm, &peer.vm, &[Kind::EtcdServerCa, Kind::EtcdPeerCa]) {
                return Err(waits(anyhow!("Failed to reach etcd: certificate signed by unknown authority")));
            }
        }
        let version = |vm: &VmId| Some(self.machines.get(vm)?.data.as_ref()?.release.etcd());
        if let Some(own) = version(vm) {
            let others = cluster.etcd.members.iter().filter_map(|other| version(&other.vm));
            own.check_joins(others).context("etcd exited").map_err(waits)?;
        }
        let cluster = self.cluster(id);
        cluster.etcd.add_learner(member).context("Waiting to join the etcd cluster").map_err(waits)?;
        cluster.servers.insert(vm.clone());
        let machine = self.machine(vm);
        (machine.cluster, machine.held.supervises) = (Some(id), true);
        if let Some(server) = self.azure.vm(vm) {
            self.checker.joined(&server, self.clusters[&id].identity());
        }
        self.servers_changed(id);
        self.resume(vm, id)
    }

    pub fn connect_agent(&mut self, vm: &VmId, config: &Config, token: &Token) -> Attempt<ClusterId> {
        let url = config.string("server").unwrap_or_default();
        let (id, loaded) = self.find_supervisor(vm, token, &url).map_err(waits)?;
        let (cluster, machine) = (&self.clusters[&id], &self.machines[vm]);
        let mut reached = Err(anyhow!("no server answers"));
        for server in cluster.etcd.voters().filter(|server| server.up) {
            reached = reached.or_else(|_| self.reach_peer(vm, &server.vm, API_PORT));
        }
        reached.context("Waiting for the API server").map_err(waits)?;
        if cluster.store.node_passwords.get(&machine.name).is_some_and(|password| *password != machine.node_password) {
            return Err(waits(anyhow!(
                "Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password' may not match \
                 server node-passwd entry"
            )));
        }
        if let Some(old) = self.machine(vm).cluster.replace(id).filter(|old| *old != id) {
            self.leave(vm, old);
        }
        self.cluster(id).agents.insert(vm.clone());
        self.machine(vm).held.loaded = Some(loaded);
        let identity = self.clusters[&id].identity();
        self.checker.used(&self.azure, identity);
        self.checker.agent_joined(&self.azure, identity, &self.machines[vm].name);
        Ok(id)
    }

    /// An agent tries until some server lets it in. It remembers its servers' own addresses.
    fn find_supervisor(&mut self, vm: &VmId, token: &Token, url: &str) -> anyhow::Result<(ClusterId, Credentials)> {
        let servers = match self.machines[vm].cluster.filter(|id| self.clusters[id].etcd.has_quorum()) {
            Some(id) => {
                let voters = self.clusters[&id].etcd.voters();
                voters
                    .filter(|it| it.up && self.machines[&it.vm].held.supervises)
                    .map(|it| (id, it.vm.clone()))
                    .collect()
            }
            None => {
                let mut servers = self.servers_at(vm, url).context("failed to get CA certs")?;
                let first = self.rng.usize(..servers.len());
                servers.rotate_left(first);
                servers
            }
        };
        let mut found = Err(anyhow!("failed to get CA certs: no server answers"));
        for (id, server) in servers {
            found = found.or_else(|_| Ok((id, self.admit_agent(&server, vm, token).context(url.to_owned())?)));
        }
        found
    }

    fn new_member(&mut self, vm: &VmId) -> Member {
        let (id, machine) = (self.rng.u64(1..), &self.machines[vm]);
        Member {
            id,
            vm: vm.clone(),
            node: machine.name.clone(),
            address: machine.address,
            learner: true,
            up: true,
            estranged: false,
        }
    }
}
