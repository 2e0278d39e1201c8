//! Chooses the node planner that the cluster's record calls for, and tells it what was seen.

use super::goal::{Goal, Restore};
use super::inventory::Inventory;
use crate::announced::Remainder;
use crate::bootstrap::{self, Mandate};
use crate::decision::{Action, Decision, Refusal};
use crate::observed::{Job, Member, Vm};
use crate::record::{Disk, Phase};
use crate::version::Rke2Version;
use crate::{reporting, restore, servers};

/// The id of the bootstrap job. A disk only ever has one.
pub const BOOTSTRAP_JOB: &str = "found";

/// One round of answers from the servers.
#[derive(Clone, Debug, Default)]
pub struct NodeStatuses {
    pub vms: Vec<Vm>,
    /// One for each of `vms`.
    pub servers: Vec<Server>,
    /// `None` if no server could read it.
    pub cluster: Option<servers::Cluster>,
    /// The last drain ran out of time.
    pub drain_blocked: bool,
    /// The model has the health reporter, and can be brought to a current VM without changing its image.
    pub can_install_reporter: bool,
    /// The Kubernetes objects that the servers have kept, since their deletion was not announced.
    pub kept: Vec<String>,
    /// The user's objects that the API server has rejected in this run.
    pub rejected: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Server {
    pub name: String,
    pub vm_id: String,
    /// `None` if its VM does not say.
    pub version: Option<Rke2Version>,
    /// It was built with an identity that somebody has deleted since, so it can store no snapshot.
    pub has_lost_identity: bool,
    /// `None` if it was not asked, or did not answer.
    pub report: Option<Report>,
}

/// What a server says of its own disk.
#[derive(Clone, Debug)]
pub struct Report {
    pub nonce: String,
    pub etcd_data: bool,
    /// The last job that it ran, by id.
    pub job: Option<(String, Job)>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct RunState {
    added: usize,
    job_started: bool,
    pub snapshot_taken: bool,
    given_reporter: Vec<String>,
    pub fetched: Option<(String, Rke2Version)>,
}

impl RunState {
    pub fn finish(&mut self, action: &Action) {
        match action {
            Action::Add(count) => self.added += count,
            Action::Found(_) | Action::Restore(_) => self.job_started = true,
            Action::Snapshot => self.snapshot_taken = true,
            // A snapshot from before a restore is of the state that has just been replaced.
            Action::RecordFormed => self.snapshot_taken = false,
            Action::InstallReporter(vms) => self.given_reporter.extend(vms.iter().cloned()),
            _ => {}
        }
    }
}

pub(super) fn plan(goal: &Goal, inventory: &Inventory, seen: &NodeStatuses, run: &RunState, waited: u64) -> Decision {
    match (goal.due_restore(inventory), &inventory.record().phase) {
        (Some(due), phase) => restore::plan(goal.version, &seen.for_restore(goal, due, phase, run, waited)),
        (None, Phase::Restoring { .. }) => Decision::Refuse(Refusal::RestoreUnderWay),
        (None, Phase::Formed { .. }) => match servers::plan(&goal.servers, &seen.for_servers(run, waited)) {
            Decision::Done => {
                // One at a time and only beside a whole etcd, in case Azure restarts the VM for it.
                let batch = usize::from(seen.can_install_reporter && seen.well().count() == seen.vms.len());
                reporting::plan(&seen.vms, &run.given_reporter, batch, waited).unwrap_or(Decision::Done)
            }
            decision => decision,
        },
        (None, Phase::Forming { founder }) if goal.may_bootstrap(inventory) => {
            bootstrap::plan(goal.servers.count, &seen.for_bootstrap(seen.mandate(founder.as_ref()), run, waited))
        }
        (None, Phase::Forming { .. } | Phase::Missing) => {
            bootstrap::plan(goal.servers.count, &seen.for_bootstrap(Mandate::Missing, run, waited))
        }
    }
}

impl NodeStatuses {
    /// The versions that Ready voters run.
    pub(super) fn live_versions(&self) -> Vec<Rke2Version> {
        self.well().filter_map(|server| server.version).collect()
    }

    /// What is left once [`plan`] has no step.
    pub(super) fn remainder(&self, desired: &servers::Desired) -> Vec<Remainder> {
        let servers = self.cluster.iter().flat_map(|cluster| servers::remainder(desired, &self.vms, cluster));
        let rejected = self.rejected.iter().cloned().map(Remainder::Rejected);
        servers.chain(self.kept.iter().cloned().map(Remainder::Object)).chain(rejected).collect()
    }

