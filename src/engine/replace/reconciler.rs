//! Joins the planner of a replacement to its nodes, and stops it as soon as an apply has begun.

use lifecycle::replacement::{RunState, Step};
use lifecycle::{Action, Convergence, Decision, OpenChange, Refusal, Wait};

use super::nodes::Nodes;
use crate::engine::execute::scale_set;
use crate::engine::observe::Fleet;
use crate::engine::reconcile::Reconciler;
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Resource, ScaleSet, merge_again, tags};
use crate::node::protocol::Blocked;

pub struct Replace<'a> {
    pub run: &'a Run<'a>,
    pub ids: ClusterIds,
    /// The cluster's lease and the scale set's marks, as they were when this was admitted.
    pub last_apply: Option<String>,
    pub admitted: lifecycle::ScaleSet,
    pub change: OpenChange,
    /// Of the node that is replaced.
    pub name: String,
    pub nodes: Nodes<'a>,
    pub state: RunState,
}

pub enum Reply {
    Done,
    Claimed(Box<ScaleSet>),
    Drained(Vec<Blocked>),
}

impl Reconciler for Replace<'_> {
    type Step = Step;
    type Reply = Reply;

    fn subject(&self) -> String {
        self.admitted.name.clone()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        if !self.state.observes_nodes() {
            return Ok(0);
        }
        if self.state.has_claimed() {
            self.check_leases().await?;
            scale_set::renew(self.run, self.nodes.fleet(), 0).await;
        }
        self.nodes.observe(wait).await
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(self.nodes.fleet())
    }

    fn is_sound(&self) -> bool {
        self.nodes.is_sound()
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
        self.state.plan(self.nodes.plan(&self.change, &self.state, waited), waited)
    }

    async fn execute(&self, step: &Step) -> Result<Reply> {
        match step {
            Step::Claim => merge_again(|| self.claim()).await.map(|found| Reply::Claimed(found.into())),
            Step::Nodes(action) => {
                // Observing may have taken minutes, in which an apply may have begun.
                self.check_leases().await?;
                if let Action::Drain { .. } = action {
                    scale_set::renew(self.run, self.nodes.fleet(), self.nodes.drain_seconds()).await;
                }
                Ok(self.nodes.execute(action).await?.map_or(Reply::Done, Reply::Drained))
            }
            Step::Release => self.release().await.map(|()| Reply::Done),
        }
    }

    fn finish(&mut self, step: &Step, reply: Reply) {
        let fleet = self.nodes.fleet_mut();
        match (step, reply) {
            (_, Reply::Claimed(found)) => fleet.scale_set = Some(*found),
            (_, Reply::Drained(blocked)) => fleet.blocked = blocked,
            (Step::Nodes(action), Reply::Done) => fleet.finish(action),
            (_, Reply::Done) => {}
        }
        self.state.finish(step, !fleet.blocked.is_empty());
    }

    async fn explain(&self, refusal: Refusal) -> Error {
        // What an apply does beside it can look like a failure.
        match self.check_leases().await {
            Err(superseded @ Error::Superseded(_)) if self.state.has_claimed() => superseded,
            _ => self.nodes.explain(refusal).await,
        }
    }
}

impl Replace<'_> {
    /// What to tell the user once it is done.
    pub fn result(&self) -> String {
        let fleet = self.nodes.fleet();
        match fleet.replacement(&self.change).successor(&fleet.vms) {
            Some(new) => format!("Replaced {} with {}", self.name, new.name),
            None => format!("Replaced {}", self.name),
        }
    }

    /// Takes the scale set's lease, unless somebody has changed its marks since they were judged.
    async fn claim(&self) -> Result<ScaleSet> {
        let (azure, id) = (&self.run.engine.azure, &self.nodes.fleet().id);
        self.check_cluster().await?;
        let found = ScaleSet::read(azure, id).await?.ok_or_else(|| Error::Superseded(self.subject()))?;
        // It is ours already if the reply to our own write was lost.
        if found.resource.tag(tags::RUN) != Some(&self.run.id) {
            let marks = |it: &lifecycle::ScaleSet| (it.converged.clone(), it.change.as_ref().map(|it| it.began));
            if marks(&found.summary()) != marks(&self.admitted) {
                return Err(Error::Superseded(self.subject()));
            }
            found.open(azure, &self.run.id, &self.change).await?;
        }
        scale_set::check_lease(self.run, id).await
    }

    /// Gives the scale set back the mark that it had, unless something is left for an apply.
    async fn release(&self) -> Result<()> {
        let left = self.nodes.remainder(&self.change, &self.state);
        let digest = self.change.replaces.as_ref().and_then(|it| it.converged.clone()).filter(|_| left.is_empty());
        let convergence = Convergence { digest, version: None, auto_repair: false };
        merge_again(|| scale_set::mark_converged(self.run, &self.nodes.fleet().id, &convergence)).await?;
        if !left.is_empty() {
            let detail = format!("The node is replaced. The next plan has the rest: {}.", left.join("; "));
            self.run.warn(format!("{} was left unfinished", self.subject()), detail);
        }
        Ok(())
    }

    async fn check_leases(&self) -> Result<()> {
        futures::try_join!(self.check_cluster(), scale_set::check_lease(self.run, &self.nodes.fleet().id)).map(drop)
    }

    /// An apply of the cluster may restore it or rotate its tokens, which concerns the pools too.
    async fn check_cluster(&self) -> Result<()> {
        let balancer = Resource::read(&self.run.engine.azure, &self.ids.api_balancer()).await?;
        let is_same = balancer.is_some_and(|balancer| balancer.tag(tags::RUN) == self.last_apply.as_deref());
        if is_same { Ok(()) } else { Err(Error::Superseded(self.ids.name.clone())) }
    }
}
