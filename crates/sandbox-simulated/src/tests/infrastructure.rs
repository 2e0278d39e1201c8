//! The Azure resources of a cluster named `demo`, and its nodes' custom data.

use std::collections::BTreeMap;

use sandbox_azure::cloud;
use sandbox_nodes::encoding::{sha256, to_base64};
use serde_json::{Value, json};

use super::rig::Rig;

pub const SERVER_URL: &str = "https://10.0.15.200:9345";
pub const SERVER_PASSWORD: &str = "server-password-0123456789";
pub const AGENT_PASSWORD: &str = "agent-password-0123456789";
pub const CONFIG: &str = "/etc/rancher/rke2/config.yaml";
pub const JOIN: &str = "/etc/rancher/rke2/config.yaml.d/20-join.yaml";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";

pub const CONTRIBUTOR: &str = "b24988ac-6180-42a0-ab88-20f7382dd24c";
pub const SECRETS_USER: &str = "4633458b-17de-408a-b874-0445c86b69e6";
pub const SECRETS_OFFICER: &str = "b86a8fe4-44ce-4948-aee5-eccb2c155cd7";
pub const BLOB_CONTRIBUTOR: &str = "ba92f5b4-2d11-453d-a403-e96b0029c9fe";

pub fn group() -> String {
    format!("/subscriptions/{}/resourceGroups/{}", cloud::SUBSCRIPTION_ID, cloud::GROUP)
}

pub fn id(path: &str) -> String {
    format!("{}/providers/Microsoft.{path}", group())
}

pub fn scale_set(role: &str) -> String {
    id(&format!("Compute/virtualMachineScaleSets/demo-{role}"))
}

pub fn vault() -> String {
    id("KeyVault/vaults/demo-vault")
}

pub fn token(user: &str, password: &str) -> String {
    format!("K10{}::{user}:{password}", sha256(CERTIFICATE))
}

fn identity(role: &str) -> String {
    id(&format!("ManagedIdentity/userAssignedIdentities/{role}"))
}

/// What a scale set is made from.
pub struct Model {
    pub role: &'static str,
    pub settings: Value,
    pub files: BTreeMap<&'static str, String>,
    pub has_way_out: bool,
    pub extensions: Vec<Value>,
    pub tags: Value,
}

impl Model {
    pub fn configure(&mut self, line: &str) {
        self.files.entry(CONFIG).or_default().push_str(&format!("{line}\n"));
    }

    fn custom_data(&self) -> String {
        let settings = self.settings.to_string();
        let files = self.files.iter().chain([(&"/etc/rke2-azure/node.json", &settings)]);
        let files = files.map(|(path, text)| json!({ "path": path, "encoding": "b64", "content": to_base64(text) }));
        let document =
            json!({ "write_files": Vec::from_iter(files), "runcmd": ["systemctl enable --now rke2-azure-boot"] });
        to_base64(format!("#cloud-config\n{document}"))
    }
}

