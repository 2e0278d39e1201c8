//! The names of the sandbox's cloud. Every host is under `.test`, which never resolves on the internet.

use std::net::Ipv4Addr;

/// The cloud's name in its metadata and in IMDS's `azEnvironment`.
pub const NAME: &str = "AzureUSGovernmentSandbox";
/// Azure Resource Manager, which also serves the cloud's metadata.
pub const ARM_HOST: &str = "management.azure.test";
/// Microsoft Entra ID.
pub const LOGIN_HOST: &str = "login.azure.test";
/// A vault answers at `<name>.<VAULT_SUFFIX>`.
pub const VAULT_SUFFIX: &str = "vault.azure.test";
/// A storage account answers at `<name>.blob.<STORAGE_SUFFIX>`.
pub const STORAGE_SUFFIX: &str = "core.azure.test";
/// A container registry answers at `<name>.<REGISTRY_SUFFIX>`.
pub const REGISTRY_SUFFIX: &str = "azurecr.test";
/// A static website answers at `<account>.<zone>.web.<STORAGE_SUFFIX>`, in one of these zones.
pub const WEB_ZONES: [&str; 3] = ["z2", "z13", "z22"];
/// The instance metadata service, as a VM addresses it, over plain HTTP. The sandbox never connects to it.
pub const IMDS_HOST: &str = "169.254.169.254";

/// The audience of a token for ARM.
pub const ARM_AUDIENCE: &str = "https://management.azure.test";
/// The audience of a token for any vault.
pub const VAULT_AUDIENCE: &str = "https://vault.azure.test";
/// The audience of a token for any storage account. An account's own URL is an audience too.
pub const STORAGE_AUDIENCE: &str = "https://storage.azure.test";
/// The audience of a token for any container registry. It is the same in all of Azure's clouds, and is no host.
pub const REGISTRY_AUDIENCE: &str = "https://containerregistry.azure.net";

/// The only tenant.
pub const TENANT_ID: &str = "7e57ab1e-0000-4000-8000-000000000001";
/// The only subscription.
pub const SUBSCRIPTION_ID: &str = "7e57ab1e-0000-4000-8000-000000000002";
/// The application id with which the client logs in.
pub const CLIENT_ID: &str = "7e57ab1e-0000-4000-8000-000000000003";
/// The client's service principal, to which roles are assigned.
pub const CLIENT_OBJECT_ID: &str = "7e57ab1e-0000-4000-8000-000000000004";
/// The user who signs in to an application, unless another is named.
pub const USER_OBJECT_ID: &str = "7e57ab1e-0000-4000-8000-000000000005";
/// Where the client's requests come from, as firewalls see it.
pub const CLIENT_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);

/// The region of the group and subnet that exist from the start. It has three zones.
pub const LOCATION: &str = "usgovvirginia";
/// The resource group that exists from the start.
pub const GROUP: &str = "sandbox";
/// The subnet that exists from the start: 10.0.0.0/20, with no NSG, route table or NAT gateway.
pub const SUBNET_ID: &str = "/subscriptions/7e57ab1e-0000-4000-8000-000000000002/resourceGroups/sandbox\
                             /providers/Microsoft.Network/virtualNetworks/sandbox/subnets/nodes";

/// All of the cloud's hosts, as a certificate names them.
pub fn hosts() -> Vec<String> {
    let websites = WEB_ZONES.map(|zone| format!("{zone}.web.{STORAGE_SUFFIX}"));
    let suffixes = [VAULT_SUFFIX.into(), REGISTRY_SUFFIX.into(), format!("blob.{STORAGE_SUFFIX}")];
    let wildcards = suffixes.into_iter().chain(websites).map(|suffix| format!("*.{suffix}"));
    [ARM_HOST.into(), LOGIN_HOST.into()].into_iter().chain(wildcards).collect()
}

/// Whether a host has the form of a container registry's.
pub fn is_registry(host: &str) -> bool {
    host.split_once('.').is_some_and(|(_, suffix)| suffix.eq_ignore_ascii_case(REGISTRY_SUFFIX))
}

/// The host of an account's static website. As in Azure, its zone does not follow from the region.
pub fn website_host(account: &str) -> String {
    let zone = WEB_ZONES[account.bytes().map(usize::from).sum::<usize>() % WEB_ZONES.len()];
    format!("{account}.{zone}.web.{STORAGE_SUFFIX}")
}
