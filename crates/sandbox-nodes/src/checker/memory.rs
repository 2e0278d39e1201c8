//! What the checker remembers. The rules that read and write it are in the files beside this one.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_azure::machine::{Vm, VmId};
use serde::{Deserialize, Serialize};

use super::secrets;
use crate::bootstrap::Credentials;

/// What the checker remembers. The nodes save it with their own state.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checker {
    pub(super) secrets: secrets::Secrets,
    pub(super) entries: Entries,
    /// The latest cluster of each scale set of servers, by the scale set's id in lower case.
    pub(super) clusters: BTreeMap<String, Record>,
    /// The cluster whose etcd data each server's disk holds.
    pub(super) holders: BTreeMap<VmId, Holder>,
    /// Scale sets whose custom data, and Run Commands whose request, came from somebody other than the client.
    pub(super) by_others: BTreeSet<String>,
    /// VMs that the client stopped while they ran pods.
    pub(super) stopped_undrained: BTreeSet<VmId>,
    /// The Nodes that a drain of the client's has worked on, by name.
    #[serde(default)]
    pub(super) drains_tried: BTreeSet<String>,
    /// Scale sets that the client has never finished creating.
    #[serde(default)]
    pub(super) unfinished: BTreeSet<String>,
    /// Servers that hold a snapshot for a restore, with their scale set.
    pub(super) fetched: BTreeMap<VmId, String>,
    pub(super) suspects: Vec<Suspect>,
    #[serde(default)]
    pub(super) accepted: Accepted,
}

/// The life of one cluster.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub uid: String,
    pub name: String,
    pub incarnation: String,
    /// The ids of the load balancers in front of its servers.
    pub balancers: BTreeSet<String>,
    /// Until it is used, the client may give it up by deleting all of its servers.
    pub used: bool,
    pub destroyed: bool,
    /// Harm that does not count if the cluster is given up.
    pub provisional: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Holder {
    pub uid: String,
    pub scale_set: String,
    /// Another server has since been restored from a snapshot.
    pub superseded: bool,
}

/// What the controller has added, by resource id in lower case.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Entries(pub BTreeMap<String, Shared>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Shared {
    /// The scale set of the servers of the controller's cluster.
    pub cluster: String,
    pub entries: BTreeSet<Entry>,
}

/// A kind of entry, and its name or id in lower case.
pub type Entry = (String, String);

/// A VM that the client deleted, and whose Node and etcd member it must therefore remove.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    /// The UID of `kube-system`.
    pub cluster: String,
    pub vm: VmId,
    pub node: String,
    pub(super) for_restore: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Accepted {
    /// What each cluster accepted when it was last seen.
    pub by_cluster: BTreeMap<String, Credentials>,
    pub revoked: BTreeSet<String>,
}

/// What the name of a group's second scale set ends in.
pub const SECOND: &str = "--b";

/// Both scale sets of a group count as its first.
pub fn scale_set(vm: &Vm) -> String {
    first_of_group(&vm.scale_set_id.to_lowercase()).to_owned()
}

pub fn first_of_group(id: &str) -> &str {
    id.strip_suffix(SECOND).unwrap_or(id)
}
