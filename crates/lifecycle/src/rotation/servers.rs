//! Leads a rotation through its stages.
//!
//! Each stage is a list of tasks, which a run takes from the first. No server is added meanwhile. One that dies is taken
//! away as it would be at any other time, so that none is left that could wake up with the old credentials.

use std::fmt;

use super::{Rotation, Rotations, Stage};
use crate::decision::{Action, Decision, PlanStep, Refusal, Wait, settle, start};
use crate::observed::{PATIENCE, Power, Vm, named};
use crate::servers::{self, Cluster};

#[derive(Clone, Debug)]
pub struct Observed<'a> {
    pub record: &'a Rotations,
    pub vms: Vec<Vm>,
    /// `None` if no server could read it, as is to be expected between two CAs.
    pub cluster: Option<Cluster>,
    pub drain_blocked: bool,
    /// A restore has yet to bring the agents back.
    pub rejoining: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Nodes(Action),
    /// To these servers, side by side.
    Tell(Order, Vec<String>),
    /// Give the secret that every pool's model names its new value.
    StoreAgentToken,
    RenewAgents,
    /// Wait for the agents that were restarted.
    AwaitAgents,
    /// Give the workload identity issuer the keys that the servers accept, and no other.
    PublishKeys,
    WriteRecord(Rotations),
}

/// `docs/development/node-protocol.md` says what each does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Hold,
    RevokeBootstrapTokens,
    Commit,
    Adopt,
    /// The same again, for the pods that started before Kubernetes had published the new CA.
    RestartPods,
    ResignTokens,
    Release,
    AddKey,
    UseKey,
    DropKeys,
    LoadKeys,
}

#[derive(Clone, Debug)]
enum Task {
    OneServer(Order),
    Together(Order),
    InTurn(Order),
    Own(Step),
}

/// How far this run has come in the record's stage.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    task: usize,
    told: Vec<String>,
    /// The servers on which a step has failed, as [`may_fail`] allowed.
    pub failed: Vec<String>,
    /// What [`Step::RenewAgents`] has found.
    pub agents_behind: Option<bool>,
    /// A Secret could not be rewritten, and the agents are still out. A webhook on them may be why.
    pub is_put_off: bool,
}

fn tasks(rotation: &Rotation, rejoining: bool) -> Vec<Task> {
    use Task::{InTurn, OneServer, Own, Together};
    let keys = |order| vec![OneServer(order), Together(Order::LoadKeys)];
    match (rotation.stage, rotation.kinds.authorities) {
        // Bootstrap tokens go first, or one could fetch a certificate of the new CA.
        (Stage::Hold, false) => vec![Together(Order::Hold), OneServer(Order::RevokeBootstrapTokens)],
        // An issuer that cannot be written to is found out while nothing has changed.
        (Stage::Hold, true) => {
            vec![Together(Order::Hold), Own(Step::PublishKeys), OneServer(Order::RevokeBootstrapTokens)]
        }
        (Stage::Commit, _) => vec![Own(Step::StoreAgentToken), OneServer(Order::Commit)],
        // Members with different CAs cannot speak to each other.
        (Stage::Servers, true) => vec![Together(Order::Adopt)],
        (Stage::Servers, false) => vec![InTurn(Order::Adopt)],
        (Stage::Agents, _) => vec![Own(Step::RenewAgents)],
        (Stage::Pods, _) => vec![InTurn(Order::RestartPods)],
        (Stage::Release, true) => {
            let tasks = [OneServer(Order::ResignTokens), Own(Step::PublishKeys), Together(Order::Release)];
            tasks.into_iter().chain((!rejoining).then_some(Own(Step::AwaitAgents))).collect()
        }
        (Stage::Release, false) => vec![Together(Order::Release)],
        (Stage::AddKey, _) => keys(Order::AddKey),
        (Stage::UseKey, _) => keys(Order::UseKey),
        (Stage::DropKeys, _) => keys(Order::DropKeys),
    }
}

/// The next step. `waited` is the seconds since the last progress.
pub fn plan(desired: &servers::Desired, seen: &Observed<'_>, run: &RunState, waited: u64) -> Decision<Vec<Step>> {
    let act = |step| Decision::Act(vec![step]);
    let Some(rotation) = &seen.record.under_way else { return Decision::Done };
    if run.is_put_off {
        // Only the old encryption key is left, which lets nobody in.
        let open = Rotations { under_way: Some(Rotation { fenced: false, ..rotation.clone() }), ..*seen.record };
        return if rotation.fenced { act(Step::WriteRecord(open)) } else { Decision::Done };
    }
    if let Some(decision) = prepare(rotation, &seen.vms, waited) {
        return decision.into_steps(Step::Nodes, Decision::Done);
    }
    let mut tasks = tasks(rotation, seen.rejoining).into_iter().skip(run.task);
    let Some(task) = tasks.next() else {
        let agents_behind = run.agents_behind.unwrap_or(seen.record.agents_behind);
        return act(Step::WriteRecord(Rotations { under_way: rotation.advanced(), agents_behind, ..*seen.record }));
    };

    let is_well = |vm: &Vm| is_well(seen, vm);
    let untold = || seen.vms.iter().filter(|vm| run.can_tell(vm) && !run.told.contains(&vm.name));
    let one = |vm: &Vm| vec![vm.name.clone()];
    let (order, chosen) = match task {
        Task::Own(step) => return act(step),
        Task::OneServer(order) => (order, untold().min_by_key(|vm| !is_well(vm)).map(one)),
        Task::Together(order) => (order, named(untold(), |_| true)),
        // One that has restarted with the old token is down until it is told.
        Task::InTurn(order) => {
            let next = untold().min_by_key(|vm| is_well(vm));
            (order, next.filter(|vm| order != Order::RestartPods || can_spare(seen, vm)).map(one))
        }
    };
    match chosen {
        Some(servers) => act(Step::Tell(order, servers)),
        None => clear(desired, seen, run, waited).into_steps(Step::Nodes, Decision::Done),
    }
}

