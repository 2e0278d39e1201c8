//! A cloud in memory: it describes itself and issues tokens, and leaves every other request to the test.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use azure_core::error::ErrorKind;
use azure_core::http::headers::{HeaderName, Headers};
use azure_core::http::{AsyncRawResponse, Body, HttpClient, Request};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{Azure, Settings};

pub const SUBSCRIPTION: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";
pub const CLIENT_SECRET: &str = "client~secret+value";
/// A resource, for tests to which it does not matter which.
pub const THING: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/loadBalancers/thing";

#[derive(Clone, Debug)]
pub enum Answer {
    Reply { status: u16, headers: Vec<(String, String)>, body: String },
    Unreachable,
    Lost,
}

pub fn reply(status: u16, body: impl ToString) -> Answer {
    Answer::Reply { status, headers: Vec::new(), body: body.to_string() }
}

pub fn refusal(status: u16, code: &str) -> Answer {
    reply(status, json!({"error": {"code": code, "message": "No."}}))
}

impl Answer {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if let Self::Reply { headers, .. } = &mut self {
            headers.push((name.to_ascii_lowercase(), value.to_owned()));
        }
        self
    }
}

#[derive(Clone)]
pub struct Seen {
    pub request: Request,
    /// Milliseconds since the fake was made.
    pub at: u128,
}

impl Seen {
    pub fn line(&self) -> String {
        format!("{} {}", self.request.method(), self.request.url())
    }

    pub fn header(&self, name: &'static str) -> Option<&str> {
        self.request.headers().get_optional_str(&HeaderName::from_static(name))
    }

    pub fn body(&self) -> &[u8] {
        let Body::Bytes(bytes) = self.request.body() else { panic!("the body is a stream") };
        bytes
    }

    pub fn form(&self, key: &str) -> String {
        url::form_urlencoded::parse(self.body()).find(|(name, _)| name == key).unwrap_or_default().1.into_owned()
    }
}

pub struct Fake {
    started: Instant,
    answer: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    /// Used up first, before logins succeed.
    pub login_answers: Mutex<VecDeque<Answer>>,
    pub token_seconds: Mutex<u64>,
    pub metadata: Mutex<Value>,
    seen: Mutex<Vec<Seen>>,
}

impl Fake {
    pub fn answering(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            started: Instant::now(),
            answer: Box::new(answer),
            login_answers: Mutex::default(),
            token_seconds: Mutex::new(3600),
            metadata: Mutex::new(metadata("arm.test")),
            seen: Mutex::default(),
        })
    }

    /// Gives these answers in turn, and the last one from then on.
    pub fn scripted(answers: impl IntoIterator<Item = Answer>) -> Arc<Self> {
        let answers = Mutex::new(VecDeque::from_iter(answers));
        Self::answering(move |_| {
            let mut answers = answers.lock().unwrap();
            if answers.len() > 1 { answers.pop_front().unwrap() } else { answers[0].clone() }
        })
    }

    pub fn azure(self: &Arc<Self>) -> Azure {
        Azure::with_transport(Settings { client_secret: Some(CLIENT_SECRET.into()), ..settings() }, self.clone())
    }

    pub fn seen_at(&self, host: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|seen| seen.request.url().host_str() == Some(host)).cloned().collect()
    }

    pub fn arm(&self) -> Vec<Seen> {
        self.seen_at("arm.test")
    }

    pub fn logins(&self) -> Vec<Seen> {
        self.seen_at("login.test")
    }

    fn log_in(&self) -> Answer {
        self.login_answers.lock().unwrap().pop_front().unwrap_or_else(|| {
            let token = token(json!({"oid": "object", "tid": "tenant", "idtyp": "app"}), self.logins().len());
            reply(200, json!({"access_token": token, "expires_in": *self.token_seconds.lock().unwrap()}))
        })
    }
}

/// Our cloud and an application in it, with no way to log in yet.
pub fn settings() -> Settings {
    Settings {
        metadata_host: Some("metadata.test".into()),
        tenant_id: Some("tenant".into()),
        client_id: Some("client".into()),
        use_cli: Some(false),
        ..Default::default()
    }
}

pub fn metadata(arm_host: &str) -> Value {
    json!({
        "name": "Fake",
        "resourceManager": format!("https://{arm_host}/"),
        "authentication": {"loginEndpoint": "https://login.test/", "audiences": ["https://audience.test/"]},
        "suffixes": {"keyVaultDns": "vault.test", "storage": "storage.test"},
    })
}

/// A token whose signature is its serial number.
pub fn token(claims: Value, serial: usize) -> String {
    format!("e30.{}.{serial}", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

#[async_trait::async_trait]
impl HttpClient for Fake {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let seen = Seen { request: request.clone(), at: self.started.elapsed().as_millis() };
        self.seen.lock().unwrap().push(seen.clone());
        tokio::task::yield_now().await;
        let answer = match request.url().host_str() {
            Some("metadata.test") => reply(200, self.metadata.lock().unwrap()),
            Some("login.test") => self.log_in(),
            _ => (self.answer)(&seen),
        };
        match answer {
            Answer::Reply { status, headers: pairs, body } => {
                let mut headers = Headers::new();
                pairs.into_iter().for_each(|(name, value)| headers.insert(name, value));
                Ok(AsyncRawResponse::from_bytes(status.into(), headers, body))
            }
            Answer::Unreachable => Err(azure_core::Error::with_message(ErrorKind::Connection, "connection refused")),
            Answer::Lost => Err(azure_core::Error::with_message(ErrorKind::Io, "connection reset")),
        }
    }
}

impl fmt::Debug for Fake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fake")
    }
}

#[track_caller]
pub fn assert_says(error: &impl fmt::Display, words: &[&str]) {
    let said = error.to_string();
    assert!(words.iter().all(|word| said.contains(word)), "{words:?} are not all in: {said}");
}
