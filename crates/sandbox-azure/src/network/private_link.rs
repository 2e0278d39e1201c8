//! Private endpoints, and the private DNS zones through which VMs find them.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::interface::Interface;
use super::{RESOURCE, free_addresses, lease_key, prepare, subnet_is_full};
use crate::arm::kind::{Draft, Endpoint, Kind, endpoint};
use crate::arm::{mishaps, paging, versions, view};
use crate::json::{fill, is, items, items_mut, text};
use crate::route::Request;
use crate::seam::Caller;
use crate::state::operation::Failure;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Reply, refuse};
use crate::{cloud, id, storage, timings, types, vault};

const CONNECTIONS: &str = "privateLinkServiceConnections";
const CONFIGS: &str = "privateDnsZoneConfigs";

pub static ENDPOINTS: Kind =
    Kind { name: types::PRIVATE_ENDPOINT, create: timings::PRIVATE_ENDPOINT_WRITE, admit: admit_endpoint, ..RESOURCE };

pub static ZONE_GROUPS: Kind = Kind {
    name: "Microsoft.Network/privateEndpoints/privateDnsZoneGroups",
    tracked: false,
    missing: "NotFound",
    admit: admit_zone_group,
    ..RESOURCE
};

const DNS: Kind = Kind {
    versions: versions::PRIVATE_DNS,
    create: timings::PRIVATE_DNS_WRITE,
    update: timings::PRIVATE_DNS_WRITE,
    ..RESOURCE
};

pub static ZONES: Kind = Kind {
    name: "Microsoft.Network/privateDnsZones",
    admit: |_, draft| {
        if draft.body["location"] != "global" || !draft.name().contains('.') {
            refuse!(400, "BadRequest", "A private DNS zone is global, and its name has two labels or more.");
        }
        fill(draft.properties(), json!({ "maxNumberOfRecordSets": 25000, "maxNumberOfVirtualNetworkLinks": 1000 }));
        Ok(())
    },
    ..DNS
};

pub static ZONE_LINKS: Kind = Kind {
    name: "Microsoft.Network/privateDnsZones/virtualNetworkLinks",
    missing: "NotFound",
    admit: |_, draft| {
        fill(draft.properties(), json!({ "registrationEnabled": false, "virtualNetworkLinkState": "Completed" }));
        Ok(())
    },
    ..DNS
};

/// None can be made here. Azure's cloud controller looks for one before it removes a frontend.
pub const SERVICES: &[Endpoint] = &[endpoint(
    ("GET", "Microsoft.Network/privateLinkServices"),
    versions::NETWORK,
    "Microsoft.Network/privateLinkServices/read",
    |world, request| paging::values(world, request.call, []),
)];

pub const RECORDS: &[Endpoint] = &[endpoint(
    ("GET", "Microsoft.Network/privateDnsZones/*/SOA/*"),
    versions::PRIVATE_DNS,
    "Microsoft.Network/privateDnsZones/SOA/read",
    start_of_authority,
)];

fn admit_endpoint(world: &mut World, draft: &mut Draft) -> Answer<()> {
    prepare(world, draft, json!({ "manualPrivateLinkServiceConnections": [], "ipConfigurations": [] }))?;
    let subnet = text(&draft.body["properties"]["subnet"]["id"]).to_owned();
    let ([connection], false) = (&mut items_mut(&mut draft.body["properties"][CONNECTIONS])[..], subnet.is_empty())
    else {
        refuse!(400, "InvalidRequestFormat", "{} needs a subnet and one private link service connection.", draft.id);
    };
    let target = world.store.body(text(&connection["properties"]["privateLinkServiceId"]));
    let suffix = match text(&connection["properties"]["groupIds"][0]) {
        "vault" if target["type"] == vault::VAULTS.name => cloud::VAULT_SUFFIX.to_owned(),
        "blob" if target["type"] == storage::ACCOUNTS.name => format!("blob.{}", cloud::STORAGE_SUFFIX),
        "registry" if target["type"] == types::REGISTRY && target["sku"]["name"] == "Premium" => {
            cloud::REGISTRY_SUFFIX.to_owned()
        }
        group => {
            refuse!(400, "IncorrectPrivateLinkServiceConnectionGroupId", "The group '{group}' is not the target's.")
        }
    };
    connection["id"] = format!("{}/{CONNECTIONS}/{}", draft.id, text(&connection["name"])).into();
    connection["properties"]["privateLinkServiceConnectionState"] =
        json!({ "status": "Approved", "actionsRequired": "None" });
    if draft.is_new() {
        let address = free_addresses(world, &subnet).next().ok_or_else(|| subnet_is_full(&subnet))?;
        draft.leases = vec![(lease_key(&subnet), address)];
    } else if draft.old["properties"]["subnet"]["id"] != subnet {
        refuse!(400, "CannotChangeSubnetOnExistingPrivateEndpoint", "The subnet of {} cannot be changed.", draft.id);
    }
    let addresses: Vec<_> = draft.leases.iter().map(|(_, address)| *address).collect();
    let host = format!("{}.{suffix}", text(&target["name"]).to_ascii_lowercase());
    draft.properties()["customDnsConfigs"] = json!([{ "fqdn": host, "ipAddresses": addresses }]);
    draft.failure = collision(world, draft).filter(|_| draft.caller == Caller::Client);
    draft.hidden = json!({ "collided": draft.failure.is_some() });
    Ok(())
}

