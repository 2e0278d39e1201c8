//! Creates or updates a pool: reads it and its cluster, has the planner admit the apply, and runs the loop.

use lifecycle::pool::Goal;
use lifecycle::pool::apply::{self, Observed, RunState, Step};
use lifecycle::{Action, Convergence, Decision, Refusal, Remainder, Wait};

use crate::engine::client::NodeClient;
use crate::engine::desired::{AgentModel, parsed, settle};
use crate::engine::execute::{agents, disk_roles, nodes, scale_set, succession};
use crate::engine::explain;
use crate::engine::observe::{Agents, Fleet, Listing, Move, StoredCluster, StoredPool};
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::retry::{ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ScaleSet, ScaleSetSpec, ScaleSets, image, resource, roles};
use crate::node::protocol::Blocked;
use crate::spec::{Config, NodePool, ScaleSetId};

pub async fn apply(run: &Run<'_>, pool: &mut NodePool, prior: Option<&NodePool>) -> Result<()> {
    let (azure, id, ids, data) = (&run.engine.azure, pool.scale_set(), pool.cluster_ids(), &pool.cluster_data);
    let (sets, cluster) = futures::try_join!(ScaleSets::read(azure, &id), StoredCluster::find(azure, &ids))?;
    let found = ScaleSet::judge(sets.current.as_ref(), &pool.azure_tags(prior))?;
    let stored = found.ours().map_or(Ok(None), |found| StoredPool::of(found))?;
    let seen = Observed {
        scale_set: found.map(|found| sets.summary(found)),
        incompatible: stored.as_ref().is_some_and(|stored| !stored.pool.can_become(pool)),
        incarnation: cluster.facts.keys.incarnation.clone(),
        servers_version: cluster.scale_set.summary().version,
        nodes: None,
        can_install_reporter: false,
        has_emptied: false,
    };
    let goal = pool.goal(prior);
    let state = apply::admit(&goal, &seen).map_err(|rejection| explain::pool_rejection(rejection, id.clone()))?;
    let moves = match prior {
        Some(_) => Move::choose(azure, &sets, &pool.config, &pool.machine).await?,
        None => Move::none(&sets),
    };

    let user_data = stored.as_ref().map(|stored| &stored.user_data);
    let image_version = image::resolve(azure, data.id.subscription(), &data.location, &pool.machine, user_data).await?;
    let wanted = pool.clone();
    let model = AgentModel::new(&wanted, azure.cloud().await?, azure.caller().await?.tenant_id, &image_version);
    let model = model.scale_set(goal.first_size())?.named(&moves.to, moves.from.is_some());
    pool.outputs.id = parsed::<ScaleSetId>(&id)?.into();
    pool.owner_id = pool.owner_id.known().unwrap_or(&run.id).clone().into();

    let fleet = Fleet::of_agents(azure, pool, &model.user_data.revision).moving(&moves);
    let agents = Agents::new(NodeClient::new(run.engine), pool, fleet);
    let (scale_set_id, listing) = (parsed::<ScaleSetId>(&moves.to)?, Listing::default());
    let mut apply = Apply { run, pool, prior, cluster, model, moves, goal, seen, state, agents, listing };
    reconcile(run, &mut apply).await?;

    let listing = apply.listing;
    settle(&mut pool.outputs.nodes, Some(listing.nodes()));
    settle(&mut pool.outputs.certificates_expire_at, listing.certificate_expiry());
    pool.outputs.scale_set_id = scale_set_id.into();
    pool.config.machine.image_version = image_version.into();
    Ok(())
}

struct Apply<'a> {
    run: &'a Run<'a>,
    pool: &'a NodePool,
    prior: Option<&'a NodePool>,
    cluster: StoredCluster,
    model: ScaleSetSpec<'a>,
    moves: Move,
    goal: Goal,
    seen: Observed,
    state: RunState,
    agents: Agents<'a>,
    listing: Listing,
}

enum Reply {
    Done,
    Drained(Vec<Blocked>),
    Converged(Listing),
}

