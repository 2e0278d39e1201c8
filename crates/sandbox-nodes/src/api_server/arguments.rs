//! How RKE2 joins its own flags for a program with the user's (k3s `pkg/util/args.go`), and which of the API server's
//! bear on access (k3s `pkg/daemons/control/server.go`, RKE2 `pkg/executor/staticpod`).

use std::collections::BTreeMap;

use crate::release::Release;
use crate::rke2_config::Config;

const CIS_AUDIT_POLICY: &str = "/etc/rancher/rke2/audit-policy.yaml";
pub(super) const AUDIT_LOG: &str = "/var/lib/rancher/rke2/server/logs/audit.log";

/// The values of each flag, in order.
#[derive(Clone, Debug, Default)]
pub struct Arguments(BTreeMap<String, Vec<String>>);

impl Arguments {
    /// `flag=value` replaces RKE2's own value, `flag+=value` comes after it, and `flag-=value` before it.
    pub fn merge(own: &[String], users: &[String]) -> Self {
        let (mut initial, mut merged) = (BTreeMap::<String, Vec<String>>::new(), BTreeMap::new());
        own.iter().map(|it| split(it)).for_each(|(flag, value)| initial.entry(flag.into()).or_default().push(value));
        for (written, value) in users.iter().filter(|it| !it.is_empty()).map(|it| split(it)) {
            let flag = written.trim_end_matches(['+', '-']);
            let (own, earlier) = (initial.remove(flag).unwrap_or_default(), merged.remove(flag).unwrap_or_default());
            let values = match written.chars().last() {
                Some('+') => [own, earlier, vec![value]].concat(),
                Some('-') => [vec![value], own, earlier].concat(),
                _ => [earlier, vec![value]].concat(),
            };
            merged.insert(flag.to_owned(), values);
        }
        merged.extend(initial);
        Self(merged)
    }

    /// The API server's, given those of RKE2's own that do not bear on access.
    pub fn of_api_server(config: &Config, release: Release, others: &[String]) -> Self {
        let users = config.list("kube-apiserver-arg");
        let domain = config.string("cluster-domain").unwrap_or("cluster.local".into());
        let issuer = format!("https://kubernetes.default.svc.{domain}");
        let mut own = [others, &[format!("service-account-issuer={issuer}")]].concat();
        own.push(format!("api-audiences={issuer},rke2"));
        let has_file =
            users.iter().map(|it| split(it)).any(|(flag, path)| flag == "authentication-config" && !path.is_empty());
        if !has_file || !release.leaves_anonymous_access_to_the_file() {
            own.push("anonymous-auth=false".into());
        }
        let mut arguments = Self::merge(&own, &users);
        if let Some(policy) = audit_policy_file(config) {
            let limits = [("audit-log-maxage", "30"), ("audit-log-maxbackup", "10"), ("audit-log-maxsize", "100")];
            for (flag, value) in
                limits.into_iter().chain([("audit-policy-file", &*policy), ("audit-log-path", AUDIT_LOG)])
            {
                arguments.0.entry(flag.into()).or_insert(vec![value.into()]);
            }
        }
        arguments
    }

    pub fn all(&self, flag: &str) -> &[String] {
        self.0.get(flag).map_or(&[], Vec::as_slice)
    }

    /// The value of a flag that takes one, unless it is empty.
    pub fn last(&self, flag: &str) -> Option<&str> {
        self.all(flag).last().map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn flags(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn command_line(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(flag, values)| values.iter().map(move |value| format!("--{flag}={value}")))
    }
}

/// The policy that RKE2 itself turns on. If the file is missing, RKE2 writes [`super::audit::SILENT_POLICY`] there.
pub fn audit_policy_file(config: &Config) -> Option<String> {
    let is_cis = config.string("profile").is_some_and(|profile| profile == "cis");
    config.string("audit-policy-file").or(is_cis.then(|| CIS_AUDIT_POLICY.into()))
}

fn split(argument: &str) -> (&str, String) {
    let argument = argument.trim_start_matches('-');
    let (flag, value) = argument.split_once('=').unwrap_or((argument, "true"));
    (flag, value.into())
}
