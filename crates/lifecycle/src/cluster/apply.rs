//! Creates a cluster, updates it, or restores it: one path, since an apply cannot know where the last one was cut off.
//!
//! [`admit`] says whether the apply may write at all. [`plan`] then leads it through the stages in order. Every step
//! before the nodes writes only what differs, so a run takes each once instead of first asking whether it must.

use super::access;
use super::goal::{Goal, UsedGeneration};
use super::inventory::Inventory;
use super::nodes::{self, NodeStatuses};
use super::recovery;
use super::rotating;
use super::step::{Component, Keys, Step};
use crate::announced::Remainder;
use crate::decision::{Action, Decision, Refusal, Wait};
use crate::inventory::Presence;
use crate::record::{Phase, Record};
use crate::rotation::{Rotations, Secrets};
use crate::version::{Rke2Version, Skew};

#[derive(Clone, Debug)]
pub struct Observed<'a> {
    /// As of the claim, but for the record, which is current.
    pub inventory: &'a Inventory,
    /// Which cluster the statestore serves. One that no longer exists is `Absent`.
    pub holder: Presence<Holder>,
    /// The servers were built with settings that no update can turn into the goal's.
    pub incompatible: bool,
    /// `None` until the model is written.
    pub nodes: Option<NodeStatuses>,
}

#[derive(Clone, Debug, Default)]
pub struct Holder {
    /// The incarnation of keys that a failed create has reserved.
    pub reserved: Option<String>,
}

/// Why an apply may not begin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    StatestoreInUse,
    ForeignBalancer,
    ForeignServers,
    /// A later create has the cluster now.
    TakenOver,
    /// A create has met a finished cluster, which must be imported.
    Exists,
    /// The servers of a finished cluster are gone, and no restore is asked for.
    ServersGone,
    /// Somebody has begun a restore since the plan was made.
    UnannouncedRestore,
    /// Another snapshot was restored under the configured generation. This is the last that was used.
    UsedGeneration(u64),
    Skew(Skew),
}

/// What this run has done, where Azure and the cluster do not show it.
#[derive(Clone, Debug)]
pub struct RunState {
    stage: Stage,
    nodes: nodes::RunState,
    rotation: rotating::RunState,
    pub access: access::RunState,
    /// The last step changed only the record, so what the servers said still holds.
    nodes_unchanged: bool,
    recovery: recovery::RunState,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Admitted,
    StartedOver,
    Holding,
    Claimed,
    Provisioned,
    ModelWritten,
    Connected,
    Pruned,
    Rejoined,
    Converged,
}

/// Refuses what this apply must not touch. What is ours and unfinished is adopted, whichever create began it.
pub fn admit(goal: &Goal, seen: &Observed<'_>) -> Result<RunState, Rejection> {
    let Observed { inventory, holder, .. } = seen;
    let Inventory { balancer, servers, .. } = inventory;
    let has_lost_servers = servers.is_absent() && !goal.may_bootstrap(inventory);
    Err(match &goal.prior {
        _ if holder.is_foreign() => Rejection::StatestoreInUse,
        _ if balancer.is_foreign() => Rejection::ForeignBalancer,
        _ if servers.is_foreign() => Rejection::ForeignServers,
        Some(prior) if inventory.is_taken_from(prior.owner.as_deref()) => Rejection::TakenOver,
        None if servers.ours().is_some_and(|servers| servers.finished) => Rejection::Exists,
        _ if has_lost_servers && goal.due_restore(inventory).is_none() => Rejection::ServersGone,
        _ if goal.due_restore(inventory).is_some() && !goal.announces_restore() => Rejection::UnannouncedRestore,
        _ => {
            check(goal, inventory, &[])?;
            return Ok(RunState {
                stage: Stage::Admitted,
                nodes: Default::default(),
                access: Default::default(),
                nodes_unchanged: false,
                recovery: Default::default(),
                rotation: Default::default(),
            });
        }
    })
}

/// What both a plan and an apply refuse. `live` are the versions that Ready voters are seen to run.
pub fn check(goal: &Goal, inventory: &Inventory, live: &[Rke2Version]) -> Result<(), Rejection> {
    match goal.used_generation(inventory) {
        Some(UsedGeneration::Refused(last)) => Err(Rejection::UsedGeneration(last)),
        _ => goal.check_version(inventory, live).map_err(Rejection::Skew),
    }
}

