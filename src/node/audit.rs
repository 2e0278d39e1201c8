//! What a server needs in order to keep an audit log. `scripts/audit.py` uploads it.

use serde_json::{Value, json};

use super::NodeSpec;
use crate::spec::{AuditLog, AuditPolicy};
use crate::stored::AUDIT_CONTAINER;

pub(super) const POLICY_PATH: &str = "/etc/rke2-azure/audit-policy.yaml";

/// It is no part of the revision, so a release that improves it replaces no server.
pub(super) const DEFAULT_POLICY: &str = include_str!("audit-policy.yaml");

impl NodeSpec<'_> {
    pub(super) fn audit_log(&self) -> Option<&AuditLog> {
        self.server.as_ref()?.audit_log
    }

    pub(super) fn audit_policy(&self) -> Option<String> {
        let default = || DEFAULT_POLICY.parse::<AuditPolicy>().expect("it is a policy");
        Some(self.audit_log()?.policy.clone().unwrap_or_else(default).canonical())
    }

    /// `audit` in `node.json`.
    pub(super) fn audit_json(&self) -> Option<Value> {
        let snapshots = self.server.as_ref().filter(|server| server.audit_log.is_some())?.snapshot_container_url;
        let account = snapshots.rsplit_once('/').map_or(snapshots, |(account, _)| account);
        let url = format!("{account}/{AUDIT_CONTAINER}");
        Some(json!({ "audience": self.cloud.storage_audience(&url), "container_url": url }))
    }
}
