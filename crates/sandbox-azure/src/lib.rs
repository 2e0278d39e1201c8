//! A local Azure on which to rehearse and test RKE2 clusters.
//!
//! It is written from Azure's schemas, recordings and documentation, and knows nothing of the provider that it judges.
//! [`Sandbox`] runs wholly in process, takes all time from `tokio::time` and all chance from a seed. The `rke2-sandbox`
//! command puts it behind the [`proxy`]. What happens inside the VMs is the business of a [`machine::Nodes`].
//!
//! Modules import only downwards. From the bottom:
//!
//! | Layer | Modules |
//! |---|---|
//! | Names and formats | `cloud`, `id`, `types`, `json`, `jwt`, `clock`, `cidr`, `timings`, `seam`, `wire`, `route`, `report` |
//! | What is remembered | `state`, `service` |
//! | Who may do what | `access` |
//! | What resource providers are built from | `arm` |
//! | The resource providers | `authorization`, `vault`, `storage`, `registry`, then `network`, then `compute` |
//! | Requests to any of them, and what falls due | `management`, `agenda` |
//! | Time, and the way in | `runtime`, `gateway`, `handle`, `queries`, `secrets_in_use`, `faults` |
//! | The whole | `genesis`, `sandbox`, `saving`, `server`, `proxy` |

mod access;
mod agenda;
mod arm;
mod authorization;
mod cidr;
mod clock;
pub mod cloud;
mod compute;
mod faults;
mod gateway;
mod genesis;
mod handle;
pub mod id;
pub mod json;
pub mod jwt;
mod management;
mod network;
pub mod proxy;
mod queries;
mod registry;
mod report;
mod route;
mod runtime;
mod sandbox;
mod saving;
mod seam;
mod secrets_in_use;
pub mod server;
mod service;
mod state;
mod storage;
mod timings;
mod types;
mod vault;
mod wire;

pub use access::app_tokens::User;
pub use network::PUBLIC_RANGE;
pub use report::{BlobReport, Report, RequestReport, ScaleSetReport, VmReport};
pub use sandbox::{ConnectionLost, Options, Outcome, Sandbox};
pub use saving::{SavedWorld, WorldToSave};

/// The seam between Azure and what runs inside its VMs, from both sides.
pub mod machine {
    pub use crate::handle::{Azure, NodesFactory};
    pub use crate::seam::*;
    pub use crate::secrets_in_use::SecretsInUse;
}
