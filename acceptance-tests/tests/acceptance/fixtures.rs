//! What each release stored, opened by this build. `make fixtures` records a set.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use acceptance_tests::{Nodes, Scenario, Tool, repository};
use flate2::read::GzDecoder;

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
        tf.provider(&["kubeconfig", &tf.id("rke2_cluster.old")]).run().success();

        // Without the state, the tags and the user data must tell as much. A new tag has every resource updated, so
        // that each old node is judged, and the new agent must join with the old secrets.
        let heir = tf.another(Tool::Terraform);
        heir.write("main.tf", &configuration);
        let addresses = ["rke2_statestore.old", "rke2_cluster.old", "rke2_nodepool.old"];
        let import = |address| format!("import {{\n  to = {address}\n  id = {:?}\n}}\n", tf.id(address));
        heir.write("import.tf", addresses.map(import).concat());
        for (workspace, stage, agents) in [(tf, "opened", 2), (&heir, "imported", 3)] {
            workspace.var("stage", stage);
            workspace.var("agents", agents);
            workspace.apply();
            let report = tf.report();
            report.assert_ready(1, agents);
            assert!(report.vm_ids().is_superset(&recorded.vm_ids()), "a node was replaced once it was {stage}");
        }
    });
}
