//! A VM's way out of its virtual network.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::interface::Interface;
use super::security_groups::Peer;
use super::{addresses, balancing_rules, private_link};
use crate::json::{is, items, text};
use crate::seam::{Blocked, VmId};
use crate::service::Service;
use crate::state::profile;
use crate::state::world::World;
use crate::wire::Origin;
use crate::{id, types};

/// Where traffic comes from that leaves through a firewall or a proxy, or by Azure's default outbound access.
pub const APPLIANCE_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 20);
/// Stands for every host on the internet.
pub const REMOTE_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 80);
const HTTPS: u16 = 443;

/// The address from which a VM's connections reach the internet, by Azure's order of precedence.
pub fn source_address(world: &World, interface: &Interface) -> Result<Ipv4Addr, Blocked> {
    let name = &interface.vm.computer_name;
    let mut routes =
        items(&world.store.follow(&interface.subnet["routeTable"])["routes"]).iter().map(|route| &route["properties"]);
    match routes.find(|route| route["addressPrefix"] == "0.0.0.0/0").map(|route| &route["nextHopType"]) {
        Some(hop) if is(hop, "VirtualAppliance") || is(hop, "VirtualNetworkGateway") => return Ok(APPLIANCE_ADDRESS),
        Some(hop) if !is(hop, "Internet") => return Err(Blocked(format!("the default route of {name} drops packets"))),
        _ => {}
    }
    let gateway =
        addresses::address(world, &world.store.follow(&interface.subnet["natGateway"])["publicIpAddresses"][0]);
    let mut pools = profile::pools(interface.configuration).peekable();
    let has_default = pools.peek().is_none() && interface.subnet["defaultOutboundAccess"] != false;
    let explicit = gateway.or(interface.public_address).or_else(|| pools.find_map(|pool| through_pool(world, pool)));
    explicit.or(has_default.then_some(APPLIANCE_ADDRESS)).ok_or_else(|| {
        Blocked(format!("{name} has no way out: no outbound rule, NAT gateway, public address or default route"))
    })
}

fn through_pool(world: &World, pool: &str) -> Option<Ipv4Addr> {
    let balancer = &world.store.body(id::parent(pool))["properties"];
    let rules = |list: &str| {
        let rules = items(&balancer[list]).iter().map(|rule| &rule["properties"]);
        rules.filter(|rule| rule["backendAddressPool"]["id"] == pool && !is(&rule["protocol"], "Udp"))
    };
    let explicit = rules("outboundRules").map(|rule| &rule[balancing_rules::FRONTENDS][0]);
    let implicit = rules("loadBalancingRules").filter(|rule| rule["disableOutboundSnat"] != true);
    let public = |frontend: &Value| addresses::address(world, &world.store.follow(frontend)["publicIPAddress"]);
    explicit.chain(implicit.map(|rule| &rule["frontendIPConfiguration"])).find_map(public)
}

pub fn to_internet(world: &World, vm: &VmId) -> Result<(), Blocked> {
    let interface = Interface::of(world, vm)?;
    interface.sends(Peer::at(REMOTE_ADDRESS), HTTPS)?;
    source_address(world, &interface)?;
    match world.faults.no_internet {
        true => Err(Blocked("a firewall cuts the nodes off from the internet".into())),
        false => Ok(()),
    }
}

/// How a VM's requests arrive at one of Azure's hosts.
pub fn to_service(world: &World, vm: &VmId, host: &str) -> Result<Origin, Blocked> {
    let interface = Interface::of(world, vm)?;
    let (tags, endpoint): (&[_], _) = match Service::at(host).filter(|service| service.resolves(world)) {
        Some(Service::Arm) => (&["Internet", "AzureCloud", "AzureResourceManager"], None),
        Some(Service::Login) => (&["Internet", "AzureCloud", "AzureActiveDirectory"], None),
        Some(Service::Vault(_)) => (&["Internet", "AzureCloud", "AzureKeyVault"], Some("Microsoft.KeyVault")),
        Some(Service::Blob(account) | Service::Website(account)) => {
            let account = world.store.named(types::STORAGE_ACCOUNT, account);
            let is_near = account.is_some_and(|account| account.body["location"] == interface.vm.location);
            // The name of the endpoint for all regions starts with that of the one for the subnet's own.
            let endpoint = if is_near { "Microsoft.Storage" } else { "Microsoft.Storage.Global" };
            (&["Internet", "AzureCloud", "Storage"], Some(endpoint))
        }
        Some(Service::Registry(_)) => (&["Internet", "AzureCloud", "AzureContainerRegistry"], None),
        None => return Err(Blocked(format!("{host} does not resolve"))),
    };
    if let Some(address) = private_link::resolve(world, &interface, host) {
        return interface.sends(Peer { address, tags: &["VirtualNetwork"] }, HTTPS).map(|()| Origin::PrivateEndpoint);
    }
    interface.sends(Peer { address: REMOTE_ADDRESS, tags }, HTTPS)?;
    let offered = items(&interface.subnet["serviceEndpoints"]);
    match endpoint.is_some_and(|service| offered.iter().any(|offer| text(&offer["service"]).starts_with(service))) {
        true => Ok(Origin::Subnet(interface.vm.subnet_id.clone())),
        false => source_address(world, &interface).map(Origin::Internet),
    }
}
