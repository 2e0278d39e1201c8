//! A cluster's secrets in the statestore's vault.
//!
//! They are written through the management API, which reaches a private vault but returns no value. So their public
//! halves go in the secrets' tags.

use std::collections::BTreeMap;

use azure::{Azure, ResourceId};
use base64::prelude::{BASE64_STANDARD, Engine};
use lifecycle::rotation::{self, Generation};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::names::StoreIds;
use super::tags;
use crate::error::{Error, Result};
use crate::node::secrets::{self, Secrets};
use crate::stored::{Credentials, KUBECONFIG_NAME, Keys, SSH_KEY_NAME};

/// Its tags say which cluster the statestore serves.
const HOLDER: &str = "holder";

const PUBLIC: &str = "public";
pub(super) const CLUSTER: &str = "cluster";
pub(super) const SETTINGS: &str = "settings";
/// On the agent token, which is the last of a generation to be written.
const GENERATION: [&str; 2] = ["generation", "authorities"];
const UNUSED: &str = "unused-incarnation";

/// The cluster that a statestore served last.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub cluster: ResourceId,
    /// Secrets that were made for it and never given to a VM. A create that is tried again takes them, so that roles
    /// which somebody granted on them in the meantime hold.
    pub unused: Option<String>,
}

pub struct SecretStore<'a> {
    pub azure: &'a Azure,
    pub store: &'a StoreIds,
}

