//! The binary.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sandbox_azure::cloud::{GROUP, SUBSCRIPTION_ID};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_rke2-sandbox");

fn sandbox(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(arguments)
        .current_dir(directory)
        .env("SANDBOX", BINARY)
        .env_remove("RKE2_SANDBOX")
        .stdin(Stdio::null());
    command
}

fn stdout(output: Output) -> String {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|stream| String::from_utf8_lossy(stream).into_owned());
    assert!(output.status.success(), "{stdout}\n{stderr}");
    stdout
}

#[test]
fn the_world_outlasts_a_run_and_refuses_a_format_that_it_does_not_know() {
    let directory = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| sandbox(directory.path(), arguments).output().unwrap();
    let group = format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{GROUP}");
    let table = format!("{group}/providers/Microsoft.Network/routeTables/a");
    let script = format!(r#""$SANDBOX" arm PUT {table} '{{"location": "usgovvirginia"}}' && exit 7"#);
    assert_eq!(run(&["run", "--", "sh", "-c", &script]).status.code(), Some(7));
    let report: Value = serde_json::from_str(&stdout(run(&["report", "--json"]))).unwrap();
    assert!(report["resources"].as_array().unwrap().iter().any(|resource| resource["id"] == table));
    assert_eq!(report["requests"][0]["caller"], "other");
    stdout(run(&["arm", "DELETE", &table]));
    assert_eq!(run(&["arm", "GET", &table]).status.code(), Some(1));

    std::fs::write(directory.path().join(".rke2-sandbox/world.json"), r#"{"version": 2}"#).unwrap();
    assert!(String::from_utf8_lossy(&run(&["report"]).stderr).contains("format 2"));
}

#[test]
fn the_command_sees_the_sandbox_and_no_real_login() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"
        echo "${ARM_OIDC_TOKEN-none} ${ALL_PROXY-none}"
        curl -sS "https://$ARM_METADATA_HOSTNAME/metadata/endpoints?api-version=2022-09-01" --cacert "$SSL_CERT_FILE"
        curl -s -w ' %{http_connect}' https://elsewhere.test/ || true"#;
    let mut command = sandbox(directory.path(), &["run", "--", "sh", "-c", script]);
    let output = stdout(command.env("ARM_OIDC_TOKEN", "real").env("ALL_PROXY", "real").output().unwrap());
    assert!(
        output.starts_with("none none\n") && output.contains("keyVaultDns") && output.ends_with(" 403"),
        "{output}"
    );
}

#[test]
fn somebody_else_publishes_a_page_and_a_user_gets_a_token_whose_key_outlasts_the_run() {
    let directory = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| stdout(sandbox(directory.path(), arguments).output().unwrap());
    let account = format!(
        "/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{GROUP}/providers/Microsoft.Storage/storageAccounts/site"
    );
    let body = r#"{"location": "usgovvirginia", "kind": "StorageV2", "sku": {"name": "Standard_LRS"}}"#;
    let made: Value = serde_json::from_str(&run(&["arm", "PUT", &account, body])).unwrap();
    let switch = r#"{"properties": {"staticWebsite": {"enabled": true}}}"#;
    run(&["arm", "PUT", &format!("{account}/blobServices/default"), switch]);
    run(&["data", "put", "https://site.blob.core.azure.test/$web/page", "hello", "-H", "x-ms-blob-type: BlockBlob"]);
    let get = |url: &str| run(&["run", "--", "sh", "-c", r#"curl -sS --cacert "$SSL_CERT_FILE" "$0""#, url]);
    assert_eq!(get(&format!("{}page", made["properties"]["primaryEndpoints"]["web"].as_str().unwrap())), "hello");

    let token = run(&["token", "--audience", "app", "--group", "a", "--group", "b"]);
    let keys = serde_json::from_str(&get("https://login.azure.test/common/discovery/v2.0/keys")).unwrap();
    assert_eq!(sandbox_azure::jwt::verify(token.trim(), &keys).unwrap()["groups"], serde_json::json!(["a", "b"]));
}

#[test]
fn a_certificate_and_a_connection_that_are_not_there_are_errors() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("text"), "no certificate").unwrap();
    for (arguments, expected) in [
        (&["register-certificate", "missing"][..], "cannot read missing"),
        (&["register-certificate", "text"], "holds no certificate"),
        (&["connect", "10.9.0.1", "10.0.0.4:22"], "nothing within reach has the address 10.0.0.4"),
        (&["data", "GET", "https://elsewhere.test/"], "is not the host of a vault"),
        (&["data", "GET", "https://typo.vault.azure.test/secrets"], "does not resolve"),
        (&["connect", "typo", "10.0.0.4:22"], "there is no node typo"),
    ] {
        let output = sandbox(directory.path(), arguments).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}

#[test]
fn a_world_of_the_first_release_opens_and_keeps_computes_faults_from_one_command_to_the_next() {
    let directory = tempfile::tempdir().unwrap();
    let saved = concat!(env!("CARGO_MANIFEST_DIR"), "/../../acceptance-tests/fixtures/0.1.0/world.json.gz");
    std::fs::create_dir(directory.path().join(".rke2-sandbox")).unwrap();
    let world = stdout(Command::new("gzip").args(["-dc", saved]).output().unwrap());
    std::fs::write(directory.path().join(".rke2-sandbox/world.json"), world).unwrap();
    let run = |arguments: &[&str]| sandbox(directory.path(), arguments).output().unwrap();
    let json = |arguments: &[&str]| serde_json::from_str::<Value>(&stdout(run(arguments))).unwrap();
    let resources = json(&["report", "--json"])["resources"].take();
    let is_set = |resource: &&Value| resource["type"] == "Microsoft.Compute/virtualMachineScaleSets";
    let set = resources.as_array().unwrap().iter().find(is_set).unwrap();
    let (id, larger) = (set["id"].as_str().unwrap(), set["sku"]["capacity"].as_u64().unwrap() + 1);
    let grow = || run(&["arm", "PATCH", id, &format!(r#"{{"sku": {{"capacity": {larger}}}}}"#)]);

    for (fault, code) in [
        (&["restrict-size", "Standard_D4s_v5"][..], "SkuNotAvailable"),
        (&["fail-extension"], "VMExtensionProvisioningError"),
    ] {
        stdout(run(&[&["fault"], fault].concat()));
        let output = grow();
        assert!(!output.status.success() && format!("{output:?}").contains(code), "{output:?}");
        stdout(run(&["fault", "clear"]));
    }
    stdout(grow());
    for (fault, complaint) in [
        (&["fips"][..], ""),
        (&["fips", "always"], ""),
        (&["deprecate-images", "30"], ""),
        (&["unregistered-features"], ""),
        (&["fips", "never"], "the only argument is always"),
        (&["deprecate-images", "soon"], "deprecate-images [DAYS]"),
        (&["restrict-size", "Huge"], "there is no size Huge"),
        (&["restrict-size", "Standard_B2s@4"], "the zone must be"),
        (&["fail-extension", "typo"], "no VM named typo"),
    ] {
        let output = run(&[&["fault"], fault].concat());
        let complains = String::from_utf8_lossy(&output.stderr).contains(complaint);
        assert!(output.status.success() == complaint.is_empty() && complains, "{output:?}");
    }
    assert_eq!(json(&["arm", "GET", id])["properties"]["provisioningState"], "Succeeded");
}

#[test]
fn an_interrupt_reaches_the_command() {
    let directory = tempfile::tempdir().unwrap();
    let script = "trap 'exit 42' INT; echo ready; for _ in $(seq 60); do sleep 1; done";
    let mut child =
        sandbox(directory.path(), &["run", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(42));
}

#[test]
#[ignore = "needs the tools of scripts/install-tools.sh, and azurerm's own pauses take minutes"]
fn azurerm_applies_plans_nothing_and_destroys() {
    let (directory, tools) = (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools"));
    std::fs::write(directory.path().join("main.tf"), include_str!("azurerm.tf")).unwrap();
    let script =
        r#""$0" init && "$0" apply -auto-approve && "$0" plan -detailed-exitcode && "$0" destroy -auto-approve"#;
    let (mirror, terraform) = (format!("{tools}/mirror"), format!("{tools}/bin/terraform"));
    stdout(
        sandbox(directory.path(), &["run", "--mirror", &mirror, "--", "sh", "-c", script, &terraform])
            .output()
            .unwrap(),
    );
    assert!(stdout(sandbox(directory.path(), &["report"]).output().unwrap()).contains("Azure resources:  2\n"));
}
