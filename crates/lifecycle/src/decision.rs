//! What a planner can answer. Each variant prints as a line for a person.

use std::fmt;

use crate::observed::{PATIENCE, Power, Vm, named};
use crate::version::Skew;

/// A node planner acts with one [`Action`]. A cluster's or a pool's acts with a list of steps, which do not depend on
/// each other and so run side by side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<A = Action> {
    Done,
    Act(A),
    Wait(Wait),
    Refuse(Refusal),
}

impl Decision {
    /// A node planner's decision as its caller's, in which the action is a `step`. `then` says what follows its end.
    pub fn into_steps<S>(self, step: impl FnOnce(Action) -> S, then: Decision<Vec<S>>) -> Decision<Vec<S>> {
        match self {
            Self::Done => then,
            Self::Act(action) => Decision::Act(vec![step(action)]),
            Self::Wait(wait) => Decision::Wait(wait),
            Self::Refuse(refusal) => Decision::Refuse(refusal),
        }
    }
}

/// What the steps of all planners have in common.
pub trait PlanStep: Clone + PartialEq + fmt::Display {
    /// The step as a node planner's, if it is one. Those are decided from a new observation each time, so after a
    /// failure it is safe to ask again.
    fn action(&self) -> Option<&Action> {
        None
    }

    /// Whether that holds of this step.
    fn is_decided_again(&self) -> bool {
        self.action().is_some()
    }
}

impl PlanStep for Action {
    fn action(&self) -> Option<&Action> {
        Some(self)
    }
}

/// One step on nodes. Servers and agents are named as their Nodes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Raise the scale set's capacity by this many.
    Add(usize),
    Start(Vec<String>),
    Delete(Vec<String>),
    Drain {
        nodes: Vec<String>,
        force: bool,
    },
    /// Remove a member through etcd's API on `survivor`, which first takes over as leader if need be.
    RemoveMember {
        id: String,
        node: String,
        survivor: String,
    },
    DeleteNodes(Vec<String>),
    /// Bring labels and taints up to date, set or lift the autoscaler's shield, and uncordon `release`.
    Mark {
        shield: bool,
        release: Vec<String>,
    },
    Snapshot,
    ApplyAddons,
    ApplyWorkloads,
    /// Write to the cluster's record the one server that may found it, or that there is none.
    RecordFounder(Option<String>),
    Found(String),
    /// Write to the record that the cluster which answers is the cluster, for good.
    RecordFormed,
    Fetch(String),
    /// Write to the record the one server that outlives the restore.
    RecordRestorer(String),
    Restore(String),
    /// Restart RKE2 on these agents, so that they register with the restored cluster.
    Restart(Vec<String>),
    /// Bring these VMs to the scale set's model, which has the health reporter.
    InstallReporter(Vec<String>),
}

impl Action {
    /// Whether the seconds waited count from zero again after it. The steps before a node's deletion leave them as they
    /// are, or a node that was given up on would be waited for again at each one.
    pub fn resets_wait(&self) -> bool {
        use Action::{Add, ApplyAddons, Delete, Found, RecordFormed, Restart, Restore, Start};
        matches!(self, Add(_) | Start(_) | Delete(_) | ApplyAddons | Found(_) | RecordFormed | Restore(_) | Restart(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// For Azure to finish with a VM, or to list one.
    Azure(String),
    Installed(String),
    Booted(String),
    Job(String),
    /// For these nodes to be Ready and, if they are servers, voters.
    Ready(Vec<String>),
    /// For any server to answer for the cluster.
    Cluster,
}

impl Wait {
    /// The node whose log may tell why the wait does not end.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Installed(name) | Self::Booted(name) | Self::Job(name) => Some(name),
            Self::Ready(names) => names.first().map(String::as_str),
            Self::Azure(_) | Self::Cluster => None,
        }
    }
}

/// Why no step is safe. The message says what a person can do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "The cluster has no server left, and founding it again would hide that its data is gone. Set \
         etcd_snapshot_restore to bring it back from a snapshot (the rke2_snapshots data source lists them), or \
         apply with -replace to start an empty cluster."
    )]
    NoServers,
    #[error(
        "No server can read the cluster, so no change is known to be safe. Repair the servers and apply again. If \
         etcd has lost its quorum for good, set etcd_snapshot_restore."
    )]
    Unreadable,
    #[error(
        "etcd has no quorum, with only {healthy} of {voters} voters healthy. Bring the others back and apply again, or \
         set etcd_snapshot_restore."
    )]
    NoQuorum { healthy: usize, voters: usize },
    #[error(
        "The etcd member {0} is healthy, but the servers' scale set has no such VM. If somebody joined it by hand, \
         remove it with `kubectl delete node {0}`, and apply again."
    )]
    ForeignMember(String),
    #[error(
        "The new node {0} did not become Ready. No old node was removed for it. Correct the cause and apply again."
    )]
    NodeFailed(String),
    #[error(
        "Azure has not finished with {0} after {minutes} minutes. Look at its activity log, and apply again.",
        minutes = PATIENCE / 60
    )]
    AzureStuck(String),
    #[error(
        "The node still runs, beside {replaced} of {total} new nodes. Relax the budget and apply again, or set \
         upgrade_settings.undrainable_node_behavior = \"force\"."
    )]
    DrainBlocked { replaced: usize, total: usize },
    #[error("A pod holds the server {0}, so its VM is kept. Relax the pod's budget or move the pod, and apply again.")]
    ServerDrainBlocked(String),
    #[error(
        "Azure keeps placing new servers in zones that already have their share, so one zone's outage could cost \
         quorum. It may be short of this VM size in a zone. Apply again later, or choose another vm_size."
    )]
    UnevenZones,
    #[error("The restore failed on {0}. Correct the cause, or name another snapshot, and apply again.")]
    RestoreFailed(String),
    #[error(
        "The snapshot is restored, but the agent {0} has not come back into the cluster. Repair it, or apply again \
         so that its pool replaces it."
    )]
    NotRejoined(String),
    #[error(
        "An earlier apply began a restore, which may have deleted servers. Set etcd_snapshot_restore again, so that it \
         can end."
    )]
    RestoreUnderWay,
    #[error(
        "The server {0} is not a Ready voter, so no other can be added or removed. This plan did not announce its \
         repair, and the next will. Plan and apply again."
    )]
    UnannouncedRepair(String),
    #[error(
        "The server {0} is not a Ready voter or takes no command, so it cannot be given new credentials. Restart its VM \
         or delete it, and plan and apply again."
    )]
    RotationBlocked(String),
    #[error(
        "The server {0} is not a Ready voter, and no other is replaced beside it. Replace that one first. If several \
         are down, apply, which repairs them all."
    )]
    OtherServerUnwell(String),
    #[error("The other objects were applied, and none was deleted. Correct these, and apply again.")]
    ObjectsRejected,
    #[error("The pool {0} still belongs to it. Destroy that pool first.")]
    HasPool(String),
    #[error(transparent)]
    Skew(#[from] Skew),
}

