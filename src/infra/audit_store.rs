//! Where a cluster's audit log is kept: a container in the statestore's account, and a rule that deletes old lines.
//!
//! Azure runs the rule, so no server has to delete a log, and the logs of a cluster that has ended still expire. Neither
//! is ever removed, other than with the statestore.

use azure::{Azure, ResourceId};
use lifecycle::Pending;
use serde_json::{Value, json};

use super::json::{named, share};
use super::names::StoreIds;
use super::resource::Child;
use crate::error::Result;
use crate::stored::AUDIT_CONTAINER;

pub struct AuditStore {
    pub store: StoreIds,
    pub cluster: String,
    pub retention_days: u32,
}

impl AuditStore {
    pub fn container_id(&self) -> ResourceId {
        self.store.blob_service().child("containers", AUDIT_CONTAINER)
    }

    fn container(&self) -> Child {
        Child { id: self.container_id(), settings: json!({ "properties": { "publicAccess": "None" } }) }
    }

    /// An account has one, whose other rules are somebody else's.
    fn policy_id(&self) -> ResourceId {
        self.store.account().child("managementPolicies", "default")
    }

    /// Azure takes only letters and digits there, and clusters' names may differ in their hyphens alone.
    fn rule_name(&self) -> String {
        format!("rke2audit{}", crate::stored::short_hash(&self.cluster, 8))
    }

    async fn policy(&self, azure: &Azure) -> Result<Value> {
        let found = azure.at(self.policy_id()).get().await?;
        Ok(found.map_or_else(|| json!({}), |found| found["properties"]["policy"].clone()))
    }

    /// The policy with our rule in it, unless it has that already.
    async fn amended_policy(&self, azure: &Azure) -> Result<Option<Value>> {
        let rule = json!({
            "name": self.rule_name(),
            "enabled": true,
            "type": "Lifecycle",
            "definition": {
                "filters": { "blobTypes": ["blockBlob"], "prefixMatch": [format!("{AUDIT_CONTAINER}/{}/", self.cluster)] },
                "actions": { "baseBlob": { "delete": { "daysAfterModificationGreaterThan": self.retention_days } } },
            },
        });
        let found = self.policy(azure).await?;
        let mut policy = found.clone();
        share(&mut policy, "rules", "name", |_| false, &[rule]);
        // Azure gives the days back as a float.
        let is_same = |ours: &Value, theirs: &Value| floats(ours) == floats(theirs);
        Ok((!is_same(&policy, &found)).then_some(policy))
    }

    /// After how many days Azure deletes this cluster's lines now, if it does.
    pub async fn present_retention(&self, azure: &Azure) -> Result<Option<f64>> {
        let policy = self.policy(azure).await?;
        let rule = named(&policy["rules"], &self.rule_name());
        Ok(rule.and_then(|rule| {
            rule.pointer("/definition/actions/baseBlob/delete/daysAfterModificationGreaterThan")?.as_f64()
        }))
    }

    pub async fn pending(&self, azure: &Azure) -> Result<Vec<Pending>> {
        let container = self.container();
        let (container, policy) = futures::try_join!(container.pending(azure), self.amended_policy(azure))?;
        Ok(container.into_iter().chain(policy.map(|_| Pending::Update("the audit log's retention".into()))).collect())
    }

    pub async fn ensure(&self, azure: &Azure) -> Result<()> {
        self.container().ensure(azure).await?;
        if let Some(policy) = self.amended_policy(azure).await? {
            tracing::info!("keeping audit logs for {} days", self.retention_days);
            azure.at(self.policy_id()).replace(&json!({ "properties": { "policy": policy } })).await?;
        }
        Ok(())
    }
}

fn floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(elements) => elements.iter().map(floats).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), floats(member))).collect(),
        other => other.clone(),
    }
}
