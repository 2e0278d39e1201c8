//! The pool's planners. A pool has two agents on v1.35, of the incarnation `a`, unless a row says otherwise.

use lifecycle::agents::{self, Size};
use lifecycle::pool::apply::{self, Observed, Step};
use lifecycle::pool::{Goal, Prior, destroy, preview};
use lifecycle::{Action, Decision, PlanStep, Surge};

use crate::table::{Situation, Words, check, comparison, lines, minor, plain, sequence, terse};

/// The state is `unfinished` or `finished`, or there is none. Its owner is `me`.
fn prior(words: &mut Words) -> Option<Prior> {
    let finished = words.has("finished");
    (finished || words.has("unfinished")).then(|| Prior { owner: Some("me".into()), finished })
}

/// With `auto`, it is scaled between 3 and 5.
fn goal(words: &mut Words) -> Goal {
    let count = words.get("count").unwrap_or(2);
    let size = if words.has("auto") { Size::Auto { min: 3, max: 5 } } else { Size::Fixed(count) };
    Goal {
        agents: agents::Desired {
            size,
            surge: Surge::Nodes(1),
            force: true,
            capacity: agents::CAPACITY,
            announced: words.announced(),
        },
        count,
        version: minor(words.get("version").unwrap_or(35)),
        needs_roles: words.has("subnet"),
        incarnation: "a".into(),
        servers_version: minor(words.get("data-version").unwrap_or(35)),
        prior: prior(words),
    }
}

fn observed(words: &mut Words) -> Observed {
    Observed {
        scale_set: words.scale_set(false),
        incompatible: words.has("incompatible"),
        incarnation: words.get("incarnation").unwrap_or("a".into()),
        servers_version: words.get("servers").map(minor),
        nodes: None,
        can_install_reporter: !words.has("unpinned"),
        has_emptied: words.has("emptied"),
    }
}

#[test]
fn a_pool_is_applied_only_if_it_is_ours_and_fits_its_cluster() {
    let admit = |text| {
        let mut words = Words::parse(text);
        let admitted = apply::admit(&goal(&mut words), &observed(&mut words));
        admitted.map_or_else(|rejection| plain(rejection).split(' ').next().unwrap().into(), |_| "admitted".to_owned())
    };
    let cases = [
        ("", "admitted"),
        ("foreign-set incarnation=b", "Foreign"),
        ("set set-owner=other", "admitted"),
        ("running=35", "Exists"),
        ("finished running=35 set-owner=me", "admitted"),
        ("finished running=35 set-owner=other", "TakenOver"),
        ("incarnation=b servers=34", "StaleClusterData"),
        ("servers=34", "Skew(AgentsAhead"),
        ("data-version=34", "Skew(AgentsAhead"),
        ("data-version=34 servers=35", "admitted"),
        ("finished running=36 servers=36", "Skew(Downgrade"),
        ("finished running=36 servers=35", "admitted"),
    ];
    check(admit, &cases);
}

/// The decisions of a run in which every step succeeds, and the nodes stay as they are. `unseen` has none observed.
fn apply(text: &str) -> String {
    let Situation { mut facts, vms, .. } = Situation::parse(text);
    let (goal, mut seen) = (goal(&mut facts), observed(&mut facts));
    let (drain_blocked, unseen, waited) = (facts.has("blocked"), facts.has("unseen"), facts.get("waited").unwrap_or(0));
    let nodes = agents::Observed { initial: vms.len(), vms, drain_blocked, ..Default::default() };
    let (mut run, mut decisions) = (apply::admit(&goal, &seen).unwrap(), Vec::new());
    while decisions.len() < 8 {
        if run.observes_nodes() && !unseen {
            seen.nodes = Some(nodes.clone());
        } else if decisions.last().is_none_or(|last| last != "[DeleteRetired]") {
            seen.nodes = None;
        }
        let decision = apply::plan(&goal, &seen, &run, waited);
        decisions.push(terse(&decision));
        let Decision::Act(steps) = decision else { break };
        // Only the step that follows a drain can be told without seeing the nodes again.
        if decisions.len() > 1 && decisions[decisions.len() - 2] == decisions[decisions.len() - 1] {
            decisions.pop();
            break;
        }
        if steps[0].action().is_some_and(|action| !matches!(action, Action::Drain { .. } | Action::InstallReporter(_)))
        {
            break;
        }
        run.finish(&steps[0], drain_blocked);
        seen.has_emptied &= steps[0] != apply::Step::DeleteRetired;
    }
    decisions.join(" ")
}

