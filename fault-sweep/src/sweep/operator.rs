//! The person at the keyboard, who plans and applies: under faults, and then in calm until the plan is empty.

use std::sync::Arc;
use std::time::Duration;

use acceptance_tests::{CLUSTER, STORE};
use anyhow::{Result, bail, ensure};
use sandbox_azure::json::{items, text};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::config::{Config, Extent};
use super::contract::Contract;
use super::witness::Witness;
use super::{Story, access, checks, faults};
use crate::terraform::{Configuration, Plan, State};
use crate::wire::{Troubles, Wire};

/// How many applies in calm may be needed, apart from those that follow an error's advice.
const ROUNDS: usize = 4;
/// How often an error's advice may be needed on the way to one empty plan.
const WAYS_ON: usize = 4;
/// By then, whatever a fault has set in motion has come to rest, and shows in Azure.
const REST: Duration = Duration::from_mins(30);

/// How the warnings end that leave something for the next plan.
const LEFT: [&str; 3] = ["was left unfinished", "has agents with an old token", "has come back"];

/// How a plan and its apply ended.
#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The plan was empty.
    Empty,
    Done,
    /// It succeeded, and warned that it left something for the next plan.
    Unfinished,
    Failed(String),
    Crashed,
}

pub async fn plan(
    witness: &Witness,
    wire: &Arc<Wire>,
    state: &State,
    wanted: &Configuration,
    replace: &[&str],
) -> Plan {
    let writes = wire.writes();
    let plan = Box::pin(state.plan(wire, wanted, replace)).await;
    if wire.writes() != writes {
        witness.breach("a plan wrote to Azure".into());
    }
    tracing::info!("the plan: {:?}\n{}", plan.changes(), plan.warnings());
    plan.diffs().for_each(|diff| tracing::info!("pending in {}: {}", diff.address, diff.before["pending_changes"]));
    plan
}

/// Applies a plan while the witness holds it to what it shows.
pub async fn apply(witness: &Witness, wire: &Arc<Wire>, state: &mut State, plan: Plan) -> Ending {
    let protects = plan.diffs().filter(|it| it.after["deletion_protection"] == true).map(|it| it.address.to_owned());
    let protects = Vec::from_iter(protects);
    let watch = (!plan.outcome.failed() && !plan.changes().is_empty()).then(|| witness.watch(Contract::of(&plan)));
    let ending = tokio::select! {
        biased;
        () = wire.crash.notified() => Ending::Crashed,
        outcome = Box::pin(state.apply(wire, plan)) => match () {
            () if outcome.failed() => Ending::Failed(outcome.errors()),
            () if watch.is_none() => Ending::Empty,
            () if outcome.each_warning().any(|it| LEFT.iter().any(|end| it.summary.ends_with(end))) => Ending::Unfinished,
            () => Ending::Done,
        },
    };
    if matches!(ending, Ending::Done | Ending::Unfinished) {
        witness.succeeded(protects);
    }
    tracing::info!("ended: {ending:?}");
    ending
}

async fn plan_and_apply(witness: &Witness, wire: &Arc<Wire>, state: &mut State, wanted: &Configuration) -> Ending {
    let plan = plan(witness, wire, state, wanted, &[]).await;
    apply(witness, wire, state, plan).await
}

impl Story {
    /// Applies the configuration under faults, once or twice, and then in calm.
    pub async fn converge(&mut self) -> Result<()> {
        for _ in 0..[1, 1, 1, 2][self.chance.usize(..4)] {
            self.try_under_faults().await?;
        }
        self.settle().await
    }

    /// Applies in calm until the plan is empty, and then demands that the cluster is as configured.
    pub async fn settle(&mut self) -> Result<()> {
        let (mut rounds, mut ways_on, mut is_finished) = (0, 0, false);
        loop {
            tracing::info!("--- in calm");
            let is_at_rest = self.disturbed.is_none_or(|since| since.elapsed() >= REST);
            let ending = self.try_once(Troubles::default()).await;
            self.check_witness()?;
            // Azure's word on a node lags, so the plan just after an apply may still ask about one. That costs a round.
            let is_empty = ending == Ending::Empty || self.only_asks;
            ensure!(!is_finished || is_empty, "an apply succeeded, and the next plan is not empty");
            is_finished = is_at_rest && ending == Ending::Done;
            match &ending {
                Ending::Empty if is_at_rest => return self.check().await,
                Ending::Empty => {}
                Ending::Failed(errors) if ways_on < WAYS_ON && self.take_way_on(errors).await? => {
                    (rounds, ways_on) = (0, ways_on + 1);
                }
                _ if rounds == ROUNDS => {
                    bail!("dead end: after {ROUNDS} applies in calm, the next ends with {ending:?}")
                }
                _ => {
                    self.count(if rounds == 0 { "applies in calm" } else { "applies in calm, repeated" });
                    rounds += 1;
                }
            }
            if let Some(since) = self.disturbed {
                sleep_until(since + REST).await;
            }
        }
    }

