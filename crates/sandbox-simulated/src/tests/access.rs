//! People, pods and kubelets on their way in.

use sandbox_azure::json::text;
use sandbox_azure::{User, cloud};
use serde_json::{Value, json};

use super::infrastructure::{BLOB_CONTRIBUTOR, Model, SECRETS_USER, id, vault};
use super::rig::{Rig, assert_mentions, name};

const NONE: [&str; 0] = [];
const OWN: &str = "https://kubernetes.default.svc.cluster.local";
const APP: &str = "a99a99a9-0000-4000-8000-000000000001";
const ACR_PULL: &str = "7f951dda-4ed3-4680-a7ca-43fe172d538d";

impl Rig {
    fn signing_in(&self, anonymous: Value, more: &str) -> Model {
        let mapping = |claim| json!({ "claim": claim, "prefix": "entra:" });
        let issuer =
            json!({ "url": format!("https://{}/{}/v2.0", cloud::LOGIN_HOST, cloud::TENANT_ID), "audiences": [APP] });
        let file = json!({
            "apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration", "anonymous": anonymous,
            "jwt": [{ "issuer": issuer, "claimMappings": { "username": mapping("oid"), "groups": mapping("groups") } }],
        });
        let mut model = self.model("server");
        model.files.insert("/etc/rancher/rke2/authentication.yaml", file.to_string());
        model.configure(&format!(
            "kube-apiserver-arg: [authentication-config=/etc/rancher/rke2/authentication.yaml, {more}]"
        ));
        model
    }

    fn issuing(&self, issuers: &[&str]) -> Model {
        let mut model = self.model("server");
        let arguments = Vec::from_iter(issuers.iter().map(|issuer| format!("service-account-issuer={issuer}")));
        model.configure(&format!("kube-apiserver-arg: {}", json!(arguments)));
        model
    }

