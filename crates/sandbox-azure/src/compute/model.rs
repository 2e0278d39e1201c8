//! What Azure demands of a scale set's model, and what it fills in.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::images::{self, Resolved};
use super::sizes::{Size, Trait};
use super::{data_disks, hardware};
use crate::id;
use crate::json::{at, fill, is, items, items_mut, members, text};
use crate::network::balancing_rules;
use crate::state::profile;
use crate::state::world::World;
use crate::wire::{Answer, refuse};

/// Within a scale set's `properties`.
pub const PROFILE: &str = "virtualMachineProfile";

const RESERVED_USERS: &str = "administrator admin user user1 test user2 test1 user3 admin1 1 123 a actuser adm admin2 \
    aspnet backup console david guest john owner root server sql support support_388945a0 sys test2 test3 user4 user5";

/// Refuses custom data or user data that is not base64 of at most this many bytes.
pub fn check_data(name: &str, data: &str, limit: usize) -> Answer<()> {
    if !BASE64_STANDARD.decode(data).is_ok_and(|bytes| bytes.len() <= limit) {
        refuse!(400, "InvalidParameter", "{name} must be in Base64 encoding, and at most {limit} bytes long.");
    }
    Ok(())
}

/// The disk controller is chosen once, so a later size must suit it.
pub fn complete(set: &mut Value, size: &Size, image: &Resolved, is_new: bool) {
    let (is_zonal, capacity) = (!items(&set["zones"]).is_empty(), set["sku"]["capacity"].as_u64());
    fill(set, json!({ "sku": { "tier": "Standard", "capacity": 0 } }));
    let defaults = json!({
        "orchestrationMode": "Uniform",
        "overprovision": true,
        "doNotRunExtensionsOnOverprovisionedVMs": false,
        "singlePlacementGroup": !is_zonal && capacity <= Some(100),
        "platformFaultDomainCount": if is_zonal { 1 } else { 5 },
    });
    fill(&mut set["properties"], defaults);
    members(&mut set["properties"]).retain(|key, value| key != "additionalCapabilities" || *value != json!({}));
    let profile = at(&mut set["properties"], PROFILE);
    let storage = if size.has(Trait::NoPremiumDisks) { "Standard_LRS" } else { "Premium_LRS" };
    let managed = json!({ "storageAccountType": storage });
    let disk = json!({
        "osType": image.os_type(),
        "createOption": "FromImage",
        "caching": "None",
        "diskSizeGB": image.disk_size_gb(),
        "managedDisk": managed,
    });
    let os = json!({ "secrets": [], "allowExtensionOperations": true, "requireGuestProvisionSignal": true });
    fill(profile, json!({ "osProfile": os, "storageProfile": { "osDisk": disk } }));
    if is_new && image.generation == "V2" {
        fill(profile, json!({ "storageProfile": { "diskControllerType": size.controller() } }));
    }
    if image.os_type() == "Linux" {
        let linux = json!({ "disablePasswordAuthentication": false, "provisionVMAgent": true });
        fill(at(profile, "osProfile/linuxConfiguration"), linux);
    }
    if is(&profile["priority"], "Spot") {
        fill(profile, json!({ "evictionPolicy": "Deallocate", "billingProfile": { "maxPrice": -1.0 } }));
    }
    for disk in profile["storageProfile"].get_mut("dataDisks").into_iter().flat_map(items_mut) {
        fill(disk, json!({ "managedDisk": managed }));
        fill(disk, json!({ "caching": data_disks::default_caching(disk) }));
    }
    complete_network(at(profile, "networkProfile"));
}

pub fn complete_network(profile: &mut Value) {
    for interface in items_mut(at(profile, "networkInterfaceConfigurations")) {
        let defaults = json!({
            "enableAcceleratedNetworking": false,
            "disableTcpStateTracking": false,
            "enableIPForwarding": false,
            "dnsSettings": { "dnsServers": [] },
        });
        fill(at(interface, "properties"), defaults);
        for configuration in items_mut(at(interface, "properties/ipConfigurations")) {
            fill(at(configuration, "properties"), json!({ "privateIPAddressVersion": "IPv4" }));
        }
    }
}

