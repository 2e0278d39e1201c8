//! Resource Manager's front door, above every resource provider.
//!
//! A request is authenticated, routed, authorised and throttled here.

pub mod catalog;
pub mod deletion;
pub mod groups;
pub mod parts;
pub mod polling;
pub mod providers;
pub mod router;
pub mod subscription;

use http::Method;

use self::router::Target;
use crate::access::{entra, rbac, tokens};
use crate::arm::{links, operations, tags, throttle, versions, view, write};
use crate::authorization::federated_credentials;
use crate::compute::concurrency;
use crate::json::text;
use crate::route::{Request, Route};
use crate::seam::{Caller, Write};
use crate::state::world::{Effect, World};
use crate::wire::{Answer, Call, not_modelled, refuse};
use crate::{cloud, id, types, vault};

const MAX_BODY: usize = 4 << 20;

pub fn serve(world: &mut World, call: &Call) -> Answer {
    if call.path.eq_ignore_ascii_case("/metadata/endpoints") {
        return entra::cloud_metadata(call);
    }
    let principal = if call.caller == Caller::Other { None } else { Some(tokens::for_arm(world, call)?) };
    let request = Request { call, route: Route::parse(&call.path), principal };
    let route = &request.route;
    if let Some(other) = route.subscription.as_ref().filter(|id| !id.eq_ignore_ascii_case(cloud::SUBSCRIPTION_ID)) {
        refuse!(404, "SubscriptionNotFound", "The subscription '{other}' could not be found.");
    }
    let target = router::target(&call.method, route).ok_or_else(|| not_modelled(call))?;
    versions::check(call, route, target.versions())?;
    check_body(call)?;
    if let Some(action) = target.action(&call.method).filter(|_| !matches!(target, Target::List(_))) {
        rbac::authorize(world, &request, &action)?;
        links::authorize(world, &request, &action)?;
    }
    throttle::admit(world, &request)?;
    if let Some(group) = route.group().filter(|group| group.len() < call.path.len()) {
        groups::require(world, group, call)?;
    }
    if let Some(answer) = providers::intercept(world, &request) {
        return answer;
    }
    match call.is_write() {
        true => announce(world, &request, &target),
        false => dispatch(world, &request, &target),
    }
}

fn check_body(call: &Call) -> Answer<()> {
    if call.bytes.len() > MAX_BODY {
        refuse!(413, "RequestEntityTooLarge", "The request content size exceeds the maximum size of 4 MB.");
    }
    if matches!(call.method, Method::PUT | Method::PATCH) && !call.body.is_object() {
        refuse!(400, "InvalidRequestContent", "The request content was invalid and could not be deserialized.");
    }
    let media = call.header("content-type").unwrap_or("<null>");
    if !call.bytes.is_empty() && !media.starts_with("application/json") {
        refuse!(415, "UnsupportedMediaType", "The content media type '{media}' is not supported.");
    }
    Ok(())
}

/// Carries out a write, and tells the nodes of it ahead of all that it causes.
fn announce(world: &mut World, request: &Request, target: &Target) -> Answer {
    let Request { call, route, .. } = request;
    let subject = match target {
        Target::Part(..) => id::parent(&route.id),
        _ if route.kind == tags::TYPE => &route.scope,
        _ => &route.id,
    };
    if route.kind == tags::TYPE || route.kind.starts_with("microsoft.keyvault/") {
        vault::check_alone(world, call, id::top(subject))?;
    }
    if route.kind.eq_ignore_ascii_case(types::FEDERATED_CREDENTIAL) {
        federated_credentials::check_alone(world, call, id::top(subject))?;
    }
    let (before, position) = (catalog::find(world, subject), world.outbox.len());
    let reply = concurrency::write(world, request, |world| dispatch(world, request, target))?;
    if operations::named_by(&reply).and_then(|name| world.operations.get(&name)).is_some_and(|it| it.is_void) {
        return Ok(reply);
    }
    let is_deleted = call.method == Method::DELETE && matches!(target, Target::Item(_));
    let after = if is_deleted { None } else { catalog::find(world, subject) };
    if let Some(resource) = after.as_ref().or(before.as_ref()) {
        let write = Write {
            caller: call.caller,
            method: call.method.to_string(),
            path: call.path.clone(),
            body: call.body.clone(),
            resource_id: text(&resource["id"]).to_owned(),
            before,
            after,
        };
        world.outbox.insert(position, Effect::Wrote(Box::new(write)));
    }
    Ok(reply)
}

fn dispatch(world: &mut World, request: &Request, target: &Target) -> Answer {
    match (target, &request.call.method) {
        (Target::Endpoint(endpoint), _) => (endpoint.serve)(world, request),
        (Target::List(kind), &Method::GET) => view::list(world, request, kind),
        (Target::Item(kind), &Method::GET) => view::get(world, request, kind),
        (Target::Item(kind), &Method::PUT | &Method::PATCH) => write::serve(world, request, kind),
        (Target::Item(kind), &Method::DELETE) => deletion::serve(world, request, kind),
        (Target::Part(kind, part), _) => parts::serve(world, request, kind, part),
        _ => Err(not_modelled(request.call)),
    }
}
