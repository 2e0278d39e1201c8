use sandbox_azure::cloud;
use serde_json::json;

use crate::support::{Client, SECRETS_USER, account, id, vault};

#[tokio::test(start_paused = true)]
async fn a_recovered_vault_has_its_secrets_and_not_its_roles() {
    let client = Client::new(None);
    let (store, mut body) = (id("KeyVault/vaults/store"), vault());
    body["properties"]["enablePurgeProtection"] = true.into();
    client.given("PUT", &store, body.clone()).await;
    let put = async || {
        client.arm("PUT", &format!("{store}/secrets/a"), json!({ "properties": { "value": "hidden" } })).await.text
    };
    let first = put().await;
    assert!(!first.contains("hidden") && first == put().await, "an identical write makes no version");
    client.assign(&store, SECRETS_USER, cloud::CLIENT_OBJECT_ID).await;

    client.given("DELETE", &store, json!(null)).await;
    assert_eq!(client.arm("PUT", &store, body.clone()).await.outcome(), (409, "ConflictError"));
    let deleted = client.sandbox.report().await.deleted_vaults.remove(0);
    assert_eq!(
        client.arm("POST", &format!("{}/purge", deleted["id"].as_str().unwrap()), json!(null)).await.status,
        405
    );
    body["properties"]["createMode"] = "recover".into();
    client.given("PUT", &store, body).await;

    let (url, bearer) = (
        format!("https://store.{}/secrets/a/?api-version=7.4", cloud::VAULT_SUFFIX),
        client.bearer(cloud::VAULT_AUDIENCE).await.unwrap(),
    );
    assert!(
        client.send("GET", &url, &[], "").await.header("www-authenticate").unwrap().contains(cloud::VAULT_AUDIENCE)
    );
    let read = async || client.send("GET", &url, &[("authorization", &bearer)], "").await;
    assert_eq!(read().await.outcome(), (403, "ForbiddenByRbac"));
    client.assign(&store, SECRETS_USER, cloud::CLIENT_OBJECT_ID).await;
    assert_eq!(read().await.body["value"], "hidden");
    let newest = client.send("GET", &url.replace("7.4", "2025-07-01"), &[("authorization", &bearer)], "").await;
    assert_eq!(newest.outcome(), (400, "BadParameter"));
    client.fault("deny-vault").await;
    assert_eq!(read().await.outcome(), (403, "ForbiddenByFirewall"));

    client.given("DELETE", &store, json!(null)).await;
    client.fault("age 7").await;
    assert_eq!(client.arm("PUT", &store, vault()).await.status, 200, "the name is free once the retention has passed");
}

#[tokio::test(start_paused = true)]
async fn blocks_become_a_blob_that_is_listed_and_read_in_ranges() {
    let client = Client::new(None);
    let (body, account) = (account, id("Storage/storageAccounts/store"));
    assert_eq!(client.arm("PUT", &account, body("Standard_LRS")).await.status, 202);
    let change = async |sku| client.arm("PATCH", &account, body(sku)).await;
    assert_eq!(change("Standard_ZRS").await.outcome(), (400, "StorageAccountTypeConversionNotAllowed"));
    assert_eq!(change("Standard_GRS").await.status, 200);
    client.given("PUT", &format!("{account}/blobServices/default/containers/etcd"), json!({})).await;
    let bearer = client.bearer(cloud::STORAGE_AUDIENCE).await.unwrap();
    let send = async |method, path: &str, more: &[(&str, &str)], body: &'static str| {
        let headers = [more, &[("authorization", &bearer), ("x-ms-version", "2023-11-03")]].concat();
        client.send(method, &format!("https://store.blob.{}/etcd{path}", cloud::STORAGE_SUFFIX), &headers, body).await
    };
    assert_eq!(send("GET", "/a/b", &[], "").await.outcome(), (403, "AuthorizationPermissionMismatch"));
    client.assign(&account, "ba92f5b4-2d11-453d-a403-e96b0029c9fe", cloud::CLIENT_OBJECT_ID).await;
    send("PUT", "/a/b?comp=block&blockid=Mg%3D%3D", &[], "world").await;
    send("PUT", "/a/b?comp=block&blockid=MQ%3D%3D", &[], "hello ").await;
    assert_eq!(send("GET", "/a/b", &[], "").await.outcome(), (404, "BlobNotFound"));
    let list = "<?xml version=\"1.0\"?><BlockList><Latest>MQ==</Latest><Latest>Mg==</Latest></BlockList>";
    assert_eq!(send("PUT", "/a/b?comp=blocklist", &[("x-ms-meta-version", "a&b")], list).await.status, 201);
    assert_eq!(send("GET", "/a/b", &[("range", "bytes=4-7")], "").await.text, "o wo");
    let listing = send("GET", "?restype=container&comp=list&include=metadata&prefix=a/", &[], "").await.text;
    assert!(
        ["<Name>a/b<", "<Content-Length>11<", "<version>a&amp;b<"].iter().all(|part| listing.contains(part)),
        "{listing}"
    );
    client.fault("deny-storage").await;
    assert_eq!(send("GET", "/a/b", &[], "").await.outcome(), (403, "AuthorizationFailure"));
}

#[tokio::test(start_paused = true)]
async fn each_version_of_a_secret_has_its_own_value_and_attributes() {
    let (client, store) = (Client::new(None), id("KeyVault/vaults/store"));
    client.given("PUT", &store, vault()).await;
    let secret = format!("{store}/secrets/a");
    client.assign(&secret, SECRETS_USER, cloud::CLIENT_OBJECT_ID).await;
    let write = async |method, properties| {
        let body = client.arm(method, &secret, json!({ "properties": properties })).await.body;
        body["properties"]["secretUriWithVersion"].as_str().unwrap().to_owned()
    };
    let bearer = client.bearer(cloud::VAULT_AUDIENCE).await.unwrap();
    let read = async |url: &str| {
        client.send("GET", &format!("{url}?api-version=7.4"), &[("authorization", &bearer)], "").await
    };
    let first = write("PUT", json!({ "value": "one" })).await;
    let second = write("PUT", json!({ "value": "one", "attributes": { "exp": 1 } })).await;
    assert_eq!((read(&second).await.status, first == second), (200, false), "an expired version can be read");
    let third = write("PUT", json!({ "value": "two" })).await;
    assert_eq!(write("PATCH", json!({ "attributes": { "enabled": false } })).await, third);
    assert_eq!(read(&third).await.outcome(), (403, "SecretDisabled"));
    assert_eq!(read(&first).await.body["value"], "one");

    let enabled = async || client.get(&secret).await.body["properties"]["attributes"]["enabled"].take();
    let enable = |url: &str| client.data("PATCH", url, &[], r#"{ "attributes": { "enabled": true } }"#).status;
    assert_eq!((enable(&first), enabled().await), (200, json!(false)));
    assert_eq!((enable(&third), enabled().await), (200, json!(true)));
    assert_eq!(client.sandbox.azure().secret_versions(&secret).len(), 3);
    client.data("DELETE", first.rsplit_once('/').unwrap().0, &[], "");
    assert_eq!((client.get(&secret).await.status, read(&first).await.outcome()), (404, (404, "SecretNotFound")));
}
