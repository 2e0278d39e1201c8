//! The provider on real etcd and Kubernetes, where `boot.sh` and `ctl.sh` really run.

mod hosts;
mod kubectl;
mod restore;
mod rolls;
mod witness;
mod workloads;

use acceptance_tests::{CLUSTER, Nodes, Scenario, Workspace};

fn on_real_nodes(steps: impl FnOnce(&Workspace)) {
    Scenario::new().nodes(Nodes::Real).run(steps);
}

/// The quickstart, with other numbers of nodes.
fn configure(tf: &Workspace, servers: usize, agents: usize) {
    tf.example("quickstart");
    tf.edit("control_plane = { node_count = 3 }", &format!("control_plane = {{ node_count = {servers} }}"));
    tf.edit("node_count   = 2", &format!("node_count   = {agents}"));
}

/// Adds attributes to the quickstart's cluster.
fn add_to_cluster(tf: &Workspace, attributes: &str) {
    tf.edit("  control_plane =", &format!("{attributes}\n  control_plane ="));
}
