//! Gives one pool's agents the token that the vault has. It deletes none: that is the pool's own business.
//!
//! The pool is listed again after each round, so a VM that the autoscaler has added with the old token gets its turn.

use std::collections::BTreeMap;
use std::fmt;

use crate::decision::{Action, Decision, Few, PlanStep, Wait, start};
use crate::observed::{GRACE, PATIENCE, Power, Vm, named};

/// How often an agent that has yet to install RKE2 is waited for, two minutes each time.
const TRIES: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Nodes(Action),
    Adopt(Vec<String>),
}

/// What came of [`Step::Adopt`] on one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Adopted,
    Installing,
    Failed,
}

/// The last outcome on each agent, and the number of tries. It goes by name and time of making, since Azure uses names
/// again.
#[derive(Clone, Debug, Default)]
pub struct RunState(BTreeMap<(String, i64), (Outcome, u32)>);

impl RunState {
    pub fn note(&mut self, vm: &Vm, outcome: Outcome) {
        let tries = self.of(vm).map_or(0, |(_, tries)| tries);
        self.0.insert((vm.name.clone(), vm.created), (outcome, tries + 1));
    }

    fn of(&self, vm: &Vm) -> Option<(Outcome, u32)> {
        self.0.get(&(vm.name.clone(), vm.created)).copied()
    }

    fn is_due(&self, vm: &Vm) -> bool {
        match self.of(vm) {
            None => true,
            Some((Outcome::Adopted, _)) => false,
            Some((Outcome::Installing, tries)) => tries < TRIES,
            Some((Outcome::Failed, tries)) => tries < 2,
        }
    }

    /// Those that may still have the old token once [`plan`] is done.
    pub fn behind(&self, vms: &[Vm]) -> Vec<String> {
        named(vms, |vm| !matches!(self.of(vm), Some((Outcome::Adopted, _)))).unwrap_or_default()
    }
}

/// Those that run come first: after new CAs, each is cut off until its turn.
pub fn plan(vms: &[Vm], run: &RunState, waited: u64) -> Decision<Vec<Step>> {
    let due = || vms.iter().filter(|vm| run.is_due(vm));
    if let Some(running) = named(due(), |vm| vm.power == Power::Running) {
        return Decision::Act(vec![Step::Adopt(running)]);
    }
    let changing = due().find(|vm| vm.power == Power::Changing && waited < PATIENCE);
    let next = start(due()).or(changing.map(|vm| Decision::Wait(Wait::Azure(vm.name.clone()))));
    next.unwrap_or(Decision::Done).into_steps(Step::Nodes, Decision::Done)
}

/// The agents that run, and are not Ready.
pub fn absent(vms: &[Vm]) -> Option<Vec<String>> {
    named(vms, |vm| vm.power == Power::Running && !vm.ready())
}

/// Waits for the [`absent`], for as long as a restart can take.
pub fn await_ready(vms: &[Vm], waited: u64) -> Decision<Vec<Step>> {
    absent(vms).filter(|_| waited < GRACE).map_or(Decision::Done, |absent| Decision::Wait(Wait::Ready(absent)))
}

impl PlanStep for Step {
    fn action(&self) -> Option<&Action> {
        match self {
            Self::Nodes(action) => Some(action),
            Self::Adopt(_) => None,
        }
    }

    fn is_decided_again(&self) -> bool {
        true
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(action) => action.fmt(f),
            Self::Adopt(agents) => write!(f, "giving {} the new token", Few(agents)),
        }
    }
}
