use acceptance_tests::landing_zone::{LOCATION, group_of};
use acceptance_tests::{Nodes, Scenario, Workspace, assert_mentions};
use serde_json::{Value, json};

const APP: &str = "6c4f0a9b-7d13-4a1b-8d2e-5b1c7e0a3f9c";
const ADMINS: &str = "0b1f6471-1bf0-4dda-aec3-000000000001";
const SECRETS: [(&str, &str); 3] =
    [("db-password", "of-the-database"), ("chart-values", "token: of-the-chart"), ("api-key", "only-of-the-pod")];

#[test]
fn people_and_pods_get_in_and_no_secret_is_in_the_state() {
    Scenario::new().nodes(Nodes::Simulated).mirror().run(|tf| {
        tf.example("access");
        give_what_the_user_has(tf);
        let before = tf.report().resource_ids();
        tf.apply();
        let (report, id) = (tf.report(), tf.id("rke2_cluster.shop"));
        report.assert_ready(3, 2);
        assert!(SECRETS.iter().all(|(_, value)| !tf.read("terraform.tfstate").contains(value)));

        let sandbox = |arguments: &[&str]| tf.command("rke2-sandbox").args(arguments).run();
        let on = |node: &str, line: &[&str]| sandbox(&[&["exec", node, "--"], line].concat());
        let (server, agent) = (&report.servers()[0].name, &report.agents()[0].name);
        let token = sandbox(&["token", "--audience", APP, "--group", ADMINS]).success().stdout;
        assert_eq!(on(server, &["sign-in", token.trim()]).success().json()["admin"], true);
        let read = || on(agent, &["pod", "shop/cart", "https://shop-secrets.vault.azure.test/secrets/api-key"]);
        assert_eq!(read().success().json()["value"], SECRETS[2].1);

        on(agent, &["pull", "shopimages.azurecr.test/cart:1"]).success();
        assert!(report.cluster().object("Secret", "database").is_some());
        assert!(report.servers()[0].more["api_server"]["audit"].is_object());

        // What a refresh cannot see, a command puts right.
        let account = report.of_type("storageAccounts").into_iter().find(|it| it["name"].to_string().contains("oidc"));
        let keys = format!(
            "{}$web/openid/v1/jwks",
            account.unwrap()["properties"]["primaryEndpoints"]["blob"].as_str().unwrap()
        );
        sandbox(&["data", "DELETE", &keys]).success();
        read().failure();
        tf.provider(&["publish-issuer", &id, "--dir", "issuer"]).run().success();
        read().success();
        let discovery: Value = serde_json::from_str(&tf.read("issuer/.well-known/openid-configuration")).unwrap();
        assert_eq!(discovery["issuer"], tf.attributes("rke2_cluster.shop")["oidc_issuer_url"]);
        assert_mentions(&tf.read("issuer/openid/v1/jwks"), &["RS256"]);

        let warning =
            |ttl, group| tf.provider(&["kubeconfig", &id, "--ttl", ttl, "--groups", group]).run().success().stderr;
        assert_eq!(warning("24h", "system:masters") + &warning("25h", "viewers"), "");
        assert_mentions(&warning("25h", "viewers,system:masters"), &["an administrator's for more than a day"]);

        tf.fault(&format!("client-role {}", json!({ "Actions": ["*/read"] })));
        tf.fault("deny-vault");
        let kubeconfig = tf.provider(&["kubeconfig", &id, "--entra"]).run().success().stdout;
        assert_mentions(
            &kubeconfig,
            &["https://api.shop.internal:6443", "kubelogin", APP, "certificate-authority-data"],
        );
        assert!(!kubeconfig.contains("client-key"));
        tf.fault("clear");

        tf.destroy();
        assert_eq!(tf.report().resource_ids(), before);
    });
}

fn give_what_the_user_has(tf: &Workspace) {
    let providers = format!("{}/providers", group_of(&tf.env("TF_VAR_subnet_id")));
    let vault = format!("{providers}/Microsoft.KeyVault/vaults/shop-secrets");
    let sku = json!({ "family": "A", "name": "standard" });
    let properties = json!({ "tenantId": tf.env("ARM_TENANT_ID"), "sku": sku, "enableRbacAuthorization": true });
    tf.arm("PUT", &vault, &json!({ "location": LOCATION, "properties": properties }));
    for (name, value) in SECRETS {
        tf.arm("PUT", &format!("{vault}/secrets/{name}"), &json!({ "properties": { "value": value } }));
    }
    let registry = format!("{providers}/Microsoft.ContainerRegistry/registries/shopimages");
    tf.arm(
        "PUT",
        &format!("{registry}?api-version=2023-07-01"),
        &json!({ "location": LOCATION, "sku": { "name": "Basic" } }),
    );
    tf.var("client_id", APP);
    tf.var("admin_group_object_id", ADMINS);
    tf.var("key_vault_id", vault);
    tf.var("container_registry_id", registry);
}
