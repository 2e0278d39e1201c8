use lifecycle::cluster::{Component, Keys};
use lifecycle::{Action, Decision, Refusal, Rke2Version, Skew, Surge, Wait, cluster, pool};

use crate::table::check;
use crate::versions::version;

fn names(names: &str) -> Vec<String> {
    names.split_whitespace().map(String::from).collect()
}

/// Answers with those of `parts` that `text` lacks.
fn lacking((text, parts): (String, &[&str])) -> String {
    parts.iter().filter(|part| !text.contains(**part)).copied().collect::<Vec<_>>().join(", ")
}

#[test]
fn each_step_is_one_line() {
    let removal = |node: &str| Action::RemoveMember { id: "8e9e".into(), node: node.into(), survivor: "b".into() };
    let actions = [
        (Action::Add(1), "adding a node"),
        (Action::Add(2), "adding 2 nodes"),
        (Action::Start(names("a b c")), "starting a, b, c"),
        (Action::Delete(names("a b c d e")), "deleting the VM of a, b, c and 2 more"),
        (Action::Drain { nodes: names("a"), force: false }, "draining a"),
        (Action::Drain { nodes: names("a"), force: true }, "draining a by force"),
        (removal("a"), "removing a from etcd"),
        (removal(""), "removing the member 8e9e from etcd"),
        (Action::DeleteNodes(names("a")), "deleting the Node of a"),
        (Action::Mark { shield: false, release: names("a") }, "uncordoning a"),
        (Action::Mark { shield: true, release: names("") }, "updating the Nodes' labels, taints and annotations"),
        (Action::Snapshot, "storing an etcd snapshot"),
        (Action::ApplyAddons, "applying the add-ons"),
        (Action::ApplyWorkloads, "applying manifests and charts"),
        (Action::RecordFounder(Some("a".into())), "choosing a as the founder"),
        (Action::RecordFounder(None), "giving up the founder"),
        (Action::Found("a".into()), "founding the cluster on a"),
        (Action::RecordFormed, "recording the cluster as formed"),
        (Action::Fetch("a".into()), "checking the snapshot on a"),
        (Action::RecordRestorer("a".into()), "choosing a to restore on"),
        (Action::Restore("a".into()), "restoring the snapshot on a"),
        (Action::Restart(names("a b")), "restarting RKE2 on a, b"),
        (Action::InstallReporter(names("a")), "installing the health reporter on a"),
    ];
    check(|action| Decision::Act(action).to_string(), &actions);
    let waits = [
        (Wait::Azure("a".into()), "waiting for Azure to finish with a"),
        (Wait::Installed("a".into()), "waiting for a to install RKE2"),
        (Wait::Booted("a".into()), "waiting for a to join"),
        (Wait::Job("a".into()), "waiting for RKE2 to start on a"),
        (Wait::Ready(names("a b")), "waiting for a, b to be Ready"),
        (Wait::Cluster, "waiting for a server to answer"),
    ];
    check(|wait| Decision::Wait(wait).to_string(), &waits);
    check(|done| done.to_string(), &[(Decision::Done, "finishing, with no node left to change")]);
}

#[test]
fn each_step_of_a_cluster_or_a_pool_is_one_line() {
    use cluster::{Step, destroy};
    let steps = [
        (Step::StartOver, "deleting what an unfinished create has left"),
        (Step::HoldStatestore, "taking the statestore"),
        (Step::Claim { address: None }, "claiming the cluster"),
        (Step::WriteRecord(Default::default()), "writing the cluster's record"),
        (Step::Ensure(Component::PublicNetwork), "bringing the public load balancer and addresses up to date"),
        (Step::Ensure(Component::SecurityGroups), "bringing the security groups up to date"),
        (Step::GrantAccess { keys: Keys::Kept, reserve: false }, "giving the nodes their keys and roles"),
        (Step::WriteModel { first_size: 1, running: None }, "writing the scale set's model"),
        (Step::Nodes(Action::Add(1)), "adding a node"),
        (Step::Reconnect, "checking the VMs' network interfaces"),
        (Step::Leave(Vec::new()), "recording what is left for the next plan"),
        (Step::Prune, "removing unused addresses and roles"),
        (Step::RejoinPools, "bringing the agents back"),
        (Step::MarkConverged, "marking the scale set as converged"),
    ];
    check(|step| step.to_string(), &steps);
    let steps = [
        (destroy::Step::DeletePool("a".into()), "deleting the unfinished pool a"),
        (destroy::Step::DeleteServers, "deleting the servers"),
        (destroy::Step::Remove(Component::Identities), "deleting the identities"),
        (destroy::Step::ReportVolumes, "looking for the disks of persistent volumes"),
        (destroy::Step::DeleteBalancer, "deleting the internal load balancer"),
    ];
    check(|step| step.to_string(), &steps);
    let steps = [
        (pool::apply::Step::StartOver, "deleting what an unfinished create has left"),
        (pool::apply::Step::GrantRoles, "giving the servers their roles for the pool"),
        (pool::apply::Step::WriteModel { creates: true }, "writing the scale set's model"),
        (pool::apply::Step::Nodes(Action::Add(1)), "adding a node"),
        (pool::apply::Step::Reconnect, "checking the VMs' network interfaces"),
        (pool::apply::Step::Leave(Vec::new()), "recording what is left for the next plan"),
        (pool::apply::Step::MarkConverged, "marking the scale set as converged"),
    ];
    check(|step| step.to_string(), &steps);
    let steps = [
        (pool::destroy::Step::Drain { nodes: names("a"), seconds: 1 }, "draining all nodes"),
        (pool::destroy::Step::DeleteScaleSet, "deleting the scale set"),
        (pool::destroy::Step::DeleteNodes(names("a")), "deleting the Nodes"),
    ];
    check(|step| step.to_string(), &steps);
}

