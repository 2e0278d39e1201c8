//! The few requests that take time, so that two of them can be under way at once.
//!
//! All others are answered in no time, and could never meet. The client's write to a vault, a private endpoint or a
//! federated credential is carried out at once and answered a moment later, at every speed. So a client that waits for
//! each reply never meets its own writes, and one that sends several side by side does.

use std::time::Duration;

use crate::arm::tags;
use crate::route::Route;
use crate::seam::Caller;
use crate::service::Service;
use crate::state::world::World;
use crate::wire::Call;
use crate::{id, timings, types};

/// Notes that a request is under way, if it is one of these, and returns how long its reply takes. One that was
/// refused is answered with the write that it met, or else at once.
pub fn of(world: &mut World, call: &Call, is_accepted: bool) -> Duration {
    let Some(subject) = subject(world, call) else { return Duration::ZERO };
    let now = world.now;
    world.in_flight.retain(|_, until| *until > now);
    if is_accepted {
        world.in_flight.insert(subject.clone(), now + timings::CONTENDED_WRITE_MILLIS);
    }
    Duration::from_millis(world.in_flight.get(&subject).map_or(0, |until| until.abs_diff(now)))
}

fn subject(world: &World, call: &Call) -> Option<String> {
    let subject = match Service::at(&call.host).filter(|_| call.caller == Caller::Client && call.is_write())? {
        // At the vault's own host, only writes to the same secret meet.
        Service::Vault(name) => {
            let (vault, secret) = (world.store.named(types::VAULT, name)?, call.path.split('/').nth(2)?);
            return Some(format!("{}/secrets/{secret}", vault.id()).to_ascii_lowercase());
        }
        Service::Arm => match Route::parse(&call.path) {
            route if route.kind == tags::TYPE => world.store.get(&route.scope)?,
            route if route.kind.starts_with("microsoft.keyvault/") => world.store.get(id::top(&route.id))?,
            route if route.kind.eq_ignore_ascii_case(types::FEDERATED_CREDENTIAL) => {
                return Some(id::top(&route.id).to_ascii_lowercase());
            }
            route => world.store.get(&route.id)?,
        },
        Service::Login | Service::Blob(_) | Service::Website(_) | Service::Registry(_) => return None,
    };
    let is_contended = [types::VAULT, types::PRIVATE_ENDPOINT].iter().any(|kind| subject.body["type"] == *kind);
    is_contended.then(|| subject.id().to_ascii_lowercase())
}
