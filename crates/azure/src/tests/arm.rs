use std::time::Duration;

use serde_json::{Value, json};

use super::fake::{Answer, Fake, SUBSCRIPTION, THING, assert_says, refusal, reply};
use crate::ResourceId;

fn resource(state: &str) -> Value {
    json!({"properties": {"provisioningState": state}})
}

fn started(status: u16, body: impl ToString) -> Answer {
    reply(status, body).with("Azure-AsyncOperation", "https://arm.test:443/status?sig=a%2Bb")
}

fn located() -> Answer {
    reply(202, "").with("Location", "https://arm.test/location")
}

fn status(name: &str) -> Answer {
    reply(200, json!({"status": name}))
}

/// Runs `method` against `answers`. `requests` lists the last segment of each request's path, with its time.
async fn check(method: &str, answers: &[Answer], requests: &str) -> crate::Result<Value> {
    let fake = Fake::scripted(answers.to_vec());
    let call = fake.azure().at(THING);
    let body = json!({});
    let result = match method {
        "PUT" => call.put(&body).await,
        "PATCH" => call.patch(&body).await,
        "POST" => call.post(None).await.map(Option::unwrap_or_default),
        _ => call.delete().await.map(|()| Value::Null),
    };
    let step =
        |seen: &super::fake::Seen| format!("{}@{}", seen.request.url().path().rsplit('/').next().unwrap(), seen.at);
    assert_eq!(fake.arm().iter().map(step).collect::<Vec<_>>().join(" "), requests, "{method} gave {result:?}");
    result
}

