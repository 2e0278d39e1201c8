//! Numbers are written `TOKENS.KEYS.CAS`, secrets `INCARNATION.TOKENS.CAS`, and kinds as the letters `t`, `k` and `c`.

use lifecycle::rotation::agents::{self, Outcome};
use lifecycle::rotation::servers::{self, Observed, RunState, Step};
use lifecycle::rotation::{Counts, Generation, Kinds, Rotation, Rotations, Secrets, Stage};
use lifecycle::servers::Cluster;
use lifecycle::{Action, Decision, PlanStep};

use crate::table::{Situation, Words, check, plain, terse};

pub fn counts(words: &mut Words, key: &str) -> Counts {
    let numbers = words.get(key).unwrap_or("0.0.0".to_owned());
    let [tokens, encryption_keys, authorities] =
        [0, 1, 2].map(|at| numbers.split('.').nth(at).unwrap().parse().unwrap());
    Counts { tokens, encryption_keys, authorities }
}

pub fn secrets(words: &mut Words, key: &str) -> Option<Secrets> {
    let text: String = words.get(key)?;
    let [incarnation, tokens, authorities] = Vec::from_iter(text.split('.')).try_into().unwrap();
    let generation = Generation { tokens: tokens.parse().unwrap(), authorities: authorities.parse().unwrap() };
    Some(Secrets { incarnation: incarnation.into(), generation })
}

/// The record has `used=NUMBERS`, and `rotating=KINDS` at a `stage`, by default the first.
pub fn rotations(words: &mut Words) -> Rotations {
    let under_way = words.get("rotating").map(|kinds: String| {
        let stage = words.get("stage").unwrap_or(if kinds == "k" { "AddKey" } else { "Hold" }.to_owned());
        let [tokens, encryption_keys, authorities] = ['t', 'k', 'c'].map(|letter| kinds.contains(letter));
        Rotation {
            id: "earlier".into(),
            kinds: Kinds { tokens, encryption_keys, authorities },
            stage: Stage::ALL.into_iter().find(|it| plain(it) == stage).unwrap(),
            to: secrets(words, "to").or(secrets(&mut Words::parse("to=a.2.2"), "to")).unwrap(),
            earlier_authorities: 1,
            fenced: words.has("fenced"),
        }
    });
    Rotations { used: counts(words, "used"), under_way, agents_behind: words.has("behind") }
}

pub fn show(Rotations { used, under_way, agents_behind }: &Rotations) -> String {
    let rotation = under_way.as_ref().map(|it| {
        let (Rotation { id, kinds, stage, to, .. }, Generation { tokens, authorities }) = (it, it.to.generation);
        let fenced = if it.fenced { ", fenced" } else { "" };
        format!(" {id}: {kinds} at {stage:?} to {}.{tokens}.{authorities}{fenced}", to.incarnation)
    });
    let (rotation, behind) = (rotation.unwrap_or_default(), if *agents_behind { " behind" } else { "" });
    format!("{}.{}.{}{rotation}{behind}", used.tokens, used.encryption_keys, used.authorities)
}

#[test]
fn only_a_number_beyond_the_used_one_rotates() {
    let begin = |text| {
        let mut words = Words::parse(text);
        let (record, own) = (rotations(&mut words), secrets(&mut Words::parse("own=a.3.2"), "own").unwrap());
        show(&record.begin("id", counts(&mut words, "wanted"), record.used, &own))
    };
    let cases = [
        ("used=1.2.3 wanted=1.2.3", "1.2.3"),
        ("used=1.2.3 wanted=0.0.0", "1.2.3"),
        ("used=1.2.3 wanted=5.0.0", "5.2.3 id: tokens at Hold to a.4.2"),
        ("wanted=0.1.0 behind", "0.1.0 id: encryption keys at AddKey to a.3.2 behind"),
        ("wanted=0.0.1", "0.0.1 id: tokens and CAs at Hold to a.4.4"),
        ("wanted=1.1.1", "1.1.1 id: tokens, CAs and encryption keys at Hold to a.4.4"),
        ("wanted=1.0.0 rotating=k stage=DropKeys", "1.0.0 id: tokens and encryption keys at Hold to a.4.2"),
    ];
    check(begin, &cases);
}

