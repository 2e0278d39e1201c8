//! Bringing a cluster back from a snapshot.

use fault_sweep::{CLUSTER, NEXT_VERSION, POOL, Saved, Stack, Story, VERSION, assert_mentions, markers, story};
use serde_json::{Value, json};

fn save(story: &Story, stack: Stack) -> Saved {
    story.apply(&stack);
    story.fault("write-marker before");
    let snapshot = story.snapshot();
    story.fault("write-marker after");
    Saved { stack, snapshot, report: story.report() }
}

#[test]
fn a_cluster_that_lost_its_quorum_is_restored() {
    story(|story| {
        let saved = save(story, Stack::new(3, 1));
        for vm in &saved.report.servers()[..2] {
            story.arm("DELETE", &vm.id, &Value::Null);
        }
        assert_mentions(&story.apply_fails(&saved.stack), &["etcd_snapshot_restore"]);
        story.apply(&saved.restoring(1));
        saved.assert_restored(&story.report());
    });
}

#[test]
fn a_cluster_without_servers_is_never_founded_again_but_can_be_restored_or_replaced() {
    story(|story| {
        let saved = save(story, Stack::new(3, 1));
        let assert_refused = || {
            let before = story.report();
            assert_mentions(&story.apply_fails(&saved.stack), &["etcd_snapshot_restore", "-replace"]);
            let after = story.report();
            assert!(after.servers().is_empty() && !after.writes_since(&before).iter().any(|write| write.runs("found")));
        };
        for vm in saved.report.servers() {
            story.arm("DELETE", &vm.id, &Value::Null);
        }
        assert_refused();
        story.apply(&saved.restoring(1));
        saved.assert_restored(&story.report());

        let servers = saved.report.resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap();
        story.arm("DELETE", servers, &Value::Null);
        assert_refused();
        let plan = story.plan_replacing(&saved.stack, &[CLUSTER]);
        assert_eq!(plan.changes(), [format!("replace {CLUSTER}"), format!("replace {POOL}")]);
        story.apply_plan(plan);
        let replaced = story.report();
        replaced.assert_ready(3, 1);
        assert_eq!(markers(&replaced), [""; 0]);

        // The new cluster has new tokens, and the old snapshot still has its own.
        assert_ne!(replaced.servers()[0].config["token"], saved.report.servers()[0].config["token"]);
        story.apply(&saved.restoring(1));
        saved.assert_restored(&story.report());
    });
}

#[test]
fn a_new_cluster_starts_from_the_snapshot_of_one_that_was_destroyed() {
    story(|story| {
        let saved = save(story, Stack::new(3, 1));
        let authority = story.attributes(CLUSTER)["cluster_ca_certificate"].clone();
        story.apply(&Stack { cluster: Value::Null, ..Stack::new(0, 0) });
        assert!(story.report().vms.is_empty());

        assert_mentions(&story.apply(&saved.restoring(1)), &["will restore etcd from the snapshot"]);
        saved.assert_restored(&story.report());
        assert_eq!(story.attributes(CLUSTER)["cluster_ca_certificate"], authority);
    });
}

#[test]
fn a_truncated_snapshot_or_one_that_is_too_new_is_refused_with_the_cluster_untouched() {
    story(|story| {
        let mut stack = Stack::new(3, 0);
        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        let saved = save(story, stack);
        let assert_untouched = || {
            let report = story.report();
            report.assert_ready(3, 0);
            assert_eq!((report.vm_ids(), markers(&report)), (saved.report.vm_ids(), vec!["before", "after"]));
        };

        story.fault("truncate-snapshots");
        assert_mentions(&story.apply_fails(&saved.restoring(1)), &[&saved.snapshot]);
        assert_untouched();
        story.fault("clear");

        let mut older = saved.restoring(1);
        older.cluster["rke2_version"] = VERSION.into();
        assert_mentions(&story.apply_fails(&older), &[&format!("Set rke2_version to {NEXT_VERSION}")]);
        assert_untouched();

        // Giving up leaves nothing half done.
        story.apply(&saved.stack);
        assert_untouched();
    });
}

