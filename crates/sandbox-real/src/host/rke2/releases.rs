//! The folder that `--releases` names:
//!
//! - `<version>/` has files of that release of RKE2, under their own names.
//! - `charts/` has packaged Helm charts.
//! - `images/` has further archives of images.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use http::Response;

use super::archives::{self, Image};
use crate::files;
use crate::host::download::{self, ASSETS, Download, MIRROR};

/// Where the charts of Azure's controllers and of the autoscaler are published, besides [`download::INTERNET`].
pub const CHART_HOSTS: [&str; 2] = ["azure.github.io", "kubernetes.github.io"];
const CACHE: &str = ".unpacked";

#[derive(Clone)]
pub struct Releases(PathBuf);

impl Releases {
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let shown = folder.display();
        ensure!(folder.is_dir(), "--releases: {shown} is not a directory");
        let releases = Self(folder.canonicalize()?);
        let versions = releases.versions();
        ensure!(
            !versions.is_empty(),
            "--releases: {shown} holds no release. It needs a folder for each, such as v1.34.4+rke2r1, with its files"
        );
        let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        for version in versions {
            for name in [format!("rke2.linux-{architecture}.tar.gz"), format!("sha256sum-{architecture}.txt")] {
                ensure!(version.join(&name).is_file(), "--releases: {} has no {name}", version.display());
            }
        }
        Ok(releases)
    }

    fn versions(&self) -> Vec<PathBuf> {
        let is_version = |name: &str| name.starts_with("v1.") && name.contains("+rke2r");
        files::list(&self.0).into_iter().filter(|path| path.is_dir() && is_version(files::name(path))).collect()
    }

    /// Every image of every archive. An archive is unpacked the first time that it is seen.
    pub fn images(&self) -> anyhow::Result<Vec<Image>> {
        let mut images = Vec::new();
        for folder in self.versions().into_iter().chain([self.0.join("images")]) {
            for archive in files::list(&folder).into_iter().filter(|file| files::name(file).ends_with(".tar.zst")) {
                let cache = self.0.join(CACHE).join(archive.strip_prefix(&self.0)?);
                images.extend(
                    archives::read(&archive, &cache).with_context(|| format!("reading {}", archive.display()))?,
                );
            }
        }
        Ok(images)
    }

    /// A chart is found by its file's name, whatever the host and the folder.
    pub fn answer(&self, host: &str, path: &str) -> Response<Download> {
        let file = |folder: &Path, name: &str| files::list(folder).into_iter().find(|file| files::name(file) == name);
        let (charts, name) = (self.0.join("charts"), path.rsplit('/').next().unwrap_or_default());
        download::found(match download::asset(path).filter(|_| host == MIRROR || host == ASSETS) {
            _ if name.ends_with(".tgz") => file(&charts, name).map(Download::File),
            _ if name == "index.yaml" => Some(Download::Bytes(index(&files::list(charts)).into())),
            Some((version, name)) => file(&self.0, &version).and_then(|folder| file(&folder, name)).map(Download::File),
            // A host shows that it can be reached.
            None => (path == "/").then(Download::default),
        })
    }
}

/// A Helm repository's index of the files `<chart>-<version>.tgz`.
fn index(charts: &[PathBuf]) -> String {
    let mut entries = std::collections::BTreeMap::<_, Vec<_>>::new();
    for file in charts.iter().map(|chart| files::name(chart)) {
        let Some(stem) = file.strip_suffix(".tgz") else { continue };
        let is_version = |rest: &str| rest.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
        let mut splits = stem.match_indices('-').map(|(at, _)| (&stem[..at], &stem[at + 1..]));
        if let Some((name, version)) = splits.find(|(_, rest)| is_version(rest)) {
            let entry = serde_json::json!({ "apiVersion": "v2", "name": name, "version": version, "urls": [file] });
            entries.entry(name).or_default().push(entry);
        }
    }
    serde_json::json!({ "apiVersion": "v1", "entries": entries }).to_string()
}