#[test]
fn an_edit_below_the_used_number_is_named() {
    let ignored = |text| {
        let mut words = Words::parse(text);
        plain(counts(&mut words, "wanted").ignored(counts(&mut words, "before"), counts(&mut words, "used")))
    };
    let cases = [
        ("wanted=0.0.0 before=1.2.3 used=1.2.3", "[(tokens, 1), (encryption_keys, 2), (authorities, 3)]"),
        ("wanted=1.2.4 before=0.0.0 used=2.2.3", "[(tokens, 2)]"),
        ("wanted=1.1.1 before=1.1.1 used=2.2.2", "[]"),
    ];
    check(ignored, &cases);
}

#[test]
fn a_restore_leads_back_to_the_clusters_own_secrets() {
    let after = |text| {
        let mut words = Words::parse(text);
        let (record, own) = (rotations(&mut words), secrets(&mut Words::parse("own=a.2.1"), "own").unwrap());
        let (taken, external) = (secrets(&mut words, "taken").unwrap(), words.has("external"));
        let after = record.after_restore("r", record.used, &own, &taken, external);
        assert_eq!(after.after_restore("r", record.used, &own, &taken, external), after);
        show(&after)
    };
    let all = "0.0.0 r: tokens, CAs and encryption keys at Hold to a.2.1, fenced";
    let cases = [
        ("taken=a.2.1", "0.0.0"),
        ("taken=a.2.1 behind", "0.0.0 behind"),
        ("taken=a.2.1 used=0.1.0", "0.1.0 r: encryption keys at AddKey to a.2.1"),
        ("taken=a.1.1", "0.0.0 r: tokens and encryption keys at Hold to a.2.1, fenced"),
        ("taken=a.0.0", all),
        ("taken=b.2.1", all),
        ("taken=a.2.1 external", all),
        ("taken=a.2.1 rotating=tc stage=Pods", "0.0.0 r: tokens and CAs at Hold to a.2.1, fenced"),
        ("taken=a.2.1 rotating=t to=b.1.0", "0.0.0"),
    ];
    check(after, &cases);
}

#[test]
fn the_old_ca_signs_until_the_servers_restart() {
    let in_force = |text| plain(rotations(&mut Words::parse(text)).under_way.unwrap().authorities_in_force());
    check(in_force, &[("rotating=tc stage=Commit", "1"), ("rotating=tc stage=Servers", "2")]);
}

/// The steps of a run in which nothing changes but the record, up to the first decision that is another.
fn run(text: &str) -> String {
    let Situation { mut facts, vms, members, strays } = Situation::parse(text);
    let (mut record, desired) = (rotations(&mut facts), crate::servers::desired(&mut facts));
    let cluster = Cluster { members, strays, addons_current: true, workloads_current: true, ..Default::default() };
    let (cluster, rejoining) = ((!facts.has("blind")).then_some(cluster), facts.has("rejoining"));
    let (mut state, waited, mut steps) = (RunState::default(), facts.get("waited").unwrap_or(0), Vec::new());
    let (unreached, drain_blocked) = (facts.get("unreached"), facts.has("blocked"));
    state.is_put_off = facts.has("put-off");
    let failing: Option<String> = facts.get("failing");
    while steps.len() < 40 {
        let seen = Observed { record: &record, vms: vms.clone(), cluster: cluster.clone(), drain_blocked, rejoining };
        state.finish(None, &seen);
        let step = match servers::plan(&desired, &seen, &state, waited) {
            Decision::Act(mut step) if step[0].action().is_none() => step.remove(0),
            last => return [steps, vec![terse(&last)]].concat().join(" "),
        };
        if step == Step::RenewAgents {
            state.agents_behind = unreached;
        }
        if let Step::Tell(order, told) = &step
            && let Some(name) = failing.as_ref().filter(|name| told.contains(name))
        {
            if !servers::may_fail(&seen, *order, name) {
                return [steps, vec![format!("{order:?} fails")]].concat().join(" ");
            }
            state.failed.push(name.clone());
        }
        state.finish(Some(&step), &seen);
        steps.push(match step {
            Step::Tell(order, servers) => format!("{order:?}@{}", servers.concat()),
            Step::WriteRecord(next) => {
                record = next;
                format!(
                    "|{}{}",
                    if record.is_fenced() { "fenced" } else { "" },
                    if record.agents_behind { "behind" } else { "" }
                )
            }
            other => plain(other),
        });
    }
    panic!("it goes on: {steps:?}")
}

