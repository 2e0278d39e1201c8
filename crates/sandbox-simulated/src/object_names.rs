//! What a Kubernetes object is stored under, and what the protocol calls it.

use sandbox_azure::json::text;
use serde_json::Value;

pub fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group)
}

pub fn key(object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
    let namespace = if namespace == "default" { "" } else { namespace };
    format!("{}.{}/{namespace}/{name}", text(&object["kind"]), group(object))
}

/// How the protocol names an object, such as `Deployment.apps shop/cart` or `Namespace shop`.
pub fn name(key: &str) -> String {
    let (kind, path) = key.split_once('/').unwrap_or_default();
    format!("{} {}", kind.trim_end_matches('.'), path.trim_start_matches('/'))
}
