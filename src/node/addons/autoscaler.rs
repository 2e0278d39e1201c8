//! The cluster autoscaler. It finds pools by the tags `cluster-autoscaler-enabled` and `cluster-autoscaler-name`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Addons, CLOUD_CONFIG, on_servers, pins, server_tolerations};

pub fn objects(addons: &Addons) -> Vec<Value> {
    let access = addons.access();
    let values = json!({
        "fullnameOverride": "cluster-autoscaler",
        "cloudProvider": "azure",
        "autoDiscovery": { "clusterName": addons.cluster_name },
        "azureSubscriptionID": addons.subscription_id,
        "azureResourceGroup": addons.resource_group,
        "azureUseManagedIdentityExtension": true,
        "azureUserAssignedIdentityID": addons.identity_client_id,
        "image": {
            "repository": format!("{}/autoscaling/cluster-autoscaler", addons.registry_or("registry.k8s.io")),
            "tag": pins::tags(addons.kubernetes_minor).autoscaler,
        },
        // The file names the cloud, which no value of the chart does.
        "extraArgs": { "cloud-config": CLOUD_CONFIG, "v": 2 },
        "extraEnv": BTreeMap::from_iter(access.variables),
        "extraVolumes": access.volumes,
        "extraVolumeMounts": access.mounts,
        "hostNetwork": true,
        // Cluster DNS may be waiting for the very node that it is about to add.
        "dnsPolicy": "Default",
        // Two cannot share a server's port.
        "updateStrategy": { "type": "Recreate" },
        "nodeSelector": on_servers(),
        "tolerations": server_tolerations(),
    });
    vec![addons.helm_chart(&pins::AUTOSCALER, &values)]
}
