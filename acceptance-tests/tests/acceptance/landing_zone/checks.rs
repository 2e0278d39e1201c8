//! The checks at plan.

use acceptance_tests::{NEXT_VERSION, Scenario, Stack, Workspace, assert_mentions};
use serde_json::{Value, json};

use super::{LOCATION, network};

/// Demands that the plan is refused for exactly these: a resource, the attribute pointed at, and a part of the text.
#[track_caller]
fn assert_refused(tf: &Workspace, configuration: impl ToString, expected: &[(&str, &str, &str)]) {
    tf.configure(configuration);
    let outcome = tf.terraform(&["plan", "-json"]).run().failure();
    let errors: Vec<_> = outcome.diagnostics().into_iter().filter(|found| found.severity == "error").collect();
    assert_eq!(errors.len(), expected.len(), "{outcome}");
    for (name, attribute, phrase) in expected {
        let found = errors.iter().find(|found| found.address.ends_with(name)).unwrap_or_else(|| panic!("{outcome}"));
        assert!(found.code().trim().starts_with(attribute), "{name} points at {}", found.code());
        assert_mentions(&found.to_string(), &[phrase]);
    }
}

fn reads_of(tf: &Workspace, ending: &str) -> usize {
    tf.report().requests.iter().filter(|request| request.caller == "client" && request.path().ends_with(ending)).count()
}

#[test]
fn what_azure_would_refuse_is_refused_at_the_first_plan() {
    Scenario::new().run(|tf| {
        let image = |publisher, offer, sku| json!({ "publisher": publisher, "offer": offer, "sku": sku });
        let mut stack = Stack::new(1, 0);
        stack.pools = json!({
            "fine": { "vm_size": "Standard_D4ps_v5", "zones": ["2"],
                      "source_image_reference": image("Canonical", "ubuntu-24_04-lts", "server-arm64") },
            "typo": { "vm_size": "Standard_D4s_v55" },
            "zone": { "zones": ["4"] },
            "arm": { "vm_size": "Standard_D4ps_v5" },
            "spot": { "vm_size": "Standard_B4ms", "priority": "Spot" },
            "gone": { "source_image_reference": image("RedHat", "RHEL", "6-lvm") },
            "sold": { "source_image_reference": image("resf", "rockylinux-x86_64", "9-base") },
        });
        let before = tf.report();
        #[rustfmt::skip]
        assert_refused(tf, &stack, &[
            ("typo", "vm_size", "The nearest name on offer is Standard_D4s_v5"),
            ("zone", "zones", "not offered in zone 4 of usgovvirginia"),
            ("arm", "vm_size", "is x64, and that of the size is Arm64"),
            ("spot", "priority", "does not support Spot"),
            ("gone", "source_image_reference", "no image RedHat:RHEL:6-lvm"),
            ("sold", "resource", r#"plan = { name = "9-base", product = "rockylinux-x86_64", publisher = "resf" }"#),
        ]);
        assert_eq!([reads_of(tf, "/skus"), reads_of(tf, "/usages"), reads_of(tf, "/subnets/nodes")], [1, 1, 1]);

        let flat = network(tf, "texas", "usgovtexas", json!({ "addressPrefix": "10.8.0.0/24" }));
        let narrow = network(tf, "narrow", LOCATION, json!({ "addressPrefix": "10.9.0.0/29" }));
        let cluster = |name: &str, edits: Value| {
            let mut stack = Stack { store: Value::Null, ..Stack::new(3, 0) };
            stack.cluster["name"] = name.into();
            edits.as_object().unwrap().iter().for_each(|(key, value)| stack.cluster[key] = value.clone());
            stack.to_string().replacen("\"demo\" {", &format!("{name:?} {{"), 1)
        };
        let clusters = [
            Stack { cluster: Value::Null, ..Stack::new(1, 0) }.to_string(),
            cluster("flat", json!({ "subnet_id": flat, "control_plane": { "zones": ["1"] } })),
            cluster("narrow", json!({ "subnet_id": narrow })),
            cluster("absent", json!({ "subnet_id": format!("{flat}2") })),
            cluster("routed", json!({ "network_profile": { "outbound_type": "userDefinedRouting" } })),
            cluster("nat", json!({ "network_profile": { "outbound_type": "userAssignedNATGateway" } })),
            cluster("pods", json!({ "network_profile": { "pod_cidr": "10.0.0.0/16" } })),
        ];
        #[rustfmt::skip]
        assert_refused(tf, clusters.concat(), &[
            ("flat", "control_plane", "usgovtexas has no availability zones"),
            ("narrow", "control_plane", "needs 3 more addresses. The limit is 3, with 1 in use"),
            ("absent", "subnet_id", "The subnet does not exist"),
            ("routed", "network_profile", "has no route table"),
            ("nat", "network_profile", "has no NAT gateway"),
            ("pods", "network_profile", "The subnet nodes has 10.0.0.0/20"),
        ]);
        assert!(tf.report().writes_since(&before).is_empty());
    });
}

#[test]
fn quota_is_counted_across_the_plan_and_never_twice() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 1);
        stack.pools["second"] = json!({});
        tf.fault("low-quota 11");
        assert_mentions(&stack.plan_fails(tf), &["needs 4 more vCPUs", "the rest of this plan takes 8"]);

        // With not a vCPU to spare, the plans before each apply and before a replacement still pass.
        tf.fault("low-quota 12");
        assert_mentions(&stack.apply(tf).warnings(), &["too small to replace a node later"]);
        tf.apply_command().args(&["-replace=rke2_nodepool.general"]).run().success();
        let mut upgraded = stack.clone();
        upgraded.cluster["rke2_version"] = NEXT_VERSION.into();
        assert_mentions(&upgraded.plan_fails(tf), &["standardDSv5Family in usgovvirginia is too small", "12 in use"]);

        // What concerns no check asks nothing.
        let asked = reads_of(tf, "/skus");
        stack.cluster["tags"] = json!({ "team": "a" });
        stack.plan(tf);
        assert_eq!(reads_of(tf, "/skus"), asked);

        tf.fault("low-quota 16");
        assert_mentions(&upgraded.plan(tf).warnings(), &["will replace 1 server", "needs 4 spare vCPUs"]);

        tf.fault("low-quota 12");
        tf.fault("deny-action Microsoft.Compute/skus/read");
        let notes = ["Some checks were skipped", "lacks Microsoft.Compute/skus/read", "needs room for 1 server more"];
        assert_mentions(&upgraded.plan(tf).warnings(), &notes);
    });
}