impl SecretStore<'_> {
    pub async fn holder(&self) -> Result<Option<Holder>> {
        let secret = self.read(HOLDER).await?;
        let cluster = tags::get_long(&secret, CLUSTER).and_then(|id| id.parse().ok());
        Ok(cluster.map(|cluster| Holder { cluster, unused: tags::get(&secret, UNUSED).map(str::to_owned) }))
    }

    pub async fn hold(&self, holder: &Holder) -> Result<()> {
        let mut secret = carrier();
        tags::set_long(&mut secret, CLUSTER, holder.cluster.as_str());
        tags::set(&mut secret, UNUSED, holder.unused.as_deref());
        self.write(HOLDER, secret).await
    }

    /// Makes and stores the secrets of a new incarnation.
    pub async fn generate(&self) -> Result<Keys> {
        let made = tokio::task::spawn_blocking(Secrets::generate).await.expect("making keys does not panic");
        let (incarnation, ssh_public_key) = (made.incarnation.to_string(), made.ssh_public_key.to_string());
        let names = Credentials::first(&incarnation);
        let secrets = [
            (names.server_token(), secret(made.server_token.expose_secret())),
            (names.agent_token(), secret(made.agent_token.expose_secret())),
            (names.authorities(), with_public(made.authorities.expose_secret(), &made.server_ca_pem)),
            (SSH_KEY_NAME.to_owned(), with_public(made.ssh_private_key.expose_secret(), &ssh_public_key)),
            // A role can be scoped only to a secret that exists, and an earlier cluster's value must not linger.
            (KUBECONFIG_NAME.to_owned(), secret("# No server of this cluster has finished booting yet.\n")),
        ];
        // Writes to one vault conflict if they overlap.
        for (name, secret) in secrets {
            self.write(&name, secret).await?;
        }
        Ok(Keys {
            incarnation,
            ca_certificate: made.server_ca_pem.clone(),
            ssh_public_key,
            generation: names.generation,
        })
    }

    /// Makes and stores the server token of the generation `to`, and its CAs if they are new with it. No node has either
    /// yet, so what an earlier try has left is overwritten.
    pub async fn issue(&self, to: &Credentials) -> Result<()> {
        let ca_certificate = if to.generation.authorities == to.generation.tokens {
            let (value, certificate) = secrets::authorities();
            self.write(&to.authorities(), with_public(value.expose_secret(), &certificate)).await?;
            certificate
        } else {
            self.public(&to.authorities()).await?
        };
        self.write(&to.server_token(), secret(secrets::server_token(&ca_certificate).expose_secret())).await
    }

    /// Makes `to` the incarnation's newest generation, by giving it its agent token, unless it has one.
    pub async fn renew_agent_token(&self, to: &Credentials) -> Result<()> {
        if self.newest(&to.incarnation).await? == to.generation {
            return Ok(());
        }
        let mut token = secret(secrets::agent_token(&self.public(&to.authorities()).await?).expose_secret());
        for (tag, number) in GENERATION.into_iter().zip([to.generation.tokens, to.generation.authorities]) {
            tags::set(&mut token, tag, Some(&number.to_string()));
        }
        self.write(&to.agent_token(), token).await
    }

    pub async fn newest(&self, incarnation: &str) -> Result<Generation> {
        let token = self.read(&Credentials::first(incarnation).agent_token()).await?;
        let [tokens, authorities] =
            GENERATION.map(|tag| tags::get(&token, tag).and_then(|number| number.parse().ok()).unwrap_or(0));
        Ok(Generation { tokens, authorities })
    }

    /// The newest keys of an incarnation that was made earlier.
    pub async fn keys(&self, incarnation: &str) -> Result<Keys> {
        let generation = self.newest(incarnation).await?;
        self.keys_of(rotation::Secrets { incarnation: incarnation.to_owned(), generation }).await
    }

    pub async fn keys_of(&self, secrets: rotation::Secrets) -> Result<Keys> {
        let names = Credentials::from(secrets);
        let authorities = names.authorities();
        let (ca_certificate, ssh_public_key) =
            futures::try_join!(self.public(&authorities), self.public(SSH_KEY_NAME))?;
        Ok(Keys { incarnation: names.incarnation, ca_certificate, ssh_public_key, generation: names.generation })
    }

    /// What the snapshots of an incarnation depend on. Version 0.1.0 did not record that.
    pub async fn settings(&self, of: &Credentials) -> Result<Option<BTreeMap<String, String>>> {
        let text = tags::get_long(&self.read(&of.settings()).await?, SETTINGS);
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub async fn record_settings(&self, of: &Credentials, settings: &BTreeMap<String, String>) -> Result<()> {
        if self.settings(of).await?.as_ref() == Some(settings) {
            return Ok(());
        }
        let mut secret = carrier();
        tags::set_long(&mut secret, SETTINGS, &json!(settings).to_string());
        self.write(&of.settings(), secret).await
    }

    async fn public(&self, name: &str) -> Result<String> {
        let encoded = tags::get_long(&self.read(name).await?, PUBLIC);
        encoded.and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()).ok_or_else(|| {
            let detail = format!(
                "The vault {} has no secret {name} with the tags that the provider gave it. If the secret was deleted, \
                 recover it. If a snapshot is in another statestore, name that in etcd_snapshot_restore.statestore_id.",
                self.store.vault.name()
            );
            Error::refused("The cluster's keys are not in the statestore", detail)
        })
    }

    pub(super) async fn read(&self, name: &str) -> Result<Value> {
        Ok(self.azure.at(self.store.secret(name)).get().await?.unwrap_or_default())
    }

    pub(super) async fn write(&self, name: &str, secret: Value) -> Result<()> {
        tracing::info!("writing the secret {name}");
        self.azure.at(self.store.secret(name)).replace(&secret).await?;
        Ok(())
    }
}

fn secret(value: &str) -> Value {
    json!({ "tags": { "format": "1" }, "properties": { "value": value } })
}

fn with_public(value: &str, public: &str) -> Value {
    let mut secret = secret(value);
    tags::set_long(&mut secret, PUBLIC, &BASE64_STANDARD.encode(public));
    secret
}

/// A secret of which only the tags matter. Azure may ignore a write that repeats the value.
pub(super) fn carrier() -> Value {
    secret(&format!("{:032x}", fastrand::u128(..)))
}
