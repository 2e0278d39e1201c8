//! Microsoft.Compute: Uniform scale sets, their instances, and what those are made from.

pub mod actions;
pub mod agent;
mod agent_view;
mod changes;
pub mod concurrency;
mod data_disks;
mod extension_rules;
pub mod extensions;
pub mod features;
mod fips;
pub mod fleet;
mod hardware;
pub mod images;
pub mod instance_views;
pub mod instances;
pub mod interfaces;
mod model;
pub mod power;
pub mod quotas;
pub mod repairs;
pub mod run_commands;
pub mod scale_in;
pub mod scale_sets;
pub mod sizes;

use serde_json::json;

use crate::arm::kind::Kind;
use crate::arm::versions;
use crate::json::fill;
use crate::timings;

pub static DISKS: Kind = Kind {
    name: "Microsoft.Compute/disks",
    versions: versions::DISKS,
    pending: ["Updating"; 2],
    create: timings::DISK_WRITE,
    update: timings::DISK_WRITE,
    delete: timings::DISK_WRITE,
    in_use: Some("OperationNotAllowed"),
    admit: |world, draft| {
        fill(&mut draft.body, json!({ "sku": { "name": "Standard_LRS" } }));
        draft.keep("uniqueId", world.guid());
        draft.keep("timeCreated", world.timestamp());
        Ok(())
    },
    present: |world, entry, body, _| {
        let user = world.store.users(entry.id()).next();
        body["properties"]["diskState"] = if user.is_some() { "Attached" } else { "Unattached" }.into();
        body["managedBy"] = json!(user.map(|user| user.id()));
    },
    ..Kind::PLAIN
};

pub static SNAPSHOTS: Kind = Kind { name: "Microsoft.Compute/snapshots", versions: versions::DISKS, ..Kind::PLAIN };

pub static ENCRYPTION_SETS: Kind =
    Kind { name: "Microsoft.Compute/diskEncryptionSets", versions: versions::DISKS, ..Kind::PLAIN };

/// Single VMs are only recorded. Nothing runs in them.
pub static MACHINES: Kind =
    Kind { name: "Microsoft.Compute/virtualMachines", versions: versions::SINGLE_VMS, ..Kind::PLAIN };

pub static MANAGED_IMAGES: Kind = Kind { name: "Microsoft.Compute/images", versions: versions::COMPUTE, ..Kind::PLAIN };

const GALLERY: Kind = Kind { versions: versions::GALLERIES, ..Kind::PLAIN };
pub static GALLERIES: Kind = Kind { name: "Microsoft.Compute/galleries", ..GALLERY };
pub static GALLERY_IMAGES: Kind = Kind { name: "Microsoft.Compute/galleries/images", ..GALLERY };
pub static GALLERY_VERSIONS: Kind = Kind { name: "Microsoft.Compute/galleries/images/versions", ..GALLERY };
