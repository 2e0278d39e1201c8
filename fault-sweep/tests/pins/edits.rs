//! A few configurations, and at least one edit of every attribute. A new attribute needs one here.

use sandbox_azure::cloud;
use serde_json::{Value, json};

use crate::lab::{CLUSTER, POOL, STORE, Stack};

pub const NEXT_VERSION: &str = "v1.36.3+rke2r1";
/// Is in every setting that may hold a secret.
pub const SECRET: &str = "hunter2";

const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
const CERTIFICATE: &str = include_str!("example-ca.pem");

/// A resource, and what is merged into its configuration.
pub type Edit = (&'static str, Value);

fn id(path: &str) -> String {
    format!("/subscriptions/{}/resourceGroups/{}/providers/Microsoft.{path}", cloud::SUBSCRIPTION_ID, cloud::GROUP)
}

/// The ids of so many container registries, of which a lab has two.
pub fn registries(count: usize) -> Vec<String> {
    (1..=count).map(|number| id(&format!("ContainerRegistry/registries/registry{number}"))).collect()
}

fn image(urn: &str) -> Value {
    let [publisher, offer, sku] = urn.split(':').collect::<Vec<_>>()[..] else { panic!("{urn} has not three parts") };
    json!({ "publisher": publisher, "offer": offer, "sku": sku })
}

/// Each member of `edits` as an edit of its own.
fn each(resource: &'static str, edits: Value) -> Vec<Edit> {
    edits.as_object().unwrap().iter().map(|(name, value)| (resource, json!({ name: value }))).collect()
}

fn within(object: &str, edits: Value) -> Vec<Edit> {
    each(CLUSTER, edits).into_iter().map(|(resource, edit)| (resource, json!({ object: edit }))).collect()
}

/// The same for the servers and for the pool.
fn of_machines(edits: Value) -> Vec<Edit> {
    [within("control_plane", edits.clone()), each(POOL, edits)].concat()
}

/// Edits of [`Stack::plain`].
pub fn of_plain() -> Vec<Edit> {
    let (other_subnet, timeouts) = (format!("{}2", cloud::SUBNET_ID), json!({ "update": "90m" }));
    [
        each(
            STORE,
            json!({
                "name": "other",
                "resource_group_name": "other",
                "location": "usgovarizona",
                "purge_protection_enabled": true,
                "soft_delete_retention_days": 30,
                "public_network_access_enabled": false,
                "private_endpoint": { "subnet_id": cloud::SUBNET_ID },
                "snapshot_replication": "GRS",
                "reader_object_ids": [cloud::CLIENT_ID],
                "create_role_assignments": false,
                "deletion_protection": true,
                "tags": { "team": "a" },
                "timeouts": timeouts,
            }),
        ),
        each(
            CLUSTER,
            json!({
                "name": "other",
                "statestore_id": id("KeyVault/vaults/other"),
                "subnet_id": other_subnet,
                "resource_group_name": "other",
                "rke2_version": NEXT_VERSION,
                "authorized_ip_ranges": [],
                "ssh_authorized_ip_ranges": ["203.0.113.7"],
                "api_private_ip_address": "10.0.0.99",
                "tls_san": ["api.example.test"],
                "api_dns": { "name": "api.example.test" },
                "entra_id": { "client_id": cloud::CLIENT_ID },
                "workload_identity": {},
                "manifests": { "a": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}" },
                "helm_charts": { "a": { "chart": "oci://registry.test/a" } },
                "secrets": { "a": { "namespace": "a", "data": { "a": id("KeyVault/vaults/absent/secrets/a") } } },
                "audit_log": {},
                "container_registry_ids": registries(1),
                "cis_profile": true,
                "selinux": true,
                "airgap": { "artifact_url": "https://mirror.test" },
                "registries": { "docker.io": { "endpoints": ["https://mirror.test"] } },
                "trusted_ca_pem": CERTIFICATE,
                "http_proxy_config": { "https_proxy": "http://proxy.test:3128" },
                "deletion_protection": true,
                "tags": { "team": "a" },
                "timeouts": timeouts,
            }),
        ),
        within(
            "network_profile",
            json!({
                "cni": "cilium",
                "multus_enabled": true,
                "pod_cidr": "10.52.0.0/16",
                "service_cidr": "10.53.0.0/16",
                "outbound_type": "userDefinedRouting",
                "outbound_ip_count": 2,
                "outbound_ports_allocated": 1024,
            }),
        ),
        within("addons", json!({ "disk_csi": false, "cluster_autoscaler": true, "security_responder": true })),
        within("etcd", json!({ "snapshot_schedule_cron": "@daily", "snapshot_retention": 3 })),
        within(
            "identity",
            json!({
                "server_identity_id": id("ManagedIdentity/userAssignedIdentities/mine"),
                "agent_identity_id": id("ManagedIdentity/userAssignedIdentities/mine"),
            }),
        ),
        each(
            POOL,
            json!({
                "name": "other",
                "rke2_version": "v1.35.7+rke2r2",
                "subnet_id": other_subnet,
                "priority": "Spot",
                "auto_repair_enabled": true,
                "upgrade_settings": { "max_surge": "2" },
                "tags": { "team": "a" },
                "timeouts": timeouts,
            }),
        ),
        of_machines(json!({
            "node_count": 3,
            "vm_size": "Standard_D8s_v5",
            "zones": ["1"],
            "single_placement_group": true,
            "source_image_reference": image("RedHat:RHEL:9-lvm-gen2"),
            "source_image_id": "/communityGalleries/g/images/a/versions/1.0.0",
            "plan": { "name": "a", "product": "b", "publisher": "c" },
            "os_disk_size_gb": 64,
            "os_disk_storage_account_type": "Standard_LRS",
            "disk_encryption_set_id": id("Compute/diskEncryptionSets/a"),
            "host_encryption_enabled": true,
            "trusted_launch_enabled": true,
            "data_disks": [{ "lun": 0, "disk_size_gb": 32 }],
            "dns_servers": ["168.63.129.16"],
            "accelerated_networking_enabled": true,
            "node_public_ip_enabled": true,
            "admin_username": "ops",
            "admin_ssh_public_key": SSH_KEY,
            "node_labels": { "tier": "web" },
            "node_taints": ["a:PreferNoSchedule"],
            "rke2_config": "v: 1",
            "sysctls": { "net.core.somaxconn": "1024" },
            "pre_userdata": "true",
            "post_userdata": "true",
            "node_generation": 1,
        })),
        // What is judged by more than its own value.
        of_machines(json!({ "source_image_reference": image("Canonical:ubuntu-24_04-lts:ubuntu-pro") })),
        of_machines(json!({ "source_image_reference": image("Canonical:ubuntu-24_04-lts:server") })),
        each(CLUSTER, json!({ "api_private_ip_address": "10.0.0.4", "rke2_version": "v1.34.3+rke2r1" })),
        within("control_plane", json!({ "rke2_config": "cluster-domain: example.test" })),
        each(POOL, json!({ "subnet_id": cloud::SUBNET_ID, "rke2_version": "v1.35.7+rke2r1" })),
        each(POOL, json!({ "cluster_data": { "incarnation": "000000000000" } })),
        each(POOL, json!({ "cluster_data": { "id": id("Network/loadBalancers/other-api") } })),
        each(POOL, json!({ "cluster_data": { "rke2_version": NEXT_VERSION } })),
        each(POOL, json!({ "cluster_data": { "node_settings": node_settings_with_selinux() } })),
        each(POOL, json!({ "cluster_data": { "autoscaler": true } })),
        // What needs another edit beside it.
        vec![
            (CLUSTER, json!({ "private_cluster_enabled": false, "authorized_ip_ranges": [] })),
            (CLUSTER, json!({ "addons": { "cloud_controller": false, "disk_csi": false } })),
            (CLUSTER, json!({ "rotation": { "tokens": 1, "encryption_keys": 1, "authorities": 1 } })),
            (CLUSTER, json!({ "etcd_snapshot_restore": { "name": "<incarnation>/snapshot", "generation": 1 } })),
            (
                CLUSTER,
                json!({ "identity": {
                    "create_role_assignments": false,
                    "server_identity_id": id("ManagedIdentity/userAssignedIdentities/demo-server"),
                    "agent_identity_id": id("ManagedIdentity/userAssignedIdentities/demo-agent"),
                }}),
            ),
        ],
        // The order in which a warning names its causes.
        vec![
            (
                CLUSTER,
                json!({
                    "selinux": true, "tls_san": ["a.test"], "etcd": { "snapshot_retention": 3 }, "tags": { "a": "b" },
                    "rke2_version": NEXT_VERSION, "control_plane": several(),
                }),
            ),
            (POOL, {
                let mut edit = several();
                edit["auto_repair_enabled"] = true.into();
                edit["cluster_data"] =
                    json!({ "rke2_version": NEXT_VERSION, "node_settings": node_settings_with_selinux() });
                edit
            }),
        ],
    ]
    .concat()
}

fn several() -> Value {
    json!({ "vm_size": "Standard_D8s_v5", "node_generation": 1, "dns_servers": ["168.63.129.16"], "node_count": 3 })
}

fn node_settings_with_selinux() -> String {
    let settings = json!({
        "format": 1, "cni": "canal", "pod_cidr": "10.42.0.0/16", "service_cidr": "10.43.0.0/16",
        "cloud_controller": true, "selinux": true,
    });
    settings.to_string()
}

/// A configuration that departs from most defaults.
pub fn furnished() -> Stack {
    let machine = json!({
        "zones": ["1", "2"],
        "single_placement_group": true,
        "trusted_launch_enabled": true,
        "source_image_reference": image("RedHat:RHEL:9-lvm-gen2"),
        "data_disks": [{ "lun": 1, "disk_size_gb": 32, "caching": "ReadOnly" }],
        "dns_servers": ["168.63.129.16"],
        "admin_ssh_public_key": SSH_KEY,
        "node_labels": { "tier": "web" },
        "node_taints": ["a:PreferNoSchedule"],
        "sysctls": { "net.core.somaxconn": "1024" },
        "rke2_config": format!("log: /tmp/{SECRET}"),
        "pre_userdata": format!("echo {SECRET}"),
        "post_userdata": format!("echo {SECRET}"),
    });
    let cluster = json!({
        "control_plane": machine,
        "private_cluster_enabled": false,
        "authorized_ip_ranges": ["203.0.113.0/24"],
        "ssh_authorized_ip_ranges": ["203.0.113.7"],
        "api_private_ip_address": "10.0.0.50",
        "tls_san": ["api.example.test"],
        "addons": { "cluster_autoscaler": true },
        "manifests": { "a": format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {SECRET}}}}}") },
        "helm_charts": { "a": { "chart": "oci://registry.test/a", "values": format!("password: {SECRET}") } },
        "registries": { "docker.io": { "endpoints": ["https://mirror.test"] } },
        "trusted_ca_pem": CERTIFICATE,
        "deletion_protection": true,
        "tags": { "team": "a" },
    });
    let pool = json!({
        "priority": "Spot", "auto_scaling_enabled": true, "min_count": 1, "max_count": 3, "auto_repair_enabled": true,
    });
    let mut stack = Stack::plain();
    let store = json!({ "purge_protection_enabled": true, "deletion_protection": true });
    for (resource, edit) in [(STORE, store), (CLUSTER, cluster), (POOL, machine), (POOL, pool)] {
        stack.edit(resource, &edit);
    }
    stack.edit(CLUSTER, &json!({ "control_plane": { "etcd_disk_size_gb": 32 } }));
    stack
}

