//! Decides when a server that is about to go has to send the rest of its audit log.
//!
//! It is asked twice. Before its etcd member is removed it still serves, so an upload that fails can stop the apply at
//! no cost. The lines that it writes after that are sent before its VM is deleted, and then nothing may stand in the way.

use crate::observed::{Boot, Member, Power, Vm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logging {
    Off,
    /// The configuration has none, and the old servers may. That is also the way past an upload that cannot be fixed.
    Ending,
    On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// It has no lines.
    Skip,
    /// It cannot be asked, so its last lines may be lost.
    Unreachable,
    Try,
}

impl Logging {
    pub fn of(is_wanted: bool, may_have_been: bool) -> Self {
        match (is_wanted, may_have_been) {
            (true, _) => Self::On,
            (false, true) => Self::Ending,
            (false, false) => Self::Off,
        }
    }

    /// Whether `member` stays until its server has sent its lines. One that is dead never does, or it would keep etcd
    /// degraded, and nor does one whose identity is lost, which nothing could fix.
    pub fn holds_back(self, member: &Member, has_lost_identity: bool) -> bool {
        self == Self::On && member.votes() && !has_lost_identity
    }

    pub fn before_deleting(self, vm: &Vm) -> Flush {
        match (self, vm.boot, vm.power) {
            (Self::Off, ..) | (_, Boot::Running { installed: false } | Boot::Failed { installed: false }, _) => {
                Flush::Skip
            }
            (_, Boot::Hung { .. }, _) => Flush::Unreachable,
            (_, _, Power::Running) => Flush::Try,
            _ => Flush::Unreachable,
        }
    }
}
