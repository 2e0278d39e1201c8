//! What users write: the three resources' models, and the types that their attributes parse into.
//!
//! Doc comments on the models are the reference pages. A value of one of these types has passed every rule that can
//! be checked without Azure, and two values are equal when they mean the same.

mod cluster;
mod cluster_data;
mod common;
mod machine;
mod node_pool;
mod node_settings;
mod rules;
mod statestore;
#[cfg(test)]
pub(crate) mod tests;
mod values;
mod workloads;

pub use cluster::{Addons, Cluster, Etcd, Identity, NetworkProfile, SnapshotRestore};
pub use cluster_data::{ClusterData, TokenLocation};
pub use common::{Node, Timeouts};
pub use machine::{DataDisk, Image, ImageReference, Machine, PurchasePlan};
pub use node_pool::{NodePool, UpgradeSettings};
pub use node_settings::{Airgap, HttpProxy, NodeSettings, Registry, without_blanks};
pub use statestore::{PrivateEndpoint, Statestore};
pub use values::*;
pub use workloads::HelmChart;
