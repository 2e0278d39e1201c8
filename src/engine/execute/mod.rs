//! Carries out the planners' steps. Nothing here asks why a step is taken, or what comes after it.
//!
//! Any step may be cut off and taken again: each writes only what differs, and only if what it read still holds.

pub mod access;
pub mod agents;
pub mod audit;
pub mod disk_roles;
pub mod endpoints;
pub mod infrastructure;
mod lease;
pub mod lenders;
pub mod nodes;
pub mod scale_set;
mod servers;
pub mod succession;

pub use lease::Lease;
pub use servers::{ServerReply, ServerSteps};
