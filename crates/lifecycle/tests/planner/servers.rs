use lifecycle::Refusal;
use lifecycle::servers::{self, Desired, Observed};

use crate::model::World;
use crate::model::cluster::Cluster;
use crate::model::machine::*;
use crate::table::{Situation, Words, check, terse};

pub fn plan(text: &str) -> String {
    let Situation { mut facts, vms, members, strays } = Situation::parse(text);
    let (addons_current, workloads_current) = (!facts.has("new-addons"), !facts.has("new-workloads"));
    let workloads_shape_network = facts.has("network");
    let cluster = servers::Cluster { members, strays, addons_current, workloads_current, workloads_shape_network };
    let observed = Observed {
        vms,
        cluster: (!facts.has("unread")).then_some(cluster),
        waited: facts.get("waited").unwrap_or(0),
        added: facts.get("added").unwrap_or(0),
        snapshot_stored: !facts.has("unsaved"),
        drain_blocked: facts.has("blocked"),
    };
    terse(&servers::plan(&desired(&mut facts), &observed))
}

pub fn desired(facts: &mut Words) -> Desired {
    Desired { count: facts.get("count").unwrap_or(3), zones: facts.zones(), announced: facts.announced() }
}

#[test]
fn no_server_goes_that_the_plan_did_not_announce() {
    let cases = [
        ("told=nothing waited=299: a; b; c sick", "Wait(Ready([c]))"),
        ("told=nothing waited=300: a; b; c sick", "Done"),
        ("told=nothing waited=300: a; b; c outside", "Done"),
        ("told=nothing waited=300: a; b; c unready", "Done"),
        ("told=nothing waited=300 new-workloads: a; b; c sick", "ApplyWorkloads"),
        ("told=nothing waited=300: a unlabelled; b; c sick", "Mark { shield: false, release: [] }"),
        ("told=nothing waited=300 count=5: a; b; c sick", "Refuse(UnannouncedRepair(c))"),
        ("told=unwell waited=300: a; b old; c sick", "RemoveMember { id: C, node: c, survivor: a }"),
        ("told=nothing: a old; b old; c old", "Done"),
        ("told=nothing: a old", "Add(2)"),
        ("told=nothing count=1: a; b; c", "Done"),
        ("told=surplus count=1: a old leader; b old; c old", "Drain { nodes: [b], force: false }"),
        ("told=nothing zones=2 count=2: a zone=1; b zone=1", "Done"),
        ("told=nothing zones=2 count=2: a zone=1; b zone=1 fresh", "Add(1)"),
        (
            "told=nothing zones=2 count=2: a zone=1; b zone=1 fresh leader; c zone=2 fresh",
            "Drain { nodes: [b], force: false }",
        ),
    ];
    check(plan, &cases);
}

#[test]
fn only_a_plan_that_announces_and_resizes_nothing_keeps_the_servers() {
    let keeps = |text| desired(&mut Words::parse(text)).keeps(3).to_string();
    check(keeps, &[("told=nothing", "true"), ("told=nothing count=5", "false"), ("told=surplus", "false")]);
}

#[test]
fn nothing_changes_without_a_quorum_in_sight() {
    let cases = [
        ("unread:", "Refuse(NoServers)"),
        ("waited=1499: a; b stopped; c changing", "Wait(Azure(c))"),
        ("waited=1500: a; b; c changing", "Refuse(AzureStuck(c))"),
        ("unread: a stopped old; b stopped; c", "Start([a, b])"),
        ("unread waited=299: a; b; c", "Wait(Cluster)"),
        ("unread waited=300: a; b; c", "Refuse(Unreadable)"),
        ("waited=299: a; b sick; c sick", "Wait(Cluster)"),
        ("waited=300: a; b sick; c sick", "Refuse(NoQuorum { healthy: 1, voters: 3 })"),
        ("waited=300: a; b gone sick; c learner", "Refuse(NoQuorum { healthy: 1, voters: 2 })"),
    ];
    check(plan, &cases);
}

#[test]
fn what_a_vm_leaves_behind_goes_member_first() {
    let cases = [
        (": a; b old; c gone sick stray", "RemoveMember { id: C, node: c, survivor: a }"),
        (": a old; b unready; c gone sick", "RemoveMember { id: C, node: c, survivor: a }"),
        (": a; b; c gone outside stray; d gone outside stray", "DeleteNodes([c, d])"),
        ("waited=299: a; b; c gone stray; d gone sick", "Wait(Azure(c))"),
        ("waited=300: a; b; c; d gone", "Refuse(ForeignMember(d))"),
    ];
    check(plan, &cases);
}

