//! The tags by which the cluster autoscaler finds a pool, and learns what its nodes look like while it has none.

use serde_json::Value;

use crate::infra::resource::Resource;
use crate::infra::tags;
use crate::spec::{NodePool, Role};

const ENABLED: &str = "cluster-autoscaler-enabled";
const CLUSTER: &str = "cluster-autoscaler-name";
const TEMPLATE: &str = "k8s.io_cluster-autoscaler_node-template_";

/// Writes the pool's tags, and removes those that it no longer has.
pub fn write(pool: &NodePool, Resource(scale_set): &mut Resource) {
    replace(scale_set, &wanted(pool));
}

pub(super) fn replace(scale_set: &mut Value, wanted: &[(String, String)]) {
    if tags::get(scale_set, ENABLED).is_some()
        && let Some(present) = scale_set["tags"].as_object_mut()
    {
        let is_ours = |key: &str| [ENABLED, CLUSTER, "min", "max"].contains(&key) || key.starts_with(TEMPLATE);
        present.retain(|key, _| !is_ours(key) || wanted.iter().any(|(wanted, _)| wanted == key));
    }
    wanted.iter().for_each(|(key, value)| tags::set(scale_set, key, Some(value)));
}

/// Of a scale set that the autoscaler sizes.
pub(in crate::infra) fn max_count(scale_set: &Value) -> Option<usize> {
    tags::get(scale_set, ENABLED).and(tags::get(scale_set, "max"))?.parse().ok()
}

pub fn is_edited(pool: &NodePool, scale_set: &Resource) -> bool {
    let mut tagged = scale_set.clone();
    write(pool, &mut tagged);
    tagged != *scale_set
}

fn wanted(pool: &NodePool) -> Vec<(String, String)> {
    let Some((min, max)) = pool.min_count.zip(pool.max_count).filter(|_| pool.auto_scaling_enabled) else {
        return Vec::new();
    };
    let bounds = [
        (ENABLED, "true".to_owned()),
        (CLUSTER, pool.cluster_data.name.to_string()),
        ("min", min.to_string()),
        ("max", max.to_string()),
    ];
    let labels =
        pool.machine.node_labels.iter().map(|(key, value)| (name("label", &key.to_string()), value.to_string()));
    let taints = pool.machine.taints(Role::Agent).into_iter();
    let taints = taints.map(|taint| (name("taint", &taint.key), format!("{}:{:?}", taint.value, taint.effect)));
    bounds.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(labels).chain(taints).collect()
}

/// A tag's name cannot hold a slash. The autoscaler reads `_` as one, and `~2` as `_`.
fn name(kind: &str, key: &str) -> String {
    format!("{TEMPLATE}{kind}_{}", key.replace('_', "~2").replace('/', "_"))
}
