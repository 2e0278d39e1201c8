//! Destroys a cluster, with what its cloud controller made.
//!
//! The same steps serve a Terraform destroy, a create that starts over, and a statestore that is destroyed after a
//! create was killed. Only the first has a state. The internal load balancer goes last, so that a refresh finds the
//! cluster until the end.

use std::fmt;

use super::goal::Prior;
use super::inventory::Inventory;
use super::step::Component;
use crate::decision::{Decision, PlanStep, Refusal};
use crate::inventory::Presence;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// A scale set of a pool, by its id.
    DeletePool(String),
    DeleteServers,
    /// The API's DNS record, and the issuer's storage account.
    DeleteEndpoints,
    /// With the identities go the roles that we gave them.
    Remove(Component),
    /// Warn of the disks of persistent volumes, which are never deleted.
    ReportVolumes,
    DeleteBalancer,
}

/// The scale set of one of the cluster's pools.
#[derive(Clone, Debug)]
pub struct Pool {
    pub id: String,
    /// An unfinished one is in nobody's state, so nothing else would delete it.
    pub finished: bool,
}

/// Whether `deletion_protection` holds, by the state or by Azure, if that was `seen`. It never holds what did not
/// finish, which Terraform must be able to replace.
pub fn is_protected(state: &Prior, seen: Option<&Inventory>) -> bool {
    let ours = seen.filter(|seen| !seen.is_taken_from(state.owner.as_deref()));
    state.protected && state.finished.is_some() || ours.and_then(Inventory::protected) == Some(true)
}

/// The next steps, after those that are `done`. `seen` and `pools` are from before the first.
pub fn plan(state: Option<&Prior>, seen: &Inventory, pools: &[Pool], done: &[Step]) -> Decision<Vec<Step>> {
    if state.is_some_and(|state| seen.is_taken_from(state.owner.as_deref())) {
        return Decision::Done;
    }
    if let Some(pool) = pools.iter().find(|pool| pool.finished) {
        return Decision::Refuse(Refusal::HasPool(pool.id.clone()));
    }
    let (has_servers, has_balancer) = (seen.servers.ours().is_some(), seen.balancer.ours().is_some());
    let pools = pools.iter().map(|pool| Some(Step::DeletePool(pool.id.clone())));
    let stages = [
        pools.chain([has_servers.then_some(Step::DeleteServers), Some(Step::DeleteEndpoints)]).collect(),
        vec![
            // Without a trace of our cluster, what bears its name may be another cloud controller's.
            (has_servers || has_balancer).then_some(Step::Remove(Component::PublicNetwork)),
            Some(Step::Remove(Component::SecurityGroups)),
            Some(Step::Remove(Component::Identities)),
        ],
        vec![has_servers.then_some(Step::ReportVolumes)],
        vec![has_balancer.then_some(Step::DeleteBalancer)],
    ];
    let left = |stage: Vec<Option<Step>>| Vec::from_iter(stage.into_iter().flatten().filter(|it| !done.contains(it)));
    stages.into_iter().map(left).find(|steps| !steps.is_empty()).map_or(Decision::Done, Decision::Act)
}

/// What the cluster that a statestore last served means for that statestore's destroy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenancy {
    Ended,
    /// It is what a killed create has left. That is in nobody's state, and goes with the statestore.
    Abandoned,
    InUse,
}

/// `has_moved` says that the servers of that name were built on another statestore.
pub fn tenancy(seen: &Inventory, has_moved: bool) -> Tenancy {
    match &seen.servers {
        _ if !seen.exists() || has_moved => Tenancy::Ended,
        // Without the mark, nothing shows that it never finished.
        Presence::Foreign => Tenancy::InUse,
        Presence::Ours(servers) if !servers.marked => Tenancy::InUse,
        _ if seen.is_finished() => Tenancy::InUse,
        _ => Tenancy::Abandoned,
    }
}

impl PlanStep for Step {}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeletePool(id) => write!(f, "deleting the unfinished pool {id}"),
            Self::DeleteServers => f.write_str("deleting the servers"),
            Self::DeleteEndpoints => f.write_str("looking for a DNS record and an issuer to delete"),
            Self::Remove(component) => write!(f, "deleting {component}"),
            Self::ReportVolumes => f.write_str("looking for the disks of persistent volumes"),
            Self::DeleteBalancer => f.write_str("deleting the internal load balancer"),
        }
    }
}
