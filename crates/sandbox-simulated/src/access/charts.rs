//! What the Helm job of a HelmChart gets from the Secrets that it names (k3s-io/helm-controller).

use anyhow::{Context, ensure};
use sandbox_azure::json::{items, text};
use sandbox_nodes::cloud_controller::charts::merge;
use sandbox_nodes::encoding::from_base64;
use sandbox_nodes::yaml;
use serde_json::{Value, json};

use crate::object_names::key;
use crate::state::cluster::Store;

/// For each chart that names a Secret: its `values` and `login`, or the `error` that keeps its job from running.
pub fn describe(store: &Store) -> Value {
    let fields = ["valuesSecrets", "authSecret", "dockerRegistrySecret"];
    let charts = store.of_kind("HelmChart").filter(|chart| fields.iter().any(|field| !chart["spec"][field].is_null()));
    let describe = |chart: &Value| {
        let given = || anyhow::Ok(json!({ "values": values(store, chart)?, "login": login(store, chart)? }));
        let described = given().unwrap_or_else(|error| json!({ "error": format!("{error:#}") }));
        (text(&chart["metadata"]["name"]).to_owned(), described)
    };
    Value::Object(charts.map(describe).collect())
}

/// `valuesContent`, then each key of `valuesSecrets` in order, then `set`.
pub fn values(store: &Store, chart: &Value) -> anyhow::Result<Value> {
    let spec = &chart["spec"];
    let mut values = yaml::mapping(text(&spec["valuesContent"]))?;
    for source in items(&spec["valuesSecrets"]) {
        for key in items(&source["keys"]) {
            let file = read(store, chart, source, text(key))?;
            merge(&mut values, yaml::mapping(&file).ok().with_context(|| format!("{key} is no YAML mapping"))?);
        }
    }
    for (path, value) in spec["set"].as_object().into_iter().flatten() {
        merge(&mut values, path.rsplit('.').fold(value.clone(), |value, key| json!({ key: value })));
    }
    Ok(values)
}

/// `username:password`, for the repository or the registry that the chart comes from.
fn login(store: &Store, chart: &Value) -> anyhow::Result<Option<String>> {
    let spec = &chart["spec"];
    if let source @ Value::Object(_) = &spec["authSecret"] {
        let [username, password] = ["username", "password"].map(|key| read(store, chart, source, key));
        return Ok(Some(format!("{}:{}", username?, password?)));
    }
    let source @ Value::Object(_) = &spec["dockerRegistrySecret"] else { return Ok(None) };
    let config: Value = serde_json::from_str(&read(store, chart, source, ".dockerconfigjson")?)?;
    let host = text(&spec["chart"]).trim_start_matches("oci://").split('/').next().unwrap_or_default();
    ensure!(config["auths"][host].is_object(), "its dockerRegistrySecret has no login for {host}");
    Ok(Some(String::from_utf8(from_base64(text(&config["auths"][host]["auth"]))?)?))
}

/// One key of a Secret in the chart's own namespace.
fn read(store: &Store, chart: &Value, source: &Value, entry: &str) -> anyhow::Result<String> {
    let (namespace, name) = (&chart["metadata"]["namespace"], &source["name"]);
    let secret =
        store.objects.get(&key(&json!({ "kind": "Secret", "metadata": { "namespace": namespace, "name": name } })));
    let secret = secret.with_context(|| format!("secret {name} not found"))?;
    if let Some(plain) = secret["stringData"][entry].as_str() {
        return Ok(plain.into());
    }
    let encoded = secret["data"][entry].as_str().with_context(|| format!("secret {name} lacks the key {entry}"))?;
    Ok(String::from_utf8(from_base64(encoded)?)?)
}
