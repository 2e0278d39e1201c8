//! The ids of everything that we build. All follow from what the user wrote, so a run needs no state to find them.

use azure::ResourceId;
use lifecycle::succession::Slot;

use crate::node::protocol::SECOND;
use crate::spec::Role;
use crate::stored::short_hash;

pub const SCALE_SETS: &str = "Microsoft.Compute/virtualMachineScaleSets";
const LOAD_BALANCERS: &str = "Microsoft.Network/loadBalancers";
pub const PUBLIC_ADDRESSES: &str = "Microsoft.Network/publicIPAddresses";
const VAULTS: &str = "Microsoft.KeyVault/vaults";

/// The resource group that holds `id`, or `id` itself if none does.
pub fn group_of(id: &ResourceId) -> ResourceId {
    id.group_id().unwrap_or_else(|| id.clone())
}

/// One of the two scale sets that the nodes of the scale set `id` move between.
pub fn scale_set_in(id: &ResourceId, slot: Slot) -> ResourceId {
    let is_second = id.name().to_lowercase().ends_with(SECOND);
    let first = &id.name()[..id.name().len() - if is_second { SECOND.len() } else { 0 }];
    group_of(id).resource(SCALE_SETS, &format!("{first}{}", if slot == Slot::Second { SECOND } else { "" }))
}

/// The resources of one statestore. Its id is its vault's.
#[derive(Clone, Debug)]
pub struct StoreIds {
    pub vault: ResourceId,
}

impl StoreIds {
    /// With the statestore's name, the value of the tag [`PART_OF`](super::tags::PART_OF).
    pub const PART_OF: &str = "statestore/";

    pub fn of(vault: &ResourceId) -> Self {
        Self { vault: vault.clone() }
    }

    /// Vaults and storage accounts have global names of at most 24 characters.
    pub fn new(group: &ResourceId, name: &str) -> Self {
        let hash = short_hash(&format!("{group}/{name}").to_lowercase(), 8);
        let words: Vec<_> = name.split('-').filter(|word| !word.is_empty()).collect();
        let lead = if name.starts_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
        let stem: String = lead.chars().chain(words.join("-").chars()).take(15).collect();
        Self { vault: group.resource(VAULTS, &format!("{}-{hash}", stem.trim_end_matches('-'))) }
    }

    pub fn account(&self) -> ResourceId {
        let name = self.vault.name().to_lowercase().replace('-', "");
        group_of(&self.vault).resource("Microsoft.Storage/storageAccounts", &name)
    }

    pub fn blob_service(&self) -> ResourceId {
        self.account().child("blobServices", "default")
    }

    pub fn container(&self) -> ResourceId {
        self.blob_service().child("containers", "snapshots")
    }

    pub fn secret(&self, name: &str) -> ResourceId {
        self.vault.child("secrets", name)
    }

    /// `service` is `vault` or `blob`.
    pub fn private_endpoint(&self, service: &str) -> ResourceId {
        let name = format!("{}-{service}", self.vault.name().to_lowercase());
        group_of(&self.vault).resource("Microsoft.Network/privateEndpoints", &name)
    }
}

/// The resources of one cluster. Its id is its internal load balancer's.
#[derive(Clone, Debug)]
pub struct ClusterIds {
    pub group: ResourceId,
    pub name: String,
}

impl ClusterIds {
    /// With the cluster's name, the value of the tag [`PART_OF`](super::tags::PART_OF).
    pub const PART_OF: &str = "cluster/";

    pub fn of(id: &ResourceId) -> Self {
        let name = id.name().to_lowercase();
        Self { group: group_of(id), name: name.strip_suffix("-api").unwrap_or(&name).to_owned() }
    }

    fn resource(&self, kind: &str, suffix: &str) -> ResourceId {
        self.group.resource(kind, &format!("{}-{suffix}", self.name))
    }

    pub fn api_balancer(&self) -> ResourceId {
        self.resource(LOAD_BALANCERS, "api")
    }

    /// It has the cluster's name, since the cloud controller skips a scale set that is in a balancer of another.
    pub fn public_balancer(&self) -> ResourceId {
        self.group.resource(LOAD_BALANCERS, &self.name)
    }

    /// The one that the cloud controller makes for internal Services.
    pub fn service_balancer(&self) -> ResourceId {
        self.resource(LOAD_BALANCERS, "internal")
    }

    pub fn api_pool(&self) -> ResourceId {
        self.pool_of(self.api_balancer(), "servers")
    }

    pub fn public_api_pool(&self) -> ResourceId {
        self.pool_of(self.public_balancer(), "servers")
    }

    /// Not the cloud controller's pool, from which it removes nodes that would then have no egress.
    pub fn outbound_pool(&self) -> ResourceId {
        self.pool_of(self.public_balancer(), "outbound")
    }

    fn pool_of(&self, balancer: ResourceId, suffix: &str) -> ResourceId {
        balancer.child("backendAddressPools", &format!("{}-{suffix}", self.name))
    }

    pub fn api_address(&self) -> ResourceId {
        self.resource(PUBLIC_ADDRESSES, "api")
    }

    pub fn outbound_address(&self, index: usize) -> ResourceId {
        self.resource(PUBLIC_ADDRESSES, &format!("outbound-{index}"))
    }

    /// Which of the outbound addresses `id` is, if any.
    pub fn outbound_index(&self, id: &ResourceId) -> Option<usize> {
        id.name().rsplit('-').next()?.parse().ok().filter(|index| *id == self.outbound_address(*index))
    }

    pub fn identity(&self, role: Role) -> ResourceId {
        self.resource("Microsoft.ManagedIdentity/userAssignedIdentities", &role.to_string())
    }

    pub fn security_group(&self, role: Role) -> ResourceId {
        self.resource("Microsoft.Network/networkSecurityGroups", &role.to_string())
    }

    pub fn servers(&self) -> ResourceId {
        self.pool("server")
    }

    pub fn pool(&self, name: &str) -> ResourceId {
        self.resource(SCALE_SETS, name)
    }

    pub fn part_of(&self) -> String {
        format!("{}{}", Self::PART_OF, self.name)
    }

    pub fn pool_part_of(&self, name: &str) -> String {
        format!("nodepool/{}/{name}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store(group: &str, name: &str) -> StoreIds {
        StoreIds::new(&ResourceId::resource_group("00000000-0000-0000-0000-000000000001", group), name)
    }

    #[test]
    fn global_names_fit_azure_and_differ() {
        let names =
            ["demo", "mission-platform-production-east", "mission-platform-production-west", "9lives", "a--b", "a-b"];
        let mut seen = std::collections::BTreeSet::new();
        for name in names.into_iter().chain(["abcdefghijklmn-op"]) {
            let ids = store("rg", name);
            let (vault, account) = (ids.vault.name().to_owned(), ids.account().name().to_owned());
            assert!(vault.len() <= 24 && !vault.contains("--") && vault.starts_with(char::is_alphabetic), "{vault}");
            assert!(account.len() <= 24 && account.chars().all(char::is_alphanumeric), "{account}");
            assert!(seen.insert(account));
        }
    }

    #[test]
    fn the_spelling_of_the_group_does_not_change_a_name() {
        assert_eq!(store("Net-RG", "demo").vault.name(), store("net-rg", "demo").vault.name());
    }
}
