//! The Azure add-ons, as the objects that a server applies. `docs/guides/add-ons.md` lists their versions.
//!
//! Controllers run on servers and on the host's network, where they can use the servers' identity. What runs on
//! agents asks only the metadata service.

mod autoscaler;
mod cloud_controller;
mod disk_csi;
mod disk_csi_node;
mod metadata_policy;
mod pins;
pub(super) mod security_responder;
#[cfg(test)]
mod tests;
mod workload_identity;

use azure::Cloud;
use serde_json::{Value, json};

use super::sign_in;
use crate::spec::Cni;
use pins::Chart;
pub use workload_identity::Webhook;

const NAMESPACE: &str = "kube-system";
const CLOUD_CONFIG: &str = "/etc/kubernetes/azure.json";

/// The ConfigMap of the user's roots. The server that applies it adds its system's, since Helm trusts nothing else.
const ROOTS: &str = "rke2-azure-roots";
const ROOTS_FOLDER: &str = "/etc/rke2-azure-roots";

/// What the add-ons need to know of a cluster.
#[derive(Clone, Debug, Default)]
pub struct Addons<'a> {
    pub cluster_name: &'a str,
    /// 35 for Kubernetes 1.35.
    pub kubernetes_minor: u32,
    /// `None` for the three that the controllers know by name.
    pub custom_cloud: Option<&'a Cloud>,
    pub cni: Cni,
    pub selinux: bool,
    pub pod_cidr: String,
    pub service_cidr: String,
    pub cloud_controller: bool,
    pub disk_csi: bool,
    pub cluster_autoscaler: bool,
    pub security_responder: bool,
    pub workload_identity: Option<Webhook<'a>>,
    /// The object ids of the Entra groups that may do everything.
    pub admin_groups: Vec<String>,
    pub subscription_id: &'a str,
    pub resource_group: &'a str,
    /// The client id of the servers' identity.
    pub identity_client_id: &'a str,
    pub airgap_artifact_url: Option<&'a str>,
    /// Takes the place of each image's own registry.
    pub registry: Option<&'a str>,
    pub trusted_ca_pem: Option<&'a str>,
    pub proxy: Option<Proxy>,
}

/// The user's `http_proxy_config`. Chart jobs inherit it from RKE2; controllers have to be told.
#[derive(Clone, Debug, Default)]
pub struct Proxy {
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Vec<String>,
}

impl Addons<'_> {
    /// The `addons` set of the `apply` verb.
    pub fn objects(&self) -> Vec<Value> {
        let roots = self.trusted_ca_pem.map(|pem| {
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": { "name": ROOTS, "namespace": NAMESPACE },
                "data": { "trusted.pem": pem },
            })
        });
        let chosen = [
            self.cloud_controller.then(|| cloud_controller::objects(self)),
            self.disk_csi.then(|| disk_csi::objects(self)),
            self.cluster_autoscaler.then(|| autoscaler::objects(self)),
            self.workload_identity.as_ref().map(|webhook| workload_identity::objects(self, webhook)),
            (!self.admin_groups.is_empty()).then(|| vec![sign_in::admins_binding(&self.admin_groups)]),
            Some(metadata_policy::objects(self.cni)),
            (self.kubernetes_minor >= security_responder::SINCE && !self.security_responder)
                .then(|| vec![security_responder::silence()]),
        ];
        roots.into_iter().chain(chosen.into_iter().flatten().flatten()).collect()
    }

    /// A bootstrap chart, whose job runs on a server before any agent, CNI or cloud controller exists.
    fn helm_chart(&self, chart: &Chart, values: &Value) -> Value {
        let folder = match self.airgap_artifact_url {
            Some(url) => format!("{}/charts", url.trim_end_matches('/')),
            None => chart.folder.to_owned(),
        };
        let mut spec = json!({
            "chart": format!("{folder}/{}", chart.file()),
            "targetNamespace": NAMESPACE,
            "bootstrap": true,
            // Under `abort`, a job that was interrupted would wait for a person, and no node would turn Ready.
            "failurePolicy": "reinstall",
            "valuesContent": values.to_string(),
        });
        if self.trusted_ca_pem.is_some() {
            spec["repoCAConfigMap"] = json!({ "name": ROOTS });
        }
        json!({
            "apiVersion": "helm.cattle.io/v1",
            "kind": "HelmChart",
            "metadata": { "name": chart.name, "namespace": NAMESPACE },
            "spec": spec,
        })
    }

    fn registry_or(&self, upstream: &'static str) -> &str {
        self.registry.unwrap_or(upstream)
    }

    /// The metadata service and the `kubernetes` Service are always reached directly.
    fn proxy_variables(&self) -> Vec<(&'static str, String)> {
        let Some(proxy) = &self.proxy else { return Vec::new() };
        let ours = ["localhost", "127.0.0.1", "169.254.169.254", &self.service_cidr, &self.pod_cidr];
        let direct: Vec<&str> = ours.into_iter().chain(proxy.no_proxy.iter().map(String::as_str)).collect();
        let proxies = [("HTTP_PROXY", &proxy.http_proxy), ("HTTPS_PROXY", &proxy.https_proxy)];
        let given = proxies.into_iter().filter_map(|(name, url)| Some((name, url.clone()?)));
        given.chain([("NO_PROXY", direct.join(","))]).collect()
    }

    /// What a controller's container needs in order to read `azure.json` and reach Azure.
    fn access(&self) -> Access {
        let mut access = Access {
            variables: self.proxy_variables(),
            volumes: vec![json!({ "name": "cloud-config", "hostPath": { "path": CLOUD_CONFIG, "type": "File" } })],
            mounts: vec![json!({ "name": "cloud-config", "mountPath": CLOUD_CONFIG, "readOnly": true })],
        };
        if self.trusted_ca_pem.is_some() {
            access.variables.push(("SSL_CERT_DIR", ROOTS_FOLDER.to_owned()));
            access.volumes.push(json!({ "name": "roots", "configMap": { "name": ROOTS } }));
            access.mounts.push(json!({ "name": "roots", "mountPath": ROOTS_FOLDER, "readOnly": true }));
        }
        access
    }
}

struct Access {
    variables: Vec<(&'static str, String)>,
    volumes: Vec<Value>,
    mounts: Vec<Value>,
}

impl Access {
    /// As a container's `env`.
    fn environment(&self) -> Vec<Value> {
        self.variables.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
    }
}

/// RKE2 gives this label the value `true`, where the charts expect it empty.
fn on_servers() -> Value {
    json!({ "node-role.kubernetes.io/control-plane": "true" })
}

/// Every taint that a server may be given or starts with, but not a cordon's, so that a drain moves the pod.
fn server_tolerations() -> Value {
    json!([
        { "key": "CriticalAddonsOnly", "operator": "Exists" },
        { "key": "node-role.kubernetes.io/control-plane", "operator": "Exists" },
        { "key": "node-role.kubernetes.io/etcd", "operator": "Exists" },
        { "key": "node.cloudprovider.kubernetes.io/uninitialized", "operator": "Exists" },
        { "key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoSchedule" },
    ])
}
