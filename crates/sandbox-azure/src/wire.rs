//! Requests and replies, as the services see them.

use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use serde_json::{Value, json};

use crate::seam::{Caller, VmId};

/// A reply either way, so that `?` can end a request with a refusal.
pub type Answer<T = Reply> = Result<T, Reply>;

/// How a request arrives, as a service's firewall sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Internet(Ipv4Addr),
    /// Through a service endpoint of the subnet with this id.
    Subnet(String),
    PrivateEndpoint,
    /// At the metadata service of this VM.
    Host(VmId),
    /// From whoever runs the sandbox, by no network.
    Operator,
}

/// One request.
pub struct Call {
    pub caller: Caller,
    pub origin: Origin,
    pub method: Method,
    /// In lower case, without a port.
    pub host: String,
    /// Percent-decoded, with one slash at the start and none at the end.
    pub path: String,
    pub query: Vec<(String, String)>,
    pub url: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Call {
    pub fn new(caller: Caller, origin: Origin, request: Request<Bytes>) -> Self {
        let host = host(&request);
        let (head, bytes) = request.into_parts();
        let scheme = if matches!(origin, Origin::Host(_)) { "http" } else { "https" };
        // Only a form's decoder is at hand, so what is special in a form alone is escaped first.
        let escaped = head.uri.path().trim_matches('/').replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
        let path: String = url::form_urlencoded::parse(escaped.as_bytes()).map(|(path, _)| path).collect();
        Self {
            caller,
            origin,
            method: head.method,
            url: format!("{scheme}://{host}{}", head.uri.path_and_query().map_or("/", |target| target.as_str())),
            host,
            path: format!("/{path}"),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
            headers: head.headers,
            body: serde_json::from_slice(&bytes).unwrap_or_default(),
            bytes,
        }
    }

    /// A query parameter, whose name matches in any letter case.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| value.to_str().ok())
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Whether it comes from whoever runs the sandbox, who passes every firewall and needs no token.
    pub fn is_operators(&self) -> bool {
        self.origin == Origin::Operator
    }

    /// This request's URL with one parameter set, as the link to a next page.
    pub fn url_with(&self, name: &str, value: &str) -> String {
        let others = self.query.iter().filter(|(key, _)| !key.eq_ignore_ascii_case(name));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(others).append_pair(name, value).finish();
        format!("{}?{query}", self.url.split('?').next().unwrap_or_default())
    }
}

/// The host that a request is for, in lower case and without a port.
pub fn host(request: &Request<Bytes>) -> String {
    let header = || request.headers().get("host")?.to_str().ok()?.split(':').next();
    request.uri().host().or_else(header).unwrap_or_default().to_ascii_lowercase()
}

/// One reply.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// How long it takes to arrive.
    pub latency: Duration,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Bytes::new(), latency: Duration::ZERO }
    }

    pub fn bytes(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.with("content-type", content_type)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::bytes(status, "application/json; charset=utf-8", body.to_string())
    }

    pub fn ok(body: &Value) -> Answer {
        Ok(Self::json(200, body))
    }

    /// Adds a header.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn into_response(self) -> Response<Bytes> {
        let start = Response::builder().status(self.status);
        let head = self.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
        head.body(self.body).unwrap_or_else(|error| refusal(400, "InvalidHeaderValue", error).into_response())
    }
}

/// An error in the shape that ARM and Key Vault share.
pub fn refusal(status: u16, code: &str, message: impl ToString) -> Reply {
    Reply::json(status, &json!({ "error": { "code": code, "message": message.to_string() } }))
}

/// Ends the request with a status, an error code and a formatted message.
macro_rules! refuse {
    ($status:expr, $code:expr, $($message:tt)+) => {
        return Err($crate::wire::refusal($status, $code, format!($($message)+)))
    };
}

pub(crate) use refuse;

/// The reply to what the sandbox does not model. No client retries it, or takes it for an absent resource.
pub fn not_modelled(call: &Call) -> Reply {
    refusal(400, "NotModelledBySandbox", format!("The sandbox does not serve {} {}.", call.method, call.url))
}
