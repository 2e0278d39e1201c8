//! Counts the time that a run has waited without progress, which is all that the planners know of time, and tells a person
//! how far it has come.
//!
//! A limit on the whole wait would fail a large pool that comes up steadily, so the count starts again whenever a node
//! gets further.

use std::fmt;
use std::time::Duration;

use crate::decision::Action;
use crate::observed::{Member, Power, Vm};

#[derive(Clone, Debug, Default)]
pub struct Stopwatch {
    waited: Duration,
    /// The furthest that the nodes have come. A node that flaps gets no further than that, and wins no time.
    best: usize,
    has_broken: bool,
}

impl Stopwatch {
    pub fn seconds(&self) -> u64 {
        self.waited.as_secs()
    }

    pub fn add(&mut self, waited: Duration) {
        self.waited += waited;
    }

    /// Takes in an observation. `is_sound` is what [`is_sound`] says, or `true` for agents.
    pub fn observe(&mut self, vms: &[Vm], is_sound: bool) {
        let score = vms.iter().map(|vm| usize::from(vm.ready()) + usize::from(vm.power != Power::Changing)).sum();
        if score > self.best {
            (self.best, self.waited) = (score, Duration::ZERO);
        }
        // What breaks during a long wait for something else gets its own grace, once for each step.
        if !is_sound && !self.has_broken {
            (self.has_broken, self.waited) = (true, Duration::ZERO);
        }
    }

    pub fn act(&mut self, action: &Action) {
        if action.resets_wait() {
            *self = Self::default();
        }
    }
}

/// Whether the control plane is whole, as far as the VMs do not show it. `members` is `None` if no server read etcd.
pub fn is_sound(members: Option<&[Member]>) -> bool {
    members.is_some_and(|members| !members.iter().any(Member::is_dead_voter))
}

/// How far a rolling update has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roll {
    pub replaced: usize,
    pub total: usize,
}

impl Roll {
    /// Of `vms` that are to become `total` current ones, unless none is outdated. A node counts once the new one is Ready and
    /// an old one has gone.
    pub fn of(vms: &[Vm], total: usize) -> Option<Self> {
        let outdated = vms.iter().filter(|vm| !vm.current).count();
        let ready = vms.iter().filter(|vm| vm.current && vm.ready()).count();
        (outdated > 0 && total > 0).then(|| Self { replaced: ready.min(total.saturating_sub(outdated)), total })
    }
}

impl fmt::Display for Roll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} replaced", self.replaced, self.total)
    }
}

/// Seconds, printed as `4m07s` or `1h04m07s`.
#[derive(Clone, Copy, Debug)]
pub struct Elapsed(pub u64);

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 3600, self.0 / 60 % 60, self.0 % 60) {
            (0, minutes, seconds) => write!(f, "{minutes}m{seconds:02}s"),
            (hours, minutes, seconds) => write!(f, "{hours}h{minutes:02}m{seconds:02}s"),
        }
    }
}

/// A `step` as every log and display shows it, with what is known of the `roll` and of the `seconds` so far.
pub fn line(step: &str, roll: Option<Roll>, seconds: Option<u64>) -> String {
    let time = seconds.map(|seconds| format!("{} so far", Elapsed(seconds)));
    let notes = Vec::from_iter(roll.map(|roll| roll.to_string()).into_iter().chain(time));
    if notes.is_empty() { step.to_owned() } else { format!("{step} ({})", notes.join(", ")) }
}
