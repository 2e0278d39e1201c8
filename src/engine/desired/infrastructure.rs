//! The Azure resources around the servers, as one list. Apply builds it, refresh compares it, and destroy removes it,
//! so a resource that is added here is in all three.
//!
//! The internal load balancer is apart, because it is built before the list and removed after it.

use std::collections::{BTreeMap, BTreeSet};

use azure::ResourceId;
use lifecycle::cluster::Component;

use crate::infra::{
    ApiBalancer, ClusterIds, Exposure, Identity, PublicAddress, PublicBalancer, Resource, ResourceSpec, SecurityGroup,
};
use crate::spec::{Cidr, Cluster, OutboundType, Role};

pub const ROLES: [Role; 2] = [Role::Server, Role::Agent];

/// Resources that can be built side by side. They may refer to those of earlier layers of their component.
type Layer = Vec<Box<dyn ResourceSpec>>;

pub struct Infrastructure(Vec<(Component, Layer)>);

/// Those of the list that exist, by id.
pub type Found = BTreeMap<ResourceId, Resource>;

impl Infrastructure {
    /// What `cluster` needs, in a subnet of these `prefixes`. Without one, it is all that a cluster of these `ids` may
    /// have, less the public addresses, which only a search can find.
    ///
    /// Version 0.1.0 did not store the ranges that are `inside` the network. Its security groups may stay until the next
    /// update, unless the internet has a path to the servers.
    pub fn new(ids: &ClusterIds, cluster: Option<&Cluster>, prefixes: &[String], inside: Option<&[String]>) -> Self {
        Self::with_ports(ids, cluster, prefixes, inside, false)
    }

    /// The same, with the servers' ports `closed` or not.
    pub fn with_ports(
        ids: &ClusterIds,
        cluster: Option<&Cluster>,
        prefixes: &[String],
        inside: Option<&[String]>,
        closed: bool,
    ) -> Self {
        fn layer<S: ResourceSpec + 'static>(specs: impl IntoIterator<Item = S>) -> Layer {
            specs.into_iter().map(|spec| Box::new(spec) as _).collect()
        }
        let texts = |ranges: Option<&BTreeSet<Cidr>>| Vec::from_iter(ranges.into_iter().flatten().map(Cidr::to_string));
        let api =
            texts(cluster.filter(|it| !it.private_cluster_enabled).and_then(|it| it.authorized_ip_ranges.as_ref()));
        let ssh = texts(cluster.map(|cluster| &cluster.ssh_authorized_ip_ranges));
        let mut servers = SecurityGroup::servers(ids.security_group(Role::Server), &api, &ssh, prefixes);
        if let Some(exposure) = cluster.and_then(Cluster::exposure) {
            servers = servers.fenced(exposure, inside.unwrap_or_default());
        }
        if closed {
            servers = servers.closed();
        }
        let agents = if inside.is_some() { SecurityGroup::agents } else { SecurityGroup::first_agents };
        let groups = [servers, agents(ids.security_group(Role::Agent))];
        let balancer = cluster.map_or_else(|| PublicBalancer::new(ids), Cluster::public_balancer);
        let ours = ROLES.into_iter().filter(|role| cluster.is_none_or(|it| it.given_identity(*role).is_none()));
        Self(vec![
            (Component::PublicNetwork, layer(balancer.outbound().chain(balancer.api_address()))),
            (Component::PublicNetwork, layer((cluster.is_none() || balancer.needed()).then_some(balancer))),
            (Component::SecurityGroups, layer(groups)),
            (Component::Identities, layer(ours.map(|role| Identity(ids.identity(role))))),
        ])
    }

    /// In the order in which they are built.
    pub fn layers(&self, component: Component) -> Vec<&Layer> {
        self.0.iter().filter(|(of, _)| *of == component).map(|(_, layer)| layer).collect()
    }

    pub fn all(&self) -> Vec<&dyn ResourceSpec> {
        self.0.iter().flat_map(|(_, layer)| layer).map(AsRef::as_ref).collect()
    }
}

impl Cluster {
    /// `None` if the internet has no path to the servers. Then whatever network has one may call them.
    fn exposure(&self) -> Option<Exposure> {
        let every_port = self.control_plane.node_public_ip_enabled.then_some(Exposure::EveryPort);
        every_port.or((!self.private_cluster_enabled).then_some(Exposure::Api))
    }

    pub(in crate::engine) fn api_balancer(&self) -> ApiBalancer {
        let address = self.api_private_ip_address.map(|address| address.to_string());
        ApiBalancer::new(&self.ids(), (*self.subnet_id).clone(), address)
    }

    pub(in crate::engine) fn public_balancer(&self) -> PublicBalancer {
        let (mut balancer, network) = (PublicBalancer::new(&self.ids()), &self.network_profile);
        if network.outbound_type == OutboundType::LoadBalancer {
            balancer.outbound_addresses = network.outbound_ip_count as usize;
            balancer.outbound_ports = network.outbound_ports_allocated;
        }
        balancer.api = !self.private_cluster_enabled;
        balancer.ssh = !self.ssh_authorized_ip_ranges.is_empty();
        balancer
    }

    pub fn outbound_addresses(&self) -> usize {
        self.public_balancer().outbound_addresses
    }

    /// The API's public address and the outbound ones, as far as they were `found`.
    pub(in crate::engine) fn public_addresses(&self, found: &Found) -> (Option<String>, Vec<String>) {
        let balancer = self.public_balancer();
        let address = |PublicAddress(id)| found.get(&id).map(PublicAddress::address);
        (balancer.api_address().and_then(address), balancer.outbound().filter_map(address).collect())
    }
}