#[test]
fn after_a_restore_the_nodes_are_as_configured_and_not_as_in_the_snapshot() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        stack.pool()["node_taints"] = json!(["old=true:NoSchedule"]);
        let mut saved = save(story, stack);
        saved.stack.pool()["node_taints"] = json!([]);
        saved.stack.pool()["node_labels"] = json!({ "tier": "web" });
        saved.stack.pools["gpu"] = json!({ "node_count": 1, "node_taints": ["gpu=true:NoSchedule"] });
        story.apply(&saved.stack);
        let marks = || {
            Vec::from_iter(
                story.report().agents().iter().map(|vm| (vm.more["labels"]["tier"].clone(), vm.more["taints"].clone())),
            )
        };
        let configured = marks();
        story.apply(&saved.restoring(1));
        assert_eq!(marks(), configured);
    });
}

#[test]
fn a_generation_restores_one_snapshot() {
    story(|story| {
        let saved = save(story, Stack::new(1, 0));
        let later = Saved { stack: saved.stack.clone(), snapshot: story.snapshot(), report: story.report() };
        story.apply(&saved.restoring(1));
        assert_mentions(&story.plan_fails(&later.restoring(1)), &["This generation is used", "generation = 2"]);
        // The record remembers what the state has forgotten.
        story.apply(&saved.stack);
        assert_mentions(&story.plan_fails(&later.restoring(1)), &["generation = 2"]);
        story.apply(&later.restoring(2));
        assert_mentions(&story.apply(&saved.restoring(1)), &["ignores the snapshot", "generation = 3"]);
        assert_eq!(markers(&story.report()), ["before", "after"]);
    });
}

#[test]
fn another_cluster_takes_a_snapshot_only_with_the_same_network_and_without_its_nodes() {
    story(|story| {
        let mut stack = Stack::new(3, 2);
        stack.cluster["manifests"] = json!({ "shop": "{ apiVersion: v1, kind: Namespace, metadata: { name: shop } }" });
        let mut saved = save(story, stack);
        story.apply(&Stack { cluster: Value::Null, ..Stack::new(0, 0) });
        saved.stack = Stack::new(1, 1);
        saved.stack.cluster["name"] = "copy".into();

        let mut other = saved.restoring(1);
        other.cluster["network_profile"] = json!({ "cni": "cilium", "service_cidr": "10.99.0.0/16" });
        assert_mentions(&story.plan_fails(&other), &["network_profile.cni = canal", "service_cidr = 10.43.0.0/16"]);

        assert_mentions(&story.apply_leaving(story.plan(&saved.restoring(1))), &["Namespace shop"]);
        story.report().assert_ready(1, 1);
        assert!(story.report().cluster().object("Namespace", "shop").is_some());
        assert_mentions(&story.apply(&saved.restoring(1)), &["will delete 1 Kubernetes object", "Namespace shop"]);
        assert_eq!(story.report().cluster().object("Namespace", "shop"), None);
    });
}

#[test]
fn an_agent_is_told_again_to_restart_if_azure_refuses_the_command() {
    let restore = |refused: Option<usize>| {
        let mut restarts = Vec::new();
        story(|story| {
            let mut stack = Stack::new(1, 1);
            story.apply(&stack);
            stack.cluster["etcd_snapshot_restore"] = json!({ "name": story.snapshot(), "generation": 1 });
            let before = story.report();
            refused.inspect(|write| story.fault(&format!("fail-write {write}")));
            assert!(!story.apply(&stack).contains("was not restarted"));
            let report = story.report();
            let writes = (1..).zip(report.writes_since(&before));
            restarts.extend(writes.filter(|(_, it)| it.runs("restart")).map(|(write, it)| (write, it.status)));
        });
        restarts
    };
    let write = restore(None)[0].0;
    assert_eq!(Vec::from_iter(restore(Some(write)).into_iter().map(|(_, status)| status)), [400, 201]);
}
