//! What the command `status` and the data source `rke2_cluster_health` say of a cluster that is unwell.

use acceptance_tests::{CLUSTER, Scenario, Stack, assert_mentions};
use serde_json::json;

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
fn status_shows_a_dead_member_a_failing_upload_and_a_blocked_drain_and_tells_unknown_from_dead() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(3, 1);
        stack.pool()["upgrade_settings"] = json!({ "drain_timeout_in_minutes": 1 });
        stack.apply(tf);
        let id = tf.id(CLUSTER);
        let status = || tf.provider(&["status", &id]).run().success().stdout;

        tf.fault(&format!("kill-node {}", tf.report().servers()[1].name));
        assert_mentions(&status(), &["unhealthy", "voters: 2"]);
        tf.fault("clear");

        tf.fault("fail-snapshot-uploads");
        tf.fault("scheduled-snapshot");
        assert_mentions(&status(), &["snapshots cannot be uploaded"]);
        tf.fault("clear");
        stack.servers()["node_generation"] = 1.into();
        tf.configure(&stack);
        let log = tf.apply_command().env("TF_LOG_PROVIDER", "INFO").run().success().stderr;
        assert_mentions(&log, &["demo-server: adding a node (2 of 3 replaced, "]);
        assert!(!status().contains("Problem"));

        tf.fault("block-evictions");
        stack.pool()["rke2_config"] = "debug: true".into();
        stack.apply_fails(tf);
        let abandoned = status();
        assert_mentions(&abandoned, &["Cordoned", "No change is under way", "Unfinished: demo-general"]);
        assert!(!abandoned.to_lowercase().contains("draining"), "{abandoned}");

        // This apply hangs once it has written the model.
        tf.fault("hang-after-write 1");
        let apply = tf.apply_command().spawn();
        assert!(apply.runs_until(|| tf.report().hanging));
        apply.kill();
        tf.fault("clear");
        let on_terminal = "import pty, sys; pty.spawn(['terraform-provider-rke2', 'status', sys.argv[1], '--watch'])";
        let live = tf.command("python3").args(&["-c", on_terminal, &id]).env("TERM", "xterm").spawn();
        assert!(live.runs_until(|| live.printed().matches("(0 of 1 replaced, ").count() > 2), "{}", live.printed());
        assert_eq!(live.printed().matches("NAME").count(), 1, "only the step is drawn again");
        drop(live);
        let watch = tf.provider(&["status", &id, "--watch"]).spawn();
        assert!(watch.runs_until(|| watch.printed().contains("Step: demo-general")), "{}", watch.printed());
        assert_mentions(&watch.printed(), &["Draining", "draining demo-general", "0 of 1 replaced"]);
        assert!(!watch.printed().contains('\x1b'));
        watch.interrupt();
        watch.wait();

        tf.fault("api-down");
        assert_mentions(&status(), &["Whether 5 of 5 nodes are Ready is unknown", "voters: unknown"]);
        tf.arm(
            "DELETE",
            tf.report().resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap(),
            &serde_json::Value::Null,
        );
        assert_mentions(&status(), &["no server left", "etcd_snapshot_restore"]);
    });
}
