//! Nodes come and go under a client that keeps writing, and a Deployment with a budget.

use acceptance_tests::assert_mentions;

use super::kubectl::Kubectl;
use super::witness::witness;
use super::{configure, on_real_nodes};

#[test]
fn one_server_grows_to_three_shrinks_to_one_and_moves_to_a_zone() {
    on_real_nodes(|tf| {
        configure(tf, 1, 0);
        tf.apply();
        let kubectl = Kubectl::log_in(tf);
        kubectl.deploy_web(3, 2);

        witness(&kubectl, "one-to-three-to-one", 2, || {
            tf.edit("node_count = 1", "node_count = 3");
            tf.apply();
            tf.report().assert_ready(3, 0);
            // Pods on every server, whichever two go.
            kubectl.deploy_web(6, 5);
            tf.edit("node_count = 3", "node_count = 1");
            tf.apply();
        });
        let before = tf.report();
        before.assert_ready(1, 0);

        witness(&kubectl, "roll-of-one-server", 5, || {
            tf.edit("node_count = 1", r#"node_count = 1, zones = ["1"]"#);
            tf.apply();
        });
        let after = tf.report();
        after.assert_ready(1, 0);
        assert!(after.vms[0].name.starts_with("demo-server--b"));
        assert!(after.vm_ids().is_disjoint(&before.vm_ids()));
        assert_eq!(after.cluster().uid, before.cluster().uid);
    });
}

#[test]
fn three_servers_and_three_agents_are_upgraded() {
    on_real_nodes(|tf| {
        let [older, newer] = tf.releases();
        configure(tf, 3, 3);
        tf.edit(&newer, &older);
        tf.apply();
        let (kubectl, before) = (Kubectl::log_in(tf), tf.report());
        kubectl.deploy_web(6, 5);

        witness(&kubectl, "upgrade", 5, || {
            tf.edit(&older, &newer);
            tf.apply();
        });
        let after = tf.report();
        after.assert_ready(3, 3);
        assert!(after.vm_ids().is_disjoint(&before.vm_ids()));
        assert_eq!(after.cluster().uid, before.cluster().uid);
        for node in kubectl.get("nodes")["items"].as_array().unwrap() {
            assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], newer);
            assert_ne!(node["spec"]["unschedulable"], true);
        }
    });
}

#[test]
fn a_blocked_drain_names_the_budget_keeps_the_vm_and_resumes() {
    on_real_nodes(|tf| {
        configure(tf, 1, 1);
        tf.apply();
        let old = tf.report().agents()[0].clone();
        tf.fault("block-evictions");

        let roll = "zones = [\"1\"]\nupgrade_settings = { drain_timeout_in_minutes = 1 }\nnode_count = 1";
        tf.edit("node_count   = 1", roll);
        assert_mentions(&tf.apply_fails(), &[&old.name.to_lowercase(), "default/immovable-", "default/immovable "]);
        assert!(tf.report().vm_ids().contains(old.vm_id.as_str()));
        assert_eq!(tf.plan().changes(), ["update rke2_nodepool.general"]);

        tf.fault("clear");
        tf.apply();
        let after = tf.report();
        after.assert_ready(1, 1);
        assert!(!after.vm_ids().contains(old.vm_id.as_str()));
    });
}
