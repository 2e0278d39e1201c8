//! A vault's own host: the challenge, the firewall, roles or access policies, and then its secrets.

use serde::Deserialize;
use serde_json::{Value, json};

use super::VAULTS;
use super::secrets::{self, SECRETS};
use crate::access::rbac::{self, Plane};
use crate::access::{firewall, tokens};
use crate::json::{at, is, items, take, text};
use crate::seam::Caller;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, not_modelled, refusal, refuse};
use crate::{cloud, id};

/// New versions reach Azure Government late, and nothing shows that `2025-07-01` has.
const VERSIONS: [&str; 6] = ["7.1", "7.2", "7.3", "7.4", "7.5", "7.6"];

fn forbidden(reason: &str, message: &str) -> Reply {
    Reply::json(403, &json!({ "error": { "code": "Forbidden", "message": message, "innererror": { "code": reason } } }))
}

pub fn serve(world: &mut World, call: &Call, name: &str) -> Answer {
    let vault = world.store.named(VAULTS.name, name).ok_or_else(|| not_modelled(call))?.body.clone();
    let principal = if call.is_operators() { None } else { Some(admit(world, call, &vault)?) };
    let path: Vec<_> = call.path[1..].split('/').collect();
    // The data action, and the permission of an access policy.
    let (action, permission) = match (call.method.as_str(), &path[..]) {
        ("GET", ["certificates", "contacts"]) => refuse!(404, "ContactsNotFound", "Contacts not found"),
        ("GET", ["secrets"] | ["secrets", _, "versions"]) => ("readMetadata/action", "list"),
        ("GET", ["secrets", _] | ["secrets", _, _]) => ("getSecret/action", "get"),
        ("PUT", ["secrets", _]) => ("setSecret/action", "set"),
        ("PATCH", ["secrets", _] | ["secrets", _, _]) => ("update/action", "set"),
        ("DELETE", ["secrets", _]) => ("delete", "delete"),
        ("GET", ["deletedsecrets", _]) => ("readMetadata/action", "get"),
        ("DELETE", ["deletedsecrets", _]) => ("purge/action", "purge"),
        ("POST", ["deletedsecrets", _, "recover"]) => ("recover/action", "recover"),
        _ => return Err(not_modelled(call)),
    };
    let vault_id = text(&vault["id"]);
    let id = path.get(1).map_or_else(|| vault_id.to_owned(), |name| format!("{vault_id}/secrets/{name}"));
    if let Some(principal) = &principal {
        authorize(world, &vault["properties"], principal, (action, permission), &id)?;
    }
    if call.is_write() && call.caller == Caller::Client && world.is_in_flight(&id) {
        refuse!(409, "Conflict", "Another write to the secret {} is under way.", path[1]);
    }
    match (path[0], permission) {
        ("deletedsecrets", _) => serve_deleted(world, &id, permission),
        (_, "list") => list(world, &id, path.len() > 1),
        (_, "get") => get(world, &id, path.get(2).copied()),
        (_, "set") if call.method == "PATCH" => {
            let index = position(world, &id, path.get(2).copied())?;
            secrets::update(world, &id, index, &call.body);
            Reply::ok(&without_value(&versions(world, &id)[index]))
        }
        (_, "set") => {
            let secret = secrets::with_version(world, &id, &call.body)?;
            let reply = Reply::ok(items(&secret.hidden["versions"]).last().unwrap_or(&Value::Null));
            world.store.put(secret);
            reply
        }
        _ => delete(world, &id),
    }
}

