//! Joins the planner of a rotation to the servers, the vault and the pools, within a cluster's apply.

use lifecycle::cluster::Goal;
use lifecycle::record::Record;
use lifecycle::rotation::servers::{self, Observed, Order, RunState, Step};
use lifecycle::rotation::{Counts, Kinds, Rotation, Rotations, Secrets};
use lifecycle::{Action, Decision, Refusal, Wait, progress};

use super::reconciler::Apply;
use crate::engine::execute::{Lease, ServerReply, ServerSteps, scale_set};
use crate::engine::observe::{Fleet, Inventory, Servers};
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::{explain, pool};
use crate::error::{Error, Result};
use crate::infra::{SecretStore, all, roles};
use crate::node::protocol::{Jwk, Request, Rotated, SecretNames};
use crate::stored::Credentials;

/// What an update would do to the credentials.
pub struct RotationPreview {
    /// What it begins, and what it finishes for an earlier apply.
    pub due: Kinds,
    pub under_way: Kinds,
    pub used: Counts,
    /// The incarnation that the servers' model has, and its CA.
    pub ca_certificate: Option<(String, String)>,
}

impl RotationPreview {
    pub(super) fn new(goal: &Goal, inventory: &Inventory) -> Self {
        let (seen, keys) = (&inventory.summary, inventory.facts().map(|facts| &facts.keys));
        Self {
            due: goal.due_rotation(seen),
            under_way: seen.record().rotations.under_way.as_ref().map(|rotation| rotation.kinds).unwrap_or_default(),
            used: goal.used_rotations(seen),
            ca_certificate: keys.map(|keys| (keys.incarnation.clone(), keys.ca_certificate.clone())),
        }
    }
}

impl Apply<'_> {
    /// No node changes before the record is written, so a missing role stops nothing halfway.
    pub(super) async fn begin_rotation(&self) -> Result<Record> {
        let (Lease { run, scope, .. }, seen, facts) = (&self.lease, &self.inventory.summary, self.facts());
        let begun = self.goal.begin_rotation(seen, &run.id, &facts.keys.secrets());
        if let Some(rotation) = begun.rotations.under_way.as_ref().filter(|rotation| rotation.kinds.tokens) {
            let to = Credentials::from(rotation.to.clone());
            // Another apply may have made this generation, and given it to the servers.
            self.lease.read().await?;
            SecretStore { azure: &scope.azure, store: &self.cluster.store() }.issue(&to).await?;
            let grants = self.cluster.grants(&to, &facts.servers, &facts.agents);
            roles::provide(&scope.azure, &grants, !self.cluster.identity.create_role_assignments).await?;
        }
        self.lease.write(seen.record(), begun).await
    }

    /// Returns the record as the rotation leaves it.
    pub(super) async fn rotate(&self, may_put_off: bool) -> Result<Record> {
        let (servers, record) =
            (Servers::new(self.rollout().servers.fleet.clone()), self.inventory.summary.record().clone());
        let mut rotating = Rotating {
            apply: self,
            servers,
            record,
            state: RunState::default(),
            may_put_off,
            is_fresh: false,
            failures: Vec::new(),
        };
        reconcile(self.lease.run, &mut rotating).await?;
        Ok(rotating.record)
    }

    pub(super) async fn catch_up_agents(&self) -> Result<Record> {
        let (run, record) = (self.lease.run, self.inventory.summary.record());
        let behind = pool::rotation::renew(run, &self.cluster.ids(), record).await?;
        if !behind.is_empty() {
            let detail = "They could not be reached. They cannot join with the token that they have, and after new CAs they \
                          are cut off. Every apply tries again, until they have the new one or are deleted.";
            let list = String::from_iter(behind.iter().map(|name| format!("\n  {name}")));
            run.warn(
                format!("Cluster {} has agents with an old token", self.cluster.name),
                format!("{detail}\n{list}"),
            );
        }
        let rotations = Rotations { agents_behind: !behind.is_empty(), ..record.rotations.clone() };
        self.lease.write(record, record.with_rotations(rotations)).await
    }

    /// The name of the secret that opens a snapshot which has the secrets `taken`, if new tokens must follow its restore.
    pub(super) fn snapshot_token(&self, taken: &Secrets) -> Option<String> {
        let after = self.goal.rotations_after_restore(&self.inventory.summary, &self.facts().keys.secrets(), taken)?;
        // That of another statestore comes with the snapshot.
        let is_external = self.goal.restore.as_ref().is_some_and(|restore| restore.external);
        (after.is_fenced() && !is_external).then(|| Credentials::from(taken.clone()).server_token())
    }

    /// Has the server that has carried out `fetch` get that token, while everything still runs.
    pub(super) async fn check_snapshot_token(&self, fetch: &Action, taken: &Secrets) -> Result<()> {
        let Some(token) = self.snapshot_token(taken).filter(|_| self.replies.taken.is_none()) else { return Ok(()) };
        let grant = self.cluster.opening_grant(&taken.clone().into(), &self.facts().servers);
        roles::provide(&self.lease.scope.azure, &[grant], !self.cluster.identity.create_role_assignments).await?;
        ServerSteps { snapshot_token: Some(token), ..self.server_steps() }.execute(fetch).await.map(drop)
    }
}

