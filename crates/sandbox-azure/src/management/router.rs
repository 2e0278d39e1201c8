//! What a path names: an endpoint, a resource, a list or a part.

use http::Method;

use super::catalog::kind;
use super::{polling, providers, subscription};
use crate::arm::kind::{Endpoint, Kind, action};
use crate::arm::tags;
use crate::authorization::{assignments, definitions};
use crate::compute::{actions, extensions, features, images, instance_views, interfaces, quotas, scale_sets, sizes};
use crate::network::{private_link, records, virtual_networks};
use crate::route::Route;
use crate::vault::{deleted, secrets};
use crate::{registry, storage};

static ENDPOINTS: &[&[Endpoint]] = &[
    polling::ENDPOINTS,
    subscription::ENDPOINTS,
    providers::ENDPOINTS,
    providers::REGISTRATIONS,
    tags::ENDPOINTS,
    assignments::ENDPOINTS,
    definitions::ENDPOINTS,
    virtual_networks::ENDPOINTS,
    private_link::RECORDS,
    private_link::SERVICES,
    records::ENDPOINTS,
    registry::ENDPOINTS,
    secrets::ENDPOINTS,
    deleted::ENDPOINTS,
    storage::ENDPOINTS,
    scale_sets::ENDPOINTS,
    actions::ENDPOINTS,
    extensions::ENDPOINTS,
    instance_views::ENDPOINTS,
    interfaces::ENDPOINTS,
    images::ENDPOINTS,
    sizes::ENDPOINTS,
    quotas::ENDPOINTS,
    features::ENDPOINTS,
];

/// What a path names.
pub enum Target {
    Endpoint(&'static Endpoint),
    Item(&'static Kind),
    List(&'static Kind),
    /// One of [`Kind::parts`], or their list.
    Part(&'static Kind, &'static str),
}

pub fn target(method: &Method, route: &Route) -> Option<Target> {
    let fits = |endpoint: &&Endpoint| *method == endpoint.method && endpoint.shape.eq_ignore_ascii_case(&route.shape);
    if let Some(endpoint) = ENDPOINTS.iter().copied().flatten().find(fits) {
        return Some(Target::Endpoint(endpoint));
    }
    let name = route.tail.as_ref().map_or_else(|| route.kind.clone(), |tail| format!("{}/{tail}", route.kind));
    if let Some(kind) = kind(&name) {
        return Some(if route.tail.is_some() { Target::List(kind) } else { Target::Item(kind) });
    }
    let (parent, last) = name.rsplit_once('/')?;
    let parent = kind(parent)?;
    parent.parts.iter().find(|part| part.eq_ignore_ascii_case(last)).map(|part| Target::Part(parent, part))
}

impl Target {
    pub fn versions(&self) -> &'static [&'static str] {
        match self {
            Self::Endpoint(endpoint) => endpoint.versions,
            Self::Item(kind) | Self::List(kind) | Self::Part(kind, _) => kind.versions,
        }
    }

    /// What a role must allow.
    pub fn action(&self, method: &Method) -> Option<String> {
        let verb = match *method {
            Method::GET | Method::HEAD => "read",
            Method::DELETE => "delete",
            _ => "write",
        };
        match self {
            Self::Endpoint(endpoint) => (!endpoint.action.is_empty()).then(|| endpoint.action.into()),
            Self::Item(kind) | Self::List(kind) => Some(action(kind.name, verb)),
            Self::Part(kind, part) => Some(format!("{}/{part}/{verb}", kind.name)),
        }
    }
}
