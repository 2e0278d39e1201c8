//! What each release stored, opened by this build. `make fixtures` records a set.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use acceptance_tests::landing_zone::network;
use acceptance_tests::{Nodes, STORE, Scenario, Stack, Tool, repository};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

fn unpack(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn what_a_release_stored_opens_and_rolls_no_node() {
    let entries = fs::read_dir(repository().join("acceptance-tests/fixtures")).unwrap();
    let sets: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(sets.iter().any(|set| set.ends_with(env!("CARGO_PKG_VERSION"))), "Run `make fixtures` for this version.");
    sets.iter().for_each(|set| open(set));
}

#[test]
fn a_cluster_of_the_first_release_is_copied_untouched_and_then_from_the_replica_that_it_gains() {
    let set = repository().join("acceptance-tests/fixtures/0.1.0");
    let scenario = Scenario::new().tool(Tool::Terraform).nodes(Nodes::Simulated);
    scenario.world(unpack(&set.join("world.json.gz"))).run(|tf| {
        tf.write("main.tf", fs::read(set.join("main.tf")).unwrap());
        tf.write("terraform.tfstate", unpack(&set.join("terraform-state.json.gz")));
        // By that release's own uploader.
        tf.fault("scheduled-snapshot");
        let other = tf.another(Tool::Terraform);
        let mut copy = Stack::new(1, 0);
        copy.store["resource_group_name"] = "drill".into();
        copy.cluster["subnet_id"] =
            network(tf, "drill", "usgovtexas", json!({ "addressPrefix": "10.8.0.0/24" })).into();
        let mut restore_from = |store: String| {
            copy.more = format!("data \"rke2_snapshots\" \"all\" {{\n  statestore_id = {store:?}\n}}\n");
            let oldest = "${reverse(data.rke2_snapshots.all.snapshots)[0].name}";
            copy.cluster["etcd_snapshot_restore"] = json!({ "statestore_id": store, "name": oldest, "generation": 1 });
            copy.cluster["manifests"] =
                json!({ "shop": "{ apiVersion: v1, kind: Namespace, metadata: { name: shop } }" });
            copy.apply(&other);
            assert!(tf.report().cluster_in("drill").object("Namespace", "shop").is_some());
            assert_eq!(tf.report().cluster_in("drill").uid, tf.report().cluster_in("sandbox").uid);
            other.destroy();
        };
        restore_from(tf.id("rke2_statestore.old"));
        tf.assert_empty_plan();

        let (keeper, mut replica) = (tf.another(Tool::Terraform), Stack::new(0, 0));
        (replica.cluster, replica.store["name"]) = (Value::Null, "replica".into());
        replica.apply(&keeper);
        tf.edit(
            "  cis_profile ",
            &format!("  etcd = {{ replica_statestore_id = {:?} }}\n  cis_profile ", keeper.id(STORE)),
        );
        tf.apply();
        restore_from(keeper.id(STORE));
    });
}

fn open(set: &Path) {
    println!("Opening {}", set.display());
    let scenario = Scenario::new().tool(Tool::Terraform).nodes(Nodes::Simulated);
    scenario.world(unpack(&set.join("world.json.gz"))).run(|tf| {
        let configuration = fs::read(set.join("main.tf")).unwrap();
        tf.write("main.tf", &configuration);
        tf.write("terraform.tfstate", unpack(&set.join("terraform-state.json.gz")));
        let recorded = tf.report();
        recorded.assert_ready(1, 1);
        tf.assert_empty_plan();
        tf.apply();
        crate::manual::identities(tf);
        assert!(tf.report().writes_since(&recorded).is_empty(), "gaining an identity changed something");
        tf.provider(&["kubeconfig", &tf.id("rke2_cluster.old")]).run().success();

        // Without the state, the tags and the user data must tell as much. A new tag has every resource updated, so
        // that each old node is judged, and the new agent must join with the old secrets.
        let heir = tf.another(Tool::Terraform);
        heir.write("main.tf", &configuration);
        let addresses = tf.command("terraform").args(&["state", "list"]).run().success().stdout;
        let import = |address| format!("import {{\n  to = {address}\n  id = {:?}\n}}\n", tf.id(address));
        heir.write("import.tf", String::from_iter(addresses.lines().map(import)));
        for (workspace, stage, agents) in [(tf, "opened", 2), (&heir, "imported", 3)] {
            workspace.var("stage", stage);
            workspace.var("agents", agents);
            workspace.apply();
            let report = tf.report();
            report.assert_ready(1, agents);
            assert!(report.vm_ids().is_superset(&recorded.vm_ids()), "a node was replaced once it was {stage}");
        }

        // Its nodes take new credentials in place, and its snapshots restore.
        let (id, opened) = (tf.id("rke2_cluster.old"), tf.report());
        let snapshot = heir.provider(&["snapshot", &id]).run().success().stdout;
        let set = |name: &str, value: &str| {
            heir.write(
                &format!("{name}_override.tf"),
                format!("resource \"rke2_cluster\" \"old\" {{ {name} = {value} }}"),
            )
        };
        set("rotation", "{ tokens = 2, encryption_keys = 2, authorities = 2 }");
        heir.apply();
        assert_eq!(tf.report().vm_ids(), opened.vm_ids());
        set("etcd_snapshot_restore", &format!("{{ name = {:?}, generation = 1 }}", snapshot.trim()));
        heir.apply();
        let report = tf.report();
        report.assert_ready(1, 3);
        let [before, after] =
            [&opened, &report].map(|report| report.cluster().more["credentials"].as_object().unwrap());
        assert!(before.iter().all(|(kind, old)| after[kind] != *old), "{before:?} became {after:?}");
    });
}