/// Gets every server running. A boot that a restore has let go on ends first, since its hook may need the API.
fn prepare(rotation: &Rotation, vms: &[Vm], waited: u64) -> Option<Decision> {
    if vms.is_empty() {
        return Some(Decision::Refuse(Refusal::NoServers));
    }
    let booting = vms.iter().find(|vm| vm.booting() && rotation.stage == Stage::Hold && waited < PATIENCE);
    settle(vms, waited).or_else(|| start(vms)).or(booting.map(|vm| Decision::Wait(Wait::Booted(vm.name.clone()))))
}

fn is_well(seen: &Observed<'_>, vm: &Vm) -> bool {
    seen.cluster.as_ref().is_some_and(|cluster| cluster.is_well(vm))
}

/// Whether the run goes on if `order` fails on `server`, which is then taken for dead. That is so only if it was not well
/// before, or a step that breaks every server would have them removed one after the other.
pub fn may_fail(seen: &Observed<'_>, order: Order, server: &str) -> bool {
    let is_for_all =
        matches!(order, Order::Hold | Order::Adopt | Order::RestartPods | Order::Release | Order::LoadKeys);
    is_for_all && seen.vms.iter().any(|vm| vm.name == server && !is_well(seen, vm))
}

/// Whether every other member of etcd votes.
fn can_spare(seen: &Observed<'_>, vm: &Vm) -> bool {
    match &seen.cluster {
        Some(cluster) => cluster.members.iter().all(|member| member.node == vm.name || member.votes()),
        None => seen.vms.len() == 1,
    }
}

/// Has the servers' own planner deal with whatever is in the way, but lets it add nothing.
fn clear(desired: &servers::Desired, seen: &Observed<'_>, run: &RunState, waited: u64) -> Decision {
    let (vms, cluster, drain_blocked) = (seen.vms.clone(), seen.cluster.clone(), seen.drain_blocked);
    match servers::plan(desired, &servers::Observed { vms, cluster, waited, drain_blocked, ..Default::default() }) {
        Decision::Done | Decision::Act(Action::Add(_) | Action::Snapshot) => {
            let blamed = seen.vms.iter().min_by_key(|vm| (run.can_tell(vm), run.told.contains(&vm.name)));
            Decision::Refuse(Refusal::RotationBlocked(blamed.map(|vm| vm.name.clone()).unwrap_or_default()))
        }
        decision => decision,
    }
}

impl RunState {
    fn can_tell(&self, vm: &Vm) -> bool {
        vm.power == Power::Running && !vm.is_hung() && !self.failed.contains(&vm.name)
    }

    /// Notes a step that has ended well, or a new observation if there is none. A task for all servers ends when each
    /// that is `seen` has been told.
    pub fn finish(&mut self, step: Option<&Step>, seen: &Observed<'_>) {
        let Some(rotation) = &seen.record.under_way else { return };
        match step {
            Some(Step::WriteRecord(_)) => return *self = Self { is_put_off: self.is_put_off, ..Self::default() },
            Some(Step::Tell(_, servers)) => {
                self.told.extend(servers.iter().filter(|it| !self.failed.contains(it)).cloned())
            }
            Some(Step::Nodes(_)) | None => {}
            Some(_) => return self.task += 1,
        }
        let is_done = match tasks(rotation, seen.rejoining).get(self.task) {
            Some(Task::OneServer(_)) => true,
            _ => seen.vms.iter().all(|vm| self.told.contains(&vm.name)),
        };
        if is_done && !self.told.is_empty() {
            (self.task, self.told) = (self.task + 1, Vec::new());
        }
    }
}

impl Step {
    /// Whether what the servers last said still holds after it. Asking them again takes half a minute.
    pub fn leaves_servers(&self) -> bool {
        !matches!(self, Self::Nodes(_) | Self::RenewAgents | Self::Tell(Order::Adopt | Order::RestartPods, _))
    }
}

impl PlanStep for Step {
    fn action(&self) -> Option<&Action> {
        match self {
            Self::Nodes(action) => Some(action),
            _ => None,
        }
    }

    fn is_decided_again(&self) -> bool {
        matches!(self, Self::Nodes(_) | Self::Tell(..))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(action) => action.fmt(f),
            Self::Tell(order, servers) => write!(f, "{order} on {}", servers.join(", ")),
            Self::StoreAgentToken => f.write_str("storing the new agent token"),
            Self::RenewAgents => f.write_str("giving the agents their new token"),
            Self::AwaitAgents => f.write_str("waiting for the agents"),
            Self::PublishKeys => f.write_str("publishing the issuer's keys"),
            Self::WriteRecord(_) => f.write_str("recording the rotation's progress"),
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hold => "checking the new secrets and pausing snapshots",
            Self::RevokeBootstrapTokens => "deleting bootstrap tokens",
            Self::Commit => "storing the new credentials in etcd",
            Self::Adopt => "restarting RKE2 with the new credentials",
            Self::RestartPods => "restarting the pods",
            Self::ResignTokens => "renewing service accounts' stored tokens",
            Self::Release => "storing the kubeconfig and resuming snapshots",
            Self::AddKey => "adding an encryption key",
            Self::UseKey => "switching to the new encryption key",
            Self::DropKeys => "rewriting every Secret",
            Self::LoadKeys => "loading the encryption keys",
        })
    }
}