#[test]
fn a_name_that_is_used_again_does_not_confuse_two_servers() {
    let cases = [
        (": a; b old; c gone sick stray; c joining fresh", "RemoveMember { id: C, node: c, survivor: a }"),
        (": a; b old; c gone sick id=OLD; c", "RemoveMember { id: OLD, node: c, survivor: a }"),
        (": a; b; c stray", "Done"),
    ];
    check(plan, &cases);
}

#[test]
fn a_member_without_a_name_stays_while_a_server_could_be_starting_it() {
    let removal = "RemoveMember { id: X, node: , survivor: a }";
    let cases = [
        (": a; x gone unnamed learner sick", removal),
        (": a; b failed-early; x gone unnamed learner sick", removal),
        (": a; b joining fresh; x gone unnamed learner sick", "Wait(Booted(b))"),
        ("waited=1499: a; b joining fresh; x gone unnamed learner sick", "Wait(Booted(b))"),
        ("waited=1500: a; b joining fresh; x gone unnamed learner sick", removal),
    ];
    check(plan, &cases);
}

#[test]
fn a_hung_server_is_not_waited_for_twice_and_is_given_no_work() {
    let removal = "RemoveMember { id: C, node: c, survivor: a }";
    let cases = [
        (": a; b old; c sick hung", removal),
        ("waited=119: a; b old; c sick said-hung", "Wait(Ready([c]))"),
        ("waited=120: a; b old; c sick said-hung", removal),
        ("waited=1499: a; b; c outside nodeless fresh hung", "Wait(Ready([c]))"),
        (": a; b; c hung", "Done"),
        (": a old; b hung; c gone sick", removal),
    ];
    check(plan, &cases);
}

#[test]
fn a_server_that_is_not_well_is_waited_for_and_then_replaced() {
    let cases = [
        ("waited=299: a; b old; c sick", "Wait(Ready([c]))"),
        ("waited=300: a; b old; c sick", "RemoveMember { id: C, node: c, survivor: a }"),
        (": a; b old; c sick failed", "RemoveMember { id: C, node: c, survivor: a }"),
        // A reimaged server joins again as soon as its old member is gone.
        ("waited=300: a; b; c learner unready", "Drain { nodes: [c], force: false }"),
        ("waited=300: a; b; c learner sick", "Drain { nodes: [c], force: false }"),
        ("waited=300: a; b old; c learner drained", "RemoveMember { id: C, node: c, survivor: a }"),
        (": a; b; c outside", "Drain { nodes: [c], force: false }"),
        (": a; b; c outside drained fresh booting", "Delete([c])"),
        (": a; b; c outside unready booting", "Wait(Booted(c))"),
        (": a; b; c outside unready fresh", "Wait(Ready([c]))"),
        ("waited=299: a; b; c blank", "Wait(Ready([c]))"),
        ("waited=300: a; b; c blank", "Delete([c])"),
        ("waited=1499: a; b; c joining", "Wait(Booted(c))"),
        ("waited=1500: a; b; c joining", "Delete([c])"),
        // While it votes, it stays until its replacement does.
        ("waited=300: a; b; c unready", "Add(1)"),
        ("waited=300: a old; b; c unready; d", "Drain { nodes: [c], force: false }"),
    ];
    check(plan, &cases);
}

#[test]
fn a_new_server_that_fails_stops_the_run() {
    let cases = [
        ("count=1 waited=1499: a old; b fresh learner nodeless", "Wait(Ready([b]))"),
        ("count=1 waited=1500: a old; b fresh learner nodeless", "Refuse(NodeFailed(b))"),
        ("count=1: a old; b fresh unready failed-late", "Refuse(NodeFailed(b))"),
        ("waited=1500: a; b old; c sick; d fresh joining", "RemoveMember { id: C, node: c, survivor: a }"),
    ];
    check(plan, &cases);
}

#[test]
fn no_old_server_goes_before_a_new_one_is_ready() {
    let cases = [
        ("count=1: a old; b old; c old", "Add(1)"),
        ("waited=300: a old; b old; c old unready; d unready", "Add(1)"),
        ("count=1 waited=300: a old; b old unready", "Drain { nodes: [b], force: false }"),
        ("count=1 waited=300: a old unready; b unready failed-late", "Drain { nodes: [b], force: false }"),
    ];
    check(plan, &cases);
}

#[test]
fn a_roll_that_finds_the_extra_server_of_another_adds_no_second() {
    let cases = [
        (": a old leader; b old; c old; d old", "Drain { nodes: [b], force: false }"),
        ("count=1: a old leader; b old", "Drain { nodes: [b], force: false }"),
        ("count=5: a old; b old; c old; d old", "Add(1)"),
    ];
    check(plan, &cases);
}

