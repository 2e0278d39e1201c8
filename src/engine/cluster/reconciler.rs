//! Joins the planner of a cluster's apply to what observes for it and what carries out its steps.
//!
//! The servers' model refers to addresses, keys and identities that only Azure's replies tell. So those replies are
//! gathered into the cluster's facts, and the servers are observed only once the model is written from them.

use azure::Azure;
use lifecycle::cluster::apply::{self, Observed, RunState};
use lifecycle::cluster::{Component, Goal, Keys, Step};
use lifecycle::record::Record;
use lifecycle::recovery::replica::Trouble;
use lifecycle::rotation::Secrets;
use lifecycle::{Action, Convergence, Decision, OpenChange, Refusal, Remainder, Rke2Version, Wait, progress};

use super::destroy::tear_down;
use super::workloads;
use crate::engine::client::NodeClient;
use crate::engine::desired::{Found, Infrastructure, Objects, ServerModel};
use crate::engine::execute::access::{self, Access};
use crate::engine::execute::endpoints::Hosted;
use crate::engine::execute::{
    Lease, ServerReply, ServerSteps, disk_roles, infrastructure, lenders, nodes, scale_set, succession,
};
use crate::engine::observe::{Fleet, Inventory, Listing, Lookups, Move, Prerequisites, Servers};
use crate::engine::reconcile::Reconciler;
use crate::engine::retry::{ATTEMPTS, retry};
use crate::engine::{explain, pool};
use crate::error::{Error, Result};
use crate::infra::{ApiBalancer, ScaleSet, all, roles};
use crate::node::protocol::{Applied, Request};
use crate::spec::Cluster;
use crate::stored::Facts;

pub struct Apply<'a> {
    pub lease: Lease<'a>,
    pub client: NodeClient<'a>,
    pub cluster: &'a Cluster,
    pub prior: Option<&'a Cluster>,
    /// The version that was resolved for the image.
    pub image: &'a str,
    pub goal: Goal,
    pub prerequisites: Prerequisites,
    pub lookups: Lookups,
    pub inventory: Inventory,
    pub state: RunState,
    pub replies: Replies,
}

/// What this run has learnt by acting.
#[derive(Default)]
pub struct Replies {
    pub built: Found,
    pub issuer: Issuer,
    pub(super) access: Option<Access>,
    pub(super) replica: Option<Opened>,
    takes_snapshots: bool,
    /// Those of the snapshot that was fetched.
    pub taken: Option<Secrets>,
    rollout: Option<Rollout>,
    /// What came of applying the user's objects.
    pub workloads: Applied,
    pub listing: Listing,
}

/// What this run has learnt and done about the issuer.
#[derive(Default)]
pub struct Issuer {
    pub hosted: Option<Hosted>,
    pub is_switched: bool,
}

/// What came of making the replica ready: whether the servers have a new role on it.
pub type Opened = Result<bool, Trouble>;

/// The servers, and the objects that they are to apply, once their model is written.
pub struct Rollout {
    pub servers: Servers,
    objects: Objects,
    digest: String,
}

pub enum Reply {
    Done,
    Claimed(Box<Inventory>),
    Recorded(Record),
    Built(Found),
    Hosted(Hosted),
    Published(bool),
    Granted(Box<Access>, bool),
    ReplicaOpened(Opened),
    ModelWritten(Box<Rollout>),
    Servers(ServerReply),
    Converged(Listing),
}

/// What the planner is told.
fn observed<'a>(wanted: &Cluster, base: &Prerequisites, inventory: &'a Inventory) -> Observed<'a> {
    let incompatible = inventory.stored.as_ref().is_some_and(|stored| !stored.can_become(wanted));
    Observed { inventory: &inventory.summary, holder: base.holder.clone(), incompatible, nodes: None }
}

/// Has the planner say whether the apply may write to what the `inventory` shows.
pub fn admit(goal: &Goal, wanted: &Cluster, base: &Prerequisites, inventory: &Inventory) -> Result<RunState> {
    apply::admit(goal, &observed(wanted, base, inventory))
        .map_err(|rejection| explain::cluster_rejection(rejection, &wanted.ids(), base.holder_id.as_ref()))
}

