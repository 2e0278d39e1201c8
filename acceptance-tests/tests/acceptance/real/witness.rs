//! Watches a change as a user of the cluster does: see `witness.py`.

use std::collections::BTreeSet;

use acceptance_tests::{Job, announce};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::kubectl::Kubectl;

/// Runs `change`, which must move pods of the Deployment `web`. It demands that no acknowledged write is lost and that
/// the Deployment never has fewer than `minimum` ready pods, and prints the longest gap in service.
#[track_caller]
pub fn witness(kubectl: &Kubectl, name: &str, minimum: usize, change: impl FnOnce()) {
    let printed = under_writes(kubectl, name, change).printed;
    let count = |line: &str| line.strip_prefix("ready ").or(line.strip_prefix("listed "))?.parse().ok();
    let ready: Vec<usize> = printed.lines().filter_map(count).collect();
    assert!(printed.contains("ready "), "no pod moved, so the budget was not put to the test");
    assert!(ready.iter().all(|count| *count >= minimum), "the ready pods fell below {minimum}: {ready:?}");
}

pub struct Witnessed {
    printed: String,
    /// The names of the ConfigMaps whose writes were acknowledged.
    pub written: Vec<String>,
    /// The longest gap in service, in seconds.
    pub gap: f64,
}

/// The same without a Deployment.
#[track_caller]
pub fn under_writes(kubectl: &Kubectl, name: &str, change: impl FnOnce()) -> Witnessed {
    let client = start(kubectl, name);
    await_service(&client);
    change();
    await_service(&client);
    let printed = client.printed();
    drop(client);

    let writes = acknowledged(&printed);
    let stored = BTreeSet::from_iter(kubectl.names("configmaps"));
    let lost: Vec<_> = writes.iter().filter(|(object, _)| !stored.contains(*object)).collect();
    assert!(lost.is_empty(), "acknowledged writes were lost: {lost:?}");

    let gap = writes.windows(2).map(|pair| pair[1].1 - pair[0].1).fold(0.0, f64::max);
    let (count, seconds) = (writes.len(), writes[writes.len() - 1].1 - writes[0].1);
    announce(&format!("{name}: {count} writes in {seconds:.0} s, none lost; longest gap in API service {gap:.1} s"));
    let written = writes.iter().map(|(object, _)| (*object).to_owned()).collect();
    Witnessed { printed, written, gap }
}

fn start(kubectl: &Kubectl, name: &str) -> Job {
    let (tf, server) = (kubectl.0, give_login(kubectl));
    tf.write("witness.py", include_str!("witness.py"));
    tf.command("/usr/bin/python3").args(&["witness.py", &server, name]).spawn()
}

/// Hands kubectl's login to the witness, which takes it at its next connection. Gives the API's host and port.
pub fn give_login(kubectl: &Kubectl) -> String {
    let (tf, config) = (kubectl.0, kubectl.run("config view --raw --output=json").json());
    let (cluster, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
    for (file, data) in [
        ("ca.pem", &cluster["certificate-authority-data"]),
        ("client.pem", &user["client-certificate-data"]),
        ("key.pem", &user["client-key-data"]),
    ] {
        tf.write(file, BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap());
    }
    cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned()
}

/// Waits for a few more writes, by when the watch has caught up too.
#[track_caller]
fn await_service(client: &Job) {
    let count = || acknowledged(&client.printed()).len();
    let before = count();
    let served = client.runs_until(|| count() > before + 3 && client.printed().contains("listed "));
    assert!(served, "the witness ended:\n{}", client.printed());
}

/// Each write's object and time.
fn acknowledged(printed: &str) -> Vec<(&str, f64)> {
    let fields = printed.lines().filter_map(|line| line.strip_prefix("ack ")?.split_once(' '));
    fields.map(|(object, time)| (object, time.parse().unwrap())).collect()
}
