//! Input as people write it: other spellings, values that are not known yet, and what must be refused early.

mod refusals;
mod spellings;
mod unknowns;

use acceptance_tests::Stack;
use serde_json::json;

const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

/// Text that a shell or a template would run, or end at.
const HOSTILE: &str = "$(id) `id` 'a' \"b\" \\n\nEOF\n";

fn hook() -> String {
    format!("#!/bin/sh\ncat <<'END'\n{HOSTILE}END\n")
}

fn config_map() -> serde_json::Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "note" }, "data": { "text": HOSTILE } })
}

/// One server and one agent, with a value of every kind. Lists are out of order, as Azure would not return them.
fn furnished() -> Stack {
    let mut stack = Stack::new(1, 1);
    let machine = json!({
        "node_count": 1,
        "vm_size": "Standard_D4s_v5",
        "zones": ["3", "1"],
        "source_image_reference": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server" },
        "data_disks": [{ "lun": 1, "disk_size_gb": 32, "caching": "ReadOnly" }],
        "dns_servers": ["168.63.129.16"],
        "admin_ssh_public_key": SSH_KEY,
        "node_labels": { "tier": "web" },
        "node_taints": ["b=1:PreferNoSchedule", "a:PreferNoSchedule"],
        "sysctls": { "net.core.somaxconn": "1024" },
        "pre_userdata": hook(),
        "post_userdata": hook(),
    });
    let tags = json!({ "Team": "$(id) `id`", "stage": "test" });
    stack.store["location"] = "usgovvirginia".into();
    stack.store["snapshot_replication"] = "ZRS".into();
    stack.store["tags"] = tags.clone();
    for (name, value) in [
        ("control_plane", machine.clone()),
        ("resource_group_name", json!("${var.resource_group_name}")),
        ("ssh_authorized_ip_ranges", json!(["203.0.113.7", "198.51.100.0/24"])),
        ("tls_san", json!(["b.example.test", "a.example.test"])),
        ("network_profile", json!({ "cni": "canal", "outbound_type": "loadBalancer" })),
        ("addons", json!({ "disk_csi": false })),
        ("manifests", json!({ "note": config_map().to_string() })),
        (
            "helm_charts",
            json!({ "web": { "chart": "web", "repo": "https://charts.test", "values": "a: 1\nb: $(id)" } }),
        ),
        ("etcd", json!({ "snapshot_schedule_cron": "0 0 * * 0" })),
        ("registries", json!({ "docker.io": { "endpoints": ["https://mirror.test"] } })),
        ("tags", tags.clone()),
        ("timeouts", json!({ "update": "90m" })),
    ] {
        stack.cluster[name] = value;
    }
    stack.servers()["rke2_config"] =
        "write-kubeconfig-mode: 0640\ntls-san: c.example.test\nnode-label: [rack=7]\nlog: /tmp/$(id)`id`\n".into();
    *stack.pool() = machine;
    stack.pool()["priority"] = "Regular".into();
    stack.pool()["upgrade_settings"] = json!({ "max_surge": "50%" });
    stack.pool()["tags"] = tags;
    stack
}

/// The same as [`furnished`], in other words throughout.
fn respelled() -> Stack {
    let mut stack = furnished();
    let tags = json!({ "TEAM": "$(id) `id`", "Stage": "test" });
    let windows = format!("\u{feff}{}", hook().replace('\n', "\r\n"));
    let machine = json!({
        "node_count": "1",
        "vm_size": "d4s v5",
        "zones": [1, 3, 1],
        "source_image_reference":
            { "publisher": "canonical", "offer": "Ubuntu-24_04-LTS", "sku": "Server", "version": "Latest" },
        "data_disks": [{ "lun": 1, "disk_size_gb": 32, "caching": "readonly", "storage_account_type": "premium_lrs" }],
        "dns_servers": ["168.63.129.16/32"],
        "admin_ssh_public_key": format!("{SSH_KEY} me@laptop\r\n"),
        "node_labels": { "tier": "web\n" },
        "node_taints": ["a:PreferNoSchedule", "b=1:PreferNoSchedule"],
        "sysctls": { "net/core/somaxconn": 1024 },
        "pre_userdata": windows,
        "post_userdata": hook().trim_end(),
    });
    stack.store = json!({
        "name": "Demo", "resource_group_name": "${upper(var.resource_group_name)}", "location": "US Gov Virginia",
        "snapshot_replication": "zrs", "tags": tags,
    });
    let values = "\u{feff}---\r\n# Comment\r\nb: '$(id)'\r\na: 1\r\n";
    stack.cluster = json!({
        "name": "DEMO",
        "statestore_id": "${lower(rke2_statestore.demo.id)}",
        "subnet_id": "${lower(var.subnet_id)}/",
        "resource_group_name": "${upper(var.resource_group_name)}",
        "rke2_version": "1.35.7+RKE2R1\n",
        "control_plane": machine,
        "ssh_authorized_ip_ranges": ["198.51.100.0/24", "203.0.113.7/32"],
        "tls_san": ["A.example.test.", "b.example.test"],
        "network_profile": { "cni": "Canal", "outbound_type": "loadbalancer", "pod_cidr": "10.42.0.0/16" },
        "addons": { "disk_csi": "false", "cloud_controller": true },
        "manifests": { "note": "${yamlencode(local.note)}" },
        "helm_charts": { "web": { "chart": "web", "repo": "https://Charts.test:443/", "values": values } },
        "etcd": { "snapshot_schedule_cron": "@weekly" },
        "registries": { "Docker.io": { "endpoints": ["https://mirror.test/"] } },
        "tags": tags,
        "timeouts": { "update": "1h30m" },
    });
    let config = json!({
        "log": "/tmp/$(id)`id`", "node-label+": "rack=7", "tls-san": ["C.example.test"], "write-kubeconfig-mode": "0640",
    });
    stack.servers()["rke2_config"] = "${yamlencode(local.config)}".into();
    stack.more = format!("locals {{\nnote = {}\nconfig = {config}\n}}\n", config_map());
    *stack.pool() = machine;
    stack.pool()["priority"] = "regular".into();
    stack.pool()["upgrade_settings"] = json!({ "max_surge": "50 %", "undrainable_node_behavior": "Fail" });
    stack.pool()["tags"] = tags;
    stack
}
