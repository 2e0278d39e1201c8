use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::with_spec;
use crate::node::NodeSpec;
use crate::spec::Role;
use crate::spec::tests::{SSH_KEY, certificate, cluster, id, subnet};
use crate::stored::Credentials;

fn revision(edits: Value) -> String {
    with_spec(&cluster(edits), Role::Server, |spec| spec.revision())
}

fn machine(edits: Value) -> Value {
    json!({ "control_plane": edits })
}

/// Each replaces the nodes. None depends on a random value.
fn changes() -> Vec<Value> {
    let login = json!({ "username": "me", "password_secret_id": id("KeyVault/vaults/v/secrets/s") });
    vec![
        json!({}),
        json!({ "rke2_version": "v1.35.7+rke2r2" }),
        json!({ "subnet_id": subnet() + "2" }),
        json!({ "tls_san": ["a.test"] }),
        json!({ "private_cluster_enabled": false }),
        json!({ "etcd": { "snapshot_retention": 3 } }),
        json!({ "etcd": { "snapshot_schedule_cron": "@daily" } }),
        json!({ "cis_profile": true }),
        json!({ "selinux": true }),
        json!({ "airgap": { "artifact_url": "https://m.test", "checksums": { "a": "ab".repeat(32) } } }),
        json!({ "airgap": { "artifact_url": "https://m.test", "system_default_registry": "r.test" } }),
        json!({ "registries": { "r.test": login, "*": { "endpoints": ["https://r.test"] } } }),
        json!({ "http_proxy_config": { "http_proxy": "http://p.test" } }),
        json!({ "http_proxy_config": { "https_proxy": "http://p.test", "no_proxy": ["a"] } }),
        machine(json!({ "vm_size": "Standard_D8s_v5" })),
        machine(json!({ "zones": ["1"] })),
        machine(json!({ "source_image_reference": { "publisher": "a", "offer": "b", "sku": "c" } })),
        machine(json!({ "source_image_id": id("Compute/images/a") })),
        machine(json!({ "plan": { "name": "a", "product": "b", "publisher": "c" } })),
        machine(json!({ "os_disk_size_gb": 64 })),
        machine(json!({ "os_disk_storage_account_type": "Standard_LRS" })),
        machine(json!({ "disk_encryption_set_id": id("Compute/diskEncryptionSets/a") })),
        machine(json!({ "host_encryption_enabled": true })),
        machine(json!({ "trusted_launch_enabled": true })),
        machine(json!({ "data_disks": [{ "lun": 0, "disk_size_gb": 1 }] })),
        machine(json!({ "dns_servers": ["10.0.0.53"] })),
        machine(json!({ "accelerated_networking_enabled": true })),
        machine(json!({ "node_public_ip_enabled": true })),
        machine(json!({ "admin_username": "ops" })),
        machine(json!({ "admin_ssh_public_key": SSH_KEY })),
        machine(json!({ "rke2_config": "tls-san-security: false" })),
        machine(json!({ "rke2_config": "v: 1\nlog: a\nkubelet-arg: [b]" })),
        machine(json!({ "sysctls": { "a.b": "0" } })),
        machine(json!({ "pre_userdata": "true" })),
        machine(json!({ "post_userdata": "true" })),
        machine(json!({ "node_generation": 1 })),
    ]
}

/// The same for what does not come from the cluster's settings.
fn surroundings() -> [String; 5] {
    with_spec(&cluster(json!({})), Role::Agent, |spec| {
        [
            NodeSpec { image_version: "24.04.202609010", ..spec.clone() },
            NodeSpec { credentials: Credentials::first("000000000000"), ..spec.clone() },
            NodeSpec { identity_client_id: "another", ..spec.clone() },
            NodeSpec { api_url: "https://10.0.0.5:6443", ..spec.clone() },
            NodeSpec { auto_repair: true, ..spec },
        ]
        .map(|spec| spec.revision())
    })
}

/// If this fails, the change would replace every node of every user. Mend the change, and not these values.
#[test]
fn revisions_never_change_between_releases() {
    let all = changes().into_iter().map(revision).chain(surroundings()).collect::<String>();
    let all = hex::encode(&aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, all.as_bytes()).as_ref()[..8]);
    let agent = with_spec(&cluster(json!({})), Role::Agent, |spec| spec.revision());
    assert_eq!([revision(json!({})), agent, all], ["3190f3c63df9b950", "92f0c3747d71ad7b", "d938966e7f1296c1"]);
}

#[test]
fn each_change_of_meaning_has_its_own_revision() {
    let mut revisions: Vec<String> = changes().into_iter().map(revision).collect();
    revisions.push(revision(json!({ "trusted_ca_pem": certificate() })));
    revisions.push(revision(json!({ "network_profile": { "multus_enabled": true } })));
    revisions.extend(["*", "r.test"].map(|host| revision(json!({ "registries": { host: {} } }))));
    revisions.push(with_spec(&cluster(json!({})), Role::Agent, |spec| spec.revision()));
    revisions.extend(surroundings());
    assert_eq!(BTreeSet::from_iter(&revisions).len(), revisions.len());
}

#[test]
fn new_credentials_keep_the_revision() {
    with_spec(&cluster(json!({})), Role::Server, |spec| {
        let generation = lifecycle::rotation::Generation { tokens: 2, authorities: 1 };
        let credentials = Credentials { generation, ..spec.credentials.clone() };
        assert_eq!(spec.revision(), NodeSpec { credentials, ..spec }.revision());
    });
}

#[test]
fn respelling_and_live_edits_keep_the_revision() {
    let ubuntu =
        json!({ "publisher": "canonical", "offer": "Ubuntu-24_04-LTS", "sku": "Server", "version": "24.04.202608040" });
    let disks =
        |luns: [u32; 2]| machine(json!({ "data_disks": luns.map(|lun| json!({ "lun": lun, "disk_size_gb": 1 })) }));
    let login =
        |secret: String| json!({ "registries": { "r.test": { "username": "me", "password_secret_id": secret } } });
    let secret = id("KeyVault/vaults/v/secrets/s");
    for (before, after) in [
        (json!({}), json!({ "subnet_id": subnet().to_uppercase(), "rke2_version": "V1.35.7+RKE2R1" })),
        (json!({}), json!({ "tags": { "a": "b" }, "addons": { "disk_csi": false }, "deletion_protection": true })),
        (json!({}), machine(json!({ "node_count": 3, "node_labels": { "a": "b" }, "node_taints": [] }))),
        (json!({}), machine(json!({ "vm_size": "standard d4s v5", "source_image_reference": ubuntu }))),
        (json!({}), machine(json!({ "rke2_config": "# nothing", "pre_userdata": "", "post_userdata": "\r\n" }))),
        (machine(json!({ "pre_userdata": "a\nb" })), machine(json!({ "pre_userdata": "\u{feff}a\r\nb\r\n" }))),
        (machine(json!({ "rke2_config": "v: 1\nlog: a" })), machine(json!({ "rke2_config": "{log: 'a', v: '1'}" }))),
        (disks([0, 1]), disks([1, 0])),
        (login(secret.clone()), login(secret.to_uppercase())),
    ] {
        assert_eq!(revision(before), revision(after.clone()), "{after}");
    }
}
