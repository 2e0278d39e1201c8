//! Listing a container of Blob Storage.

use std::collections::{BTreeMap, BTreeSet};

use azure_core::http::{Method, Request};
use azure_core::time::{parse_rfc7231, to_rfc7231};
use serde::Deserialize;
use time::OffsetDateTime;

use crate::cloud::service_url;
use crate::retry::Repeat;
use crate::{Azure, Error, Result};

const STORAGE_VERSION: &str = "2023-11-03";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub name: String,
    /// In bytes.
    pub size: u64,
    pub created_at: OffsetDateTime,
    /// Keys are in lower case, since Azure ignores theirs.
    pub metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    blobs: Entries,
    #[serde(default)]
    next_marker: String,
}

#[derive(Deserialize)]
struct Entries {
    #[serde(default, rename = "Blob")]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    name: String,
    properties: Properties,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Creation-Time")]
    creation_time: String,
    #[serde(rename = "Content-Length")]
    content_length: u64,
}

impl Azure {
    /// Every blob whose name starts with `prefix`, in the order of their names.
    pub async fn list_blobs(&self, container_url: &str, prefix: &str) -> Result<Vec<Blob>> {
        let cloud = self.cloud().await?;
        let mut container = service_url(container_url.trim_end_matches('/'), &cloud.storage_suffix)?;
        container.set_query(Some("restype=container&comp=list&include=metadata"));
        let audience = cloud.storage_audience(container.as_str());
        let mut blobs = Vec::new();
        let mut marker = String::new();
        let mut visited = BTreeSet::new();
        while visited.insert(marker.clone()) {
            let mut url = container.clone();
            let parameters = [("prefix", prefix), ("marker", &marker)];
            url.query_pairs_mut().extend_pairs(parameters.into_iter().filter(|(_, value)| !value.is_empty()));
            let mut request = Request::new(url, Method::Get);
            request.insert_header("x-ms-version", STORAGE_VERSION);
            request.insert_header("x-ms-date", to_rfc7231(&OffsetDateTime::now_utc()));
            let reply = self.send(&audience, &request, Repeat::Freely).await.map_err(explain)?;

            let page: Page = quick_xml::de::from_reader(reply.body())
                .map_err(|error| reply.unexpected(format!("the reply is not a list of blobs: {error}")))?;
            for Entry { name, properties, metadata } in page.blobs.entries {
                let created_at = parse_rfc7231(&properties.creation_time).map_err(|error| reply.unexpected(error))?;
                let metadata = metadata.into_iter().map(|(key, value)| (key.to_ascii_lowercase(), value)).collect();
                blobs.push(Blob { name, size: properties.content_length, created_at, metadata });
            }
            if page.next_marker.is_empty() {
                return Ok(blobs);
            }
            marker = page.next_marker;
        }
        Err(Error::invalid(container_url, "the pages of the list run in a circle"))
    }
}

/// Storage words both refusals as "not authorized", though only one of them is about a role.
fn explain(error: Error) -> Error {
    match error.code() {
        Some("AuthorizationFailure") => error
            .with_remedy("Run this from a network that the storage account admits, such as its private endpoint's."),
        Some("AuthorizationPermissionMismatch") => {
            error.with_remedy("The caller needs the role Storage Blob Data Reader. A new role can take ten minutes.")
        }
        _ => error,
    }
}
