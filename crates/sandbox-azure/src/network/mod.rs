//! Microsoft.Network: its resources, and where packets can go.

pub mod addresses;
pub mod balancers;
pub mod balancing_rules;
pub mod interface;
pub mod outbound;
pub mod private_link;
pub mod reach;
pub mod records;
pub mod security_groups;
pub mod virtual_networks;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use crate::arm::kind::{Draft, Etag, Kind};
use crate::arm::names::check_name;
use crate::arm::versions;
use crate::json::{fill, items, text};
use crate::state::store::{Entry, INTERNET};
use crate::state::world::World;
use crate::wire::{Answer, refuse};
use crate::{id, timings};

/// What this provider's types have in common.
pub const RESOURCE: Kind = Kind {
    versions: versions::NETWORK,
    etag: Etag::Weak,
    pending: ["Updating"; 2],
    create: timings::NETWORK_WRITE,
    update: timings::NETWORK_WRITE,
    delete: timings::NETWORK_DELETE,
    ..Kind::PLAIN
};

/// Public addresses come from the range set aside for benchmarks, which the internet does not route.
pub const PUBLIC_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15);

/// Begins every `admit`: checks the name, and fills in the GUID and these default properties.
pub fn prepare(world: &mut World, draft: &mut Draft, defaults: Value) -> Answer<()> {
    check_name(draft.name())?;
    draft.keep("resourceGuid", world.guid());
    fill(draft.properties(), defaults);
    Ok(())
}

/// Refuses the Basic SKU, which is retired, and any change of zones.
pub fn check_standard(draft: &mut Draft) -> Answer<()> {
    fill(&mut draft.body, json!({ "sku": { "name": "Standard", "tier": "Regional" } }));
    if !text(&draft.body["sku"]["name"]).starts_with("Standard") {
        refuse!(400, "BasicSkuNotSupported", "The SKU of {} must be Standard. Basic is retired.", draft.id);
    }
    check_same_zones(&draft.id, &draft.old, &draft.body)
}

/// Refuses to give a resource or a frontend that exists other zones, none included.
pub fn check_same_zones(id: &str, old: &Value, new: &Value) -> Answer<()> {
    let [before, after] = [old, new].map(|body| items(&body["zones"]).iter().map(text).collect::<BTreeSet<_>>());
    if !old.is_null() && before != after {
        refuse!(400, "ResourceAvailabilityZonesCannotBeModified", "The zones of {id} cannot be changed.");
    }
    Ok(())
}

/// The values of a property that Azure takes in the singular or in the plural.
pub fn one_or_many<'a>(properties: &'a Value, one: &str, many: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    properties[one]
        .as_str()
        .into_iter()
        .chain(items(&properties[many]).iter().map(text))
        .filter(|text| !text.is_empty())
}

/// A subnet's first IPv4 prefix.
pub fn prefix(subnet: &Value) -> Option<Ipv4Net> {
    one_or_many(&subnet["properties"], "addressPrefix", "addressPrefixes").find_map(|prefix| prefix.parse().ok())
}

/// The key of a subnet's virtual network in a [`crate::state::store::Lease`].
pub fn lease_key(subnet_id: &str) -> String {
    id::parent(subnet_id).to_ascii_lowercase()
}

/// The addresses of a subnet that nothing holds, lowest first. Azure keeps the first four and the last.
pub fn free_addresses<'a>(world: &'a World, subnet_id: &'a str) -> impl Iterator<Item = Ipv4Addr> + 'a {
    let usable = prefix(world.store.body(subnet_id)).into_iter().flat_map(|prefix| prefix.hosts().skip(3));
    usable.filter(|address| world.store.holder(id::parent(subnet_id), *address).is_none())
}

pub fn free_public_addresses(world: &World) -> impl Iterator<Item = Ipv4Addr> {
    PUBLIC_RANGE.hosts().filter(|address| world.store.holder(INTERNET, *address).is_none())
}

pub fn subnet_is_full(subnet_id: &str) -> crate::wire::Reply {
    crate::wire::refusal(400, "SubnetIsFull", format!("Subnet {subnet_id} does not have enough capacity."))
}

/// The ids of the resources, or of their parts, whose `property` refers to `target`.
pub fn referrers(world: &World, target: &Entry, property: &str) -> Vec<String> {
    let refers = |body: &&Value| {
        let link = &body["properties"][property];
        std::iter::once(link).chain(items(link)).any(|link| link["id"] == target.id())
    };
    let bodies = world.store.users(target.id()).flat_map(|user| {
        let parts =
            user.properties().as_object().into_iter().flat_map(|properties| properties.values()).flat_map(items);
        parts.chain([&user.body])
    });
    bodies.filter(refers).map(|body| text(&body["id"]).to_owned()).collect()
}
