//! What a provider's code is given for one call.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{Diagnostic, Diagnostics, Object, Value};

pub struct Context<C> {
    /// What [`Provider::configure`](crate::Provider::configure) made.
    pub client: Arc<C>,
    /// Cancelled when the user interrupts Terraform, which then waits for the answer and saves it.
    pub cancel: CancellationToken,
    pub private: Private,
    warnings: Mutex<Diagnostics>,
    checkpoint: Mutex<Option<Value>>,
}

impl<C> Context<C> {
    pub fn new(client: Arc<C>, cancel: CancellationToken) -> Self {
        Self { client, cancel, private: Private::default(), warnings: Mutex::default(), checkpoint: Mutex::default() }
    }

    /// Adds a warning to the answer, whether the call succeeds or fails.
    pub fn warn(&self, warning: Diagnostic) {
        lock(&self.warnings).push(warning);
    }

    /// Records the state to save should this create or update panic.
    pub fn checkpoint(&self, model: &impl Object) {
        *lock(&self.checkpoint) = Some(model.encode());
    }

    pub(crate) fn take_warnings(&self) -> Diagnostics {
        std::mem::take(&mut lock(&self.warnings))
    }

    pub(crate) fn take_checkpoint(&self) -> Option<Value> {
        lock(&self.checkpoint).take()
    }
}

/// Notes that Terraform keeps with a resource and does not show. They are in the state file, so they are no place
/// for a secret.
///
/// When Terraform replaces a *tainted* resource, destroying it first, it gives `delete` no notes.
#[derive(Default)]
pub struct Private(Mutex<Notes>);

type Notes = BTreeMap<String, serde_json::Value>;

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
enum Stored {
    #[serde(rename = "1")]
    V1 { notes: Notes },
}

impl Private {
    /// The note, if there is one of this type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(lock(&self.0).get(key)?).ok()
    }

    pub fn set(&self, key: &str, value: impl Serialize) {
        lock(&self.0).insert(key.to_owned(), serde_json::json!(value));
    }

    pub fn remove(&self, key: &str) {
        lock(&self.0).remove(key);
    }

    pub(crate) fn load(&self, bytes: &[u8]) -> Result<(), Diagnostic> {
        if !bytes.is_empty() {
            let Stored::V1 { notes } = serde_json::from_slice(bytes).map_err(|_| {
                let detail = "A newer release of the provider may have written it. Upgrade the provider.";
                Diagnostic::error("The resource's private state cannot be read", detail)
            })?;
            *lock(&self.0) = notes;
        }
        Ok(())
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let notes = lock(&self.0).clone();
        if notes.is_empty() { Vec::new() } else { serde_json::json!(Stored::V1 { notes }).to_string().into_bytes() }
    }
}

/// What was recorded before a panic is still wanted after it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
