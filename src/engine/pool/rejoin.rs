//! Brings one pool's agents back after a restore. This runs in the cluster's apply, which has no state of the pool, so
//! it goes by what the scale set stores and changes no VM.

use azure::ResourceId;
use lifecycle::record::Record;
use lifecycle::{Action, Decision, Refusal, Wait, agents::Observed, rejoin};

use crate::engine::client::NodeClient;
use crate::engine::execute::{agents, scale_set};
use crate::engine::explain;
use crate::engine::observe::{Agents, Fleet, StoredPool};
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::retry::{ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};

/// A pool that does not come back is left for its own next apply.
pub async fn rejoin(run: &Run<'_>, id: &ResourceId, record: &Record) -> Result<()> {
    let stored = StoredPool::read(&run.engine.azure, id).await?;
    let Some(StoredPool { pool, user_data, .. }) =
        stored.filter(|stored| rejoin::concerns(record, &stored.pool.cluster_data.incarnation))
    else {
        return Ok(());
    };
    let fleet = Fleet::of_agents(&run.engine.azure, &pool, &user_data.revision);
    let agents = Agents::new(NodeClient::new(run.engine), &pool, fleet);
    let restore = format!("restore-{}", record.restored.unwrap_or_default());
    match reconcile(run, &mut Rejoin { run, agents, restore, restarted: false }).await {
        Err(error @ Error::Refused { .. }) => {
            let summary = format!("Not every agent of {} has come back", id.name());
            run.warn(summary, format!("The next apply replaces those that have not. {error}"));
            retry(run, ATTEMPTS, || scale_set::reopen(run, id)).await
        }
        rejoined => rejoined,
    }
}

struct Rejoin<'a> {
    run: &'a Run<'a>,
    agents: Agents<'a>,
    /// Tells this restore from the one before it.
    restore: String,
    restarted: bool,
}

impl Reconciler for Rejoin<'_> {
    type Step = Action;
    type Reply = ();

    fn subject(&self) -> String {
        self.agents.fleet.id.name().to_owned()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        self.agents.observe(wait, false).await
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(&self.agents.fleet)
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Action>> {
        rejoin::plan(&Observed { waited, ..self.agents.summary() }, self.restarted).into_steps(|it| it, Decision::Done)
    }

    async fn execute(&self, action: &Action) -> Result<()> {
        match action {
            Action::Restart(names) => agents::restart(self.run, &self.agents, names, &self.restore).await,
            _ => agents::execute(&self.agents, action, 0).await.map(drop),
        }
    }

    fn finish(&mut self, action: &Action, (): ()) {
        self.restarted |= matches!(action, Action::Restart(_));
    }

    async fn explain(&self, refusal: Refusal) -> Error {
        explain::node_refusal(&self.agents.fleet, &self.agents.control_plane.client, refusal, 0).await
    }
}
