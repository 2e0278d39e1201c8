//! What Terraform asks of a cluster and remembers of it, and how that is weighed against what Azure holds.

use super::access;
use super::inventory::Inventory;
use crate::change::OpenChange;
use crate::record::Phase;
use crate::recovery;
use crate::rotation::Counts;
use crate::servers;
use crate::version::{Rke2Version, Skew, check_upgrade};

#[derive(Clone, Debug)]
pub struct Goal {
    pub servers: servers::Desired,
    pub version: Rke2Version,
    /// As configured. [`Goal::due_restore`] says whether it is still to be done.
    pub restore: Option<Restore>,
    /// The id of the statestore that gets a copy of every snapshot, in lower case.
    pub replica: Option<String>,
    /// As configured. [`Goal::due_rotation`] says what is still to be done.
    pub rotation: Counts,
    pub protected: bool,
    pub access: access::Goal,
    /// `None` for a create.
    pub prior: Option<Prior>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restore {
    pub snapshot: String,
    /// Whose secrets open the snapshot.
    pub incarnation: String,
    pub generation: u64,
    /// The id under which a server runs it, and reports on it.
    pub job: String,
    /// It is in another statestore, or a replica's copy in this one. The cluster then keeps its own incarnation.
    pub external: bool,
}

/// What Terraform's state holds.
#[derive(Clone, Debug, Default)]
pub struct Prior {
    /// The create that wrote it.
    pub owner: Option<String>,
    /// `None` if that create failed.
    pub finished: Option<Finished>,
    pub protected: bool,
    /// Its refresh has found a restore that was begun and not ended.
    pub restoring: bool,
}

/// What the state remembers of the last apply that ended well.
#[derive(Clone, Debug)]
pub struct Finished {
    pub incarnation: String,
    pub version: Rke2Version,
    pub restored: Option<Restore>,
    pub rotation: Counts,
}

/// What becomes of a new value of `etcd_snapshot_restore` whose generation was used already, up to the one given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsedGeneration {
    /// It was used for another snapshot, so a restore is expected that would not happen.
    Refused(u64),
    /// It is an earlier one, as after a revert, or nothing tells what it was used for.
    Ignored(u64),
}

impl Goal {
    pub(super) fn finished(&self) -> Option<&Finished> {
        self.prior.as_ref()?.finished.as_ref()
    }

    /// The configured restore, unless it has been carried out. The state and the record both remember that, so that
    /// losing either does not replay it. One that has begun must end, whatever its generation.
    pub fn due_restore(&self, seen: &Inventory) -> Option<&Restore> {
        let has_begun = matches!(seen.record().phase, Phase::Restoring { .. });
        self.restore.as_ref().filter(|restore| Some(restore.generation) > self.last_generation(seen) || has_begun)
    }

    /// Whether the plan could know of a restore: its configuration asks for a new one, or its refresh found one begun.
    pub fn announces_restore(&self) -> bool {
        let is_new = |restore: &Restore| self.restored().is_none_or(|last| restore.generation > last.generation);
        self.restore.as_ref().is_some_and(is_new) || self.prior.as_ref().is_some_and(|prior| prior.restoring)
    }

    pub fn used_generation(&self, seen: &Inventory) -> Option<UsedGeneration> {
        let is_unused = self.due_restore(seen).is_some() || self.restore.as_ref() == self.restored();
        let (wanted, last) = self.restore.as_ref().filter(|_| !is_unused).zip(self.last_generation(seen))?;
        let (record, generation) = (seen.record(), wanted.generation);
        let of_record = record.restored_from.as_ref().filter(|_| record.restored == Some(generation));
        match of_record.or(self.restored().filter(|it| it.generation == generation).map(|it| &it.snapshot)) {
            Some(snapshot) if *snapshot == wanted.snapshot => None,
            Some(_) => Some(UsedGeneration::Refused(last)),
            None => Some(UsedGeneration::Ignored(last)),
        }
    }

