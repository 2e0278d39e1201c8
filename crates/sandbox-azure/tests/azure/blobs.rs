//! Append blobs, lifecycle policies, anonymous access and the static website.

use sandbox_azure::cloud;
use sandbox_azure::json::text;
use serde_json::{Value, json};

use crate::support::{Client, Reply, account, id, located, request, vault};

const BLOCK: [(&str, &str); 1] = [("x-ms-blob-type", "BlockBlob")];

/// The id of the account `store`, which has the container `logs`.
async fn store(client: &Client) -> String {
    let store = id("Storage/storageAccounts/store");
    client.given("PUT", &store, account("Standard_LRS")).await;
    client.given("PUT", &format!("{store}/blobServices/default/containers/logs"), json!({})).await;
    store
}

fn url(path: &str) -> String {
    format!("https://store.blob.{}/{path}", cloud::STORAGE_SUFFIX)
}

#[tokio::test(start_paused = true)]
async fn a_role_that_only_adds_can_append_at_the_right_position_and_overwrite_nothing() {
    let client = Client::new(None);
    let container = format!("{}/blobServices/default/containers/logs", store(&client).await);
    let add = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs/add/action";
    let role = json!({ "properties": { "permissions": [{ "actions": [], "dataActions": [add] }] } });
    client.fault(&format!("client-role {role}")).await;
    let bearer = client.bearer(cloud::STORAGE_AUDIENCE).await.unwrap();
    let (append, at) = (("x-ms-blob-type", "AppendBlob"), |position| ("x-ms-blob-condition-appendpos", position));
    for (path, header, body, outcome) in [
        ("a?comp=appendblock", at("0"), "one", (404, "BlobNotFound")),
        ("a", append, "one", (400, "InvalidHeaderValue")),
        ("a", append, "", (201, "")),
        ("a?comp=appendblock", at("0"), "one", (201, "")),
        ("a?comp=appendblock", at("0"), "one", (412, "AppendPositionConditionNotMet")),
        ("a?comp=appendblock", ("x-ms-blob-condition-maxsize", "5"), "two", (412, "MaxBlobSizeConditionNotMet")),
        ("a?comp=appendblock", at("3"), "two", (201, "")),
        ("a", append, "", (403, "AuthorizationPermissionMismatch")),
        ("b", BLOCK[0], "one", (201, "")),
        ("b?comp=appendblock", at("3"), "two", (409, "InvalidBlobType")),
    ] {
        let headers = [header, ("authorization", &bearer), ("x-ms-version", "2021-08-06")];
        assert_eq!(
            client.send("PUT", &url(&format!("logs/{path}")), &headers, body).await.outcome(),
            outcome,
            "{path}"
        );
    }
    client.data("PUT", &url("logs/a?comp=properties"), &[("x-ms-blob-content-type", "text/plain")], "");
    let read = client.data("GET", &url("logs/a"), &[], "");
    assert_eq!(["x-ms-blob-type", "content-type"].map(|name| read.header(name).unwrap()), ["AppendBlob", "text/plain"]);
    assert_eq!(client.sandbox.azure().blob(&container, "a").unwrap(), b"onetwo");
}

#[tokio::test(start_paused = true)]
async fn a_policy_deletes_the_old_blobs_of_its_prefix_and_type() {
    let client = Client::new(None);
    let store = store(&client).await;
    let path = format!("{store}/managementPolicies/default");
    let policy = |days: Value| {
        let definition = json!({
            "filters": { "blobTypes": ["blockBlob"], "prefixMatch": ["logs/a/", "$web/"] },
            "actions": { "baseBlob": { "delete": { "daysAfterModificationGreaterThan": days } } },
        });
        json!({ "properties": { "policy": { "rules": [{ "name": "a", "type": "Lifecycle", "definition": definition }] } } })
    };
    assert_eq!(client.get(&path).await.outcome(), (404, "ManagementPolicyNotFound"));
    assert_eq!(client.arm("PUT", &path, policy(json!(-1))).await.outcome(), (400, "InvalidManagementPolicyRule"));
    assert_eq!(client.arm("PUT", &path, policy(json!(30))).await.status, 200);
    for (name, kind) in [("a/block", "BlockBlob"), ("a/append", "AppendBlob"), ("b/block", "BlockBlob")] {
        client.data("PUT", &url(&format!("logs/{name}")), &[("x-ms-blob-type", kind)], "");
    }
    client.given("PUT", &format!("{store}/blobServices/default/containers/$web"), json!({})).await;
    client.data("PUT", &url("$web/page"), &BLOCK, "");
    let names = || {
        let blobs = client.sandbox.azure().blobs(&format!("{store}/blobServices/default/containers/logs"));
        Vec::from_iter(blobs.into_iter().map(|blob| blob.name))
    };
    client.fault("age 30").await;
    assert_eq!(names().len(), 3);
    client.fault("age 1").await;
    assert_eq!(names(), ["a/append", "b/block"]);
    assert_eq!(client.data("GET", &url("$web/page"), &[], "").status, 200);
}

