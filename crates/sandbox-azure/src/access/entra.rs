//! The cloud's metadata, and the login of the client and of federated identities.

use std::collections::BTreeMap;

use http::Method;
use serde_json::json;

use super::federation::{self, Fetch};
use super::tokens::{self, denial};
use super::{app_tokens, assertions, discovery};
use crate::json::text;
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, not_modelled};
use crate::{cloud, types};

const LIFETIME: i64 = 3599;
const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// `/metadata/endpoints`, which two versions answer with a list of clouds and the others with this cloud alone.
pub fn cloud_metadata(call: &Call) -> Answer {
    let metadata = json!({
        "name": cloud::NAME,
        "resourceManager": format!("https://{}/", cloud::ARM_HOST),
        "authentication": {
            "loginEndpoint": format!("https://{}", cloud::LOGIN_HOST),
            "audiences": [format!("{}/", tokens::CLASSIC_AUDIENCE), format!("{}/", cloud::ARM_AUDIENCE)],
            "tenant": "common",
            "identityProvider": "AAD",
        },
        "microsoftGraphResourceId": format!("{}/", tokens::GRAPH_AUDIENCE),
        "suffixes": { "acrLoginServer": cloud::REGISTRY_SUFFIX, "keyVaultDns": cloud::VAULT_SUFFIX, "storage": cloud::STORAGE_SUFFIX },
    });
    match call.parameter("api-version") {
        Some("2019-05-01" | "2020-06-01") => Reply::ok(&json!([metadata])),
        Some("1.0" | "2015-01-01" | "2018-01-01" | "2022-09-01") => Reply::ok(&metadata),
        _ => Err(not_modelled(call)),
    }
}

/// The login host. What is only read is also served for the tenants that stand for any.
pub fn serve(world: &mut World, call: &Call, fetch: Fetch) -> Answer {
    let (tenant, path) = call.path[1..].split_once('/').ok_or_else(|| not_modelled(call))?;
    let is_any = call.method == Method::GET && ["common", "organizations"].contains(&tenant);
    if !is_any && !tenant.eq_ignore_ascii_case(cloud::TENANT_ID) {
        let error = if call.method == Method::GET { "invalid_tenant" } else { "invalid_request" };
        return Err(denial(400, error, 90002, &format!("Tenant '{tenant}' not found.")));
    }
    match (&call.method, path) {
        (&Method::GET, _) => discovery::serve(world, call, path),
        (&Method::POST, "oauth2/v2.0/token") => grant(world, call, fetch),
        _ => Err(not_modelled(call)),
    }
}

/// The client credentials grant, with a secret or an assertion.
fn grant(world: &mut World, call: &Call, fetch: Fetch) -> Answer {
    let form: BTreeMap<_, _> = url::form_urlencoded::parse(&call.bytes).collect();
    let field = |name: &str| form.get(name).map_or("", |value| value.as_ref());
    if field("grant_type") != "client_credentials" {
        return Err(denial(400, "unsupported_grant_type", 70003, "The app requested an unsupported grant type."));
    }
    let client = field("client_id").to_ascii_lowercase();
    let assertion = (field("client_assertion_type") == JWT_BEARER).then(|| field("client_assertion"));
    let identity = world.store.list(types::IDENTITY, "").find(|entry| entry.properties()["clientId"] == client);
    let identity = identity.map(|entry| (entry.id().to_owned(), text(&entry.properties()["principalId"]).to_owned()));
    match (&identity, assertion) {
        (Some((id, _)), Some(assertion)) => federation::check(world, id, assertion, fetch)?,
        (None, _) if client != cloud::CLIENT_ID => {
            let description = format!("Application with identifier '{}' was not found.", field("client_id"));
            return Err(denial(400, "unauthorized_client", 700016, &description));
        }
        (None, Some(assertion)) => assertions::check(world, assertion)?,
        (None, None) if field("client_secret") == world.client_secret => {}
        (_, None) => return Err(denial(401, "invalid_client", 7000215, "Invalid client secret provided.")),
    }
    let Some(audience) = field("scope").split(' ').find_map(|scope| scope.strip_suffix("/.default")) else {
        return Err(denial(400, "invalid_scope", 1002012, "The scope of this flow must end in /.default."));
    };
    let principal = identity.as_ref().map_or(cloud::CLIENT_OBJECT_ID, |(_, principal)| principal);
    let lifetime = world.faults.token_lifetime.filter(|_| identity.is_none()).map_or(LIFETIME, i64::from);
    let token = if tokens::is_audience(audience) {
        tokens::issue(world, principal, &client, audience, lifetime)
    } else if uuid::Uuid::try_parse(audience).is_ok() {
        app_tokens::for_service_principal(world, principal, &client, audience, lifetime)
    } else {
        let description = format!("The resource principal named {audience} was not found in the tenant.");
        return Err(denial(400, "invalid_resource", 500011, &description));
    };
    Reply::ok(&json!({
        "token_type": "Bearer",
        "expires_in": lifetime,
        "ext_expires_in": lifetime,
        "access_token": token,
    }))
}
