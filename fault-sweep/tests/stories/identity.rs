//! Sign-in, workload identity and the API's name, added to running clusters and taken away again. The checker fails a
//! story in which a server rejects another's tokens.

use fault_sweep::landing_zone::{CALLER, LOCATION, assign, confine_caller, group_of};
use fault_sweep::{CLUSTER, NEXT_VERSION, POOL, Report, STORE, SUBNET_ID, Stack, Story, assert_mentions, story};
use serde_json::{Value, json};

const APP: &str = "6c4f0a9b-7d13-4a1b-8d2e-5b1c7e0a3f9c";
const ADMINS: [&str; 2] = ["0b1f6471-1bf0-4dda-aec3-000000000001", "0b1f6471-1bf0-4dda-aec3-000000000002"];
const RKE2: &str = "https://kubernetes.default.svc.cluster.local";
const OWN: &str = "https://oidc.example.test/demo";

fn dns(id: &str) -> String {
    format!("{id}?api-version=2024-06-01")
}

fn zone(story: &Story, name: &str) -> String {
    let id = format!("{}/providers/Microsoft.Network/privateDnsZones/{name}", group_of(SUBNET_ID));
    story.arm("PUT", &dns(&id), &json!({ "location": "global" }));
    id
}

/// The A records of a zone, as `name=address`.
fn records(story: &Story, zone: &str) -> Vec<String> {
    let listed = story.arm("GET", &dns(&format!("{zone}/A")), &Value::Null);
    let line =
        |it: &Value| format!("{}={}", it["name"], it["properties"]["aRecords"][0]["ipv4Address"]).replace('"', "");
    listed["value"].as_array().unwrap().iter().map(line).collect()
}

/// What every server accepts, and first what it signs with.
#[track_caller]
fn assert_issuers(story: &Story, expected: &[&str]) {
    story.report().servers().iter().for_each(|vm| assert_eq!(vm.more["api_server"]["issuers"], json!(expected)));
}

fn issuer_url(story: &Story) -> String {
    story.attributes(CLUSTER)["oidc_issuer_url"].as_str().unwrap().to_owned()
}

fn issuer_account(report: &Report) -> Option<String> {
    let ids = report.of_type("storageAccounts").into_iter().filter_map(|account| account["id"].as_str());
    ids.into_iter().find(|id| id.contains("/demooidc")).map(str::to_owned)
}

fn all_but_vms(report: &Report) -> Vec<String> {
    report.resource_ids().into_iter().filter(|id| !id.contains("/virtualmachines/")).collect()
}

fn servers_deleted(story: &Story, since: &Report) -> usize {
    story.report().writes_since(since).iter().filter(|it| it.deletes_from("demo-server")).count()
}

