//! The VMs of a scale set: how they come from its model, follow it, and go.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::images::{self, Resolved};
use super::model::{PROFILE, intern};
use super::{agent, data_disks, fips, power, sizes};
use crate::json::{at, is, items, items_mut, take, text};
use crate::seam::{Caller, Vm, VmId};
use crate::state::guest::Guest;
use crate::state::instance::{Machine, Power, vm_id};
use crate::state::operation::Failure;
use crate::state::profile;
use crate::state::store::{Entry, INTERNET};
use crate::state::world::World;
use crate::{network, types};

/// The VMs of a scale set that are not being deleted.
pub fn members(world: &World, set: &str) -> Vec<VmId> {
    world
        .store
        .list(types::INSTANCE, set)
        .filter(|entry| !entry.is_deleting())
        .map(|entry| vm_id(&entry.body))
        .collect()
}

/// How many VMs each zone of a scale set has.
fn spread(world: &World, set: &Entry) -> Vec<(String, usize)> {
    let members = members(world, set.id());
    let count = |zone: &str| members.iter().filter(|vm| world.machines[vm].vm.zone.as_deref() == Some(zone)).count();
    items(&set.body["zones"]).iter().map(|zone| (text(zone).to_owned(), count(text(zone)))).collect()
}

/// Adds instances, each in a zone that has the fewest. It returns the failure of any that could not be made.
pub fn grow(world: &mut World, set: &str, count: usize, cause: Caller) -> Option<Failure> {
    let set = world.store.get(set).filter(|_| count > 0)?.clone();
    let profile = &set.properties()[PROFILE];
    let image = images::resolve(world, &profile["storageProfile"]["imageReference"]).ok()?;
    if let Err(failure) = image.check_current(world) {
        return Some(failure);
    }
    let configuration = &profile::primary(&profile["networkProfile"]).1["properties"];
    let subnet = text(&configuration["subnet"]["id"]);
    let addresses: Vec<_> = network::free_addresses(world, subnet).take(count).collect();
    let public_count = if configuration["publicIPAddressConfiguration"].is_object() { count } else { 0 };
    let mut public: Vec<_> = network::free_public_addresses(world).take(public_count).collect();
    let (mut zones, mut failure) = (spread(world, &set), None);
    for address in addresses {
        world.rng().shuffle(&mut zones);
        let zone = zones.iter_mut().min_by_key(|(_, count)| *count).map(|(zone, count)| {
            *count += 1;
            zone.clone()
        });
        let vm = describe_new(world, &set, &image, (subnet, address), zone);
        let leases =
            [(network::lease_key(subnet), address)].into_iter().chain(public.pop().map(|own| (INTERNET.into(), own)));
        let mut entry = Entry { body: skeleton(world, &set, &vm), leases: leases.collect(), ..Entry::default() };
        let mut machine = Machine {
            vm,
            power: Power::Deallocated,
            has_booted: false,
            model: 0,
            disk_data: 0,
            model_data: 0,
            user_data: 0,
            guest: Guest::default(),
        };
        apply_model(world, &set, &image, &mut entry.body, &mut machine);
        machine.disk_data = machine.model_data;
        let id = machine.vm.vm_id.clone();
        world.store.put(entry);
        world.machines.insert(id.clone(), machine);
        failure = power::create(world, &id, cause).or(failure);
    }
    let size = members(world, set.id()).len();
    world.growth.entry(set.id().to_ascii_lowercase()).or_default().push(size);
    failure
}

fn describe_new(
    world: &mut World,
    set: &Entry,
    image: &Resolved,
    (subnet, address): (&str, Ipv4Addr),
    zone: Option<String>,
) -> Vm {
    let instance_id = next_instance_id(world, set.id());
    let digits: String =
        (0..6).rev().filter_map(|place| char::from_digit((instance_id / 36_u64.pow(place) % 36) as u32, 36)).collect();
    let os = &set.properties()[PROFILE]["osProfile"];
    Vm {
        vm_id: VmId(world.guid()),
        id: format!("{}/virtualMachines/{instance_id}", set.id()),
        scale_set_id: set.id().into(),
        instance_id,
        computer_name: format!("{}{}", text(&os["computerNamePrefix"]), digits.to_ascii_uppercase()),
        address,
        subnet_id: subnet.into(),
        location: text(&set.body["location"]).into(),
        zone,
        image: image.image.clone(),
        size: String::new(),
        architecture: image.architecture,
        admin_username: text(&os["adminUsername"]).into(),
        identities: Vec::new(),
        custom_data: String::new(),
        data_disks: Vec::new(),
        nvme: false,
        running: false,
    }
}

/// Ids rise with gaps, unless `instance-ids` offers one that is free.
fn next_instance_id(world: &mut World, set: &str) -> u64 {
    let gap = world.rng().u64(0..3);
    let fleet = world.fleets.entry(set.to_ascii_lowercase()).or_default();
    let mut offered = world.faults.instance_ids.iter().copied();
    let id = offered
        .find(|id| world.store.get(&format!("{set}/virtualMachines/{id}")).is_none())
        .unwrap_or(fleet.next_instance + gap);
    fleet.next_instance = fleet.next_instance.max(id + 1);
    id
}

