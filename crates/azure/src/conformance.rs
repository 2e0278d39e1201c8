//! Replays traffic that others recorded against real Azure. Nothing leaves the process, and hosts are rewritten.
//!
//! The recorded client is not ours, so a recording is cut into calls: a request, and the replies that Azure gave to
//! its repeats, at its operation's URL, and for its resource afterwards. Our client must end where those replies do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::tests::fake::{Answer, Fake, Seen, reply};

#[derive(Deserialize)]
struct Recording {
    interactions: Vec<Interaction>,
}

#[derive(Clone, Deserialize)]
struct Interaction {
    request: RecordedRequest,
    response: RecordedResponse,
}

#[derive(Clone, Deserialize)]
struct RecordedRequest {
    method: String,
    url: Url,
    body: String,
}

#[derive(Clone, Deserialize)]
struct RecordedResponse {
    code: u16,
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

impl Interaction {
    fn is(&self, method: &str, url: &Url) -> bool {
        let is_later_page = |url: &Url| url.query_pairs().any(|(key, _)| key.eq_ignore_ascii_case("$skiptoken"));
        self.request.method == method
            && self.request.url.path().eq_ignore_ascii_case(url.path())
            && is_later_page(&self.request.url) == is_later_page(url)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.response.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, values)| &*values[0])
    }

    fn body(&self) -> Value {
        serde_json::from_str(&self.response.body).unwrap_or_default()
    }

    fn answer(&self) -> Answer {
        let headers = self.response.headers.iter();
        headers.fold(reply(self.response.code, &self.response.body), |answer, (name, values)| {
            answer.with(name, &values[0])
        })
    }

    fn is_poll(&self) -> bool {
        let path = self.request.url.path().to_ascii_lowercase();
        path.contains("/operations/") || path.contains("/operationresults/")
    }

    /// Whether Azure has more to say: the work goes on, or the request is to be sent again.
    fn is_unfinished(&self) -> bool {
        let body = self.body();
        let state = body["status"].as_str().or(body["properties"]["provisioningState"].as_str());
        matches!(self.response.code, 202 | 504)
            || state.is_some_and(|state| state != "Succeeded")
            || body["error"]["code"] == "PrincipalNotFound"
            || body["nextLink"].is_string()
    }
}

/// The recorded clients do not read a resource while its operation runs. Ours gets it as the write's reply had it.
fn read_meanwhile(used: &[(Interaction, Seen)], seen: &Seen) -> Option<Answer> {
    let ((write, _), (last, _)) = used.first().zip(used.last())?;
    let is_running = write.header("Azure-AsyncOperation").is_some() && last.is_unfinished();
    let is_read = seen.request.method().as_str() == "GET" && write.is("PUT", seen.request.url());
    (is_running && is_read).then(|| reply(200, &write.response.body))
}

/// Makes the first call of `traffic`, answers from the rest, and returns the replies that were used.
async fn replay(traffic: &[Interaction]) -> (crate::Result<Value>, Vec<(Interaction, Seen)>) {
    let remaining = Mutex::new(traffic.to_vec());
    let used = Arc::new(Mutex::new(Vec::new()));
    let log = used.clone();
    let fake = Fake::answering(move |seen| {
        if let Some(unchanged) = read_meanwhile(&log.lock().unwrap(), seen) {
            return unchanged;
        }
        let mut remaining = remaining.lock().unwrap();
        let position = remaining.iter().position(|next| next.is(seen.request.method().as_str(), seen.request.url()));
        let position = position.unwrap_or_else(|| panic!("{} was not recorded", seen.line()));
        let next = remaining.drain(..=position).next_back().unwrap();
        log.lock().unwrap().push((next.clone(), seen.clone()));
        next.answer()
    });

    let first = &traffic[0];
    let call = fake.azure().at(first.request.url.path());
    let body: Option<Value> = serde_json::from_str(&first.request.body).ok();
    let is_collection = first.request.url.path_segments().unwrap().count() % 2 == 1;
    let result = match &*first.request.method {
        "GET" if is_collection && !first.request.url.path().ends_with("/instanceView") => {
            call.list().await.map(Value::from)
        }
        "GET" => call.get().await.map(Value::from),
        "PUT" => call.put(&body.unwrap()).await,
        "POST" => call.post(body.as_ref()).await.map(Value::from),
        "DELETE" => call.delete().await.map(Value::from),
        method => panic!("{method} is new in the recordings"),
    };
    (result, used.lock().unwrap().clone())
}

