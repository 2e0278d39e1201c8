//! Tokens for applications, and logging in as a managed identity with another issuer's token.

use sandbox_azure::json::{members, text};
use sandbox_azure::jwt::{self, Key};
use sandbox_azure::{User, cloud};
use serde_json::{Value, json};

use crate::support::{Client, Reply, SECRETS_USER, account, id, located, vault};

const APP: &str = "aaaaaaaa-0000-4000-8000-000000000000";
const AUDIENCE: &str = "api://AzureADTokenExchange";

#[tokio::test(start_paused = true)]
async fn a_token_for_an_application_has_the_issuer_and_a_key_that_discovery_names() {
    let client = Client::new(None);
    let issuer = format!("https://{}/{}/v2.0", cloud::LOGIN_HOST, cloud::TENANT_ID);
    let discovery = client.send("GET", &format!("{issuer}/.well-known/openid-configuration"), &[], "").await.body;
    let keys = client.send("GET", text(&discovery["jwks_uri"]), &[], "").await.body;
    let claims = |user: User| jwt::verify(&client.sandbox.user_token(&user), &keys).unwrap();
    let in_groups = |count: usize| User { groups: vec!["G".into(); count], ..User::new(APP) };

    let plain = claims(in_groups(1));
    assert_eq!(["iss", "aud", "oid"].map(|claim| text(&plain[claim])), [&issuer, APP, cloud::USER_OBJECT_ID]);
    assert_eq!((&plain["groups"], &discovery["issuer"]), (&json!(["g"]), &plain["iss"]));
    assert_ne!(plain["sub"], plain["oid"]);
    assert_eq!([200, 201].map(|count| claims(in_groups(count))["groups"].is_array()), [true, false]);
    assert_ne!(claims(User { v1: true, ..User::new(APP) })["iss"], issuer);
    let own = client.bearer(APP).await.unwrap();
    assert_eq!(jwt::verify(own.trim_start_matches("Bearer "), &keys).unwrap()["oid"], cloud::CLIENT_OBJECT_ID);
}

fn credential(issuer: &str, subject: &str) -> Value {
    json!({ "properties": { "issuer": issuer, "subject": subject, "audiences": [AUDIENCE] } })
}

#[tokio::test(start_paused = true)]
async fn an_identity_has_twenty_credentials_that_differ_and_are_written_one_by_one() {
    let (client, identity) = (Client::new(None), id("ManagedIdentity/userAssignedIdentities/app"));
    let path = |name: &str| format!("{identity}/federatedIdentityCredentials/{name}");
    let put = async |name: &str, subject: &str| {
        client.arm("PUT", &path(name), credential("https://a.test", subject)).await.status
    };
    assert_eq!(put("one", "1").await, 404);
    client.given("PUT", &identity, located(json!({}))).await;
    assert_eq!(tokio::join!(put("one", "1"), put("two", "2")), (201, 409));
    assert_eq!(
        [put("one", "1").await, put("two", "1").await, put("x", "2").await, put("two", "").await],
        [200, 400, 400, 400]
    );
    let mut wide = credential("https://a.test", "2");
    wide["properties"]["audiences"] = json!([AUDIENCE, "other"]);
    assert_eq!(client.arm("PUT", &path("two"), wide).await.status, 400);
    for number in 2..=21 {
        assert_eq!(put(&format!("number{number}"), &number.to_string()).await, if number > 20 { 400 } else { 201 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_pods_token_is_checked_against_the_published_keys_and_then_opens_a_secret() {
    let (client, key) = (Client::new(None), Key::generate());
    let (site, store) = (id("Storage/storageAccounts/site"), id("KeyVault/vaults/store"));
    let web = client.given("PUT", &site, account("Standard_LRS")).await["properties"]["primaryEndpoints"]["web"].take();
    let (issuer, identity) = (text(&web), id("ManagedIdentity/userAssignedIdentities/app"));
    let own = client.given("PUT", &identity, located(json!({}))).await["properties"].take();
    client.given("PUT", &format!("{identity}/federatedIdentityCredentials/pod"), credential(issuer, "pod")).await;
    let now = client.sandbox.azure().now().unix_timestamp();
    let token = |mut edit: Value| {
        let mut claims = json!({ "iss": issuer, "sub": "pod", "aud": [AUDIENCE], "exp": now + 60 });
        members(&mut claims).append(members(&mut edit));
        key.sign(&claims)
    };
    let exchange = async |token: &str| {
        let form = format!(
            "grant_type=client_credentials&client_id={}&scope={}/.default&client_assertion={token}\
             &client_assertion_type=urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            text(&own["clientId"]),
            cloud::VAULT_AUDIENCE
        );
        client
            .send("POST", &format!("https://{}/{}/oauth2/v2.0/token", cloud::LOGIN_HOST, cloud::TENANT_ID), &[], form)
            .await
    };
    let number = |reply: Reply| reply.body["error_codes"][0].as_u64();
    let publish = |name: &str, document: Value| {
        let url = format!("https://site.blob.{}/$web/{name}", cloud::STORAGE_SUFFIX);
        assert_eq!(client.data("PUT", &url, &[("x-ms-blob-type", "BlockBlob")], document.to_string()).status, 201);
    };
    let discovery = |named: &str| {
        publish(".well-known/openid-configuration", json!({ "issuer": named, "jwks_uri": format!("{issuer}keys") }));
    };

    let good = token(json!({}));
    assert_eq!(number(exchange(&good).await), Some(90061));
    let switch = json!({ "properties": { "staticWebsite": { "enabled": true } } });
    client.given("PUT", &format!("{site}/blobServices/default"), switch).await;
    publish("keys", json!({ "keys": [] }));
    discovery(issuer.trim_end_matches('/'));
    assert_eq!(number(exchange(&good).await), Some(90061));
    discovery(issuer);
    assert_eq!(number(exchange(&good).await), Some(7000272));
    publish("keys", json!({ "keys": [key.jwk()] }));
    let signature = |token: &str| token.rsplit('.').next().unwrap().to_owned();
    for (token, expected) in [
        (token(json!({ "iss": issuer.trim_end_matches('/') })), 700211),
        (token(json!({ "sub": "Pod" })), 700213),
        (token(json!({ "aud": ["rke2"] })), 700212),
        (token(json!({ "exp": now })), 700024),
        (good.replace(&signature(&good), &signature(&token(json!({ "exp": 1 })))), 700027),
    ] {
        assert_eq!(number(exchange(&token).await), Some(expected));
    }

    let bearer = format!("Bearer {}", text(&exchange(&good).await.body["access_token"]));
    client.given("PUT", &store, vault()).await;
    client.assign(&format!("{store}/secrets/mine"), SECRETS_USER, text(&own["principalId"])).await;
    for (name, status) in [("mine", 200), ("other", 403)] {
        client.given("PUT", &format!("{store}/secrets/{name}"), json!({ "properties": { "value": name } })).await;
        let url = format!("https://store.{}/secrets/{name}?api-version=7.4", cloud::VAULT_SUFFIX);
        assert_eq!(client.send("GET", &url, &[("authorization", &bearer)], "").await.status, status);
    }
    client.given("PATCH", &site, json!({ "properties": { "publicNetworkAccess": "Disabled" } })).await;
    assert_eq!(number(exchange(&good).await), Some(90061), "the login is outside the firewall");
}
