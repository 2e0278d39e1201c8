//! What users write: the three resources' configurations, what an edit of each attribute does, and the outputs.
//!
//! Doc comments on the models are the reference pages. A value of one of these types has passed every rule that can
//! be checked without Azure, and two values are equal when they mean the same. Every other folder reads this one,
//! so it reads none of them.

mod access;
mod audit_log;
mod cluster;
mod cluster_data;
mod common;
mod control_plane;
mod ingress;
mod machine;
mod node_pool;
mod node_settings;
mod policy;
mod refusal;
mod rotation;
mod rules;
mod secrets;
mod state;
mod statestore;
#[cfg(test)]
pub(crate) mod tests;
mod values;
mod workloads;

pub use access::{ApiDns, EntraId, ISSUER_FLAG, WorkloadIdentity, rke2_issuer};
pub use audit_log::AuditLog;
pub use cluster::{
    Addons, Cluster, ClusterConfig, ClusterOutputs, Etcd, Identity, NetworkProfile, SnapshotRestore, snapshot_settings,
};
pub use cluster_data::{API_PORT, ClusterData, SUPERVISOR_PORT, TokenLocation};
pub use common::{Node, Timeouts};
pub use control_plane::{ControlPlane, ETCD_LUN};
pub use machine::{DataDisk, Image, ImageReference, Machine, PurchasePlan};
pub use node_pool::{NodePool, NodePoolConfig, NodePoolOutputs, UpgradeSettings};
pub use node_settings::{Airgap, HttpProxy, NodeSettings, Registry, without_blanks};
pub use policy::{Change, Condition, Edit, Policy};
pub use refusal::Refusal;
pub use rotation::Rotation;
pub use rules::Objection;
pub(crate) use rules::Rules;
pub use secrets::Secret;
pub use state::{Config, State};
pub use statestore::{PrivateEndpoint, Statestore, StatestoreConfig, StatestoreOutputs};
pub use values::*;
pub use workloads::HelmChart;
