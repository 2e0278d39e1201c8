//! The cloud-config document that a VM boots from. Every file in it is encoded or quoted, so no text is ever read as
//! YAML or as shell on the way.
//!
//! It is text, with each file compressed by itself, for as long as that fits. Beyond that it is compressed as a whole,
//! which cloud-init reads too. That saves the base64, and nearly doubles the room for the user's files.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::protocol::StoreUrls;
use super::{NodeSpec, ServerSpec, gzip, scripts, sign_in};
use crate::spec::{AuditLog, Etcd, Machine, NodeSettings, OutboundType, Role, Script, flow_yaml};
use crate::stored::{ApiAccess, Credentials, SignIn};

/// Azure's limit, before the base64 in which it is sent.
const MAX_BYTES: usize = 65_535;

/// The custom data is above Azure's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "The nodes' custom data would have {size} bytes after compression, and Azure's limit is {MAX_BYTES}. It holds \
     pre_userdata, post_userdata, rke2_config, trusted_ca_pem and the audit policy. Shorten them, or let a hook \
     download the rest."
)]
pub struct TooLarge {
    pub size: usize,
}

/// Compressing them is most of the work, and every validation and plan asks for the size.
static SERVER_SCRIPTS: LazyLock<String> = LazyLock::new(|| script_entries(true, encoded));
static AGENT_SCRIPTS: LazyLock<String> = LazyLock::new(|| script_entries(false, encoded));

/// Makes one line of `write_files` from a path, its permissions and its content.
type Entry = fn(&str, &str, &str) -> String;

fn encoded(path: &str, permissions: &str, content: &str) -> String {
    let content = BASE64_STANDARD.encode(gzip(content.as_bytes()));
    let file = json!({ "path": path, "permissions": permissions, "encoding": "gz+b64", "content": content });
    format!("- {}\n", flow_yaml(&file))
}

fn quoted(path: &str, permissions: &str, content: &str) -> String {
    format!("- {}\n", flow_yaml(&json!({ "path": path, "permissions": permissions, "content": content })))
}

fn script_entries(server: bool, entry: Entry) -> String {
    scripts::boot_files(server).iter().map(|file| entry(file.path, file.mode, &file.text())).collect()
}

impl NodeSpec<'_> {
    /// The `#cloud-config` document, not yet in base64.
    pub fn custom_data(&self) -> Result<Vec<u8>, TooLarge> {
        let is_server = self.role == Role::Server;
        let text = self.cloud_config(if is_server { &SERVER_SCRIPTS } else { &AGENT_SCRIPTS }, encoded);
        if text.len() <= MAX_BYTES {
            return Ok(text.into_bytes());
        }
        let packed = gzip(self.cloud_config(&script_entries(is_server, quoted), quoted).as_bytes());
        if packed.len() <= MAX_BYTES { Ok(packed) } else { Err(TooLarge { size: packed.len() }) }
    }

    fn cloud_config(&self, scripts: &str, entry: Entry) -> String {
        let mut document = format!("#cloud-config\nwrite_files:\n{scripts}");
        let mut write = |path: &str, permissions: &str, content: &str| document += &entry(path, permissions, content);
        let sysctls = self.machine.all_sysctls().into_iter().map(|(name, value)| format!("{name} = {value}\n"));
        write("/etc/rke2-azure/node.json", "0600", &self.node_json().to_string());
        write("/etc/rke2-azure/registration.yaml", "0600", &self.registration_yaml());
        write("/etc/rancher/rke2/config.yaml", "0600", &self.config_yaml());
        write("/etc/rancher/rke2/config.yaml.d/20-join.yaml", "0600", &self.join_yaml());
        // It holds no secret, and not every add-on that reads it runs as root.
        write("/etc/kubernetes/azure.json", "0644", &self.azure_json().to_string());
        write("/etc/sysctl.d/90-rke2-azure.conf", "0644", &sysctls.collect::<String>());
        if self.server.as_ref().is_some_and(|server| server.replica.is_some()) {
            scripts::REPLICA.iter().for_each(|file| write(file.path, file.mode, &file.text()));
        }
        if let Some(app) = self.server.as_ref().and_then(|server| server.access.sign_in.as_ref()) {
            write(sign_in::CONFIG_PATH, "0600", &sign_in::authentication_config(app, self.cloud).to_string());
        }
        if let Some(roots) = &self.settings.trusted_ca_pem {
            write("/etc/rke2-azure/trusted-ca.pem", "0644", roots);
        }
        if self.server.as_ref().is_some_and(|server| server.etcd_disk_size_gb.is_some()) {
            write(scripts::ETCD_DISK.path, scripts::ETCD_DISK.mode, &scripts::ETCD_DISK.text());
        }
        for (name, hook) in [("pre", &self.machine.pre_userdata), ("post", &self.machine.post_userdata)] {
            if let Some(hook) = hook.as_ref().filter(|hook| !hook.meaning().is_empty()) {
                write(&format!("/etc/rke2-azure/{name}-userdata"), "0700", Script::as_str(hook));
            }
        }
        if let Some(policy) = self.audit_policy() {
            write(super::audit::POLICY_PATH, "0600", &policy);
        }
        let audit = self.audit_log().into_iter().flat_map(|_| scripts::AUDIT.iter().chain(scripts::AUDIT_UNITS));
        for file in audit.chain(self.acr_json().into_iter().flat_map(|_| scripts::ACR)) {
            write(file.path, file.mode, &file.text());
        }
        document + &format!("runcmd: {}\n", flow_yaml(&json!(scripts::RUNCMD)))
    }
}

