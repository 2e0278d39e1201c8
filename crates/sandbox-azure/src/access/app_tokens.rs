//! Access tokens for an application of the tenant's own, such as a cluster's API server.
//!
//! Programs outside the sandbox check these, so they are signed with RSA as Entra ID's are. That key is slow to make:
//! a world gets one when it first needs it, and keeps it. There is no directory, so every application and user exists.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tokens;
use crate::cloud;
use crate::json::{take, text};
use crate::jwt::Key;
use crate::state::world::World;

/// With more groups than this, a token has none, and points to Microsoft Graph instead.
const MOST_GROUPS: usize = 200;

/// Somebody who signs in to an application.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    /// The application's client id.
    pub audience: String,
    pub object_id: String,
    /// The object ids of the user's groups.
    pub groups: Vec<String>,
    /// In seconds. Below zero, the token has expired.
    pub lifetime: i64,
    /// As for an application that lacks `requestedAccessTokenVersion: 2`, whose tokens have another issuer.
    pub v1: bool,
}

impl User {
    /// [`cloud::USER_OBJECT_ID`], in no group, for an hour.
    pub fn new(audience: &str) -> Self {
        let object_id = cloud::USER_OBJECT_ID.into();
        Self { audience: audience.into(), object_id, groups: Vec::new(), lifetime: 3600, v1: false }
    }
}

fn key(world: &mut World) -> Key {
    // The worlds of one process share it, so that a test suite makes one.
    static FRESH: LazyLock<String> = LazyLock::new(|| BASE64_STANDARD.encode(Key::generate().pkcs8()));
    let der = BASE64_STANDARD.decode(world.app_signing_key.get_or_insert_with(|| FRESH.clone()));
    Key::from_pkcs8(&der.unwrap_or_default()).expect("the world keeps the key as it was made")
}

/// The keys of all the login's tokens.
pub fn key_set(world: &mut World) -> Value {
    json!({ "keys": [tokens::public_key(world), key(world).jwk()] })
}

fn claims(world: &World, object_id: &str, client_id: &str, audience: &str, lifetime: i64) -> Value {
    let expiry = (world.now / 1000).saturating_add(lifetime);
    let issued = expiry.min(world.now / 1000);
    json!({
        "aud": audience.to_ascii_lowercase(),
        "iss": format!("{}/v2.0", tokens::authority()),
        "iat": issued,
        "nbf": issued,
        "exp": expiry,
        "azp": client_id.to_ascii_lowercase(),
        "oid": object_id.to_ascii_lowercase(),
        "sub": object_id.to_ascii_lowercase(),
        "tid": cloud::TENANT_ID,
        "ver": "2.0",
    })
}

pub fn for_service_principal(world: &mut World, object_id: &str, client_id: &str, app: &str, lifetime: i64) -> String {
    key(world).sign(&claims(world, object_id, client_id, app, lifetime))
}

pub fn for_user(world: &mut World, user: &User) -> String {
    let mut claims = claims(world, &user.object_id, &user.audience, &user.audience, user.lifetime);
    // A user's subject differs for each application, and is not the object id.
    let pair = format!("{} {}", claims["oid"], claims["aud"]);
    claims["sub"] = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, pair.as_bytes())).into();
    claims["preferred_username"] = format!("{}@azure.test", text(&claims["oid"])).into();
    match user.groups.len() {
        0 => {}
        1..=MOST_GROUPS => claims["groups"] = user.groups.iter().map(|group| group.to_ascii_lowercase()).collect(),
        _ => {
            let endpoint = format!("{}/v1.0/users/{}/getMemberObjects", tokens::GRAPH_AUDIENCE, user.object_id);
            claims["_claim_names"] = json!({ "groups": "src1" });
            claims["_claim_sources"] = json!({ "src1": { "endpoint": endpoint } });
        }
    }
    if user.v1 {
        claims["appid"] = take(&mut claims, "azp");
        claims["upn"] = take(&mut claims, "preferred_username");
        (claims["iss"], claims["ver"]) = (format!("{}/", tokens::authority()).into(), "1.0".into());
    }
    key(world).sign(&claims)
}