    /// A server that is not a Ready voter, or takes no command.
    pub(super) fn unfit(&self) -> Option<&str> {
        let is_fit = |vm: &Vm| !vm.is_hung() && self.cluster.as_ref().is_some_and(|cluster| cluster.is_well(vm));
        self.vms.iter().find(|vm| !is_fit(vm)).map(|vm| vm.name.as_str())
    }

    fn well(&self) -> impl Iterator<Item = &Server> {
        let is_well = |vm| self.cluster.as_ref().is_some_and(|cluster| cluster.is_well(vm));
        self.vms.iter().zip(&self.servers).filter(move |(vm, _)| is_well(vm)).map(|(_, server)| server)
    }

    /// The server that has this disk, and how the job of this id stands on it. One that did not answer may well have
    /// the disk, and its job counts as running, since waiting on it asks it again.
    fn job_on(&self, disk: &Disk, id: &str) -> Option<(String, Job)> {
        let server = self.servers.iter().find(|server| server.vm_id == disk.vm_id)?;
        let job = match &server.report {
            None => Job::Running,
            Some(report) if report.nonce != disk.nonce => return None,
            Some(Report { job: Some((last, job)), .. }) if last == id => *job,
            Some(_) => Job::NotStarted,
        };
        Some((server.name.clone(), job))
    }

    fn mandate(&self, founder: Option<&Disk>) -> Mandate {
        match founder.map(|disk| self.job_on(disk, BOOTSTRAP_JOB)) {
            None => Mandate::Open,
            Some(Some((name, job))) => Mandate::Founder { name, job },
            Some(None) => Mandate::FounderLost,
        }
    }

    fn for_bootstrap(&self, mandate: Mandate, run: &RunState, waited: u64) -> bootstrap::Observed {
        bootstrap::Observed {
            mandate,
            vms: self.vms.clone(),
            etcd_data: self.servers.iter().flat_map(|server| &server.report).any(|report| report.etcd_data),
            cluster_answers: self.cluster.is_some(),
            tried: run.job_started,
            waited,
        }
    }

    fn for_restore(&self, goal: &Goal, due: &Restore, phase: &Phase, run: &RunState, waited: u64) -> restore::Observed {
        // A server without its identity can fetch no snapshot, so it counts as one that is not in the cluster.
        let usable =
            |(vm, server): (&Vm, &Server)| Vm { node: vm.node.filter(|_| !server.has_lost_identity), ..vm.clone() };
        restore::Observed {
            vms: self.vms.iter().zip(&self.servers).map(usable).collect(),
            count: goal.servers.count,
            restorer: match phase {
                Phase::Restoring { restorer } => self.job_on(restorer, &due.job),
                _ => None,
            },
            fetched: run.fetched.clone(),
            cluster_answers: self.cluster.is_some(),
            snapshot_tried: run.snapshot_taken,
            tried: run.job_started,
            waited,
        }
    }

    fn for_servers(&self, run: &RunState, waited: u64) -> servers::Observed {
        servers::Observed {
            vms: self.vms.clone(),
            cluster: self.cluster.clone(),
            waited,
            added: run.added,
            // The first new server then comes before the snapshot, which it stores before any old one goes.
            snapshot_stored: run.snapshot_taken || self.servers.iter().all(|server| server.has_lost_identity),
            drain_blocked: self.drain_blocked,
        }
    }
}

/// How well placed the server `name` is to act for the cluster; the highest is best. That is a healthy one that is going
/// to stay and is not among `except`, and among equals the `witness`, whose view of the cluster was the last.
pub fn rank(name: &str, vms: &[Vm], members: &[Member], witness: Option<&str>, except: &[String]) -> impl Ord + use<> {
    let is = |test: fn(&Vm) -> bool| vms.iter().any(|vm| vm.name == name && test(vm));
    let votes = members.iter().any(|member| member.node == name && member.votes());
    let is_excepted = except.iter().any(|other| other == name);
    (
        !is(Vm::is_hung),
        votes,
        !is_excepted,
        !is(Vm::cordoned),
        is(Vm::ready),
        witness == Some(name),
        is(|vm| vm.current),
    )
}
