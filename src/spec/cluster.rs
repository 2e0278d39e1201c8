//! The configuration and the outputs of `rke2_cluster`.
//!
//! A cluster holds its users' data, so only its name and its place replace it. Every other edit that cannot be carried
//! out is refused.

use std::collections::{BTreeMap, BTreeSet};

use tfplugin::{Computed, Object};

use super::access::{ApiDns, EntraId, ONLY_ADMINS, ONLY_ZONE, WorkloadIdentity};
use super::audit_log::ONLY_RETENTION;
use super::common::{at_most, within};
use super::policy::Change::*;
use super::policy::{Condition, TURNED_OFF, private, public};
use super::values::text::literal;
use super::{
    Address, Airgap, AuditLog, CertificateBundle, Cidr, ClusterData, ClusterId, ClusterName, Cni, Config,
    ContainerRegistryId, ControlPlane, Cron, GroupName, HelmChart, HttpProxy, IdentityId, Location, MAX_TAGS, Manifest,
    Node, OutboundType, Registry, RegistryHost, ReleaseName, Rke2Config, Rotation, Secret, SnapshotName, State,
    SubjectAltName, SubnetId, Tags, Timeouts, VaultId, Version,
};

pub type Cluster = State<ClusterConfig>;

/// An RKE2 control plane: its servers, load balancers, network security groups and identities. An apply succeeds only
/// when every server that it makes is Ready and an etcd voter.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct ClusterConfig {
    /// Up to 32 letters, digits and hyphens. Azure resources and nodes are named after it.
    #[tf(policy = public(Replace))]
    pub name: ClusterName,
    /// The `id` of the `rke2_statestore` that keeps the cluster's secrets and snapshots.
    #[tf(policy = public(Replace))]
    pub statestore_id: VaultId,
    /// The subnet for the servers and the internal load balancer. The cluster is built in its region.
    #[tf(policy = public(Replace))]
    pub subnet_id: SubnetId,
    /// The RKE2 release, such as `v1.35.7+rke2r1`. Versions 1.33 to 1.37 are supported.
    #[tf(check = Version::check_supported, warn = Version::warnings, policy = public(Rollout))]
    pub rke2_version: Version,
    /// The resource group to build in, which must exist. By default, the subnet's.
    #[tf(optional, computed, stable, policy = public(Replace))]
    pub resource_group_name: Computed<GroupName>,
    /// The servers. No edit here replaces the cluster. Terraform drops a misspelt key of an object without a word, so
    /// check in the plan that each took effect.
    #[tf(default)]
    pub control_plane: ControlPlane,
    /// Whether the API can be reached only through the virtual network.
    #[tf(default = true, policy = public(Refuse))]
    pub private_cluster_enabled: bool,
    /// Who may reach a public API, which needs this set: `["0.0.0.0/0"]` opens it to all, and `[]` closes it.
    #[tf(check = at_most(1000), policy = public(InPlace))]
    pub authorized_ip_ranges: Option<BTreeSet<Cidr>>,
    /// Who may reach the servers by SSH; on a public cluster, through ports 5000 to 5100. By default, nobody.
    #[tf(default, check = at_most(1000), policy = public(InPlace))]
    pub ssh_authorized_ip_ranges: BTreeSet<Cidr>,
    /// The internal load balancer's address in the subnet. By default, Azure chooses.
    #[tf(policy = public(InPlace).when(ANOTHER_ADDRESS, Refuse))]
    pub api_private_ip_address: Option<Address>,
    /// More host names and addresses for the API server's certificate.
    #[tf(default, policy = public(Rollout))]
    pub tls_san: BTreeSet<SubjectAltName>,
    /// A DNS name for the API. It goes into the API server's certificate, `host` and kubeconfigs.
    #[tf(policy = public(Rollout).when(ONLY_ZONE, InPlace))]
    pub api_dns: Option<ApiDns>,
    /// Lets people sign in with Microsoft Entra ID. Kubernetes knows a user or a group as `entra:` and its object id.
    #[tf(policy = public(Rollout).when(ONLY_ADMINS, InPlace))]
    pub entra_id: Option<EntraId>,
    /// Lets pods use managed identities: `{}` sets up the issuer and the webhook. A running cluster replaces its servers
    /// twice for a new issuer, so that no token is rejected.
    #[tf(policy = public(Rollout))]
    pub workload_identity: Option<WorkloadIdentity>,
    /// The pod network, and the nodes' way out.
    #[tf(default)]
    pub network_profile: NetworkProfile,
    /// The integrations to install.
    #[tf(default)]
    pub addons: Addons,
    /// Kubernetes objects, as YAML text under names of your choice. They are applied in place. One that is dropped from
    /// here is deleted, once a plan has named it.
    #[tf(default, policy = private(InPlace))]
    pub manifests: BTreeMap<String, Manifest>,
    /// Helm charts by release name. RKE2 installs them; an apply does not wait for that.
    #[tf(default, policy = private(InPlace))]
    pub helm_charts: BTreeMap<ReleaseName, HelmChart>,
    /// Kubernetes Secrets whose values a server reads from Key Vault, so that they never pass through Terraform. A new
    /// version in the vault plans an update.
    #[tf(default, policy = public(InPlace))]
    pub secrets: BTreeMap<String, Secret>,
    /// Has the servers upload the API's audit log to the statestore's container `audit`. `{}` takes the defaults.
    #[tf(policy = public(Rollout).when(ONLY_RETENTION, InPlace))]
    pub audit_log: Option<AuditLog>,
    /// Scheduled etcd snapshots, which are uploaded to the statestore.
    #[tf(default, policy = public(Rollout))]
    pub etcd: Etcd,
    /// Restores the cluster from a snapshot, once for each `generation`. All that was written since is lost.
    #[tf(policy = public(Restore))]
    pub etcd_snapshot_restore: Option<SnapshotRestore>,
    /// Replaces credentials, once for each number that is raised. No node is replaced, and pools need no apply.
    #[tf(default, policy = public(InPlace))]
    pub rotation: Rotation,
    /// Whether to run RKE2's CIS profile, and prepare the hosts for it.
    #[tf(default, policy = public(Rollout))]
    pub cis_profile: bool,
    /// Whether to run containers under SELinux, and prepare the hosts for it.
    #[tf(default, policy = public(Rollout))]
    pub selinux: bool,
    /// Where nodes without internet access get RKE2.
    #[tf(policy = public(Rollout))]
    pub airgap: Option<Airgap>,
    /// Mirrors and logins for image registries, by host. With `embedded-registry` in the servers' `rke2_config`, nodes
    /// share the images of each that has mirrors or is given as `{}`.
    #[tf(default, policy = public(Rollout))]
    pub registries: BTreeMap<RegistryHost, Registry>,
    /// The Azure Container Registries that all nodes pull from with their own identity, also as a mirror in `registries`
    /// or as `airgap.system_default_registry`.
    #[tf(default, policy = public(InPlace).when(FIRST_OR_LAST, Rollout))]
    pub container_registry_ids: BTreeSet<ContainerRegistryId>,
    /// More certificate authorities for the nodes to trust, in PEM: about 50 certificates, alone or in a PKCS#7 bundle.
    #[tf(policy = public(Rollout))]
    pub trusted_ca_pem: Option<CertificateBundle>,
    /// The proxy that nodes go out through.
    #[tf(policy = public(Rollout))]
    pub http_proxy_config: Option<HttpProxy>,
    /// The nodes' managed identities. By default, the provider makes them and grants their roles.
    #[tf(default)]
    pub identity: Identity,
    /// Whether to refuse to destroy the cluster, from this state or any other. One that never finished forming can always
    /// be destroyed.
    #[tf(default, policy = public(ProviderOnly))]
    pub deletion_protection: bool,
    /// Up to 30 tags for the Azure resources.
    #[tf(default, check = at_most(MAX_TAGS), policy = public(InPlace))]
    pub tags: Tags,
    /// Time limits.
    #[tf(default, policy = public(ProviderOnly))]
    pub timeouts: Timeouts,
}

