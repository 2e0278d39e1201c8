//! One cluster, once.

use fault_sweep::{CLUSTER, Stack, assert_mentions, story};
use serde_json::{Value, json};

#[test]
fn servers_that_boot_in_any_order_found_one_cluster() {
    story(|story| {
        for order in ["reverse", "random"] {
            story.fault(&format!("boot-order {order}"));
            story.apply(&Stack::new(5, 0));
            story.report().assert_ready(5, 0);
            story.destroy();
        }
    });
}

#[test]
fn a_founder_that_is_reimaged_behind_a_dead_load_balancer_founds_nothing() {
    story(|story| {
        story.fault("boot-order reverse");
        let stack = Stack::new(3, 0);
        story.apply(&stack);
        let built = story.report();
        let founding = built.requests.iter().find(|request| request.runs("found")).unwrap();
        let founder = built.vms.iter().find(|vm| founding.url.contains(&format!("{}/", vm.id))).unwrap();

        story.fault("api-down");
        story.arm("POST", &format!("{}/reimage", founder.id), &Value::Null);
        assert_eq!(story.report().clusters_founded, 1);
        story.fault("clear");
        // Its old etcd member stands in its way, and only an apply clears that.
        assert_mentions(&story.apply(&stack), &["will replace 1 server"]);
        let healed = story.report();
        healed.assert_ready(3, 0);
        assert_eq!(healed.cluster().uid, built.cluster().uid);
    });
}

#[test]
fn wiped_tags_and_stopped_servers_lead_back_to_the_same_cluster() {
    story(|story| {
        let empty = story.report();
        let stack = Stack::new(3, 0);
        story.apply(&stack);
        let built = story.report();
        let wipe = || story.arm("PATCH", &story.id(CLUSTER), &json!({ "tags": {} }));

        wipe();
        let servers = built.resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap();
        story.arm("POST", &format!("{servers}/deallocate"), &Value::Null);
        let plan = story.plan(&stack);
        assert_eq!(plan.changes(), [format!("update {CLUSTER}")]);
        assert_mentions(&plan.warnings(), &["will start 3 servers"]);
        story.apply_plan(plan);
        let healed = story.report();
        healed.assert_ready(3, 0);
        assert_eq!((&healed.cluster().uid, healed.vm_ids()), (&built.cluster().uid, built.vm_ids()));

        wipe();
        story.destroy();
        story.report().assert_nothing_left_since(&empty);
    });
}

#[test]
fn a_create_that_another_has_overtaken_does_not_take_the_finished_cluster() {
    story(|story| {
        let stack = Stack::new(1, 0);
        story.apply(&Stack { cluster: Value::Null, ..stack.clone() });
        assert_mentions(&story.apply_overtaken(&stack), &["already exists"]);
        story.assert_empty_plan();
    });
}