/// How the write of an endpoint fails while another with its target or in its subnet is being written or deleted. One
/// that is itself failing stands in nobody's way, so one of several always gets through.
fn collision(world: &World, draft: &Draft) -> Option<Failure> {
    let is_busy = |other: &&Entry| {
        other.id() != draft.id
            && (other.operation.is_some() || world.is_in_flight(other.id()))
            && (other.hidden["collided"] != true || other.is_deleting())
    };
    let rival = |pointer: &str| {
        let mut others = world.store.list(ENDPOINTS.name, "").filter(is_busy);
        others.find(|other| other.body.pointer(pointer) == draft.body.pointer(pointer))
    };
    let same_target = rival(&format!("/properties/{CONNECTIONS}/0/properties/privateLinkServiceId"));
    if same_target.is_some() && draft.body["properties"][CONNECTIONS][0]["properties"]["groupIds"][0] == "blob" {
        return Some(mishaps::account_busy());
    }
    let other = same_target.or_else(|| rival("/properties/subnet/id"))?;
    Some(mishaps::retryable(&format!("Cannot proceed with the operation while {} is being updated.", other.id())))
}

/// A record is made only in a zone that has the name which the service's own records point to.
fn admit_zone_group(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let endpoint = id::parent(&draft.id);
    if world.store.list(ZONE_GROUPS.name, endpoint).any(|group| group.id() != draft.id) {
        refuse!(400, "MoreThanOnePrivateDnsZoneGroupPerPrivateEndpointNotAllowed", "{endpoint} has a zone group.");
    }
    let endpoint = &world.store.body(endpoint)["properties"];
    let start = match text(&endpoint[CONNECTIONS][0]["properties"]["groupIds"][0]) {
        "vault" => "privatelink.vaultcore.",
        "registry" => "privatelink.azurecr.",
        _ => "privatelink.blob.",
    };
    let record = &endpoint["customDnsConfigs"][0];
    let name = text(&record["fqdn"]).split('.').next().unwrap_or_default();
    for config in items_mut(&mut draft.body["properties"][CONFIGS]) {
        let zone = id::name(text(&config["properties"]["privateDnsZoneId"])).to_ascii_lowercase();
        let fits = zone.starts_with(start);
        let records = fits.then(|| {
            json!({
                "recordType": "A",
                "recordSetName": name,
                "fqdn": format!("{name}.{zone}"),
                "ipAddresses": record["ipAddresses"],
            })
        });
        let id = format!("{}/{CONFIGS}/{}", draft.id, text(&config["name"]));
        crate::json::members(config).insert("id".into(), id.into());
        *crate::json::at(config, "properties/recordSets") = records.into_iter().collect();
    }
    Ok(())
}

/// Whether a VM sees the zone with this id. A network or a VM with DNS servers of its own is taken to see every zone.
pub fn sees(world: &World, interface: &Interface, zone: &str) -> bool {
    let network = id::parent(&interface.vm.subnet_id);
    let own = [&interface.properties["dnsSettings"], &world.store.body(network)["properties"]["dhcpOptions"]];
    own.iter().any(|settings| !items(&settings["dnsServers"]).is_empty())
        || world.store.list(ZONE_LINKS.name, zone).any(|link| is(&link.properties()["virtualNetwork"]["id"], network))
}

/// The address of the private endpoint to which a host resolves for a VM.
pub fn resolve(world: &World, interface: &Interface, host: &str) -> Option<Ipv4Addr> {
    let is_published = |config: &Value| {
        !items(&config["properties"]["recordSets"]).is_empty()
            && sees(world, interface, text(&config["properties"]["privateDnsZoneId"]))
    };
    let is_found = |endpoint: &&Entry| {
        endpoint.properties()["customDnsConfigs"][0]["fqdn"] == host
            && endpoint.properties()["provisioningState"] != "Failed"
            && world
                .store
                .list(ZONE_GROUPS.name, endpoint.id())
                .any(|group| items(&group.properties()[CONFIGS]).iter().any(is_published))
    };
    world.store.list(ENDPOINTS.name, "").find(is_found)?.leases.first().map(|(_, address)| *address)
}

fn start_of_authority(world: &mut World, request: &Request) -> Answer {
    let zone = view::require(world, &ZONES, id::parent(&request.route.id))?.id();
    let record = json!({
        "email": "hostmaster.azure.test",
        "host": "dns.azure.test",
        "expireTime": 2419200,
        "minimumTtl": 10,
        "refreshTime": 3600,
        "retryTime": 300,
        "serialNumber": 1,
    });
    let properties = json!({ "fqdn": format!("{}.", id::name(zone)), "ttl": 3600, "soaRecord": record });
    Reply::ok(&json!({ "id": format!("{zone}/SOA/@"), "name": "@", "properties": properties }))
}

/// The A record sets that private endpoints keep in a zone.
pub fn address_records(world: &World, zone: &str) -> Vec<Value> {
    let configs = world
        .store
        .users(zone)
        .flat_map(|group| items(&group.properties()[CONFIGS]))
        .map(|config| &config["properties"]);
    let records =
        configs.filter(|config| config["privateDnsZoneId"] == zone).flat_map(|config| items(&config["recordSets"]));
    let present = |record: &Value| {
        let (name, kind) = (text(&record["recordSetName"]), "Microsoft.Network/privateDnsZones/A");
        let properties = json!({ "ttl": 10, "aRecords": [{ "ipv4Address": record["ipAddresses"][0] }] });
        json!({ "id": format!("{zone}/A/{name}"), "name": name, "type": kind, "properties": properties })
    };
    records.map(present).collect()
}
