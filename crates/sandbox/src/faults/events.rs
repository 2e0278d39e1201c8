//! Faults that happen once, and that `fault clear` cannot undo.

use std::collections::BTreeSet;

use anyhow::Context;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::arm::removal;
use crate::compute::instances::INSTANCES;
use crate::compute::power::{self, Power};
use crate::compute::{fleet, scale_sets};
use crate::json::is;
use crate::machine::{Caller, Vm, VmId};
use crate::world::{self, Millis, World};

fn running(world: &World) -> impl Iterator<Item = (&Vm, &Value)> {
    let vms = world.machines.values().map(|machine| &machine.vm).filter(|vm| vm.running);
    vms.map(|vm| (vm, &world.store.body(&vm.scale_set_id)["properties"]))
}

/// Evicts the Spot VM with this name, or any one.
pub fn evict(world: &mut World, name: Option<&str>) -> anyhow::Result<()> {
    let (vm, profile) = running(world)
        .map(|(vm, set)| (vm.clone(), &set["virtualMachineProfile"]))
        .find(|(vm, profile)| {
            is(&profile["priority"], "Spot") && name.is_none_or(|name| name.eq_ignore_ascii_case(&vm.computer_name))
        })
        .context("no such Spot VM is running")?;
    match is(&profile["evictionPolicy"], "Delete") {
        true => drop(removal::begin(world, &INSTANCES, &vm.id, Caller::Other)),
        false => power::stop(world, &vm.vm_id, Power::Deallocated, Caller::Other),
    }
    Ok(())
}

/// Replaces each running VM that is not healthy, in the scale sets that ask for automatic repairs.
pub fn repair(world: &mut World, healthy: &BTreeSet<VmId>) {
    let broken = running(world)
        .filter(|(vm, set)| set["automaticRepairsPolicy"]["enabled"] == true && !healthy.contains(&vm.vm_id));
    for vm in broken.map(|(vm, _)| vm.clone()).collect::<Vec<_>>() {
        let capacity = scale_sets::capacity(world.store.body(&vm.scale_set_id));
        removal::begin(world, &INSTANCES, &vm.id, Caller::Other);
        fleet::grow(world, &vm.scale_set_id, 1, Caller::Other);
        fleet::set_capacity(world, &vm.scale_set_id, capacity);
    }
}

/// Moves the times that Azure keeps into the past.
pub fn age(world: &mut World, by: Millis) {
    for entry in world.store.all_mut() {
        backdate(&mut entry.body["properties"], by);
        if let Some(versions) = entry.hidden.get_mut("versions") {
            backdate(versions, by);
        }
    }
    world.deleted_vaults.values_mut().for_each(|vault| vault.deleted -= by);
    for blob in world.contents.containers.values_mut().flat_map(|container| container.blobs.values_mut()) {
        (blob.created, blob.modified) = (blob.created - by, blob.modified - by);
    }
}

fn backdate(value: &mut Value, by: Millis) {
    value.as_array_mut().into_iter().flatten().for_each(|item| backdate(item, by));
    for (key, member) in value.as_object_mut().into_iter().flatten() {
        let date = member.as_str().and_then(|date| OffsetDateTime::parse(date, &Rfc3339).ok());
        match (key.as_str(), date, member.as_i64()) {
            ("timeCreated" | "creationTime" | "createdOn" | "updatedOn", Some(date), _) => {
                *member = world::timestamp(world::millis(date) - by).into();
            }
            ("created" | "updated" | "exp" | "nbf", _, Some(seconds)) => *member = (seconds - by / 1000).into(),
            _ => backdate(member, by),
        }
    }
}
