//! RKE2 starting: founding, joining or resuming, and registering its Node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, anyhow};

use super::agenda::{Program, Unit};
use super::cluster::{Cluster, ClusterId, Node, Store};
use super::etcd::{Etcd, Member};
use super::machine::Service;
use super::network::API_PORT;
use super::world::World;
use crate::checker::Founding;
use crate::machine::VmId;
use crate::nodes::cloud_controller::charts::Placement;
use crate::nodes::encoding::sha256;
use crate::nodes::labels::{CONTROL_PLANE, Taint, UNINITIALIZED};
use crate::nodes::rke2_config::{Config, Role, Start, Token, ca_hash};

/// RKE2 renews its certificates when it starts within 120 days of their end.
const RENEWAL_AGE: Duration = Duration::from_secs(245 * 86_400);

/// The state in which RKE2 stays instead of running.
type Attempt<T> = Result<T, Service>;

fn exits(error: anyhow::Error) -> Service {
    Service::Exiting(format!("{error:#}"))
}

fn waits(error: anyhow::Error) -> Service {
    Service::Waiting(format!("{error:#}"))
}

impl World {
    /// Starts or restarts the unit. A restart leaves the static pods, and so etcd, running.
    pub fn start_rke2(&mut self, vm: &VmId) {
        let machine = self.machine(vm);
        machine.service = Service::Starting;
        if machine.first_start_had_server.is_none() || machine.certificate_age > RENEWAL_AGE {
            machine.certificate_age = Duration::ZERO;
        }
        let server = machine.is_server().then(|| self.azure.vm(vm)).flatten();
        let seconds = server.map_or(30, |server| 60 + self.faults.boot_lag(&server, &mut self.rng));
        self.agenda.after(seconds, Program::On(vm.clone(), Unit::Rke2));
    }

    /// Ends RKE2 with its kubelet and its static pods.
    pub fn stop_rke2(&mut self, vm: &VmId) {
        let machine = self.machine(vm);
        machine.service = Service::Stopped;
        let Some(id) = machine.cluster else { return };
        self.set_alive(vm, false);
        if self.machine(vm).is_server() {
            self.cluster(id).etcd.set_up(vm, false);
            self.servers_changed(id);
        }
    }

    pub fn run_rke2(&mut self, vm: &VmId) {
        if matches!(self.machine(vm).service, Service::Stopped | Service::Running) {
            return;
        }
        let service = self.attempt(vm).err().unwrap_or(Service::Running);
        let machine = self.machine(vm);
        let has_changed = std::mem::replace(&mut machine.service, service.clone()) != service;
        let job_waits = machine.job.as_ref().is_some_and(|job| job.started_rke2);
        match &service {
            Service::Exiting(message) => {
                machine.say(format!("level=fatal msg={message:?}"));
                job_waits.then(|| machine.end_job(Err(format!("RKE2 keeps exiting: {message}"))));
            }
            Service::Waiting(message) => machine.say(format!("level=info msg={message:?}")),
            _ => {
                machine.say("level=info msg=\"rke2 is up and running\"");
                job_waits.then(|| machine.end_job(Ok(())));
                self.schedule_snapshot(vm);
            }
        }
        if service != Service::Running {
            self.agenda.block(Program::On(vm.clone(), Unit::Rke2));
        }
        if has_changed {
            self.agenda.start(Program::On(vm.clone(), Unit::Boot));
        }
    }

    /// Records whether a VM's kubelet reports for its Node.
    pub fn set_alive(&mut self, vm: &VmId, alive: bool) {
        let Some(machine) = self.machines.get(vm) else { return };
        let nodes = machine.cluster.and_then(|id| self.clusters.get_mut(&id)).map(|cluster| &mut cluster.store.nodes);
        if let Some(node) = nodes.and_then(|nodes| nodes.get_mut(&machine.name)).filter(|node| node.vm == *vm) {
            node.alive = alive;
        }
    }

