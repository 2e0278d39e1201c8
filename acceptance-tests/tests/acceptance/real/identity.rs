//! Sign-in, the API's name and workload identity, on a real API server.

use acceptance_tests::landing_zone::{LOCATION, assign, group_of};
use acceptance_tests::{CLUSTER, Nodes, Outcome, STORE, Workspace, assert_mentions};
use serde_json::{Value, json};

use super::kubectl::{Kubectl, web_pod};
use super::{add_to_cluster, configure, on_real_nodes};

const APP: &str = "6c4f0a9b-7d13-4a1b-8d2e-5b1c7e0a3f9c";
const ADA: &str = "5b1c7e0a-3f9c-4a1b-8d2e-6c4f0a9b7d13";
const ADMINS: &str = "0b1f6471-1bf0-4dda-aec3-000000000001";
const OTHERS: &str = "0b1f6471-1bf0-4dda-aec3-000000000002";
const AUDIENCE: &str = "api://AzureADTokenExchange";
const SECRET: &str = "only-the-pod-may-read-this";

#[test]
fn people_sign_in_and_a_pod_reads_a_vault_with_its_own_token() {
    on_real_nodes(|tf| {
        configure(tf, 1, 0);
        let group = group_of(&tf.env("TF_VAR_subnet_id")).to_owned();
        let zone = format!("{group}/providers/Microsoft.Network/privateDnsZones/demo.internal");
        tf.arm("PUT", &format!("{zone}?api-version=2024-06-01"), &json!({ "location": "global" }));
        add_to_cluster(tf, &format!(r#"api_dns = {{ name = "api.demo.internal", private_dns_zone_id = "{zone}" }}"#));
        add_to_cluster(tf, &format!(r#"entra_id = {{ client_id = "{APP}", admin_group_object_ids = ["{ADMINS}"] }}"#));
        // Adding it later takes two rolls, for which only the run on RKE2 has time.
        let adds_later = tf.nodes() == Nodes::Rke2;
        if !adds_later {
            add_to_cluster(tf, "workload_identity = {}");
        }
        tf.apply();
        let kubectl = Kubectl::log_in(tf);
        check_sign_in(tf);

        kubectl.eventually("create serviceaccount cart");
        if adds_later {
            let earlier = kubectl.run("create token cart --duration=6h").stdout;
            add_to_cluster(tf, "workload_identity = {}");
            tf.apply();
            assert_mentions(
                &as_bearer(tf, &earlier, "auth whoami").success().stdout,
                &["system:serviceaccount:default:cart"],
            );
        }
        check_exchange(tf, &kubectl, &group);
    });
}

/// kubectl with the kubeconfig for Entra ID, and a stand-in for kubelogin that gives `token`.
fn as_bearer(tf: &Workspace, token: &str, line: &str) -> Outcome {
    let status = json!({ "token": token.trim() });
    let credential =
        json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status });
    tf.write("bin/kubelogin", format!("#!/bin/sh\necho '{credential}'\n"));
    tf.command("chmod").args(&["+x", "bin/kubelogin"]).run().success();
    let path = format!("{}:{}", tf.path("bin").display(), tf.env("PATH"));
    tf.command("kubectl").env("PATH", &path).args(&["--kubeconfig=entra"]).args(&Vec::from_iter(line.split(' '))).run()
}

fn check_sign_in(tf: &Workspace) {
    tf.write("entra", tf.provider(&["kubeconfig", &tf.id(CLUSTER), "--entra"]).run().success().stdout);
    assert_mentions(&tf.read("entra"), &["https://api.demo.internal:6443"]);
    let token = |audience: &str, group: &str, more: &[&str]| {
        let arguments = ["token", "--user", ADA, "--audience", audience, "--group", group];
        tf.command("rke2-sandbox").args(&arguments).args(more).run().success().stdout
    };
    let admin = token(APP, ADMINS, &[]);
    assert_eq!(as_bearer(tf, &admin, "auth can-i * *").success().stdout, "yes\n");

    let user = token(APP, OTHERS, &[]);
    let known = as_bearer(tf, &user, "auth whoami").success().stdout;
    assert_mentions(&known, &[&format!("entra:{ADA}"), &format!("entra:{OTHERS}")]);
    assert_mentions(&as_bearer(tf, &user, "get nodes").failure().stderr, &["Forbidden"]);

    for refused in [token(OTHERS, ADMINS, &[]), token(APP, ADMINS, &["--v1"])] {
        assert_mentions(&as_bearer(tf, &refused, "get --raw /version").failure().stderr, &["must be logged in"]);
    }
    // Anonymous users may read this path, where there are any.
    let version = format!("{}/version", tf.output("host").as_str().unwrap());
    assert_eq!(curl(tf, &["--insecure", &version])["code"], 401);
}

fn check_exchange(tf: &Workspace, kubectl: &Kubectl, group: &str) {
    let identity = format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/cart");
    let made = tf.arm("PUT", &identity, &json!({ "location": LOCATION }))["properties"].take();
    let (client_id, tenant) = (made["clientId"].as_str().unwrap(), made["tenantId"].as_str().unwrap());
    let issuer = tf.attributes(CLUSTER)["oidc_issuer_url"].take();
    let trust = json!({ "issuer": issuer, "subject": "system:serviceaccount:default:cart", "audiences": [AUDIENCE] });
    tf.arm("PUT", &format!("{identity}/federatedIdentityCredentials/demo"), &json!({ "properties": trust }));
    let secret = format!("{}/secrets/cart", tf.id(STORE));
    let stored = tf.arm("PUT", &secret, &json!({ "properties": { "value": SECRET } }));
    assign(tf, "Key Vault Secrets User", made["principalId"].as_str().unwrap(), &secret);

    let exchange = |login: &str, assertion: &str| {
        let form = [
            "grant_type=client_credentials".to_owned(),
            "scope=https://vault.azure.test/.default".to_owned(),
            "client_assertion_type=urn:ietf:params:oauth:client-assertion-type:jwt-bearer".to_owned(),
            format!("client_id={client_id}"),
            format!("client_assertion={}", assertion.trim()),
        ];
        curl(tf, &["--data", &form.join("&"), &format!("{login}/oauth2/v2.0/token")])
    };
    let mint = |account| kubectl.run(&format!("create token {account} --audience={AUDIENCE}")).stdout;
    let (login, token) = match tf.nodes() {
        Nodes::Rke2 => from_a_pod(kubectl, client_id),
        _ => (format!("https://login.azure.test/{tenant}"), mint("cart")),
    };
    let granted = exchange(&login, &token);
    let bearer =
        format!("Authorization: Bearer {}", granted["access_token"].as_str().unwrap_or_else(|| panic!("{granted}")));
    let url = format!("{}?api-version=7.4", stored["properties"]["secretUri"].as_str().unwrap());
    assert_eq!(curl(tf, &["--header", &bearer, &url])["value"], SECRET);
    assert_mentions(&exchange(&login, &mint("default")).to_string(), &["AADSTS700213"]);
}

/// The login and the token that the webhook gives a running pod.
fn from_a_pod(kubectl: &Kubectl, client_id: &str) -> (String, String) {
    kubectl.wait("condition=Available", "--namespace=kube-system deployment/azure-wi-webhook-controller-manager");
    kubectl.run(&format!("annotate serviceaccount cart azure.workload.identity/client-id={client_id}"));
    let (metadata, mut spec) =
        (json!({ "name": "cart", "labels": { "azure.workload.identity/use": "true" } }), web_pod());
    (spec["serviceAccountName"], spec["tolerations"]) = (json!("cart"), json!([{ "operator": "Exists" }]));
    kubectl.0.write(
        "pod.json",
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }).to_string(),
    );
    kubectl.eventually("apply --filename=pod.json");
    kubectl.wait("jsonpath={.status.phase}=Running", "pod/cart");
    let variables = kubectl.eventually("exec cart -- env").stdout;
    let variable = |name: &str| {
        let mut found =
            variables.lines().filter_map(|line| line.strip_prefix("AZURE_")?.strip_prefix(name)?.strip_prefix('='));
        found.next().unwrap_or_else(|| panic!("the pod has no AZURE_{name}:\n{variables}"))
    };
    assert_eq!(variable("CLIENT_ID"), client_id);
    let token = kubectl.run(&format!("exec cart -- cat {}", variable("FEDERATED_TOKEN_FILE"))).stdout;
    (format!("{}{}", variable("AUTHORITY_HOST"), variable("TENANT_ID")), token)
}

fn curl(tf: &Workspace, arguments: &[&str]) -> Value {
    tf.command("curl")
        .args(&["--silent", "--show-error", "--cacert", &tf.env("SSL_CERT_FILE")])
        .args(arguments)
        .run()
        .success()
        .json()
}
