use acceptance_tests::{Scenario, Tool, Workspace};
use serde_json::{Value, json};

/// Calls `examples/module` as the old module was called.
fn call(tf: &Workspace, inputs: &str) {
    tf.example("module");
    for file in ["main.tf", "variables.tf", "outputs.tf"] {
        tf.write(&format!("rke2/{file}"), tf.read(file));
        std::fs::remove_file(tf.path(file)).unwrap();
    }
    tf.write(
        "main.tf",
        format!(
            r#"variable "subnet_id" {{}}
            variable "resource_group_name" {{}}
            module "rke2" {{
              source       = "./rke2"
              cluster_name = "old"
              subnet_id    = var.subnet_id
              {inputs}
            }}
            output "all" {{ value = module.rke2 }}"#
        ),
    );
}

/// Its size, count and image.
fn shape(scale_set: &Value) -> Value {
    let image = &scale_set["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"];
    json!([scale_set["sku"]["name"], scale_set["sku"]["capacity"], image["sku"]])
}

#[test]
fn the_old_defaults_give_the_old_outputs_under_the_oldest_terraform() {
    Scenario::new().tool(Tool::Terraform1_3).run(|tf| {
        call(tf, "");
        tf.apply();
        let (report, outputs) = (tf.report(), tf.output("all"));
        report.assert_ready(1, 2);
        let agents = report.resource("virtualMachineScaleSets", "old-generic");
        assert_eq!(shape(agents), json!(["Standard_D8_v3", 2, "server-gen1"]));
        assert_eq!([&agents["tags"]["Environment"], &agents["tags"]["Terraform"]], ["old", "true"]);
        assert_eq!(outputs["rg_name"], tf.env("TF_VAR_subnet_id").split('/').nth(4).unwrap());

        let vault = report.resource("vaults", outputs["kv_name"].as_str().unwrap());
        let identity = report.resource("userAssignedIdentities", "old-agent");
        let frontend = &report.resource("loadBalancers", "old-api")["properties"]["frontendIPConfigurations"][0];
        let cluster = &outputs["rke2_cluster"];
        let same_id = |one: &Value, other: &Value| one.as_str().unwrap().eq_ignore_ascii_case(other.as_str().unwrap());
        assert_eq!(cluster["name"], "old");
        assert_eq!(cluster["server_url"], frontend["properties"]["privateIPAddress"]);
        assert_eq!(cluster["cluster_identity_client_id"], identity["properties"]["clientId"]);
        assert!(same_id(&cluster["cluster_identity_id"], &identity["id"]), "{cluster}");
        assert!(same_id(&cluster["token"]["vault_id"], &vault["id"]), "{cluster}");
        for secret in ["kubeconfig", "node-key", cluster["token"]["token_secret"].as_str().unwrap()] {
            tf.arm("GET", &format!("{}/secrets/{secret}", vault["id"].as_str().unwrap()), &Value::Null);
        }
        tf.destroy();
    });
}

#[test]
fn every_old_input_reaches_azure() {
    Scenario::new().run(|tf| {
        let subscription = tf.env("ARM_SUBSCRIPTION_ID");
        tf.arm(
            "PUT",
            &format!("/subscriptions/{subscription}/resourceGroups/own"),
            &json!({ "location": "usgovvirginia" }),
        );
        call(
            tf,
            r#"resource_group_name    = "own"
            cloud                  = "AzurePublicCloud"
            server_public_ip       = true
            server_open_ssh_public = true
            vm_size                = "Standard_D8s_v5"
            server_vm_size         = "Standard_D4s_v5"
            agent_vm_size          = ""
            server_instance_count  = 3
            agent_instance_count   = 1"#,
        );
        tf.apply();
        let (report, outputs) = (tf.report(), tf.output("all"));
        report.assert_ready(3, 1);
        assert_eq!(outputs["rg_name"], "own");
        assert!(report.vms.iter().all(|vm| vm.id.contains("/own/")));
        let shapes = ["old-server", "old-generic"].map(|name| shape(report.resource("virtualMachineScaleSets", name)));
        assert_eq!(shapes, [json!(["Standard_D4s_v5", 3, "server"]), json!(["Standard_D8s_v5", 1, "server"])]);
        let address = &report.resource("publicIPAddresses", "old-api")["properties"]["ipAddress"];
        assert_eq!(outputs["rke2_cluster"]["server_url"], *address);

        let rules = report.resource("networkSecurityGroups", "old-server")["properties"]["securityRules"].as_array();
        let rules = rules.unwrap().iter().map(|rule| &rule["properties"]);
        let open = rules.filter(|rule| rule["access"] == "Allow" && rule["sourceAddressPrefix"] == "0.0.0.0/0");
        assert_eq!(open.map(|rule| &rule["destinationPortRange"]).collect::<Vec<_>>(), ["6443", "22"]);
    });
}
