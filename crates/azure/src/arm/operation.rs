//! Following a long-running operation to its end.

use std::fmt;
use std::time::Duration;

use azure_core::http::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use url::Url;

use super::{Call, address, object};
use crate::error::{Cause, Fault, Stage};
use crate::http::Reply;
use crate::retry::{Backoff, Repeat};
use crate::{Error, Result};

/// Between polls, where Azure asks for no pause. Compute refills an operation's polls at one in four seconds.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(4));

/// Compute refills a scale set's reads at one in five seconds, and the cloud controller needs some of them.
const READ_INTERVAL: Duration = Duration::from_secs(10);

/// Azure gives up on a VM's extensions after 90 minutes, and nothing that we ask of it takes longer.
const LONGEST_WAIT: Duration = Duration::from_mins(100);

/// A request that Azure has accepted. Dropping it stops the waiting, not the work.
#[must_use]
pub struct Operation {
    call: Call,
    method: Method,
    url: Url,
    body: Value,
    watch: Option<Watch>,
    next_poll: Instant,
    backoff: Backoff,
    /// The resource is read during a long pause, to see the end sooner. That stops once it has shown an end.
    reads_resource: bool,
    secrets: Vec<String>,
}

/// Azure's three ways to report progress, in the order of preference.
enum Watch {
    /// `Azure-AsyncOperation` answers 200 with a `status`. An action leaves its result at the `Location` beside it.
    Status { url: Url, result: Option<Url> },
    /// `Location` answers 202 until the end.
    Location(Url),
    /// The resource's own `provisioningState`.
    Resource,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Succeeded,
    Failed,
}

impl State {
    /// Services name their own intermediate states, so every unknown one means "running".
    fn of(name: &Value) -> Option<Self> {
        Some(match name.as_str()?.to_ascii_lowercase().as_str() {
            "succeeded" => Self::Succeeded,
            "failed" | "canceled" | "cancelled" => Self::Failed,
            _ => Self::Running,
        })
    }
}

fn provisioning_state(resource: &Value) -> &Value {
    &resource["properties"]["provisioningState"]
}

impl Operation {
    pub(super) fn new(call: Call, method: Method, url: Url, reply: &Reply, secrets: Vec<String>) -> Result<Self> {
        let body: Value = reply.json()?;
        let link = |header| reply.header(header).map(|link| address::link(&reply.subject, &url, link)).transpose();
        let accepted = reply.status() == 202;
        let is_write = matches!(method, Method::Put | Method::Patch);
        let state = State::of(provisioning_state(&body));

        // A load balancer is `Succeeded` at once and still has the header. Microsoft's own clients stop there too.
        let watch = if is_write && !accepted && state == Some(State::Succeeded) {
            None
        } else if let Some(status) = link("azure-asyncoperation")? {
            Some(Watch::Status { url: status, result: if method == Method::Post { link("location")? } else { None } })
        } else if accepted && let Some(location) = link("location")? {
            // Beside a 201, `Location` only names the new resource.
            Some(Watch::Location(location))
        } else if (accepted && method != Method::Post) || (is_write && (state.is_some() || body.is_null())) {
            Some(Watch::Resource)
        } else {
            None
        };
        let next_poll = Instant::now() + reply.retry_after().unwrap_or_default();
        let backoff = Backoff::new(PAUSES.0, PAUSES.1);
        let reads_resource = is_write && state == Some(State::Running) && matches!(watch, Some(Watch::Status { .. }));
        Ok(Self { call, method, url, body, watch, next_poll, backoff, reads_resource, secrets })
    }

    /// Polls less often, for work that `usually` takes so long.
    pub(crate) fn expect(&mut self, usually: Duration) {
        let pause = (usually / 24).clamp(PAUSES.0, PAUSES.1);
        self.next_poll = self.next_poll.max(Instant::now() + usually.mul_f32(0.95));
        self.backoff = Backoff::new(pause, PAUSES.1);
    }

    /// Waits for the end, and returns the resource as it then is.
    pub async fn wait(mut self) -> Result<Value> {
        self.until(Instant::now() + LONGEST_WAIT).await?.ok_or_else(|| {
            let waited = Fault::uncoded(format!("it began {} minutes ago", LONGEST_WAIT.as_secs() / 60));
            Error::new(self.call.subject(self.method), Cause::Overdue, vec![waited])
                .with_remedy("Look at the resource's activity log, and run this again.")
        })
    }

