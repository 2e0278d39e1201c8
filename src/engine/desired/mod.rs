//! What should exist: all that follows from a configuration and from the facts of a cluster that is built.
//!
//! Nothing here does I/O. Apply, plan, refresh and destroy all ask the same functions, so they cannot disagree about
//! what belongs to a resource or what it should look like.

mod access;
mod cluster;
mod common;
mod external;
mod infrastructure;
mod objects;
mod pool;
mod recovery;
mod roles;
mod servers;
mod statestore;

pub use common::{parsed, settle};
pub use external::{References, external_grants, external_groups};
pub use infrastructure::{Found, Infrastructure, ROLES};
pub use objects::Objects;
pub use pool::AgentModel;
pub use recovery::source_grants;
pub use roles::reader_grants;
pub use servers::ServerModel;
