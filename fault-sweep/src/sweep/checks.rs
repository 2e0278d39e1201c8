//! What must hold of the sandbox's report once a plan is empty.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use sandbox_azure::json::{items, text};
use sandbox_azure::{Report, VmReport, id};
use serde_json::Value;

use super::config::{Config, SERVERS, VERSIONS, WORKLOADS};
use super::witness::Witness;

pub fn of_role<'a>(report: &'a Report, role: &'a str) -> impl Iterator<Item = &'a VmReport> {
    report.vms.iter().filter(move |vm| vm.node.role.as_deref() == Some(role))
}

pub fn voters(report: &Report) -> usize {
    report.clusters.first().map_or(0, |cluster| items(&cluster["voters"]).len())
}

pub fn resource_ids(report: &Report) -> BTreeSet<String> {
    report.resources.iter().filter_map(|resource| Some(resource["id"].as_str()?.to_lowercase())).collect()
}

/// Whether a resource is the storage account of the cluster's issuer, or is in it.
pub fn is_issuer(id: &str) -> bool {
    id.contains("/demooidc")
}

/// The clusters' objects, by the names that a plan gives them, such as `Deployment.apps shop/cart`.
pub fn objects(clusters: &[Value]) -> BTreeMap<String, &Value> {
    let name = |object: &Value| {
        let group = text(&object["apiVersion"]).split_once('/').map_or(String::new(), |(group, _)| format!(".{group}"));
        let namespace = match text(&object["metadata"]["namespace"]) {
            "" | "default" => String::new(),
            namespace => format!("{namespace}/"),
        };
        format!("{}{group} {namespace}{}", text(&object["kind"]), text(&object["metadata"]["name"]))
    };
    clusters.iter().flat_map(|cluster| items(&cluster["objects"])).map(|object| (name(object), object)).collect()
}

/// One cluster, as it was asked for, that holds exactly `markers`. Its sizes become those that `witness` allows.
pub fn converged(report: &Report, config: &Config, markers: &BTreeSet<String>, witness: &Witness) -> Result<()> {
    ensure!(report.clusters.len() == 1, "there are {} clusters", report.clusters.len());
    ensure!(voters(report) == config.servers, "etcd has {} voters", voters(report));
    let pools = config.pools.iter().map(|(name, count)| (format!("demo-{name}"), *count));
    let mut total = 0;
    for (scale_set, wanted) in pools.chain([(SERVERS.to_owned(), config.servers)]) {
        let count =
            report.vms.iter().filter(|vm| super::config::group(id::name(id::parent(&vm.id))) == scale_set).count();
        if config.autoscaled && scale_set != SERVERS {
            ensure!(count <= witness.size(&scale_set), "surge: {scale_set} has grown to {count} VMs for good");
        } else {
            ensure!(count == wanted, "{scale_set} has {count} VMs, and should have {wanted}");
        }
        witness.resized(&scale_set, count);
        total += count;
    }
    let nodes = items(&report.clusters[0]["nodes"]);
    ensure!(report.vms.len() == total && nodes.len() == total, "{} VMs have the Nodes {nodes:?}", report.vms.len());
    report.vms.iter().try_for_each(|vm| node(vm, config))?;
    if config.zoned {
        let zones: BTreeSet<_> = of_role(report, "server").map(|vm| &vm.zone).collect();
        ensure!(zones.len() == config.servers.min(3), "the servers are only in the zones {zones:?}");
    }
    workloads(&objects(&report.clusters), config, markers)
}

fn node(VmReport { name, node, .. }: &VmReport, config: &Config) -> Result<()> {
    ensure!(node.ready, "the plan is empty, and {name} is not Ready");
    ensure!(node.more["cordoned"] != true, "{name} is cordoned");
    ensure!(node.rke2_version.as_deref() == Some(VERSIONS[config.version]), "{name} runs {:?}", node.rke2_version);

    let labels = node.more["labels"].as_object().into_iter().flatten().filter(|(key, _)| key.starts_with("edition"));
    let labels: BTreeMap<_, _> = labels.map(|(key, value)| (key.as_str(), text(value).to_owned())).collect();
    ensure!(labels == config.labels(), "not as configured: {name} has the labels {labels:?}");
    let taints = Vec::from_iter(items(&node.more["taints"]).iter().map(text).filter(|it| it.starts_with("edition")));
    ensure!(taints == config.taint().as_slice(), "not as configured: {name} has the taints {taints:?}");
    Ok(())
}

fn workloads(objects: &BTreeMap<String, &Value>, config: &Config, markers: &BTreeSet<String>) -> Result<()> {
    for (names, is_wanted) in WORKLOADS.into_iter().zip(config.workloads) {
        for name in names {
            let Some(object) = objects.get(*name) else {
                ensure!(!is_wanted, "not as configured: {name} is missing");
                continue;
            };
            ensure!(is_wanted, "not as configured: {name} is still there");
            let edition = object["data"]["edition"].as_str();
            ensure!(edition.is_none_or(|it| it == config.edition.to_string()), "not as configured: {name} is old");
        }
    }
    let names = objects.keys().filter_map(|name| name.strip_prefix("ConfigMap "));
    let found: BTreeSet<_> = names.filter(|name| name.starts_with("marker-")).map(str::to_owned).collect();
    ensure!(found == *markers, "lost data: the cluster holds {found:?}, and should hold {markers:?}");
    Ok(())
}

/// Demands that so many `changes` have pushed out no more than as many of the snapshots from `before`. Both lists have
/// the newest first.
pub fn snapshots(before: &[String], after: &[String], retention: usize, changes: usize) -> Result<()> {
    let owed = before.iter().take(retention.saturating_sub(changes));
    let lost = Vec::from_iter(owed.filter(|name| !after.contains(name)));
    ensure!(lost.is_empty(), "lost snapshots: {changes} changes pushed out {lost:?}, with a retention of {retention}");
    Ok(())
}
