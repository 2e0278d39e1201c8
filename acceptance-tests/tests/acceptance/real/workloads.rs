//! The quickstart, as a user meets it through `kubectl`.

use acceptance_tests::{Nodes, Scenario, Workspace};
use serde_json::{Value, json};

use super::add_to_cluster;
use super::kubectl::Kubectl;

#[test]
fn the_quickstart_serves_workloads_and_manifests_without_root() {
    Scenario::new().nodes(Nodes::Real).without_root().run(|tf| {
        tf.example("quickstart");
        let blank = tf.report();
        tf.apply();
        let built = tf.report();
        built.assert_ready(3, 2);

        let kubectl = Kubectl::log_in(tf);
        let listed = kubectl.run("get nodes --no-headers").stdout;
        let states: Vec<_> = listed.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
        assert_eq!(states, ["Ready"; 5], "{listed}");

        smoke_test(tf, &kubectl);
        manifests_follow_the_configuration(tf, &kubectl);
        assert_eq!(tf.report().vm_ids(), built.vm_ids());

        tf.destroy();
        let (left, before) = (tf.report().resource_ids(), blank.resource_ids());
        let left: Vec<_> = left.difference(&before).collect();
        assert!(matches!(left[..], [id] if id.contains("/disks/")), "only the claim's disk should be left: {left:?}");
    });
}

/// A Service gets an address, a claim is Bound and a pod is Running, and none of that shows in the plan.
fn smoke_test(tf: &Workspace, kubectl: &Kubectl) {
    let object = |kind: &str, spec: Value| json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": "smoke" }, "spec": spec });
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let volume = json!({ "name": "data", "persistentVolumeClaim": { "claimName": "smoke" } });
    kubectl.apply(&[
        object("Service", json!({ "type": "LoadBalancer", "ports": [{ "port": 80 }] })),
        object("PersistentVolumeClaim", claim),
        object("Pod", json!({ "containers": [{ "name": "smoke", "image": "smoke" }], "volumes": [volume] })),
    ]);
    kubectl.wait("jsonpath={.status.loadBalancer.ingress[0].ip}", "service/smoke");
    kubectl.wait("jsonpath={.status.phase}=Bound", "persistentvolumeclaim/smoke");
    kubectl.wait("jsonpath={.status.phase}=Running", "pod/smoke");

    let (report, service) = (tf.report(), kubectl.get("service/smoke"));
    let address = &service["status"]["loadBalancer"]["ingress"][0]["ip"];
    assert!(report.of_type("publicIPAddresses").iter().any(|found| found["properties"]["ipAddress"] == *address));
    assert_eq!(report.of_type("disks").len(), 1);
    tf.assert_empty_plan();
}

fn manifests_follow_the_configuration(tf: &Workspace, kubectl: &Kubectl) {
    let manifest = |name: &str, data: &str| {
        format!(r#"{name} = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{{data}}}}}""#)
    };
    let (kept, dropped) = (manifest("kept", "colour: red, size: small"), manifest("dropped", "a: b"));
    add_to_cluster(tf, &format!("manifests = {{\n{kept}\n{dropped}\n}}"));
    tf.apply();
    assert_eq!(kubectl.get("configmap/kept")["data"], json!({ "colour": "red", "size": "small" }));
    assert_eq!(kubectl.names("configmaps --selector=rke2-azure/set=user"), ["dropped", "kept"]);

    tf.edit(&kept, &manifest("kept", "colour: blue"));
    tf.edit(&dropped, "");
    tf.apply();
    assert_eq!(kubectl.get("configmap/kept")["data"], json!({ "colour": "blue" }));
    assert_eq!(kubectl.names("configmap/dropped"), [""; 0]);
}
