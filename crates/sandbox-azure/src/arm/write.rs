//! PUT and PATCH of any resource.

use http::Method;
use serde_json::{Value, json};

use super::etag::{check_preconditions, renew};
use super::kind::{Draft, Etag, Kind};
use super::{lingering, links, mishaps, operations, parts, policies, regions, tags, view};
use crate::id;
use crate::json::{at, drop_nulls, is, items, members, merge, take};
use crate::route::{Request, Route};
use crate::state::store::Entry;
use crate::state::world::{Step, World};
use crate::timings::{Style, Timing};
use crate::wire::{Answer, Reply, refusal, refuse};

/// A write whose operation has begun.
pub struct Accepted {
    pub id: String,
    is_new: bool,
    operation: String,
    pub timing: Timing,
    /// The body for the reply, if the operation will fail without storing it.
    pub unstored: Option<Value>,
}

impl Accepted {
    /// Adds the headers by which a client follows the write.
    pub fn link(&self, world: &World, request: &Request, reply: Reply) -> Reply {
        operations::link(world, request, reply, &self.operation, self.timing)
    }
}

pub fn serve(world: &mut World, request: &Request, kind: &Kind) -> Answer {
    let Request { call, route, .. } = request;
    let is_patch = call.method == Method::PATCH;
    let old = if is_patch { Some(view::require(world, kind, &route.id)?) } else { world.store.get(&route.id) };
    // Network's PATCH takes tags alone.
    if is_patch && kind.etag == Etag::Weak {
        tags::set(world, request, &route.id, call.body.get("tags").cloned().unwrap_or(json!({})))?;
        return view::get(world, request, kind);
    }
    let body = match old.filter(|_| is_patch || kind.merges) {
        Some(old) => overlay(&old.body, &call.body, is_patch),
        None => call.body.clone(),
    };
    let accepted = accept(world, request, kind, &route.id, body)?;
    let reply =
        match (accepted.timing.style, accepted.unstored.clone().or_else(|| view::find(world, kind, &accepted.id))) {
            (Style::Location, _) | (_, None) => Reply::empty(202),
            (_, Some(body)) => {
                view::reply(if accepted.is_new { kind.created } else { 200 }, &view::in_version(kind, request, body))
            }
        };
    Ok(accepted.link(world, request, reply))
}

fn overlay(old: &Value, sent: &Value, is_patch: bool) -> Value {
    let mut body = old.clone();
    let replaced: &[_] = if is_patch { &["tags"] } else { &["tags", "identity"] };
    replaced.iter().filter(|key| !sent[key].is_null()).for_each(|key| drop(take(&mut body, key)));
    merge(&mut body, sent);
    body
}

/// Checks and stores the whole new body of a resource, and begins the operation that finishes the write.
pub fn accept(world: &mut World, request: &Request, kind: &Kind, id: &str, mut body: Value) -> Answer<Accepted> {
    view::require_parent(world, kind, id)?;
    let old = world.store.get(id).cloned();
    check_preconditions(request.call, kind, old.as_ref())?;
    old.iter().try_for_each(|old| check_idle(kind, old))?;
    let id = old.as_ref().map_or_else(|| spelling(world, kind, id), |old| old.id().to_owned());
    let Entry { body: old, hidden, leases, .. } = old.unwrap_or_default();
    let caller = request.call.caller;

    for property in kind.unknown_to(request) {
        members(at(&mut body, "properties")).insert(property.into(), old["properties"][property].clone());
    }
    drop_nulls(&mut body);
    members(at(&mut body, "properties"));
    if kind.tracked {
        place(&id, &mut body, &old)?;
        policies::apply(world, caller, kind, &id, &mut body)?;
    }
    tags::check(&body["tags"])?;
    parts::identify(world, kind, &id, &mut body, &old)?;
    let has =
        |part: &str| kind.parts.iter().flat_map(|list| items(&body["properties"][list])).any(|it| is(&it["id"], part));
    lingering::check(world, caller, kind, |target| id::within(target, &id) && target.len() > id.len() && !has(target))?;
    links::resolve(world, &id, &mut body, &old)?;
    let timing = if old.is_null() { kind.create } else { kind.update };
    let version = request.call.parameter("api-version").map(Into::into);
    let mut draft = Draft { id, caller, version, body, hidden, leases, old, timing, failure: None, open_ended: false };
    draft.body["name"] = draft.old.get("name").cloned().unwrap_or_else(|| draft.name().into());
    (kind.admit)(world, &mut draft)?;

    (draft.body["id"], draft.body["type"]) = (draft.id.as_str().into(), kind.name.into());
    let mut mishap = mishaps::draw(world, request, &draft.id, draft.timing);
    if let Some(mishap) = mishap.take_if(|mishap| !mishap.is_carried_out) {
        draft.properties()["provisioningState"] = "Updating".into();
        let (operation, is_new) = (mishap.forestall(world, &draft.id, draft.timing), draft.is_new());
        return Ok(Accepted { is_new, id: draft.id, operation, timing: draft.timing, unstored: Some(draft.body) });
    }
    store(world, kind, &mut draft, mishap.is_some());
    let operation = operations::begin(world, &draft.id, draft.timing);
    mishap.into_iter().for_each(|mishap| mishap.spoil(world, &operation));
    (kind.stored)(world, &mut draft);
    if !draft.open_ended {
        world.after(draft.timing.takes, Step::Settle { operation: operation.clone(), failure: draft.failure.take() });
    }
    Ok(Accepted { is_new: draft.is_new(), id: draft.id, operation, timing: draft.timing, unstored: None })
}

