//! Begins and ends a move of the nodes to their other scale set. What lies between is a rolling update.

use azure::{Azure, ResourceId};

use super::disk_roles;
use crate::engine::observe::{Fleet, Move};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, ScaleSet, merge_again, resource};

/// Comes before the new model is written, so that two scale sets never exist while one is marked as converged.
pub async fn begin(run: &Run<'_>, ids: &ClusterIds, moves: &Move) -> Result<()> {
    let azure = &run.engine.azure;
    if let Some(from) = &moves.from {
        merge_again(|| async {
            let Some(found) = ScaleSet::read(azure, from).await? else { return Ok(()) };
            found.retire(azure, &run.id).await
        })
        .await?;
    }
    if moves.clears { delete_empty(azure, ids, &moves.to).await } else { Ok(()) }
}

/// Deletes the scale set that the nodes have left, if they have.
pub async fn end(ids: &ClusterIds, fleet: &Fleet) -> Result<()> {
    let Some(emptied) = fleet.emptied() else { return Ok(()) };
    delete_empty(&fleet.azure, ids, emptied).await
}

async fn delete_empty(azure: &Azure, ids: &ClusterIds, id: &ResourceId) -> Result<()> {
    let Some(found) = ScaleSet::read(azure, id).await? else { return Ok(()) };
    if !found.is_spent(azure).await? {
        return Err(Error::Resized(id.name().to_owned()));
    }
    // Afterwards, nothing would know of the role.
    if let Some(key) = found.disk_encryption_set() {
        disk_roles::withdraw(azure, ids, &key, id).await?;
    }
    resource::delete(azure, id).await
}
