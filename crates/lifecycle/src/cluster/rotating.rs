//! Where a [rotation](crate::rotation) stands in a cluster's apply.
//!
//! One that the record has comes before any other change of the servers. A new one begins once they are as they should
//! be, so that it meets no dead server and no roll.

use super::goal::Goal;
use super::inventory::Inventory;
use super::nodes::NodeStatuses;
use super::step::Step;
use crate::decision::{Action, Decision, Refusal};
use crate::record::Record;
use crate::rotation::{Counts, Kinds, Rotations, Secrets};

#[derive(Clone, Debug, Default)]
pub struct RunState {
    /// What the servers' model was last written with.
    pub own: Option<Secrets>,
    /// What the snapshot that was fetched has.
    pub taken: Option<Secrets>,
    is_fenced: bool,
    /// The record's rotation has had its turn. If it is still there, it waits for the agents.
    has_run: bool,
    has_caught_up: bool,
}

impl RunState {
    pub(super) fn finish(&mut self, step: &Step) {
        match step {
            Step::Fence(is_fenced) => self.is_fenced = *is_fenced,
            Step::BeginRotation(_) => self.has_run = false,
            Step::Rotate { .. } => self.has_run = true,
            Step::CatchUpAgents => self.has_caught_up = true,
            _ => {}
        }
    }
}

impl Goal {
    /// The numbers that rotate nothing any more. The state and the record both remember them, so that losing either
    /// replays none.
    pub fn used_rotations(&self, seen: &Inventory) -> Counts {
        seen.record().rotations.used.max(self.finished().map(|finished| finished.rotation).unwrap_or_default())
    }

    /// What the configuration asks for that has not begun.
    pub fn due_rotation(&self, seen: &Inventory) -> Kinds {
        self.rotation.beyond(self.used_rotations(seen))
    }

    /// The record that [`Step::BeginRotation`] writes, in a cluster that has the secrets `own`.
    pub fn begin_rotation(&self, seen: &Inventory, id: &str, own: &Secrets) -> Record {
        let record = seen.record();
        record.with_rotations(record.rotations.begin(id, self.rotation, self.used_rotations(seen), own))
    }

    /// The record's part once a snapshot that has the secrets `taken` is restored.
    pub fn rotations_after_restore(&self, seen: &Inventory, own: &Secrets, taken: &Secrets) -> Option<Rotations> {
        let restore = self.due_restore(seen)?;
        Some(seen.record().rotations.after_restore(
            &restore.job,
            self.used_rotations(seen),
            own,
            taken,
            restore.external,
        ))
    }
}

/// The secrets that the servers' model must have, if they may not be those that it had when the apply began.
pub(super) fn secrets(seen: &Inventory, incarnation: &str, run: &RunState) -> Option<Secrets> {
    seen.record().rotations.of(incarnation).map(|rotation| &rotation.to).or(run.own.as_ref()).cloned()
}

/// What comes before the node planners have their say.
pub(super) fn before_nodes(goal: &Goal, seen: &Inventory, run: &RunState) -> Option<Step> {
    let record = seen.record();
    if record.rotations.is_fenced() != run.is_fenced {
        return Some(Step::Fence(!run.is_fenced));
    }
    let is_due = record.rotations.under_way.is_some() && goal.uid(seen).is_some() && !run.has_run;
    is_due.then(|| Step::Rotate { may_put_off: record.is_rejoining() })
}

/// What must be in the record before `action` is taken, so that revoked credentials never return behind open ports.
pub(super) fn before(action: &Action, goal: &Goal, seen: &Inventory, run: &RunState) -> Option<Step> {
    let (own, taken) = run.own.as_ref().zip(run.taken.as_ref()).filter(|_| matches!(action, Action::Restore(_)))?;
    rewrite(seen.record(), goal.rotations_after_restore(seen, own, taken)?)
}

/// What follows once the node planners are done. `has_snapshot` says that this run has stored one.
pub(super) fn after_nodes(
    goal: &Goal,
    seen: &Inventory,
    statuses: &NodeStatuses,
    run: &RunState,
    has_snapshot: bool,
) -> Option<Decision<Vec<Step>>> {
    let (record, due) = (seen.record(), goal.due_rotation(seen));
    let step = if due.is_empty() {
        // The record may have been rebuilt without them.
        let remembered = Rotations { used: goal.used_rotations(seen), ..record.rotations.clone() };
        let catch_up = (record.rotations.agents_behind && !run.has_caught_up).then_some(Step::CatchUpAgents);
        rewrite(record, remembered).or(catch_up)?
    } else if let Some(unfit) = statuses.unfit() {
        return Some(Decision::Refuse(Refusal::RotationBlocked(unfit.to_owned())));
    } else if has_snapshot {
        Step::BeginRotation(due)
    } else {
        Step::Nodes(Action::Snapshot)
    };
    Some(Decision::Act(vec![step]))
}

/// What was put off until the agents were back.
pub(super) fn after_rejoining(seen: &Inventory) -> Option<Step> {
    seen.record().rotations.under_way.as_ref().map(|_| Step::Rotate { may_put_off: false })
}

fn rewrite(record: &Record, rotations: Rotations) -> Option<Step> {
    (record.rotations != rotations).then(|| Step::WriteRecord(record.with_rotations(rotations)))
}
