//! What a plan has announced, and so what its apply may delete.
//!
//! Terraform hands an apply nothing of the plan that a person signed, except the refreshed state and the configuration.
//! So this follows from those two alone. The plan words its warnings from the same value that the apply obeys.

use std::fmt;

use crate::observed::Vm;
use crate::pending::Pending;

/// The causes for which VMs of one scale set may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Announced {
    pub outdated: bool,
    pub unwell: bool,
    /// There are too many or, of servers, too many in one zone.
    pub surplus: bool,
}

impl Announced {
    /// For a create or a restore, and for finishing what an earlier apply has begun.
    pub const ALL: Self = Self { outdated: true, unwell: true, surplus: true };

    /// `pending` are the lines of the state's `pending_changes`. The configuration `rolls` the nodes if it changes what
    /// they are built from, and `shrinks` the scale set if it allows fewer than the state has.
    pub fn of(pending: &[String], rolls: bool, shrinks: bool) -> Self {
        if pending.iter().any(|line| Pending::is_convergence(line)) {
            return Self::ALL;
        }
        // A roll that counted on a dead node would leave too few that are Ready.
        let unwell = rolls || pending.iter().any(|line| Pending::is_repair(line));
        Self { outdated: rolls, unwell, surplus: shrinks }
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// Whether `vm` is to be replaced for its revision.
    pub(crate) fn rolls(self, vm: &Vm) -> bool {
        self.outdated && !vm.current
    }

    /// Whether `vm`, which `is_well` or not, may be replaced. What this run has made, it may take away again.
    pub(crate) fn replaces(self, vm: &Vm, is_well: bool) -> bool {
        vm.fresh || self.rolls(vm) || self.unwell && !is_well
    }

    /// Whether `vm` may go from a scale set that has too many.
    pub(crate) fn removes(self, vm: &Vm, is_well: bool) -> bool {
        self.surplus || self.replaces(vm, is_well)
    }
}

/// What an apply has found and left, since its plan did not announce it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remainder {
    Unwell(String),
    Outdated(usize),
    Surplus(usize),
    UnevenZones,
    /// A Kubernetes object that the configuration lacks.
    Object(String),
    /// One that the configuration has, and the API server would not take.
    Rejected(String),
    /// Agents that a rotation could not reach.
    OldTokens,
    /// The keys of the issuer.
    Unpublished,
}

impl Remainder {
    /// What is wrong with `vms`, of which there should be `count` at most.
    pub(crate) fn of(vms: &[Vm], count: usize, is_well: impl Fn(&Vm) -> bool) -> Vec<Self> {
        let unwell = vms.iter().filter(|vm| !is_well(vm)).map(|vm| Self::Unwell(vm.name.clone()));
        let (outdated, surplus) = (vms.iter().filter(|vm| !vm.current).count(), vms.len().saturating_sub(count));
        let counts = [(outdated, Self::Outdated(outdated)), (surplus, Self::Surplus(surplus))];
        unwell.chain(counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, remainder)| remainder)).collect()
    }
}

impl fmt::Display for Remainder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unwell(name) => write!(f, "{name} is not Ready"),
            Self::Outdated(count) => write!(f, "nodes that were built from other settings: {count}"),
            Self::Surplus(count) => write!(f, "nodes beyond the configured number: {count}"),
            Self::UnevenZones => f.write_str("the servers are spread unevenly over their zones"),
            Self::Object(name) => write!(f, "{name} is not in the configuration"),
            Self::Rejected(name) => write!(f, "{name} was rejected"),
            Self::OldTokens => f.write_str("some agents have an old token"),
            Self::Unpublished => f.write_str("the issuer's keys are not published"),
        }
    }
}
