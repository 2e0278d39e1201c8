//! A server's authorities, and the certificates that it signs with them (k3s `pkg/daemons/control/deps`).

use std::path::Path;

use anyhow::Context;
use sandbox_nodes::bootstrap::{AUTHORITIES, SERVER, SERVICE_KEY, blocks, needs_reissue};
use sandbox_nodes::encoding::to_base64;
use serde_json::json;

use super::bootstrap;
use super::settings::Settings;
use crate::files;
use crate::layout::{CLUSTER_ID, DATA, TLS};
use crate::pki::{self, Pair};

pub const ADMIN_KUBECONFIG: &str = "/etc/rancher/rke2/rke2.yaml";

pub const LOCAL_URL: &str = "https://127.0.0.1:9345";

/// A path under RKE2's TLS directory.
pub fn tls(name: &str) -> String {
    format!("{TLS}/{name}")
}

/// Makes each shared file that is missing, and writes the configured passwords. Then it makes this server's own
/// kubeconfigs, and those of its certificates that are missing or that another CA signed.
pub fn generate(settings: &Settings, password: &str) -> anyhow::Result<()> {
    for stem in AUTHORITIES.iter().filter(|stem| Pair::read(format!("{SERVER}/{stem}")).is_err()) {
        Pair::authority(&stem.replace("tls/", "rke2-").replace('/', "-"))?.write(format!("{SERVER}/{stem}"))?;
    }
    if !Path::new(CLUSTER_ID).exists() {
        files::write(CLUSTER_ID, pki::random_hex(), 0o600)?;
    }
    let agent_password = settings.secret("agent-token")?.unwrap_or(password.into());
    let provider = settings.text("secrets-encryption-provider").unwrap_or("aescbc".into());
    let signer = bootstrap::edit(|disk| {
        if disk.text(SERVICE_KEY).is_empty() {
            let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
            disk.write(SERVICE_KEY, key.serialize_pem(), bootstrap::now());
        }
        disk.set_passwords(password, &agent_password, bootstrap::now());
        disk.start_encryption(&provider, to_base64(pki::random_hex()), bootstrap::now());
        let signer = blocks(disk.text(SERVICE_KEY)).into_iter().find(|block| block.contains("PRIVATE KEY"));
        signer.context("service.key does not contain a valid RSA or ECDSA private key")
    })?;
    files::write(tls("service.current.key"), signer, 0o600)?;

    let (own, public) = (own_hosts(settings), hosts(settings));
    for (authority, stem, name, group, hosts) in [
        ("server-ca", "serving-kube-apiserver", "kube-apiserver", None, &public[..]),
        ("client-ca", "client-admin", "system:admin", Some("system:masters"), &[]),
        // Its controllers share these rights, which saves making a service account for each.
        ("client-ca", "client-controller", "system:kube-controller-manager", Some("system:masters"), &[]),
        ("client-ca", "client-scheduler", "system:kube-scheduler", None, &[]),
        ("etcd/server-ca", "etcd/client", "etcd-client", None, &[]),
        ("etcd/server-ca", "etcd/server-client", "etcd-server", None, &own),
        ("etcd/peer-ca", "etcd/peer-server-client", "etcd-peer", None, &own),
    ] {
        let signer = Pair::read(tls(authority))?;
        if Pair::read(tls(stem)).ok().is_none_or(|leaf| needs_reissue(&leaf.cert, &signer.cert)) {
            signer.issue(name, group, hosts).with_context(|| tls(authority))?.write(tls(stem))?;
        }
    }

    let mode = settings.text("write-kubeconfig-mode").and_then(|mode| u32::from_str_radix(&mode, 8).ok());
    let authority = files::read(tls("server-ca.crt"))?;
    for (path, stem, mode) in [
        (ADMIN_KUBECONFIG.to_owned(), "client-admin", mode.unwrap_or(0o600)),
        (kubeconfig_path("controller"), "client-controller", 0o600),
        (kubeconfig_path("scheduler"), "client-scheduler", 0o600),
    ] {
        files::write(path, kubeconfig(&authority, &Pair::read(tls(stem))?)?, mode)?;
    }
    Ok(())
}

/// The names and addresses that the API server and the supervisor answer to.
pub fn hosts(settings: &Settings) -> Vec<String> {
    let service = ["kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(str::to_owned);
    [&own_hosts(settings)[..], &service, &settings.config.split_list("tls-san")].concat()
}

fn own_hosts(settings: &Settings) -> [String; 4] {
    ["localhost".into(), "127.0.0.1".into(), settings.address.to_string(), settings.node.clone()]
}

pub fn kubeconfig_path(component: &str) -> String {
    format!("{DATA}/server/cred/{component}.kubeconfig")
}

/// A kubeconfig for this node's own port 6443.
pub fn kubeconfig(authority: &str, client: &Pair) -> anyhow::Result<String> {
    let [authority, cert, key] = [authority, &client.cert, &client.key].map(to_base64);
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "default",
            "cluster": { "server": "https://127.0.0.1:6443", "certificate-authority-data": authority },
        }],
        "users": [{ "name": "default", "user": { "client-certificate-data": cert, "client-key-data": key } }],
        "contexts": [{ "name": "default", "context": { "cluster": "default", "user": "default" } }],
        "current-context": "default",
    });
    Ok(serde_saphyr::to_string(&config)?)
}

pub fn token_path() -> String {
    format!("{DATA}/server/token")
}
