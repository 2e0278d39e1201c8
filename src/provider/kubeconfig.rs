//! `rke2_kubeconfig`, as an ephemeral resource and as a data source.
//!
//! Each read signs a new certificate, so that no long-lived key of an administrator need be in any state.

use secrecy::ExposeSecret;
use tfplugin::{Computed, Context, DataSource, Diagnostic, Ephemeral, Object};

use super::{Client, reading};
use crate::engine::access::{self, DEFAULT_GROUP, DEFAULT_USER};
use crate::spec::{ClusterId, Subject, Timespan};

/// Signs a short-lived client certificate for a cluster. It reads the cluster's certificate authority from the vault,
/// so it needs a network path to the vault and the role Key Vault Secrets User. The ephemeral resource stores nothing.
/// The data source is for Terraform before 1.10, and **puts the private key in the state**.
#[derive(Clone, PartialEq, Object)]
pub struct Kubeconfig {
    /// The `id` of the `rke2_cluster`.
    cluster_id: ClusterId,
    /// For how long the certificate is valid, such as `"8h"`; by default an hour. Only `rotation.authorities` revokes it.
    ttl: Option<Timespan>,
    /// The user that Kubernetes sees. By default, `terraform`.
    username: Option<Subject>,
    /// That user's groups. By default `system:masters`, which may do everything.
    groups: Option<Vec<Subject>>,
    /// The Kubernetes API's URL.
    #[tf(computed)]
    host: Computed<String>,
    /// The certificate of the authority that signed the API server's, in PEM.
    #[tf(computed)]
    cluster_ca_certificate: Computed<String>,
    /// The client's certificate, in PEM.
    #[tf(computed)]
    client_certificate: Computed<String>,
    /// The client's private key, in PEM.
    #[tf(computed, sensitive)]
    client_key: Computed<String>,
    /// All of that, as a file for kubectl.
    #[tf(computed, sensitive)]
    kube_config_raw: Computed<String>,
}

impl Ephemeral for Kubeconfig {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_kubeconfig";

    async fn open(context: &Context<Client>, config: Self) -> Result<Self, Diagnostic> {
        let username = config.username.as_ref().map_or(DEFAULT_USER, |name| name.as_str());
        let given = config.groups.as_ref().map(|groups| groups.iter().map(ToString::to_string).collect());
        let groups: Vec<_> = given.unwrap_or_else(|| vec![DEFAULT_GROUP.to_owned()]);
        let ttl = config.ttl.map_or(access::DEFAULT_TTL, Timespan::duration);
        if let Some(warning) = access::lasting_admin(&groups, ttl) {
            context.warn(Diagnostic::warning(warning.summary, warning.detail).at("ttl"));
        }
        let minting = access::kubeconfig(context.client.engine()?, &config.cluster_id, username, &groups, ttl);
        let (host, minted) = reading(context, minting).await?;
        Ok(Self {
            host: host.into(),
            cluster_ca_certificate: minted.ca_pem.into(),
            client_certificate: minted.client_certificate.into(),
            client_key: minted.client_key.expose_secret().to_owned().into(),
            kube_config_raw: minted.raw.expose_secret().to_owned().into(),
            ..config
        })
    }
}

impl DataSource for Kubeconfig {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = <Self as Ephemeral>::NAME;

    async fn read(context: &Context<Client>, config: Self) -> Result<Self, Diagnostic> {
        Self::open(context, config).await
    }
}
