use std::process::Command;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::ctl::{check, with_members};
use super::snapshots::{LOCAL, blob, tick};
use super::vm::{NAME, SERVER_PASSWORD, Vm, now, sha256, token};

const TOKEN: &str = "/etc/rancher/rke2/token";
const SERVER: &str = "/var/lib/rancher/rke2/server";

fn rotate(vm: &Vm, step: &str, cas: bool) -> Value {
    let secrets = json!({ "server_token": "server-1", "authorities": "cas-1" });
    vm.ctl("rotate", json!({ "step": step, "id": "a", "secrets": secrets, "cas": cas }))
}

/// A booted server, and the next generation in its vault.
fn server() -> Vm {
    let vm = Vm::new(json!({})).booted();
    let files = ["server-ca.crt", "server-ca.key", "client-ca.crt", "client-ca.key"];
    let mut cas = Value::from_iter(files.map(|file| (file, file)));
    cas["format"] = 1.into();
    let mut world = vm.world();
    world.secrets.insert("server-1".into(), format!("K10{}::server:new-server", sha256(b"the CA")));
    world.secrets.insert("agent".into(), token("node", "new-agent"));
    world.secrets.insert("cas-1".into(), cas.to_string());
    world.supervisor_password = SERVER_PASSWORD.into();
    drop(world);
    vm.write(&format!("{SERVER}/tls/server-ca.crt"), "the CA");
    vm
}

#[test]
fn a_commit_that_is_repeated_after_any_cut_names_the_token_that_sealed_etcd() {
    let vm = server();
    vm.exit_with(7, "/cert/cacerts");
    check(&rotate(&vm, "commit", true), "failed", "/cert/cacerts");
    assert!(vm.read(TOKEN).ends_with(":new-server"));

    vm.write("/statuses", "");
    let answer = rotate(&vm, "commit", true);
    assert_eq!(rotate(&vm, "commit", true), answer);
    let passwd = format!("new-agent,node,node,rke2:agent\n{SERVER_PASSWORD},server,server,rke2:server\n");
    assert_eq!(vm.read(&format!("{SERVER}/cred/passwd")), passwd);
    assert!(!vm.read("/calls").contains("new-server") && !vm.read("/calls").contains(SERVER_PASSWORD));

    let puts = vm.world().supervisor_puts.clone();
    assert_eq!(Vec::from_iter(puts.iter().map(|(path, _)| path)), ["token", "token", "cert/cacerts"]);
    assert_eq!((&puts[1].1, puts[2].1.as_object().unwrap().len()), (&json!({ "newToken": "new-server" }), 11));
    let openssl = |name: &str, arguments: &[&str]| {
        vm.write("/pem", BASE64_STANDARD.decode(puts[2].1[name]["Content"].as_str().unwrap()).unwrap());
        Command::new("openssl").args(arguments).arg("-in").arg(vm.path("/pem")).output().unwrap().stdout
    };
    let key_id = hex::decode(sha256(&openssl("ServiceKey", &["pkey", "-pubout", "-outform", "DER"]))).unwrap();
    assert_eq!(answer["service_key"]["kid"], BASE64_URL_SAFE_NO_PAD.encode(key_id));
    let peer_ca = String::from_utf8(openssl("ETCDPeerCA", &["x509", "-noout", "-text"])).unwrap();
    assert!(peer_ca.contains("CA:TRUE") && peer_ca.contains("Subject Key Identifier"), "{peer_ca}");
}

#[test]
fn no_snapshot_is_stored_under_the_wrong_name_even_by_the_first_releases_uploader() {
    let vm = server();
    let schedule = |time: u64| vm.write(&format!("{LOCAL}/etcd-snapshot-{NAME}-{time}"), "data");
    check(&rotate(&vm, "hold", false), "ok", "");
    schedule(now() - 60);
    assert!(tick(&vm) && vm.world().blobs.is_empty());
    check(&vm.ctl("snapshot", json!({ "reason": "manual" })), "failed", "a rotation is under way");

    vm.write("/var/lib/rke2-azure/snapshots.py", "def upload_scheduled(): raise SystemExit('of 0.1.0')\n");
    // That release knows of no replica.
    let steps = "/var/lib/rke2-azure/steps.py";
    vm.write(steps, vm.read(steps).replace("snapshots.has_replica()", "False"));
    with_members(&vm, 1);
    vm.write("/active/rke2-server.service", "");
    vm.world().supervisor_password = "new-server".into();
    check(&rotate(&vm, "adopt", false), "ok", "");
    vm.assert_calls(&["systemctl stop rke2-server", "systemctl start --no-block rke2-server"]);
    vm.assert_no_call("killall");
    check(&rotate(&vm, "release", false), "ok", "");
    // As Azure may deliver it late.
    check(&rotate(&vm, "hold", false), "ok", "");
    assert!(tick(&vm) && vm.world().blobs.is_empty());

    schedule(now() + 5);
    assert!(tick(&vm));
    let stored = vm.world().blobs.pop_first().unwrap().1.metadata;
    assert_eq!([&stored["server_token"], &stored["authorities"]], ["server-1", "cas-1"]);
}

#[test]
fn a_snapshot_is_fetched_with_the_token_that_opens_it() {
    let (vm, name) = (server(), "3f9c/20200101T000000Z-a");
    let sealed = format!("..../bootstrap/{}....", &sha256(b"new-server")[..12]);
    vm.world().blobs.insert(name.into(), blob(sealed.as_bytes(), "manual"));
    assert_eq!(vm.ctl("fetch", json!({ "name": name }))["server_token"], "server-token-3f9c");
    check(&vm.ctl("fetch", json!({ "name": name, "token": "server" })), "failed", "does not open it");

    vm.write(&format!("{SERVER}/cred/passwd"), "the snapshot's");
    check(&vm.ctl("restore", json!({ "id": "r", "name": name, "token": "server-1" })), "ok", "");
    assert!(vm.read(TOKEN).ends_with(":new-server") && !vm.path(&format!("{SERVER}/cred/passwd")).exists());
    check(&vm.ctl("snapshot", json!({ "reason": "manual" })), "failed", "a rotation is under way");
}

#[test]
fn an_agent_restarts_only_if_it_is_cut_off_and_also_after_a_cut() {
    let vm = Vm::agent(json!({})).booted();
    let adopt = |token: String| {
        vm.write("/calls", "");
        vm.world().secrets.insert("agent".into(), token.clone());
        let answer = rotate(&vm, "adopt", false);
        assert_eq!(vm.read(TOKEN), token);
        answer
    };
    check(&adopt(token("node", "second")), "ok", "");
    vm.assert_no_call("systemctl");

    let of_new_ca = format!("K10{}::node:third", "cd".repeat(32));
    vm.exit_with(1, "systemctl start");
    check(&adopt(of_new_ca.clone()), "failed", "systemctl");
    vm.write("/statuses", "");
    check(&adopt(of_new_ca.clone()), "ok", "");
    vm.assert_calls(&["rke2-killall.sh", "systemctl start --no-block rke2-agent"]);
    check(&adopt(of_new_ca), "ok", "");
    vm.assert_no_call("systemctl");
    check(&rotate(&vm, "commit", false), "refused", "no step commit");
}
