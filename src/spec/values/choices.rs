//! Settings that take one of a few words.

use super::text::choice;

choice! {
    /// The pod network plugin.
    #[derive(Default)]
    Cni, "a network plugin" { #[default] Canal = "canal", Calico = "calico", Cilium = "cilium", Flannel = "flannel" }
}

choice! {
    /// How nodes reach addresses outside the virtual network.
    #[derive(Default)]
    OutboundType, "an outbound type" {
        #[default] LoadBalancer = "loadBalancer",
        UserAssignedNatGateway = "userAssignedNATGateway",
        UserDefinedRouting = "userDefinedRouting",
    }
}

choice! {
    /// The kind of a managed disk.
    #[derive(Default)]
    DiskType, "a disk type" {
        StandardLrs = "Standard_LRS",
        StandardSsdLrs = "StandardSSD_LRS",
        StandardSsdZrs = "StandardSSD_ZRS",
        #[default] PremiumLrs = "Premium_LRS",
        PremiumZrs = "Premium_ZRS",
        PremiumV2Lrs = "PremiumV2_LRS",
    }
}

choice! {
    /// The host's cache for a data disk.
    #[derive(Default)]
    Caching, "a caching mode" { #[default] None = "None", ReadOnly = "ReadOnly", ReadWrite = "ReadWrite" }
}

choice! {
    /// How a storage account copies its blobs.
    #[derive(Default)]
    Replication, "a replication type" {
        #[default] Lrs = "LRS", Zrs = "ZRS", Grs = "GRS", Gzrs = "GZRS", Ragrs = "RAGRS", Ragzrs = "RAGZRS",
    }
}

choice! {
    /// Whether Azure may take a pool's VMs back.
    #[derive(Default)]
    Priority, "a priority" { #[default] Regular = "Regular", Spot = "Spot" }
}

choice! {
    /// What Azure does with a Spot VM that it takes back.
    #[derive(Default)]
    EvictionPolicy, "an eviction policy" { #[default] Delete = "Delete", Deallocate = "Deallocate" }
}

choice! {
    /// What a roll does with a node that was not drained in time.
    #[derive(Default)]
    UndrainableNodeBehavior, "a behavior" { #[default] Fail = "fail", Force = "force" }
}

choice! {
    /// What a node is to RKE2.
    Role, "a role" { Server = "server", Agent = "agent" }
}