struct Rotating<'a> {
    apply: &'a Apply<'a>,
    servers: Servers,
    record: Record,
    state: RunState,
    may_put_off: bool,
    /// The last step has changed no server, so what they said still holds.
    is_fresh: bool,
    /// Why, for each of the state's `failed`.
    failures: Vec<Error>,
}

enum Reply {
    Done,
    Servers(ServerReply),
    Recorded(Record),
    AgentsBehind(bool),
    /// With the servers that were not well, and on which it has failed.
    Told(Vec<(String, Error)>),
    PutOff,
}

fn observed<'a>(record: &'a Record, servers: &Servers) -> Observed<'a> {
    let seen = servers.summary(None);
    let (vms, cluster, drain_blocked) = (seen.vms, seen.cluster, seen.drain_blocked);
    Observed { record: &record.rotations, vms, cluster, drain_blocked, rejoining: record.is_rejoining() }
}

impl Reconciler for Rotating<'_> {
    type Step = Step;
    type Reply = Reply;

    fn subject(&self) -> String {
        self.apply.subject()
    }

    async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        if std::mem::take(&mut self.is_fresh) {
            return Ok(0);
        }
        scale_set::renew(self.apply.lease.run, &self.servers.fleet, 0).await;
        let waited = self.servers.observe(&self.apply.client, self.record.uid(), None, wait).await?;
        self.state.finish(None, &observed(&self.record, &self.servers));
        Ok(waited)
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(&self.servers.fleet)
    }

    fn is_sound(&self) -> bool {
        progress::is_sound(self.servers.members())
    }

    fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
        servers::plan(&self.apply.goal.servers, &observed(&self.record, &self.servers), &self.state, waited)
    }

    async fn execute(&self, step: &Step) -> Result<Reply> {
        let (Apply { lease, cluster, .. }, record) = (self.apply, &self.record);
        let rotation = record.rotations.under_way.as_ref().expect("the planner has no step without one");
        lease.read().await?;
        match step {
            Step::Nodes(action) => return self.server_steps().execute(action).await.map(Reply::Servers),
            Step::Tell(order, servers) => return self.tell_all(rotation, *order, servers).await,
            Step::StoreAgentToken => {
                let secrets = SecretStore { azure: &lease.scope.azure, store: &cluster.store() };
                secrets.renew_agent_token(&rotation.to.clone().into()).await?;
            }
            Step::RenewAgents => {
                let behind = pool::rotation::renew(lease.run, &cluster.ids(), record).await?;
                return Ok(Reply::AgentsBehind(!behind.is_empty()));
            }
            Step::AwaitAgents => pool::rotation::await_ready(lease.run, &cluster.ids(), record).await?,
            Step::PublishKeys => self.publish(None).await?,
            Step::WriteRecord(to) => {
                return lease.write(record, record.with_rotations(to.clone())).await.map(Reply::Recorded);
            }
        }
        Ok(Reply::Done)
    }

    fn finish(&mut self, step: &Step, reply: Reply) {
        // If none has answered, the next step may need one that does.
        self.is_fresh = step.leaves_servers() && self.servers.cluster().is_some();
        match (reply, step) {
            (Reply::Told(failed), _) => {
                self.state.failed.extend(failed.iter().map(|(name, _)| name.clone()));
                self.failures.extend(failed.into_iter().map(|(_, error)| error));
            }
            (Reply::Servers(ServerReply::Drained(blocked)), _) => self.servers.fleet.blocked = blocked,
            (Reply::Servers(_), Step::Nodes(action)) => self.servers.fleet.finish(action),
            (Reply::Recorded(record), _) => self.record = record,
            (Reply::AgentsBehind(are_behind), _) => self.state.agents_behind = Some(are_behind),
            (Reply::PutOff, _) => self.state.is_put_off = true,
            (Reply::Done | Reply::Servers(_), _) => {}
        }
        self.state.finish(Some(step), &observed(&self.record, &self.servers));
    }

    async fn explain(&self, refusal: Refusal) -> Error {
        let causes = String::from_iter(self.failures.iter().map(|error| format!("\n\n{error}")));
        match explain::server_refusal(&self.servers, &self.apply.client, refusal).await {
            Error::Refused { summary, detail } => Error::refused(summary, detail + &causes),
            other => other,
        }
    }
}

