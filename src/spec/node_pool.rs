//! The configuration and the outputs of `rke2_nodepool`.

use tfplugin::{Computed, Object};

use super::common::{at_most, within};
use super::machine::MAX_NODES;
use super::policy::Change::*;
use super::policy::{Condition, public};
use super::values::text::literal;
use super::{
    ClusterData, Config, EvictionPolicy, MAX_TAGS, Machine, MaxSurge, Node, PoolName, Priority, ScaleSetId, State,
    SubnetId, Tags, Timeouts, UndrainableNodeBehavior, Version,
};

pub type NodePool = State<NodePoolConfig>;

/// A scale set of RKE2 agents. An apply succeeds only when every one that it makes is Ready.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct NodePoolConfig {
    /// Up to 20 letters, digits and hyphens, and not `server`. The scale set is named `<cluster>-<name>`.
    #[tf(policy = public(Replace))]
    pub name: PoolName,
    /// The `cluster_data` of the `rke2_cluster` to join.
    #[tf(policy = public(InPlace).when(ANOTHER_CLUSTER, Replace).when(OTHER_NODES, Rollout))]
    pub cluster_data: ClusterData,
    #[tf(flatten)]
    pub machine: Machine,
    /// An RKE2 release that holds the pool back. By default, it follows the cluster's.
    #[tf(check = Version::check_supported, policy = public(Rollout))]
    pub rke2_version: Option<Version>,
    /// A subnet in the cluster's virtual network. By default, the cluster's own.
    #[tf(policy = public(NewScaleSet))]
    pub subnet_id: Option<SubnetId>,
    /// `Regular`, or `Spot` for VMs that Azure may take back.
    #[tf(default, policy = public(NewScaleSet))]
    pub priority: Priority,
    /// What Azure does with a Spot VM that it takes back: `Delete` or `Deallocate`.
    #[tf(default, policy = public(NewScaleSet))]
    pub eviction_policy: EvictionPolicy,
    /// The most to pay for a Spot VM, in US dollars an hour. With -1, it is never taken back for its price.
    #[tf(default = -1.0, check = spot_price, policy = public(NewScaleSet))]
    pub spot_max_price: f64,
    /// Whether the cluster autoscaler sizes the pool. `node_count` is then only its first size.
    #[tf(default, policy = public(InPlace))]
    pub auto_scaling_enabled: bool,
    /// The fewest nodes that the autoscaler may leave.
    #[tf(check = within(0..=MAX_NODES), policy = public(InPlace))]
    pub min_count: Option<u32>,
    /// The most nodes that the autoscaler may run.
    #[tf(check = within(0..=MAX_NODES), policy = public(InPlace))]
    pub max_count: Option<u32>,
    /// Whether Azure replaces an agent whose kubelet stays down.
    #[tf(default, policy = public(Rollout))]
    pub auto_repair_enabled: bool,
    /// How nodes are replaced.
    #[tf(default, policy = public(ProviderOnly))]
    pub upgrade_settings: UpgradeSettings,
    /// Up to 30 tags for the scale set.
    #[tf(default, check = at_most(MAX_TAGS), policy = public(InPlace))]
    pub tags: Tags,
    /// Time limits.
    #[tf(default, policy = public(ProviderOnly))]
    pub timeouts: Timeouts,
}

/// What is known of a pool once it is built.
#[derive(Clone, Debug, Default, PartialEq, Object)]
pub struct NodePoolOutputs {
    /// The resource id of the pool's first scale set. It never changes, also if the nodes move to another.
    #[tf(computed, stable)]
    pub id: Computed<ScaleSetId>,
    /// The resource id of the scale set that the nodes are in.
    #[tf(computed, stable)]
    pub scale_set_id: Computed<ScaleSetId>,
    /// The agents.
    #[tf(computed)]
    pub nodes: Computed<Vec<Node>>,
    /// When the oldest agent's certificates expire, in RFC 3339. Replacing the nodes renews them.
    #[tf(computed)]
    pub certificates_expire_at: Computed<String>,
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
    /// What happens after that: `fail` stops and keeps the node, and `force` deletes its pods. With `force`, a
    /// destroy also goes on if the drain cannot be run at all.
    #[tf(default)]
    pub undrainable_node_behavior: UndrainableNodeBehavior,
}

impl Config for NodePoolConfig {
    type Outputs = NodePoolOutputs;
    const NAME: &'static str = "rke2_nodepool";

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn timeouts(&self) -> &Timeouts {
        &self.timeouts
    }

    fn resolved(&self) -> Self {
        Self { rke2_version: Some(self.version()), subnet_id: Some(self.subnet().clone()), ..self.clone() }
    }
}

impl NodePoolConfig {
    /// The release that the agents run.
    pub fn version(&self) -> Version {
        self.rke2_version.unwrap_or(self.cluster_data.rke2_version)
    }

    /// The subnet that the agents are in.
    pub fn subnet(&self) -> &SubnetId {
        self.subnet_id.as_ref().unwrap_or(&self.cluster_data.subnet_id)
    }
}

const ANOTHER_CLUSTER: Condition = Condition {
    subject: "A new cluster",
    part: Some("incarnation"),
    holds: |it| matches!(it.value::<ClusterData>(), [old, new] if old.incarnation != new.incarnation),
};

/// The cluster's release counts as an edit of `rke2_version`, if the pool follows it.
const OTHER_NODES: Condition = Condition {
    subject: "A change of the settings that the cluster gives all nodes",
    part: Some("node_settings"),
    holds: |it| {
        let [old, new] = it.value::<ClusterData>().map(|it| (it.node_settings, it.cluster_identity_client_id));
        old != new
    },
};

pub(super) fn spot_price(price: &f64) -> Result<(), String> {
    let decimals = price.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if *price == -1.0 || (*price > 0.0 && decimals <= 5) {
        return Ok(());
    }
    Err(format!("{price} is not a Spot price: use -1, or a number above 0 with at most five decimal places."))
}
