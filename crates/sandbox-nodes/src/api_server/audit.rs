//! An audit `Policy`: what the API server refuses to start with, and which requests it records (Kubernetes' page on
//! auditing, and its reference for `audit.k8s.io/v1`).

use anyhow::ensure;
use sandbox_azure::json::{items, text};
use serde_json::Value;

use super::authentication::User;
use crate::yaml;

/// What RKE2 writes where its `audit-policy-file` is missing.
pub const SILENT_POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n";
const LEVELS: [&str; 4] = ["None", "Metadata", "Request", "RequestResponse"];
const STAGES: [&str; 4] = ["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"];

#[derive(Clone, Debug)]
pub struct Policy(Value);

/// A request for a resource.
pub struct Request<'a> {
    pub user: &'a User,
    pub verb: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Policy {
    /// Fails with the message with which the API server exits.
    pub fn parse(file: &str) -> anyhow::Result<Self> {
        let policy = yaml::mapping(file)?;
        ensure!(
            policy["apiVersion"] == "audit.k8s.io/v1" && policy["kind"] == "Policy",
            "failed decoding: it is no Policy of audit.k8s.io/v1"
        );
        let rules = items(&policy["rules"]);
        ensure!(!rules.is_empty(), "loaded illegal policy with 0 rules");
        for (index, rule) in rules.iter().enumerate() {
            ensure!(
                LEVELS.contains(&text(&rule["level"])),
                "rules[{index}].level: Unsupported value: {}",
                rule["level"]
            );
            let [urls, resources, namespaces] =
                ["nonResourceURLs", "resources", "namespaces"].map(|key| !items(&rule[key]).is_empty());
            ensure!(
                !urls || !resources && !namespaces,
                "rules[{index}]: rules cannot apply to both regular resources and non-resource URLs"
            );
        }
        for stage in rules.iter().chain([&policy]).flat_map(|it| items(&it["omitStages"])) {
            ensure!(STAGES.contains(&text(stage)), "omitStages: Invalid value: {stage}");
        }
        Ok(Self(policy))
    }

    /// The level of the first rule that matches, unless nothing is recorded.
    pub fn level(&self, request: &Request) -> Option<&str> {
        let rule = items(&self.0["rules"]).iter().find(|rule| request.matches(rule))?;
        Some(text(&rule["level"])).filter(|level| *level != "None")
    }
}

impl Request<'_> {
    fn matches(&self, rule: &Value) -> bool {
        let allows =
            |list: &Value, holds: &dyn Fn(&Value) -> bool| items(list).is_empty() || items(list).iter().any(holds);
        let is_resource = |entry: &Value| {
            [self.group, "*"].contains(&text(&entry["group"]))
                && allows(&entry["resources"], &|it| it == self.resource || it == "*")
                && allows(&entry["resourceNames"], &|it| it == self.name)
        };
        items(&rule["nonResourceURLs"]).is_empty()
            && allows(&rule["users"], &|it| *it == self.user.name)
            && allows(&rule["userGroups"], &|it| self.user.groups.iter().any(|group| it == group))
            && allows(&rule["verbs"], &|it| it == self.verb)
            && allows(&rule["namespaces"], &|it| it == self.namespace)
            && allows(&rule["resources"], &is_resource)
    }
}
