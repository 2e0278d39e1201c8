//! Values that a server reads from a vault, and the checker's search for them.

use sandbox_azure::cloud;
use sandbox_azure::json::items;
use sandbox_nodes::encoding::to_base64;
use serde_json::{Value, json};

use super::infrastructure::{scale_set, vault};
use super::rig::{Rig, assert_mentions};

const VALUES: &str = "replicas: 2\nauth:\n  rootPassword: correct-horse-battery\n";

fn secret(namespace: &str, name: &str, sources: &str) -> Value {
    let metadata = json!({ "namespace": namespace, "name": name, "annotations": { "rke2-azure/sources": sources } });
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata })
}

fn reference(object: &str, key: &str, secret: &str, form: &str) -> Value {
    let url = format!("https://demo-vault.{}/secrets/{secret}", cloud::VAULT_SUFFIX);
    json!({ "object": format!("Secret {object}"), "key": key, "url": url, "form": form, "registry": "r", "username": "me" })
}

impl Rig {
    async fn apply_references(&self, objects: Value, references: Value) -> Value {
        let request = json!({ "set": "user", "digest": "1", "objects": objects, "references": references });
        self.ok(&self.vms("server")[0], "apply", request).await
    }

    async fn stored_data(&self, name: &str) -> Value {
        let report = self.sandbox.report().await;
        let found = items(&report.clusters[0]["objects"]).iter().find(|it| it["metadata"]["name"] == name);
        found.map(|secret| secret["data"].clone()).unwrap_or_default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_secret_gets_its_values_and_keeps_them_when_they_cannot_be_read() {
    let rig = Rig::cluster(1, 0).await;
    rig.set_secret("db", "pass\n").await;
    let apply = async |sources, from| {
        let references = ["value", "password"].map(|form| reference("shop/db", form, from, form));
        rig.apply_references(json!([secret("shop", "db", sources)]), json!(references)).await
    };
    let expected = json!({ "value": to_base64("pass\n"), "password": to_base64("pass") });
    assert_eq!(apply("1", "db").await["rejected"], json!([]));
    assert_eq!(rig.stored_data("db").await, expected);

    for (sources, list, digest) in [("1", "unread", json!("1")), ("2", "rejected", Value::Null)] {
        assert_mentions(&apply(sources, "gone").await[list][0]["message"], "could not read https://");
        assert_eq!(rig.stored_data("db").await, expected);
        assert_eq!(rig.call(&rig.vms("server")[0], "status", json!({})).await["cluster"]["applied"]["user"], digest);
    }
}

#[tokio::test(start_paused = true)]
async fn a_chart_gets_its_values_and_its_login() {
    let rig = Rig::cluster(1, 0).await;
    rig.set_secret("values", VALUES).await;
    rig.set_secret("login", "pass\r\n").await;
    let chart = json!({
        "apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": { "name": "shop", "namespace": "kube-system" },
        "spec": {
            "chart": "oci://r/shop", "valuesContent": "replicas: 1\nauth: { user: root }",
            "valuesSecrets": [{ "name": "values", "keys": ["values-0"] }], "dockerRegistrySecret": { "name": "oci" },
        },
    });
    let described = async || rig.sandbox.report().await.clusters[0]["charts"]["shop"].clone();
    rig.apply_references(json!([chart]), json!([])).await;
    assert_mentions(&described().await["error"], "not found");
    let objects = json!([chart, secret("kube-system", "values", "1"), secret("kube-system", "oci", "1")]);
    let references = [
        reference("kube-system/values", "values-0", "values", "value"),
        reference("kube-system/oci", ".dockerconfigjson", "login", "docker"),
    ];
    rig.apply_references(objects, json!(references)).await;
    let values = json!({ "replicas": 2, "auth": { "user": "root", "rootPassword": "correct-horse-battery" } });
    assert_eq!(described().await, json!({ "values": values, "login": "me:pass" }));
}

#[tokio::test(start_paused = true)]
async fn the_value_of_a_secret_in_use_is_found_in_output_tags_and_state() {
    let (used, unused) = ("a \"quoted\" pass phrase", "kept in the vault, and no secret");
    for (leak, is_found) in [
        (used.to_owned(), true),
        (to_base64(format!("me:{used}")), true),
        ("invalid value correct-horse-battery".into(), true),
        ("replicas: 2".into(), false),
        (unused.into(), false),
    ] {
        let rig = Rig::new().await;
        let mut model = rig.model("server");
        model.files.insert("/etc/rke2-azure/post-userdata", format!("echo {leak}"));
        rig.form(&model, 1).await;
        for (name, value) in [("used", used), ("unused", unused), ("values", VALUES)] {
            rig.set_secret(name, value).await;
        }
        rig.arm("GET", &format!("{}/secrets/values", vault()), Value::Null).await;
        rig.apply_references(json!([secret("default", "a", "1")]), json!([reference("a", "key", "used", "value")]))
            .await;
        assert_eq!(rig.violations().await, [""; 0]);

        rig.call(&rig.vms("server")[0], "diagnose", json!({})).await;
        rig.arm("PATCH", &scale_set("server"), json!({ "tags": { "note": leak } })).await;
        rig.sandbox.client_stored("the state", &json!({ "note": leak }).to_string());
        let violations = rig.sandbox.report().await.violations;
        assert_eq!(violations.len(), if is_found { 3 } else { 0 }, "{leak}: {violations:?}");
        for (violation, place) in violations.iter().zip(["the output of Run Command", "the tags", "the state"]) {
            assert_mentions(&json!(violation), &format!("secret exposed: the value of a vault's secret is in {place}"));
        }
    }
}
