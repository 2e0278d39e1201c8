//! What is done alike to servers and to agents: Azure's actions on their VMs, and the requests about their Nodes.

use azure::{Azure, ResourceId};
use lifecycle::{Node, Power};

use crate::engine::observe::{Fleet, Listing};
use crate::error::{Error, Result};
use crate::infra::interfaces::{self, Attachments};
use crate::infra::{Instance, ScaleSet, all, fan_out, instances, merge_again, suffix_of};
use crate::node::protocol::{Group, Request};

/// Every command to a VM moves its scale set's ETag, so the write rests on a new reading. That must show the capacity
/// and the model that the decision was made on.
pub async fn add(fleet: &Fleet, count: usize) -> Result<()> {
    let (Fleet { azure, id, .. }, seen) = (fleet, fleet.check_model()?);
    let grow = merge_again(|| async {
        let found = ScaleSet::read(azure, id).await?.filter(|found| found.is_like(seen));
        found.ok_or_else(|| Error::Resized(id.name().to_owned()))?.grow(azure, count).await
    });
    match grow.await {
        Err(error)
            if error.is_lasting_failure()
                && runs(azure, id, running(fleet.instances.iter().filter(|vm| vm.is_in(id))) + count).await? =>
        {
            tracing::warn!("{error}")
        }
        grown => grown?,
    }
    Ok(())
}

/// Whether so many VMs of the scale set run. They can, though the operation that made them has failed.
pub async fn runs(azure: &Azure, id: &ResourceId, count: usize) -> Result<bool> {
    Ok(running(instances::list(azure, id).await?.iter()) >= count)
}

fn running<'a>(vms: impl Iterator<Item = &'a Instance>) -> usize {
    vms.filter(|vm| matches!(vm.power, Power::Running | Power::Changing)).count()
}

/// A VM that Azure cannot start is no error: it is observed as failed from then on.
pub async fn start(fleet: &Fleet, names: &[String]) -> Result<()> {
    match instances::act(&fleet.azure, "start", &fleet.named(names)).await {
        Err(error) if error.is_lasting_failure() => tracing::warn!("{error}"),
        started => started?,
    }
    Ok(())
}

/// A VM that does not take the reporter works all the same, and its health stays unknown to a plan.
pub async fn install_reporter(fleet: &Fleet, names: &[String]) -> Result<()> {
    match instances::act(&fleet.azure, "manualupgrade", &fleet.named(names)).await {
        Err(Error::Azure(error)) if !error.is_transient() => {
            tracing::warn!("no health reporter was installed: {error}")
        }
        installed => installed?,
    }
    Ok(())
}

/// Gives each VM back those of the `wanted` attachments that were taken from it.
pub async fn reconnect(fleet: &Fleet, wanted: &Attachments) -> Result<()> {
    let listings = all(Vec::from_iter(fleet.ids().map(|id| Listing::read(&fleet.azure, id)))).await?;
    let detached = listings.iter().flat_map(|listing| listing.detached(wanted)).filter(|(vm, _)| !vm.is_hung);
    let joins = Vec::from_iter(detached.map(|(vm, interface)| async move {
        match merge_again(|| interfaces::attach(&fleet.azure, &vm.id, interface, wanted)).await {
            // A broken VM fails any write, and must not keep the apply from replacing it.
            Err(error) if error.is_lasting_failure() => tracing::warn!("{error}"),
            joined => joined?,
        }
        Ok(())
    }));
    fan_out(joins).await.map(drop)
}

/// Deletes VMs, and has `remove` delete their Nodes. That begins as soon as Azure has taken the deletion on, if each Node
/// `is_settled`. Another's kubelet may be about to register, and would leave a Node behind.
pub async fn delete(
    fleet: &Fleet,
    names: &[String],
    is_settled: fn(Node) -> bool,
    remove: impl Future<Output = Result<()>>,
) -> Result<()> {
    let operations = instances::start(&fleet.azure, "delete", &fleet.named(names)).await?;
    let deleted = all(operations.into_iter().map(|operation| async { Ok(operation.wait().await?) }));
    let mut going = fleet.vms.iter().filter(|vm| names.contains(&vm.name));
    if going.all(|vm| vm.node.is_some_and(is_settled)) {
        let (deleted, removed) = futures::join!(deleted, remove);
        return deleted.and(removed);
    }
    deleted.await?;
    remove.await
}

pub fn drain(fleet: &Fleet, names: &[String], timeout: u64, force: bool) -> Request {
    Request::Drain { prefix: fleet.wanted.prefix.clone(), nodes: suffixes(names), timeout, force }
}

pub fn mark(fleet: &Fleet, shield: bool, release: &[String]) -> Request {
    let Group { prefix, labels, taints, .. } = fleet.wanted.clone();
    Request::Mark { prefix, labels, taints, shield, release: suffixes(release) }
}

pub fn remove(fleet: &Fleet, names: &[String]) -> Request {
    Request::RemoveNodes { prefix: fleet.wanted.prefix.clone(), nodes: suffixes(names) }
}

fn suffixes(names: &[String]) -> Vec<String> {
    names.iter().map(|name| suffix_of(name).to_owned()).collect()
}
