//! What a destroy takes, what it spares, and what cannot hold it up.

use acceptance_tests::{POOL, Scenario, Stack, assert_mentions};
use serde_json::{Value, json};

#[test]
fn destroy_takes_the_clusters_load_balancers_and_spares_volumes_and_strangers() {
    Scenario::new().run(|tf| {
        let group = tf.env("TF_VAR_subnet_id").split("/providers/").next().unwrap().to_owned();
        let address = json!({ "location": "usgovvirginia", "sku": { "name": "Standard" },
            "tags": { "k8s-azure-cluster-name": "demo-2", "k8s-azure-service": "default/public" },
            "properties": { "publicIPAllocationMethod": "Static" } });
        tf.arm("PUT", &format!("{group}/providers/Microsoft.Network/publicIPAddresses/demo-2-a1"), &address);
        let machines = format!("{group}/providers/Microsoft.Compute/virtualMachineScaleSets/demo-unrelated");
        tf.arm("PUT", &machines, &unrelated_scale_set(&tf.env("TF_VAR_subnet_id")));
        let strangers = tf.report();

        Stack::new(1, 1).apply(tf);
        for act in ["create-service", "create-service internal", "create-claim"] {
            tf.fault(act);
        }
        let used = tf.report();
        used.resource("loadBalancers", "demo-internal");
        let disk = used.of_type("disks")[0];
        tf.assert_empty_plan();

        let plan = tf.plan_with(&["-destroy"]);
        assert_mentions(&plan.warnings(), &["statestore demo deletes its etcd snapshots"]);
        assert_mentions(&tf.destroy().warnings(), &[disk["name"].as_str().unwrap()]);
        tf.report().resource("disks", disk["name"].as_str().unwrap());
        tf.arm("DELETE", disk["id"].as_str().unwrap(), &Value::Null);
        tf.report().assert_nothing_left_since(&strangers);
    });
}

#[test]
fn deletion_protection_refuses_a_destroy_and_a_rename_at_plan() {
    Scenario::new().run(|tf| {
        let mut stack = Stack::new(1, 1);
        stack.cluster["deletion_protection"] = true.into();
        stack.store["deletion_protection"] = true.into();
        stack.apply(tf);
        let built = tf.report();
        let refused = || tf.apply_command().args(&["-destroy"]).run().failure().errors();
        assert_mentions(&refused(), &["deletion_protection"]);

        let mut renamed = stack.clone();
        renamed.cluster["name"] = "other".into();
        assert_mentions(&renamed.plan_fails(tf), &["deletion_protection"]);
        stack.apply(tf);
        for resource in ["-replace=rke2_cluster.demo", "-replace=rke2_statestore.demo"] {
            assert_mentions(&tf.apply_command().args(&[resource]).run().failure().errors(), &["deletion_protection"]);
        }
        assert_eq!(tf.report().vm_ids(), built.vm_ids(), "not even the pool may go");

        stack.cluster["deletion_protection"] = false.into();
        stack.apply(tf);
        assert_mentions(&refused(), &["deletion_protection", "statestore"]);
        stack.store["deletion_protection"] = false.into();
        stack.apply(tf);
        assert_eq!(tf.report().vm_ids(), built.vm_ids());
        tf.destroy();
    });
}

#[test]
fn neither_a_budget_nor_dead_servers_hold_up_a_destroy() {
    Scenario::new().run(|tf| {
        let empty = tf.report();
        let mut stack = Stack::new(1, 1);
        stack.pools["spare"] = json!({ "upgrade_settings": { "drain_timeout_in_minutes": 1 } });
        stack.apply(tf);

        tf.fault("block-evictions");
        stack.pools["spare"] = Value::Null;
        assert_mentions(&stack.apply(tf).warnings(), &["PodDisruptionBudget default/immovable"]);
        let report = tf.report();
        report.assert_ready(1, 1);

        tf.fault(&format!("kill-node {}", report.servers()[0].name));
        tf.fault("deny-vault");
        assert_mentions(&tf.destroy().warnings(), &["without a drain"]);
        assert_eq!(tf.attributes(POOL), Value::Null);
        tf.report().assert_nothing_left_since(&empty);
    });
}

fn unrelated_scale_set(subnet: &str) -> Value {
    let address = json!({ "name": "primary", "properties": { "subnet": { "id": subnet } } });
    let profile = json!({
        "osProfile": { "computerNamePrefix": "unrelated", "adminUsername": "ada", "adminPassword": "Unrelated-2-rke2" },
        "storageProfile": {
            "imageReference": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" },
            "osDisk": { "createOption": "FromImage" },
        },
        "networkProfile": { "networkInterfaceConfigurations": [
            { "name": "primary", "properties": { "primary": true, "ipConfigurations": [address] } },
        ] },
    });
    json!({ "location": "usgovvirginia", "sku": { "name": "Standard_D4s_v5", "capacity": 1 }, "properties": {
        "orchestrationMode": "Uniform", "overprovision": false, "upgradePolicy": { "mode": "Manual" },
        "virtualMachineProfile": profile,
    } })
}
