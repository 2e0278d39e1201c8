//! What a node needs in order to pull from Azure Container Registry with its identity. `scripts/acr.py` does that.
//!
//! A node knows no registry by name, only the cloud's suffix. So a further registry is a role, and replaces no node.

use serde_json::{Value, json};

use super::NodeSpec;
use crate::spec::{Registry, WebUrl};

/// The same in every cloud.
const AUDIENCE: &str = "https://containerregistry.azure.net";

/// The endpoint's host, if it is an Azure registry.
pub fn azure_host<'a>(endpoint: &'a WebUrl, suffix: &str) -> Option<&'a str> {
    let host = endpoint.strip_prefix("https://")?.split('/').next()?;
    host.split_once('.').is_some_and(|(_, rest)| rest == suffix).then_some(host)
}

/// The Azure registry that nodes log in to for this entry of `registries`: `source` in acr.py. containerd offers a login
/// to all of an entry's endpoints, so there is one only if they are all that registry.
pub fn mirror_login<'a>(registry: &'a Registry, suffix: &str) -> Option<&'a str> {
    let mut hosts = registry.endpoints.iter().map(|endpoint| azure_host(endpoint, suffix));
    let first = hosts.next()??;
    (registry.password_secret_id.is_none() && hosts.all(|host| host == Some(first))).then_some(first)
}

impl NodeSpec<'_> {
    fn registry_suffix(&self) -> Option<&str> {
        self.cloud.registry_suffix.as_deref().filter(|_| self.settings.acr)
    }

    /// `acr` in `node.json`.
    pub(super) fn acr_json(&self) -> Option<Value> {
        Some(json!({ "suffix": self.registry_suffix()?, "audience": AUDIENCE, "tenant": self.tenant_id }))
    }

    /// Whether containerd would offer a login of ours to the registry behind a mirror, if it fell back to that.
    pub(super) fn logs_in_to_mirror(&self) -> bool {
        let mut registries = self.settings.registries.values();
        self.registry_suffix().is_some_and(|suffix| registries.any(|it| mirror_login(it, suffix).is_some()))
    }
}
