//! What runs on a VM or goes to one: its custom data, its secrets, and the protocol by which we talk to it.
//!
//! `docs/development/node-protocol.md` is the contract. Nothing here calls Azure.

pub mod acr;
pub mod addons;
mod audit;
mod custom_data;
mod documents;
pub mod issuer;
pub mod kubeconfig;
mod node_spec;
pub mod objects;
mod pki;
pub mod protocol;
pub mod references;
mod rke2_config;
pub mod rules;
mod saved;
pub mod scripts;
mod sealing;
pub mod secrets;
pub mod sign_in;
#[cfg(test)]
mod tests;
pub mod workloads;

pub use custom_data::{ServerFiles, TooLarge, check_size};
pub use node_spec::{NodeSpec, ServerSpec};
pub use pki::PkiError;
pub use rke2_config::REVISION_LABEL;

pub(crate) use crate::stored::gzip;
