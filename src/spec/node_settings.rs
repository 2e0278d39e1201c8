//! The cluster-wide settings that every node gets.
//!
//! A setting that is added here reaches the servers, the pools, their plans and their revisions with no other code.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tfplugin::{Draft, Object};

use super::{
    Addons, ArtifactName, CertificateBundle, Cidr, Cluster, ClusterConfig, Cni, NetworkProfile, NoProxyEntry,
    RegistryHost, RegistryPrefix, SecretId, Sha256, WebUrl,
};

const FORMAT: u64 = 1;

/// Pools get these as one JSON string, so that a new setting does not change the type of `cluster_data`. The string
/// leaves out what is off or empty, so that a new setting does not change its value either.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeSettings {
    pub cni: Cni,
    #[serde(default)]
    pub multus: bool,
    pub pod_cidr: Cidr,
    pub service_cidr: Cidr,
    #[serde(default)]
    pub cloud_controller: bool,
    #[serde(default)]
    pub cis_profile: bool,
    #[serde(default)]
    pub selinux: bool,
    pub airgap: Option<Airgap>,
    #[serde(default)]
    pub registries: BTreeMap<RegistryHost, Registry>,
    /// The registries that are only named, for the embedded mirror. In `registries` they would be left out as empty.
    #[serde(default)]
    pub shared_registries: BTreeSet<RegistryHost>,
    /// Whether there are `container_registry_ids`. No node knows which.
    #[serde(default)]
    pub acr: bool,
    pub trusted_ca_pem: Option<CertificateBundle>,
    pub http_proxy_config: Option<HttpProxy>,
}

/// Where nodes without internet access get RKE2.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Object)]
#[serde(deny_unknown_fields)]
pub struct Airgap {
    /// A mirror of RKE2's releases, which has each file at `<artifact_url>/<rke2_version>/<file>`.
    pub artifact_url: WebUrl,
    /// The SHA-256 checksums that those files must have, by file name.
    #[tf(default)]
    #[serde(default)]
    pub checksums: BTreeMap<ArtifactName, Sha256>,
    /// The registry that holds RKE2's and the add-ons' images.
    pub system_default_registry: Option<RegistryPrefix>,
}

/// The mirrors and the login for one image registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Object)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    /// The mirrors to try, in order.
    #[tf(default)]
    #[serde(default)]
    pub endpoints: Vec<WebUrl>,
    /// The user to log in as.
    #[tf(check = registry_user)]
    pub username: Option<String>,
    /// The Key Vault secret that holds the password, by its resource id or its URL. Only nodes read it.
    pub password_secret_id: Option<SecretId>,
}

/// The proxy that nodes go out through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Object)]
#[serde(deny_unknown_fields)]
pub struct HttpProxy {
    /// The proxy for `http` URLs, such as `http://proxy.example.com:3128`. It cannot hold a password.
    pub http_proxy: Option<WebUrl>,
    /// The proxy for `https` URLs.
    pub https_proxy: Option<WebUrl>,
    /// More hosts, domains and ranges to reach directly.
    #[tf(default)]
    #[serde(default)]
    pub no_proxy: BTreeSet<NoProxyEntry>,
}

pub(super) fn registry_user(name: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(|c: char| c == ':' || c.is_control()) {
        return Err("A registry's user name is one line without a colon. Put the password in a Key Vault.".into());
    }
    Ok(())
}

type Registries = BTreeMap<RegistryHost, Registry>;

fn split_off_shared(all: Registries) -> (Registries, BTreeSet<RegistryHost>) {
    let (shared, others): (Registries, _) = all.into_iter().partition(|(_, it)| *it == Registry::default());
    (others, shared.into_keys().collect())
}

impl ClusterConfig {
    pub fn node_settings(&self) -> NodeSettings {
        let (registries, shared_registries) = split_off_shared(self.registries.clone());
        NodeSettings {
            cni: self.network_profile.cni,
            multus: self.network_profile.multus_enabled,
            pod_cidr: self.network_profile.pod_cidr,
            service_cidr: self.network_profile.service_cidr,
            cloud_controller: self.addons.cloud_controller,
            cis_profile: self.cis_profile,
            selinux: self.selinux,
            airgap: self.airgap.clone(),
            registries,
            shared_registries,
            acr: !self.container_registry_ids.is_empty(),
            trusted_ca_pem: self.trusted_ca_pem.clone(),
            http_proxy_config: self.http_proxy_config.clone(),
        }
    }
}

impl NodeSettings {
    /// That is known as soon as the number of ids is, though a new registry's id is not.
    pub fn planned_acr(cluster: &Draft<Cluster>) -> Option<bool> {
        let lacks = |index| cluster.is_null(tfplugin::Path::from("container_registry_ids").index(index));
        lacks(usize::MAX).then(|| !lacks(0))
    }

    /// Those of a cluster that is being planned, if all of them are known.
    pub fn planned(cluster: &Draft<Cluster>) -> Option<Self> {
        let (registries, shared_registries) = split_off_shared(cluster.get("registries")?);
        Some(Self {
            cni: cluster.get("network_profile.cni")?,
            multus: cluster.get("network_profile.multus_enabled")?,
            pod_cidr: cluster.get("network_profile.pod_cidr")?,
            service_cidr: cluster.get("network_profile.service_cidr")?,
            cloud_controller: cluster.get("addons.cloud_controller")?,
            cis_profile: cluster.get("cis_profile")?,
            selinux: cluster.get("selinux")?,
            airgap: cluster.get("airgap")?,
            registries,
            shared_registries,
            acr: Self::planned_acr(cluster)?,
            trusted_ca_pem: cluster.get("trusted_ca_pem")?,
            http_proxy_config: cluster.get("http_proxy_config")?,
        })
    }
}

/// Those of a cluster that sets nothing.
impl Default for NodeSettings {
    fn default() -> Self {
        let NetworkProfile { cni, pod_cidr, service_cidr, .. } = NetworkProfile::default();
        Self {
            cni,
            multus: false,
            pod_cidr,
            service_cidr,
            cloud_controller: Addons::default().cloud_controller,
            cis_profile: false,
            selinux: false,
            airgap: None,
            registries: BTreeMap::new(),
            shared_registries: BTreeSet::new(),
            acr: false,
            trusted_ca_pem: None,
            http_proxy_config: None,
        }
    }
}

impl fmt::Display for NodeSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = without_blanks(serde_json::to_value(self).map_err(|_| fmt::Error)?);
        json["format"] = FORMAT.into();
        json.fmt(f)
    }
}

impl FromStr for NodeSettings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |reason: &dyn fmt::Display| {
            format!(
                "The node settings cannot be read: {reason}. Pass cluster_data on unchanged, and use a provider \
                 release as new as the one that manages the cluster."
            )
        };
        let mut fields: Map<String, Value> = serde_json::from_str(text).map_err(|error| refuse(&error))?;
        match fields.remove("format") {
            Some(format) if format == FORMAT => serde_json::from_value(fields.into()).map_err(|error| refuse(&error)),
            _ => Err(refuse(&format_args!("their format is not {FORMAT}"))),
        }
    }
}

tfplugin::string_attribute!(NodeSettings);

/// Drops, from every object, the members that are null, false or empty.
pub fn without_blanks(json: Value) -> Value {
    let is_blank = |member: &Value| match member {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(elements) => elements.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    };
    match json {
        Value::Array(elements) => elements.into_iter().map(without_blanks).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(name, member)| (name, without_blanks(member)));
            members.filter(|(_, member)| !is_blank(member)).collect()
        }
        scalar => scalar,
    }
}
