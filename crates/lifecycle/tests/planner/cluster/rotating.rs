use lifecycle::cluster::apply::{self, Observed};
use lifecycle::cluster::{Step, preview};
use lifecycle::rotation::Rotations;
use lifecycle::{Action, Decision, Presence};

use super::nodes::statuses;
use super::{goal, inventory};
use crate::rotation::{counts, secrets, show};
use crate::table::{Situation, Words, check, lines, minor, plain, terse};

/// A whole run from the claim on, with the secrets `a.1.0`. Each rotation ends, unless it may be put off and is `slow`.
fn run(text: &str) -> String {
    let mut situation = Situation::parse(text);
    let (nodes, facts) = (statuses(&mut situation), &mut situation.facts);
    let (goal, mut inventory, slow) = (goal(facts), inventory(facts), facts.has("slow"));
    let (own, taken) = (secrets(&mut Words::parse("own=a.1.0"), "own").unwrap(), secrets(facts, "taken"));
    let observed =
        |inventory| Observed { inventory, holder: Presence::Absent, incompatible: false, nodes: Some(nodes.clone()) };
    let (waited, admitted) = (facts.get("waited").unwrap_or(0), inventory.clone());
    let (mut state, mut steps) = (apply::admit(&goal, &observed(&admitted)).unwrap(), Vec::new());
    state.finish(&Step::Claim { address: None });
    for _ in 0..24 {
        let decision = apply::plan(&goal, &Observed { inventory: &inventory, ..observed(&admitted) }, &state, waited);
        let Decision::Act(next) = decision else { return [steps, vec![terse(&decision)]].concat().join(" | ") };
        for step in &next {
            let mut record = inventory.record().clone();
            match step {
                Step::Ensure(_) | Step::WriteModel { .. } | Step::Reconnect | Step::Prune => {}
                Step::GrantAccess { keys, .. } => {
                    steps.push(
                        plain(keys).replace("Secrets { incarnation: ", "").replace(", generation: Generation", ""),
                    );
                    state.servers_have(own.clone());
                }
                Step::WriteRecord(to) => steps.push(show(&to.rotations)),
                Step::Nodes(action) => steps.push(plain(action)),
                Step::BeginRotation(kinds) => steps.push(format!("begin {kinds}")),
                other => steps.push(plain(other)),
            }
            match step {
                Step::WriteRecord(to) => record = to.clone(),
                Step::BeginRotation(_) => record = goal.begin_rotation(&inventory, "id", &own),
                Step::Rotate { may_put_off } if !(slow && *may_put_off) => record.rotations.under_way = None,
                Step::CatchUpAgents => record.rotations.agents_behind = slow,
                Step::Nodes(Action::Fetch(server)) => {
                    state.fetched(server, minor(35));
                    state.snapshot_has(taken.clone().unwrap());
                }
                Step::Nodes(action) if *action != Action::Snapshot => return steps.join(" | "),
                _ => {}
            }
            if let Presence::Ours(balancer) = &mut inventory.balancer {
                balancer.record = record;
            }
            state.finish(step);
        }
    }
    panic!("it goes on: {steps:?}")
}

#[test]
fn a_rotation_begins_beside_sound_servers_and_ends_before_any_other_change() {
    let rotate = "Rotate { may_put_off: false }";
    let exactly = |tokens, authorities| format!("Exactly(a {{ tokens: {tokens}, authorities: {authorities} }} }})");
    let cases = [
        ("count=1 formed=a model=a rotate=1.0.0 used=1.0.0: a", "Kept | MarkConverged | Done"),
        (
            "count=1 formed=a model=a finished state-rotated=1.0.0 rotate=1.0.0: a",
            "Kept | 1.0.0 | MarkConverged | Done",
        ),
        (
            "count=1 formed=a model=a rotate=1.0.0: a",
            &format!("Kept | Snapshot | begin tokens | {} | {rotate} | MarkConverged | Done", exactly(2, 0)),
        ),
        (
            "count=1 formed=a model=a rotate=0.1.0 rotating=t: a",
            &format!(
                "{} | {rotate} | Snapshot | begin encryption keys | {rotate} | MarkConverged | Done",
                exactly(2, 2)
            ),
        ),
        ("count=3 formed=a model=a rotate=1.0.0: a", "Kept | Add(2)"),
        ("count=3 formed=a model=a rotating=t: a", &format!("{} | {rotate} | Add(2)", exactly(2, 2))),
        ("formed=a model=a rotate=1.0.0: a; b hung; c", "Kept | Refuse(RotationBlocked(b))"),
        ("formed=a model=a rotate=1.0.0 told=nothing waited=300: a; b; c unready", "Kept | Refuse(RotationBlocked(c))"),
        ("count=1 formed=a model=a behind: a", "Kept | CatchUpAgents | MarkConverged | Done"),
        ("count=1 formed=a model=a behind slow: a", "Kept | CatchUpAgents | Leave([OldTokens]) | Done"),
        ("lb blind rotate=1.2.3:", "1.2.3 | Generate | Add(3)"),
    ];
    check(run, &cases);
}

#[test]
fn revoked_credentials_return_only_behind_closed_ports() {
    let restoring = "count=1 restore=1 restorer=a model=snapshot blind";
    let row = |facts: &str| run(&format!("{restoring} {facts}: a"));
    let cases = [
        ("taken=a.1.0", "Kept | Fetch(a) | Restore(a)"),
        (
            "taken=a.0.0",
            "Kept | Fetch(a) | 0.0.0 r: tokens and encryption keys at Hold to a.1.0, fenced | Fence(true) | Restore(a)",
        ),
    ];
    check(row, &cases);

    let after =
        |facts: &str| run(&format!("count=1 rejoining=a model=a {facts}: a")).split_once(" | ").unwrap().1.to_owned();
    let [first, last] = [true, false].map(|may| format!("Rotate {{ may_put_off: {may} }}"));
    let end = "MarkConverged | 0.0.0 | Done";
    let cases = [
        ("rotating=t fenced", format!("Fence(true) | {first} | Fence(false) | RejoinPools | {end}")),
        ("rotating=k slow", format!("{first} | RejoinPools | {last} | {end}")),
    ];
    check(after, &cases.each_ref().map(|(facts, expected)| (*facts, expected.as_str())));
}

#[test]
fn a_refresh_and_an_import_go_by_the_record() {
    let pending = |text| {
        let mut words = Words::parse(text);
        lines(preview::pending(&goal(&mut words), &inventory(&mut words), &[], Default::default())).contains("rotation")
    };
    assert_eq!(["formed=a used=1.1.1", "formed=a rotating=k", "formed=a behind"].map(pending), [false, true, true]);
    let begun = |text| {
        let mut words = Words::parse(text);
        show(&Rotations { used: inventory(&mut words).begun_of(counts(&mut words, "wanted")), ..Default::default() })
    };
    check(begun, &[("used=1.5.0 wanted=2.3.1", "1.3.0"), ("lb lb-unmarked wanted=2.3.1", "2.3.1")]);
}
