//! What the servers are built from. It refers to the cluster's facts, such as its address and its identities, and so is
//! known only once those exist.

use azure::Cloud;

use super::common::boot_data;
use crate::error::Result;
use crate::infra::{ClusterIds, ScaleSetSpec};
use crate::node::{NodeSpec, ServerSpec};
use crate::spec::{Cluster, NodeSettings, Role};
use crate::stored::Facts;

pub struct ServerModel<'a> {
    cluster: &'a Cluster,
    facts: &'a Facts,
    cloud: &'a Cloud,
    image_version: &'a str,
    ids: ClusterIds,
    settings: NodeSettings,
    /// Where nodes register, and where users find the API.
    urls: (String, String),
}

impl<'a> ServerModel<'a> {
    pub fn new(cluster: &'a Cluster, facts: &'a Facts, cloud: &'a Cloud, image_version: &'a str) -> Self {
        let urls = (facts.server_url(), facts.host());
        Self { cluster, facts, cloud, image_version, ids: cluster.ids(), settings: cluster.node_settings(), urls }
    }

    pub fn revision(&self) -> String {
        self.nodes().revision()
    }

    /// What the scale set is tagged with once the cluster matches. It covers the settings that are not stored.
    pub fn digest(&self) -> String {
        format!("{}-{}", self.revision(), self.cluster.workloads(&self.facts.external).digest)
    }

    fn nodes(&self) -> NodeSpec<'_> {
        let Self { cluster, facts, .. } = self;
        NodeSpec {
            role: Role::Server,
            machine: &cluster.control_plane,
            version: cluster.rke2_version,
            image_version: self.image_version,
            settings: &self.settings,
            cluster_name: &cluster.name,
            credentials: facts.keys.credentials(),
            server_url: &self.urls.0,
            api_url: &self.urls.1,
            identity_client_id: &facts.servers.client_id,
            vault_url: &facts.vault_url,
            cloud: self.cloud,
            tenant_id: &facts.servers.tenant_id,
            subscription_id: self.ids.group.subscription(),
            resource_group: self.ids.group.name(),
            location: cluster.location(),
            subnet_id: &cluster.subnet_id,
            outbound_type: cluster.network_profile.outbound_type,
            auto_repair: false,
            server: Some(ServerSpec {
                tls_san: &cluster.tls_san,
                addresses: [&facts.private_address].into_iter().chain(&facts.public_address).cloned().collect(),
                access: cluster.api_access(facts),
                public_api: !cluster.private_cluster_enabled,
                etcd: &cluster.etcd,
                etcd_disk_size_gb: cluster.control_plane.etcd_disk_size_gb,
                security_responder: cluster.addons.security_responder,
                snapshot_container_url: &facts.container_url,
                audit_log: cluster.audit_log.as_ref(),
                replica: cluster.replica().map(|replica| replica.urls(self.cloud)),
            }),
        }
    }

    pub fn scale_set(&self, first_size: usize) -> Result<ScaleSetSpec<'a>> {
        let Self { cluster, facts, ids, .. } = self;
        let (nodes, machine) = (self.nodes(), &cluster.control_plane);
        let (custom_data, user_data) = boot_data(&nodes, &cluster.config, Some(facts))?;
        Ok(ScaleSetSpec {
            id: ids.servers(),
            machine,
            first_size,
            custom_data,
            user_data,
            ssh_public_key: facts.keys.ssh_public_key.clone(),
            identity: facts.servers.id.clone(),
            subnet: (*cluster.subnet_id).clone(),
            security_group: ids.security_group(Role::Server),
            pools: cluster.attachments().pools,
            etcd_disk: cluster.control_plane.etcd_disk(),
            spot: None,
            auto_repair: false,
        })
    }
}
