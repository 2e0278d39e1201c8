//! How one start of RKE2 can end.

use crate::state::machine::Service;

/// The state in which RKE2 stays instead of running.
pub type Attempt<T> = Result<T, Service>;

pub fn exits(error: anyhow::Error) -> Service {
    Service::Exiting(format!("{error:#}"))
}

pub fn waits(error: anyhow::Error) -> Service {
    Service::Waiting(format!("{error:#}"))
}
