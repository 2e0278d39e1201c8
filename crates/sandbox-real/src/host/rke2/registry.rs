//! A read-only image registry, by the pull part of OCI's distribution specification.
//!
//! Each image is at its own registry's host, and under the same path at the mirror and at each of Azure's container
//! registries, once that has let the pull in. In the world outside, images trust the authorities of Azure's and
//! GitHub's hosts. So each is served with one more layer, which holds the sandbox's authority. That changes its digest:
//! it can be pulled only by its tag.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use sandbox_azure::json::items;
use sandbox_nodes::encoding::sha256;
use serde_json::{Value, json};

use super::archives::Image;
use crate::host::download::{self, Download, MIRROR};
use crate::tar;

const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_HOSTS: [&str; 2] = ["registry-1.docker.io", "index.docker.io"];
/// These answer even if they have no image, so that a missing one is reported as missing.
const WELL_KNOWN: [&str; 3] = [DOCKER_HUB, "mcr.microsoft.com", "registry.k8s.io"];
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// Go's programs trust every file in this folder.
const TRUST_FILE: &str = "etc/ssl/certs/rke2-sandbox.crt";

#[derive(Default)]
pub struct Registry {
    /// The digest of each image's manifest.
    tags: BTreeMap<Name, String>,
    /// Manifests, configurations and layers, by their digests.
    blobs: BTreeMap<String, Download>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    registry: String,
    repository: String,
    tag: String,
}

impl Name {
    /// Completes a name as Docker does.
    fn parse(name: &str) -> Option<Self> {
        let (path, tag) = name.rsplit_once(':')?;
        let (registry, repository) =
            path.split_once('/').filter(|(first, _)| first.contains('.')).unwrap_or((DOCKER_HUB, path));
        let registry = canonical(registry);
        let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Some(Self { registry: registry.into(), repository: format!("{library}{repository}"), tag: tag.into() })
    }
}

fn canonical(host: &str) -> &str {
    if DOCKER_HUB_HOSTS.contains(&host) { DOCKER_HUB } else { host }
}

impl Registry {
    pub fn new(images: Vec<Image>, authority: &str) -> Self {
        let mut registry = Self::default();
        let trust = tar::archive([(TRUST_FILE, 0o644, authority)]);
        let trust = registry.store("application/vnd.oci.image.layer.v1.tar", trust.into());
        for Image { names, mut config, layers } in images {
            let append = |list: &mut Value, item: Value| *list = items(list).iter().cloned().chain([item]).collect();
            append(&mut config["rootfs"]["diff_ids"], trust["digest"].clone());
            if !items(&config["history"]).is_empty() {
                append(&mut config["history"], json!({ "created_by": "rke2-sandbox" }));
            }
            let config = registry.store("application/vnd.oci.image.config.v1+json", config.to_string().into());
            let mut descriptors = Vec::new();
            for layer in layers {
                descriptors.push(json!({ "mediaType": layer.media_type, "digest": layer.digest, "size": layer.size }));
                registry.blobs.insert(layer.digest, Download::File(layer.file));
            }
            descriptors.push(trust.clone());
            let manifest =
                json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": descriptors });
            let stored = registry.store(MANIFEST, manifest.to_string().into());
            let digest = sandbox_azure::json::text(&stored["digest"]);
            registry.tags.extend(names.iter().filter_map(|name| Some((Name::parse(name)?, digest.to_owned()))));
        }
        registry
    }

    /// Keeps a blob, and gives its descriptor.
    fn store(&mut self, media_type: &str, content: Bytes) -> Value {
        let digest = format!("sha256:{}", sha256(&content));
        let descriptor = json!({ "mediaType": media_type, "digest": digest, "size": content.len() });
        self.blobs.insert(digest, Download::Bytes(content));
        descriptor
    }

    pub fn hosts(&self) -> BTreeSet<String> {
        let own = self.tags.keys().map(|name| name.registry.as_str());
        own.chain(WELL_KNOWN).chain(DOCKER_HUB_HOSTS).map(String::from).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.tags.keys().map(|Name { registry, repository, tag }| format!("{registry}/{repository}:{tag}"))
    }

    /// `None` if the path is not a registry's.
    pub fn answer(&self, host: &str, path: &str) -> Option<Response<Download>> {
        let rest = path.strip_prefix("/v2/")?;
        let [reference, kind, repository] = rest.rsplitn(3, '/').collect::<Vec<_>>()[..] else {
            return Some(download::found(rest.is_empty().then(Download::default)));
        };
        let is_here =
            |name: &Name| name.repository == repository && (host == MIRROR || name.registry == canonical(host));
        let mut tags = self.tags.iter().filter(|(name, _)| is_here(name));
        let (digest, media_type) = match kind {
            "manifests" => {
                let found = tags.find(|(name, digest)| name.tag == reference || *digest == reference);
                (found.map(|(_, digest)| digest.as_str()), MANIFEST)
            }
            _ => (tags.next().filter(|_| kind == "blobs").map(|_| reference), "application/octet-stream"),
        };
        let Some((digest, blob)) = digest.and_then(|digest| self.blobs.get_key_value(digest)) else {
            return Some(download::found(None));
        };
        Response::builder()
            .header(CONTENT_TYPE, media_type)
            .header("docker-content-digest", digest)
            .body(blob.clone())
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn registry() -> Registry {
        let names = ["busybox:1", "rancher/pause:3.6", "registry.k8s.io/a/b:v2"].map(String::from).into();
        Registry::new(vec![Image { names, config: json!({}), layers: Vec::new() }], "the authority")
    }

    #[test]
    fn an_image_is_at_its_own_registry_and_at_the_mirror() {
        for (host, path, status) in [
            ("registry-1.docker.io", "/v2/", 200),
            ("registry-1.docker.io", "/v2/library/busybox/manifests/1", 200),
            ("index.docker.io", "/v2/rancher/pause/manifests/3.6", 200),
            ("index.docker.io", "/v2/rancher/pause/manifests/3.7", 404),
            ("registry.k8s.io", "/v2/a/b/manifests/v2", 200),
            ("mcr.microsoft.com", "/v2/a/b/manifests/v2", 404),
            (MIRROR, "/v2/a/b/manifests/v2", 200),
        ] {
            assert_eq!(registry().answer(host, path).unwrap().status(), status, "{host}{path}");
        }
    }

    #[test]
    fn every_blob_has_its_digest_and_the_last_layer_is_the_authority() {
        let registry = registry();
        let get = |path: String| {
            let response = registry.answer(MIRROR, &format!("/v2/a/b/{path}")).unwrap();
            let Download::Bytes(bytes) = response.body().clone() else { panic!("{path} is a file") };
            assert_eq!(response.headers()["docker-content-digest"], format!("sha256:{}", sha256(&bytes)));
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let blob = |descriptor: &Value| get(format!("blobs/{}", descriptor["digest"].as_str().unwrap()));
        let manifest: Value = serde_json::from_str(&get("manifests/v2".into())).unwrap();
        let config: Value = serde_json::from_str(&blob(&manifest["config"])).unwrap();
        assert_eq!(config["rootfs"]["diff_ids"], json!([manifest["layers"][0]["digest"]]));
        assert!(blob(&manifest["layers"][0]).contains("the authority"));
    }
}
