//! Creates a pool or updates it: one path, since an apply cannot know where the last one was cut off.
//!
//! [`admit`] says whether the apply may write at all. [`plan`] then leads it through the stages in order.

use std::fmt;

use super::goal::Goal;
use super::preview::check_version;
use crate::announced::Remainder;
use crate::decision::{Action, Decision, PlanStep, Wait};
use crate::inventory::{Presence, ScaleSet};
use crate::version::{Rke2Version, Skew, check_agents};
use crate::{agents, reporting};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Delete what an unfinished create has left.
    StartOver,
    /// Let the cloud controller work in the pool's subnet, and on its VMs.
    GrantRoles,
    /// Write the model, which changes no VM that exists, and make this run the one that may act.
    WriteModel {
        creates: bool,
    },
    /// Put VMs back into the backend pool and the security group that they were taken out of.
    Reconnect,
    Nodes(Action),
    /// Delete the scale set that the nodes have moved from.
    DeleteRetired,
    MarkConverged,
    /// End without that mark, so that the next plan announces what is left.
    Leave(Vec<Remainder>),
}

#[derive(Clone, Debug)]
pub struct Observed {
    /// As it was before this run.
    pub scale_set: Presence<ScaleSet>,
    /// It was built with settings that no update can turn into the goal's.
    pub incompatible: bool,
    /// The incarnation in the servers' model, and the version that they all run.
    pub incarnation: String,
    pub servers_version: Option<Rke2Version>,
    /// `None` until the model is written.
    pub nodes: Option<agents::Observed>,
    /// The model has the health reporter, and can be brought to a current VM without changing its image.
    pub can_install_reporter: bool,
    /// The scale set that the nodes move from is still there, and has no VM left.
    pub has_emptied: bool,
}

/// Why an apply may not begin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    Foreign,
    /// A create has met a finished pool, which must be imported.
    Exists,
    /// A later create has the pool now.
    TakenOver,
    /// `cluster_data` describes an earlier cluster of this name.
    StaleClusterData,
    Skew(Skew),
}

/// What this run has done, where Azure and the cluster do not show it.
#[derive(Clone, Debug)]
pub struct RunState {
    stage: Stage,
    /// The nodes that even a forced drain has just failed to empty.
    overdue: Option<Vec<String>>,
    /// The next decision follows from that drain alone.
    nodes_unchanged: bool,
    given_reporter: Vec<String>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Admitted,
    StartedOver,
    Granted,
    ModelWritten,
    Connected,
    Converged,
}

/// Refuses what this apply must not touch. What is ours and unfinished is adopted, whichever create began it.
pub fn admit(goal: &Goal, seen: &Observed) -> Result<RunState, Rejection> {
    let servers = seen.servers_version.unwrap_or(goal.servers_version);
    match (&seen.scale_set, &goal.prior) {
        (Presence::Foreign, _) => Err(Rejection::Foreign),
        (Presence::Ours(found), None) if found.finished => Err(Rejection::Exists),
        (Presence::Ours(found), Some(prior)) if prior.has_lost(found) => Err(Rejection::TakenOver),
        _ if goal.incarnation != seen.incarnation => Err(Rejection::StaleClusterData),
        _ => check_agents(servers, goal.version).map_err(Rejection::Skew),
    }?;
    check_version(goal, seen.scale_set.ours().and_then(|found| found.version), servers).map_err(Rejection::Skew)?;
    Ok(RunState { stage: Stage::Admitted, overdue: None, nodes_unchanged: false, given_reporter: Vec::new() })
}

