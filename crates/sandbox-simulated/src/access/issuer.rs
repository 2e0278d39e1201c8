//! Service account tokens: which issuers pods hold them from, and the keys that are published for them.

use std::collections::BTreeSet;

use anyhow::Context;
use http::Method;
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::VmId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::patience::{ROLE_DELAY, patiently};
use crate::session::Session;
use crate::state::cluster::ClusterId;
use crate::state::world::World;

/// Where `publish` stores the issuer's two documents.
#[derive(Debug, Deserialize)]
pub struct Site {
    container_url: String,
    audience: String,
    discovery: Value,
}

/// The verb `publish`. `also` are keys that no server has yet.
pub async fn publish(session: &Session, site: Option<&Site>, also: &[Value]) -> anyhow::Result<Value> {
    let own = session.change(|world| world.public_keys(&session.vm)).await?;
    let more = also.iter().filter(|key| own.iter().all(|own| own["kid"] != key["kid"]));
    let keys = json!({ "keys": Vec::from_iter(own.iter().chain(more)) });
    let Some(Site { container_url, audience, discovery }) = site else { return Ok(keys) };
    let headers =
        [("x-ms-version", "2021-08-06"), ("x-ms-blob-type", "BlockBlob"), ("content-type", "application/json")];
    let client = session.client(audience);
    for (name, document) in [("openid/v1/jwks", &keys), (".well-known/openid-configuration", discovery)] {
        let url = format!("{}/{name}", container_url.trim_end_matches('/'));
        patiently(session, ROLE_DELAY, || client.send(Method::PUT, &url, &headers, document.to_string())).await?;
    }
    Ok(keys)
}

impl World {
    /// What a server's `/openid/v1/jwks` lists. The first signs.
    fn public_keys(&mut self, server: &VmId) -> anyhow::Result<Vec<Value>> {
        self.api_server(server)?;
        self.service_keys(server).iter().map(|id| Ok(self.signing_keys.get(id)?.jwk())).collect()
    }

    /// A token that a server issues for an hour, as for a projected volume.
    pub(super) fn issue_token(&mut self, server: &VmId, subject: &str, audience: &str) -> anyhow::Result<String> {
        let now = self.azure.now().unix_timestamp();
        let issuer = self.api_server(server)?.issuers().first();
        let claims =
            json!({ "iss": issuer, "sub": subject, "aud": [audience], "iat": now, "nbf": now, "exp": now + 3600 });
        let key = self.service_keys(server).into_iter().next().context("the API server has no key")?;
        Ok(self.signing_keys.get(&key)?.sign(&claims))
    }

    /// A node's pods get tokens from any server that answers. One that has just started gives them to any node's.
    pub(super) fn hand_out_tokens(&mut self, vm: &VmId, id: ClusterId) {
        let cluster = &self.clusters[&id];
        let signers = Vec::from_iter(self.api_servers(cluster).filter_map(|(_, it)| it.issuers().first().cloned()));
        let others = cluster.servers.iter().chain(&cluster.agents).take_while(|_| cluster.servers.contains(vm));
        let running = others.filter(|other| self.machines.get(*other).is_some_and(|it| !it.held_issuers.is_empty()));
        for holder in Vec::from_iter(running.chain([vm]).cloned()) {
            self.machine(&holder).held_issuers.extend(signers.iter().cloned());
        }
    }

    /// A server has started. Every server must accept every pod's token, and Entra ID those that this one signs.
    pub(super) fn judge_tokens(&mut self, started: &VmId, id: ClusterId) {
        let cluster = &self.clusters[&id];
        let nodes = cluster.servers.iter().chain(&cluster.agents).filter_map(|vm| self.machines.get(vm));
        let held = BTreeSet::from_iter(nodes.flat_map(|machine| &machine.held_issuers));
        for (vm, server) in self.api_servers(cluster) {
            for issuer in held.iter().filter(|issuer| !server.issuers().contains(issuer)) {
                let name = &self.machines[vm].name;
                self.blame(
                    started,
                    format!("token rejected: pods hold tokens of {issuer}, which {name} does not accept"),
                );
            }
        }

        let Some(published) = self.published_keys(started) else { return };
        let is_published = |key: &Value| items(&published["keys"]).iter().any(|it| it["kid"] == key["kid"]);
        let committed = self.clusters[&id].servers.iter().filter_map(|vm| self.machines[vm].held.committed.as_ref());
        let rotated_in = Vec::from_iter(committed.map(|(_, answer)| answer["service_key"]["kid"].clone()));
        // Where no key of this server's is published, as after a restore, there was no earlier moment to do it.
        if let [signing, others @ ..] = &self.public_keys(started).unwrap_or_default()[..]
            && !is_published(signing)
            && (others.iter().any(is_published) || rotated_in.contains(&signing["kid"]))
        {
            let name = &self.machines[started].name;
            self.blame(started, format!("token rejected: {name} signs with a key that its issuer has not published"));
        }
    }

    /// What Entra ID would find for the issuer that a server signs as.
    fn published_keys(&self, server: &VmId) -> Option<Value> {
        let fetch = |url: &str| serde_json::from_slice::<Value>(&self.azure.fetch_public(url)?).ok();
        let issuer = self.api_server(server).ok()?.issuers().first()?.trim_end_matches('/');
        fetch(text(&fetch(&format!("{issuer}/.well-known/openid-configuration"))?["jwks_uri"]))
    }
}