#[test]
fn all_three_are_added_edited_imported_and_removed_and_no_agent_is_replaced() {
    story(|story| {
        let (zone, plain) = (zone(story, "demo.internal"), Stack::new(3, 1));
        let empty = story.report();
        story.apply(&plain);
        let (bare, mut stack) = (story.report(), plain.clone());
        stack.cluster["entra_id"] = json!({ "client_id": APP, "admin_group_object_ids": [ADMINS[0]] });
        stack.cluster["workload_identity"] = json!({});
        stack.cluster["api_dns"] = json!({ "name": "api.demo.internal", "private_dns_zone_id": zone });
        let plan = story.plan(&stack);
        assert_eq!(plan.changes(), [format!("update {CLUSTER}")]);
        assert_eq!(plan.planned(CLUSTER)["host"], "https://api.demo.internal:6443");
        assert_mentions(&story.apply_plan(plan), &["will replace 3 servers", "will replace its servers twice"]);
        let (built, url) = (story.report(), issuer_url(story));
        assert_eq!((servers_deleted(story, &bare), records(story, &zone)), (6, vec!["api=10.0.0.4".to_owned()]));
        assert_issuers(story, &[&url, RKE2]);
        for api in built.servers().iter().map(|vm| &vm.more["api_server"]) {
            assert_eq!(api["anonymous"], false);
            assert_mentions(&api.to_string(), &["api.demo.internal", "/v2.0"]);
        }

        stack.cluster["entra_id"] = json!({ "client_id": APP.to_uppercase(), "admin_group_object_ids": [ADMINS[1]] });
        stack.cluster["api_dns"]["name"] = "API.demo.internal.".into();
        let plan = story.plan(&stack);
        assert_eq!(plan.planned(CLUSTER)["oidc_issuer_url"], url);
        assert_eq!(story.apply_plan(plan), "");
        let binding =
            story.report().cluster().object("ClusterRoleBinding", "rke2-azure-entra-admins").cloned().unwrap();
        assert_eq!(binding["subjects"][0]["name"], format!("entra:{}", ADMINS[1]));
        assert_eq!(story.report().vm_ids(), built.vm_ids());

        let ids = [STORE, CLUSTER, POOL].map(|address| (address, story.id(address)));
        story.use_state(Default::default());
        ids.iter().for_each(|(address, id)| story.import(address, id));
        story.assert_empty_plan();
        assert_eq!(issuer_url(story), url);

        let gone = ["will stop using the issuer", "rke2-azure-entra-admins", "kube-system/workload-identity-webhook"];
        assert_mentions(&story.apply(&plain), &gone);
        assert_eq!(servers_deleted(story, &built), 3);
        assert_issuers(story, &[RKE2, &url]);
        let (after, state) = (story.report(), story.attributes(CLUSTER));
        assert_eq!((&state["host"], &state["oidc_issuer_url"]), (&json!("https://10.0.0.4:6443"), &Value::Null));
        assert_eq!((all_but_vms(&after), &after.agents()[0].vm_id), (all_but_vms(&bare), &bare.agents()[0].vm_id));
        assert_eq!(after.cluster().objects.len(), bare.cluster().objects.len());

        story.apply(&stack);
        story.destroy();
        story.report().assert_nothing_left_since(&empty);
    });
}

#[test]
fn an_issuer_that_was_cut_off_at_any_stage_is_finished_or_taken_back() {
    let begin = |story: &Story| {
        let (plain, mut stack) = (Stack::new(1, 0), Stack::new(1, 0));
        stack.cluster["workload_identity"] = json!({});
        stack.cluster["api_dns"] =
            json!({ "name": "demo.internal", "private_dns_zone_id": zone(story, "demo.internal") });
        story.apply(&plain);
        (story.report(), plain, stack)
    };
    let mut stages = Vec::new();
    story(|story| {
        let (before, _, stack) = begin(story);
        story.apply(&stack);
        let report = story.report();
        let writes = report.writes_since(&before).into_iter().enumerate();
        let is_stage = |it: &fault_sweep::Request| {
            it.deletes_from("demo-server") || it.method == "PUT" && it.path().ends_with("/demo-server")
        };
        stages.extend(writes.filter(|(_, it)| is_stage(it)).map(|(index, _)| index + 1));
    });
    assert_eq!(stages.len(), 4, "a model and a deletion for each roll");
    for (write, goes_on) in stages.into_iter().flat_map(|write| [(write, true), (write, false)]) {
        story(|story| {
            let (before, plain, stack) = begin(story);
            story.fault(&format!("fail-write {write}"));
            story.apply_fails(&stack);
            if !goes_on {
                // The state knows nothing of the webhook, so only the plan after this one can announce its deletion.
                story.apply_only(story.plan(&plain));
            }
            story.apply(if goes_on { &stack } else { &plain });
            story.report().assert_ready(1, 0);
            if goes_on {
                assert_issuers(story, &[&issuer_url(story), RKE2]);
            } else {
                assert_eq!(all_but_vms(&story.report()), all_but_vms(&before), "after write {write}");
            }
        });
    }
}

