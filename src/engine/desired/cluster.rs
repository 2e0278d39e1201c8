//! A cluster's names, its goal for the planners, and its outputs.

use azure::{Cloud, ResourceId};
use lifecycle::cluster::{Finished, Goal, Prior, Restore};
use lifecycle::{Announced, Pending, servers};

use super::common::{azure_tags, parsed};
use crate::error::Result;
use crate::infra::interfaces::Attachments;
use crate::infra::{ClusterIds, StoreIds, Tags, lenders};
use crate::spec::{Cluster, ClusterData, Config, OutboundType, Role, TokenLocation};
use crate::stored::{Facts, short_hash};

impl Cluster {
    /// Whether this state comes from an apply that ended well, or from an import of what one built.
    pub fn is_finished(&self) -> bool {
        self.outputs.cluster_data.known().is_some()
    }

    pub(in crate::engine) fn ids(&self) -> ClusterIds {
        let group = self.resource_group_name.known().cloned().unwrap_or_else(|| self.subnet_id.group_name());
        let group = ResourceId::resource_group(self.subnet_id.subscription(), &group);
        ClusterIds { group, name: self.name.to_string() }
    }

    pub(in crate::engine) fn store(&self) -> StoreIds {
        StoreIds::of(&self.statestore_id)
    }

    /// Empty until a create has read the network.
    pub(in crate::engine) fn location(&self) -> &str {
        self.outputs.location.known().map_or("", |location| location.as_str())
    }

    pub(in crate::engine) fn azure_tags(&self, prior: Option<&Self>) -> Tags {
        azure_tags(self.ids().part_of(), self, prior, prior.is_some_and(Self::is_finished))
    }

    pub(in crate::engine) fn attachments(&self) -> Attachments {
        let (ids, is_public) = (self.ids(), !self.private_cluster_enabled);
        // A VM with a public address of its own goes out from that.
        let outbound = self.network_profile.outbound_type == OutboundType::LoadBalancer
            && !self.control_plane.node_public_ip_enabled;
        let pools = vec![(ids.api_pool(), true), (ids.outbound_pool(), outbound), (ids.public_api_pool(), is_public)];
        Attachments { pools, outbound_pool: ids.outbound_pool(), security_group: ids.security_group(Role::Server) }
    }

    pub fn goal(&self, prior: Option<&Self>) -> Goal {
        let machine = &self.control_plane;
        let zones = machine.zones.iter().map(ToString::to_string).collect();
        let mut goal = Goal {
            servers: servers::Desired { count: machine.node_count as usize, zones, announced: Announced::ALL },
            version: *self.rke2_version,
            restore: self.restore(),
            replica: self.replica().map(|replica| lenders::key(&replica.vault)),
            rotation: self.rotation.into(),
            protected: self.deletion_protection,
            access: self.access_goal(),
            prior: prior.map(Self::as_prior),
        };
        if let Some(prior) = prior.filter(|prior| prior.is_finished() && !goal.announces_restore()) {
            let shrinks = prior.outputs.nodes.known().map_or(0, Vec::len) > goal.servers.count;
            goal.servers.announced = Announced::of(prior.pending(), prior.is_rolled_by(self), shrinks);
        }
        goal
    }

    fn restore(&self) -> Option<Restore> {
        self.etcd_snapshot_restore.as_ref().map(|restore| Restore {
            snapshot: restore.name.to_string(),
            incarnation: restore.name.incarnation().to_owned(),
            generation: restore.generation.into(),
            job: format!("restore-{}-{}", restore.generation, short_hash(&restore.name, 8)),
            external: self.source().vault != self.store().vault,
        })
    }

    pub(in crate::engine) fn as_prior(&self) -> Prior {
        let finished = self.outputs.cluster_data.known().map(|data| Finished {
            incarnation: data.incarnation.clone(),
            version: *self.rke2_version,
            restored: self.restore(),
            rotation: self.rotation.into(),
        });
        let restoring = self.pending().contains(&Pending::FinishRestore.to_string());
        Prior { owner: self.owner_id.known().cloned(), finished, protected: self.deletion_protection, restoring }
    }

    /// Fills in the outputs that only a change of the cluster's identity alters.
    pub(in crate::engine) fn fill(&mut self, facts: &Facts, cloud: &Cloud, location: &str) -> Result<()> {
        let data = ClusterData {
            id: parsed(self.ids().api_balancer())?,
            name: self.name.clone(),
            incarnation: facts.keys.incarnation.clone(),
            location: parsed(location)?,
            server_url: facts.server_url(),
            cluster_identity_id: parsed(&facts.agents.id)?,
            cluster_identity_client_id: facts.agents.client_id.clone(),
            token: TokenLocation {
                vault_url: facts.vault_url.clone(),
                token_secret: facts.keys.credentials().agent_token(),
                vault_id: self.statestore_id.clone(),
            },
            subnet_id: self.subnet_id.clone(),
            rke2_version: self.rke2_version,
            ssh_public_key: parsed(&facts.keys.ssh_public_key)?,
            autoscaler: self.addons.cluster_autoscaler,
            outbound_type: self.network_profile.outbound_type,
            node_settings: self.node_settings(),
        };
        self.outputs.id = data.id.clone().into();
        self.outputs.location = data.location.clone().into();
        self.outputs.environment =
            cloud.environment.map_or_else(|| cloud.name.clone(), |known| known.to_string()).into();
        self.outputs.host = self.host(facts).into();
        self.outputs.oidc_issuer_url = facts.issuers.wanted().map(str::to_owned).into();
        self.outputs.cluster_ca_certificate = facts.keys.ca_certificate.clone().into();
        self.outputs.cluster_data = data.into();
        Ok(())
    }
}
