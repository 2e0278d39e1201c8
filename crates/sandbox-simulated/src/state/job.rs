//! What a disk records of its last `found` or `restore`.

use sandbox_nodes::protocol::Location;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const LONGEST_MESSAGE: usize = 600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub work: Work,
    /// Its own steps are done, and it waits for the API.
    pub started_rke2: bool,
    /// It has restored another cluster's snapshot, and these Nodes of the source's are still to be deleted.
    #[serde(default)]
    pub foreign_nodes: Option<Vec<String>>,
    pub outcome: Option<Result<(), String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Found {
        by_client: bool,
    },
    Restore {
        snapshot: String,
        #[serde(default)]
        source: Option<Location>,
        /// The secret that opens it, if that is not the node's own token.
        #[serde(default)]
        token: Option<String>,
    },
}

impl Job {
    pub fn describe(&self) -> Value {
        let (state, message) = match &self.outcome {
            None => ("running", ""),
            Some(Ok(())) => ("done", ""),
            Some(Err(message)) => ("failed", message.as_str()),
        };
        json!({ "id": self.id, "state": state, "message": shorten(message) })
    }
}

/// A message cut to a length that lets any answer fit.
pub fn shorten(message: &str) -> &str {
    &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
}
