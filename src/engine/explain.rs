//! Turns the planners' refusals into errors for a person, with what the nodes have to say about them.
//!
//! A planner knows the cause and the remedy. The names, the attribute to blame and the logs are added here.

use azure::ResourceId;
use lifecycle::{Refusal, Remainder, Skew, Vm, cluster, pool};

use super::client::NodeClient;
use super::execute::ServerSteps;
use super::observe::{Fleet, Servers, servers_gone};
use super::run::Run;
use crate::error::Error;
use crate::infra::ClusterIds;
use crate::node::protocol::{Blocked, State};
use crate::spec::{ClusterConfig, Config, NodePoolConfig};

/// `holder` is the cluster that the statestore serves.
pub fn cluster_rejection(rejection: cluster::apply::Rejection, ids: &ClusterIds, holder: Option<&ResourceId>) -> Error {
    use cluster::apply::Rejection::*;
    match rejection {
        StatestoreInUse => {
            let other = holder.map_or("another", ResourceId::as_str);
            let detail = format!("It serves one cluster at a time, and {other} exists. Destroy that, or make another.");
            Error::attribute("statestore_id", "The statestore is in use", detail)
        }
        ForeignBalancer => Error::NotOurs(ids.api_balancer()),
        ForeignServers => Error::NotOurs(ids.servers()),
        TakenOver => Error::Superseded(ids.name.clone()),
        Exists => Error::Exists { resource: ClusterConfig::NAME, id: ids.api_balancer() },
        ServersGone => servers_gone(ids),
        UnannouncedRestore => {
            let detail = "Another apply has begun it since this plan was made. Plan again.";
            Error::attribute("etcd_snapshot_restore", "A restore is under way", detail)
        }
        UsedGeneration(last) => {
            let detail = format!(
                "Another snapshot was restored under it, so this one would not be. To restore it, set generation = {}.",
                last + 1
            );
            Error::attribute("etcd_snapshot_restore", "This generation is used", detail)
        }
        Skew(skew) => Error::attribute("rke2_version", "The servers cannot move to this version", skew),
    }
}

pub fn pool_rejection(rejection: pool::apply::Rejection, id: ResourceId) -> Error {
    use pool::apply::Rejection::{Exists, Foreign, Skew, StaleClusterData, TakenOver};
    match rejection {
        Foreign => Error::NotOurs(id),
        Exists => Error::Exists { resource: NodePoolConfig::NAME, id },
        TakenOver => Error::Superseded(id.name().to_owned()),
        StaleClusterData => {
            let detail = "It describes an earlier cluster of this name. Take it from the cluster as it is now.";
            Error::attribute("cluster_data", "cluster_data is out of date", detail)
        }
        Skew(skew) => Error::attribute("rke2_version", "The agents cannot run this version", skew),
    }
}

/// A refusal to which no node has anything to add.
pub fn refusal(subject: &str, refusal: Refusal) -> Error {
    match refusal {
        Refusal::RestoreUnderWay => Error::attribute("etcd_snapshot_restore", "A restore is under way", refusal),
        Refusal::Skew(skew) if !matches!(skew, Skew::Snapshot { .. }) => {
            Error::attribute("rke2_version", "The servers cannot move to this version", skew)
        }
        Refusal::HasPool(_) => Error::refused(format!("The cluster {subject} has a pool"), refusal),
        _ => Error::refused(format!("No safe step is left for {subject}"), refusal),
    }
}

/// With the node's own account, where one is to blame.
pub async fn node_refusal(fleet: &Fleet, client: &NodeClient<'_>, refused: Refusal, drain_seconds: u64) -> Error {
    match &refused {
        Refusal::NodeFailed(name) | Refusal::RestoreFailed(name) | Refusal::NotRejoined(name) => {
            let account = match fleet.instance(name) {
                Ok(vm) => client.diagnose(vm).await,
                Err(error) => error.to_string(),
            };
            Error::refused(format!("Node {name} did not become Ready"), format!("{account}\n\n{refused}"))
        }
        Refusal::DrainBlocked { .. } | Refusal::ServerDrainBlocked(_) => {
            let node = fleet.blocked.first().map_or("", |blocked| &blocked.node);
            let detail = format!("{}\n{refused}", blocked_pods(&fleet.blocked, drain_seconds));
            Error::refused(format!("Node {node} could not be drained"), detail)
        }
        _ => refusal(fleet.id.name(), refused),
    }
}