#[test]
fn each_kind_has_its_stages() {
    let cases = [
        (": a", "Done"),
        (
            "rotating=t: a; b; c",
            "Hold@abc RevokeBootstrapTokens@a | StoreAgentToken Commit@a | Adopt@a Adopt@b Adopt@c | RenewAgents | \
             Release@abc | Done",
        ),
        (
            "rotating=tc: a; b; c",
            "Hold@abc PublishKeys RevokeBootstrapTokens@a | StoreAgentToken Commit@a | \
             Adopt@abc | RenewAgents | RestartPods@a RestartPods@b RestartPods@c | ResignTokens@a PublishKeys \
             Release@abc AwaitAgents | Done",
        ),
        ("rotating=tc blind: a; b hung", "Hold@a Wait(Cluster)"),
        ("rotating=tc failing=a: a sick", "Hold@a Wait(Cluster)"),
        ("rotating=k: a; b", "AddKey@a LoadKeys@ab | UseKey@a LoadKeys@ab | DropKeys@a LoadKeys@ab | Done"),
        (
            "rotating=tkc stage=Release fenced rejoining: a",
            "ResignTokens@a PublishKeys Release@a |fenced AddKey@a LoadKeys@a |fenced UseKey@a LoadKeys@a |fenced \
             DropKeys@a LoadKeys@a | Done",
        ),
        ("rotating=t stage=Agents unreached=true: a", "RenewAgents |behind Release@a |behind Done"),
        ("rotating=t stage=Agents unreached=false behind: a", "RenewAgents | Release@a | Done"),
        ("rotating=k stage=DropKeys put-off fenced: a", "| Done"),
        ("rotating=k stage=DropKeys put-off: a", "Done"),
    ];
    check(run, &cases);
}

#[test]
fn no_server_is_left_out_and_none_is_added() {
    let remove_c = "[Nodes(RemoveMember { id: C, node: c, survivor: b })]";
    let cases = [
        ("rotating=t:", "Refuse(NoServers)"),
        ("rotating=t: a; b changing", "Wait(Azure(b))"),
        ("rotating=t: a; b stopped", "[Nodes(Start([b]))]"),
        ("rotating=t: a booting", "Wait(Booted(a))"),
        ("rotating=t waited=1500 blind: a booting; b hung", "Hold@a Refuse(Unreadable)"),
        ("rotating=t stage=Release: a booting", "Release@a | Done"),
        ("rotating=t stage=Servers blind: a; b hung", "Adopt@a Wait(Cluster)"),
        ("rotating=k: a unready; b; c hung", "AddKey@b LoadKeys@ab Wait(Ready([a]))"),
        ("rotating=t stage=Servers: a; b; c hung", "Adopt@a Adopt@b Refuse(RotationBlocked(c))"),
        ("rotating=t stage=Servers count=5: a; b; c hung", "Adopt@a Adopt@b Refuse(RotationBlocked(c))"),
        ("rotating=t stage=Servers: a; b; c hung old", "Adopt@a Adopt@b Refuse(RotationBlocked(c))"),
        ("rotating=t stage=Servers: a; b; c failed sick", &format!("Adopt@a Adopt@b {remove_c}")),
        (
            "rotating=t stage=Servers blocked: a; b; c hung unready outside",
            "Adopt@a Adopt@b Refuse(ServerDrainBlocked(c))",
        ),
        ("rotating=t stage=Servers: a; b sick", "Adopt@b Adopt@a | RenewAgents | Release@ab | Done"),
        ("rotating=t stage=Servers failing=b: a; b; c sick", "Adopt@c Adopt@a Adopt fails"),
        ("rotating=t stage=Servers failing=c waited=300: a; b; c sick", &format!("Adopt@c Adopt@a Adopt@b {remove_c}")),
        ("rotating=k failing=a: a sick", "AddKey fails"),
        // Stopping another member would cost the quorum.
        ("rotating=tc stage=Pods: a; b; c gone sick", remove_c),
        ("rotating=tc stage=Pods: a; b; c sick", "RestartPods@c Wait(Ready([c]))"),
        ("rotating=tc stage=Pods blind: a; b", "Wait(Cluster)"),
        ("rotating=tc stage=Pods blind rejoining: a", "RestartPods@a | ResignTokens@a PublishKeys Release@a | Done"),
    ];
    check(run, &cases);
}

