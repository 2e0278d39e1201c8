//! Judges how a cluster stands, for `status` and `rke2_cluster_health`. Nothing is done about it here.

use crate::inventory::ScaleSet;
use crate::observed::{Member, Power, Probe, Vm};
use crate::progress::Roll;
use crate::record::{Phase, Record};
use crate::servers;
use crate::version::Rke2Version;

#[derive(Debug, Default, PartialEq)]
pub struct Health {
    pub nodes: Vec<NodeHealth>,
    /// How many of etcd's voters are healthy, if a server could tell.
    pub etcd_voters: Option<usize>,
    /// What the applies and replacements that are running are doing.
    pub steps: Vec<Step>,
    /// What an apply has yet to do, while none is working on it.
    pub unfinished: Vec<String>,
    /// What is wrong with the servers, etcd, the snapshots, the audit log or the credentials.
    pub problems: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub scale_set: String,
    pub action: String,
    pub roll: Option<Roll>,
    /// In seconds since 1970.
    pub began: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub struct NodeHealth {
    pub name: String,
    /// Its VM's resource id.
    pub id: String,
    pub is_server: bool,
    pub ready: bool,
    pub status: &'static str,
    /// Why it is not Ready, or why that is unknown.
    pub reason: Option<String>,
    pub version: Option<Rke2Version>,
    pub etcd: Option<&'static str>,
}

/// What is known of a node that is not Ready, beyond its [`Vm`].
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// Azure's error.
    pub trouble: Option<String>,
    pub is_hung: bool,
    /// What its Node's conditions say, and what it says itself of its boot.
    pub condition: Option<String>,
    pub boot: Option<String>,
}

impl Health {
    /// Adds a scale set as it was `found` at the time `now`, with its `nodes` and its planner's next `action`. It should have
    /// at least `wanted` nodes.
    pub fn add(
        &mut self,
        (found, now): (&ScaleSet, u64),
        (mut nodes, wanted): (Vec<NodeHealth>, usize),
        (action, roll): (String, Option<Roll>),
    ) {
        let name = &found.name;
        if let Some(change) = found.change.as_ref().filter(|change| change.is_running(now)) {
            self.steps.push(Step { scale_set: name.clone(), action, roll, began: change.began });
            nodes.iter_mut().filter(|node| node.status == "Cordoned").for_each(|node| node.status = "Draining");
        } else if let Some(node) = found.change.as_ref().and_then(|change| change.replaces.as_ref()) {
            self.unfinished
                .push(format!("{name}: the replacement of {} has stopped. Run it again, or apply.", node.name));
        } else if found.converged.is_none() {
            self.unfinished.push(format!("{name}: no apply is running. Plan and apply to finish its last change."));
        } else if nodes.len() < wanted {
            self.unfinished
                .push(format!("{name}: it has {} of {wanted} VMs. Plan and apply to add the rest.", nodes.len()));
        }
        self.nodes.append(&mut nodes);
    }

    /// All that keeps the cluster from being well, a change that has stopped too.
    pub fn findings(&self) -> Vec<String> {
        self.all_problems(None).into_iter().chain(self.unfinished.iter().cloned()).collect()
    }

    pub fn ready_nodes(&self) -> usize {
        self.nodes.iter().filter(|node| node.ready).count()
    }

    /// All problems. With `min_ready`, agents may be down as long as that many nodes are Ready.
    pub fn all_problems(&self, min_ready: Option<usize>) -> Vec<String> {
        let ready = self.ready_nodes();
        let missed = min_ready.filter(|min| ready < *min);
        let counts = |node: &&NodeHealth| !node.ready && (node.is_server || min_ready.is_none() || missed.is_some());
        let too_few = missed.map(|min| format!("{ready} nodes are Ready, and {min} must be"));
        let down = self.nodes.iter().filter(counts).map(|NodeHealth { name, status, reason, .. }| match reason {
            Some(reason) => format!("{name} is {status}: {reason}"),
            None => format!("{name} is {status}"),
        });
        self.problems.iter().cloned().chain(too_few).chain(down).collect()
    }
}

