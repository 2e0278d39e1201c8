//! Decides about what a cluster uses and does not own: secrets in vaults, and container registries.
//!
//! Somebody else can delete those at any time. That must not stop a repair or a destroy, so only a reference that is
//! new is refused. Of one that is applied, the cluster keeps what it has, and every plan says so.

use std::collections::BTreeSet;

/// What Azure's management API says of one of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    Found(T),
    /// A secret's newest version is.
    Disabled,
    Missing,
    /// The caller may not read it, which says nothing of whether it exists.
    Denied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Use,
    /// Go on with what was applied, and warn.
    Keep,
    Refuse,
}

impl<T> Lookup<T> {
    /// `is_followed` says that the cluster takes the newest version, and so must be told which that is.
    pub fn judge(&self, is_followed: bool, is_applied: bool) -> Verdict {
        match self {
            Self::Found(_) => Verdict::Use,
            Self::Disabled | Self::Denied if !is_followed => Verdict::Use,
            _ if is_applied => Verdict::Keep,
            _ => Verdict::Refuse,
        }
    }
}

/// What has to lose its roles once the nodes are as the model that `needs` these says. The last model `had` its own
/// needs, and may have `left` some of an earlier one's, unless its apply `ended`.
pub fn retired<T: Ord + Clone>(needs: &BTreeSet<T>, had: &BTreeSet<T>, left: &BTreeSet<T>, ended: bool) -> BTreeSet<T> {
    had.iter().chain(left.iter().filter(|_| !ended)).filter(|need| !needs.contains(need)).cloned().collect()
}
