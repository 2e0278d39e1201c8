//! What exists, in Azure and in the cluster, in the planners' terms.
//!
//! Nothing here changes anything. A read that fails is an error, and never passes for something that is absent. Callers
//! choose what to read: a refresh asks Azure alone, and only an apply or a survey asks the nodes.

mod access;
mod agents;
mod drift;
mod external;
mod fleet;
mod inventory;
mod listing;
mod prerequisites;
pub mod recovery;
mod servers;
mod succession;

pub use agents::Agents;
pub use drift::{infrastructure_drift, principal};
pub use external::Lookups;
pub use fleet::Fleet;
pub use inventory::{Inventory, Origin, StoredCluster, StoredPool, servers_gone};
pub use listing::Listing;
pub use prerequisites::Prerequisites;
pub use servers::Servers;
pub use succession::Move;