#[test]
fn the_lines_for_resources_name_them() {
    use lifecycle::Pending;
    let lines = [
        (Pending::Create("a".into()), "create a"),
        (Pending::Update("a".into()), "update a"),
        (Pending::Grant("a".into()), "grant a"),
        (Pending::NewIdentity("a".into()), "take on the new identity a"),
        (Pending::FinishCreate("cluster"), "finish building the cluster"),
    ];
    check(|pending| pending.to_string(), &lines);
}

#[test]
fn each_refusal_names_its_cause_and_a_way_out() {
    let vm = || "demo000001".to_owned();
    let cases: [(Refusal, &[&str]); 15] = [
        (Refusal::NoServers, &["no server left", "etcd_snapshot_restore", "-replace"]),
        (Refusal::Unreadable, &["No server can read", "Repair the servers", "etcd_snapshot_restore"]),
        (Refusal::NoQuorum { healthy: 1, voters: 3 }, &["1 of 3 voters", "Bring the others back"]),
        (Refusal::ForeignMember(vm()), &["no such VM", "kubectl delete node demo000001"]),
        (Refusal::NodeFailed(vm()), &["demo000001 did not become Ready", "apply again"]),
        (Refusal::AzureStuck(vm()), &["demo000001 after 25 minutes", "activity log"]),
        (
            Refusal::DrainBlocked { replaced: 1, total: 3 },
            &["1 of 3 new nodes", "undrainable_node_behavior = \"force\""],
        ),
        (Refusal::ServerDrainBlocked(vm()), &["demo000001", "Relax the pod's budget"]),
        (Refusal::UnevenZones, &["zone", "another vm_size"]),
        (Refusal::RestoreFailed(vm()), &["failed on demo000001", "another snapshot"]),
        (Refusal::NotRejoined(vm()), &["agent demo000001", "its pool replaces it"]),
        (Refusal::RestoreUnderWay, &["began a restore", "Set etcd_snapshot_restore again"]),
        (Refusal::UnannouncedRepair(vm()), &["demo000001 is not a Ready voter", "Plan and apply again"]),
        (Refusal::ObjectsRejected, &["none was deleted", "Correct these"]),
        (Refusal::HasPool("general".into()), &["pool general", "Destroy that pool first"]),
    ];
    check(lacking, &cases.map(|(refusal, parts)| ((Decision::Refuse(refusal).to_string(), parts), "")));
}

#[test]
fn each_skew_names_the_version_to_go_to() {
    let (old, new) = (version("v1.33.6+rke2r1"), version("v1.37.0+rke2r1"));
    let cases: [(Skew, &[&str]); 8] = [
        (Skew::Downgrade { running: new, wanted: old }, &["run v1.37.0+rke2r1", "Keep v1.37.0+rke2r1"]),
        (Skew::Reverted { newest: new, wanted: old }, &["Set rke2_version to v1.37.0+rke2r1", "etcd_snapshot_restore"]),
        (Skew::SkippedMinor { running: old, wanted: new }, &["run v1.33.6+rke2r1", "a v1.34 release first"]),
        (Skew::SkippedEtcdPatch { running: old, wanted: new }, &["run v1.33.6+rke2r1", "to v1.36.2+rke2r1 or a later"]),
        (Skew::SkippedEtcd { running: old, wanted: new }, &["run v1.33.6+rke2r1", "to v1.33.10+rke2r3 first"]),
        (Skew::AgentsAhead { servers: old, agents: new }, &["run v1.33.6+rke2r1", "Upgrade the cluster first"]),
        (Skew::AgentsBehind { servers: new, agents: old }, &["servers on v1.37.0+rke2r1", "pool to v1.34 or newer"]),
        (Skew::Snapshot { snapshot: old, wanted: new }, &["Set rke2_version to v1.33.6+rke2r1"]),
    ];
    check(lacking, &cases.map(|(skew, parts)| ((Refusal::from(skew).to_string(), parts), "")));
}

#[test]
fn a_bad_value_is_quoted_beside_a_good_one() {
    let cases: [(String, &[&str]); 2] = [
        ("stable".parse::<Rke2Version>().unwrap_err(), &["\"stable\"", "\"v1.35.7+rke2r1\""]),
        ("0%".parse::<Surge>().unwrap_err(), &["\"0%\"", "1 to 1000", "1% to 100%"]),
    ];
    check(lacking, &cases.map(|case| (case, "")));
}
