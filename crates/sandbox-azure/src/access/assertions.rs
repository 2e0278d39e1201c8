//! The JWTs with which the client logs in: its own, signed with a registered certificate, or another issuer's.

use anyhow::{Context, ensure};
use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA256};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PSS_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;
use x509_parser::parse_x509_certificate;
use x509_parser::pem::Pem;
use x509_parser::public_key::PublicKey;

use super::tokens;
use crate::json::{is, text};
use crate::state::world::World;
use crate::wire::{Answer, Reply};
use crate::{cloud, jwt};

/// How many seconds the client's clock may be ahead.
pub const SKEW: i64 = 300;
/// The header's members that can name a certificate, and the hash that each holds.
static THUMBPRINTS: [(&str, &digest::Algorithm); 3] = [("x5t#S256", &SHA256), ("x5t", &SHA1), ("kid", &SHA1)];

/// Lets the client log in with the first certificate of a PEM file, or with one in DER.
pub fn register(world: &mut World, file: &[u8]) -> anyhow::Result<()> {
    let pem = Pem::iter_from_buffer(file).map_while(Result::ok).find(|pem| pem.label == "CERTIFICATE");
    let der = pem.as_ref().map_or(file, |pem| &pem.contents);
    let (_, certificate) = parse_x509_certificate(der).ok().context("the file holds no certificate in PEM or DER")?;
    ensure!(
        matches!(certificate.public_key().parsed(), Ok(PublicKey::RSA(key)) if key.key_size() >= 2040),
        "the certificate needs an RSA key of at least 2048 bits"
    );
    world.client_certificates.insert(BASE64_STANDARD.encode(der));
    Ok(())
}

pub fn invalid(number: u32, description: &str) -> Reply {
    tokens::denial(401, "invalid_client", number, description)
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()
}

/// Any other issuer is trusted as a federated one, so of its tokens only the form and the expiry can be wrong.
pub fn check(world: &World, assertion: &str) -> Answer<()> {
    let claims = jwt::claims(assertion).ok_or_else(|| invalid(50027, "JWT token is invalid or malformed."))?;
    let header = assertion.split('.').next().and_then(decode).unwrap_or_default();
    let header: Value = serde_json::from_slice(&header).unwrap_or_default();
    let names_certificate = ["x5t#S256", "x5t", "x5c"].iter().any(|key| !header[key].is_null());
    let is_own =
        is(&claims["iss"], cloud::CLIENT_ID) || names_certificate && !text(&claims["iss"]).starts_with("https://");
    // Microsoft's library for Python writes fractions of seconds.
    let (now, time) = (world.now / 1000, |claim: &str| claims[claim].as_f64().map(|seconds| seconds as i64));
    if time("exp").map_or(is_own, |expiry| expiry <= now) || time("nbf").is_some_and(|start| start > now + SKEW) {
        return Err(invalid(700024, "Client assertion is not within its valid time range."));
    }
    match is_own {
        true => check_claims(&claims).and_then(|()| check_signature(world, &header, assertion)),
        false => Ok(()),
    }
}

fn check_claims(claims: &Value) -> Answer<()> {
    let audiences = [tokens::endpoint(), format!("{}/v2.0", tokens::authority())];
    if !is(&claims["iss"], cloud::CLIENT_ID) || !is(&claims["sub"], cloud::CLIENT_ID) {
        Err(invalid(700021, "The assertion's iss and sub must both be the 'client_id' parameter."))
    } else if !audiences.iter().any(|audience| is(&claims["aud"], audience)) {
        Err(invalid(700023, "Client assertion audience claim does not match Realm issuer."))
    } else if text(&claims["jti"]).is_empty() {
        Err(invalid(50027, "JWT token is invalid or malformed: it has no jti."))
    } else {
        Ok(())
    }
}

fn check_signature(world: &World, header: &Value, assertion: &str) -> Answer<()> {
    let algorithm = match text(&header["alg"]) {
        "RS256" => &RSA_PKCS1_2048_8192_SHA256,
        "PS256" => &RSA_PSS_2048_8192_SHA256,
        _ => return Err(invalid(5002738, "Invalid JWT token. The signature algorithm must be RS256 or PS256.")),
    };
    let Some((thumbprint, hash)) = THUMBPRINTS.iter().find_map(|(key, hash)| Some((header[key].as_str()?, *hash)))
    else {
        return Err(invalid(5002723, "Invalid JWT token. Its header has no certificate thumbprint or key id."));
    };
    let mut registered = world.client_certificates.iter().filter_map(|der| BASE64_STANDARD.decode(der).ok());
    let der = registered.find(|der| decode(thumbprint).as_deref() == Some(digest::digest(hash, der).as_ref()));
    let der = der.ok_or_else(|| invalid(700027, "The certificate is not registered on the application."))?;
    let chain = &header["x5c"];
    if !chain.is_null() && BASE64_STANDARD.decode(text(chain.get(0).unwrap_or(chain))).ok().as_ref() != Some(&der) {
        return Err(invalid(700027, "The first certificate of x5c is not the one that the thumbprint names."));
    }
    let (_, certificate) = parse_x509_certificate(&der).map_err(|_| invalid(700027, "The certificate is damaged."))?;
    let (validity, now) = (certificate.validity(), world.now / 1000);
    if !(validity.not_before.timestamp() - SKEW..=validity.not_after.timestamp()).contains(&now) {
        return Err(invalid(700027, "The certificate has expired, or is not valid yet."));
    }
    let (signed, signature) = assertion.rsplit_once('.').unwrap_or_default();
    UnparsedPublicKey::new(algorithm, &certificate.public_key().subject_public_key.data)
        .verify(signed.as_bytes(), &decode(signature).unwrap_or_default())
        .map_err(|_| invalid(700027, "Client assertion failed signature validation."))
}
