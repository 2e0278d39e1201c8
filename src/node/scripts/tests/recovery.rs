use serde_json::{Value, json};

use super::ctl::{check, waiting_server};
use super::snapshots::{LOCAL, blob, tick};
use super::vm::{NAME, Vm, node, sha256, token};
use super::world::{Blob, World};
use crate::node::scripts::REPLICA;

fn other() -> Value {
    json!({
        "vault_url": "https://other.vault.test",
        "container_url": "https://other.blob.test/snapshots",
        "audience": "https://other.blob",
    })
}

/// With a retention of 3.
fn replicating() -> Vm {
    let mut replica = other();
    replica["report"] = "replica".into();
    let vm = Vm::new(json!({ "snapshots": { "replica": replica } }));
    REPLICA.iter().for_each(|file| vm.write(file.path, file.text()));
    vm.world().other = Some(Box::default());
    vm.world()
        .secrets
        .extend(["server-token-3f9c", "server-token-3f9c-1"].map(|name| (name.into(), format!("of {name}"))));
    vm.booted()
}

fn in_other<T>(vm: &Vm, look: impl FnOnce(&mut World) -> T) -> T {
    look(vm.world().other.as_mut().unwrap())
}

fn of_day(day: u8) -> (String, Blob) {
    (format!("3f9c/2020010{day}T000000Z-a"), blob(&[day], "roll"))
}

/// Each snapshot's first byte.
fn days(world: &mut World) -> Vec<u8> {
    world.blobs.values().map(|blob| blob.bytes[0]).collect()
}

#[test]
fn a_replica_gets_what_exists_with_its_tokens_and_is_never_emptied() {
    let vm = replicating();
    let mut rotated = of_day(4);
    rotated.1.metadata.insert("server_token".into(), "server-token-3f9c-1".into());
    vm.world().blobs.extend([of_day(3), rotated.clone()]);
    in_other(&vm, |replica| replica.blobs.extend([of_day(1), of_day(2)]));
    assert_eq!(vm.ctl("replicate", json!({})), json!({ "format": 1, "result": "ok", "left": 0, "error": null }));
    in_other(&vm, |replica| {
        assert_eq!((days(replica), &replica.blobs[&rotated.0].metadata), (vec![2, 3, 4], &rotated.1.metadata));
        assert_eq!(Vec::from_iter(replica.secrets.keys()), ["server", "server-token-3f9c", "server-token-3f9c-1"]);
        assert_eq!(replica.secrets["server-token-3f9c-1"], "of server-token-3f9c-1");
    });
    let report = vm.world().secret_tags["replica"].clone();
    assert_eq!((&report["vault"], &report["error"]), (&other()["vault_url"], &Value::Null));
    vm.assert_no_call("of server-token");

    // Nothing is due, and what is unchanged is not reported again.
    vm.write("/calls", "");
    assert!(tick(&vm));
    vm.assert_no_call("curl");
    vm.world().blobs.clear();
    check(&vm.ctl("replicate", json!({})), "ok", "");
    vm.assert_no_call("--upload-file");
    assert_eq!(in_other(&vm, days), [2, 3, 4]);
    check(&Vm::new(json!({})).booted().ctl("replicate", json!({})), "refused", "without a replica");
}

#[test]
fn a_failing_replica_is_reported_holds_up_no_upload_and_catches_up() {
    let vm = replicating();
    let error = || vm.world().secret_tags["replica"]["error"].as_str().unwrap_or("none").to_owned();
    in_other(&vm, |replica| replica.container_is_gone = true);
    check(&vm.ctl("snapshot", json!({ "reason": "roll" })), "ok", "");
    vm.write(&format!("{LOCAL}/etcd-snapshot-{NAME}-1769860800"), "scheduled");
    assert!(tick(&vm));
    assert_eq!(vm.world().blobs.len(), 2);
    assert!(error().contains("other.blob.test/snapshots has no container"), "{}", error());

    // A damaged one keeps no other from it.
    in_other(&vm, |replica| replica.container_is_gone = false);
    let mut damaged = of_day(1);
    damaged.1.bytes.push(0);
    vm.world().blobs.insert(damaged.0.clone(), damaged.1);
    assert!(vm.ctl("replicate", json!({}))["error"].as_str().unwrap().contains("is damaged"));
    assert_eq!(in_other(&vm, days), *b"se");
    vm.world().blobs.remove(&damaged.0);
    assert!(tick(&vm));
    assert_eq!(error(), "none");
}

#[test]
fn a_copy_needs_its_source_only_to_fetch_and_keeps_none_of_its_nodes() {
    const SNAPSHOT: &str = "0000/20200101T000000Z-a";
    let sealed = format!("/bootstrap/{}", &sha256(b"theirs")[..12]);
    // Whether the source has a Node of this server's name, and how often RKE2 then starts.
    for (created, starts) in [("2020-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1)] {
        let (vm, request) = (waiting_server(), json!({ "id": "1", "name": SNAPSHOT, "source": other() }));
        vm.world().other = Some(Box::default());
        in_other(&vm, |source| source.blobs.insert(SNAPSHOT.into(), blob(sealed.as_bytes(), "roll")));
        check(&vm.ctl("fetch", request.clone()), "failed", "server-token-0000");
        in_other(&vm, |source| source.secrets.insert("server-token-0000".into(), token("server", "overwritten")));
        check(&vm.ctl("fetch", request.clone()), "failed", "does not open it");
        in_other(&vm, |source| source.secrets.insert("server-token-0000".into(), token("server", "theirs")));
        check(&vm.ctl("fetch", request.clone()), "ok", "");
        assert_ne!(vm.read("/etc/rancher/rke2/token"), token("server", "theirs"));

        let mut world = vm.world();
        world.other = Some(Box::default());
        world.kinds.extend([("v1", vec![]), ("storage.k8s.io/v1", vec![])]);
        for (name, created) in [(NAME, created), ("by-hand", "2020-01-01T00:00:00Z")] {
            let mut node = node(name);
            (node["metadata"]["creationTimestamp"], node["metadata"]["finalizers"]) = (created.into(), json!(["a/b"]));
            world.nodes.insert(name.into(), node);
        }
        let named = json!({ "metadata": { "name": "data" } });
        world
            .objects
            .extend(["persistentvolumes/data", "volumeattachments/data"].map(|key| (key.into(), named.clone())));
        drop(world);
        check(&vm.ctl("restore", request), "ok", "");
        assert_eq!(vm.ctl("status", json!({}))["job"], json!({ "id": "1", "state": "done", "message": "" }));
        assert_eq!(
            (vm.read("/restored"), vm.read("/etc/rancher/rke2/token")),
            (sealed.clone(), token("server", "theirs"))
        );
        assert_eq!(vm.read("/calls").matches("RKE2 starts alone").count(), starts);
        let world = vm.world();
        assert_eq!(Vec::from_iter(world.nodes.keys()), [NAME][..2 - starts]);
        assert_eq!(world.objects["persistentvolumes/data"]["spec"]["persistentVolumeReclaimPolicy"], "Retain");
        assert!(world.api_calls.contains(&"DELETE /apis/storage.k8s.io/v1/volumeattachments/data".into()));
    }
}
