//! Replaces one node on request. `lifecycle::replacement` decides it.
//!
//! It needs no state and writes no model: the new VM is made from the one that the last apply left. Until it ends, the scale
//! set is not marked as converged, so that after a kill either the same request or an apply finishes it.

mod nodes;
mod reconciler;

use std::time::Duration;

use lifecycle::Replaced;
use lifecycle::replacement::{self, Observed, RunState};
use tokio::time::timeout;

use self::nodes::Nodes;
use self::reconciler::Replace;
use super::execute::scale_set;
use super::locate;
use super::observe::Inventory;
use super::reconcile::reconcile;
use super::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, ScaleSet, tags};
use crate::spec::ClusterId;

/// How long one that has failed takes at most to say so in Azure.
const SIGN_OFF: Duration = Duration::from_secs(20);

const GO_ON: &str = "To go on, replace the same node again, or apply.";

/// Returns what to tell the user. It stops early when `interrupt` completes.
pub async fn replace(
    run: &Run<'_>,
    cluster: &ClusterId,
    node: &str,
    interrupt: impl Future<Output = ()>,
) -> Result<String> {
    let mut interrupt = std::pin::pin!(interrupt);
    let mut replace = tokio::select! {
        biased;
        admitted = Box::pin(admit(run, ClusterIds::of(cluster), node)) => admitted?,
        () = &mut interrupt => return Err(Error::refused("Interrupted", "Nothing was changed.")),
    };
    let outcome = tokio::select! {
        biased;
        outcome = Box::pin(reconcile(run, &mut replace)) => outcome,
        () = interrupt => Err(Error::refused("Interrupted", format!("The last step was {}.", run.last_step().0))),
    };
    let Err(error) = outcome else { return Ok(replace.result()) };
    timeout(SIGN_OFF, scale_set::abandon(run, &replace.nodes.fleet().id)).await.unwrap_or_default();
    Err(match error {
        Error::Refused { summary, detail } if replace.state.has_claimed() => {
            Error::refused(summary, format!("{detail}\n\n{GO_ON}"))
        }
        other => other,
    })
}

async fn admit<'a>(run: &'a Run<'a>, ids: ClusterIds, node: &str) -> Result<Replace<'a>> {
    let azure = &run.engine.azure;
    // The lease is read first, so that an apply which takes it later is seen to have.
    let inventory = Inventory::read_by_id(azure, &ids).await?;
    let last_apply = inventory.balancer.as_ref().and_then(|it| it.tag(tags::RUN)).map(str::to_owned);
    let sets = locate::scale_sets(azure, &ids).await?;
    let all = Vec::from_iter(sets.iter().map(ScaleSet::summary));

    // The VM of a replacement that was cut off may be gone, and its name may be the new one's.
    let begun = sets.iter().zip(&all).find_map(|(found, summary)| {
        let earlier = summary.change.as_ref()?.replaces.as_ref()?;
        earlier.name.eq_ignore_ascii_case(node.trim()).then(|| (found, earlier.name.clone(), earlier.vm_id.clone()))
    });
    let (found, name, vm_id) = match begun {
        Some(begun) => begun,
        None => locate::node(azure, &sets, node).await.map(|(found, vm)| (found, vm.name, vm.vm_id))?,
    };
    let mut nodes = Nodes::of(run, &ids, &found.id, inventory).await?;
    nodes.fleet_mut().list_without_cluster().await?;

    let fleet = nodes.fleet();
    let own = fleet.check_model()?.summary();
    let seen = Observed { record: &nodes.record, own: &own, all: &all, vms: &fleet.vms, now: run.engine.clock.now() };
    let summary = format!("Node {name} cannot be replaced now");
    let replaced = Replaced { name, vm_id, converged: own.converged.clone() };
    let change = replacement::admit(&seen, replaced.clone(), nodes.size(), &run.id)
        .map_err(|rejection| Error::refused(summary, rejection))?;
    Ok(Replace { run, ids, last_apply, admitted: own, change, name: replaced.name, nodes, state: RunState::default() })
}
