//! Decides the next safe step for a cluster.
//!
//! Each planner maps what is desired and what was observed to one [`Decision`]. The caller carries it out, observes
//! again and asks again, so no plan outlives the facts that it was made from. Nothing here does I/O or reads a clock:
//! time enters as the seconds that the caller has waited without progress.
//!
//! There are two levels. [`cluster`] and [`pool`] decide about a whole Terraform resource: whether it may be touched,
//! what is built or removed in which order, and what a plan shows. For the nodes they consult [`bootstrap`],
//! [`restore`], [`servers`], [`agents`] and [`rejoin`], which decide about one scale set's VMs, and
//! [`rotation`], which replaces their credentials.
//! [`succession`] chooses that scale set, and [`replacement`] has the same planners replace one node of it.
//! [`statestore`] decides about the third resource, which has no nodes, and [`fit`] has the checks at plan.

pub mod agents;
mod announced;
pub mod audit;
pub mod bootstrap;
pub mod capacity;
mod change;
pub mod cluster;
mod decision;
pub mod external;
pub mod fit;
pub mod forecast;
pub mod health;
pub mod history;
mod inventory;
mod observed;
mod pending;
pub mod pool;
pub mod progress;
pub mod record;
pub mod recovery;
pub mod rejoin;
pub mod replacement;
mod reporting;
pub mod restore;
pub mod rotation;
pub mod servers;
pub mod statestore;
pub mod succession;
mod surge;
mod version;
pub mod volumes;
mod zones;

pub use announced::{Announced, Remainder};
pub use change::{OpenChange, Replaced};
pub use decision::{Action, Decision, PlanStep, Refusal, Wait};
pub use inventory::{Convergence, Presence, ScaleSet, is_ours, is_taken_over};
pub use observed::{Boot, GRACE, Job, Member, Node, PATIENCE, Power, Probe, Vm};
pub use pending::{Comparison, Pending};
pub use surge::Surge;
pub use version::{Rke2Version, Skew, check_agents, check_snapshot, check_upgrade};
