//! Some of what a real API server refuses in a server-side apply, in the words of kube-apiserver 1.34.

use anyhow::ensure;
use sandbox_azure::json::text;
use sandbox_nodes::encoding::from_base64;
use serde_json::Value;

/// Why the API rejects `object` in place of `old`, if it does. A conflict, which `apply` takes for a passing one, fails.
pub fn check(object: &Value, old: Option<&Value>) -> anyhow::Result<Option<String>> {
    let metadata = &object["metadata"];
    if !metadata["managedFields"].is_null() {
        return Ok(Some("metadata.managedFields must be nil".into()));
    }
    if !metadata["uid"].is_null() {
        let old = old.map(|old| &old["metadata"]["uid"]);
        ensure!(
            old.is_some(),
            "409: uid mismatch: the provided object specified a UID, and no existing object was found"
        );
        if old != Some(&metadata["uid"]) {
            return Ok(Some("metadata.uid: Invalid value: field is immutable".into()));
        }
    }
    // No version is kept here, so a saved one is never the present one.
    ensure!(old.is_none() || metadata["resourceVersion"].is_null(), "409: the object has been modified");

    let mut data = object["data"].as_object().into_iter().flatten();
    Ok(match text(&object["kind"]) {
        "ConfigMap" => data.find(|(_, value)| !value.is_string() && !value.is_null()).map(|(key, value)| {
            format!("failed to create typed patch object: .data.{key}: expected string, got {value}")
        }),
        "Secret" => (data.any(|(_, value)| value.as_str().is_none_or(|value| from_base64(value).is_err()))
            || !fits_its_type(object, old))
        .then(|| "the reason is withheld, since it may quote the Secret".into()),
        _ => None,
    })
}

/// A Secret's type cannot change, and some types ask for certain keys.
fn fits_its_type(secret: &Value, old: Option<&Value>) -> bool {
    let type_of = |secret: &Value| secret["type"].as_str().unwrap_or("Opaque").to_owned();
    let has = |key: &str| secret["data"][key].is_string() || secret["stringData"][key].is_string();
    old.is_none_or(|old| type_of(old) == type_of(secret))
        && match type_of(secret).as_str() {
            "kubernetes.io/tls" => has("tls.crt") && has("tls.key"),
            "kubernetes.io/basic-auth" => has("username") || has("password"),
            "kubernetes.io/ssh-auth" => has("ssh-privatekey"),
            "kubernetes.io/dockerconfigjson" => has(".dockerconfigjson"),
            _ => true,
        }
}
