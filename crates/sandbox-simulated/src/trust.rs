//! Who can talk to whom while nodes hold different credentials, and what that does to the cluster's service.

use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{Credentials, Kind, SERVER_CA};
use sandbox_nodes::rke2_config::{Token, ca_hash};

use crate::state::agenda::Program;
use crate::state::cluster::{Cluster, ClusterId};
use crate::state::held::Held;
use crate::state::machine::Machine;
use crate::state::world::World;

impl World {
    pub fn loaded(&self, vm: &VmId) -> Option<&Credentials> {
        self.machines.get(vm)?.held.loaded.as_ref()
    }

    /// The service account keys that a server's API server accepts. The first signs.
    pub fn service_keys(&self, vm: &VmId) -> Vec<String> {
        let runs = self.cluster_of(vm).and_then(|cluster| cluster.etcd.member_on(vm)).is_some_and(|it| it.up);
        self.loaded(vm).filter(|_| runs).map_or_else(Vec::new, |loaded| loaded.all(Kind::ServiceKeys).to_vec())
    }

    /// Whether two servers accept each other's certificates of these kinds.
    pub fn agree(&self, one: &VmId, other: &VmId, kinds: &[Kind]) -> bool {
        self.loaded(one).zip(self.loaded(other)).is_none_or(|(one, other)| one.agree(other, kinds))
    }

    /// Of the members that run, only the largest group that trusts each other's peer certificates counts as up.
    pub fn regroup(&mut self, id: ClusterId) {
        let members = self.clusters[&id].etcd.members.iter();
        let running = Vec::from_iter(members.filter(|it| it.up || it.estranged).map(|member| member.vm.clone()));
        let group = |first: &VmId| {
            let mut group = vec![first.clone()];
            for vm in running.iter().filter(|vm| *vm != first) {
                if group.iter().all(|other| self.agree(vm, other, &[Kind::EtcdPeerCa])) {
                    group.push(vm.clone());
                }
            }
            group
        };
        let largest = running.iter().rev().map(group).max_by_key(Vec::len).unwrap_or_default();
        for member in self.cluster(id).etcd.members.iter_mut().filter(|member| running.contains(&member.vm)) {
            member.up = largest.contains(&member.vm);
            member.estranged = !member.up;
        }
    }

    /// What each API server that has its etcd has loaded.
    pub fn api_credentials<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Credentials> {
        cluster.etcd.voters().filter(|member| member.up).filter_map(|member| self.loaded(&member.vm))
    }

    /// Whether a node's kubelet and some API server accept each other's certificates. A server's uses its own.
    pub fn is_trusted(&self, cluster: &Cluster, vm: &VmId) -> bool {
        let Some((machine, own)) = self.machines.get(vm).zip(self.loaded(vm)) else { return true };
        if machine.is_server() {
            return cluster.etcd.member_on(vm).is_none_or(|member| !member.estranged);
        }
        let accepts = |server: &Credentials| own.accept(server, Kind::ServerCa) && server.accept(own, Kind::ClientCa);
        self.api_credentials(cluster).any(accepts) || self.api_credentials(cluster).next().is_none()
    }

    /// All that etcd holds, and that any server which runs accepts.
    pub fn accepted(&self, cluster: &Cluster) -> Credentials {
        let mut accepted = Credentials::default();
        accepted.add(&Credentials::of(&cluster.store.bootstrap));
        let running = cluster.etcd.members.iter().filter(|member| member.up || member.estranged);
        running.filter_map(|member| self.loaded(&member.vm)).for_each(|loaded| accepted.add(loaded));
        accepted
    }

