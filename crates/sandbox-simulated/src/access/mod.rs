//! How people, pods and kubelets are let in, what servers read from a vault, and what they record.
//!
//! No API server listens and no pod runs, so `rke2-sandbox exec` offers a small program for each thing that one would do.

pub mod audit;
pub mod charts;
pub mod issuer;
mod patience;
mod pod;
pub mod references;
pub mod registries;
mod sign_in;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use sandbox_azure::machine::{CommandOutput, VmId};
use sandbox_nodes::api_server::ApiServer;
use serde_json::{Value, json};

use crate::session::Session;
use crate::simulation::Simulation;
use crate::state::cluster::{Cluster, ClusterId};
use crate::state::world::World;

const PROGRAMS: &str = "sign-in [TOKEN], dial NAME, pod NAMESPACE/SERVICE_ACCOUNT [SECRET_URL] and pull IMAGE";

/// A program prints one line of JSON, or fails with its reason.
pub async fn exec(simulation: &Arc<Simulation>, vm: &VmId, arguments: &[String]) -> anyhow::Result<CommandOutput> {
    simulation.settle().await;
    let session = &Session::open(simulation, vm).context("the VM is not running as a node")?;
    let outcome = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["sign-in"] => sign_in::present(session, None).await,
        ["sign-in", token] => sign_in::present(session, Some(token.trim())).await,
        ["dial", name] => session.read(|world| world.dial_api(vm, name)).await,
        ["pod", account] => pod::run(session, account, None).await,
        ["pod", account, secret] => pod::run(session, account, Some(secret)).await,
        ["pull", image] => registries::pull(session, image).await,
        _ => bail!("simulated nodes run only {PROGRAMS}; for more, use `run --nodes real` or `run --nodes rke2`"),
    };
    simulation.settle().await;
    Ok(match outcome {
        Ok(answer) => CommandOutput { stdout: format!("{answer}\n"), ..CommandOutput::default() },
        Err(error) => CommandOutput { exit_code: 1, stdout: String::new(), stderr: format!("{error:#}\n") },
    })
}

impl World {
    /// A server's API server, while it answers.
    fn api_server(&self, vm: &VmId) -> anyhow::Result<&ApiServer> {
        self.local_cluster(vm)?;
        let data = self.machines[vm].data.as_ref().context("there is no configuration")?;
        data.api_server.as_ref().ok().context("the API server has exited")
    }

    fn api_servers<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a VmId, &'a ApiServer)> {
        cluster.servers.iter().filter_map(|vm| Some((vm, self.api_server(vm).ok()?)))
    }

    /// RKE2 has started on a node, and registered it.
    pub fn start_access(&mut self, vm: &VmId, id: ClusterId) {
        self.hand_out_tokens(vm, id);
        let Ok(server) = self.api_server(vm) else { return };
        if server.authentication.is_open_by_default {
            let name = &self.machines[vm].name;
            self.blame(vm, format!("anonymous access: {name} has an authentication-config that does not turn it off"));
        }
        self.judge_tokens(vm, id);
        self.audit_activity(vm, "heartbeat");
    }

    /// Kubelets renew their pods' tokens within a day, and a drop leaves `status` after one.
    pub fn age_access(&mut self, by: Duration) {
        let seconds = by.as_secs() as i64;
        self.machines.values_mut().flat_map(|it| &mut it.audit.last_drop).for_each(|time| *time -= seconds);
        for vm in Vec::from_iter(self.machines.keys().filter(|_| seconds >= audit::DAY).cloned()) {
            let machine = self.machine(&vm);
            let had_tokens = !std::mem::take(&mut machine.held_issuers).is_empty();
            if let Some(id) = machine.cluster.filter(|_| had_tokens) {
                self.hand_out_tokens(&vm, id);
            }
        }
    }

    pub fn describe_api_server(&self, vm: &VmId) -> Value {
        let Ok(server) = self.api_server(vm) else { return Value::Null };
        let log = &self.machines[vm].audit;
        let audit = json!({ "uploaded": log.uploaded, "unsent": log.unsent.len(), "dropped": log.dropped });
        json!({
            "issuers": server.issuers(),
            "jwt_issuers": Vec::from_iter(server.authentication.jwt.iter().map(|it| &it.issuer.url)),
            "anonymous": !server.authentication.anonymous.is_empty(),
            "names": server.names,
            "audit": self.audit_policy(vm).map(|_| audit),
        })
    }

    fn blame(&self, server: &VmId, harm: String) {
        if let Some(vm) = self.azure.vm(server) {
            self.checker.misconfigured(&self.azure, &vm, harm);
        }
    }
}
