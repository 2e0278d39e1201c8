//! Whether each stored snapshot could be brought back from its statestore alone.

use std::collections::BTreeSet;

use sandbox_azure::id;
use sandbox_azure::json::text;
use sandbox_nodes::bootstrap::{Credentials, Files, Kind};
use sandbox_nodes::checker::{VaultSecret, vault_beside};
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::protocol::Generation;
use sandbox_nodes::rke2_config::Token;
use serde::Deserialize;

use crate::state::world::World;

/// The parts of a snapshot that say what opens it.
#[derive(Deserialize)]
struct Sealed {
    store: Lock,
}

#[derive(Deserialize)]
struct Lock {
    server_password: String,
    #[serde(default)]
    bootstrap: Files,
    #[serde(default)]
    secret_keys: BTreeSet<String>,
}

impl World {
    /// A violation for each stored snapshot that its own statestore could not bring back whole.
    pub fn unopenable_snapshots(&self, secrets: &[VaultSecret]) -> Vec<String> {
        let mut violations = Vec::new();
        for container in self.azure.resources("Microsoft.Storage/storageAccounts/blobServices/containers") {
            let container = text(&container["id"]);
            let vault = (id::name(container) == "snapshots").then(|| vault_beside(&self.azure, container)).flatten();
            let Some(vault) = vault else { continue };
            for blob in self.azure.blobs(container) {
                let bytes = self.azure.blob(container, &blob.name).unwrap_or_default();
                let Ok(Sealed { store: lock }) = serde_json::from_slice(&bytes) else { continue };
                let opens = |secret: &&VaultSecret| {
                    id::parent(&secret.id) == vault
                        && Token::parse(&secret.value).is_ok_and(|it| sha256(it.password) == lock.server_password)
                };
                let openers = Vec::from_iter(secrets.iter().filter(opens).map(|secret| id::name(&secret.id)));
                let named = Generation::of_snapshot(&blob.name, &blob.metadata).server_token;
                let keys = Credentials::of_keys(&lock.bootstrap);
                let why = if openers.is_empty() {
                    format!("no secret of the vault {} opens it", id::name(&vault))
                } else if !openers.contains(&named.as_str()) {
                    format!("it names {named}, but {} opens it", openers[0])
                } else if !lock.secret_keys.iter().all(|key| keys.has(Kind::EncryptionKeys, key)) {
                    "it lacks the key of some of its Secrets".into()
                } else {
                    continue;
                };
                violations.push(format!("unopenable snapshot: {}: {why}", blob.name));
            }
        }
        violations
    }
}
