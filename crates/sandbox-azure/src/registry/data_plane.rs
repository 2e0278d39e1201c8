//! A registry's own host: the firewall, the challenge, and the two exchanges that lead to a pull.
//!
//! An Entra ID token buys a refresh token, whatever its roles. That buys an access token, which names the repositories
//! that the roles allowed at that moment.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{ABAC, REGISTRIES};
use crate::access::rbac::{self, Plane};
use crate::access::{firewall, tokens};
use crate::cloud;
use crate::json::{is, items, text};
use crate::seam::Caller;
use crate::state::world::World;
use crate::wire::{Answer, Call, Origin, Reply, not_modelled};

/// The user whose password is a refresh token.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
const REFRESH_LIFETIME: i64 = 3 * 3600;
const ACCESS_LIFETIME: i64 = 4500;

fn error(status: u16, code: &str, message: impl ToString) -> Reply {
    Reply::json(status, &json!({ "errors": [{ "code": code, "message": message.to_string() }] }))
}

fn unauthorized(message: impl ToString) -> Reply {
    error(401, "UNAUTHORIZED", message)
}

fn host(registry: &Value) -> &str {
    text(&registry["properties"]["loginServer"])
}

/// The registry with this name, if its firewall lets a request in.
fn enter(world: &World, name: &str, origin: &Origin) -> Answer<Value> {
    let registry = world.store.named(REGISTRIES.name, name);
    let registry = registry.ok_or_else(|| error(404, "NOT_FOUND", format!("there is no registry {name}")))?;
    let own = registry.properties();
    let rules = json!({ "publicNetworkAccess": own["publicNetworkAccess"], "networkAcls": own["networkRuleSet"] });
    match firewall::admits(&rules, origin) {
        true => Ok(registry.body.clone()),
        false => Err(error(403, "DENIED", "client with this IP is not allowed access")),
    }
}

/// Why a pull with this user and password would fail, if it would.
pub fn check_pull(world: &mut World, name: &str, origin: &Origin, login: Option<(&str, &str)>) -> Result<(), String> {
    let verdict = enter(world, name, origin).and_then(|registry| {
        let principal = login.map(|login| log_in(world, &registry, login)).transpose()?;
        let refusal = if principal.is_some() { "insufficient_scope: no role allows the pull" } else { "no login" };
        may_pull(world, &registry, principal.as_deref()).then_some(()).ok_or_else(|| unauthorized(refusal))
    });
    verdict.map_err(|reply| {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        format!("{} {}: {}", reply.status, text(&body["errors"][0]["code"]), text(&body["errors"][0]["message"]))
    })
}

/// Each mode heeds its own roles alone.
fn may_pull(world: &mut World, registry: &Value, principal: Option<&str>) -> bool {
    let (plane, action) = match registry["properties"]["roleAssignmentMode"] == ABAC {
        true => (Plane::Data, "repositories/content/read"),
        false => (Plane::Control, "pull/read"),
    };
    let (action, id) = (format!("{}/{action}", REGISTRIES.name), text(&registry["id"]));
    registry["properties"]["anonymousPullEnabled"] == true
        || principal.is_some_and(|principal| rbac::allows(world, principal, plane, &action, id))
}

/// The principal of a refresh token.
fn log_in(world: &World, registry: &Value, (user, password): (&str, &str)) -> Answer<String> {
    let claims = tokens::verify(world, password, &[host(registry)]).map_err(unauthorized)?;
    match user == TOKEN_USER && claims["grant_type"] == "refresh_token" {
        true => Ok(text(&claims["sub"]).into()),
        false => Err(unauthorized(format!("the password must be a refresh token, and its user {TOKEN_USER}"))),
    }
}

fn credentials<'a>(call: &'a Call, scheme: &str) -> Option<&'a str> {
    let (sent, credentials) = call.header("authorization")?.split_once(' ')?;
    sent.eq_ignore_ascii_case(scheme).then_some(credentials)
}

/// The principal of a request's basic authentication, if it has any.
fn basic(world: &World, registry: &Value, call: &Call) -> Answer<Option<String>> {
    let Some(encoded) = credentials(call, "basic") else { return Ok(None) };
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap_or_default()).unwrap_or_default();
    log_in(world, registry, login.split_once(':').unwrap_or_default()).map(Some)
}

fn issue(world: &World, registry: &Value, lifetime: i64, mut claims: Value) -> String {
    claims["iss"] = "Azure Container Registry".into();
    (claims["aud"], claims["exp"]) = (host(registry).into(), (world.now / 1000 + lifetime).into());
    tokens::sign(world, &claims)
}

/// The parameters of a request's query and of its form.
struct Form<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Form<'a> {
    fn of(call: &'a Call, registry: &Value) -> Answer<Self> {
        let query = call.query.iter().map(|(name, value)| (name.into(), value.into()));
        let form = Self(query.chain(url::form_urlencoded::parse(&call.bytes)).collect());
        let is_form = call.header("content-type").is_some_and(|it| it.starts_with("application/x-www-form-urlencoded"));
        if call.is_write() && !is_form {
            return Err(error(415, "UNSUPPORTED", "the body must be application/x-www-form-urlencoded"));
        } else if !form.one("service").eq_ignore_ascii_case(host(registry)) {
            return Err(error(400, "REQUEST_BODY_INVALID", format!("service must be {}", host(registry))));
        }
        Ok(form)
    }

    fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_ref())
    }

    fn one(&self, name: &'static str) -> &str {
        self.all(name).next().unwrap_or_default()
    }
}

