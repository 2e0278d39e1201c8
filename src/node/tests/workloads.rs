use serde_json::json;

use crate::node::workloads::{describe, objects};
use crate::spec::tests::cluster;

#[test]
fn namespaces_come_first_and_charts_become_helm_charts() {
    let cluster = cluster(json!({
        "manifests": {
            "a": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: cart, namespace: shop}, spec: {a: no}}",
            "b": "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
        },
        "helm_charts": {
            "bare": { "chart": "oci://r.test/bare", "values": "# none" },
            "web": { "chart": "web", "repo": "https://r.test/", "version": "1.10", "namespace": "shop",
                     "values": "z: $(id) # why\r\nenabled: false\r\n" },
        },
    }));
    let objects = objects(&cluster.manifests, &cluster.helm_charts);
    let chart = |name| format!("HelmChart.helm.cattle.io kube-system/{name}");
    let names = ["Namespace shop", "Deployment.apps shop/cart", &chart("bare"), &chart("web")];
    assert_eq!(objects.iter().map(describe).collect::<Vec<_>>(), names);
    assert_eq!(objects[1]["spec"], json!({ "a": false }));
    let bare = json!({ "chart": "oci://r.test/bare", "targetNamespace": "default", "createNamespace": true });
    let web = json!({
        "chart": "web", "repo": "https://r.test", "version": "1.10", "targetNamespace": "shop", "createNamespace": true,
        "valuesContent": r#"{"enabled":false,"z":"$(id)"}"#,
    });
    assert_eq!([&objects[2]["spec"], &objects[3]["spec"]], [&bare, &web]);
}
