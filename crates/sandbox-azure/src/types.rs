//! The names of the resource types that code below their own provider must recognise.

pub const ROLE_DEFINITION: &str = "Microsoft.Authorization/roleDefinitions";
pub const RESOURCE_GROUP: &str = "Microsoft.Resources/resourceGroups";
pub const ROLE_ASSIGNMENT: &str = "Microsoft.Authorization/roleAssignments";
pub const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
pub const INSTANCE: &str = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";
pub const PUBLIC_ADDRESS: &str = "Microsoft.Network/publicIPAddresses";
pub const PRIVATE_ENDPOINT: &str = "Microsoft.Network/privateEndpoints";
pub const VAULT: &str = "Microsoft.KeyVault/vaults";
pub const SECRET: &str = "Microsoft.KeyVault/vaults/secrets";
pub const STORAGE_ACCOUNT: &str = "Microsoft.Storage/storageAccounts";
pub const IDENTITY: &str = "Microsoft.ManagedIdentity/userAssignedIdentities";
pub const FEDERATED_CREDENTIAL: &str = "Microsoft.ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials";
pub const REGISTRY: &str = "Microsoft.ContainerRegistry/registries";
