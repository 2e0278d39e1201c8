//! Where every request enters: it goes to the service that its host names, past any faults, and into the report.

pub mod faults;
pub mod imds;
mod latency;

use std::sync::Arc;

use bytes::Bytes;
use http::Request;

use self::faults::Fate;
use crate::access::entra;
use crate::clock::http_date;
use crate::network::outbound;
use crate::report::RequestReport;
use crate::runtime::Runtime;
use crate::seam::Caller;
use crate::service::Service;
use crate::state::world::World;
use crate::wire::{Answer, Call, Origin, Reply, not_modelled};
use crate::{management, registry, storage, vault};

/// Answers a request. `None` if the reply does not arrive.
pub fn exchange(runtime: &Arc<Runtime>, call: Call) -> Option<Reply> {
    runtime.change(|world| {
        if Service::at(&call.host).is_some_and(|service| !service.resolves(world)) {
            return None;
        }
        let fate = if call.caller == Caller::Client { faults::fate(world, &call) } else { Fate::Served };
        let (reply, arrives) = match fate {
            Fate::Served => (serve(world, &call).map(|reply| faults::staled(world, &call, reply)), true),
            Fate::ReplyLost => (serve(world, &call), false),
            Fate::Refused(reply) => (Err(reply), true),
            Fate::Dropped => return None,
        };
        let latency = latency::of(world, &call, reply.is_ok());
        let reply = Reply { latency, ..reply.unwrap_or_else(|refusal| refusal) }.with("date", http_date(world.now));
        runtime.requests().push(RequestReport {
            caller: call.caller,
            method: call.method.to_string(),
            url: call.url,
            status: reply.status,
            body: call.body,
            time: world.now as f64 / 1000.0,
        });
        arrives.then_some(reply)
    })
}

fn serve(world: &mut World, call: &Call) -> Answer {
    match (&call.origin, Service::at(&call.host)) {
        (Origin::Host(vm), _) => imds::serve(world, call, vm),
        (_, Some(Service::Arm)) => management::serve(world, call),
        (_, Some(Service::Login)) => entra::serve(world, call, fetch_public),
        (_, Some(Service::Vault(name))) => vault::data_plane::serve(world, call, name),
        (_, Some(Service::Blob(name))) => storage::blobs::serve(world, call, name),
        (_, Some(Service::Website(name))) => storage::website::serve(world, call, name),
        (_, Some(Service::Registry(name))) => registry::data_plane::serve(world, call, name),
        (_, None) => Err(not_modelled(call)),
    }
}

/// The body that an anonymous visitor from the internet gets at a URL. Only Storage publishes anything here.
pub fn fetch_public(world: &mut World, url: &str) -> Option<Bytes> {
    let request = Request::get(url).body(Bytes::new()).ok().filter(|_| url.starts_with("https://"))?;
    let call = Call::new(Caller::Other, Origin::Internet(outbound::REMOTE_ADDRESS), request);
    matches!(Service::at(&call.host)?, Service::Blob(_) | Service::Website(_)).then_some(())?;
    serve(world, &call).ok().map(|reply| reply.body)
}
