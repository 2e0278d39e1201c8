//! The API server's audit log.

use tfplugin::Object;

use super::AuditPolicy;
use super::common::within;
use super::policy::Condition;

/// The API server's audit log.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct AuditLog {
    /// A Kubernetes audit policy, as YAML text. The default logs who did what, leaves out probes and heartbeats, and has
    /// bodies only for changes of roles, admission rules and network policies.
    #[tf(warn = AuditPolicy::warnings)]
    pub policy: Option<AuditPolicy>,
    /// After how many days, from 1 to 36500, Azure deletes a line. That goes on after the cluster has ended.
    #[tf(default = 90, check = within(1..=36_500))]
    pub retention_days: u32,
}

/// The storage account keeps the retention, and no server knows it.
pub(super) const ONLY_RETENTION: Condition = Condition {
    subject: "Changing only `retention_days`",
    part: None,
    holds: |it| matches!(it.value::<Option<AuditLog>>(), [Some(old), Some(new)] if old.policy == new.policy),
};