#[tokio::test(start_paused = true)]
async fn follows_each_polling_style_to_the_result() {
    let (done, null, output) = (&resource("Succeeded"), &Value::Null, &json!({"output": 1}));
    let running = || status("InProgress");
    let cases = [
        ("PUT", vec![started(201, done)], "thing@0", done),
        ("PUT", vec![reply(201, output).with("Location", THING)], "thing@0", output),
        (
            "PUT",
            vec![started(201, resource("Creating")), running(), running(), status("succeeded"), reply(200, done)],
            "thing@0 status@0 status@50 status@150 thing@150",
            done,
        ),
        (
            "PATCH",
            vec![
                started(200, resource("Updating")).with("Retry-After", "10"),
                running().with("Retry-After", "20"),
                running().with("Retry-After", "0"),
                status("Succeeded"),
                reply(200, done),
            ],
            "thing@0 status@10000 status@30000 status@30050 thing@30050",
            done,
        ),
        ("PUT", vec![located(), located(), reply(200, done)], "thing@0 location@0 location@50 thing@50", done),
        (
            "PUT",
            vec![reply(200, resource("RegisteringDns")), reply(200, resource("RegisteringDns")), reply(200, done)],
            "thing@0 thing@0 thing@50",
            done,
        ),
        ("POST", vec![reply(200, output)], "thing@0", output),
        ("POST", vec![reply(204, "")], "thing@0", null),
        (
            "POST",
            vec![located(), refusal(504, "GatewayTimeout"), reply(200, output)],
            "thing@0 location@0 location@100",
            output,
        ),
        (
            "POST",
            vec![started(202, "").with("Location", "/location"), status("Succeeded"), reply(200, output)],
            "thing@0 status@0 location@0",
            output,
        ),
        ("DELETE", vec![started(202, "").with("Location", "/location"), status("Succeeded")], "thing@0 status@0", null),
        ("DELETE", vec![reply(202, ""), reply(200, done), refusal(404, "NotFound")], "thing@0 thing@0 thing@50", null),
        ("DELETE", vec![located(), refusal(404, "NotFound")], "thing@0 location@0 thing@0", null),
        ("DELETE", vec![refusal(404, "ResourceGroupNotFound")], "thing@0", null),
    ];
    for (method, answers, requests, result) in cases {
        assert_eq!(&check(method, &answers, requests).await.unwrap(), result, "{requests}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_pause_ends_once_when_the_resource_has_settled() {
    let pause = |seconds| status("InProgress").with("Retry-After", seconds);
    let (done, busy) = (|| reply(200, resource("Succeeded")), || reply(200, resource("Updating")));
    let cases = [
        (vec![busy(), done(), status("Succeeded"), done()], "thing@20000 thing@30000 status@30000 thing@30000", true),
        // What was asked holds while the resource is busy, or cannot be read.
        (
            vec![busy(), refusal(403, "AuthorizationFailed"), busy(), status("Succeeded"), done()],
            "thing@20000 thing@30000 thing@40000 status@47000 thing@47000",
            true,
        ),
        // The resource's state was another writer's.
        (
            vec![done(), pause("61"), status("Succeeded"), done()],
            "thing@20000 status@20000 status@81000 thing@81000",
            true,
        ),
        (vec![done(), status("Failed")], "thing@20000 status@20000", false),
    ];
    for (later, requests, succeeds) in cases {
        let first = vec![started(200, resource("Updating")).with("Retry-After", "10"), pause("37")];
        let result = check("PUT", &[first, later].concat(), &format!("thing@0 status@10000 {requests}")).await;
        assert_eq!(result.is_ok(), succeeds, "{requests}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_operation_is_an_error_in_every_style() {
    let failed = json!({"status": "Failed", "error": {"code": "Outer", "message": "Said once.", "details": [
        {"code": "AllocationFailed", "message": "Said once."}, {"code": "Other", "message": "More."}]}});
    let error =
        check("PUT", &[started(201, resource("Creating")), reply(200, failed)], "thing@0 status@0").await.unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("PUT {THING}: the operation failed: Outer: Said once.\nAllocationFailed\nOther: More.")
    );
    assert!(error.is_operation_failure() && error.has_code("allocationfailed") && error.code() == Some("Outer"));

    for (method, answers, requests) in [
        ("DELETE", vec![started(202, ""), status("Canceled")], "thing@0 status@0"),
        ("POST", vec![located(), refusal(409, "Conflict")], "thing@0 location@0"),
        ("PUT", vec![reply(200, resource("Updating")), reply(200, resource("Failed"))], "thing@0 thing@0"),
    ] {
        assert!(check(method, &answers, requests).await.unwrap_err().is_operation_failure(), "{requests}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_operation_is_not_a_deleted_resource() {
    let answers = [started(202, ""), refusal(404, "NotFound"), reply(200, resource("Succeeded"))];
    let error = check("DELETE", &answers, "thing@0 status@0 thing@0").await.unwrap_err();
    assert!(!error.is_not_found());
    assert!(!error.to_string().contains("sig="));
}

#[tokio::test(start_paused = true)]
async fn polling_slows_to_four_seconds_and_stops_when_dropped() {
    let fake = Fake::scripted([started(201, resource("Creating")), status("InProgress")]);
    let operation = fake.azure().at(THING).start_put(&json!({})).await.unwrap();
    assert_eq!(fake.arm().len(), 1);
    assert!(tokio::time::timeout(Duration::from_secs(35), operation.wait()).await.is_err());
    tokio::time::sleep(Duration::from_secs(100)).await;
    assert_eq!(fake.arm().iter().rev().take(3).map(|seen| seen.at).collect::<Vec<_>>(), [34_350, 30_350, 26_350]);
}

#[tokio::test(start_paused = true)]
async fn absent_only_when_azure_says_so() {
    for (answer, absent) in [
        (refusal(404, "ResourceNotFound"), true),
        (refusal(404, "ResourceGroupNotFound"), true),
        (refusal(404, "SubscriptionNotFound"), false),
        (refusal(404, "InvalidResourceType"), false),
        (refusal(400, "NotFound"), false),
        (refusal(403, "AuthorizationFailed"), false),
        (reply(404, "<html>Not Found</html>"), false),
        (reply(200, "<html>Sign in to the proxy</html>"), false),
        (reply(200, ""), false),
    ] {
        let azure = Fake::scripted([answer.clone()]).azure();
        assert_eq!(azure.at(THING).get().await.ok(), absent.then_some(None), "{answer:?}");
        assert_eq!(azure.at(THING).list().await.unwrap_err().is_not_found(), absent, "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn lists_every_page() {
    let page = |value: Value, next: &str| reply(200, json!({"value": value, "nextLink": next}));
    let list = async |answers: &[Answer]| Fake::scripted(answers.to_vec()).azure().at(THING).list().await;
    let pages =
        [page(json!([1]), "https://arm.test/2"), page(json!([]), "https://arm.test/3"), page(json!([2, 3]), "")];
    assert_eq!(list(&pages).await.unwrap(), [1, 2, 3]);
    assert_eq!(list(&[reply(200, "[1]")]).await.unwrap(), [1]);
    assert_says(&list(&pages[..1]).await.unwrap_err(), &["circle"]);
}

#[tokio::test(start_paused = true)]
async fn follows_no_link_to_another_host() {
    for link in ["https://other.test/x", "//other.test/x", "http://arm.test/x", "https://arm.test:8443/x"] {
        let answer = reply(202, json!({"value": [], "nextLink": link}));
        let fake = Fake::scripted([
            answer.clone(),
            answer.clone().with("Location", link),
            answer.with("Azure-AsyncOperation", link),
        ]);
        let call = fake.azure().at(THING);
        for error in [call.clone().list().await.err(), call.clone().delete().await.err(), call.post(None).await.err()] {
            assert_says(&error.unwrap(), &["another host"]);
        }
        assert_eq!((fake.arm().len(), fake.seen_at("other.test").len()), (3, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn chooses_the_api_version_by_the_last_namespace() {
    for (path, version) in [
        ("/resourceGroups/providers", "2021-04-01"),
        ("/resourceGroups/providers/resources", "2021-04-01"),
        ("/providers/Microsoft.Compute/skus", "2021-07-01"),
        ("/providers/microsoft.compute/locations/here/usages", "2024-07-01"),
        ("/resourceGroups/g/providers/Microsoft.Compute/disks/d", "2024-03-02"),
        ("/resourceGroups/g/providers/Microsoft.KeyVault/vaults/providers/secrets/s", "2026-02-01"),
        (
            "/resourceGroups/g/providers/Microsoft.KeyVault/vaults/v/providers/Microsoft.Authorization/roleAssignments",
            "2022-04-01",
        ),
    ] {
        let fake = Fake::scripted([reply(200, "{}")]);
        fake.azure().at(format!("/subscriptions/s{path}")).get().await.unwrap();
        assert_eq!(fake.arm()[0].line(), format!("GET https://arm.test/subscriptions/s{path}?api-version={version}"));
    }
}

#[tokio::test(start_paused = true)]
async fn names_and_parameters_stay_text() {
    let fake = Fake::scripted([reply(200, "{}")]);
    let azure = fake.azure();
    let group = ResourceId::resource_group(SUBSCRIPTION, "Grüße(1)");
    let call = azure.at(&group).query("$filter", "a eq 'b&c+d'").query("api-version", "1");
    call.clone().if_match(Some("W/\"1\"")).put(&json!({"a": 1})).await.unwrap();
    call.if_none_match().if_match(None).put(&json!({})).await.unwrap();
    let [first, second] = &fake.arm()[..] else { panic!() };
    let tail = "Gr%C3%BC%C3%9Fe%281%29?$filter=a%20eq%20%27b%26c%2Bd%27&api-version=1";
    assert_eq!(first.line(), format!("PUT https://arm.test/subscriptions/{SUBSCRIPTION}/resourceGroups/{tail}"));
    assert_eq!((first.header("if-match"), first.body()), (Some("W/\"1\""), &br#"{"a":1}"#[..]));
    assert_eq!((second.header("if-match"), second.header("if-none-match")), (None, Some("*")));

    for name in ["", "..", "a/b/c", "a?b", "a#b", "%2e%2e", "a\\b", "a\nb"] {
        let error = azure.at(group.resource("Microsoft.Network/loadBalancers", name)).delete().await.unwrap_err();
        assert_says(&error, &["does not allow"]);
    }
    assert_says(&azure.at(group.resource("Contoso.Toys/balls", "b")).get().await.unwrap_err(), &["no API version"]);
    assert_eq!(fake.arm().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_denial_names_action_and_scope() {
    for (code, message) in [
        (
            "AuthorizationFailed",
            "The client 'o'brien' with object id 'o' does not have authorization to perform action 'lacks' over scope \
             '/there' or the scope is invalid.",
        ),
        (
            "LinkedAuthorizationFailed",
            "The client 'c' with object id 'o' has permission to perform action 'has' on scope '/here'; however, it \
             does not have permission to perform action(s) 'lacks' on the linked scope(s) '/there' (respectively)",
        ),
    ] {
        let answer = reply(403, json!({"error": {"code": code, "message": message}}));
        let error = check("PUT", &[answer], "thing@0").await.unwrap_err();
        assert_eq!((error.is_forbidden(), error.denied()), (true, Some(("lacks", "/there"))));
        assert_eq!(error.to_string(), format!("PUT {THING}: HTTP 403: {code}: {message}"));
    }
}

#[tokio::test(start_paused = true)]
async fn no_error_repeats_a_secret_that_azure_echoes() {
    let body = json!({"properties": {"protectedParameters": [{"name": "a", "value": "swordfish"}]}});
    let echo = json!({"status": "Failed", "error": {"code": "Invalid", "message": "Cannot use 'swordfish'."}});
    for answers in
        [vec![reply(400, &echo)], vec![started(201, "{}"), reply(200, &echo)], vec![reply(400, "<p>swordfish</p>")]]
    {
        let error = Fake::scripted(answers).azure().at(THING).put(&body).await.unwrap_err();
        assert!(!format!("{error} {error:?}").contains("swordfish"), "{error}");
    }
}
