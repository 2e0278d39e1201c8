use sandbox_azure::cloud;
use sandbox_azure::machine::Source;
use serde_json::{Value, json};

use crate::support::{Client, INTERFACE, id, located, scale_set, vault};

/// Two VMs with an NSG, behind a load balancer that has this frontend and a rule for port 6443.
async fn behind(client: &Client, frontend: Value) {
    let (balancer, group) = (id("Network/loadBalancers/a"), id("Network/networkSecurityGroups/a"));
    let link = |part: &str| json!({ "id": format!("{balancer}/{part}/a") });
    let rule = json!({
        "protocol": "Tcp",
        "frontendPort": 6443,
        "backendPort": 6443,
        "disableOutboundSnat": true,
        "frontendIPConfiguration": link("frontendIPConfigurations"),
        "backendAddressPool": link("backendAddressPools"),
        "probe": link("probes"),
    });
    let parts = [
        ("frontendIPConfigurations", frontend),
        ("backendAddressPools", json!({})),
        ("probes", json!({ "protocol": "Tcp", "port": 9345 })),
        ("loadBalancingRules", rule),
    ];
    let parts = parts.into_iter().map(|(list, properties)| (list, json!([{ "name": "a", "properties": properties }])));
    client.given("PUT", &balancer, located(parts.collect())).await;
    client.given("PUT", &group, located(json!({}))).await;
    let mut set = scale_set(2);
    let interface = set.pointer_mut(INTERFACE).unwrap();
    interface["networkSecurityGroup"] = json!({ "id": group });
    interface["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] =
        json!([link("backendAddressPools")]);
    client.given("PUT", &id("Compute/virtualMachineScaleSets/a"), set).await;
}

async fn rule(client: &Client, access: &str, source: &str, port: &str) {
    let properties = json!({
        "priority": 100,
        "direction": "Inbound",
        "access": access,
        "protocol": "Tcp",
        "sourceAddressPrefix": source,
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": port,
    });
    client
        .given("PUT", &id("Network/networkSecurityGroups/a/securityRules/a"), json!({ "properties": properties }))
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_internal_balancer_has_a_hairpin_and_needs_its_probe_let_in() {
    let client = Client::new(None);
    behind(&client, json!({ "subnet": { "id": cloud::SUBNET_ID } })).await;
    let from = Source::Vm(client.vms().remove(0).vm_id);
    let connect = |to: &str| client.sandbox.azure().connect(&from, to.parse().unwrap());
    let landings = connect("10.0.0.4:6443").unwrap();
    assert_eq!((landings.len(), landings.iter().filter(|landing| landing.hairpin).count()), (2, 1));
    assert!(connect("10.0.0.4:22").unwrap_err().0.contains("no rule"));
    assert!(connect("10.0.0.6:22").is_ok(), "an NSG lets the virtual network in");
    rule(&client, "Deny", "AzureLoadBalancer", "9000-9999").await;
    assert!(connect("10.0.0.4:6443").unwrap_err().0.contains("168.63.129.16"));
    let pool = id("Network/loadBalancers/a/backendAddressPools/a");
    assert_eq!(
        client.arm("DELETE", &pool, json!(null)).await.outcome(),
        (400, "LoadBalancerInUseByVirtualMachineScaleSet")
    );
}

#[tokio::test(start_paused = true)]
async fn a_rule_stops_datagrams_only_if_it_covers_udp() {
    let client = Client::new(None);
    behind(&client, json!({ "subnet": { "id": cloud::SUBNET_ID } })).await;
    let vms = client.vms();
    let passes = |port| client.sandbox.azure().send_datagram(&vms[0].vm_id, &vms[1].vm_id, port).is_ok();
    rule(&client, "Deny", "*", "8472").await;
    assert!(passes(8472));
    let path = id("Network/networkSecurityGroups/a/securityRules/a");
    let mut for_udp = client.get(&path).await.body;
    for_udp["properties"]["protocol"] = "Udp".into();
    client.given("PUT", &path, for_udp).await;
    assert!(!passes(8472) && passes(8473));
}

#[tokio::test(start_paused = true)]
async fn a_public_balancer_is_closed_both_ways_until_it_is_opened() {
    let client = Client::new(None);
    let address = behind_public_address(&client).await;
    let (azure, vm) = (client.sandbox.azure(), client.vms().remove(0).vm_id);
    let to = format!("{}:6443", address["properties"]["ipAddress"].as_str().unwrap()).parse().unwrap();
    let is_open = |from: &str| azure.connect(&Source::Outside(from.parse().unwrap()), to).is_ok();
    assert!(!is_open("203.0.113.10"));
    rule(&client, "Allow", "203.0.113.0/24", "6443").await;
    assert!(is_open("203.0.113.10") && !is_open("192.0.2.1"));

    assert!(azure.reach_internet(&vm).unwrap_err().0.contains("no way out"));
    let path = id("Network/loadBalancers/a");
    let mut balancer = client.get(&path).await.body;
    let [frontend, pool] =
        ["frontendIPConfigurations", "backendAddressPools"].map(|part| json!({ "id": format!("{path}/{part}/a") }));
    let outbound = json!({ "protocol": "All", "frontendIPConfigurations": [frontend], "backendAddressPool": pool });
    balancer["properties"]["outboundRules"] = json!([{ "name": "a", "properties": outbound }]);
    client.given("PUT", &path, balancer).await;
    assert_eq!(azure.reach_internet(&vm), Ok(()));
    client.fault("no-internet").await;
    assert!(azure.reach_internet(&vm).is_err() && azure.reach_service(&vm, cloud::ARM_HOST).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_private_endpoint_is_found_only_through_a_linked_zone() {
    let client = Client::new(None);
    let (store, endpoint) = (id("KeyVault/vaults/store"), id("Network/privateEndpoints/a"));
    let zone = id("Network/privateDnsZones/privatelink.vaultcore.usgovcloudapi.net");
    client.given("PUT", &id("Compute/virtualMachineScaleSets/a"), scale_set(1)).await;
    client.given("PUT", &store, vault()).await;
    client.given("PUT", &zone, json!({ "location": "global" })).await;
    let connection = json!({ "name": "a", "properties": { "privateLinkServiceId": store, "groupIds": ["vault"] } });
    client
        .given(
            "PUT",
            &endpoint,
            located(json!({ "subnet": { "id": cloud::SUBNET_ID }, "privateLinkServiceConnections": [connection] })),
        )
        .await;
    let configs = json!({ "privateDnsZoneConfigs": [{ "name": "a", "properties": { "privateDnsZoneId": zone } }] });
    client.given("PUT", &format!("{endpoint}/privateDnsZoneGroups/a"), json!({ "properties": configs })).await;
    let reach =
        || client.sandbox.azure().reach_service(&client.vms()[0].vm_id, &format!("store.{}", cloud::VAULT_SUFFIX));
    assert!(reach().is_err());
    let link = json!({ "virtualNetwork": { "id": id("Network/virtualNetworks/sandbox") } });
    client
        .given("PUT", &format!("{zone}/virtualNetworkLinks/a"), json!({ "location": "global", "properties": link }))
        .await;
    assert_eq!(reach(), Ok(()));
}

/// Like [`behind`], with a new public address as the frontend. Returns that address.
async fn behind_public_address(client: &Client) -> Value {
    let address = located(json!({ "publicIPAllocationMethod": "Static" }));
    let address = client.given("PUT", &id("Network/publicIPAddresses/a"), address).await;
    behind(client, json!({ "publicIPAddress": { "id": address["id"] } })).await;
    address
}

#[tokio::test(start_paused = true)]
async fn the_prefix_of_any_route_counts_as_the_virtual_network() {
    let client = Client::new(None);
    let address = behind_public_address(&client).await;
    let to = format!("{}:6443", address["properties"]["ipAddress"].as_str().unwrap()).parse().unwrap();
    let are_let_in = || ["192.0.2.1", "203.0.113.1"].map(|from| client.sandbox.connect(from, to).is_ok());
    assert_eq!(are_let_in(), [false, false]);
    for (prefix, expected) in [("192.0.2.0/24", [true, false]), ("0.0.0.0/0", [true, true])] {
        let route = json!({ "name": "a", "properties": { "addressPrefix": prefix, "nextHopType": "Internet" } });
        let table = client.given("PUT", &id("Network/routeTables/a"), located(json!({ "routes": [route] }))).await;
        let subnet = json!({ "addressPrefix": "10.0.0.0/20", "routeTable": { "id": table["id"] } });
        client.given("PUT", cloud::SUBNET_ID, json!({ "properties": subnet })).await;
        assert_eq!(are_let_in(), expected);
    }
    rule(&client, "Deny", "Internet", "6443").await;
    assert_eq!(are_let_in(), [false, false]);
}

#[tokio::test(start_paused = true)]
async fn under_a_floating_address_a_rule_sees_the_frontend_as_the_destination() {
    let client = Client::new(None);
    behind(&client, json!({ "subnet": { "id": cloud::SUBNET_ID } })).await;
    rule(&client, "Deny", "*", "6443").await;
    let (balancer, rule) = (id("Network/loadBalancers/a"), id("Network/networkSecurityGroups/a/securityRules/a"));
    let edit = async |path: &str, pointer: &str, value: Value| {
        let mut body = client.get(path).await.body;
        *body.pointer_mut(pointer).unwrap() = value;
        client.given("PUT", path, body).await;
        client.sandbox.connect("10.9.0.1", "10.0.0.4:6443".parse().unwrap()).map_or(0, |nodes| nodes.len())
    };
    assert_eq!(edit(&rule, "/properties/destinationAddressPrefix", "10.0.0.4".into()).await, 2);
    assert_eq!(edit(&balancer, "/properties/loadBalancingRules/0/properties/enableFloatingIP", true.into()).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_frontend_keeps_its_zones_and_a_rule_has_no_overlapping_prefixes() {
    let client = Client::new(None);
    let put = async |name: &str, zones: Value| {
        let frontend = json!({ "name": name, "zones": zones, "properties": { "subnet": { "id": cloud::SUBNET_ID } } });
        let body = located(json!({ "frontendIPConfigurations": [frontend] }));
        client.arm("PUT", &id("Network/loadBalancers/a"), body).await.outcome().1.to_owned()
    };
    assert_eq!(put("a", Value::Null).await, "");
    assert_eq!(put("a", json!(["1", "2", "3"])).await, "ResourceAvailabilityZonesCannotBeModified");
    assert_eq!([put("b", json!(["1", "2"])).await, put("b", json!(["2", "1"])).await], ["", ""]);

    for (other, code) in [("192.0.2.7", "OverlappingSubnetsNotPermittedInSecurityRule"), ("192.0.3.7", "")] {
        let rule = json!({
            "priority": 100, "direction": "Inbound", "access": "Allow", "protocol": "Tcp",
            "sourceAddressPrefixes": ["192.0.2.0/24", other], "sourcePortRange": "*",
            "destinationAddressPrefix": "*", "destinationPortRange": "443",
        });
        let body = located(json!({ "securityRules": [{ "name": "a", "properties": rule }] }));
        assert_eq!(client.arm("PUT", &id("Network/networkSecurityGroups/a"), body).await.outcome().1, code);
    }
}

#[tokio::test(start_paused = true)]
async fn all_scale_sets_in_a_pool_share_its_outbound_ports() {
    let client = Client::new(None);
    behind_public_address(&client).await;
    let path = id("Network/loadBalancers/a");
    let mut balancer = client.get(&path).await.body;
    let [frontend, pool] =
        ["frontendIPConfigurations", "backendAddressPools"].map(|part| json!({ "id": format!("{path}/{part}/a") }));
    let outbound = json!({
        "protocol": "All", "frontendIPConfigurations": [frontend], "backendAddressPool": pool,
        "allocatedOutboundPorts": 16_000,
    });
    balancer["properties"]["outboundRules"] = json!([{ "name": "a", "properties": outbound }]);
    client.given("PUT", &path, balancer).await;
    for (capacity, status) in [(3, 400), (2, 201)] {
        let mut set = scale_set(capacity);
        set.pointer_mut(INTERFACE).unwrap()["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] =
            json!([pool]);
        assert_eq!(client.arm("PUT", &id("Compute/virtualMachineScaleSets/b"), set).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn two_scale_sets_share_a_backend_pool() {
    let client = Client::new(None);
    behind(&client, json!({ "subnet": { "id": cloud::SUBNET_ID } })).await;
    let (first, mut second) = (id("Compute/virtualMachineScaleSets/a"), scale_set(1));
    *second.pointer_mut(INTERFACE).unwrap() = client.get(&first).await.body.pointer(INTERFACE).unwrap().clone();
    second["properties"]["virtualMachineProfile"]["osProfile"]["computerNamePrefix"] = "second".into();
    client.given("PUT", &id("Compute/virtualMachineScaleSets/b"), second).await;
    let backends = || client.sandbox.connect("10.9.0.1", "10.0.0.4:6443".parse().unwrap()).unwrap();
    assert_eq!(backends().len(), 3);
    client.given("DELETE", &first, Value::Null).await;
    assert!(matches!(&backends()[..], [only] if only.starts_with("second")));
}