    /// Notes what a change among the servers means for Secrets and the API, and shows the checker what opens it.
    ///
    /// A cluster is taken to write Secrets all the time, through every API server. One whose file has changed may be
    /// using the old keys or the new.
    pub fn take_stock(&mut self, id: ClusterId) {
        let cluster = &self.clusters[&id];
        let runs = |vm: &VmId| self.machines.get(vm).is_some_and(|machine| machine.held.pods.is_some());
        let voters = cluster.etcd.voters().filter(|it| it.up && cluster.etcd.has_quorum() && runs(&it.vm));
        let states = |held: &Held| held.loaded.clone().into_iter().chain([Credentials::of_keys(&held.files)]);
        let serving = Vec::from_iter(voters.flat_map(|member| states(&self.machines[&member.vm].held)));
        if serving.first().is_some_and(|loaded| loaded.all(Kind::ServerCa) != cluster.store.root_ca) {
            self.agenda.after(20, Program::RootCa(id));
        }
        let Cluster { store, outages, .. } = self.cluster(id);
        store.secret_keys.extend(serving.iter().filter_map(|it| it.all(Kind::EncryptionKeys).first()).cloned());
        let lacks_keys = serving.iter().any(|loaded| !store.can_be_read_with(loaded));
        outages.api += u32::from(outages.is_serving && serving.is_empty());
        outages.secrets += u32::from(lacks_keys && !outages.lacks_keys);
        (outages.is_serving, outages.lacks_keys) = (!serving.is_empty(), lacks_keys);
        self.judge_exposure(id);
    }

    pub fn publish_root(&mut self, id: ClusterId) {
        let cluster = self.clusters.get(&id).filter(|cluster| self.check_api(cluster).is_ok());
        if let Some(root) = cluster.and_then(|it| Some(self.api_credentials(it).next()?.all(Kind::ServerCa).to_vec())) {
            self.cluster(id).store.root_ca = root;
        }
    }

    pub fn judge_exposure(&mut self, id: ClusterId) {
        let cluster = &self.clusters[&id];
        let listening = cluster.etcd.members.iter().filter(|member| member.up || member.estranged);
        let servers = Vec::from_iter(listening.filter_map(|member| self.azure.vm(&member.vm)));
        self.checker.accepts(&self.azure, cluster.identity(), &servers, &self.accepted(cluster));
    }

    /// What a node holds that is not what etcd's bootstrap data has now.
    pub fn old_credentials(&self, machine: &Machine, store: &Current) -> Vec<&'static str> {
        let (held, Current { credentials: current, hash, server, agent }) = (&machine.held, store);
        let Some(loaded) = &held.loaded else { return Vec::new() };
        let token = machine.token.as_deref().and_then(|token| Token::parse(token).ok());
        let password = if machine.is_server() { server } else { agent };
        let differs = |kinds: &[Kind]| kinds.iter().any(|kind| loaded.all(*kind) != current.all(*kind));
        let is_cut_off = |own: &Credentials, kind| !own.accept(current, Kind::ServerCa) || !current.accept(own, kind);
        let mut old = vec![
            ("token", token.is_some_and(|token| token.password != *password || token.check_ca(hash).is_err())),
            ("pods", held.pods.as_ref().is_some_and(|pods| is_cut_off(pods, Kind::ServiceKeys))),
        ];
        if machine.is_server() {
            use Kind::*;
            old.extend([
                ("agent token", machine.agent_token.as_ref().is_some_and(|own| own != agent)),
                ("accepted tokens", differs(&[ServerToken, AgentToken])),
                ("encryption keys", differs(&[EncryptionKeys])),
                (
                    "certificates",
                    differs(&[ServerCa, ClientCa, RequestHeaderCa, EtcdServerCa, EtcdPeerCa, ServiceKeys]),
                ),
            ]);
        } else {
            old.push(("certificates", differs(&[Kind::ServerCa]) || is_cut_off(loaded, Kind::ClientCa)));
        }
        old.into_iter().filter(|(_, is_old)| *is_old).map(|(what, _)| what).collect()
    }
}

/// etcd's bootstrap data, read once for all of a cluster's nodes.
pub struct Current {
    credentials: Credentials,
    hash: String,
    server: String,
    agent: String,
}

impl Current {
    pub fn of(cluster: &Cluster) -> Self {
        let files = &cluster.store.bootstrap;
        let [server, agent] = ["server", "node"].map(|user| files.password(user).unwrap_or_default().to_owned());
        let hash = ca_hash(files.text(SERVER_CA));
        Self { credentials: Credentials::of(files), hash, server, agent }
    }
}
