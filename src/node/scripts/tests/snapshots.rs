use std::{env, fs};

use serde_json::{Value, json};

use super::ctl::{check, waiting_server};
use super::vm::{NAME, SERVER_PASSWORD, Vm, node, now, sha256};
use super::world::Blob;

pub const LOCAL: &str = "/var/lib/rancher/rke2/server/db/snapshots";
const OLD: [&str; 4] =
    ["3f9c/20200101T000000Z-a", "3f9c/20200102T000000Z-b", "3f9c/20200103T000000Z-a", "3f9c/20200104T000000Z-b"];
const NOT_OURS: [&str; 3] = ["0000/20100101T000000Z-a", "3f9c/0-notes.txt", "3f9c0/20100101T000000Z-a"];

pub fn blob(bytes: &[u8], reason: &str) -> Blob {
    let checksum = sha256(bytes);
    let metadata = [("format", "1"), ("sha256", &checksum), ("rke2_version", "v1.35.7+rke2r1"), ("reason", reason)];
    Blob { metadata: metadata.map(|(key, value)| (key.into(), value.into())).into(), bytes: bytes.into() }
}

pub fn tick(vm: &Vm) -> bool {
    vm.bash(&["/var/lib/rke2-azure/step.sh", "tend"], &[]).status.success()
}

fn upload_error(vm: &Vm) -> Value {
    vm.world().nodes[NAME]["metadata"]["annotations"]["rke2-azure/snapshot-error"].clone()
}

#[test]
fn a_snapshot_is_stored_and_only_our_oldest_are_pruned() {
    for (retention, reason, kept) in [(3, "roll", &OLD[2..]), (1, "roll", &[]), (0, "roll", &[]), (1, "restore", &OLD)]
    {
        let vm = Vm::new(json!({ "snapshots": { "retention": retention } })).booted();
        vm.world().blobs.extend(OLD.iter().chain(&NOT_OURS).map(|name| (name.to_string(), Blob::default())));
        let answer = vm.ctl("snapshot", json!({ "reason": reason }));
        check(&answer, "ok", "");

        let stored = vm.world().blobs.remove(answer["name"].as_str().unwrap()).unwrap();
        let mut expected = blob(b"etcd's data\n", reason);
        expected.metadata.extend([("server_token".into(), "server".into()), ("authorities".into(), "cas".into())]);
        assert_eq!((stored.bytes, stored.metadata), (expected.bytes, expected.metadata));
        let mut others = [kept, &NOT_OURS].concat();
        others.sort_unstable();
        assert_eq!(Vec::from_iter(vm.world().blobs.keys()), others);
        assert_eq!(fs::read_dir(vm.path(LOCAL)).unwrap().count(), 0);
    }
}

#[test]
fn the_tries_of_one_change_keep_two_snapshots_and_count_once() {
    // The change of each of OLD, and those of them that stay.
    for (changes, retention, reason, kept) in [
        (["", "this", "this", "this"], 2, "roll", &[0, 1][..]),
        (["", "this", "this", "this"], 1, "roll", &[1]),
        (["", "this", "this", "this"], 1, "restore", &[0, 1]),
        (["", "", "other", "other"], 3, "roll", &[1, 2, 3]),
        (["other", "", "other", ""], 3, "roll", &[0, 2, 3]),
        (["other", "other", "", ""], 3, "roll", &[2, 3]),
        (["this", "", "", ""], 2, "roll", &[0, 3]),
    ] {
        let vm = Vm::new(json!({ "snapshots": { "retention": retention } })).booted();
        for (name, change) in OLD.iter().zip(changes) {
            let mut blob = blob(b"", reason);
            blob.metadata.extend((!change.is_empty()).then(|| ("change".into(), change.into())));
            vm.world().blobs.insert(name.to_string(), blob);
        }
        let answer = vm.ctl("snapshot", json!({ "reason": reason, "change": "this" }));
        let latest = vm.world().blobs.remove(answer["name"].as_str().unwrap()).unwrap();
        assert_eq!(latest.metadata["change"], "this");
        let kept = Vec::from_iter(kept.iter().map(|index| OLD[*index]));
        assert_eq!(Vec::from_iter(vm.world().blobs.keys()), kept, "{changes:?}, {retention}, {reason}");
    }
}

