//! What a scale set keeps in its user data for refresh and import, since Azure returns neither custom data nor the
//! values of secrets. Any reader of the scale set can see it, so it holds nothing that could be a secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::text;
use crate::error::{Error, Result};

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
    pub incarnation: String,
    pub ca_certificate: String,
    pub ssh_public_key: String,
    pub host: String,
    pub vault_url: String,
    pub container_url: String,
    pub subnet_prefixes: Vec<String>,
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

    pub fn encode(&self) -> String {
        BASE64_STANDARD.encode(serde_json::json!(self).to_string())
    }
}