/// The same, after what the servers last said.
pub async fn server_refusal(servers: &Servers, client: &NodeClient<'_>, refused: Refusal) -> Error {
    let has_lost_identity = servers.fleet.instances.iter().any(|vm| servers.fleet.has_lost_identity(vm));
    let accounts = match &refused {
        Refusal::NodeFailed(_) if has_lost_identity => {
            "The old servers' identity was deleted, so the cloud controller on them cannot log in. If that is what holds \
             the new server up, store a snapshot with `terraform-provider-rke2 snapshot`, and name it in \
             etcd_snapshot_restore.\n"
                .into()
        }
        Refusal::Unreadable | Refusal::NoQuorum { .. } => servers.excuses(),
        Refusal::NodeFailed(name) | Refusal::RestoreFailed(name) => {
            let job = servers.status(name).and_then(|status| status.job.as_ref());
            let message = job.filter(|job| job.state == State::Failed).map(|job| job.message.as_deref().unwrap_or(""));
            message.map(|message| format!("Starting RKE2 failed: {message}\n")).unwrap_or_default()
        }
        _ => String::new(),
    };
    match node_refusal(&servers.fleet, client, refused, ServerSteps::DRAIN_SECONDS).await {
        Error::Refused { summary, detail } => Error::refused(summary, format!("{accounts}{detail}")),
        other => other,
    }
}

/// Warns of what an apply has `left` of `subject`, such as `Pool demo-general`, and of the `vms` that the next plan
/// will doubt in vain.
pub fn remainder(run: &Run<'_>, subject: &str, left: &[Remainder], vms: &[Vm]) {
    let mute = Vec::from_iter(vms.iter().filter(|vm| vm.ready() && vm.is_doubted()).map(|vm| vm.name.as_str()));
    if !mute.is_empty() {
        let detail = format!(
            "Azure's agent or the health reporter has stopped on {}, so every plan will announce a repair that is not \
             needed. Restart those VMs, or delete them and apply.",
            mute.join(", ")
        );
        run.warn(format!("{subject} has Ready nodes that do not say so"), detail);
    }
    // Those have a warning of their own, with the reasons.
    let unannounced = left.iter().filter(|remainder| {
        !matches!(remainder, Remainder::Rejected(_) | Remainder::OldTokens | Remainder::Unpublished)
    });
    let list: String = unannounced.map(|remainder| format!("\n  {remainder}")).collect();
    if list.is_empty() {
        return;
    }
    let detail =
        format!("The plan did not announce the following, so nothing was deleted for it. The next plan does.\n{list}");
    run.warn(format!("{subject} was left unfinished"), detail);
}

/// Says what holds each node that a drain of so many `seconds` could not empty.
pub fn blocked_pods(blocked: &[Blocked], seconds: u64) -> String {
    let minutes = seconds.div_ceil(60);
    let time = if minutes == 1 { "a minute".to_owned() } else { format!("{minutes} minutes") };
    let describe = |Blocked { node, pod, budget }: &Blocked| match budget {
        Some(budget) => format!("Pod {pod} on {node} has been held by PodDisruptionBudget {budget} for {time}."),
        None => format!("Pod {pod} on {node} has not ended in {time}."),
    };
    blocked.iter().map(describe).collect::<Vec<_>>().join("\n")
}

/// `resource` is its type in Terraform.
pub fn protected(resource: &str) -> Error {
    let detail = "To destroy or replace it, first set deletion_protection = false and apply.";
    Error::attribute("deletion_protection", format!("This {resource} is protected"), detail)
}

/// The error for an import of what we did not build, or did not build to its end.
pub fn not_importable(resource: &str, id: &ResourceId) -> Error {
    let detail = format!(
        "Azure has no finished {resource} with the id {id}. Only what this provider has built can be imported. One \
         whose create was cut off needs no import: apply again."
    );
    Error::refused("There is nothing to import", detail)
}
