//! What can be made to go wrong inside the VMs, and what a cluster's users can be made to do.

use anyhow::{Context, bail, ensure};
use sandbox_nodes::rke2_config::Role;
use serde_json::{Value, json};

use crate::state::agenda::{Program, Unit};
use crate::state::faults::{BootOrder, Faults};
use crate::state::world::World;

pub const USAGE: &[&str] = &[
    "block-evictions [AFTER]",
    "rke2-exits [server|agent]",
    "never-ready [server|agent]",
    "kill-node NAME",
    "api-down",
    "boot-order reverse|random",
    "drop-audit-lines",
    "fail-audit-uploads",
    "corrupt-downloads",
    "interrupt-chart-installs",
    "fail-extension-scripts",
    "fail-snapshot-uploads",
    "fail-replica-uploads",
    "truncate-snapshots",
    "scheduled-snapshot",
    "create-service [internal]",
    "create-claim",
    "write-marker NAME",
];

impl World {
    pub fn fault(&mut self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        let faults = &mut self.faults;
        match (name, argument) {
            ("block-evictions", after) => {
                faults.evictions_left = Some(after.map_or(Ok(0), str::parse).context("AFTER is a number of drains")?);
            }
            ("rke2-exits", role) => faults.rke2_exits = roles(role)?,
            ("never-ready", role) => faults.never_ready = roles(role)?,
            ("kill-node", Some(name)) => self.kill(name)?,
            ("api-down", None) => faults.api_down = true,
            ("boot-order", Some("reverse")) => faults.boot_order = Some(BootOrder::Reverse),
            ("boot-order", Some("random")) => faults.boot_order = Some(BootOrder::Random),
            ("drop-audit-lines", None) => {
                faults.drop_audit_lines = true;
                self.audit_everywhere("heartbeat");
            }
            ("fail-audit-uploads", None) => {
                faults.fail_audit_uploads = true;
                self.audit_everywhere("heartbeat");
            }
            ("corrupt-downloads", None) => faults.corrupt_downloads = true,
            ("interrupt-chart-installs", None) => faults.interrupt_installs = true,
            ("fail-extension-scripts", None) => faults.fail_scripts = true,
            ("fail-snapshot-uploads", None) => faults.fail_uploads = true,
            ("fail-replica-uploads", None) => faults.fail_replica_uploads = true,
            ("truncate-snapshots", None) => faults.truncate_snapshots = true,
            ("scheduled-snapshot", None) => {
                for vm in self.clusters.values().flat_map(|cluster| &cluster.servers) {
                    self.agenda.start(Program::On(vm.clone(), Unit::Schedule));
                }
            }
            ("create-service", None | Some("internal")) => {
                let mut service = object("Service", argument.unwrap_or("public"));
                let internal = argument.is_some().to_string();
                service["metadata"]["annotations"]["service.beta.kubernetes.io/azure-load-balancer-internal"] =
                    internal.into();
                service["spec"] = json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }] });
                self.put_everywhere(&service)?;
            }
            ("create-claim", None) => {
                let mut claim = object("PersistentVolumeClaim", "data");
                claim["spec"] = json!({ "resources": { "requests": { "storage": "8Gi" } } });
                self.put_everywhere(&claim)?;
            }
            ("write-marker", Some(name)) => {
                self.put_everywhere(&object("ConfigMap", name))?;
                self.audit_everywhere(name);
            }
            _ => match USAGE.iter().find(|usage| usage.split(' ').next() == Some(name)) {
                Some(usage) => bail!("usage: {usage}"),
                None => bail!("no such fault: {name}"),
            },
        }
        Ok(())
    }

    pub fn clear_faults(&mut self) {
        let Faults { killed, .. } = std::mem::take(&mut self.faults);
        killed.iter().for_each(|vm| self.start_rke2(vm));
        self.rehome_agents();
        self.agenda.wake();
    }

    fn kill(&mut self, name: &str) -> anyhow::Result<()> {
        let named = self.machines.iter().find(|(_, machine)| machine.name.eq_ignore_ascii_case(name));
        let (vm, machine) = named.with_context(|| format!("no node is named {name}"))?;
        ensure!(machine.power.is_some() && machine.first_start_had_server.is_some(), "RKE2 does not run on {name}");
        let vm = vm.clone();
        self.machine(&vm).say("RKE2, the kubelet and their containers were killed by a sandbox fault");
        self.stop_rke2(&vm);
        self.faults.killed.insert(vm);
        Ok(())
    }

    fn put_everywhere(&mut self, object: &Value) -> anyhow::Result<()> {
        let answering = self.clusters.iter().filter(|(_, cluster)| self.check_api(cluster).is_ok());
        let ids: Vec<_> = answering.map(|(id, _)| *id).collect();
        ensure!(!ids.is_empty(), "no cluster answers");
        ids.into_iter().try_for_each(|id| self.put(id, object.clone()))
    }
}

fn roles(argument: Option<&str>) -> anyhow::Result<Vec<Role>> {
    match argument {
        None => Ok(vec![Role::Server, Role::Agent]),
        Some("server") => Ok(vec![Role::Server]),
        Some("agent") => Ok(vec![Role::Agent]),
        Some(other) => bail!("the role is server or agent, not {other}"),
    }
}

fn object(kind: &str, name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": kind, "metadata": { "namespace": "default", "name": name } })
}
