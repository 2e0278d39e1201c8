//! The two certificate authorities that we give RKE2, which makes the others itself.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SigningKey,
};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use yasna::DEREncodable;
use yasna::models::ObjectIdentifier;

use crate::spec::pem;

const FORMAT: u32 = 1;
const AUTHORITY_LIFE: Duration = Duration::from_secs(3653 * 86_400);
/// How long before its making a certificate is valid, for the sake of clocks that are behind ours.
const CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);

/// No message repeats any part of a secret.
#[derive(Debug, thiserror::Error)]
pub enum PkiError {
    #[error("the secret does not hold certificate authorities in format {FORMAT}; a newer provider may have made it")]
    Format,
    #[error("a key or certificate could not be read or made")]
    Crypto,
}

impl From<aws_lc_rs::error::Unspecified> for PkiError {
    fn from(_: aws_lc_rs::error::Unspecified) -> Self {
        Self::Crypto
    }
}

impl From<rcgen::Error> for PkiError {
    fn from(_: rcgen::Error) -> Self {
        Self::Crypto
    }
}

/// The value of the `authorities` secret: PEM text, under the names of RKE2's files.
#[derive(Deserialize, Serialize)]
pub(super) struct Authorities {
    format: u32,
    #[serde(rename = "server-ca.crt")]
    pub server_certificate: String,
    #[serde(rename = "server-ca.key")]
    server_key: String,
    #[serde(rename = "client-ca.crt")]
    client_certificate: String,
    #[serde(rename = "client-ca.key")]
    client_key: String,
}

impl Authorities {
    pub fn generate() -> Result<Self, PkiError> {
        let (server_certificate, server_key) = authority("rke2-server-ca")?;
        let (client_certificate, client_key) = authority("rke2-client-ca")?;
        Ok(Self { format: FORMAT, server_certificate, server_key, client_certificate, client_key })
    }

    pub fn from_json(json: &str) -> Result<Self, PkiError> {
        serde_json::from_str(json).ok().filter(|read: &Self| read.format == FORMAT).ok_or(PkiError::Format)
    }

    pub fn to_json(&self) -> SecretString {
        serde_json::json!(self).to_string().into()
    }

    /// A new certificate and its key, by which the API server knows `username` as a member of `groups`.
    pub fn issue(&self, username: &str, groups: &BTreeSet<&str>, ttl: Duration) -> Result<(String, String), PkiError> {
        let mut params = parameters(username, ttl);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&self.client_certificate, KeyPair::from_pem(&self.client_key)?)?;
        let key = new_key()?;
        let draft = params.signed_by(&KeyPair::from_pem(&key)?, &issuer)?;
        let certificate = with_subject(draft.der(), subject(username, groups), issuer.key())?;
        Ok((pem("CERTIFICATE", &certificate), key))
    }
}

/// Kubernetes reads one group from each organization of the subject.
fn subject(username: &str, groups: &BTreeSet<&str>) -> Vec<u8> {
    const ORGANIZATION: [u64; 4] = [2, 5, 4, 10];
    const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];
    let attributes = groups.iter().map(|group| (ORGANIZATION, *group)).chain([(COMMON_NAME, username)]);
    let names = attributes.map(|(oid, text)| {
        let attribute = (ObjectIdentifier::from_slice(&oid), text.to_owned());
        yasna::construct_der(|der| der.write_set(|set| attribute.encode_der(set.next())))
    });
    sequence(&names.collect::<Vec<_>>())
}

/// Replaces a certificate's subject and signs it again, because rcgen's subjects hold only one organization.
fn with_subject(certificate: &[u8], subject: Vec<u8>, signer: &KeyPair) -> Result<Vec<u8>, PkiError> {
    // The places are those of RFC 5280, section 4.1.
    const SUBJECT: usize = 5;
    const SIGNATURE: usize = 2;
    let elements = |der: &[u8]| {
        yasna::parse_der(der, |der| der.collect_sequence_of(|element| element.read_der())).map_err(|_| PkiError::Crypto)
    };
    let mut certificate = elements(certificate)?;
    let mut signed = elements(&certificate[0])?;
    signed[SUBJECT] = subject;
    certificate[0] = sequence(&signed);
    let signature = signer.sign(&certificate[0])?;
    certificate[SIGNATURE] = yasna::construct_der(|der| der.write_bitvec_bytes(&signature, signature.len() * 8));
    Ok(sequence(&certificate))
}

fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|der| {
        der.write_sequence(|der| elements.iter().for_each(|element| der.next().write_der(element)))
    })
}

fn authority(name: &str) -> Result<(String, String), PkiError> {
    // RKE2 names its own authorities this way.
    let name = format!("{name}@{}", OffsetDateTime::now_utc().unix_timestamp());
    let mut params = parameters(&name, AUTHORITY_LIFE);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
    let key = new_key()?;
    Ok((pem("CERTIFICATE", params.self_signed(&KeyPair::from_pem(&key)?)?.der()), key))
}

fn parameters(common_name: &str, life: Duration) -> CertificateParams {
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + life.min(AUTHORITY_LIFE));
    params
}

/// A P-256 key in SEC1, the form in which RKE2 writes its own.
fn new_key() -> Result<String, PkiError> {
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING)?;
    Ok(pem("EC PRIVATE KEY", key.private_key().as_der()?.as_ref()))
}