    /// The same, or `None` if the work goes on after `deadline`. It asks at least once, and can be called again.
    pub async fn until(&mut self, deadline: Instant) -> Result<Option<Value>> {
        let Some(watch) = &self.watch else { return Ok(Some(self.body.clone())) };
        loop {
            let due = self.next_poll.min(deadline);
            if self.reads_resource && due > Instant::now() + 2 * READ_INTERVAL {
                self.reads_resource = timeout_at(due, self.resource_settled()).await.is_err();
            } else if due > Instant::now() {
                sleep_until(due).await;
            }
            let reply = match self.poll(watch).await {
                Ok(reply) => reply,
                Err(error) if error.is_not_found() && self.method == Method::Delete => return Ok(Some(Value::Null)),
                Err(error) => return Err(error.without(&self.secrets)),
            };
            let result = self.conclude(watch, &reply).await?;
            if result.is_some() || Instant::now() >= deadline {
                return Ok(result);
            }
            let asked = reply.retry_after().filter(|asked| !asked.is_zero());
            self.next_poll = Instant::now() + asked.unwrap_or_else(|| self.backoff.pause());
        }
    }

    /// Returns once the resource's own state is final. Compute asks for pauses of up to a minute, however near the end is.
    /// Only the operation tells how it ended, since that state may be another writer's.
    async fn resource_settled(&self) {
        loop {
            sleep(READ_INTERVAL).await;
            let resource = self.poll(&Watch::Resource).await.and_then(|reply| reply.json()).unwrap_or_default();
            if State::of(provisioning_state(&resource)).is_some_and(|state| state != State::Running) {
                return;
            }
        }
    }

    async fn poll(&self, watch: &Watch) -> Result<Reply> {
        match watch {
            Watch::Resource => self.call.read(self.url.clone(), Repeat::ThroughOutage).await,
            Watch::Status { url, .. } => self.follow(url, Repeat::ThroughOutage).await,
            // Here a failed operation shows as the status that the request would have had, had it been quick.
            Watch::Location(url) => {
                self.follow(url, Repeat::UntilVerdict).await.map_err(|error| match error.status() {
                    Some(400 | 409 | 412 | 422) if error.stage() == Stage::Poll => error.caused_by(Cause::Operation),
                    _ => error,
                })
            }
        }
    }

    async fn follow(&self, url: &Url, repeat: Repeat) -> Result<Reply> {
        self.call.read(url.clone(), repeat).await.map_err(|error| match error.stage() {
            Stage::Login => error,
            _ => error.during(Stage::Poll, format!("Waiting for {}", self.call.subject(self.method))),
        })
    }

    /// The result, or `None` while the work goes on.
    async fn conclude(&self, watch: &Watch, reply: &Reply) -> Result<Option<Value>> {
        let body: Value = reply.json()?;
        let name = if let Watch::Status { .. } = watch { &body["status"] } else { provisioning_state(&body) };
        let state = match (watch, State::of(name)) {
            (Watch::Resource, _) if self.method == Method::Delete => State::Running,
            (Watch::Status { .. }, Some(state)) => state,
            _ if reply.status() == 202 => State::Running,
            (Watch::Status { .. }, None) => return Err(reply.unexpected("the operation reports no status")),
            (Watch::Location(_), Some(State::Running)) | (_, None) => State::Succeeded,
            (_, Some(state)) => state,
        };
        Ok(Some(match (state, watch, self.method) {
            (State::Running, ..) => return Ok(None),
            (State::Failed, ..) => return Err(self.failure(name, &body)),
            (_, _, Method::Delete) => Value::Null,
            (_, Watch::Status { result: Some(url), .. }, _) => self.follow(url, Repeat::ThroughOutage).await?.json()?,
            (_, Watch::Status { .. }, Method::Post) => body["properties"]["output"].clone(),
            (_, Watch::Location(_), Method::Post) => body,
            (_, Watch::Resource, _) => object(reply)?,
            _ => object(&self.poll(&Watch::Resource).await?)?,
        }))
    }

    fn failure(&self, state: &Value, body: &Value) -> Error {
        let mut faults = Fault::all_in(&body["error"]);
        if faults.is_empty() {
            faults.push(Fault::uncoded(format!("it ended as {state}, and Azure gave no reason")));
        }
        Error::new(self.call.subject(self.method), Cause::Operation, faults).without(&self.secrets)
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operation").field(&self.call.subject(self.method)).finish()
    }
}