pub fn serve(world: &mut World, call: &Call, name: &str) -> Answer {
    let registry = enter(world, name, &call.origin)?;
    match (call.method.as_str(), call.path.as_str()) {
        ("POST", "/oauth2/exchange") => exchange(world, &registry, &Form::of(call, &registry)?),
        ("GET" | "POST", "/oauth2/token") => token(world, &registry, call),
        ("GET" | "HEAD", "/v2") => pull(world, &registry, call, None),
        ("GET" | "HEAD", path) => match path.strip_prefix("/v2/").and_then(|rest| rest.rsplitn(3, '/').nth(2)) {
            Some(repository) => pull(world, &registry, call, Some(repository)),
            None => Err(not_modelled(call)),
        },
        _ => Err(not_modelled(call)),
    }
}

fn exchange(world: &World, registry: &Value, form: &Form) -> Answer {
    if form.one("grant_type") != "access_token" {
        return Err(error(400, "REQUEST_BODY_INVALID", "grant_type must be access_token"));
    } else if form.all("tenant").any(|tenant| !tenant.eq_ignore_ascii_case(cloud::TENANT_ID)) {
        return Err(unauthorized("the tenant is not the registry's"));
    }
    let takes_arm = !is(&registry["properties"]["policies"]["azureADAuthenticationAsArmPolicy"]["status"], "disabled");
    let audiences = [cloud::REGISTRY_AUDIENCE, cloud::ARM_AUDIENCE, tokens::CLASSIC_AUDIENCE];
    let audiences = if takes_arm { &audiences[..] } else { &audiences[..1] };
    let claims = tokens::verify(world, form.one("access_token"), audiences).map_err(unauthorized)?;
    let claims = json!({ "sub": claims["oid"], "grant_type": "refresh_token" });
    Reply::ok(&json!({ "refresh_token": issue(world, registry, REFRESH_LIFETIME, claims) }))
}

fn token(world: &mut World, registry: &Value, call: &Call) -> Answer {
    let form = Form::of(call, registry)?;
    let principal = match form.one("grant_type") {
        _ if !call.is_write() => basic(world, registry, call)?,
        "refresh_token" => Some(log_in(world, registry, (TOKEN_USER, form.one("refresh_token")))?),
        "password" => Some(log_in(world, registry, (form.one("username"), form.one("password")))?),
        _ => return Err(error(400, "REQUEST_BODY_INVALID", "grant_type must be refresh_token or password")),
    };
    let is_allowed = may_pull(world, registry, principal.as_deref());
    if principal.is_none() && !is_allowed {
        return Err(unauthorized("authentication required"));
    }
    let access = form.all("scope").flat_map(|scopes| scopes.split(' ')).filter_map(|scope| {
        let (name, actions) = scope.strip_prefix("repository:")?.rsplit_once(':')?;
        (is_allowed && actions.split(',').any(|action| action == "pull"))
            .then(|| json!({ "type": "repository", "name": name, "actions": ["pull"] }))
    });
    let claims = json!({ "sub": principal, "grant_type": "access_token", "access": access.collect::<Value>() });
    Reply::ok(&json!({ "access_token": issue(world, registry, ACCESS_LIFETIME, claims) }))
}

/// A node that may read a repository gets a 200 with no body, which is for the nodes to fill or to turn into a 404.
fn pull(world: &mut World, registry: &Value, call: &Call, repository: Option<&str>) -> Answer {
    let (host, bearer) = (host(registry), credentials(call, "bearer"));
    let claims = bearer.and_then(|token| tokens::verify(world, token, &[host]).ok());
    let claims = claims.filter(|claims| claims["grant_type"] == "access_token");
    let is_allowed = match (&claims, basic(world, registry, call).ok().flatten()) {
        (Some(claims), _) => repository.is_none_or(|name| items(&claims["access"]).iter().any(|it| it["name"] == name)),
        (None, Some(principal)) => repository.is_none() || may_pull(world, registry, Some(&principal)),
        (None, None) => false,
    };
    match repository {
        _ if !is_allowed => {
            let mut challenge = format!(r#"Bearer realm="https://{host}/oauth2/token",service="{host}""#);
            challenge.extend(repository.map(|name| format!(r#",scope="repository:{name}:pull""#)));
            challenge.extend(claims.map(|_| r#",error="insufficient_scope""#));
            Err(unauthorized("authentication required").with("www-authenticate", challenge))
        }
        Some(name) if call.caller != Caller::Node => {
            Err(error(404, "NAME_UNKNOWN", format!("repository {name} is not found: only nodes get images here")))
        }
        _ => Ok(Reply::empty(200)),
    }
}
