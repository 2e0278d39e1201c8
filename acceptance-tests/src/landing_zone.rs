//! Builds what other teams own in a subscription, for scenarios and for stories.

use serde_json::{Value, json};

use crate::{Workspace, repository};

/// The owner of the sandbox's subscription.
pub trait Owner {
    fn subscription_id(&self) -> String;
    fn arm(&self, method: &str, path: &str, body: &Value) -> Value;
    fn fault(&self, fault: &str);
}

impl Owner for Workspace<'_> {
    fn subscription_id(&self) -> String {
        self.env("ARM_SUBSCRIPTION_ID")
    }

    fn arm(&self, method: &str, path: &str, body: &Value) -> Value {
        self.arm(method, path, body)
    }

    fn fault(&self, fault: &str) {
        self.fault(fault);
    }
}

pub const LOCATION: &str = "usgovvirginia";

pub fn subscription(azure: &impl Owner) -> String {
    format!("/subscriptions/{}", azure.subscription_id())
}

/// Makes a resource group with a network of one subnet, and returns the subnet's id.
pub fn network(azure: &impl Owner, group: &str, location: &str, subnet: Value) -> String {
    let group = format!("{}/resourceGroups/{group}", subscription(azure));
    azure.arm("PUT", &group, &json!({ "location": location }));
    let network = format!("{group}/providers/Microsoft.Network/virtualNetworks/spoke");
    let properties = json!({
        "addressSpace": { "addressPrefixes": ["10.0.0.0/8"] },
        "subnets": [{ "name": "nodes", "properties": subnet }],
    });
    azure.arm("PUT", &network, &json!({ "location": location, "properties": properties }));
    format!("{network}/subnets/nodes")
}

/// Assigns the role of this name, as the subscription's owner.
pub fn assign(azure: &impl Owner, role: &str, principal: &str, scope: &str) {
    const ROLES: &str = "providers/Microsoft.Authorization";
    let roles = azure.arm("GET", &format!("{}/{ROLES}/roleDefinitions", subscription(azure)), &Value::Null);
    let found = roles["value"].as_array().unwrap().iter().find(|it| it["properties"]["roleName"] == role).expect(role);
    let properties = json!({ "roleDefinitionId": found["id"], "principalId": principal });
    let id = format!("{scope}/{ROLES}/roleAssignments/{}", guid());
    azure.arm("PUT", &id, &json!({ "properties": properties }));
}

/// Writes a new version of a secret. Returns the secret's URL, and that version's.
pub fn write_secret(azure: &impl Owner, vault: &str, name: &str, value: &str) -> (String, String) {
    let written = azure.arm("PUT", &format!("{vault}/secrets/{name}"), &json!({ "properties": { "value": value } }));
    ["secretUri", "secretUriWithVersion"].map(|key| written["properties"][key].as_str().unwrap().to_owned()).into()
}

/// Makes a container registry, with permissions by repository if it `is_abac`, and returns its id.
pub fn container_registry(azure: &impl Owner, group: &str, name: &str, is_abac: bool) -> String {
    let id = format!("{group}/providers/Microsoft.ContainerRegistry/registries/{name}");
    let mode = if is_abac { "AbacRepositoryPermissions" } else { "LegacyRegistryPermissions" };
    let properties = json!({ "roleAssignmentMode": mode });
    azure.arm("PUT", &id, &json!({ "location": LOCATION, "sku": { "name": "Basic" }, "properties": properties }));
    id
}

fn guid() -> String {
    format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48))
}

/// Leaves the caller exactly the three roles of `docs/guides/security.md`, on the scopes that it names.
pub fn confine_caller(azure: &impl Owner, own_group: &str, network_group: &str) {
    let read = |name| std::fs::read_to_string(repository().join(format!("examples/government/roles/{name}.json")));
    azure.fault(&format!("client-role {}", read("subscription-reader").unwrap()));
    for (file, scope) in [("deployer", own_group), ("network-user", network_group)] {
        let text = read(file).unwrap().replace("SUBSCRIPTION_ID", &azure.subscription_id());
        let role: Value = serde_json::from_str(&text).unwrap();
        let properties = json!({
            "roleName": role["Name"],
            "assignableScopes": role["AssignableScopes"],
            "permissions": [{ "actions": role["Actions"] }],
        });
        let id = format!("{}/providers/Microsoft.Authorization/roleDefinitions/{}", subscription(azure), guid());
        azure.arm("PUT", &id, &json!({ "properties": properties }));
        assign(azure, role["Name"].as_str().unwrap(), CALLER, scope);
    }
}

/// The object id of the sandbox's client.
pub const CALLER: &str = "7e57ab1e-0000-4000-8000-000000000004";

pub fn group_of(id: &str) -> &str {
    id.split("/providers/").next().unwrap()
}
