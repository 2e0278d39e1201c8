//! `rke2_config`, manifests and Helm values.

use serde_json::{Value, json};

use super::{noise, refused, same};
use crate::spec::{HelmValues, Manifest, Namespace, ReleaseName, Rke2Config, flow_yaml};

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

/// The same text as Windows and editors save it.
fn saved_forms(text: &str) -> Vec<String> {
    vec![
        text.to_owned(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.trim_end().to_owned(),
        text.replace('\n', "  \n"),
        format!("# a comment\n\n---\n{text}\n\n"),
        format!("{text}...\n"),
        format!("{text}---\n"),
        format!("---\n# an empty document\n---\n{text}"),
        text.lines().map(|line| format!("    {line}\n")).collect(),
    ]
}

fn settings(text: &str) -> Value {
    json!(text.parse::<Rke2Config>().unwrap().settings())
}

#[test]
fn saved_forms_mean_the_same() {
    fn check<T: super::Parsed>(text: &str) {
        same::<T>(&saved_forms(text).iter().map(String::as_str).collect::<Vec<_>>());
    }
    check::<Rke2Config>("debug: true\nkubelet-arg:\n  - max-pods=50\n");
    check::<Manifest>(CONFIG_MAP);
    check::<HelmValues>("image:\n  tag: a\n");
}

#[test]
fn config_spellings_mean_the_same() {
    same::<Rke2Config>(&[
        "debug: true\ntls-san: [a.test, b.test]\nkubelet-arg: [v=2]\nv: 3\n",
        "\"v\": \"3\"\n\"kubelet-arg\":\n- \"v=2\"\n\"tls-san\":\n- \"b.test\"\n- \"A.test\"\n\"debug\": \"true\"\n",
        r#"{"debug":true,"tls-san":["a.test","b.test"],"kubelet-arg":"v=2","v":3,"log":null,"disable":[]}"#,
        "Debug: yes\ntls-san+: b.test\ntls-san: a.test\nkubelet-arg+: v=2\nv: 3\nnode-label:\n",
    ]);
    same::<Rke2Config>(&["", "# nothing\n", "{}", "null", "---\n"]);
    assert_ne!("kubelet-arg: [a, b]".parse::<Rke2Config>(), "kubelet-arg: [b, a]".parse());
}

#[test]
fn implicit_types_do_not_change_what_rke2_reads() {
    for text in
        ["0644", "0o600", "1.10", "1e3", "0x1F", "1_000", "no", "On", "12:30", "2026-01-31", ".inf", "1e999", "08"]
    {
        assert_eq!(settings(&format!("write-kubeconfig-mode: {text}")), json!({ "write-kubeconfig-mode": text }));
        assert_eq!(settings(&format!("etcd-arg: [{text}]")), json!({ "etcd-arg": [text] }));
        assert_eq!(settings(&format!("not-known-yet: {text}")), json!({ "not-known-yet": text }));
    }
    let aliased = settings("kubelet-arg: &shared [010]\netcd-arg: *shared\n<<: {log: 1.0}");
    assert_eq!(aliased, json!({ "kubelet-arg": ["010"], "etcd-arg": ["010"], "log": "1.0" }));
}

#[test]
fn config_refusals() {
    refused::<Rke2Config>(
        "keeps them in the vault",
        &["token: hunter2", "Token+: hunter2", "agent_token: hunter2", "t: hunter2"],
    );
    refused::<Rke2Config>("not secret", &["etcd-s3-secret-key: hunter2"]);
    refused::<Rke2Config>("founds", &["server: https://a:9345", "<<: {server: a}"]);
    refused::<Rke2Config>("host name", &["node-name: a"]);
    refused::<Rke2Config>("network_profile", &["cni: cilium"]);
    refused::<Rke2Config>("cis_profile", &["profile: cis"]);
    refused::<Rke2Config>("kubelet exits", &["node-label: node-role.kubernetes.io/worker=true"]);
    refused::<Rke2Config>("gpu=true:NoSchedule", &["node-taint: [gpu=true]"]);
    refused::<Rke2Config>("could not find the Node", &["kubelet-arg: --hostname-override=a"]);
    refused::<Rke2Config>("name=value", &["kubelet-arg:\n- max-pods: 50", "kubelet-arg: {a: b}", "kubelet-arg: [~]"]);
    refused::<Rke2Config>("true or false", &["debug: maybe"]);
    refused::<Rke2Config>("whole one", &["v: 1.5"]);
    refused::<Rke2Config>("takes one", &["log: [a, b]", "debug: true\nDEBUG: false"]);
    refused::<Rke2Config>("leading hyphens", &["--debug: true", "debug=true: a"]);
    refused::<Rke2Config>("must be a map", &["- a"]);
    refused::<Rke2Config>("as file() does", &["config.yaml", "ZGVidWc6IHRydWUK"]);
    refused::<Rke2Config>("Line 2 has a no-break space", &["v: 1\ndebug:\u{a0}true\nlog: a"]);
    refused::<Rke2Config>("several documents", &["debug: true\n---\nv: 1"]);
    refused::<Rke2Config>("line 2", &["a: hunter2\nb: 'c"]);
}

#[test]
fn an_unknown_key_warns_with_the_nearest() {
    let config: Rke2Config = "kubelet-args: [a]\ntls_san: a\ndebug: true".parse().unwrap();
    let warnings = config.warnings();
    assert_eq!(warnings.len(), 2);
    assert!(warnings[0].ends_with("\"kubelet-arg\".") && warnings[1].ends_with("\"tls-san\"."), "{warnings:?}");
}

#[test]
fn must_match_leaves_out_defaults_and_other_keys() {
    let text = "cluster-domain: cluster.local\ndisable-kube-proxy: yes\ncluster-dns: 10.43.0.53\ndebug: true";
    let shared = text.parse::<Rke2Config>().unwrap().must_match();
    assert_eq!(json!(shared), json!({ "cluster-dns": "10.43.0.53", "disable-kube-proxy": "true" }));
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let text = format!(
        "{CONFIG_MAP}spec: {{mode: 0644, on: yes, quoted: 'yes', 9000: a, day: 2026-01-31}}\ndata:\n  s: |\n    \
         $(id) `id`\n    EOF\n---\n---\n\
         kind: List\nitems:\n- {{apiVersion: v1, kind: Namespace, metadata: {{name: b}}}}\n"
    );
    let manifest: Manifest = text.replace('\n', "\r\n").parse().unwrap();
    let [first, second] = manifest.objects() else { panic!("{manifest:?}") };
    let spec = json!({ "mode": 420, "on": true, "quoted": "yes", "9000": "a", "day": "2026-01-31" });
    assert_eq!((&first["spec"], &first["data"]["s"]), (&spec, &json!("$(id) `id`\nEOF\n")));
    assert_eq!(second["metadata"]["name"], "b");
}

#[test]
fn manifest_refusals() {
    refused::<Manifest>("Object 2 needs apiVersion", &[&format!("{CONFIG_MAP}---\nkind: A")]);
    refused::<Manifest>("`name: migrate` in place", &["apiVersion: v1\nkind: A\nmetadata: {generateName: migrate-}"]);
    refused::<Manifest>("kubectl kustomize", &["kind: Kustomization\nresources: [a.yaml]"]);
    refused::<Manifest>("helm template", &[&CONFIG_MAP.replace(": a\n", ": {{ .Release.Name }}-a\n")]);
    refused::<Manifest>("not a path", &["manifests/a.yaml"]);
    refused::<Manifest>(
        "quote it",
        &[&format!("{CONFIG_MAP}  labels: {{version: 1.0}}"), &CONFIG_MAP.replace(": a\n", ": 1")],
    );
    refused::<Manifest>("metadata.namespace", &[&format!("{CONFIG_MAP}  namespace: Shop")]);
    let edited = |old, new| CONFIG_MAP.replace(old, new);
    let kinds = ["configmap", "ConfigMap.", "ＣｏｎｆｉｇＭａｐ"].map(|kind| edited("ConfigMap", kind));
    refused::<Manifest>("such as ConfigMap", &kinds.each_ref().map(String::as_str));
    refused::<Manifest>("such as v1", &[&edited("v1", "V1"), &edited("v1", "apps/v1/")]);
    refused::<Manifest>("no / or %", &[&edited(": a\n", ": a/b\n")]);
    let names = ["Note", "café", "a_b", "a..b", "a:b"].map(|name| CONFIG_MAP.replace(": a\n", &format!(": {name}\n")));
    refused::<Manifest>("of a ConfigMap has up to 253", &names.each_ref().map(String::as_str));
    let named = |version: &str, kind: &str| format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: a.b}}}}");
    refused::<Manifest>("up to 63", &[&named("v1", "Service"), &named("v1", "Namespace")]);
    let role = named("rbac.authorization.k8s.io/v1", "Role").replace("a.b", "'system:Reader'");
    for text in [named("apps/v1", "Deployment"), role] {
        text.parse::<Manifest>().unwrap();
    }
    let entries = ["labels: {team: café}", "labels: {a b: c}", "annotations: {a/b/c: d}"];
    entries
        .map(|entry| format!("{CONFIG_MAP}  {entry}"))
        .iter()
        .for_each(|text| refused::<Manifest>("up to 63", &[text]));
    assert!(format!("{CONFIG_MAP}  annotations: {{Example.com/note: café}}").parse::<Manifest>().is_ok());
    refused::<Manifest>("Markdown", &[&format!("```yaml\n{CONFIG_MAP}```\n")]);
    refused::<Manifest>("123e4567", &[&format!("{CONFIG_MAP}commit: 123e4567")]);
    refused::<ReleaseName>("HelmChartConfig", &["rke2-coredns"]);
    refused::<ReleaseName>("1 to 50", &["Web", &"a".repeat(51)]);
    refused::<Namespace>("1 to 63", &["a.b", ""]);
}

