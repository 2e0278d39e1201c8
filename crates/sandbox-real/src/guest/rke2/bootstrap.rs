//! The bootstrap data on this disk, in etcd and on the wire (k3s `pkg/bootstrap` and `pkg/cluster/storage.go`).
//!
//! RKE2 encrypts etcd's copy with the token. Here the token only names it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};
use sandbox_nodes::bootstrap::{
    CLIENT_CA, DIFFERENT_TOKEN, ENCRYPTION_CONFIG, ENCRYPTION_STATE, File, Files, PASSWD, SERVER, SERVER_CA,
    SERVICE_KEY,
};
use sandbox_nodes::encoding::{from_base64, sha256, to_base64};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::local_etcd;
use crate::files;

/// Each file's name on the wire, and its path.
const NAMES: [(&str, &str); 15] = [
    ("ETCDServerCA", "tls/etcd/server-ca.crt"),
    ("ETCDServerCAKey", "tls/etcd/server-ca.key"),
    ("ETCDPeerCA", "tls/etcd/peer-ca.crt"),
    ("ETCDPeerCAKey", "tls/etcd/peer-ca.key"),
    ("ServerCA", SERVER_CA),
    ("ServerCAKey", "tls/server-ca.key"),
    ("ClientCA", CLIENT_CA),
    ("ClientCAKey", "tls/client-ca.key"),
    ("ServiceKey", SERVICE_KEY),
    ("PasswdFile", PASSWD),
    ("RequestHeaderCA", "tls/request-header-ca.crt"),
    ("RequestHeaderCAKey", "tls/request-header-ca.key"),
    ("IPSECKey", "cred/ipsec.psk"),
    ("EncryptionConfig", ENCRYPTION_CONFIG),
    ("EncryptionHash", ENCRYPTION_STATE),
];

/// Precedes etcd's copy, so that it can be found in the database's file.
const MARK: &str = "sandbox-bootstrap-data=";

/// The files as RKE2 sends them.
pub type Wire = BTreeMap<String, WireFile>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WireFile {
    #[serde(with = "time::serde::rfc3339")]
    timestamp: OffsetDateTime,
    /// In base64.
    content: String,
}

/// etcd's copy.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// In milliseconds since 1970.
    saved: i64,
    key: String,
    files: Files,
}

impl Stored {
    pub fn open(self, password: &str) -> anyhow::Result<Files> {
        ensure!(self.key == key(password), DIFFERENT_TOKEN);
        Ok(self.files)
    }
}

pub fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

/// The files that exist under a folder that is laid out as RKE2's `server`.
pub fn read_from(folder: &str) -> Files {
    let read = |(_, path): (&str, &str)| {
        let whole = format!("{folder}/{path}");
        Some((
            path.into(),
            File { content: files::read(&whole).ok()?, modified: std::fs::metadata(whole).ok()?.mtime() },
        ))
    };
    Files(NAMES.into_iter().filter_map(read).collect())
}

/// Changes the files on this disk. Each gets the time that it has in the result.
pub fn edit<T>(change: impl FnOnce(&mut Files) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let before = read_from(SERVER);
    let mut after = before.clone();
    let outcome = change(&mut after)?;
    for (path, file) in after.0.iter().filter(|(path, file)| before.0.get(*path) != Some(file)) {
        let path = format!("{SERVER}/{path}");
        files::write(&path, &file.content, 0o600)?;
        std::fs::File::open(path)?.set_modified(UNIX_EPOCH + Duration::from_secs(file.modified.try_into()?))?;
    }
    Ok(outcome)
}

pub fn to_wire(files: &Files) -> Wire {
    let send = |(name, path): (&str, &str)| {
        let file = files.0.get(path)?;
        let timestamp = OffsetDateTime::from_unix_timestamp(file.modified).ok()?;
        Some((name.into(), WireFile { timestamp, content: to_base64(&file.content) }))
    };
    NAMES.into_iter().filter_map(send).collect()
}

pub fn from_wire(wire: &Wire) -> anyhow::Result<Files> {
    let mut files = Files::default();
    for (file, path) in NAMES.into_iter().filter_map(|(name, path)| Some((wire.get(name)?, path))) {
        files.write(path, String::from_utf8(from_base64(&file.content)?)?, file.timestamp.unix_timestamp());
    }
    Ok(files)
}

/// etcd's copy, which takes a quorum.
pub async fn load() -> anyhow::Result<Option<Stored>> {
    Ok(newest(&local_etcd::local().run(&["get", "--prefix", "/bootstrap/"], "").await?))
}

/// The copy that this disk's member last had, whether or not it runs. RKE2 opens the database; here it is searched.
pub fn load_locally() -> anyhow::Result<Stored> {
    let database = std::fs::read(format!("{}/member/snap/db", local_etcd::DIRECTORY))?;
    newest(&String::from_utf8_lossy(&database))
        .context("no bootstrap data found in datastore - check server token value and verify datastore integrity")
}

/// Replaces etcd's copy, if this password opens it.
pub async fn save(files: Files, password: &str) -> anyhow::Result<()> {
    load().await?.map(|stored| stored.open(password)).transpose()?;
    put(files, password).await
}

/// Stores etcd's copy under a new password, if the old one opens it.
pub async fn reseal(old: &str, new: &str) -> anyhow::Result<()> {
    let Some(files) = load().await?.and_then(|stored| stored.open(old).ok()).filter(|_| old != new) else {
        return Ok(());
    };
    put(files, new).await?;
    local_etcd::local().run(&["del", &key(old)], "").await.map(drop)
}

async fn put(files: Files, password: &str) -> anyhow::Result<()> {
    let saved = (OffsetDateTime::now_utc().unix_timestamp_nanos() / 1_000_000).try_into()?;
    let stored = serde_json::to_string(&Stored { saved, key: key(password), files })?;
    local_etcd::local().run(&["put", &key(password)], &format!("{MARK}{stored}")).await.map(drop)
}

/// A database also has earlier copies, and pieces of them.
fn newest(text: &str) -> Option<Stored> {
    let parse = |rest: &str| serde_json::Deserializer::from_str(rest).into_iter::<Stored>().next()?.ok();
    text.split(MARK).skip(1).filter_map(parse).max_by_key(|stored| stored.saved)
}

fn key(password: &str) -> String {
    format!("/bootstrap/{}", &sha256(password)[..12])
}
