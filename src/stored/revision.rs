//! Tells which nodes are outdated, and when the image is to be chosen again.
//!
//! A changed revision replaces every node of a scale set. So the document that is hashed here is a stored format: a
//! member may never be renamed or respelled, and a new one must be null, false or empty for whoever does not use it.
//! That is why it is written by hand, and not derived from the attributes' policies.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{ApiAccess, short_hash};
use crate::spec::{
    AuditLog, Etcd, Image, ImageReference, Machine, NodeSettings, Role, Script, SubjectAltName, SubnetId, Version,
    without_blanks,
};

/// What the user asked of one scale set's nodes, and which cluster they are for.
#[derive(Clone, Copy, Debug)]
pub struct Meaning<'a> {
    pub role: Role,
    pub machine: &'a Machine,
    pub version: Version,
    /// Never `latest`. Empty for an image that has no versions.
    pub image_version: &'a str,
    pub settings: &'a NodeSettings,
    pub incarnation: &'a str,
    pub subnet_id: &'a SubnetId,
    /// These two change only if somebody deletes the identity or the address, which the nodes cannot get over.
    pub identity_client_id: &'a str,
    pub api_url: &'a str,
    /// Azure adds the health extension only to new VMs.
    pub auto_repair: bool,
    /// Present exactly for servers.
    pub server: Option<ServerMeaning<'a>>,
}

/// What the user asked of servers alone.
#[derive(Clone, Copy, Debug)]
pub struct ServerMeaning<'a> {
    pub tls_san: &'a BTreeSet<SubjectAltName>,
    pub access: &'a ApiAccess,
    pub public_api: bool,
    pub etcd: &'a Etcd,
    pub security_responder: bool,
    pub etcd_disk_size_gb: Option<u32>,
    pub audit_log: Option<&'a AuditLog>,
}

/// Sixteen hexadecimal digits that change when a running node could not become what the user now asks for.
pub fn revision(meaning: &Meaning<'_>) -> String {
    let Meaning { role, machine, version, image_version, settings, incarnation, subnet_id, server, .. } = meaning;
    let document = without_blanks(json!({
        "role": role,
        "machine": machine_meaning(machine),
        "version": version,
        "image_version": image_version,
        "settings": settings_meaning(settings),
        "incarnation": incarnation,
        "subnet_id": lower(subnet_id),
        "identity_client_id": meaning.identity_client_id,
        "api_url": meaning.api_url,
        "auto_repair": meaning.auto_repair,
        "server": server.map(|ServerMeaning { tls_san, access, public_api, etcd, etcd_disk_size_gb, security_responder, audit_log }| json!({
            "tls_san": tls_san,
            "access": access.meaning(),
            "public_api": public_api,
            "snapshot_schedule_cron": etcd.snapshot_schedule_cron,
            "snapshot_retention": etcd.snapshot_retention,
            "replica_statestore_id": etcd.replica_statestore_id.as_ref().map(lower),
            "security_responder": security_responder,
            "etcd_disk_size_gb": etcd_disk_size_gb,
            "audit_policy": audit_log.map(|log| log.policy.as_ref().map_or("default".into(), |policy| policy.canonical())),
        })),
    }));
    short_hash(&document.to_string(), 16)
}

/// A hash of the settings that choose the image. While it stays the same, so does the image's version.
pub fn image_choice(machine: &Machine) -> String {
    let image = match machine.image() {
        Image::Marketplace(ImageReference { publisher, offer, sku, version }) => {
            format!("{publisher}:{offer}:{sku}:{version}")
        }
        Image::Custom(id) => id.to_string(),
    };
    short_hash(&format!("{image} {}", machine.node_generation).to_lowercase(), 12)
}

fn lower(text: &impl ToString) -> String {
    text.to_string().to_lowercase()
}

fn settings_meaning(settings: &NodeSettings) -> Value {
    let mut json = json!(settings);
    for (host, registry) in &settings.registries {
        json["registries"][host.as_str()]["password_secret_id"] =
            json!(registry.password_secret_id.as_ref().map(lower));
    }
    json
}

fn machine_meaning(machine: &Machine) -> Value {
    // Every field is named, so that a new one does not compile until somebody has decided whether it replaces nodes.
    let Machine {
        // These change on live nodes, or belong to the scale set and not to its VMs.
        node_count: _,
        node_labels: _,
        node_taints: _,
        zone_balance: _,
        single_placement_group: _,
        // These count through `image()` and the resolved version.
        source_image_reference: _,
        source_image_id: _,
        image_version: _,
        vm_size,
        zones,
        plan,
        os_disk_size_gb,
        os_disk_storage_account_type,
        disk_encryption_set_id,
        host_encryption_enabled,
        trusted_launch_enabled,
        data_disks,
        dns_servers,
        accelerated_networking_enabled,
        node_public_ip_enabled,
        admin_username,
        admin_ssh_public_key,
        rke2_config,
        sysctls,
        pre_userdata,
        post_userdata,
        node_generation,
    } = machine;
    let image = match machine.image() {
        Image::Marketplace(image) => format!("{}:{}:{}", image.publisher, image.offer, image.sku),
        Image::Custom(id) => id.to_string(),
    };
    let disks = BTreeSet::from_iter(data_disks).into_iter();
    let disks = disks.map(|disk| json!([disk.lun, disk.disk_size_gb, disk.caching, disk.storage_account_type]));
    json!({
        "vm_size": lower(vm_size),
        "zones": zones,
        "image": lower(&image),
        "plan": plan.as_ref().map(|plan| [&plan.name, &plan.product, &plan.publisher].map(lower)),
        "os_disk_size_gb": os_disk_size_gb,
        "os_disk_storage_account_type": os_disk_storage_account_type,
        "disk_encryption_set_id": disk_encryption_set_id.as_ref().map(lower),
        "host_encryption_enabled": host_encryption_enabled,
        "trusted_launch_enabled": trusted_launch_enabled,
        "data_disks": Vec::from_iter(disks),
        "dns_servers": dns_servers,
        "accelerated_networking_enabled": accelerated_networking_enabled,
        "node_public_ip_enabled": node_public_ip_enabled,
        "admin_username": admin_username,
        "admin_ssh_public_key": admin_ssh_public_key,
        // As pairs, because here `false` is not the same as leaving a key out.
        "rke2_config": rke2_config.as_ref().map(|config| Vec::from_iter(config.settings())),
        "sysctls": sysctls,
        "pre_userdata": pre_userdata.as_ref().map(Script::meaning),
        "post_userdata": post_userdata.as_ref().map(Script::meaning),
        "node_generation": node_generation,
    })
}
