//! Secrets by reference, registries and the audit log, each added to a running cluster, edited and removed.

use acceptance_tests::landing_zone::{LOCATION, assign, container_registry, subscription, write_secret};
use base64::prelude::{BASE64_STANDARD, Engine};
use fault_sweep::{CLUSTER, STORE, Stack, Story, assert_mentions, story};
use sandbox_azure::cloud;
use serde_json::{Value, json};

/// Another team's resource group, with a vault. Returns the ids of both.
fn other_team(story: &Story) -> (String, String) {
    let group = format!("{}/resourceGroups/team", subscription(story));
    story.arm("PUT", &group, &json!({ "location": LOCATION }));
    let vault = format!("{group}/providers/Microsoft.KeyVault/vaults/team-kv");
    let sku = json!({ "family": "A", "name": "standard" });
    let properties = json!({ "tenantId": cloud::TENANT_ID, "sku": sku, "enableRbacAuthorization": true });
    story.arm("PUT", &vault, &json!({ "location": LOCATION, "properties": properties }));
    (group, vault)
}

/// How many role assignments have a scope with this in it.
fn roles_on(story: &Story, part: &str) -> usize {
    let is_there = |it: &&Value| it["properties"]["scope"].as_str().unwrap().to_lowercase().contains(part);
    story.report().of_type("roleAssignments").into_iter().filter(is_there).count()
}

fn value(story: &Story, secret: &str, key: &str) -> Option<String> {
    let encoded = story.report().cluster().object("Secret", secret)?["data"][key].as_str()?.to_owned();
    Some(String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap())
}

fn import(story: &Story) {
    let ids = [STORE, CLUSTER].map(|address| (address, story.id(address)));
    story.use_state(Default::default());
    ids.iter().for_each(|(address, id)| story.import(address, id));
}

#[test]
fn a_secret_follows_its_vault_and_outlives_its_source() {
    story(|story| {
        let (bare, (_, vault)) = (Stack::new(1, 0), other_team(story));
        story.apply(&bare);
        let (built, mut stack) = (story.report(), bare.clone());
        let (url, first) = write_secret(story, &vault, "db", "first-password-1");
        let data = json!({ "newest": url, "pinned": first, "by-id": format!("{vault}/secrets/Other") });
        stack.cluster["secrets"] = json!({ "db": { "namespace": "shop", "data": data } });
        assert_mentions(&story.plan_fails(&stack), &["The secret team-kv/other does not exist", "secrets[\"db\"]"]);

        write_secret(story, &vault, "other", "other-password-1");
        story.apply(&stack);
        assert_eq!(
            (value(story, "db", "newest").unwrap(), roles_on(story, "/team-kv/")),
            ("first-password-1".into(), 2)
        );
        write_secret(story, &vault, "db", "second-password-2");
        let plan = story.plan(&stack);
        assert_eq!((plan.changes().len(), plan.warnings()), (1, String::new()));
        story.apply_plan(plan);
        let values = || ["newest", "pinned", "by-id"].map(|key| value(story, "db", key).unwrap());
        assert_eq!(values(), ["second-password-2", "first-password-1", "other-password-1"]);
        assert!(!story.attributes(CLUSTER).to_string().contains("-password-"));
        import(story);
        story.assert_empty_plan();

        let mut retyped = stack.clone();
        retyped.cluster["secrets"]["db"]["type"] = "example.test/own".into();
        assert_mentions(&story.plan_fails(&retyped), &["The type of Secret shop/db cannot be changed"]);

        // Other changes go on.
        story.arm(
            "PATCH",
            &format!("{vault}/secrets/other"),
            &json!({ "properties": { "attributes": { "enabled": false } } }),
        );
        stack.cluster["tags"] = json!({ "team": "a" });
        let warnings = story.apply_only(story.plan(&stack));
        assert_mentions(&warnings, &["The secret team-kv/other is disabled", "could not be read again"]);
        assert_eq!(values()[2], "other-password-1");

        assert_mentions(&story.apply(&bare), &["will delete 1 Kubernetes object", "Secret shop/db"]);
        assert_eq!((value(story, "db", "newest"), roles_on(story, "/team-kv/")), (None, 0));
        assert_eq!(story.report().vm_ids(), built.vm_ids());
    });
}

