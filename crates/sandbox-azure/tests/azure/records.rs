//! The record sets of private DNS zones.

use sandbox_azure::cloud;
use sandbox_azure::machine::Source;
use serde_json::{Value, json};

use crate::support::{Client, id, scale_set};

fn record(address: &str) -> Value {
    json!({ "properties": { "ttl": 60, "aRecords": [{ "ipv4Address": address }], "metadata": { "owner": "a" } } })
}

#[tokio::test(start_paused = true)]
async fn a_record_heeds_its_etag_and_resolves_where_its_zone_is_linked() {
    let (client, zone) = (Client::new(None), id("Network/privateDnsZones/corp.test"));
    let send = async |method, name: &str, headers: &[(&str, &str)], body: Value| {
        client.try_arm(method, &format!("{zone}/{name}?api-version=2024-06-01"), headers, &body).await.unwrap()
    };
    assert_eq!(send("PUT", "A/api", &[], record("10.0.0.9")).await.status, 404);
    client.given("PUT", &zone, json!({ "location": "global" })).await;
    let made = send("PUT", "A/API.k8s", &[("if-none-match", "*")], record("10.0.0.8")).await;
    let properties = &made.body["properties"];
    assert_eq!((made.status, &properties["fqdn"]), (201, &json!("api.k8s.corp.test.")));
    assert_eq!(properties["metadata"]["owner"], "a");
    let (etag, alias) = (
        made.body["etag"].as_str().unwrap(),
        json!({ "properties": { "ttl": 1, "cnameRecord": { "cname": "api.k8s.corp.test" } } }),
    );
    for (method, name, header, body, status) in [
        ("PUT", "A/api.k8s", Some(("if-none-match", "*")), record("10.0.0.9"), 412),
        ("PUT", "A/api.k8s", Some(("if-match", etag)), record("10.0.0.9"), 200),
        ("PUT", "A/api.k8s", Some(("if-match", etag)), record("10.0.0.7"), 412),
        ("DELETE", "A/api.k8s", Some(("if-match", etag)), Value::Null, 412),
        ("PUT", "A/bad", None, record("10.0.0"), 400),
        ("PUT", "CNAME/api.k8s", None, alias.clone(), 409),
        ("PUT", "CNAME/old", None, alias, 201),
        ("PUT", "A/old", None, record("10.0.0.7"), 409),
        ("PUT", "A/@", None, record("10.0.0.1"), 201),
        ("PUT", "A/*.apps", None, record("10.0.0.2"), 201),
    ] {
        assert_eq!(send(method, name, header.as_slice(), body).await.status, status, "{method} {name} {header:?}");
    }
    assert_eq!(client.list(&format!("{zone}/A?api-version=2024-06-01")).await.0.len(), 3);

    client.given("PUT", &id("Compute/virtualMachineScaleSets/a"), scale_set(1)).await;
    let vm = Source::Vm(client.vms().remove(0).vm_id);
    let resolve = |from: &Source, name: &str| client.sandbox.azure().resolve(from, name).pop().map(|it| it.octets()[3]);
    let [joined, internet] = ["10.9.0.1", "192.0.2.1"].map(|address| Source::Outside(address.parse().unwrap()));
    assert_eq!([&vm, &joined, &internet].map(|from| resolve(from, "corp.test")), [None, Some(1), None]);
    let network = json!({ "virtualNetwork": { "id": sandbox_azure::id::parent(cloud::SUBNET_ID) } });
    let link = json!({ "location": "global", "properties": network });
    client.given("PUT", &format!("{zone}/virtualNetworkLinks/a"), link).await;
    let names = ["Api.k8s.corp.test.", "old.corp.test", "a.b.apps.corp.test", "apps.corp.test", "xcorp.test"];
    assert_eq!(names.map(|name| resolve(&vm, name)), [Some(9), Some(9), Some(2), None, None]);
    assert_eq!(send("DELETE", "A/api.k8s", &[], Value::Null).await.status, 200);
    assert_eq!(resolve(&vm, "old.corp.test"), None);
}
