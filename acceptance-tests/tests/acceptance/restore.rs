//! Bringing a cluster back from a snapshot.

use acceptance_tests::{
    CLUSTER, NEXT_VERSION, POOL, Report, STORE, Scenario, Stack, VERSION, Workspace, assert_mentions,
};
use serde_json::{Value, json};

use crate::snapshots::take;

/// A cluster with one object from before its snapshot and one from after.
struct Saved {
    stack: Stack,
    snapshot: String,
    report: Report,
}

impl Saved {
    fn build(tf: &Workspace, stack: Stack) -> Self {
        stack.apply(tf);
        tf.fault("write-marker before");
        let snapshot = take(tf);
        tf.fault("write-marker after");
        Self { stack, snapshot, report: tf.report() }
    }

    fn restoring(&self, generation: u32) -> Stack {
        let mut stack = self.stack.clone();
        stack.cluster["etcd_snapshot_restore"] = json!({ "name": self.snapshot, "generation": generation });
        stack
    }

    #[track_caller]
    fn assert_restored(&self, tf: &Workspace) {
        let report = tf.report();
        report.assert_ready(self.report.servers().len(), self.report.agents().len());
        assert_eq!(markers(&report), ["before"]);
        assert_eq!(report.cluster().uid, self.report.cluster().uid);
        assert_eq!(report.servers()[0].config["token"], self.report.servers()[0].config["token"]);
    }
}

fn markers(report: &Report) -> Vec<&'static str> {
    ["before", "after"].into_iter().filter(|name| report.cluster().object("ConfigMap", name).is_some()).collect()
}

#[test]
fn a_live_cluster_is_restored_once_for_each_generation_and_never_after_an_import() {
    Scenario::new().run(|tf| {
        let saved = Saved::build(tf, Stack::new(3, 2));
        let mut stack = saved.restoring(1);
        let plan = stack.plan(tf);
        assert_mentions(&plan.warnings(), &[&saved.snapshot, "WILL BE LOST"]);
        assert_eq!(plan.changes(), [format!("update {CLUSTER}")]);
        plan.apply();
        saved.assert_restored(tf);
        let report = tf.report();
        let writes = report.writes_since(&saved.report);
        let first = |verb| writes.iter().position(|write| write.runs(verb)).unwrap();
        let first_delete = writes.iter().position(|write| write.deletes_from("demo-server")).unwrap();
        assert!(
            first("fetch").max(first("snapshot")) < first_delete.min(first("restore")),
            "check and save come first"
        );

        tf.fault("write-marker after");
        stack.cluster["tags"] = json!({ "team": "platform" });
        let heir = tf.another(tf.tool());
        heir.configure(&stack);
        for address in [STORE, CLUSTER, POOL] {
            heir.import(address, &tf.id(address));
        }
        assert_eq!(heir.apply().warnings(), "");
        assert_eq!(markers(&tf.report()), ["before", "after"]);

        saved.restoring(2).apply(&heir);
        saved.assert_restored(tf);
    });
}

#[test]
fn a_cluster_that_lost_its_quorum_is_restored() {
    Scenario::new().run(|tf| {
        let saved = Saved::build(tf, Stack::new(3, 1));
        for vm in &saved.report.servers()[..2] {
            tf.arm("DELETE", &vm.id, &Value::Null);
        }
        assert_mentions(&tf.apply_fails(), &["etcd_snapshot_restore"]);
        saved.restoring(1).apply(tf);
        saved.assert_restored(tf);
    });
}

#[test]
fn a_cluster_without_servers_is_never_founded_again_but_can_be_restored_or_replaced() {
    Scenario::new().run(|tf| {
        let saved = Saved::build(tf, Stack::new(3, 1));
        let assert_refused = || {
            let before = tf.report();
            assert_mentions(&tf.apply_fails(), &["etcd_snapshot_restore", "-replace"]);
            let after = tf.report();
            assert!(after.servers().is_empty() && !after.writes_since(&before).iter().any(|write| write.runs("found")));
        };
        for vm in saved.report.servers() {
            tf.arm("DELETE", &vm.id, &Value::Null);
        }
        assert_refused();
        saved.restoring(1).apply(tf);
        saved.assert_restored(tf);

        let servers = saved.report.resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap();
        tf.arm("DELETE", servers, &Value::Null);
        tf.configure(&saved.stack);
        assert_refused();
        let plan = tf.plan_with(&[&format!("-replace={CLUSTER}")]);
        assert_eq!(plan.changes(), [format!("replace {CLUSTER}"), format!("replace {POOL}")]);
        plan.apply();
        let replaced = tf.report();
        replaced.assert_ready(3, 1);
        assert_eq!(markers(&replaced), [""; 0]);

        // The new cluster has new tokens, and the old snapshot still has its own.
        assert_ne!(replaced.servers()[0].config["token"], saved.report.servers()[0].config["token"]);
        saved.restoring(1).apply(tf);
        saved.assert_restored(tf);
    });
}

#[test]
fn a_new_cluster_starts_from_the_snapshot_of_one_that_was_destroyed() {
    Scenario::new().run(|tf| {
        let saved = Saved::build(tf, Stack::new(3, 1));
        let authority = tf.attributes(CLUSTER)["cluster_ca_certificate"].clone();
        Stack { cluster: Value::Null, ..Stack::new(0, 0) }.apply(tf);
        assert!(tf.report().vms.is_empty());

        assert_mentions(&saved.restoring(1).apply(tf).warnings(), &["will be restored from the snapshot"]);
        saved.assert_restored(tf);
        assert_eq!(tf.attributes(CLUSTER)["cluster_ca_certificate"], authority);
    });
}

#[test]
fn a_truncated_snapshot_or_one_that_is_too_new_is_refused_with_the_cluster_untouched() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(3, 0);
        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        let saved = Saved::build(tf, stack);
        let assert_untouched = || {
            let report = tf.report();
            report.assert_ready(3, 0);
            assert_eq!((report.vm_ids(), markers(&report)), (saved.report.vm_ids(), vec!["before", "after"]));
        };

        tf.fault("truncate-snapshots");
        assert_mentions(&saved.restoring(1).apply_fails(tf), &[&saved.snapshot]);
        assert_untouched();
        tf.fault("clear");

        let mut older = saved.restoring(1);
        older.cluster["rke2_version"] = VERSION.into();
        assert_mentions(&older.apply_fails(tf), &[&format!("Set rke2_version to {NEXT_VERSION}")]);
        assert_untouched();

        // Giving up leaves nothing half done.
        saved.stack.apply(tf);
        assert_untouched();
    });
}
