use serde_json::json;

use super::fake::{Answer, Fake, THING, refusal, reply};

#[tokio::test(start_paused = true)]
async fn gives_each_kind_of_trouble_its_budget() {
    // The answer that never changes, the seconds until the last try, and whether the error is transient.
    for (answer, seconds, transient) in [
        (refusal(429, "TooManyRequests"), 1800..1831, true),
        (refusal(429, "TooManyRequests").with("Retry-After", "7200"), 0..1, true),
        (refusal(409, "AnotherOperationInProgress"), 1800..1831, true),
        (refusal(400, "PrincipalNotFound"), 300..331, true),
        (refusal(500, "InternalServerError"), 6..7, true),
        (reply(502, "<html>Bad Gateway</html>"), 6..7, true),
        (Answer::Lost, 6..7, true),
        (Answer::Unreachable, 1..2, true),
        (refusal(403, "AuthorizationFailed"), 0..1, false),
        (refusal(409, "OperationNotAllowed"), 0..1, false),
        (refusal(412, "PreconditionFailed"), 0..1, false),
    ] {
        let fake = Fake::scripted([answer.clone()]);
        let error = fake.azure().at(THING).put(&json!({})).await.unwrap_err();
        let last = fake.arm().last().unwrap().at;
        assert!(seconds.contains(&(last / 1000)) && (last == 0) == (seconds.start == 0), "{answer:?} took {last} ms");
        assert_eq!(error.is_transient(), transient, "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn backs_off_and_honours_retry_after() {
    let busy = || refusal(400, "RetryableError");
    let fake = Fake::scripted([
        busy(),
        busy(),
        busy().with("Retry-After", "17"),
        busy().with("Date", "Tue, 01 Jan 2030 00:00:00 GMT").with("Retry-After", "Tue, 01 Jan 2030 00:01:00 GMT"),
        busy().with("Retry-After", "soon"),
        reply(200, "{}"),
    ]);
    fake.azure().at(THING).get().await.unwrap();
    assert_eq!(fake.arm().iter().map(|seen| seen.at).collect::<Vec<_>>(), [0, 100, 300, 17_300, 77_300, 78_900]);
}

#[tokio::test(start_paused = true)]
async fn repeats_a_post_only_if_it_was_not_carried_out() {
    for (answer, repeated) in [
        (Answer::Lost, false),
        (refusal(500, "RetryableError"), false),
        (refusal(504, "GatewayTimeout"), false),
        (Answer::Unreachable, true),
        (refusal(429, "TooManyRequests"), true),
        (refusal(409, "AnotherOperationInProgress"), true),
        (refusal(401, "ExpiredAuthenticationToken"), true),
    ] {
        let fake = Fake::scripted([answer.clone(), reply(200, "")]);
        let outcome = fake.azure().at(THING).post(None).await;
        assert_eq!((outcome.is_ok(), fake.arm().len()), (repeated, 1 + usize::from(repeated)), "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_sits_out_a_minute_without_network() {
    let accepted = reply(202, "").with("Location", "/location");
    let fake = Fake::answering(move |seen| match seen.at {
        _ if seen.line().starts_with("DELETE") => accepted.clone(),
        ..60_000 => Answer::Unreachable,
        _ => reply(200, ""),
    });
    fake.azure().at(THING).delete().await.unwrap();
}
