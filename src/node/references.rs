//! The Secrets whose values a server reads from a Key Vault: those of `secrets`, and the charts' values and logins.
//!
//! The provider never has a value. Each Secret carries a hash of its references and their versions instead, so a new
//! version changes the digest of the objects, and a server can tell whether the cluster has it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};
use tfplugin::Path;

use super::workloads::describe;
use crate::spec::{HelmChart, ReleaseName, Secret, SecretId};
use crate::stored::{External, short_hash};

/// A Secret without its values.
pub struct VaultSecret {
    /// The entry that gives it, such as `secrets["database"]`.
    pub entry: Path,
    object: Value,
    sources: Vec<(String, SecretId, Form)>,
}

/// One key of one Secret, as the `apply` verb takes it.
#[derive(Clone, Debug, Serialize)]
pub struct Reference {
    object: String,
    key: String,
    url: String,
    #[serde(flatten)]
    form: Form,
}

/// What a server makes of a value.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "form", rename_all = "lowercase")]
enum Form {
    Value,
    Password,
    Docker { registry: String, username: String },
}

pub fn vault_secrets(
    secrets: &BTreeMap<String, Secret>,
    charts: &BTreeMap<ReleaseName, HelmChart>,
) -> Vec<VaultSecret> {
    let own = secrets.iter().map(|(key, secret)| VaultSecret {
        entry: Path::from("secrets").key(key),
        object: object(&secret.namespace, secret.name(key), &secret.r#type),
        sources: secret.data.iter().map(|(key, id)| (key.to_string(), id.clone(), Form::Value)).collect(),
    });
    own.chain(charts.iter().flat_map(|(release, chart)| of_chart(release, chart)).map(|(_, secret)| secret)).collect()
}

/// Tells a HelmChart's `spec` of its Secrets.
pub(super) fn refer(spec: &mut Value, release: &ReleaseName, chart: &HelmChart) {
    for (field, VaultSecret { object, sources, .. }) in of_chart(release, chart) {
        let name = &object["metadata"]["name"];
        spec[field] = match field {
            "valuesSecrets" => json!([{ "name": name, "keys": Vec::from_iter(sources.iter().map(|it| &it.0)) }]),
            _ => json!({ "name": name }),
        };
    }
}

fn object(namespace: &str, name: &str, kind: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name, "namespace": namespace }, "type": kind })
}

/// Each with the field of the HelmChart that names it. No two types share a name, since a Secret keeps its type.
fn of_chart(release: &ReleaseName, chart: &HelmChart) -> Vec<(&'static str, VaultSecret)> {
    let secret = |word: &str, kind: &str, sources| {
        let mut object = object("kube-system", &format!("rke2-azure-{word}-{release}"), kind);
        object["metadata"]["annotations"] = json!({ "rke2-azure/chart": release });
        VaultSecret { entry: Path::from("helm_charts").key(release), object, sources }
    };
    let values = chart.values_secret_ids.iter().enumerate();
    let values = Vec::from_iter(values.map(|(index, id)| (format!("values-{index}"), id.clone(), Form::Value)));
    let values = (!values.is_empty()).then(|| ("valuesSecrets", secret("values", "Opaque", values)));
    let login = chart.username.clone().zip(chart.password_secret_id.clone()).map(|(username, id)| {
        if let Some(registry) = chart.oci_registry() {
            let source = (".dockerconfigjson".into(), id, Form::Docker { registry: registry.into(), username });
            return ("dockerRegistrySecret", secret("oci", "kubernetes.io/dockerconfigjson", vec![source]));
        }
        let mut login = secret("login", "kubernetes.io/basic-auth", vec![("password".into(), id, Form::Password)]);
        login.object["data"] = json!({ "username": BASE64_STANDARD.encode(username) });
        ("authSecret", login)
    });
    values.into_iter().chain(login).collect()
}

impl VaultSecret {
    /// As [`describe`] gives it.
    pub fn name(&self) -> String {
        describe(&self.object)
    }

    pub fn kind(&self) -> &str {
        self.object["type"].as_str().unwrap_or_default()
    }

    pub fn ids(&self) -> impl Iterator<Item = &SecretId> {
        self.sources.iter().map(|(_, id, _)| id)
    }

    /// With the hash of its sources, at the versions that `external` has.
    pub fn object(&self, external: &External) -> Value {
        let sources = self.sources.iter().map(|(key, id, form)| json!([key, id.path(), external.version(id), form]));
        let mut object = self.object.clone();
        object["metadata"]["annotations"]["rke2-azure/sources"] =
            short_hash(&Value::from_iter(sources).to_string(), 16).into();
        object
    }

    /// Each names its version, so that the cluster gets the one that was recorded.
    pub fn references(&self, external: &External, vault_suffix: &str) -> Vec<Reference> {
        let reference = |(key, id, form): &(String, SecretId, Form)| {
            let newest = external.version(id).filter(|_| id.version().is_none());
            let url = id.url(vault_suffix) + &newest.map(|version| format!("/{version}")).unwrap_or_default();
            Reference { object: self.name(), key: key.clone(), url, form: form.clone() }
        };
        self.sources.iter().map(reference).collect()
    }
}
