//! Tries again what has failed in a way that can pass. Single requests are repeated by the crate `azure`.

use azure::Retries;
use tokio::time::sleep;

use super::run::{Event, Run};
use crate::error::{Error, Result};
use crate::infra::backoff;

/// How many attempts in a row may fail in a way that can pass. Those that Azure has a budget for are not counted.
pub const ATTEMPTS: u32 = 6;

/// The same for a command whose failure is only warned of, and which no later apply sends again.
pub const FEW_ATTEMPTS: u32 = 3;

/// Repeats work that reads before it writes, while its failures can pass, up to [`ATTEMPTS`] or fewer `attempts`.
pub async fn retry<T, F: Future<Output = Result<T>>>(run: &Run<'_>, attempts: u32, work: impl Fn() -> F) -> Result<T> {
    let mut failures = Failures::default();
    loop {
        match work().await {
            Err(error) if failures.count + 1 < attempts => failures.absorb(run, error).await?,
            done => return done,
        }
    }
}

/// The attempts that have failed in a row.
#[derive(Default)]
pub struct Failures {
    count: u32,
    of_azure: Retries,
}

impl Failures {
    /// Pauses for the next attempt, or gives `error` back if there is to be none.
    pub async fn absorb(&mut self, run: &Run<'_>, error: Error) -> Result<()> {
        let pause = match &error {
            Error::Azure(error) if error.needs_another_look() => self.of_azure.after(error),
            _ => {
                self.count += 1;
                // Together these outlast the five seconds for which etcd refuses changes after one.
                (error.is_transient() && self.count < ATTEMPTS).then(|| backoff(self.count + 1))
            }
        };
        let Some(pause) = pause else { return Err(error) };
        run.emit(Event::Retrying(&error));
        sleep(pause).await;
        Ok(())
    }
}
