//! Azure Resource Manager, on raw JSON so that a read, a change and a write lose no field.

mod address;
mod operation;

use std::collections::BTreeSet;
use std::time::Duration;

use azure_core::http::{Method, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::error::Stage;
use crate::http::Reply;
use crate::retry::{Repeat, redo};
use crate::{Azure, Error, Result};
pub use operation::Operation;

/// A request in the making. Every way to send it retries what is safe to retry.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call {
    azure: Azure,
    path: String,
    query: Vec<(String, String)>,
    condition: Option<(&'static str, String)>,
    patience: Option<Duration>,
}

impl Azure {
    /// Addresses a [`crate::ResourceId`], or the path of a collection or an action. The path is not yet encoded.
    pub fn at(&self, path: impl AsRef<str>) -> Call {
        Call { azure: self.clone(), path: path.as_ref().to_owned(), query: Vec::new(), condition: None, patience: None }
    }
}

impl Call {
    /// Adds a parameter. `api-version` replaces the one that the path implies.
    pub fn query(mut self, key: &str, value: impl AsRef<str>) -> Self {
        self.query.push((key.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Acts only if the resource still has this ETag. `None` sets no condition.
    pub fn if_match(mut self, etag: Option<&str>) -> Self {
        self.condition = etag.map(|etag| ("if-match", etag.to_owned())).or(self.condition);
        self
    }

    /// Acts only if the resource does not exist, where the service supports that.
    pub fn if_none_match(mut self) -> Self {
        self.condition = Some(("if-none-match", "*".to_owned()));
        self
    }

    /// Has a PUT, PATCH or DELETE wait only so long for another operation to make way.
    pub fn patient_for(mut self, patience: Duration) -> Self {
        self.patience = Some(patience);
        self
    }

    /// `None` only when Azure says that the resource does not exist.
    pub async fn get(self) -> Result<Option<Value>> {
        match self.read(self.url().await?, Repeat::Freely).await {
            Ok(reply) => object(&reply).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Like [`Self::get`], keeping only what `T` has. That takes far less memory for a large resource.
    pub async fn get_as<T: DeserializeOwned>(self) -> Result<Option<T>> {
        match self.read(self.url().await?, Repeat::Freely).await {
            Ok(reply) => reply.json().map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The items of every page. A missing parent is an error that [`Error::is_not_found`].
    pub async fn list(self) -> Result<Vec<Value>> {
        self.list_as().await
    }

    /// Like [`Self::list_as`], where a collection whose parent is gone is empty.
    pub async fn list_or_empty<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        empty_if_gone(self.list_as().await)
    }

    /// Like [`Self::list`], keeping only what `T` has of each item.
    pub async fn list_as<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.pages(|item| item).await
    }

    /// Like [`Self::list_or_empty`], keeping only what `read` makes of each item. One page's JSON is held at a time.
    pub async fn list_with<T>(self, read: impl Fn(Value) -> T) -> Result<Vec<T>> {
        empty_if_gone(self.pages(read).await)
    }

    async fn pages<T: DeserializeOwned, U>(self, read: impl Fn(T) -> U) -> Result<Vec<U>> {
        let mut url = self.url().await?;
        let mut items = Vec::new();
        let mut visited = BTreeSet::new();
        while visited.insert(url.clone()) {
            let reply = self.read(url.clone(), Repeat::Freely).await?;
            // Lists of images are bare arrays.
            let page = match reply.body().starts_with(b"[") {
                true => Page { value: reply.json()?, next_link: None },
                false => reply.json()?,
            };
            items.extend(page.value.into_iter().map(&read));
            let Some(next) = page.next_link.filter(|link| !link.is_empty()) else { return Ok(items) };
            url = address::link(&reply.subject, &url, &next)?;
        }
        Err(Error::invalid(self.subject(Method::Get), "the pages of the list run in a circle"))
    }

    /// Creates or replaces the resource, waits for the end, and returns the resource as it then is.
    pub async fn put(self, body: &Value) -> Result<Value> {
        self.start_put(body).await?.wait().await
    }

    /// Like [`Self::put`], for a resource that nobody else writes to. So an operation that fails in passing is repeated.
    pub async fn replace(self, body: &Value) -> Result<Value> {
        redo(|| self.clone().put(body)).await
    }

    /// Like [`Self::put`], for the fields in `body` alone.
    pub async fn patch(self, body: &Value) -> Result<Value> {
        self.start_patch(body).await?.wait().await
    }

    /// Like [`Self::start_put`], for the fields in `body` alone.
    pub async fn start_patch(self, body: &Value) -> Result<Operation> {
        self.start(Method::Patch, Some(body)).await
    }

    /// Returns as soon as Azure has accepted the write.
    pub async fn start_put(self, body: &Value) -> Result<Operation> {
        self.start(Method::Put, Some(body)).await
    }

    /// Runs an action to its end and returns its result, if it has one.
    ///
    /// The request is not repeated if it may have been carried out. After such an error, look before acting again.
    pub async fn post(self, body: Option<&Value>) -> Result<Option<Value>> {
        let result = self.start(Method::Post, body).await?.wait().await?;
        Ok(Some(result).filter(|result| !result.is_null()))
    }

    /// Like [`Self::post`], and returns as soon as Azure has accepted the action.
    pub async fn start_post(self, body: &Value) -> Result<Operation> {
        self.start(Method::Post, Some(body)).await
    }

    /// Returns when the resource is gone, which it may have been all along.
    pub async fn delete(self) -> Result<()> {
        redo(|| self.clone().delete_once()).await
    }

    async fn delete_once(self) -> Result<()> {
        match self.clone().start(Method::Delete, None).await {
            Ok(operation) => match operation.wait().await {
                // The record of an operation can vanish with its resource.
                Err(error) if error.status() == Some(404) => self.get().await?.map_or(Ok(()), |_| Err(error)),
                outcome => outcome.map(drop),
            },
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns as soon as Azure has accepted the deletion.
    pub async fn start_delete(self) -> Result<Operation> {
        self.start(Method::Delete, None).await
    }

    async fn start(self, method: Method, body: Option<&Value>) -> Result<Operation> {
        let url = self.url().await?;
        let mut request = Request::new(url.clone(), method);
        if let Some((header, value)) = &self.condition {
            request.insert_header(*header, value.clone());
        }
        match body {
            Some(body) => {
                request.insert_header("content-type", "application/json");
                request.set_body(body.to_string());
            }
            None if method == Method::Post => request.insert_header("content-length", "0"),
            None => {}
        }
        let secrets = body.map(|body| secrets_in(body, false)).unwrap_or_default();
        let repeat = match method {
            Method::Post => Repeat::IfNotCarriedOut,
            _ => self.patience.map_or(Repeat::Freely, Repeat::Briefly),
        };
        let reply = match self.send(request.clone(), repeat).await {
            Err(error) if method == Method::Put && self.register(&error).await? => {
                self.send(request, Repeat::UntilRegistered).await
            }
            reply => reply,
        };
        let reply = reply.map_err(|error| error.without(&secrets))?;
        Operation::new(self, method, url, &reply, secrets)
    }

    /// Registers the resource provider of this path, if `error` says that it is missing and the caller may.
    async fn register(&self, error: &Error) -> Result<bool> {
        let Some((subscription, namespace)) = error.unregistered().zip(address::namespace(&self.path)) else {
            return Ok(false);
        };
        tracing::info!("registering the resource provider {namespace}");
        let call = self.azure.at(format!("/subscriptions/{subscription}/providers/{namespace}/register"));
        let call = call.query("api-version", address::RESOURCES_VERSION);
        let mut request = Request::new(call.url().await?, Method::Post);
        request.insert_header("content-length", "0");
        Ok(crate::unless_forbidden(call.send(request, Repeat::Freely).await)?.is_some())
    }

    async fn url(&self) -> Result<Url> {
        address::url(&self.azure.cloud().await?.arm_url, &self.path, &self.query)
    }

    async fn read(&self, url: Url, repeat: Repeat) -> Result<Reply> {
        self.send(Request::new(url, Method::Get), repeat).await
    }

    async fn send(&self, mut request: Request, repeat: Repeat) -> Result<Reply> {
        request.insert_header("accept", "application/json");
        let audience = &self.azure.cloud().await?.arm_audience;
        self.azure.send(audience, &request, repeat).await.map_err(|error| match error.stage() {
            Stage::Request if error.status().is_some() => error.during(Stage::Request, self.subject(request.method())),
            _ => error,
        })
    }

    fn subject(&self, method: Method) -> String {
        format!("{method} {}", self.path)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    value: Vec<T>,
    next_link: Option<String>,
}

fn object(reply: &Reply) -> Result<Value> {
    Some(reply.json()?).filter(Value::is_object).ok_or_else(|| reply.unexpected("the reply is not a resource"))
}

/// The texts in a request that no error may repeat: those in the fields that Azure itself never returns.
fn secrets_in(value: &Value, is_secret: bool) -> Vec<String> {
    const FIELDS: &[&str] = &["adminPassword", "customData", "protectedSettings", "value"];
    match value {
        // Hiding a short value, such as "true", would garble the message.
        Value::String(text) if is_secret && text.len() >= 8 => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(|item| secrets_in(item, is_secret)).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| secrets_in(field, is_secret || FIELDS.contains(&key.as_str())))
            .collect(),
        _ => Vec::new(),
    }
}

fn empty_if_gone<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    listed.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
}
