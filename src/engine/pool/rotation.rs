//! The pools' part of a rotation. This runs in the cluster's apply, which has no state of them, so it goes by what their
//! scale sets store. It writes to none: their models name a secret that has been given its new value.

use lifecycle::record::Record;
use lifecycle::rotation::agents::{self, Outcome, RunState, Step};
use lifecycle::{Boot, Decision, Wait, rejoin};

use crate::engine::client::NodeClient;
use crate::engine::execute;
use crate::engine::observe::{Agents, Fleet, StoredPool};
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::retry::{ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Instance, ScaleSet, all, fan_out};
use crate::node::protocol::{Acknowledged, Request, Until};

/// Gives every agent the token that the vault has, and returns those that could not be reached.
pub async fn renew(run: &Run<'_>, ids: &ClusterIds, record: &Record) -> Result<Vec<String>> {
    let pools = each(run, ids, record, false).await?;
    Ok(pools.iter().flat_map(|pool| pool.state.behind(&pool.agents.fleet.vms)).collect())
}

/// A pool that does not come back is left for its own next apply.
pub async fn await_ready(run: &Run<'_>, ids: &ClusterIds, record: &Record) -> Result<()> {
    for Pool { agents: Agents { fleet, .. }, .. } in each(run, ids, record, true).await? {
        if let Some(absent) = agents::absent(&fleet.vms) {
            let detail = format!("The next apply replaces those that are not Ready by then: {}.", absent.join(", "));
            run.warn(format!("Not every agent of {} has come back", fleet.id.name()), detail);
            retry(run, ATTEMPTS, || execute::scale_set::reopen(run, &fleet.id)).await?;
        }
    }
    Ok(())
}

async fn each<'a>(run: &'a Run<'a>, ids: &ClusterIds, record: &Record, awaits: bool) -> Result<Vec<Pool<'a>>> {
    let (azure, mut pools) = (&run.engine.azure, Vec::new());
    let listed = ScaleSet::list_pools(azure, ids).await?;
    let stored = all(Vec::from_iter(listed.iter().map(|found| StoredPool::read(azure, &found.id)))).await?;
    for StoredPool { pool, user_data, .. } in stored.into_iter().flatten() {
        if rejoin::concerns(record, &pool.cluster_data.incarnation) {
            let fleet = Fleet::of_agents(azure, &pool, &user_data.revision);
            let agents = Agents::new(NodeClient::new(run.engine), &pool, fleet);
            pools.push(Pool { agents, awaits, state: RunState::default() });
        }
    }
    all(Vec::from_iter(pools.iter_mut().map(|pool| reconcile(run, pool)))).await?;
    Ok(pools)
}

struct Pool<'a> {
    agents: Agents<'a>,
    /// It only waits for the Nodes.
    awaits: bool,
    state: RunState,
}

impl Reconciler for Pool<'_> {
    type Step = Step;
    type Reply = Vec<(String, Outcome)>;

    fn subject(&self) -> String {
        self.agents.fleet.id.name().to_owned()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        if self.awaits {
            return self.agents.observe(wait, false).await;
        }
        self.agents.fleet.list_without_cluster().await.map(|()| 0)
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(&self.agents.fleet)
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
        let vms = &self.agents.fleet.vms;
        if self.awaits { agents::await_ready(vms, waited) } else { agents::plan(vms, &self.state, waited) }
    }

    async fn execute(&self, step: &Step) -> Result<Self::Reply> {
        match step {
            Step::Nodes(action) => execute::agents::execute(&self.agents, action, 0).await.map(|_| Vec::new()),
            Step::Adopt(names) => {
                let adopt = |vm| async move { self.adopt(vm).await.map(|outcome| (vm.name.clone(), outcome)) };
                fan_out(Vec::from_iter(self.agents.fleet.named(names).into_iter().map(adopt))).await
            }
        }
    }

    fn finish(&mut self, step: &Step, outcomes: Self::Reply) {
        let fleet = &mut self.agents.fleet;
        if let Step::Nodes(action) = step {
            fleet.finish(action);
        }
        for (name, outcome) in outcomes {
            fleet.vms.iter().filter(|vm| vm.name == name).for_each(|vm| self.state.note(vm, outcome));
        }
    }
}

impl Pool<'_> {
    /// One that fails keeps no other from its turn.
    async fn adopt(&self, vm: &Instance) -> Result<Outcome> {
        let client = &self.agents.control_plane.client;
        match client.ask(vm, None, Some(Until::Installed)).await?.boot() {
            Boot::Running { installed: false } => return Ok(Outcome::Installing),
            Boot::Unknown | Boot::Hung { .. } | Boot::Failed { installed: false } => return Ok(Outcome::Failed),
            Boot::Running { .. } | Boot::Failed { .. } | Boot::Done => {}
        }
        match client
            .order(vm, None, Request::Rotate { step: "adopt", id: String::new(), secrets: None, cas: false })
            .await
        {
            Ok(Acknowledged {}) => Ok(Outcome::Adopted),
            Err(error @ (Error::Command { .. } | Error::Refused { .. })) => {
                tracing::warn!("{error}");
                Ok(Outcome::Failed)
            }
            Err(error) => Err(error),
        }
    }
}
