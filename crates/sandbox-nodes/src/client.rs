//! A program on a VM calling Azure with the VM's managed identity.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use sandbox_azure::cloud;
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::{Azure, VmId};
use serde_json::Value;

use super::protocol::Proxy;

/// Why a call did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// No answer came.
    #[error("{0}")]
    Unreachable(String),
    /// The service answered with an error.
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
}

/// One identity on one VM, with tokens for one audience.
#[derive(Clone)]
pub struct Client {
    pub azure: Azure,
    pub vm: VmId,
    /// The client id of the identity. With none, the metadata service picks the VM's only one.
    pub identity: Option<String>,
    pub audience: String,
    pub proxy: Option<Proxy>,
}

impl Client {
    /// Makes one request. Only a success is `Ok`.
    pub async fn send(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Result<Response<Bytes>, Failure> {
        let bearer = format!("Bearer {}", self.token().await?);
        self.exchange(method, url, &[headers, &[("authorization", &bearer)]].concat(), body.into()).await
    }

    /// Reads JSON.
    pub async fn get(&self, url: &str) -> Result<Value, Failure> {
        Ok(json(&self.send(Method::GET, url, &[], "").await?))
    }

    /// Reads JSON that may not exist.
    pub async fn find(&self, url: &str) -> Result<Option<Value>, Failure> {
        match self.get(url).await {
            Err(Failure::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Reads every page of an ARM list.
    pub async fn list(&self, url: &str) -> Result<Vec<Value>, Failure> {
        let (mut all, mut next) = (Vec::new(), url.to_owned());
        while !next.is_empty() {
            let page = self.get(&next).await?;
            all.extend_from_slice(items(&page["value"]));
            next = text(&page["nextLink"]).to_owned();
        }
        Ok(all)
    }

    /// Writes JSON, with `If-Match` if it has an `etag`, and waits for the end of the operation that this starts.
    pub async fn write(&self, method: Method, url: &str, body: &Value) -> Result<(), Failure> {
        let mut headers = vec![("content-type", "application/json")];
        headers.extend(body["etag"].as_str().map(|etag| ("if-match", etag)));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.send(method, url, &headers, body).await?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let Some(operation) = header("azure-asyncoperation").or(header("location")) else { return Ok(()) };
        loop {
            let poll = self.send(Method::GET, operation, &[], "").await?;
            let state = json(&poll);
            match text(&state["status"]) {
                "Failed" | "Canceled" => {
                    let message = format!("the operation on {url} failed: {}", explain(&poll));
                    return Err(Failure::Refused { status: StatusCode::CONFLICT, message });
                }
                "Succeeded" | "" if poll.status() != StatusCode::ACCEPTED => return Ok(()),
                _ => tokio::time::sleep(self.azure.scaled(Duration::from_secs(5)).max(Duration::from_millis(5))).await,
            }
        }
    }

    /// Posts a form that is its own credential, and reads the JSON of the reply.
    pub async fn post_form(&self, url: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        Ok(json(&self.exchange(Method::POST, url, &headers, form.into()).await?))
    }

    /// Reads JSON with a token that is not the VM's, or with none.
    pub async fn get_as(&self, token: Option<&str>, url: &str) -> Result<Value, Failure> {
        let bearer = token.map(|token| format!("Bearer {token}"));
        let headers = Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        Ok(json(&self.exchange(Method::GET, url, &headers, Bytes::new()).await?))
    }

    /// An access token from the metadata service.
    pub async fn token(&self) -> Result<String, Failure> {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("api-version", "2018-02-01"), ("resource", &self.audience)])
            .extend_pairs(self.identity.iter().map(|id| ("client_id", id)))
            .finish();
        let url = format!("http://{}/metadata/identity/oauth2/token?{query}", cloud::IMDS_HOST);
        let response = self.exchange(Method::GET, &url, &[("metadata", "true")], Bytes::new()).await?;
        Ok(text(&json(&response)["access_token"]).to_owned())
    }

    async fn exchange(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Response<Bytes>, Failure> {
        let what = format!("{method} {}", url.split('?').next().unwrap_or(url));
        let request = headers.iter().fold(Request::builder(), |request, (name, value)| request.header(*name, *value));
        let request = request.method(method).uri(url).body(body);
        let request = request.map_err(|error| Failure::Unreachable(format!("{what}: {error}")))?;
        let host = request.uri().host().unwrap_or_default();
        let proxied =
            host != cloud::IMDS_HOST && self.proxy.as_ref().is_some_and(|proxy| proxy.for_host(host).is_some());
        let response = match proxied {
            true => self.azure.request_by_proxy(&self.vm, request).await,
            false => self.azure.request(&self.vm, request).await,
        };
        let response = response.map_err(|blocked| Failure::Unreachable(format!("{what} timed out ({blocked})")))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Failure::Refused { status, message: format!("{what}: {status}: {}", explain(&response)) }),
        }
    }
}

fn json(response: &Response<Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap_or_default()
}

/// An error's code and message, in the shapes of ARM, Key Vault, the metadata service and Blob Storage.
fn explain(response: &Response<Bytes>) -> String {
    let body = json(response);
    let error = &body["error"];
    let storage = response.headers().get("x-ms-error-code").and_then(|code| code.to_str().ok()).unwrap_or_default();
    let parts = [error, &error["code"], &error["innererror"]["code"], &error["message"], &body["error_description"]];
    parts.map(text).into_iter().chain([storage]).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}
