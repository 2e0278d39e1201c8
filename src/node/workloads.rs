//! The user's manifests and charts, as the objects that a server applies.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::gzip;
use crate::spec::{HelmChart, Manifest, ReleaseName, without_blanks};

/// A request reaches `ctl.sh` in base64 through its environment, which Linux limits to 2 MiB.
const MAX_COMPRESSED_BYTES: usize = 1 << 20;

/// All the objects: first those that others need in order to exist, then the rest in the order of the keys.
pub fn objects(manifests: &BTreeMap<String, Manifest>, charts: &BTreeMap<ReleaseName, HelmChart>) -> Vec<Value> {
    let written = manifests.values().flat_map(Manifest::objects).cloned();
    let mut objects: Vec<Value> = written.chain(charts.iter().map(|(name, chart)| helm_chart(name, chart))).collect();
    objects.sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));
    objects
}

fn helm_chart(name: &ReleaseName, chart: &HelmChart) -> Value {
    without_blanks(json!({
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChart",
        "metadata": { "name": name, "namespace": "kube-system" },
        "spec": {
            "chart": chart.chart,
            "repo": chart.repo,
            "version": chart.version,
            "targetNamespace": chart.namespace,
            "createNamespace": true,
            "valuesContent": chart.values.as_ref().map(|values| values.canonical()).filter(|values| values != "{}"),
        },
    }))
}

/// An object's identity in a cluster, as a person would write it: `Deployment.apps shop/cart`.
pub fn describe(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let group = text("/apiVersion").split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    let namespace = match text("/metadata/namespace") {
        "" | "default" => String::new(),
        namespace => format!("{namespace}/"),
    };
    format!("{}{group} {namespace}{}", text("/kind"), text("/metadata/name"))
}

/// Checks that the objects fit one call to a server.
pub fn check_size(objects: &[Value]) -> Result<(), String> {
    let text = json!(objects).to_string();
    // Compressing takes long enough to be worth skipping.
    match (text.len() > MAX_COMPRESSED_BYTES).then(|| gzip(text.as_bytes()).len()) {
        Some(size) if size > MAX_COMPRESSED_BYTES => Err(format!(
            "manifests and helm_charts compress to {size} bytes together, and the limit is {MAX_COMPRESSED_BYTES}. \
             Install the largest from a chart repository, or with the kubernetes provider."
        )),
        _ => Ok(()),
    }
}
