//! The provider on real etcd and Kubernetes, where `boot.sh` and `ctl.sh` really run.
//!
//! `make test-rke2` runs the same scenarios on RKE2 itself, and adds what needs a running container.

mod autoscaler;
mod external;
mod failures;
mod hardened;
mod hosts;
mod identity;
mod kubectl;
mod recovery;
mod restore;
mod rolls;
mod rotation;
mod witness;
mod workloads;

use acceptance_tests::{CLUSTER, Nodes, Plan, Scenario, VERSION, Workspace};
use serde_json::json;

fn on_real_nodes(steps: impl FnOnce(&Workspace)) {
    Scenario::new().nodes(Nodes::Real).run(steps);
}

/// The quickstart, with other numbers of nodes and the newer of the two releases.
fn configure(tf: &Workspace, servers: usize, agents: usize) {
    tf.example("quickstart");
    tf.edit(VERSION, &tf.releases()[1]);
    tf.edit("control_plane = { node_count = 3 }", &format!("control_plane = {{ node_count = {servers} }}"));
    tf.edit("node_count   = 2", &format!("node_count   = {agents}"));
}

/// Adds attributes to the quickstart's cluster.
fn add_to_cluster(tf: &Workspace, attributes: &str) {
    tf.edit("  control_plane =", &format!("{attributes}\n  control_plane ="));
}

/// What the plan's refresh has found for a resource, as text.
fn pending_changes(plan: &Plan, address: &str) -> String {
    let plan = plan.json();
    let resource = plan["resource_changes"].as_array().unwrap().iter().find(|it| it["address"] == address).unwrap();
    resource["change"]["before"]["pending_changes"].to_string()
}

/// Runs a script as root in a VM, as an operator would, and gives its output.
#[track_caller]
fn run_on(tf: &Workspace, vm_id: &str, script: &str) -> String {
    let path = format!("{vm_id}/runCommands/by-hand");
    let location = tf.arm("GET", vm_id, &json!(null))["location"].take();
    tf.arm("PUT", &path, &json!({ "location": location, "properties": { "source": { "script": script } } }));
    let ran = tf.arm("GET", &format!("{path}?api-version=2024-07-01&$expand=instanceView"), &json!(null));
    tf.arm("DELETE", &path, &json!(null));
    let view = &ran["properties"]["instanceView"];
    assert_eq!(view["exitCode"], 0, "{view}");
    view["output"].as_str().unwrap_or_default().to_owned()
}
