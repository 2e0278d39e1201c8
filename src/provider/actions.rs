//! The actions `rke2_snapshot` and `rke2_replace_node`. Each does what a command does, for those whose only way to Azure is
//! Terraform.

use tfplugin::{Action, Context, Diagnostic, Draft, Object, Progress};

use super::{Client, relay};
use crate::engine::{Run, access, replace};
use crate::spec::ClusterId;

/// Stores an etcd snapshot now, and prints its name. It needs Terraform 1.14. Without that, run
/// `terraform-provider-rke2 snapshot`.
#[derive(Clone, PartialEq, Object)]
pub struct Snapshot {
    /// The `id` of the `rke2_cluster`.
    cluster_id: ClusterId,
}

impl Action for Snapshot {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_snapshot";

    async fn invoke(context: &Context<Client>, config: Self, progress: Progress<'_>) -> Result<(), Diagnostic> {
        progress(&format!("{}: storing an etcd snapshot", config.cluster_id.cluster_name()));
        let work = Box::pin(access::snapshot(context.client.engine()?, &config.cluster_id));
        let stored = context.cancel.run_until_cancelled(work).await;
        let name = stored.ok_or_else(|| Diagnostic::error("Interrupted", "The snapshot may still be stored."))??;
        progress(&format!("stored the snapshot {name}"));
        Ok(())
    }
}

/// Replaces one server or agent with a new VM of the same settings. It adds that, drains the old node within the
/// disruption budgets and deletes it, and refuses while an apply, a restore or a rotation is
/// [under way](../guides/incidents.md#replace-a-node). It needs Terraform 1.14. Without that, run
/// `terraform-provider-rke2 replace`.
#[derive(Clone, PartialEq, Object)]
pub struct ReplaceNode {
    /// The `id` of the `rke2_cluster`.
    cluster_id: ClusterId,
    /// The Node's name, or its VM's name or id in Azure.
    node: String,
}

impl Action for ReplaceNode {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_replace_node";

    fn plan(context: &Context<Client>, config: &Draft<Self>) {
        let node = config.get::<String>("node").unwrap_or_else(|| "a node that is known only after apply".into());
        let detail =
            format!("rke2_replace_node adds a VM, and drains and deletes {node}, with all that is on its disks.");
        context.warn(Diagnostic::warning("This plan replaces a node", detail));
    }

    async fn invoke(context: &Context<Client>, config: Self, progress: Progress<'_>) -> Result<(), Diagnostic> {
        let run = Run::new(context.client.engine()?).telling(progress);
        let replaced = replace::replace(&run, &config.cluster_id, &config.node, context.cancel.cancelled()).await;
        relay(context, &run);
        progress(&replaced?);
        Ok(())
    }
}
