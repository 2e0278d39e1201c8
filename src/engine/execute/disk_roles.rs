//! The servers' roles for snapshots of volumes and for disk encryption sets.
//!
//! A cluster runs without them, and whoever may apply it need not be allowed to assign them. So a role that cannot be
//! had is a warning, and never fails an apply.

use azure::{Azure, ResourceId};

use crate::engine::observe::StoredCluster;
use crate::engine::run::Run;
use crate::error::Result;
use crate::infra::{ClusterIds, Grant, ScaleSet, roles};
use crate::spec::{Cluster, NodePool};
use crate::stored::{Facts, Principal};

/// Gives a cluster's `servers` their roles. `built` is what its last apply left. Returns whether we have assigned the
/// role for snapshots.
pub async fn grant(run: &Run<'_>, cluster: &Cluster, servers: &Principal, built: Option<&Facts>) -> Result<bool> {
    let (servers, are_ours) = (servers.grantee(), cluster.identity.create_role_assignments);
    let snapshots = cluster.snapshot_grant(&servers);
    if are_ours && !cluster.addons.disk_csi && built.is_some_and(|facts| facts.takes_snapshots) {
        roles::try_withdraw(&run.engine.azure, &snapshots).await?;
    }
    let (snapshots, _) = futures::try_join!(
        offer(run, cluster, cluster.addons.disk_csi.then_some(snapshots), "VolumeSnapshots fail"),
        offer(
            run,
            cluster,
            cluster.key_grant(cluster.control_plane.disk_encryption_set_id.as_deref(), &servers),
            NO_WRITES
        ),
    )?;
    Ok(snapshots && are_ours)
}

const NO_WRITES: &str = "those nodes get no volumes and join no Service's load balancer";

pub async fn grant_for_pool(run: &Run<'_>, stored: &StoredCluster, pool: &NodePool) -> Result<()> {
    let StoredCluster { cluster, facts, .. } = stored;
    offer(
        run,
        cluster,
        cluster.key_grant(pool.machine.disk_encryption_set_id.as_deref(), &facts.servers.grantee()),
        NO_WRITES,
    )
    .await
    .map(drop)
}

/// Takes back the role on a `key`, unless a scale set has it that is not `going`. Nothing else would know of it.
pub async fn withdraw(azure: &Azure, ids: &ClusterIds, key: &ResourceId, going: &ResourceId) -> Result<()> {
    let (stored, others) = futures::try_join!(StoredCluster::read(azure, ids), ScaleSet::list(azure, &ids.group))?;
    let is_used = others.iter().any(|it| it.id != *going && it.disk_encryption_set().as_ref() == Some(key));
    let stored = stored.filter(|stored| !is_used && stored.cluster.identity.create_role_assignments);
    match stored.and_then(|it| it.cluster.key_grant(Some(key), &it.facts.servers.grantee())) {
        Some(grant) => roles::try_withdraw(azure, &grant).await,
        None => Ok(()),
    }
}

/// Returns whether there is a `grant`, and it is in effect. `otherwise` says what happens without it.
async fn offer(run: &Run<'_>, cluster: &Cluster, grant: Option<Grant>, otherwise: &str) -> Result<bool> {
    let Some(grant) = grant else { return Ok(false) };
    let is_held = roles::try_provide(&run.engine.azure, &grant, !cluster.identity.create_role_assignments).await?;
    if !is_held {
        let detail = format!("Without it, {otherwise}. Have this role assigned:\n\n  {grant}");
        run.warn(format!("The servers of {} lack the role {}", cluster.name, grant.role.name), detail);
    }
    Ok(is_held)
}
