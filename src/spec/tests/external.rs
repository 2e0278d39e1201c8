//! The values and the rules of `secrets`, the charts' logins, `container_registry_ids` and `audit_log`.

use serde_json::{Value, json};
use tfplugin::{Diagnostics, Draft, Path};

use super::{cluster, id, refused, same};
use crate::provider::resource::Planner;
use crate::spec::{AuditPolicy, Cluster, NodeSettings, SecretId, SecretKey, SecretType};

const URL: &str = "https://kv.vault.azure.net/secrets/db";

fn policy(rules: &str) -> String {
    format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{rules}]\n")
}

#[test]
fn a_secret_is_the_same_by_its_url_and_by_its_id() {
    let by_id = id("KeyVault/vaults/KV/secrets/DB");
    for (text, version) in [
        (format!("{URL}/"), None),
        (" HTTPS://KV.vault.azure.net:443/secrets/DB/0A\n".into(), Some("0a")),
        (format!("{by_id}/versions/0A"), Some("0a")),
        (by_id, None),
    ] {
        let id: SecretId = text.parse().unwrap();
        assert_eq!((id.path().as_str(), id.version().as_deref()), ("kv/db", version), "{text}");
    }
    same::<SecretType>(&["Opaque", "opaque", "generic"]);
    same::<SecretType>(&["kubernetes.io/tls", "TLS", "Kubernetes.io/TLS"]);
    same::<SecretType>(&["example.test/Own"]);
    refused::<SecretKey>("a Secret's key", &["a/b", "..data", ".", ""]);
}

#[test]
fn a_policy_that_the_api_server_would_refuse_or_misread_is_refused() {
    refused::<AuditPolicy>("as file() does", &["./audit-policy.yaml"]);
    refused::<AuditPolicy>("starts with", &["", "apiVersion: audit.k8s.io/v1beta1\nkind: Policy"]);
    for (rules, reason) in [
        ("", "at least one rule"),
        ("{level: None}, {level: metadata}", "Rule 2 needs a level"),
        ("{level: None, user: [a]}", "the key \"user\""),
        ("{level: None, verbs: get}", "a list of strings under verbs"),
        ("{level: None, resources: [secrets]}", "in the form"),
        ("{level: None, resources: [{group: apps/v1}]}", "without a version"),
        ("{level: None, resources: [{resourceNames: [a]}]}", "without resources"),
        ("{level: None, namespaces: [a], nonResourceURLs: [/a]}", "two rules"),
        ("{level: None, nonResourceURLs: ['/a*/b']}", "only at its end"),
        ("{level: None, omitStages: [Received]}", "omitStages"),
    ] {
        refused::<AuditPolicy>(reason, &[&policy(rules)]);
    }
}

#[test]
fn a_policy_that_logs_the_bodies_of_secrets_is_found_and_the_default_is_not_one() {
    let exposing = |text: &str| text.parse::<AuditPolicy>().unwrap().exposing_rule();
    assert_eq!(exposing(include_str!("../../node/audit-policy.yaml")), None);
    let secrets = "resources: [{group: '', resources: [secrets]}]";
    for (first, expected) in [
        (format!("level: Metadata, {secrets}"), None),
        ("level: None, resources: [{group: ''}]".into(), None),
        (format!("level: Request, verbs: [patch], {secrets}"), Some(1)),
        (format!("level: Request, verbs: [get], {secrets}"), Some(2)),
        (format!("level: Metadata, namespaces: [a], {secrets}"), Some(2)),
        ("level: None, resources: [{resources: [secrets], resourceNames: [a]}]".into(), Some(2)),
        ("level: RequestResponse, resources: [{group: apps}]".into(), Some(2)),
        ("level: RequestResponse, nonResourceURLs: ['*']".into(), Some(2)),
    ] {
        assert_eq!(exposing(&policy(&format!("{{{first}}}, {{level: RequestResponse}}"))), expected, "{first}");
    }
}

#[test]
fn each_rule_names_its_attribute_and_the_way_on() {
    let secret = |more: Value| {
        let mut secret = json!({ "namespace": "shop", "data": { "tls.crt": URL } });
        secret.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        secret
    };
    let flags = |text: &str| json!({ "audit_log": {}, "control_plane": { "rke2_config": text } });
    let chart = |chart: &str, password: Option<&str>| json!({ "helm_charts": { "a": { "chart": chart, "username": "bob", "password_secret_id": password } } });
    let literal = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: hunter2}}";
    let provider = json!({ "rke2_config": "image-credential-provider-config: /a" });
    for (edits, expected) in [
        (json!({ "secrets": { "My DB": secret(json!({ "name": "db" })) } }), ""),
        (json!({ "secrets": { "My DB": secret(json!({})) } }), "Set name"),
        (json!({ "secrets": { "a": secret(json!({ "type": "tls" })) } }), "needs tls.key in data"),
        (json!({ "secrets": { "a": secret(json!({ "data": {} })) } }), "at least one key"),
        (
            json!({ "secrets": { "a": secret(json!({})), "b": secret(json!({ "name": "a", "data": { "b": URL } })) } }),
            "given twice",
        ),
        (json!({ "manifests": { "a": literal } }), "Warning: The values of the Secret a are written here"),
        (json!({ "manifests": { "a": "{apiVersion: v1, kind: Secret, metadata: {name: a}}" } }), ""),
        (chart("oci://r.test/a", Some(URL)), ""),
        (chart("oci://r.test/a", None), "needs both"),
        (chart("https://r.test/a.tgz", Some(URL)), "sends no login"),
        (flags("kube-apiserver-arg: [audit-log-maxage=7, audit-webhook-config-file=/a]"), ""),
        (flags("audit-policy-file: /a"), "in audit_log.policy"),
        (flags("kube-apiserver-arg: ['--audit-log-path=-']"), "audit-log-path cannot be set"),
        (flags("kube-apiserver-arg: [audit-log-maxbackup=0]"), "fill the disk"),
        (json!({ "cis_profile": true, "control_plane": { "rke2_config": "audit-policy-file: /a" } }), ""),
        (json!({ "control_plane": provider }), ""),
        (
            json!({ "control_plane": provider, "container_registry_ids": [id("ContainerRegistry/registries/a")] }),
            "would replace",
        ),
    ] {
        let mut found = Diagnostics::default();
        Cluster::check(&Draft::from(&cluster(edits.clone())), &mut found);
        let found = Vec::from_iter(found.iter().map(|it| format!("{:?}: {}", it.severity, it.detail)));
        assert_eq!(found.len(), usize::from(!expected.is_empty()), "{edits}: {found:?}");
        assert!(found.iter().all(|text| text.contains(expected) && !text.contains("hunter2")), "{edits}: {found:?}");
    }
}

#[test]
fn a_registry_that_is_not_made_yet_leaves_the_pools_settings_known() {
    let mut draft = Draft::from(&cluster(json!({ "container_registry_ids": [id("ContainerRegistry/registries/a")] })));
    let known = NodeSettings::planned(&draft).unwrap();
    draft.set_unknown(Path::from("container_registry_ids").index(0));
    assert!(known.acr && NodeSettings::planned(&draft) == Some(known));
    draft.set_unknown("container_registry_ids");
    assert_eq!(NodeSettings::planned(&draft), None);
}
