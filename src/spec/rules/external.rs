//! The rules of a cluster's `secrets`, its charts' logins, `container_registry_ids` and `audit_log`.

use std::collections::BTreeMap;

use tfplugin::{Object, Path};

use super::Rules;
use crate::spec::{AuditLog, Cluster, HelmChart, Manifest, ReleaseName, Rke2Config, Secret, SecretName};

/// The API server's flags that would move the log, change its form, or hold lines back from it.
const AUDIT_FLAGS: [&str; 5] =
    ["audit-policy-file", "audit-log-path", "audit-log-format", "audit-log-compress", "audit-log-mode"];

impl Rules<'_, Cluster> {
    pub(super) fn external(&mut self) {
        self.secrets();
        self.literal_secrets();
        self.chart_logins();
        self.audit_flags();
    }

    fn secrets(&mut self) {
        for (key, secret) in self.get::<BTreeMap<String, Secret>>("secrets").unwrap_or_default() {
            let path = Path::from("secrets").key(&key);
            if !secret.name(&key).parse::<SecretName>().is_ok_and(|name| name.as_str() == secret.name(&key)) {
                let detail = format!(
                    "{key:?} cannot name a Secret, which takes lower-case letters, digits, hyphens and periods. Set name."
                );
                self.refuse(&path, detail);
            }
            let has = |key: &str| secret.data.keys().any(|it| it.as_str() == key);
            let lacking = Vec::from_iter(secret.r#type.keys().iter().copied().filter(|key| !has(key)));
            if secret.data.is_empty() {
                self.refuse(&path, "Give data at least one key, with the Key Vault secret that holds its value.");
            } else if !lacking.is_empty() {
                self.refuse(
                    &path,
                    format!("A Secret of type {} needs {} in data.", secret.r#type, lacking.join(" and ")),
                );
            }
        }
    }

    fn literal_secrets(&mut self) {
        for (key, manifest) in self.get::<BTreeMap<String, Manifest>>("manifests").unwrap_or_default() {
            let has_values = |object: &&serde_json::Value| {
                let is_filled = |field: &str| object[field].as_object().is_some_and(|data| !data.is_empty());
                object["apiVersion"] == "v1"
                    && object["kind"] == "Secret"
                    && (is_filled("data") || is_filled("stringData"))
            };
            let names = manifest.objects().iter().filter(has_values).filter_map(|it| it["metadata"]["name"].as_str());
            let names = Vec::from_iter(names.take(10));
            if !names.is_empty() {
                let detail = format!(
                    "The values of the Secret {} are written here, so Terraform keeps them in its state and its plans. \
                     Put them in a Key Vault, and refer to them in the cluster's secrets.",
                    names.join(", ")
                );
                self.warn(Path::from("manifests").key(&key), detail);
            }
        }
    }

    fn chart_logins(&mut self) {
        for (name, chart) in self.get::<BTreeMap<ReleaseName, HelmChart>>("helm_charts").unwrap_or_default() {
            let path = Path::from("helm_charts").key(name);
            if chart.username.is_some() != chart.password_secret_id.is_some() {
                self.refuse(path, "A login needs both username and password_secret_id.");
            } else if chart.username.is_some() && chart.chart.is_url() && chart.oci_registry().is_none() {
                let detail =
                    "RKE2 sends no login for an archive's own URL. Give the chart's name, and its repository in repo.";
                self.refuse(path, detail);
            }
        }
    }

    /// Without `audit_log` they are the user's own business.
    fn audit_flags(&mut self) {
        let path = "control_plane.rke2_config";
        let is_on = self.get::<Option<AuditLog>>("audit_log").flatten().is_some();
        let Some(config) = self.get::<Rke2Config>(path).filter(|_| is_on) else { return };
        let arguments = config.list("kube-apiserver-arg").iter().map(|argument| {
            let (name, value) = argument.split_once('=').unwrap_or((argument, ""));
            (name.trim_matches(['-', '+', ' ']).replace('_', "-"), value.trim())
        });
        let key = config.settings().contains_key(AUDIT_FLAGS[0]).then(|| (AUDIT_FLAGS[0].to_owned(), ""));
        for (name, value) in key.into_iter().chain(arguments) {
            let remedy = match name.as_str() {
                "audit-policy-file" => "Remove it, and put the policy's text in audit_log.policy",
                "audit-log-maxbackup" | "audit-log-maxsize" if value == "0" => "With 0 the log could fill the disk",
                name if AUDIT_FLAGS.contains(&name) => "The upload relies on RKE2's default. Remove it, or audit_log",
                _ => continue,
            };
            self.refuse(path, format!("{name} cannot be set so beside audit_log. {remedy}."));
        }
    }
}

impl<M: Object> Rules<'_, M> {
    /// The kubelet takes one configuration of credential providers, and with `container_registry_ids` it is ours.
    pub(super) fn credential_provider(&mut self, base: &Path) {
        let path = base.attribute("rke2_config");
        let Some(config) = self.get::<Rke2Config>(&path) else { return };
        let mut names = config.settings().keys().chain(config.list("kubelet-arg"));
        if let Some(name) = names.find(|name| name.trim_start_matches('-').starts_with("image-credential-provider-")) {
            let detail = format!(
                "{name} would replace the credential provider of the cluster's container_registry_ids. Remove one of them."
            );
            self.refuse(path, detail);
        }
    }
}
