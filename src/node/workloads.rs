//! The user's manifests and charts, as the objects that a server applies.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tfplugin::Path;

use super::gzip;
use crate::spec::{Cni, HelmChart, Manifest, ReleaseName, without_blanks};

/// A request reaches `ctl.sh` in base64 through its environment, which Linux limits to 2 MiB.
const MAX_COMPRESSED_BYTES: usize = 1 << 20;

/// All the objects: first those that others need in order to exist, then the rest in the order of the keys.
pub fn objects(manifests: &BTreeMap<String, Manifest>, charts: &BTreeMap<ReleaseName, HelmChart>) -> Vec<Value> {
    let mut objects = Vec::from_iter(by_entry(manifests, charts).map(|(_, object)| object));
    objects.sort_by_key(|object| !matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition")));
    objects
}

/// Each object, with the entry that gives it, such as `manifests["shop"]`.
pub fn by_entry(
    manifests: &BTreeMap<String, Manifest>,
    charts: &BTreeMap<ReleaseName, HelmChart>,
) -> impl Iterator<Item = (Path, Value)> {
    let written = manifests.iter().flat_map(|(key, manifest)| {
        manifest.objects().iter().map(move |object| (Path::from("manifests").key(key), object.clone()))
    });
    written.chain(charts.iter().map(|(name, chart)| (Path::from("helm_charts").key(name), helm_chart(name, chart))))
}

/// Whether it sets the values of one of RKE2's network charts, or is a chart that runs before there is a network.
pub fn shapes_network(object: &Value) -> bool {
    let chart = object["metadata"]["name"].as_str().and_then(|name| name.strip_prefix("rke2-")).unwrap_or_default();
    let is_network = chart.parse::<Cni>().is_ok() || chart == "multus";
    match object["kind"].as_str() {
        Some("HelmChartConfig") => is_network && object["metadata"]["namespace"] == "kube-system",
        Some("HelmChart") => object["spec"]["bootstrap"] == true,
        _ => false,
    }
}

fn helm_chart(name: &ReleaseName, chart: &HelmChart) -> Value {
    // Helm takes an OCI chart only by its whole URL.
    let (source, repo) = match &chart.repo {
        Some(repo) if repo.is_oci() => (format!("{repo}/{}", chart.chart), None),
        repo => (chart.chart.to_string(), repo.as_ref()),
    };
    let mut object = without_blanks(json!({
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChart",
        "metadata": { "name": name, "namespace": "kube-system" },
        "spec": {
            "chart": source,
            "repo": repo,
            "version": chart.version,
            "targetNamespace": chart.namespace,
            "createNamespace": true,
            "valuesContent": chart.values.as_ref().map(|values| values.canonical()).filter(|values| values != "{}"),
        },
    }));
    super::references::refer(&mut object["spec"], name, chart);
    object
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
