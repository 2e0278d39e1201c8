//! What people ask of a cluster's sign-in and issuer. Both go by its id, and need only Azure's management API.

use super::client::{ControlPlane, NodeClient};
use super::context::Engine;
use super::execute::endpoints::Hosted;
use super::observe::{Fleet, StoredCluster};
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Resource};
use crate::node::issuer::{PublicKeys, Site};
use crate::node::protocol::Request;
use crate::node::sign_in;
use crate::spec::ClusterId;

/// A kubeconfig that signs its user in with Entra ID. It is made of what any reader of the servers' scale set can see.
pub async fn kubeconfig(engine: &Engine, id: &ClusterId) -> Result<String> {
    let StoredCluster { cluster, facts, .. } = StoredCluster::find(&engine.azure, &ClusterIds::of(id)).await?;
    let Some(app) = cluster.api_access(&facts).sign_in else {
        let detail = "Give the cluster entra_id and apply, or leave out --entra to get a certificate.";
        return Err(Error::refused(format!("The cluster {} has no sign-in with Entra ID", cluster.name), detail));
    };
    let (host, cloud) = (cluster.host(&facts), engine.azure.cloud().await?);
    Ok(sign_in::kubeconfig(&cluster.name, &host, &facts.keys.ca_certificate, &app, cloud))
}

pub struct Issuer {
    pub url: String,
    /// Each by its path under `url`.
    pub documents: [(&'static str, String); 2],
    /// The provider hosts them, and they have just been stored again.
    pub is_published: bool,
}

/// The issuer's documents, with the keys that a server has now.
pub async fn publish_issuer(engine: &Engine, id: &ClusterId) -> Result<Issuer> {
    let (azure, ids) = (&engine.azure, ClusterIds::of(id));
    let StoredCluster { cluster, facts, user_data, .. } = StoredCluster::find(azure, &ids).await?;
    let lacking = |detail| Error::refused(format!("The cluster {} has no issuer", ids.name), detail);
    let url = facts.issuers.wanted().ok_or_else(|| lacking("Give it workload_identity, and apply."))?;
    let mut site = None;
    if let Some(account) = cluster.issuer_account() {
        let found = Resource::read(azure, &account.id).await?;
        let found = found.ok_or_else(|| lacking("Its storage account is gone. Apply, to have it made again."))?;
        let Hosted { container_url, .. } = Hosted::of(&account, &found)?;
        let audience = azure.cloud().await?.storage_audience(&container_url);
        site = Some(Site::new(url, container_url, audience));
    }
    let (servers, is_published) = (Fleet::of_servers(azure, &cluster, &user_data.revision), site.is_some());
    let mut control_plane = ControlPlane::new(NodeClient::reader(engine), ids, "");
    control_plane.view(&servers.group(), false).await?;
    let keys: PublicKeys = control_plane.order(Request::Publish { site, also: Vec::new() }).await?;
    Ok(Issuer { url: url.to_owned(), documents: keys.documents(url), is_published })
}
