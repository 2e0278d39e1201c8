//! The documents of `docs/development/node-protocol.md`: a node's settings, and a command's request.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use sandbox_azure::machine::Command;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::encoding::{from_base64, gunzip};
use super::rke2_config::Role;
use super::sealing;

/// Where custom data puts [`Settings`].
pub const SETTINGS_PATH: &str = "/etc/rke2-azure/node.json";

/// `node.json`.
#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    pub role: Role,
    pub cluster: String,
    pub incarnation: String,
    pub rke2_version: String,
    pub server_url: String,
    pub api_url: String,
    pub identity_client_id: String,
    pub vault: Vault,
    pub secrets: SecretNames,
    pub snapshots: Option<Snapshots>,
    #[serde(default)]
    pub cis_profile: bool,
    pub airgap: Option<Airgap>,
    pub proxy: Option<Proxy>,
    pub registries: Option<BTreeMap<String, Registry>>,
    pub acr: Option<Acr>,
    pub audit: Option<Audit>,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<String>>,
}

/// The vault that holds the cluster's secrets.
#[derive(Clone, Debug, Deserialize)]
pub struct Vault {
    pub url: String,
    pub audience: String,
}

/// The names of the secrets. An agent has only the first.
#[derive(Clone, Debug, Deserialize)]
pub struct SecretNames {
    pub agent_token: String,
    pub server_token: Option<String>,
    pub authorities: Option<String>,
    pub kubeconfig: Option<String>,
}

/// Where a server keeps snapshots, and how many.
#[derive(Clone, Debug, Deserialize)]
pub struct Snapshots {
    pub container_url: String,
    pub audience: String,
    pub retention: usize,
    pub replica: Option<Replica>,
}

/// A statestore's vault, and its container of snapshots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Location {
    pub vault_url: String,
    pub container_url: String,
    /// Of tokens for the container.
    pub audience: String,
}

/// A second statestore, which gets every snapshot.
#[derive(Clone, Debug, Deserialize)]
pub struct Replica {
    #[serde(flatten)]
    pub location: Location,
    /// The secret in the cluster's own vault whose tags say how the copying goes.
    pub report: String,
}

/// The names of the secrets that a rotation replaces with others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Generation {
    pub server_token: String,
    pub authorities: String,
}

impl Generation {
    /// Those that a snapshot was stored under.
    pub fn of_snapshot(name: &str, metadata: &BTreeMap<String, String>) -> Self {
        let incarnation = name.split('/').next().unwrap_or_default();
        let named =
            |key: &str| metadata.get(key).cloned().unwrap_or(format!("{}-{incarnation}", key.replace('_', "-")));
        Self { server_token: named("server_token"), authorities: named("authorities") }
    }
}

/// Where a node without internet finds RKE2.
#[derive(Clone, Debug, Deserialize)]
pub struct Airgap {
    pub artifact_url: String,
    pub checksums: Option<BTreeMap<String, String>>,
    pub system_default_registry: Option<String>,
}

/// The node's HTTP proxy.
#[derive(Clone, Debug, Deserialize)]
pub struct Proxy {
    pub https_proxy: Option<String>,
    pub no_proxy: Option<Vec<String>>,
}

/// A container registry.
#[derive(Clone, Debug, Deserialize)]
pub struct Registry {
    pub endpoints: Option<Vec<String>>,
    pub username: Option<String>,
    pub password_url: Option<String>,
}

/// How a node logs in to Azure Container Registry.
#[derive(Clone, Debug, Deserialize)]
pub struct Acr {
    pub suffix: String,
    pub audience: String,
    pub tenant: String,
}

/// Where a server sends its audit log.
#[derive(Clone, Debug, Deserialize)]
pub struct Audit {
    pub container_url: String,
    pub audience: String,
}

impl Settings {
    /// Reads `node.json`.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(serde_json::from_value(document(text.as_bytes())?)?)
    }
}

impl Proxy {
    /// The proxy's URL, if HTTPS to this host goes through it.
    pub fn for_host(&self, host: &str) -> Option<&str> {
        let exempts = |entry: &String| {
            let domain = entry.trim_start_matches(['*', '.']);
            entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        };
        self.https_proxy.as_deref().filter(|url| !url.is_empty() && !self.no_proxy.iter().flatten().any(exempts))
    }
}

/// A command's verb, if it has one.
pub fn verb(command: &Command) -> Option<&str> {
    command.environment.get("RKE2_VERB").map(String::as_str)
}

/// A command's request, put together from its pieces. Of sealed ones it opens only those for a simulated server.
pub fn request(command: &Command) -> anyhow::Result<Value> {
    let joined = |name: &str| {
        let piece = |index: usize| command.environment.get(&format!("{name}_{index}")).map(String::as_str);
        (0..).map_while(piece).collect::<String>()
    };
    let packed = match (joined("RKE2_SEALED"), joined("RKE2_REQUEST")) {
        (sealed, _) if !sealed.is_empty() => sealing::open(&from_base64(&sealed)?)?,
        (_, plain) if !plain.is_empty() => from_base64(&plain)?,
        _ => bail!("the command has no RKE2_REQUEST_0"),
    };
    document(&gunzip(&packed)?).context("reading the request")
}

/// JSON of the one format that exists.
pub fn document(bytes: &[u8]) -> anyhow::Result<Value> {
    let value: Value = serde_json::from_slice(bytes)?;
    ensure!(value.get("format") == Some(&1.into()), "its format is {}, and only 1 is known", value["format"]);
    Ok(value)
}
