//! How people and pods are known to a cluster, and by which name they reach it.
//!
//! All of it is for the servers alone, so none of it is in `cluster_data`, and no edit of it replaces an agent.

use std::collections::BTreeSet;

use tfplugin::Object;

use super::common::at_most;
use super::policy::Condition;
use super::{API_PORT, ClientId, ClusterConfig, DnsZoneId, HostName, IssuerUrl, ObjectId, Rke2Config, TenantId};

/// Sign-in with Microsoft Entra ID.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct EntraId {
    /// The client id of the app registration that stands for the cluster. It must issue version 2 access tokens.
    pub client_id: ClientId,
    /// The tenant whose users sign in. By default, that of the servers' identity.
    pub tenant_id: Option<TenantId>,
    /// The groups whose members may do everything.
    #[tf(default, check = at_most(100))]
    pub admin_group_object_ids: BTreeSet<ObjectId>,
}

/// Workload identity for pods.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct WorkloadIdentity {
    /// A public `https` URL at which you host the issuer's two documents. By default, the provider hosts them in a
    /// storage account that holds nothing else.
    pub issuer_url: Option<IssuerUrl>,
}

/// A DNS name for the API.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct ApiDns {
    /// The whole name, such as `api.demo.internal`.
    pub name: HostName,
    /// A private DNS zone in which the provider keeps the name's A record, with the API's private address. Without one,
    /// you make the record.
    pub private_dns_zone_id: Option<DnsZoneId>,
}

impl ApiDns {
    /// The name within its zone, as Azure writes it, if it has a zone and lies in it.
    pub fn relative_name(&self) -> Option<&str> {
        let zone = self.private_dns_zone_id.as_ref()?.name().to_lowercase();
        if *self.name == zone { Some("@") } else { self.name.strip_suffix(&format!(".{zone}")) }
    }
}

impl HostName {
    pub fn api_url(&self) -> String {
        format!("https://{self}:{API_PORT}")
    }
}

pub(super) const ONLY_ADMINS: Condition = Condition {
    subject: "Changing only `admin_group_object_ids`",
    part: Some("admin_group_object_ids"),
    holds: |it| match it.value::<Option<EntraId>>() {
        [Some(old), Some(new)] => (old.client_id, old.tenant_id) == (new.client_id, new.tenant_id),
        _ => false,
    },
};

pub(super) const ONLY_ZONE: Condition = Condition {
    subject: "Changing only the zone",
    part: Some("private_dns_zone_id"),
    holds: |it| matches!(it.value::<Option<ApiDns>>(), [Some(old), Some(new)] if old.name == new.name),
};

impl ClusterConfig {
    /// The issuer's URL, if the user hosts it.
    pub fn own_issuer_url(&self) -> Option<&IssuerUrl> {
        self.workload_identity.as_ref()?.issuer_url.as_ref()
    }

    pub fn hosts_issuer(&self) -> bool {
        self.workload_identity.is_some() && self.own_issuer_url().is_none()
    }
}

/// One element of `kube-apiserver-arg`.
pub struct ApiServerFlag<'a> {
    /// As the API server reads it: without the hyphens before it, and with hyphens for underscores.
    pub name: String,
    /// RKE2 puts the value before its own with `-`, after it with `+`, and otherwise in its place.
    pub position: Option<char>,
    pub value: &'a str,
}

/// The flag that names an issuer of service account tokens. The first signs.
pub const ISSUER_FLAG: &str = "service-account-issuer";

impl Rke2Config {
    pub fn api_server_flags(&self) -> impl Iterator<Item = ApiServerFlag<'_>> {
        self.list("kube-apiserver-arg").iter().map(|text| {
            let (key, value) = text.split_once('=').unwrap_or((text, ""));
            let position = key.chars().last().filter(|last| matches!(last, '+' | '-'));
            ApiServerFlag { name: key.trim_matches(['-', '+', ' ']).replace('_', "-"), position, value }
        })
    }
}

/// The issuer that RKE2 gives servers of this `rke2_config`.
pub fn rke2_issuer(config: Option<&Rke2Config>) -> String {
    let domain = config.and_then(|config| config.settings().get("cluster-domain"));
    format!("https://kubernetes.default.svc.{}", domain.map_or("cluster.local".into(), ToString::to_string))
}
