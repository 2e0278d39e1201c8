//! Reading resources.

use serde_json::Value;

use super::kind::{self, Kind};
use super::paging;
use crate::access::rbac;
use crate::id;
use crate::json::{items, items_mut, take, text};
use crate::route::Request;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Reply, refusal, refuse};

/// A resource as a GET with this `$expand` returns it.
pub fn of(world: &World, kind: &Kind, entry: &Entry, expand: &str) -> Value {
    let mut body = entry.body.clone();
    for list in kind.parts {
        for part in items_mut(&mut body["properties"][*list]) {
            part["etag"] = entry.body["etag"].clone();
            part["properties"]["provisioningState"] = entry.properties()["provisioningState"].clone();
        }
    }
    (kind.present)(world, entry, &mut body, expand);
    body
}

/// A resource of this kind, or a part of one, as a plain GET returns it.
pub fn find(world: &World, kind: &Kind, id: &str) -> Option<Value> {
    if let Some(entry) = world.store.get(id) {
        return Some(of(world, kind, entry, ""));
    }
    let id = world.store.body(id).get("id")?;
    let parent = of(world, kind, world.store.get(id::parent(text(id)))?, "");
    parent["properties"].as_object()?.values().flat_map(items).find(|part| part["id"] == *id).cloned()
}

/// The resource with this id, or the 404 that Azure gives for it or for its missing ancestor.
pub fn require<'a>(world: &'a World, kind: &Kind, id: &str) -> Answer<&'a Entry> {
    require_parent(world, kind, id)?;
    world.store.get(id).ok_or_else(|| missing(kind.missing, id))
}

/// Refuses an id whose parent resource does not exist, or that Compute cannot parse.
pub fn require_parent(world: &World, kind: &Kind, id: &str) -> Answer<()> {
    if world.store.get(id::top(id)).is_none() && id::top(id) != id {
        return Err(missing("ResourceNotFound", id::top(id)));
    }
    let instance = id::segment(id, "virtualMachines").filter(|_| kind.name.contains("ScaleSets/"));
    if instance.is_some_and(|instance| instance.parse::<u64>().is_err()) {
        refuse!(400, "InvalidParameter", "Virtual Machine Scale Set VM instanceId must be a number.");
    }
    if kind.name.matches('/').count() > 1 && world.store.get(id::parent(id)).is_none() {
        return Err(missing("NotFound", id::parent(id)));
    }
    Ok(())
}

pub fn missing(code: &str, id: &str) -> Reply {
    let group = id::segment(id, "resourceGroups").unwrap_or_default();
    let message = match (code, id.splitn(7, '/').nth(6)) {
        ("ResourceGroupNotFound", _) => format!("Resource group '{group}' could not be found."),
        (_, Some(name)) => format!("The Resource '{name}' under resource group '{group}' was not found."),
        (_, None) => format!("The Resource '{id}' was not found."),
    };
    refusal(404, code, message)
}

/// A reply with a resource, whose ETag is also a header.
pub fn reply(status: u16, body: &Value) -> Reply {
    body["etag"].as_str().into_iter().fold(Reply::json(status, body), |reply, etag| reply.with("etag", etag))
}

/// A resource without what the request's API version does not know.
pub fn in_version(kind: &Kind, request: &Request, mut body: Value) -> Value {
    kind.unknown_to(request).for_each(|property| drop(take(&mut body["properties"], property)));
    body
}

fn expand(request: &Request) -> String {
    request.call.parameter("$expand").unwrap_or_default().to_ascii_lowercase()
}

pub fn get(world: &mut World, request: &Request, kind: &Kind) -> Answer {
    let body = of(world, kind, require(world, kind, &request.route.id)?, &expand(request));
    Ok(reply(200, &in_version(kind, request, body)))
}

/// A caller who may not read a whole group or subscription gets the members that it may read, if there are any.
pub fn list(world: &mut World, request: &Request, kind: &Kind) -> Answer {
    let route = &request.route;
    let action = kind::action(kind.name, "read");
    let verdict = rbac::authorize(world, request, &action);
    let is_readable =
        |entry: &&Entry| verdict.is_ok() || kind.tracked && rbac::could(world, request, &action, entry.id());
    let entries: Vec<_> = world.store.list(kind.name, route.container()).filter(is_readable).collect();
    if entries.is_empty() {
        verdict?;
        if !route.names.is_empty() {
            require_parent(world, kind, &format!("{}/0", request.call.path))?;
        }
    }
    let expand = expand(request);
    paging::page(
        world,
        request.call,
        entries,
        |entry| entry.id(),
        |entry| in_version(kind, request, of(world, kind, entry, &expand)),
    )
}
