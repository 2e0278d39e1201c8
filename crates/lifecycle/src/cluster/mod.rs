//! Decides about a whole cluster: [`apply`] creates, updates and restores one, [`destroy`] ends it, and [`preview`]
//! tells a plan what those would do.
//!
//! All three start from a [`Goal`], which is Terraform's word, and an [`Inventory`], which is Azure's. Where both know a
//! fact, the methods of `Goal` say which counts, so that a plan and its apply cannot disagree about it.

pub mod access;
pub mod apply;
pub mod destroy;
mod goal;
mod inventory;
mod issuers;
pub mod nodes;
pub mod preview;
mod recovery;
mod rotating;
mod step;

pub use goal::{Finished, Goal, Prior, Restore, UsedGeneration};
pub use inventory::{Balancer, Facts, Inventory};
pub use issuers::Issuers;
pub use step::{Component, Keys, Step};
