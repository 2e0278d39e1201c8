//! The data source `rke2_cluster_health`.
//!
//! It is the one read that runs commands on the servers, which is why no refresh does its job.

use tfplugin::{Computed, Context, DataSource, Diagnostic, Object};

use super::{Client, reading};
use crate::engine::survey::Surveyor;
use crate::spec::{ClusterId, Timespan};

/// Asks a cluster's servers how it is, through Azure's Run Command. An unhealthy cluster is no error: put `healthy` in
/// a `postcondition` to make it one.
#[derive(Clone, PartialEq, Object)]
pub struct ClusterHealth {
    /// The `id` of the `rke2_cluster`.
    cluster_id: ClusterId,
    /// How many nodes, servers included, must be Ready. Without it, all must.
    min_ready_nodes: Option<u32>,
    /// How long to wait for the cluster to turn healthy, such as `"10m"`. Without it, the servers are asked once.
    timeout: Option<Timespan>,
    /// Whether there are no `problems`.
    #[tf(computed)]
    healthy: Computed<bool>,
    /// How many nodes are known to be Ready.
    #[tf(computed)]
    ready_nodes: Computed<u32>,
    /// How many of etcd's voters are healthy. It is null if no server can tell.
    #[tf(computed)]
    etcd_voters: Computed<u32>,
    /// What is wrong with nodes, each with its reason, and with etcd, the snapshots, their replica, the audit log or a rotation.
    #[tf(computed)]
    problems: Computed<Vec<String>>,
}

impl DataSource for ClusterHealth {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_cluster_health";

    async fn read(context: &Context<Client>, config: Self) -> Result<Self, Diagnostic> {
        let mut surveyor = Surveyor::new(context.client.engine()?, &config.cluster_id);
        let (min_ready, patience) =
            (config.min_ready_nodes.map(|min| min as usize), config.timeout.map(Timespan::duration));
        let survey = reading(context, surveyor.until_healthy(min_ready, patience.unwrap_or_default())).await?;
        let problems = survey.all_problems(min_ready);
        Ok(Self {
            healthy: problems.is_empty().into(),
            ready_nodes: u32::try_from(survey.ready_nodes()).ok().into(),
            etcd_voters: survey.etcd_voters.and_then(|voters| u32::try_from(voters).ok()).into(),
            problems: problems.into(),
            ..config
        })
    }
}