impl Rig {
    /// Makes everything but the scale sets.
    pub async fn lay_foundations(&self) {
        let standard = json!({ "name": "Standard" });
        let properties = json!({
            "tenantId": cloud::TENANT_ID, "sku": { "family": "A", "name": "standard" }, "enableRbacAuthorization": true,
        });
        self.create(&vault(), json!({ "properties": properties })).await;
        let authorities = json!({
            "format": 1, "server-ca.crt": CERTIFICATE, "server-ca.key": CERTIFICATE,
            "client-ca.crt": CERTIFICATE, "client-ca.key": CERTIFICATE,
        });
        self.set_secret("authorities", &authorities.to_string()).await;
        self.set_secret("server-token", &token("server", SERVER_PASSWORD)).await;
        self.set_secret("agent-token", &token("node", AGENT_PASSWORD)).await;
        let account = id("Storage/storageAccounts/demostore");
        self.create(&account, json!({ "kind": "StorageV2", "sku": { "name": "Standard_LRS" } })).await;
        self.arm("PUT", &format!("{account}/blobServices/default/containers/snapshots"), json!({ "properties": {} }))
            .await;
        for role in ["server", "agent"] {
            self.create(&identity(role), json!({})).await;
        }
        self.grant("server", SECRETS_OFFICER, &vault()).await;
        self.grant("server", BLOB_CONTRIBUTOR, &account).await;
        self.grant("agent", SECRETS_USER, &format!("{}/secrets/agent-token", vault())).await;
        self.create(&id("Network/networkSecurityGroups/demo"), json!({ "properties": {} })).await;

        let (api, public) = (id("Network/loadBalancers/demo-api"), id("Network/loadBalancers/demo"));
        let rule = |port: u16| {
            json!({ "name": format!("port-{port}"), "properties": {
                "protocol": "Tcp", "frontendPort": port, "backendPort": port, "probe": { "id": format!("{api}/probes/api") },
                "frontendIPConfiguration": { "id": format!("{api}/frontendIPConfigurations/api") },
                "backendAddressPool": { "id": format!("{api}/backendAddressPools/servers") },
            } })
        };
        let properties = json!({
            "frontendIPConfigurations": [{ "name": "api", "properties": {
                "subnet": { "id": cloud::SUBNET_ID }, "privateIPAllocationMethod": "Static", "privateIPAddress": "10.0.15.200",
            } }],
            "backendAddressPools": [{ "name": "servers" }],
            "probes": [{ "name": "api", "properties": { "protocol": "Tcp", "port": 6443 } }],
            "loadBalancingRules": [rule(6443), rule(9345)],
        });
        self.create(&api, json!({ "sku": standard, "properties": properties })).await;
        let address = id("Network/publicIPAddresses/demo-outbound");
        self.create(&address, json!({ "sku": standard, "properties": { "publicIPAllocationMethod": "Static" } })).await;
        let properties = json!({
            "frontendIPConfigurations": [{ "name": "outbound", "properties": { "publicIPAddress": { "id": address } } }],
            "backendAddressPools": [{ "name": "demo-outbound" }],
            "outboundRules": [{ "name": "outbound", "properties": {
                "protocol": "All", "frontendIPConfigurations": [{ "id": format!("{public}/frontendIPConfigurations/outbound") }],
                "backendAddressPool": { "id": format!("{public}/backendAddressPools/demo-outbound") },
            } }],
        });
        self.create(&public, json!({ "sku": standard, "properties": properties })).await;
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        self.arm("PUT", &format!("{}/secrets/{name}", vault()), json!({ "properties": { "value": value } })).await;
    }

