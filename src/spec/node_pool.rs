//! The model of `rke2_nodepool`.

use tfplugin::{Computed, Object};

use super::common::{at_most, within};
use super::machine::MAX_NODES;
use super::values::text::literal;
use super::{
    ClusterData, EvictionPolicy, MAX_TAGS, Machine, MaxSurge, Node, PoolName, Priority, ScaleSetId, SubnetId, Tags,
    Timeouts, UndrainableNodeBehavior, Version,
};

/// A scale set of RKE2 agents. An apply succeeds only when every one of them is Ready.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct NodePool {
    /// The scale set's resource id.
    #[tf(computed, stable)]
    pub id: Computed<ScaleSetId>,
    /// Up to 20 letters, digits and hyphens, and not `server`. The scale set is named `<cluster>-<name>`.
    #[tf(force_new)]
    pub name: PoolName,
    /// The `cluster_data` of the `rke2_cluster` to join. The pool is replaced only when that cluster is.
    pub cluster_data: ClusterData,
    #[tf(flatten)]
    pub machine: Machine,
    /// An RKE2 release that holds the pool back. By default, it follows the cluster's.
    #[tf(check = Version::check_supported)]
    pub rke2_version: Option<Version>,
    /// A subnet in the cluster's virtual network. By default, the cluster's own.
    pub subnet_id: Option<SubnetId>,
    /// `Regular`, or `Spot` for VMs that Azure may take back.
    #[tf(default, force_new)]
    pub priority: Priority,
    /// What Azure does with a Spot VM that it takes back: `Delete` or `Deallocate`.
    #[tf(default, force_new)]
    pub eviction_policy: EvictionPolicy,
    /// The most to pay for a Spot VM, in US dollars an hour. With -1, it is never taken back for its price.
    #[tf(default = -1.0, check = spot_price)]
    pub spot_max_price: f64,
    /// Whether the cluster autoscaler sizes the pool. `node_count` is then only its first size.
    #[tf(default)]
    pub auto_scaling_enabled: bool,
    /// The fewest nodes that the autoscaler may leave.
    #[tf(check = within(0..=MAX_NODES))]
    pub min_count: Option<u32>,
    /// The most nodes that the autoscaler may run.
    #[tf(check = within(0..=MAX_NODES))]
    pub max_count: Option<u32>,
    /// Whether Azure replaces an agent whose kubelet stays down.
    #[tf(default)]
    pub auto_repair_enabled: bool,
    /// How nodes are replaced.
    #[tf(default)]
    pub upgrade_settings: UpgradeSettings,
    /// Up to 30 tags for the scale set.
    #[tf(default, check = at_most(MAX_TAGS))]
    pub tags: Tags,
    /// Time limits.
    #[tf(default)]
    pub timeouts: Timeouts,

    /// The provider's `default_tags` and `tags` together.
    #[tf(computed)]
    pub tags_all: Computed<Tags>,
    /// The scale set's resource id.
    #[tf(computed, stable)]
    pub scale_set_id: Computed<ScaleSetId>,
    /// The agents.
    #[tf(computed)]
    pub nodes: Computed<Vec<Node>>,
    /// A random id that the create also wrote to a tag. A destroy leaves alone what a later create has taken over.
    #[tf(computed, stable)]
    pub owner_id: Computed<String>,
    /// What the last refresh found left to do. The next apply does it.
    #[tf(computed)]
    pub pending_changes: Computed<Vec<String>>,
}

/// How a pool's nodes are replaced.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct UpgradeSettings {
    /// How many nodes to add at a time before old ones go: a number, or a share of the pool.
    #[tf(default = literal("25%"))]
    pub max_surge: MaxSurge,
    /// How long to wait for a node's pods to leave, from 1 to 1440 minutes.
    #[tf(default = 30, check = within(1..=1440))]
    pub drain_timeout_in_minutes: u32,
    /// What happens after that: `fail` stops and keeps the node, and `force` deletes its pods.
    #[tf(default)]
    pub undrainable_node_behavior: UndrainableNodeBehavior,
}

impl NodePool {
    /// The release that the agents run.
    pub fn version(&self) -> Version {
        self.rke2_version.unwrap_or(self.cluster_data.rke2_version)
    }

    /// The subnet that the agents are in.
    pub fn subnet(&self) -> &SubnetId {
        self.subnet_id.as_ref().unwrap_or(&self.cluster_data.subnet_id)
    }

    /// The settings that cannot hold a secret, which are safe to store in Azure.
    pub fn public(&self) -> Self {
        Self {
            id: Computed::Null,
            machine: self.machine.public(),
            tags_all: Computed::Null,
            scale_set_id: Computed::Null,
            nodes: Computed::Null,
            owner_id: Computed::Null,
            pending_changes: Computed::Null,
            ..self.clone()
        }
    }
}

pub(super) fn spot_price(price: &f64) -> Result<(), String> {
    let decimals = price.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if *price == -1.0 || (*price > 0.0 && decimals <= 5) {
        return Ok(());
    }
    Err(format!("{price} is not a Spot price: use -1, or a number above 0 with at most five decimal places."))
}
