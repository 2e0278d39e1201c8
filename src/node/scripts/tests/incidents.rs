//! What a node tells in an incident: its logs, and why Nodes are not Ready.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::json;

use super::ctl::{check, with_members};
use super::vm::{AGENT_PASSWORD, Vm, node, sha256, token};
use crate::node::protocol::{LogPiece, Request};

const KUBELET: &str = "/var/lib/rancher/rke2/agent/logs/kubelet.log";

/// The text, and how many commands it took. The kubelet goes on logging meanwhile.
fn fetch(vm: &Vm, lines: u32, size: usize, has_stderr: bool) -> (String, usize) {
    let mut packed = Vec::new();
    for commands in 1.. {
        let request = Request::Logs { id: "0a".into(), lines, size, offset: packed.len() };
        let (answer, stderr) = vm.exchange("logs", &request.parameters(None, None).unwrap());
        assert!(stderr.len() < 4000);
        let piece: LogPiece = serde_json::from_value(answer).unwrap();
        packed.extend(piece.bytes(if has_stderr { &stderr } else { "" }).unwrap());
        vm.write(KUBELET, vm.read(KUBELET) + "later\n");
        if packed.len() >= piece.size {
            let mut text = String::new();
            GzDecoder::new(packed.as_slice()).read_to_string(&mut text).unwrap();
            return (text, commands);
        }
    }
    unreachable!()
}

#[test]
fn logs_come_whole_in_few_commands_and_hold_no_secret() {
    let vm = Vm::agent(json!({}));
    vm.write("/etc/rke2-azure/post-userdata", "cat /etc/rancher/rke2/token; echo; echo the hook; exit 7");
    vm.boot();
    let key = "-----BEGIN EC PRIVATE KEY-----\nMHcCsecret\n-----END EC PRIVATE KEY-----";
    let urls = "https://ada:secret@proxy.test https://blob.test/a?sv=1&sig=secret Bearer secretsecretsecret";
    vm.write("/journal", format!("using {}\n{key}\n{urls}\né\n", token("node", "secret")));
    let kubelet = String::from_iter((0..400_u32).map(|line| format!("I0101 {line} {}\n", sha256(&line.to_be_bytes()))));
    vm.write(KUBELET, &kubelet);
    vm.write("/var/lib/rancher/rke2/agent/containerd/containerd.log", format!("level=info {AGENT_PASSWORD}\n"));

    let (text, commands) = fetch(&vm, 1000, 100_000, true);
    assert!(text.ends_with(&format!("é\n--- kubelet\n{kubelet}--- containerd\nlevel=info [redacted]\n")), "{text}");
    assert!(text.starts_with("--- boot\n") && text.contains("the hook\n"), "{text}");
    let journal = text.split("--- RKE2").nth(1).unwrap();
    assert!(!text.contains(AGENT_PASSWORD) && !journal.contains("secret"), "{text}");
    assert_eq!(commands, 3, "{} bytes", text.len());

    // The longest log gives way, and a stream that is lost costs only commands.
    let (text, commands) = fetch(&vm, 1000, 5000, false);
    assert!(text.contains("the hook\n") && text.contains("--- kubelet (the last ") && text.contains("I0101 399 "));
    assert_eq!(commands, 2);

    check(&vm.ctl("logs", json!({ "id": "0b", "offset": 9 })), "failed", "is gone");
    check(&vm.ctl("logs", json!({ "id": "../0a", "offset": 9 })), "refused", "hexadecimal");
}

#[test]
fn a_status_explains_as_many_nodes_as_fit() {
    let vm = Vm::new(json!({})).booted();
    with_members(&vm, 3);
    let silent = json!([{ "type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "message": "Silent." }]);
    for index in 0..1000 {
        let mut found = node(&format!("demo-a{index:06}"));
        match index {
            0 => {}
            1 => found["spec"] = json!({}),
            _ => found["status"]["conditions"] = silent.clone(),
        }
        vm.world().nodes.insert(format!("demo-a{index:06}"), found);
    }
    let cluster = |count: usize, explain: bool| {
        let nodes = Vec::from_iter((0..count).map(|index| format!("{index:06}:9f31c2ab")));
        vm.ctl("status", json!({ "group": { "prefix": "demo-a", "nodes": nodes, "explain": explain } }))["cluster"]
            .take()
    };
    assert!(cluster(4, false).get("reasons").is_none());
    let expected = json!({
        "the cloud controller has not initialised its Node": ["000001"],
        "NodeStatusUnknown: Silent.": ["000002", "000003"],
    });
    assert_eq!(cluster(4, true)["reasons"], expected);
    let all = cluster(1000, true);
    assert_eq!(all["flags"].as_str().unwrap().len(), 2000);
    assert!(all["reasons"]["NodeStatusUnknown: Silent."].as_array().unwrap().len() > 20, "{all}");
}
