//! What Azure's acts, and the loading of a saved world, do to the machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use sandbox_azure::machine::{Caller, Change, Vm, VmEvent, VmId, Write};
use sandbox_nodes::checker::Checker;
use serde::Deserialize;
use serde_json::Value;

use crate::state::access::SigningKeys;
use crate::state::agenda::{Program, Unit};
use crate::state::cluster::{Cluster, ClusterId};
use crate::state::custom_data::CustomData;
use crate::state::faults::Faults;
use crate::state::machine::{Machine, Phase, Service};
use crate::state::world::{FORMAT, World};

const CERTIFICATE_LIFE: Duration = Duration::from_secs(365 * 86_400);

#[derive(Deserialize)]
struct Saved {
    machines: BTreeMap<VmId, Machine>,
    clusters: BTreeMap<ClusterId, Cluster>,
    #[serde(default)]
    signing_keys: SigningKeys,
    faults: Faults,
    checker: Checker,
    last_snapshot: i64,
    #[serde(default)]
    last_write: i64,
    rng: u64,
}

impl World {
    pub fn load(&mut self, saved: Value) -> anyhow::Result<()> {
        if saved["nodes"] != "simulated" {
            ensure!(self.azure.vms().is_empty(), "this state holds VMs that were not run as simulated nodes");
            return Ok(());
        }
        ensure!(
            saved["format"] == FORMAT,
            "the saved nodes have format {}, and only {FORMAT} is known",
            saved["format"]
        );
        let saved: Saved = serde_json::from_value(saved).context("reading the saved nodes")?;
        (self.machines, self.clusters, self.faults) = (saved.machines, saved.clusters, saved.faults);
        (self.checker, self.last_snapshot, self.last_write) = (saved.checker, saved.last_snapshot, saved.last_write);
        self.rng.seed(saved.rng);
        self.signing_keys = saved.signing_keys;
        for vm in self.azure.vms() {
            let data = self.parse(&vm.custom_data).ok();
            let Some(machine) = self.machines.get_mut(&vm.vm_id) else { continue };
            machine.data = data;
            if machine.service == Service::Running {
                self.schedule_snapshot(&vm.vm_id);
                self.start_replica(&vm.vm_id);
            }
            for unit in [Unit::Boot, Unit::Rke2, Unit::Audit, Unit::Job] {
                self.agenda.start(Program::On(vm.vm_id.clone(), unit));
            }
        }
        Vec::from_iter(self.clusters.keys().copied()).into_iter().for_each(|id| self.upgrade_cluster(id));
        for id in Vec::from_iter(self.clusters.keys().copied()) {
            self.servers_changed(id);
        }
        Ok(())
    }
}

impl World {
    pub fn wrote(&mut self, write: &Write) {
        self.checker.wrote(&self.azure, write);
        // It may have opened a port or a way out, put a VM in a pool, granted a role or stored a secret.
        if write.caller != Caller::Node && !write.resource_id.to_lowercase().contains("/runcommands/") {
            self.rehome_agents();
            self.agenda.wake();
        }
        if write.caller == Caller::Client && write.resource_id.to_lowercase().contains("/microsoft.network/") {
            Vec::from_iter(self.clusters.keys().copied()).into_iter().for_each(|id| self.judge_exposure(id));
        }
    }

    pub fn vm_changed(&mut self, event: &VmEvent) {
        let VmEvent { vm, change, .. } = event;
        let standing = self.standing(&vm.vm_id);
        self.checker.vm_changed(&self.azure, event, standing.as_ref());
        self.judge_last_audit_lines(event);
        self.power_off(&vm.vm_id);
        if !matches!(change, Change::Started | Change::Stopped) {
            self.lose_disk(&vm.vm_id);
        }
        if matches!(change, Change::Created | Change::Reimaged) {
            let name = vm.computer_name.to_lowercase();
            let mut machine =
                Machine { name, address: Some(vm.address), node_password: self.guid(), ..Machine::default() };
            match self.parse(&vm.custom_data) {
                Ok(data) => machine.data = Some(data),
                Err(error) => machine.say(format!("cloud-init: {error:#}")),
            }
            self.machines.insert(vm.vm_id.clone(), machine);
        }
        if matches!(change, Change::Created | Change::Started) || *change == Change::Reimaged && vm.running {
            self.power_on(vm);
        }
    }

    pub fn age(&mut self, by: Duration) {
        self.age_access(by);
        for vm in Vec::from_iter(self.machines.keys().cloned()) {
            let machine = self.machine(&vm);
            machine.certificate_age += by;
            if machine.service != Service::Running {
                continue;
            }
            if machine.certificate_age > CERTIFICATE_LIFE {
                machine.say("x509: certificate has expired or is not yet valid");
                self.stop_rke2(&vm);
            } else if self.next_snapshot(&vm).is_some_and(|delay| delay <= by) {
                self.agenda.start(Program::On(vm, Unit::Schedule));
            }
        }
    }

    fn power_on(&mut self, vm: &Vm) {
        let power = self.rng.u64(..);
        let Some(machine) = self.machines.get_mut(&vm.vm_id) else { return };
        machine.power = Some(power);
        machine.boot.resume(&[Phase::Prepare, Phase::Start]);
        let lag = if machine.is_server() { self.faults.boot_lag(vm, &mut self.rng) } else { 0 };
        self.agenda.after(20 + lag, Program::On(vm.vm_id.clone(), Unit::Boot));
    }

    fn power_off(&mut self, vm: &VmId) {
        let Some(machine) = self.machines.get_mut(vm) else { return };
        (machine.power, machine.watched_until, machine.ports_closed) = (None, 0, false);
        machine.end_job(Err("the VM stopped before the job ended".into()));
        self.faults.killed.remove(vm);
        for unit in [Unit::Boot, Unit::Patience, Unit::Rke2, Unit::Audit, Unit::Job, Unit::Schedule, Unit::Replica] {
            self.agenda.cancel(&Program::On(vm.clone(), unit));
        }
        self.stop_rke2(vm);
    }

    fn lose_disk(&mut self, vm: &VmId) {
        let Some(id) = self.machines.remove(vm).and_then(|machine| machine.cluster) else { return };
        self.leave(vm, id);
        self.agenda.after(60, Program::Addons(id));
    }

    /// A disk no longer belongs to a cluster, which is forgotten with its last disk.
    pub fn leave(&mut self, vm: &VmId, id: ClusterId) {
        let Some(cluster) = self.clusters.get_mut(&id) else { return };
        cluster.servers.remove(vm);
        cluster.agents.remove(vm);
        if cluster.servers.is_empty() && cluster.agents.is_empty() {
            self.clusters.remove(&id);
        }
    }

    fn parse(&mut self, custom_data: &str) -> anyhow::Result<Arc<CustomData>> {
        if let Some(data) = self.parsed.get(custom_data) {
            return Ok(data.clone());
        }
        let data = Arc::new(CustomData::parse(custom_data)?);
        self.parsed.retain(|_, data| Arc::strong_count(data) > 1);
        self.parsed.insert(custom_data.into(), data.clone());
        Ok(data)
    }
}
