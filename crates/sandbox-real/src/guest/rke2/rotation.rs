//! What a server does when it is asked to rotate a credential (k3s `pkg/server/handlers/{token,cert}.go`).
//!
//! It works on this disk and then saves all of it in etcd. That reaches no other server, nor this one's own port 9345,
//! which accepts what it read when it started.

use anyhow::{Context, ensure};
use sandbox_nodes::bootstrap::{ENCRYPTION_STATE, SERVER, SERVER_CA};
use sandbox_nodes::rke2_config::Token;
use serde_json::json;

use super::bootstrap::{self, Wire, now};
use super::credentials::{tls, token_path};
use super::listener::REGENERATE;
use super::remote::secure_token;
use crate::kube::Kube;
use crate::{files, pki};

/// Returns the new password, which is that of etcd's copy from then on.
pub async fn token(new: &str) -> anyhow::Result<String> {
    let new = if new.is_empty() { pki::random_hex() } else { Token::parse(new)?.password };
    let old = bootstrap::edit(|disk| {
        let old = disk.password("server").context("server token not found")?.to_owned();
        let agent = disk.password("node").filter(|agent| *agent != old).unwrap_or(&new).to_owned();
        disk.set_passwords(&new, &agent, now());
        files::write(token_path(), secure_token(disk.text(SERVER_CA), "server", &new) + "\n", 0o600)?;
        Ok(old)
    })?;
    bootstrap::reseal(&old, &new).await?;
    bootstrap::save(bootstrap::read_from(SERVER), &new).await?;
    Ok(new)
}

pub async fn authorities(staged: &Wire, force: bool, password: &str) -> anyhow::Result<()> {
    ensure!(force, "failed to validate new CA certificates and keys: the sandbox's rke2 follows no chain to the old");
    let saved = bootstrap::read_from(SERVER).with_authorities(&bootstrap::from_wire(staged)?);
    bootstrap::save(saved, password).await?;
    files::write(tls(REGENERATE), "", 0o600)
}

/// Each start puts the stage and hash of this disk's encryption configuration on its Node.
pub async fn annotate(kube: &Kube, node: &str) -> anyhow::Result<()> {
    let (path, state) = (format!("/api/v1/nodes/{node}"), files::read(format!("{SERVER}/{ENCRYPTION_STATE}"))?);
    kube.get(&path).await?.context("the Node does not exist yet")?;
    kube.patch(&path, &json!({ "metadata": { "annotations": { "rke2.io/encryption-config-hash": state } } })).await
}
