//! The simulated nodes and the checker, driven through [`sandbox_azure::Sandbox`] by a small client written for the purpose.

mod access;
mod addons;
mod audit;
mod booting;
mod client;
mod guards;
mod health;
mod infrastructure;
mod recovery;
mod references;
mod rig;
mod rotation;
mod saving;
mod snapshots;
mod verbs;
mod violations;
