//! What is remembered of service account keys and of a server's audit log.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Context;
use sandbox_azure::jwt::Key;
use sandbox_nodes::encoding::{from_base64, to_base64};
use serde::{Deserialize, Serialize};

/// The RSA key behind each id of a service account key, as PKCS#8 in base64. Most clusters never need one.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SigningKeys(BTreeMap<String, String>);

/// Making a key is slow, so the sandboxes of a process draw on the same ones.
static MADE: Mutex<Vec<String>> = Mutex::new(Vec::new());

impl SigningKeys {
    pub fn get(&mut self, id: &str) -> anyhow::Result<Key> {
        if !self.0.contains_key(id) {
            let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
            let unused = made.iter().position(|key| self.0.values().all(|used| used != key)).unwrap_or(made.len());
            if unused == made.len() {
                made.push(to_base64(Key::generate().pkcs8()));
            }
            self.0.insert(id.into(), made[unused].clone());
        }
        Key::from_pkcs8(&from_base64(&self.0[id])?).context("a saved service account key is damaged")
    }
}

/// `server/logs/audit.log`, and its uploader's notes. Times are in seconds since 1970.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AuditLog {
    pub unsent: Vec<String>,
    pub uploaded: usize,
    /// The bytes of the lines that were uploaded.
    pub offset: usize,
    pub dropped: usize,
    pub last_drop: Option<i64>,
    /// Since when uploads have failed, and why the last did.
    pub failure: Option<(i64, String)>,
    /// The API has served since the last `flush`, and so has lines that the timer has not come to.
    pub awaits_flush: bool,
}
