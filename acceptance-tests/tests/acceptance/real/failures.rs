//! What happens to VMs, and in them, without asking.

use std::thread;
use std::time::{Duration, Instant};

use acceptance_tests::{POOL, Workspace, assert_mentions};
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::witness::under_writes;
use super::{CLUSTER, configure, on_real_nodes, pending_changes, run_on};

#[test]
fn every_node_comes_back_from_a_reboot_and_dead_ones_are_replaced() {
    on_real_nodes(|tf| {
        configure(tf, 3, 1);
        tf.apply();
        let (kubectl, built) = (Kubectl::log_in(tf), tf.report());
        kubectl.run("create configmap kept --from-literal=answer=42");

        // All are off at once, so no server finds a cluster to join when it starts.
        let sets = ["demo-server", "demo-general"].map(|name| &built.resource("virtualMachineScaleSets", name)["id"]);
        for action in ["poweroff", "start"] {
            for set in sets {
                tf.arm("POST", &format!("{}/{action}", set.as_str().unwrap()), &Value::Null);
            }
        }
        kubectl.eventually("create configmap after-reboot");
        // A Node's condition is stale for a while. Only a kubelet that is back can start a pod.
        kubectl.run_pod("after-reboot", &built.agents()[0].name);
        eventually("every node is back", || {
            let status = tf.provider(&["status", &tf.id(CLUSTER)]).run().success().stdout;
            status.contains("4 of 4") && status.contains("voters: 3")
        });
        eventually("every reporter is back", || {
            built.servers().into_iter().chain(built.agents()).all(|vm| health(tf, &vm.id) == "HealthState/healthy")
        });
        tf.assert_empty_plan();
        assert_eq!(tf.report().vm_ids(), built.vm_ids());

        let dead = built.servers()[0];
        tf.arm("DELETE", &dead.id, &Value::Null);
        assert_eq!(tf.plan().changes(), [format!("update {CLUSTER}")]);
        tf.apply();
        let repaired = tf.report();
        repaired.assert_ready(3, 1);
        assert_eq!(Vec::from_iter(built.vm_ids().difference(&repaired.vm_ids())), [&dead.vm_id]);
        assert_eq!(repaired.cluster().uid, built.cluster().uid);
        assert_eq!(kubectl.get("configmap/kept")["data"], json!({ "answer": "42" }));

        an_agent_that_dies_inside_its_vm_is_announced_and_replaced(tf);

        let before = tf.report();
        let old = before.servers()[0];
        under_writes(&kubectl, "replace", || {
            drop(tf.provider(&["replace", &tf.id(CLUSTER), &old.name]).run().success())
        });
        tf.report().assert_ready(3, 1);
        assert_eq!(Vec::from_iter(before.vm_ids().difference(&tf.report().vm_ids())), [&old.vm_id]);
        assert_eq!(tf.plan().changes(), [""; 0]);
    });
}

fn an_agent_that_dies_inside_its_vm_is_announced_and_replaced(tf: &Workspace) {
    let (kubectl, before) = (Kubectl::log_in(tf), tf.report());
    let dead = before.agents()[0];
    run_on(tf, &dead.id, "systemctl stop rke2-agent.service");
    eventually("Azure shows the agent as unhealthy", || health(tf, &dead.id) == "HealthState/unhealthy");
    kubectl.wait("condition=Ready=Unknown", &format!("node/{}", dead.name.to_lowercase()));

    let status = tf.provider(&["status", &tf.id(CLUSTER), "--json", "--check"]).run().failure().json();
    assert_mentions(
        &status["problems"].to_string(),
        &[&dead.name.to_lowercase(), "Kubelet stopped posting node status"],
    );
    run_on(
        tf,
        &dead.id,
        "head -c 9000 /dev/urandom | base64 >>/var/log/rke2-azure.log; cat /etc/rancher/rke2/token >>/var/log/rke2-azure.log",
    );
    let logs = tf.provider(&["logs", &tf.id(CLUSTER), &dead.name]).run().success().stdout;
    assert_mentions(&logs, &["--- boot", "[redacted]", "--- RKE2", "--- kubelet", "--- containerd"]);
    assert!(logs.len() > 12_000 && !logs.contains("::node:"), "{logs}");

    let (unplanned, plan) = (tf.report(), tf.plan());
    assert_eq!(plan.changes(), [format!("update {POOL}")]);
    assert_mentions(&pending_changes(&plan, POOL).to_lowercase(), &[&dead.name.to_lowercase(), "not ready"]);
    assert!(tf.report().writes_since(&unplanned).is_empty());
    plan.apply();
    let repaired = tf.report();
    repaired.assert_ready(3, 1);
    assert_eq!(Vec::from_iter(before.vm_ids().difference(&repaired.vm_ids())), [&dead.vm_id]);
}

fn health(tf: &Workspace, vm_id: &str) -> Value {
    let vm = tf.arm("GET", &format!("{vm_id}?api-version=2024-07-01&$expand=instanceView"), &Value::Null);
    vm["properties"]["instanceView"]["vmHealth"]["status"]["code"].clone()
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_mins(5), "waited in vain until {what}");
        thread::sleep(Duration::from_secs(2));
    }
}
