//! Replaces the one node that a person names, with a VM of the model that its scale set already has.
//!
//! It is a roll in which only that node is outdated, so [`agents`] and [`servers`] take every decision. This module says
//! whether one may begin, and what those two are shown, so that they delete nothing else. It yields to any apply: it takes
//! only its scale set's lease, which an apply takes back without asking.

use std::fmt;

use crate::agents::{self, Size};
use crate::announced::{Announced, Remainder};
use crate::change::{OpenChange, Replaced};
use crate::decision::{Action, Decision, PlanStep, Refusal, Wait};
use crate::inventory::ScaleSet;
use crate::observed::{Boot, GRACE, Power, Vm};
use crate::record::{Phase, Record};
use crate::servers;
use crate::surge::Surge;

/// Why a replacement may not begin.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("A restore is under way. Let its apply end, or apply again to finish it.")]
    Restoring,
    #[error("A rotation is under way. Let its apply end, or apply again to finish it.")]
    Rotating,
    #[error("The cluster's record does not say that it is formed. Apply first.")]
    Unformed,
    #[error(
        "An apply is under way on {0}. Let it end. One that was killed counts as running for up to 20 minutes more, or \
         through a drain's timeout; applying again finishes it."
    )]
    Applying(String),
    #[error("An apply has left {0} unfinished, so a new VM might differ from the others. Plan and apply first.")]
    Unfinished(String),
    #[error("The replacement of {0} has begun, and has not ended. Let it end, run it again, or apply.")]
    Replacing(String),
}

/// What Azure shows before anything is asked of a node.
#[derive(Clone, Debug)]
pub struct Observed<'a> {
    pub record: &'a Record,
    /// The node's scale set, and all of the cluster's.
    pub own: &'a ScaleSet,
    pub all: &'a [ScaleSet],
    pub vms: &'a [Vm],
    pub now: u64,
}

/// What the scale set is to remember while this `run` replaces `node`. It keeps its size, unless `size` asks for more.
pub fn admit(seen: &Observed<'_>, node: Replaced, size: Size, run: &str) -> Result<OpenChange, Rejection> {
    let Observed { record, own, vms, now, .. } = *seen;
    match record.phase {
        Phase::Restoring { .. } | Phase::Formed { rejoining: true, .. } => Err(Rejection::Restoring),
        _ if record.rotations.under_way.is_some() => Err(Rejection::Rotating),
        Phase::Missing | Phase::Forming { .. } => Err(Rejection::Unformed),
        Phase::Formed { .. } => Ok(()),
    }?;
    let is_applying =
        |set: &&ScaleSet| set.change.as_ref().is_some_and(|it| it.replaces.is_none() && it.is_running(now));
    if let Some(busy) = seen.all.iter().chain([own]).find(is_applying) {
        return Err(Rejection::Applying(busy.name.clone()));
    }
    let (size, replaces) = match &own.change {
        Some(OpenChange { replaces: Some(earlier), size, .. }) if earlier.vm_id == node.vm_id => {
            (*size, earlier.clone())
        }
        Some(OpenChange { replaces: Some(other), .. }) => return Err(Rejection::Replacing(other.name.clone())),
        None if own.finished && vms.iter().all(|vm| vm.current) => (size.nearest(vms.len()).max(vms.len()), node),
        _ => return Err(Rejection::Unfinished(own.name.clone())),
    };
    Ok(OpenChange { replaces: Some(replaces), ..OpenChange::begin(own.change.as_ref(), run, size, 1, now) })
}

#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// The node to replace, for as long as its VM exists.
    pub node: Option<&'a str>,
    /// How many VMs there are to be afterwards.
    pub size: usize,
}

impl Goal<'_> {
    fn is_old(&self, vm: &Vm) -> bool {
        self.node == Some(vm.name.as_str())
    }

    /// The VM that was added for the node, if there are enough for one to have been. That may have been an earlier try.
    pub fn successor<'a>(&self, vms: &'a [Vm]) -> Option<&'a Vm> {
        let others = vms.iter().filter(|vm| !self.is_old(vm));
        others.clone().max_by_key(|vm| (vm.fresh, vm.created, &vm.name)).filter(|_| others.count() >= self.size)
    }

    /// Whether the replacement concerns `vm`.
    fn concerns(&self, vms: &[Vm]) -> impl Fn(&Vm) -> bool {
        let successor = self.successor(vms).map(|vm| vm.name.clone());
        move |vm| self.is_old(vm) || vm.fresh || successor.as_ref() == Some(&vm.name)
    }
}

/// The next step in a pool. Its other agents that are down are neither waited for, started nor repaired.
pub fn agent(goal: Goal<'_>, pool: &agents::Desired, observed: &agents::Observed) -> Decision {
    let concerns = goal.concerns(&observed.vms);
    let shown = observed.vms.iter().filter(|vm| vm.ready() || vm.power == Power::Changing || concerns(vm));
    let vms = Vec::from_iter(shown.map(|vm| Vm { current: !goal.is_old(vm), ..vm.clone() }));
    let hidden = observed.vms.len() - vms.len();
    let (count, capacity) = (goal.size.saturating_sub(hidden), pool.capacity.saturating_sub(hidden));
    let desired = agents::Desired {
        size: match pool.size {
            Size::Fixed(_) => Size::Fixed(count),
            Size::Auto { .. } => Size::Auto { min: 0, max: capacity },
        },
        surge: Surge::Nodes(1),
        force: pool.force,
        capacity,
        // Of the dead it is shown only the node itself, and a successor that an earlier try has left.
        announced: Announced { outdated: true, unwell: true, surplus: false },
    };
    agents::plan(&desired, &agents::Observed { vms, initial: count, ..observed.clone() })
}

