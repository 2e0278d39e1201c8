//! Real etcd snapshots, through the storage account and back.

use acceptance_tests::{Nodes, Workspace};
use serde_json::json;

use super::kubectl::Kubectl;
use super::{CLUSTER, add_to_cluster, configure, on_real_nodes};

#[test]
fn a_snapshot_is_restored_in_place_and_outlives_every_server_and_then_the_cluster() {
    on_real_nodes(|tf| {
        configure(tf, 1, 1);
        if tf.nodes() == Nodes::Rke2 {
            // These VMs have no block devices, so a mount point stands in for etcd's own disk. The folder is bound to itself,
            // since the checker reads it from outside.
            let hook = "db=/var/lib/rancher/rke2/server/db; mkdir -p $db; mount --bind $db $db";
            tf.edit("{ node_count = 1", &format!("{{ node_count = 1, pre_userdata = {hook:?}"));
        }
        tf.apply();
        let (kubectl, original) = (Kubectl::log_in(tf), tf.report());
        kubectl.run_pod("survivor", &original.agents()[0].name);
        kubectl.run("create configmap before --from-literal=answer=42");
        let printed = tf.provider(&["snapshot", &tf.id(CLUSTER)]).run().success().stdout;
        kubectl.run("create configmap after");
        let assert_restored = |servers| {
            let (kubectl, report) = (Kubectl::log_in(tf), tf.report());
            report.assert_ready(servers, 1);
            assert_eq!(report.cluster().uid, original.cluster().uid);
            assert_eq!(kubectl.get("configmap/before")["data"], json!({ "answer": "42" }));
            assert_eq!(kubectl.names("configmap/after"), [""; 0]);
        };

        add_to_cluster(tf, &format!("etcd_snapshot_restore = {{ name = {:?}, generation = 1 }}", printed.trim()));
        tf.apply();
        assert_restored(1);
        assert_eq!(tf.report().vm_ids(), original.vm_ids());
        if tf.nodes() == Nodes::Rke2 {
            // A container that had kept running would remember what came after the snapshot.
            kubectl.wait("jsonpath={.status.containerStatuses[0].restartCount}=1", "pod/survivor");
        }

        kubectl.run("create configmap after");
        delete_every_server(tf);
        tf.edit("generation = 1", "generation = 2");
        tf.apply();
        assert_restored(1);

        tf.apply_command().args(&["-destroy", "-target", CLUSTER]).run().success();
        assert!(tf.report().vms.is_empty());
        tf.edit("node_count = 1", "node_count = 3");
        tf.apply();
        assert_restored(3);
    });
}

fn delete_every_server(tf: &Workspace) {
    let report = tf.report();
    let servers: Vec<_> = report.servers().iter().filter_map(|vm| vm.id.split_once("/virtualMachines/")).collect();
    let instances: Vec<_> = servers.iter().map(|(_, instance)| instance).collect();
    tf.arm("POST", &format!("{}/delete", servers[0].0), &json!({ "instanceIds": instances }));
    assert!(tf.report().servers().is_empty());
}
