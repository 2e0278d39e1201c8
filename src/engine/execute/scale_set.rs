//! Writes a scale set's model and marks. No VM that exists changes by either.
//!
//! Whoever writes the model also writes its run's id beside it, and only that run may mark the scale set as converged.

use azure::ResourceId;
use lifecycle::{Convergence, OpenChange, Rke2Version};

use super::lease::Lease;
use super::nodes;
use crate::engine::observe::Fleet;
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{Edit, Resource, ScaleSet, ScaleSetSpec, ScaleSets, Scope, autoscaler, tags};
use crate::spec::NodePool;
use crate::stored::change;

/// Writes the servers' model, with the version that they are `running`, unless the lease is lost. The lease and the model
/// are on two resources, so the write holds only if nobody has written the model since the lease was read.
pub async fn write_servers(
    lease: &Lease<'_>,
    model: &ScaleSetSpec<'_>,
    running: Option<Rke2Version>,
    change: &OpenChange,
) -> Result<()> {
    let (run, running) = (lease.run.id.as_str(), running.map(|version| version.to_string()));
    loop {
        let found = Resource::read(&lease.scope.azure, &model.id).await?;
        lease.read().await?;
        let writers = [found.as_ref().and_then(|found| found.tag(tags::RUN)), Some(run)];
        let sign = |scale_set: &mut Resource| {
            if !writers.contains(&scale_set.tag(tags::RUN)) {
                return Err(Error::Superseded(model.id.name().to_owned()));
            }
            scale_set.set_tag(tags::RUN, Some(run));
            scale_set.set_tag(tags::CHANGE, Some(&change::encode(change)));
            scale_set.set_tag(tags::FINISHED, running.as_deref());
            Ok(())
        };
        match write(lease.scope, model, found.is_some(), &sign).await {
            Err(Error::Superseded(_)) => {}
            written => return written,
        }
    }
}

/// Writes a pool's model. A pool has no other resource, so this also takes its lease.
pub async fn write_agents(
    run: &Run<'_>,
    scope: &Scope,
    (prior, pool): (Option<&NodePool>, &NodePool),
    model: &ScaleSetSpec<'_>,
    exists: bool,
    change: &OpenChange,
) -> Result<()> {
    let claim = |scale_set: &mut Resource| {
        scale_set.set_tag(tags::OWNER, pool.owner_id.known().map(String::as_str));
        scale_set.set_tag(tags::RUN, Some(&run.id));
        scale_set.set_tag(tags::CHANGE, Some(&change::encode(change)));
        // If its tags were wiped, it must not pass for what a create has left, which a cluster's destroy deletes.
        if let Some(prior) = prior.filter(|it| exists && it.is_finished() && scale_set.tag(tags::FINISHED).is_none()) {
            scale_set.set_tag(tags::FINISHED, Some(&prior.version().to_string()));
        }
        autoscaler::write(pool, scale_set);
        Ok(())
    };
    write(scope, model, exists, &claim).await
}

async fn write(scope: &Scope, model: &ScaleSetSpec<'_>, exists: bool, edit: &Edit<'_>) -> Result<()> {
    match scope.ensure_with(model, edit).await {
        // Azure reports a broken VM as the failure of any write to its scale set. The planner deals with that VM.
        Err(error) if error.is_lasting_failure() => {
            let found = ScaleSet::read(&scope.azure, &model.id).await?;
            let is_stored = found.as_ref().map_or(Ok(None), ScaleSet::user_data)? == Some(&model.user_data);
            let is_done = is_stored && (exists || nodes::runs(&scope.azure, &model.id, model.first_size).await?);
            if is_done { Ok(()) } else { Err(error) }
        }
        written => written.map(drop),
    }
}

/// Reads the scale set, and fails unless this run was the last to write its model.
pub async fn check_lease(run: &Run<'_>, id: &ResourceId) -> Result<ScaleSet> {
    let found = ScaleSet::read(&run.engine.azure, id).await?;
    let found = found.filter(|found| found.resource.tag(tags::RUN) == Some(&run.id));
    found.ok_or_else(|| Error::Superseded(id.name().to_owned()))
}

pub async fn mark_converged(run: &Run<'_>, id: &ResourceId, convergence: &Convergence) -> Result<()> {
    check_lease(run, id).await?.mark_converged(&run.engine.azure, convergence).await
}

/// Has the run count as running through a step of so many `seconds`. Only `status` asks, so a failure ends nothing.
pub async fn renew(run: &Run<'_>, fleet: &Fleet, seconds: u64) {
    if let Some(renewed) = fleet.change().and_then(|change| change.renewed(run.engine.clock.now(), seconds)) {
        edit_change(run, &fleet.id, |_| renewed).await;
    }
}

/// Records that the run has ended before its change has.
pub async fn abandon(run: &Run<'_>, id: &ResourceId) {
    if let Ok(sets) = ScaleSets::read(&run.engine.azure, id).await {
        edit_change(run, &sets.id, |change| change.abandoned()).await;
    }
}

async fn edit_change(run: &Run<'_>, id: &ResourceId, edit: impl FnOnce(OpenChange) -> OpenChange) {
    let write = async {
        let found = check_lease(run, id).await?;
        let Some(change) = found.summary().change else { return Ok(()) };
        found.set_change(&run.engine.azure, &edit(change)).await
    };
    write.await.unwrap_or_else(|error| tracing::debug!("could not mark the change of {}: {error}", id.name()));
}

/// Has the next plan show an update of the scale set.
pub async fn reopen(run: &Run<'_>, id: &ResourceId) -> Result<()> {
    let Some(found) = ScaleSets::read(&run.engine.azure, id).await?.current else { return Ok(()) };
    found.reopen(&run.engine.azure).await
}
