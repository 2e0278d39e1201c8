//! The certificate of port 9345 (rancher/dynamiclistener, and k3s `pkg/cluster/https.go`).
//!
//! It is kept on the disk, and no change of the CA replaces it. A server that starts puts its own in a Secret, and
//! the others take it from there.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sandbox_azure::json::text;
use sandbox_nodes::encoding::{from_base64, to_base64};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use super::credentials::{self, tls};
use super::loops::{on_change, retry};
use super::settings::Settings;
use crate::files;
use crate::kube::Kube;
use crate::kube::SECRETS;
use crate::pki::Pair;

/// Under RKE2's TLS directory: the Secret as it was last seen, and the file that asks for a new certificate.
pub const CACHE: &str = "dynamic-cert.json";
pub const REGENERATE: &str = "dynamic-cert-regenerate";
const SECRET: &str = "rke2-serving";

#[derive(Clone)]
pub struct Listener(Arc<Mutex<TlsAcceptor>>);

impl Listener {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        if Path::new(&tls(REGENERATE)).exists() || !Path::new(&tls(CACHE)).exists() {
            let leaf = Pair::read(tls("server-ca"))?.issue("rke2", Some("rke2"), &credentials::hosts(settings))?;
            let data = json!({ "tls.crt": to_base64(leaf.cert), "tls.key": to_base64(leaf.key) });
            let secret = json!({ "metadata": { "name": SECRET }, "type": "kubernetes.io/tls", "data": data });
            files::write(tls(CACHE), secret.to_string(), 0o600)?;
            files::remove(tls(REGENERATE))?;
        }
        Ok(Self(Arc::new(Mutex::new(acceptor(&files::read(tls(CACHE))?.parse()?)?))))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Puts this certificate in the Secret, and then follows that for ever.
    pub async fn share(&self, kube: &Kube) {
        const FAILURE: &str = "Failed to update Secret kube-system/rke2-serving";
        let (path, watched) =
            (format!("{SECRETS}/{SECRET}"), format!("{SECRETS}?fieldSelector=metadata.name%3D{SECRET}"));
        let publish = async || {
            let own: Value = files::read(tls(CACHE))?.parse()?;
            kube.create(SECRETS, &own).await?;
            kube.patch(&path, &json!({ "data": own["data"] })).await
        };
        retry(FAILURE, publish).await;
        let follow = async || {
            let Some(mut secret) = kube.get(&path).await? else { return Ok(()) };
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = acceptor(&secret)?;
            secret["metadata"] = json!({ "name": SECRET });
            files::write(tls(CACHE), secret.to_string(), 0o600)
        };
        on_change(FAILURE, kube, &[&watched], Duration::from_secs(60), follow).await;
    }
}

fn acceptor(secret: &Value) -> anyhow::Result<TlsAcceptor> {
    let pem = |key: &str| anyhow::Ok(String::from_utf8(from_base64(text(&secret["data"][key]))?)?);
    Pair { cert: pem("tls.crt")?, key: pem("tls.key")? }.acceptor()
}
