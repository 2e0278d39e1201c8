//! Snapshots on their way to the statestore.

use acceptance_tests::{CLUSTER, STORE, Scenario, Stack, VERSION, Workspace, assert_mentions};
use serde_json::{Value, json};

/// The statestore's snapshots, as the data source lists them.
fn list(tf: &Workspace) -> Vec<Value> {
    let reader = tf.another(tf.tool());
    reader.configure(format!("data \"rke2_snapshots\" \"all\" {{ statestore_id = {:?} }}", tf.id(STORE)));
    reader.apply_command().run().success();
    reader.attributes("data.rke2_snapshots.all")["snapshots"].as_array().unwrap().clone()
}

/// Takes one on demand, and gives its name.
pub fn take(tf: &Workspace) -> String {
    tf.provider(&["snapshot", &tf.id(CLUSTER)]).run().success().stdout.trim().to_owned()
}

#[test]
fn snapshots_are_stored_safely_and_retention_prunes_only_the_clusters_own() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 0);
        stack.store["snapshot_replication"] = "GRS".into();
        stack.cluster["etcd"] = json!({ "snapshot_schedule_cron": "15 3 1 1 *", "snapshot_retention": 2 });
        stack.apply(tf);
        let built = tf.report();
        assert_eq!(built.vms[0].config["etcd-snapshot-schedule-cron"], "15 3 1 1 *");
        let account = built.of_type("storageAccounts")[0];
        assert_eq!(account["sku"]["name"], "Standard_GRS");
        assert_eq!(account["properties"]["allowSharedKeyAccess"], false);
        assert_eq!(account["properties"]["allowBlobPublicAccess"], false);
        let service = tf.arm("GET", &format!("{}/blobServices/default", account["id"].as_str().unwrap()), &Value::Null);
        assert_eq!(service["properties"]["deleteRetentionPolicy"]["enabled"], true);

        tf.fault("scheduled-snapshot");
        let earlier = list(tf);
        assert_eq!(earlier.len(), 1);
        assert_eq!(earlier[0]["rke2_version"], VERSION);
        assert!(earlier[0]["size"].as_u64() > Some(0) && earlier[0]["created_at"].is_string());

        tf.apply_with(&[&format!("-replace={CLUSTER}")]);
        let taken = [take(tf), take(tf), take(tf)];
        let names: Vec<_> = list(tf).iter().map(|snapshot| snapshot["name"].clone()).collect();
        assert_eq!(json!(names), json!([taken[2], taken[1], earlier[0]["name"]]));
    });
}

#[test]
fn a_failing_upload_shows_in_health_and_status_and_no_roll_starts() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 0);
        stack.apply(tf);
        let (built, id) = (tf.report(), tf.id(CLUSTER));
        tf.fault("fail-snapshot-uploads");
        tf.fault("scheduled-snapshot");
        assert_mentions(&tf.provider(&["status", &id]).run().success().stdout, &["snapshots cannot be uploaded"]);

        stack.more = format!("data \"rke2_cluster_health\" \"demo\" {{ cluster_id = {id:?} }}");
        stack.servers()["node_generation"] = 1.into();
        assert_mentions(&stack.apply_fails(tf), &["snapshot", "503"]);
        let health = tf.attributes("data.rke2_cluster_health.demo");
        assert_eq!(health["healthy"], false);
        assert_mentions(&health["problems"].to_string(), &["snapshots cannot be uploaded"]);
        assert_eq!(tf.report().vm_ids(), built.vm_ids());

        tf.fault("clear");
        tf.apply();
        assert_eq!(list(tf).len(), 1);
        assert!(!tf.provider(&["status", &id]).run().success().stdout.contains("Problem"));
    });
}
