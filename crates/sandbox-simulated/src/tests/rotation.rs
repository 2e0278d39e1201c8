//! Rotating credentials in the order that works, and in those that fail on RKE2.

use sandbox_azure::json::{items, text};
use sandbox_azure::machine::Vm;
use sandbox_azure::{Options, SavedWorld};
use sandbox_nodes::encoding::{gunzip, sha256};
use serde_json::{Value, json};

use super::infrastructure::{group, scale_set, token};
use super::rig::{Rig, assert_mentions};

const OLD_WORLD: &[u8] = include_bytes!("../../../../acceptance-tests/fixtures/0.1.0/world.json.gz");
const NEW_PASSWORDS: [(&str, &str); 2] = [("server", "second-server-password"), ("node", "second-agent-password")];

fn pem(body: &str) -> String {
    format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n")
}

/// The request of a step that leads to the secrets of [`Rig::store_next`].
fn step(step: &str, id: &str, cas: bool) -> Value {
    let authorities = if cas { "authorities-1" } else { "authorities" };
    let secrets = json!({ "server_token": "server-token-1", "authorities": authorities });
    json!({ "step": step, "id": id, "cas": cas, "secrets": secrets })
}

impl Rig {
    async fn store_next(&self, cas: bool) {
        let authorities = json!({ "format": 1, "server-ca.crt": pem("BBBB"), "client-ca.crt": pem("CCCC") });
        self.set_secret("authorities-1", &authorities.to_string()).await;
        for (name, (user, password)) in ["server-token-1", "agent-token"].into_iter().zip(NEW_PASSWORDS) {
            let renewed = format!("K10{}::{user}:{password}", sha256(pem("BBBB")));
            self.set_secret(name, &if cas { renewed } else { token(user, password) }).await;
        }
    }

    async fn steps(&self, name: &str, vms: &[Vm], cas: bool) {
        for vm in vms {
            self.ok(vm, "rotate", step(name, "one", cas)).await;
        }
    }

    pub async fn rotate_tokens(&self) {
        let servers = self.vms("server");
        self.store_next(false).await;
        for (name, vms) in
            [("hold", &servers[..]), ("commit", &servers[..1]), ("adopt", &servers), ("release", &servers)]
        {
            self.steps(name, vms, false).await;
        }
        self.steps("adopt", &self.vms("agent"), false).await;
    }

    async fn rotate_keys(&self) {
        let servers = self.vms("server");
        for name in ["add_key", "use_key", "drop_keys"] {
            self.steps(name, &servers[..1], false).await;
            self.steps("load_keys", &servers, false).await;
        }
    }

    async fn described(&self) -> Value {
        self.sandbox.report().await.clusters.remove(0)
    }

    /// The kinds of credential of which the cluster still accepts one from before.
    async fn kept_since(&self, before: &Value) -> Vec<String> {
        let now = self.described().await["credentials"].take();
        let is_kept = |(kind, old): &(&String, &Value)| items(old).iter().any(|it| items(&now[kind]).contains(it));
        before["credentials"].as_object().unwrap().iter().filter(is_kept).map(|(kind, _)| kind.clone()).collect()
    }

    async fn reboot(&self, vm: &Vm) -> Value {
        self.sandbox.arm("POST", &format!("{}/restart", vm.id), None).await.unwrap();
        let node = self.node(vm).await.node;
        json!({ "ready": node.ready, "log": node.more["log"] })
    }

    async fn mark_converged(&self) {
        self.arm("PATCH", &scale_set("server"), json!({ "tags": { "rke2-azure-converged": "yes" } })).await;
    }
}