#[test]
fn a_scheduled_snapshot_is_retried_and_its_failure_shows_meanwhile() {
    let vm = Vm::new(json!({})).booted();
    vm.write(&format!("{LOCAL}/etcd-snapshot-{NAME}-1769860800"), "whole");
    vm.write(&format!("{LOCAL}/etcd-snapshot-{NAME}-1769904000.part"), "half");
    vm.world().container_is_gone = true;
    assert!(!tick(&vm));
    assert!(upload_error(&vm).as_str().unwrap().contains("ContainerNotFound"));
    check(&vm.ctl("snapshot", json!({ "reason": "roll" })), "failed", "ContainerNotFound");

    vm.world().container_is_gone = false;
    assert!(tick(&vm));
    assert_eq!(Vec::from_iter(vm.world().blobs.keys()), [&format!("3f9c/20260131T120000Z-{NAME}")]);
    assert_eq!(upload_error(&vm), Value::Null);
    vm.write("/calls", "");
    assert!(tick(&vm));
    vm.assert_no_call("curl");
}

#[test]
fn a_later_server_uploads_only_what_the_first_did_not() {
    let vm = Vm::new(json!({})).booted();
    vm.world().nodes.insert("demo-server000000".into(), node("demo-server000000"));
    vm.world().blobs.insert("3f9c/20200101T000001Z-demo-server000000".into(), blob(b"theirs", "scheduled"));
    // A copy is stored; it is the first server's turn; that turn has passed.
    for (taken, blobs) in [(1_577_836_800, 1), (now() - 5, 1), (now() - 400, 2)] {
        vm.write(&format!("{LOCAL}/etcd-snapshot-{NAME}-{taken}"), "ours");
        assert!(tick(&vm));
        assert_eq!(vm.world().blobs.len(), blobs, "{taken}");
    }
}

#[test]
fn a_truncated_or_missing_snapshot_stops_nothing() {
    let vm = Vm::new(json!({})).booted();
    let mut truncated = blob(b"etcd's data", "roll");
    truncated.bytes.pop();
    vm.world().blobs.insert(OLD[0].into(), truncated);
    for (name, message) in [(OLD[0], "truncated or damaged"), (OLD[1], "has no snapshot")] {
        check(&vm.ctl("fetch", json!({ "name": name })), "failed", message);
        check(&vm.ctl("restore", json!({ "id": name, "name": name })), "ok", "");
        let job = &vm.ctl("status", json!({}))["job"];
        assert!(job["state"] == "failed" && job["message"].as_str().unwrap().contains(message), "{job}");
    }
    vm.assert_no_call("systemctl stop");
    vm.assert_no_call("rke2-killall.sh");
    vm.assert_no_call("RKE2 resets");
}

#[test]
fn a_restore_acts_once_and_lets_the_boot_go_on() {
    let vm = waiting_server();
    vm.world().blobs.insert(OLD[0].into(), blob(b"etcd's data", "roll"));
    assert_eq!(vm.ctl("fetch", json!({ "name": OLD[0] }))["rke2_version"], "v1.35.7+rke2r1");
    vm.world().blobs.clear();
    for _ in 0..2 {
        check(&vm.ctl("restore", json!({ "id": "1", "name": OLD[0] })), "ok", "");
        assert_eq!(vm.ctl("wait", json!({ "until": "job", "timeout": 40 }))["job"]["state"], "done");
    }
    vm.assert_calls(&[
        "systemctl stop rke2-azure-boot.service",
        "rke2-killall.sh",
        "snapshot.db --etcd-s3=false",
        "RKE2 resets alone",
        "RKE2 starts alone",
        "systemctl start --no-block rke2-azure-boot.service",
    ]);
    assert_eq!((vm.read("/calls").matches("RKE2 resets").count(), vm.read("/restored")), (1, "etcd's data".into()));
    vm.assert_no_call(SERVER_PASSWORD);
    vm.booted().assert_calls(&["RKE2 starts with server:"]);
}

/// `SNAPSHOT_MIB` asks for a larger one.
#[test]
fn a_snapshot_larger_than_memory_is_stored_and_fetched() {
    const MEMORY_MIB: u64 = 40;
    let size = env::var("SNAPSHOT_MIB").map_or(2 * MEMORY_MIB, |size| size.parse().unwrap()) << 20;
    let vm = Vm::new(json!({})).booted();
    fs::File::options().write(true).open(vm.path("/database")).unwrap().set_len(size).unwrap();
    vm.limit_memory(MEMORY_MIB);
    let holding = vm.bash(&["-c", r#"python3 -c 'import sys; sys.stdin.buffer.read()' <"$FIXTURE/database""#], &[]);
    assert!(String::from_utf8_lossy(&holding.stderr).contains("MemoryError"), "the limit does not hold: {holding:?}");

    let answer = vm.ctl("snapshot", json!({ "reason": "roll" }));
    check(&answer, "ok", "");
    assert_eq!(vm.world().blobs[answer["name"].as_str().unwrap()].bytes.len() as u64, size);
    check(&vm.ctl("fetch", json!({ "name": answer["name"] })), "ok", "");
}
