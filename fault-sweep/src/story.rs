//! What a named story works with: Terraform's commands and the sandbox's. Whatever goes wrong panics.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, panic, thread};

use acceptance_tests::landing_zone::Owner;
use acceptance_tests::{CLUSTER, Report, Request, Stack, with_api_version};
use sandbox_azure::{Options, Sandbox, cloud};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::Instant;

use crate::terraform::{self, Outcome, Plan, State};
use crate::wire::{Troubles, Wire};
use crate::{STACK_BYTES, provider, simulation};

/// One user's state, and an Azure of their own.
pub struct Story {
    wire: Arc<Wire>,
    state: RefCell<State>,
    /// What was last planned.
    stack: RefCell<Stack>,
    runtime: Runtime,
    began: Instant,
}

/// Runs `steps` in a new sandbox in which nothing waits, and then demands that it saw no violation.
pub fn story(steps: impl FnOnce(&Story) + Send) {
    story_with(0, None, steps);
}

/// Like [`story`], with the sandbox's seed and speed. At a speed of 1 everything takes as long as in Azure.
pub fn story_with(seed: u64, speed: Option<f64>, steps: impl FnOnce(&Story) + Send) {
    let tell = || {
        let runtime = simulation(seed);
        let sandbox = runtime
            .block_on(async { Sandbox::new(Options { seed, speed, ..Options::new(sandbox_simulated::nodes()) }) })
            .unwrap();
        let wire = Wire::new(&sandbox, Troubles::default(), fastrand::Rng::with_seed(seed));
        let began = runtime.block_on(async { Instant::now() });
        let story = Story { wire, state: RefCell::default(), stack: Stack::empty().into(), runtime, began };
        steps(&story);
        assert_eq!(story.report().violations, [""; 0], "the sandbox saw violations");
    };
    let name = thread::current().name().unwrap_or("story").to_owned();
    let teller = thread::Builder::new().name(name).stack_size(STACK_BYTES);
    let ending = thread::scope(|scope| teller.spawn_scoped(scope, tell).unwrap().join());
    ending.unwrap_or_else(|failure| panic::resume_unwind(failure));
}

impl Story {
    /// Demands that an apply passes and that the next plan is empty. Gives the warnings of its plan and its own.
    #[track_caller]
    pub fn apply(&self, stack: &Stack) -> String {
        self.apply_plan(self.plan(stack))
    }

    /// Like [`Self::apply`], with a plan that was made earlier.
    #[track_caller]
    pub fn apply_plan(&self, plan: Plan) -> String {
        let warnings = passed(&self.try_apply(plan));
        self.assert_empty_plan();
        warnings
    }

    /// Demands that an apply passes, whatever the next plan has. Gives its warnings and those of its plan.
    #[track_caller]
    pub fn apply_only(&self, plan: Plan) -> String {
        passed(&self.try_apply(plan))
    }

    /// The same, and demands that it leaves something for the next plan.
    #[track_caller]
    pub fn apply_leaving(&self, plan: Plan) -> String {
        let warnings = self.apply_only(plan);
        assert!(warnings.contains("was left unfinished"), "{warnings}");
        warnings
    }

    /// Demands that an apply, or its plan, fails. Gives the errors.
    #[track_caller]
    pub fn apply_fails(&self, stack: &Stack) -> String {
        self.apply_plan_fails(self.try_plan(stack, &[]))
    }

    #[track_caller]
    pub fn apply_plan_fails(&self, plan: Plan) -> String {
        failed(&self.try_apply(plan))
    }

    /// Kills an apply just after its write of this number, counted from 0. Returns false if it passed with fewer.
    #[track_caller]
    pub fn apply_killed(&self, stack: &Stack, write: u64) -> bool {
        let (plan, troubles) = (self.plan(stack), Troubles { crash_after: Some(write), ..Troubles::default() });
        let (wire, mut state) = (Wire::new(&self.wire.sandbox, troubles, fastrand::Rng::with_seed(0)), self.state());
        let outcome = self.run(async {
            tokio::select! {
                biased;
                () = wire.crash.notified() => None,
                outcome = Box::pin(state.apply(&wire, plan)) => Some(outcome),
            }
        });
        self.use_state(state);
        outcome.as_ref().map(passed).is_none()
    }

    /// [`Self::apply`] after a kill, which may have come between a cluster's last write and the saving of its state.
    #[track_caller]
    pub fn apply_or_import(&self, stack: &Stack) {
        let outcome = self.try_apply(self.plan(stack));
        match outcome.errors().split("id = \"").nth(1).and_then(|rest| rest.split('"').next()) {
            Some(id) => {
                self.import(CLUSTER, id);
                self.apply(stack);
            }
            None => {
                passed(&outcome);
                self.assert_empty_plan();
            }
        }
    }

