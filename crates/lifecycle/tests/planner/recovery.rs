use lifecycle::recovery::replica::{self, Observed, Report, Store};
use lifecycle::recovery::source::{self, Footprint, Source};

use crate::table::{Words, check, plain};

/// `group=`, `store=` for its statestore's group, `identities=A,B` and `issuer=`.
fn footprint(words: &mut Words) -> Footprint {
    let identities = words.get::<String>("identities").map(|all| all.split(',').map(String::from).collect());
    Footprint {
        group: words.get("group"),
        statestore_group: words.get("store"),
        identities: identities.unwrap_or_default(),
        issuer: words.get("issuer"),
    }
}

/// The copy, a slash, and its source, which is live unless it is `gone` or `unknown`.
fn beside(text: &str) -> (Footprint, Source) {
    let (copy, source) = text.split_once('/').unwrap();
    let mut words = Words::parse(source);
    let source = match (footprint(&mut words), words.has("gone"), words.has("unknown")) {
        (_, true, _) => Source::Gone,
        (footprint, _, true) => Source::Unknown(footprint),
        (footprint, ..) => Source::Live(footprint),
    };
    (footprint(&mut Words::parse(copy)), source)
}

#[test]
fn a_copy_shares_nothing_with_a_source_that_may_run() {
    let answer = |text| {
        let (copy, source) = beside(text);
        format!("{} {}", plain(source::shared(&copy, &source)), source::may_share(&copy, &source))
    };
    let cases = [
        ("/", "[] false"),
        ("/ group=a identities=s,t issuer=i", "[] false"),
        ("group=b identities=u issuer=j / group=a identities=s,t issuer=i", "[] false"),
        ("group=a / group=a", "[Group] false"),
        ("group=b / group=a store=b", "[Group] false"),
        ("group=b store=c / group=a store=c", "[] false"),
        ("identities=t,u / identities=s,t", "[Identity(t)] false"),
        ("group=a identities=s issuer=i / group=a identities=s issuer=i", "[Group, Identity(s), Issuer] false"),
        ("group=a identities=s issuer=i / group=a identities=s issuer=i gone", "[] false"),
        ("group=a / group=a unknown", "[Group] false"),
        ("group=b identities=s / group=a unknown", "[] true"),
        ("group=b issuer=i / group=a unknown", "[] true"),
    ];
    check(answer, &cases);
}

/// A server has reported `age=` seconds ago, on the replica `r` unless `of=` names another.
fn trouble(text: &str) -> String {
    const NOW: u64 = 1_000_000;
    let mut words = Words::parse(text);
    let store = (words.has("gone").then_some(Store::Gone))
        .or(words.get("taken").map(Store::Taken))
        .or(words.get("unreadable").map(Store::Unreadable));
    let (vault, error) = (words.get("of").unwrap_or("r".into()), words.get("error"));
    let report = words.get("age").map(|age: i64| Report { vault, time: NOW.saturating_add_signed(-age), error });
    let lacking = Vec::from_iter(["lacks", "lacks2"].into_iter().filter_map(|word| words.get(word)));
    let seen = Observed { store: store.unwrap_or(Store::Usable), vault: "r".into(), lacking, report };
    replica::trouble(&seen, NOW).map_or("well".into(), |trouble| trouble.to_string())
}

#[test]
fn a_replica_is_well_only_by_a_fresh_report_on_it() {
    let unreported = "is in an unknown state, since no server has reported on it";
    let cases = [
        ("age=0", "well"),
        ("age=-60", "well"),
        ("age=89999", "well"),
        ("age=90000", "is in an unknown state, since no server has reported for 25 hours"),
        ("", unreported),
        ("age=0 of=earlier", unreported),
        ("age=0 of=earlier error=403", unreported),
        ("age=0 error=403", "gets no snapshots: 403"),
        ("age=90000 error=403", "gets no snapshots: 403"),
        ("age=0 error=403 lacks=a lacks2=b", "needs these roles assigned: a; b"),
        ("age=0 lacks=a gone", "has lost its vault, its storage account or its container"),
        ("age=0 taken=other", "now serves the cluster other"),
        ("age=0 unreadable=503", "could not be checked: 503"),
    ];
    check(trouble, &cases);
}
