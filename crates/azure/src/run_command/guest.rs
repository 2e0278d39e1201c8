//! The writes to one VM's commands, and what they tell of its guest agent. They go one after the other, except that
//! nothing waits for a finished command to be deleted.
//!
//! Each such write ends only once the agent has acted on it. So one that is overdue shows a VM that hangs, minutes before
//! Azure says so. It is kept and asked about again, which costs no waiting, and the VM is back as soon as it has ended.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::retry::Trouble;
use crate::{Azure, Operation, ResourceId, Result};

/// How long a guest agent may give no sign of life. Starting a command takes it about half a minute.
pub const SILENCE: Duration = Duration::from_secs(165);

pub struct Guest {
    azure: Azure,
    location: String,
    /// The last write, and when it is overdue. Azure may refuse another while it is under way.
    pending: Option<(Operation, Instant)>,
    /// The deletions that have not been seen to end.
    discarded: Vec<Operation>,
    pub is_hung: bool,
    /// No command of ours is known to be left on it.
    pub is_swept: bool,
}

impl Guest {
    pub fn new(azure: Azure, location: &str) -> Self {
        let location = location.to_owned();
        Self { azure, location, pending: None, discarded: Vec::new(), is_hung: false, is_swept: false }
    }

    /// Waits until the VM can take a write, and says whether it does. One that hangs is given the command `probe` to show
    /// its return by, unless it has another.
    pub async fn is_ready(&mut self, probe: &ResourceId) -> bool {
        self.is_swept &= self.settle().await.is_ok() && !self.is_hung;
        if self.is_hung
            && self.pending.is_none()
            && let Err(error) = self.probe(probe, Duration::ZERO).await
        {
            tracing::debug!("could not probe a VM that hangs: {error}");
        }
        !self.is_hung
    }

    /// Waits for the end of the last write, or until it is overdue. Only its success shows that the VM lives, since
    /// Azure fails an operation for many reasons of its own.
    pub async fn settle(&mut self) -> Result<()> {
        let Some((operation, deadline)) = &mut self.pending else { return Ok(()) };
        let ended = operation.until(*deadline).await;
        if !matches!(ended, Ok(None)) {
            self.pending = None;
        }
        self.is_hung = ended?.is_none();
        Ok(())
    }

    /// Starts a command that does nothing.
    pub async fn probe(&mut self, id: &ResourceId, limit: Duration) -> Result<()> {
        let properties = json!({ "source": { "script": "true" }, "asyncExecution": true });
        self.put(id, &properties, limit).await
    }

    pub async fn put(&mut self, id: &ResourceId, properties: &serde_json::Value, limit: Duration) -> Result<()> {
        let body = json!({ "location": self.location, "properties": properties });
        let started = self.azure.at(id).patient_for(limit).start_put(&body).await;
        self.follow(started, limit)
    }

    /// Has the last write polled as one that `usually` takes so long.
    pub fn expect(&mut self, usually: Duration) {
        self.pending.iter_mut().for_each(|(operation, _)| operation.expect(usually));
    }

    pub async fn delete(&mut self, id: &ResourceId) -> Result<()> {
        let started = self.azure.at(id).patient_for(SILENCE).start_delete().await;
        self.follow(started, SILENCE)
    }

    /// Has Azure delete a command that has ended.
    pub async fn discard(&mut self, id: &ResourceId) -> Result<()> {
        // One that failed, as when a later write overtook it, has left its command for the next sweep.
        for mut earlier in std::mem::take(&mut self.discarded) {
            match earlier.until(Instant::now()).await {
                Ok(None) => self.discarded.push(earlier),
                ended => self.is_swept &= ended.is_ok(),
            }
        }
        self.delete(id).await?;
        self.discarded.extend(self.pending.take().map(|(operation, _)| operation));
        Ok(())
    }

    fn follow(&mut self, started: Result<Operation>, limit: Duration) -> Result<()> {
        match started {
            Ok(operation) => self.pending = Some((operation, Instant::now() + limit)),
            // Somebody else's write to it does not end.
            Err(error) if Trouble::of(&error) == Some(Trouble::Busy) => self.is_hung = true,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
