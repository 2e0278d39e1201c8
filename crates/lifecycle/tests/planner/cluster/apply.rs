use lifecycle::cluster::apply::{self, Holder, Observed, RunState};
use lifecycle::cluster::nodes::NodeStatuses;
use lifecycle::cluster::{Goal, Inventory, Step};
use lifecycle::{Action, Decision, PlanStep, Wait};

use super::nodes::statuses;
use super::{goal, inventory};
use crate::table::{Situation, Words, check, minor, plain, terse};

/// The statestore serves this cluster with `holder` or `reserved=INCARNATION`.
pub fn observed<'a>(words: &mut Words, inventory: &'a Inventory, nodes: Option<NodeStatuses>) -> Observed<'a> {
    let reserved: Option<String> = words.get("reserved");
    let holder = words.presence("holder", reserved.is_some(), Holder { reserved });
    Observed { inventory, holder, incompatible: words.has("incompatible"), nodes }
}

fn admit(text: &str) -> String {
    let mut words = Words::parse(text);
    let (goal, inventory) = (goal(&mut words), inventory(&mut words));
    apply::admit(&goal, &observed(&mut words, &inventory, None)).map_or_else(plain, |_| "admitted".into())
}

#[test]
fn only_what_is_ours_is_touched() {
    let cases = [
        ("", "admitted"),
        ("foreign-holder foreign-lb", "StatestoreInUse"),
        ("foreign-lb foreign-set", "ForeignBalancer"),
        ("foreign-set", "ForeignServers"),
        ("finished foreign-set formed=state", "ForeignServers"),
        ("finished owner=me running=35", "admitted"),
        ("finished lb running=35", "admitted"),
        ("finished owner=other running=35", "TakenOver"),
        ("unfinished owner=other", "TakenOver"),
    ];
    check(admit, &cases);
}

#[test]
fn a_create_adopts_only_what_never_finished() {
    let cases = [
        ("owner=other forming set", "admitted"),
        ("owner=other formed=a set", "admitted"),
        ("owner=other formed=a running=35", "Exists"),
        ("running=35", "Exists"),
        ("unfinished formed=a running=35", "admitted"),
    ];
    check(admit, &cases);
}

#[test]
fn a_cluster_without_servers_goes_on_only_by_a_restore() {
    let cases = [
        ("finished", "ServersGone"),
        ("formed=a", "ServersGone"),
        ("restorer=a", "ServersGone"),
        ("unfinished forming", "admitted"),
        ("finished restore=1", "admitted"),
        ("formed=a restore=2 restored=1", "admitted"),
        ("formed=a restore=1 restored=1", "ServersGone"),
        ("finished restore=1 state-restored=1", "ServersGone"),
        ("finished restore=1 state-restored=1 restorer=a saw-restore", "admitted"),
    ];
    check(admit, &cases);
}

#[test]
fn an_old_plan_cannot_undo_the_record() {
    let cases = [
        ("finished restore=1 state-restored=1 restorer=a", "UnannouncedRestore"),
        ("finished running=35 formed=a restore=1 restored=1 from=other", "UsedGeneration(1)"),
        ("finished running=35 formed=a restore=1 restored=2", "admitted"),
    ];
    check(admit, &cases);
    assert!(admit("finished running=35 formed=a highest=36").starts_with("Skew(Reverted"));
}

/// The decisions of a run in which every step succeeds, until its model is written.
fn until_nodes(goal: &Goal, seen: &Observed) -> (RunState, Vec<Vec<Step>>) {
    let (mut run, mut decisions) = (apply::admit(goal, seen).unwrap(), Vec::new());
    while !run.clone().observes_nodes() {
        let Decision::Act(steps) = apply::plan(goal, seen, &run, 0) else { panic!("it stopped after {decisions:?}") };
        assert!(decisions.len() < 6 && steps.iter().all(|step| step.action().is_none()), "{decisions:?}");
        steps.iter().for_each(|step| run.finish(step));
        decisions.push(steps);
    }
    (run, decisions)
}

fn opening(text: &str) -> Vec<Vec<Step>> {
    let mut words = Words::parse(text);
    let (goal, inventory) = (goal(&mut words), inventory(&mut words));
    let mut decisions = until_nodes(&goal, &observed(&mut words, &inventory, None)).1;
    assert_eq!(decisions.pop(), Some(vec![Step::Reconnect]));
    decisions
}

#[test]
fn the_statestore_and_the_claim_come_before_anything_is_built() {
    let first = |text| plain(opening(text).split_last_chunk::<2>().unwrap().0);
    let cases = [
        ("", "[[HoldStatestore], [Claim { address: None }]]"),
        ("holder", "[[Claim { address: None }]]"),
        ("incompatible lb model=a", "[[StartOver], [HoldStatestore], [Claim { address: None }]]"),
        ("incompatible holder lb model=a", "[[StartOver], [Claim { address: None }]]"),
        ("incompatible holder lb model=a unfinished", "[[Claim { address: None }]]"),
        ("finished holder model=a running=35", "[[Claim { address: Some(10.0.0.4) }]]"),
    ];
    check(first, &cases);
}

