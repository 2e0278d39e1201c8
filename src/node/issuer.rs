//! The two public documents by which Microsoft Entra ID checks a pod's token, and the request that has a server store them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Both are relative to the issuer's URL.
const DISCOVERY_PATH: &str = ".well-known/openid-configuration";
const KEYS_PATH: &str = "openid/v1/jwks";

/// Where a server is to store the documents. It adds the keys itself.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    container_url: String,
    audience: String,
    discovery: Value,
}

impl Site {
    pub fn new(issuer_url: &str, container_url: String, audience: String) -> Self {
        Self { container_url, audience, discovery: discovery(issuer_url) }
    }
}

/// The answer of `publish`: the public half of each service account key that the server accepts.
#[derive(Debug, Deserialize, Serialize)]
pub struct PublicKeys {
    keys: Vec<Value>,
}

impl PublicKeys {
    /// Each document's path and text.
    pub fn documents(&self, issuer_url: &str) -> [(&'static str, String); 2] {
        [(DISCOVERY_PATH, discovery(issuer_url)), (KEYS_PATH, json!(self))]
            .map(|(path, json)| (path, format!("{json:#}\n")))
    }
}

fn discovery(issuer_url: &str) -> Value {
    json!({
        "issuer": issuer_url,
        "jwks_uri": format!("{issuer_url}/{KEYS_PATH}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    })
}
