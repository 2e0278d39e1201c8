//! A small client of the Kubernetes API, on plain JSON.

use std::time::Duration;

use anyhow::{Context, bail};
use http::{Method, StatusCode};
use reqwest::{Certificate, Client, Identity};
use sandbox_azure::json::{items, text};
use serde_json::Value;
use time::OffsetDateTime;
use time::macros::format_description;

use super::pki::Pair;

pub const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";

#[derive(Clone)]
pub struct Kube {
    http: Client,
    url: String,
}

impl Kube {
    /// A client of port 6443 on `host`.
    pub fn new(host: impl std::fmt::Display, server_ca: &str, client: &Pair) -> anyhow::Result<Self> {
        let http = Client::builder()
            .no_proxy()
            .tls_certs_only(Certificate::from_pem_bundle(server_ca.as_bytes())?)
            .identity(Identity::from_pem(format!("{}{}", client.cert, client.key).as_bytes())?)
            .connect_timeout(Duration::from_secs(3))
            .timeout(Duration::from_secs(10))
            .build()?;
        Ok(Self { http, url: format!("https://{host}:6443") })
    }

    pub async fn is_ready(&self) -> bool {
        self.http.get(format!("{}/readyz", self.url)).send().await.is_ok_and(|reply| reply.status().is_success())
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Option<Value>> {
        self.send(Method::GET, path, None, StatusCode::NOT_FOUND).await
    }

    /// The items of a collection. A kind that does not exist has none.
    pub async fn list(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        Ok(match self.get(path).await?.map(|mut list| list["items"].take()) {
            Some(Value::Array(items)) => items,
            _ => Vec::new(),
        })
    }

    /// etcd's revision. Without a watch cache it holds for every collection, and even a kubelet may list Services.
    pub async fn revision(&self) -> anyhow::Result<String> {
        let list = self.get("/api/v1/services?limit=1").await?.unwrap_or_default();
        Ok(text(&list["metadata"]["resourceVersion"]).to_owned())
    }

    /// Returns when one of `collections` has changed since `revision`, when the API fails, or after `patience`.
    pub async fn await_change(&self, collections: &[&str], revision: &str, patience: Duration) {
        let watch = async |collection: &&str| {
            let request = self.http.get(format!("{}{collection}", self.url)).timeout(patience);
            request.query(&[("watch", "1"), ("resourceVersion", revision)]).send().await?.chunk().await
        };
        // Whatever the outcome, the caller looks again.
        let _ = futures::future::select_all(collections.iter().map(|collection| Box::pin(watch(collection)))).await;
    }

    /// Creates an object, unless it exists.
    pub async fn create(&self, collection: &str, object: &Value) -> anyhow::Result<()> {
        self.send(Method::POST, collection, Some(("json", object)), StatusCode::CONFLICT).await.map(drop)
    }

    /// Creates or changes an object, by server-side apply.
    pub async fn apply(&self, collection: &str, object: &Value) -> anyhow::Result<Value> {
        let path = format!("{collection}/{}?fieldManager=rke2&force=true", name(object));
        let applied =
            self.send(Method::PATCH, &path, Some(("apply-patch+yaml", object)), StatusCode::NOT_FOUND).await?;
        applied.with_context(|| format!("{collection} does not exist"))
    }

    /// Sends a strategic merge patch, unless the object is gone.
    pub async fn patch(&self, path: &str, patch: &Value) -> anyhow::Result<()> {
        let body = Some(("strategic-merge-patch+json", patch));
        self.send(Method::PATCH, path, body, StatusCode::NOT_FOUND).await.map(drop)
    }

    pub async fn delete(&self, path: &str) -> anyhow::Result<()> {
        self.send(Method::DELETE, path, None, StatusCode::NOT_FOUND).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
        harmless: StatusCode,
    ) -> anyhow::Result<Option<Value>> {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.url));
        if let Some((media, body)) = body {
            request = request.header("content-type", format!("application/{media}")).body(body.to_string());
        }
        let reply = request.send().await?;
        let status = reply.status();
        if status == harmless {
            return Ok(None);
        }
        let body: Value = serde_json::from_slice(&reply.bytes().await?).unwrap_or_default();
        if !status.is_success() {
            bail!("{method} {path}: {status}: {}", text(&body["message"]));
        }
        Ok(Some(body))
    }
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

/// The path of a namespaced object of the core group.
pub fn path(resource: &str, object: &Value) -> String {
    format!("/api/v1/namespaces/{}/{resource}/{}", namespace(object), name(object))
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether one of an object's conditions is true.
pub fn has_condition(object: &Value, kind: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|found| found["type"] == kind && found["status"] == "True")
}

/// The time, in a form that both `Time` and `MicroTime` accept.
pub fn now() -> String {
    let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:6]Z");
    OffsetDateTime::now_utc().format(format).unwrap_or_default()
}