/// The steps that run side by side once the cluster is claimed.
fn provisioning(text: &str) -> Vec<Step> {
    opening(text).into_iter().rev().nth(1).unwrap()
}

#[test]
fn a_bootstrap_is_allowed_only_before_any_server_has_existed() {
    let record = |text| plain(provisioning(text).split_last_chunk::<3>().unwrap().0);
    let cases = [
        (
            "lb",
            "[WriteRecord(Record { phase: Forming { founder: None }, restored: None, restored_from: None, highest: None })]",
        ),
        (
            "lb unfinished restored=1",
            "[WriteRecord(Record { phase: Forming { founder: None }, restored: None, restored_from: None, highest: None })]",
        ),
        ("lb set", "[]"),
        ("founder=a", "[]"),
        ("lb restore=1", "[]"),
        ("lb finished restore=1", "[]"),
        ("lb finished running=35", "[]"),
    ];
    check(record, &cases);
    assert_eq!(plain(&provisioning("lb set")[1..]), "[Ensure(PublicNetwork), Ensure(SecurityGroups)]");
}

#[test]
fn keys_are_made_only_for_a_cluster_that_never_had_any() {
    let keys = |text| plain(provisioning(text).into_iter().rev().nth(2).unwrap());
    let cases = [
        ("", "GrantAccess { keys: Generate, reserve: true }"),
        ("reserved=a", "GrantAccess { keys: Load(a), reserve: true }"),
        ("reserved=a model=b", "GrantAccess { keys: Kept, reserve: false }"),
        ("finished formed=a model=a", "GrantAccess { keys: Kept, reserve: false }"),
        // A restore that was refused has left its snapshot's keys in the model.
        ("finished formed=a model=snapshot", "GrantAccess { keys: Load(a), reserve: false }"),
        ("finished lb model=snapshot", "GrantAccess { keys: Load(state), reserve: false }"),
        ("finished formed=a model=a restore=1", "GrantAccess { keys: Load(snapshot), reserve: false }"),
        ("finished formed=a model=a restore=1 restored=1", "GrantAccess { keys: Kept, reserve: false }"),
    ];
    check(keys, &cases);
}

#[test]
fn the_model_keeps_the_version_that_the_servers_run() {
    let model = |text| match opening(text).pop().unwrap()[..] {
        [Step::WriteModel { first_size, running }] => format!("{first_size} {:?}", running.map(|it| it.minor())),
        ref other => plain(other),
    };
    let cases = [
        ("count=5", "5 None"),
        ("count=5 restore=1", "1 None"),
        ("finished state-version=33 running=34", "3 Some(34)"),
        ("finished state-version=33 version=33 set", "3 Some(33)"),
    ];
    check(model, &cases);
}

/// The decisions from the model on, while the nodes stay as they are. It ends at the first that concerns them.
fn ending(text: &str) -> String {
    let mut situation = Situation::parse(text);
    let nodes = statuses(&mut situation);
    let (goal, mut inventory) = (goal(&mut situation.facts), inventory(&mut situation.facts));
    let mut run = until_nodes(&goal, &observed(&mut situation.facts, &inventory, None)).0;
    let mut decisions = Vec::new();
    for _ in 0..6 {
        let decision = apply::plan(&goal, &observed(&mut situation.facts, &inventory, Some(nodes.clone())), &run, 0);
        decisions.push(terse(&decision));
        let Decision::Act(steps) = decision else { break };
        match (&steps[0], &mut inventory.balancer) {
            (step, _) if step.action().is_some() => break,
            (Step::WriteRecord(record), lifecycle::Presence::Ours(balancer)) => balancer.record = record.clone(),
            _ => {}
        }
        run.finish(&steps[0]);
        assert!(!run.observes_nodes(), "the nodes are asked again after {decisions:?}");
    }
    decisions.join(" ")
}

#[test]
fn the_scale_set_is_marked_only_once_the_nodes_are_right() {
    let cases = [
        ("count=1 formed=a set: a", "[MarkConverged] Done"),
        ("count=1 formed=a set finished: a", "[Prune] [MarkConverged] Done"),
        ("count=1 formed=a set kept=x: a", "[Leave([Object(x)])] Done"),
        ("count=1 formed=a set rejected=x: a", "[Leave([Rejected(x)])] Done"),
        ("count=1 formed=a set unfinished rejected=x: a", "[Prune] [Leave([Rejected(x)])] Done"),
        ("count=3 formed=a set finished rejected=x: a", "Refuse(ObjectsRejected)"),
        ("count=3 rejoining=a set finished rejected=x: a", "[Nodes(Add(2))]"),
        (
            "count=1 zones=2 formed=a set told=nothing: a old zone=1; b zone=1",
            "[Leave([Outdated(1), Surplus(1), UnevenZones])] Done",
        ),
        ("count=3 formed=a set finished: a", "[Nodes(Add(2))]"),
        ("count=1 formed=a set finished: a unready", "Wait(Ready([a]))"),
        ("count=1 formed=a set finished:", "Refuse(NoServers)"),
    ];
    check(ending, &cases);
}