#[tokio::test(start_paused = true)]
async fn tokens_and_keys_change_without_an_outage_and_survive_reboots() {
    let rig = Rig::cluster(3, 1).await;
    let before = rig.described().await;
    assert_mentions(&before["opened_by"], "demo-vault/server-token\"");
    rig.rotate_tokens().await;
    rig.rotate_keys().await;
    rig.mark_converged().await;

    let after = rig.described().await;
    assert_eq!([&after["api_outages"], &after["secret_outages"]], [0, 0]);
    let names = ["agent-token", "authorities", "kubeconfig", "server-token-1"].map(|it| format!("demo-vault/{it}"));
    assert_eq!(after["opened_by"], json!(names));
    let kept = ["client_ca", "etcd_peer_ca", "etcd_server_ca", "request_header_ca", "server_ca", "service_keys"];
    assert_eq!(rig.kept_since(&before).await, kept);
    assert!(rig.sandbox.report().await.vms.iter().all(|vm| vm.node.more["pods_lost"] == 0));
    for vm in rig.sandbox.azure().vms() {
        assert_eq!(rig.reboot(&vm).await["ready"], true);
        assert_eq!(rig.reboot(&vm).await["ready"], true);
    }
    assert_eq!(rig.violations().await, [""; 0]);

    // This model still names the first server token.
    rig.launch(&rig.model("server"), 4).await;
    assert_mentions(&rig.node(&rig.vms("server")[3]).await.node.more["boot"], "401 Unauthorized");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_not_adopted_the_token_dies_at_its_next_start() {
    let rig = Rig::cluster(3, 0).await;
    let servers = rig.vms("server");
    rig.store_next(false).await;
    rig.steps("commit", &servers[..1], false).await;
    let unheld = async |server| rig.change(server, "snapshot", json!({ "reason": "manual" })).await;
    assert_mentions(&unheld(&servers[0]).await, "401");
    assert_eq!(unheld(&servers[1]).await["result"], "ok");
    assert_mentions(
        &json!(rig.sandbox.report().await.violations),
        "it names server-token, but server-token-1 opens it",
    );

    assert_mentions(&rig.reboot(&servers[2]).await, "encrypted with different token");
    rig.steps("adopt", &servers[2..], false).await;
    assert!(rig.node(&servers[2]).await.node.ready);
    rig.mark_converged().await;
    assert_eq!(rig.violations().await, ["unopenable snapshot", "old credentials", "old credentials"]);
}

#[tokio::test(start_paused = true)]
async fn an_agent_token_that_etcd_never_got_is_fatal_at_the_second_start() {
    let rig = Rig::cluster(1, 0).await;
    let server = &rig.vms("server")[0];
    rig.set_secret("agent-token", &token("node", "another-agent-password")).await;
    let secrets = json!({ "server_token": "server-token", "authorities": "authorities" });
    rig.ok(server, "rotate", json!({ "step": "adopt", "id": "one", "secrets": secrets })).await;
    assert_mentions(&rig.reboot(server).await, "cred/passwd newer than datastore");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_not_every_server_has_loaded_costs_secrets() {
    let rig = Rig::cluster(3, 0).await;
    let servers = rig.vms("server");
    for name in ["add_key", "use_key", "load_keys"] {
        rig.steps(name, &servers[..1], false).await;
    }
    assert_eq!((rig.described().await["secret_outages"].take(), rig.violations().await), (json!(1), vec![]));
    rig.steps("drop_keys", &servers[..1], false).await;
    rig.steps("load_keys", &servers, false).await;
    assert_eq!(rig.violations().await, ["unreadable Secrets"]);
}

#[tokio::test(start_paused = true)]
async fn new_authorities_cut_off_every_node_until_it_has_them() {
    let rig = Rig::cluster(3, 1).await;
    let (before, servers, agents) = (rig.described().await, rig.vms("server"), rig.vms("agent"));
    rig.store_next(true).await;
    assert_eq!(rig.ok(&servers[0], "rotate", step("commit", "one", true)).await["service_key"]["kty"], "RSA");
    let alone = rig.change(&servers[0], "rotate", step("adopt", "one", true)).await;
    assert_mentions(&alone["message"], "certificates are of another CA");
    rig.steps("adopt", &servers[1..], true).await;
    rig.steps("revoke", &servers[..1], true).await;
    assert_eq!(rig.kept_since(&before).await, ["encryption_keys"]);
    let agent = rig.node(&agents[0]).await.node;
    assert_eq!((agent.ready, &agent.more["old_credentials"]), (false, &json!(["token", "pods", "certificates"])));

    rig.steps("adopt", &agents, true).await;
    assert_eq!(rig.node(&servers[0]).await.node.more["old_credentials"], json!(["pods"]));
    for server in &servers {
        rig.ok(server, "rotate", step("adopt", "two", true)).await;
    }
    assert!(!rig.described().await["opened_by"].to_string().contains("kubeconfig"));
    rig.steps("release", &servers, true).await;
    assert_mentions(&rig.described().await["opened_by"], "kubeconfig");
    rig.mark_converged().await;
    rig.wait_ready("agent").await;
    assert_eq!((rig.node(&agents[0]).await.node.more["pods_lost"].clone(), rig.violations().await), (json!(1), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_restore_brings_revoked_credentials_back_behind_closed_ports_or_not() {
    for (closed, violations) in [(&[6443][..], &["revoked credentials"][..]), (&[6443, 9345], &[])] {
        let rig = Rig::cluster(1, 0).await;
        let (server, name) = (&rig.vms("server")[0], rig.snapshot().await);
        rig.rotate_tokens().await;
        assert_eq!(rig.ok(server, "fetch", json!({ "name": name })).await["server_token"], "server-token");
        let wrong = rig.change(server, "fetch", json!({ "name": name, "token": "server-token-1" })).await;
        assert_mentions(&wrong["message"], "does not open");

        let rule = json!({ "name": "closed", "properties": {
            "priority": 100, "access": "Deny", "direction": "Inbound", "protocol": "Tcp", "sourceAddressPrefix": "*",
            "sourcePortRange": "*", "destinationAddressPrefix": "*",
            "destinationPortRanges": Vec::from_iter(closed.iter().map(u16::to_string)),
        } });
        let security_group = format!("{}/providers/Microsoft.Network/networkSecurityGroups/demo", group());
        let body = |rules: Value| json!({ "location": server.location, "properties": { "securityRules": rules } });
        rig.arm("PUT", &security_group, body(json!([rule]))).await;
        rig.ok(server, "restore", json!({ "id": "restore", "name": name, "token": "server-token" })).await;
        assert_eq!(rig.wait(server, "job").await["job"]["state"], "done");
        assert_mentions(&rig.described().await["opened_by"], "server-token\"");
        assert_mentions(&rig.change(server, "snapshot", json!({ "reason": "manual" })).await, "rotated");
        for name in ["commit", "adopt"] {
            rig.ok(server, "rotate", step(name, "two", false)).await;
        }
        rig.arm("PUT", &security_group, body(json!([]))).await;
        assert_eq!(rig.described().await["open_to_outsiders"], true);
        let mut found = rig.violations().await;
        found.dedup();
        assert_eq!(found, violations);
    }
}

#[tokio::test(start_paused = true)]
async fn the_cluster_of_an_earlier_release_opens_and_rotates() {
    let mut saved: Value = serde_json::from_slice(&gunzip(OLD_WORLD).unwrap()).unwrap();
    let world: SavedWorld = serde_json::from_str(&saved["azure"].to_string()).unwrap();
    let rig = Rig::around(world.start(Options::new(crate::nodes()), Some(saved["nodes"].take()), Vec::new()).unwrap());
    let (before, server) = (rig.described().await, &rig.vms("server")[0]);
    let names = ["agent-token", "authorities", "server-token"].map(|name| format!("{name}-97f5df01def0"));
    assert_eq!(before["opened_by"], json!(names.clone().map(|name| format!("old-cfe9f99b/{name}"))));

    for (name, (_, password)) in [&names[2], &names[0]].into_iter().zip(NEW_PASSWORDS) {
        let id = format!("{}/providers/Microsoft.KeyVault/vaults/old-cfe9f99b/secrets/{name}", group());
        let old = rig.sandbox.azure().secret_versions(&id).remove(0);
        let value = format!("{}:{password}", text(&old["value"]).rsplit_once(':').unwrap().0);
        rig.arm("PUT", &id, json!({ "properties": { "value": value } })).await;
    }
    let secrets = json!({ "server_token": names[2], "authorities": names[1] });
    for (vm, name) in [(server, "commit"), (server, "adopt"), (&rig.vms("general")[0], "adopt")] {
        rig.ok(vm, "rotate", json!({ "step": name, "id": "one", "secrets": secrets })).await;
    }
    rig.rotate_keys().await;
    assert_eq!(rig.kept_since(&before).await.len(), 6);
    assert_eq!(rig.reboot(server).await["ready"], true);
    assert!(rig.sandbox.report().await.vms.iter().all(|vm| vm.node.more["old_credentials"] == json!([])));
}
