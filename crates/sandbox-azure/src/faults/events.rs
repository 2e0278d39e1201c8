//! Faults that happen once. `fault clear` undoes only a hang.

use anyhow::ensure;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::clock::{self, Millis};
use crate::compute::{power, scale_in};
use crate::seam::Caller;
use crate::state::world::World;
use crate::storage::lifecycle;

/// Evicts the Spot VM with this name, or any one.
pub fn evict(world: &mut World, name: Option<&str>) -> anyhow::Result<()> {
    let named = world
        .machines
        .iter()
        .filter(|(_, machine)| name.is_none_or(|name| name.eq_ignore_ascii_case(&machine.vm.computer_name)));
    let candidates: Vec<_> = named.map(|(vm, _)| vm.clone()).collect();
    ensure!(candidates.iter().any(|vm| scale_in::evict(world, vm, Caller::Other)), "no such Spot VM is running");
    Ok(())
}

/// Hangs the running VM with this name.
pub fn hang(world: &mut World, name: &str) -> anyhow::Result<()> {
    let named = world.machines.iter().filter(|(_, machine)| name.eq_ignore_ascii_case(&machine.vm.computer_name));
    let candidates: Vec<_> = named.map(|(vm, _)| vm.clone()).collect();
    ensure!(candidates.iter().any(|vm| power::hang(world, vm)), "no VM named {name} is running");
    Ok(())
}

/// Moves the times that Azure keeps into the past.
pub fn age(world: &mut World, by: Millis) {
    for entry in world.store.all_mut() {
        backdate(&mut entry.body["properties"], by);
        if let Some(versions) = entry.hidden.get_mut("versions") {
            backdate(versions, by);
        }
    }
    for guest in world.machines.values_mut().map(|machine| &mut machine.guest) {
        guest.health.iter_mut().for_each(|monitor| monitor.backdate(by));
        guest.hung = guest.hung.map(|since| since - by);
    }
    world.faults.deprecation.iter_mut().for_each(|deprecation| deprecation.at -= by);
    world.deleted_vaults.values_mut().for_each(|vault| vault.deleted -= by);
    for blob in world.contents.containers.values_mut().flat_map(|container| container.blobs.values_mut()) {
        (blob.created, blob.modified) = (blob.created - by, blob.modified - by);
    }
    lifecycle::run(world);
}

fn backdate(value: &mut Value, by: Millis) {
    value.as_array_mut().into_iter().flatten().for_each(|item| backdate(item, by));
    for (key, member) in value.as_object_mut().into_iter().flatten() {
        let date = member.as_str().and_then(|date| OffsetDateTime::parse(date, &Rfc3339).ok());
        match (key.as_str(), date, member.as_i64()) {
            ("timeCreated" | "creationTime" | "creationDate" | "createdOn" | "updatedOn", Some(date), _) => {
                *member = clock::timestamp(clock::millis(date) - by).into();
            }
            ("created" | "updated" | "exp" | "nbf", _, Some(seconds)) => *member = (seconds - by / 1000).into(),
            _ => backdate(member, by),
        }
    }
}
