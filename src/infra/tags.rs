//! The tags that we write: the user's, and our marks of ownership and progress. Policies and people add tags of their
//! own, so only keys that we have written are ever removed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::error::{Error, Result};

/// The version of the meaning of all the tags below.
const FORMAT: &str = "rke2-azure-format";
/// On every resource: `statestore/<name>`, `cluster/<name>` or `nodepool/<cluster>/<name>`.
pub const PART_OF: &str = "rke2-azure-part-of";
/// On the resource whose id Terraform holds: the create that it belongs to.
pub const OWNER: &str = "rke2-azure-owner";
/// Beside the owner: the apply that may act on the nodes. The one that wrote last wins.
pub const RUN: &str = "rke2-azure-run";
/// On a scale set: the digest of the settings that all its nodes have. An apply clears it before it changes anything.
pub const CONVERGED: &str = "rke2-azure-converged";
/// On a scale set that has not converged: the [change](crate::stored::change) that is under way.
pub const CHANGE: &str = "rke2-azure-change";
/// On a scale set that the nodes are moving out of: `true`.
pub const RETIRING: &str = "rke2-azure-retiring";
/// On a cluster's internal load balancer and on a vault: `deletion_protection`, once an update has set or lifted it.
pub const PROTECTED: &str = "rke2-azure-protected";
/// On a scale set: the RKE2 version at which it last converged. On a vault: `true`. It shows that a create ended.
pub const FINISHED: &str = "rke2-azure-finished";

/// Tag values hold 256 characters.
const VALUE_LIMIT: usize = 256;

/// The tags that every Azure resource of one Terraform resource carries.
#[derive(Clone, Debug, Default)]
pub struct Tags {
    pub part_of: String,
    pub user: BTreeMap<String, String>,
    /// The user's earlier keys. Those that are no longer wanted are removed; no other tag ever is.
    pub earlier: Vec<String>,
    /// Terraform's state vouches for a finished create, so a resource that lost its tags may still be ours.
    pub vouched: bool,
}

impl Tags {
    /// For those who have no state, and write nothing.
    pub fn new(part_of: String, vouched: bool) -> Self {
        Self { part_of, vouched, ..Self::default() }
    }

    pub(super) fn write(&self, resource: &mut Value) {
        for key in &self.earlier {
            if !self.user.keys().any(|wanted| same_key(wanted, key)) {
                set(resource, key, None);
            }
        }
        let marks = [(FORMAT, "1"), (PART_OF, &self.part_of)];
        for (key, value) in self.user.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(marks) {
            set(resource, key, Some(value));
        }
    }

    /// Whether `resource` is ours. `looks_ours` decides for one that is vouched for and has no mark.
    pub(super) fn own(&self, resource: &Value, looks_ours: bool) -> Result<bool> {
        let mark = get(resource, PART_OF);
        if mark.is_some() && get(resource, FORMAT).is_some_and(|format| format != "1") {
            return Err(Error::Format(format!("The tag {FORMAT} of {}", resource["id"])));
        }
        Ok(lifecycle::is_ours(mark, &self.part_of, self.vouched, looks_ours))
    }
}

fn same_key(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Azure compares tag names without case.
pub(super) fn get<'a>(resource: &'a Value, key: &str) -> Option<&'a str> {
    resource["tags"].as_object()?.iter().find(|(own, _)| same_key(own, key))?.1.as_str()
}

pub(super) fn set(resource: &mut Value, key: &str, value: Option<&str>) {
    if get(resource, key) == value {
        return;
    }
    if let Some(tags) = resource["tags"].as_object_mut() {
        tags.retain(|own, _| !same_key(own, key));
    }
    if let Some(value) = value {
        resource["tags"][key] = value.into();
    }
}

/// Spreads a long text over the tags `<key>-0`, `<key>-1` and so on.
pub(super) fn set_long(resource: &mut Value, key: &str, value: &str) {
    let characters: Vec<char> = value.chars().collect();
    for (index, piece) in characters.chunks(VALUE_LIMIT).enumerate() {
        set(resource, &format!("{key}-{index}"), Some(&String::from_iter(piece)));
    }
}

pub(super) fn get_long(resource: &Value, key: &str) -> Option<String> {
    let text: String = (0..).map_while(|index| get(resource, &format!("{key}-{index}"))).collect();
    (!text.is_empty()).then_some(text)
}