    /// Demands that a destroy passes, and gives its warnings.
    #[track_caller]
    pub fn destroy(&self) -> String {
        self.apply(&Stack::empty())
    }

    /// Demands that a plan can be made.
    #[track_caller]
    pub fn plan(&self, stack: &Stack) -> Plan {
        self.plan_replacing(stack, &[])
    }

    /// [`Self::plan`] with `-replace` for each address.
    #[track_caller]
    pub fn plan_replacing(&self, stack: &Stack, addresses: &[&str]) -> Plan {
        let plan = self.try_plan(stack, addresses);
        passed(&plan.outcome);
        plan
    }

    /// Demands that a plan is refused, and gives its errors.
    #[track_caller]
    pub fn plan_fails(&self, stack: &Stack) -> String {
        failed(&self.try_plan(stack, &[]).outcome)
    }

    /// Demands that the stack that was last planned has nothing left to change.
    #[track_caller]
    pub fn assert_empty_plan(&self) {
        let stack = self.stack.borrow().clone();
        assert_eq!(self.plan(&stack).changes(), [""; 0], "the plan should be empty");
    }

    /// Puts what exists in Azure into the state, in place of anything at that address.
    #[track_caller]
    pub fn import(&self, address: &str, id: &str) {
        passed(&self.run(self.state.borrow_mut().import(&self.wire, address, id)));
    }

    /// A copy of the state, for [`Self::use_state`].
    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Goes on from another state, such as an old copy or an empty one.
    pub fn use_state(&self, state: State) {
        self.state.replace(state);
    }

    /// Lets time pass, in which Azure learns how the nodes are.
    pub fn wait(&self, minutes: u64) {
        self.run(async { tokio::time::sleep(Duration::from_secs(60 * minutes)).await });
    }

    /// The simulated time since the story began.
    pub fn seconds(&self) -> u64 {
        self.runtime.block_on(async { self.began.elapsed().as_secs() })
    }

    /// Has the next apply finish each create that failed, where it would replace it.
    pub fn untaint(&self) {
        self.state.borrow_mut().untaint();
    }

    /// The attributes of a resource in the state, or null.
    pub fn attributes(&self, address: &str) -> Value {
        self.state.borrow().attributes(address)
    }

    #[track_caller]
    pub fn id(&self, address: &str) -> String {
        self.attributes(address)["id"].as_str().expect("the state lacks that resource").to_owned()
    }

    /// The attributes of a data source.
    #[track_caller]
    pub fn read(&self, kind: &str, settings: Value) -> Value {
        self.run(terraform::read(&self.wire, kind, settings)).unwrap()
    }

    /// Takes an etcd snapshot on demand, and gives its name.
    #[track_caller]
    pub fn snapshot(&self) -> String {
        self.run(provider::snapshot(&self.wire, &self.id(CLUSTER))).unwrap()
    }

    /// The problems that `status` lists.
    #[track_caller]
    pub fn problems(&self) -> Vec<String> {
        self.run(provider::problems(&self.wire, &self.id(CLUSTER))).unwrap()
    }

    /// Replaces a node on request, and gives what that told or its error.
    pub fn replace(&self, node: &str) -> Result<String, String> {
        self.run(provider::replace(&self.wire, &self.id(CLUSTER), node))
    }

    /// Kills that just after so many of its writes, and says whether it got so far.
    #[track_caller]
    pub fn replace_is_killed(&self, node: &str, writes: u64) -> bool {
        let troubles = Troubles { crash_after: Some(writes), ..Troubles::default() };
        let (wire, id) = (Wire::new(&self.wire.sandbox, troubles, fastrand::Rng::with_seed(0)), self.id(CLUSTER));
        self.run(async {
            tokio::select! {
                biased;
                () = wire.crash.notified() => true,
                replaced = provider::replace(&wire, &id, node) => replaced.map(|_| false).unwrap(),
            }
        })
    }

    /// Applies `stack` from two copies of the state. The first apply stalls at its first write while the second passes.
    /// Gives the errors of the first, and keeps the state of the second.
    #[track_caller]
    pub fn apply_overtaken(&self, stack: &Stack) -> String {
        let troubles = Troubles { stall_after: Some(0), ..Troubles::default() };
        let stalling = Wire::new(&self.wire.sandbox, troubles, fastrand::Rng::with_seed(0));
        let apply = async |wire, delay| {
            let mut state = self.state();
            tokio::time::sleep(Duration::from_mins(delay)).await;
            let plan = state.plan(wire, &stack.resources(), &[]).await;
            (state.apply(wire, plan).await, state)
        };
        let ((slow, _), (quick, state)) =
            self.run(async { tokio::join!(Box::pin(apply(&stalling, 0)), Box::pin(apply(&self.wire, 1))) });
        passed(&quick);
        self.use_state(state);
        self.stack.replace(stack.clone());
        failed(&slow)
    }