/// The next step among the servers, of which no other may be down.
pub fn server(goal: Goal<'_>, zones: &[String], observed: &servers::Observed) -> Decision {
    let (concerns, cluster) = (goal.concerns(&observed.vms), observed.cluster.as_ref());
    let is_well = |vm: &Vm| cluster.is_none_or(|cluster| cluster.is_well(vm));
    if let Some(other) = observed.vms.iter().find(|vm| !concerns(vm) && !is_well(vm)) {
        return Decision::Refuse(Refusal::OtherServerUnwell(other.name.clone()));
    }
    let show = |vm: &Vm| match (goal.is_old(vm), is_well(vm)) {
        // A person has given it up, so it is neither started nor waited for.
        (true, false) => Vm {
            current: false,
            power: if vm.power == Power::Stopped { Power::Failed } else { vm.power },
            boot: Boot::Failed { installed: true },
            ..vm.clone()
        },
        (true, true) => Vm { current: false, ..vm.clone() },
        // An earlier try's successor goes if it has failed, and may go again for the sake of the zones.
        (false, false) => Vm { current: vm.fresh, ..vm.clone() },
        (false, true) => Vm { current: true, fresh: concerns(vm), ..vm.clone() },
    };
    let announced = Announced { outdated: true, unwell: false, surplus: false };
    let desired = servers::Desired { count: goal.size, zones: zones.to_vec(), announced };
    servers::plan(&desired, &servers::Observed { vms: observed.vms.iter().map(show).collect(), ..observed.clone() })
}

/// What an apply must still do to servers for which [`server`] has no step.
pub fn remainder(size: usize, zones: &[String], observed: &servers::Observed) -> Vec<Remainder> {
    let desired = servers::Desired { count: size, zones: zones.to_vec(), announced: Announced::default() };
    observed.cluster.iter().flat_map(|cluster| servers::remainder(&desired, &observed.vms, cluster)).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Write the change to the scale set, so that a plan shows it until it has ended.
    Claim,
    Nodes(Action),
    Release,
}

/// What this run has done, where Azure and the cluster do not show it.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    last: Option<Step>,
    pub added: usize,
    pub snapshot_stored: bool,
    /// The nodes that even a forced drain has just failed to empty.
    overdue: Option<Vec<String>>,
    /// The last observation still holds.
    nodes_unchanged: bool,
}

impl RunState {
    /// The next steps, given what the `nodes`' planner has decided after `waited` seconds without progress. Nothing is
    /// written to a cluster that cannot be read, or in which it is refused at once.
    pub fn plan(&self, nodes: Decision, waited: u64) -> Decision<Vec<Step>> {
        match (&self.last, &self.overdue, nodes) {
            (Some(Step::Release), ..) => Decision::Done,
            (None, _, Decision::Refuse(refusal)) => Decision::Refuse(refusal),
            (None, _, Decision::Wait(Wait::Cluster)) => Decision::Wait(Wait::Cluster),
            (None, ..) => Decision::Act(vec![Step::Claim]),
            // It was well a moment ago, and may only be electing a leader.
            (_, _, Decision::Refuse(Refusal::OtherServerUnwell(other))) if waited < GRACE => {
                Decision::Wait(Wait::Ready(vec![other]))
            }
            (_, Some(overdue), _) => Decision::Act(vec![Step::Nodes(Action::Delete(overdue.clone()))]),
            (_, None, nodes) => nodes.into_steps(Step::Nodes, Decision::Act(vec![Step::Release])),
        }
    }

    /// Notes a step that has ended well. `drain_blocked` says that the last drain has left pods.
    pub fn finish(&mut self, step: &Step, drain_blocked: bool) {
        match step {
            Step::Nodes(Action::Add(count)) => self.added += count,
            Step::Nodes(Action::Snapshot) => self.snapshot_stored = true,
            Step::Nodes(Action::Drain { nodes, force: true }) if drain_blocked => self.overdue = Some(nodes.clone()),
            _ => {}
        }
        self.nodes_unchanged = self.overdue.is_some() || step.action().is_none();
        self.last = Some(step.clone());
    }

    /// Whether the cluster must be asked before the next decision. Call it once for each.
    pub fn observes_nodes(&mut self) -> bool {
        let observes = !std::mem::take(&mut self.nodes_unchanged);
        self.overdue.take_if(|_| observes);
        observes
    }

    pub fn has_claimed(&self) -> bool {
        self.last.is_some()
    }
}

impl PlanStep for Step {
    fn action(&self) -> Option<&Action> {
        match self {
            Self::Nodes(action) => Some(action),
            Self::Claim | Self::Release => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim => f.write_str("recording that the replacement has begun"),
            Self::Nodes(action) => action.fmt(f),
            Self::Release => f.write_str("recording that the replacement has ended"),
        }
    }
}
