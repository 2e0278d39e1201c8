//! Uniform scale sets. A write changes the model at once, and instances follow as the upgrade policy says.

use serde_json::{Value, json};

use super::fleet::{self, capacity};
use super::model::{self, PROFILE};
use super::{
    changes, concurrency, data_disks, extension_rules, features, fips, images, instances, power, quotas, repairs,
    scale_in, sizes,
};
use crate::arm::kind::{Draft, Endpoint, Etag, Kind, endpoint};
use crate::arm::{names, removal, versions};
use crate::json::{at, fill, is, items, items_mut, members, take, text};
use crate::network::{self, balancing_rules};
use crate::state::instance::Machine;
use crate::state::profile;
use crate::state::store::Entry;
use crate::state::world::{Step, World};
use crate::wire::{Answer, refuse};
use crate::{id, timings, types};

pub static SCALE_SETS: Kind = Kind {
    name: types::SCALE_SET,
    versions: versions::SCALE_SETS,
    etag: Etag::Counter,
    merges: true,
    pending: ["Creating", "Updating"],
    create: timings::SCALE_OUT,
    update: timings::COMPUTE_UPDATE,
    delete: timings::COMPUTE_DELETE,
    admit,
    stored,
    present,
    deleting: |world, id, cause| {
        for vm in fleet::members(world, id) {
            power::retire(world, &vm, true, cause);
            let instance = world.machines[&vm].vm.id.clone();
            let operation = world.store.get(&instance).and_then(|entry| entry.operation.clone());
            operation.iter().for_each(|operation| concurrency::preempt(world, operation));
            removal::mark(world, &instances::INSTANCES, &instance, cause);
        }
    },
    removing: |world, id| drop(world.fleets.remove(&id.to_ascii_lowercase())),
    ..Kind::PLAIN
};

/// No upgrade here is a rolling one. azurerm asks before it deletes a scale set.
pub const ENDPOINTS: &[Endpoint] = &[endpoint(
    ("GET", "Microsoft.Compute/virtualMachineScaleSets/*/rollingUpgrades/*"),
    versions::SCALE_SETS,
    "Microsoft.Compute/virtualMachineScaleSets/rollingUpgrades/read",
    |_, request| refuse!(404, "NotFound", "There has been no rolling upgrade of {}.", id::top(&request.route.id)),
)];

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    names::check_name(draft.name())?;
    if draft.name().len() > 64 {
        refuse!(400, "InvalidParameter", "The name of the scale set '{}' exceeds 64 characters.", draft.name());
    }
    let before = draft.hidden.clone();
    conceal(draft)?;
    let size = sizes::find(text(&draft.body["sku"]["name"]))?;
    let image = images::resolve(world, &draft.body["properties"][PROFILE]["storageProfile"]["imageReference"])?;
    let is_new = draft.is_new();
    model::complete(&mut draft.body, size, &image, is_new);
    repairs::complete(&mut draft.body);
    fips::check(draft)?;
    if !is_new {
        changes::check(world, &draft.old, &draft.body)?;
    }
    model::check(world, &draft.body, size, &image, draft.hidden["adminPassword"].is_string())?;
    data_disks::check(&draft.old, &draft.body)?;
    extension_rules::check(&draft.old, &draft.body)?;
    repairs::check(world, draft)?;
    features::check(world, &draft.old, &draft.body)?;
    let joining = capacity(&draft.body).saturating_sub(capacity(&draft.old));
    // What Azure has withdrawn since the scale set was made stops only new VMs, and a model that turns to it.
    let is_chosen = |path: &str| joining > 0 || draft.old.pointer(path) != draft.body.pointer(path);
    if is_chosen("/sku/name") || is_chosen("/zones") {
        size.check_offered(world, &draft.body)?;
    }
    if is_chosen("/properties/virtualMachineProfile/storageProfile/imageReference") {
        image.check_current(world).map_err(images::refusal)?;
    }
    if is_chosen("/properties/virtualMachineProfile/networkProfile") {
        model::check_public_addresses(&draft.body)?;
    }
    quotas::check(world, size, &draft.old, &draft.body)?;
    if joining > 0 {
        check_room(world, &draft.body, joining)?;
        draft.timing = timings::SCALE_OUT;
    }
    draft.keep("uniqueId", world.guid());
    draft.keep("timeCreated", world.timestamp());
    let is_changed = before != draft.hidden
        || draft.old["properties"][PROFILE] != draft.body["properties"][PROFILE]
        || fips::opts_in(&draft.old) != fips::opts_in(&draft.body)
        || draft.old["sku"]["name"] != draft.body["sku"]["name"];
    *at(&mut draft.hidden, "model") = (before["model"].as_u64().unwrap_or_default() + u64::from(is_changed)).into();
    Ok(())
}

