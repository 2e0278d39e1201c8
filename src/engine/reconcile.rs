//! The loop: observe, ask the planner, carry out its steps side by side, and repeat.
//!
//! It knows no kind of resource. It owns what every planner needs and none can have: the clock, the pauses, the retries,
//! and the events.

use std::time::Duration;

use lifecycle::progress::Stopwatch;
use lifecycle::{Decision, PlanStep, Refusal, Wait};
use tokio::time::{Instant, sleep};

use super::explain;
use super::observe::Fleet;
use super::retry::Failures;
use super::run::{Event, Run};
use crate::error::{Error, Result};
use crate::infra::{all, backoff};

/// How often the same steps may be taken, with none other between, before they count as having no effect.
const REPEATS: u32 = 10;

/// One planner, joined to what observes for it and what carries out its steps.
pub trait Reconciler: Send + Sync {
    type Step: PlanStep + Send + Sync;
    /// What a step finds out by being taken.
    type Reply: Send;

    /// Names what is worked on, in each line of the log.
    fn subject(&self) -> String;

    /// Reads again what may have changed, after waiting on a node if `wait` says so. Returns the seconds that the node
    /// waited. A planner that needs only what it began with and its replies reads nothing.
    fn observe(&mut self, _wait: Option<&Wait>) -> impl Future<Output = Result<u64>> + Send {
        async { Ok(0) }
    }

    /// The VMs by which progress is measured, as last observed.
    fn fleet(&self) -> Option<&Fleet> {
        None
    }

    /// Whether the cluster was whole at the last observation, as far as the VMs do not show it.
    fn is_sound(&self) -> bool {
        true
    }

    /// `waited` is the seconds since the last progress.
    fn plan(&self, waited: u64) -> Decision<Vec<Self::Step>>;

    fn execute(&self, step: &Self::Step) -> impl Future<Output = Result<Self::Reply>> + Send;

    /// Takes in a step's reply, once all the steps of its decision have ended well.
    fn finish(&mut self, step: &Self::Step, reply: Self::Reply);

    /// Words a refusal, with what only the nodes know, such as a log.
    fn explain(&self, refusal: Refusal) -> impl Future<Output = Error> + Send {
        async { explain::refusal(&self.subject(), refusal) }
    }
}

/// Runs `reconciler` until its planner is done or refuses.
pub async fn reconcile<R: Reconciler>(run: &Run<'_>, reconciler: &mut R) -> Result<()> {
    let subject = reconciler.subject();
    let (mut stopwatch, mut failures) = (Stopwatch::default(), Failures::default());
    let (mut wait, mut idle_rounds) = (None, 0);
    let (mut last_steps, mut repeats) = (Vec::new(), 0);
    loop {
        let began = Instant::now();
        // Other waits happen on a node. Only one that keeps coming back at once needs a pause here.
        if matches!(wait, Some(Wait::Azure(_))) || idle_rounds > 1 {
            sleep(backoff(idle_rounds)).await;
        }
        let on_node = match reconciler.observe(wait.as_ref()).await {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(error) => {
                failures.absorb(run, error).await?;
                continue;
            }
        };
        if wait.take().is_some() {
            stopwatch.add(began.elapsed().max(on_node));
            idle_rounds = if on_node.is_zero() { idle_rounds + 1 } else { 0 };
        }
        stopwatch.observe(reconciler.fleet().map_or(&[], |fleet| &fleet.vms), reconciler.is_sound());
        run.emit(Event::Observed(reconciler.fleet().and_then(Fleet::roll)));

        let steps = match reconciler.plan(stopwatch.seconds()) {
            Decision::Done => return Ok(()),
            Decision::Refuse(refusal) => return Err(reconciler.explain(refusal).await),
            Decision::Wait(next) => {
                let vm = reconciler.fleet().zip(next.node()).and_then(|(fleet, name)| fleet.instance(name).ok());
                run.emit(Event::Waiting(&format!("{subject}: {next}"), vm));
                (wait, failures) = (Some(next), Failures::default());
                continue;
            }
            Decision::Act(steps) => steps,
        };
        repeats = if steps == last_steps { repeats + 1 } else { 0 };
        if let Some(step) = steps.first().filter(|_| repeats >= REPEATS) {
            let detail = format!(
                "{subject}: {step} has had no lasting effect, {REPEATS} times over. Something else may be undoing it."
            );
            return Err(Error::refused("The apply makes no progress", detail));
        }
        steps.iter().filter_map(PlanStep::action).for_each(|action| stopwatch.act(action));
        match execute(run, &subject, reconciler, &steps).await {
            Ok(()) => failures = Failures::default(),
            Err(error) if steps.iter().all(PlanStep::is_decided_again) => {
                failures.absorb(run, error).await?;
                repeats = repeats.saturating_sub(1);
            }
            Err(error) => return Err(error),
        }
        (last_steps, idle_rounds) = (steps, 0);
    }
}

