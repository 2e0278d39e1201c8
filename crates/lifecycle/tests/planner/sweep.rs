//! The server planner on every mix of members. The model judges each step and each end.

use std::collections::HashSet;

use lifecycle::{Action, Decision};

use crate::model::cluster::Cluster;
use crate::model::fleet::*;
use crate::model::{Case, World};

/// Every multiset of up to `most` of `kinds`, the empty one included.
pub fn multisets(kinds: &[Machine], most: usize) -> Vec<Vec<Machine>> {
    let Some((kind, rest)) = kinds.split_first() else { return vec![Vec::new()] };
    let with = |n| multisets(rest, most - n).into_iter().map(move |others| [vec![*kind; n], others].concat());
    (0..=most).flat_map(with).collect()
}

/// Each mix of up to `most` members that etcd allows, with the leader on each kind of running voter in turn.
fn clusters(kinds: &[Machine], most: usize, count: usize, zones: usize) -> Vec<Cluster> {
    let mut clusters = Vec::new();
    for mut mix in multisets(kinds, most) {
        if mix.iter().filter(|machine| machine.phase < Phase::Registered).count() > 1 {
            continue;
        }
        // Whatever is wrong with a server, a roll makes it outdated too.
        let rolling = mix.iter().any(|machine| !machine.current);
        mix.iter_mut().filter(|machine| !machine.ready()).for_each(|machine| machine.current = !rolling);
        let mut leaders: Vec<_> = (0..mix.len()).filter(|id| mix[*id].alive() && mix[*id].node.is_some()).collect();
        leaders.dedup_by_key(|id| (mix[*id].flaw, mix[*id].current));
        if leaders.is_empty() {
            leaders.push(0);
        }
        let cluster = Cluster { stale_reads: zones > 0, ..Cluster::new(&mix, count, zones) };
        clusters.extend(leaders.into_iter().map(|leader| Cluster { leader, ..cluster.clone() }));
    }
    clusters
}

/// Follows applies to their ends, but each situation only once. Situations that differ only in names count as one.
#[derive(Default)]
struct Explorer {
    ends_well: HashSet<Vec<u32>>,
}

impl Explorer {
    fn situation(cluster: &Cluster) -> Vec<u32> {
        let run = &cluster.fleet.run;
        let mut key = Vec::with_capacity(12);
        for m in &cluster.fleet.machines {
            let node = match m.node {
                Some(node) => 1 + node.cordoned as u32 + node.drained as u32,
                None => 0,
            };
            let failed = m.stopped && run.started.contains(&m.id);
            let mut bits = (m.zone as u32) << 8 | (m.phase as u32) << 5 | (m.flaw as u32) << 2 | node;
            for flag in &[m.exists, m.stopped, failed, m.current, m.member, m.id >= run.first_id, m.id == cluster.leader] {
                bits = bits << 1 | *flag as u32;
            }
            key.push(bits);
        }
        key.sort_unstable();
        key.push((run.waited as u32) << 8 | (run.added as u32) << 1 | run.snapshot as u32);
        key
    }

    /// Runs to an end. `after` sees the world after each new step, with whether that step changed it for good.
    fn follow(&mut self, mut cluster: Cluster, mut after: impl FnMut(&mut Cluster, bool)) {
        let _case = Case(cluster.clone());
        let limit = cluster.fleet.size().max(cluster.count) + 1;
        let mut path = Vec::new();
        loop {
            let situation = Self::situation(&cluster);
            if self.ends_well.contains(&situation) {
                break;
            }
            assert!(path.len() < 300, "the planner never ends");
            path.push(situation);
            let decision = cluster.decide();
            let lasting = !matches!(decision, Decision::Wait(_) | Decision::Act(Action::Snapshot | Action::Start(_)));
            if cluster.carry_out(decision).is_some() {
                break;
            }
            assert!(cluster.fleet.size() <= limit, "more than one spare server");
            after(&mut cluster, lasting);
        }
        self.ends_well.extend(path);
    }
}

const KINDS: [Machine; 7] = [HEALTHY, OUTDATED, DEAD, UNREADABLE, STOPPED, MISSING, LEARNER];

fn every_mix(zones: usize, after: impl Fn(&mut Cluster, bool)) {
    for count in [1, 3, 5, 7] {
        let mut explorer = Explorer::default();
        for cluster in clusters(&KINDS, 7, count, zones) {
            explorer.follow(Cluster { brisk: true, ..cluster }, &after);
        }
    }
}

/// Kills the apply after each step that leaves something for the next one to build on.
fn kill(cluster: &mut Cluster, lasting: bool) {
    if lasting {
        cluster.resume();
    }
}

#[test]
fn every_mix_of_up_to_seven_members_ends_well() {
    every_mix(0, |_, _| {});
}

#[test]
fn every_mix_ends_well_in_three_zones() {
    every_mix(3, |_, _| {});
}

#[test]
fn every_mix_ends_well_when_killed_after_every_step() {
    every_mix(0, kill);
}

#[test]
fn every_mix_ends_well_in_three_zones_when_killed_after_every_step() {
    every_mix(3, kill);
}

/// Here each phase of each boot is a step, and a server can be broken in more ways.
#[test]
fn small_clusters_can_be_resumed_or_reverted_at_any_moment() {
    let rare = [UNSTARTABLE, Machine { flaw: Flaw::Dead, ..LEARNER }, Machine { flaw: Flaw::NeverReady, ..HEALTHY }];
    for (count, zones) in [(1, 0), (3, 3)] {
        let mut explorer = Explorer::default();
        let mut moments = Vec::new();
        for cluster in clusters(&[&KINDS[..], &rare].concat(), 3, count, zones) {
            explorer.follow(cluster, |cluster, _| moments.push(cluster.clone()));
        }
        for mut cluster in moments {
            cluster.resume();
            explorer.follow(cluster.clone(), |_, _| {});
            cluster.fleet.revert();
            explorer.follow(cluster, |_, _| {});
        }
    }
}

#[test]
fn a_roll_of_any_size_can_be_reverted_at_any_step() {
    for count in [1, 3, 5, 7] {
        for zones in [0, 2, 3] {
            let mut explorer = Explorer::default();
            let start = Cluster { brisk: true, ..Cluster::new(&vec![OUTDATED; count], count, zones) };
            for mut cluster in start.interruptions() {
                cluster.fleet.revert();
                cluster.resume();
                explorer.follow(cluster, |_, _| {});
            }
        }
    }
}
