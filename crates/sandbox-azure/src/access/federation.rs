//! Workload identity federation: another issuer's token logs in as a managed identity.
//!
//! The issuer's documents are read anew at every login, as an anonymous visitor from the internet reads them.

use bytes::Bytes;
use serde_json::Value;

use super::assertions::{SKEW, invalid};
use super::tokens::denial;
use crate::json::{items, text};
use crate::jwt::{self, Invalid};
use crate::state::world::World;
use crate::types;
use crate::wire::Answer;

/// Gives the body at a public URL.
pub type Fetch = fn(&mut World, &str) -> Option<Bytes>;

/// Refuses an assertion unless one of the identity's federated credentials trusts it.
pub fn check(world: &mut World, identity: &str, assertion: &str, fetch: Fetch) -> Answer<()> {
    let claims = jwt::claims(assertion).ok_or_else(|| invalid(50027, "JWT token is invalid or malformed."))?;
    check_credentials(world, identity, &claims)?;
    let issuer = text(&claims["iss"]);
    match jwt::verify(assertion, &key_set(world, issuer, fetch)?) {
        Ok(_) => {}
        Err(Invalid::UnknownKey(id)) => {
            let description = format!(
                "The certificate with identifier {id} used to sign the federated credential could not be found in the \
                 metadata of identity provider {issuer}."
            );
            return Err(invalid(7000272, &description));
        }
        Err(Invalid::Signature) => return Err(invalid(700027, "Client assertion failed signature validation.")),
        Err(why) => return Err(invalid(50027, &format!("JWT token is invalid or malformed: {why}."))),
    }
    let (now, time) = (world.now / 1000, |claim: &str| claims[claim].as_f64().map(|seconds| seconds as i64));
    if time("exp").is_none_or(|expiry| expiry <= now) || time("nbf").is_some_and(|start| start > now + SKEW) {
        return Err(invalid(700024, "Client assertion is not within its valid time range."));
    }
    Ok(())
}

/// Everything is compared to the letter, a trailing slash too.
fn check_credentials(world: &mut World, identity: &str, claims: &Value) -> Answer<()> {
    let audience = match items(&claims["aud"]) {
        [only] => only,
        _ => &claims["aud"],
    };
    let all = world.store.list(types::FEDERATED_CREDENTIAL, identity);
    let mut candidates: Vec<_> = all.filter(|entry| entry.hidden["effective"].as_i64() <= Some(world.now)).collect();
    for (number, name, pointer, sent) in [
        (700211, "issuer", "/issuer", &claims["iss"]),
        (700213, "subject", "/subject", &claims["sub"]),
        (700212, "audience", "/audiences/0", audience),
    ] {
        candidates.retain(|credential| credential.properties().pointer(pointer) == Some(sent));
        if candidates.is_empty() {
            let sent = sent.as_str().map_or_else(|| sent.to_string(), Into::into);
            let missing = "No matching federated identity record found for presented assertion";
            return Err(invalid(number, &format!("{missing} {name} '{sent}'.")));
        }
    }
    match world.faults.holds_back(candidates[0].id()) {
        true => Err(invalid(70021, "No matching federated identity record found for presented assertion.")),
        false => Ok(()),
    }
}

fn key_set(world: &mut World, issuer: &str, fetch: Fetch) -> Answer<Value> {
    let failed = |why: String| {
        denial(400, "invalid_request", 90061, &format!("Request to External OIDC endpoint failed. {why}"))
    };
    let mut read = |url: &str| {
        let document = fetch(world, url).and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        document.ok_or_else(|| failed(format!("The sandbox finds no public JSON at '{url}'.")))
    };
    let discovery = read(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))?;
    if discovery["issuer"] != issuer {
        return Err(failed(format!("The discovery document of '{issuer}' names the issuer {}.", discovery["issuer"])));
    }
    read(text(&discovery["jwks_uri"]))
}