async fn execute<R: Reconciler>(run: &Run<'_>, subject: &str, reconciler: &mut R, steps: &[R::Step]) -> Result<()> {
    let shared = &*reconciler;
    let replies = all(steps.iter().map(|step| async move {
        let line = format!("{subject}: {step}");
        run.emit(Event::Started(&line));
        let reply = shared.execute(step).await;
        run.emit(Event::Finished(&line));
        reply
    }));
    let replies = replies.await?;
    steps.iter().zip(replies).for_each(|(step, reply)| reconciler.finish(step, reply));
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fmt;
    use std::sync::Mutex;

    use azure::{Azure, Settings};
    use lifecycle::Action;

    use super::*;
    use crate::engine::context::{Clock, Engine};
    use crate::infra::lock;

    /// Takes so many seconds. It then fails, in a way that can pass, if it has been taken no more than `failures` times.
    #[derive(Clone, PartialEq)]
    struct Step {
        seconds: u64,
        failures: usize,
        action: Option<Action>,
    }

    impl PlanStep for Step {
        fn action(&self) -> Option<&Action> {
            self.action.as_ref()
        }
    }

    impl fmt::Display for Step {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "taking {} seconds", self.seconds)
        }
    }

    /// Its planner is told how many steps have ended well, and the seconds waited.
    struct Script<P> {
        plan: P,
        taken: Mutex<usize>,
        finished: usize,
    }

    impl<P: Fn(usize, u64) -> Decision<Vec<Step>> + Send + Sync> Reconciler for Script<P> {
        type Step = Step;
        type Reply = ();

        fn subject(&self) -> String {
            "demo".into()
        }

        /// A node says that it has waited a minute, and answers at once.
        async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
            Ok(wait.map_or(0, |_| 60))
        }

        fn plan(&self, waited: u64) -> Decision<Vec<Step>> {
            (self.plan)(self.finished, waited)
        }

        async fn execute(&self, step: &Step) -> Result<()> {
            sleep(Duration::from_secs(step.seconds)).await;
            let mut taken = lock(&self.taken);
            *taken += 1;
            if *taken > step.failures { Ok(()) } else { Err(Error::command("a", "status", "silence")) }
        }

        fn finish(&mut self, _step: &Step, (): ()) {
            self.finished += 1;
        }
    }

    /// Returns how it ended, how many steps were taken, and the seconds that took. It is cut off after ten minutes.
    async fn outcome(plan: impl Fn(usize, u64) -> Decision<Vec<Step>> + Send + Sync) -> (String, usize, u64) {
        let engine = Engine::new(Azure::new(Settings::default()), Default::default(), Clock::default());
        let (run, began) = (Run::new(&engine), Instant::now());
        let mut script = Script { plan, taken: Mutex::default(), finished: 0 };
        let end = match tokio::time::timeout(Duration::from_secs(600), reconcile(&run, &mut script)).await {
            Ok(ended) => ended.map_or_else(|error| error.summary(), |()| "done".into()),
            Err(_) => run.last_step().0,
        };
        (end, *lock(&script.taken), began.elapsed().as_secs())
    }

    fn once(steps: Vec<Step>) -> impl Fn(usize, u64) -> Decision<Vec<Step>> {
        move |finished, _| if finished == 0 { Decision::Act(steps.clone()) } else { Decision::Done }
    }

    fn step(seconds: u64, failures: usize) -> Step {
        Step { seconds, failures, action: None }
    }

    fn action(action: Action, failures: usize) -> Step {
        Step { action: Some(action), ..step(0, failures) }
    }

    const FAILED: &str = "Node a did not carry out a command";

    #[tokio::test(start_paused = true)]
    async fn the_steps_of_a_decision_run_side_by_side_and_to_their_end() {
        assert_eq!(outcome(once(vec![step(10, 0), step(30, 0)])).await, ("done".into(), 2, 30));
        assert_eq!(outcome(once(vec![step(10, 1), step(30, 0)])).await, (FAILED.into(), 2, 30));
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_action_on_nodes_is_decided_again_after_a_failure() {
        assert_eq!(outcome(once(vec![step(0, 1)])).await, (FAILED.into(), 1, 0));
        assert_eq!(outcome(once(vec![action(Action::Snapshot, 5)])).await, ("done".into(), 6, 6));
        assert_eq!(outcome(once(vec![action(Action::Snapshot, 6)])).await, (FAILED.into(), 6, 6));
    }

    #[tokio::test(start_paused = true)]
    async fn a_step_without_effect_is_not_repeated_for_ever() {
        let ended = outcome(|_, _| Decision::Act(vec![step(0, 0)])).await;
        assert_eq!(ended, ("The apply makes no progress".into(), 10, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn the_planner_is_told_the_time_waited_since_the_last_step_that_resets_it() {
        for (taken, expected) in [(Action::Snapshot, "done"), (Action::Add(1), "No safe step is left for demo")] {
            let ended = outcome(|finished, waited| match (finished, waited) {
                (0, ..120) => Decision::Wait(Wait::Cluster),
                (0, _) => Decision::Act(vec![action(taken.clone(), 0)]),
                (_, 120) => Decision::Done,
                _ => Decision::Refuse(Refusal::Unreadable),
            });
            assert_eq!(ended.await.0, expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_run_that_is_cut_off_names_a_step_that_was_still_running() {
        assert_eq!(outcome(once(vec![step(900, 0), step(10, 0)])).await.0, "demo: taking 900 seconds");
        let waiting = outcome(|_, _| Decision::Wait(Wait::Azure("a".into()))).await;
        assert_eq!(waiting.0, "demo: waiting for Azure to finish with a");
    }
}