#[test]
fn limits_lie_above_real_use() {
    let large = format!("{CONFIG_MAP}data: {{a: {}}}\n", noise(600_000));
    assert_eq!(large.parse::<Manifest>().unwrap().objects().len(), 1);
    let many = format!("{CONFIG_MAP}---\n").repeat(1_500);
    assert_eq!(many.parse::<Manifest>().unwrap().objects().len(), 1_500);
    let nested = |depth: usize| format!("a: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(nested(63).parse::<HelmValues>().is_ok());
    refused::<HelmValues>("more than 64 levels deep at line 1", &[&nested(64), &nested(200)]);
    refused::<HelmValues>("recursion limit exceeded at line 1", &[&nested(100_000)]);
    refused::<Manifest>("more than 5000 documents", &[&"a: 1\n---\n".repeat(5_001)]);
    refused::<Rke2Config>("the limit is 262144", &[&"#".repeat(262_145)]);
    refused::<Manifest>("the limit is 8388608", &[&"#".repeat((8 << 20) + 1)]);
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let deep = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), ["*a"; 10_000].join(","));
    refused::<Rke2Config>("cannot be read", &[&deep, &wide]);
    refused::<Manifest>("Write fewer aliases", &[&deep, &wide]);
    refused::<HelmValues>("cannot be read", &[&deep, &wide]);
}

