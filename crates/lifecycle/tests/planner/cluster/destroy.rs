use lifecycle::PlanStep;
use lifecycle::cluster::destroy::{self, Pool};

use super::{inventory, prior};
use crate::table::{Words, check, plain, sequence};

/// `pool` is finished, and `leftover` is one that is not.
fn plan(text: &str) -> String {
    let mut words = Words::parse(text);
    let (state, seen) = (prior(&mut words), inventory(&mut words));
    let pools = [("leftover", false), ("pool", true)].into_iter().filter(|(id, _)| words.has(id));
    let pools: Vec<_> = pools.map(|(id, finished)| Pool { id: id.into(), finished }).collect();
    sequence(|done| {
        assert!(done.iter().all(|step: &destroy::Step| step.action().is_none()));
        destroy::plan(state.as_ref(), &seen, &pools, done)
    })
}

#[test]
fn only_what_is_ours_goes_and_the_load_balancer_last() {
    let around = "[Remove(PublicNetwork), Remove(SecurityGroups), Remove(Identities)]";
    let all = format!("{around} [ReportVolumes] [DeleteBalancer] Done");
    let cases = [
        ("finished owner=me running=35", &*format!("[DeleteServers, DeleteEndpoints] {all}")),
        ("owner=other set leftover", &format!("[DeletePool(leftover), DeleteServers, DeleteEndpoints] {all}")),
        ("finished lb foreign-set", &format!("[DeleteEndpoints] {around} [DeleteBalancer] Done")),
        ("finished foreign-lb set", &format!("[DeleteServers, DeleteEndpoints] {around} [ReportVolumes] Done")),
        ("finished foreign-lb", "[DeleteEndpoints] [Remove(SecurityGroups), Remove(Identities)] Done"),
        ("unfinished owner=other set pool", "Done"),
        ("finished lb set leftover pool", "Refuse(HasPool(pool))"),
    ];
    check(plan, &cases);
}

#[test]
fn only_a_finished_cluster_is_protected() {
    let is_protected = |text| {
        let mut words = Words::parse(text);
        let (state, seen) = (prior(&mut words).unwrap(), inventory(&mut words));
        plain(destroy::is_protected(&state, (!words.has("offline")).then_some(&seen)))
    };
    let cases = [
        ("finished protected offline", "true"),
        ("finished protected lb lb-protected=false", "true"),
        ("finished", "false"),
        ("unfinished protected model=a model-protected", "false"),
        ("finished lb lb-protected=true", "true"),
        ("unfinished lb model=a model-protected running=35", "true"),
        ("finished lb lb-protected=false model=a model-protected running=35", "false"),
        ("finished owner=other lb-protected=true", "false"),
    ];
    check(is_protected, &cases);
}

#[test]
fn a_statestore_takes_with_it_only_what_certainly_never_finished() {
    let tenancy = |text| {
        let mut words = Words::parse(text);
        plain(destroy::tenancy(&inventory(&mut words), words.has("moved")))
    };
    let cases = [
        ("", "Ended"),
        ("lb running=35 moved", "Ended"),
        ("lb", "Abandoned"),
        ("set", "Abandoned"),
        ("formed=a set", "Abandoned"),
        ("formed=a", "InUse"),
        ("lb running=35", "InUse"),
        ("lb set set-unmarked", "InUse"),
        ("lb foreign-set", "InUse"),
    ];
    check(tenancy, &cases);
}
