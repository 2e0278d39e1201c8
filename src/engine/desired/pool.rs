//! A pool's names, its goal for the planners, and what its agents are built from. All that it needs of the cluster is
//! in `cluster_data`, so a pool can live in another state than its cluster.

use azure::{Cloud, ResourceId};
use lifecycle::Announced;
use lifecycle::agents::{CAPACITY, Desired, Size};
use lifecycle::pool::{Goal, Prior};

use super::common::{azure_tags, boot_data};
use crate::error::Result;
use crate::infra::interfaces::Attachments;
use crate::infra::{ClusterIds, ScaleSetSpec, Tags};
use crate::node::NodeSpec;
use crate::spec::{API_PORT, Config, NodePool, OutboundType, Priority, Role, UndrainableNodeBehavior};
use crate::stored::Credentials;

/// How many VMs one placement group holds.
const PLACEMENT_GROUP: usize = 100;

impl NodePool {
    /// Whether this state comes from an apply that ended well, or from an import of what one built.
    pub fn is_finished(&self) -> bool {
        self.outputs.scale_set_id.known().is_some()
    }

    pub(in crate::engine) fn cluster_ids(&self) -> ClusterIds {
        ClusterIds::of(&self.cluster_data.id)
    }

    pub(in crate::engine) fn scale_set(&self) -> ResourceId {
        self.cluster_ids().pool(&self.name)
    }

    pub(in crate::engine) fn azure_tags(&self, prior: Option<&Self>) -> Tags {
        azure_tags(self.cluster_ids().pool_part_of(&self.name), self, prior, prior.is_some_and(Self::is_finished))
    }

    pub(in crate::engine) fn drain_seconds(&self) -> u64 {
        u64::from(self.upgrade_settings.drain_timeout_in_minutes) * 60
    }

    pub(in crate::engine) fn attachments(&self) -> Attachments {
        let (ids, is_balanced) = (self.cluster_ids(), self.cluster_data.outbound_type == OutboundType::LoadBalancer);
        let pools = vec![(ids.outbound_pool(), is_balanced && !self.machine.node_public_ip_enabled)];
        Attachments { pools, outbound_pool: ids.outbound_pool(), security_group: ids.security_group(Role::Agent) }
    }

    pub fn goal(&self, prior: Option<&Self>) -> Goal {
        let count = self.machine.node_count as usize;
        let bounds = self.min_count.zip(self.max_count).filter(|_| self.auto_scaling_enabled);
        let size = bounds.map_or(Size::Fixed(count), |(min, max)| Size::Auto { min: min as usize, max: max as usize });
        let announced = prior.filter(|prior| prior.is_finished()).map_or(Announced::ALL, |prior| {
            let nodes = prior.outputs.nodes.known().map_or(0, Vec::len);
            Announced::of(prior.pending(), prior.is_rolled_by(self), size.nearest(nodes) < nodes)
        });
        let agents = Desired {
            size,
            announced,
            surge: *self.upgrade_settings.max_surge,
            force: self.upgrade_settings.undrainable_node_behavior == UndrainableNodeBehavior::Force,
            capacity: if self.machine.single_placement_group { PLACEMENT_GROUP } else { CAPACITY },
        };
        Goal {
            agents,
            count,
            version: *self.version(),
            needs_roles: *self.subnet() != self.cluster_data.subnet_id || self.machine.disk_encryption_set_id.is_some(),
            incarnation: self.cluster_data.incarnation.clone(),
            servers_version: *self.cluster_data.rke2_version,
            prior: prior.map(Self::as_prior),
        }
    }

    pub(in crate::engine) fn as_prior(&self) -> Prior {
        Prior { owner: self.owner_id.known().cloned(), finished: self.is_finished() }
    }
}

pub struct AgentModel<'a> {
    pool: &'a NodePool,
    cloud: &'a Cloud,
    image_version: &'a str,
    ids: ClusterIds,
    tenant_id: String,
    api_url: String,
}

impl<'a> AgentModel<'a> {
    pub fn new(pool: &'a NodePool, cloud: &'a Cloud, tenant_id: String, image_version: &'a str) -> Self {
        let server_url = &pool.cluster_data.server_url;
        let host = server_url.rsplit_once(':').map_or(server_url.as_str(), |(host, _)| host);
        Self { pool, cloud, image_version, ids: pool.cluster_ids(), tenant_id, api_url: format!("{host}:{API_PORT}") }
    }

    pub fn revision(&self) -> String {
        self.nodes().revision()
    }

    fn nodes(&self) -> NodeSpec<'_> {
        let (pool, data) = (self.pool, &self.pool.cluster_data);
        NodeSpec {
            role: Role::Agent,
            machine: &pool.machine,
            version: pool.version(),
            image_version: self.image_version,
            settings: &data.node_settings,
            cluster_name: &data.name,
            credentials: Credentials::first(&data.incarnation),
            server_url: &data.server_url,
            api_url: &self.api_url,
            identity_client_id: &data.cluster_identity_client_id,
            vault_url: &data.token.vault_url,
            cloud: self.cloud,
            tenant_id: &self.tenant_id,
            subscription_id: self.ids.group.subscription(),
            resource_group: self.ids.group.name(),
            location: &data.location,
            subnet_id: pool.subnet(),
            outbound_type: data.outbound_type,
            auto_repair: pool.auto_repair_enabled,
            server: None,
        }
    }

    pub fn scale_set(&self, first_size: usize) -> Result<ScaleSetSpec<'a>> {
        let (pool, nodes) = (self.pool, self.nodes());
        let (data, machine) = (&pool.cluster_data, &pool.machine);
        let (custom_data, user_data) = boot_data(&nodes, &pool.config, None)?;
        Ok(ScaleSetSpec {
            id: pool.scale_set(),
            machine,
            first_size,
            custom_data,
            user_data,
            ssh_public_key: data.ssh_public_key.to_string(),
            identity: (*data.cluster_identity_id).clone(),
            subnet: (**pool.subnet()).clone(),
            security_group: self.ids.security_group(Role::Agent),
            pools: pool.attachments().pools,
            etcd_disk: None,
            spot: (pool.priority == Priority::Spot).then_some((pool.eviction_policy, pool.spot_max_price)),
            auto_repair: pool.auto_repair_enabled,
        })
    }
}
