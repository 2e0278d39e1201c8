//! What one VM holds of its cluster's credentials: on its disk, and in the processes that have read them.

use sandbox_nodes::bootstrap::{Credentials, Files};
use sandbox_nodes::protocol::Generation;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    /// A server's bootstrap files.
    pub files: Files,
    /// What RKE2 and the static pods last loaded. An agent has only the server CAs and the signer of its certificate.
    pub loaded: Option<Credentials>,
    /// A server's RKE2 has got past its bootstrap data, and listens on port 9345.
    pub supervises: bool,
    /// The CAs that its pods read when they started, and the key that signed their tokens.
    pub pods: Option<Credentials>,
    /// The token's digest and the bootstrap data, as the disk's etcd had them when it stopped.
    pub stale_copy: Option<(String, Files)>,
    /// The names that `adopt` has written into `node.json`.
    pub generation: Option<Generation>,
    pub uploads_held: bool,
    /// The id of the last rotation that it committed, with the answer, and of the last that it adopted.
    pub committed: Option<(String, Value)>,
    pub adopted: Option<String>,
    /// How often a command has restarted the unit.
    pub restarts: u32,
    /// How often a command has ended all containers while the Node was not drained.
    pub pods_lost: u32,
}

/// How a cluster's service has gone.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outages {
    pub is_serving: bool,
    /// How often the last server that served the API has stopped.
    pub api: u32,
    pub lacks_keys: bool,
    /// How often an API server has come to lack the key of a stored Secret.
    pub secrets: u32,
}