/// The next steps. `waited` is the seconds since the last progress.
pub fn plan(goal: &Goal, seen: &Observed<'_>, run: &RunState, waited: u64) -> Decision<Vec<Step>> {
    let inventory = seen.inventory;
    let step = match run.stage {
        Stage::Admitted if goal.prior.is_none() && seen.incompatible => Step::StartOver,
        // Before anything is built, so that destroying the statestore finds what a create that was killed has left.
        Stage::Admitted | Stage::StartedOver if seen.holder.is_absent() => Step::HoldStatestore,
        Stage::Admitted | Stage::StartedOver | Stage::Holding => {
            // Nodes know the load balancer by its address, so one that was deleted must get the same again.
            let lost = inventory.facts.as_ref().filter(|_| inventory.balancer.is_absent());
            Step::Claim { address: lost.map(|facts| facts.address.clone()) }
        }
        Stage::Claimed => match run.access.before_provisioning(goal.access) {
            Some(step) => step,
            None => return Decision::Act(provision(goal, seen, run)),
        },
        Stage::Provisioned if run.recovery.opens_replica(goal) => Step::OpenReplica,
        Stage::Provisioned => Step::WriteModel {
            // A restore keeps one server, and would delete the others.
            first_size: if goal.due_restore(inventory).is_some() { 1 } else { goal.servers.count },
            running: goal.running_version(inventory),
        },
        Stage::ModelWritten if goal.access.keeps_record => return Decision::Act(vec![Step::NameApi, Step::Reconnect]),
        // Before any node is asked: a server that is cut off can store no snapshot, and no other can join it.
        Stage::ModelWritten => Step::Reconnect,
        Stage::Connected => {
            if let Some(step) = run.recovery.give_back(goal, inventory) {
                return Decision::Act(vec![step]);
            }
            let Some(statuses) = &seen.nodes else { return Decision::Wait(Wait::Cluster) };
            if let Some(step) = rotating::before_nodes(goal, inventory, &run.rotation) {
                return Decision::Act(vec![step]);
            }
            if let Some(decision) = guard_version(goal, inventory, &statuses.live_versions()) {
                return decision;
            }
            // A create goes on, since an error would have Terraform replace a sound cluster. So does a restore, whose
            // agents are still out.
            let must_go_on = goal.finished().is_none() || inventory.record().is_rejoining();
            if !statuses.rejected.is_empty() && !must_go_on {
                return Decision::Refuse(Refusal::ObjectsRejected);
            }
            let then = if goal.prior.is_some() { Step::Prune } else { after_pruning(goal, seen, run) };
            let running = goal.running_version(inventory).map(|_| goal.version);
            let then = run.access.after_nodes(goal.access, &statuses.vms, must_go_on, running).unwrap_or(then);
            let decision = nodes::plan(goal, inventory, statuses, &run.nodes, waited);
            let step =
                |action| rotating::before(&action, goal, inventory, &run.rotation).unwrap_or(Step::Nodes(action));
            let rotation = rotating::after_nodes(goal, inventory, statuses, &run.rotation, run.nodes.snapshot_taken);
            return decision.into_steps(step, rotation.unwrap_or(Decision::Act(vec![then])));
        }
        Stage::Pruned => after_pruning(goal, seen, run),
        Stage::Rejoined => rotating::after_rejoining(inventory).unwrap_or_else(|| conclude(goal, seen, run)),
        // Last of all, so that a restore which is cut off before it is still seen to be unfinished.
        Stage::Converged => match &inventory.record().phase {
            Phase::Formed { incarnation, uid, rejoining: true } => {
                Step::WriteRecord(inventory.record().formed(incarnation, uid, None))
            }
            _ => return Decision::Done,
        },
    };
    Decision::Act(vec![step])
}

/// All that the servers' model refers to, and the permission to bootstrap.
fn provision(goal: &Goal, seen: &Observed<'_>, run: &RunState) -> Vec<Step> {
    let (inventory, record) = (seen.inventory, seen.inventory.record());
    // Only while no scale set exists: a server that has booted may hold a cluster whose record was lost.
    let is_new = inventory.servers.is_absent() && record.phase == Phase::Missing;
    let bootstraps = is_new && goal.may_bootstrap(inventory) && goal.due_restore(inventory).is_none();
    // New credentials need no rotation.
    let rotations = Rotations { used: goal.rotation, ..Rotations::NONE };
    let forming = Record { phase: Phase::Forming { founder: None }, rotations, ..Record::default() };

    let incarnation = goal.incarnation(inventory);
    let keys = match incarnation.or(seen.holder.ours().and_then(|holder| holder.reserved.as_deref())) {
        Some(wanted) if inventory.facts.as_ref().is_some_and(|facts| facts.incarnation == wanted) => Keys::Kept,
        Some(wanted) => Keys::Load(wanted.into()),
        None => Keys::Generate,
    };
    let keys = incarnation.and_then(|it| rotating::secrets(inventory, it, &run.rotation)).map_or(keys, Keys::Exactly);
    let always = [
        Step::GrantAccess { keys, reserve: incarnation.is_none() },
        Step::Ensure(Component::PublicNetwork),
        Step::Ensure(Component::SecurityGroups),
    ];
    bootstraps.then_some(Step::WriteRecord(forming)).into_iter().chain(always).collect()
}

