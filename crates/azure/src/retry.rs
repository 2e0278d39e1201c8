//! Which failures are worth another try, and for how long.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Cause, Stage};
use crate::{Error, Result};

/// Doubling pauses. There is no jitter: callers are few, and a simulation must repeat exactly.
pub(crate) struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
    pub fn new(first: Duration, limit: Duration) -> Self {
        Self { next: first, limit }
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = self.limit.min(pause * 2);
        pause
    }
}

/// What the caller knows about repeating its request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeat {
    /// Doing it twice is harmless.
    Freely,
    /// Only when it is certain that nothing was done.
    IfNotCarriedOut,
    /// It watches work that goes on anyway, so it is worth sitting out a short outage.
    ThroughOutage,
    /// The role that it needs was assigned a moment ago.
    UntilGranted,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    /// Throttled, or behind another operation.
    Busy,
    /// One service has not yet heard what another has done.
    Lagging,
    /// The service failed or the reply was lost, and the request may have been carried out.
    Outage,
    Unreachable,
    Ungranted,
}

/// Many of these come with status 400, so the status alone does not tell.
const BUSY: &[&str] = &[
    "AnotherOperationInProgress",
    "ReferencedResourceNotProvisioned",
    "RetryableError",
    "RetryableErrorDueToAnotherOperation",
    "StorageAccountOperationInProgress",
];
const LAGGING: &[&str] =
    &["InUseSubnetCannotBeDeleted", "NicReservedForAnotherVm", "PrincipalNotFound", "PublicIPAddressCannotBeDeleted"];

impl Trouble {
    pub fn of(error: &Error) -> Option<Self> {
        let has_any = |codes: &[&str]| codes.iter().any(|code| error.has_code(code));
        match error.cause() {
            Cause::Unreachable => Some(Self::Unreachable),
            Cause::NoReply | Cause::Status { status: 408 | 500 | 502..=504, .. } => Some(Self::Outage),
            Cause::Status { status: 429, .. } => Some(Self::Busy),
            _ if has_any(BUSY) => Some(Self::Busy),
            _ if has_any(LAGGING) => Some(Self::Lagging),
            _ => None,
        }
    }

    /// The most tries, and the longest time since the first failure of this kind.
    fn budget(self, repeat: Repeat) -> (u32, Duration) {
        match self {
            Self::Busy => (u32::MAX, Duration::from_mins(30)),
            Self::Ungranted => (u32::MAX, Duration::from_mins(10)),
            Self::Lagging => (u32::MAX, Duration::from_mins(5)),
            Self::Outage | Self::Unreachable if repeat == Repeat::ThroughOutage => (u32::MAX, Duration::from_mins(2)),
            Self::Outage => (7, Duration::from_mins(3)),
            Self::Unreachable => (5, Duration::from_secs(10)),
        }
    }
}

impl Repeat {
    fn allows(self, error: &Error) -> Option<Trouble> {
        match Trouble::of(error) {
            Some(Trouble::Outage) if self == Self::IfNotCarriedOut && error.stage() != Stage::Login => None,
            None if self == Self::UntilGranted && error.has_code("ForbiddenByRbac") => Some(Trouble::Ungranted),
            trouble => trouble,
        }
    }
}

/// Runs `attempt` until it passes, fails for good, or has used up the budget for its kind of trouble.
pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(repeat: Repeat, attempt: impl Fn() -> F) -> Result<T> {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
    let mut spent = BTreeMap::new();
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(trouble) = repeat.allows(&error) else { return Err(error) };
        let (tries, since) = spent.entry(trouble).or_insert((0, Instant::now()));
        *tries += 1;
        let asked = match error.cause() {
            Cause::Status { retry_after: Some(asked), .. } => asked,
            _ => Duration::ZERO,
        };
        let (most_tries, longest) = trouble.budget(repeat);
        if *tries >= most_tries || since.elapsed() + asked >= longest {
            return Err(error);
        }
        sleep(backoff.pause().max(asked)).await;
    }
}
