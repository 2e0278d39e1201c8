//! What a scale set keeps in its user data for refresh and import, since Azure returns neither custom data nor the
//! values of secrets. Any reader of the scale set can see it, so it holds nothing that could be a secret.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};

use azure::ResourceId;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use lifecycle::cluster::Issuers;
use lifecycle::rotation::{Generation, Secrets};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::access::StoredIssuers;
use super::{Credentials, External, gzip};
use crate::error::{Error, Result};
use crate::spec::{API_PORT, Config, SUPERVISOR_PORT, State};

/// Azure takes 64 KB of user data in base64. This leaves room for all but the settings.
const SETTINGS_LIMIT: usize = 44_000;
/// The same for larger settings, with which the whole document is gzipped.
const PACKED_LIMIT: usize = 45_500;
/// What 64 KB of base64 hold. The facts grow with the secrets that a cluster refers to.
const WHOLE_LIMIT: usize = 49_152;

/// A VM has the user data that its scale set had when the VM was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "format", rename = "1")]
pub struct UserData {
    /// The hash of all that nodes are built from, secret or not.
    pub revision: String,
    /// The [`image_choice`](super::image_choice) for which `image_version` was resolved.
    pub image: String,
    pub image_version: String,
    pub settings: PublicSettings,
    /// The names of the other attributes that were set. Version 0.1.0 did not store them.
    pub withheld: Option<Vec<String>>,
    /// Only on the servers' scale set.
    pub cluster: Option<Facts>,
}

impl UserData {
    /// `None` if `text` is not user data of ours. `whose` names the resource in an error.
    pub fn decode(text: &str, whose: &str) -> Result<Option<Self>> {
        let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
        let data: Value = match bytes.starts_with(b"{") {
            true => serde_json::from_slice(&bytes).unwrap_or_default(),
            false => {
                serde_json::from_reader(BufReader::new(GzDecoder::new(&bytes[..]).take(8 << 20))).unwrap_or_default()
            }
        };
        if data["revision"].is_null() {
            return Ok(None);
        }
        let decoded = (data["format"] == "1").then(|| serde_json::from_value(data).ok()).flatten();
        decoded.map(Some).ok_or_else(|| Error::Format(format!("The user data of {whose:?}")))
    }

    pub fn encode(&self) -> String {
        let text = serde_json::json!(self).to_string().into_bytes();
        let fits = self.settings.0.to_string().len() <= SETTINGS_LIMIT && text.len() <= WHOLE_LIMIT;
        BASE64_STANDARD.encode(if fits { text } else { gzip(&text) })
    }

    /// The configuration that was last written, as [`Config::public`] gives it.
    pub fn config<C: Config>(&self) -> Result<C> {
        tfplugin::from_json(self.settings.0.clone()).map_err(|_| Error::Format("A scale set's user data".into()))
    }
}

/// The attributes of a configuration that are marked public. No other can get in here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PublicSettings(Value);

impl PublicSettings {
    /// Fails if they do not fit.
    pub fn of(config: &impl Config) -> Result<Self> {
        // Format 1 has a null for each output.
        let settings = tfplugin::to_json(&State::new(config.public()));
        let text = settings.to_string();
        match (text.len() > SETTINGS_LIMIT).then(|| gzip(text.as_bytes()).len()) {
            None | Some(..=PACKED_LIMIT) => Ok(Self(settings)),
            Some(size) => Err(Error::refused(
                "The settings are too large",
                format!(
                    "They compress to {size} bytes of the scale set's user data, and the limit is {PACKED_LIMIT}. Shorten \
                     trusted_ca_pem, the address ranges, the labels or the tags."
                ),
            )),
        }
    }
}

/// What is settled when a cluster is built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub keys: Keys,
    pub private_address: String,
    pub public_address: Option<String>,
    #[serde(default, with = "StoredIssuers", skip_serializing_if = "Issuers::is_unused")]
    pub issuers: Issuers,
    pub vault_url: String,
    pub container_url: String,
    pub subnet_prefixes: Vec<String>,
    /// The ranges that the security rules take for the cluster's own network; none if it could not be read. Version
    /// 0.1.0 had other rules, and did not store them.
    pub inside: Option<Vec<String>>,
    /// Whether the servers were given the role for snapshots of volumes, which a cluster can do without.
    #[serde(default)]
    pub takes_snapshots: bool,
    pub servers: Principal,
    pub agents: Principal,
    /// The keys of `rke2_config` that all servers must share. None of them can hold a secret.
    pub must_match: BTreeMap<String, String>,
    /// The Kubernetes objects that the last apply has left, since its plan did not announce their deletion.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<String>,
    #[serde(default, skip_serializing_if = "External::is_empty")]
    pub external: External,
}

impl Facts {
    /// The API's URL by address.
    pub fn host(&self) -> String {
        format!("https://{}:{API_PORT}", self.public_address.as_ref().unwrap_or(&self.private_address))
    }

    /// Where nodes register.
    pub fn server_url(&self) -> String {
        format!("https://{}:{SUPERVISOR_PORT}", self.private_address)
    }
}

/// What is public about one incarnation's secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub incarnation: String,
    pub ca_certificate: String,
    pub ssh_public_key: String,
    #[serde(default, with = "StoredGeneration", skip_serializing_if = "is_first")]
    pub generation: Generation,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Generation")]
struct StoredGeneration {
    tokens: u32,
    authorities: u32,
}

fn is_first(generation: &Generation) -> bool {
    *generation == Generation::default()
}

impl Keys {
    pub fn credentials(&self) -> Credentials {
        self.secrets().into()
    }

    pub fn secrets(&self) -> Secrets {
        Secrets { incarnation: self.incarnation.clone(), generation: self.generation }
    }
}

/// A managed identity that exists, ours or the user's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Principal {
    pub id: ResourceId,
    /// What roles are assigned to.
    pub object_id: String,
    /// What a VM names to get its tokens.
    pub client_id: String,
    pub tenant_id: String,
}
