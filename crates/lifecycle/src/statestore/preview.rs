//! What a refresh, a plan and an import conclude about a statestore.

use std::collections::{BTreeMap, BTreeSet};

use super::{Inventory, Prior};
use crate::pending::Pending;

/// The state as Azure corrects it, or `None` if the statestore is gone, or is no longer this state's. Protection that
/// the state lacks comes into it, so that a plan shows its lifting.
pub fn refresh(state: &Prior, seen: &Inventory) -> Option<Prior> {
    let vault = seen.vault.ours();
    if vault.is_none() && seen.account.ours().is_none() {
        return None;
    }
    let state = Prior { protected: state.protected || seen.is_protected(state.finished), ..state.clone() };
    match vault.filter(|vault| vault.is_taken_from(&state)) {
        // Two creates that race can both end well, since neither harms the other.
        Some(vault) => state.finished.then(|| Prior { owner: vault.owner.clone(), ..state }),
        None => Some(state),
    }
}

/// What is left to do beside the writes that each resource needs.
///
/// Earlier releases recorded no protection, and their plans stay empty. But a failed update keeps the setting whether
/// or not it was recorded, so the record is due if the state `had_pending` changes.
pub fn pending(state: &Prior, seen: &Inventory, had_pending: bool) -> Option<Pending> {
    if !state.finished {
        return Some(Pending::FinishCreate("statestore"));
    }
    let is_due = had_pending && state.protected && !seen.is_protected(true);
    is_due.then(|| Pending::Update("the record of deletion_protection".into()))
}

/// What the plan of a create finds in its place. Terraform does not say whether it will destroy that first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupant {
    Protected,
    MayHoldSnapshots,
}

pub fn occupant(seen: &Inventory) -> Option<Occupant> {
    let may_hold_snapshots = seen.account.ours().is_some() && (seen.is_finished() || seen.vault.is_absent());
    if seen.is_protected(false) {
        Some(Occupant::Protected)
    } else {
        may_hold_snapshots.then_some(Occupant::MayHoldSnapshots)
    }
}

/// What somebody has deleted of a finished statestore, and an update makes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The vault, which comes back with its secrets if it `is_recoverable`. The caller may not be allowed to know.
    Vault {
        is_recoverable: Option<bool>,
    },
    Account,
    Container,
}

pub fn losses(seen: &Inventory, is_recoverable: Option<bool>, has_container: bool) -> Vec<Loss> {
    let vault = seen.vault.is_absent().then_some(Loss::Vault { is_recoverable });
    let blobs =
        if seen.account.is_absent() { Some(Loss::Account) } else { (!has_container).then_some(Loss::Container) };
    vault.into_iter().chain(blobs).collect()
}

/// Why we gave somebody a role on a statestore, as the assignment records it. Those of earlier releases do not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// They were in `reader_object_ids`.
    Listed,
    /// They ran an apply.
    Caller,
    /// They are servers, and read a snapshot in order to restore it.
    Restore,
    /// They are servers, and copy their snapshots to a replica.
    Replica,
}

/// Who counts as listed among those who are `granted` roles. An `importer` takes all others whose reason is unknown, so
/// that none keeps its roles unseen. A refresh takes none of those, since each may be an earlier caller.
pub fn readers(granted: &[(String, Option<Reason>)], importer: Option<&str>) -> BTreeSet<String> {
    let is_listed = |(id, reason): &&(String, Option<Reason>)| match reason {
        Some(reason) => *reason == Reason::Listed,
        None => importer.is_some_and(|importer| !importer.eq_ignore_ascii_case(id)),
    };
    granted.iter().filter(is_listed).map(|(id, _)| id.clone()).collect()
}

/// The `tags` that an import takes. An apply writes them to the vault and the `account` alike, so one that only the
/// vault has is somebody else's.
pub fn own_tags<K: Ord, V: PartialEq>(
    mut vault: BTreeMap<K, V>,
    account: Option<&BTreeMap<K, V>>,
    defaults: &BTreeMap<K, V>,
) -> BTreeMap<K, V> {
    vault.retain(|key, value| account.is_none_or(|it| it.contains_key(key)) && defaults.get(key) != Some(value));
    vault
}
