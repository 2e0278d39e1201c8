//! What a cluster's nodes use outside of it, as its last apply found it: secrets in vaults, registries, and the audit
//! log's container.
//!
//! It is a part of the facts, since a secret's URL does not tell its resource id and an import has no `helm_charts`. So
//! this alone knows every role that a later apply, or a destroy, has to take back.

use std::collections::{BTreeMap, BTreeSet};

use azure::ResourceId;
use serde::{Deserialize, Serialize};

use crate::spec::SecretId;

/// Its name in the statestore's storage account.
pub const AUDIT_CONTAINER: &str = "audit";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct External {
    pub needs: BTreeSet<Need>,
    /// The version of each secret that is followed, by its [`SecretId::path`].
    pub versions: BTreeMap<String, String>,
    /// What earlier models needed, and whose roles may not have been taken back yet.
    pub retired: BTreeSet<Need>,
}

/// One resource on which nodes have a role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Secret(ResourceId),
    Registry(ResourceId),
    /// One with permissions by repository, which honours other roles.
    AbacRegistry(ResourceId),
    AuditContainer(ResourceId),
}

impl Need {
    pub fn scope(&self) -> &ResourceId {
        match self {
            Self::Secret(id) | Self::Registry(id) | Self::AbacRegistry(id) | Self::AuditContainer(id) => id,
        }
    }
}

impl External {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The version that the cluster is to have.
    pub fn version(&self, id: &SecretId) -> Option<String> {
        id.version().or_else(|| self.versions.get(&id.path()).cloned())
    }

    /// All on which a node may still have a role.
    pub fn all(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().chain(&self.retired)
    }

    /// Whether a server may be keeping an audit log.
    pub fn may_audit(&self) -> bool {
        self.all().any(|need| matches!(need, Need::AuditContainer(_)))
    }
}
