//! The objects that are applied to a cluster, as far as the API server would check them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::rke2_config::Config;
use serde_json::{Value, json};

use crate::access::references::Sourced;
use crate::admission;
use crate::object_names::{group, key, name};
use crate::state::agenda::Program;
use crate::state::cluster::{ClusterId, Store};
use crate::state::custom_data::CustomData;
use crate::state::machine::Manifest;
use crate::state::world::World;

const NAMESPACES: [&str; 5] = ["", "default", "kube-node-lease", "kube-public", "kube-system"];

fn defines(definition: &Value, object: &Value) -> bool {
    definition["spec"]["group"] == group(object) && definition["spec"]["names"]["kind"] == object["kind"]
}

fn creates_namespace(chart: &Value, name: &str) -> bool {
    chart["kind"] == "HelmChart" && chart["spec"]["targetNamespace"] == name && chart["spec"]["createNamespace"] == true
}

/// What `apply` could not finish.
pub struct Applied {
    /// The names of the objects that were left to the manifests folder.
    pub waiting: Vec<String>,
    /// The names of those that the API refused, each with its reason.
    pub rejected: Vec<(String, String)>,
    /// The names of the Secrets that stay as they are although a value could not be read, each with the reason.
    pub unread: Vec<(String, String)>,
    /// The names of the objects that have left the set and were not to be pruned, in order.
    pub kept: Vec<String>,
}

impl Store {
    /// Deletes an object. A Namespace takes its contents with it, and a definition the objects of its kind.
    fn delete(&mut self, key: &str) {
        let Some(gone) = self.objects.remove(key) else { return };
        self.objects.retain(|_, object| match text(&gone["kind"]) {
            "Namespace" => object["metadata"]["namespace"] != gone["metadata"]["name"],
            "CustomResourceDefinition" => !defines(&gone, object),
            _ => true,
        });
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects.values().filter(move |object| object["kind"] == kind)
    }

    /// `server` tells which of RKE2's own charts there are.
    fn has_kind(&self, object: &Value, server: &CustomData) -> bool {
        let group = group(object);
        let cni = server.config(true).and_then(Config::cni).ok().filter(|_| self.has_cni).unwrap_or_default();
        let has_multus = server.config(true).is_ok_and(Config::has_multus);
        let is_packaged = match group {
            "helm.cattle.io" | "k3s.cattle.io" => true,
            "crd.projectcalico.org" => cni == "canal" || cni == "calico",
            "projectcalico.org" | "operator.tigera.io" => cni == "calico",
            "cilium.io" => cni == "cilium",
            // Unlike the primary plugin's, its chart is not `bootstrap`, so its job needs an ordinary node.
            "k8s.cni.cncf.io" if has_multus => self.nodes.values().any(|it| !it.is_server || it.taints.is_empty()),
            "gateway.networking.k8s.io" => server.release.minor >= 37,
            _ => !group.contains('.') || group.ends_with(".k8s.io"),
        };
        is_packaged || self.of_kind("CustomResourceDefinition").any(|definition| defines(definition, object))
    }

    /// Whether pods can get a network. Without kube-proxy, Cilium reaches the API only at an address that it is given.
    pub fn has_network(&self) -> bool {
        let config = self.objects.get("HelmChartConfig.helm.cattle.io/kube-system/rke2-cilium");
        let has_address = config.is_some_and(|it| text(&it["spec"]["valuesContent"]).contains("k8sServiceHost"));
        self.has_cni && (has_address || !self.cilium_lacks_kube_proxy)
    }

    fn has_namespace(&self, name: &str) -> bool {
        NAMESPACES.contains(&name)
            || self.objects.contains_key(&format!("Namespace.//{name}"))
            || self.of_kind("HelmChart").any(|chart| creates_namespace(chart, name))
    }
}

impl World {
    /// Creates or replaces an object, which keeps its UID and status.
    pub fn put(&mut self, id: ClusterId, mut object: Value) -> anyhow::Result<()> {
        let (key, metadata) = (key(&object), &object["metadata"]);
        let fields = [&object["apiVersion"], &object["kind"], &metadata["name"]];
        ensure!(fields.iter().all(|field| !text(field).is_empty()), "{key} lacks its apiVersion, kind or name");
        let (uid, is_interrupted) = (self.guid(), self.faults.interrupt_installs);
        let (store, namespace) = (&mut self.cluster(id).store, text(&metadata["namespace"]));
        ensure!(store.has_namespace(namespace), "{key}: namespaces {namespace:?} not found");
        let old = store.objects.remove(&key).unwrap_or_else(|| json!({ "metadata": { "uid": uid } }));
        object["metadata"]["uid"] = old["metadata"]["uid"].clone();
        if !old["status"].is_null() {
            object["status"] = old["status"].clone();
        }
        store.balancers_are_current &= object["kind"] != "Service" || object == old;
        // Helm leaves an interrupted release as failed, and then goes by the policy (klipper-helm's `entry`).
        if object["kind"] == "HelmChart" {
            let has_failed = is_interrupted && old["kind"].is_null() || old["status"]["failed"] == true;
            object["status"] = json!({ "failed": has_failed && object["spec"]["failurePolicy"] == "abort" });
        }
        store.objects.insert(key, object);
        self.agenda.after(20, Program::Addons(id));
        Ok(())
    }

