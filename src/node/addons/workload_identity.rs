//! Azure's workload identity webhook. It gives a pod with the label `azure.workload.identity/use` a token for Microsoft
//! Entra ID, and the variables by which Azure's libraries find it. It calls only the Kubernetes API.

use azure::Cloud;
use serde_json::{Value, json};

use super::{Addons, NAMESPACE, on_servers, pins, server_tolerations};

const PORT: u16 = 9443;
const ENDPOINTS_FOLDER: &str = "/etc/rke2-azure-cloud";

/// Where the pods' identities are.
#[derive(Clone, Debug)]
pub struct Webhook<'a> {
    pub tenant_id: &'a str,
    /// Such as `AzurePublicCloud`.
    pub cloud_name: &'a str,
    pub cis_profile: bool,
}

pub fn objects(addons: &Addons, webhook: &Webhook) -> Vec<Value> {
    let apart = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": its_pods() });
    let mut values = json!({
        "azureTenantID": webhook.tenant_id,
        "azureEnvironment": webhook.cloud_name,
        "image": {
            "repository": format!("{}/oss/azure/workload-identity/webhook", addons.registry_or("mcr.microsoft.com")),
        },
        // No labelled pod can start without it, so it must not depend on any pool, nor on one server.
        "nodeSelector": on_servers(),
        "tolerations": server_tolerations(),
        "affinity": { "podAntiAffinity": {
            "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "podAffinityTerm": apart }],
        }},
    });
    if let Some(cloud) = addons.custom_cloud {
        describe(cloud, &mut values);
    }
    let chart = addons.helm_chart(&pins::WORKLOAD_IDENTITY, &values);
    webhook.cis_profile.then(network_policy).into_iter().chain([chart]).collect()
}

fn its_pods() -> Value {
    json!({ "matchLabels": { "azure-workload-identity.io/system": "true" } })
}

/// Under Azure Stack's name, the webhook reads a cloud's login from a file. That comes from the pod's own annotation,
/// so that no object's name depends on the cloud.
fn describe(cloud: &Cloud, values: &mut Value) {
    let endpoints = json!({ "name": "AzureStackCloud", "activeDirectoryEndpoint": format!("{}/", cloud.login_url) });
    let file = json!({ "path": "cloud.json", "fieldRef": { "fieldPath": "metadata.annotations['rke2-azure/cloud']" } });
    values["azureEnvironment"] = endpoints["name"].clone();
    values["podAnnotations"] = json!({ "rke2-azure/cloud": endpoints.to_string() });
    values["extraEnv"] =
        json!([{ "name": "AZURE_ENVIRONMENT_FILEPATH", "value": format!("{ENDPOINTS_FOLDER}/cloud.json") }]);
    values["extraVolumes"] = json!([{ "name": "endpoints", "downwardAPI": { "items": [file] } }]);
    values["extraVolumeMounts"] = json!([{ "name": "endpoints", "mountPath": ENDPOINTS_FOLDER, "readOnly": true }]);
}

/// RKE2's CIS profile closes the namespace to all but its own pods, and so to the API servers of other nodes.
fn network_policy() -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": { "name": "rke2-azure-workload-identity", "namespace": NAMESPACE },
        "spec": {
            "podSelector": its_pods(),
            "policyTypes": ["Ingress"],
            "ingress": [{ "ports": [{ "protocol": "TCP", "port": PORT }] }],
        },
    })
}