impl Rotating<'_> {
    fn server_steps(&self) -> ServerSteps<'_> {
        ServerSteps { servers: &self.servers, record: &self.record, ..self.apply.server_steps() }
    }

    /// A restore goes on without, since its agents are still out.
    async fn publish(&self, also: Option<Jwk>) -> Result<()> {
        self.apply.publish_through(&self.server_steps(), also, !self.record.is_rejoining()).await.map(drop)
    }

    async fn tell_all(&self, rotation: &Rotation, order: Order, names: &[String]) -> Result<Reply> {
        let seen = &observed(&self.record, &self.servers);
        let told = all(Vec::from_iter(names.iter().map(|name| async move {
            match self.tell(rotation, order, name).await {
                Err(error @ (Error::Refused { .. } | Error::Command { .. }))
                    if servers::may_fail(seen, order, name) =>
                {
                    Ok(Some((name.clone(), error)))
                }
                told => told.map(|()| None),
            }
        })));
        match told.await {
            Err(error @ Error::Refused { .. }) if order == Order::DropKeys && self.may_put_off => {
                tracing::warn!("trying again once the agents are back: {error}");
                Ok(Reply::PutOff)
            }
            told => Ok(Reply::Told(told?.into_iter().flatten().collect())),
        }
    }

    async fn tell(&self, rotation: &Rotation, order: Order, server: &str) -> Result<()> {
        let step = match order {
            Order::Hold => "hold",
            Order::RevokeBootstrapTokens | Order::ResignTokens => "revoke",
            Order::Commit => "commit",
            Order::Adopt | Order::RestartPods => "adopt",
            Order::Release => "release",
            Order::AddKey => "add_key",
            Order::UseKey => "use_key",
            Order::DropKeys => "drop_keys",
            Order::LoadKeys => "load_keys",
        };
        let id = format!("{}{}", rotation.id, if order == Order::RestartPods { "-pods" } else { "" });
        let to = Credentials::from(rotation.to.clone());
        let secrets = Some(SecretNames { server_token: to.server_token(), authorities: to.authorities() });
        let cas = rotation.kinds.authorities && order != Order::RevokeBootstrapTokens;
        let (vm, request) = (self.servers.fleet.instance(server)?, Request::Rotate { step, id, secrets, cas });
        let Rotated { service_key } = self.apply.client.order(vm, None, request).await?;
        // Only this answer has the key, and the servers sign with it from the next stage on.
        if service_key.is_some() { self.publish(service_key).await } else { Ok(()) }
    }
}
