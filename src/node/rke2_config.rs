//! RKE2's configuration files: our keys, joined with the user's.

use std::collections::BTreeMap;

use serde_json::json;

use super::addons::security_responder;
use super::{NodeSpec, sign_in};
use crate::spec::{ISSUER_FLAG, Setting, flow_yaml, rke2_issuer};
use crate::stored::ApiAccess;

/// The label by which a Node tells its revision.
pub const REVISION_LABEL: &str = "rke2-azure/revision";

/// RKE2's keys, written with every string quoted.
#[derive(Default)]
struct Keys(BTreeMap<String, Setting>);

impl Keys {
    fn text(&mut self, key: &str, value: impl ToString) {
        self.0.insert(key.to_owned(), Setting::Text(value.to_string()));
    }

    fn switch_on(&mut self, key: &str) {
        self.0.insert(key.to_owned(), Setting::Flag(true));
    }

    /// Adds to a list what it does not have yet.
    fn join(&mut self, key: &str, additions: impl IntoIterator<Item = impl ToString>) {
        for addition in additions.into_iter().map(|addition| addition.to_string()) {
            if let Setting::List(list) = self.0.entry(key.to_owned()).or_insert(Setting::List(Vec::new()))
                && !list.contains(&addition)
            {
                list.push(addition);
            }
        }
    }

    fn to_yaml(&self) -> String {
        if self.0.is_empty() {
            return "{}\n".to_owned();
        }
        // A key is quoted where YAML would read it as a boolean or as null.
        let is_keyword = |key: &str| ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&key);
        let line = |(key, setting): (&String, &Setting)| {
            let key = if is_keyword(key) { flow_yaml(&json!(key)) } else { key.clone() };
            format!("{key}: {}\n", flow_yaml(&json!(setting)))
        };
        self.0.iter().map(line).collect()
    }
}

impl NodeSpec<'_> {
    /// `config.yaml`. It has no `server:`, which founding and restoring must be able to take away.
    pub(super) fn config_yaml(&self) -> String {
        let settings = self.settings;
        let mut keys = Keys(self.machine.rke2_config.iter().flat_map(|config| config.settings().clone()).collect());
        keys.text("token-file", "/etc/rancher/rke2/token");
        keys.join("node-label", [format!("{REVISION_LABEL}={}", self.revision())]);
        if settings.cloud_controller {
            keys.text("cloud-provider-name", "external");
        }
        if settings.cis_profile {
            keys.text("profile", "cis");
        }
        if settings.selinux {
            keys.switch_on("selinux");
        }
        if self.logs_in_to_mirror() {
            keys.0.entry("disable-default-registry-endpoint".into()).or_insert(Setting::Flag(true));
        }
        if self.audit_log().is_some() {
            keys.text("audit-policy-file", super::audit::POLICY_PATH);
        }
        let Some(server) = &self.server else { return keys.to_yaml() };

        keys.text("agent-token-file", "/etc/rancher/rke2/agent-token");
        match settings.multus {
            // RKE2 takes it only as the first.
            true => keys.join("cni", ["multus", settings.cni.as_str()]),
            false => keys.text("cni", settings.cni),
        }
        keys.text("cluster-cidr", settings.pod_cidr);
        keys.text("service-cidr", settings.service_cidr);
        keys.text("etcd-snapshot-schedule-cron", &server.etcd.snapshot_schedule_cron);
        keys.join("tls-san", server.tls_san);
        keys.join("tls-san", &server.addresses);
        keys.join("tls-san", &server.access.name);
        keys.join("kube-apiserver-arg", self.access_flags(&server.access));
        if settings.cloud_controller {
            keys.switch_on("disable-cloud-controller");
        }
        if self.version.minor() >= security_responder::SINCE && !server.security_responder {
            keys.join("disable", [security_responder::NAME]);
        }
        // Agents learn it from the servers.
        if let Some(registry) = settings.airgap.as_ref().and_then(|airgap| airgap.system_default_registry.as_ref()) {
            keys.text("system-default-registry", registry);
        }
        keys.to_yaml()
    }

    /// A user who names issuers, which is refused beside `workload_identity`, names all of them.
    fn access_flags(&self, ApiAccess { sign_in: app, issuers, .. }: &ApiAccess) -> Vec<String> {
        let config = self.machine.rke2_config.as_ref();
        let mut flags = Vec::from_iter(app.iter().map(|_| format!("authentication-config={}", sign_in::CONFIG_PATH)));
        if !issuers.is_unused() && !config.is_some_and(|it| it.api_server_flags().any(|flag| flag.name == ISSUER_FLAG))
        {
            flags.extend(issuers.accepted(&rke2_issuer(config)).iter().map(|url| format!("{ISSUER_FLAG}={url}")));
        }
        flags
    }

    pub(super) fn join_yaml(&self) -> String {
        let mut keys = Keys::default();
        keys.text("server", self.server_url);
        keys.to_yaml()
    }

    /// The labels and taints that can be edited later. The API server refuses a Node that has a taint twice, so those
    /// that `config.yaml` has are left out.
    pub(super) fn registration_yaml(&self) -> String {
        let mut taints = self.machine.taints(self.role);
        for taint in self.machine.rke2_config.iter().flat_map(|config| config.taints()) {
            taints.remove(&taint);
        }
        let mut keys = Keys::default();
        keys.join("node-label+", self.machine.node_labels.iter().map(|(key, value)| format!("{key}={value}")));
        keys.join("node-taint+", taints);
        keys.to_yaml()
    }
}
