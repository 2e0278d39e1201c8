//! What a cluster is built on and into: its subnet and its statestore. An apply reads both before it writes anything.

use azure::{Azure, ResourceId};
use lifecycle::Presence;
use lifecycle::cluster::apply;

use super::inventory::Inventory;
use super::recovery::copies_to;
use crate::error::{Error, Result};
use crate::infra::network::Network;
use crate::infra::{Account, ClusterIds, Resource, SecretStore, StoreIds, Vault, network, region, tags};
use crate::spec::Cluster;

pub struct Prerequisites {
    pub location: String,
    /// All of the region's.
    pub zones: Vec<String>,
    pub subnet_prefixes: Vec<String>,
    /// [`Network::inside`], or nothing if the network cannot be read.
    pub inside: Vec<String>,
    pub vault_url: String,
    pub container_url: String,
    /// Which cluster the statestore serves, and that cluster's id.
    pub holder: Presence<apply::Holder>,
    pub holder_id: Option<ResourceId>,
    /// It is yet to be taken, and was another cluster's replica.
    pub was_replica: bool,
}

impl Prerequisites {
    pub async fn read(azure: &Azure, cluster: &Cluster) -> Result<Self> {
        let store = &cluster.store();
        let (secrets, account) = (SecretStore { azure, store }, store.account());
        let (subnet_prefixes, network, regions, vault, account, holder) = futures::try_join!(
            network::prefixes(azure, &cluster.subnet_id),
            Network::read(azure, &cluster.subnet_id),
            region::zones(azure, cluster.subnet_id.subscription()),
            Resource::read(azure, &store.vault),
            Resource::read(azure, &account),
            secrets.holder(),
        )?;
        let is_statestore =
            |vault: &Resource| vault.tag(tags::PART_OF).is_none_or(|it| it.starts_with(StoreIds::PART_OF));
        let Some((vault, account)) = vault.filter(is_statestore).zip(account) else {
            let id = &store.vault;
            let detail =
                format!("Azure lacks the vault {id} or its storage account. Give the id of an rke2_statestore.");
            return Err(Error::attribute("statestore_id", "The statestore does not exist", detail));
        };
        let presence = match &holder {
            Some(held) if held.cluster == cluster.ids().api_balancer() => {
                Presence::Ours(apply::Holder { reserved: held.unused.clone() })
            }
            Some(held) if Inventory::read_by_id(azure, &ClusterIds::of(&held.cluster)).await?.summary.exists() => {
                Presence::Foreign
            }
            _ => Presence::Absent,
        };
        let replicated = if presence.is_absent() { secrets.replica_of().await? } else { None };
        let copier = match &replicated {
            Some(id) if copies_to(azure, id, store).await => Some(id.clone()),
            _ => None,
        };
        let known = cluster.outputs.location.known().map(ToString::to_string);
        let (location, inside) = network.map(|it| (it.location, it.inside)).unzip();
        let location = known.or(location).unwrap_or_else(|| vault.location().to_owned());
        let listed = regions.into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(&location));
        // Zones for the servers show that the region has some, and such a region has at least three.
        let implied = || ["1", "2", "3"].into_iter().filter(|_| !cluster.control_plane.zones.is_empty());
        Ok(Self {
            location,
            zones: listed.map_or_else(|| implied().map(String::from).collect(), |(_, zones)| zones),
            inside: inside.unwrap_or_default(),
            subnet_prefixes,
            vault_url: Vault::url(&vault),
            container_url: Account::container_url(store, &account),
            holder: if copier.is_some() { Presence::Foreign } else { presence },
            holder_id: copier.or(holder.map(|held| held.cluster)),
            was_replica: replicated.is_some(),
        })
    }
}
