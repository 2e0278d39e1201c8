//! What servers do about Nodes (k3s `pkg/etcd/{member,metadata}_controller.go` and `pkg/node`; rke2 `pkg/rke2/spc.go`).

use std::time::Duration;

use anyhow::ensure;
use sandbox_azure::json::{items, text};
use sandbox_nodes::labels::{CONTROL_PLANE, UNINITIALIZED};
use serde_json::{Value, json};

use super::election::Election;
use super::log::info;
use super::settings::Settings;
use super::{datastore, local_etcd, pods};
use crate::kube::{self, Kube, SECRETS};

const FINALIZERS: [&str; 2] = ["wrangler.cattle.io/node", "wrangler.cattle.io/managed-etcd-controller"];
const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
const NAME: &str = "etcd.rke2.cattle.io/node-name";
const ADDRESS: &str = "etcd.rke2.cattle.io/node-address";
const REMOVE: &str = "etcd.rke2.cattle.io/remove";
const REMOVED: &str = "etcd.rke2.cattle.io/removed-node-name";

pub fn password_secret(node: &str) -> String {
    format!("{node}.node-password.rke2")
}

/// Stops this server's pods as soon as its Node is deleted or marked for removal, without waiting for etcd to agree.
pub async fn watch_own_node(settings: &Settings, kube: &Kube) {
    let mut seen = false;
    let own = format!("/api/v1/nodes?fieldSelector=metadata.name%3D{}", settings.node);
    loop {
        let revision = kube.revision().await.unwrap_or_default();
        match kube.get(&format!("/api/v1/nodes/{}", settings.node)).await {
            Ok(Some(node)) if is_leaving(&node) => break,
            Ok(None) if seen => break,
            Ok(Some(_)) => seen = true,
            _ => {}
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
        kube.await_change(&[&own], &revision, Duration::from_secs(20)).await;
    }
    info("Local Node deleted or removed from etcd cluster, cleaning up server static pods");
    pods::stop_all().await;
}

/// One round over all Nodes. Only the elected server adds and lifts finalizers, and removes members.
pub async fn reconcile(settings: &Settings, kube: &Kube, election: &mut Election) -> anyhow::Result<()> {
    let (mut outcome, leads) = (Ok(()), election.lead(kube, &settings.node).await?);
    for node in kube.list("/api/v1/nodes").await? {
        let step = match is_leaving(&node) {
            true if leads => remove(kube, &node).await,
            true => Ok(()),
            false => adopt(settings, kube, &node, leads).await,
        };
        outcome = outcome.and(step);
    }
    outcome
}

fn is_leaving(node: &Value) -> bool {
    kube::is_terminating(node) || node["metadata"]["annotations"][REMOVE] == "true"
}

fn path(node: &Value) -> String {
    format!("/api/v1/nodes/{}", kube::name(node))
}

async fn adopt(settings: &Settings, kube: &Kube, node: &Value, leads: bool) -> anyhow::Result<()> {
    let metadata = &node["metadata"];
    if leads && !FINALIZERS.iter().all(|name| items(&metadata["finalizers"]).contains(&json!(name))) {
        kube.patch(&path(node), &json!({ "metadata": { "finalizers": FINALIZERS } })).await?;
    }
    let member = datastore::name(settings)?;
    if kube::name(node) == settings.node && metadata["annotations"][NAME] != member {
        let voter = json!({ "type": "EtcdIsVoter", "status": "True", "reason": "MemberNotLearner" });
        kube.patch(&format!("{}/status", path(node)), &json!({ "status": { "conditions": [voter] } })).await?;
        let labels = json!({ CONTROL_PLANE: "true", ETCD_ROLE: "true" });
        let annotations = json!({ NAME: member, ADDRESS: settings.address });
        kube.patch(&path(node), &json!({ "metadata": { "labels": labels, "annotations": annotations } })).await?;
    }
    // RKE2's own cloud controller runs unless it is disabled, whatever the provider's name.
    if !settings.is_set("disable-cloud-controller") && node["spec"]["providerID"].is_null() {
        let taints = items(&node["spec"]["taints"]).iter().filter(|taint| taint["key"] != UNINITIALIZED);
        let spec = json!({ "providerID": format!("rke2://{}", kube::name(node)), "taints": Vec::from_iter(taints) });
        kube.patch(&path(node), &json!({ "spec": spec })).await?;
    }
    Ok(())
}

async fn remove(kube: &Kube, node: &Value) -> anyhow::Result<()> {
    let annotations = &node["metadata"]["annotations"];
    let is_known = annotations[NAME].is_string() || annotations[REMOVED].is_string();
    ensure!(
        is_known || node["metadata"]["labels"][ETCD_ROLE].is_null(),
        "node name annotation for node {} not found",
        kube::name(node)
    );
    if let Some(name) = annotations[NAME].as_str().filter(|name| annotations[REMOVED] != *name) {
        let etcd = local_etcd::local();
        let address = text(&annotations[ADDRESS]).parse().ok();
        for member in etcd.members().await?.iter().filter(|member| member.name == name && member.address() == address) {
            info(&format!("Removing name={name} id={:x} from etcd", member.id));
            etcd.change("remove", member).await?;
        }
        kube.patch(&path(node), &json!({ "metadata": { "annotations": { REMOVED: name } } })).await?;
    }
    if kube::is_terminating(node) {
        kube.delete(&format!("{SECRETS}/{}", password_secret(kube::name(node)))).await?;
        kube.patch(&path(node), &json!({ "metadata": { "$deleteFromPrimitiveList/finalizers": FINALIZERS } })).await?;
    }
    Ok(())
}
