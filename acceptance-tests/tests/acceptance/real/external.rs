//! Secrets from a vault, images from a registry that demands the node's identity, and the audit log, in one cluster that
//! has no other source of images.

use std::thread;
use std::time::{Duration, Instant};

use acceptance_tests::landing_zone::{container_registry, group_of, write_secret};
use acceptance_tests::{CLUSTER, Nodes, STORE, Workspace, assert_mentions};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::kubectl::{Kubectl, web_pod};
use super::{add_to_cluster, configure, on_real_nodes, pending_changes};

const REGISTRY: &str = "images.azurecr.test";

const SETTINGS: &str = r#"container_registry_ids = ["REGISTRY_ID"]
  airgap = { artifact_url = "https://mirror.sandbox.test/rke2", system_default_registry = "images.azurecr.test" }
  registries = { "docker.io" = { endpoints = ["https://images.azurecr.test"] } }
  addons = { disk_csi = false }
  audit_log = {}
  secrets = { db = { namespace = "shop", data = { password = "VAULT_ID/secrets/db" } } }"#;

/// Any chart would do, and the releases have this one. It is made to run no pod.
const CHART: &str = r#"helm_charts = { sample = {
    chart = "azuredisk-csi-driver", repo = "https://mirror.sandbox.test/charts", namespace = "sample"
    values = "{ controller: { replicas: 0, podAnnotations: { from: plain } }, linux: { enabled: false }, windows: { enabled: false } }"
    values_secret_ids = ["VAULT_ID/secrets/values"], username = "bob", password_secret_id = "VAULT_ID/secrets/db"
  } }"#;

#[test]
fn secrets_images_and_audit_lines_pass_by_the_nodes_identity() {
    on_real_nodes(|tf| {
        configure(tf, 1, 0);
        // A chart's job needs a node without taints.
        tf.edit("{ node_count = 1 }", "{ node_count = 1, node_taints = [] }");
        tf.terraform(&["apply", "-auto-approve", &format!("-target={STORE}")]).run().success();
        let vault = tf.id(STORE);
        let registry = container_registry(tf, group_of(&vault), "images", false);
        let write = |version: &str| {
            write_secret(tf, &vault, "db", &format!("hunter2-{version}"));
            write_secret(
                tf,
                &vault,
                "values",
                &format!("controller: {{ podAnnotations: {{ from: vault-{version} }} }}"),
            );
        };
        write("first");
        let chart = CHART.replace("VAULT_ID", &vault);
        add_to_cluster(tf, &SETTINGS.replace("VAULT_ID", &vault).replace("REGISTRY_ID", &registry));
        add_to_cluster(tf, &chart);
        let mut printed = tf.apply().stdout;

        let kubectl = Kubectl::log_in(tf);
        let has = |version: &str| {
            let secret = kubectl.get("secret/db --namespace=shop");
            assert_eq!(secret["data"]["password"], BASE64_STANDARD.encode(format!("hunter2-{version}")));
            if tf.nodes() == Nodes::Rke2 {
                let condition = format!("jsonpath={{.spec.template.metadata.annotations.from}}=vault-{version}");
                kubectl.wait(&condition, "deployment/csi-azuredisk-controller --namespace=sample");
            }
        };
        has("first");
        if tf.nodes() == Nodes::Rke2 {
            pods_run_from_the_registry_and_from_its_mirror(&kubectl);
        }

        write("second");
        let plan = tf.plan();
        assert_mentions(&pending_changes(&plan, CLUSTER), &["update Secret shop/db from the new"]);
        printed += &plan.apply().stdout;
        has("second");
        tf.edit(&chart, "");
        printed += &tf.apply().stdout;
        kubectl.wait("delete", "helmchart/sample secret/rke2-azure-login-sample --namespace=kube-system");

        kubectl.run("create configmap uploaded");
        let started = Instant::now();
        while !has_line(&audit_log(tf), "configmaps", "uploaded") {
            assert!(started.elapsed() < Duration::from_mins(1), "a line is older than a minute, and not uploaded");
            thread::sleep(Duration::from_secs(5));
        }
        // The uploader is stopped, so that only the destroy can send this one.
        super::run_on(tf, &tf.report().servers()[0].id, "systemctl stop rke2-azure-audit.timer");
        kubectl.run("create configmap last");
        printed += &tf.state().to_string();
        tf.terraform(&["destroy", "-auto-approve", &format!("-target={CLUSTER}")]).run().success();
        let log = audit_log(tf);
        assert!(has_line(&log, "configmaps", "last") && has_line(&log, "secrets", "db"));
        for value in ["hunter2-first", "hunter2-second", "vault-first"] {
            for text in [&log, &printed] {
                assert!(!text.contains(value) && !text.contains(&BASE64_STANDARD.encode(value)), "{value} is exposed");
            }
        }
    });
}

fn pods_run_from_the_registry_and_from_its_mirror(kubectl: &Kubectl) {
    kubectl.eventually("get serviceaccount/default");
    for (name, host) in [("direct", REGISTRY), ("mirrored", "docker.io")] {
        let mut spec = web_pod();
        spec["containers"][0]["image"] = format!("{host}/library/busybox:1.37").into();
        spec["containers"][0]["imagePullPolicy"] = "Always".into();
        kubectl.apply(&[json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec })]);
        kubectl.wait("jsonpath={.status.phase}=Running", &format!("pod/{name}"));
    }
}

/// All the lines in the container.
fn audit_log(tf: &Workspace) -> String {
    let container = tf.attributes(STORE)["snapshot_container_url"].as_str().unwrap().replace("/snapshots", "/audit");
    let report = tf.command("rke2-sandbox").args(&["report", "--json"]).run().success().json();
    let blobs =
        report["blobs"].as_array().unwrap().iter().filter(|it| it["container"].as_str().unwrap().ends_with("/audit"));
    let read = |blob: &Value| {
        let url = format!("{container}/{}", blob["name"].as_str().unwrap());
        tf.command("sh").args(&["-c", r#"rke2-sandbox data GET "$0" | gzip -d"#, &url]).run().success().stdout
    };
    blobs.map(read).collect()
}

fn has_line(log: &str, resource: &str, name: &str) -> bool {
    let mut events = log.lines().map(|line| serde_json::from_str::<Value>(line).expect("a line is torn"));
    events.any(|event| event["objectRef"]["resource"] == resource && event["objectRef"]["name"] == name)
}
