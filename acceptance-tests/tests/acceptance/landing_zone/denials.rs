//! What Azure denies, delays or keeps.

use acceptance_tests::{CLUSTER, NEXT_VERSION, STORE, Scenario, Stack, assert_mentions};
use serde_json::{Value, json};

use super::{CALLER, LOCATION, assign, confine_caller, group_of, network};

#[test]
fn the_least_privilege_roles_build_a_public_cluster_that_grants_its_own_roles() {
    Scenario::new().run(|tf| {
        let subnet = network(tf, "shared", LOCATION, json!({ "addressPrefix": "10.8.0.0/24" }));
        let own = group_of(&tf.env("TF_VAR_subnet_id")).to_owned();
        confine_caller(tf, &own, group_of(&subnet));
        let mut stack = Stack::new(1, 1);
        stack.cluster["subnet_id"] = subnet.as_str().into();
        stack.cluster["resource_group_name"] = "${var.resource_group_name}".into();
        stack.cluster["private_cluster_enabled"] = false.into();
        stack.cluster["authorized_ip_ranges"] = json!(["203.0.113.0/24"]);

        let admin = "Role Based Access Control Administrator";
        let lack = "lacks Microsoft.Authorization/roleAssignments/write on /subscriptions/";
        assert_mentions(&stack.apply_fails(tf), &[lack, admin, "create_role_assignments = false"]);
        [&own, &subnet].into_iter().for_each(|scope| assign(tf, admin, CALLER, scope));
        stack.apply(tf);

        let agent = tf.report().agents()[0].id.clone();
        tf.arm("POST", &format!("{agent}/deallocate"), &Value::Null);
        stack.apply(tf);
        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        stack.apply(tf);
        tf.report().assert_ready(1, 1);
        assert_mentions(&tf.destroy().warnings(), &["was deleted, but not purged"]);
        assert!(tf.report().resources.iter().all(|resource| resource["tags"]["rke2-azure-part-of"].is_null()));
    });
}

#[test]
fn a_vault_that_was_kept_is_recovered_for_a_cluster_with_new_secrets() {
    const READER: &str = "0b1f6471-1bf0-4dda-aec3-111122223333";
    for is_protected in [true, false] {
        Scenario::new().run(|tf| {
            let mut stack = Stack::new(1, 0);
            stack.store["purge_protection_enabled"] = is_protected.into();
            stack.store["reader_object_ids"] = json!([READER]);
            tf.fault("deny-purge");
            stack.apply(tf);
            let (vault, first) = (tf.id(STORE), tf.attributes(CLUSTER));

            // What cannot be reached is not gone, and holds nothing up.
            ["deny-vault", "deny-storage", "api-down"].into_iter().for_each(|fault| tf.fault(fault));
            tf.assert_empty_plan();
            tf.destroy();
            let destroyed = tf.report();
            assert_eq!((destroyed.deleted_vaults.len(), destroyed.of_type("roleAssignments").len()), (1, 0));

            tf.fault("clear");
            stack.apply(tf);
            let (report, second) = (tf.report(), tf.attributes(CLUSTER));
            report.assert_ready(1, 0);
            assert_eq!((tf.id(STORE), report.deleted_vaults.len()), (vault, 0));
            assert_ne!(first["cluster_ca_certificate"], second["cluster_ca_certificate"]);
            assert_ne!(first["cluster_data"]["token"], second["cluster_data"]["token"]);
            let roles = report.of_type("roleAssignments");
            assert_eq!(roles.iter().filter(|role| role["properties"]["principalId"] == READER).count(), 2);
        });
    }
}

#[test]
fn roles_that_arrive_late_are_waited_for() {
    Scenario::new().run(|tf| {
        tf.fault("late-roles 3");
        Stack::new(1, 1).apply(tf);
        let report = tf.report();
        report.assert_ready(1, 1);
        let refusals =
            |caller, status| report.requests.iter().filter(|it| it.caller == caller && it.status == status).count();
        assert!(refusals("client", 400) >= 3 && refusals("node", 403) >= 3, "the fault held nothing back");
    });
}
