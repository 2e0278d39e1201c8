//! The commands for an incident, and the actions that are their twins.

use acceptance_tests::{CLUSTER, Scenario, Stack, Tool, assert_mentions};
use serde_json::{Value, json};

#[test]
fn a_dead_node_is_found_read_and_replaced_by_the_clusters_name() {
    Scenario::new().tool(Tool::Tofu).run(|tf| {
        let mut stack = Stack::new(1, 2);
        stack.apply(tf);
        let (group, before) = (tf.env("TF_VAR_resource_group_name").to_uppercase(), tf.report());
        let run = |command: &str, more: &[&str]| tf.provider(&[command, "Demo", "-g", &group]).args(more).run();
        assert_mentions(&tf.provider(&["status", "demo"]).run().failure().stderr, &["Add -g"]);
        assert_mentions(&tf.provider(&["status", &tf.id(CLUSTER), "-g", "other"]).run().failure().stderr, &["not in"]);
        assert_mentions(&run("kubeconfig", &["--group", "viewers"]).success().stdout, &["client-key-data"]);

        let well = run("status", &["--json", "--check"]).success().json();
        assert_eq!(
            (&well["healthy"], &well["problems"], &well["images"][0]["outdated"]),
            (&json!(true), &json!([]), &json!(false))
        );
        tf.fault("new-image");
        assert_mentions(&run("status", &["--check"]).success().stdout, &["Image: demo-general has", "is published"]);

        let (dead, name) = (before.agents()[0], before.agents()[0].name.to_lowercase());
        tf.fault(&format!("kill-node {name}"));
        let status = run("status", &["--json", "--check"]).failure().json();
        let node = status["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap();
        assert_eq!(
            (&status["healthy"], &node["ready"], &node["role"]),
            (&json!(false), &json!(false), &json!("agent"))
        );
        assert!(node["vm_id"].as_str().unwrap().eq_ignore_ascii_case(&dead.id), "{node}");
        assert_eq!(status["nodes"][0]["reason"], Value::Null);
        for text in [node["reason"].to_string(), status["problems"].to_string(), run("status", &[]).success().stdout] {
            assert_mentions(&text, &["Kubelet stopped posting"]);
        }
        let logged = dead.more["log"].as_array().unwrap().last().unwrap().as_str().unwrap();
        assert_mentions(&run("logs", &[&name]).success().stdout, &["--- boot", logged, "--- containerd"]);

        let replaced = run("replace", &[&name]).success();
        assert_mentions(&replaced.stderr, &[&format!("demo-general: draining {name} (0m")]);
        assert_eq!(Vec::from_iter(before.vm_ids().difference(&tf.report().vm_ids())), [&dead.vm_id]);
        run("status", &["--check"]).success();
        tf.assert_empty_plan();

        let snapshot = run("snapshot", &[]).success().stdout;
        let listed = run("snapshots", &["--json"]).success().json();
        assert_eq!((&listed[0]["name"], &listed[0]["reason"]), (&json!(snapshot.trim()), &json!("manual")));
        let by_store = tf.provider(&["snapshots", "--statestore", &tf.id(acceptance_tests::STORE)]).run().success();
        assert_mentions(&by_store.stdout, &[snapshot.trim(), acceptance_tests::VERSION]);

        // A new node that never joins says why itself.
        stack.pool()["pre_userdata"] = "exit 3".into();
        stack.apply_fails(tf);
        assert_mentions(
            &run("status", &["--check"]).failure().stdout,
            &["NotJoined", "failed in the phase pre_userdata"],
        );
        tf.fault("api-down");
        let blind = run("status", &["--json", "--check"]).failure().json();
        assert_eq!((&blind["nodes"][0]["ready"], &blind["etcd_voters"]), (&Value::Null, &Value::Null));
    });
}

#[test]
fn the_actions_tell_each_step_as_it_begins() {
    Scenario::new().tool(Tool::Terraform).run(|tf| {
        let mut stack = Stack::new(1, 2);
        stack.more = r#"
            variable "node" { default = "" }
            action "rke2_snapshot" "now" {
              config { cluster_id = rke2_cluster.demo.id }
            }
            action "rke2_replace_node" "one" {
              config {
                cluster_id = rke2_cluster.demo.id
                node       = var.node
              }
            }
            resource "terraform_data" "release" {
              depends_on = [rke2_nodepool.general]
              lifecycle {
                action_trigger {
                  events  = [after_create]
                  actions = [action.rke2_snapshot.now]
                }
              }
            }"#
        .into();
        assert_mentions(&stack.apply(tf).stdout, &["stored the snapshot "]);
        let before = tf.report();
        let (old, name) = (before.agents()[1], before.agents()[1].name.to_lowercase());
        let invoke = |node: &str| {
            tf.apply_command().args(&["-invoke=action.rke2_replace_node.one", "-var", &format!("node={node}")])
        };
        assert_mentions(&invoke("nobody").run().failure().stdout, &["was not found"]);

        // The first step is told while its write still hangs.
        tf.fault("hang-after-write 3");
        let hung = invoke(&name).spawn();
        assert!(
            hung.runs_until(|| tf.report().hanging && hung.printed().contains("demo-general: ")),
            "{}",
            hung.printed()
        );
        hung.interrupt();
        tf.fault("clear");
        hung.wait().failure();

        let replaced = invoke(&name).run().success();
        assert_mentions(&replaced.stdout, &["This plan replaces a node", &format!("Replaced {name} with")]);
        assert_eq!(Vec::from_iter(before.vm_ids().difference(&tf.report().vm_ids())), [&old.vm_id]);
        tf.report().assert_ready(1, 2);
        tf.assert_empty_plan();

        // The same state, with its identities, serves those who know neither.
        stack.more = "resource \"terraform_data\" \"release\" {}".into();
        for tool in [Tool::Tofu, Tool::Terraform1_5] {
            let older = tf.another(tool);
            older.write("terraform.tfstate", tf.read("terraform.tfstate"));
            assert_eq!(stack.plan(&older).changes(), [""; 0]);
        }
    });
}