/// Checks the token, the firewall and the version, and returns the caller's object id.
fn admit(world: &World, call: &Call, vault: &Value) -> Answer<String> {
    let principal = tokens::bearer(world, call, &[cloud::VAULT_AUDIENCE]).map_err(|rejection| {
        let challenge =
            format!(r#"Bearer authorization="{}", resource="{}""#, tokens::authority(), cloud::VAULT_AUDIENCE);
        refusal(401, "Unauthorized", rejection).with("www-authenticate", challenge)
    })?;
    if !firewall::admits(&vault["properties"], &call.origin) || call.caller == Caller::Client && world.faults.deny_vault
    {
        return Err(match is(&vault["properties"]["publicNetworkAccess"], "Disabled") {
            true => forbidden("ForbiddenByConnection", "Public network access is disabled."),
            false => forbidden(
                "ForbiddenByFirewall",
                "Client address is not authorized and caller is not a trusted service.",
            ),
        });
    }
    let version = call.parameter("api-version").unwrap_or_default();
    if !VERSIONS.contains(&version) {
        refuse!(400, "BadParameter", "The specified version ({version}) is not recognized. Use one of {VERSIONS:?}.");
    }
    Ok(principal)
}

fn authorize(
    world: &mut World,
    vault: &Value,
    principal: &str,
    (action, permission): (&str, &str),
    id: &str,
) -> Answer<()> {
    if vault["enableRbacAuthorization"] == true {
        let action = format!("{}/{action}", SECRETS.name);
        let message = format!(
            "Caller is not authorized to perform action on resource. Caller: oid={principal} \
             Action: '{action}' Resource: '{id}'"
        );
        return rbac::allows(world, principal, Plane::Data, &action, id)
            .then_some(())
            .ok_or_else(|| forbidden("ForbiddenByRbac", &message));
    }
    let policies = items(&vault["accessPolicies"]).iter().filter(|policy| is(&policy["objectId"], principal));
    match policies.flat_map(|policy| items(&policy["permissions"]["secrets"])).any(|own| is(own, permission)) {
        true => Ok(()),
        false => Err(forbidden("AccessDenied", &format!("{principal} does not have secrets {permission} permission."))),
    }
}

fn missing(id: &str) -> Reply {
    refusal(404, "SecretNotFound", format!("A secret with (name/id) {} was not found in this key vault.", id::name(id)))
}

fn without_value(version: &Value) -> Value {
    let mut version = version.clone();
    take(&mut version, "value");
    version
}

fn newest(secret: &Entry) -> Value {
    items(&secret.hidden["versions"]).last().map(without_value).unwrap_or_default()
}

fn versions<'a>(world: &'a World, id: &str) -> &'a [Value] {
    world.store.get(id).map_or(&[], |secret| items(&secret.hidden["versions"]))
}

/// The index of the version with this number, or of the newest.
fn position(world: &World, id: &str, number: Option<&str>) -> Answer<usize> {
    let fits =
        |version: &Value| number.is_none_or(|number| id::name(text(&version["id"])).eq_ignore_ascii_case(number));
    versions(world, id).iter().rposition(fits).ok_or_else(|| missing(id))
}

/// A version that has expired, or is not valid yet, is returned all the same.
fn get(world: &World, id: &str, number: Option<&str>) -> Answer {
    match &versions(world, id)[position(world, id, number)?] {
        version if version["attributes"]["enabled"] == false => {
            Err(forbidden("SecretDisabled", "Operation get is not allowed on a disabled secret."))
        }
        version => Reply::ok(version),
    }
}

fn list(world: &World, id: &str, of_versions: bool) -> Answer {
    let versions = versions(world, id).iter().map(without_value);
    let secrets = world.store.list(SECRETS.name, id).map(|secret| {
        let mut item = newest(secret);
        item["id"] = secret.properties()["secretUri"].clone();
        item
    });
    let members: Value = if of_versions { versions.collect() } else { secrets.collect() };
    Reply::ok(&json!({ "value": members, "nextLink": null }))
}

/// Where a vault keeps the deleted secret with this id.
fn grave<'a>(world: &'a mut World, id: &str) -> Answer<&'a mut Value> {
    let vault = world.store.get_mut(id::parent(id)).ok_or_else(|| missing(id))?;
    Ok(at(&mut vault.hidden, &format!("deleted/{}", id::name(id).to_ascii_lowercase())))
}

fn delete(world: &mut World, id: &str) -> Answer {
    let secret = world.store.remove(id).ok_or_else(|| missing(id))?;
    *grave(world, id)? = json!(secret);
    Reply::ok(&newest(&secret))
}

fn serve_deleted(world: &mut World, id: &str, permission: &str) -> Answer {
    let secret = Entry::deserialize(&*grave(world, id)?).map_err(|_| missing(id))?;
    let reply = match permission {
        "get" => return Reply::ok(&newest(&secret)),
        "purge" if world.store.body(id::parent(id))["properties"]["enablePurgeProtection"] == true => {
            refuse!(403, "Forbidden", "Operation \"purge\" is not allowed because purge protection is enabled.")
        }
        "purge" => Reply::empty(204),
        _ => {
            world.store.put(secret.clone());
            Reply::json(200, &newest(&secret))
        }
    };
    grave(world, id)?.take();
    Ok(reply)
}
