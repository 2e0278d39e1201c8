//! All that one scale set's nodes are made from.
//!
//! Every file on a node, and its revision, is a function of this alone. The revision takes only what the user meant,
//! so that neither a new release of the provider nor new credentials replace a node.

use std::collections::BTreeSet;

use azure::Cloud;

use super::protocol::StoreUrls;
use crate::spec::{AuditLog, Etcd, Machine, NodeSettings, OutboundType, Role, SubjectAltName, SubnetId, Version};
use crate::stored::{ApiAccess, Credentials, Meaning, ServerMeaning, revision};

/// The user's settings, and what Azure has answered about the resources around the nodes.
#[derive(Clone, Debug)]
pub struct NodeSpec<'a> {
    pub role: Role,
    pub machine: &'a Machine,
    pub version: Version,
    /// Never `latest`. Empty for an image that has no versions.
    pub image_version: &'a str,
    pub settings: &'a NodeSettings,
    pub cluster_name: &'a str,
    pub credentials: Credentials,
    /// Where nodes register, on the internal load balancer.
    pub server_url: &'a str,
    /// The API's URL by address. The vault's `kubeconfig` secret has it, unless the API has a name.
    pub api_url: &'a str,
    pub identity_client_id: &'a str,
    pub vault_url: &'a str,
    pub cloud: &'a Cloud,
    pub tenant_id: &'a str,
    pub subscription_id: &'a str,
    pub resource_group: &'a str,
    pub location: &'a str,
    pub subnet_id: &'a SubnetId,
    pub outbound_type: OutboundType,
    pub auto_repair: bool,
    /// Present exactly for servers.
    pub server: Option<ServerSpec<'a>>,
}

/// What only servers are made from.
#[derive(Clone, Debug)]
pub struct ServerSpec<'a> {
    /// The user's alone.
    pub tls_san: &'a BTreeSet<SubjectAltName>,
    /// Our load balancers' addresses and names, which the API's certificate has too.
    pub addresses: Vec<String>,
    pub access: ApiAccess,
    pub public_api: bool,
    pub etcd: &'a Etcd,
    pub security_responder: bool,
    pub etcd_disk_size_gb: Option<u32>,
    pub snapshot_container_url: &'a str,
    pub audit_log: Option<&'a AuditLog>,
    pub replica: Option<StoreUrls>,
}

impl NodeSpec<'_> {
    /// The [`revision`] that these nodes label themselves with.
    pub fn revision(&self) -> String {
        revision(&Meaning {
            role: self.role,
            machine: self.machine,
            version: self.version,
            image_version: self.image_version,
            settings: self.settings,
            incarnation: &self.credentials.incarnation,
            subnet_id: self.subnet_id,
            identity_client_id: self.identity_client_id,
            api_url: self.api_url,
            auto_repair: self.auto_repair,
            server: self.server.as_ref().map(
                |&ServerSpec {
                     tls_san,
                     ref access,
                     public_api,
                     etcd,
                     etcd_disk_size_gb,
                     security_responder,
                     audit_log,
                     ..
                 }| ServerMeaning {
                    tls_san,
                    access,
                    public_api,
                    etcd,
                    etcd_disk_size_gb,
                    security_responder,
                    audit_log,
                },
            ),
        })
    }
}
