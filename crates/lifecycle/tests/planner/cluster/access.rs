use lifecycle::cluster::{Issuers, Step, access, apply};
use lifecycle::{Action, Decision, PlanStep};

use super::apply::observed;
use super::inventory;
use super::nodes::statuses;
use crate::table::{Situation, Words, check, plain};

/// The cluster has a DNS `record`, and an issuer that is `hosted` or the user's `own`.
pub fn goal(words: &mut Words) -> access::Goal {
    let hosts_issuer = words.has("hosted");
    access::Goal { keeps_record: words.has("record"), has_issuer: words.has("own") || hosts_issuer, hosts_issuer }
}

/// The steps of a run whose nodes stay as they are, by name, but for those that every run begins with. Its first model is
/// `staged`, and with `unpublished` the keys cannot be stored.
fn steps(text: &str) -> String {
    let mut situation = Situation::parse(text);
    let nodes = statuses(&mut situation);
    let words = &mut situation.facts;
    let (goal, inventory) = (super::goal(words), inventory(words));
    let (is_staged, fails) = (words.has("staged"), words.has("unpublished"));
    let seen = observed(words, &inventory, Some(nodes));
    let (mut run, mut lines) = (apply::admit(&goal, &seen).unwrap(), Vec::new());
    while let Decision::Act(steps) = apply::plan(&goal, &seen, &run, 0) {
        assert!(lines.len() < 20, "{lines:?}");
        for step in &steps {
            run.finish(step);
            lines.extend(match step {
                Step::HoldStatestore | Step::Claim { .. } | Step::Ensure(_) | Step::Reconnect => None,
                Step::GrantAccess { .. } => Some("GrantAccess".into()),
                Step::WriteModel { .. } => {
                    run.access.is_staged = is_staged;
                    Some("WriteModel".into())
                }
                Step::PublishKeys { required } => {
                    run.access.has_failed = fails;
                    assert!(!run.observes_nodes(), "publishing changes no node");
                    Some(if *required { "Publish" } else { "TryToPublish" }.into())
                }
                Step::SwitchIssuer { running } => {
                    run.access.is_staged = false;
                    assert!(run.observes_nodes(), "the new model has outdated every server");
                    Some(format!("Switch({:?})", running.map(|it| it.minor())))
                }
                other => Some(plain(other)),
            });
        }
        if steps[0].action().is_some() || steps[0] == Step::RejoinPools {
            break;
        }
    }
    lines.join(" ").replace("GrantAccess WriteModel", "…")
}

#[test]
fn an_issuer_signs_only_once_it_is_published_and_every_server_accepts_it() {
    let cases = [
        ("count=1 formed=a set finished: a", "… Prune MarkConverged"),
        ("count=1 formed=a set finished record: a", "… NameApi Prune MarkConverged"),
        ("count=1 formed=a set finished own: a", "… Publish Prune MarkConverged"),
        ("count=1 formed=a set hosted: a", "HostIssuer … TryToPublish MarkConverged"),
        ("count=1 formed=a set hosted unpublished: a", "HostIssuer … TryToPublish Leave([Unpublished])"),
        ("count=1 rejoining=a set finished own: a", "… TryToPublish Prune RejoinPools"),
        (
            "count=1 formed=a running=35 version=36 finished own staged: a",
            "… Publish Switch(Some(36)) Prune MarkConverged",
        ),
        ("count=1 formed=a set own staged: a", "… TryToPublish Switch(None) MarkConverged"),
        ("count=1 formed=a set own staged unpublished: a", "… TryToPublish Leave([Unpublished])"),
        ("count=1 formed=a set finished own staged: a old", "… Nodes(Snapshot)"),
        ("count=2 formed=a set finished own staged told=nothing: a old; b", "… Publish Prune Leave([Outdated(1)])"),
    ];
    check(steps, &cases);
}

#[test]
fn the_second_roll_takes_a_snapshot_of_its_own() {
    let mut situation = Situation::parse("count=1 formed=a set finished: a old");
    let nodes = statuses(&mut situation);
    let words = &mut situation.facts;
    let (goal, inventory) = (super::goal(words), inventory(words));
    let seen = observed(words, &inventory, Some(nodes));
    let mut run = apply::admit(&goal, &seen).unwrap();
    let next = [Step::Reconnect, Step::Nodes(Action::Snapshot), Step::SwitchIssuer { running: None }].map(|step| {
        run.finish(&step);
        plain(apply::plan(&goal, &seen, &run, 0))
    });
    assert_eq!(next, ["Act([Nodes(Snapshot)])", "Act([Nodes(Add(1))])", "Act([Nodes(Snapshot)])"]);
}

/// What each model accepts, on the way through the `wanted` issuers. `-` is RKE2's own, `!` has an apply end before its
/// second model, and the first makes the cluster.
fn models(wanted: &str) -> String {
    let (mut built, mut lines): (Option<Issuers>, _) = (None, Vec::new());
    for word in wanted.split(' ') {
        let url = Some(word.trim_end_matches('!')).filter(|url| *url != "-");
        let mut model = Issuers::toward(built.as_ref(), url);
        assert_eq!(model.wanted(), url);
        assert_eq!(model.is_unused(), model.accepted("-") == ["-"]);
        lines.push(model.accepted("-").concat());
        if model.next.is_some() && !word.ends_with('!') {
            model = model.switched();
            lines.push(model.accepted("-").concat());
        }
        assert!(model.signing.as_ref().is_none_or(|signing| !model.former.contains(signing)), "{model:?}");
        built = Some(model);
    }
    lines.join(" ")
}

#[test]
fn no_model_signs_for_an_issuer_that_the_one_before_rejects() {
    let cases = [
        ("- -", "- -"),
        ("a a", "a- a-"),
        ("- a", "- -a a-"),
        ("- a! a", "- -a -a a-"),
        ("- a! -", "- -a -"),
        ("- a! b", "- -a -b b-"),
        ("a - -", "a- -a -a"),
        ("a - a", "a- -a -a a-"),
        ("a b", "a- a-b b-a"),
        ("a b! a", "a- a-b a-"),
        ("a b a -", "a- a-b b-a b-a a-b -ba"),
    ];
    check(models, &cases);
}