#[test]
fn a_users_own_issuer_is_taken_over_and_stays_accepted() {
    story(|story| {
        let mut stack = Stack::new(1, 0);
        let flags = format!(
            "kube-apiserver-arg: [service-account-issuer={OWN}, oidc-issuer-url=https://dex.test, oidc-client-id=a]"
        );
        stack.servers()["rke2_config"] = flags.into();
        story.apply(&stack);
        stack.cluster["workload_identity"] = json!({ "issuer_url": format!("{OWN}/") });
        stack.cluster["entra_id"] = json!({ "client_id": APP });
        assert_mentions(
            &story.plan_fails(&stack),
            &["oidc-issuer-url, oidc-client-id beside it", "workload_identity.issuer_url"],
        );

        stack.servers()["rke2_config"] = Value::Null;
        let (before, warnings) = (story.report(), story.apply(&stack));
        assert_mentions(&warnings, &["Publish the issuer of the cluster demo", "publish-issuer /subscriptions/"]);
        assert_eq!((servers_deleted(story, &before), issuer_account(&story.report())), (1, None));
        assert_issuers(story, &[OWN, RKE2]);

        // The first of the two rolls is also an upgrade, and a move to another scale set.
        stack.servers()["admin_username"] = "ops".into();
        (stack.cluster["workload_identity"], stack.cluster["rke2_version"]) = (json!({}), NEXT_VERSION.into());
        assert_mentions(&story.apply(&stack), &[&format!("will stop using the issuer {OWN}"), "servers twice"]);
        assert_issuers(story, &[&issuer_url(story), RKE2, OWN]);
    });
}

#[test]
fn what_could_not_work_is_refused_at_plan() {
    story(|story| {
        let zone = zone(story, "demo.internal");
        let theirs = [
            ("A/taken", json!({ "aRecords": [{ "ipv4Address": "10.0.0.4" }] })),
            ("CNAME/alias", json!({ "cnameRecord": { "cname": "a.test" } })),
        ];
        for (record, mut properties) in theirs {
            properties["ttl"] = 60.into();
            story.arm("PUT", &dns(&format!("{zone}/{record}")), &json!({ "properties": properties }));
        }
        let named = |name: &str, zone: &str| json!({ "api_dns": { "name": name, "private_dns_zone_id": zone } });
        let entra = json!({ "client_id": APP });
        let flag = |flag: &str| json!({ "entra_id": entra, "control_plane": { "rke2_config": format!("kube-apiserver-arg: {flag}") } });
        let webhook = json!({ "workload-identity-webhook": { "chart": "oci://registry.test/a" } });
        for (edit, cause) in [
            (named("api.demo.other", &zone.replace(".internal", ".other")), "The private DNS zone does not exist"),
            (named("taken.demo.internal", &zone), "A/taken exists"),
            (named("alias.demo.internal", &zone), "CNAME/alias exists"),
            (named("api", &zone), "as in \"api.demo.internal\""),
            (named("apidemo.internal", &zone), "is not in the zone"),
            (named("https://api.demo.internal", &zone), "no scheme or port"),
            (flag("--authentication-config=/etc/mine.yaml"), "authentication-config beside it"),
            (flag("anonymous_auth=true"), "anonymous-auth beside it"),
            (json!({ "entra_id": entra, "rke2_version": "v1.33.0+rke2r1" }), "v1.33.1+rke2r1 or later"),
            (json!({ "entra_id": { "client_id": format!("api://{APP}") } }), "without api://"),
            (json!({ "entra_id": { "client_id": APP, "tenant_id": "contoso.test" } }), "not a domain"),
            (json!({ "workload_identity": { "issuer_url": "http://oidc.test" } }), "start with https://"),
            (
                json!({ "workload_identity": { "issuer_url": format!("{OWN}/.well-known/openid-configuration") } }),
                "leave out",
            ),
            (json!({ "workload_identity": {}, "helm_charts": webhook }), "Drop yours"),
        ] {
            let mut stack = Stack::new(1, 0);
            edit.as_object().unwrap().iter().for_each(|(name, value)| stack.cluster[name] = value.clone());
            assert_mentions(&story.plan_fails(&stack), &[cause]);
        }
    });
}

