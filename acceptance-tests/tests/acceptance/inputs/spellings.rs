//! What means the same changes nothing, and text arrives as it was written.

use acceptance_tests::{Scenario, assert_mentions};
use serde_json::{Value, json};

use super::{HOSTILE, furnished, hook, respelled};
use crate::landing_zone::network;

#[test]
fn text_arrives_as_written_and_another_spelling_changes_nothing() {
    Scenario::new().run(|tf| {
        let subnet = network(tf, "NET-RG", "usgovvirginia", json!({ "addressPrefix": "10.8.0.0/24" }));
        tf.var("subnet_id", subnet.replace("resourceGroups/NET-RG", "resourcegroups/Net-RG"));
        furnished().apply(tf);
        let built = tf.report();
        built.assert_ready(1, 1);

        for vm in &built.vms {
            let files = vm.files();
            assert_eq!(files["/etc/rke2-azure/pre-userdata"], hook());
            assert_eq!(files["/etc/rke2-azure/post-userdata"], hook());
            let cloud: Value = serde_json::from_str(&files["/etc/kubernetes/azure.json"]).unwrap();
            assert_eq!(cloud["vnetResourceGroup"].as_str().unwrap().to_lowercase(), "net-rg");
            assert_eq!(cloud["resourceGroup"], tf.env("TF_VAR_resource_group_name"));
        }
        let config = &built.servers()[0].config;
        assert_eq!((&config["write-kubeconfig-mode"], &config["log"]), (&json!("0640"), &json!("/tmp/$(id)`id`")));
        assert_mentions(&config["tls-san"].to_string(), &["a.example.test", "c.example.test", "10.8.0."]);
        assert_mentions(&config["node-label"].to_string(), &["rack=7", "tier=web", "rke2-azure/revision"]);
        assert_eq!(built.cluster().object("ConfigMap", "note").unwrap()["data"]["text"], HOSTILE);
        assert_mentions(&built.cluster().object("HelmChart", "web").unwrap()["spec"].to_string(), &["$(id)"]);
        assert_eq!(built.resource("virtualMachineScaleSets", "demo-general")["tags"]["Team"], "$(id) `id`");

        let scopes = built.of_type("roleAssignments").into_iter().map(|it| it["properties"]["scope"].to_string());
        let theirs: Vec<_> = scopes.map(|scope| scope.to_lowercase()).filter(|it| it.contains("/net-rg")).collect();
        assert_eq!(theirs, [format!("{:?}", subnet.to_lowercase())], "the network's group gets one narrow role");

        tf.configure(respelled());
        tf.assert_empty_plan();
        tf.apply_command().run().success();
        assert!(tf.report().writes_since(&built).is_empty(), "another spelling wrote to Azure");

        // Beside a real edit, it still rolls nothing.
        let mut edited = respelled();
        edited.cluster["tags"]["Stage"] = "live".into();
        edited.pool()["tags"]["Stage"] = "live".into();
        edited.apply(tf);
        assert_eq!(tf.report().vm_ids(), built.vm_ids());
    });
}
