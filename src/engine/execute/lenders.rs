//! Gives the servers their roles on a restore's source and on the replica, and takes them back.
//!
//! The load balancer names a statestore before the first such role is assigned, and until the last is gone. Roles that
//! somebody else assigns are not ours to delete, so the name stays until they have.

use azure::ResourceId;
use lifecycle::recovery::replica::Store;
use lifecycle::statestore::preview::Reason;

use super::lease::Lease;
use crate::engine::desired::source_grants;
use crate::engine::observe::recovery::{Replica, unreturned};
use crate::error::Result;
use crate::infra::{Grant, Scope, SecretStore, StoreIds, roles};
use crate::spec::Cluster;
use crate::stored::{Facts, Principal};

/// Records the source as a lender. Returns the roles with which `servers` can read the snapshots of `incarnation` there.
pub async fn borrow(
    lease: &Lease<'_>,
    cluster: &Cluster,
    incarnation: &str,
    servers: &Principal,
) -> Result<Vec<Grant>> {
    let (azure, source) = (&lease.scope.azure, cluster.source());
    let tokens = SecretStore { azure, store: &source }.server_tokens(incarnation).await?;
    lease.set_lender(&source.vault, true).await?;
    Ok(source_grants(&source, Some(&cluster.statestore_id), &tokens, &servers.grantee()))
}

/// Makes the `replica` ready for the servers, if it can be. Returns whether a role is new.
pub async fn open_replica(lease: &Lease<'_>, cluster: &Cluster, replica: &Replica, facts: &Facts) -> Result<bool> {
    if replica.summary.store != Store::Usable {
        return Ok(false);
    }
    let (azure, id) = (&lease.scope.azure, cluster.ids().api_balancer());
    let (own, secrets) = (SecretStore { azure, store: &cluster.store() }, SecretStore { azure, store: &replica.ids });
    lease.set_lender(&replica.ids.vault, true).await?;
    own.allow_replica_report().await?;
    if secrets.replica_of().await?.as_ref() != Some(&id) {
        evict(lease.scope, &replica.ids).await?;
        secrets.become_replica(&id).await?;
    }
    secrets.describe_copies(&facts.keys.credentials(), &id, &cluster.snapshot_settings()).await?;
    let is_ours = cluster.identity.create_role_assignments;
    if is_ours {
        roles::provide(azure, &cluster.replica_grants(&replica.ids, &facts.servers.grantee()), false).await?;
    }
    Ok(is_ours && !replica.summary.lacking.is_empty())
}

/// Shuts out the servers that had `store` for their replica. Should their region come back, they could read all of it.
pub async fn evict(scope: &Scope, store: &StoreIds) -> Result<()> {
    roles::recall(&scope.azure, &[store.vault.clone(), store.account()], None, &[Reason::Replica]).await
}

/// Deletes our roles of `servers` on `lender`, and forgets it. Returns the roles that somebody else must delete first.
pub async fn give_back(
    lease: &Lease<'_>,
    cluster: &Cluster,
    lender: &ResourceId,
    servers: &Principal,
) -> Result<Vec<String>> {
    let (azure, lender, holder) = (&lease.scope.azure, StoreIds::of(lender), Some(servers.object_id.as_str()));
    let (store, is_ours) = (cluster.store(), cluster.identity.create_role_assignments);
    let reasons: &[_] =
        if lender.vault == store.vault { &[Reason::Restore] } else { &[Reason::Restore, Reason::Replica] };
    roles::recall(azure, &[lender.vault.clone(), lender.account()], holder, reasons).await?;
    if is_ours && cluster.replica().is_none() {
        roles::recall(azure, &[store.vault], holder, &[Reason::Replica]).await?;
    }
    let left = if is_ours { Vec::new() } else { unreturned(azure, cluster, &lender, servers).await? };
    if left.is_empty() {
        lease.set_lender(&lender.vault, false).await?;
    }
    Ok(left)
}
