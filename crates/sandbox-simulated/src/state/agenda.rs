//! What runs now, and what will run later.
//!
//! With a speed, a delay is a timer. Without one it is only an order: the shortest delay ends when nothing runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use sandbox_azure::machine::{Azure, VmId};
use tokio::task::AbortHandle;

use super::cluster::ClusterId;

/// Something that runs until it is done or can go no further.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    On(VmId, Unit),
    /// The etcd leader's look at its learner.
    Learner(ClusterId),
    /// The controller manager's update of every `kube-root-ca.crt`.
    RootCa(ClusterId),
    /// The cloud controller and the disk driver.
    Addons(ClusterId),
}

/// A program on one VM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Boot,
    /// The end of the time for which a phase of the boot keeps trying.
    Patience,
    Rke2,
    /// The audit log's uploader.
    Audit,
    Job,
    /// A scheduled snapshot and its upload.
    Schedule,
    /// A pass of the copying to a second statestore.
    Replica,
}

/// What runs the programs, and owns the agenda behind its lock.
#[async_trait]
pub trait Driver: Send + Sync {
    async fn run(self: Arc<Self>, program: &Program);

    /// Changes the agenda, and passes on the change's answer.
    fn amend(&self, change: &mut dyn FnMut(&mut Agenda) -> bool) -> bool;
}

struct Run {
    ticket: u64,
    /// It was started while it ran, so it may have missed something.
    again: bool,
    task: AbortHandle,
}

pub struct Agenda {
    azure: Azure,
    driver: Option<Weak<dyn Driver>>,
    tickets: u64,
    running: BTreeMap<Program, Run>,
    timers: BTreeMap<Program, (u64, AbortHandle)>,
    /// Without a speed: delays, in seconds, that end by themselves.
    delayed: BTreeMap<Program, u64>,
    /// Without a speed: time limits, which end only when a command waits. The client may yet mend the cause.
    limits: BTreeMap<Program, u64>,
    /// Programs that need something to change outside them.
    blocked: BTreeSet<Program>,
}

pub fn is_instant(azure: &Azure) -> bool {
    azure.scaled(Duration::from_secs(86_400)).is_zero()
}

impl Agenda {
    pub fn new(azure: Azure, driver: Weak<dyn Driver>) -> Self {
        let (running, timers, delayed, limits, blocked) = Default::default();
        Self { azure, driver: Some(driver), tickets: 0, running, timers, delayed, limits, blocked }
    }

    /// Runs a program now, or again as soon as it ends.
    pub fn start(&mut self, program: Program) {
        self.blocked.remove(&program);
        if let Some(run) = self.running.get_mut(&program) {
            run.again = true;
            return;
        }
        let Some(driver) = self.driver.as_ref().and_then(Weak::upgrade) else { return };
        let (ticket, key) = (self.ticket(), program.clone());
        let task = self.azure.spawn(async move {
            loop {
                driver.clone().run(&program).await;
                if !driver.amend(&mut |agenda| agenda.ended(&program, ticket)) {
                    break;
                }
            }
        });
        self.running.insert(key, Run { ticket, again: false, task });
    }

    /// Runs a program after this many of Azure's seconds, unless it is already due.
    pub fn after(&mut self, seconds: u64, program: Program) {
        if is_instant(&self.azure) {
            self.delayed.entry(program).or_insert(seconds);
        } else {
            self.alarm(self.azure.scaled(Duration::from_secs(seconds)), program);
        }
    }

    /// As [`Agenda::after`], for a program that gives up on something.
    pub fn limit(&mut self, seconds: u64, program: Program) {
        if is_instant(&self.azure) {
            self.limits.entry(program).or_insert(seconds);
        } else {
            self.after(seconds, program);
        }
    }

    /// Runs a program after this long by the clock, whatever the speed, unless it is already due.
    pub fn alarm(&mut self, delay: Duration, program: Program) {
        if self.timers.contains_key(&program) {
            return;
        }
        let (ticket, key, driver) = (self.ticket(), program.clone(), self.driver.clone());
        let task = self.azure.spawn(async move {
            tokio::time::sleep(delay).await;
            let Some(driver) = driver.as_ref().and_then(Weak::upgrade) else { return };
            driver.amend(&mut |agenda| {
                let is_due = agenda.timers.get(&program).is_some_and(|(current, _)| *current == ticket);
                if is_due {
                    agenda.timers.remove(&program);
                    agenda.start(program.clone());
                }
                is_due
            });
        });
        self.timers.insert(key, (ticket, task));
    }

    /// Runs a program at the next [`Agenda::wake`].
    pub fn block(&mut self, program: Program) {
        self.blocked.insert(program);
    }

    /// Something has changed that a blocked program may have been waiting for.
    pub fn wake(&mut self) {
        std::mem::take(&mut self.blocked).into_iter().for_each(|program| self.start(program));
    }

    /// Ends a program, and forgets that it was due.
    pub fn cancel(&mut self, program: &Program) {
        let tasks =
            [self.running.remove(program).map(|run| run.task), self.timers.remove(program).map(|timer| timer.1)];
        tasks.iter().flatten().for_each(AbortHandle::abort);
        self.delayed.remove(program);
        self.limits.remove(program);
        self.blocked.remove(program);
    }

    pub fn cancel_all(&mut self) {
        let programs: Vec<_> = self.running.keys().chain(self.timers.keys()).cloned().collect();
        programs.iter().for_each(|program| self.cancel(program));
        self.driver = None;
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// If nothing runs, ends the shortest delay.
    pub fn advance(&mut self) {
        if self.is_idle() {
            take_shortest(&mut self.delayed, 0)
                .into_iter()
                .flat_map(|due| due.1)
                .for_each(|program| self.start(program));
        }
    }

    /// Ends the shortest time limit that is longer than `passed`, and returns its length.
    pub fn expire(&mut self, passed: u64) -> Option<u64> {
        let (seconds, programs) = take_shortest(&mut self.limits, passed)?;
        programs.into_iter().for_each(|program| self.start(program));
        Some(seconds)
    }

    /// Whether the program must run again.
    fn ended(&mut self, program: &Program, ticket: u64) -> bool {
        let Some(run) = self.running.get_mut(program).filter(|run| run.ticket == ticket) else { return false };
        let again = std::mem::take(&mut run.again);
        if !again {
            self.running.remove(program);
        }
        again
    }

    fn ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }
}

fn take_shortest(delays: &mut BTreeMap<Program, u64>, above: u64) -> Option<(u64, Vec<Program>)> {
    let shortest = *delays.values().filter(|seconds| **seconds > above).min()?;
    Some((shortest, delays.extract_if(.., |_, seconds| *seconds == shortest).map(|(program, _)| program).collect()))
}
