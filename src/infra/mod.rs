//! Azure's resources, as types. This is the only folder that reads or writes ARM's JSON.
//!
//! Each kind of resource says in a [`ResourceSpec`] what we own of it, and [`Scope`] has the one
//! loop that merges that into what exists. What is read leaves as an opaque [`Resource`] or as a type of its
//! own. Nothing here knows Kubernetes, or why a resource is wanted.

mod audit_store;
mod balancers;
pub mod catalog;
mod concurrency;
mod dns_record;
pub mod external;
mod identity;
pub mod image;
pub mod import;
pub mod instances;
pub mod interfaces;
mod issuer;
pub mod leftovers;
pub mod lenders;
mod names;
pub mod network;
mod private_endpoint;
mod recovery;
pub mod region;
pub mod resource;
pub mod roles;
mod run_command;
mod scale_set;
mod secrets;
mod security_group;
mod storage;
pub mod tags;
mod vault;

pub use audit_store::AuditStore;
use azure::json;
pub use balancers::{ApiBalancer, PublicAddress, PublicBalancer};
pub use concurrency::{all, backoff, fan_out, lock, merge_again};
pub use dns_record::DnsRecord;
pub use identity::Identity;
pub use instances::{Instance, suffix_of};
pub use issuer::IssuerAccount;
pub use names::{ClusterIds, StoreIds, group_of, scale_set_in};
pub use private_endpoint::{PrivateEndpoint, SERVICES, zone_group};
pub use recovery::WholeStore;
pub use resource::{Edit, Resource, ResourceSpec, Scope, Tagged};
pub use roles::{Grant, Grantee};
pub use run_command::RunCommand;
pub use scale_set::{Expected, ScaleSet, ScaleSetSpec, ScaleSets, autoscaler};
pub use secrets::{Holder, SecretStore};
pub use security_group::{Exposure, SecurityGroup};
pub use storage::Account;
pub use tags::Tags;
pub use vault::{Recovery, Vault};
