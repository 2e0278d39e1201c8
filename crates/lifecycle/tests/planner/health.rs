use lifecycle::health::{self, Evidence, Health, NodeHealth};
use lifecycle::progress::{self, Roll};
use lifecycle::record::{Disk, Phase, Record};
use lifecycle::rotation::{Counts, Rotations, Secrets};
use lifecycle::{OpenChange, Replaced, ScaleSet, servers};

use crate::table::{Situation, Words, check, plain};

#[test]
fn a_node_is_described_by_the_worst_that_is_known_of_it() {
    let describe = |text| {
        let Situation { mut facts, vms, members, .. } = Situation::parse(text);
        let node = NodeHealth::of(&vms[0], None, !facts.has("blind"), (!facts.has("agent")).then_some(&members));
        plain((node.status, node.etcd))
    };
    let cases = [
        ("blind agent: a stopped", "(Stopped, None)"),
        ("blind agent: a failed", "(Failed, None)"),
        ("blind agent: a changing", "(Changing, None)"),
        ("blind agent: a", "(Unknown, None)"),
        (": a blank; b", "(NotJoined, None)"),
        (": a unready cordoned sick learner", "(NotReady, Some(unhealthy))"),
        (": a cordoned learner", "(Cordoned, Some(learner))"),
        (": a leader", "(Ready, Some(leader))"),
        (": a; b leader", "(Ready, Some(voter))"),
    ];
    check(describe, &cases);
}

#[test]
fn readiness_is_unknown_only_of_a_running_vm_that_no_server_tells_of() {
    let readiness = |text| {
        let Situation { mut facts, vms, .. } = Situation::parse(text);
        plain(NodeHealth::of(&vms[0], None, !facts.has("blind"), None).readiness())
    };
    let cases = [
        (": a", "Some(true)"),
        (": a unready", "Some(false)"),
        ("blind: a", "None"),
        ("blind: a stopped", "Some(false)"),
    ];
    check(readiness, &cases);
}

/// The first machine is the server.
fn problems(text: &str) -> String {
    let Situation { mut facts, vms, members, .. } = Situation::parse(text);
    let nodes = vms.iter().enumerate().map(|(n, vm)| NodeHealth::of(vm, None, true, (n == 0).then_some(&members)));
    let problems = health::etcd_problems(facts.get("count").unwrap_or(1), &vms, &members);
    Health { nodes: nodes.collect(), problems, ..Health::default() }.all_problems(facts.get("min")).join("; ")
}

#[test]
fn agents_may_be_down_while_enough_nodes_are_ready() {
    let cases = [
        (": a; b", ""),
        (": a; b unready", "b is NotReady"),
        ("min=2: a; b unready; c", ""),
        ("min=3: a; b unready; c", "2 nodes are Ready, and 3 must be; b is NotReady"),
        ("min=1: a unready; b", "a is NotReady"),
        (": a sick", "etcd's member a is not a healthy voter"),
        ("count=2: a; b outside", "only 1 of 2 servers are in etcd"),
        ("count=2: a; b gone", "only 1 of 2 servers are in etcd"),
    ];
    check(problems, &cases);
}

#[test]
fn the_step_under_way_follows_from_the_record_and_the_planner() {
    let Situation { vms, members, .. } = Situation::parse(": a old");
    let cluster = servers::Cluster { members, addons_current: true, workloads_current: true, ..Default::default() };
    let observed = servers::Observed { vms, cluster: Some(cluster), ..Default::default() };
    let desired = crate::servers::desired(&mut Words::parse("count=1"));
    let formed = Record::default().formed("a", "uid", None);
    let restorer = Disk { vm_id: "a".into(), nonce: "n".into() };
    let cases = [
        (Record::default(), "founding the cluster"),
        (rotating().with_phase(Phase::Restoring { restorer }), "restoring a snapshot"),
        (rotating(), "rotating the tokens"),
        (formed, "adding a node"),
    ];
    check(|record| health::next_server_step(&desired, &record, observed.clone()), &cases);
}

fn rotating() -> Record {
    let own = Secrets { incarnation: "a".into(), generation: Default::default() };
    let rotations =
        Rotations::default().begin("id", Counts { tokens: 1, ..Counts::default() }, Counts::default(), &own);
    Record::default().formed("a", "uid", None).with_rotations(rotations)
}

