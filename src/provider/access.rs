//! Plans what follows from `api_dns` and `workload_identity`.
//!
//! Other resources take `host` and `oidc_issuer_url`, so each is known whenever the state and the configuration tell it.

use tfplugin::Plan;

use crate::engine::Run;
use crate::spec::{Cluster, HostName, WorkloadIdentity};

pub fn plan_outputs(plan: &mut Plan<Cluster>) {
    let Plan { prior, planned, config, .. } = plan;
    match config.get::<HostName>("api_dns.name") {
        Some(name) => planned.set("host", &name.api_url()),
        None if config.is_null("api_dns") && prior.as_ref().is_none_or(|prior| prior.api_dns.is_none()) => {}
        None => planned.set_unknown("host"),
    }
    let hosted = prior.as_ref().filter(|prior| prior.hosts_issuer() && !prior.has_lost_issuer());
    let url = match config.get::<Option<WorkloadIdentity>>("workload_identity") {
        Some(None) => Some(None),
        Some(Some(WorkloadIdentity { issuer_url: Some(url) })) => Some(Some(url.to_string())),
        Some(Some(_)) => hosted.and_then(|prior| prior.outputs.oidc_issuer_url.known().cloned()).map(Some),
        None => None,
    };
    match url {
        Some(url) => planned.set("oidc_issuer_url", &url),
        None => planned.set_unknown("oidc_issuer_url"),
    }
}

/// Warns of the end of an issuer, and of the second roll that a new one takes if it `is_staged`.
pub fn warn(run: &Run<'_>, prior: &Cluster, planned: &Cluster, is_staged: bool) {
    let ends = prior.workload_identity != planned.workload_identity || prior.has_lost_issuer();
    if let Some(url) = prior.outputs.oidc_issuer_url.known().filter(|_| ends) {
        let account = match prior.hosts_issuer() && !planned.hosts_issuer() {
            true => " Its storage account is deleted, and anybody can then take that name: delete those credentials.",
            false => "",
        };
        let detail = format!("Pods can no longer use the federated credentials that name it.{account}");
        run.warn(format!("Cluster {} will stop using the issuer {url}", planned.name), detail);
    }
    if is_staged {
        let detail = "First for servers that accept the new issuer, and then for servers that sign with it, so that no \
                      server rejects another's tokens. Restart the pods that are to use it once the apply has ended.";
        run.warn(format!("Cluster {} will replace its servers twice", planned.name), detail);
    }
}