#[test]
fn a_refresh_sees_outside_edits_and_a_destroy_leaves_what_is_not_ours() {
    story(|story| {
        let (zone, mut stack) = (zone(story, "demo.internal"), Stack::new(1, 0));
        stack.cluster["workload_identity"] = json!({});
        stack.cluster["api_dns"] = json!({ "name": "k8s.api.demo.internal", "private_dns_zone_id": zone });
        story.apply(&stack);
        let (built, record) = (story.report(), dns(&format!("{zone}/A/k8s.api")));
        let account = issuer_account(&built).unwrap();
        let mut moved = json!({ "properties": story.arm("GET", &record, &Value::Null)["properties"] });
        moved["properties"]["aRecords"][0]["ipv4Address"] = "10.9.9.9".into();
        let site = format!("{account}/blobServices/default?api-version=2025-08-01");
        for (method, path, body) in [
            ("PUT", &record, moved.clone()),
            ("DELETE", &record, Value::Null),
            ("PATCH", &account, json!({ "properties": { "publicNetworkAccess": "Disabled" } })),
            ("PATCH", &account, json!({ "properties": { "networkAcls": { "defaultAction": "Deny" } } })),
            ("PUT", &site, json!({ "properties": { "staticWebsite": { "enabled": false } } })),
            ("DELETE", &format!("{account}/blobServices/default/containers/$web"), Value::Null),
        ] {
            story.arm(method, path, &body);
            assert_eq!(story.plan(&stack).changes(), [format!("update {CLUSTER}")], "after {method} {path}");
            story.apply(&stack);
        }
        assert_eq!(
            (records(story, &zone), story.report().vm_ids()),
            (vec!["k8s.api=10.0.0.4".to_owned()], built.vm_ids())
        );

        story.arm("DELETE", &record, &Value::Null);
        story.fault("deny-action Microsoft.Network/privateDnsZones/A/write");
        assert_mentions(&story.apply_fails(&stack), &["Give it the role Private DNS Zone Contributor"]);
        story.fault("clear");

        story.arm("DELETE", &account, &Value::Null);
        assert_mentions(&story.apply(&stack), &["will stop using the issuer"]);
        assert_eq!(story.report().servers()[0].more["api_server"]["issuers"][0], issuer_url(story));

        moved["properties"]["metadata"] = json!({});
        story.arm("PUT", &record, &moved);
        assert_mentions(&story.plan_fails(&stack), &["The DNS name is taken"]);
        story.destroy();
        assert_eq!(
            (records(story, &zone), issuer_account(&story.report())),
            (vec!["k8s.api=10.9.9.9".to_owned()], None)
        );
    });
}

#[test]
fn a_caller_of_least_privilege_is_told_the_one_role_that_others_must_assign() {
    story(|story| {
        let (group, zone, mut stack) = (group_of(SUBNET_ID), zone(story, "demo.internal"), Stack::new(1, 0));
        let identity = |name: &str| {
            let id = format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}");
            let made = story.arm("PUT", &id, &json!({ "location": LOCATION }));
            (id, made["properties"]["principalId"].as_str().unwrap().to_owned())
        };
        let (servers, agents) = (identity("servers"), identity("agents"));
        stack.store["public_network_access_enabled"] = false.into();
        stack.store["private_endpoint"] = json!({
            "subnet_id": SUBNET_ID,
            "vault_dns_zone_id": linked_zone(story, "privatelink.vaultcore.azure.test"),
            "blob_dns_zone_id": linked_zone(story, "privatelink.blob.core.azure.test"),
        });
        stack.cluster["identity"] = json!({ "server_identity_id": servers.0, "agent_identity_id": agents.0 });
        story.apply(&stack);
        confine_caller(story, group, group);
        stack.cluster["identity"]["create_role_assignments"] = false.into();
        stack.cluster["workload_identity"] = json!({});
        stack.cluster["entra_id"] = json!({ "client_id": APP });
        stack.cluster["api_dns"] = json!({ "name": "api.demo.internal", "private_dns_zone_id": zone });

        let (before, plan) = (story.report(), story.plan(&stack));
        let role = ["Storage Blob Data Contributor to the identity servers", "/containers/$web"];
        assert_mentions(&plan.warnings(), &role);
        assert_mentions(&story.apply_plan_fails(plan), &role);
        assert_eq!(story.report().vm_ids(), before.vm_ids());
        let container = format!("{}/blobServices/default/containers/$web", issuer_account(&story.report()).unwrap());
        assign(story, "Storage Blob Data Contributor", &servers.1, &container);

        story.apply(&stack);
        assert_issuers(story, &[&issuer_url(story), RKE2]);
        assign(story, "Role Based Access Control Administrator", CALLER, group);
        story.destroy();
        assert_eq!((records(story, &zone).len(), issuer_account(&story.report())), (0, None));
    });
}