    /// Agents that have lost every server go back to their `server:`, and stay with a cluster there that has their CA.
    pub fn rehome_agents(&mut self) {
        let is_up = |cluster: &Cluster| cluster.etcd.members.iter().any(|member| member.up);
        let mut moves = Vec::new();
        for (from, old) in self.clusters.iter().filter(|(_, cluster)| !is_up(cluster)) {
            let is_heir = |(_, new): &(&ClusterId, &Cluster)| is_up(new) && new.store.ca_hash == old.store.ca_hash;
            let Some((to, _)) = self.clusters.iter().find(is_heir) else { continue };
            let reaches = |vm: &&VmId| {
                let url = self.machines[*vm].data.as_ref().and_then(|data| data.config(true).ok()?.string("server"));
                url.and_then(|url| self.clusters_at(vm, &url).ok()).is_some_and(|clusters| clusters.contains(to))
            };
            moves.extend(old.agents.iter().filter(reaches).map(|vm| (vm.clone(), *from, *to)));
        }
        for (vm, from, to) in moves {
            self.set_alive(&vm, false);
            self.leave(&vm, from);
            self.cluster(to).agents.insert(vm.clone());
            let machine = self.machine(&vm);
            machine.cluster = Some(to);
            let alive = machine.service == Service::Running;
            self.set_alive(&vm, alive);
        }
    }

    /// Makes this server the only member of a new etcd cluster.
    pub fn lead_alone(&mut self, vm: &VmId, store: Store, judge: impl FnOnce(&mut Self, Founding)) -> ClusterId {
        let (id, uid, etcd) = (self.rng.u32(..), store.uid.clone(), Etcd::alone(self.new_member(vm)));
        let (servers, agents) = ([vm.clone()].into(), BTreeSet::new());
        self.clusters.insert(id, Cluster { etcd, store, servers, agents, addon_error: None });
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

    fn attempt(&mut self, vm: &VmId) -> Attempt<()> {
        let machine = self.machines.get_mut(vm).expect("programs end when their VM does");
        let data = machine.data.clone().context("there is no configuration").map_err(exits)?;
        let (role, told) = (data.settings.role, machine.told_to_found());
        let config = data.config(machine.has_registered).map_err(exits)?;
        machine.first_start_had_server.get_or_insert(told.is_none());
        if self.faults.rke2_exits.contains(&role) || self.faults.killed.contains(vm) {
            return Err(exits(anyhow!("RKE2 exits because of a sandbox fault")));
        }
        config.check(role, &data.host).map_err(exits)?;
        let [token, agent_token] = ["token", "agent-token"].map(|key| config.secret(key, |path| machine.file(path)));
        let token = Token::parse(&token.map_err(waits)?.unwrap_or_default()).map_err(exits)?;
        let (labels, taints) = config.kubelet().context("kubelet exited").map_err(waits)?;
        let id = match role {
            Role::Agent => self.connect_agent(vm, config, &token)?,
            Role::Server => {
                let agent_password = sha256(agent_token.map_err(waits)?.as_ref().unwrap_or(&token.password));
                config.check_control_plane().context("a static pod exited").map_err(waits)?;
                match (machine.cluster, config.start(false)) {
                    (Some(id), _) => self.resume(vm, id)?,
                    (None, Start::Join(url)) if told.is_none() => self.join(vm, config, &token, &url)?,
                    (None, _) => self.found(vm, config, &token, agent_password, told),
                }
            }
        };
        self.check_api(&self.clusters[&id]).context("Waiting for the API server").map_err(waits)?;
        self.register(vm, id, config, labels, taints);
        Ok(())
    }

    fn found(
        &mut self,
        vm: &VmId,
        config: &Config,
        token: &Token,
        agent_password: String,
        told: Option<bool>,
    ) -> ClusterId {
        let own = format!("a CA that RKE2 made: {}\n", self.guid());
        let server_ca = self.machine(vm).server_ca.clone().unwrap_or(own);
        let (uid, ca_hash, server_password) = (self.guid(), ca_hash(&server_ca), sha256(&token.password));
        let must_match = config.must_match();
        let store = Store { uid, server_ca, ca_hash, server_password, agent_password, must_match, ..Store::default() };
        self.lead_alone(vm, store, |world, founding| world.checker.founded(&world.azure, founding, told))
    }

    fn resume(&mut self, vm: &VmId, id: ClusterId) -> Attempt<ClusterId> {
        let etcd = &mut self.cluster(id).etcd;
        let member = etcd.member_on(vm).context("etcd: the member has been permanently removed from the cluster");
        let Member { up, learner, .. } = *member.map_err(waits)?;
        if !up {
            etcd.set_up(vm, true);
            self.servers_changed(id);
        }
        if learner { Err(waits(anyhow!("Waiting for this etcd learner to be promoted"))) } else { Ok(id) }
    }

    fn join(&mut self, vm: &VmId, config: &Config, token: &Token, url: &str) -> Attempt<ClusterId> {
        let id = self.supervisor(vm, token, url, Role::Server)?;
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
        }
        let cluster = self.cluster(id);
        cluster.etcd.add_learner(member).context("Waiting to join the etcd cluster").map_err(waits)?;
        cluster.servers.insert(vm.clone());
        self.machine(vm).cluster = Some(id);
        if let Some(server) = self.azure.vm(vm) {
            self.checker.joined(&server, &self.clusters[&id].store.uid);
        }
        self.servers_changed(id);
        self.resume(vm, id)
    }

