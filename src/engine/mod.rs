//! Creates, changes, reads and destroys statestores, clusters and pools.
//!
//! Progress lives in Azure and in the cluster, so every operation starts by reading, and may be cut off anywhere. What
//! to do is decided in the `lifecycle` crate, and ARM's JSON stays in `infra`. This folder joins the two.
//!
//! Each module uses only those above it:
//!
//! | Module | Job |
//! |---|---|
//! | `context`, `run` | What a process shares; one operation's id, events and warnings |
//! | `client` | Speaks the node protocol |
//! | `desired` | What should exist, from the configuration and the cluster's facts. No I/O |
//! | `observe` | What does exist. No writes |
//! | `execute` | Carries out the planners' steps, without asking why |
//! | `explain` | Words the planners' refusals |
//! | `reconcile` | The loop of observe, plan and execute, for any planner |
//! | `managed` | What Terraform asks of every resource: time limits, and the state after a failure |
//! | `preview` | What a plan learns about one scale set's nodes |
//! | `pool`, `cluster`, `statestore` | Each operation, put together from the above |
//! | `locate` | Finds what people name |
//! | `access`, `identity`, `logs`, `replace`, `survey` | What people ask of a cluster that exists |

pub mod access;
mod client;
pub mod cluster;
mod context;
mod desired;
mod execute;
mod explain;
pub mod identity;
pub mod locate;
pub mod logs;
mod managed;
mod observe;
pub mod pool;
mod preview;
mod reconcile;
pub mod replace;
mod retry;
mod run;
mod statestore;
pub mod survey;

pub use context::{Clock, Engine};
pub use managed::{Failure, Managed, change, destroy, import};
pub use observe::Move;
pub use preview::NodePreview;
pub use run::{Run, Warning};