impl NodeHealth {
    /// `answered` says that a server gave the cluster's view of `vm`. Only a server has `members`.
    pub fn of(vm: &Vm, version: Option<Rke2Version>, answered: bool, members: Option<&[Member]>) -> Self {
        let status = match (vm.power, vm.node) {
            (Power::Stopped, _) => "Stopped",
            (Power::Failed, _) => "Failed",
            (Power::Changing, _) => "Changing",
            _ if !answered => "Unknown",
            (_, None) => "NotJoined",
            (_, Some(node)) if !node.ready => "NotReady",
            (_, Some(node)) if node.cordoned => "Cordoned",
            _ => "Ready",
        };
        let etcd =
            members.unwrap_or_default().iter().find(|member| member.node == vm.name).map(|member| match member {
                Member { healthy: false, .. } => "unhealthy",
                Member { learner: true, .. } => "learner",
                Member { leader: true, .. } => "leader",
                _ => "voter",
            });
        let (name, id, is_server) = (vm.name.clone(), String::new(), members.is_some());
        Self { name, id, is_server, ready: vm.ready(), status, reason: None, version, etcd }
    }

    /// Whether it is Ready, if that is known.
    pub fn readiness(&self) -> Option<bool> {
        (self.status != "Unknown").then_some(self.ready)
    }
}

/// Why `vm` is not Ready, by the most telling of the `evidence`. `answered` says that a server gave the cluster's view of it.
pub fn reason(vm: &Vm, answered: bool, evidence: Evidence) -> Option<String> {
    let Evidence { trouble, is_hung, condition, boot } = evidence;
    let hung = is_hung.then(|| "Azure's agent on it does not answer".to_owned());
    let said = Vec::from_iter([condition, boot, hung].into_iter().flatten()).join("; ");
    Some(match vm.power {
        _ if vm.ready() => return None,
        Power::Stopped => "its VM is stopped".into(),
        Power::Failed => trouble.unwrap_or_else(|| "Azure could not make or start its VM".into()),
        Power::Changing => "Azure is creating, starting, stopping or deleting its VM".into(),
        Power::Running if !said.is_empty() => said,
        Power::Running if answered && vm.node.is_none() => "it has no Node".into(),
        Power::Running if answered => "its Node is not Ready, or its boot has not ended".into(),
        Power::Running if vm.probe == Probe::Unhealthy => "it tells Azure that it is unhealthy".into(),
        Power::Running => "no server can read the cluster".into(),
    })
}

/// What is wrong with the cluster's credentials, by its `record`. `is_applying` says that an apply is at work on the servers.
pub fn rotation_problem(record: &Record, is_applying: bool) -> Option<&'static str> {
    match (&record.rotations.under_way, record.rotations.agents_behind) {
        _ if is_applying => None,
        (Some(_), _) => Some("a rotation has stopped before its end. Apply to finish it"),
        (None, true) => {
            Some("some agents missed a rotation, and have an old token. Bring them back or replace them, and apply")
        }
        (None, false) => None,
    }
}

/// What is wrong with the etcd of a cluster that should have `wanted` servers.
pub fn etcd_problems(wanted: usize, vms: &[Vm], members: &[Member]) -> Vec<String> {
    let unwell = members.iter().filter(|member| !member.votes());
    let unwell = unwell.map(|member| format!("etcd's member {} is not a healthy voter", member.node));
    let found = vms.len().min(members.len());
    unwell.chain((found < wanted).then(|| format!("only {found} of {wanted} servers are in etcd"))).collect()
}

/// What an apply is doing to the servers, or would do next. Its snapshot cannot be seen from outside, and is left out.
pub fn next_server_step(desired: &servers::Desired, record: &Record, observed: servers::Observed) -> String {
    if let (Phase::Formed { .. }, Some(rotation)) = (&record.phase, &record.rotations.under_way) {
        return format!("rotating the {}", rotation.kinds);
    }
    match record.phase {
        Phase::Missing | Phase::Forming { .. } => "founding the cluster".into(),
        Phase::Restoring { .. } => "restoring a snapshot".into(),
        Phase::Formed { .. } => {
            servers::plan(desired, &servers::Observed { snapshot_stored: true, ..observed }).to_string()
        }
    }
}
