//! The data source `rke2_cluster`.
//!
//! It reads what an import reads, so its `cluster_data` is the resource's own.

use azure::ResourceId;
use tfplugin::{Computed, Context, DataSource, Diagnostic, Object};

use super::{Client, reading};
use crate::engine::cluster;
use crate::spec::{ClusterData, ClusterId, ClusterName, ClusterOutputs, GroupName};

/// Finds a cluster that another configuration manages, for example to add a pool to it. It reads only Azure's
/// management API.
#[derive(Clone, PartialEq, Object)]
pub struct ClusterLookup {
    /// The cluster's name.
    name: ClusterName,
    /// Its resource group, in the provider's subscription.
    resource_group_name: GroupName,
    /// The cluster's id.
    #[tf(computed)]
    id: Computed<ClusterId>,
    /// The Kubernetes API's URL.
    #[tf(computed)]
    host: Computed<String>,
    /// The certificate of the authority that signed the API server's, in PEM.
    #[tf(computed)]
    cluster_ca_certificate: Computed<String>,
    /// With `workload_identity`, the `issuer` for a federated identity credential.
    #[tf(computed)]
    oidc_issuer_url: Computed<String>,
    /// All that an `rke2_nodepool` needs in order to join. It holds no secret.
    #[tf(computed)]
    cluster_data: Computed<ClusterData>,
}

impl DataSource for ClusterLookup {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_cluster";

    async fn read(context: &Context<Client>, config: Self) -> Result<Self, Diagnostic> {
        let engine = context.client.engine()?;
        let found = reading(context, async {
            let group = ResourceId::resource_group(engine.azure.subscription_id().await?, &config.resource_group_name);
            cluster::find(engine, &ClusterId::new(&group, &config.name)).await
        });
        let ClusterOutputs { id, host, cluster_ca_certificate, oidc_issuer_url, cluster_data, .. } =
            found.await?.outputs;
        Ok(Self { id, host, cluster_ca_certificate, oidc_issuer_url, cluster_data, ..config })
    }
}
