//! What a cluster refers to outside of it, and the roles that its nodes need there. Each is on one secret, one registry
//! or one container.

use std::collections::BTreeSet;

use azure::ResourceId;
use tfplugin::{Draft, Path};

use crate::infra::{AuditStore, Grant, StoreIds, group_of, roles};
use crate::node::references::{VaultSecret, vault_secrets};
use crate::spec::{AuditLog, Cluster, ClusterName, ContainerRegistryId, SecretId, SubnetId, VaultId};
use crate::stored::{Need, Principal};

/// The references of a configuration.
pub struct References {
    pub secrets: Vec<VaultSecret>,
    pub registries: BTreeSet<ContainerRegistryId>,
    pub audit: Option<AuditStore>,
    /// Where to look for a vault that only a URL names: the statestore's, and then all of the subscription's.
    pub vault: ResourceId,
    pub subscription: String,
}

impl References {
    /// Those that a plan knows already. It knows none until it knows the statestore.
    pub fn planned(cluster: &Draft<Cluster>) -> Option<Self> {
        let (vault, subnet, name): (VaultId, SubnetId, ClusterName) =
            (cluster.get("statestore_id")?, cluster.get("subnet_id")?, cluster.get("name")?);
        let (secrets, charts) = (cluster.get("secrets"), cluster.get("helm_charts"));
        Some(Self {
            secrets: vault_secrets(&secrets.unwrap_or_default(), &charts.unwrap_or_default()),
            registries: cluster.get("container_registry_ids").unwrap_or_default(),
            audit: cluster.get::<Option<AuditLog>>("audit_log").flatten().map(|log| audit_store(&vault, &name, &log)),
            vault: (*vault).clone(),
            subscription: subnet.subscription().to_owned(),
        })
    }

    /// Each secret's id, with the entry that has it.
    pub fn ids(&self) -> impl Iterator<Item = (&Path, &SecretId)> {
        self.secrets.iter().flat_map(|secret| secret.ids().map(|id| (&secret.entry, id)))
    }
}

fn audit_store(vault: &VaultId, cluster: &ClusterName, log: &AuditLog) -> AuditStore {
    AuditStore { store: StoreIds::of(vault), cluster: cluster.to_string(), retention_days: log.retention_days }
}

impl Cluster {
    pub(in crate::engine) fn references(&self) -> References {
        References {
            secrets: vault_secrets(&self.secrets, &self.helm_charts),
            registries: self.container_registry_ids.clone(),
            audit: self.audit_log.as_ref().map(|log| audit_store(&self.statestore_id, &self.name, log)),
            vault: (*self.statestore_id).clone(),
            subscription: self.subnet_id.subscription().to_owned(),
        }
    }
}

/// Agents get nothing but the right to pull.
pub fn external_grants<'a>(
    needs: impl IntoIterator<Item = &'a Need>,
    servers: &Principal,
    agents: &Principal,
) -> Vec<Grant> {
    let (servers, agents) = (servers.grantee(), agents.grantee());
    let pulls = |role, id| vec![servers.gets(role, id), agents.gets(role, id)];
    let of_need = |need: &'a Need| match need {
        Need::Secret(id) => vec![servers.gets(roles::SECRETS_USER, id)],
        Need::Registry(id) => pulls(roles::ACR_PULL, id),
        Need::AbacRegistry(id) => pulls(roles::REPOSITORY_READER, id),
        Need::AuditContainer(id) => vec![servers.gets(roles::BLOB_CONTRIBUTOR, id)],
    };
    let mut grants = Vec::from_iter(needs.into_iter().flat_map(of_need));
    // The two may be one identity.
    grants.dedup();
    grants
}

/// The resource groups that those roles are in.
pub fn external_groups<'a>(needs: impl IntoIterator<Item = &'a Need>) -> BTreeSet<ResourceId> {
    needs.into_iter().map(|need| group_of(need.scope())).collect()
}
