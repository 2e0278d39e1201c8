//! The nodes' part of the report, from what is really on the disks and in the clusters.

use std::collections::BTreeMap;

use futures::future::join_all;
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::{NodeReport, NodesReport};
use sandbox_nodes::checker::{Suspect, describe_access};
use sandbox_nodes::labels::Taint;
use sandbox_nodes::protocol::{SETTINGS_PATH, Settings};
use serde_json::{Value, json};

use super::fleet::Fleet;
use super::judge::{self, Sight};
use super::machine::Machine;
use super::{credentials, view};
use crate::kube;

const BOOT_LOG: &str = "/var/log/rke2-azure.log";
const LOG_LINES: usize = 40;
const SHIELD: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// The kinds of object that the report lists, with their collections.
const OBJECTS: [(&str, &str); 7] = [
    ("Namespace", "/api/v1/namespaces"),
    ("ConfigMap", "/api/v1/configmaps"),
    ("Service", "/api/v1/services"),
    ("PersistentVolumeClaim", "/api/v1/persistentvolumeclaims"),
    ("Deployment", "/apis/apps/v1/deployments"),
    ("StorageClass", "/apis/storage.k8s.io/v1/storageclasses"),
    ("HelmChart", "/apis/helm.cattle.io/v1/helmcharts"),
];

pub async fn report(fleet: &Fleet) -> NodesReport {
    judge::notice(fleet);
    let sights = join_all(view::clusters(fleet).into_iter().map(Sight::of)).await;
    let mut clusters = join_all(sights.iter().map(describe_cluster)).await;
    judge::notice(fleet);
    let accepted = credentials::judge(fleet);
    for (sight, cluster) in sights.iter().zip(&mut clusters) {
        if let Some((accepted, servers)) = accepted.get(&sight.cluster.id) {
            describe_access(&fleet.azure, accepted, servers, cluster);
        }
    }
    let (state, mut nodes) = (fleet.state(), BTreeMap::new());
    for (id, machine) in &state.machines {
        let own = sights.iter().zip(&clusters).find(|(sight, _)| sight.cluster.vms.get(&machine.node()) == Some(id));
        let mut node = describe_node(fleet, machine, own.map(|(sight, _)| sight));
        node.more.insert("cluster_uid".into(), json!(own.map(|(_, cluster)| &cluster["uid"])));
        nodes.insert(id.clone(), node);
    }
    let remains = |suspect: &Suspect| {
        // A later VM may have been given the same name.
        let fits =
            |sight: &&Sight| sight.cluster.id == suspect.cluster && !sight.cluster.vms.contains_key(&suspect.node);
        sights.iter().find(fits).map(|sight| sight.remains(&suspect.node)).unwrap_or_default()
    };
    let violations = state.checker.standing(&fleet.azure, remains);
    NodesReport { nodes, clusters_founded: state.checker.clusters_founded(), clusters, violations }
}

fn describe_node(fleet: &Fleet, machine: &Machine, sight: Option<&Sight>) -> NodeReport {
    let (mut report, name) = (fleet.platform.describe(machine), machine.node());
    let meant = || json!(Settings::parse(&machine.read(SETTINGS_PATH)?).ok()?.role).as_str().map(String::from);
    report.role = report.role.or_else(meant);
    let workloads = sight.and_then(|sight| sight.workloads.as_ref());
    report.ready = machine.power.is_some() && workloads.is_some_and(|seen| seen.is_ready(&name));

    let node = workloads.and_then(|seen| seen.node(&name)).unwrap_or(&Value::Null);
    let member = sight.into_iter().flat_map(|sight| &sight.members).find(|(member, _)| member.node() == name);
    let log = machine.read(BOOT_LOG).unwrap_or_default();
    let more = [
        ("disk", json!(machine.disk)),
        ("log", log.lines().skip(log.lines().count().saturating_sub(LOG_LINES)).collect()),
        ("etcd", json!(member.map(|(member, _)| if member.learner { "learner" } else { "voter" }))),
        ("labels", node["metadata"]["labels"].clone()),
        ("taints", taints(node)),
        ("provider_id", node["spec"]["providerID"].clone()),
        ("cordoned", json!(node["spec"]["unschedulable"] == true)),
        ("shielded", json!(node["metadata"]["annotations"][SHIELD] == "true")),
    ];
    report.more = more.map(|(key, value)| (key.to_owned(), value)).into();
    report
}

fn taints(node: &Value) -> Value {
    let taint = |it: &Value| {
        let [key, value, effect] = ["key", "value", "effect"].map(|field| text(&it[field]).to_owned());
        Taint { key, value, effect }.to_string()
    };
    items(&node["spec"]["taints"]).iter().map(taint).collect()
}

/// A cluster whose API does not answer has an empty `uid`, and no Nodes or objects.
async fn describe_cluster(sight: &Sight) -> Value {
    let members = |learner| sight.members.iter().filter(move |(member, _)| member.learner == learner);
    let [voters, learners] = [false, true].map(|learner| Vec::from_iter(members(learner).map(|(it, _)| it.node())));
    let (mut objects, mut nodes) = (Vec::new(), Vec::new());
    if let Some(workloads) = &sight.workloads {
        nodes.extend(workloads.nodes.iter().map(kube::name));
        for (kind, collection) in OBJECTS {
            for mut object in workloads.kube.list(collection).await.unwrap_or_default() {
                (object["kind"], object["metadata"]["managedFields"]) = (kind.into(), Value::Null);
                objects.push(object);
            }
        }
    }
    let system = objects.iter().find(|object| object["kind"] == "Namespace" && kube::name(object) == "kube-system");
    let uid = system.map_or("", |namespace| text(&namespace["metadata"]["uid"]));
    let leader = sight.cluster.leader(&sight.members).await;
    let marks = |node| (kube::name(node), json!({ "labels": node["metadata"]["labels"], "taints": taints(node) }));
    let marks = Value::from_iter(sight.workloads.iter().flat_map(|seen| &seen.nodes).map(marks));
    json!({
        "uid": uid, "voters": voters, "learners": learners, "leader": leader, "nodes": nodes, "marks": marks,
        "objects": objects,
    })
}