/// What is known of a cluster once it is built.
#[derive(Clone, Debug, Default, PartialEq, Object)]
pub struct ClusterOutputs {
    /// The resource id of the cluster's internal load balancer.
    #[tf(computed, stable)]
    pub id: Computed<ClusterId>,
    /// The Kubernetes API's URL.
    #[tf(computed, stable)]
    pub host: Computed<String>,
    /// The certificate of the authority that signed the API server's, in PEM.
    #[tf(computed, stable)]
    pub cluster_ca_certificate: Computed<String>,
    /// With `workload_identity`, the `issuer` for a federated identity credential.
    #[tf(computed, stable)]
    pub oidc_issuer_url: Computed<String>,
    /// The Azure region.
    #[tf(computed, stable)]
    pub location: Computed<Location>,
    /// The Azure cloud.
    #[tf(computed, stable)]
    pub environment: Computed<String>,
    /// All that an `rke2_nodepool` needs in order to join. It holds no secret.
    #[tf(computed, stable)]
    pub cluster_data: Computed<ClusterData>,
    /// The servers.
    #[tf(computed)]
    pub nodes: Computed<Vec<Node>>,
    /// The public addresses that nodes go out from, when `outbound_type` is `loadBalancer`.
    #[tf(computed)]
    pub outbound_ip_addresses: Computed<Vec<String>>,
    /// When the oldest server's certificates expire, in RFC 3339. Replacing the nodes renews them.
    #[tf(computed)]
    pub certificates_expire_at: Computed<String>,
}

