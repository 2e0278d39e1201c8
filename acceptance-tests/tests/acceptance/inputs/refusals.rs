//! What Azure, Kubernetes or RKE2 would refuse later is refused at validate, with the value and the rule.

use acceptance_tests::{Scenario, Stack, assert_mentions};
use serde_json::json;

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

#[test]
fn what_would_fail_on_a_node_is_refused_at_its_attribute() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let bomb = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let cases = [
        ("node_labels", json!({ "node-role.kubernetes.io/worker": "true" }), "node.kubernetes.io/role"),
        ("node_labels", json!({ "tier": "a/b" }), "as in \"web-1\""),
        ("node_taints", json!(["gpu=true"]), ":NoSchedule"),
        ("node_taints", json!(["gpu=true:noschedule"]), ":NoSchedule"),
        ("node_taints", json!([null]), "null"),
        ("rke2_config", json!("token: hunter2"), "\"token\" cannot be set"),
        ("rke2_config", json!("server: https://10.0.0.1:9345"), "\"server\" cannot be set"),
        ("rke2_config", json!("node-name: a"), "\"node-name\" cannot be set"),
        ("rke2_config", json!("kubelet-args: [v=2]"), "The nearest is \"kubelet-arg\""),
        ("rke2_config", json!(bomb), "The YAML cannot be read"),
        ("pre_userdata", json!(noise(100_000)), "limit is 65535"),
    ];
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 1);
        stack.pool()["node_taints"] = json!(["gpu:NoSchedule"]);
        for (index, (attribute, value, _)) in cases.iter().enumerate() {
            stack.pools[format!("case{index}")] = json!({ *attribute: value });
        }
        (stack.pools["9lives"], stack.pools["a--b"]) = (json!({}), json!({}));
        tf.configure(stack.to_string().replace("\"rke2_nodepool\" \"9", "\"rke2_nodepool\" \"n"));
        let outcome = tf.validate().failure();
        let diagnostics = outcome.diagnostics();
        assert_eq!(diagnostics.len(), cases.len() + 2, "{}", outcome.errors());
        let names = ["9lives", "a--b"].map(|name| ("name", json!(name), "single hyphens, starting with a letter"));
        for (attribute, value, phrase) in cases.iter().chain(&names) {
            let found = diagnostics.iter().find(|found| found.code().trim() == format!("{attribute} = {value}"));
            let found = found.unwrap_or_else(|| panic!("nothing points at {attribute}: {}", outcome.errors()));
            assert_mentions(&found.detail, &[phrase]);
            assert_eq!(found.severity == "warning", phrase.contains("nearest"), "{found}");
        }
        assert!(!outcome.errors().contains("hunter2"));
    });
}

#[test]
fn long_and_similar_names_stay_apart_and_large_manifests_arrive() {
    const NAME: &str = "mission-platform-production-east";
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 0);
        (stack.store["name"], stack.cluster["name"]) = (NAME.into(), NAME.into());
        stack.pools = json!({ "gpu-a": {}, "gpua": {} });
        let data = json!({ "text": noise(270_000) });
        let object = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "big" }, "data": data });
        tf.write("big.json", object.to_string());
        stack.cluster["manifests"] = json!({ "big": "${file(local.big)}" });
        stack.more = "locals { big = \"big.json\" }\n".into();
        stack.apply(tf);
        let report = tf.report();
        report.assert_ready(1, 2);
        assert!(report.cluster().object("ConfigMap", "big").unwrap()["data"] == data);
    });
}
