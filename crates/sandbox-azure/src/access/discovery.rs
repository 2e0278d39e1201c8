//! The documents from which Microsoft's libraries learn where and how to log in.

use serde_json::json;

use super::{app_tokens, tokens};
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, not_modelled};
use crate::{cloud, jwt};

/// Answers a GET of a path below a tenant.
pub fn serve(world: &mut World, call: &Call, path: &str) -> Answer {
    let authority = tokens::authority();
    match path {
        "v2.0/.well-known/openid-configuration" => Reply::ok(&json!({
            "issuer": format!("{authority}/v2.0"),
            "authorization_endpoint": format!("{authority}/oauth2/v2.0/authorize"),
            "token_endpoint": tokens::endpoint(),
            "token_endpoint_auth_methods_supported": ["client_secret_post", "private_key_jwt"],
            "jwks_uri": format!("{authority}/discovery/v2.0/keys"),
            "response_types_supported": ["code"],
            "subject_types_supported": ["pairwise"],
            "id_token_signing_alg_values_supported": [jwt::ALGORITHM],
        })),
        "discovery/v2.0/keys" | "discovery/keys" => Reply::ok(&app_tokens::key_set(world)),
        "discovery/instance" => instance(call),
        _ => Err(not_modelled(call)),
    }
}

/// Says whether an authority is one of this cloud's.
fn instance(call: &Call) -> Answer {
    let host = cloud::LOGIN_HOST;
    let path = call.parameter("authorization_endpoint").and_then(|url| url.strip_prefix(&format!("https://{host}/")));
    let Some((tenant, _)) = path.and_then(|path| path.split_once('/')) else {
        return Err(tokens::denial(400, "invalid_instance", 50049, "Unknown or invalid instance."));
    };
    Reply::ok(&json!({
        "tenant_discovery_endpoint": format!("https://{host}/{tenant}/v2.0/.well-known/openid-configuration"),
        "api-version": "1.1",
        "metadata": [{ "preferred_network": host, "preferred_cache": host, "aliases": [host] }],
    }))
}
