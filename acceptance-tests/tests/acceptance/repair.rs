//! Nodes that are missing, stopped or dead.

use acceptance_tests::{CLUSTER, POOL, Scenario, Stack, assert_mentions};
use serde_json::{Value, json};

#[test]
fn the_plan_shows_missing_and_stopped_nodes_and_the_apply_heals_them() {
    Scenario::new().run(|tf| {
        Stack::new(3, 2).apply(tf);
        let uid = tf.report().cluster().uid.clone();
        for (method, action, kept) in [("POST", "/deallocate", 5), ("DELETE", "", 3)] {
            let before = tf.report();
            for vm in [before.servers()[0], before.agents()[0]] {
                tf.arm(method, &format!("{}{action}", vm.id), &Value::Null);
            }
            let plan = tf.plan();
            assert_eq!(plan.changes(), [format!("update {CLUSTER}"), format!("update {POOL}")]);
            plan.apply();
            let after = tf.report();
            after.assert_ready(3, 2);
            assert_eq!(after.vm_ids().intersection(&before.vm_ids()).count(), kept);
            assert_eq!(after.cluster().uid, uid);
        }
    });
}

#[test]
fn a_health_gate_names_a_node_that_died_inside_its_vm() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 2);
        stack.apply(tf);
        let dead = tf.report().agents()[0].name.to_lowercase();
        tf.fault(&format!("kill-node {dead}"));
        let gate = |settings: &str| {
            format!(
                r#"data "rke2_cluster_health" "gate" {{
                  cluster_id = rke2_cluster.demo.id
                  {settings}
                  lifecycle {{
                    postcondition {{
                      condition     = self.healthy
                      error_message = join(" ", self.problems)
                    }}
                  }}
                }}"#
            )
        };
        stack.more = gate("timeout = \"2s\"");
        assert_mentions(&stack.plan_fails(tf), &["postcondition", &dead]);
        stack.more = gate("min_ready_nodes = 2");
        stack.apply(tf);
        assert_eq!(tf.attributes("data.rke2_cluster_health.gate")["ready_nodes"], 2);
    });
}

#[test]
fn a_roll_clears_a_dead_member_first_and_refuses_without_quorum() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(3, 0);
        stack.apply(tf);
        let before = tf.report();
        let kill = |index: usize| tf.fault(&format!("kill-node {}", before.vms[index].name));

        kill(1);
        kill(2);
        stack.servers()["node_generation"] = 1.into();
        assert_mentions(&stack.apply_fails(tf), &["etcd_snapshot_restore"]);
        assert_eq!(tf.report().vm_ids(), before.vm_ids());

        tf.fault("clear");
        kill(1);
        assert_mentions(&tf.provider(&["status", &tf.id(CLUSTER)]).run().success().stdout, &["unhealthy", "voters: 2"]);
        tf.apply();
        let after = tf.report();
        after.assert_ready(3, 0);
        assert!(after.vm_ids().is_disjoint(&before.vm_ids()));
        let writes = after.writes_since(&before);
        let first = writes.iter().find(|write| write.deletes_from("demo-server")).unwrap();
        assert_eq!(first.body["instanceIds"], json!([before.vms[1].id.rsplit('/').next()]));
    });
}

#[test]
fn auto_repair_is_left_to_azure_once_the_agents_are_ready() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 1);
        for enabled in [true, false] {
            stack.pool()["auto_repair_enabled"] = enabled.into();
            stack.apply(tf);
            let report = tf.report();
            let properties = &report.resource("virtualMachineScaleSets", "demo-general")["properties"];
            assert_eq!(properties["automaticRepairsPolicy"]["enabled"] == true, enabled);
            let extensions = properties["virtualMachineProfile"]["extensionProfile"].to_string();
            assert_eq!(extensions.contains("ApplicationHealthLinux") && extensions.contains("10250"), enabled);
            let servers = &report.resource("virtualMachineScaleSets", "demo-server")["properties"];
            assert_ne!(servers["automaticRepairsPolicy"]["enabled"], true);

            tf.fault(&format!("kill-node {}", report.agents()[0].name));
            tf.fault("auto-repair");
            let repaired = tf.report();
            assert_eq!(repaired.vm_ids() != report.vm_ids(), enabled);
            assert_eq!(repaired.agents()[0].ready, enabled);
        }
    });
}