/// Edits of [`furnished`]: those that go the other way, or that need one of its settings.
pub fn of_furnished() -> Vec<Edit> {
    [
        each(STORE, json!({ "purge_protection_enabled": false, "name": "other", "snapshot_replication": "ZRS" })),
        of_machines(
            json!({ "data_disks": [{ "lun": 1, "disk_size_gb": 32, "storage_account_type": "Standard_LRS" }] }),
        ),
        each(
            CLUSTER,
            json!({
                "name": "other",
                "private_cluster_enabled": true,
                "authorized_ip_ranges": ["0.0.0.0/0"],
                "api_private_ip_address": null,
            }),
        ),
        within("control_plane", json!({ "etcd_disk_size_gb": 64 })),
        vec![(
            CLUSTER,
            json!({ "control_plane": { "etcd_disk_size_gb": null,
            "data_disks": [{ "lun": 0, "disk_size_gb": 32, "storage_account_type": "Standard_LRS" }] } }),
        )],
        each(POOL, json!({ "eviction_policy": "Deallocate", "spot_max_price": 0.5, "min_count": 2, "max_count": 4 })),
        vec![(POOL, json!({ "auto_scaling_enabled": false, "min_count": null, "max_count": null }))],
        of_machines(json!({
            "zone_balance": true,
            "single_placement_group": false,
            "trusted_launch_enabled": false,
            "source_image_reference": null,
        })),
    ]
    .concat()
}

/// Nodes with a gallery's image, Multus, sign-in and a name, so that each of those can be changed.
pub fn customized() -> Stack {
    let mut stack = Stack::plain();
    of_customized("1.0.0", true).iter().for_each(|(resource, edit)| stack.edit(resource, edit));
    stack
}

pub fn of_customized(version: &str, multus: bool) -> Vec<Edit> {
    let image = json!({ "source_image_id": format!("/communityGalleries/g/images/a/versions/{version}") });
    let (admins, zone) = (!multus).then(|| ([cloud::CLIENT_ID], id("Network/privateDnsZones/example.test"))).unzip();
    let access = json!({
        "entra_id": { "client_id": cloud::CLIENT_ID, "admin_group_object_ids": admins },
        "api_dns": { "name": "api.example.test", "private_dns_zone_id": zone },
        "audit_log": { "retention_days": if multus { 90 } else { 30 } },
        "container_registry_ids": registries(if multus { 1 } else { 2 }),
    });
    [of_machines(image), within("network_profile", json!({ "multus_enabled": multus })), each(CLUSTER, access)].concat()
}
