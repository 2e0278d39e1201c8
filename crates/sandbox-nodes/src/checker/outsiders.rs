//! Whether anybody but a cluster's own nodes can reach its servers' API or supervisor.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::{Azure, Source, Vm};

/// One on the internet, and one on a network that is joined to the servers'.
const STRANGERS: [Ipv4Addr; 2] = [Ipv4Addr::new(198, 18, 0, 7), Ipv4Addr::new(172, 31, 255, 7)];

/// Describes one way in, if there is any. It is tried from far away, and from the end of each range that any security
/// rule names, but not from a subnet that holds nodes, which no rule can tell from the nodes themselves.
pub fn way_in(azure: &Azure, servers: &[Vm]) -> Option<String> {
    let subnets = BTreeSet::from_iter(azure.vms().into_iter().map(|vm| vm.subnet_id));
    let subnets = subnets.iter().filter_map(|id| azure.resource(id));
    let own = Vec::from_iter(subnets.flat_map(|subnet| ranges(&subnet["properties"], "addressPrefix")));
    let groups = azure.resources("Microsoft.Network/networkSecurityGroups");
    let rules = groups.iter().flat_map(|group| items(&group["properties"]["securityRules"]));
    let named = rules.flat_map(|rule| ranges(&rule["properties"], "sourceAddressPrefix")).map(|it| it.broadcast());
    let sources = BTreeSet::from_iter(named.chain(STRANGERS).filter(|it| !own.iter().any(|own| own.contains(it))));

    let public = azure.resources("Microsoft.Network/publicIPAddresses");
    let public = public.iter().filter_map(|address| text(&address["properties"]["ipAddress"]).parse().ok());
    let doors = public.chain(servers.iter().map(|vm| vm.address));
    let doors = Vec::from_iter(doors.flat_map(|address| [6443, 9345].map(|port| SocketAddrV4::new(address, port))));
    sources.iter().flat_map(|from| doors.iter().map(move |to| (from, to))).find_map(|(from, to)| {
        let landings = azure.connect(&Source::Outside(*from), *to).ok()?;
        let server = servers.iter().find(|vm| landings.iter().any(|landing| landing.vm == vm.vm_id))?;
        Some(format!("{from} can reach port {} of {}", to.port(), server.computer_name.to_lowercase()))
    })
}

/// The ranges and addresses under a key, and under its plural.
fn ranges(properties: &serde_json::Value, key: &str) -> Vec<Ipv4Net> {
    let all = items(&properties[format!("{key}es")]).iter().chain([&properties[key]]).map(text);
    all.filter_map(|it| it.parse().ok().or_else(|| Some(it.parse::<Ipv4Addr>().ok()?.into()))).collect()
}
