//! Chooses the scale set that a pool's or a cluster's nodes are to be in.
//!
//! Azure fixes some settings when it makes a scale set. So the nodes have two names to live under, and an edit of such a
//! setting moves them to the other. The VMs that are left behind are simply outdated, and the node planners replace them.

use crate::inventory::Presence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    First,
    Second,
}

impl Slot {
    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }
}

/// A scale set under one of the two names.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// An update can give it the settings that are wanted.
    pub fits: bool,
    /// It has no VM, or only such as Azure could not make.
    pub is_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Succession {
    pub to: Slot,
    /// An empty scale set that does not fit has that name, and goes first.
    pub clears: bool,
    /// The other name has a scale set, whose VMs are all outdated.
    pub retires: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Somebody else's scale set has the name that is needed.
    Taken(Slot),
    /// An earlier move has left VMs in both, and the wanted settings fit neither.
    BothInUse,
}

/// Whose model counts, given whether each scale set of ours is marked as retiring. A revert marks both for a moment.
pub fn current(first: Option<bool>, second: Option<bool>) -> Slot {
    match (first, second) {
        (None, Some(_)) | (Some(true), Some(false)) => Slot::Second,
        _ => Slot::First,
    }
}

/// `own` is under the `current` name, and `other` under the other.
pub fn choose(current: Slot, own: Candidate, other: &Presence<Candidate>) -> Result<Succession, Obstacle> {
    let stay = Succession { to: current, clears: false, retires: other.ours().is_some() };
    let leave = Succession { to: current.other(), clears: false, retires: true };
    match other {
        _ if own.fits => Ok(stay),
        Presence::Foreign => Err(Obstacle::Taken(leave.to)),
        Presence::Absent | Presence::Ours(Candidate { fits: true, .. }) => Ok(leave),
        Presence::Ours(_) if own.is_empty => Ok(Succession { clears: true, ..stay }),
        Presence::Ours(Candidate { is_empty: true, .. }) => Ok(Succession { clears: true, ..leave }),
        Presence::Ours(_) => Err(Obstacle::BothInUse),
    }
}

/// Whether a disk that is bound to a VM's `zone`, or to having none, could attach to no VM of a scale set in `zones`.
pub fn strands(zone: Option<&str>, zones: &[String]) -> bool {
    zone.map_or(!zones.is_empty(), |zone| !zones.iter().any(|kept| kept == zone))
}
