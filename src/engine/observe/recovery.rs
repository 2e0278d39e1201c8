//! What exists of statestores other than a cluster's own, and of the clusters that they serve.
//!
//! They are in other regions, any of which may be down. A replica that cannot be read is therefore a finding, and no error.

use std::time::Duration;

use azure::{Azure, ResourceId};
use lifecycle::cluster::{self, Goal};
use lifecycle::recovery::replica::{Observed, Store};
use tokio::time::timeout;

use super::inventory::Inventory;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, SecretStore, StoreIds, WholeStore, roles};
use crate::spec::Cluster;
use crate::stored::Principal;

/// How long another region gets to answer, so that its outage holds up nothing here.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn within_patience<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Error::refused("A request to Azure failed", "Azure did not answer within a minute.");
    timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(late()))
}

/// The goal, with what only the statestore tells: whether the snapshot in it is a copy from the time when it was a replica.
pub async fn goal(
    azure: &Azure,
    cluster: &Cluster,
    prior: Option<&Cluster>,
    seen: &cluster::Inventory,
) -> Result<Goal> {
    let mut goal = cluster.goal(prior);
    let is_due = goal.due_restore(seen).is_some();
    if let Some(restore) = goal.restore.as_mut().filter(|restore| is_due && !restore.external) {
        let secrets = SecretStore { azure, store: &cluster.store() };
        restore.external = secrets.copied_from(&restore.incarnation).await?.is_some();
    }
    Ok(goal)
}

/// The existing cluster that keeps its secrets in `store` or copies to it, unless that is among those `excused`.
///
/// One that only copies to it loses no secret if another takes it over. So that may happen while it cannot be read, which
/// is when its replica is needed.
pub async fn tenant(azure: &Azure, store: &StoreIds, excused: &[ResourceId]) -> Result<Option<ResourceId>> {
    let secrets = SecretStore { azure, store };
    let (holder, replicated) = futures::try_join!(secrets.holder(), secrets.replica_of())?;
    if let Some(id) = holder.map(|holder| holder.cluster).filter(|id| !excused.contains(id)) {
        let Inventory { summary, stored, .. } = Inventory::read_by_id(azure, &ClusterIds::of(&id)).await?;
        if summary.exists() && stored.is_none_or(|stored| stored.cluster.store().vault == store.vault) {
            return Ok(Some(id));
        }
    }
    Ok(match replicated.filter(|id| !excused.contains(id)) {
        Some(id) if copies_to(azure, &id, store).await => Some(id),
        _ => None,
    })
}

/// Whether the cluster `id` is seen to have `store` for its replica.
pub async fn copies_to(azure: &Azure, id: &ResourceId, store: &StoreIds) -> bool {
    let seen = timeout(PATIENCE / 2, Inventory::read_by_id(azure, &ClusterIds::of(id))).await;
    let stored = seen.ok().and_then(|seen| seen.ok()?.stored);
    stored.and_then(|stored| stored.cluster.replica()).is_some_and(|replica| replica.vault == store.vault)
}

pub struct Replica {
    pub ids: StoreIds,
    /// What the planner is told.
    pub summary: Observed,
}

impl Replica {
    /// `None`, at no cost, if the `cluster` has none.
    pub async fn read(azure: &Azure, cluster: &Cluster, servers: &Principal) -> Result<Option<Self>> {
        let Some(ids) = cluster.replica() else { return Ok(None) };
        let (own, excused) = (cluster.store(), [cluster.ids().api_balancer()]);
        let grants = cluster.replica_grants(&ids, &servers.grantee());
        let read = async {
            if WholeStore::read(azure, &ids).await?.is_none() {
                return Ok((Store::Gone, Vec::new(), None));
            }
            if let Some(other) = tenant(azure, &ids, &excused).await? {
                return Ok((Store::Taken(other.to_string()), Vec::new(), None));
            }
            let secrets = SecretStore { azure, store: &own };
            let (lacking, report) = futures::try_join!(
                roles::missing(azure, &grants, !cluster.identity.create_role_assignments),
                secrets.replica_report()
            )?;
            Ok((Store::Usable, lacking.iter().map(ToString::to_string).collect(), report))
        };
        let (store, lacking, report) = within_patience(read)
            .await
            .unwrap_or_else(|error| (Store::Unreadable(error.to_string()), Vec::new(), None));
        let vault = ids.urls(azure.cloud().await?).vault_url;
        Ok(Some(Self { ids, summary: Observed { store, vault, lacking, report } }))
    }
}

/// The roles that somebody else has assigned to `servers`, and that still open `lender` to them.
pub async fn unreturned(
    azure: &Azure,
    cluster: &Cluster,
    lender: &StoreIds,
    servers: &Principal,
) -> Result<Vec<String>> {
    // In their own statestore, which was a replica once, they keep roles that cannot be told from those.
    if lender.vault == cluster.store().vault {
        return Ok(Vec::new());
    }
    within_patience(roles::opening(azure, lender, &servers.grantee())).await
}
