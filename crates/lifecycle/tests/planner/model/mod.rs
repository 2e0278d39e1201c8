//! A small world for the planners to act on. It shares no logic with them, and panics when an action is unsafe.

pub mod cluster;
pub mod fleet;
pub mod pool;

use std::fmt::Debug;

use lifecycle::{Action, Boot, Decision, GRACE, Node, PATIENCE, Power, Refusal, Vm};

pub type End = Result<(), Refusal>;

/// What one apply remembers. A kill loses all of it.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// VMs with this id or a higher one are fresh.
    pub first_id: usize,
    pub initial: usize,
    pub started: Vec<usize>,
    pub waited: u64,
    pub added: usize,
    pub snapshot: bool,
    pub drain_blocked: bool,
    pub tried: bool,
}

impl Run {
    /// Time passes only while nothing moves, and skips to the next moment at which a planner may change its mind.
    pub fn idle(&mut self) {
        assert!(self.waited < PATIENCE, "the planner waits for ever");
        self.waited = if self.waited < GRACE { GRACE } else { PATIENCE };
    }
}

pub trait World: Clone + Debug {
    fn decide(&self) -> Decision;
    fn act(&mut self, action: Action);
    /// Lets machines get on with their work. False if none had any.
    fn tick(&mut self) -> bool;
    /// Panics unless `end` is true of the world.
    fn judge(&self, end: &End);
    fn run(&mut self) -> &mut Run;
    /// Kills the apply and begins another.
    fn resume(&mut self);

    fn carry_out(&mut self, decision: Decision) -> Option<End> {
        let end = match decision {
            Decision::Done => Ok(()),
            Decision::Refuse(refusal) => Err(refusal),
            Decision::Act(action) => {
                (self.run().waited, self.run().drain_blocked) = (0, false);
                self.act(action);
                return None;
            }
            Decision::Wait(_) => {
                if !self.tick() {
                    self.run().idle();
                }
                return None;
            }
        };
        self.judge(&end);
        Some(end)
    }

    fn step(&mut self) -> Option<End> {
        self.carry_out(self.decide())
    }

    fn finish(&mut self) -> End {
        (0..1000).find_map(|_| self.step()).unwrap_or_else(|| panic!("the planner never ends: {self:?}"))
    }

    /// A new apply, run to its end.
    fn apply(&mut self) -> End {
        self.resume();
        self.finish()
    }

    /// The world as a kill would leave it after each step of an apply.
    fn interruptions(mut self) -> Vec<Self> {
        self.resume();
        let mut worlds = vec![self.clone()];
        while self.step().is_none() {
            assert!(worlds.len() < 1000, "the planner never ends: {self:?}");
            worlds.push(self.clone());
        }
        worlds
    }
}

/// Prints the case under test if the model panics.
pub struct Case<T: Debug>(pub T);

impl<T: Debug> Drop for Case<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in the case {:?}", self.0);
        }
    }
}

pub const READY: Node = Node { ready: true, labelled: true, cordoned: false, drained: false, shielded: false };

/// A Ready, current VM, for tests of a single decision.
pub fn vm(name: &str) -> Vm {
    let (power, boot) = (Power::Running, Boot::Unknown);
    Vm { name: name.into(), zone: None, power, current: true, fresh: false, boot, node: Some(READY) }
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}
