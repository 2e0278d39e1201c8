//! The storage account whose static website serves the issuer's documents.
//!
//! The site is open to all, which is why the account holds nothing else. It has no keys and no anonymous container.

use azure::{Azure, ResourceId};
use lifecycle::Pending;
use serde_json::{Value, json};

use super::json::{self, overlay, text};
use super::names::ClusterIds;
use super::resource::{Child, Resource, ResourceSpec};
use super::roles::{BLOB_CONTRIBUTOR, Grant, Grantee};
use super::storage::Account;
use crate::error::Result;
use crate::stored::short_hash;

/// The first in which the management API knows of static websites.
const SITE_VERSION: &str = "2025-08-01";

pub struct IssuerAccount {
    pub id: ResourceId,
    /// Counts only for a new account, since Azure adds or drops zones by a conversion.
    pub is_zonal: bool,
}

impl IssuerAccount {
    /// The name is global, and follows from the cluster's id alone. So a restore keeps the issuer, and a copy has its own.
    pub fn of(ids: &ClusterIds) -> Self {
        let stem = String::from_iter(ids.name.chars().filter(char::is_ascii_alphanumeric).take(12));
        let name = format!("{stem}oidc{}", short_hash(&ids.api_balancer().as_str().to_lowercase(), 8));
        Self { id: ids.group.resource("Microsoft.Storage/storageAccounts", &name), is_zonal: false }
    }

    /// Azure chooses a part of the host's name when it makes the account.
    pub fn issuer_url(Resource(account): &Resource) -> Option<String> {
        let url = text(account, "properties/primaryEndpoints/web").trim_end_matches('/');
        (!url.is_empty()).then(|| url.to_owned())
    }

    pub fn container_url(&self, Resource(account): &Resource) -> String {
        let endpoint = text(account, "properties/primaryEndpoints/blob").trim_end_matches('/');
        format!("{endpoint}/{}", self.container().name())
    }

    /// What lets somebody store the documents, and do nothing else.
    pub fn writer(&self, who: &Grantee) -> Grant {
        who.gets(BLOB_CONTRIBUTOR, &self.container())
    }

    /// The one that the site serves.
    fn container(&self) -> ResourceId {
        self.blob_service().child("containers", "$web")
    }

    fn blob_service(&self) -> ResourceId {
        self.id.child("blobServices", "default")
    }

    fn site(&self, azure: &Azure) -> azure::Call {
        azure.at(self.blob_service()).query("api-version", SITE_VERSION)
    }

    async fn is_serving(&self, azure: &Azure) -> Result<bool> {
        Ok(self.site(azure).get().await?.is_some_and(|found| found["properties"]["staticWebsite"]["enabled"] == true))
    }

    fn documents(&self) -> Child {
        Child { id: self.container(), settings: json!({ "properties": { "publicAccess": "None" } }) }
    }

    /// What [`serve`](Self::serve) would do to an account that exists.
    pub async fn pending(&self, azure: &Azure) -> Result<Vec<Pending>> {
        let documents = self.documents();
        let (is_serving, container) = futures::try_join!(self.is_serving(azure), documents.pending(azure))?;
        let site = (!is_serving).then(|| Pending::Update(format!("the static website of {}", self.id.name())));
        Ok(site.into_iter().chain(container).collect())
    }

    pub async fn serve(&self, azure: &Azure) -> Result<()> {
        if !self.is_serving(azure).await? {
            tracing::info!("turning on the static website of {}", self.id.name());
            self.site(azure).replace(&json!({ "properties": { "staticWebsite": { "enabled": true } } })).await?;
        }
        // That makes the container only the first time.
        self.documents().ensure(azure).await
    }
}

impl ResourceSpec for IssuerAccount {
    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn shape(&self, resource: &mut Value) {
        let kept = text(resource, "sku/name").strip_prefix("Standard_");
        let replication = kept.unwrap_or(if self.is_zonal { "ZRS" } else { "LRS" }).to_owned();
        Account { id: self.id.clone(), replication, public: true }.shape(resource);
        overlay(resource, &json!({ "properties": { "networkAcls": { "defaultAction": "Allow" } } }));
    }

    fn prepare(&self, resource: &mut Value, exists: bool) {
        if exists {
            json::remove(resource, &["sku"]);
        }
    }

    fn patched(&self) -> bool {
        true
    }
}