pub async fn choose_move(azure: &Azure, seen: &Inventory, wanted: &Cluster, prior: Option<&Cluster>) -> Result<Move> {
    match prior {
        Some(_) => Move::choose(azure, &seen.sets, &wanted.config, &wanted.control_plane).await,
        None => Ok(Move::none(&seen.sets)),
    }
}

impl Reconciler for Apply<'_> {
    type Step = Step;
    type Reply = Reply;

    fn subject(&self) -> String {
        self.cluster.name.server_scale_set()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        let observes = self.state.observes_nodes();
        let Some(Rollout { servers, .. }) = self.replies.rollout.as_mut().filter(|_| observes) else { return Ok(0) };
        self.inventory.set_record(self.lease.read().await?);
        scale_set::renew(self.lease.run, &servers.fleet, 0).await;
        let seen = &self.inventory.summary;
        let waited = servers.observe(&self.client, self.goal.uid(seen), seen.record().chosen(), wait).await?;
        servers.fleet.check_model()?;
        Ok(waited)
    }

    fn fleet(&self) -> Option<&Fleet> {
        self.replies.rollout.as_ref().map(|rollout| &rollout.servers.fleet)
    }

    fn is_sound(&self) -> bool {
        self.replies.rollout.as_ref().is_none_or(|rollout| progress::is_sound(rollout.servers.members()))
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
        let nodes = self.replies.rollout.as_ref().map(|rollout| rollout.servers.summary(Some(&rollout.objects)));
        let seen = Observed { nodes, ..observed(self.cluster, &self.prerequisites, &self.inventory) };
        apply::plan(&self.goal, &seen, &self.state, waited)
    }

    async fn execute(&self, step: &Step) -> Result<Reply> {
        let (Self { lease, cluster, .. }, Lease { run, scope, .. }) = (self, &self.lease);
        let (azure, ids, record) = (&scope.azure, cluster.ids(), self.inventory.summary.record());
        match step {
            Step::StartOver => Box::pin(tear_down(run, scope, &ids, &cluster.store(), None)).await?,
            Step::HoldStatestore => {
                if self.prerequisites.was_replica && cluster.identity.create_role_assignments {
                    lenders::evict(scope, &cluster.store()).await?;
                }
                access::hold(scope, cluster, None).await?;
            }
            Step::Claim { address } => {
                // Another create may have finished while this one waited for the statestore.
                if self.prior.is_none() {
                    let now = Inventory::read(azure, &ids, &scope.tags).await?;
                    admit(&self.goal, cluster, &self.prerequisites, &now)?;
                }
                lease.claim(cluster.owner_id.known().unwrap_or(&run.id), address.clone()).await?;
                // Whatever was read before the claim, another apply may have changed since.
                return Ok(Reply::Claimed(Inventory::read(azure, &ids, &scope.tags).await?.into()));
            }
            Step::WriteRecord(to) => return lease.write(record, to.clone()).await.map(Reply::Recorded),
            Step::Ensure(part) => return infrastructure::ensure(scope, &self.desired(), *part).await.map(Reply::Built),
            Step::GrantAccess { keys, reserve } => return self.grant_access(keys, *reserve).await,
            Step::WriteModel { first_size, running } => {
                self.drop_abandoned_record().await?;
                return self.write_model(self.facts(), *first_size, *running).await;
            }
            Step::HostIssuer => return self.host_issuer().await.map(Reply::Hosted),
            Step::NameApi => self.name_api().await?,
            Step::PublishKeys { required } => return self.publish_keys(*required).await.map(Reply::Published),
            Step::SwitchIssuer { running } => {
                return self
                    .write_model(Facts { issuers: self.issuers().switched(), ..self.facts() }, 0, *running)
                    .await;
            }
            Step::OpenReplica => return self.open_replica().await.map(Reply::ReplicaOpened),
            Step::Replicate => self.replicate().await,
            Step::GiveBack(lenders) => self.give_back(lenders).await?,
            Step::Reconnect => {
                let (fleet, wanted) = (&self.rollout().servers.fleet, cluster.attachments());
                retry(run, ATTEMPTS, || nodes::reconnect(fleet, &wanted)).await?;
            }
            Step::Nodes(action) => return self.act_on_servers(action).await.map(Reply::Servers),
            Step::BeginRotation(_) => return self.begin_rotation().await.map(Reply::Recorded),
            Step::Rotate { may_put_off } => return Box::pin(self.rotate(*may_put_off)).await.map(Reply::Recorded),
            Step::CatchUpAgents => return self.catch_up_agents().await.map(Reply::Recorded),
            Step::Fence(_) => {
                lease.read().await?;
                infrastructure::ensure(scope, &self.desired(), Component::SecurityGroups).await?;
            }
            Step::Prune => {
                self.prune_endpoints().await?;
                infrastructure::prune_addresses(scope, &ids, cluster.public_balancer().outbound_addresses).await?;
                let stale = self.prior.map(|prior| cluster.stale_grants(prior, &self.facts()));
                roles::withdraw(azure, &self.with_retired(stale.unwrap_or_default())).await?;
            }
            Step::RejoinPools => self.rejoin_pools().await?,
            Step::MarkConverged => return self.conclude(&[]).await,
            Step::Leave(left) => return self.conclude(left).await,
        }
        Ok(Reply::Done)
    }

    fn finish(&mut self, step: &Step, reply: Reply) {
        self.state.finish(step);
        if let (Step::GrantAccess { .. }, Some(lender)) = (step, self.lender()) {
            self.inventory.add_lender(&lender.vault);
        }
        match (reply, step, &mut self.replies.rollout) {
            (Reply::Claimed(inventory), ..) => self.inventory = *inventory,
            (Reply::Recorded(record) | Reply::Servers(ServerReply::Recorded(record)), ..) => {
                self.inventory.set_record(record)
            }
            (Reply::Built(found), ..) => self.replies.built.extend(found),
            (Reply::Granted(access, takes_snapshots), ..) => {
                self.state.servers_have(access.keys.secrets());
                (self.replies.access, self.replies.takes_snapshots) = (Some(*access), takes_snapshots)
            }
            (Reply::ReplicaOpened(opened), ..) => self.replies.replica = Some(opened),
            (Reply::Hosted(hosted), ..) => self.replies.issuer.hosted = Some(hosted),
            (Reply::Published(is_well), ..) => self.state.access.has_failed = !is_well,
            (Reply::ModelWritten(mut rollout), ..) => {
                if let Step::SwitchIssuer { .. } = step {
                    self.replies.issuer.is_switched = true;
                    rollout.objects.end_interim();
                }
                self.state.access.is_staged = self.issuers().next.is_some();
                self.replies.rollout = Some(*rollout);
            }
            (Reply::Servers(reply), Step::Nodes(action), Some(Rollout { servers, .. })) => match (reply, action) {
                (ServerReply::Fetched(version, secrets), Action::Fetch(server)) => {
                    self.state.fetched(server, version);
                    self.state.snapshot_has(secrets.clone());
                    self.replies.taken = Some(secrets);
                }
                (ServerReply::Drained(blocked), _) => servers.fleet.blocked = blocked,
                (ServerReply::Applied(set, digest, applied), _) => {
                    if *action == Action::ApplyWorkloads {
                        self.replies.workloads = applied.clone();
                    }
                    servers.applied.insert(set, (digest, applied));
                }
                // With a server gone, a drain that was blocked may no longer be, and deferred objects may be lost.
                (_, Action::Delete(_)) => {
                    servers.fleet.blocked.clear();
                    servers.applied.retain(|_, (_, applied)| applied.deferred == 0);
                }
                _ => servers.fleet.finish(action),
            },
            (Reply::Converged(listing), ..) => self.replies.listing = listing,
            (Reply::Done | Reply::Servers(_), ..) => {}
        }
    }

    async fn explain(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::ObjectsRejected => workloads::rejection(self.cluster, &self.replies.workloads, &refusal),
            _ => explain::server_refusal(&self.rollout().servers, &self.client, refusal).await,
        }
    }
}