#[test]
fn only_what_may_have_changed_is_looked_at_again() {
    let tell = |order| Step::Tell(order, vec!["a".into()]);
    let facts = |step: Step| format!("{} {} {step}", step.leaves_servers(), step.is_decided_again());
    let cases = [
        (tell(servers::Order::Adopt), "false true restarting RKE2 with the new credentials on a"),
        (tell(servers::Order::Commit), "true true storing the new credentials in etcd on a"),
        (Step::Nodes(Action::Add(1)), "false true adding a node"),
        (Step::RenewAgents, "false false giving the agents their new token"),
        (Step::StoreAgentToken, "true false storing the new agent token"),
    ];
    check(facts, &cases);
    let (adopt, start) = (agents::Step::Adopt(vec!["a".into()]), agents::Step::Nodes(Action::Start(Vec::new())));
    assert!(adopt.is_decided_again() && adopt.action().is_none() && start.action().is_some());
    assert_eq!(adopt.to_string(), "giving a the new token");
}

/// The first agent has been `adopted`, `installing` or `refusing` so many times. With `reborn`, that was an earlier VM.
fn renew(text: &str) -> String {
    let Situation { mut facts, vms, .. } = Situation::parse(text);
    let (mut state, mut told) = (agents::RunState::default(), vms[0].clone());
    told.created += i64::from(facts.has("reborn"));
    for (key, outcome) in
        [("adopted", Outcome::Adopted), ("installing", Outcome::Installing), ("refusing", Outcome::Failed)]
    {
        (0..facts.get(key).unwrap_or(0)).for_each(|_| state.note(&told, outcome));
    }
    match agents::plan(&vms, &state, facts.get("waited").unwrap_or(0)) {
        Decision::Done => format!("behind: {}", state.behind(&vms).concat()),
        decision => terse(&decision),
    }
}

#[test]
fn every_agent_gets_its_turn_and_none_holds_up_the_rest() {
    let cases = [
        (": a; b stopped; c changing; d unready", "[Adopt([a, d])]"),
        ("adopted=1: a; b stopped; c changing", "[Nodes(Start([b]))]"),
        ("adopted=1 waited=1499: a; c changing", "Wait(Azure(c))"),
        ("adopted=1 waited=1500: a; b failed; c changing", "behind: bc"),
        ("adopted=1: a stopped", "behind: "),
        ("adopted=1 reborn: a", "[Adopt([a])]"),
        ("installing=7: a", "[Adopt([a])]"),
        ("installing=8: a", "behind: a"),
        ("refusing=1: a", "[Adopt([a])]"),
        ("refusing=2: a", "behind: a"),
    ];
    check(renew, &cases);
    let wait = |(text, waited)| terse(&agents::await_ready(&Situation::parse(text).vms, waited));
    let cases = [
        ((": a; b unready", 299), "Wait(Ready([b]))"),
        ((": b unready", 300), "Done"),
        ((": a; b stopped", 0), "Done"),
    ];
    check(wait, &cases);
}
