//! Fails each write of a create, an upgrade and a destroy, or kills the provider after it, and then demands that the
//! next run converges.
//!
//! `ACCEPTANCE_SWEEP` is `all`, or how many writes each test picks; by default 2. `ACCEPTANCE_SEED` picks others.

use std::sync::OnceLock;

use acceptance_tests::{
    CLUSTER, NEXT_VERSION, Nodes, POOL, Report, Request, STORE, Scenario, Stack, Workspace, announce,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    Upgrade,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Failure,
    Kill,
}

#[test]
fn a_create_survives_a_failed_write() {
    sweep(Operation::Create, Mishap::Failure);
}

#[test]
fn a_create_survives_a_kill() {
    sweep(Operation::Create, Mishap::Kill);
}

#[test]
fn an_upgrade_survives_a_failed_write() {
    sweep(Operation::Upgrade, Mishap::Failure);
}

#[test]
fn an_upgrade_survives_a_kill() {
    sweep(Operation::Upgrade, Mishap::Kill);
}

#[test]
fn a_destroy_survives_a_failed_write() {
    sweep(Operation::Destroy, Mishap::Failure);
}

#[test]
fn a_destroy_survives_a_kill() {
    sweep(Operation::Destroy, Mishap::Kill);
}

impl Operation {
    /// Brings the workspace to where the operation starts, and gives its options for `apply`.
    pub fn prepare(self, tf: &Workspace) -> &'static [&'static str] {
        // One server, so that an upgrade passes through two voters.
        let mut stack = Stack::new(1, 1);
        tf.configure(&stack);
        if self != Self::Create {
            tf.apply_command().run().success();
        }
        if self == Self::Upgrade {
            stack.cluster["rke2_version"] = NEXT_VERSION.into();
            tf.configure(&stack);
        }
        if self == Self::Destroy { &["-destroy"] } else { &[] }
    }

    /// Its writes when nothing goes wrong. A live run has none.
    fn writes(self) -> &'static [Request] {
        static WRITES: [OnceLock<Vec<Request>>; 3] = [const { OnceLock::new() }; 3];
        WRITES[self as usize].get_or_init(|| {
            let mut writes = Vec::new();
            Scenario::new().nodes(Nodes::Simulated).run(|tf| {
                let options = self.prepare(tf);
                let before = tf.report();
                tf.apply_command().args(options).run().success();
                let after = tf.report();
                writes = after.writes_since(&before).into_iter().cloned().collect();
                assert_eq!(writes.len() as u64, after.client_writes - before.client_writes);
            });
            writes
        })
    }

    /// The number of its first write of some kind.
    pub fn first_write(self, kind: impl Fn(&Request) -> bool) -> usize {
        self.writes().iter().position(kind).expect("there is no such write") + 1
    }
}

fn sweep(operation: Operation, mishap: Mishap) {
    let seed: u64 = std::env::var("ACCEPTANCE_SEED").map_or(1, |seed| seed.parse().expect("ACCEPTANCE_SEED"));
    let mut numbers: Vec<_> = (1..=operation.writes().len()).collect();
    fastrand::Rng::with_seed(seed * 6 + operation as u64 * 2 + mishap as u64).shuffle(&mut numbers);
    let size = std::env::var("ACCEPTANCE_SWEEP").unwrap_or("2".into());
    if size != "all" {
        numbers.truncate(size.parse().expect("ACCEPTANCE_SWEEP is `all` or a number"));
    }
    // A whole sweep is long, so it goes on past a failure.
    let fails = |(turn, number): &(usize, &usize)| {
        // Somebody whose create went wrong may give up instead. A whole sweep tries both.
        let endings = [Operation::Create, Operation::Destroy];
        let endings = match operation {
            Operation::Create if size == "all" => &endings[..],
            Operation::Create => &endings[turn % 2..][..1],
            _ => std::slice::from_ref(&operation),
        };
        endings.iter().any(|ending| {
            println!("{operation:?} with a {mishap:?} at write {number}, and then {ending:?}");
            std::panic::catch_unwind(|| Scenario::new().run(|tf| survive(tf, operation, mishap, **number, *ending)))
                .is_err()
        })
    };
    let failed: Vec<_> = numbers.iter().enumerate().filter(fails).map(|(_, number)| number).collect();
    assert!(failed.is_empty(), "with seed {seed}, these writes did harm: {failed:?}");
    announce(&format!("{operation:?}, {mishap:?}: {} of {} writes tried", numbers.len(), operation.writes().len()));
}

