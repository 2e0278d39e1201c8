//! The requests that `ctl.sh` takes and the answers that it gives, as `docs/development/node-protocol.md` defines them.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::references::Reference;

/// Linux allows 128 KiB in one environment variable.
const PIECE: usize = 96 * 1024;

/// The length of what Azure adds to a scale set's prefix to name a VM.
pub const SUFFIX: usize = 6;

/// What the name of a group's second scale set has after the first's. No name of a cluster or a pool has two hyphens in a
/// row.
pub const SECOND: &str = "--b";

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Request {
    Status { group: Option<Group> },
    Wait { group: Option<Group>, until: Until, timeout: u64 },
    Diagnose {},
    Logs { id: String, lines: u32, size: usize, offset: usize },
    Found { id: String, objects: Vec<Value> },
    Drain { prefix: String, nodes: Vec<String>, timeout: u64, force: bool },
    Mark { prefix: String, labels: BTreeMap<String, String>, taints: Vec<String>, shield: bool, release: Vec<String> },
    RemoveMember { member: String, successor: String, members: Vec<String>, dead: bool },
    RemoveNodes { prefix: String, nodes: Vec<String> },
    RemoveOthers { keep: Vec<String> },
    Apply { set: &'static str, digest: String, objects: Vec<Value>, prune: Vec<String>, references: Vec<Reference> },
    Snapshot { reason: &'static str, change: Option<String> },
    Publish { site: Option<super::issuer::Site>, also: Vec<Jwk> },
    Fetch { name: String, source: Option<StoreUrls>, token: Option<String> },
    Restore { id: String, name: String, source: Option<StoreUrls>, token: Option<String> },
    Replicate { patience: u64 },
    Rotate { step: &'static str, id: String, secrets: Option<SecretNames>, cas: bool },
    Restart { id: String },
    Withdraw {},
    Flush { patience: u64 },
}

/// A public key, as a JSON web key.
pub type Jwk = Value;

/// How a server reaches a statestore that is not its own.
#[derive(Clone, Debug, Serialize)]
pub struct StoreUrls {
    pub vault_url: String,
    pub container_url: String,
    /// Of a token for the container.
    pub audience: String,
}

/// The secrets that differ between two generations, as `node.json` and a snapshot name them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SecretNames {
    pub server_token: String,
    pub authorities: String,
}

/// The servers, or one pool's agents, and what they should look like.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    pub prefix: String,
    /// `<suffix>:<start of the VM id>`.
    pub nodes: Vec<String>,
    pub revision: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    /// Asks why those that are not Ready are not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub explain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    Installed,
    Booted,
    Job,
    Ready,
    Joined,
}

/// A `wait` that follows an order on the same node, so that one command does for both.
#[derive(Clone, Debug, Serialize)]
pub struct Then {
    pub group: Group,
    pub until: Option<Until>,
    pub timeout: u64,
}

/// An order's answer, with that of its [`Then`] if it could be read and fitted.
#[derive(Debug, Deserialize)]
pub struct Ordered<T> {
    #[serde(flatten)]
    pub answer: T,
    pub status: Option<Status>,
}

/// What keeps a command from acting on the wrong disk, on the wrong cluster, or long after it was sent. And what follows it.
#[derive(Clone, Debug, Serialize)]
pub struct Guard {
    pub nonce: String,
    pub expires: u64,
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub then: Option<Then>,
}

impl Request {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Status { .. } => "status",
            Self::Wait { .. } => "wait",
            Self::Diagnose {} => "diagnose",
            Self::Logs { .. } => "logs",
            Self::Found { .. } => "found",
            Self::Drain { .. } => "drain",
            Self::Mark { .. } => "mark",
            Self::RemoveMember { .. } | Self::RemoveNodes { .. } | Self::RemoveOthers { .. } => "remove",
            Self::Apply { .. } => "apply",
            Self::Snapshot { .. } => "snapshot",
            Self::Publish { .. } => "publish",
            Self::Fetch { .. } => "fetch",
            Self::Restore { .. } => "restore",
            Self::Replicate { .. } => "replicate",
            Self::Restart { .. } => "restart",
            Self::Rotate { .. } => "rotate",
            Self::Withdraw {} => "withdraw",
            Self::Flush { .. } => "flush",
        }
    }

    /// The seconds that the node may take, with room for the work around a wait.
    pub fn time_limit(&self) -> u64 {
        match self {
            Self::Wait { timeout, .. } | Self::Drain { timeout, .. } => timeout + 300,
            Self::Snapshot { .. } | Self::Fetch { .. } | Self::Replicate { .. } | Self::Rotate { .. } => 1800,
            // It may wait ten minutes for its role.
            Self::Publish { .. } => 900,
            Self::Flush { .. } => 1800,
            Self::Apply { references, .. } if !references.is_empty() => 1800,
            _ => 600,
        }
    }

    /// The seconds after which it is worth making sure that the VM still lives.
    pub fn usual_time(&self) -> u64 {
        match self {
            Self::Wait { timeout, .. } => timeout + 10,
            _ => 60,
        }
    }

    /// The command's parameters that carry it. Objects may be secret, so they are sealed to the server's `key`, and
    /// without one there is no way to send them.
    pub fn parameters(&self, guard: Option<&Guard>, key: Option<&str>) -> Option<Vec<(String, String)>> {
        #[derive(Serialize)]
        struct Envelope<'a> {
            format: u32,
            #[serde(flatten)]
            guard: Option<&'a Guard>,
            #[serde(flatten)]
            request: &'a Request,
        }
        let text = json!(Envelope { format: 1, guard, request: self }).to_string();
        let is_secret = match self {
            Self::Found { objects, .. } => !objects.is_empty(),
            other => matches!(other, Self::Apply { .. }),
        };
        let (name, bytes) = match (is_secret, super::gzip(text.as_bytes())) {
            (true, packed) => ("RKE2_SEALED", super::sealing::seal(key?, packed).ok()?),
            (false, packed) => ("RKE2_REQUEST", packed),
        };
        let pieces = bytes.chunks(PIECE / 4 * 3).enumerate();
        Some(pieces.map(|(index, piece)| (format!("{name}_{index}"), BASE64_STANDARD.encode(piece))).collect())
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum Answer<T> {
    Ok(T),
    Booting,
    Refused {
        message: String,
    },
    Failed {
        message: String,
    },
    /// The command never reached the node.
    #[serde(skip)]
    Hung,
}

