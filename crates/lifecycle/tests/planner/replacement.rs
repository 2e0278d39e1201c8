use lifecycle::record::{Disk, Phase, Record};
use lifecycle::replacement::{self, Goal, Observed, RunState, Step};
use lifecycle::rotation::{Counts, Secrets};
use lifecycle::{Action, Decision, OpenChange, PlanStep, Refusal, Replaced, ScaleSet, Vm, Wait, agents, servers};

use crate::table::{Situation, Words, check, plain, terse};

/// The node to replace is `x`.
fn goal<'a>(facts: &mut Words, vms: &[Vm]) -> Goal<'a> {
    Goal { node: vms.iter().any(|vm| vm.name == "x").then_some("x"), size: facts.get("size").unwrap_or(3) }
}

#[test]
fn a_replacement_waits_for_whatever_else_is_under_way() {
    let admit = |text| {
        let Situation { mut facts, vms, .. } = Situation::parse(text);
        let node =
            |name: &str, mark: &str| Replaced { name: name.into(), vm_id: name.into(), converged: Some(mark.into()) };
        let mut set = |name: &str| {
            let begun = OpenChange::begin(None, "earlier", 7, 1, 0);
            let change = facts.get::<String>(name).map(|what| match what.as_str() {
                "applying" => begun,
                "stopped" => begun.abandoned(),
                other => OpenChange { replaces: Some(node(other, "kept")), ..begun },
            });
            ScaleSet { name: name.into(), finished: true, change, ..ScaleSet::default() }
        };
        let (own, other) = (set("own"), set("other"));
        let own = ScaleSet { finished: !facts.has("unfinished"), ..own };
        let mut record = Record::default().formed("a", "uid", facts.has("rejoining").then_some((1, "snapshot")));
        if facts.has("restoring") {
            record.phase = Phase::Restoring { restorer: Disk { vm_id: "a".into(), nonce: "n".into() } };
        }
        if facts.has("rotating") {
            let own = Secrets { incarnation: "a".into(), generation: Default::default() };
            let wanted = Counts { tokens: 1, ..Counts::default() };
            record.rotations = record.rotations.begin("id", wanted, Counts::default(), &own);
        }
        record.rotations.agents_behind = facts.has("behind");
        let record = if facts.has("unrecorded") { Record::default() } else { record };
        let seen =
            Observed { record: &record, own: &own, all: &[other], vms: &vms, now: facts.get("now").unwrap_or(5) };
        let admitted = replacement::admit(&seen, node("x", "found"), crate::agents::desired(&mut facts).size, "run");
        plain(admitted.map(|change| (change.id, change.size, change.replaces.unwrap().converged.unwrap())))
    };
    let cases = [
        (": x; b", "Ok((run, 2, found))"),
        ("behind other=stopped: x; b; c", "Ok((run, 3, found))"),
        ("count=3 other=y: x; b", "Ok((run, 3, found))"),
        ("max=9: x", "Ok((run, 1, found))"),
        ("own=x: x; b", "Ok((earlier, 7, kept))"),
        ("own=y: x; b", "Err(Replacing(y))"),
        ("own=applying: x; b", "Err(Applying(own))"),
        ("other=applying: x; b", "Err(Applying(other))"),
        ("other=applying now=1200: x; b", "Ok((run, 2, found))"),
        ("own=stopped: x; b", "Err(Unfinished(own))"),
        ("unfinished: x; b", "Err(Unfinished(own))"),
        (": x; b old", "Err(Unfinished(own))"),
        ("restoring: x", "Err(Restoring)"),
        ("rejoining: x", "Err(Restoring)"),
        ("rotating own=applying: x", "Err(Rotating)"),
        ("unrecorded: x", "Err(Unformed)"),
    ];
    check(admit, &cases);
}

#[test]
fn an_agent_goes_once_another_is_ready_and_takes_no_other_with_it() {
    let plan = |text| {
        let Situation { mut facts, vms, .. } = Situation::parse(text);
        let (goal, waited) = (goal(&mut facts, &vms), facts.get("waited").unwrap_or(0));
        let observed = agents::Observed { vms, waited, drain_blocked: facts.has("blocked"), ..Default::default() };
        terse(&replacement::agent(goal, &crate::agents::desired(&mut facts), &observed))
    };
    let drain = "Drain { nodes: [x], force: false }";
    let cases = [
        ("surge=5: x; b; c", "Add(1)"),
        (": x; b; c; n fresh unready", "Wait(Ready([n]))"),
        (": x; b; c; n fresh failed-early", "Refuse(NodeFailed(n))"),
        (": x; b; c; n fresh", drain),
        ("blocked: x cordoned; b; c; n fresh", "Refuse(DrainBlocked { replaced: 3, total: 3 })"),
        ("blocked force: x cordoned; b; c; n fresh", "Drain { nodes: [x], force: true }"),
        (": x drained; b; c; n fresh", "Delete([x])"),
        (": b; c; n fresh", "Done"),
        // It is dead itself.
        (": x stopped; b; c", "Add(1)"),
        (": x unready booted; b; c; n fresh", drain),
        // Others are.
        (": x; b stopped; c unready", "Add(1)"),
        (": x; b failed-early; c unready; n fresh", drain),
        (": b stopped; c unready; n fresh", "Done"),
        (": x; b changing; c", "Wait(Azure(b))"),
        // An earlier try has added `n`.
        (": x; b; c; n born=1", drain),
        (": x; b unready; c; n born=1 joining", "Wait(Booted(n))"),
        (": x; b failed-early; c; n born=1 failed-early", "Delete([n])"),
        ("waited=300: x; b; c; n born=1 unready", "Drain { nodes: [n], force: false }"),
        // The autoscaler, and a full scale set.
        ("max=3: x; b; c", "Mark { shield: true, release: [] }"),
        ("max=3: x shielded; b shielded; c shielded", "Add(1)"),
        ("max=3: b shielded; c shielded; n fresh shielded", "Mark { shield: false, release: [] }"),
        ("max=9: b; c; n fresh; o fresh", "Done"),
        ("capacity=3: x; b; c stopped", drain),
    ];
    check(plan, &cases);
}