    /// Returns the assignment's id.
    pub async fn grant(&self, role: &str, definition: &str, scope: &str) -> String {
        let name = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, format!("{role}{definition}{scope}").as_bytes());
        let id = format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{name}");
        let definitions =
            format!("/subscriptions/{}/providers/Microsoft.Authorization/roleDefinitions", cloud::SUBSCRIPTION_ID);
        let properties = json!({
            "roleDefinitionId": format!("{definitions}/{definition}"), "principalType": "ServicePrincipal",
            "principalId": self.resource(&identity(role))["properties"]["principalId"],
        });
        self.arm("PUT", &id, json!({ "properties": properties })).await;
        id
    }

    pub async fn close_port(&self, port: u16) {
        let rule = json!({ "name": "closed", "properties": {
            "priority": 100, "access": "Deny", "direction": "Inbound", "protocol": "Tcp", "sourceAddressPrefix": "*",
            "sourcePortRange": "*", "destinationAddressPrefix": "*", "destinationPortRange": port.to_string(),
        } });
        self.create(&id("Network/networkSecurityGroups/demo"), json!({ "properties": { "securityRules": [rule] } }))
            .await;
    }

    /// A model that works, with RKE2's own cloud controller.
    pub fn model(&self, role: &'static str) -> Model {
        let client_id = &self.resource(&identity(role))["properties"]["clientId"];
        let mut settings = json!({
            "format": 1, "role": role, "cluster": "demo", "incarnation": "0a", "rke2_version": "v1.35.7+rke2r1",
            "server_url": SERVER_URL, "api_url": "https://10.0.15.200:6443", "identity_client_id": client_id,
            "vault": { "url": format!("https://demo-vault.{}", cloud::VAULT_SUFFIX), "audience": cloud::VAULT_AUDIENCE },
            "secrets": { "agent_token": "agent-token" }, "labels": { "tier": "web" }, "taints": [],
        });
        let mut config = "token-file: /etc/rancher/rke2/token\nnode-label: [rke2-azure/revision=one]\n".to_owned();
        if role == "server" {
            config += "agent-token-file: /etc/rancher/rke2/agent-token\n";
            settings["secrets"] = json!({
                "agent_token": "agent-token", "server_token": "server-token", "authorities": "authorities",
                "kubeconfig": "kubeconfig",
            });
            let container = format!("https://demostore.blob.{}/snapshots", cloud::STORAGE_SUFFIX);
            settings["snapshots"] =
                json!({ "container_url": container, "audience": cloud::STORAGE_AUDIENCE, "retention": 2 });
        }
        let azure = json!({
            "resourceManagerEndpoint": format!("https://{}", cloud::ARM_HOST), "subscriptionId": cloud::SUBSCRIPTION_ID,
            "resourceGroup": cloud::GROUP, "location": cloud::LOCATION, "securityGroupName": "demo",
            "disableOutboundSNAT": true, "useManagedIdentityExtension": true, "userAssignedIdentityID": client_id,
        });
        let files = [
            ("/var/lib/rke2-azure/boot.sh", String::new()),
            (CONFIG, config),
            (JOIN, format!("server: {SERVER_URL}")),
            ("/etc/rke2-azure/registration.yaml", "node-label+: [tier=web]".into()),
            ("/etc/kubernetes/azure.json", azure.to_string()),
        ];
        Model { role, settings, files: files.into(), has_way_out: true, extensions: Vec::new(), tags: Value::Null }
    }

    /// Creates a scale set, or changes its model and raises its capacity.
    pub async fn launch(&self, model: &Model, capacity: usize) {
        let pool = |path: &str| json!({ "id": id(&format!("Network/loadBalancers/{path}")) });
        let pools = [
            (model.role == "server").then(|| pool("demo-api/backendAddressPools/servers")),
            model.has_way_out.then(|| pool("demo/backendAddressPools/demo-outbound")),
        ];
        let address = json!({
            "primary": true, "subnet": { "id": cloud::SUBNET_ID },
            "loadBalancerBackendAddressPools": Vec::from_iter(pools.into_iter().flatten()),
        });
        let profile = json!({
            "osProfile": {
                "computerNamePrefix": format!("demo-{}", model.role), "adminUsername": "rke2", "customData": model.custom_data(),
                "linuxConfiguration": {
                    "disablePasswordAuthentication": true,
                    "ssh": { "publicKeys": [{ "path": "/home/rke2/.ssh/authorized_keys", "keyData": SSH_KEY }] },
                },
            },
            "extensionProfile": { "extensions": model.extensions },
            "storageProfile": {
                "imageReference": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" },
                "osDisk": { "createOption": "FromImage", "managedDisk": { "storageAccountType": "Premium_LRS" } },
            },
            "networkProfile": { "networkInterfaceConfigurations": [{ "name": "nic", "properties": {
                "primary": true, "networkSecurityGroup": { "id": id("Network/networkSecurityGroups/demo") },
                "ipConfigurations": [{ "name": "ip", "properties": address }],
            } }] },
        });
        let body = json!({
            "sku": { "name": "Standard_D4s_v5", "capacity": capacity },
            "tags": model.tags,
            "identity": { "type": "UserAssigned", "userAssignedIdentities": { identity(model.role): {} } },
            "properties": {
                "upgradePolicy": { "mode": "Manual" }, "overprovision": false, "singlePlacementGroup": false,
                "virtualMachineProfile": profile,
            },
        });
        self.create(&scale_set(model.role), body).await;
    }

    pub async fn create(&self, id: &str, mut body: Value) {
        body["location"] = cloud::LOCATION.into();
        self.arm("PUT", id, body).await;
    }
}
