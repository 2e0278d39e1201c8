use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::ctl::{check, with_members};
use super::vm::Vm;

const VALUE: &str = "hünter2 \"quoted\"\r\n";
const LOGIN: &str = "namespaces/shop/secrets/login";

fn server() -> Vm {
    let vm = Vm::new(json!({})).booted();
    with_members(&vm, 1);
    vm.world()
        .kinds
        .extend([("v1", vec!["ConfigMap", "Namespace", "Secret"]), ("helm.cattle.io/v1", vec!["HelmChart"])]);
    vm.world().secrets.insert("db/1".into(), VALUE.into());
    vm
}

/// Applies a ConfigMap, and a Secret with one key of each form from this version. No answer may have the value.
fn apply(vm: &Vm, version: &str) -> Value {
    let annotations = json!({ "rke2-azure/sources": version, "rke2-azure/chart": "web" });
    let metadata = json!({ "namespace": "shop", "name": "login", "annotations": annotations });
    let objects = json!([
        { "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": { "username": "Ym9i" } },
        { "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": format!("beside-{version}") } },
    ]);
    let references = ["value", "password", "docker"].map(|form| {
        let url = format!("https://vault.test/secrets/db/{version}");
        json!({ "object": "Secret shop/login", "key": form, "url": url, "form": form, "registry": "r.test", "username": "bob" })
    });
    let prune = ["ConfigMap beside-1"];
    let answer = vm.ctl(
        "apply",
        json!({ "set": "user", "digest": version, "objects": objects, "references": references, "prune": prune }),
    );
    assert!(
        !answer.to_string().contains("nter2") && !answer.to_string().contains(&BASE64_STANDARD.encode(VALUE)),
        "{answer}"
    );
    answer
}

fn data(vm: &Vm, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(vm.world().objects[LOGIN]["data"][key].as_str().unwrap()).unwrap())
        .unwrap()
}

#[test]
fn values_go_from_the_vault_to_the_api_and_one_that_cannot_be_read_costs_nothing() {
    let vm = server();
    check(&apply(&vm, "1"), "ok", "");
    let password = VALUE.trim_end();
    assert_eq!(["username", "value", "password"].map(|key| data(&vm, key)), ["bob", VALUE, password]);
    let docker = json!({ "auths": { "r.test": { "auth": BASE64_STANDARD.encode(format!("bob:{password}")) } } });
    assert_eq!(serde_json::from_str::<Value>(&data(&vm, "docker")).unwrap(), docker);
    assert!(vm.world().api_calls.contains(&"POST /api/v1/namespaces".into()));
    assert_eq!(vm.read("/calls").matches("/secrets/db/1").count(), 1);
    vm.assert_no_call("nter2");

    // What the cluster has already is not waited for, and stays.
    let forbidden =
        |code: &str| (403, json!({ "error": { "code": "Forbidden", "innererror": { "code": code } } }).to_string());
    vm.world().replies.insert("vault.test/secrets/db/1", forbidden("ForbiddenByRbac"));
    let answer = apply(&vm, "1");
    assert_eq!((&answer["unread"][0]["object"], &answer["rejected"]), (&json!("Secret shop/login"), &json!([])));

    vm.world().replies.insert("vault.test/secrets/db/3", forbidden("SecretDisabled"));
    for (version, reason) in
        [("2", ": the vault has no such secret"), ("3", " (HTTP 403 Forbidden SecretDisabled): enable")]
    {
        let answer = apply(&vm, version);
        let start = format!("could not read https://vault.test/secrets/db/{version}{reason}");
        assert!(answer["rejected"][0]["message"].as_str().unwrap().starts_with(&start), "{answer}");
        assert_eq!(data(&vm, "value"), VALUE);
        for name in ["1", version] {
            assert!(vm.world().objects.contains_key(&format!("namespaces/default/configmaps/beside-{name}")));
        }
    }
}

#[test]
fn neither_an_error_of_the_api_nor_the_disk_gets_a_value() {
    let vm = server();
    for (status, message) in
        [(422, "invalid value hünter2"), (500, "failed calling webhook on hünter2"), (503, "hünter2")]
    {
        vm.world().refusals.insert("login", (status, message));
        let answer = apply(&vm, "1");
        assert!(answer["result"] == "failed" || answer["rejected"][0]["object"] == "Secret shop/login", "{answer}");
        let found =
            vm.bash(&["-c", r#"grep -rlF -e nter2 -e "$0" /var /etc "$TMPDIR""#, &BASE64_STANDARD.encode(VALUE)], &[]);
        assert_eq!((found.status.code(), found.stdout.len()), (Some(1), 0));
    }
}

#[test]
fn a_charts_secret_outlives_the_job_that_uninstalls_it() {
    let vm = server();
    let chart = "namespaces/kube-system/helmcharts/web";
    for (metadata, stays) in [(json!({ "uid": "u", "deletionTimestamp": "now" }), true), (json!({ "uid": "u" }), false)]
    {
        apply(&vm, "1");
        vm.world().objects.insert(chart.into(), json!({ "metadata": metadata }));
        let request = json!({ "set": "user", "digest": "none", "objects": [], "prune": ["Secret shop/login"] });
        check(&vm.ctl("apply", request), "ok", "");
        let owner = vm.world().objects.get(LOGIN).map(|secret| secret["metadata"]["ownerReferences"][0]["uid"].clone());
        assert_eq!(owner, stays.then(|| json!("u")));
    }
}