fn survive(tf: &Workspace, operation: Operation, mishap: Mishap, number: usize, ending: Operation) {
    let empty = tf.report();
    let options = operation.prepare(tf);
    let before = tf.report();
    match mishap {
        Mishap::Failure => {
            tf.fault(&format!("fail-write {number}"));
            // Some writes only tidy up, so the apply may pass.
            let outcome = tf.apply_command().args(options).run();
            assert!(!outcome.errors().contains("bug in the provider"), "{outcome}");
            let report = tf.report();
            let refused = report.writes_since(&before).iter().any(|write| write.status == 400);
            assert!(refused || report.client_writes - before.client_writes < number as u64, "no write failed");
        }
        Mishap::Kill => {
            tf.fault(&format!("hang-after-write {number}"));
            let job = tf.apply_command().args(options).spawn();
            if job.runs_until(|| tf.report().hanging) {
                job.kill_provider();
            }
            job.wait();
        }
    }
    tf.fault("clear");

    if ending == Operation::Destroy {
        // Terraform destroys nothing of which it has no state at all, and the provider nothing that was finished.
        let is_blind = operation == Operation::Create && mishap == Mishap::Kill && tf.attributes(STORE).is_null();
        if is_blind || (mishap == Mishap::Kill && unsaved(tf, &tf.report()).is_some() && operation == Operation::Create)
        {
            converge(tf, true);
        }
        tf.destroy();
        return tf.report().assert_nothing_left_since(&empty);
    }
    converge(tf, operation == Operation::Create && mishap == Mishap::Kill);
    let after = tf.report();
    after.assert_ready(1, 1);
    // A finished command that Azure refused to delete fails no apply. The next command for its VM sweeps it.
    let writes = after.writes_since(&before);
    let was_refused = |id: &str| {
        writes.iter().any(|it| it.method == "DELETE" && it.status == 400 && it.url.to_lowercase().contains(id))
    };
    assert_eq!(after.resource_ids().iter().find(|id| id.contains("/runcommands/") && !was_refused(id)), None);
    if operation == Operation::Upgrade {
        assert_eq!(after.cluster().uid, before.cluster().uid);
        assert!(after.vms.iter().all(|vm| vm.rke2_version.as_deref() == Some(NEXT_VERSION)));
    }
}

/// Applies. The one exception to that is a kill between a create's last write and Terraform's saving of the state.
fn converge(tf: &Workspace, may_import: bool) {
    if let Some((address, id)) = unsaved(tf, &tf.report()).filter(|_| may_import) {
        acceptance_tests::assert_mentions(&tf.apply_fails(), &["import {", &id]);
        tf.import(address, &id);
        assert!(!tf.plan().changes().iter().any(|change| change.ends_with(address)), "{address} was not finished");
    }
    tf.apply();
}

/// The address and id of what is marked as finished in Azure, and is missing from the state.
fn unsaved(tf: &Workspace, report: &Report) -> Option<(&'static str, String)> {
    let named =
        |kind, name: &str| report.of_type(kind).into_iter().find(|it| it["name"].as_str().unwrap().starts_with(name));
    let (vault, pool) = (named("vaults", "demo"), named("virtualMachineScaleSets", "demo-general"));
    let cluster = (named("virtualMachineScaleSets", "demo-server"), named("loadBalancers", "demo-api"));
    [(STORE, (vault, vault)), (CLUSTER, cluster), (POOL, (pool, pool))].into_iter().find_map(
        |(address, (marked, own))| {
            let is_unsaved = marked?["tags"]["rke2-azure-finished"].is_string() && tf.attributes(address).is_null();
            Some((address, own?["id"].as_str()?.to_owned())).filter(|_| is_unsaved)
        },
    )
}