    /// Replaces a node beside an apply, which is planned and begun `seconds` later, or earlier if they are negative.
    /// Demands that the apply passes and that the next plan is empty.
    #[track_caller]
    pub fn replace_beside(&self, node: &str, stack: &Stack, seconds: i64) -> Result<String, String> {
        let (id, mut state) = (self.id(CLUSTER), self.state());
        let pause = |seconds: i64| tokio::time::sleep(Duration::from_secs(seconds.try_into().unwrap_or(0)));
        let replace = async {
            pause(-seconds).await;
            provider::replace(&self.wire, &id, node).await
        };
        let apply = async {
            pause(seconds).await;
            let plan = state.plan(&self.wire, &stack.resources(), &[]).await;
            state.apply(&self.wire, plan).await
        };
        let (replaced, applied) = self.run(async { tokio::join!(replace, apply) });
        passed(&applied);
        self.use_state(state);
        self.stack.replace(stack.clone());
        self.assert_empty_plan();
        replaced
    }

    pub fn report(&self) -> Report {
        let mut report = self.runtime.block_on(self.wire.sandbox.report());
        // The requests are most of it, so they are not copied again.
        let requests = mem::take(&mut report.requests).into_iter().map(|it| Request {
            caller: json!(it.caller).as_str().unwrap().to_owned(),
            method: it.method,
            url: it.url,
            status: it.status,
            body: it.body,
        });
        Report { requests: requests.collect(), ..serde_json::from_value(json!(report)).unwrap() }
    }

    /// Turns on a fault, given with its argument as in `"fail-write 3"`. `"clear"` turns all of them off.
    #[track_caller]
    pub fn fault(&self, fault: &str) {
        let (name, argument) = fault.split_once(' ').map_or((fault, None), |(name, rest)| (name, Some(rest)));
        self.run(self.wire.sandbox.fault(name, argument)).unwrap();
    }

    /// Makes an ARM call as somebody else, and waits for its end. `body` may be null, and so may the reply.
    #[track_caller]
    pub fn arm(&self, method: &str, path: &str, body: &Value) -> Value {
        let body = (!body.is_null()).then(|| body.clone());
        let outcome = self.run(self.wire.sandbox.arm(method, &with_api_version(path), body)).unwrap();
        assert!(outcome.status < 400, "{method} {path}: {outcome:?}");
        outcome.body
    }

    /// Runs one of a simulated node's programs, as in `"pull nginx"`. Gives the JSON that it prints, or why it failed.
    #[track_caller]
    pub fn exec(&self, node: &str, command: &str) -> Result<Value, String> {
        let ended = self.run(self.wire.sandbox.exec(node, command.split(' ').map(String::from).collect())).unwrap();
        if ended.exit_code == 0 { Ok(serde_json::from_str(&ended.stdout).unwrap()) } else { Err(ended.stderr) }
    }

    /// The nodes at which a TCP connection from a node or an address would arrive, or why it would not.
    #[track_caller]
    pub fn connect(&self, from: &str, to: &str) -> Result<Vec<String>, String> {
        let to = to.parse().unwrap();
        self.runtime.block_on(async { self.wire.sandbox.connect(from, to) }).map_err(|why| why.to_string())
    }

    fn try_plan(&self, stack: &Stack, replace: &[&str]) -> Plan {
        assert_eq!(stack.more, "", "a story has no HCL");
        self.stack.replace(stack.clone());
        self.run(self.state.borrow().plan(&self.wire, &stack.resources(), replace))
    }

    fn try_apply(&self, plan: Plan) -> Outcome {
        let outcome = self.run(self.state.borrow_mut().apply(&self.wire, plan));
        self.state.borrow().show_to(&self.wire.sandbox);
        outcome
    }

    /// A second passes after each command, in which the nodes do what it has set off.
    fn run<T>(&self, command: impl Future<Output = T>) -> T {
        self.runtime.block_on(async {
            let result = command.await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            result
        })
    }
}

impl Owner for Story {
    fn subscription_id(&self) -> String {
        cloud::SUBSCRIPTION_ID.into()
    }

    fn arm(&self, method: &str, path: &str, body: &Value) -> Value {
        self.arm(method, path, body)
    }

    fn fault(&self, fault: &str) {
        self.fault(fault);
    }
}

#[track_caller]
fn passed(outcome: &Outcome) -> String {
    assert!(!outcome.failed(), "{}", outcome.errors());
    outcome.warnings()
}

#[track_caller]
fn failed(outcome: &Outcome) -> String {
    assert!(outcome.failed(), "this should have failed. It warned:\n{}", outcome.warnings());
    outcome.errors()
}
