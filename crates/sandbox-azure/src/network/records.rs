//! The record sets of private DNS zones, and what a name resolves to.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::private_link::{self, ZONES};
use crate::arm::kind::{Draft, Endpoint, Etag, Kind, endpoint};
use crate::arm::versions::PRIVATE_DNS;
use crate::arm::{paging, view};
use crate::id;
use crate::json::{fill, items, take, text};
use crate::route::Request;
use crate::state::world::World;
use crate::wire::{Answer, refuse};

const MOST_RECORDS: usize = 20;
/// A longer chain of aliases is taken for a loop.
const MOST_ALIASES: usize = 8;

const RECORD_SET: Kind = Kind { versions: PRIVATE_DNS, etag: Etag::Guid, admit, ..Kind::CHILD };
pub static ADDRESSES: Kind = Kind { name: "Microsoft.Network/privateDnsZones/A", ..RECORD_SET };
pub static ALIASES: Kind = Kind { name: "Microsoft.Network/privateDnsZones/CNAME", ..RECORD_SET };

pub const ENDPOINTS: &[Endpoint] = &[
    endpoint(
        ("GET", "Microsoft.Network/privateDnsZones/*/A"),
        PRIVATE_DNS,
        "Microsoft.Network/privateDnsZones/A/read",
        list,
    ),
    endpoint(
        ("GET", "Microsoft.Network/privateDnsZones/*/ALL"),
        PRIVATE_DNS,
        "Microsoft.Network/privateDnsZones/ALL/read",
        list,
    ),
];

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let (zone, name) = (id::parent(&draft.id).to_owned(), draft.name().to_ascii_lowercase());
    let is_alias = draft.id.rsplit('/').nth(1) == Some("CNAME");
    let (own, other) = if is_alias { ("CNAME", "A") } else { ("A", "CNAME") };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let is_name = name == "*" || name.strip_prefix("*.").unwrap_or(&name).split('.').all(is_label);
    let sent = &draft.body["properties"];
    let records = items(&sent["aRecords"]);
    if !is_name && (name != "@" || is_alias) {
        refuse!(400, "BadRequest", "The relative record set name '{name}' is invalid.");
    } else if sent["ttl"].as_i64().is_none_or(|ttl| !(1..=i32::MAX.into()).contains(&ttl)) {
        refuse!(400, "BadRequest", "The record set '{name}' needs a TTL from 1 to {}.", i32::MAX);
    } else if records.len() > MOST_RECORDS || records.iter().any(|record| address(record).is_none()) {
        refuse!(400, "BadRequest", "The record set '{name}' takes up to {MOST_RECORDS} IPv4 addresses.");
    } else if !sent[if is_alias { "aRecords" } else { "cnameRecord" }].is_null() {
        refuse!(400, "BadRequest", "A record set of type {own} cannot hold {other} records.");
    } else if world.store.get(&format!("{zone}/{other}/{name}")).is_some() {
        refuse!(409, "Conflict", "The {own} record '{name}' cannot be created beside the {other} record of that name.");
    }
    let apex = id::name(&zone).to_ascii_lowercase();
    let fqdn = if name == "@" { format!("{apex}.") } else { format!("{name}.{apex}.") };
    take(&mut draft.body, "tags");
    (draft.id, draft.body["name"]) = (format!("{zone}/{own}/{name}"), name.into());
    (draft.properties()["fqdn"], draft.properties()["isAutoRegistered"]) = (fqdn.into(), false.into());
    if !is_alias {
        fill(draft.properties(), json!({ "aRecords": [] }));
    }
    Ok(())
}

fn address(record: &Value) -> Option<Ipv4Addr> {
    text(&record["ipv4Address"]).parse().ok()
}

/// Those that were written, and those that private endpoints keep.
fn record_sets(world: &World, zone: &str) -> Vec<Value> {
    let written = [&ADDRESSES, &ALIASES].into_iter().flat_map(|kind| world.store.list(kind.name, zone));
    written.map(|entry| entry.body.clone()).chain(private_link::address_records(world, zone)).collect()
}

fn list(world: &mut World, request: &Request) -> Answer {
    let mut sets = record_sets(world, view::require(world, &ZONES, &request.route.id)?.id());
    sets.retain(|set| request.route.tail.as_deref() == Some("all") || set["type"] == ADDRESSES.name);
    paging::values(world, request.call, sets)
}

/// The addresses of a name, in the most specific of the zones that can be seen.
pub fn resolve(world: &World, is_seen: impl Fn(&str) -> bool, name: &str) -> Vec<Ipv4Addr> {
    let mut name = name.to_owned();
    for _ in 0..MOST_ALIASES {
        let Some(set) = look_up(world, &is_seen, &name.trim_end_matches('.').to_ascii_lowercase()) else { break };
        match set["properties"]["cnameRecord"]["cname"].as_str() {
            Some(target) => name = target.into(),
            None => return items(&set["properties"]["aRecords"]).iter().filter_map(address).collect(),
        }
    }
    Vec::new()
}

fn look_up(world: &World, is_seen: impl Fn(&str) -> bool, name: &str) -> Option<Value> {
    let zones = world.store.list(ZONES.name, "").filter(|zone| is_seen(zone.id())).filter_map(|zone| {
        let relative = match name.strip_suffix(&id::name(zone.id()).to_ascii_lowercase())? {
            "" => "@",
            start => start.strip_suffix('.')?,
        };
        Some((zone.id(), relative))
    });
    let (zone, relative) = zones.max_by_key(|(zone, _)| id::name(zone).len())?;
    let wildcards = relative.match_indices('.').map(|(dot, _)| format!("*{}", &relative[dot..]));
    let mut names = [relative.to_owned()].into_iter().chain(wildcards).chain((relative != "@").then(|| "*".into()));
    let sets = record_sets(world, zone);
    names.find_map(|name| sets.iter().find(|set| set["name"] == name).cloned())
}
