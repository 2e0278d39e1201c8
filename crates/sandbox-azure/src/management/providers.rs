//! Resource providers, and the subscription's registration with each.
//!
//! All are registered, except under `unregistered-providers`. Then the client's writes are refused until it has asked
//! for the registration and that has ended. Reads go on working.

use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};

use super::catalog;
use crate::arm::kind::{Endpoint, endpoint};
use crate::arm::versions::{ANY, RESOURCES};
use crate::arm::{paging, regions};
use crate::route::Request;
use crate::seam::Caller;
use crate::state::faults::Registration;
use crate::state::world::World;
use crate::wire::{Answer, Reply};
use crate::{id, timings};

/// Declares the providers that a new subscription lacks, each with its `register` action.
macro_rules! optional {
    ($($namespace:literal),+) => {
        const OPTIONAL: &[&str] = &[$($namespace),+];
        pub const REGISTRATIONS: &[Endpoint] = &[$(endpoint(
            ("POST", concat!($namespace, "/register")),
            ANY,
            concat!($namespace, "/register/action"),
            register,
        )),+];
    };
}

optional!(
    "Microsoft.Compute",
    "Microsoft.ContainerRegistry",
    "Microsoft.KeyVault",
    "Microsoft.ManagedIdentity",
    "Microsoft.Network",
    "Microsoft.Storage"
);

pub const ENDPOINTS: &[Endpoint] = &[
    endpoint(("GET", "Microsoft.Resources/providers"), RESOURCES, "", |world, request| {
        let namespaces: BTreeSet<_> = catalog::KINDS.iter().filter_map(|kind| kind.name.split('/').next()).collect();
        let providers: Vec<_> = namespaces.into_iter().map(|namespace| describe(world, namespace)).collect();
        paging::values(world, request.call, providers)
    }),
    endpoint(("GET", "Microsoft.Resources/providers/*"), RESOURCES, "", |world, request| {
        Reply::ok(&describe(world, request.route.name()))
    }),
];

const REGISTERED: &str = "Registered";
/// Where nothing waits, a registration lasts for this many looks at it, the first of which is its own reply.
const LOOKS: u32 = 3;

fn optional(namespace: &str) -> Option<&'static str> {
    OPTIONAL.iter().copied().find(|own| own.eq_ignore_ascii_case(namespace))
}

/// Looks at a provider's `registrationState`.
fn state(world: &mut World, namespace: &str) -> &'static str {
    let (Some(asked), Some(namespace)) = (&mut world.faults.registrations, optional(namespace)) else {
        return REGISTERED;
    };
    let Some(registration) = asked.get_mut(namespace) else { return "NotRegistered" };
    registration.looks = registration.looks.saturating_add(1);
    let has_ended = registration.ends <= world.now || world.speed.is_none() && registration.looks > LOOKS;
    if has_ended { REGISTERED } else { "Registering" }
}

fn register(world: &mut World, request: &Request) -> Answer {
    let (namespace, is_client) = (request.route.name(), request.call.caller == Caller::Client);
    // `arm` waits for the end of what it begins, and here there is no operation to wait for.
    let ends = if is_client { world.deadline(timings::REGISTRATION) } else { world.now };
    if let Some((asked, namespace)) = world.faults.registrations.as_mut().zip(optional(namespace)) {
        let registration = asked.entry(namespace.into()).or_insert(Registration { ends, looks: 0 });
        registration.ends = registration.ends.min(ends);
    }
    Reply::ok(&describe(world, namespace))
}

/// ARM's own answer to a request for a provider that is not registered, if it does not pass the request on.
pub fn intercept(world: &mut World, request: &Request) -> Option<Answer> {
    let Request { call, route, .. } = request;
    let namespace = optional(route.kind.split('/').next()?)?;
    let is_write = call.is_write() && call.method != Method::DELETE && route.tail.as_deref() != Some("register");
    let is_quota = route.shape == "microsoft.compute/locations/*/usages";
    if call.caller != Caller::Client || !is_write && !is_quota || state(world, namespace) == REGISTERED {
        return None;
    }
    let message = format!(
        "The subscription is not registered to use namespace '{namespace}'. See https://aka.ms/rps-not-found for how \
         to register subscriptions."
    );
    let code = "MissingSubscriptionRegistration";
    let details = json!([{ "code": code, "target": namespace, "message": message }]);
    Some(match is_quota {
        true => paging::values(world, call, []),
        false => Err(Reply::json(409, &json!({ "error": { "code": code, "message": message, "details": details } }))),
    })
}

fn describe(world: &mut World, namespace: &str) -> Value {
    let types = catalog::KINDS.iter().filter_map(|kind| {
        let (_, name) = kind.name.split_once('/').filter(|(own, _)| own.eq_ignore_ascii_case(namespace))?;
        Some(json!({ "resourceType": name, "apiVersions": kind.versions }))
    });
    // Azure's cloud controller learns from this one which zones to spread a public address over.
    let zones = regions::REGIONS.iter().map(|(_, display, zones)| json!({ "location": display, "zones": zones }));
    let machines = json!({ "resourceType": "virtualMachines", "zoneMappings": zones.collect::<Value>() });
    let types = types.chain(namespace.eq_ignore_ascii_case("Microsoft.Compute").then_some(machines));
    json!({
        "id": format!("{}/providers/{namespace}", id::subscription()),
        "namespace": namespace,
        "registrationState": state(world, namespace),
        "resourceTypes": types.collect::<Value>(),
    })
}