/// Moves what a plain GET never returns out of the body.
fn conceal(draft: &mut Draft) -> Answer<()> {
    let profile = at(&mut draft.body["properties"], PROFILE);
    let user_data = take(profile, "userData");
    let [custom_data, password] = ["customData", "adminPassword"].map(|key| take(at(profile, "osProfile"), key));
    model::check_data("Custom data", text(&custom_data), 65_535)?;
    model::check_data("User data", text(&user_data), 65_536)?;
    let sent = [("userData", user_data), ("customData", custom_data), ("adminPassword", password)];
    members(&mut draft.hidden)
        .extend(sent.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)));
    let (old, mut protected) = (take(&mut draft.hidden, "protectedSettings"), serde_json::Map::new());
    for extension in profile.pointer_mut("/extensionProfile/extensions").into_iter().flat_map(items_mut) {
        fill(at(extension, "properties"), json!({ "autoUpgradeMinorVersion": false }));
        let (sent, name) = (take(&mut extension["properties"], "protectedSettings"), text(&extension["name"]));
        let settings = [sent, old[name].clone()].into_iter().find(|settings| !settings.is_null());
        protected.extend(settings.map(|settings| (name.to_owned(), settings)));
    }
    if !protected.is_empty() {
        draft.hidden["protectedSettings"] = protected.into();
    }
    Ok(())
}

/// Refuses more instances than the subnet has addresses for, or an outbound rule has ports.
fn check_room(world: &World, set: &Value, joining: usize) -> Answer<()> {
    let (_, configuration) = profile::primary(&set["properties"][PROFILE]["networkProfile"]);
    let subnet = text(&configuration["properties"]["subnet"]["id"]);
    if network::free_addresses(world, subnet).take(joining).count() < joining {
        return Err(network::subnet_is_full(subnet));
    }
    for pool in profile::pools(configuration) {
        let rules = items(&world.store.body(id::parent(pool))["properties"]["outboundRules"]).iter();
        let mut rules = rules.filter(|rule| rule["properties"]["backendAddressPool"]["id"] == pool);
        rules.try_for_each(|rule| {
            balancing_rules::check_ports(world, text(&rule["id"]), &rule["properties"], joining)
        })?;
    }
    Ok(())
}

fn stored(world: &mut World, draft: &mut Draft) {
    let members = fleet::members(world, &draft.id);
    fleet::set_capacity(world, &draft.id, capacity(&draft.body));
    let is_manual = is(&draft.body["properties"]["upgradePolicy"]["mode"], "Manual");
    if !is_manual {
        members.iter().for_each(|vm| fleet::upgrade(world, vm, draft.caller));
    }
    match capacity(&draft.body).checked_sub(members.len()) {
        Some(joining) => draft.failure = fleet::grow(world, &draft.id, joining, draft.caller),
        None => scale_in::shrink(world, &draft.id, members.len() - capacity(&draft.body), draft.caller),
    }
    // The write waits for the extensions of the VMs that are being made or upgraded, and reports any VM's failed one.
    let mut vms = fleet::members(world, &draft.id);
    vms.retain(|vm| {
        let Machine { vm, guest, .. } = &world.machines[vm];
        let is_new = world.store.body(&vm.id)["properties"]["provisioningState"] == "Creating";
        !is_manual || is_new || guest.failure().is_some() && !guest.is_busy()
    });
    if let Some(operation) = world.store.get(&draft.id).and_then(|set| set.operation.clone()) {
        draft.open_ended = true;
        world.after(draft.timing.takes, Step::Provision { operation, failure: draft.failure.take(), vms });
    }
}

fn present(world: &World, entry: &Entry, body: &mut Value, expand: &str) {
    let leaving = world.fleets.get(&entry.id().to_ascii_lowercase()).map_or(0, |fleet| fleet.leaving.len());
    if leaving > 0 && !entry.is_deleting() {
        body["sku"]["capacity"] = (capacity(body) + leaving).into();
        body["properties"]["provisioningState"] = "Updating".into();
    }
    if expand.contains("userdata") && !text(&entry.hidden["userData"]).is_empty() {
        body["properties"][PROFILE]["userData"] = entry.hidden["userData"].clone();
    }
    for (id, identity) in body.pointer_mut("/identity/userAssignedIdentities").into_iter().flat_map(members) {
        let own = &world.store.body(id)["properties"];
        *identity = json!({ "principalId": own["principalId"], "clientId": own["clientId"] });
    }
}
