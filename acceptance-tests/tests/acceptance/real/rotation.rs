//! Every credential is replaced under a client that keeps writing, and none comes back with a restore.

use std::thread;
use std::time::Duration;

use acceptance_tests::{Nodes, Scenario, Workspace, assert_mentions};
use serde_json::{Value, json};

use super::kubectl::Kubectl;
use super::witness::{give_login, under_writes};
use super::{CLUSTER, add_to_cluster, configure, run_on};

/// The kubernetes provider writes an object in each apply, after the cluster's update.
const KUBERNETES: &str = r#"
variable "stage" { type = string }
locals { cluster_id = rke2_cluster.demo.id }
ephemeral "rke2_kubeconfig" "demo" { cluster_id = local.cluster_id }
provider "kubernetes" {
  host                   = ephemeral.rke2_kubeconfig.demo.host
  cluster_ca_certificate = ephemeral.rke2_kubeconfig.demo.cluster_ca_certificate
  client_certificate     = ephemeral.rke2_kubeconfig.demo.client_certificate
  client_key             = ephemeral.rke2_kubeconfig.demo.client_key
}
resource "kubernetes_secret_v1" "stage" {
  metadata { name = "stage" }
  data = { stage = var.stage }
}
"#;

const KEEP: &str = "mkdir -p /root/first && cp /etc/rancher/rke2/*token /var/lib/rancher/rke2/server/cred/encryption-config.json /root/first";

/// Prints the supervisor's status for each of the first two tokens, and whether the first encryption key is still there.
const TRY: &str = r#"
try() {
  echo "user = \"$1\"" | curl -skK - --noproxy '*' -o /dev/null -w '%{http_code} ' "https://127.0.0.1:9345/v1-rke2/$2"
}
try "node:$(cat /root/first/agent-token)" config
try "server:$(sed 's/.*://' /root/first/token)" server-bootstrap
key=$(grep -o '"secret": *"[^"]*' /root/first/encryption-config.json | sed 's/.*"//')
grep -qF -e "$key" /var/lib/rancher/rke2/server/cred/encryption-config.json && echo kept || echo gone
"#;

#[test]
fn every_credential_is_rotated_under_writes_and_stays_revoked_after_a_restore() {
    Scenario::new().nodes(Nodes::Real).mirror().run(|tf| {
        configure(tf, 3, 1);
        tf.edit("required_providers {", "required_providers {\n kubernetes = { source = \"hashicorp/kubernetes\" }");
        add_to_cluster(tf, "rotation = { tokens = 0, encryption_keys = 0, authorities = 0 }");
        tf.write("kubernetes.tf", KUBERNETES);
        tf.var("stage", "first");
        tf.init();
        tf.apply();
        let (kubectl, built) = (Kubectl::log_in(tf), tf.report());
        kubectl.run_pod("survivor", &built.agents()[0].name);
        let legacy = json!({ "name": "legacy", "annotations": { "kubernetes.io/service-account.name": "default" } });
        let kind = "kubernetes.io/service-account-token";
        kubectl.apply(&[json!({ "apiVersion": "v1", "kind": "Secret", "metadata": legacy, "type": kind })]);
        kubectl.run("-n kube-system create secret generic bootstrap-token-abcdef --type=bootstrap.kubernetes.io/token");
        kubectl.wait("jsonpath={.data.token}", "secret/legacy");
        let signed = kubectl.get("secret/legacy")["data"]["token"].take();
        tf.write("first-kubeconfig", tf.read("kubeconfig"));
        built.servers().iter().for_each(|vm| drop(run_on(tf, &vm.id, KEEP)));
        assert_first_secrets(tf, "200 200 kept");
        let snapshot = tf.provider(&["snapshot", &tf.id(CLUSTER)]).run().success().stdout;

        for (kind, expected) in [("tokens", "401 401 kept"), ("encryption_keys", "401 401 gone")] {
            tf.edit(&format!("{kind} = 0"), &format!("{kind} = 1"));
            let gap =
                under_writes(&kubectl, &format!("rotation-of-{}", kind.replace('_', "-")), || drop(tf.apply())).gap;
            assert_first_secrets(tf, expected);
            assert!(gap < 30.0, "the API was away for {gap} s");
        }
        assert_eq!(kubectl.names("-n kube-system secret/bootstrap-token-abcdef"), [""; 0]);
        assert_eq!(restarts(&kubectl), 0);

        tf.edit("authorities = 0", "authorities = 1");
        tf.var("stage", "rotated");
        under_writes(&kubectl, "rotation-of-authorities", || rotate_authorities(tf));
        assert_sound(&kubectl, "cm90YXRlZA==");
        kubectl.wait("jsonpath={.data.token}", "secret/legacy");
        assert_ne!(kubectl.get("secret/legacy")["data"]["token"], signed);
        assert_eq!(tf.report().vm_ids(), built.vm_ids());

        let servers = built.resource("virtualMachineScaleSets", "demo-server")["id"].as_str().unwrap();
        tf.arm("POST", &format!("{servers}/restart"), &json!({}));
        let boots = |vm: &&acceptance_tests::Vm| drop(run_on(tf, &vm.id, AWAIT_RKE2));
        built.servers().iter().for_each(boots);
        assert_sound(&kubectl, "cm90YXRlZA==");
        assert_first_secrets(tf, "401 401 gone");

        // One server is enough from here on. The kubeconfig of the new CA goes on working.
        add_to_cluster(tf, &format!("etcd_snapshot_restore = {{ name = {:?}, generation = 1 }}", snapshot.trim()));
        tf.edit("node_count = 3", "node_count = 1");
        tf.var("stage", "first");
        tf.apply();
        tf.report().assert_ready(1, 1);
        assert_eq!(kubectl.names("configmap/rotation-of-tokens-1"), [""; 0]);
        assert_sound(&kubectl, "Zmlyc3Q=");
        assert_first_secrets(tf, "401 401 gone");
    });
}

