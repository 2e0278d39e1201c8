//! Tests of what the provider makes for a node.

mod cloud_init;
mod custom_data;
mod revision;
mod secrets;
mod workloads;

use azure::{Cloud, Environment};

use super::{NodeSpec, ServerSpec};
use crate::spec::{Cluster, Role};
use crate::stored::Credentials;

/// Gives `read` the spec of a node that has the machine settings of `cluster`'s control plane.
fn with_spec<T>(cluster: &Cluster, role: Role, read: impl FnOnce(NodeSpec<'_>) -> T) -> T {
    read(NodeSpec {
        role,
        machine: &cluster.control_plane,
        version: cluster.rke2_version,
        image_version: "24.04.202608040",
        settings: &cluster.node_settings(),
        cluster_name: &cluster.name,
        credentials: Credentials::first("3f9c0a1b7d2e"),
        server_url: "https://10.0.0.4:9345",
        api_url: "https://10.0.0.4:6443",
        identity_client_id: "client",
        vault_url: "https://demo.vault.usgovcloudapi.net/",
        cloud: &Cloud::from(Environment::UsGovernment),
        tenant_id: "tenant",
        subscription_id: "subscription",
        resource_group: "cluster-rg",
        location: "usgovvirginia",
        subnet_id: &cluster.subnet_id,
        outbound_type: cluster.network_profile.outbound_type,
        auto_repair: false,
        server: (role == Role::Server).then(|| ServerSpec {
            etcd_disk_size_gb: None,
            tls_san: &cluster.tls_san,
            addresses: vec!["10.0.0.4".into()],
            access: Default::default(),
            public_api: !cluster.private_cluster_enabled,
            etcd: &cluster.etcd,
            security_responder: cluster.addons.security_responder,
            snapshot_container_url: "https://demo.blob.core.usgovcloudapi.net/snapshots",
            audit_log: cluster.audit_log.as_ref(),
            replica: None,
        }),
    })
}