#[test]
fn a_charts_roles_go_after_a_failed_apply_and_after_an_import() {
    story(|story| {
        let (mut stack, (_, vault)) = (Stack::new(1, 0), other_team(story));
        let [values, password] = [("values", "token: chart-value-1"), ("password", "chart-password-1\n")]
            .map(|(name, value)| write_secret(story, &vault, name, value).0);
        stack.cluster["helm_charts"] = json!({
            "web": { "chart": "web", "repo": "https://charts.example.test", "username": "bob", "password_secret_id": password },
            "api": { "chart": "oci://r.test/api", "values_secret_ids": [values] },
        });
        story.apply(&stack);
        assert_eq!(value(story, "rke2-azure-login-web", "password").unwrap(), "chart-password-1");
        assert_eq!(value(story, "rke2-azure-values-api", "values-0").unwrap(), "token: chart-value-1");
        let listed = json!([{ "name": "rke2-azure-values-api", "keys": ["values-0"] }]);
        assert_eq!(story.report().cluster().object("HelmChart", "api").unwrap()["spec"]["valuesSecrets"], listed);

        // Only Azure knows of this role, since the state keeps what it had.
        let mut failing = stack.clone();
        let unknown = format!("{}/{}", write_secret(story, &vault, "more", "more: value-2").0, "0".repeat(32));
        failing.cluster["helm_charts"]["api"]["values_secret_ids"] = json!([unknown]);
        assert_mentions(&story.apply_fails(&failing), &["cannot read a secret", "helm_charts[\"api\"]", &unknown]);
        assert_eq!(value(story, "rke2-azure-values-api", "values-0").unwrap(), "token: chart-value-1");
        assert_eq!(roles_on(story, "/team-kv/"), 3);
        story.apply(&stack);
        assert_eq!(roles_on(story, "/team-kv/"), 2);

        import(story);
        story.destroy();
        assert_eq!(roles_on(story, "/team-kv/"), 0);
    });
}

#[test]
fn only_the_first_registry_replaces_nodes() {
    story(|story| {
        let (mut stack, (group, _)) = (Stack::new(1, 1), other_team(story));
        let (one, two) =
            (container_registry(story, &group, "teamone", false), container_registry(story, &group, "teamtwo", true));
        let pulls = |host: &str| {
            let (report, image) = (story.report(), format!("pull {host}/shop/cart:1"));
            Vec::from_iter(report.vms.iter().map(|vm| story.exec(&vm.name, &image).is_ok()))
        };
        story.apply(&stack);
        assert_eq!(pulls("teamone.azurecr.test"), [false; 2]);
        stack.cluster["container_registry_ids"] = json!([format!("{one}x")]);
        assert_mentions(&story.plan_fails(&stack), &["The registry teamonex does not exist"]);

        stack.cluster["container_registry_ids"] = json!([one]);
        stack.cluster["registries"] = json!({ "quay.io": { "endpoints": ["https://teamtwo.azurecr.test"] } });
        let expected = ["will replace 1 server", "will replace 1 agent", "does not have teamtwo.azurecr.test"];
        assert_mentions(&story.apply(&stack), &expected);
        let built = story.report();
        assert!(built.vms.iter().all(|vm| vm.config["disable-default-registry-endpoint"] == true));
        assert_eq!([pulls("teamone.azurecr.test"), pulls("teamtwo.azurecr.test")], [[true; 2], [false; 2]]);

        stack.cluster["container_registry_ids"] = json!([two]);
        assert_eq!(story.plan(&stack).changes().len(), 1);
        story.apply(&stack);
        story.wait(15);
        assert_eq!([pulls("teamone.azurecr.test"), pulls("quay.io")], [[false; 2], [true; 2]]);
        assert_eq!(story.report().vm_ids(), built.vm_ids());
        story.destroy();
        assert_eq!(roles_on(story, "/registries/"), 0);
    });
}

