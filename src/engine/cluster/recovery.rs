//! The steps of an apply, and the findings of a refresh, that concern a restore's source and the replica.
//!
//! A cluster works without either. So but for borrowing what a restore needs, whatever fails here is a warning.

use azure::ResourceId;
use lifecycle::Pending;
use lifecycle::cluster::Inventory;
use lifecycle::recovery::replica::{self, Trouble};

use super::reconciler::{Apply, Opened};
use crate::engine::execute::lenders;
use crate::engine::observe::principal;
use crate::engine::observe::recovery::{Replica, unreturned};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{Grant, StoreIds};
use crate::node::protocol::{Replicated, Request};
use crate::spec::{Cluster, Role};
use crate::stored::Principal;

/// The longest that a role takes to arrive, in seconds.
const ROLE_DELAY: u64 = 600;

impl Apply<'_> {
    /// The statestore on which the restore that is due needs roles. Those on the replica are enough for it.
    pub(super) fn lender(&self) -> Option<StoreIds> {
        let is_external = self.goal.due_restore(&self.inventory.summary).is_some_and(|restore| restore.external);
        let (source, replica) = (self.cluster.source(), self.cluster.replica());
        (is_external && replica.is_none_or(|replica| replica.vault != source.vault)).then_some(source)
    }

    /// Those roles.
    pub(super) async fn borrow(&self, servers: &Principal) -> Result<Vec<Grant>> {
        match self.goal.restore.as_ref().filter(|_| self.lender().is_some()) {
            Some(restore) => lenders::borrow(&self.lease, self.cluster, &restore.incarnation, servers).await,
            None => Ok(Vec::new()),
        }
    }

    pub(super) async fn give_back(&self, lenders: &[String]) -> Result<()> {
        for lender in lenders.iter().filter_map(|id| id.parse::<ResourceId>().ok()) {
            match lenders::give_back(&self.lease, self.cluster, &lender, &self.facts().servers).await {
                Ok(left) => warn_of_roles(self.lease.run, self.cluster, &lender, Ok(left)),
                Err(error @ Error::Superseded(_)) => return Err(error),
                Err(error) => warn_of_roles(self.lease.run, self.cluster, &lender, Err(error)),
            }
        }
        Ok(())
    }

    /// After a failure, since the next try may be far off. That borrows again.
    pub(super) async fn give_back_early(&self) {
        let Some(lender) = self.lender().filter(|_| self.cluster.identity.create_role_assignments) else { return };
        // Another apply that has taken over needs them.
        if self.lease.read().await.is_err() {
            return;
        }
        let returned = async {
            match principal(&self.lease.scope.azure, &self.cluster.identity_id(Role::Server)).await? {
                Some(servers) => lenders::give_back(&self.lease, self.cluster, &lender.vault, &servers).await,
                None => Ok(Vec::new()),
            }
        };
        warn_of_roles(self.lease.run, self.cluster, &lender.vault, returned.await);
    }

    pub(super) async fn open_replica(&self) -> Result<Opened> {
        let (run, facts) = (self.lease.run, self.facts());
        let Some(seen) = Replica::read(&run.engine.azure, self.cluster, &facts.servers).await? else {
            return Ok(Ok(false));
        };
        let opened = lenders::open_replica(&self.lease, self.cluster, &seen, &facts).await;
        Ok(match (opened, replica::trouble(&seen.summary, run.engine.clock.now())) {
            (Err(error @ Error::Superseded(_)), _) => return Err(error),
            (Err(error), _) => Err(Trouble::Failing(error.to_string())),
            // The servers are about to say more of these.
            (Ok(true), _) => Ok(true),
            (_, None | Some(Trouble::Failing(_) | Trouble::Unreported | Trouble::Silent(_))) => Ok(false),
            (_, Some(trouble)) => Err(trouble),
        })
    }

    /// Has a server copy what the replica lacks, so that the apply can tell whether that works.
    pub(super) async fn replicate(&self) {
        let opened = self.replies.replica.clone().unwrap_or(Ok(false));
        let request = Request::Replicate { patience: if opened == Ok(true) { ROLE_DELAY } else { 0 } };
        let trouble = match (opened, self.server_steps().order(&[], request).await) {
            (Err(trouble), _) => trouble,
            (_, Err(error)) => Trouble::Unreadable(error.to_string()),
            (_, Ok(Replicated { error: Some(error), .. })) => Trouble::Failing(error),
            (_, Ok(Replicated { left: 0, .. })) => return,
            (_, Ok(Replicated { left, .. })) => {
                let detail = format!("The servers are still copying the oldest {left}.");
                return self.lease.run.warn(format!("The replica of {} lacks snapshots", self.cluster.name), detail);
            }
        };
        warn_of_replica(self.lease.run, self.cluster, &trouble);
    }
}

/// Warns of what no apply can set right, and returns what one would do. It costs no request without a lender or a replica.
pub async fn inspect(run: &Run<'_>, cluster: &Cluster, seen: &Inventory, servers: &Principal) -> Result<Vec<Pending>> {
    let (azure, is_ours, mut pending) = (&run.engine.azure, cluster.identity.create_role_assignments, Vec::new());
    if let Some(replica) = Replica::read(azure, cluster, servers).await? {
        if let Some(trouble) = replica::trouble(&replica.summary, run.engine.clock.now()) {
            warn_of_replica(run, cluster, &trouble);
        }
        pending.extend(replica.summary.lacking.into_iter().filter(|_| is_ours).map(Pending::Grant));
    }
    for lender in cluster.goal(None).stale_lenders(seen).into_iter().filter_map(|id| id.parse::<ResourceId>().ok()) {
        match is_ours {
            true => pending.push(Pending::GiveBack(lender.name().to_owned())),
            false => {
                warn_of_roles(run, cluster, &lender, unreturned(azure, cluster, &StoreIds::of(&lender), servers).await)
            }
        }
    }
    Ok(pending)
}

fn warn_of_replica(run: &Run<'_>, cluster: &Cluster, trouble: &Trouble) {
    let name = cluster.replica().map(|replica| replica.vault.name().to_owned()).unwrap_or_default();
    let detail = format!(
        "The statestore {name} {trouble}\n\nThe cluster and its own statestore work without it. Servers try again every \
         minute, and then copy what it has missed. If it is gone for good, change or remove etcd.replica_statestore_id."
    );
    run.warn(format!("The replica of {} is failing", cluster.name), detail);
}

/// Of the roles that are `left` on a `lender`.
fn warn_of_roles(run: &Run<'_>, cluster: &Cluster, lender: &ResourceId, left: Result<Vec<String>>) {
    let detail = match left {
        Ok(left) if left.is_empty() => return,
        Ok(left) => format!(
            "They need it no more, and create_role_assignments is false. Have these roles removed:\n{}",
            String::from_iter(left.iter().map(|role| format!("\n  {role}")))
        ),
        Err(error) => format!("They need it no more, and the next apply tries again to remove their roles. {error}"),
    };
    run.warn(format!("The servers of {} can still read the statestore {}", cluster.name, lender.name()), detail);
}