const AWAIT_RKE2: &str =
    "timeout 600 sh -c 'until curl -skf --noproxy \\* https://127.0.0.1:9345/ping; do sleep 2; done'";

/// The witness gets a new login as soon as the provider gives one of the new CA.
fn rotate_authorities(tf: &Workspace) {
    let authority = |kubectl: &Kubectl| kubectl.run("config view --raw --output=json").json()["clusters"].take();
    let (first, apply) = (authority(&Kubectl(tf)), tf.start_apply());
    let is_new = apply.runs_until(|| {
        thread::sleep(Duration::from_secs(2));
        authority(&Kubectl::log_in(tf)) != first
    });
    give_login(&Kubectl(tf));
    apply.wait().success();
    assert!(is_new, "the CA has not changed");
    tf.assert_empty_plan();
}

#[track_caller]
fn assert_first_secrets(tf: &Workspace, expected: &str) {
    for vm in tf.report().servers() {
        assert_eq!(run_on(tf, &vm.id, TRY).trim(), expected, "on {}", vm.name);
    }
}

/// Every Secret reads, every node is Ready, and the first kubeconfig is refused even by a client that trusts any server.
#[track_caller]
fn assert_sound(kubectl: &Kubectl, stage: &str) {
    kubectl.eventually("get secrets --all-namespaces");
    assert_eq!(kubectl.eventually("get secret/stage --output=json").json()["data"]["stage"], stage);
    kubectl.wait("condition=Ready", "nodes --all");
    let refused = kubectl.attempt("--kubeconfig=first-kubeconfig --insecure-skip-tls-verify get --raw=/api").failure();
    assert_mentions(&refused.stderr, &["You must be logged in"]);
    if kubectl.0.nodes() == Nodes::Rke2 {
        // These need the agent's tunnel and certificates, and pods that trust the API.
        kubectl.eventually("exec survivor -- nslookup kubernetes.default.svc.cluster.local");
        kubectl.wait("condition=Available", "deploy -l k8s-app=kube-dns -n kube-system");
    }
}

fn restarts(kubectl: &Kubectl) -> u64 {
    let count: Value = kubectl.get("pod/survivor")["status"]["containerStatuses"][0]["restartCount"].take();
    count.as_u64().unwrap_or_default()
}
