//! A server's calls to a statestore's container and vault, whether that is its own, a replica or a restore's source.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{Method, Response, StatusCode};
use sandbox_nodes::client::Failure;
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::protocol::{Generation, Location, Snapshots};
use serde::Deserialize;

use crate::session::Session;

/// The pause between two tries of a call that waits for a role, in seconds.
const ROLE_PAUSE: u64 = 30;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(rename = "Blob", default)]
    all: Vec<Blob>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Blob {
    pub name: String,
    #[serde(default)]
    pub metadata: BTreeMap<String, String>,
}

pub struct Statestore<'a> {
    session: &'a Session,
    location: Location,
    /// For how many seconds a call that is forbidden is tried again.
    patience: u64,
}

impl<'a> Statestore<'a> {
    pub fn own(session: &'a Session) -> anyhow::Result<Self> {
        let settings = &session.data.settings;
        let snapshots = settings.snapshots.as_ref().context("node.json names no container for snapshots")?;
        let Snapshots { container_url, audience, .. } = snapshots.clone();
        Ok(Self::at(session, &Location { vault_url: settings.vault.url.clone(), container_url, audience }, 0))
    }

    pub fn at(session: &'a Session, location: &Location, patience: u64) -> Self {
        Self { session, location: location.clone(), patience }
    }

    pub fn with_patience(self, patience: u64) -> Self {
        Self { patience, ..self }
    }

    /// The snapshots of this server's incarnation.
    pub async fn list(&self) -> anyhow::Result<Vec<Blob>> {
        let (mut blobs, mut marker) = (Vec::new(), None::<String>);
        loop {
            let query = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("restype", "container"), ("comp", "list"), ("include", "metadata")])
                .append_pair("prefix", &format!("{}/", self.session.data.settings.incarnation))
                .extend_pairs(marker.iter().map(|marker| ("marker", marker)))
                .finish();
            let page = self.call(Method::GET, &format!("?{query}"), &[], Bytes::new()).await?;
            let listing: Listing = quick_xml::de::from_reader(page.body().as_ref())?;
            blobs.extend(listing.blobs.all);
            marker = listing.next_marker.filter(|marker| !marker.is_empty());
            if marker.is_none() {
                return Ok(blobs);
            }
        }
    }

    /// Downloads a snapshot and checks it against its metadata.
    pub async fn download(&self, name: &str) -> anyhow::Result<(Blob, Bytes)> {
        let response = self.call(Method::GET, &format!("/{name}"), &[], Bytes::new()).await?;
        let metadata = response.headers().iter().filter_map(|(key, value)| {
            Some((key.as_str().strip_prefix("x-ms-meta-")?.to_owned(), value.to_str().ok()?.to_owned()))
        });
        let blob = Blob { name: name.into(), metadata: metadata.collect() };
        ensure!(blob.get("format") == Some("1"), "the snapshot {name} has a format that is not known");
        let cut = if self.session.read(|world| world.faults.truncate_snapshots).await { 2 } else { 1 };
        let bytes = response.body().slice(..response.body().len() / cut);
        ensure!(
            blob.get("sha256") == Some(&sha256(&bytes)),
            "the snapshot {name} is truncated or damaged: its {} bytes do not have the checksum that was stored with it",
            bytes.len()
        );
        Ok((blob, bytes))
    }

    pub async fn upload(&self, blob: &Blob, bytes: Bytes) -> anyhow::Result<()> {
        let metadata = Vec::from_iter(blob.metadata.iter().map(|(key, value)| (format!("x-ms-meta-{key}"), value)));
        let headers = metadata.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let headers = Vec::from_iter(headers.chain([("x-ms-blob-type", "BlockBlob")]));
        self.call(Method::PUT, &format!("/{}", blob.name), &headers, bytes).await.map(drop)
    }

    /// Another server may have deleted it first, and one that stays is deleted next time.
    pub async fn prune(&self, name: &str) {
        let _ = self.call(Method::DELETE, &format!("/{name}"), &[], Bytes::new()).await;
    }

    /// A secret with its value and tags, if it exists.
    pub async fn secret(&self, name: &str) -> anyhow::Result<Option<serde_json::Value>> {
        let (client, url) = (self.session.client(&self.session.data.settings.vault.audience), self.secret_url(name));
        self.patiently(|| client.find(&url)).await
    }

    pub async fn value(&self, name: &str) -> anyhow::Result<String> {
        let secret =
            self.secret(name).await?.with_context(|| format!("GET {}: 404 Not Found", self.secret_url(name)))?;
        Ok(sandbox_azure::json::text(&secret["value"]).into())
    }

    pub async fn set_secret(&self, name: &str, body: &serde_json::Value) -> anyhow::Result<()> {
        let (client, url) = (self.session.client(&self.session.data.settings.vault.audience), self.secret_url(name));
        self.patiently(|| client.write(Method::PUT, &url, body)).await
    }

    fn secret_url(&self, name: &str) -> String {
        format!("{}/secrets/{name}?api-version=7.4", self.location.vault_url.trim_end_matches('/'))
    }

    async fn call(
        &self,
        method: Method,
        suffix: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> anyhow::Result<Response<Bytes>> {
        let url = format!("{}{suffix}", self.location.container_url.trim_end_matches('/'));
        let (client, headers) =
            (self.session.client(&self.location.audience), [headers, &[("x-ms-version", "2021-08-06")]].concat());
        self.patiently(|| client.send(method.clone(), &url, &headers, body.clone())).await
    }

    async fn patiently<T, F: Future<Output = Result<T, Failure>>>(&self, call: impl Fn() -> F) -> anyhow::Result<T> {
        for _ in 0..self.patience / ROLE_PAUSE {
            match call().await {
                Err(Failure::Refused { status: StatusCode::FORBIDDEN, .. }) => {
                    self.session.simulation.pause(ROLE_PAUSE).await;
                }
                outcome => return Ok(outcome?),
            }
        }
        Ok(call().await?)
    }
}

impl Blob {
    pub fn generation(&self) -> Generation {
        Generation::of_snapshot(&self.name, &self.metadata)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }
}

/// The names to prune. Of one change's snapshots the first and the latest stay, and count as one as old as the latest.
pub fn surplus(mut blobs: Vec<Blob>, retention: usize) -> Vec<String> {
    blobs.sort_by(|one, other| one.name.cmp(&other.name));
    blobs.dedup_by(|one, other| one.name == other.name);
    let mut changes = BTreeMap::<_, Vec<String>>::new();
    for Blob { name, mut metadata } in blobs {
        changes.entry(metadata.remove("change").ok_or_else(|| name.clone())).or_default().push(name);
    }
    let mut changes = Vec::from_iter(changes.into_values());
    changes.sort_by(|one, other| one.last().cmp(&other.last()));
    let expired = changes.len().saturating_sub(retention.max(1));
    let of_change = |(index, names): (usize, &Vec<String>)| match &names[..] {
        all if index < expired => all.to_vec(),
        [_, between @ .., _] => between.to_vec(),
        _ => Vec::new(),
    };
    changes.iter().enumerate().flat_map(of_change).collect()
}