#[tokio::test(start_paused = true)]
async fn the_website_is_public_while_a_container_needs_the_accounts_consent() {
    let client = Client::new(None);
    let store = store(&client).await;
    let (service, web) = (
        format!("{store}/blobServices/default"),
        client.get(&store).await.body["properties"]["primaryEndpoints"]["web"].take(),
    );
    let visit = async |url: &str| client.send("GET", url, &[], "").await;
    let switch = json!({ "properties": { "staticWebsite": { "enabled": true, "indexDocument": "index" } } });
    client.arm("PUT", &format!("{service}?api-version=2025-06-01"), switch.clone()).await;
    assert_eq!(visit(text(&web)).await.outcome(), (404, "WebsiteDisabled"));
    client.arm("PUT", &format!("{service}?api-version=2025-08-01"), switch).await;
    assert!(client.arm("PUT", &service, json!({})).await.body["properties"]["staticWebsite"].is_null());
    client.data("PUT", &url("%24web/index"), &[BLOCK[0], ("content-type", "text/html")], "hello");
    let page = visit(text(&web)).await;
    assert_eq!((&*page.text, page.header("content-type")), ("hello", Some("text/html")));
    assert_eq!(visit(&format!("{}Index", text(&web))).await.outcome(), (404, "WebContentNotFound"));

    let blob = url("$web/index");
    let open = async || {
        client
            .arm("PUT", &format!("{service}/containers/$web"), json!({ "properties": { "publicAccess": "Blob" } }))
            .await
    };
    let consent = async |given: bool| {
        client.given("PATCH", &store, json!({ "properties": { "allowBlobPublicAccess": given } })).await
    };
    assert_eq!(open().await.outcome(), (409, "PublicAccessNotPermitted"));
    consent(true).await;
    assert_eq!([visit(&blob).await.status, open().await.status, visit(&blob).await.status], [404, 200, 200]);
    assert_eq!(visit(&url("$web?restype=container&comp=list")).await.status, 404);
    consent(false).await;
    assert_eq!(visit(&blob).await.outcome(), (409, "PublicAccessNotPermitted"));

    let bearer = client.bearer(cloud::STORAGE_AUDIENCE).await.unwrap();
    let headers = [("authorization", &*bearer), ("x-ms-version", "2023-11-03")];
    let off =
        "<StorageServiceProperties><StaticWebsite><Enabled>false</Enabled></StaticWebsite></StorageServiceProperties>";
    assert_eq!(client.send("PUT", &url("?restype=service&comp=properties"), &headers, off).await.status, 202);
    assert_eq!(visit(text(&web)).await.outcome(), (404, "WebsiteDisabled"));
}

#[tokio::test(start_paused = true)]
async fn an_account_in_another_region_needs_the_global_service_endpoint_and_goes_with_its_group() {
    let (client, group) = (Client::new(None), format!("{}/resourceGroups/far", sandbox_azure::id::subscription()));
    let far = |mut body: Value| {
        body["location"] = "usgovtexas".into();
        body
    };
    client.given("PUT", &group, far(json!({}))).await;
    client.given("PUT", &format!("{group}/providers/Microsoft.KeyVault/vaults/far"), far(vault())).await;
    let mut body = far(account("Standard_LRS"));
    let rules = json!({ "defaultAction": "Deny", "virtualNetworkRules": [{ "id": cloud::SUBNET_ID }] });
    body["properties"] = json!({ "networkAcls": rules });
    client.given("PUT", &format!("{group}/providers/Microsoft.Storage/storageAccounts/store"), body).await;
    let identity = client.given("PUT", &id("ManagedIdentity/userAssignedIdentities/node"), located(json!({}))).await;
    let vm = client.vm_with_a_way_out(text(&identity["id"])).await;
    let send = async || client.sandbox.azure().request(&vm, request("GET", &url("a/b"), &[], "")).await;
    for (service, code) in
        [("Microsoft.Storage", "AuthorizationFailure"), ("Microsoft.Storage.Global", "PublicAccessNotPermitted")]
    {
        let mut subnet = client.get(cloud::SUBNET_ID).await.body;
        subnet["properties"]["serviceEndpoints"] = json!([{ "service": service }]);
        client.given("PUT", cloud::SUBNET_ID, subnet).await;
        assert_eq!(Reply::from(send().await.unwrap()).outcome().1, code);
    }
    let vaults = format!("{}/providers/Microsoft.KeyVault/vaults", sandbox_azure::id::subscription());
    assert_eq!(client.list(&vaults).await.0[0]["location"], "usgovtexas");
    client.given("DELETE", &group, Value::Null).await;
    assert!(send().await.is_err() && client.list(&vaults).await.0.is_empty());
}