/// Waits for Azure if it is busy with any of `vms`, since their number and state cannot be relied on until it ends.
pub(crate) fn settle(vms: &[Vm], waited: u64) -> Option<Decision> {
    let name = vms.iter().find(|vm| vm.power == Power::Changing)?.name.clone();
    Some(if waited < PATIENCE {
        Decision::Wait(Wait::Azure(name))
    } else {
        Decision::Refuse(Refusal::AzureStuck(name))
    })
}

/// Starts the stopped ones among `vms`.
pub(crate) fn start<'a>(vms: impl IntoIterator<Item = &'a Vm>) -> Option<Decision> {
    named(vms, |vm| vm.power == Power::Stopped).map(|stopped| Decision::Act(Action::Start(stopped)))
}

/// Waits for nodes that are on their way. A boot is watched on its own VM, where a failure shows at once.
pub(crate) fn watch(pending: &[&Vm]) -> Option<Decision> {
    let wait = match pending.iter().find(|vm| vm.booting()) {
        Some(booting) => Wait::Booted(booting.name.clone()),
        None => Wait::Ready(named(pending.iter().copied(), |_| true)?),
    };
    Some(Decision::Wait(wait))
}

/// Names a few nodes and counts the rest.
pub(crate) struct Few<'a>(pub &'a [String]);

impl fmt::Display for Few<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.len().min(3));
        f.write_str(&shown.join(", "))?;
        if rest.is_empty() { Ok(()) } else { write!(f, " and {} more", rest.len()) }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("finishing, with no node left to change"),
            Self::Act(action) => action.fmt(f),
            Self::Wait(wait) => wait.fmt(f),
            Self::Refuse(refusal) => refusal.fmt(f),
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(1) => f.write_str("adding a node"),
            Self::Add(count) => write!(f, "adding {count} nodes"),
            Self::Start(vms) => write!(f, "starting {}", Few(vms)),
            Self::Delete(vms) => write!(f, "deleting the VM of {}", Few(vms)),
            Self::Drain { nodes, force: false } => write!(f, "draining {}", Few(nodes)),
            Self::Drain { nodes, force: true } => write!(f, "draining {} by force", Few(nodes)),
            Self::RemoveMember { id, node, .. } if node.is_empty() => write!(f, "removing the member {id} from etcd"),
            Self::RemoveMember { node, .. } => write!(f, "removing {node} from etcd"),
            Self::DeleteNodes(nodes) => write!(f, "deleting the Node of {}", Few(nodes)),
            Self::Mark { release, .. } if !release.is_empty() => write!(f, "uncordoning {}", Few(release)),
            Self::Mark { .. } => f.write_str("updating the Nodes' labels, taints and annotations"),
            Self::Snapshot => f.write_str("storing an etcd snapshot"),
            Self::ApplyAddons => f.write_str("applying the add-ons"),
            Self::ApplyWorkloads => f.write_str("applying manifests and charts"),
            Self::RecordFounder(Some(server)) => write!(f, "choosing {server} as the founder"),
            Self::RecordFounder(None) => f.write_str("giving up the founder"),
            Self::Found(server) => write!(f, "founding the cluster on {server}"),
            Self::RecordFormed => f.write_str("recording the cluster as formed"),
            Self::Fetch(server) => write!(f, "checking the snapshot on {server}"),
            Self::RecordRestorer(server) => write!(f, "choosing {server} to restore on"),
            Self::Restore(server) => write!(f, "restoring the snapshot on {server}"),
            Self::Restart(agents) => write!(f, "restarting RKE2 on {}", Few(agents)),
            Self::InstallReporter(vms) => write!(f, "installing the health reporter on {}", Few(vms)),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Azure(vm) => write!(f, "waiting for Azure to finish with {vm}"),
            Self::Installed(vm) => write!(f, "waiting for {vm} to install RKE2"),
            Self::Booted(vm) => write!(f, "waiting for {vm} to join"),
            Self::Job(vm) => write!(f, "waiting for RKE2 to start on {vm}"),
            Self::Ready(nodes) => write!(f, "waiting for {} to be Ready", Few(nodes)),
            Self::Cluster => f.write_str("waiting for a server to answer"),
        }
    }
}