    /// What the servers' scale set is to remember of this `run`, which begins `now`.
    pub fn change(&self, seen: &Inventory, run: &str, now: u64) -> OpenChange {
        match self.restore.as_ref().filter(|_| self.announces_restore()) {
            // It ends any earlier change, and may be from that one's latest snapshot, which one more try would replace.
            Some(restore) => OpenChange::begin(None, &format!("after-{}", restore.job), self.servers.count, 1, now),
            None => {
                let earlier = seen.servers.ours().and_then(|servers| servers.change.as_ref());
                OpenChange::begin(earlier, run, self.servers.count, 1, now)
            }
        }
    }

    fn restored(&self) -> Option<&Restore> {
        self.finished()?.restored.as_ref()
    }

    fn last_generation(&self, seen: &Inventory) -> Option<u64> {
        seen.record().restored.max(self.restored().map(|restore| restore.generation))
    }

    /// Fails unless the servers can move to the goal's version. `live` are those that Ready voters are seen to run.
    pub fn check_version(&self, seen: &Inventory, live: &[Rke2Version]) -> Result<(), Skew> {
        // A restore checks the version against its snapshot, and may go back.
        if self.due_restore(seen).is_some() {
            return Ok(());
        }
        self.oldest_version(seen).map_or(Ok(()), |oldest| check_upgrade(oldest, self.version))?;
        match seen.record().highest.max(live.iter().copied().max()) {
            Some(newest) if newest > self.version => Err(Skew::Reverted { newest, wanted: self.version }),
            _ => live.iter().try_for_each(|running| check_upgrade(*running, self.version)),
        }
    }

    /// The version that no server is below. What the scale set says of that is from before a restore.
    pub(super) fn oldest_version(&self, seen: &Inventory) -> Option<Rke2Version> {
        self.running_version(seen).filter(|_| !seen.record().is_rejoining())
    }

    /// What an update must record of `deletion_protection`, before all else. It lifts only what its plan shows it to.
    pub fn protection_to_record(&self, seen: &Inventory) -> Option<bool> {
        let prior = self.prior.as_ref().filter(|prior| !seen.is_taken_from(prior.owner.as_deref()))?;
        let recorded = seen.balancer.ours()?.protected;
        let (is_protected, is_finished) = (seen.protected() == Some(true), prior.finished.is_some());
        let wanted = if is_protected { self.protected || !prior.protected } else { self.protected && is_finished };
        ((wanted || is_protected) && recorded != Some(wanted)).then_some(wanted)
    }

    /// The UID that every server's answer must have. A restore is about to change it.
    pub fn uid<'a>(&self, seen: &'a Inventory) -> Option<&'a str> {
        seen.record().uid().filter(|_| self.due_restore(seen).is_none())
    }

    /// The Kubernetes minor of the add-ons while an outdated server is left: none may be newer than an API server.
    pub fn interim_minor(&self, seen: &Inventory) -> u32 {
        self.running_version(seen).map_or(self.version, |running| running.min(self.version)).minor()
    }

    /// Whose secrets the servers are to have, or `None` if the cluster has never had any.
    pub(super) fn incarnation<'a>(&'a self, seen: &'a Inventory) -> Option<&'a str> {
        match (self.due_restore(seen).filter(|restore| !restore.external), &seen.record().phase, self.finished()) {
            (Some(restore), ..) => Some(&restore.incarnation),
            // The model may name the incarnation of a restore that was given up.
            (None, Phase::Missing | Phase::Forming { .. } | Phase::Restoring { .. }, Some(finished)) => {
                Some(&finished.incarnation)
            }
            (None, ..) => seen.incarnation(),
        }
    }

    /// The statestores on which the servers hold roles that they need no more.
    pub fn stale_lenders<'a>(&self, seen: &'a Inventory) -> Vec<&'a str> {
        let lenders = seen.balancer.ours().map_or(&[][..], |balancer| &balancer.lenders);
        recovery::stale_lenders(lenders, self.replica.as_deref(), self.due_restore(seen).is_some())
    }

    pub fn running_version(&self, seen: &Inventory) -> Option<Rke2Version> {
        seen.version().or(self.finished().map(|finished| finished.version))
    }

    /// Whether neither Terraform nor Azure has ever seen the cluster finished. Only then may an empty one be started.
    pub(super) fn may_bootstrap(&self, seen: &Inventory) -> bool {
        self.finished().is_none() && !seen.is_finished()
    }
}
