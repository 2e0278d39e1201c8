//! Access tokens for Azure's own services: JWTs that the sandbox signs and checks.
//!
//! Entra ID signs with RSA. Here the key is an Ed25519 one, which can follow from the seed and costs nothing to make.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde_json::{Value, json};

use crate::json::text;
use crate::service::Service;
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, refusal};
use crate::{cloud, jwt};

/// ARM's older audience, which a cloud's metadata lists first.
pub const CLASSIC_AUDIENCE: &str = "https://management.core.azure.test";
/// Microsoft Graph, for which tokens are issued although nothing answers there.
pub const GRAPH_AUDIENCE: &str = "https://graph.azure.test";

const ALGORITHM: &str = "EdDSA";
const KEY_ID: &str = "sandbox";

/// Why a request has no caller.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("Authentication failed. The 'Authorization' header is missing.")]
    Missing,
    #[error("The access token is invalid.")]
    Invalid,
    #[error("The access token expiry UTC time is earlier than the current UTC time.")]
    Expired,
    #[error("The access token has been obtained for wrong audience or resource '{0}'.")]
    Audience(String),
}

/// Whether the tenant knows a resource for which a token is asked.
pub fn is_audience(resource: &str) -> bool {
    let resource = resource.trim_end_matches('/');
    let is_account = matches!(resource.strip_prefix("https://").and_then(Service::at), Some(Service::Blob(_)));
    let known = [
        cloud::ARM_AUDIENCE,
        CLASSIC_AUDIENCE,
        GRAPH_AUDIENCE,
        cloud::VAULT_AUDIENCE,
        cloud::STORAGE_AUDIENCE,
        cloud::REGISTRY_AUDIENCE,
    ];
    is_account || known.contains(&resource)
}

/// A token for a principal and its application, good for this many seconds.
pub fn issue(world: &World, object_id: &str, client_id: &str, audience: &str, lifetime: i64) -> String {
    let now = world.now / 1000;
    let claims = json!({
        "aud": audience,
        "iss": format!("{}/", authority()),
        "iat": now,
        "nbf": now,
        // Rounded up, so that a token lasts at least as long as its holder was told.
        "exp": now + lifetime + 1,
        "appid": client_id,
        "idtyp": "app",
        "oid": object_id,
        "sub": object_id,
        "tid": cloud::TENANT_ID,
        "ver": "1.0",
    });
    sign(world, &claims)
}

pub fn sign(world: &World, claims: &Value) -> String {
    let header = json!({ "typ": "JWT", "alg": ALGORITHM, "kid": KEY_ID });
    let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
    format!("{signed}.{}", signature(world, &signed))
}

fn key(world: &World) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(digest(&SHA256, world.signing_key.as_bytes()).as_ref())
        .expect("any 32 bytes are a seed")
}

fn signature(world: &World, signed: &str) -> String {
    BASE64.encode(key(world).sign(signed.as_bytes()))
}

/// The JSON Web Key with which anybody can check a token.
pub fn public_key(world: &World) -> Value {
    let x = BASE64.encode(key(world).public_key());
    json!({ "kty": "OKP", "crv": "Ed25519", "use": "sig", "alg": ALGORITHM, "kid": KEY_ID, "x": x })
}

/// The object id in a request's bearer token, which must be for one of these audiences.
pub fn bearer(world: &World, call: &Call, audiences: &[&str]) -> Result<String, Rejection> {
    let (scheme, token) =
        call.header("authorization").and_then(|value| value.split_once(' ')).ok_or(Rejection::Missing)?;
    if !scheme.eq_ignore_ascii_case("bearer") {
        return Err(Rejection::Invalid);
    }
    verify(world, token, audiences).map(|claims| text(&claims["oid"]).into())
}

/// The claims of a token that [`sign`] made for one of these audiences, and that has not expired.
pub fn verify(world: &World, token: &str, audiences: &[&str]) -> Result<Value, Rejection> {
    let is_ours = token.rsplit_once('.').is_some_and(|(signed, sent)| signature(world, signed) == sent);
    let claims = jwt::claims(token).filter(|_| is_ours).ok_or(Rejection::Invalid)?;
    if claims["exp"].as_i64().unwrap_or_default() <= world.now / 1000 {
        return Err(Rejection::Expired);
    }
    match audiences.contains(&text(&claims["aud"]).trim_end_matches('/')) {
        true => Ok(claims),
        false => Err(Rejection::Audience(text(&claims["aud"]).into())),
    }
}

/// As [`bearer`], with ARM's audiences and errors.
pub fn for_arm(world: &World, call: &Call) -> Answer<String> {
    bearer(world, call, &[cloud::ARM_AUDIENCE, CLASSIC_AUDIENCE]).map_err(|rejection| {
        let code = match rejection {
            Rejection::Missing => "AuthenticationFailed",
            Rejection::Invalid => "InvalidAuthenticationToken",
            Rejection::Expired => "ExpiredAuthenticationToken",
            Rejection::Audience(_) => "InvalidAuthenticationTokenAudience",
        };
        let challenge = format!(r#"Bearer authorization_uri="{}", error="invalid_token""#, authority());
        refusal(401, code, rejection).with("www-authenticate", challenge)
    })
}

/// Where a challenge sends a caller to log in.
pub fn authority() -> String {
    format!("https://{}/{}", cloud::LOGIN_HOST, cloud::TENANT_ID)
}

/// Where tokens are issued.
pub fn endpoint() -> String {
    format!("{}/oauth2/v2.0/token", authority())
}

/// An error of the login host.
pub fn denial(status: u16, error: &str, number: u32, description: &str) -> Reply {
    let description = format!("AADSTS{number}: {description}");
    Reply::json(status, &json!({ "error": error, "error_description": description, "error_codes": [number] }))
}
