//! When an apply attends to the replica, and to roles on other statestores. Each step is taken once in a run, and none
//! can fail it: what is left undone shows in the next plan.

use super::goal::Goal;
use super::inventory::Inventory;
use super::step::Step;

#[derive(Clone, Debug, Default)]
pub(super) struct RunState {
    opened: bool,
    gave_back: bool,
    replicated: bool,
}

impl RunState {
    pub fn finish(&mut self, step: &Step) {
        match step {
            Step::OpenReplica => self.opened = true,
            Step::GiveBack(_) => self.gave_back = true,
            Step::Replicate => self.replicated = true,
            _ => {}
        }
    }

    /// Before any server is built for it, so that its roles arrive while that boots.
    pub fn opens_replica(&self, goal: &Goal) -> bool {
        goal.replica.is_some() && !self.opened
    }

    /// As soon as a restore has been carried out, and so before anything else that could fail.
    pub fn give_back(&self, goal: &Goal, seen: &Inventory) -> Option<Step> {
        let stale = Vec::from_iter(goal.stale_lenders(seen).into_iter().map(str::to_owned));
        (!self.gave_back && !stale.is_empty()).then_some(Step::GiveBack(stale))
    }

    /// Last of all, when the servers know the replica and the snapshot of their roll is stored.
    pub fn replicates(&self, goal: &Goal) -> bool {
        goal.replica.is_some() && !self.replicated
    }
}
