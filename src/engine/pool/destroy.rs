//! Destroys a pool. Its cluster may be dead or gone, which is a warning, or out of reach, which is an error.

use std::collections::BTreeSet;

use lifecycle::Decision;
use lifecycle::pool::destroy::{self, Observed, Step, Waiver};

use crate::engine::client::NodeClient;
use crate::engine::execute::{agents, disk_roles};
use crate::engine::explain;
use crate::engine::observe::{Agents, Fleet, Move};
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::retry::{ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ScaleSet, ScaleSets, resource};
use crate::spec::{NodePool, UndrainableNodeBehavior};

const DRAIN_ATTEMPTS: u32 = 3;

pub async fn destroy(run: &Run<'_>, pool: &NodePool) -> Result<()> {
    let sets = ScaleSets::read(&run.engine.azure, &pool.scale_set()).await?;
    let mut fleet = Fleet::of_agents(&run.engine.azure, pool, "").moving(&Move::none(&sets));
    fleet.list().await?;
    let scale_set = ScaleSet::judge(fleet.scale_set.as_ref(), &pool.azure_tags(Some(pool)))?.map(|it| it.summary());
    let seen = Observed { scale_set, vms: fleet.instances.iter().map(|vm| vm.name.clone()).collect(), strays: None };
    // A move that was cut off has left a key that the state does not know.
    let mut keys = BTreeSet::from_iter(sets.existing().filter_map(ScaleSet::disk_encryption_set));
    keys.extend(pool.machine.disk_encryption_set_id.as_deref().cloned());
    reconcile(run, &mut Destroy { run, pool, fleet, seen, drained: None, done: Vec::new() }).await?;
    for key in keys {
        disk_roles::withdraw(&run.engine.azure, &pool.cluster_ids(), &key, &sets.id).await?;
    }
    Ok(())
}

struct Destroy<'a> {
    run: &'a Run<'a>,
    pool: &'a NodePool,
    fleet: Fleet,
    seen: Observed,
    /// The pool as the drain left it, if that reached the cluster.
    drained: Option<Agents<'a>>,
    done: Vec<Step>,
}

impl<'a> Reconciler for Destroy<'a> {
    type Step = Step;
    type Reply = Option<Agents<'a>>;

    fn subject(&self) -> String {
        self.fleet.id.name().to_owned()
    }

    fn plan(&self, _waited: u64) -> Decision<Vec<Step>> {
        destroy::plan(&self.pool.as_prior(), self.pool.drain_seconds(), &self.seen, &self.done)
    }

    async fn execute(&self, step: &Step) -> Result<Self::Reply> {
        let Self { run, pool, .. } = self;
        match step {
            Step::Drain { nodes, seconds } => {
                let fresh = || Agents::new(NodeClient::new(run.engine), pool, self.fleet.clone());
                match retry(run, DRAIN_ATTEMPTS, || agents::evacuate(fresh(), nodes, *seconds)).await {
                    Ok(drained) => {
                        if !drained.fleet.blocked.is_empty() {
                            let detail = explain::blocked_pods(&drained.fleet.blocked, *seconds);
                            run.warn(format!("The pool {} was deleted with pods on it", pool.name), detail);
                        }
                        return Ok(Some(drained));
                    }
                    Err(_) if nodes.is_empty() => {}
                    Err(error) => skip_drain(run, pool, error).await?,
                }
            }
            Step::DeleteScaleSet => {
                for id in self.fleet.ids() {
                    resource::delete(&run.engine.azure, id).await?;
                }
            }
            Step::DeleteNodes(names) => {
                let drained = self.drained.as_ref().expect("the planner saw the drain reach the cluster");
                if let Err(error) = retry(run, ATTEMPTS, || agents::delete_nodes(drained, names)).await {
                    run.warn(format!("The Nodes of {} were not deleted", pool.name), error);
                }
            }
        }
        Ok(None)
    }

    fn finish(&mut self, step: &Step, drained: Self::Reply) {
        if let Some(drained) = drained {
            (self.seen.strays, self.drained) = (Some(drained.fleet.strays.clone()), Some(drained));
        }
        self.done.push(step.clone());
    }
}

/// Warns that the pool goes without the drain that failed for this `cause`, or fails if it may not.
async fn skip_drain(run: &Run<'_>, pool: &NodePool, cause: Error) -> Result<()> {
    let force = pool.upgrade_settings.undrainable_node_behavior == UndrainableNodeBehavior::Force;
    let servers =
        if force { None } else { agents::poll_servers(&NodeClient::new(run.engine), &pool.cluster_ids()).await };
    let reason = match destroy::waiver(force, servers.as_deref()) {
        Some(Waiver::Forced) => "upgrade_settings.undrainable_node_behavior is \"force\".",
        Some(Waiver::DeadCluster) => "No server runs that can read the cluster.",
        None => {
            let untaint = if pool.is_finished() { "" } else { "run `terraform untaint` on the pool, " };
            let detail = format!(
                "{cause}\n\nThe cluster may still be serving, so no node was deleted. Correct that, and run this \
                 again. Or, to do without the drain, {untaint}keep the pool in the configuration, set \
                 upgrade_settings.undrainable_node_behavior = \"force\" and apply. The setting is saved even if that \
                 apply fails. Then destroy or replace the pool."
            );
            return Err(Error::refused(format!("The pool {} could not be drained", pool.name), detail));
        }
    };
    run.warn(format!("The pool {} was deleted without a drain", pool.name), format!("{reason} {cause}"));
    Ok(())
}
