//! RKE2's join tokens.

use anyhow::{Context, ensure};
use x509_parser::pem::Pem;

use crate::encoding::sha256;

/// A token: `K10<CA hash>::<user>:<password>`, or a bare password, which trusts any CA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub ca_hash: Option<String>,
    pub user: Option<String>,
    pub password: String,
}

impl Token {
    /// Reads either form.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        ensure!(!text.is_empty(), "token must not be empty");
        let Some(rest) = text.strip_prefix("K10") else {
            return Ok(Self { ca_hash: None, user: None, password: text.into() });
        };
        let (hash, credentials) = rest.split_once("::").unwrap_or(("", rest));
        ensure!([0, 64].contains(&hash.len()), "invalid token CA hash length");
        let (user, password) =
            credentials.split_once(':').filter(|(_, password)| !password.is_empty()).context("invalid token format")?;
        let unless_empty = |part: &str| (!part.is_empty()).then(|| part.to_owned());
        Ok(Self { ca_hash: unless_empty(hash), user: unless_empty(user), password: password.into() })
    }

    /// Fails as RKE2 does when the server's CA is not the one that the token names.
    pub fn check_ca(&self, server_ca_hash: &str) -> anyhow::Result<()> {
        match &self.ca_hash {
            Some(hash) if hash != server_ca_hash => {
                anyhow::bail!(
                    "token CA hash does not match the Cluster CA certificate hash: {hash} != {server_ca_hash}"
                )
            }
            _ => Ok(()),
        }
    }
}

/// The hash of `server-ca.crt` in a token: of the file's bytes, unless its first certificate chains to a root further
/// down, and then of that root's DER. So a bundle of two unrelated CAs has a hash of its own.
pub fn ca_hash(server_ca: &str) -> String {
    let certificates: Vec<Pem> = Pem::iter_from_buffer(server_ca.as_bytes()).map_while(Result::ok).collect();
    let is_root = |pem: &Pem| pem.parse_x509().is_ok_and(|certificate| certificate.subject() == certificate.issuer());
    let root = certificates.split_first().and_then(|(first, rest)| {
        rest.iter().find(|pem| is_root(pem) && (!is_root(first) || pem.contents == first.contents))
    });
    root.map_or_else(|| sha256(server_ca), |root| sha256(&root.contents))
}
