//! Every type of resource that ARM serves.

use serde_json::Value;

use super::groups;
use crate::arm::kind::Kind;
use crate::arm::view;
use crate::authorization::{assignments, definitions, federated_credentials, identities};
use crate::compute::{self, instances, run_commands, scale_sets};
use crate::json::text;
use crate::network::{addresses, balancers, private_link, records, security_groups, virtual_networks};
use crate::state::store::Entry;
use crate::state::world::World;
use crate::vault::{self, secrets};
use crate::{id, registry, storage};

pub static KINDS: &[&Kind] = &[
    &groups::GROUPS,
    &identities::IDENTITIES,
    &federated_credentials::CREDENTIALS,
    &assignments::ASSIGNMENTS,
    &definitions::DEFINITIONS,
    &virtual_networks::NETWORKS,
    &virtual_networks::ROUTE_TABLES,
    &addresses::PUBLIC_ADDRESSES,
    &addresses::NAT_GATEWAYS,
    &security_groups::GROUPS,
    &balancers::BALANCERS,
    &private_link::ENDPOINTS,
    &private_link::ZONE_GROUPS,
    &private_link::ZONES,
    &private_link::ZONE_LINKS,
    &records::ADDRESSES,
    &records::ALIASES,
    &registry::REGISTRIES,
    &vault::VAULTS,
    &secrets::SECRETS,
    &storage::ACCOUNTS,
    &storage::BLOB_SERVICES,
    &storage::FILE_SERVICES,
    &storage::CONTAINERS,
    &storage::lifecycle::POLICIES,
    &scale_sets::SCALE_SETS,
    &instances::INSTANCES,
    &run_commands::COMMANDS,
    &compute::DISKS,
    &compute::SNAPSHOTS,
    &compute::ENCRYPTION_SETS,
    &compute::MACHINES,
    &compute::MANAGED_IMAGES,
    &compute::GALLERIES,
    &compute::GALLERY_IMAGES,
    &compute::GALLERY_VERSIONS,
];

pub fn kind(name: &str) -> Option<&'static Kind> {
    KINDS.iter().copied().find(|kind| kind.name.eq_ignore_ascii_case(name))
}

/// Any resource, as a plain GET returns it.
pub fn describe(world: &World, entry: &Entry) -> Value {
    kind(text(&entry.body["type"])).map_or_else(|| entry.body.clone(), |kind| view::of(world, kind, entry, ""))
}

/// The same by its id, which may also be that of a part.
pub fn find(world: &World, id: &str) -> Option<Value> {
    let whole = world.store.get(id).or_else(|| world.store.get(id::parent(id)))?;
    view::find(world, kind(text(&whole.body["type"]))?, id)
}
