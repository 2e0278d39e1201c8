//! The built-in roles, with those of their permissions that bear on what the sandbox serves.

use std::sync::LazyLock;

use serde_json::{Value, json};

/// A role's name, GUID, actions and data actions. Actions leave out `Microsoft.`, and `!` marks an exception.
type Role = (&'static str, &'static str, &'static str, &'static str);

/// What nearly every role for one service may read beside it.
const COMMON: &str = "Authorization/*/read Resources/subscriptions/resourceGroups/read";
const CONTAINERS: &str = "Storage/storageAccounts/blobServices/containers";
const READ_VAULTS: &str =
    "COMMON KeyVault/deletedVaults/read KeyVault/locations/*/read KeyVault/vaults/read KeyVault/vaults/*/read";

const ROLES: &[Role] = &[
    ("Owner", "8e3af657-a8ff-443c-a75c-2fe8c4bcb635", "*", ""),
    ("Contributor", "b24988ac-6180-42a0-ab88-20f7382dd24c", "* !Authorization/*/Delete !Authorization/*/Write", ""),
    ("Reader", "acdd72a7-3385-48ef-bd42-f606fba81ae7", "*/read", ""),
    ("User Access Administrator", "18d7d88d-d35e-4fb5-a5c3-7773c20a72d9", "*/read Authorization/*", ""),
    (
        "Role Based Access Control Administrator",
        "f58310d9-a9f6-439a-9e8d-f62e7b41a168",
        "*/read Authorization/roleAssignments/write Authorization/roleAssignments/delete",
        "",
    ),
    ("Network Contributor", "4d97b98b-1d4f-4787-a291-c67834d212e7", "COMMON Network/*", ""),
    (
        "Private DNS Zone Contributor",
        "b12aa53e-6015-4669-85d0-8515ebb3ae7f",
        "COMMON Network/privateDnsZones/* Network/virtualNetworks/read Network/virtualNetworks/join/action",
        "",
    ),
    (
        "Virtual Machine Contributor",
        "9980e02c-c2be-4d73-94e8-173b1dc7cf3c",
        "COMMON Compute/availabilitySets/* Compute/locations/* Compute/virtualMachines/* \
         Compute/virtualMachineScaleSets/* Compute/disks/write Compute/disks/read Compute/disks/delete \
         Network/loadBalancers/backendAddressPools/join/action Network/loadBalancers/inboundNatPools/join/action \
         Network/loadBalancers/inboundNatRules/join/action Network/loadBalancers/probes/join/action \
         Network/loadBalancers/read Network/locations/* Network/networkInterfaces/* \
         Network/networkSecurityGroups/join/action Network/networkSecurityGroups/read \
         Network/publicIPAddresses/join/action Network/publicIPAddresses/read Network/virtualNetworks/read \
         Network/virtualNetworks/subnets/join/action Storage/storageAccounts/listKeys/action \
         Storage/storageAccounts/read",
        "",
    ),
    (
        "Disk Snapshot Contributor",
        "7efff54f-a5b4-42b5-a1c5-5411624893ce",
        "COMMON Compute/snapshots/delete Compute/snapshots/write Compute/snapshots/read \
         Compute/snapshots/beginGetAccess/action Compute/snapshots/endGetAccess/action \
         Compute/disks/beginGetAccess/action Storage/storageAccounts/listkeys/action Storage/storageAccounts/write \
         Storage/storageAccounts/read Storage/storageAccounts/delete",
        "",
    ),
    (
        "Managed Identity Operator",
        "f1a07417-d97a-45cb-824c-7a7467783830",
        "COMMON ManagedIdentity/userAssignedIdentities/read ManagedIdentity/userAssignedIdentities/assign/action",
        "",
    ),
    (
        "Managed Identity Contributor",
        "e40ec5ca-96e0-45a2-b4ff-59039f2c2b59",
        "COMMON ManagedIdentity/userAssignedIdentities/read ManagedIdentity/userAssignedIdentities/write \
         ManagedIdentity/userAssignedIdentities/delete \
         ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials/*",
        "",
    ),
    ("AcrPull", "7f951dda-4ed3-4680-a7ca-43fe172d538d", "ContainerRegistry/registries/pull/read", ""),
    (
        "Container Registry Repository Reader",
        "b93aa761-3e63-49ed-ac28-beffa264f7ac",
        "",
        "ContainerRegistry/registries/repositories/metadata/read ContainerRegistry/registries/repositories/content/read",
    ),
    (
        "Key Vault Contributor",
        "f25e0fa2-a7c8-4377-a976-54943a77a395",
        "COMMON KeyVault/* !KeyVault/locations/deletedVaults/purge/action",
        "",
    ),
    ("Key Vault Administrator", "00482a5a-887f-4fb3-b363-3b7fe8e74483", READ_VAULTS, "KeyVault/vaults/*"),
    (
        "Key Vault Reader",
        "21090545-7ca7-4776-b22c-e363652d74d2",
        READ_VAULTS,
        "KeyVault/vaults/*/read KeyVault/vaults/secrets/readMetadata/action",
    ),
    ("Key Vault Secrets Officer", "b86a8fe4-44ce-4948-aee5-eccb2c155cd7", READ_VAULTS, "KeyVault/vaults/secrets/*"),
    (
        "Key Vault Secrets User",
        "4633458b-17de-408a-b874-0445c86b69e6",
        "",
        "KeyVault/vaults/secrets/getSecret/action KeyVault/vaults/secrets/readMetadata/action",
    ),
    ("Storage Account Contributor", "17d1049b-9a84-46fb-8f53-869881c3d3ab", "COMMON Storage/storageAccounts/*", ""),
    ("Storage Blob Data Owner", "b7e6dc6d-f1e8-4753-8033-0f276bb0955b", "CONTAINERS/*", "CONTAINERS/blobs/*"),
    (
        "Storage Blob Data Contributor",
        "ba92f5b4-2d11-453d-a403-e96b0029c9fe",
        "CONTAINERS/read CONTAINERS/write CONTAINERS/delete",
        "CONTAINERS/blobs/read CONTAINERS/blobs/write CONTAINERS/blobs/delete CONTAINERS/blobs/add/action",
    ),
    ("Storage Blob Data Reader", "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1", "CONTAINERS/read", "CONTAINERS/blobs/read"),
];

/// Each role as a GET returns it, less its id, which depends on where it is asked for.
pub static DEFINITIONS: LazyLock<Vec<Value>> = LazyLock::new(|| ROLES.iter().map(definition).collect());

fn definition((name, guid, actions, data_actions): &Role) -> Value {
    let patterns = |list: &str, excepted: bool| -> Value {
        let list = list.replace("COMMON", COMMON).replace("CONTAINERS", CONTAINERS);
        let chosen = list.split_whitespace().filter(|word| word.starts_with('!') == excepted);
        let bare = chosen.map(|word| word.trim_start_matches('!'));
        bare.map(|word| if word.starts_with('*') { word.into() } else { format!("Microsoft.{word}") }).collect()
    };
    json!({
        "name": guid,
        "type": "Microsoft.Authorization/roleDefinitions",
        "properties": {
            "roleName": name,
            "type": "BuiltInRole",
            "assignableScopes": ["/"],
            "permissions": [{
                "actions": patterns(actions, false),
                "notActions": patterns(actions, true),
                "dataActions": patterns(data_actions, false),
                "notDataActions": patterns(data_actions, true),
            }],
        },
    })
}
