//! Builds and runs RKE2 clusters on Azure.

pub mod node;
pub mod spec;
