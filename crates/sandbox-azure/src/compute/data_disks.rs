//! The empty data disks of a scale set's model, of which each instance has its own.
//!
//! An instance's disk is told by its name. It keeps that through upgrades and a plain reimage, and has a new one when
//! it is blank again.

use serde_json::Value;

use crate::arm::regions;
use crate::json::{is, items, items_mut, text};
use crate::seam::VmId;
use crate::state::world::World;
use crate::wire::{Answer, refuse};

const TYPES: [&str; 7] = [
    "Standard_LRS",
    "StandardSSD_LRS",
    "StandardSSD_ZRS",
    "Premium_LRS",
    "Premium_ZRS",
    "PremiumV2_LRS",
    "UltraSSD_LRS",
];
const LARGEST_GB: u64 = 32_767;
const LARGEST_CACHED_GB: u64 = 4095;

fn of(set: &Value) -> &[Value] {
    items(&set["properties"]["virtualMachineProfile"]["storageProfile"]["dataDisks"])
}

/// The caching of a disk that names none.
pub fn default_caching(disk: &Value) -> &'static str {
    let is_premium = text(&disk["managedDisk"]["storageAccountType"]).starts_with("Premium_");
    if is_premium && disk["diskSizeGB"].as_u64() <= Some(LARGEST_CACHED_GB) { "ReadOnly" } else { "None" }
}

pub fn check(old: &Value, set: &Value) -> Answer<()> {
    let has_zones = !regions::zones(text(&set["location"])).is_empty();
    for disk in of(set).iter().filter(|disk| !of(old).contains(disk)) {
        let (kind, size) = (text(&disk["managedDisk"]["storageAccountType"]), disk["diskSizeGB"].as_u64());
        let is_tunable = matches!(kind, "PremiumV2_LRS" | "UltraSSD_LRS");
        let before = of(old).iter().find(|before| before["lun"] == disk["lun"]);
        let reason = if !is(&disk["createOption"], "Empty") && !is(&disk["createOption"], "FromImage") {
            "createOption must be Empty or FromImage"
        } else if !disk["name"].is_null() {
            "name is not allowed in a scale set's model"
        } else if is(&disk["createOption"], "Empty") && size.is_none_or(|size| !(1..=LARGEST_GB).contains(&size)) {
            "diskSizeGB must be from 1 to 32767"
        } else if before.is_some_and(|before| size < before["diskSizeGB"].as_u64()) {
            "diskSizeGB cannot be reduced"
        } else if !TYPES.contains(&kind) || kind.ends_with("ZRS") && !has_zones {
            "storageAccountType is not offered in this region"
        } else if !["None", "ReadOnly", "ReadWrite"].contains(&text(&disk["caching"])) {
            "caching must be None, ReadOnly or ReadWrite"
        } else if disk["caching"] != "None" && (is_tunable || size > Some(LARGEST_CACHED_GB)) {
            "caching must be None for this type or size"
        } else if is_tunable && has_zones && items(&set["zones"]).is_empty() {
            "storageAccountType needs VMs in an availability zone"
        } else if kind == "UltraSSD_LRS" && set["properties"]["additionalCapabilities"]["ultraSSDEnabled"] != true {
            "storageAccountType needs additionalCapabilities.ultraSSDEnabled"
        } else {
            continue;
        };
        refuse!(400, "InvalidParameter", "For the data disk at LUN {}, {reason}.", disk["lun"]);
    }
    Ok(())
}

fn new_name(world: &mut World, instance: &str, disk: &Value) -> Value {
    format!("{instance}_disk{}_{}", disk["lun"].as_u64().unwrap_or_default() + 2, world.token()).into()
}

/// Names the model's `disks` for an instance, which keeps those that it has at the same LUNs.
pub fn name(world: &mut World, instance: &Value, disks: &mut [Value]) {
    let own = items(&instance["properties"]["storageProfile"]["dataDisks"]);
    for disk in disks {
        let kept = own.iter().find(|own| own["lun"] == disk["lun"] && own["createOption"] != "Attach");
        disk["name"] = kept.map_or_else(|| new_name(world, text(&instance["name"]), disk), |own| own["name"].clone());
    }
}

/// Gives a VM blank disks in place of those that came from its model.
pub fn wipe(world: &mut World, vm: &VmId) {
    let Some(mut entry) = world.machines.get(vm).and_then(|machine| world.store.get(&machine.vm.id)).cloned() else {
        return;
    };
    let instance = text(&entry.body["name"]).to_owned();
    let disks = entry.body.pointer_mut("/properties/storageProfile/dataDisks").into_iter().flat_map(items_mut);
    for disk in disks.filter(|disk| disk["createOption"] != "Attach") {
        disk["name"] = new_name(world, &instance, disk);
    }
    world.store.put(entry);
}