#[test]
fn a_server_is_replaced_only_beside_healthy_ones() {
    let plan = |text| {
        let Situation { mut facts, vms, members, .. } = Situation::parse(text);
        let (goal, zones) = (goal(&mut facts, &vms), facts.zones());
        let cluster = servers::Cluster { members, addons_current: true, workloads_current: true, ..Default::default() };
        let (cluster, snapshot_stored) = ((!facts.has("unread")).then_some(cluster), !facts.has("unsaved"));
        let observed = servers::Observed { vms, cluster, snapshot_stored, ..Default::default() };
        match replacement::server(goal, &zones, &observed) {
            Decision::Done => plain(replacement::remainder(goal.size, &zones, &observed)),
            decision => terse(&decision),
        }
    };
    let cases = [
        ("unsaved: x; b; c", "Snapshot"),
        (": x; b; c", "Add(1)"),
        (": x; b; c; n fresh learner", "Wait(Ready([n]))"),
        (": x; b; c; n fresh failed-early", "Refuse(NodeFailed(n))"),
        (": x; b; c; n fresh", "Drain { nodes: [x], force: false }"),
        ("size=1: x drained leader; n born=1", "RemoveMember { id: X, node: x, survivor: n }"),
        (": x drained outside; b; c; n born=1", "Delete([x])"),
        (": b; c; n born=1", "[]"),
        (": b old; c; n born=1", "[Outdated(1)]"),
        (": x sick unready; b; c", "RemoveMember { id: X, node: x, survivor: c }"),
        (": x sick stopped; b; c", "RemoveMember { id: X, node: x, survivor: c }"),
        (": x unready; b; c", "Add(1)"),
        (": b; c", "Add(1)"),
        ("unread size=1: x stopped", "Start([x])"),
        (": x; b sick; c", "Refuse(OtherServerUnwell(b))"),
        (": x; b; c; n born=1 failed-early", "Delete([n])"),
        ("zones=3: b zone=1; c zone=2; n born=1 zone=1", "Add(1)"),
        ("zones=3: b zone=1; c zone=2; n born=1 zone=1; o born=2 zone=3", "[Surplus(1)]"),
    ];
    check(plan, &cases);
}

#[test]
fn the_nodes_steps_lie_between_a_claim_and_a_release() {
    let forced = Step::Nodes(Action::Drain { nodes: vec!["x".into()], force: true });
    let plan = |(done, blocked, nodes, waited): (Vec<Step>, bool, Decision, u64)| {
        let mut state = RunState::default();
        done.iter().for_each(|step| state.finish(step, blocked));
        let observes = state.observes_nodes();
        format!("{} {observes} {} {}", terse(&state.plan(nodes, waited)), state.added, state.snapshot_stored)
    };
    let (add, unwell) = (Decision::Act(Action::Add(1)), Decision::Refuse(Refusal::OtherServerUnwell("b".into())));
    let acted = vec![Step::Nodes(Action::Snapshot), Step::Nodes(Action::Add(1))];
    let cases = [
        ((vec![], false, add.clone(), 0), "[Claim] true 0 false"),
        ((vec![], false, unwell.clone(), 0), "Refuse(OtherServerUnwell(b)) true 0 false"),
        ((vec![], false, Decision::Wait(Wait::Cluster), 0), "Wait(Cluster) true 0 false"),
        ((vec![Step::Claim], false, add.clone(), 0), "[Nodes(Add(1))] false 0 false"),
        ((acted.clone(), false, unwell.clone(), 299), "Wait(Ready([b])) true 1 true"),
        ((acted.clone(), false, unwell, 300), "Refuse(OtherServerUnwell(b)) true 1 true"),
        ((vec![forced.clone()], true, add.clone(), 0), "[Nodes(Delete([x]))] false 0 false"),
        ((vec![forced], false, Decision::Done, 0), "[Release] true 0 false"),
        ((vec![Step::Release], false, add, 0), "Done false 0 false"),
    ];
    check(plan, &cases);
}

#[test]
fn each_step_is_worded_and_only_one_on_nodes_is_decided_again() {
    let cases = [
        (Step::Claim, "recording that the replacement has begun, false"),
        (Step::Nodes(Action::Add(1)), "adding a node, true"),
        (Step::Release, "recording that the replacement has ended, false"),
    ];
    check(|step| format!("{step}, {}", step.is_decided_again()), &cases);
}

#[test]
fn a_run_has_claimed_its_scale_set_only_after_that_step() {
    let mut state = RunState::default();
    assert!(!state.has_claimed());
    state.finish(&Step::Claim, false);
    assert!(state.has_claimed());
}
