//! What Azure's management API shows of a statestore that is a restore's source or a replica, and what we write to a
//! replica through it. Servers copy the tokens and the snapshots.

use std::collections::BTreeMap;

use azure::{Azure, Cloud, ResourceId};
use lifecycle::recovery::replica::Report;
use serde_json::json;

use super::json::text;
use super::names::StoreIds;
use super::resource::{self, Resource};
use super::secrets::{CLUSTER, SETTINGS, SecretStore, carrier};
use super::tags;
use crate::error::Result;
use crate::node::protocol::StoreUrls;
use crate::stored::{Credentials, REPLICA_REPORT_NAME};

/// In a replica: the secret whose tags name the cluster that copies to it, and a tag on each incarnation's settings.
const REPLICA_OF: &str = "replica-of";

/// A statestore of which no part is missing.
pub struct WholeStore {
    pub location: String,
    /// Its vault or its storage account admits only private endpoints.
    pub is_closed: bool,
}

impl WholeStore {
    pub async fn read(azure: &Azure, ids: &StoreIds) -> Result<Option<Self>> {
        let (account, container) = (ids.account(), ids.container());
        let (vault, account, container) = futures::try_join!(
            Resource::read(azure, &ids.vault),
            Resource::read(azure, &account),
            Resource::read(azure, &container)
        )?;
        let is_closed = |Resource(it): &Resource| text(it, "properties/publicNetworkAccess") == "Disabled";
        Ok(vault.zip(account).filter(|_| container.is_some()).map(|(vault, account)| Self {
            location: vault.location().to_owned(),
            is_closed: is_closed(&vault) || is_closed(&account),
        }))
    }
}

impl StoreIds {
    /// They follow from its names, so that servers can be built while it cannot be read.
    pub fn urls(&self, cloud: &Cloud) -> StoreUrls {
        let (account, container) = (self.account(), self.container());
        let container_url = format!("https://{}.blob.{}/{}", account.name(), cloud.storage_suffix, container.name());
        StoreUrls {
            vault_url: format!("https://{}.{}", self.vault.name().to_lowercase(), cloud.vault_suffix),
            audience: cloud.storage_audience(&container_url),
            container_url,
        }
    }
}

impl SecretStore<'_> {
    /// The names of an incarnation's server tokens that are not disabled. Only a snapshot's blob says which opens it.
    pub async fn server_tokens(&self, incarnation: &str) -> Result<Vec<String>> {
        let first = Credentials::first(incarnation).server_token();
        let secrets = resource::list(self.azure.at(format!("{}/secrets", self.store.vault))).await?;
        let enabled = secrets.iter().filter(|secret| secret["properties"]["attributes"]["enabled"] != false);
        Ok(enabled.map(|secret| text(secret, "name").to_lowercase()).filter(|name| name.starts_with(&first)).collect())
    }

    /// The cluster that last had this statestore for its replica.
    pub async fn replica_of(&self) -> Result<Option<ResourceId>> {
        Ok(tags::get_long(&self.read(REPLICA_OF).await?, CLUSTER).and_then(|id| id.parse().ok()))
    }

    /// The cluster that has copied an incarnation's snapshots here. `None` if they were taken here, or are not here.
    pub async fn copied_from(&self, incarnation: &str) -> Result<Option<ResourceId>> {
        let settings = self.read(&Credentials::first(incarnation).settings()).await?;
        Ok(tags::get_long(&settings, REPLICA_OF).and_then(|id| id.parse().ok()))
    }

    pub async fn become_replica(&self, cluster: &ResourceId) -> Result<()> {
        let mut secret = carrier();
        tags::set_long(&mut secret, CLUSTER, cluster.as_str());
        self.write(REPLICA_OF, secret).await
    }

    /// Tells whoever restores from this replica whose snapshots it has, and what they depend on.
    pub async fn describe_copies(
        &self,
        of: &Credentials,
        cluster: &ResourceId,
        settings: &BTreeMap<String, String>,
    ) -> Result<()> {
        let (had, from) = futures::try_join!(self.settings(of), self.copied_from(&of.incarnation))?;
        if had.as_ref() == Some(settings) && from.as_ref() == Some(cluster) {
            return Ok(());
        }
        let mut secret = carrier();
        tags::set_long(&mut secret, SETTINGS, &json!(settings).to_string());
        tags::set_long(&mut secret, REPLICA_OF, cluster.as_str());
        self.write(&of.settings(), secret).await
    }

    /// What the servers have last said of the replica, in the cluster's own vault.
    pub async fn replica_report(&self) -> Result<Option<Report>> {
        let secret = self.read(REPLICA_REPORT_NAME).await?;
        let tag = |key| tags::get(&secret, key).map(str::to_owned);
        let time = tag("time").and_then(|time| time.parse().ok()).filter(|_| tag("format").as_deref() == Some("1"));
        Ok(tag("vault").zip(time).map(|(vault, time)| Report { vault, time, error: tag("error") }))
    }

    /// A role can be scoped only to a secret that exists.
    pub async fn allow_replica_report(&self) -> Result<()> {
        let is_missing = self.read(REPLICA_REPORT_NAME).await?.is_null();
        if is_missing { self.write(REPLICA_REPORT_NAME, carrier()).await } else { Ok(()) }
    }
}