#[test]
fn a_restore_is_recorded_as_over_last_of_all() {
    let end = "[RejoinPools] [MarkConverged] [WriteRecord(Record { phase: Formed { incarnation: a, uid: uid, rejoining: \
               false }, restored: Some(2), restored_from: None, highest: None })] Done";
    let cases = [
        ("count=1 rejoining=a restored=2 restore=2 set: a", end),
        ("count=1 rejoining=a restored=2 set finished: a", &format!("[Prune] {end}")),
    ];
    check(ending, &cases);
}

#[test]
fn the_servers_are_asked_before_each_decision_unless_only_the_record_has_changed() {
    let mut words = Words::parse("");
    let (goal, inventory) = (goal(&mut words), inventory(&mut words));
    let seen = observed(&mut words, &inventory, None);
    let run = until_nodes(&goal, &seen).0;
    assert_eq!(apply::plan(&goal, &seen, &run, 0), Decision::Wait(Wait::Cluster));
    let asked = |action| {
        let mut run = run.clone();
        run.finish(&Step::Nodes(action));
        plain([run.observes_nodes(), run.observes_nodes()])
    };
    let cases = [
        (Action::RecordFounder(None), "[false, true]"),
        (Action::RecordFormed, "[false, true]"),
        // The restorer must be asked for its job, though it is Ready.
        (Action::RecordRestorer("a".into()), "[true, true]"),
        (Action::Add(1), "[true, true]"),
    ];
    check(asked, &cases);
    let mut run = run.clone();
    run.finish(&Step::WriteRecord(Default::default()));
    assert_eq!([run.observes_nodes(), run.observes_nodes()], [false, true]);
}

/// The next decision about the nodes, after this run has carried out `actions`.
pub fn after(actions: &[Action], text: &str) -> String {
    let mut situation = Situation::parse(text);
    let nodes = statuses(&mut situation);
    let words = &mut situation.facts;
    let (goal, inventory) = (goal(words), inventory(words));
    let seen = observed(words, &inventory, Some(nodes));
    let mut run = until_nodes(&goal, &seen).0;
    for action in actions {
        run.finish(&Step::Nodes(action.clone()));
        if let Action::Fetch(server) = action {
            run.fetched(server, minor(35));
        }
    }
    terse(&apply::plan(&goal, &seen, &run, words.get("waited").unwrap_or(0)))
}

#[test]
fn an_external_restore_keeps_the_clusters_own_keys() {
    let keys = |text| plain(provisioning(text).into_iter().rev().nth(2).unwrap());
    let cases = [
        ("restore=1 external", "GrantAccess { keys: Generate, reserve: true }"),
        ("restore=1 external restorer=a model=a", "GrantAccess { keys: Kept, reserve: false }"),
        ("restore=1 external finished formed=a model=a", "GrantAccess { keys: Kept, reserve: false }"),
        ("restore=1 external finished restorer=a", "GrantAccess { keys: Load(state), reserve: false }"),
    ];
    check(keys, &cases);
}

#[test]
fn a_replica_is_opened_before_the_model_and_filled_last() {
    let before_model = |text| plain(opening(text).into_iter().rev().nth(1).unwrap().pop().unwrap());
    check(before_model, &[("replica=r", "OpenReplica"), ("", "Ensure(SecurityGroups)")]);
    let cases = [
        ("count=1 formed=a set replica=r lender=r: a", "[Replicate] [MarkConverged] Done"),
        ("count=1 formed=a set replica=r finished: a", "[Prune] [Replicate] [MarkConverged] Done"),
        ("count=3 formed=a set replica=r: a", "[Nodes(Add(2))]"),
    ];
    check(ending, &cases);
}

#[test]
fn roles_on_other_statestores_are_given_back_once_no_restore_needs_them() {
    let cases = [
        ("count=3 formed=a set lender=s restore=1 external restored=1: a", "[GiveBack([s])] [Nodes(Add(2))]"),
        ("count=3 formed=a set lender=s lender2=r: a", "[GiveBack([s, r])] [Nodes(Add(2))]"),
        ("count=3 formed=a set lender=s lender2=r replica=r: a", "[GiveBack([s])] [Nodes(Add(2))]"),
        ("count=1 formed=a set lender=s restore=1 external: a", "[Nodes(Fetch(a))]"),
    ];
    check(ending, &cases);
}