    fn connect_agent(&mut self, vm: &VmId, config: &Config, token: &Token) -> Attempt<ClusterId> {
        let url = config.string("server").unwrap_or_default();
        // An agent remembers its servers' own addresses.
        let known = self.machines[vm].cluster.filter(|id| self.clusters[id].etcd.has_quorum());
        let id = known.map_or_else(|| self.supervisor(vm, token, &url, Role::Agent), Ok)?;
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
        self.checker.used(&self.azure, &self.clusters[&id].store.uid);
        Ok(id)
    }

    /// The cluster at a URL, if it and the token accept each other. Otherwise a server exits, and an agent tries again.
    fn supervisor(&mut self, vm: &VmId, token: &Token, url: &str, role: Role) -> Attempt<ClusterId> {
        let clusters = self.clusters_at(vm, url).context("failed to get CA certs").map_err(waits)?;
        let id = clusters[self.rng.usize(..clusters.len())];
        let (store, password) = (&self.clusters[&id].store, sha256(&token.password));
        let rejected = if role == Role::Server { exits } else { waits };
        token.check_ca(&store.ca_hash).map_err(rejected)?;
        let as_server =
            password == store.server_password && (role == Role::Server || token.user.as_deref() == Some("server"));
        let as_agent = password == store.agent_password && token.user.as_deref() != Some("server");
        let is_valid = as_server || as_agent && role == Role::Agent;
        is_valid.then_some(id).ok_or_else(|| rejected(anyhow!("{url}: 401 Unauthorized: the token is not valid")))
    }

    fn new_member(&mut self, vm: &VmId) -> Member {
        let (id, machine) = (self.rng.u64(1..), &self.machines[vm]);
        Member { id, vm: vm.clone(), node: machine.name.clone(), address: machine.address, learner: true, up: true }
    }

    /// Taints count only when the Node is made. Labels are applied at every start.
    fn register(
        &mut self,
        vm: &VmId,
        id: ClusterId,
        config: &Config,
        labels: BTreeMap<String, String>,
        taints: Vec<Taint>,
    ) {
        let machine = self.machine(vm);
        let (name, password, is_server) = (machine.name.clone(), machine.node_password.clone(), machine.is_server());
        if !std::mem::replace(&mut machine.has_registered, true) && self.faults.never_ready.contains(&role(is_server)) {
            self.faults.unready.insert(vm.clone());
        }
        let store = &mut self.cluster(id).store;
        let has_own_controller = store.must_match.has_cloud_controller();
        let is_external = config.string("cloud-provider-name").is_some_and(|name| name == "external");
        let uninitialized = (is_external && !has_own_controller).then(|| Taint::no_schedule(UNINITIALIZED, "true"));
        store.node_passwords.insert(name.clone(), password);
        let node = store.nodes.entry(name.clone()).or_insert_with(|| Node {
            vm: vm.clone(),
            is_server,
            alive: true,
            labels: [("kubernetes.io/hostname".into(), name.clone()), ("kubernetes.io/os".into(), "linux".into())]
                .into(),
            taints: taints.into_iter().chain(uninitialized).collect(),
            provider_id: has_own_controller.then(|| format!("rke2://{name}")),
            booted: None,
            owned_labels: BTreeSet::new(),
            owned_taints: BTreeSet::new(),
            cordoned: false,
            has_pods: true,
            shielded: false,
        });
        (node.vm, node.alive) = (vm.clone(), true);
        node.labels.extend(labels);
        if is_server {
            node.labels.extend([CONTROL_PLANE, "node-role.kubernetes.io/etcd"].map(|key| (key.into(), "true".into())));
            store.has_cni |= Placement::bootstrap_job().fits(&node.labels, &node.taints);
        }
        if !store.has_cni {
            self.machine(vm).say("NetworkPluginNotReady: the CNI's Helm job tolerates no server's taints");
        }
        self.agenda.after(10, Program::Addons(id));
    }
}

fn role(is_server: bool) -> Role {
    if is_server { Role::Server } else { Role::Agent }
}
