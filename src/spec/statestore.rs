//! The model of `rke2_statestore`.

use std::collections::BTreeSet;

use tfplugin::{Computed, Object};

use super::common::{at_most, within};
use super::{
    DnsZoneId, GroupName, Location, MAX_TAGS, ObjectId, Replication, StatestoreName, SubnetId, Tags, Timeouts, VaultId,
};

/// A Key Vault for a cluster's tokens, certificate authorities and keys, and a storage account for its etcd snapshots.
/// It serves one cluster at a time, and outlives it.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct Statestore {
    /// The Key Vault's resource id. Give it to `rke2_cluster` as `statestore_id`.
    #[tf(computed, stable)]
    pub id: Computed<VaultId>,
    /// Up to 32 letters, digits and hyphens. The vault and the storage account are named after it.
    #[tf(force_new)]
    pub name: StatestoreName,
    /// The resource group to build in, which must exist.
    #[tf(force_new)]
    pub resource_group_name: GroupName,
    /// The Azure region. By default, the resource group's.
    #[tf(optional, computed, stable, force_new)]
    pub location: Computed<Location>,
    /// Whether Azure keeps a deleted vault until its retention ends, whoever asks. It cannot be turned off again.
    #[tf(default)]
    pub purge_protection_enabled: bool,
    /// For how many days, from 7 to 90, a deleted vault can be recovered. Azure fixes it when the vault is made.
    #[tf(default = 7, check = within(7..=90))]
    pub soft_delete_retention_days: u32,
    /// Whether the vault and the storage account answer on their public endpoints.
    #[tf(default = true)]
    pub public_network_access_enabled: bool,
    /// Private endpoints for the vault and for blobs.
    pub private_endpoint: Option<PrivateEndpoint>,
    /// How snapshots are copied: `LRS`, `ZRS`, `GRS`, `GZRS`, `RAGRS` or `RAGZRS`.
    #[tf(default)]
    pub snapshot_replication: Replication,
    /// The object ids of those who, beside the caller, may fetch a kubeconfig. They can read the cluster's certificate
    /// authorities, which makes them its administrators for good.
    #[tf(default, check = at_most(100))]
    pub reader_object_ids: BTreeSet<ObjectId>,
    /// Whether the provider grants the caller and the readers their roles. If not, somebody else must.
    #[tf(default = true)]
    pub create_role_assignments: bool,
    /// Whether to refuse to destroy the statestore. A destroy deletes the snapshots and, without purge protection,
    /// purges the vault where the caller may.
    #[tf(default)]
    pub deletion_protection: bool,
    /// Up to 30 tags for the Azure resources.
    #[tf(default, check = at_most(MAX_TAGS))]
    pub tags: Tags,
    /// Time limits.
    #[tf(default)]
    pub timeouts: Timeouts,

    /// The provider's `default_tags` and `tags` together.
    #[tf(computed)]
    pub tags_all: Computed<Tags>,
    /// The Key Vault's resource id.
    #[tf(computed, stable)]
    pub vault_id: Computed<VaultId>,
    /// The Key Vault's name.
    #[tf(computed, stable)]
    pub vault_name: Computed<String>,
    /// The Key Vault's URL.
    #[tf(computed, stable)]
    pub vault_url: Computed<String>,
    /// The URL of the blob container that holds the snapshots.
    #[tf(computed, stable)]
    pub snapshot_container_url: Computed<String>,
    /// A random id that the create also wrote to a tag. A destroy leaves alone what a later create has taken over.
    #[tf(computed, stable)]
    pub owner_id: Computed<String>,
    /// What the last refresh found left to do. The next apply does it.
    #[tf(computed)]
    pub pending_changes: Computed<Vec<String>>,
}

/// Private endpoints for the vault and for blobs.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct PrivateEndpoint {
    /// The subnet that holds both endpoints.
    pub subnet_id: SubnetId,
    /// The private DNS zone that gets the vault's record. Leave it out if a policy adds the record.
    pub vault_dns_zone_id: Option<DnsZoneId>,
    /// The private DNS zone that gets the storage account's record. Leave it out if a policy adds the record.
    pub blob_dns_zone_id: Option<DnsZoneId>,
}

impl Statestore {
    /// The settings alone, which are safe to store in Azure.
    pub fn public(&self) -> Self {
        Self {
            id: Computed::Null,
            tags_all: Computed::Null,
            vault_id: Computed::Null,
            vault_name: Computed::Null,
            vault_url: Computed::Null,
            snapshot_container_url: Computed::Null,
            owner_id: Computed::Null,
            pending_changes: Computed::Null,
            ..self.clone()
        }
    }
}
