//! Container registries.

use std::time::Duration;

use sandbox_azure::cloud;
use sandbox_azure::json::text;
use serde_json::json;

use crate::support::{Client, Reply, id, located, request};

const ACR_PULL: &str = "7f951dda-4ed3-4680-a7ca-43fe172d538d";
const REPOSITORY_READER: &str = "b93aa761-3e63-49ed-ac28-beffa264f7ac";
const USER: &str = "00000000-0000-0000-0000-000000000000";

#[tokio::test(start_paused = true)]
async fn a_pull_needs_an_exchanged_token_and_the_role_of_the_registrys_mode() {
    let (client, registry) = (Client::new(None), id("ContainerRegistry/registries/Images"));
    let body = json!({ "location": cloud::LOCATION, "sku": { "name": "Premium" } });
    let host = text(&client.given("PUT", &registry, body).await["properties"]["loginServer"]).to_owned();
    let mode = async |version: &str| {
        client.get(&format!("{registry}?api-version={version}")).await.body["properties"]["roleAssignmentMode"].take()
    };
    assert_eq!([mode("2025-11-01").await, mode("2025-04-01").await], [json!("LegacyRegistryPermissions"), json!(null)]);
    let identity = client.given("PUT", &id("ManagedIdentity/userAssignedIdentities/node"), located(json!({}))).await;
    let vm = client.vm_with_a_way_out(text(&identity["id"])).await;
    let azure = client.sandbox.azure();
    let send = async |method, url: &str, headers: &[(&str, &str)], body: String| {
        Reply::from(azure.request(&vm, request(method, url, headers, body)).await.unwrap())
    };
    let post = async |path: &str, form: String| {
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        send("POST", &format!("https://{host}/oauth2/{path}"), &headers, format!("service={host}&{form}")).await
    };
    let exchange = async |audience: &str| {
        let url =
            format!("http://{}/metadata/identity/oauth2/token?api-version=1&resource={audience}", cloud::IMDS_HOST);
        let token = send("GET", &url, &[("metadata", "true")], String::new()).await.body["access_token"].take();
        post("exchange", format!("grant_type=access_token&access_token={}", text(&token))).await
    };
    assert_eq!([exchange(cloud::VAULT_AUDIENCE).await.status, exchange(cloud::ARM_AUDIENCE).await.status], [401, 200]);
    let password = text(&exchange(cloud::REGISTRY_AUDIENCE).await.body["refresh_token"]).to_owned();
    let manifest = async |repository: &str, token: &str| {
        let url = format!("https://{host}/v2/{repository}/manifests/1");
        send("GET", &url, &[("authorization", &format!("Bearer {token}"))], String::new()).await
    };
    let access = async || {
        let form = format!("grant_type=password&username={USER}&password={password}&scope=repository:a/b:pull");
        text(&post("token", form).await.body["access_token"]).to_owned()
    };
    let pulls = async || {
        let verdict = azure.may_pull(Some(&vm), &host, Some((USER, &password)));
        assert_eq!(manifest("a/b", &access().await).await.status == 200, verdict.is_ok(), "{verdict:?}");
        verdict.is_ok()
    };
    assert_eq!(
        manifest("a/b", &password).await.header("www-authenticate").unwrap(),
        format!(r#"Bearer realm="https://{host}/oauth2/token",service="{host}",scope="repository:a/b:pull""#)
    );

    let principal = text(&identity["properties"]["principalId"]);
    let set = async |properties| client.given("PATCH", &registry, json!({ "properties": properties })).await;
    assert!(!pulls().await);
    client.assign(&registry, ACR_PULL, principal).await;
    assert!(pulls().await && azure.may_pull(Some(&vm), &host, None).is_err());
    assert_eq!(manifest("a/c", &access().await).await.status, 401, "a token names its repository");
    set(json!({ "roleAssignmentMode": "AbacRepositoryPermissions" })).await;
    assert!(!pulls().await);
    client.assign(&registry, REPOSITORY_READER, principal).await;
    assert!(pulls().await);
    set(json!({ "networkRuleSet": { "defaultAction": "Deny" } })).await;
    assert!(!pulls().await);
    set(json!({ "networkRuleSet": { "defaultAction": "Allow" } })).await;
    tokio::time::sleep(Duration::from_hours(3)).await;
    assert!(!pulls().await);
    set(json!({ "anonymousPullEnabled": true })).await;
    azure.may_pull(None, &host, None).unwrap();
}