    async fn apply_objects(&self, objects: Value) {
        self.ok(&self.vms("server")[0], "apply", json!({ "set": "user", "digest": "1", "objects": objects })).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_admin_then_plain_user_then_refused() {
    let rig = Rig::new().await;
    rig.form(&rig.signing_in(json!({ "enabled": false }), ""), 1).await;
    rig.apply_objects(json!([{
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": { "name": "admins" },
        "roleRef": { "name": "cluster-admin" }, "subjects": [{ "kind": "Group", "name": "entra:admins" }],
    }]))
    .await;
    let server = &rig.vms("server")[0];
    let sign_in = async |user: User| rig.exec(server, &format!("sign-in {}", rig.sandbox.user_token(&user))).await;
    let member = |group: &str| User { groups: vec![group.into()], ..User::new(APP) };
    assert_eq!(sign_in(member("admins")).await["admin"], true);
    assert_eq!(sign_in(member("others")).await["admin"], false);
    assert_mentions(&sign_in(User::new(cloud::CLIENT_ID)).await, "expected audience");
    assert_mentions(&sign_in(User { v1: true, ..member("admins") }).await, "no authenticator has the issuer");
    let crowded = User { groups: vec!["admins".into(); 201], ..User::new(APP) };
    assert_mentions(&sign_in(crowded).await, "distributed claims");
    let forged = format!("sign-in {}AAAA", rig.sandbox.user_token(&member("admins")));
    assert_mentions(&rig.exec(server, &forged).await, "failed to verify signature");
    assert_mentions(&rig.exec(server, "sign-in").await, "401 Unauthorized");
    assert_eq!(rig.violations().await, NONE);
    let rule = json!({
        "priority": 100, "access": "Deny", "direction": "Outbound", "protocol": "*", "sourceAddressPrefix": "*",
        "sourcePortRange": "*", "destinationAddressPrefix": "AzureActiveDirectory", "destinationPortRange": "*",
    });
    rig.provide(&id("Network/networkSecurityGroups/demo/securityRules/login"), json!({ "properties": rule })).await;
    assert_mentions(&sign_in(member("admins")).await, "authenticator not initialized");
}

#[tokio::test(start_paused = true)]
async fn a_careless_file_opens_the_api_or_keeps_it_from_starting() {
    let rig = Rig::new().await;
    rig.form(&rig.signing_in(Value::Null, ""), 1).await;
    assert_eq!(rig.exec(&rig.vms("server")[0], "sign-in").await["user"], "system:anonymous");
    assert_eq!(rig.violations().await, ["anonymous access"]);

    for (more, version, why) in
        [("oidc-client-id=a", "v1.35.7", "mutually exclusive"), ("", "v1.33.0", "cannot be set")]
    {
        let rig = Rig::new().await;
        let mut model = rig.signing_in(json!({ "enabled": false }), more);
        model.settings["rke2_version"] = format!("{version}+rke2r1").into();
        assert_eq!(rig.form(&model, 1).await["boot"]["state"], "failed");
        assert_mentions(&rig.call(&rig.vms("server")[0], "diagnose", json!({})).await, why);
    }
}

#[tokio::test(start_paused = true)]
async fn every_server_must_accept_what_any_signs_or_has_signed() {
    let new = "https://issuer.example.com";
    for (first, second, is_harmful) in [
        (&[OWN][..], &[OWN, new][..], false),
        (&[OWN, new], &[new, OWN], false),
        (&[OWN], &[new, OWN], true),
        (&[new, OWN], &[OWN], true),
    ] {
        let rig = Rig::new().await;
        rig.form(&rig.issuing(first), 1).await;
        rig.launch(&rig.issuing(second), 2).await;
        rig.wait_ready("server").await;
        assert_eq!(rig.node(&rig.vms("server")[1]).await.node.more["api_server"]["issuers"], json!(second));
        assert_eq!(rig.violations().await, vec!["token rejected"; is_harmful.into()], "{first:?}, then {second:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_reads_a_secret_once_webhook_keys_credential_and_role_are_there() {
    let rig = Rig::new().await;
    let account = id("Storage/storageAccounts/demoissuer");
    let body = json!({ "location": cloud::LOCATION, "kind": "StorageV2", "sku": { "name": "Standard_LRS" } });
    let created = rig.provide(&account, body).await;
    let issuer = text(&created["properties"]["primaryEndpoints"]["web"]).trim_end_matches('/');
    let service = format!("{account}/blobServices/default?api-version=2025-08-01");
    rig.provide(&service, json!({ "properties": { "staticWebsite": { "enabled": true } } })).await;
    let identity = id("ManagedIdentity/userAssignedIdentities/shop");
    let client_id =
        rig.provide(&identity, json!({ "location": cloud::LOCATION })).await["properties"]["clientId"].take();
    rig.set_secret("database", "the database's password").await;
    rig.form(&rig.issuing(&[issuer, OWN]), 1).await;
    let server = &rig.vms("server")[0];
    let command = format!("pod default/shop https://demo-vault.{}/secrets/database", cloud::VAULT_SUFFIX);
    let pod = async || rig.exec(server, &command).await;

    let objects = |environment: &str| {
        let values = json!({ "azureTenantID": cloud::TENANT_ID, "azureEnvironment": environment }).to_string();
        json!([{
            "apiVersion": "v1", "kind": "ServiceAccount",
            "metadata": { "name": "shop", "annotations": { "azure.workload.identity/client-id": client_id } },
        }, {
            "apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": { "name": "w", "namespace": "kube-system" },
            "spec": { "chart": "workload-identity-webhook", "valuesContent": values },
        }])
    };
    rig.apply_objects(objects("AzurePublicCloud")).await;
    assert_mentions(&pod().await, "another cloud's login");
    rig.apply_objects(objects("AzureUSGovernmentCloud")).await;
    assert_mentions(&pod().await, "AADSTS7002");
    let subject = "system:serviceaccount:default:shop";
    let credential = json!({ "issuer": issuer, "subject": subject, "audiences": ["api://AzureADTokenExchange"] });
    rig.provide(&format!("{identity}/federatedIdentityCredentials/shop"), json!({ "properties": credential })).await;
    assert_mentions(&pod().await, "AADSTS90061");

    let publish = json!({ "site": {
        "container_url": format!("https://demoissuer.blob.{}/$web", cloud::STORAGE_SUFFIX), "audience": cloud::STORAGE_AUDIENCE,
        "discovery": { "issuer": issuer, "jwks_uri": format!("{issuer}/openid/v1/jwks") },
    } });
    assert_mentions(&rig.change(server, "publish", publish.clone()).await["message"], "403");
    rig.grant("server", BLOB_CONTRIBUTOR, &account).await;
    assert_eq!(rig.ok(server, "publish", publish).await["keys"][0]["alg"], "RS256");
    assert_mentions(&pod().await, "ForbiddenByRbac");
    rig.grant("shop", SECRETS_USER, &vault()).await;
    assert_eq!(pod().await["value"], "the database's password");
}

#[tokio::test(start_paused = true)]
async fn a_kubelet_pulls_with_its_identity_and_a_role() {
    let rig = Rig::cluster(1, 0).await;
    let (registry, host) = (id("ContainerRegistry/registries/images"), format!("images.{}", cloud::REGISTRY_SUFFIX));
    rig.provide(&registry, json!({ "location": cloud::LOCATION, "sku": { "name": "Basic" } })).await;
    let mut model = rig.model("agent");
    model.settings["acr"] =
        json!({ "suffix": cloud::REGISTRY_SUFFIX, "audience": cloud::REGISTRY_AUDIENCE, "tenant": cloud::TENANT_ID });
    model.settings["registries"] = json!({ "quay.io": { "endpoints": [format!("https://{host}")] } });
    model.configure("disable-default-registry-endpoint: true");
    rig.launch(&model, 1).await;
    model.settings["airgap"] = json!({ "artifact_url": "https://mirror.example.com", "system_default_registry": host });
    rig.launch(&model, 2).await;
    let (agents, direct) = (rig.vms("agent"), format!("pull {host}/shop:1"));
    assert_eq!(rig.wait(&agents[1], "booted").await["boot"], json!({ "state": "failed", "phase": "secrets" }));

    for is_granted in [false, true] {
        if is_granted {
            rig.grant("agent", ACR_PULL, &registry).await;
            rig.grant("server", ACR_PULL, &registry).await;
        }
        for command in [direct.as_str(), "pull quay.io/shop:1"] {
            assert_eq!(rig.exec(&agents[0], command).await["registry"] == host, is_granted, "{command}");
        }
        assert_eq!(rig.exec(&agents[0], "pull nginx").await, json!({ "registry": "docker.io", "user": null }));
    }
    assert_mentions(&rig.exec(&rig.vms("server")[0], &direct).await, "failed to pull");
    rig.launch(&model, 3).await;
    assert_eq!(rig.wait(&rig.vms("agent")[2], "booted").await["boot"]["state"], "done");
}

#[tokio::test(start_paused = true)]
async fn the_apis_name_needs_its_record_and_every_servers_certificate() {
    let rig = Rig::new().await;
    let mut model = rig.model("server");
    model.configure("tls-san: [api.corp.example]");
    rig.form(&model, 1).await;
    rig.launch(&rig.model("agent"), 1).await;
    let dial = async || rig.exec(&rig.vms("agent")[0], "dial api.corp.example").await;
    assert_mentions(&dial().await, "no such host");
    let (zone, network) = (id("Network/privateDnsZones/corp.example"), sandbox_azure::id::parent(cloud::SUBNET_ID));
    rig.provide(&zone, json!({ "location": "global" })).await;
    let link = json!({ "virtualNetwork": { "id": network }, "registrationEnabled": false });
    rig.provide(&format!("{zone}/virtualNetworkLinks/a"), json!({ "location": "global", "properties": link })).await;
    let record = json!({ "ttl": 60, "aRecords": [{ "ipv4Address": "10.0.15.200" }] });
    rig.provide(&format!("{zone}/A/api"), json!({ "properties": record })).await;
    assert_eq!(dial().await["servers"], json!(["demo-server000000"]));
    rig.launch(&rig.model("server"), 2).await;
    assert_mentions(&dial().await, &format!("x509: the certificate of {}", name(&rig.vms("server")[1])));
}
