//! The POSTs that act on one instance, or on several of a scale set.

use super::instances::INSTANCES;
use super::model::PROFILE;
use super::scale_sets::SCALE_SETS;
use super::{concurrency, fleet, images, power, scale_in};
use crate::arm::kind::{Endpoint, endpoint};
use crate::arm::{mishaps, operations, removal, versions, view, write};
use crate::json::{items, text};
use crate::route::Request;
use crate::seam::VmId;
use crate::state::instance::{self, Power};
use crate::state::world::{Step, World};
use crate::wire::{Answer, Reply, refuse};
use crate::{id, timings};

/// An endpoint for each verb, given what precedes it in the path and in the permission.
macro_rules! actions {
    ($($path:literal, $kind:literal: $($verb:literal)+;)+) => {
        &[$($(endpoint(
            ("POST", concat!("Microsoft.Compute/virtualMachineScaleSets/*/", $path, $verb)),
            versions::SCALE_SETS,
            concat!("Microsoft.Compute/virtualMachineScaleSets/", $kind, $verb, "/action"),
            act,
        )),+),+]
    };
}

pub const ENDPOINTS: &[Endpoint] = actions! {
    "", "": "delete" "start" "deallocate" "powerOff" "restart" "reimage" "reimageAll" "manualUpgrade";
    "virtualMachines/*/", "virtualMachines/": "simulateEviction";
    "virtualMachines/*/", "virtualMachines/": "start" "deallocate" "powerOff" "restart" "reimage" "reimageAll";
};

fn targets(world: &World, request: &Request, verb: &str) -> Answer<Vec<VmId>> {
    let Request { call, route, .. } = request;
    let is_instance = route.names.len() > 1;
    let kind = if is_instance { &INSTANCES } else { &SCALE_SETS };
    let entry = view::require(world, kind, &route.id)?;
    write::check_idle(kind, entry)?;
    let named = items(&call.body["instanceIds"]);
    if is_instance {
        return Ok(vec![instance::vm_id(&entry.body)]);
    } else if named.is_empty() && ["delete", "manualupgrade"].contains(&verb) {
        refuse!(400, "InvalidParameter", "Required parameter 'instanceIds' is missing (null).");
    } else if named.is_empty() || named == ["*"] {
        return Ok(fleet::members(world, &route.id));
    }
    let find = |id| match world.store.get(&format!("{}/virtualMachines/{}", route.id, text(id))) {
        Some(instance) if !instance.is_deleting() => Ok(instance::vm_id(&instance.body)),
        _ => Err(concurrency::not_active(text(id))),
    };
    named.iter().map(find).collect()
}

fn act(world: &mut World, request: &Request) -> Answer {
    let (verb, cause) = (request.route.tail.as_deref().unwrap_or_default(), request.call.caller);
    let timing = if verb == "delete" { timings::COMPUTE_DELETE } else { timings::POWER_CHANGE };
    let (vms, mut failure) = (targets(world, request, verb)?, None);
    if verb == "simulateeviction" {
        return match vms.iter().all(|vm| scale_in::evict(world, vm, cause)) {
            true => Ok(Reply::empty(204)),
            false => refuse!(409, "OperationNotAllowed", "Only a running Spot VM can be evicted."),
        };
    }
    if verb.starts_with("reimage") {
        let profile = &world.store.body(id::top(&request.route.id))["properties"][PROFILE];
        let image = images::resolve(world, &profile["storageProfile"]["imageReference"])?;
        image.check_current(world).map_err(images::refusal)?;
    }
    let mut mishap = mishaps::draw(world, request, &request.route.id, timing);
    if let Some(mishap) = mishap.take_if(|mishap| !mishap.is_carried_out) {
        let operation = mishap.forestall(world, &request.route.id, timing);
        return Ok(operations::link(world, request, Reply::empty(202), &operation, timing));
    }
    // The others hand the VMs' agents work, and wait for it.
    let provisions = !["delete", "deallocate", "poweroff"].contains(&verb);
    let awaited = |vms: &[VmId]| if provisions { vms.to_vec() } else { Vec::new() };
    for vm in vms.iter().cloned() {
        let id = world.machines[&vm].vm.id.clone();
        let Some(entry) = world.store.get_mut(&id).filter(|entry| !entry.is_deleting()) else { continue };
        entry.body["properties"]["provisioningState"] = "Updating".into();
        let mut own = None;
        match verb {
            "delete" => {
                removal::begin(world, &INSTANCES, &id, cause);
                continue;
            }
            "start" => own = power::start(world, &vm, cause),
            "deallocate" => power::stop(world, &vm, Power::Deallocated, cause),
            "poweroff" => power::stop(world, &vm, Power::Stopped, cause),
            "restart" => power::restart(world, &vm, cause),
            "manualupgrade" => fleet::upgrade(world, &vm, cause),
            "reimageall" => {
                super::data_disks::wipe(world, &vm);
                power::reimage(world, &vm, cause);
            }
            _ => power::reimage(world, &vm, cause),
        }
        failure = own.clone().or(failure);
        let operation = operations::begin(world, &id, timing);
        world.after(timing.takes, Step::Provision { operation, failure: own, vms: awaited(&[vm]) });
    }
    if let Some(entry) = world.store.get_mut(&request.route.id) {
        entry.body["properties"]["provisioningState"] = "Updating".into();
    }
    let operation = operations::begin(world, &request.route.id, timing);
    mishap.into_iter().for_each(|mishap| mishap.spoil(world, &operation));
    world.after(timing.takes, Step::Provision { operation: operation.clone(), failure, vms: awaited(&vms) });
    Ok(operations::link(world, request, Reply::empty(202), &operation, timing))
}
