//! Managed Run Command, which carries a script to a VM without a network path to it.
//!
//! Each command is a resource of its own, which outlives a process that is killed, so later ones sweep them away. Deleting
//! one need not end its script. A VM is given by its resource id and by its `vmId`, since Azure gives a deleted VM's
//! resource id to a new one.

mod guest;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use self::guest::{Guest, SILENCE};
use crate::json::{self, text};
use crate::{Azure, ResourceId, Result, Retries};

/// Azure refills a VM's reads at one in five seconds.
const SLOWEST_POLL: Duration = Duration::from_secs(5);
const FASTEST_POLL: Duration = Duration::from_millis(25);

/// How long after a script's time limit Azure may take to say that it has ended it.
const LAST_REPORT: Duration = Duration::from_mins(5);

pub struct Command<'a> {
    pub vm: &'a ResourceId,
    pub vm_id: &'a str,
    pub location: &'a str,
    /// Goes into its name.
    pub label: &'a str,
    /// Azure's, with `asyncExecution` and `timeoutInSeconds`. The script must do no harm if it runs twice.
    pub properties: Value,
    /// After how long without an end the VM is probed for life, again and again.
    pub expected: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The ends of its standard output and standard error, of which Azure keeps 4 KB each.
    Printed(String, String),
    Failed(String),
    /// The VM's agent does not act. Only the first command that finds this out waits for it.
    Hung,
}

pub struct RunCommands {
    azure: Azure,
    /// Starts the name of every command of ours.
    prefix: &'static str,
    /// By VM id.
    guests: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Guest>>>>,
    /// Every command that this process has sent and not yet removed.
    ours: Mutex<BTreeSet<ResourceId>>,
    /// The least that Azure has taken to start a command. Polling sooner than that is in vain.
    quickest: Mutex<Option<Duration>>,
}

impl RunCommands {
    pub fn new(azure: Azure, prefix: &'static str) -> Self {
        Self { azure, prefix, guests: Mutex::default(), ours: Mutex::default(), quickest: Mutex::default() }
    }

    /// Runs the command to its end, and removes it.
    pub async fn run(&self, command: &Command<'_>) -> Result<Outcome> {
        let mut retries = Retries::default();
        loop {
            let id = self.new_id(command, command.label);
            lock(&self.ours).insert(id.clone());
            let outcome = self.follow(command, &id).await;
            self.remove(command, &id).await;
            lock(&self.ours).remove(&id);
            match outcome {
                Err(error) if error.is_operation_failure() => sleep(retries.after(&error).ok_or(error)?).await,
                outcome => return outcome,
            }
        }
    }

    /// Removes the commands that were left on the VM of `next`. It looks at each VM once, and again after a mishap.
    pub async fn sweep(&self, next: &Command<'_>) -> Result<()> {
        let (guest, probe) = (self.guest(next), self.new_id(next, "probe"));
        let mut guest = guest.lock().await;
        if !guest.is_ready(&probe).await || std::mem::replace(&mut guest.is_swept, true) {
            return Ok(());
        }
        let commands = self.azure.at(format!("{}/runCommands", next.vm)).list_or_empty().await?;
        for id in commands.iter().filter_map(json::id).filter(|id| id.name().starts_with(self.prefix)) {
            if !lock(&self.ours).contains(&id) && guest.is_ready(&probe).await {
                tracing::debug!("deleting {} {}", id.kind(), id.name());
                guest.delete(&id).await?;
            }
        }
        Ok(())
    }

    /// Whether the last command found this VM hung.
    pub fn is_hung(&self, vm_id: &str) -> bool {
        lock(&self.guests).get(vm_id).is_some_and(|guest| guest.try_lock().is_ok_and(|guest| guest.is_hung))
    }

    fn guest(&self, command: &Command<'_>) -> Arc<tokio::sync::Mutex<Guest>> {
        let new = || Arc::new(Guest::new(self.azure.clone(), command.location).into());
        lock(&self.guests).entry(command.vm_id.to_owned()).or_insert_with(new).clone()
    }