#[test]
fn the_model_is_written_before_the_nodes_and_marked_after_them() {
    let model = |creates| format!("[WriteModel {{ creates: {creates} }}]");
    let (new, old, end) = (model(true), model(false) + " [Reconnect]", "[MarkConverged] Done");
    let cases = [
        (": a; b", format!("{new} {end}")),
        ("subnet: a; b", format!("[GrantRoles] {new} {end}")),
        ("set emptied: a; b", format!("{old} [DeleteRetired] {end}")),
        ("set emptied: a", format!("{old} [Nodes(Add(1))]")),
        ("set: a", format!("{old} [Nodes(Add(1))]")),
        ("set waited=1500: a changing", format!("{old} Refuse(AzureStuck(a))")),
        ("set unseen: a", format!("{old} Wait(Cluster)")),
        ("set incompatible: a; b", format!("[StartOver] {new} {end}")),
        ("set incompatible subnet: a; b", format!("[StartOver] [GrantRoles] {new} {end}")),
        ("set incompatible unfinished: a; b", format!("{old} {end}")),
        ("auto count=1: a; b; c", format!("{new} {end}")),
        ("auto count=9 set unfinished: a; b; c", format!("{old} [Nodes(Add(2))]")),
        ("auto count=9 set finished: a; b; c", format!("{old} {end}")),
        (
            "auto set finished was=3: a old shielded; b shielded; c shielded; d shielded",
            format!("{old} [Nodes(Drain {{ nodes: [a], force: false }})]"),
        ),
        (
            "auto set finished was=3: a shielded; b shielded; c shielded; d shielded",
            format!("{old} [Nodes(Drain {{ nodes: [a], force: false }})]"),
        ),
        (
            "set told=nothing waited=300: a old; b unready; c",
            format!("{old} [Leave([Unwell(b), Outdated(1), Surplus(1)])] Done"),
        ),
        (
            "set count=5: a unreported; b unreported; c; d unreported fresh; e",
            format!("{old} [Nodes(InstallReporter([a]))] [Nodes(InstallReporter([b]))] {end}"),
        ),
        ("set unpinned: a unreported; b", format!("{old} {end}")),
        (
            "set told=nothing waited=300: a unreported old; b unreported unready",
            format!("{old} [Leave([Unwell(b), Outdated(1)])] Done"),
        ),
        ("set waited=179: a starting; b unhealthy", format!("{old} Wait(Azure(b))")),
        ("set waited=180: a; b silent", format!("{old} {end}")),
        (
            "set blocked: a old; b; c",
            format!("{old} [Nodes(Drain {{ nodes: [a], force: true }})] [Nodes(Delete([a]))]"),
        ),
    ];
    check(apply, &cases.each_ref().map(|(text, expected)| (*text, expected.as_str())));
}

#[test]
fn only_a_forced_drain_that_fails_is_followed_without_a_look() {
    let mut words = Words::parse("");
    let (goal, seen) = (goal(&mut words), observed(&mut words));
    let mut run = apply::admit(&goal, &seen).unwrap();
    assert!(!run.observes_nodes());
    let observes = |(force, blocked)| {
        let mut run = run.clone();
        run.finish(&Step::Nodes(Action::Drain { nodes: vec!["a".into()], force }), blocked);
        let looks = [run.observes_nodes(), run.observes_nodes()];
        assert_eq!(terse(&apply::plan(&goal, &seen, &run, 0)), "Wait(Cluster)", "a look ends what the drain began");
        plain(looks)
    };
    check(
        observes,
        &[((true, true), "[false, true]"), ((true, false), "[true, true]"), ((false, true), "[true, true]")],
    );
}

/// The drain reaches the cluster unless it is `down`.
fn destroy(text: &str) -> String {
    let Situation { mut facts, vms, strays, .. } = Situation::parse(text);
    let seen = destroy::Observed {
        scale_set: facts.scale_set(false),
        vms: vms.into_iter().map(|vm| vm.name).collect(),
        strays: (!facts.has("down")).then_some(strays),
    };
    let (state, timeout) = (Prior { owner: Some("me".into()), finished: true }, facts.get("timeout").unwrap_or(60));
    sequence(|done| destroy::plan(&state, timeout, &seen, done))
}