/// The next steps. `waited` is the seconds since the last progress.
pub fn plan(goal: &Goal, seen: &Observed, run: &RunState, waited: u64) -> Decision<Vec<Step>> {
    let starts_over = goal.prior.is_none() && seen.incompatible;
    let step = match (run.stage, &run.overdue) {
        (Stage::Admitted, _) if starts_over => Step::StartOver,
        (Stage::Admitted | Stage::StartedOver, _) if goal.needs_roles => Step::GrantRoles,
        (Stage::Admitted | Stage::StartedOver | Stage::Granted, _) => {
            Step::WriteModel { creates: starts_over || seen.scale_set.is_absent() }
        }
        (Stage::ModelWritten, _) => Step::Reconnect,
        // What even force cannot end, such as a pod with a finalizer, ends with its VM.
        (Stage::Connected, Some(overdue)) => Step::Nodes(Action::Delete(overdue.clone())),
        (Stage::Connected, None) => {
            let Some(nodes) = &seen.nodes else { return Decision::Wait(Wait::Cluster) };
            let left = agents::remainder(&goal.agents, &nodes.vms);
            let end = match left.is_empty() {
                _ if seen.has_emptied => Step::DeleteRetired,
                true => Step::MarkConverged,
                false => Step::Leave(left),
            };
            return plan_nodes(goal, seen, nodes, run, waited).into_steps(Step::Nodes, Decision::Act(vec![end]));
        }
        (Stage::Converged, _) => return Decision::Done,
    };
    Decision::Act(vec![step])
}

fn plan_nodes(goal: &Goal, seen: &Observed, nodes: &agents::Observed, run: &RunState, waited: u64) -> Decision {
    let earlier = seen.scale_set.ours().and_then(|found| found.change.as_ref());
    let (initial, is_retry) = (goal.size(earlier, nodes.initial), earlier.is_some());
    match agents::plan(&goal.agents, &agents::Observed { initial, is_retry, waited, ..nodes.clone() }) {
        Decision::Done => {
            // No more at a time than a roll would take away, in case Azure restarts the VMs for it.
            let batch = if seen.can_install_reporter { goal.agents.surge.of(initial) } else { 0 };
            reporting::plan(&nodes.vms, &run.given_reporter, batch, waited).unwrap_or(Decision::Done)
        }
        decision => decision,
    }
}

impl RunState {
    /// Notes a step that has ended well. `drain_blocked` says that the last drain has left pods.
    pub fn finish(&mut self, step: &Step, drain_blocked: bool) {
        self.overdue = match step {
            Step::Nodes(Action::Drain { nodes, force: true }) if drain_blocked => Some(nodes.clone()),
            _ => None,
        };
        self.nodes_unchanged = self.overdue.is_some() || *step == Step::DeleteRetired;
        if let Step::Nodes(Action::InstallReporter(vms)) = step {
            self.given_reporter.extend(vms.iter().cloned());
        }
        self.stage = match step {
            Step::StartOver => Stage::StartedOver,
            Step::GrantRoles => Stage::Granted,
            Step::WriteModel { creates: false } => Stage::ModelWritten,
            Step::WriteModel { creates: true } | Step::Reconnect | Step::Nodes(_) | Step::DeleteRetired => {
                Stage::Connected
            }
            Step::MarkConverged | Step::Leave(_) => Stage::Converged,
        };
    }

    /// Whether the cluster must be asked before the next decision, which takes half a minute. Call it once for each.
    pub fn observes_nodes(&mut self) -> bool {
        if std::mem::take(&mut self.nodes_unchanged) {
            return false;
        }
        // If their deletion has failed, some of them may be gone all the same.
        self.overdue = None;
        self.stage == Stage::Connected
    }
}

impl PlanStep for Step {
    fn action(&self) -> Option<&Action> {
        match self {
            Self::Nodes(action) => Some(action),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartOver => f.write_str("deleting what an unfinished create has left"),
            Self::GrantRoles => f.write_str("giving the servers their roles for the pool"),
            Self::WriteModel { .. } => f.write_str("writing the scale set's model"),
            Self::Reconnect => f.write_str("checking the VMs' network interfaces"),
            Self::Nodes(action) => action.fmt(f),
            Self::DeleteRetired => f.write_str("deleting the scale set that the nodes have left"),
            Self::MarkConverged => f.write_str("marking the scale set as converged"),
            Self::Leave(_) => f.write_str("recording what is left for the next plan"),
        }
    }
}
