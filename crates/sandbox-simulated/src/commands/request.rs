//! What a verb is asked, and how it can answer.

use std::collections::BTreeMap;

use anyhow::Context;
use sandbox_nodes::labels::Taint;
use sandbox_nodes::protocol::{Generation, Location};
use serde::Deserialize;
use serde_json::Value;

use crate::access::issuer::Site;
use crate::access::references::Reference;

/// An answer, with its line end, is shorter than this many bytes.
pub const ANSWER_LIMIT: usize = 4000;

/// The fields of all verbs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Request {
    pub nonce: Option<String>,
    pub expires: Option<f64>,
    pub uid: Option<String>,
    pub id: Option<String>,
    pub name: Option<String>,
    pub source: Option<Location>,
    pub token: Option<String>,
    pub step: Option<String>,
    pub secrets: Option<Generation>,
    pub cas: Option<bool>,
    pub reason: Option<String>,
    pub change: Option<String>,
    pub group: Option<Group>,
    pub until: Option<Until>,
    pub lines: Option<usize>,
    pub size: Option<usize>,
    pub offset: Option<usize>,
    pub timeout: Option<u64>,
    pub then: Option<Box<Request>>,
    pub prefix: Option<String>,
    pub nodes: Option<Vec<String>>,
    pub keep: Option<Vec<String>>,
    pub force: Option<bool>,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<Taint>>,
    pub shield: Option<bool>,
    pub release: Option<Vec<String>>,
    pub member: Option<String>,
    pub successor: Option<String>,
    pub members: Option<Vec<String>>,
    pub dead: Option<bool>,
    pub site: Option<Site>,
    pub also: Vec<Value>,
    pub references: Option<Vec<Reference>>,
    pub patience: Option<u64>,
    pub set: Option<String>,
    pub digest: Option<String>,
    pub objects: Option<Vec<Value>>,
    pub prune: Option<Vec<String>>,
}

/// Every result but `ok`.
pub enum Setback {
    Booting,
    Refused(String),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

pub type Answer<T = Value> = Result<T, Setback>;

pub fn refuse_unless(holds: bool, message: &str) -> Answer<()> {
    if holds { Ok(()) } else { Err(Setback::Refused(message.into())) }
}

pub fn required<'a, T>(field: &'a Option<T>, name: &str) -> anyhow::Result<&'a T> {
    field.as_ref().with_context(|| format!("the request has no {name}"))
}

/// A Node's suffix, if it belongs to the group with this prefix.
pub fn suffix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix).filter(|suffix| suffix.strip_prefix("--b").unwrap_or(suffix).len() == 6)
}

#[derive(Debug, Deserialize)]
pub struct Group {
    pub prefix: String,
    /// Each is a suffix, a colon, and the start of a VM id.
    pub nodes: Vec<String>,
    pub revision: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<Taint>>,
    #[serde(default)]
    pub explain: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    Installed,
    Booted,
    Job,
    Ready,
    Joined,
}