/// The pod network, and the nodes' way out.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct NetworkProfile {
    /// The network plugin: `canal`, `calico`, `cilium` or `flannel`.
    #[tf(default, policy = public(Refuse))]
    pub cni: Cni,
    /// Whether to run Multus beside that plugin, so that pods can have further network interfaces. Its chart waits for
    /// a node without taints. Removing it would delete every NetworkAttachmentDefinition.
    #[tf(default, policy = public(Rollout).when(TURNED_OFF, Refuse))]
    pub multus_enabled: bool,
    /// The range for pods, from a /8 to a /24. Each node takes a /24 of it.
    #[tf(default = literal("10.42.0.0/16"), check = |range| cluster_range(range, 8, 24), policy = public(Refuse))]
    pub pod_cidr: Cidr,
    /// The range for Services, from a /12 to a /28.
    #[tf(default = literal("10.43.0.0/16"), check = |range| cluster_range(range, 12, 28), policy = public(Refuse))]
    pub service_cidr: Cidr,
    /// How nodes go out: through the cluster's public load balancer (`loadBalancer`), the subnet's NAT gateway
    /// (`userAssignedNATGateway`) or the subnet's route table (`userDefinedRouting`).
    #[tf(default, policy = public(Refuse))]
    pub outbound_type: OutboundType,
    /// How many public addresses, from 1 to 100, the load balancer goes out from. Each has 64,000 ports.
    #[tf(default = 1, check = within(1..=100), policy = public(InPlace))]
    pub outbound_ip_count: u32,
    /// How many outbound ports each node gets, in multiples of 8. With 0, Azure decides by the number of nodes.
    #[tf(default, check = outbound_ports, policy = public(InPlace))]
    pub outbound_ports_allocated: u32,
}

/// The integrations to install.
#[derive(Clone, Copy, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Addons {
    /// The Azure cloud controller, which gives Services their load balancers.
    #[tf(default = true, policy = public(Refuse))]
    pub cloud_controller: bool,
    /// The Azure Disk CSI driver, with a default StorageClass. It needs the cloud controller.
    #[tf(default = true, policy = public(InPlace))]
    pub disk_csi: bool,
    /// The cluster autoscaler, for pools with `auto_scaling_enabled`. It needs the cloud controller.
    #[tf(default, policy = public(InPlace))]
    pub cluster_autoscaler: bool,
    /// RKE2's security responder, from v1.37. It sends metadata about the cluster to SUSE every eight hours, and logs the
    /// advisories that apply.
    #[tf(default, policy = public(Rollout))]
    pub security_responder: bool,
}

/// Scheduled etcd snapshots.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Etcd {
    /// When each server takes one, in cron's five fields.
    #[tf(default = literal("0 */12 * * *"))]
    pub snapshot_schedule_cron: Cron,
    /// How many the statestore keeps, from 1 to 5000.
    #[tf(default = 14, check = within(1..=5000))]
    pub snapshot_retention: u32,
    /// The `id` of a second `rke2_statestore`, usually in another region. Servers copy every snapshot to it, with the
    /// tokens that open it, so that it alone can bring the cluster back. It can serve no other cluster.
    pub replica_statestore_id: Option<VaultId>,
}