impl Apply<'_> {
    pub(super) fn rollout(&self) -> &Rollout {
        self.replies.rollout.as_ref().expect("the model is written first")
    }

    fn desired(&self) -> Infrastructure {
        let Prerequisites { subnet_prefixes, inside, .. } = &self.prerequisites;
        let closed = self.inventory.summary.record().rotations.is_fenced();
        Infrastructure::with_ports(&self.cluster.ids(), Some(self.cluster), subnet_prefixes, Some(inside), closed)
    }

    async fn grant_access(&self, keys: &Keys, reserve: bool) -> Result<Reply> {
        let (scope, kept) = (self.lease.scope, self.inventory.facts().map(|facts| &facts.keys));
        let access = access::prepare(scope, self.cluster, &self.desired(), keys, kept).await?;
        access::revoke_lost(scope, self.cluster, self.inventory.facts(), &access).await?;
        let settings = async {
            // Until a restore has been carried out, its keys are those of another cluster.
            let is_own = self.goal.due_restore(&self.inventory.summary).is_none_or(|restore| restore.external);
            if is_own { access::record_settings(scope, self.cluster, &access.keys).await } else { Ok(()) }
        };
        let for_disks = disk_roles::grant(self.lease.run, self.cluster, &access.servers, self.inventory.facts());
        let roles = async { access::grant(scope, self.cluster, &access, self.borrow(&access.servers).await?).await };
        let external = self.grant_external(&access.servers, &access.agents, false);
        let (granted, recorded, for_disks, external) = futures::join!(roles, settings, for_disks, external);
        let granted = granted.and(external).and(recorded).and(for_disks);
        let reserved = (reserve && granted.is_err()).then(|| access.keys.incarnation.clone());
        if reserved != self.prerequisites.holder.ours().and_then(|holder| holder.reserved.clone()) {
            access::hold(scope, self.cluster, reserved).await?;
        }
        granted.map(|takes_snapshots| Reply::Granted(access.into(), takes_snapshots))
    }

    pub fn facts(&self) -> Facts {
        let Access { keys, servers, agents } = self.replies.access.clone().expect("access is granted first");
        Facts {
            keys,
            private_address: self.inventory.balancer.as_ref().and_then(ApiBalancer::address).unwrap_or("").to_owned(),
            public_address: self.cluster.public_addresses(&self.replies.built).0,
            issuers: self.issuers(),
            vault_url: self.prerequisites.vault_url.clone(),
            container_url: self.prerequisites.container_url.clone(),
            subnet_prefixes: self.prerequisites.subnet_prefixes.clone(),
            inside: Some(self.prerequisites.inside.clone()),
            takes_snapshots: self.replies.takes_snapshots,
            servers,
            agents,
            must_match: self.cluster.must_match(),
            leftovers: Vec::new(),
            external: self.external(),
        }
    }

    async fn write_model(&self, facts: Facts, first_size: usize, running: Option<Rke2Version>) -> Result<Reply> {
        let (azure, seen) = (&self.lease.scope.azure, &self.inventory.summary);
        let cloud = azure.cloud().await?;
        let model = ServerModel::new(self.cluster, &facts, cloud, self.image);
        // An earlier model of this run may have moved the servers since the claim.
        let current = match self.replies.rollout {
            Some(_) => &Inventory::read(azure, &self.cluster.ids(), &self.lease.scope.tags).await?,
            None => &self.inventory,
        };
        let moves = choose_move(azure, current, self.cluster, self.prior).await?;
        let spec = model.scale_set(first_size)?.named(&moves.to, moves.from.is_some());
        if moves.from.is_some() {
            self.lease.read().await?;
        }
        succession::begin(self.lease.run, &self.cluster.ids(), &moves).await?;
        scale_set::write_servers(&self.lease, &spec, running, &self.change()).await?;
        self.grant_external(&facts.servers, &facts.agents, true).await?;
        let mut fleet = Fleet::of_servers(azure, self.cluster, &model.revision()).moving(&moves);
        if seen.servers.is_absent() {
            fleet.history.inherit([]);
        }
        let (objects, digest) = (self.cluster.objects(self.prior, (&self.goal, seen), &facts, cloud), model.digest());
        Ok(Reply::ModelWritten(Rollout { servers: Servers::new(fleet), objects, digest }.into()))
    }

    fn change(&self) -> OpenChange {
        let run = self.lease.run;
        self.goal.change(&self.inventory.summary, &run.id, run.engine.clock.now())
    }

    pub(super) fn server_steps(&self) -> ServerSteps<'_> {
        let (Rollout { objects, servers, .. }, seen) = (self.rollout(), &self.inventory.summary);
        let incarnation = &self.replies.access.as_ref().expect("access is granted first").keys.incarnation;
        let (lease, client, record) = (&self.lease, &self.client, seen.record());
        let (restore, uid) = (self.goal.due_restore(seen), self.goal.uid(seen));
        ServerSteps {
            lease,
            client,
            servers,
            objects,
            record,
            incarnation,
            restore,
            uid,
            snapshot_token: self.replies.taken.as_ref().and_then(|taken| self.snapshot_token(taken)),
            source: self.cluster.source(),
            logging: self.logging(),
        }
    }

    async fn act_on_servers(&self, action: &Action) -> Result<ServerReply> {
        // Observing may have taken minutes, in which another apply may have begun.
        self.lease.read().await?;
        if let Action::Drain { .. } = action {
            scale_set::renew(self.lease.run, &self.rollout().servers.fleet, ServerSteps::DRAIN_SECONDS).await;
        }
        let reply = self.server_steps().execute(action).await?;
        if let ServerReply::Fetched(_, taken) = &reply {
            self.check_snapshot_token(action, taken).await?;
        }
        Ok(reply)
    }

    async fn rejoin_pools(&self) -> Result<()> {
        let (Lease { run, scope, .. }, ids, steps) = (&self.lease, self.cluster.ids(), self.server_steps());
        let (azure, record) = (&scope.azure, self.inventory.summary.record());
        // Whoever owns it: a pool that has lost its tags must not lose its Nodes too.
        let (existing, pools) =
            futures::try_join!(ScaleSet::list(azure, &ids.group), ScaleSet::list_pools(azure, &ids))?;
        let keep = Vec::from_iter(existing.iter().map(|found| found.id.name().to_lowercase()));
        retry(run, ATTEMPTS, || steps.tell(&[], Request::RemoveOthers { keep: keep.clone() })).await?;
        all(Vec::from_iter(pools.iter().map(|found| pool::rejoin(run, &found.id, record)))).await.map(drop)
    }

    /// Marks the scale set as converged, unless something is `left`.
    async fn conclude(&self, left: &[Remainder]) -> Result<Reply> {
        let (run, Rollout { digest, servers, .. }) = (self.lease.run, self.rollout());
        // Read first: after the mark, a failure would taint a cluster that is finished.
        let listing = Listing::of(&servers.fleet).await?;
        self.lease.read().await?;
        succession::end(&self.cluster.ids(), &servers.fleet).await?;
        let leftovers = servers.kept();
        if !leftovers.is_empty() {
            let (facts, running) =
                (Facts { leftovers, ..self.facts() }, self.goal.running_version(&self.inventory.summary));
            let model = ServerModel::new(self.cluster, &facts, run.engine.azure.cloud().await?, self.image);
            let spec = model.scale_set(0)?.named(&servers.fleet.id, false);
            scale_set::write_servers(&self.lease, &spec, running, &self.change()).await?;
        }
        let convergence = Convergence::new(digest, self.goal.version, false, left);
        retry(run, ATTEMPTS, || scale_set::mark_converged(run, &servers.fleet.id, &convergence)).await?;
        explain::remainder(run, &format!("Cluster {}", self.cluster.name), left, &servers.fleet.vms);
        Ok(Reply::Converged(listing))
    }
}