/// Records that a server has run a newer version than any before it, and refuses what those that are `live` cannot reach.
fn guard_version(goal: &Goal, inventory: &Inventory, live: &[Rke2Version]) -> Option<Decision<Vec<Step>>> {
    let record = inventory.record();
    let (known, newest) = (record.highest.max(goal.oldest_version(inventory)), live.iter().copied().max());
    if goal.uid(inventory).is_some() && known.is_some() && newest > known {
        return Some(Decision::Act(vec![Step::WriteRecord(Record { highest: newest, ..record.clone() })]));
    }
    goal.check_version(inventory, live).err().map(|skew| Decision::Refuse(skew.into()))
}

fn after_pruning(goal: &Goal, seen: &Observed<'_>, run: &RunState) -> Step {
    if seen.inventory.record().is_rejoining() { Step::RejoinPools } else { conclude(goal, seen, run) }
}

fn conclude(goal: &Goal, seen: &Observed<'_>, run: &RunState) -> Step {
    if run.recovery.replicates(goal) {
        return Step::Replicate;
    }
    let mut left = seen.nodes.as_ref().map(|nodes| nodes.remainder(&goal.servers)).unwrap_or_default();
    left.extend(seen.inventory.record().rotations.agents_behind.then_some(Remainder::OldTokens));
    left.extend(run.access.remainder());
    if left.is_empty() { Step::MarkConverged } else { Step::Leave(left) }
}

impl RunState {
    /// Notes a step that has ended well.
    pub fn finish(&mut self, step: &Step) {
        self.recovery.finish(step);
        self.rotation.finish(step);
        self.access.finish(step);
        self.stage = match step {
            Step::StartOver => Stage::StartedOver,
            Step::HoldStatestore => Stage::Holding,
            Step::Claim { .. } => Stage::Claimed,
            // These end together, or the run ends.
            Step::GrantAccess { .. } | Step::Ensure(_) => Stage::Provisioned,
            Step::WriteModel { .. } => Stage::ModelWritten,
            Step::Reconnect => Stage::Connected,
            Step::Prune => Stage::Pruned,
            Step::OpenReplica => self.stage,
            Step::RejoinPools | Step::Replicate => Stage::Rejoined,
            Step::MarkConverged | Step::Leave(_) => Stage::Converged,
            Step::HostIssuer | Step::NameApi => self.stage,
            // Another roll begins.
            Step::SwitchIssuer { .. } => {
                (self.nodes, self.nodes_unchanged) = Default::default();
                self.stage
            }
            // The model must name the new secrets before any server is added.
            Step::BeginRotation(kinds) if kinds.tokens => Stage::Claimed,
            Step::Rotate { .. } => self.stage,
            Step::WriteRecord(_)
            | Step::GiveBack(_)
            | Step::BeginRotation(_)
            | Step::CatchUpAgents
            | Step::PublishKeys { .. }
            | Step::Fence(_) => {
                self.nodes_unchanged = self.stage == Stage::Connected;
                self.stage
            }
            Step::Nodes(action) => {
                self.nodes.finish(action);
                self.nodes_unchanged = matches!(action, Action::RecordFounder(_) | Action::RecordFormed);
                self.stage
            }
        };
    }

    /// Notes the version that [`Action::Fetch`] found the snapshot to be of.
    pub fn fetched(&mut self, server: &str, version: Rke2Version) {
        self.nodes.fetched = Some((server.into(), version));
    }

    /// Notes the secrets that [`Action::Fetch`] found the snapshot to have.
    pub fn snapshot_has(&mut self, secrets: Secrets) {
        self.rotation.taken = Some(secrets);
    }

    /// Notes the secrets that [`Step::GrantAccess`] has given the servers.
    pub fn servers_have(&mut self, secrets: Secrets) {
        self.rotation.own = Some(secrets);
    }

    /// Whether the servers must be asked before the next decision, which takes half a minute. Call it once for each.
    pub fn observes_nodes(&mut self) -> bool {
        self.stage == Stage::Connected && !std::mem::take(&mut self.nodes_unchanged)
    }
}
