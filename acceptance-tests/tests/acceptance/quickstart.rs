//! The main job, under every supported tool.

use acceptance_tests::{
    CLUSTER, NEXT_VERSION, POOL, Scenario, Stack, Tool, VERSION, assert_mentions, under_both_tools,
};
use serde_json::{Value, json};

const HEALTH: &str = r#"data "rke2_cluster_health" "demo" {
  cluster_id = rke2_cluster.demo.id
  depends_on = [rke2_nodepool.general]
}
"#;

#[test]
fn the_quickstart_is_ready_when_apply_returns_and_can_be_destroyed_and_built_again() {
    under_both_tools(|tf| {
        let empty = tf.report();
        tf.example("quickstart");
        tf.apply();
        let built = tf.report();
        built.assert_ready(3, 2);
        let mut names: Vec<String> = serde_json::from_value(tf.output("nodes")).unwrap();
        names.sort();
        assert_eq!(names, built.cluster().nodes);
        assert_eq!(tf.output("host"), built.agents()[0].config["server"].as_str().unwrap().replace("9345", "6443"));
        for vm in &built.vms {
            assert_eq!(vm.rke2_version.as_deref(), Some(VERSION));
            // Ready alone is not usable: the cloud controller must have initialised the Node.
            assert_mentions(&vm.more["provider_id"].to_string(), &["azure://"]);
            assert!(!vm.more["taints"].to_string().contains("uninitialized"), "{}", vm.name);
        }

        let first_authority = tf.attributes(CLUSTER)["cluster_ca_certificate"].clone();
        tf.destroy();
        let destroyed = tf.report();
        destroyed.assert_nothing_left_since(&empty);
        assert_eq!(destroyed.deleted_vaults, [Value::Null; 0]);

        tf.apply();
        tf.report().assert_ready(3, 2);
        assert_ne!(tf.attributes(CLUSTER)["cluster_ca_certificate"], first_authority);
    });
}

#[test]
fn old_terraform_builds_changes_and_destroys_a_cluster() {
    for tool in [Tool::Terraform1_3, Tool::Terraform1_5] {
        Scenario::new().tool(tool).run(|tf| {
            let empty = tf.report();
            let mut stack = Stack::new(1, 1);
            // The whole object has a default.
            *stack.servers() = Value::Null;
            stack.apply(tf);
            stack.cluster["tags"] = json!({ "team": "platform" });
            stack.pool()["node_count"] = 2.into();
            stack.apply(tf);
            tf.report().assert_ready(1, 2);
            tf.destroy();
            tf.report().assert_nothing_left_since(&empty);
        });
    }
}

/// It uses nothing that a subscription lacks.
#[test]
fn a_cluster_says_it_is_healthy_after_a_create_an_upgrade_and_a_restore() {
    Scenario::new().live_too().run(|tf| {
        let assert_healthy = |version: &str| {
            let health = tf.attributes("data.rke2_cluster_health.demo");
            assert_eq!((&health["healthy"], &health["problems"]), (&json!(true), &json!([])));
            assert_eq!((&health["ready_nodes"], &health["etcd_voters"]), (&json!(5), &json!(3)));
            let status = tf.provider(&["status", &tf.id(CLUSTER)]).run().success().stdout;
            assert_eq!(status.matches(version).count(), 5, "{status}");
            let summary = ["5 of 5 nodes are Ready", "voters: 3", "No change is under way"];
            assert_mentions(&status, &summary);
            assert_mentions(&status, &[tf.attributes(POOL)["nodes"][0]["name"].as_str().unwrap(), "leader"]);
        };
        let mut stack = Stack { more: HEALTH.into(), ..Stack::new(3, 2) };
        stack.apply(tf);
        assert_healthy(VERSION);

        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        stack.apply(tf);
        assert_healthy(NEXT_VERSION);

        let snapshot = tf.provider(&["snapshot", &tf.id(CLUSTER)]).run().success().stdout;
        stack.cluster["etcd_snapshot_restore"] = json!({ "name": snapshot.trim(), "generation": 1 });
        stack.apply(tf);
        assert_healthy(NEXT_VERSION);
    });
}
