//! The JSON files on a node: `boot.sh`'s settings, and the cloud controller's.

use serde_json::{Map, Value, json};

use super::NodeSpec;
use super::protocol::StoreUrls;
use crate::spec::{HostName, NoProxyEntry, OutboundType, Registry, WebUrl};

impl NodeSpec<'_> {
    /// `node.json`, as `docs/development/node-protocol.md` gives it.
    pub(super) fn node_json(&self) -> Value {
        let settings = self.settings;
        let mut names = json!({ "agent_token": self.credentials.agent_token() });
        if self.server.is_some() {
            names["server_token"] = self.credentials.server_token().into();
            names["authorities"] = self.credentials.authorities().into();
            names["kubeconfig"] = crate::stored::KUBECONFIG_NAME.into();
        }
        let api_name = self.server.as_ref().and_then(|server| server.access.name.as_ref());
        let bare = Registry::default();
        let shared = settings.shared_registries.iter().map(|host| (host, &bare));
        let registries = settings.registries.iter().chain(shared).map(|(host, registry)| {
            let password_url = registry.password_secret_id.as_ref().map(|id| id.url(&self.cloud.vault_suffix));
            let entry =
                json!({ "endpoints": registry.endpoints, "username": registry.username, "password_url": password_url });
            (host.to_string(), entry)
        });
        let mut document = json!({
            "format": 1,
            "role": self.role,
            "cluster": self.cluster_name,
            "incarnation": self.credentials.incarnation,
            "rke2_version": self.version,
            "server_url": self.server_url,
            "api_url": api_name.map_or_else(|| self.api_url.to_owned(), HostName::api_url),
            "identity_client_id": self.identity_client_id,
            "vault": { "url": self.vault_url.trim_end_matches('/'), "audience": self.cloud.vault_audience },
            "secrets": names,
            "snapshots": self.server.as_ref().map(|server| json!({
                "container_url": server.snapshot_container_url,
                "audience": self.cloud.storage_audience(server.snapshot_container_url),
                "retention": server.etcd.snapshot_retention,
                "replica": server.replica.as_ref().map(|StoreUrls { vault_url, container_url, audience }| json!({
                    "vault_url": vault_url,
                    "container_url": container_url,
                    "audience": audience,
                    "report": crate::stored::REPLICA_REPORT_NAME,
                })),
            })),
            "cni": settings.cni,
            "multus": settings.multus,
            "cis_profile": settings.cis_profile,
            "selinux": settings.selinux,
            "airgap": settings.airgap.as_ref().map(|airgap| json!({
                "artifact_url": airgap.artifact_url,
                "checksums": airgap.checksums,
                "system_default_registry": airgap.system_default_registry,
            })),
            "proxy": settings.http_proxy_config.as_ref().map(|proxy| json!({
                "http_proxy": proxy.http_proxy.as_ref().map(WebUrl::as_proxy),
                "https_proxy": proxy.https_proxy.as_ref().map(WebUrl::as_proxy),
                "no_proxy": Vec::from_iter(proxy.no_proxy.iter().map(NoProxyEntry::portable)),
            })),
            "registries": Map::from_iter(registries),
            "labels": self.machine.node_labels,
            "taints": self.machine.taints(self.role),
        });
        for (name, part) in [("acr", self.acr_json()), ("audit", self.audit_json())] {
            part.into_iter().for_each(|part| document[name] = part);
        }
        document
    }

    /// `azure.json`, which the cloud controller, the disk driver and the autoscaler read.
    pub(super) fn azure_json(&self) -> Value {
        let network = self.subnet_id.network();
        let mut config = json!({
            "cloud": self.cloud.name,
            "tenantId": self.tenant_id,
            "subscriptionId": self.subscription_id,
            "resourceGroup": self.resource_group,
            "location": self.location,
            "vmType": "vmss",
            "vnetName": network.name(),
            "vnetResourceGroup": network.group(),
            "subnetName": self.subnet_id.name(),
            "securityGroupName": format!("{}-agent", self.cluster_name),
            "securityGroupResourceGroup": self.resource_group,
            "loadBalancerName": self.cluster_name,
            "loadBalancerSku": "standard",
            // One frontend allows one source of outbound ports, and our outbound rule is that source.
            "disableOutboundSNAT": self.outbound_type == OutboundType::LoadBalancer,
            "excludeMasterFromStandardLB": true,
            "useManagedIdentityExtension": true,
            "userAssignedIdentityID": self.identity_client_id,
            "useInstanceMetadata": true,
        });
        if self.cloud.environment.is_none() {
            // The controller asks this endpoint to describe the cloud that `cloud` names.
            config["resourceManagerEndpoint"] = self.cloud.arm_url.as_str().into();
            // The autoscaler takes such a cloud only under Azure Stack's name, but must not use Azure Stack's old APIs.
            config["disableAzureStackCloud"] = true.into();
        }
        config
    }
}
