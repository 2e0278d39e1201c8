//! What a refresh finds left to do. Each entry is a line of `pending_changes`, and any line makes Terraform plan an
//! update, so that drift which no attribute shows is still applied.
//!
//! The lines are also how an apply learns what its plan has [announced](crate::Announced), so some are read back.

use std::fmt;

use crate::inventory::ScaleSet;
use crate::observed::{Power, Probe, Vm};

const CONVERGE: &str = "bring every node of ";
const REPLACE: &str = "replace ";
const DELETE: [&str; 2] = ["delete ", ", which is not in the configuration"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pending {
    /// A resource, by its type and name.
    Create(String),
    Update(String),
    Grant(String),
    /// The servers' roles on the statestore of this name.
    GiveBack(String),
    /// An identity that was deleted and made again has the same name, and is another.
    NewIdentity(String),
    /// A `cluster` or a `statestore` whose create failed.
    FinishCreate(&'static str),
    FinishRestore,
    FinishRotation,
    RebuildRecord,
    /// A scale set, by its name. Its nodes may be outdated, dead or too many.
    Converge(String),
    UndoEdits(String),
    /// A VM, by its name.
    Start(String),
    Replace(String),
    Repair(String),
    Examine(String),
    Reconnect(String),
    /// A Kubernetes object that an earlier apply has left.
    Delete(String),
    /// What is wrong with a secret or a registry that the cluster refers to.
    LookAgain(String),
    NoServers,
    Resize {
        from: usize,
        to: usize,
        noun: &'static str,
    },
}

/// A scale set beside the state's settings.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// The digest that an apply of the state's settings leaves on it. `None` if it stores other settings.
    pub digest: Option<String>,
    /// Its tags or its model were edited from outside.
    pub edited: bool,
    /// The VMs that were taken out of a backend pool or their security group.
    pub disconnected: Vec<String>,
}

/// What an apply would do to a scale set and to its `vms`, apart from their number.
pub(crate) fn of_scale_set(found: &ScaleSet, compared: &Comparison, vms: &[Vm]) -> Vec<Pending> {
    let model = if compared.digest.is_none() || found.converged != compared.digest {
        Some(Pending::Converge(found.name.clone()))
    } else {
        compared.edited.then(|| Pending::UndoEdits(found.name.clone()))
    };
    let line = |vm: &Vm| {
        let line = match (vm.power, vm.probe) {
            (Power::Stopped, _) => Pending::Start,
            (Power::Failed, _) => Pending::Replace,
            (Power::Running, Probe::Unhealthy) => Pending::Repair,
            (Power::Running, Probe::Silent) => Pending::Examine,
            _ => return None,
        };
        Some(line(vm.name.clone()))
    };
    let disconnected = compared.disconnected.iter().cloned().map(Pending::Reconnect);
    model.into_iter().chain(vms.iter().filter_map(line)).chain(disconnected).collect()
}

impl Pending {
    pub(crate) fn is_convergence(line: &str) -> bool {
        line.starts_with(CONVERGE)
    }

    pub fn is_repair(line: &str) -> bool {
        line.starts_with(REPLACE)
    }

    /// The object whose deletion `line` announces.
    pub fn deleted_by(line: &str) -> Option<&str> {
        line.strip_prefix(DELETE[0])?.strip_suffix(DELETE[1])
    }
}

impl fmt::Display for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(resource) => write!(f, "create {resource}"),
            Self::Update(resource) => write!(f, "update {resource}"),
            Self::Grant(role) => write!(f, "grant {role}"),
            Self::GiveBack(name) => write!(f, "remove the servers' roles on the statestore {name}"),
            Self::NewIdentity(name) => write!(f, "take on the new identity {name}"),
            Self::FinishCreate(noun) => write!(f, "finish building the {noun}"),
            Self::FinishRestore => f.write_str("finish the restore"),
            Self::FinishRotation => f.write_str("finish the rotation"),
            Self::RebuildRecord => f.write_str("rebuild the cluster's record"),
            Self::Converge(name) => write!(f, "{CONVERGE}{name} up to date"),
            Self::UndoEdits(name) => write!(f, "undo changes to the scale set {name}"),
            Self::Start(name) => write!(f, "start {name}, which is stopped"),
            Self::Replace(name) => write!(f, "{REPLACE}{name}, which has failed"),
            Self::Repair(name) => write!(f, "{REPLACE}{name}, which is not Ready"),
            Self::Examine(name) => write!(f, "{REPLACE}{name} if it is not Ready: it has stopped reporting its health"),
            Self::Reconnect(name) => write!(f, "put {name} back into its load balancers and its security group"),
            Self::Delete(object) => write!(f, "{}{object}{}", DELETE[0], DELETE[1]),
            Self::LookAgain(fact) => write!(f, "look again, since the {fact}"),
            Self::NoServers => f.write_str("every server is gone: set etcd_snapshot_restore, or replace the cluster"),
            Self::Resize { from, to, noun } => write!(f, "go from {from} to {to} {noun}"),
        }
    }
}