fn store(world: &mut World, kind: &Kind, draft: &mut Draft, will_fail: bool) {
    let mut pending = kind.pending[usize::from(!draft.is_new())];
    // Network has nothing to wait for when a write changes nothing.
    if kind.etag == Etag::Weak {
        draft.properties()["provisioningState"] = "Succeeded".into();
        if ["properties", "tags"].iter().all(|key| draft.body[key] == draft.old[key]) {
            (pending, draft.timing.takes) = ("Succeeded", 0);
        }
    }
    // A client may take `Succeeded` in the reply for the end of the operation.
    if will_fail && pending == "Succeeded" {
        pending = "Updating";
    }
    if !pending.is_empty() {
        let is_done = draft.timing.style == Style::Immediate;
        draft.properties()["provisioningState"] = if is_done { "Succeeded" } else { pending }.into();
    }
    take(&mut draft.body, "etag");
    members(&mut draft.body).extend(draft.old.get("etag").map(|etag| ("etag".into(), etag.clone())));
    let (body, hidden, leases) = (draft.body.clone(), draft.hidden.clone(), draft.leases.clone());
    world.store.put(Entry { body, hidden, leases, operation: None });
    renew(world, &draft.id, kind.etag);
}

/// Compute queues writes behind one another. The other providers refuse a second one.
pub fn check_idle(kind: &Kind, entry: &Entry) -> Answer<()> {
    let (id, namespace) = (entry.id(), kind.name.split('/').next().unwrap_or_default());
    let code = match (namespace, &entry.operation) {
        ("Microsoft.Compute", _) if entry.is_deleting() => {
            refuse!(409, "OperationNotAllowed", "The operation is not allowed on {id} since it is marked for deletion.")
        }
        ("Microsoft.Resources", _) if entry.is_deleting() => return Err(being_deleted(id)),
        ("Microsoft.Network", Some(_)) => "AnotherOperationInProgress",
        ("Microsoft.Storage", Some(_)) => "StorageAccountOperationInProgress",
        ("Microsoft.KeyVault", Some(_)) => "ConflictError",
        _ => return Ok(()),
    };
    refuse!(409, code, "Another operation on {id} or a dependent resource is in progress.")
}

/// The id of a new resource: its container as that is spelled, its type as Azure spells it, and its name as sent.
fn spelling(world: &World, kind: &Kind, id: &str) -> String {
    let route = Route::parse(id);
    let container = if route.names.len() > 1 { id::parent(id) } else { &route.scope };
    let spelled = match world.store.body(container)["id"].as_str() {
        Some(spelled) => spelled.to_owned(),
        None if id::top(container) == container => id::subscription(),
        None => container.to_owned(),
    };
    match route.names.len() > 1 || route.scope.is_empty() {
        true => format!("{spelled}/{}/{}", id::name(kind.name), route.name()),
        false => format!("{spelled}/providers/{}/{}", kind.name, route.name()),
    }
}

fn place(id: &str, body: &mut Value, old: &Value) -> Answer<()> {
    let Some(location) = body["location"].as_str() else {
        refuse!(400, "LocationRequired", "The location property is required for this definition.");
    };
    let region = regions::name(location)?;
    if let Some(present) = old["location"].as_str().filter(|present| *present != region) {
        refuse!(409, "InvalidResourceLocation", "The resource '{id}' already exists in location '{present}'.");
    }
    body["location"] = region.into();
    regions::check_zones(region, &body["zones"])
}

pub fn being_deleted(group: &str) -> Reply {
    let message = format!("The resource group '{}' is in deprovisioning state.", id::name(group));
    refusal(409, "ResourceGroupBeingDeleted", message)
}