#[test]
fn a_roll_takes_one_step_at_a_time() {
    let cases = [
        ("unsaved: a; b; c", "Done"),
        ("unsaved: a", "Add(2)"),
        ("unsaved: a old", "Snapshot"),
        ("unsaved: a; b; c; d", "Snapshot"),
        (": a old", "Add(1)"),
        (": a old leader; b old; c old; d", "Drain { nodes: [b], force: false }"),
        (": a old; b old; c old cordoned leader; d", "Drain { nodes: [c], force: false }"),
        ("blocked: a old; b old cordoned; c old; d", "Refuse(ServerDrainBlocked(b))"),
        (": a; b old drained; c old; d old", "RemoveMember { id: B, node: b, survivor: a }"),
        // After a revert, the server that was on its way out stays.
        (": a; b drained; c; d old", "Mark { shield: false, release: [b] }"),
    ];
    check(plan, &cases);
}

#[test]
fn changes_in_place_come_before_any_drain() {
    let cases = [
        ("new-addons new-workloads: a unready booting", "ApplyAddons"),
        ("new-workloads: a unready booting", "Wait(Booted(a))"),
        ("new-addons new-workloads network: a unready booting", "ApplyAddons"),
        ("new-workloads network: a unready booting", "ApplyWorkloads"),
        ("new-workloads network waited=900: a unready; b unready; c unready", "ApplyWorkloads"),
        ("network: a unready booting", "Wait(Booted(a))"),
        ("new-workloads count=1: a old; b", "ApplyWorkloads"),
        ("count=1: a old; b unlabelled", "Mark { shield: false, release: [] }"),
        ("count=1 waited=300: a unready unlabelled; b", "Drain { nodes: [a], force: false }"),
    ];
    check(plan, &cases);
}

#[test]
fn whole_applies() {
    let cases = [
        (
            Cluster::new(&[OUTDATED], 1, 0),
            "Snapshot; Add(1); Drain { nodes: [n000], force: false }; \
             RemoveMember { id: n000, node: n000, survivor: n001 }; Delete([n000]); DeleteNodes([n000]); Done",
        ),
        (
            Cluster::new(&[HEALTHY, HEALTHY, DEAD], 3, 0),
            "RemoveMember { id: n002, node: n002, survivor: n001 }; Drain { nodes: [n002], force: false }; \
             Delete([n002]); DeleteNodes([n002]); Add(1); Done",
        ),
        (
            Cluster::new(&[HEALTHY, HEALTHY, MISSING], 3, 0),
            "RemoveMember { id: n002, node: n002, survivor: n001 }; DeleteNodes([n002]); Add(1); Done",
        ),
        (Cluster::new(&[STOPPED; 3], 5, 0), "Start([n000, n001, n002]); Add(2); Done"),
    ];
    check(World::story, &cases);
}

#[test]
fn a_broken_server_is_not_waited_for_again_at_each_step() {
    let idles = |broken| {
        let mut cluster = Cluster::new(&[HEALTHY, HEALTHY, broken], 3, 0);
        assert_eq!(cluster.apply(), Ok(()));
        cluster.fleet.run.idles.to_string()
    };
    // One that still votes gets a second chance while its replacement boots.
    check(idles, &[(DEAD, "1"), (UNREADABLE, "2")]);
}

#[test]
fn a_bad_revision_costs_no_old_server_and_can_be_corrected_or_reverted() {
    for (count, flaw) in [1, 3, 5].into_iter().flat_map(|count| BAD_BUILDS.map(|flaw| (count, flaw))) {
        let mut cluster = Cluster::new(&vec![OUTDATED; count], count, 0);
        cluster.fleet.flaw = flaw;
        for _ in 0..3 {
            assert!(matches!(cluster.apply(), Err(Refusal::NodeFailed(_))), "{cluster:?}");
            assert_eq!((cluster.fleet.count(Machine::ready), cluster.fleet.size()), (count, count + 1));
        }
        let mut reverted = cluster.clone();
        reverted.fleet.revert();
        assert_eq!(reverted.apply(), Ok(()));
        assert_eq!(reverted.fleet.run.added, 0);
        cluster.fleet.revise(Flaw::None);
        assert_eq!(cluster.apply(), Ok(()));
    }
}

#[test]
fn a_blocked_drain_keeps_its_server_and_only_the_rest_rolls_afterwards() {
    let mut cluster = Cluster::new(&[OUTDATED, OUTDATED, Machine { pinned: true, ..OUTDATED }], 3, 0);
    for _ in 0..2 {
        assert_eq!(cluster.apply(), Err(Refusal::ServerDrainBlocked("n002".into())));
        assert!(cluster.fleet.get("n002").member);
    }
    cluster.fleet.get_mut("n002").pinned = false;
    assert_eq!(cluster.apply(), Ok(()));
    assert_eq!(cluster.fleet.disruption().replaced, 3);
}
