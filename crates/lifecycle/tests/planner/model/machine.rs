//! One VM, its boot, and the ways in which it can be broken.

use lifecycle::{Boot, Node};

use super::READY;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Creating,
    Installing,
    /// RKE2 is installed, and waits for the cluster.
    Joining,
    /// A server has added its member, which has no name yet.
    Admitted,
    Learning,
    /// Its Node exists.
    Registered,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    None,
    /// Azure cannot allocate it, or start it.
    Allocation,
    PreHook,
    /// It hangs while it installs.
    Hang,
    /// It joins, and then its boot fails.
    PostHook,
    /// Its boot ends well, but its Node is never Ready.
    NeverReady,
    /// Azure says that it runs, and nothing on it does.
    Dead,
    /// Its etcd runs, but it answers no command and its Node is not Ready.
    Unreadable,
}

/// Each way in which a new VM can fail.
pub const BAD_BUILDS: [Flaw; 5] = [Flaw::Allocation, Flaw::PreHook, Flaw::Hang, Flaw::PostHook, Flaw::NeverReady];

/// A VM, or what is left of it in the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub id: usize,
    pub zone: usize,
    pub exists: bool,
    pub stopped: bool,
    pub current: bool,
    pub phase: Phase,
    pub flaw: Flaw,
    pub node: Option<Node>,
    pub member: bool,
    /// A disruption budget holds one of its pods.
    pub pinned: bool,
}

pub const HEALTHY: Machine = Machine {
    id: 0,
    zone: 0,
    exists: true,
    stopped: false,
    current: true,
    phase: Phase::Done,
    flaw: Flaw::None,
    node: Some(READY),
    member: true,
    pinned: false,
};
pub const OUTDATED: Machine = old(HEALTHY);
pub const DEAD: Machine = Machine { flaw: Flaw::Dead, ..HEALTHY };
pub const UNREADABLE: Machine = Machine { flaw: Flaw::Unreadable, ..HEALTHY };
pub const STOPPED: Machine = Machine { stopped: true, ..HEALTHY };
pub const UNSTARTABLE: Machine = Machine { flaw: Flaw::Allocation, ..STOPPED };
pub const MISSING: Machine = Machine { exists: false, ..HEALTHY };
pub const LEARNER: Machine = Machine { phase: Phase::Learning, node: None, ..HEALTHY };
pub const BLANK: Machine = Machine { phase: Phase::Creating, node: None, member: false, ..HEALTHY };

impl Machine {
    pub fn name(&self) -> String {
        format!("n{:03}", self.id)
    }

    pub fn alive(&self) -> bool {
        self.exists && !self.stopped && self.flaw != Flaw::Dead
    }

    pub fn answers(&self) -> bool {
        self.alive() && self.flaw != Flaw::Unreadable && self.phase != Phase::Creating
    }

    pub fn ready(&self) -> bool {
        self.alive() && self.phase == Phase::Done && self.flaw == Flaw::None
    }

    /// Whether its boot has a next phase to go to.
    pub fn advancing(&self) -> bool {
        let last = match self.flaw {
            Flaw::Allocation | Flaw::PreHook | Flaw::Hang => Phase::Installing,
            Flaw::PostHook => Phase::Registered,
            _ => Phase::Done,
        };
        self.alive() && self.phase < last
    }

    pub fn advance(&mut self) {
        self.phase = match self.phase {
            Phase::Creating => Phase::Installing,
            Phase::Installing => Phase::Joining,
            Phase::Joining => Phase::Admitted,
            Phase::Admitted => Phase::Learning,
            Phase::Learning => Phase::Registered,
            Phase::Registered | Phase::Done => Phase::Done,
        };
        if self.phase == Phase::Registered {
            self.node = Some(READY);
        }
    }

    pub fn boot(&self) -> Boot {
        match (self.flaw, self.phase) {
            _ if !self.answers() => Boot::Unknown,
            (Flaw::Allocation, _) => Boot::Unknown,
            (Flaw::PreHook, _) => Boot::Failed { installed: false },
            (Flaw::PostHook, Phase::Registered) => Boot::Failed { installed: true },
            (_, Phase::Done) => Boot::Done,
            (_, phase) => Boot::Running { installed: phase >= Phase::Joining },
        }
    }
}

/// The same machine, built from an earlier revision.
pub const fn old(machine: Machine) -> Machine {
    Machine { current: false, ..machine }
}

/// Every multiset of up to `most` of `kinds`, the empty one included.
pub fn mixes(kinds: &[Machine], most: usize) -> Vec<Vec<Machine>> {
    let Some((kind, rest)) = kinds.split_first() else { return vec![Vec::new()] };
    let with = |n| mixes(rest, most - n).into_iter().map(move |others| [vec![*kind; n], others].concat());
    (0..=most).flat_map(with).collect()
}

/// What can befall a VM at any moment.
pub const MISHAPS: [fn(&mut Machine); 3] =
    [|machine| machine.flaw = Flaw::Dead, |machine| machine.stopped = true, |machine| machine.exists = false];
