//! The three ways to a kubeconfig, and `install`.

use std::time::{SystemTime, UNIX_EPOCH};

use acceptance_tests::{CLUSTER, Scenario, Stack, Workspace, assert_mentions, under_both_tools};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use x509_parser::pem::parse_x509_pem;

const READERS: &str = r#"locals { cluster_id = rke2_cluster.demo.id }

ephemeral "rke2_kubeconfig" "deployer" {
  cluster_id = local.cluster_id
  ttl        = "20m"
  username   = "deployer"
  groups     = ["ci", "auditors"]
}

resource "terraform_data" "use" {
  provisioner "local-exec" {
    command     = "printenv RAW >ephemeral.yaml"
    environment = { RAW = ephemeral.rke2_kubeconfig.deployer.kube_config_raw }
  }
}
"#;

#[test]
fn each_form_of_kubeconfig_has_its_user_groups_and_lifetime() {
    under_both_tools(|tf| {
        let mut stack = Stack { more: READERS.into(), ..Stack::new(1, 0) };
        stack.apply(tf);
        assert_kubeconfig(tf, &tf.read("ephemeral.yaml"), "deployer", &["auditors", "ci"], 20);
        assert!(!tf.read("terraform.tfstate").contains("client_key"));

        // The providers that it configures need it while the cluster has a change pending.
        stack.cluster["tags"] = json!({ "team": "platform" });
        let before = tf.report().requests.len();
        assert_eq!(stack.plan(tf).changes(), [format!("update {CLUSTER}")]);
        let opened = tf.report().requests[before..].iter().any(|it| it.url.contains(".vault.") && it.status == 200);
        assert!(opened, "the ephemeral resource was deferred");

        stack.more += r#"data "rke2_kubeconfig" "admin" { cluster_id = local.cluster_id }"#;
        stack.apply(tf);
        let data = tf.attributes("data.rke2_kubeconfig.admin");
        assert_kubeconfig(tf, data["kube_config_raw"].as_str().unwrap(), "terraform", &["system:masters"], 60);
        assert_eq!(data["host"], tf.attributes(CLUSTER)["host"]);
        assert_mentions(&data.to_string(), &["BEGIN CERTIFICATE", "PRIVATE KEY"]);

        let id = tf.id(CLUSTER);
        let printed =
            tf.provider(&["kubeconfig", &id, "--ttl", "8h", "--username", "ada", "--groups", "dev,ops"]).run();
        assert_kubeconfig(tf, &printed.success().stdout, "ada", &["dev", "ops"], 8 * 60);
        assert_mentions(&tf.provider(&["kubeconfig", &id.replace("demo", "other")]).run().failure().stderr, &["other"]);
    });
}

#[test]
fn install_puts_the_provider_where_both_tools_look_for_it() {
    under_both_tools(|tf| {
        tf.example("quickstart");
        tf.write("empty.tfrc", "");
        let settings = tf.path("empty.tfrc");
        let plain = |arguments: &[&str]| {
            let command = tf.command(tf.tool().program()).args(arguments);
            command.env("TF_CLI_CONFIG_FILE", settings.to_str().unwrap()).run()
        };
        // The scenario has a home folder of its own. A second time must do no harm.
        for _ in 0..2 {
            assert_mentions(&tf.provider(&["install"]).run().success().stdout, &[".terraform.d/plugins"]);
        }
        plain(&["init"]).success();
        plain(&["validate"]).success();
    });
}

#[test]
fn install_fills_a_mirror_of_ones_choice() {
    Scenario::new().run(|tf| {
        tf.example("quickstart");
        std::fs::create_dir(tf.path("my mirror")).unwrap();
        let init = || tf.command(tf.tool().program()).args(&["init", "-plugin-dir=my mirror"]).run();
        init().failure();
        tf.provider(&["install", "--dir", "my mirror"]).run().success();
        init().success();
    });
}

#[track_caller]
fn assert_kubeconfig(tf: &Workspace, text: &str, user: &str, groups: &[&str], minutes: i64) {
    let config: Value = serde_saphyr::from_str(text).unwrap();
    let decode = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
    let (cluster, state) = (&config["clusters"][0]["cluster"], tf.attributes(CLUSTER));
    assert_eq!(cluster["server"], state["host"]);
    assert_eq!(decode(&cluster["certificate-authority-data"]), state["cluster_ca_certificate"]);
    assert_mentions(&decode(&config["users"][0]["user"]["client-key-data"]), &["PRIVATE KEY"]);

    let (_, pem) = parse_x509_pem(decode(&config["users"][0]["user"]["client-certificate-data"]).as_bytes()).unwrap();
    let certificate = pem.parse_x509().unwrap();
    assert_eq!(certificate.subject().iter_common_name().next().unwrap().as_str().unwrap(), user);
    let mut found: Vec<_> = certificate.subject().iter_organization().map(|group| group.as_str().unwrap()).collect();
    found.sort_unstable();
    assert_eq!(found, groups);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed();
    let left = (certificate.validity().not_after.timestamp() - now) / 60;
    assert!((minutes - 10..=minutes).contains(&left), "it is valid for {left} minutes");
}
