//! One cluster, once.

use acceptance_tests::{CLUSTER, STORE, Scenario, Stack, assert_mentions, under_both_tools};
use serde_json::{Value, json};

#[test]
fn servers_that_boot_in_any_order_found_one_cluster() {
    under_both_tools(|tf| {
        for order in ["reverse", "random"] {
            tf.fault(&format!("boot-order {order}"));
            Stack::new(5, 0).apply(tf);
            tf.report().assert_ready(5, 0);
            tf.destroy();
        }
    });
}

#[test]
fn two_applies_that_race_found_one_cluster() {
    under_both_tools(|tf| {
        let rivals = [tf.another(tf.tool()), tf.another(tf.tool())];
        let mut stack = Stack::new(3, 0);
        Stack { cluster: Value::Null, ..stack.clone() }.apply(tf);
        (stack.store, stack.cluster["statestore_id"]) = (Value::Null, tf.id(STORE).into());
        let plans = rivals.each_ref().map(|rival| stack.plan(rival).file);

        let start = |index: usize| rivals[index].apply_command().args(&[plans[index].to_str().unwrap()]).spawn();
        let outcomes = [start(0), start(1)].map(|job| job.wait());
        let (won, lost): (Vec<_>, Vec<_>) = (0..2).partition(|index| outcomes[*index].code == 0);
        assert_eq!((won.len(), lost.len()), (1, 1), "{}\n{}", outcomes[0], outcomes[1]);
        let errors = outcomes[lost[0]].errors();
        assert!(errors.contains("Another apply") || errors.contains("already exists"), "{errors}");
        tf.report().assert_ready(3, 0);

        // Whatever the loser has in its state, the cluster is not its to destroy.
        rivals[lost[0]].destroy();
        rivals[won[0]].assert_empty_plan();
        tf.report().assert_ready(3, 0);
    });
}

#[test]
fn a_founder_that_is_reimaged_behind_a_dead_load_balancer_founds_nothing() {
    Scenario::new().run(|tf| {
        tf.fault("boot-order reverse");
        let mut stack = Stack::new(3, 0);
        stack.apply(tf);
        let built = tf.report();
        let founding = built.requests.iter().find(|request| request.runs("found")).unwrap();
        let founder = built.vms.iter().find(|vm| founding.url.contains(&format!("{}/", vm.id))).unwrap();

        tf.fault("api-down");
        tf.arm("POST", &format!("{}/reimage", founder.id), &Value::Null);
        assert_eq!(tf.report().clusters_founded, 1);
        tf.fault("clear");
        // Its old etcd member stands in its way, and only an apply clears that.
        stack.cluster["tags"] = json!({ "repaired": "yes" });
        stack.apply(tf);
        let healed = tf.report();
        healed.assert_ready(3, 0);
        assert_eq!(healed.cluster().uid, built.cluster().uid);
    });
}

#[test]
fn wiped_tags_and_stopped_servers_lead_back_to_the_same_cluster() {
    Scenario::new().run(|tf| {
        let empty = tf.report();
        Stack::new(3, 0).apply(tf);
        let built = tf.report();
        let wipe = || tf.arm("PATCH", &tf.id(CLUSTER), &json!({ "tags": {} }));

        wipe();
        let servers = built.resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap();
        tf.arm("POST", &format!("{servers}/deallocate"), &Value::Null);
        let plan = tf.plan();
        assert_eq!(plan.changes(), [format!("update {CLUSTER}")]);
        assert_mentions(&plan.warnings(), &["starts 3 servers"]);
        plan.apply();
        let healed = tf.report();
        healed.assert_ready(3, 0);
        assert_eq!((&healed.cluster().uid, healed.vm_ids()), (&built.cluster().uid, built.vm_ids()));

        wipe();
        tf.destroy();
        tf.report().assert_nothing_left_since(&empty);
    });
}