#[test]
fn nothing_in_the_cluster_holds_up_a_destroy_for_long() {
    let cases = [
        ("set: a; b gone stray", "[Drain { nodes: [a], seconds: 60 }] [DeleteScaleSet] [DeleteNodes([a, b])] Done"),
        ("set down timeout=1800: a", "[Drain { nodes: [a], seconds: 600 }] [DeleteScaleSet] Done"),
        ("set set-owner=me:", "[Drain { nodes: [], seconds: 60 }] [DeleteScaleSet] Done"),
        (": a gone stray", "[Drain { nodes: [], seconds: 60 }] [DeleteNodes([a])] Done"),
        ("foreign-set: a", "Done"),
        ("set set-owner=other: a", "Done"),
    ];
    check(destroy, &cases);
}

fn refresh(text: &str) -> String {
    let mut situation = Situation::parse(text);
    let (vms, words) = (situation.vms.clone(), &mut situation.facts);
    let (goal, found, compared) = (goal(words), words.scale_set(true), comparison(words));
    let (state, found) = (Prior { owner: Some("me".into()), finished: true }, found.ours().unwrap());
    match preview::exists(&state, found) {
        true => lines(preview::pending(goal.agents.size, found, &vms, &compared)),
        false => "gone".into(),
    }
}

#[test]
fn a_refresh_lists_all_that_an_apply_would_do() {
    let cases = [
        ("converged=d digest=d: a; b changing", ""),
        ("set-owner=other:", "gone"),
        (": a; b", "bring every node of set up to date"),
        ("converged=d: a; b", "bring every node of set up to date"),
        ("converged=c digest=d edited: a; b", "bring every node of set up to date"),
        ("converged=d digest=d edited: a; b", "undo changes to the scale set set"),
        ("converged=d digest=d: a stopped; b failed", "start a, which is stopped; replace b, which has failed"),
        ("converged=d digest=d: a starting; b unreported", ""),
        ("converged=d digest=d: a unhealthy; b changing unhealthy", "replace a, which is not Ready"),
        ("converged=d digest=d: a; b silent", "replace b if it is not Ready: it has stopped reporting its health"),
        ("converged=d digest=d cut-off=b: a; b", "put b back into its load balancers and its security group"),
        ("converged=d digest=d: a", "go from 1 to 2 agents"),
        ("converged=d digest=d auto: a; b", "go from 2 to 3 agents"),
        ("converged=d digest=d auto: a; b; c; d", ""),
    ];
    check(refresh, &cases);
}

#[test]
fn agents_go_back_only_with_their_servers() {
    let is_allowed = |text| {
        let mut words = Words::parse(text);
        let goal = goal(&mut words);
        plain(preview::check_version(&goal, words.get("running").map(minor), goal.servers_version).is_ok())
    };
    let cases = [
        ("version=34", "true"),
        ("version=34 running=35", "false"),
        ("version=34 running=35 data-version=34", "true"),
        ("version=36 running=34 data-version=36", "true"),
    ];
    check(is_allowed, &cases);
}

#[test]
fn every_try_of_a_change_keeps_the_size_of_the_first() {
    let change = |text| {
        let mut words = Words::parse(text);
        let (goal, found) = (goal(&mut words), words.scale_set(false));
        let lifecycle::OpenChange { id, size, surge, until, .. } = goal.change(found.ours(), "run", 100);
        plain((id, size, surge, until))
    };
    let cases = [
        ("", "(run, 2, 1, 1300)"),
        ("finished set vms=7", "(run, 2, 1, 1300)"),
        ("finished auto count=4", "(run, 4, 1, 1300)"),
        ("finished auto set vms=4", "(run, 4, 1, 1300)"),
        ("finished auto set vms=4 told=nothing", "(run, 4, 0, 1300)"),
        ("finished auto set vms=1", "(run, 3, 1, 1300)"),
        ("finished auto set vms=5 was=3 surged=2", "(earlier, 3, 2, 1300)"),
        // The autoscaler has added one, or taken one away.
        ("finished auto set vms=5 was=3", "(earlier, 4, 1, 1300)"),
        ("finished auto set vms=4 was=5", "(earlier, 4, 1, 1300)"),
    ];
    check(change, &cases);
}