/// A request to restore the cluster.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct SnapshotRestore {
    /// The snapshot's `name` in the `rke2_snapshots` data source.
    pub name: SnapshotName,
    /// Raise it to restore again.
    pub generation: u32,
    /// The `id` of the `rke2_statestore` that has the snapshot. By default, the cluster's. Another is only read, and the
    /// cluster ends with credentials of its own.
    pub statestore_id: Option<VaultId>,
}

/// The nodes' managed identities.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Identity {
    /// Your own user-assigned identity for the servers.
    #[tf(policy = public(Refuse))]
    pub server_identity_id: Option<IdentityId>,
    /// Your own user-assigned identity for the agents.
    #[tf(policy = public(Refuse))]
    pub agent_identity_id: Option<IdentityId>,
    /// Whether the provider grants the identities their roles. If not, give both identities, with their roles granted.
    #[tf(default = true, policy = public(InPlace))]
    pub create_role_assignments: bool,
}

impl Config for ClusterConfig {
    type Outputs = ClusterOutputs;
    const NAME: &'static str = "rke2_cluster";

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn timeouts(&self) -> &Timeouts {
        &self.timeouts
    }
}

impl ClusterConfig {
    /// The keys of `rke2_config` that all servers must share, where they differ from RKE2's defaults.
    pub fn must_match(&self) -> BTreeMap<String, String> {
        let keys = self.control_plane.rke2_config.iter().flat_map(|config| config.must_match());
        keys.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// The settings that etcd's data depends on, so that a snapshot fits only a cluster that has the same.
    pub fn snapshot_settings(&self) -> BTreeMap<String, String> {
        snapshot_settings(&self.network_profile, &self.addons, self.control_plane.rke2_config.as_ref())
    }
}

/// [`ClusterConfig::snapshot_settings`], for a plan that does not know all of a configuration.
pub fn snapshot_settings(
    network: &NetworkProfile,
    addons: &Addons,
    keys: Option<&Rke2Config>,
) -> BTreeMap<String, String> {
    let own = [
        ("network_profile.cni", network.cni.to_string()),
        ("network_profile.pod_cidr", network.pod_cidr.to_string()),
        ("network_profile.service_cidr", network.service_cidr.to_string()),
        ("addons.cloud_controller", addons.cloud_controller.to_string()),
    ];
    let shared = keys.into_iter().flat_map(Rke2Config::must_match).map(|(key, value)| (key.to_owned(), value));
    own.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(shared).collect()
}

/// [`Cluster::refusals`] excuses the address in use, which no configuration tells.
const ANOTHER_ADDRESS: Condition = Condition {
    subject: "Naming another address than the one in use",
    part: None,
    holds: |it| it.value::<Option<Address>>()[1].is_some(),
};

/// The kubelet learns of its credential provider only when it starts.
const FIRST_OR_LAST: Condition = Condition {
    subject: "Adding the first, or removing the last,",
    part: None,
    holds: |it| it.value::<BTreeSet<ContainerRegistryId>>().iter().any(BTreeSet::is_empty),
};

/// Checks the size of a pod or service range, and that it leaves alone the addresses that a node needs.
pub(super) fn cluster_range(range: &Cidr, widest: u8, narrowest: u8) -> Result<(), String> {
    const RESERVED: [(&str, &str); 5] = [
        ("0.0.0.0/8", "which cannot be routed"),
        ("127.0.0.0/8", "the loopback range"),
        ("168.63.129.16", "Azure's DNS and health probe address"),
        ("169.254.0.0/16", "which holds Azure's metadata service"),
        ("224.0.0.0/4", "the multicast range"),
    ];
    if !(widest..=narrowest).contains(&range.prefix_len()) {
        return Err(format!(
            "{range} is of a size that Kubernetes cannot use here: use a /{widest} to a /{narrowest}."
        ));
    }
    match RESERVED.iter().find(|(reserved, _)| range.overlaps(&literal::<Cidr>(reserved))) {
        Some((reserved, what)) => Err(format!("{range} overlaps {reserved}, {what}. Choose another range.")),
        None => Ok(()),
    }
}

pub(super) fn outbound_ports(ports: &u32) -> Result<(), String> {
    match ports {
        0..=64_000 if ports.is_multiple_of(8) => Ok(()),
        _ => Err(format!("Azure cannot allocate {ports} ports: use a multiple of 8, up to 64000.")),
    }
}
