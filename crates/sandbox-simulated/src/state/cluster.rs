//! A cluster: its etcd members, and what they store.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{Credentials, Files, Kind};
use sandbox_nodes::cloud_controller::Service;
use sandbox_nodes::cloud_controller::charts::Placement;
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::labels::{Taint, UNINITIALIZED};
use sandbox_nodes::rke2_config::MustMatch;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::etcd::Etcd;
use super::held::Outages;

/// Tells etcd clusters apart. A restore makes a new one, with the snapshot's UID.
pub type ClusterId = u32;

#[derive(Debug, Serialize, Deserialize)]
pub struct Cluster {
    pub etcd: Etcd,
    pub store: Store,
    /// The disks that hold its etcd data.
    pub servers: BTreeSet<VmId>,
    pub agents: BTreeSet<VmId>,
    /// Why the cloud controller or the disk driver cannot do its work.
    pub addon_error: Option<String>,
    /// What the checker calls it, if that is not its UID.
    #[serde(default)]
    pub alias: Option<String>,
    #[serde(default)]
    pub outages: Outages,
}

impl Cluster {
    /// Tells a copy from its source, which has the same UID.
    pub fn identity(&self) -> &str {
        self.alias.as_ref().unwrap_or(&self.store.uid)
    }
}

/// What etcd holds, and so what a snapshot brings back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Store {
    /// Of the `kube-system` namespace.
    pub uid: String,
    /// Release 0.1.0 stored this in place of `bootstrap`. It is empty once that is filled in.
    pub server_ca: String,
    #[serde(default)]
    pub bootstrap: Files,
    /// The digest of the password that `bootstrap` is encrypted with.
    pub server_password: String,
    /// The fingerprint of each key that some Secret is stored under.
    #[serde(default)]
    pub secret_keys: BTreeSet<String>,
    /// The fingerprints of the CAs in `kube-root-ca.crt`, which pods read when they start.
    #[serde(default)]
    pub root_ca: Vec<String>,
    pub must_match: MustMatch,
    /// Whether the CNI's chart has been installed.
    pub has_cni: bool,
    #[serde(default)]
    pub cilium_lacks_kube_proxy: bool,
    pub nodes: BTreeMap<String, Node>,
    pub node_passwords: BTreeMap<String, String>,
    /// By `Kind.group/namespace/name`.
    pub objects: BTreeMap<String, Value>,
    /// The digest and the keys of each set that was applied. The digest is empty unless it was applied whole.
    pub sets: BTreeMap<String, (String, BTreeSet<String>)>,
    /// The Services that the cloud controller has worked on, by UID.
    pub balanced: BTreeMap<String, Service>,
    /// Whether the load balancers have seen the present Services and Nodes.
    pub balancers_are_current: bool,
    /// By the UID of their claim.
    pub volumes: BTreeMap<String, Volume>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// The VM whose kubelet last reported.
    pub vm: VmId,
    pub is_server: bool,
    /// Whether that kubelet still reports.
    pub alive: bool,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub provider_id: Option<String>,
    /// The annotations `rke2-azure/booted` and `rke2-azure/owned`.
    pub booted: Option<VmId>,
    pub owned_labels: BTreeSet<String>,
    pub owned_taints: BTreeSet<String>,
    pub cordoned: bool,
    /// Whether it runs pods that a drain would evict.
    pub has_pods: bool,
    pub shielded: bool,
}

impl Node {
    pub fn is_initialized(&self) -> bool {
        self.provider_id.is_some() && self.taints.iter().all(|taint| taint.key != UNINITIALIZED)
    }

    pub fn is_drained(&self) -> bool {
        self.cordoned && !self.has_pods
    }

    /// Whether it has all of these labels and taints, and none of the provider's beside them.
    pub fn is_marked(&self, labels: &BTreeMap<String, String>, taints: &[Taint]) -> bool {
        labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
            && taints.iter().all(|taint| self.taints.contains(taint))
            && self.owned_labels.iter().all(|key| labels.contains_key(key) || !self.labels.contains_key(key))
            && self.taints.iter().all(|taint| !self.owned_taints.contains(&taint.key) || taints.contains(taint))
    }

    pub fn mark(&mut self, labels: &BTreeMap<String, String>, taints: &[Taint]) {
        self.labels.retain(|key, _| !self.owned_labels.contains(key));
        self.labels.extend(labels.clone());
        let is_replaced = |old: &Taint| taints.iter().any(|new| (&new.key, &new.effect) == (&old.key, &old.effect));
        self.taints.retain(|taint| !self.owned_taints.contains(&taint.key) && !is_replaced(taint));
        self.taints.extend_from_slice(taints);
        self.owned_labels = labels.keys().cloned().collect();
        self.owned_taints = taints.iter().map(|taint| taint.key.clone()).collect();
    }
}

impl Store {
    pub fn opens_with(&self, password: &str) -> bool {
        self.server_password == sha256(password)
    }

    /// Whether every Secret can be decrypted.
    pub fn can_be_read_with(&self, credentials: &Credentials) -> bool {
        self.secret_keys.iter().all(|key| credentials.has(Kind::EncryptionKeys, key))
    }

    /// A Node on which the scheduler would put such a pod.
    pub fn place(&self, placement: &Placement) -> Option<&Node> {
        self.nodes.values().find(|node| node.alive && !node.cordoned && placement.fits(&node.labels, &node.taints))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u64,
    pub rke2_version: String,
    pub store: Store,
}

/// The disk of a claim. Every claim is taken to be used by one pod on an agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Volume {
    pub disk: String,
    /// The zone label of the Nodes that can use it.
    pub zone: Option<String>,
    pub retain: bool,
    /// The provider id of the Node that it is attached to.
    pub attached: Option<String>,
}
