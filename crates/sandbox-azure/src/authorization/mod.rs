//! Managed identities, role definitions and role assignments, as resources.

pub mod assignments;
pub mod definitions;
pub mod federated_credentials;
pub mod identities;
