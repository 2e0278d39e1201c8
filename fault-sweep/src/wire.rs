//! The network between the provider, for one run of Terraform, and the sandbox, with what can go wrong.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, Body, HttpClient, Method, Request};
use bytes::Bytes;
use sandbox_azure::{Sandbox, cloud};
use tokio::sync::Notify;

/// The troubles of one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Troubles {
    /// The share of writes that Azure refuses for good, that fail in a way that passes, and whose reply is lost.
    pub refused: f64,
    pub failed: f64,
    pub lost: f64,
    /// The process dies just after this write has reached Azure.
    pub crash_after: Option<u64>,
    /// The reply to this write takes twenty minutes.
    pub stall_after: Option<u64>,
}

pub struct Wire {
    pub sandbox: Sandbox,
    troubles: Troubles,
    chance: Mutex<fastrand::Rng>,
    writes: AtomicU64,
    /// Told when the process dies.
    pub crash: Notify,
}

impl Wire {
    pub fn new(sandbox: &Sandbox, troubles: Troubles, chance: fastrand::Rng) -> Arc<Self> {
        let (writes, crash) = Default::default();
        Arc::new(Self { sandbox: sandbox.clone(), troubles, chance: chance.into(), writes, crash })
    }

    /// How many writes have reached Azure's management API.
    pub fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    fn happens(&self, share: f64) -> bool {
        self.chance.lock().expect("drawing does not panic").f64() < share
    }
}

impl std::fmt::Debug for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.troubles.fmt(f)
    }
}

#[async_trait::async_trait]
impl HttpClient for Wire {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let is_write = request.method() != Method::Get && request.url().host_str() == Some(cloud::ARM_HOST);
        for (share, status, code) in
            [(self.troubles.refused, 400, "Injected"), (self.troubles.failed, 500, "InternalError")]
        {
            if is_write && self.happens(share) {
                let body = serde_json::json!({ "error": { "code": code, "message": "The sweep failed this write." } });
                return Ok(AsyncRawResponse::from_bytes(status.into(), Headers::new(), body.to_string()));
            }
        }
        let head = http::Request::builder().method(request.method().as_str()).uri(request.url().as_str());
        let head =
            request.headers().iter().fold(head, |head, (name, value)| head.header(name.as_str(), value.as_str()));
        let body = if let Body::Bytes(bytes) = request.body() { bytes.clone() } else { Bytes::new() };
        let reply = self.sandbox.handle(head.body(body).expect("the SDK's request is valid HTTP")).await;
        tracing::debug!(
            "{} {}: {:?}",
            request.method(),
            request.url().path(),
            reply.as_ref().map(http::Response::status)
        );

        let write = is_write.then(|| self.writes.fetch_add(1, Ordering::Relaxed));
        if is_write && write == self.troubles.stall_after {
            tokio::time::sleep(std::time::Duration::from_mins(20)).await;
        }
        if is_write && write == self.troubles.crash_after {
            self.crash.notify_one();
            std::future::pending::<()>().await;
        }
        let reply = reply.ok().filter(|_| !(is_write && self.happens(self.troubles.lost)));
        let reply = reply.ok_or_else(|| azure_core::Error::with_message(ErrorKind::Io, "the reply was lost"))?;
        let mut headers = Headers::new();
        for (name, value) in reply.headers() {
            headers.insert(name.to_string(), value.to_str().unwrap_or_default().to_owned());
        }
        Ok(AsyncRawResponse::from_bytes(reply.status().as_u16().into(), headers, reply.into_body()))
    }
}
