//! How a resource provider describes itself to ARM.

use serde_json::Value;

use crate::json::at;
use crate::route::Request;
use crate::seam::Caller;
use crate::state::operation::Failure;
use crate::state::store::{Entry, Lease};
use crate::state::world::World;
use crate::timings::{self, Timing};
use crate::types;
use crate::wire::Answer;

/// The form of a type's ETags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Etag {
    None,
    /// Network's `W/"<guid>"`.
    Weak,
    /// Compute's `"<number>"`.
    Counter,
    /// Private DNS's bare GUID.
    Guid,
}

/// A type of resource.
pub struct Kind {
    pub name: &'static str,
    pub versions: &'static [&'static str],
    /// Properties that API versions before the given one neither take nor show.
    pub since: &'static [(&'static str, &'static str)],
    /// Whether it has a location and tags, and shows in its group's listing.
    pub tracked: bool,
    /// The child types that lie inside its `properties`.
    pub parts: &'static [&'static str],
    pub etag: Etag,
    /// Whether a PUT keeps what it leaves out.
    pub merges: bool,
    /// The status of a PUT that creates.
    pub created: u16,
    /// The `provisioningState` during a creation and during an update. Empty if it has none.
    pub pending: [&'static str; 2],
    pub create: Timing,
    pub update: Timing,
    pub delete: Timing,
    /// The error code for one that does not exist.
    pub missing: &'static str,
    /// The error code for deleting it, or a part, while something links to it. With none, that is allowed.
    pub in_use: Option<&'static str>,
    /// Refuses a write, or fills in Azure's defaults. It changes no resource.
    pub admit: fn(&mut World, &mut Draft) -> Answer<()>,
    /// Follows a write that is stored.
    pub stored: fn(&mut World, &mut Draft),
    /// Adds what is computed to a GET, given its `$expand` in lower case.
    pub present: fn(&World, &Entry, &mut Value, &str),
    /// A deletion begins.
    pub deleting: fn(&mut World, &str, Caller),
    /// It is about to vanish, with all below it.
    pub removing: fn(&mut World, &str),
}

impl Kind {
    /// A tracked resource that is stored as it is sent, at once.
    pub const PLAIN: Self = Self {
        name: "",
        versions: &[],
        since: &[],
        tracked: true,
        parts: &[],
        etag: Etag::None,
        merges: false,
        created: 201,
        pending: ["Succeeded"; 2],
        create: timings::IMMEDIATE,
        update: timings::IMMEDIATE,
        delete: timings::IMMEDIATE,
        missing: "ResourceNotFound",
        in_use: None,
        admit: |_, _| Ok(()),
        stored: |_, _| {},
        present: |_, _, _, _| {},
        deleting: |_, _, _| {},
        removing: |_, _| {},
    };

    /// A child resource with no state of its own.
    pub const CHILD: Self = Self { tracked: false, pending: [""; 2], missing: "NotFound", ..Self::PLAIN };

    /// The properties that a request's API version does not know.
    pub fn unknown_to(&self, request: &Request) -> impl Iterator<Item = &'static str> {
        let version = request.call.parameter("api-version");
        let later = self.since.iter().filter(move |(_, since)| version.is_some_and(|version| version < *since));
        later.map(|(property, _)| *property)
    }
}

/// A write on its way into the store.
pub struct Draft {
    /// As Azure spells it.
    pub id: String,
    pub caller: Caller,
    /// The API version of the request.
    pub version: Option<String>,
    /// The resource that it will be. Its `properties` are an object.
    pub body: Value,
    pub hidden: Value,
    pub leases: Vec<Lease>,
    /// The body that it replaces, or null.
    pub old: Value,
    pub timing: Timing,
    /// How its operation will fail.
    pub failure: Option<Failure>,
    /// Whether its hooks, and not the clock, end its operation.
    pub open_ended: bool,
}

impl Draft {
    pub fn name(&self) -> &str {
        crate::id::name(&self.id)
    }

    pub fn is_new(&self) -> bool {
        self.old.is_null()
    }

    pub fn properties(&mut self) -> &mut Value {
        at(&mut self.body, "properties")
    }

    /// Sets a read-only property to what it was, or at first to `value`.
    pub fn keep(&mut self, property: &str, value: impl Into<Value>) {
        let old = self.old["properties"].get(property).cloned();
        self.properties()[property] = old.unwrap_or_else(|| value.into());
    }
}

/// A path that is no plain read or write of a resource.
pub struct Endpoint {
    pub method: &'static str,
    /// The path from the namespace on, with `*` for each name.
    pub shape: &'static str,
    pub versions: &'static [&'static str],
    /// What the caller must be allowed. Empty if any caller may, or if `serve` decides.
    pub action: &'static str,
    pub serve: fn(&mut World, &Request) -> Answer,
}

/// An [`Endpoint`], in one line.
pub const fn endpoint(
    (method, shape): (&'static str, &'static str),
    versions: &'static [&'static str],
    action: &'static str,
    serve: fn(&mut World, &Request) -> Answer,
) -> Endpoint {
    Endpoint { method, shape, versions, action, serve }
}

/// The action that reads, writes or deletes a type.
pub fn action(kind: &str, verb: &str) -> String {
    match kind == types::RESOURCE_GROUP {
        true => format!("Microsoft.Resources/subscriptions/resourceGroups/{verb}"),
        false => format!("{kind}/{verb}"),
    }
}
