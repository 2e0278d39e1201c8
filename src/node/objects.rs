//! Kubernetes objects that a server applies, and prunes, together.

use serde_json::{Value, json};

use super::protocol::{ClusterStatus, Request};
use super::references::Reference;
use super::saved;
use super::workloads::{describe, shapes_network};
use crate::stored::short_hash;

#[derive(Clone)]
pub struct ObjectSet {
    pub name: &'static str,
    pub digest: String,
    objects: Vec<Value>,
    /// The values that the server is to read into the Secrets among them.
    pub references: Vec<Reference>,
}

impl ObjectSet {
    pub fn new(name: &'static str, objects: Vec<Value>) -> Self {
        Self { name, digest: short_hash(&json!(objects).to_string(), 16), objects, references: Vec::new() }
    }

    /// The user's objects, as an API server will take them. The digest is stored in Azure, so it stays that of the
    /// objects as they were written.
    pub fn of_user(written: Vec<Value>) -> Self {
        let mut set = Self::new("user", written);
        set.objects.iter_mut().for_each(saved::strip);
        set.objects.sort_by_key(stage);
        set
    }

    /// Those without which the nodes may never turn Ready.
    pub fn network_objects(&self) -> Vec<Value> {
        self.objects.iter().filter(|object| shapes_network(object)).cloned().collect()
    }

    /// Of the objects that the set no longer has, the server deletes only those named in `prune`.
    pub fn request(&self, prune: &[String]) -> Request {
        let Self { name: set, digest, objects, references } = self;
        Request::Apply {
            set,
            digest: digest.clone(),
            objects: objects.clone(),
            prune: prune.to_vec(),
            references: references.clone(),
        }
    }

    /// Whether applying it could do nothing. One with objects always could, since kubectl may have deleted them. An empty
    /// one that was applied in part has no digest, like one that never was, so then the cluster must be `known` to hold
    /// nothing of it.
    pub fn is_idle_in(&self, cluster: &ClusterStatus, is_known: bool) -> bool {
        let digest = cluster.applied.get(self.name).and_then(Option::as_ref);
        self.objects.is_empty() && digest.map_or(is_known, |digest| *digest == self.digest)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.objects.iter().map(describe)
    }
}

/// What others refer to or are admitted by goes first, and what could stand in their way goes last.
fn stage(object: &Value) -> u8 {
    match object["kind"].as_str().unwrap_or_default() {
        "Namespace" | "CustomResourceDefinition" => 0,
        "PriorityClass" | "RuntimeClass" | "StorageClass" | "LimitRange" | "ServiceAccount" | "Secret"
        | "ConfigMap" | "ClusterRole" | "Role" | "HelmChartConfig" => 1,
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 3,
        _ => 2,
    }
}
