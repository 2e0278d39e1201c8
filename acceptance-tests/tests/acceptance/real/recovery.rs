//! A drill beside a source that is being written to, and then a recovery from the replica alone.

use std::collections::BTreeSet;

use acceptance_tests::landing_zone::network;
use acceptance_tests::{STORE, Stack, Workspace};
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::witness::{Witnessed, under_writes};
use super::{CLUSTER, on_real_nodes};

/// One server, with a group, a network and a statestore of its own in another region.
fn elsewhere(tf: &Workspace, group: &str, range: &str, agents: usize) -> Stack {
    let mut stack = Stack::new(1, agents);
    stack.cluster["subnet_id"] = network(tf, group, "usgovtexas", json!({ "addressPrefix": range })).into();
    (stack.store["resource_group_name"], stack.cluster["rke2_version"]) = (group.into(), json!(tf.releases()[1]));
    stack
}

fn snapshot(tf: &Workspace) -> String {
    tf.provider(&["snapshot", &tf.id(CLUSTER)]).run().success().stdout.trim().to_owned()
}

/// Demands that the cluster of `tf` has the source's objects and its own Nodes, and turns the source's administrator away.
#[track_caller]
fn assert_copy<'a>(tf: &'a Workspace<'a>, group: &str, credentials: &Value) -> Kubectl<'a> {
    let kubectl = Kubectl::log_in(tf);
    assert_eq!(kubectl.get("secret/password")["data"], json!({ "value": "NDI=" }));
    assert_eq!(kubectl.get("persistentvolume/data")["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    let nodes = kubectl.get("nodes")["items"].take();
    let vms = nodes.as_array().unwrap().iter().map(|node| node["spec"]["providerID"].as_str().unwrap().to_lowercase());
    let own = tf.report().vms.into_iter().filter(|vm| vm.id.contains(&format!("/{group}/")));
    assert_eq!(BTreeSet::from_iter(vms), own.map(|vm| format!("azure://{}", vm.id).to_lowercase()).collect());

    let mut stolen = kubectl.run("config view --raw --output=json").json();
    stolen["users"][0]["user"] = credentials.clone();
    tf.write("stolen", stolen.to_string());
    let refused = tf.command("kubectl").args(&["--kubeconfig", "stolen", "get", "--raw=/api/v1/secrets"]).run();
    assert!(refused.code != 0 && refused.stderr.contains("logged in"), "{}", refused.stderr);
    kubectl
}

#[test]
fn a_drill_disturbs_no_write_and_the_replica_alone_brings_the_cluster_back() {
    on_real_nodes(|tf| {
        let [keeper, drill, heir] = [(); 3].map(|()| tf.another(tf.tool()));
        Stack { cluster: Value::Null, ..elsewhere(tf, "replica", "10.7.0.0/24", 0) }.apply(&keeper);
        let mut source = Stack::new(1, 0);
        source.cluster["rke2_version"] = json!(tf.releases()[1]);
        source.cluster["etcd"] = json!({ "replica_statestore_id": keeper.id(STORE) });
        source.apply(tf);
        let kubectl = Kubectl::log_in(tf);
        let credentials = kubectl.run("config view --raw --output=json").json()["users"][0]["user"].take();
        kubectl.run("create secret generic password --from-literal=value=42");
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": { "storage": "1Gi" },
            "csi": { "driver": "disk.csi.azure.com", "volumeHandle": "a-disk-of-the-source" },
            "persistentVolumeReclaimPolicy": "Delete",
        });
        kubectl.apply(&[
            json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "data" }, "spec": spec }),
        ]);

        let mut copy = elsewhere(tf, "drill", "10.8.0.0/24", 0);
        copy.cluster["name"] = "drill".into();
        let before = tf.report();
        let Witnessed { written, .. } = under_writes(&kubectl, "drill", || {
            copy.cluster["etcd_snapshot_restore"] =
                json!({ "statestore_id": tf.id(STORE), "name": snapshot(tf), "generation": 1 });
            copy.apply(&drill);
            assert_copy(&drill, "drill", &credentials);
            drill.destroy();
        });
        assert_eq!(kubectl.get("persistentvolume/data")["spec"]["persistentVolumeReclaimPolicy"], "Delete");
        tf.report().assert_nothing_left_since(&before);
        tf.assert_empty_plan();

        // Under the source's name, so that the snapshot has a Node with the name of the server that restores it.
        let mut recovered = elsewhere(tf, "recovered", "10.9.0.0/24", 1);
        recovered.cluster["etcd_snapshot_restore"] =
            json!({ "statestore_id": keeper.id(STORE), "name": snapshot(tf), "generation": 1 });
        tf.destroy();
        recovered.apply(&heir);
        let kubectl = assert_copy(&heir, "recovered", &credentials);
        let stored = BTreeSet::from_iter(kubectl.names("configmaps"));
        assert_eq!(Vec::from_iter(written.iter().filter(|name| !stored.contains(*name))), [""; 0]);
        kubectl.run_pod("back", &tf.report().agents()[0].name);
    });
}