    /// Azure does not run a command again under a name and a body that it has seen.
    fn new_id(&self, command: &Command<'_>, label: &str) -> ResourceId {
        command.vm.child("runCommands", &format!("{}{label}-{:016x}", self.prefix, fastrand::u64(..)))
    }

    /// Has Azure delete a command. Nothing waits for that to end.
    async fn remove(&self, command: &Command<'_>, id: &ResourceId) {
        let guest = self.guest(command);
        let mut guest = guest.lock().await;
        if !guest.is_hung
            && guest.is_ready(&self.new_id(command, "probe")).await
            && let Err(error) = guest.discard(id).await
        {
            tracing::debug!("left a command for the next sweep: {error}");
            guest.is_swept = false;
        }
    }

    /// Starts the command `id`, or a probe of that name, and says whether the VM took it within `limit`.
    async fn start(&self, command: &Command<'_>, id: &ResourceId, is_probe: bool, limit: Duration) -> Result<bool> {
        let guest = self.guest(command);
        let mut guest = guest.lock().await;
        if guest.is_ready(&self.new_id(command, "probe")).await {
            if is_probe { guest.probe(id, limit).await } else { guest.put(id, &command.properties, limit).await }?;
            let began = Instant::now();
            guest.expect(self.quickest());
            guest.settle().await?;
            let mut quickest = lock(&self.quickest);
            *quickest = quickest.iter().copied().chain((!guest.is_hung).then(|| began.elapsed())).min();
        }
        Ok(!guest.is_hung)
    }

    fn quickest(&self) -> Duration {
        lock(&self.quickest).unwrap_or_default()
    }

    /// Starts the command and follows it.
    async fn follow(&self, command: &Command<'_>, id: &ResourceId) -> Result<Outcome> {
        match self.start(command, id, false, SILENCE).await {
            Ok(true) => {}
            Ok(false) => return Ok(Outcome::Hung),
            // The operation also fails for what else is wrong with the VM, and when a later one overtakes it.
            Err(error) if error.is_operation_failure() && self.has_begun(id).await? => tracing::debug!("{error}"),
            Err(error) => return Err(error),
        }
        let limit = Duration::from_secs(command.properties["timeoutInSeconds"].as_u64().unwrap_or_default());
        // The first polls spend the reads that were refilled while the command started.
        let (began, mut pause) = (Instant::now(), (self.quickest() / 16).clamp(FASTEST_POLL, SLOWEST_POLL));
        let (mut last_sign, mut is_alive) = (began, true);
        while began.elapsed() < limit + LAST_REPORT {
            let Some(view) = self.view(id).await? else {
                return Ok(Outcome::Failed("it was deleted while it ran".into()));
            };
            match text(&view, "executionState") {
                "Succeeded" => return Ok(Outcome::Printed(text(&view, "output").into(), text(&view, "error").into())),
                state @ ("Failed" | "TimedOut" | "Canceled") => {
                    let (message, error) = (text(&view, "executionMessage"), text(&view, "error"));
                    return Ok(Outcome::Failed(format!("{state}: {message} {error}")));
                }
                _ if !is_alive => return Ok(Outcome::Hung),
                _ if last_sign.elapsed() >= command.expected => {
                    let probe = self.new_id(command, "probe");
                    let limit = SILENCE.saturating_sub(command.expected);
                    is_alive = !matches!(self.start(command, &probe, true, limit).await, Ok(false));
                    last_sign = Instant::now();
                    self.remove(command, &probe).await;
                }
                _ => sleep(pause).await,
            }
            pause = (pause * 5 / 4).min(SLOWEST_POLL);
        }
        Ok(Outcome::Failed("the VM's agent never reported its end".into()))
    }

    async fn has_begun(&self, id: &ResourceId) -> Result<bool> {
        Ok(self.view(id).await?.is_some_and(|view| ["Running", "Succeeded"].contains(&text(&view, "executionState"))))
    }

    async fn view(&self, id: &ResourceId) -> Result<Option<Value>> {
        let command = self.azure.at(id).query("$expand", "instanceView").get().await?;
        Ok(command.map(|mut command| command["properties"]["instanceView"].take()))
    }
}

/// What the mutexes guard is whole between any two statements, so a panic elsewhere cannot spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
