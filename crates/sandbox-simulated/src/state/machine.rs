//! One VM's disk and processes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use sandbox_nodes::protocol::{Generation, SecretNames};
use sandbox_nodes::rke2_config::Role;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::AuditLog;
use super::cluster::{ClusterId, Snapshot};
use super::custom_data::CustomData;
use super::held::Held;
use super::job::{Job, Work};

const LOG_LINES: usize = 24;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Machine {
    /// The host name in lower case.
    pub name: String,
    pub address: Option<Ipv4Addr>,
    /// Read again from Azure when a saved world is loaded. `None` if it does not start the boot script.
    #[serde(skip)]
    pub data: Option<Arc<CustomData>>,
    /// A number that is new at every power-on, or `None` while the VM is off.
    pub power: Option<u64>,
    pub nonce: Option<String>,
    pub boot: Boot,
    pub job: Option<Job>,
    pub service: Service,
    pub log: VecDeque<String>,
    /// What the verb `logs` keeps in memory, by id.
    #[serde(skip)]
    pub log_copies: BTreeMap<String, Vec<u8>>,

    /// `/etc/rancher/rke2/token` and `agent-token`.
    pub token: Option<String>,
    pub agent_token: Option<String>,
    pub node_password: String,
    /// Release 0.1.0 kept here the `server-ca.crt` that `found` wrote.
    pub server_ca: Option<String>,
    #[serde(default)]
    pub held: Held,
    /// The cluster whose etcd data a server holds, or to which an agent has connected.
    pub cluster: Option<ClusterId>,
    /// Whether RKE2 had `server:` at its first start, once that has happened.
    pub first_start_had_server: Option<bool>,
    pub has_registered: bool,
    /// The issuers of the service account tokens that its pods hold.
    #[serde(default)]
    pub held_issuers: BTreeSet<String>,
    #[serde(default)]
    pub audit: AuditLog,
    pub certificate_age: Duration,
    pub fetched: Option<(String, Snapshot)>,
    /// The secrets that it was stored under, and the name and value of the token that was fetched for it.
    #[serde(default)]
    pub fetched_generation: Option<Generation>,
    #[serde(default)]
    pub fetched_token: Option<(String, String)>,
    /// When an upload last failed, in seconds since 1970, and why.
    pub snapshot_error: Option<(i64, String)>,
    /// The objects of each set that `apply` left in this server's manifests folder.
    #[serde(default)]
    pub manifests: BTreeMap<String, Vec<Manifest>>,
    /// Its etcd member was removed, and its API server and supervisor listen on.
    #[serde(default)]
    pub stranded: bool,
    /// When `withdraw`'s watcher ends, in seconds since 1970, and whether it has closed those two ports.
    #[serde(default)]
    pub watched_until: i64,
    #[serde(default)]
    pub ports_closed: bool,
    /// Its pods have run since before a restore, and still hold what they read then.
    #[serde(default)]
    pub stale_caches: bool,
    /// The service that answers health probes is installed.
    #[serde(default)]
    pub has_reporter: bool,
}

/// `boot.sh`'s progress.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Boot {
    pub finished: BTreeSet<Phase>,
    pub failure: Option<String>,
    /// The present phase has tried for as long as it may.
    pub overdue: bool,
    /// When it last finished a phase, in seconds since 1970.
    #[serde(default)]
    pub advanced: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Prepare,
    PreUserdata,
    Secrets,
    Install,
    Join,
    Start,
    PostUserdata,
    Finish,
}

/// RKE2's systemd unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Service {
    #[default]
    Stopped,
    Starting,
    /// It keeps trying, and logs this.
    Waiting(String),
    /// It exits with this message, and systemd keeps starting it.
    Exiting(String),
    /// Its kubelet has registered.
    Running,
}

impl Boot {
    /// The phase that it is in, unless it is done.
    pub fn phase(&self) -> Option<Phase> {
        use Phase::*;
        [Prepare, PreUserdata, Secrets, Install, Join, Start, PostUserdata, Finish]
            .into_iter()
            .find(|phase| !self.finished.contains(phase))
    }

    /// Goes on from a failure, and does these phases again.
    pub fn resume(&mut self, again: &[Phase]) {
        self.finished.retain(|phase| !again.contains(phase));
        (self.failure, self.overdue) = (None, false);
    }

    pub fn has_ended(&self) -> bool {
        self.failure.is_some() || self.phase().is_none()
    }

    pub fn describe(&self) -> Value {
        let state = match (&self.failure, self.phase()) {
            (Some(_), _) => "failed",
            (None, Some(_)) => "running",
            (None, None) => "done",
        };
        json!({ "state": state, "phase": self.phase().unwrap_or(Phase::Finish) })
    }
}

impl Machine {
    pub fn role(&self) -> Option<Role> {
        self.data.as_ref().map(|data| data.settings.role)
    }

    pub fn is_server(&self) -> bool {
        self.role() == Some(Role::Server)
    }

    pub fn is_installed(&self) -> bool {
        self.boot.finished.contains(&Phase::Install)
    }

    pub fn has_etcd_data(&self) -> bool {
        self.is_server() && self.cluster.is_some()
    }

    /// Reads a file that RKE2's configuration may name.
    pub fn file(&self, path: &str) -> Option<String> {
        match path {
            "/etc/rancher/rke2/token" => self.token.clone(),
            "/etc/rancher/rke2/agent-token" => self.agent_token.clone(),
            _ => self.data.as_ref()?.file(path).map(String::from),
        }
    }

    /// The secrets that a server's `node.json` names now.
    pub fn generation(&self) -> Option<Generation> {
        let SecretNames { server_token, authorities, .. } = self.data.as_ref()?.settings.secrets.clone();
        self.held.generation.clone().or(Some(Generation { server_token: server_token?, authorities: authorities? }))
    }

    /// Adds a line to the log, unless it repeats the last.
    pub fn say(&mut self, line: impl Into<String>) {
        let line = line.into();
        if self.log.back() != Some(&line) {
            self.log.push_back(line);
        }
        self.log.drain(..self.log.len().saturating_sub(LOG_LINES));
    }
}

impl Machine {
    pub fn job_is_running(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.outcome.is_none())
    }

    /// If a job has RKE2 running without `server:`, whether the client sent it.
    pub fn told_to_found(&self) -> Option<bool> {
        match self.job {
            Some(Job { work: Work::Found { by_client }, started_rke2: true, outcome: None, .. }) => Some(by_client),
            _ => None,
        }
    }

    pub fn end_job(&mut self, outcome: Result<(), String>) {
        if let Some(job) = &mut self.job {
            job.outcome.get_or_insert(outcome);
        }
    }
}

/// An object in a server's manifests folder. It is lost with that disk, whether or not it was ever created.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub object: Value,
    /// Since RKE2 last started. Until then RKE2 tries again and again.
    pub applied: bool,
}