fn linked_zone(story: &Story, name: &str) -> String {
    let (zone, network) = (zone(story, name), SUBNET_ID.split("/subnets/").next().unwrap());
    let link = json!({ "location": "global", "properties": { "virtualNetwork": { "id": network }, "registrationEnabled": false } });
    story.arm("PUT", &dns(&format!("{zone}/virtualNetworkLinks/nodes")), &link);
    zone
}

#[test]
fn keys_that_cannot_be_published_fail_an_update_and_cost_no_new_cluster() {
    story(|story| {
        let mut stack = Stack::new(1, 0);
        stack.cluster["workload_identity"] = json!({});
        story.fault("deny-action */runCommands/write@*/rke2-publish-*");
        let message = ["The keys of the cluster demo were not published", "Let the servers reach https://demooidc"];
        assert_mentions(&story.apply_only(story.plan(&stack)), &message);
        let built = story.report();
        assert_mentions(&story.apply_fails(&stack), &message);
        story.fault("clear");
        story.apply(&stack);
        assert_eq!(story.report().vm_ids(), built.vm_ids());
    });
}

#[test]
fn a_pod_keeps_its_identity_through_a_new_key_and_a_restore() {
    story(|story| {
        let id = format!("{}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/cart", group_of(SUBNET_ID));
        let client_id = story.arm("PUT", &id, &json!({ "location": LOCATION }))["properties"]["clientId"].take();
        let metadata = json!({ "name": "cart", "annotations": { "azure.workload.identity/client-id": client_id } });
        let account = json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata });
        let mut stack = Stack::new(1, 1);
        stack.cluster["workload_identity"] = json!({});
        stack.cluster["manifests"] = json!({ "cart": account.to_string() });
        story.apply(&stack);
        let (url, snapshot) = (issuer_url(story), story.snapshot());
        let subject = "system:serviceaccount:default:cart";
        let trust = json!({ "issuer": url, "subject": subject, "audiences": ["api://AzureADTokenExchange"] });
        story.arm("PUT", &format!("{id}/federatedIdentityCredentials/demo"), &json!({ "properties": trust }));
        let restore = json!({ "name": snapshot, "generation": 1 });
        for (name, value) in [("rotation", json!({ "authorities": 1 })), ("etcd_snapshot_restore", restore)] {
            stack.cluster[name] = value;
            story.apply(&stack);
            let signed_in = story.exec(&story.report().agents()[0].name, "pod default/cart");
            assert_eq!(signed_in.map(|it| it["issuer"].clone()), Ok(json!(url)), "after {name}");
        }
    });
}

#[test]
fn a_rotation_publishes_the_keys_though_its_first_look_at_the_servers_has_failed() {
    let rotate = |refused: Option<usize>| {
        let mut first_look = None;
        story(|story| {
            let mut stack = Stack::new(1, 0);
            stack.cluster["workload_identity"] = json!({});
            story.apply(&stack);
            stack.cluster["rotation"] = json!({ "authorities": 1 });
            let before = story.report();
            refused.inspect(|write| story.fault(&format!("fail-write {write}")));
            assert!(!story.apply(&stack).contains("not published"));
            let report = story.report();
            let earlier = (1..).zip(report.writes_since(&before)).take_while(|(_, it)| !it.runs("rotate"));
            first_look = earlier.filter(|(_, it)| it.runs("status")).last().map(|(write, _)| write);
        });
        first_look.unwrap()
    };
    rotate(Some(rotate(None)));
}
