//! Reads a pool back for a refresh, a plan or an import, from Azure's management API alone.

use lifecycle::pool::preview;
use lifecycle::succession::Slot;
use lifecycle::{Comparison, forecast};

use crate::engine::context::Engine;
use crate::engine::desired::{AgentModel, parsed};
use crate::engine::explain;
use crate::engine::observe::{Fleet, Listing, Move, StoredPool};
use crate::engine::preview::NodePreview;
use crate::error::{Error, Result};
use crate::infra::{Expected, ScaleSet, ScaleSets, autoscaler, image, scale_set_in};
use crate::spec::{Config, NodePool, NodePoolConfig, ScaleSetId};

pub async fn refresh(engine: &Engine, mut pool: NodePool) -> Result<Option<NodePool>> {
    let (azure, id, tags) = (&engine.azure, pool.scale_set(), pool.azure_tags(Some(&pool)));
    let (sets, listing) = futures::try_join!(ScaleSets::read(azure, &id), Listing::read(azure, &id))?;
    let found = ScaleSet::judge(sets.current.as_ref(), &tags)?.into_ours();
    let Some(found) = found.filter(|found| preview::exists(&pool.as_prior(), &found.summary())) else {
        return Ok(None);
    };
    let listing = listing.complete(azure, &sets).await?;

    let (attachments, auto_repair) = (&pool.attachments(), pool.auto_repair_enabled);
    let disconnected = listing.detached(attachments).into_iter().map(|(vm, _)| vm.name.clone());
    let expected = Expected { machine: &pool.machine, attachments, auto_repair, tags: &tags };
    let edited = found.is_edited(&expected) || autoscaler::is_edited(&pool, &found.resource);
    let mut compared = Comparison { digest: None, edited, disconnected: disconnected.collect() };
    if let Some(stored) = StoredPool::of(found)? {
        // The state's count is the one that the last refresh saw, and not the one that was asked for.
        if !pool.auto_scaling_enabled {
            pool.config.machine.node_count = stored.pool.machine.node_count;
        }
        if stored.pool.config == pool.public() && pool.is_finished() {
            compared.digest = Some(revision(engine, &pool, &stored.user_data.image_version).await?);
        }
    }
    let pending = preview::pending(pool.goal(None).agents.size, &found.summary(), &listing.vms(), &compared);
    if !pool.auto_scaling_enabled {
        pool.config.machine.node_count = listing.count();
    }
    if pool.is_finished() {
        pool.outputs.scale_set_id = parsed::<ScaleSetId>(&sets.id)?.into();
    }
    pool.outputs.nodes = listing.nodes().into();
    pool.outputs.certificates_expire_at = listing.certificate_expiry().into();
    pool.pending_changes = Vec::from_iter(pending.iter().map(ToString::to_string)).into();
    Ok(Some(pool))
}

/// What an update from `prior` to `planned` would do. Fails if it must be refused.
pub async fn preview(engine: &Engine, prior: &NodePool, planned: &NodePool) -> Result<NodePreview> {
    let (azure, goal, data) = (&engine.azure, planned.goal(Some(prior)), &planned.cluster_data);
    let sets = ScaleSets::read(azure, &planned.scale_set()).await?;
    let (found, moves) = (sets.current.as_ref(), Move::choose(azure, &sets, &planned.config, &planned.machine).await?);
    preview::check_version(&goal, found.and_then(|found| found.summary().version), goal.servers_version)
        .map_err(|skew| Error::attribute("rke2_version", "The agents cannot move to this version", skew))?;
    let user_data = found.map_or(Ok(None), ScaleSet::user_data)?;
    let image_version =
        image::resolve(azure, data.id.subscription(), &data.location, &planned.machine, user_data).await?;
    let mut fleet = Fleet::of_agents(azure, planned, &revision(engine, planned, &image_version).await?).moving(&moves);
    fleet.list_without_cluster().await?;
    let change = found.and_then(|found| found.summary().change);
    let forecast = forecast::agents(&goal.agents, &fleet.vms, goal.size(change.as_ref(), fleet.vms.len()));
    let known = NodePreview::new(&prior.config, &planned.config, user_data, &fleet, planned.auto_repair_enabled);
    Ok(NodePreview { forecast, image_version, moves: Some(moves), ..known })
}

/// Whether an earlier create of `pool` was cut off, and has left VMs.
pub async fn has_remains(engine: &Engine, pool: &NodePool) -> Result<bool> {
    let found = ScaleSets::read(&engine.azure, &pool.scale_set()).await?.current.map(|found| found.summary());
    Ok(found.is_some_and(|found| !found.may_be_finished()))
}

/// The finished pool of this id, without the settings that could hold a secret.
pub async fn find(engine: &Engine, id: &ScaleSetId) -> Result<NodePool> {
    let stored =
        StoredPool::read(&engine.azure, id).await?.filter(|stored| stored.scale_set.summary().may_be_finished());
    let StoredPool { mut pool, user_data, scale_set } =
        stored.ok_or_else(|| explain::not_importable(NodePoolConfig::NAME, id))?;
    pool.config.machine.image_version = user_data.image_version.into();
    pool.owner_id = scale_set.summary().owner.into();
    (pool.outputs.id, pool.outputs.scale_set_id) =
        (parsed::<ScaleSetId>(scale_set_in(id, Slot::First))?.into(), parsed::<ScaleSetId>(&scale_set.id)?.into());
    Ok(pool)
}

async fn revision(Engine { azure, .. }: &Engine, pool: &NodePool, image_version: &str) -> Result<String> {
    Ok(AgentModel::new(pool, azure.cloud().await?, azure.caller().await?.tenant_id, image_version).revision())
}