#[test]
fn a_rotation_is_a_problem_once_no_apply_is_at_it() {
    let behind = Record::default().with_rotations(Rotations { agents_behind: true, ..Rotations::default() });
    let problem =
        |(record, is_applying)| health::rotation_problem(&record, is_applying).map_or("", |it| &it[..11]).into();
    let cases = [
        ((rotating(), false), "a rotation "),
        ((rotating(), true), ""),
        ((behind, false), "some agents"),
        ((Record::default(), false), ""),
    ];
    check(problem, &cases);
}

#[test]
fn every_node_that_is_not_ready_has_a_reason() {
    let reason = |text| {
        let Situation { mut facts, vms, .. } = Situation::parse(text);
        let (trouble, condition, boot) = (facts.get("azure"), facts.get("node"), facts.get("boot"));
        let evidence = Evidence { trouble, is_hung: facts.has("hung"), condition, boot };
        health::reason(&vms[0], !facts.has("blind"), evidence).unwrap_or_default()
    };
    let cases = [
        ("azure=extension hung: a", ""),
        ("node=silent: a stopped", "its VM is stopped"),
        ("azure=quota: a failed", "quota"),
        (": a failed", "Azure could not make or start its VM"),
        (": a changing", "Azure is creating, starting, stopping or deleting its VM"),
        ("node=silent boot=failed hung: a unready", "silent; failed; Azure's agent on it does not answer"),
        (": a blank", "it has no Node"),
        (": a unready", "its Node is not Ready, or its boot has not ended"),
        ("blind: a blank unhealthy", "it tells Azure that it is unhealthy"),
        ("blind: a blank", "no server can read the cluster"),
    ];
    check(reason, &cases);
}

#[test]
fn a_change_is_under_way_only_while_its_apply_is_heard_from() {
    let change = OpenChange::begin(None, "run", 1, 1, 0);
    let describe = |(change, converged, now, wanted): (Option<&OpenChange>, bool, u64, usize)| {
        let vms = Situation::parse(": a cordoned; b").vms;
        let nodes = vms.iter().map(|vm| NodeHealth::of(vm, None, true, None)).collect();
        let (converged, mut health) = (converged.then(String::new), Health::default());
        let found = ScaleSet { name: "set".into(), change: change.cloned(), converged, ..ScaleSet::default() };
        health.add((&found, now), (nodes, wanted), ("step".into(), None));
        let findings = Vec::from_iter(health.findings().iter().map(|it| it.split('.').next().unwrap().to_owned()));
        plain((health.steps.len(), findings, health.nodes[0].status, health.nodes[1].status))
    };
    let (abandoned, ended) = ("(0, [set: no apply is running], Cordoned, Ready)", change.abandoned());
    let replaces = Some(Replaced { name: "a".into(), vm_id: "a".into(), converged: None });
    let replacement = OpenChange { replaces, ..change.abandoned() };
    let cases = [
        ((Some(&change), false, 1199, 3), "(1, [], Draining, Ready)"),
        ((Some(&change), false, 1200, 2), abandoned),
        ((Some(&ended), false, 0, 2), abandoned),
        ((Some(&replacement), false, 0, 2), "(0, [set: the replacement of a has stopped], Cordoned, Ready)"),
        ((None, false, 0, 2), abandoned),
        ((None, true, 0, 2), "(0, [], Cordoned, Ready)"),
        ((None, true, 0, 3), "(0, [set: it has 2 of 3 VMs], Cordoned, Ready)"),
    ];
    check(describe, &cases);
}

#[test]
fn a_roll_counts_the_nodes_that_are_replaced() {
    let line = |text| {
        let Situation { mut facts, vms, .. } = Situation::parse(text);
        progress::line("step", Roll::of(&vms, facts.get("size").unwrap_or(2)), facts.get("time"))
    };
    let cases = [
        (": a; b", "step"),
        ("size=0 time=59: a old", "step (0m59s so far)"),
        ("time=247: a old; b old; c", "step (0 of 2 replaced, 4m07s so far)"),
        ("time=3847: b old; c; d", "step (1 of 2 replaced, 1h04m07s so far)"),
        ("size=5: a old; b old; c; d unready", "step (1 of 5 replaced)"),
    ];
    check(line, &cases);
}
