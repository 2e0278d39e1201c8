use std::fs;
use std::io::Read;
use std::ops::Range;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::ctl::with_members;
use super::vm::Vm;
use crate::node::scripts::AUDIT;

const LOGS: &str = "/var/lib/rancher/rke2/server/logs";
const UPLOADER: &str = "/var/lib/rke2-azure/audit.sh";

fn server() -> Vm {
    let vm = Vm::new(json!({ "audit": { "container_url": "https://blob.test/snapshots/audit", "audience": "blob" } }));
    AUDIT.iter().for_each(|file| vm.write(file.path, file.text()));
    let vm = vm.booted();
    with_members(&vm, 1);
    vm.assert_calls(&["enable --now rke2-azure-audit.timer", "start --no-block rke2-server.service"]);
    vm
}

fn lines(ids: Range<u32>) -> String {
    ids.map(|id| format!("{{\"auditID\":\"{id:04}\"}}\n")).collect()
}

fn write(vm: &Vm, file: &str, text: String) {
    vm.write(&format!("{LOGS}/{file}"), text);
}

fn tend(vm: &Vm) {
    let output = vm.bash(&[UPLOADER], &[]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Every line in the container, sorted.
fn uploaded(vm: &Vm) -> String {
    let mut text = String::new();
    for (name, blob) in &vm.world().blobs {
        assert!(name.starts_with("audit/demo/2") && name.ends_with(".jsonl.gz"), "{name}");
        GzDecoder::new(&blob.bytes[..]).read_to_string(&mut text).unwrap();
    }
    let mut lines = Vec::from_iter(text.split_inclusive('\n'));
    lines.sort();
    lines.concat()
}

fn trouble(vm: &Vm) -> Value {
    vm.ctl("status", json!({}))["cluster"]["audit_trouble"].take()
}

#[test]
fn each_line_is_sent_once_through_a_rotation_a_lost_reply_and_a_reboot() {
    let vm = server();
    tend(&vm);
    write(&vm, "audit.log", lines(0..3) + "{\"audi");
    tend(&vm);
    assert_eq!(uploaded(&vm), lines(0..3));

    // The blob is stored, and its reply says otherwise.
    write(&vm, "audit.log", lines(0..5));
    vm.world().loses_replies = true;
    tend(&vm);
    vm.world().loses_replies = false;
    fs::remove_dir_all(vm.path("/run/rke2-azure-audit")).unwrap();
    write(&vm, "audit-2026-01-31T12-00-00.000.log", lines(0..7));
    write(&vm, "audit.log", lines(7..9));
    assert_eq!(vm.ctl("flush", json!({ "patience": 0 }))["unsent"], 0);
    assert_eq!((uploaded(&vm), trouble(&vm)), (lines(0..9), Value::Null));
    assert_eq!(Vm::new(json!({})).booted().ctl("flush", json!({ "patience": 0 }))["unsent"], 0);
}

#[test]
fn lines_that_cannot_be_sent_are_told_and_those_that_are_lost_are_counted() {
    let vm = server();
    vm.world().container_is_gone = true;
    write(&vm, "audit-1.log", lines(0..4));
    write(&vm, "audit.log", lines(4..6));
    let answer = vm.ctl("flush", json!({ "patience": 0 }));
    assert_eq!(answer["unsent"], 6);
    assert_eq!(answer["message"], "https://blob.test/snapshots/audit: HTTP 404 ContainerNotFound");

    let saved = "/run/rke2-azure-audit/audit.json";
    let mut progress: Value = serde_json::from_str(&vm.read(saved)).unwrap();
    progress["failure"]["since"] = 0.into();
    vm.write(saved, progress.to_string());
    fs::remove_file(vm.path(&format!("{LOGS}/audit-1.log"))).unwrap();
    tend(&vm);
    let both = "demo-server00000a: 4 audit lines were dropped, and audit lines cannot be uploaded: https://blob.test";
    assert!(trouble(&vm).as_str().unwrap().starts_with(both), "{}", trouble(&vm));

    vm.world().container_is_gone = false;
    tend(&vm);
    assert_eq!((uploaded(&vm), trouble(&vm)), (lines(4..6), json!("demo-server00000a: 4 audit lines were dropped")));
    assert!(vm.world().blobs.values().all(|blob| blob.metadata["dropped"] == "4"));
}

#[test]
fn a_full_disk_stops_no_upload_and_gets_its_room_back() {
    let vm = server();
    write(&vm, "audit-1.log", lines(0..4));
    write(&vm, "audit.log", lines(4..6));
    let metrics = "apiserver_audit_error_total{plugin=\"log\"} 7\nprocess_start_time_seconds 1.7e+09\n";
    vm.world().replies.insert("localhost/metrics", (200, metrics.into()));
    // The state's folder has no byte left, and the logs' disk next to none.
    let script = format!(
        r#"cp -r {LOGS} /run/logs && /bin/mount -t tmpfs -o size=64k small {LOGS} && cp /run/logs/* {LOGS} &&
        /bin/mount -t tmpfs -o size=4k full /var/lib/rke2-azure/state && head -c 4096 /dev/zero >/var/lib/rke2-azure/state/filler &&
        bash {UPLOADER} && bash {UPLOADER} && ls -A {LOGS} /var/lib/rke2-azure/state | xargs"#
    );
    let output = vm.bash(&["-c", &script], &[]);
    let left = format!("{LOGS}: audit.log /var/lib/rke2-azure/state: filler\n");
    assert_eq!(String::from_utf8_lossy(&output.stdout), left, "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!((uploaded(&vm), trouble(&vm)), (lines(0..6), json!("demo-server00000a: 7 audit lines were dropped")));
}
