//! RKE2's unit: starting, stopping, and registering its Node.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, anyhow};
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::PASSWD;
use sandbox_nodes::cloud_controller::charts::Placement;
use sandbox_nodes::labels::{CONTROL_PLANE, Taint, UNINITIALIZED};
use sandbox_nodes::rke2_config::{Config, Host, Role, Start, Token};

use crate::attempt::{Attempt, exits, waits};
use crate::bootstrap::{Tokens, of_pods};
use crate::state::agenda::{Program, Unit};
use crate::state::cluster::{ClusterId, Node};
use crate::state::machine::Service;
use crate::state::world::World;

/// RKE2 renews its certificates when it starts within 120 days of their end.
const RENEWAL_AGE: Duration = Duration::from_secs(245 * 86_400);

impl World {
    /// Starts or restarts the unit. A restart leaves the static pods, and so etcd and the API server, running.
    pub fn start_rke2(&mut self, vm: &VmId) {
        let machine = self.machine(vm);
        (machine.service, machine.held.supervises) = (Service::Starting, false);
        if machine.first_start_had_server.is_none() || machine.certificate_age > RENEWAL_AGE {
            machine.certificate_age = Duration::ZERO;
        }
        let server = machine.is_server().then(|| self.azure.vm(vm)).flatten();
        let seconds = server.map_or(30, |server| 60 + self.faults.boot_lag(&server, &mut self.rng));
        self.agenda.after(seconds, Program::On(vm.clone(), Unit::Rke2));
    }

    /// Ends RKE2 with its kubelet and every pod, as `rke2-killall.sh` or a power-off does.
    pub fn stop_rke2(&mut self, vm: &VmId) {
        let machine = self.machine(vm);
        (machine.service, machine.stranded, machine.stale_caches) = (Service::Stopped, false, false);
        machine.held_issuers.clear();
        (machine.held.supervises, machine.held.pods) = (false, None);
        let Some(id) = machine.cluster else { return };
        self.set_alive(vm, false);
        if self.machine(vm).is_server() {
            let store = &self.clusters[&id].store;
            let copy = (store.server_password.clone(), store.bootstrap.clone());
            self.machine(vm).held.stale_copy.get_or_insert(copy);
            self.cluster(id).etcd.set_up(vm, false);
            self.servers_changed(id);
        }
    }

    /// The same, on a command.
    pub fn kill_all(&mut self, vm: &VmId) {
        let had_pods = self.node_of(vm).is_some_and(|node| node.has_pods) && self.machine(vm).held.pods.is_some();
        self.machine(vm).held.pods_lost += u32::from(had_pods);
        self.stop_rke2(vm);
    }

    pub fn run_rke2(&mut self, vm: &VmId) {
        if matches!(self.machine(vm).service, Service::Stopped | Service::Running) {
            return;
        }
        let service = self.attempt(vm).err().unwrap_or(Service::Running);
        if service == Service::Running && self.isolate_copy(vm) {
            self.stop_rke2(vm);
            self.machine(vm).held.files.0.remove(PASSWD);
            return self.start_rke2(vm);
        }
        let machine = self.machine(vm);
        let has_changed = std::mem::replace(&mut machine.service, service.clone()) != service;
        let job_waits = machine.job.as_ref().is_some_and(|job| job.started_rke2);
        match &service {
            Service::Exiting(message) => {
                machine.held.supervises = false;
                machine.say(format!("level=fatal msg={message:?}"));
                job_waits.then(|| machine.end_job(Err(format!("RKE2 keeps exiting: {message}"))));
            }
            Service::Waiting(message) => machine.say(format!("level=info msg={message:?}")),
            _ => {
                machine.say("level=info msg=\"rke2 is up and running\"");
                job_waits.then(|| machine.end_job(Ok(())));
                self.schedule_snapshot(vm);
                self.start_replica(vm);
            }
        }
        if service != Service::Running {
            self.agenda.block(Program::On(vm.clone(), Unit::Rke2));
        }
        if has_changed {
            let machine = self.machine(vm);
            machine.cluster.filter(|_| machine.is_server()).into_iter().for_each(|id| self.take_stock(id));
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

    fn attempt(&mut self, vm: &VmId) -> Attempt<()> {
        let machine = self.machines.get_mut(vm).expect("programs end when their VM does");
        let data = machine.data.clone().context("there is no configuration").map_err(exits)?;
        let (role, told) = (data.settings.role, machine.told_to_found());
        let config = data.config(machine.has_registered).map_err(exits)?;
        machine.first_start_had_server.get_or_insert(told.is_none());
        if self.faults.rke2_exits.contains(&role) || self.faults.killed.contains(vm) {
            return Err(exits(anyhow!("RKE2 exits because of a sandbox fault")));
        }
        let host = self.host(vm);
        let machine = &self.machines[vm];
        config.check(role, data.release, &host).map_err(exits)?;
        self.check_own_images(vm, &data.settings).map_err(exits)?;
        let [token, agent_token] = ["token", "agent-token"].map(|key| config.secret(key, |path| machine.file(path)));
        let token = Token::parse(&token.map_err(waits)?.unwrap_or_default()).map_err(exits)?;
        let kubelet = config.check_cgroups(data.release, &host).and_then(|()| config.kubelet());
        let (labels, taints) = kubelet.context("kubelet exited").map_err(waits)?;
        let id = match role {
            Role::Agent => self.connect_agent(vm, config, &token)?,
            Role::Server => {
                let agent = agent_token.map_err(waits)?.unwrap_or(token.password.clone());
                let tokens = Tokens { server: token, agent };
                config.check_control_plane().context("a static pod exited").map_err(waits)?;
                data.api_server.as_ref().map_err(|why| waits(anyhow!("kube-apiserver exited: {why}")))?;
                let id = match (machine.cluster, config.start(false)) {
                    (Some(id), _) => {
                        let url = config.string("server").filter(|_| !machine.job_is_running());
                        self.reconcile(vm, id, url, &tokens)?;
                        self.resume(vm, id)?
                    }
                    (None, Start::Join(url)) if told.is_none() => self.join(vm, config, &tokens, &url)?,
                    (None, _) => self.found(vm, config, &tokens, told)?,
                };
                self.finish_start(vm, id, &tokens.server)?;
                id
            }
        };
        self.check_api(&self.clusters[&id]).context("Waiting for the API server").map_err(waits)?;
        self.register(vm, id, config, labels, taints);
        self.start_access(vm, id);
        // RKE2 applies the whole folder at every start, over whatever has changed since.
        self.machine(vm).manifests.values_mut().flatten().for_each(|manifest| manifest.applied = false);
        self.deploy_manifests(id);
        Ok(())
    }

    /// What RKE2 and the boot script find on a VM.
    pub fn host(&self, vm: &VmId) -> Host {
        let prepared = self.machines[vm].data.as_ref().map(|data| data.host.clone()).unwrap_or_default();
        Host { cgroup_v1: self.azure.vm(vm).is_some_and(|vm| Host::has_cgroup_v1(&vm.image)), ..prepared }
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
        let pods = self.api_credentials(&self.clusters[&id]).next().map(|it| of_pods(it, &self.clusters[&id].store));
        let held = &mut self.machine(vm).held;
        held.pods = held.pods.take().or(pods);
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
            store.cilium_lacks_kube_proxy =
                config.cni().is_ok_and(|cni| cni == "cilium") && config.flag("disable-kube-proxy") == Some(true);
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
