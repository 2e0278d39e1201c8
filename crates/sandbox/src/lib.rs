//! A local Azure on which to rehearse and test RKE2 clusters.
//!
//! It is written from Azure's schemas, recordings and documentation, and knows nothing of the provider that it judges.
//! [`Sandbox`] runs wholly in process, takes all time from `tokio::time` and all chance from a seed. The `rke2-sandbox`
//! binary puts it behind an HTTPS proxy. What happens inside the VMs is the business of a [`machine::Nodes`].

pub mod checker;
pub mod cloud;
mod handle;
pub mod machine;
pub mod nodes;
mod report;
mod sandbox;
pub mod server;

pub use report::{Report, RequestReport, VmReport};
pub use sandbox::{ConnectionLost, Options, Outcome, Sandbox};
