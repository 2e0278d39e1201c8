//! `examples/government`, under every limit that `docs/guides/landing-zone.md` names.

use acceptance_tests::{NEXT_VERSION, Nodes, Report, Scenario, Workspace, assert_mentions};
use serde_json::{Value, json};

use super::{LOCATION, assign, confine_caller, group_of, network, subscription};

const CLUSTER: &str = "rke2_cluster.mission";
const MIRROR: &str = "mirror.sandbox.test";
const LIMITS: [&str; 7] = [
    "deny-public-ips",
    "deny-role-assignments",
    "stamp-tags CostCenter=4711",
    "require-purge-protection",
    "no-internet",
    "deny-vault",
    "deny-storage",
];

/// Builds what other teams own, and gives it to the example.
fn prepare(tf: &Workspace) {
    let subnet =
        network(tf, "shared", LOCATION, json!({ "addressPrefix": "10.8.0.0/24", "defaultOutboundAccess": false }));
    let (shared, own) = (group_of(&subnet), format!("{}/resourceGroups/mission", subscription(tf)));
    let make = |id: String, location: &str, properties: Value| {
        tf.arm("PUT", &id, &json!({ "location": location, "properties": properties }));
        id
    };
    make(own.clone(), LOCATION, json!({}));
    for role in ["server", "agent"] {
        let id = format!("{own}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/mission-{role}s");
        tf.var(&format!("{role}_identity_id"), make(id, LOCATION, json!({})));
    }
    // The registry's password is in a vault of the shared group, which nodes too reach by a private endpoint.
    let sku = json!({ "family": "A", "name": "standard" });
    let settings = json!({ "tenantId": tf.env("ARM_TENANT_ID"), "sku": sku, "enableRbacAuthorization": true });
    let vault = make(format!("{shared}/providers/Microsoft.KeyVault/vaults/shared"), LOCATION, settings);
    let password = format!("{vault}/secrets/registry");
    tf.arm("PUT", &password, &json!({ "properties": { "value": "correct-horse-battery" } }));

    let spoke = json!({ "virtualNetwork": { "id": subnet.split("/subnets/").next() } });
    for (service, name) in [("vault", "privatelink.vaultcore.azure.test"), ("blob", "privatelink.blob.core.azure.test")]
    {
        let zone = format!("{shared}/providers/Microsoft.Network/privateDnsZones/{name}");
        for (id, properties) in
            [(zone.clone(), json!({})), (format!("{zone}/virtualNetworkLinks/spoke"), spoke.clone())]
        {
            make(format!("{id}?api-version=2024-06-01"), "global", properties);
        }
        tf.var(&format!("{service}_dns_zone_id"), zone);
    }
    let link = json!({ "name": "vault", "properties": { "privateLinkServiceId": vault, "groupIds": ["vault"] } });
    let endpoint = json!({ "subnet": { "id": subnet }, "privateLinkServiceConnections": [link] });
    let endpoint = make(format!("{shared}/providers/Microsoft.Network/privateEndpoints/shared"), LOCATION, endpoint);
    let zone = format!("{shared}/providers/Microsoft.Network/privateDnsZones/privatelink.vaultcore.azure.test");
    let records = json!({ "privateDnsZoneConfigs": [{ "name": "vault", "properties": { "privateDnsZoneId": zone } }] });
    tf.arm("PUT", &format!("{endpoint}/privateDnsZoneGroups/default"), &json!({ "properties": records }));

    tf.var("resource_group_name", "mission");
    tf.var("subnet_id", subnet.as_str());
    tf.var("proxy_url", "http://proxy.sandbox.test:3128");
    tf.var("no_proxy", json!([MIRROR, "shared.vault.azure.test"]));
    tf.var("trusted_ca_pem", std::fs::read_to_string(tf.env("SSL_CERT_FILE")).unwrap());
    tf.var("artifact_url", format!("https://{MIRROR}/rke2"));
    tf.var("registry", json!({ "host": MIRROR, "username": "nodes", "password_secret_id": password }));
    confine_caller(tf, &own, shared);
    LIMITS.into_iter().for_each(|limit| tf.fault(limit));
}