#[test]
fn no_server_goes_before_its_audit_lines_and_they_outlive_the_cluster() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        story.apply(&stack);
        let (agent, account) =
            (story.report().agents()[0].vm_id.clone(), story.report().of_type("storageAccounts")[0]["id"].clone());
        let policy = format!("{}/managementPolicies/default", account.as_str().unwrap());
        let definition = json!({
            "filters": { "blobTypes": ["blockBlob"], "prefixMatch": ["other/"] },
            "actions": { "baseBlob": { "delete": { "daysAfterModificationGreaterThan": 5 } } },
        });
        let theirs = json!({ "name": "theirs", "enabled": true, "type": "Lifecycle", "definition": definition });
        story.arm("PUT", &policy, &json!({ "properties": { "policy": { "rules": [theirs] } } }));
        let days = || {
            let rules = story.arm("GET", &policy, &Value::Null)["properties"]["policy"]["rules"].take();
            let of = |rule: &Value| {
                rule["definition"]["actions"]["baseBlob"]["delete"]["daysAfterModificationGreaterThan"].as_f64()
            };
            Vec::from_iter(rules.as_array().unwrap().iter().filter_map(of))
        };
        stack.cluster["audit_log"] = json!({});
        assert_mentions(&story.apply(&stack), &["will replace 1 server", "audit_log"]);
        let built = story.report();
        assert_eq!((&built.agents()[0].vm_id, days()), (&agent, vec![5.0, 90.0]));
        assert!(!built.agents()[0].cloud_config().contains("audit"));

        stack.cluster["audit_log"]["retention_days"] = 30.into();
        assert_mentions(&story.apply(&stack), &["will delete its audit logs after 30 days"]);
        assert_eq!((story.report().vm_ids(), days()), (built.vm_ids(), vec![5.0, 30.0]));

        story.fault("fail-audit-uploads");
        story.fault("write-marker unsent");
        story.wait(3);
        let problems = || story.problems().join("\n");
        assert_mentions(&problems(), &["the audit log is incomplete on demo-server", "cannot be uploaded"]);
        stack.servers()["node_generation"] = 1.into();
        assert_mentions(&story.apply_fails(&stack), &["cannot upload its audit log"]);
        assert_eq!(story.report().cluster().voters.len(), 2);
        story.fault("clear");
        story.apply(&stack);
        story.fault("drop-audit-lines");
        story.wait(1);
        assert_mentions(&problems(), &["audit lines were dropped"]);
        story.fault("clear");

        let (before, store) = (story.report(), stack.store.clone());
        story.apply(&Stack { store, ..Stack::empty() });
        assert!(story.report().writes_since(&before).iter().any(|request| request.runs("flush")));
        story.report().resource("containers", "audit");
        assert_eq!((roles_on(story, "/containers/audit"), days()), (0, vec![5.0, 30.0]));
    });
}

#[test]
fn a_server_is_asked_again_for_its_last_audit_lines_if_azure_refuses_a_command() {
    for (write, verb) in [(1, "status"), (3, "flush")] {
        story(|story| {
            let mut stack = Stack::new(1, 0);
            stack.cluster["audit_log"] = json!({});
            story.apply(&stack);
            let before = story.report();
            story.fault(&format!("fail-write {write}"));
            assert!(!story.destroy().contains("audit lines"));
            let report = story.report();
            let tries = report.writes_since(&before).into_iter().filter(|request| request.runs(verb));
            assert_eq!(Vec::from_iter(tries.map(|request| request.status)), [400, 201]);
        });
    }
}

#[test]
fn roles_that_somebody_else_assigns_are_named_and_left_alone() {
    story(|story| {
        let (mut stack, (group, vault)) = (Stack::new(1, 0), other_team(story));
        let [servers, agents] = ["server", "agent"].map(|role| {
            let id = format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{role}");
            stack.cluster["identity"][format!("{role}_identity_id")] = id.clone().into();
            story.arm("PUT", &id, &json!({ "location": LOCATION }))["properties"]["principalId"]
                .as_str()
                .unwrap()
                .to_owned()
        });
        story.apply(&stack);
        stack.cluster["identity"]["create_role_assignments"] = false.into();
        story.apply(&stack);
        let (bare, built, registry) =
            (stack.clone(), story.report(), container_registry(story, &group, "teamone", false));

        let url = write_secret(story, &vault, "db", "their-password-1").0;
        stack.cluster["secrets"] = json!({ "db": { "namespace": "shop", "data": { "password": url } } });
        (stack.cluster["container_registry_ids"], stack.cluster["audit_log"]) = (json!([registry]), json!({}));
        let lacking = ["lack roles", "/secrets/db", "AcrPull to the identity agent", "/containers/audit"];
        assert_mentions(&story.plan(&stack).warnings(), &lacking);
        assert_mentions(&story.apply_fails(&stack), &lacking);
        assert_eq!(story.report().vm_ids(), built.vm_ids());

        let container = story.report().resource("containers", "audit")["id"].as_str().unwrap().to_owned();
        assign(story, "Storage Blob Data Contributor", &servers, &container);
        assign(story, "Key Vault Secrets User", &servers, &vault);
        [&servers, &agents].into_iter().for_each(|principal| assign(story, "AcrPull", principal, &registry));
        story.apply(&stack);
        assert_eq!(value(story, "db", "password").unwrap(), "their-password-1");
        story.apply(&bare);
        assert_eq!(["/team-kv", "/registries/", "/containers/audit"].map(|part| roles_on(story, part)), [1, 2, 1]);
    });
}
