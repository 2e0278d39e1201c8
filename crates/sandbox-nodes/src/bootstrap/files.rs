//! The shared files, and how a starting server squares its disk with etcd's copy (k3s `pkg/cluster/bootstrap.go`).

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

/// The folder that every path here is under.
pub const SERVER: &str = "/var/lib/rancher/rke2/server";
pub const PASSWD: &str = "cred/passwd";
pub const SERVER_CA: &str = "tls/server-ca.crt";
pub const CLIENT_CA: &str = "tls/client-ca.crt";
pub const SERVICE_KEY: &str = "tls/service.key";
/// Each has a `.crt` and a `.key`.
pub const AUTHORITIES: [&str; 5] =
    ["tls/server-ca", "tls/client-ca", "tls/request-header-ca", "tls/etcd/server-ca", "tls/etcd/peer-ca"];

/// What RKE2 says of a token that does not open etcd's copy.
pub const DIFFERENT_TOKEN: &str = "bootstrap data already found and encrypted with different token";

/// A file that is this many seconds newer than etcd's is taken for somebody's edit.
const CLOCK_SKEW: i64 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub content: String,
    /// In seconds. A file that is taken from etcd keeps the time that it had when it was saved.
    pub modified: i64,
}

/// The files on one disk, or etcd's copy, by their paths under [`SERVER`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files(pub BTreeMap<String, File>);

impl Files {
    /// A file that does not exist is empty.
    pub fn text(&self, path: &str) -> &str {
        self.0.get(path).map_or("", |file| &file.content)
    }

    pub fn write(&mut self, path: &str, content: impl Into<String>, now: i64) {
        self.0.insert(path.into(), File { content: content.into(), modified: now });
    }

    /// Takes on etcd's copy. A file that differs and is newer on the disk is fatal, except in a restore.
    ///
    /// RKE2 writes the lines of `passwd` in no fixed order, so two that were written apart are taken to differ.
    pub fn reconcile(&mut self, stored: &Self, is_reset: bool) -> anyhow::Result<()> {
        let is_newer = |(path, theirs): &(&String, &File)| {
            self.0.get(*path).is_some_and(|ours| {
                (ours.content != theirs.content || *path == PASSWD) && ours.modified - theirs.modified >= CLOCK_SKEW
            })
        };
        let newer = Vec::from_iter(stored.0.iter().filter(is_newer).map(|(path, _)| format!("{SERVER}/{path}")));
        ensure!(
            newer.is_empty() || is_reset,
            "{} newer than datastore and could cause a cluster outage. Remove the file(s) from disk and restart to be \
             recreated from datastore.",
            newer.join(", ")
        );
        self.0.extend(stored.0.clone());
        Ok(())
    }

    /// The password of `server` or `node`.
    pub fn password(&self, user: &str) -> Option<&str> {
        let mut rows = self.text(PASSWD).lines().filter_map(|line| line.split_once(','));
        rows.find(|(_, rest)| rest.split(',').next() == Some(user)).map(|(password, _)| password)
    }

    /// Every start does this with its configured tokens. It leaves a file alone that has them, and never tells etcd.
    pub fn set_passwords(&mut self, server: &str, node: &str, now: i64) {
        let node = node.split_once("::node:").filter(|_| node.starts_with("K10")).map_or(node, |(_, bare)| bare);
        if (self.password("server"), self.password("node")) != (Some(server), Some(node)) {
            self.write(PASSWD, format!("{node},node,node,rke2:agent\n{server},server,server,rke2:server\n"), now);
        }
    }
}
