//! Kubernetes' audit policy.
//!
//! An API server does not start on a policy that it cannot read, and it skips a key that it does not know, so that a
//! misspelt filter matches every request. Both would show only on a new server, so both are refused here.

use serde_json::{Map, Value};

use super::text::none_of;
use super::yaml::{self, yaml_text};

const API_VERSION: &str = "audit.k8s.io/v1";
const LEVELS: [&str; 4] = ["None", "Metadata", "Request", "RequestResponse"];
const STAGES: [&str; 4] = ["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"];
/// The keys of a rule that take a list of strings.
const FILTERS: [&str; 5] = ["users", "userGroups", "verbs", "namespaces", "nonResourceURLs"];

yaml_text! {
    /// A `Policy` of `audit.k8s.io/v1`.
    AuditPolicy(Map<String, Value>), 64 << 10, policy
}

impl AuditPolicy {
    /// The same text for all that mean the same.
    pub fn canonical(&self) -> String {
        yaml::flow_yaml(&self.meaning.clone().into())
    }

    pub(in crate::spec) fn warnings(&self) -> Vec<String> {
        let exposure = self.exposing_rule().map(|number| {
            format!(
                "Rule {number} logs the bodies of Secrets, so whoever reads the log has their values. Put this rule \
                 first: {{ level: Metadata, resources: [{{ group: \"\", resources: [secrets] }}] }}."
            )
        });
        exposure.into_iter().chain(self.doubts()).collect()
    }

    /// The number of the first rule that may log a Secret's body.
    pub fn exposing_rule(&self) -> Option<usize> {
        for (index, rule) in self.meaning.get("rules").map_or(&[][..], list).iter().enumerate() {
            let has_secrets = |entry: &&Value| {
                let names = list(&entry["resources"]);
                matches!(entry["group"].as_str(), None | Some("" | "*"))
                    && (names.is_empty() || names.iter().any(|it| it == "secrets" || it == "*" || it == "secrets/*"))
            };
            let entries = Vec::from_iter(list(&rule["resources"]).iter().filter(has_secrets));
            let is_for_all = list(&rule["resources"]).is_empty();
            if !list(&rule["nonResourceURLs"]).is_empty() || !is_for_all && entries.is_empty() {
                continue;
            }
            let verbs = list(&rule["verbs"]);
            let writes = verbs.is_empty() || verbs.iter().any(|it| it == "create" || it == "update" || it == "patch");
            if rule["level"] == "RequestResponse" || rule["level"] == "Request" && writes {
                return Some(index + 1);
            }
            let takes_every_name = is_for_all || entries.iter().any(|entry| list(&entry["resourceNames"]).is_empty());
            if takes_every_name && FILTERS.iter().all(|filter| list(&rule[filter]).is_empty()) {
                return None;
            }
        }
        None
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn policy(text: &str) -> Result<Map<String, Value>, String> {
    let map = yaml::map(text, yaml::options())?;
    let (policy, mut problems) = (Value::from(map.clone()), Vec::new());
    if policy["apiVersion"] != API_VERSION || policy["kind"] != "Policy" {
        return Err(format!(
            "An audit policy starts with `apiVersion: {API_VERSION}` and `kind: Policy`. Give the YAML text itself, as \
             file() does, or leave policy out for the default one."
        ));
    }
    let keys = ["apiVersion", "kind", "metadata", "rules", "omitStages", "omitManagedFields"];
    let faults = unknown_keys(&policy, &keys).into_iter().chain(omission_faults(&policy));
    problems.extend(faults.map(|fault| format!("The policy {fault}.")));
    if list(&policy["rules"]).is_empty() {
        problems.push("The policy needs a list of at least one rule under rules.".into());
    }
    for (index, rule) in list(&policy["rules"]).iter().enumerate() {
        problems.extend(rule_faults(rule).iter().map(|fault| format!("Rule {} {fault}.", index + 1)));
    }
    none_of(problems).map(|()| map)
}

/// Each fault here and below is the end of a sentence.
fn rule_faults(rule: &Value) -> Vec<String> {
    let keys = [&FILTERS[..], &["level", "resources", "omitStages", "omitManagedFields"]].concat();
    let mut faults = [unknown_keys(rule, &keys), omission_faults(rule), not_strings(rule, &FILTERS)].concat();
    if !LEVELS.iter().any(|level| rule["level"] == *level) {
        faults.push(format!("needs a level, spelt as one of {}", LEVELS.join(", ")));
    }
    let (resources, urls) = (list(&rule["resources"]), list(&rule["nonResourceURLs"]));
    if !(rule["resources"].is_null() || rule["resources"].is_array() && resources.iter().all(Value::is_object)) {
        faults.push("needs its resources in the form [{ group: \"\", resources: [pods] }]".into());
    }
    for entry in resources {
        faults.extend(unknown_keys(entry, &["group", "resources", "resourceNames"]));
        faults.extend(not_strings(entry, &["resources", "resourceNames"]));
        let is_group = |name: &str| matches!(name, "" | "*") || super::text::is_dns_name(name);
        if !entry["group"].is_null() && !entry["group"].as_str().is_some_and(is_group) {
            faults
                .push(format!("has the group {}: write its name without a version, or \"\" for core", entry["group"]));
        }
        if !list(&entry["resourceNames"]).is_empty() && list(&entry["resources"]).is_empty() {
            faults.push("has resourceNames without resources".into());
        }
    }
    if !urls.is_empty() && (!resources.is_empty() || !list(&rule["namespaces"]).is_empty()) {
        faults.push("has nonResourceURLs beside resources or namespaces: make two rules of it".into());
    }
    for url in urls.iter().filter_map(Value::as_str).filter(|url| *url != "*") {
        if !url.starts_with('/') || url.strip_suffix('*').unwrap_or(url).contains('*') {
            faults.push(format!("has the URL {url:?}, which must start with / and may have a * only at its end"));
        }
    }
    faults
}

fn omission_faults(object: &Value) -> Vec<String> {
    let mut faults = not_strings(object, &["omitStages"]);
    if !list(&object["omitStages"]).iter().all(|stage| STAGES.iter().any(|known| stage == known)) {
        faults.push(format!("needs each of its omitStages spelt as one of {}", STAGES.join(", ")));
    }
    if !matches!(object["omitManagedFields"], Value::Null | Value::Bool(_)) {
        faults.push("needs true or false for omitManagedFields".into());
    }
    faults
}

fn unknown_keys(object: &Value, known: &[&str]) -> Vec<String> {
    let unknown = object.as_object().into_iter().flat_map(Map::keys).filter(|key| !known.contains(&key.as_str()));
    unknown.map(|key| format!("has the key {key:?}, which is none of {}", known.join(", "))).collect()
}

fn not_strings(object: &Value, keys: &[&str]) -> Vec<String> {
    let is_sound = |value: &Value| value.is_null() || value.is_array() && list(value).iter().all(Value::is_string);
    let unsound = keys.iter().filter(|key| !is_sound(&object[key]));
    unsound.map(|key| format!("needs a list of strings under {key}, with quotes around a number, yes or no")).collect()
}
