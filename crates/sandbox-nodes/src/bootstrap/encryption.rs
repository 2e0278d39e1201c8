//! The keys that Secrets are stored under (k3s `pkg/secretsencrypt`).
//!
//! An API server writes with the first key of its own file, reads with any, and looks at that file once a minute.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::Files;
use crate::encoding::sha256;

pub const ENCRYPTION_CONFIG: &str = "cred/encryption-config.json";
/// A stage and the hash of the configuration. Each start copies it to an annotation of the server's Node.
pub const ENCRYPTION_STATE: &str = "cred/encryption-state.json";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    pub name: String,
    /// 32 bytes in base64.
    pub secret: String,
}

impl Files {
    /// Makes the first key, unless there is one. `provider` is `aescbc` or `secretbox`.
    pub fn start_encryption(&mut self, provider: &str, secret: String, now: i64) {
        if self.text(ENCRYPTION_CONFIG).is_empty() {
            self.write_keys(provider, &[Key { name: format!("{provider}key"), secret }], now);
        }
        if self.text(ENCRYPTION_STATE).is_empty() {
            self.write(ENCRYPTION_STATE, format!("start-{}", sha256(self.text(ENCRYPTION_CONFIG))), now);
        }
    }

    /// The provider and its keys.
    pub fn keys(&self) -> (String, Vec<Key>) {
        let config: Value = serde_json::from_str(self.text(ENCRYPTION_CONFIG)).unwrap_or_default();
        let first = config["resources"][0]["providers"][0].as_object().and_then(|first| first.iter().next());
        let keys = |(name, it): (&String, &Value)| Some((name.clone(), Vec::deserialize(&it["keys"]).ok()?));
        first.and_then(keys).unwrap_or_default()
    }

    pub fn write_keys(&mut self, provider: &str, keys: &[Key], now: i64) {
        let config = json!({
            "kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1",
            "resources": [{ "resources": ["secrets"], "providers": [{ provider: { "keys": keys } }, { "identity": {} }] }],
        });
        self.write(ENCRYPTION_CONFIG, config.to_string(), now);
    }
}
