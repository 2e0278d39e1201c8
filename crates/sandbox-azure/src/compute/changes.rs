//! What cannot change in a scale set that exists, or not while it has VMs.

use serde_json::Value;

use super::hardware;
use super::model::PROFILE;
use crate::id;
use crate::json::{is, items, text};
use crate::state::instance::Power;
use crate::state::profile;
use crate::state::world::World;
use crate::wire::{Answer, refuse};

/// Within the scale set, within its VM profile, and within each data disk that stays.
const FIXED: [&str; 7] = [
    "/plan/publisher",
    "/plan/product",
    "/plan/name",
    "/properties/orchestrationMode",
    "/properties/platformFaultDomainCount",
    "/properties/zoneBalance",
    "/properties/hostGroup/id",
];
const FIXED_IN_PROFILE: [&str; 14] = [
    "/priority",
    "/evictionPolicy",
    "/osProfile/computerNamePrefix",
    "/osProfile/adminUsername",
    "/osProfile/allowExtensionOperations",
    "/osProfile/linuxConfiguration/provisionVMAgent",
    "/storageProfile/imageReference/publisher",
    "/storageProfile/osDisk/osType",
    "/storageProfile/osDisk/createOption",
    "/storageProfile/osDisk/diffDiskSettings/option",
    "/storageProfile/osDisk/diffDiskSettings/placement",
    "/storageProfile/osDisk/managedDisk/storageAccountType",
    "/storageProfile/osDisk/managedDisk/diskEncryptionSet/id",
    "/networkProfile/networkInterfaceConfigurations/0/name",
];
const FIXED_IN_DATA_DISK: [&str; 2] = ["/managedDisk/storageAccountType", "/managedDisk/diskEncryptionSet/id"];

/// What decides the hosts that a VM can have.
const PLACEMENT: [&str; 3] = [
    "/properties/proximityPlacementGroup/id",
    "/properties/additionalCapabilities/ultraSSDEnabled",
    "/properties/virtualMachineProfile/capacityReservation/capacityReservationGroup/id",
];

pub fn check(world: &World, old: &Value, new: &Value) -> Answer<()> {
    let [before, after] = [old, new].map(|set| &set["properties"][PROFILE]);
    let has_allocated_vms = || {
        let mut vms = world.machines.values().filter(|machine| is(&old["id"], &machine.vm.scale_set_id));
        vms.any(|machine| machine.power != Power::Deallocated)
    };
    let repairs = |set: &Value| {
        let policy = &set["properties"]["automaticRepairsPolicy"];
        (policy["enabled"] == true).then(|| policy["repairAction"].as_str().unwrap_or("Replace").to_ascii_lowercase())
    };
    let price = |profile: &Value| profile["billingProfile"]["maxPrice"].as_f64();
    let reason = if image_type(before) != image_type(after) {
        "The Image type for a Virtual Machine Scale Set may not be changed."
    } else if let Some(path) = fixed(old, new) {
        refuse!(409, "PropertyChangeNotAllowed", "Changing property '{}' is not allowed.", path.replace('/', "."));
    } else if !hardware::is_trusted(before) && hardware::is_trusted(after) && !data_disks(before).is_empty() {
        "Trusted Launch can be enabled on a scale set with data disks only by a rolling upgrade with max surge."
    } else if !hardware::controller(before).eq_ignore_ascii_case(hardware::controller(after)) && has_allocated_vms() {
        "The VMs in the scale set must be deallocated before its disk controller type is changed."
    } else if differing(&PLACEMENT, old, new).is_some() && has_allocated_vms() {
        "The VMs in the scale set must be deallocated before their placement is changed."
    } else if subnet(before) != subnet(after) && has_allocated_vms() {
        "The VMs in the scale set must be deallocated before its subnet is changed."
    } else if price(before) != price(after) && has_allocated_vms() {
        "Max price change is not allowed."
    } else if repairs(old).zip(repairs(new)).is_some_and(|(old, new)| old != new) {
        "Automatic repairs must be disabled before their action is changed."
    } else {
        return Ok(());
    };
    refuse!(409, "OperationNotAllowed", "{reason}")
}

/// The first fixed property that differs.
fn fixed(old: &Value, new: &Value) -> Option<&'static str> {
    let [before, after] = [old, new].map(|set| &set["properties"][PROFILE]);
    let in_data_disks = || {
        data_disks(before).iter().find_map(|disk| {
            differing(&FIXED_IN_DATA_DISK, disk, data_disks(after).iter().find(|other| other["lun"] == disk["lun"])?)
        })
    };
    let network = |profile: &Value| id::parent(&subnet(profile)).to_owned();
    let is_single = |set: &Value| set["properties"]["singlePlacementGroup"] == true;
    differing(&FIXED, old, new)
        .or_else(|| differing(&FIXED_IN_PROFILE, before, after))
        .or_else(in_data_disks)
        .or(items(&old["zones"]).iter().any(|zone| !items(&new["zones"]).contains(zone)).then_some("zones"))
        .or((!is_single(old) && is_single(new)).then_some("singlePlacementGroup"))
        .or((network(before) != network(after)).then_some("subnet"))
}

/// Letter case does not count, and what is absent equals `false` and the priority `Regular`.
fn differing(paths: &[&'static str], old: &Value, new: &Value) -> Option<&'static str> {
    let read = |within: &Value, path: &str| {
        let value = within.pointer(path).filter(|value| **value != false && !is(value, "Regular"));
        value.map(|value| value.to_string().to_ascii_lowercase())
    };
    let path = paths.iter().find(|path| read(old, path) != read(new, path))?;
    Some(path.trim_start_matches("/properties").trim_start_matches("/storageProfile").trim_start_matches('/'))
}

fn subnet(profile: &Value) -> String {
    let (_, configuration) = profile::primary(&profile["networkProfile"]);
    text(&configuration["properties"]["subnet"]["id"]).to_ascii_lowercase()
}

fn data_disks(profile: &Value) -> &[Value] {
    items(&profile["storageProfile"]["dataDisks"])
}

/// Whether it is a platform image, a managed image, or one in a gallery.
fn image_type(profile: &Value) -> &'static str {
    let reference = &profile["storageProfile"]["imageReference"];
    match reference["id"].as_str() {
        Some(id) if id::segment(id, "galleries").is_none() => "managed",
        None if ["sharedGalleryImageId", "communityGalleryImageId"].iter().all(|key| reference[key].is_null()) => {
            "platform"
        }
        _ => "gallery",
    }
}
