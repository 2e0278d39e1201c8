//! Whether a principal may do something.

use serde_json::Value;

use super::roles;
use crate::json::{is, items, text};
use crate::route::Request;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, refuse};
use crate::{cloud, id, types};

/// Which of a role's lists decide.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plane {
    Control,
    Data,
}

/// Whether an action fits a pattern, in which `*` stands for any text.
pub fn matches(pattern: &str, action: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern.eq_ignore_ascii_case(action) };
    action.get(..head.len()).is_some_and(|start| start.eq_ignore_ascii_case(head))
        && (head.len()..=action.len()).any(|from| action.get(from..).is_some_and(|end| matches(rest, end)))
}

fn grants(permissions: &Value, plane: Plane, action: &str) -> bool {
    let [allowed, excepted] = match plane {
        Plane::Control => ["actions", "notActions"],
        Plane::Data => ["dataActions", "notDataActions"],
    };
    let any = |list: &Value| items(list).iter().any(|pattern| matches(text(pattern), action));
    items(permissions).iter().any(|permission| any(&permission[allowed]) && !any(&permission[excepted]))
}

/// The client is an Owner of the subscription, without an assignment that it could see or delete.
fn is_innate(world: &World, principal: &str, plane: Plane, action: &str) -> bool {
    let role = world.faults.client_role.as_ref();
    principal == cloud::CLIENT_OBJECT_ID && role.map_or(plane == Plane::Control, |role| grants(role, plane, action))
}

fn is_denied(world: &World, principal: &str, action: &str, scope: &str) -> bool {
    let denies = |(denied, place): &(String, String)| matches(denied, action) && matches(place, scope);
    principal == cloud::CLIENT_OBJECT_ID && world.faults.denied.iter().any(denies)
}

/// The assignments that have propagated and allow an action.
fn allowing<'a>(
    world: &'a World,
    principal: &'a str,
    plane: Plane,
    action: &'a str,
    scope: &'a str,
) -> impl Iterator<Item = &'a Entry> {
    world.store.list(types::ROLE_ASSIGNMENT, "").filter(move |entry| {
        let assignment = entry.properties();
        is(&assignment["principalId"], principal)
            && id::within(scope, text(&assignment["scope"]))
            && entry.hidden["effective"].as_i64() <= Some(world.now)
            && roles::find(world, text(&assignment["roleDefinitionId"]))
                .is_some_and(|role| grants(&role["properties"]["permissions"], plane, action))
    })
}

/// Decides one request. An assignment that `late-roles` holds back uses up one of its refusals.
pub fn allows(world: &mut World, principal: &str, plane: Plane, action: &str, scope: &str) -> bool {
    if is_denied(world, principal, action, scope) {
        return false;
    }
    if is_innate(world, principal, plane, action) {
        return true;
    }
    let ids: Vec<_> = allowing(world, principal, plane, action, scope).map(|entry| entry.id().to_owned()).collect();
    ids.iter().any(|id| !world.faults.holds_back(id))
}

/// As [`allows`], without counting as a use.
pub fn has(world: &World, principal: &str, plane: Plane, action: &str, scope: &str) -> bool {
    !is_denied(world, principal, action, scope)
        && (is_innate(world, principal, plane, action)
            || allowing(world, principal, plane, action, scope).next().is_some())
}

/// Whether a request's caller could do something in ARM. For filtering lists.
pub fn could(world: &World, request: &Request, action: &str, scope: &str) -> bool {
    request.principal.as_deref().is_none_or(|principal| has(world, principal, Plane::Control, action, scope))
}

/// Refuses an ARM request whose caller lacks an action on the request's own path.
pub fn authorize(world: &mut World, request: &Request, action: &str) -> Answer<()> {
    let scope = &request.route.id;
    match &request.principal {
        Some(principal) if !allows(world, principal, Plane::Control, action, scope) => refuse!(
            403,
            "AuthorizationFailed",
            "The client '{principal}' with object id '{principal}' does not have authorization to perform action \
             '{action}' over scope '{scope}' or the scope is invalid. If access was recently granted, please refresh \
             your credentials."
        ),
        _ => Ok(()),
    }
}