#[test]
fn what_yaml_would_misread_is_escaped() {
    assert_eq!(flow_yaml(&json!(["a\u{85}\u{2028}\u{7f}é\n", "no"])), r#"["a\u0085\u2028\u007fé\n","no"]"#);
}

#[test]
fn files_that_were_joined_mean_what_each_does() {
    let other = CONFIG_MAP.replace(": a\n", ": b\n");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let [a, b] =
        ["a", "b"].map(|name| json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } }));
    let bare = ["a", "b"].map(|name| json!({ "metadata": { "name": name } }));
    same::<Manifest>(&[
        &format!("{CONFIG_MAP}---\n{other}"),
        &format!("{}---\n{}", windows(CONFIG_MAP), windows(&other)),
        &format!("{}{}", windows(CONFIG_MAP), windows(&format!("---\n{other}"))),
        &format!("{}\n---\n{}", windows(CONFIG_MAP), windows(&format!("# b\n{other}"))),
        &format!("{a}\n{b}\n"),
        &format!("{a}{b}"),
        &format!("{a:#}\n\n{b:#}").replace("  ", "\t"),
        &format!("{}{}", windows(&format!("{a:#}\n")), windows(&format!("{b:#}\n"))),
        &format!("{a}\n---\n{other}"),
        &json!({ "apiVersion": "v1", "kind": "ConfigMapList", "items": bare }).to_string(),
        &json!({ "kind": "List", "items": [{ "kind": "List", "items": [a] }, { "kind": "List", "items": null }, b] })
            .to_string(),
    ]);
    same::<Rke2Config>(&["v: 1\nlog: a\n", &(windows("v: 1\n") + &windows("log: a\n"))]);
    same::<HelmValues>(&["a: 1\nb: 2\n", &(windows("a: 1\n") + &windows("b: 2\n"))]);
    same::<HelmValues>(&["a: 😀/\n", r#"{"a": "\ud83d\ude00\/"}"#]);
}

#[test]
fn of_a_repeated_key_the_last_counts_and_two_values_warn() {
    let manifest: Manifest =
        format!("{CONFIG_MAP}---\n{CONFIG_MAP}data: {{a: hunter2, b: x, a: last, b: x}}").parse().unwrap();
    assert_eq!(manifest.objects()[1]["data"], json!({ "a": "last", "b": "x" }));
    assert!(manifest.doubts()[0].contains("two values to data.a in document 2. "), "{manifest:?}");
    assert!(!manifest.doubts()[0].contains("hunter2"));
    let twice: Manifest = CONFIG_MAP.repeat(2).parse().unwrap();
    assert_eq!((twice.objects().len(), twice.doubts().len()), (1, 0));

    let text = "tls-san: a.test\nlog: [a]\ndebug: true\ntls-san: [b.test]\nlog: 010\ndebug: true";
    assert_eq!(settings(text), json!({ "tls-san": ["b.test"], "log": "010", "debug": true }));
    let warnings = text.parse::<Rke2Config>().unwrap().warnings();
    assert!(matches!(&warnings[..], [it] if it.contains("log") && it.contains("tls-san") && !it.contains("debug")));
    let values: HelmValues = "image: {tag: a}\nimage: {name: b}".parse().unwrap();
    assert_eq!(values.canonical(), r#"{"image":{"name":"b"}}"#);
    assert!(values.doubts()[0].contains("two values to image. "));
}

#[test]
fn a_no_break_space_warns_where_a_blank_would_have_meant_something_else() {
    let doubts = |text: &str| text.replace('_', "\u{a0}").parse::<HelmValues>().unwrap().doubts().concat();
    for text in ["image:\n  tag:_a", "image:\n__tag: a", "hosts:\n  -_a"] {
        assert!(doubts(text).starts_with("Line 2 has a no-break space"), "{text}");
    }
    assert_eq!(doubts("note: 10_km"), "");
}

#[test]
fn commas_part_what_rke2_and_the_kubelet_part_at_them() {
    same::<Rke2Config>(&[
        "tls-san: [a.test, b.test]\nnode-label: [a=1, b=2]\nnode-taint: ['a:NoSchedule', 'b:NoExecute']",
        "tls-san: b.test, a.test,\nnode-label: a=1,b=2\nnode-taint: ['a:NoSchedule,b:NoExecute']",
    ]);
    // An argument's commas are its own, and the revision has `disable` as it was written.
    let kept = json!({ "kubelet-arg": ["a=b,c"], "disable": ["b,a"] });
    assert_eq!(settings("kubelet-arg: a=b,c\ndisable: b,a"), kept);
}

#[test]
fn every_problem_is_told_at_once() {
    let lines = |message: String| message.lines().count();
    let config =
        "cni: cilium\nprofile: cis\nselinux: true\ntoken: hunter2\ndebug: maybe\netcd-arg: {a: b}\ntls-san: a b,c/d";
    assert_eq!(lines(config.parse::<Rke2Config>().unwrap_err()), 8);
    let manifest = format!("{CONFIG_MAP}  namespace: A\n  labels: {{a: 1, b: no}}\n---\n{CONFIG_MAP}---\nkind: A");
    let message = manifest.parse::<Manifest>().unwrap_err();
    assert!(message.starts_with("Object 1 (ConfigMap a) has") && !message.contains("Object 2"), "{message}");
    assert_eq!(lines(message), 5);
    refused::<Manifest>("\nAnd 10 more.", &[&"kind: A\n---\n".repeat(15)]);
}

#[test]
fn a_refused_key_says_what_to_write() {
    for (advice, texts) in [
        ("network_profile = { cni = \"canal\", multus_enabled = true }", &["cni: [multus, canal]", "cni: multus"][..]),
        ("network_profile = { cni = \"cilium\", multus_enabled = true }", &["cni: multus,cilium"]),
        ("network_profile = { cni = \"calico\" }", &["cni: calico", "cni: [calico]"]),
        ("canal, calico, cilium or flannel", &["cni: none", "cni: [canal, calico]", "cni: hunter2"]),
        ("network_profile = { pod_cidr = \"10.8.0.0/16\" }", &["cluster-cidr: 10.8.0.0/16"]),
        ("network_profile = { service_cidr = \"10.9.0.0/16\" }", &["service-cidr: 10.9.0.0/16"]),
        ("one IPv4 range each", &["cluster-cidr: 10.8.0.0/16,fd00::/56"]),
        ("etcd = { snapshot_retention = 5 }", &["etcd-snapshot-retention: 5"]),
        ("etcd = { snapshot_schedule_cron = \"0 0 * * *\" }", &["etcd-snapshot-schedule-cron: '@daily'"]),
        ("the cluster cis_profile = true", &["profile: cis", "profile: cis-1.23"]),
        ("give the cluster selinux = true", &["selinux: true"]),
        ("is off unless", &["selinux: false"]),
    ] {
        refused::<Rke2Config>(advice, texts);
    }
}
