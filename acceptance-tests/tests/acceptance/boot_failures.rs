//! A node that cannot join fails the apply, which says where and why.

use acceptance_tests::{CLUSTER, POOL, Scenario, Stack, assert_mentions, under_both_tools};
use serde_json::{Value, json};

#[test]
fn a_node_that_cannot_join_is_named_with_its_phase_and_log() {
    under_both_tools(|tf| {
        let empty = tf.report();
        Stack::new(1, 0).apply(tf);
        let built = tf.report();
        let stack = Stack::new(1, 1);
        let assert_account = |errors: &str, phrases: &[&str]| {
            let report = tf.report();
            let agent = report.vms.iter().find(|vm| vm.name.starts_with("demo-general")).unwrap();
            assert_mentions(errors, &[&agent.name, "last log lines"]);
            assert_mentions(errors, phrases);
        };

        // After the plan, or the apply would grant it again.
        let plan = stack.plan(tf);
        let agents = &built.resource("userAssignedIdentities", "demo-agent")["properties"]["principalId"];
        for role in built.of_type("roleAssignments").iter().filter(|role| role["properties"]["principalId"] == *agents)
        {
            tf.arm("DELETE", role["id"].as_str().unwrap(), &Value::Null);
        }
        let errors = tf.apply_command().args(&[plan.file.to_str().unwrap()]).run().failure().errors();
        assert_account(&errors, &["phase secrets", "403"]);

        let group = built.resource("networkSecurityGroups", "demo-agent")["id"].as_str().unwrap();
        let rule = format!("{group}/securityRules/no-internet");
        let deny = json!({ "priority": 4000, "direction": "Outbound", "access": "Deny", "protocol": "*",
            "sourceAddressPrefix": "*", "sourcePortRange": "*",
            "destinationAddressPrefix": "Internet", "destinationPortRange": "*" });
        tf.arm("PUT", &rule, &json!({ "properties": deny }));
        assert_account(&tf.apply_fails(), &["failed in the phase", "no-internet"]);
        tf.arm("DELETE", &rule, &Value::Null);

        tf.fault("rke2-exits agent");
        assert_account(&tf.apply_fails(), &["phase start"]);
        tf.destroy();
        tf.report().assert_nothing_left_since(&empty);
    });
}

#[test]
fn a_cluster_that_failed_to_form_is_destroyed_whole_despite_its_protection() {
    under_both_tools(|tf| {
        let empty = tf.report();
        let mut stack = Stack::new(3, 1);
        stack.cluster["deletion_protection"] = true.into();
        tf.fault("rke2-exits server");
        assert_mentions(&stack.apply_fails(tf), &["demo-server", "last log lines", "untaint"]);
        assert_eq!(tf.report().vms.len(), 3);
        tf.destroy();
        tf.report().assert_nothing_left_since(&empty);
    });
}

#[test]
fn a_hook_that_exits_7_fails_the_apply_and_untaint_finishes_the_work() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 1);
        stack.servers()["post_userdata"] = "echo the scanner is unlicensed\nexit 7\n".into();
        let errors = stack.apply_fails(tf);
        assert_mentions(&errors, &["demo-server", "post_userdata", "status 7", "the scanner is unlicensed"]);

        stack.servers()["post_userdata"] = "echo licensed\n".into();
        stack.pool()["pre_userdata"] = "exit 7\n".into();
        tf.terraform(&["untaint", CLUSTER]).run().success();
        assert_eq!(stack.plan(tf).changes(), [format!("update {CLUSTER}"), format!("create {POOL}")]);
        assert_mentions(&tf.apply_fails(), &["demo-general", "pre_userdata", "status 7"]);

        stack.pool()["pre_userdata"] = Value::Null;
        stack.apply(tf);
        tf.report().assert_ready(1, 1);
    });
}

/// The new create takes over what the failed one left, so the delete that follows must spare it.
#[test]
fn create_before_destroy_after_a_failed_create_keeps_the_new_cluster() {
    under_both_tools(|tf| {
        let mut stack = Stack::new(1, 1);
        stack.more = r#"resource "terraform_data" "dependent" {
  input = rke2_nodepool.general.id
  lifecycle { create_before_destroy = true }
}"#
        .into();
        for (role, address) in [("server", CLUSTER), ("agent", POOL)] {
            tf.fault(&format!("rke2-exits {role}"));
            stack.apply_fails(tf);
            tf.fault("clear");
            let plan = tf.plan().json();
            let change = plan["resource_changes"].as_array().unwrap().iter().find(|it| it["address"] == address);
            assert_eq!(change.unwrap()["change"]["actions"], json!(["create", "delete"]));
        }
        tf.apply();
        tf.report().assert_ready(1, 1);
    });
}
