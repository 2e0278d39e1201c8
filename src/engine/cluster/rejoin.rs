//! The end of a restore: bringing the pools' agents back.

use super::standing::pools;
use crate::engine::agents::{Agents, Goal};
use crate::engine::drive::{drive, persist};
use crate::engine::ledger::Ledger;
use crate::error::{Error, Result};
use crate::infra::names::ClusterIds;
use crate::infra::record::{Phase, Record};
use crate::infra::stored::Stored;
use crate::infra::{part, scale_set};
use crate::spec::NodePool;

/// Restarts the agents if the record calls for it. A pool that does not come back is left for its own next apply.
pub async fn agents(ledger: &Ledger<'_>, ids: &ClusterIds, record: &Record) -> Result<()> {
    let Phase::Formed { incarnation, rejoining: true, .. } = &record.phase else { return Ok(()) };
    let (run, azure) = (ledger.run, &ledger.site.azure);
    let pools = pools(azure, ids).await?;
    let rejoined = part::all(pools.iter().map(|(id, _)| async move {
        let Some(stored) = Stored::of_scale_set(&part::fetch(azure, id).await?.unwrap_or_default())? else {
            return Ok(());
        };
        let pool: NodePool = stored.model()?;
        // Its agents have another cluster's token, and Terraform replaces it.
        if pool.cluster_data.incarnation != *incarnation {
            return Ok(());
        }
        let (fleet, control_plane) = pool.reach(run.engine, &stored.revision, false, true);
        match drive(run, &mut Agents::new(fleet, control_plane, Goal::Rejoin { restarted: false }, 0)).await {
            Err(error @ Error::Refused { .. }) => {
                let summary = format!("Not every agent of {} has come back", id.name());
                run.warn(summary, format!("The next apply replaces those that have not. {error}"));
                persist(|| scale_set::reopen(azure, id)).await
            }
            rejoined => rejoined,
        }
    }));
    rejoined.await.map(drop)
}

/// Records that nothing of a restore is left to do.
pub async fn finish(ledger: &Ledger<'_>, record: &Record) -> Result<()> {
    let mut finished = record.clone();
    match &mut finished.phase {
        Phase::Formed { rejoining: rejoining @ true, .. } => *rejoining = false,
        _ => return Ok(()),
    }
    ledger.write(record, &finished).await
}