async fn check(traffic: &[Interaction]) -> usize {
    let (result, used) = replay(traffic).await;
    let RecordedRequest { method, url, .. } = &traffic[0].request;
    let call = format!("{method} {}", url.path());
    let (last, _) = used.last().unwrap_or_else(|| panic!("{call} was not sent: {result:?}"));
    let code = last.body()["error"]["code"].as_str().map(str::to_owned);

    assert!(!last.is_unfinished() || (method == "GET" && last.body()["nextLink"].is_null()), "{call} stopped early");
    for pair in used.windows(2) {
        let [(earlier, asked), (_, next)] = pair else { unreachable!() };
        let seconds: u128 = earlier.header("Retry-After").map_or(0, |seconds| seconds.parse().unwrap());
        assert!(!earlier.is_unfinished() || next.at >= asked.at + seconds * 1000, "{call} ignored Retry-After");
    }
    let sent = used.iter().filter(|(used, _)| used.request.method != "GET" && used.response.code < 400);
    assert!(sent.count() <= 1, "{call} was carried out twice");

    match (result, last.response.code) {
        (Ok(Value::Null), 404) => {}
        (Err(error), status @ 400..) => {
            assert_eq!((error.status(), error.code()), (Some(status), code.as_deref()), "{call}");
            assert_eq!(
                (error.is_not_found(), error.is_precondition_failed()),
                (status == 404, status == 412),
                "{call}"
            );
            assert!(status != 404 || url.path_segments().unwrap().count() % 2 == 1, "{call} should find nothing");
        }
        (Ok(Value::Array(items)), 200) => {
            let pages = used.iter().flat_map(|(page, _)| page.body()["value"].as_array().unwrap().clone());
            assert_eq!(items, pages.collect::<Vec<_>>(), "{call}");
        }
        (Ok(Value::Null), 200) if method == "DELETE" => {}
        (Ok(result), 200 | 201) => {
            assert_eq!(result, last.body(), "{call}");
            assert!(method != "PUT" || !last.is_poll(), "{call} returned its operation");
        }
        (result, status) => panic!("{call} ended with {status}, and we with {result:?}"),
    }
    used.iter().filter(|(used, _)| used.is_poll()).count()
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Microsoft's reference data: make conformance"]
async fn follows_every_recorded_operation_to_its_end() {
    let reference = PathBuf::from(std::env::var_os("AZURE_REFERENCE").expect("AZURE_REFERENCE is not set"));
    let list = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = list(reference.join("recordings")).filter(|path| path.is_dir()).flat_map(list);
    let (mut calls, mut polls) = (0, 0);
    for file in files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml")) {
        let text = std::fs::read_to_string(&file).unwrap().replace("management.azure.com", "arm.test");
        let Recording { interactions } = serde_saphyr::from_str(&text).unwrap();
        let mut followed = 0;
        for start in (0..interactions.len()).filter(|&start| !interactions[start].is_poll()) {
            if !interactions[start].request.url.as_str().contains("skiptoken") {
                followed += check(&interactions[start..]).await;
                calls += 1;
            }
        }
        assert_eq!(followed, interactions.iter().filter(|each| each.is_poll()).count(), "polls in {}", file.display());
        polls += followed;
    }
    println!("{calls} calls and {polls} polls were replayed");
    assert!(polls > 0, "{} holds no recorded operation", reference.display());
}