impl<T: DeserializeOwned> Answer<T> {
    /// Reads the last line of a command's output.
    pub fn parse(output: &str) -> serde_json::Result<Self> {
        serde_json::from_str(output.trim_end().lines().last().unwrap_or_default())
    }
}

/// The answer of a verb that has nothing to tell.
#[derive(Debug, Deserialize)]
pub struct Acknowledged {}

#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    pub nonce: String,
    /// What requests are sealed to. A server gives it, unless it is asked about a pool.
    pub key: Option<String>,
    #[serde(default)]
    pub waited: u64,
    pub boot: BootStatus,
    pub etcd_data: bool,
    pub job: Option<JobStatus>,
    pub cluster: Option<ClusterStatus>,
    pub cluster_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Failed,
    Done,
}

#[derive(Clone, Debug, Deserialize)]
pub struct BootStatus {
    pub state: State,
    pub phase: String,
    pub message: Option<String>,
}

impl From<&BootStatus> for lifecycle::Boot {
    fn from(boot: &BootStatus) -> Self {
        let installed = !matches!(boot.phase.as_str(), "prepare" | "pre_userdata" | "secrets" | "install");
        match boot.state {
            State::Running => Self::Running { installed },
            State::Failed => Self::Failed { installed },
            State::Done => Self::Done,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct JobStatus {
    pub id: String,
    pub state: State,
    pub message: Option<String>,
}

impl From<State> for lifecycle::Job {
    fn from(state: State) -> Self {
        match state {
            State::Running => Self::Running,
            State::Failed => Self::Failed,
            State::Done => Self::Done,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ClusterStatus {
    pub uid: String,
    #[serde(default)]
    flags: String,
    #[serde(default)]
    pub strays: Vec<String>,
    /// The suffixes of Nodes, by what their conditions say.
    #[serde(default)]
    pub reasons: BTreeMap<String, Vec<String>>,
    pub members: Vec<MemberStatus>,
    pub applied: BTreeMap<String, Option<String>>,
    pub snapshot_error: Option<String>,
    pub audit_trouble: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct MemberStatus {
    pub id: String,
    pub node: String,
    pub address: Option<String>,
    pub learner: bool,
    pub healthy: bool,
    pub leader: bool,
}

/// What the cluster knows under one VM's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    Absent,
    /// A Node that an earlier VM of the same name left.
    Leftover,
    Present {
        node: lifecycle::Node,
        current: bool,
    },
}

impl ClusterStatus {
    /// One for each node of the request's group, or `None` if the answer does not have `count` of them.
    pub fn registrations(&self, count: usize) -> Option<Vec<Registration>> {
        let registration = |flags: u8| {
            let has = |bit: u8| flags & bit != 0;
            let node = lifecycle::Node {
                ready: has(0x02),
                labelled: has(0x08),
                cordoned: has(0x10),
                drained: has(0x20),
                shielded: has(0x40),
            };
            match (has(0x01), has(0x80)) {
                (_, true) => Registration::Leftover,
                (false, _) => Registration::Absent,
                (true, _) => Registration::Present { node, current: has(0x04) },
            }
        };
        let flags = hex::decode(&self.flags).ok().filter(|flags| flags.len() == count)?;
        Some(flags.into_iter().map(registration).collect())
    }
}

#[derive(Debug, Deserialize)]
pub struct Diagnosis {
    pub boot: BootStatus,
    pub log: String,
}

/// A part of a node's logs, which are gzipped as a whole.
#[derive(Debug, Deserialize)]
pub struct LogPiece {
    /// Of the whole.
    pub size: usize,
    data: String,
    /// The length of what follows `data` on standard error.
    spilled: usize,
}

impl LogPiece {
    /// Its bytes, with those on `stderr` if they have arrived whole. Otherwise the next piece begins with them.
    pub fn bytes(&self, stderr: &str) -> Option<Vec<u8>> {
        let more = BASE64_STANDARD.decode(stderr.trim_end().lines().last().unwrap_or_default());
        let more = more.ok().filter(|more| more.len() == self.spilled).unwrap_or_default();
        Some([BASE64_STANDARD.decode(&self.data).ok()?, more].concat())
    }
}

#[derive(Debug, Deserialize)]
pub struct Drained {
    pub blocked: Vec<Blocked>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Blocked {
    pub node: String,
    pub pod: String,
    pub budget: Option<String>,
}

/// Each list has as many entries as fit an answer.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Applied {
    pub deferred: usize,
    /// The names of the deferred objects.
    pub waiting: Vec<String>,
    pub rejected: Vec<Rejected>,
    /// The Secrets that stay as they are, since their values could not be read again.
    pub unread: Vec<Rejected>,
    pub kept: Vec<String>,
}

/// An object that the API server will not have, and its reason.
#[derive(Clone, Debug, Deserialize)]
pub struct Rejected {
    pub object: String,
    pub message: String,
}

/// How many audit lines a server has left, and why.
#[derive(Debug, Deserialize)]
pub struct Flushed {
    pub unsent: u64,
    pub message: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Stored {
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Fetched {
    pub rke2_version: String,
    #[serde(flatten)]
    pub secrets: SecretNames,
}

#[derive(Debug, Deserialize)]
pub struct Rotated {
    /// The public half of a new service account key, as a JSON web key.
    pub service_key: Option<Jwk>,
}

#[derive(Debug, Deserialize)]
pub struct Replicated {
    /// How many snapshots there was no time for.
    pub left: usize,
    pub error: Option<String>,
}
