//! Credentials by their fingerprints, which can be compared and shown.

use std::collections::BTreeMap;

use sandbox_azure::json::text;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::authorities::blocks;
use super::files::{CLIENT_CA, Files, SERVER_CA, SERVICE_KEY};
use crate::encoding::sha256;
use crate::rke2_config::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ServerToken,
    AgentToken,
    EncryptionKeys,
    ServerCa,
    ClientCa,
    RequestHeaderCa,
    EtcdServerCa,
    EtcdPeerCa,
    ServiceKeys,
}

const PEM_FILES: [(Kind, &str); 6] = [
    (Kind::ServerCa, SERVER_CA),
    (Kind::ClientCa, CLIENT_CA),
    (Kind::RequestHeaderCa, "tls/request-header-ca.crt"),
    (Kind::EtcdServerCa, "tls/etcd/server-ca.crt"),
    (Kind::EtcdPeerCa, "tls/etcd/peer-ca.crt"),
    (Kind::ServiceKeys, SERVICE_KEY),
];

impl Kind {
    /// Whether its holder gets in at port 6443 or 9345.
    pub fn admits(self) -> bool {
        use Kind::*;
        matches!(self, ServerToken | AgentToken | ClientCa | RequestHeaderCa | ServiceKeys)
    }

    /// As the report names it.
    pub fn name(self) -> String {
        text(&serde_json::json!(self)).into()
    }
}

/// Of a password, a key or a PEM block, however its lines end.
pub fn fingerprint(secret: &str) -> String {
    sha256(secret.split_ascii_whitespace().collect::<String>())[..12].into()
}

/// Of each kind, all are accepted, and the first signs or encrypts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials(pub BTreeMap<Kind, Vec<String>>);

impl Credentials {
    pub fn of(files: &Files) -> Self {
        let password = |user| Vec::from_iter(files.password(user).map(fingerprint));
        let pem =
            PEM_FILES.map(|(kind, path)| (kind, blocks(files.text(path)).iter().map(|it| fingerprint(it)).collect()));
        let others = [(Kind::ServerToken, password("server")), (Kind::AgentToken, password("node"))];
        Self(others.into_iter().chain(Self::of_keys(files).0).chain(pem).collect())
    }

    /// The encryption keys alone.
    pub fn of_keys(files: &Files) -> Self {
        Self([(Kind::EncryptionKeys, files.keys().1.iter().map(|key| fingerprint(&key.secret)).collect())].into())
    }

    /// The fingerprints in a vault's secret: of a token, or of the PEM blocks among a JSON document's values.
    pub fn in_secret(value: &str) -> Vec<String> {
        match serde_json::from_str(value) {
            Ok(Value::Object(document)) => {
                document.values().flat_map(|pem| blocks(text(pem))).map(|block| fingerprint(&block)).collect()
            }
            _ => Vec::from_iter(Token::parse(value.trim()).map(|token| fingerprint(&token.password))),
        }
    }

    pub fn all(&self, kind: Kind) -> &[String] {
        self.0.get(&kind).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, kind: Kind, fingerprint: &str) -> bool {
        self.all(kind).iter().any(|own| own == fingerprint)
    }

    /// Whether these accept what the other signs or encrypts with.
    pub fn accept(&self, other: &Self, kind: Kind) -> bool {
        other.all(kind).first().is_some_and(|first| self.has(kind, first))
    }

    /// Whether each accepts the other, in all of these kinds.
    pub fn agree(&self, other: &Self, kinds: &[Kind]) -> bool {
        kinds.iter().all(|kind| self.accept(other, *kind) && other.accept(self, *kind))
    }

    /// Adds the other's, and sorts each kind.
    pub fn add(&mut self, other: &Self) {
        for (kind, fingerprints) in &other.0 {
            let own = self.0.entry(*kind).or_default();
            own.extend_from_slice(fingerprints);
            own.sort();
            own.dedup();
        }
    }

    pub fn each(&self) -> impl Iterator<Item = (Kind, &String)> {
        self.0.iter().flat_map(|(kind, fingerprints)| fingerprints.iter().map(|fingerprint| (*kind, fingerprint)))
    }
}