/// The settings that add files to the servers' custom data, beside those of every node.
#[derive(Default)]
pub struct ServerFiles {
    pub audit_log: Option<AuditLog>,
    pub replica: bool,
    pub sign_in: bool,
    pub etcd_disk_size_gb: Option<u32>,
}

/// Checks the size before Azure has named anything. The stand-ins for those names are as long as real ones and do not
/// compress, so this counts about a kilobyte more than [`NodeSpec::custom_data`] will.
pub fn check_size(role: Role, machine: &Machine, settings: &NodeSettings, files: &ServerFiles) -> Result<(), TooLarge> {
    let mut random = fastrand::Rng::with_seed(0);
    let names: [String; 12] = std::array::from_fn(|_| (0..90).map(|_| random.alphanumeric()).collect());
    let [cluster, incarnation, server, api, client, vault, tenant, subscription, group, location, blobs, network] =
        &names;
    let subnet = format!(
        "/subscriptions/{}/resourceGroups/{network}/providers/Microsoft.Network/virtualNetworks/{blobs}/subnets/{api}",
        uuid::Uuid::nil()
    );
    let (tls_san, etcd) = (BTreeSet::new(), Etcd::default());
    let sign_in = files.sign_in.then(|| SignIn { client_id: client.clone(), tenant_id: tenant.clone() });
    let replica = files.replica.then(|| StoreUrls {
        vault_url: vault.clone(),
        container_url: blobs.clone(),
        audience: network.clone(),
    });
    let spec = NodeSpec {
        role,
        machine,
        version: "v1.35.10+rke2r1".parse().expect("it is a version"),
        image_version: "",
        settings,
        cluster_name: cluster,
        credentials: Credentials::first(incarnation),
        server_url: server,
        api_url: api,
        identity_client_id: client,
        vault_url: vault,
        cloud: &azure::Environment::UsGovernment.into(),
        tenant_id: tenant,
        subscription_id: subscription,
        resource_group: group,
        location,
        subnet_id: &subnet.parse().expect("it is a subnet's id"),
        outbound_type: OutboundType::LoadBalancer,
        auto_repair: false,
        server: (role == Role::Server).then(|| ServerSpec {
            etcd_disk_size_gb: files.etcd_disk_size_gb,
            tls_san: &tls_san,
            addresses: names[..4].to_vec(),
            access: ApiAccess { sign_in, ..ApiAccess::default() },
            public_api: true,
            etcd: &etcd,
            security_responder: false,
            snapshot_container_url: blobs,
            audit_log: files.audit_log.as_ref(),
            replica,
        }),
    };
    spec.custom_data().map(drop)
}