    /// Applies a set through one server, and deletes what it no longer has and `prune` names. Objects whose kind or
    /// namespace does not exist are left to that server's manifests folder. Beside a rejected one, nothing is deleted.
    pub fn apply(
        &mut self,
        vm: &VmId,
        set: &str,
        digest: &str,
        objects: &[Value],
        prune: &[String],
        sourced: &BTreeMap<String, Sourced>,
    ) -> anyhow::Result<Applied> {
        let (id, server) =
            (self.local_cluster(vm)?.0, self.machines[vm].data.clone().context("there is no node.json")?);
        let mut ordered = objects.to_vec();
        ordered.sort_by_key(|object| !["Namespace", "CustomResourceDefinition"].contains(&text(&object["kind"])));
        let (mut keys, mut deferred, mut rejected) = (BTreeSet::new(), Vec::new(), Vec::new());
        let mut unread = Vec::new();
        for mut object in ordered {
            let labels = &object["metadata"]["labels"];
            ensure!(object["metadata"].is_object(), "an object has no metadata");
            ensure!(labels.is_null() || labels.is_object(), "{}: its labels are not a map", key(&object));
            object["metadata"]["labels"]["rke2-azure/set"] = set.into();
            keys.insert(key(&object));
            let source = sourced.get(&key(&object));
            if let Some(Sourced::Unread { why, is_current }) = source {
                if *is_current { &mut unread } else { &mut rejected }.push((name(&key(&object)), why.clone()));
                continue;
            }
            let namespace = text(&object["metadata"]["namespace"]);
            if !self.cluster(id).store.has_namespace(namespace)
                && (source.is_some() || objects.iter().any(|it| creates_namespace(it, namespace)))
            {
                self.put(id, json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }))?;
            }
            let store = &self.cluster(id).store;
            if !store.has_kind(&object, &server) || !store.has_namespace(namespace) {
                deferred.push(Manifest { object, applied: false });
                continue;
            }
            match admission::check(&object, store.objects.get(&key(&object)))? {
                None => {
                    self.audit_change(vm, "patch", &object);
                    self.put(id, object)?;
                }
                Some(reason) => {
                    ensure!(set == "user", "the Kubernetes API rejected {}: {reason}", name(&key(&object)));
                    rejected.push((name(&key(&object)), reason));
                }
            }
        }
        let prune = if rejected.is_empty() { prune } else { &[] };
        let store = &mut self.cluster(id).store;
        let (_, last) = store.sets.remove(set).unwrap_or_default();
        let is_ours = |object: &Value| object["metadata"]["labels"]["rke2-azure/set"] == set;
        let dropped = last.into_iter().filter(|key| !keys.contains(key) && store.objects.get(key).is_some_and(is_ours));
        let (pruned, left): (Vec<_>, Vec<_>) = dropped.partition(|key| prune.contains(&name(key)));
        pruned.iter().for_each(|key| store.delete(key));
        let mut kept = Vec::from_iter(left.iter().map(|key| name(key)));
        kept.sort();
        keys.extend(left);
        let digest = if kept.is_empty() && deferred.is_empty() && rejected.is_empty() { digest } else { "" };
        store.sets.insert(set.into(), (digest.into(), keys));
        self.agenda.after(20, Program::Addons(id));
        let waiting = deferred.iter().map(|manifest| name(&key(&manifest.object))).collect();
        self.machine(vm).manifests.insert(set.into(), deferred);
        self.deploy_manifests(id);
        Ok(Applied { waiting, rejected, unread, kept })
    }

    /// Each running server creates what it now can of its manifests folder.
    pub fn deploy_manifests(&mut self, id: ClusterId) {
        for vm in self.cluster(id).servers.clone() {
            let Some(server) = self.local_cluster(&vm).ok().and(self.machines[&vm].data.clone()) else { continue };
            let mut folder = std::mem::take(&mut self.machine(&vm).manifests);
            for Manifest { object, applied } in folder.values_mut().flatten().filter(|manifest| !manifest.applied) {
                *applied = self.cluster(id).store.has_kind(object, &server) && self.put(id, object.clone()).is_ok();
            }
            self.machine(&vm).manifests = folder;
        }
    }
}
