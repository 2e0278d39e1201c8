//! Makes a cluster's tokens, certificate authorities and SSH key.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::KeyPair as _;
use secrecy::SecretString;
use ssh_key::Mpint;
use ssh_key::public::{KeyData, RsaPublicKey};

use super::pki::{Authorities, PkiError};
use crate::spec::{SshPublicKey, pem};

const RANDOM: &str = "making keys needs only the system's random numbers";

/// All that must exist before a cluster's first VM does. `docs/development/node-protocol.md` gives the formats.
#[derive(Debug)]
pub struct Secrets {
    /// Twelve random hexadecimal digits.
    pub incarnation: String,
    pub server_token: SecretString,
    pub agent_token: SecretString,
    /// The certificates and keys of both authorities, in JSON.
    pub authorities: SecretString,
    pub server_ca_pem: String,
    /// In PKCS#8 PEM, which OpenSSH reads.
    pub ssh_private_key: SecretString,
    pub ssh_public_key: SshPublicKey,
}

impl Secrets {
    /// # Panics
    ///
    /// If the operating system gives no random numbers.
    pub fn generate() -> Self {
        Self::try_generate().expect(RANDOM)
    }

    fn try_generate() -> Result<Self, PkiError> {
        let authorities = Authorities::generate()?;
        let ssh_key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048)?;
        Ok(Self {
            incarnation: random_hex::<6>()?,
            server_token: server_token(&authorities.server_certificate),
            agent_token: agent_token(&authorities.server_certificate),
            authorities: authorities.to_json(),
            server_ca_pem: authorities.server_certificate,
            ssh_private_key: pem("PRIVATE KEY", ssh_key.as_der()?.as_ref()).into(),
            ssh_public_key: openssh(ssh_key.public_key()).ok_or(PkiError::Crypto)?,
        })
    }
}

/// New CAs: the value of their secret, and the server CA's certificate.
pub fn authorities() -> (SecretString, String) {
    let authorities = Authorities::generate().expect(RANDOM);
    (authorities.to_json(), authorities.server_certificate)
}

pub fn server_token(server_ca_pem: &str) -> SecretString {
    token("server", server_ca_pem)
}

pub fn agent_token(server_ca_pem: &str) -> SecretString {
    token("node", server_ca_pem)
}

fn token(user: &str, server_ca_pem: &str) -> SecretString {
    // RKE2 hashes a file that has one certificate byte for byte, and not the certificate's DER.
    let ca_hash = hex::encode(digest(&SHA256, server_ca_pem.as_bytes()));
    format!("K10{ca_hash}::{user}:{}", random_hex::<32>().expect(RANDOM)).into()
}

fn random_hex<const BYTES: usize>() -> Result<String, PkiError> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

fn openssh(key: &rsa::PublicKey) -> Option<SshPublicKey> {
    let e = Mpint::from_positive_bytes(key.exponent().big_endian_without_leading_zero()).ok()?;
    let n = Mpint::from_positive_bytes(key.modulus().big_endian_without_leading_zero()).ok()?;
    ssh_key::PublicKey::from(KeyData::Rsa(RsaPublicKey { e, n })).to_openssh().ok()?.parse().ok()
}
