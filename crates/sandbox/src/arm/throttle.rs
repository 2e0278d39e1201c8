//! Azure's token buckets. They refill as many times faster as the sandbox runs, so without a speed none runs dry.

use std::collections::BTreeMap;

use http::Method;

use super::Request;
use crate::id;
use crate::wire::{Answer, Reply, refusal};
use crate::world::{Millis, World};

/// The tokens left in each bucket, and when that was so.
#[derive(Default)]
pub struct Buckets(BTreeMap<String, (f64, Millis)>);

struct Limit {
    name: String,
    code: &'static str,
    size: f64,
    per_second: f64,
}

/// Takes a token from each bucket that a request counts against, or refuses it and takes none.
pub fn admit(world: &mut World, request: &Request) -> Answer<()> {
    let (Some(speed), Some(principal)) = (world.speed, &request.principal) else { return Ok(()) };
    let mut left = Vec::new();
    for limit in [Some(of_principal(principal, &request.call.method)), of_compute(request)].into_iter().flatten() {
        let rate = limit.per_second * speed;
        let (tokens, then) = world.buckets.0.get(&limit.name).copied().unwrap_or((limit.size, world.now));
        let tokens = limit.size.min(tokens + (world.now - then) as f64 / 1000.0 * rate);
        if tokens < 1.0 {
            return Err(throttled(limit.code, &limit.name, ((1.0 - tokens) / rate).ceil() as u32));
        }
        left.push((limit.name, (tokens - 1.0, world.now)));
    }
    world.buckets.0.extend(left);
    Ok(())
}

pub fn throttled(code: &str, what: &str, seconds: u32) -> Reply {
    let message = format!("Too many requests have been received for {what}. Please try again after {seconds} seconds.");
    refusal(429, code, message).with("retry-after", seconds)
}

fn of_principal(principal: &str, method: &Method) -> Limit {
    let (what, size, per_second) = match *method {
        Method::GET | Method::HEAD => ("reads", 250.0, 25.0),
        Method::DELETE => ("deletes", 200.0, 10.0),
        _ => ("writes", 200.0, 10.0),
    };
    Limit { name: format!("{what} by {principal}"), code: "SubscriptionRequestsThrottled", size, per_second }
}

fn of_compute(Request { call, route, .. }: &Request) -> Option<Limit> {
    let below = route.shape.strip_prefix("microsoft.compute/virtualmachinescalesets/*")?;
    let (set, is_on_instance) = (id::top(&route.id), below.starts_with("/virtualmachines/*"));
    let instance = if below.ends_with("/runcommands/*") { id::parent(&route.id) } else { &route.id };
    let (what, subject, size, per_minute) = match (&call.method, is_on_instance) {
        (&Method::GET, true) => ("reads", instance, 36.0, 12.0),
        (&Method::GET, false) if below == "/instanceview" => ("instance views", set, 30.0, 10.0),
        (&Method::GET, false) if below.is_empty() => ("reads", set, 36.0, 12.0),
        (&Method::GET, false) => ("lists of instances", "the subscription", 1080.0, 360.0),
        (&Method::DELETE, true) => ("deletes", instance, 12.0, 4.0),
        (_, true) => ("writes", instance, 12.0, 4.0),
        (&Method::DELETE, false) => ("deletes", set, 12.0, 4.0),
        (_, false) => ("writes", set, 12.0, 4.0),
    };
    let name = format!("{what} of {}", subject.to_ascii_lowercase());
    Some(Limit { name, code: "OperationNotAllowed", size, per_second: per_minute / 60.0 })
}