/// The lines of an error that ask for a role: its name, the identity's name and object id, and the scope.
fn requests(error: &str) -> Vec<[&str; 4]> {
    fn parse(line: &str) -> Option<[&str; 4]> {
        let (role, rest) = line.trim().split_once(" to the identity ")?;
        let (identity, rest) = rest.split_once(" (object id ")?;
        let (principal, scope) = rest.split_once(") on ")?;
        Some([role, identity, principal, scope])
    }
    error.lines().filter_map(parse).collect()
}

fn assert_fenced_in(report: &Report) {
    assert_eq!(report.of_type("publicIPAddresses"), [&Value::Null; 0]);
    let ours: Vec<_> = report.resources.iter().filter(|it| it["tags"]["rke2-azure-part-of"].is_string()).collect();
    assert!(ours.len() >= 9, "{:#?}", report.resource_ids());
    for resource in ours {
        let tags = &resource["tags"];
        assert!(tags["CostCenter"] == "4711" && tags["program"] == "mission", "{}: {tags}", resource["id"]);
    }
    for vm in &report.vms {
        assert_eq!((&vm.config["profile"], &vm.config["selinux"]), (&json!("cis"), &json!(true)));
    }
    assert_eq!(report.servers()[0].config["system-default-registry"], MIRROR);
    for request in report.requests.iter().filter(|request| request.caller == "client") {
        assert!(request.url.contains("//management.") || request.url.contains("//login."), "{}", request.url);
        assert!(request.status != 403 || request.method == "GET", "{} {} was denied", request.method, request.url);
    }
}

fn builds_upgrades_and_destroys(tf: &Workspace, servers: usize, agents: usize) {
    tf.example("government");
    prepare(tf);
    tf.var("server_count", servers);
    tf.var("agent_count", agents);
    let before = tf.report();

    let first = tf.apply_command().run().failure();
    assert!(!first.warnings().contains("skipped"), "{first}");
    let errors = first.errors();
    let wanted = requests(&errors);
    let of_agents = wanted.iter().filter(|[_, identity, ..]| *identity == "mission-agents");
    let mut of_agents: Vec<_> = of_agents.map(|[role, .., scope]| (*role, scope.split("/secrets/").nth(1))).collect();
    of_agents.sort();
    assert!(
        matches!(of_agents[..], [(USER, Some(token)), (USER, Some("registry"))] if token.starts_with("agent-token-")),
        "{errors}"
    );
    assert_eq!((wanted.len(), tf.report().vms.len()), (11, 0), "{errors}");
    wanted.iter().for_each(|[role, _, principal, scope]| assign(tf, role, principal, scope));

    tf.apply();
    let built = tf.report();
    built.assert_ready(servers, agents);
    assert_fenced_in(&built);
    assert_mentions(tf.attributes(CLUSTER)["host"].as_str().unwrap(), &["https://10.8.0."]);
    assert!(!tf.read("terraform.tfstate").contains("correct-horse"));

    tf.var("rke2_version", NEXT_VERSION);
    tf.apply();
    let upgraded = tf.report();
    upgraded.assert_ready(servers, agents);
    assert!(upgraded.vms.iter().all(|vm| vm.rke2_version.as_deref() == Some(NEXT_VERSION)));

    tf.destroy();
    let after = tf.report();
    let is_left = |id: &&String| !before.resource_ids().contains(*id) && !id.contains("/roleassignments/");
    assert_eq!(after.resource_ids().iter().find(is_left), None);
    assert_eq!(after.deleted_vaults.len(), 1, "purge protection keeps the vault");
    assert!(after.writes_since(&before).iter().all(|write| write.status != 403));

    tf.apply_command().args(&["-target=rke2_statestore.mission"]).run().success();
    assert_eq!(tf.report().deleted_vaults.len(), 0, "the vault should be recovered");
}

const USER: &str = "Key Vault Secrets User";

#[test]
fn the_government_example_lives_within_its_landing_zone() {
    Scenario::new().run(|tf| builds_upgrades_and_destroys(tf, 3, 2));
}

#[test]
fn the_government_example_runs_on_real_nodes() {
    Scenario::new().nodes(Nodes::Real).run(|tf| builds_upgrades_and_destroys(tf, 1, 1));
}
