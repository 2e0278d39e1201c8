//! Port 9345 (k3s `pkg/server/handlers`). The paths and who may call them are RKE2's. So are the bodies of those
//! that carry or rotate bootstrap data; the others are our own. It accepts the credentials that it started with.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use sandbox_azure::json::{items, text};
use sandbox_azure::server;
use sandbox_nodes::bootstrap::{SERVER, blocks, needs_reissue};
use sandbox_nodes::encoding::{from_base64, sha256, to_base64};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use super::credentials::tls;
use super::listener::Listener;
use super::log::{log, warn};
use super::settings::Settings;
use super::{bootstrap, local_etcd, members, rotation};
use crate::files;
use crate::kube::{Kube, SECRETS};
use crate::pki::Pair;

pub const NODE_NAME: &str = "rke2-Node-Name";
pub const NODE_PASSWORD: &str = "rke2-Node-Password";
/// A kubelet's certificate in base64, which RKE2 presents in the TLS handshake.
pub const CERTIFICATE: &str = "sandbox-Client-Certificate";

pub struct Supervisor {
    pub settings: Arc<Settings>,
    pub kube: Kube,
    pub server_password: String,
    pub agent_password: String,
    pub client_authorities: String,
    /// The password under which it saves to etcd. Unlike the one that it accepts, this follows a rotation.
    pub seal: Mutex<String>,
}

impl Supervisor {
    pub async fn listen(self, certificate: Listener) -> anyhow::Result<()> {
        let (listener, supervisor) = (TcpListener::bind("0.0.0.0:9345").await?, Arc::new(self));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, supervisor) = (certificate.acceptor(), supervisor.clone());
                tokio::spawn(async move {
                    if let Ok(stream) = acceptor.accept(stream).await {
                        server::serve(stream, |request| supervisor.answer(request)).await;
                    }
                });
            }
        });
        Ok(())
    }

    async fn answer(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Infallible> {
        let outcome = self.route(&request).await;
        let (status, body) = outcome.unwrap_or_else(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")));
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        Ok(response)
    }

    async fn route(&self, request: &Request<Bytes>) -> anyhow::Result<(StatusCode, String)> {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is =
            |user, password| header("authorization") == format!("Basic {}", to_base64(format!("{user}:{password}")));
        let server = is("server", &self.server_password);
        let certificate = String::from_utf8(from_base64(header(CERTIFICATE))?)?;
        let signed = |authority: &String| !certificate.is_empty() && !needs_reissue(&certificate, authority);
        let agent = is("node", &self.agent_password) || blocks(&self.client_authorities).iter().any(signed);
        let body = match request.uri().path() {
            "/ping" => return Ok((StatusCode::OK, "pong".into())),
            "/cacerts" => return Ok((StatusCode::OK, files::read(tls("server-ca.crt"))?)),
            _ if !agent && !server => return Ok((StatusCode::UNAUTHORIZED, "not authorized".into())),
            "/v1-rke2/config" | "/v1-rke2/apiservers" | "/v1-rke2/client-kubelet.crt" if !agent => {
                return Ok((StatusCode::FORBIDDEN, "forbidden".into()));
            }
            "/v1-rke2/config" => json!(self.settings.config.must_match()),
            "/v1-rke2/apiservers" => self.api_servers().await?,
            "/v1-rke2/client-kubelet.crt" => {
                let node = header(NODE_NAME);
                if !self.check_password(node, header(NODE_PASSWORD)).await? {
                    let refusal = "Node password rejected, duplicate hostname or contents of \
                        '/etc/rancher/node/password' may not match server node-passwd entry";
                    warn(&format!("{node}: {refusal}"));
                    // A server needs its kubelet before there is an API, so its own password is checked too late to
                    // stop it.
                    if node != self.settings.node {
                        return Ok((StatusCode::FORBIDDEN, refusal.into()));
                    }
                }
                json!(Pair::read(tls("client-ca"))?.issue(&format!("system:node:{node}"), Some("system:nodes"), &[])?)
            }
            _ if !server => return Ok((StatusCode::FORBIDDEN, "forbidden".into())),
            "/v1-rke2/server-bootstrap" => {
                let stored = bootstrap::load().await.ok().flatten().and_then(|it| it.open(&self.server_password).ok());
                json!(bootstrap::to_wire(&stored.unwrap_or_else(|| bootstrap::read_from(SERVER))))
            }
            "/v1-rke2/token" | "/v1-rke2/cert/cacerts" => return self.rotate(request).await,
            "/db/info" => json!(local_etcd::local().members().await?),
            _ => return Ok((StatusCode::NOT_FOUND, "not found".into())),
        };
        Ok((StatusCode::OK, body.to_string()))
    }

    async fn rotate(&self, request: &Request<Bytes>) -> anyhow::Result<(StatusCode, String)> {
        if request.method() != Method::PUT {
            return Ok((StatusCode::METHOD_NOT_ALLOWED, "method not allowed".into()));
        }
        let body: Value = serde_json::from_slice(request.body())?;
        let mut seal = self.seal.lock().await;
        let (component, success, outcome) = if request.uri().path() == "/v1-rke2/token" {
            ("token", StatusCode::OK, rotation::token(text(&body["newToken"])).await.map(|new| *seal = new))
        } else {
            let (staged, force) = (serde_json::from_value(body)?, request.uri().query() == Some("force=true"));
            ("certificate", StatusCode::NO_CONTENT, rotation::authorities(&staged, force, &seal).await)
        };
        Ok(outcome.map_or_else(|error| hidden(component, &error), |()| (success, String::new())))
    }

    async fn api_servers(&self) -> anyhow::Result<Value> {
        let endpoints = self.kube.get("/api/v1/namespaces/default/endpoints/kubernetes").await?.unwrap_or_default();
        Ok(items(&endpoints["subsets"][0]["addresses"]).iter().map(|address| address["ip"].clone()).collect())
    }

    /// The first password given for a name is kept, and must be given from then on.
    async fn check_password(&self, node: &str, password: &str) -> anyhow::Result<bool> {
        let (name, hash) = (members::password_secret(node), to_base64(sha256(password)));
        let secret = json!({ "metadata": { "name": name }, "immutable": true, "data": { "hash": hash } });
        self.kube.create(SECRETS, &secret).await?;
        let kept = self.kube.get(&format!("{}/{name}", SECRETS)).await?;
        Ok(kept.is_some_and(|kept| kept["data"]["hash"] == hash))
    }
}

/// The caller gets only a number, by which the cause can be found in the log.
fn hidden(component: &str, error: &anyhow::Error) -> (StatusCode, String) {
    let message = format!("{component} error ID {:05}", fastrand::u32(..100_000));
    log("error", &format!("{message}: {error:#}"));
    let body = json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": 500,
    });
    (StatusCode::INTERNAL_SERVER_ERROR, body.to_string())
}
