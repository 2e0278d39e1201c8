//! The Kubernetes Secrets whose values lie in a Key Vault. Only references pass through Terraform.

use std::collections::BTreeMap;

use tfplugin::Object;

use super::values::text::literal;
use super::{Namespace, SecretId, SecretKey, SecretName, SecretType};

/// One Kubernetes Secret.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct Secret {
    /// Its namespace, which is made if it is missing.
    pub namespace: Namespace,
    /// Its name. By default, its key in `secrets`.
    pub name: Option<SecretName>,
    /// Its type, such as `kubernetes.io/tls`. Kubernetes fixes that for a Secret's life.
    #[tf(default = literal("Opaque"))]
    pub r#type: SecretType,
    /// For each key, the Key Vault secret that holds its value, by its URL or its resource id. One that names no
    /// version follows the newest.
    pub data: BTreeMap<SecretKey, SecretId>,
}

impl Secret {
    /// `key` is its key in `secrets`.
    pub fn name<'a>(&'a self, key: &'a str) -> &'a str {
        self.name.as_ref().map_or(key, |name| name.as_str())
    }
}
