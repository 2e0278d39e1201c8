//! What a scale set keeps in its user data for refresh and import, since Azure returns neither custom data nor the
//! values of secrets. Any reader of the scale set can see it, so it holds nothing that could be a secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::balancers::{API_PORT, SUPERVISOR_PORT};
use super::identity::Principal;
use super::json::text;
use super::secrets::Keys;
use crate::error::{Error, Result};

/// Azure takes 64 KB of user data in base64. This leaves room for all but the settings.
const SETTINGS_LIMIT: usize = 44_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "format", rename = "1")]
pub struct Stored {
    /// The hash of all that nodes are built from, secret or not.
    pub revision: String,
    /// The hash of the settings that choose the image, for which `image_version` was resolved.
    pub image: String,
    pub image_version: String,
    /// The resource's settings, without those that can hold a secret.
    pub settings: Value,
    /// Only on the servers' scale set.
    pub cluster: Option<Facts>,
}

/// What is settled when a cluster is built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub keys: Keys,
    pub private_address: String,
    pub public_address: Option<String>,
    pub vault_url: String,
    pub container_url: String,
    pub subnet_prefixes: Vec<String>,
    pub servers: Principal,
    pub agents: Principal,
    /// The keys of `rke2_config` that all servers must share. None of them can hold a secret.
    pub must_match: BTreeMap<String, String>,
}

impl Facts {
    /// The API's URL for users.
    pub fn host(&self) -> String {
        format!("https://{}:{API_PORT}", self.public_address.as_ref().unwrap_or(&self.private_address))
    }

    pub fn server_url(&self) -> String {
        format!("https://{}:{SUPERVISOR_PORT}", self.private_address)
    }
}

impl Stored {
    /// `None` if the scale set has no user data of ours.
    pub fn of_scale_set(scale_set: &Value) -> Result<Option<Self>> {
        Self::decode(scale_set, "properties/virtualMachineProfile/userData")
    }

    /// What the scale set held when this VM was made.
    pub fn of_instance(instance: &Value) -> Result<Option<Self>> {
        Self::decode(instance, "properties/userData")
    }

    fn decode(resource: &Value, path: &str) -> Result<Option<Self>> {
        let bytes = BASE64_STANDARD.decode(text(resource, path)).unwrap_or_default();
        let data: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if data["revision"].is_null() {
            return Ok(None);
        }
        let stored = (data["format"] == "1").then(|| serde_json::from_value(data).ok()).flatten();
        stored.map(Some).ok_or_else(|| Error::Format(format!("The user data of {}", resource["id"])))
    }

    /// The resource's model, with its computed attributes null.
    pub fn model<M: tfplugin::Attribute>(&self) -> Result<M> {
        tfplugin::from_json(self.settings.clone()).map_err(|_| Error::Format("A scale set's user data".into()))
    }

    /// What to store of a model's `public()` part.
    pub fn settings_of(public: &impl tfplugin::Attribute) -> Result<Value> {
        let settings = tfplugin::to_json(public);
        match settings.to_string().len() {
            ..=SETTINGS_LIMIT => Ok(settings),
            size => Err(Error::refused(
                "The settings are too large",
                format!(
                    "They take {size} bytes in the scale set's user data, and the limit is {SETTINGS_LIMIT}. Shorten \
                     trusted_ca_pem, the address ranges, the labels or the tags."
                ),
            )),
        }
    }

    pub fn encode(&self) -> String {
        BASE64_STANDARD.encode(serde_json::json!(self).to_string())
    }
}
