//! One exchange over HTTP. Every request of this crate and of the SDK passes here.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use azure_core::error::ErrorKind;
use azure_core::http::headers::{AUTHORIZATION, HeaderName};
use azure_core::http::{
    AsyncRawResponse, ClientOptions, HttpClient, Method, RawResponse, Request, RetryOptions, Transport,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use time::OffsetDateTime;

use crate::error::{Cause, Fault, root_cause};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Resource Manager gives its services a minute to answer, and then answers 504 itself.
const READ_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Debug, Default)]
pub(crate) struct Http(Arc<OnceLock<Result<Arc<dyn HttpClient>>>>);

pub(crate) struct Reply {
    /// The method, host and path. Never the query, which can hold a signature.
    pub subject: String,
    response: RawResponse,
}

impl Http {
    pub fn through(client: Arc<dyn HttpClient>) -> Self {
        Self(Arc::new(OnceLock::from(Ok(client))))
    }

    /// Sends once. Any status outside 2xx is an error.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        self.exchange(request).await?.checked()
    }

    /// Options that make an SDK client send through us and leave retries to us.
    pub fn sdk_options(&self) -> ClientOptions {
        let transport = Some(Transport::new(Arc::new(self.clone())));
        ClientOptions { transport, retry: RetryOptions::none(), ..Default::default() }
    }

    async fn exchange(&self, request: &Request) -> Result<Reply> {
        let client = self.0.get_or_init(|| network(|name| std::env::var(name).ok())).clone()?;
        let url = request.url();
        let subject = format!("{} {}{}", request.method(), url.host_str().unwrap_or_default(), url.path());
        let outcome = async { client.execute_request(request).await?.try_into_raw_response().await }.await;
        match &outcome {
            Ok(response) => tracing::debug!("{subject}: {}", u16::from(response.status())),
            Err(error) => tracing::debug!("{subject}: {}", root_cause(error)),
        }
        match outcome {
            Ok(response) => Ok(Reply { subject, response }),
            Err(error) => {
                let failed = |cause| Error::new(subject, cause, vec![Fault::uncoded(root_cause(&error))]);
                Err(match error.kind() {
                    ErrorKind::Connection => {
                        failed(Cause::Unreachable).with_remedy("Check the network, HTTPS_PROXY and SSL_CERT_FILE.")
                    }
                    ErrorKind::Io => failed(Cause::NoReply),
                    _ => failed(Cause::Invalid),
                })
            }
        }
    }
}

/// Failures reach the SDK as our own error, which [`Error::from_sdk`] takes out again with its code and Retry-After.
#[async_trait::async_trait]
impl HttpClient for Http {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        // Key Vault's client opens with a request without a token, and needs to see the refusal.
        let wants_challenge = request.method() == Method::Get && request.headers().get_str(&AUTHORIZATION).is_err();
        let reply = self.exchange(request).await;
        let reply =
            reply.and_then(|reply| if wants_challenge && reply.status() == 401 { Ok(reply) } else { reply.checked() });
        let (status, headers, body) =
            reply.map_err(|error| azure_core::Error::new(ErrorKind::Other, error))?.response.deconstruct();
        Ok(AsyncRawResponse::from_bytes(status, headers, body.to_vec()))
    }
}

/// The error document of Azure Storage.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct XmlFault {
    code: String,
    message: String,
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.response.status().into()
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &'static str) -> Option<&str> {
        self.response.headers().get_optional_str(&HeaderName::from_static(name)).filter(|value| !value.is_empty())
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let value = self.header("retry-after")?.trim();
        value.parse().map(|seconds: u32| Duration::from_secs(seconds.into())).ok().or_else(|| {
            let date = |text| azure_core::time::parse_rfc7231(text).ok();
            let now = self.header("date").and_then(date).unwrap_or_else(OffsetDateTime::now_utc);
            Some((date(value)? - now).try_into().unwrap_or_default())
        })
    }

    pub fn body(&self) -> &[u8] {
        let body: &[u8] = self.response.body();
        body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii()
    }

    /// An empty body reads as `null`. The error leaves out serde's words, which can quote a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(if self.body().is_empty() { b"null" } else { self.body() })
            .map_err(|_| self.unexpected("the reply is not the JSON that was expected"))
    }

    pub fn unexpected(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(&self.subject, message)
    }

    /// A body that is no error document stays out of the error: a proxy's page may echo the request.
    fn checked(self) -> Result<Self> {
        if self.response.status().is_success() {
            return Ok(self);
        }
        let faults = match quick_xml::de::from_reader(self.body()) {
            Ok(XmlFault { code, message }) => vec![Fault { code: Some(code), message }],
            Err(_) => Fault::all_in(&self.json().unwrap_or_default()),
        };
        let cause = Cause::Status { status: self.status(), retry_after: self.retry_after() };
        Err(Error::new(self.subject, cause, faults))
    }
}

/// The real network, as the environment describes it.
pub(crate) fn network(lookup: impl Fn(&str) -> Option<String>) -> Result<Arc<dyn HttpClient>> {
    let variable = |name: &str| {
        [name, &name.to_ascii_lowercase()].into_iter().find_map(|name| lookup(name).filter(|value| !value.is_empty()))
    };
    // Only https goes through the proxy. The one plain endpoint, managed identity's, is local and answers with tokens.
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .user_agent(concat!("rke2-azure/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    if let Some(address) = variable("HTTPS_PROXY") {
        // The address stays out of the error, since it can hold a password.
        let proxy = reqwest::Proxy::https(address).map_err(|_| Error::invalid("HTTPS_PROXY", "it is not a URL"))?;
        builder =
            builder.proxy(proxy.no_proxy(variable("NO_PROXY").and_then(|hosts| reqwest::NoProxy::from_string(&hosts))));
    }
    if let Some(path) = variable("SSL_CERT_FILE") {
        let invalid = |reason| Error::invalid("SSL_CERT_FILE", reason);
        let pem = crate::settings::read_value(&path).map_err(invalid)?;
        let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
        builder = builder.tls_certs_only(roots.ok_or_else(|| invalid(format!("{path} holds no PEM certificate")))?);
    }
    match builder.build() {
        Ok(client) => Ok(Arc::new(client)),
        Err(error) => Err(Error::invalid("Setting up TLS", root_cause(&error))),
    }
}
