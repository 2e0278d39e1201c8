//! Finds what people name: a resource by its name and group, and a node in its cluster.

use azure::{Azure, ResourceId};
use lifecycle::succession::Slot;

use super::context::Engine;
use super::observe::StoredCluster;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Instance, ScaleSet, ScaleSets, StoreIds, scale_set_in};
use crate::spec::{ClusterId, GroupName, PoolName, StatestoreName, VaultId};

/// Without a `subscription`, the group is in the login's.
pub async fn group(engine: &Engine, subscription: Option<&str>, name: &GroupName) -> Result<ResourceId> {
    Ok(match subscription {
        Some(subscription) => ResourceId::resource_group(subscription.trim(), name),
        None => ResourceId::resource_group(engine.azure.subscription_id().await?, name),
    })
}

pub fn statestore(group: &ResourceId, name: &StatestoreName) -> ResourceId {
    StoreIds::new(group, name).vault
}

pub fn pool(cluster: &ClusterId, name: &PoolName) -> ResourceId {
    ClusterIds::of(cluster).pool(name)
}

/// The statestore of a cluster that still has its servers' scale set, and the incarnation that its snapshots are under.
pub async fn statestore_of(engine: &Engine, cluster: &ClusterId) -> Result<(VaultId, String)> {
    let StoredCluster { cluster, facts, .. } = StoredCluster::find(&engine.azure, &ClusterIds::of(cluster)).await?;
    Ok((cluster.statestore_id.clone(), facts.keys.incarnation))
}

/// The servers' scale set, and one of each pool's.
pub(super) async fn scale_sets(azure: &Azure, ids: &ClusterIds) -> Result<Vec<ScaleSet>> {
    let (servers, pools) = futures::try_join!(StoredCluster::find(azure, ids), ScaleSet::list_pools(azure, ids))?;
    Ok([servers.scale_set].into_iter().chain(pools).collect())
}

/// The VM that `text` names, with that one of `sets` which stands for its group.
pub(super) async fn node<'a>(azure: &Azure, sets: &'a [ScaleSet], text: &str) -> Result<(&'a ScaleSet, Instance)> {
    let text = text.trim().trim_end_matches('/').to_lowercase();
    let prefix = |found: &ScaleSet| scale_set_in(&found.id, Slot::First).name().to_lowercase();
    for found in sets.iter().filter(|found| text.contains(&prefix(found))) {
        let vms = ScaleSets::read(azure, &found.id).await?.instances(azure).await?;
        if let Some(vm) = vms.into_iter().find(|vm| vm.is_called(&text)) {
            return Ok((found, vm));
        }
    }
    let detail = format!(
        "No VM of {} has that name. `terraform-provider-rke2 status` lists the nodes. If its VM is gone, an apply adds \
         another and deletes its Node.",
        Vec::from_iter(sets.iter().map(prefix)).join(", ")
    );
    Err(Error::refused(format!("The node {text:?} was not found"), detail))
}