/// The part of an instance that no model changes.
fn skeleton(world: &World, set: &Entry, vm: &Vm) -> Value {
    let mut os = set.properties()[PROFILE]["osProfile"].clone();
    take(&mut os, "computerNamePrefix");
    os["computerName"] = vm.computer_name.as_str().into();
    let mut body = json!({
        "id": vm.id,
        "name": format!("{}_{}", text(&set.body["name"]), vm.instance_id),
        "type": types::INSTANCE,
        "location": vm.location,
        "instanceId": vm.instance_id.to_string(),
        "etag": "\"1\"",
        "properties": {
            "vmId": vm.vm_id,
            "provisioningState": "Creating",
            "modelDefinitionApplied": "VirtualMachineScaleSet",
            "osProfile": os,
            "timeCreated": world.timestamp(),
        },
    });
    if let Some(zone) = &vm.zone {
        body["zones"] = json!([zone]);
    }
    body
}

/// Disks that were attached to the instance itself stay.
fn apply_model(world: &mut World, set: &Entry, image: &Resolved, body: &mut Value, machine: &mut Machine) {
    let (profile, size) = (&set.properties()[PROFILE], text(&set.body["sku"]["name"]));
    let mut storage = profile["storageProfile"].clone();
    if let Some(version) = &image.version {
        storage["imageReference"]["exactVersion"] = version.as_str().into();
    }
    data_disks::name(world, body, items_mut(&mut storage["dataDisks"]));
    let attached = items(&body["properties"]["storageProfile"]["dataDisks"]).iter();
    items_mut(&mut storage["dataDisks"]).extend(attached.filter(|disk| disk["createOption"] == "Attach").cloned());
    body["sku"] = json!({ "name": size, "tier": "Standard" });
    body["properties"]["storageProfile"] = storage;
    *at(body, "properties/hardwareProfile/vmSize") = size.into();
    body["properties"][profile::PROFILE] =
        json!({ "networkInterfaceConfigurations": profile["networkProfile"]["networkInterfaceConfigurations"] });
    machine.vm.size = sizes::find(size).map_or(size, |size| &size.name).into();
    (machine.vm.image, machine.vm.architecture) = (image.image.clone(), image.architecture);
    machine.model = set.hidden["model"].as_u64().unwrap_or_default();
    [machine.model_data, machine.user_data] =
        ["customData", "userData"].map(|key| intern(world, set.id(), text(&set.hidden[key])));
    machine.guest.opts_in_to_fips = fips::opts_in(&set.body);
    agent::assign(world, set, machine);
}

/// Brings an instance to the latest model. Another image reference wipes its disk, and another size restarts it.
///
/// The version `latest` is looked up when a disk is made, so a newer image under the same reference changes nothing.
pub fn upgrade(world: &mut World, vm: &VmId, cause: Caller) {
    let Some(old) = world.machines.get(vm).map(|machine| machine.vm.clone()) else { return };
    let (Some(set), Some(mut entry)) = (world.store.get(&old.scale_set_id).cloned(), world.store.get(&old.id).cloned())
    else {
        return;
    };
    let reference = &set.properties()[PROFILE]["storageProfile"]["imageReference"];
    let Ok(mut image) = images::resolve(world, reference) else { return };
    let own = &entry.properties()["storageProfile"]["imageReference"];
    if ["id", "publisher", "offer", "sku", "version"].iter().all(|key| is(&own[key], text(&reference[key]))) {
        (image.image, image.version) = (old.image.clone(), own["exactVersion"].as_str().map(Into::into));
    }
    let Some(mut machine) = world.machines.remove(vm) else { return };
    apply_model(world, &set, &image, &mut entry.body, &mut machine);
    let (is_wiped, is_resized) = (machine.vm.image != old.image, machine.vm.size != old.size);
    world.store.put(entry);
    world.machines.insert(vm.clone(), machine);
    if is_wiped {
        power::reimage(world, vm, cause);
    } else if is_resized {
        power::restart(world, vm, cause);
    }
    agent::enable(world, vm);
}

/// A GET shows it at once, whatever VMs are leaving.
pub fn set_capacity(world: &mut World, set: &str, capacity: usize) {
    world.fleets.entry(set.to_ascii_lowercase()).or_default().leaving.clear();
    if let Some(set) = world.store.get_mut(set) {
        set.body["sku"]["capacity"] = capacity.into();
    }
}

/// Lowers the capacity for a VM that is being deleted. A GET shows that only once the VM is gone.
pub fn discount(world: &mut World, set: &str, vm: VmId) {
    world.fleets.entry(set.to_ascii_lowercase()).or_default().leaving.push(vm);
    if let Some(set) = world.store.get_mut(set) {
        set.body["sku"]["capacity"] = capacity(&set.body).saturating_sub(1).into();
    }
}

pub fn capacity(set: &Value) -> usize {
    set["sku"]["capacity"].as_u64().unwrap_or_default() as usize
}