impl Reconciler for Apply<'_> {
    type Step = Step;
    type Reply = Reply;

    fn subject(&self) -> String {
        self.pool.scale_set().name().to_owned()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        if !self.state.observes_nodes() {
            return Ok(0);
        }
        scale_set::renew(self.run, &self.agents.fleet, 0).await;
        let waited = self.agents.observe(wait, true).await?;
        self.seen.nodes = Some(self.agents.summary());
        self.seen.can_install_reporter = self.agents.fleet.can_install_reporter(self.pool.auto_repair_enabled);
        self.seen.has_emptied = self.agents.fleet.emptied().is_some();
        Ok(waited)
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(&self.agents.fleet)
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
        apply::plan(&self.goal, &self.seen, &self.state, waited)
    }

    async fn execute(&self, step: &Step) -> Result<Reply> {
        let Self { run, pool, model, .. } = self;
        let azure = &run.engine.azure;
        match step {
            Step::StartOver => resource::delete(azure, &model.id).await?,
            Step::GrantRoles => {
                let StoredCluster { cluster, facts, .. } = &self.cluster;
                let grant = Vec::from_iter(cluster.subnet_grant(pool.subnet(), &facts.servers.grantee()));
                roles::provide(azure, &grant, !cluster.identity.create_role_assignments).await?;
                disk_roles::grant_for_pool(run, &self.cluster, pool).await?;
            }
            Step::WriteModel { creates } => {
                let scope = run.engine.scope(&pool.cluster_data.location, pool.azure_tags(self.prior));
                let change = self.goal.change(self.seen.scale_set.ours(), &run.id, run.engine.clock.now());
                succession::begin(run, &pool.cluster_ids(), &self.moves).await?;
                scale_set::write_agents(run, &scope, (self.prior, pool), model, !creates, &change).await?;
            }
            Step::Reconnect => {
                let wanted = pool.attachments();
                retry(run, ATTEMPTS, || nodes::reconnect(&self.agents.fleet, &wanted)).await?;
            }
            Step::Nodes(action) => {
                // Observing may have taken minutes, in which another apply may have begun.
                scale_set::check_lease(run, &model.id).await?;
                if let Action::Drain { .. } = action {
                    scale_set::renew(run, &self.agents.fleet, pool.drain_seconds()).await;
                }
                let blocked = agents::execute(&self.agents, action, pool.drain_seconds()).await?;
                return Ok(blocked.map_or(Reply::Done, Reply::Drained));
            }
            Step::DeleteRetired => {
                scale_set::check_lease(run, &model.id).await?;
                succession::end(&pool.cluster_ids(), &self.agents.fleet).await?;
            }
            Step::MarkConverged => return self.conclude(&[]).await,
            Step::Leave(left) => return self.conclude(left).await,
        }
        Ok(Reply::Done)
    }

    fn finish(&mut self, step: &Step, reply: Reply) {
        let fleet = &mut self.agents.fleet;
        match (step, reply) {
            (Step::WriteModel { creates: true }, _) => fleet.history.inherit([]),
            (Step::DeleteRetired, _) => (fleet.retiring, self.seen.has_emptied) = (None, false),
            (_, Reply::Drained(blocked)) => fleet.blocked = blocked,
            (Step::Nodes(action), _) => fleet.finish(action),
            (_, Reply::Converged(listing)) => self.listing = listing,
            (_, Reply::Done) => {}
        }
        self.state.finish(step, !fleet.blocked.is_empty());
    }

    async fn explain(&self, refusal: Refusal) -> Error {
        let Agents { fleet, control_plane, .. } = &self.agents;
        explain::node_refusal(fleet, &control_plane.client, refusal, self.pool.drain_seconds()).await
    }
}

impl Apply<'_> {
    /// Marks the scale set as converged, unless something is `left`.
    async fn conclude(&self, left: &[Remainder]) -> Result<Reply> {
        let Self { run, pool, model, .. } = self;
        // Read first: after the mark, a failure would taint a pool that is finished.
        let listing = Listing::of(&self.agents.fleet).await?;
        let convergence =
            Convergence::new(&model.user_data.revision, self.goal.version, pool.auto_repair_enabled, left);
        retry(run, ATTEMPTS, || scale_set::mark_converged(run, &model.id, &convergence)).await?;
        explain::remainder(run, &format!("Pool {}", self.subject()), left, &self.agents.fleet.vms);
        Ok(Reply::Converged(listing))
    }
}