/// `has_password` says whether an admin password was ever sent.
pub fn check(world: &World, set: &Value, size: &Size, image: &Resolved, has_password: bool) -> Answer<()> {
    let (properties, profile) = (&set["properties"], &set["properties"][PROFILE]);
    let limit = if properties["singlePlacementGroup"] == true { 100 } else { 1000 };
    if properties["orchestrationMode"] != "Uniform" {
        refuse!(400, "NotModelledBySandbox", "The sandbox has Uniform scale sets alone.");
    } else if !properties["upgradePolicy"]["mode"].is_string() {
        refuse!(400, "InvalidParameter", "Required parameter 'upgradePolicy' is missing (null).");
    } else if set["sku"]["capacity"].as_u64().is_none_or(|capacity| capacity > limit) {
        refuse!(400, "InvalidParameter", "The capacity of this scale set must be between 0 and {limit}.");
    } else if properties["zoneBalance"] == true && items(&set["zones"]).len() < 2 {
        refuse!(400, "InvalidParameter", "zoneBalance can be set only on a scale set with more than one zone.");
    }
    check_os(&profile["osProfile"], has_password)?;
    hardware::check(profile, size, image)?;
    images::check_plan(world, image, &set["plan"])?;
    check_network(world, &profile["networkProfile"])
}

fn check_os(os: &Value, has_password: bool) -> Answer<()> {
    let (prefix, user) = (text(&os["computerNamePrefix"]), text(&os["adminUsername"]));
    let keys = items(&os["linuxConfiguration"]["ssh"]["publicKeys"]);
    let is_key = |key: &Value| {
        let mut words = text(&key["keyData"]).split_whitespace();
        matches!(words.next(), Some("ssh-rsa" | "ssh-ed25519"))
            && words.next().is_some_and(|data| BASE64_STANDARD.decode(data).is_ok())
    };
    let parameter = if !(1..=58).contains(&prefix.len())
        || !prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    {
        "computerNamePrefix"
    } else if !(1..=64).contains(&user.len()) || RESERVED_USERS.split(' ').any(|name| name == user) {
        "adminUsername"
    } else if !keys.iter().all(is_key) {
        "linuxConfiguration.ssh.publicKeys.keyData"
    } else if keys.iter().any(|key| key["path"] != format!("/home/{user}/.ssh/authorized_keys")) {
        "linuxConfiguration.ssh.publicKeys.path"
    } else if os["linuxConfiguration"]["disablePasswordAuthentication"] == true {
        if keys.is_empty() { "linuxConfiguration.ssh" } else { return Ok(()) }
    } else if has_password {
        return Ok(());
    } else {
        "adminPassword"
    };
    refuse!(400, "InvalidParameter", "The value of parameter osProfile.{parameter} is missing or invalid.")
}

/// Refuses VMs whose own public addresses would be of the retired Basic SKU, which is the default without a load
/// balancer.
pub fn check_public_addresses(set: &Value) -> Answer<()> {
    let (_, configuration) = profile::primary(&set["properties"][PROFILE]["networkProfile"]);
    let address = &configuration["properties"]["publicIPAddressConfiguration"];
    let is_standard = match address["sku"]["name"].as_str() {
        Some(sku) => !sku.eq_ignore_ascii_case("Basic"),
        None => profile::pools(configuration).next().is_some() || address["properties"]["publicIPPrefix"].is_object(),
    };
    if address.is_object() && !is_standard {
        refuse!(
            400,
            "IPv4BasicSkuPublicIpCountLimitReached",
            "Cannot create more than 0 IPv4 Basic SKU public IP addresses for this subscription in this region."
        );
    }
    Ok(())
}

/// An interface joins at most one public and one internal load balancer.
pub fn check_network(world: &World, profile: &Value) -> Answer<()> {
    let (_, configuration) = profile::primary(profile);
    if !configuration["properties"]["subnet"]["id"].is_string() {
        refuse!(400, "InvalidParameter", "The primary IP configuration of the network profile needs a subnet.");
    }
    let is_internal = |balancer: &str| {
        world.store.body(balancer)["properties"][balancing_rules::FRONTENDS][0]["properties"]["subnet"].is_object()
    };
    let balancers: Vec<_> = profile::pools(configuration).map(id::parent).collect();
    for one in &balancers {
        if let Some(other) = balancers.iter().find(|other| *other != one && is_internal(other) == is_internal(one)) {
            let code = "NetworkInterfaceUsesMultipleLoadBalancersOfSameType";
            refuse!(400, code, "An interface cannot be in both {one} and {other}, which are of the same type.");
        }
    }
    Ok(())
}

/// Keeps a text for a scale set's instances, and returns its index.
pub fn intern(world: &mut World, set: &str, text: &str) -> usize {
    let texts = &mut world.fleets.entry(set.to_ascii_lowercase()).or_default().texts;
    texts.iter().rposition(|known| known == text).unwrap_or_else(|| {
        texts.push(text.into());
        texts.len() - 1
    })
}
