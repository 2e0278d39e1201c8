//! JSON Web Tokens signed with RS256, as Entra ID and Kubernetes sign theirs.

use anyhow::Context;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der, PublicKeyX509Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, RsaPublicKeyComponents};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::json::{items, text};

pub const ALGORITHM: &str = "RS256";

/// Why a key set does not vouch for a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("the token is not a JWT")]
    Malformed,
    #[error("the token is signed with '{0}', not with RS256")]
    Algorithm(String),
    #[error("no key has the id '{0}'")]
    UnknownKey(String),
    #[error("the token's signature is wrong")]
    Signature,
}

/// A private RSA key.
pub struct Key(RsaKeyPair);

impl Key {
    /// Takes a noticeable part of a second.
    pub fn generate() -> Self {
        Self(RsaKeyPair::generate(KeySize::Rsa2048).expect("2048 bits are a supported size"))
    }

    pub fn from_pkcs8(der: &[u8]) -> anyhow::Result<Self> {
        RsaKeyPair::from_pkcs8(der).ok().map(Self).context("the key is not an RSA key in PKCS #8")
    }

    pub fn pkcs8(&self) -> Vec<u8> {
        let der: Pkcs8V1Der = self.0.as_der().expect("an RSA key has a PKCS #8 form");
        der.as_ref().to_vec()
    }

    /// The `kid`, made as Kubernetes makes it.
    pub fn id(&self) -> String {
        let der: PublicKeyX509Der = self.0.public_key().as_der().expect("an RSA key has an X.509 form");
        BASE64.encode(digest(&SHA256, der.as_ref()))
    }

    /// The public half, as a member of a key set.
    pub fn jwk(&self) -> Value {
        let public = self.0.public_key();
        let n = BASE64.encode(public.modulus().big_endian_without_leading_zero());
        let e = BASE64.encode(public.exponent().big_endian_without_leading_zero());
        json!({ "kty": "RSA", "use": "sig", "alg": ALGORITHM, "kid": self.id(), "n": n, "e": e })
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({ "typ": "JWT", "alg": ALGORITHM, "kid": self.id() });
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let mut signature = vec![0; self.0.public_modulus_len()];
        self.0
            .sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
            .expect("the signature has the modulus's length");
        format!("{signed}.{}", BASE64.encode(signature))
    }
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64.decode(part.trim_end_matches('=')).ok()
}

/// The claims of any JWT, unchecked.
pub fn claims(token: &str) -> Option<Value> {
    let [_, claims, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    serde_json::from_slice(&decode(claims)?).ok()
}

/// The claims of a token that the key with its `kid` has signed. What they say is for the caller to check.
pub fn verify(token: &str, key_set: &Value) -> Result<Value, Invalid> {
    let parts = || {
        let (signed, signature) = token.rsplit_once('.')?;
        let header: Value = serde_json::from_slice(&decode(signed.split('.').next()?)?).ok()?;
        Some((header, claims(token)?, signed, decode(signature)?))
    };
    let (header, claims, signed, signature) = parts().ok_or(Invalid::Malformed)?;
    if header["alg"] != ALGORITHM {
        return Err(Invalid::Algorithm(text(&header["alg"]).into()));
    }
    let id = text(&header["kid"]);
    let key = items(&key_set["keys"]).iter().find(|key| key["kid"] == id && key["kty"] == "RSA");
    let key = key.ok_or_else(|| Invalid::UnknownKey(id.into()))?;
    let [n, e] = ["n", "e"].map(|part| decode(text(&key[part])).unwrap_or_default());
    let verdict = RsaPublicKeyComponents { n, e }.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &signature);
    verdict.map(|()| claims).map_err(|_| Invalid::Signature)
}
