//! Which of Azure's services a host name stands for.

use crate::state::world::World;
use crate::{cloud, types};

/// One of Azure's hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service<'a> {
    Arm,
    Login,
    /// With the vault's name.
    Vault(&'a str),
    /// With the storage account's name.
    Blob(&'a str),
    /// The same, for its static website.
    Website(&'a str),
    /// With the container registry's name.
    Registry(&'a str),
}

impl<'a> Service<'a> {
    pub fn at(host: &'a str) -> Option<Self> {
        match (host, host.split_once('.')?) {
            (cloud::ARM_HOST, _) => Some(Self::Arm),
            (cloud::LOGIN_HOST, _) => Some(Self::Login),
            (_, (name, cloud::VAULT_SUFFIX)) => Some(Self::Vault(name)),
            (_, (name, cloud::REGISTRY_SUFFIX)) => Some(Self::Registry(name)),
            (_, (name, _)) if host == cloud::website_host(name) => Some(Self::Website(name)),
            (_, (name, rest)) => (rest.strip_prefix("blob.")? == cloud::STORAGE_SUFFIX).then_some(Self::Blob(name)),
        }
    }

    /// Whether the host's name resolves: that of a vault, an account or a registry does only while it exists.
    pub fn resolves(self, world: &World) -> bool {
        match self {
            Self::Arm | Self::Login => true,
            Self::Vault(name) => world.store.named(types::VAULT, name).is_some(),
            Self::Registry(name) => world.store.named(types::REGISTRY, name).is_some(),
            Self::Blob(name) | Self::Website(name) => world.store.named(types::STORAGE_ACCOUNT, name).is_some(),
        }
    }
}
