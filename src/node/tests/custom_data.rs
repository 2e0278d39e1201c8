use std::collections::BTreeMap;
use std::io::read_to_string;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::with_spec;
use crate::node::{NodeSpec, ServerFiles, check_size, scripts};
use crate::spec::Role;
use crate::spec::tests::{certificate, cluster, id, large_bundle, noise};

const CONFIG: &str = "/etc/rancher/rke2/config.yaml";
const REGISTRATION: &str = "/etc/rke2-azure/registration.yaml";
const NODE: &str = "/etc/rke2-azure/node.json";
const AZURE: &str = "/etc/kubernetes/azure.json";

/// The files that cloud-init would write.
fn files(spec: NodeSpec<'_>) -> BTreeMap<String, String> {
    let bytes = spec.custom_data().unwrap();
    let is_packed = !bytes.is_ascii();
    let text = if is_packed { read_to_string(GzDecoder::new(&bytes[..])) } else { read_to_string(&bytes[..]) }.unwrap();
    assert!(text.starts_with("#cloud-config\n") && bytes.len() <= 65_535);
    let document = yaml(&text);
    assert_eq!(document["runcmd"], json!(scripts::RUNCMD));
    let file = |file: &Value| {
        let [path, content] = ["path", "content"].map(|key| file[key].as_str().unwrap().to_owned());
        let decoded = || read_to_string(GzDecoder::new(&BASE64_STANDARD.decode(&content).unwrap()[..])).unwrap();
        (path, if is_packed { content.clone() } else { decoded() })
    };
    document["write_files"].as_array().unwrap().iter().map(file).collect()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn revision_label(edits: &Value, role: Role) -> String {
    format!("rke2-azure/revision={}", with_spec(&cluster(edits.clone()), role, |spec| spec.revision()))
}

#[test]
fn a_server_gets_our_keys_joined_with_the_users() {
    let edits = json!({
        "tls_san": ["k8s.example.com", "10.0.0.4"],
        "cis_profile": true,
        "selinux": true,
        "airgap": { "artifact_url": "https://m.test/", "system_default_registry": "r.test" },
        "control_plane": {
            "node_labels": { "tier": "control" },
            "rke2_config": "tls-san: own.test\nnode-label: a=b\nwrite-kubeconfig-mode: 0640\n\
                            node-taint: CriticalAddonsOnly=true:NoExecute",
        },
    });
    let files = with_spec(&cluster(edits.clone()), Role::Server, files);
    let config = json!({
        "token-file": "/etc/rancher/rke2/token",
        "agent-token-file": "/etc/rancher/rke2/agent-token",
        "cloud-provider-name": "external",
        "disable-cloud-controller": true,
        "cni": "canal",
        "cluster-cidr": "10.42.0.0/16",
        "service-cidr": "10.43.0.0/16",
        "etcd-snapshot-schedule-cron": "0 */12 * * *",
        "profile": "cis",
        "selinux": true,
        "system-default-registry": "r.test",
        "tls-san": ["own.test", "10.0.0.4", "k8s.example.com"],
        "node-label": ["a=b", revision_label(&edits, Role::Server)],
        "node-taint": ["CriticalAddonsOnly=true:NoExecute"],
        "write-kubeconfig-mode": "0640",
    });
    assert_eq!(yaml(&files[CONFIG]), config);
    assert_eq!(yaml(&files[REGISTRATION]), json!({ "node-label+": ["tier=control"] }));
    assert_eq!(files["/etc/rancher/rke2/config.yaml.d/20-join.yaml"], "server: \"https://10.0.0.4:9345\"\n");
}

#[test]
fn an_agent_is_told_nothing_of_the_servers_secrets() {
    let edits = json!({ "addons": { "cloud_controller": false } });
    let files = with_spec(&cluster(edits.clone()), Role::Agent, files);
    let config =
        json!({ "token-file": "/etc/rancher/rke2/token", "node-label": [revision_label(&edits, Role::Agent)] });
    assert_eq!(yaml(&files[CONFIG]), config);
    assert_eq!(yaml(&files[REGISTRATION]), json!({}));
    let node = yaml(&files[NODE]);
    assert_eq!(node["secrets"], json!({ "agent_token": "agent-token-3f9c0a1b7d2e" }));
    assert_eq!([&node["snapshots"], &node["airgap"], &node["proxy"]], [&Value::Null; 3]);
    assert!(!files.keys().any(|path| path.ends_with("-userdata") || path.ends_with(".pem")));
}

#[test]
fn node_json_follows_the_protocol() {
    let roots = certificate();
    let cluster = cluster(json!({
        "airgap": { "artifact_url": "https://m.test/" },
        "http_proxy_config": { "https_proxy": "http://p.test:3128", "no_proxy": [".a.test"] },
        "registries": { "r.test": { "username": "me", "password_secret_id": id("KeyVault/vaults/v/secrets/s") } },
        "trusted_ca_pem": roots,
        "control_plane": { "sysctls": { "fs/file-max": "9" } },
    }));
    let files = with_spec(&cluster, Role::Server, files);
    let node = json!({
        "format": 1, "role": "server", "cluster": "demo", "incarnation": "3f9c0a1b7d2e",
        "rke2_version": "v1.35.7+rke2r1", "server_url": "https://10.0.0.4:9345", "api_url": "https://10.0.0.4:6443",
        "identity_client_id": "client",
        "vault": { "url": "https://demo.vault.usgovcloudapi.net", "audience": "https://vault.usgovcloudapi.net" },
        "secrets": {
            "agent_token": "agent-token-3f9c0a1b7d2e", "server_token": "server-token-3f9c0a1b7d2e",
            "authorities": "authorities-3f9c0a1b7d2e", "kubeconfig": "kubeconfig",
        },
        "snapshots": {
            "container_url": "https://demo.blob.core.usgovcloudapi.net/snapshots",
            "audience": "https://storage.azure.com", "retention": 14, "replica": null,
        },
        "cni": "canal", "multus": false, "cis_profile": false, "selinux": false,
        "airgap": { "artifact_url": "https://m.test", "checksums": {}, "system_default_registry": null },
        "proxy": { "http_proxy": null, "https_proxy": "http://p.test:3128", "no_proxy": [".a.test"] },
        "registries": {
            "r.test": { "endpoints": [], "username": "me",
                        "password_url": "https://v.vault.usgovcloudapi.net/secrets/s" },
        },
        "labels": {}, "taints": ["CriticalAddonsOnly=true:NoExecute"],
    });
    assert_eq!(serde_json::from_str::<Value>(&files[NODE]).unwrap(), node);
    assert_eq!(files["/etc/rke2-azure/trusted-ca.pem"], roots);
    assert_eq!(files["/etc/sysctl.d/90-rke2-azure.conf"], "fs.file-max = 9\nvm.max_map_count = 262144\n");
    assert!(scripts::boot_files(true).iter().all(|file| files[file.path] == file.text()));
}

#[test]
fn azure_json_names_the_network_and_the_cloud() {
    let pick = |files: BTreeMap<String, String>, keys: &[&str]| {
        let config = yaml(&files[AZURE]);
        keys.iter().map(|key| config[key].clone()).collect::<Value>()
    };
    let keys =
        ["resourceGroup", "vnetResourceGroup", "vnetName", "subnetName", "securityGroupName", "loadBalancerName"];
    let default = cluster(json!({}));
    let expected = json!(["cluster-rg", "Net-RG", "hub", "nodes", "demo-agent", "demo"]);
    assert_eq!(pick(with_spec(&default, Role::Server, files), &keys), expected);

    let keys = ["cloud", "resourceManagerEndpoint", "disableOutboundSNAT"];
    assert_eq!(pick(with_spec(&default, Role::Server, files), &keys), json!(["AzureUSGovernmentCloud", null, true]));
    let routed = cluster(json!({ "network_profile": { "outbound_type": "userDefinedRouting" } }));
    let custom = with_spec(&routed, Role::Server, |spec| {
        let (name, arm_url) = ("Own".into(), "https://arm.test".into());
        files(NodeSpec { cloud: &azure::Cloud { name, arm_url, environment: None, ..spec.cloud.clone() }, ..spec })
    });
    assert_eq!(pick(custom, &keys), json!(["Own", "https://arm.test", false]));
}

#[test]
fn text_reaches_the_node_as_written() {
    let text = "$(id) `id` ${HOME} pa$word1 {{ x }} %s \\n 'a' \"b\" é😀\u{85}\u{2028}\t# c\nEOF\n---\n  trailing  ";
    let config = crate::spec::flow_yaml(&json!({ "kubelet-arg": [text], "log": text }));
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let machine = json!({
        "pre_userdata": text, "post_userdata": windows, "rke2_config": config, "sysctls": { "a.b": "|$(id) `id`" },
    });
    for roots in [certificate(), large_bundle(49)] {
        let cluster = cluster(json!({ "control_plane": machine, "trusted_ca_pem": roots }));
        let files = with_spec(&cluster, Role::Server, files);
        assert_eq!([&files["/etc/rke2-azure/pre-userdata"], &files["/etc/rke2-azure/post-userdata"]], [text; 2]);
        let config = yaml(&files[CONFIG]);
        assert_eq!([&config["kubelet-arg"][0], &config["log"]], [text; 2]);
        assert!(files["/etc/sysctl.d/90-rke2-azure.conf"].starts_with("a.b = |$(id) `id`\n"));
        assert_eq!(files["/etc/rke2-azure/trusted-ca.pem"], **cluster.trusted_ca_pem.as_ref().unwrap());
        assert!(scripts::boot_files(true).iter().all(|file| files[file.path] == file.text()));
    }
}

#[test]
fn multus_a_bare_registry_and_a_proxy_on_port_80_reach_the_node() {
    let cluster = cluster(json!({
        "network_profile": { "cni": "cilium", "multus_enabled": true },
        "registries": { "*": {} },
        "http_proxy_config": { "https_proxy": "http://p.test:80", "no_proxy": ["*.a.test"] },
    }));
    let settings = cluster.node_settings();
    assert_eq!(settings.to_string().parse(), Ok(settings), "pools get the same");
    let files = with_spec(&cluster, Role::Server, files);
    assert_eq!(yaml(&files[CONFIG])["cni"], json!(["multus", "cilium"]));
    let node = yaml(&files[NODE]);
    assert_eq!([&node["multus"], &node["registries"]["*"]["endpoints"]], [&json!(true), &json!([])]);
    assert_eq!(
        node["proxy"],
        json!({ "http_proxy": null, "https_proxy": "http://p.test:80", "no_proxy": [".a.test"] })
    );
}

#[test]
fn the_plan_counts_the_files_that_a_setting_brings() {
    let size = |mut settings: Value| {
        settings["control_plane"]["pre_userdata"] = noise(80_000).into();
        let mut found = tfplugin::Diagnostics::default();
        crate::node::rules::validate_cluster(&(&cluster(settings)).into(), &mut found);
        let text = format!("{found:?}");
        text.split_once("would have ").unwrap().1.split_once(' ').unwrap().0.parse::<usize>().unwrap()
    };
    let plain = size(json!({}));
    for (settings, least) in [
        (json!({ "etcd": { "replica_statestore_id": id("KeyVault/vaults/other") } }), 1_000),
        (json!({ "control_plane": { "etcd_disk_size_gb": 32 } }), 400),
        (json!({ "entra_id": { "client_id": uuid::Uuid::max().to_string() } }), 200),
    ] {
        assert!(size(settings.clone()) > plain + least, "{settings}");
    }
}

#[test]
fn the_plan_counts_a_little_more_than_the_apply() {
    let cluster = cluster(json!({ "control_plane": { "pre_userdata": noise(80_000) } }));
    for role in [Role::Server, Role::Agent] {
        let planned = check_size(role, &cluster.control_plane, &cluster.node_settings(), &ServerFiles::default())
            .unwrap_err()
            .size;
        let applied = with_spec(&cluster, role, |spec| spec.custom_data()).unwrap_err().size;
        assert!((applied + 500..applied + 3_000).contains(&planned), "{planned} and {applied}");
    }
}