    /// One plan and apply of the configuration, with no fault but `troubles` and those that are on already.
    pub async fn try_once(&mut self, troubles: Troubles) -> Ending {
        let (wire, wanted) = (self.connect(troubles), self.prepare());
        let replace = if self.replaces_cluster { &[CLUSTER][..] } else { &[] };
        let plan = plan(&self.witness, &wire, &self.state, &wanted, replace).await;
        let asks = |line: &Value| text(line).contains("stopped reporting");
        let pending = Vec::from_iter(plan.diffs().map(|diff| diff.before["pending_changes"].clone()));
        self.only_asks =
            !pending.is_empty() && pending.iter().all(|it| !items(it).is_empty() && items(it).iter().all(asks));
        self.replaces_cluster &= plan.outcome.failed();
        let ending = apply(&self.witness, &wire, &mut self.state, plan).await;
        self.note(&ending);
        ending
    }

    /// One plan and apply under the sandbox's faults and the process's, perhaps beside a second apply and harm to a VM.
    pub async fn try_under_faults(&mut self) -> Result<()> {
        faults::of_azure(&self.sandbox, &mut self.chance, &mut self.tally).await?;
        let troubles = faults::of_process(&mut self.chance, &mut self.tally);
        tracing::info!("--- under faults: {troubles:?}");
        let (wire, rival_wire, wanted) = (self.connect(troubles), self.connect(Troubles::default()), self.prepare());
        let has_rival = self.config.extent == Extent::Everything && self.chance.usize(..8) == 0;
        let (mut rival_state, rival_delay) = (self.state.clone(), Duration::from_secs(self.chance.u64(..600)));
        let may_lose_server = self.config.servers >= 3 && self.config.restore.is_none();

        let own = plan_and_apply(&self.witness, &wire, &mut self.state, &wanted);
        let rival = async {
            if !has_rival {
                return false;
            }
            sleep(rival_delay).await;
            tracing::info!("a second apply begins");
            let ending = plan_and_apply(&self.witness, &rival_wire, &mut rival_state, &wanted).await;
            matches!(ending, Ending::Done | Ending::Unfinished)
        };
        let damage = faults::damage(&self.sandbox, self.chance.fork(), may_lose_server);
        let (ending, rival_won, damage) = tokio::join!(biased; own, rival, damage);

        self.note(&ending);
        self.count(match ending {
            Ending::Crashed => "runs under faults that crashed",
            Ending::Failed(_) => "runs under faults that failed",
            _ => "runs under faults that ended well",
        });
        for what in [damage?, has_rival.then_some("fault: a second apply")].into_iter().flatten() {
            self.count(what);
            self.changes += 1;
        }
        if rival_won {
            self.state = rival_state;
        }
        self.heal().await
    }

    /// Ends all faults. The next apply begins at once, or when all has come to rest.
    pub async fn heal(&mut self) -> Result<()> {
        self.sandbox.fault("clear", None).await?;
        self.disturb().await;
        Ok(())
    }

    pub async fn disturb(&mut self) {
        self.disturbed = Some(Instant::now());
        if self.chance.bool() {
            sleep(REST).await;
        }
    }

    pub fn connect(&mut self, troubles: Troubles) -> Arc<Wire> {
        Wire::new(&self.sandbox, troubles, self.chance.fork())
    }

    pub fn check_witness(&self) -> Result<()> {
        let breaches = self.witness.breaches();
        ensure!(breaches.is_empty(), "{}", breaches.join("; "));
        Ok(())
    }

    fn prepare(&mut self) -> Vec<(String, serde_json::Value)> {
        if self.untaints {
            self.state.untaint();
        }
        self.newest_version = self.newest_version.max(self.config.version);
        self.config.resources()
    }

    /// Counts the changes, of which all tries of one configuration are one, up to the first that succeeds.
    fn note(&mut self, ending: &Ending) {
        let is_retry = self.unfinished.as_ref() == Some(&self.config);
        self.changes += usize::from(!is_retry && *ending != Ending::Empty);
        self.unfinished = matches!(ending, Ending::Failed(_) | Ending::Crashed).then(|| self.config.clone());
    }

    async fn check(&mut self) -> Result<()> {
        self.state.show_to(&self.sandbox);
        let report = self.sandbox.report().await;
        self.tally.insert("requests", report.requests.len() as u64);
        ensure!(report.violations.is_empty(), "violations: {:?}", report.violations);
        match self.config {
            Config { extent: Extent::Everything, .. } => {
                checks::converged(&report, &self.config, &self.markers, &self.witness)?;
                self.check_access(&report).await?;
                for address in [STORE, CLUSTER] {
                    let is_protected = self.state.attributes(address)["deletion_protection"] == true;
                    ensure!(is_protected == self.config.protected, "protection: {address} is not as configured");
                }
            }
            Config { extent: Extent::Statestore, .. } => ensure!(report.vms.is_empty(), "VMs outlive their cluster"),
            Config { extent: Extent::Nothing, .. } => {
                let mut left = checks::resource_ids(&report);
                left.retain(|id| !self.landscape.contains(id) && !access::is_teams(id));
                ensure!(left.is_empty(), "the destroy left {left:?}");
            }
        }
        Ok(())
    }
}
