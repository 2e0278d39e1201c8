use lifecycle::Refusal;

use crate::model::cluster::Cluster;
use crate::model::machine::{HEALTHY, Machine, OUTDATED, mixes};
use crate::model::{Case, World};
use crate::table::check;
use crate::{agents, servers};

#[test]
fn servers_are_done_only_when_evenly_spread() {
    let cases = [
        ("zones=3: a zone=1; b zone=2; c zone=3", "Done"),
        ("zones=2: a zone=1; b zone=1; c zone=2", "Done"),
        ("zones=1: a zone=1; b zone=1; c zone=1", "Done"),
        ("zones=3 count=1: a zone=2", "Done"),
        ("zones=3 unsaved: a zone=1; b zone=1; c zone=2", "Snapshot"),
        ("zones=3 added=5: a zone=1; b zone=1; c zone=2", "Add(1)"),
        ("zones=3 added=6: a zone=1; b zone=1; c zone=2", "Refuse(UnevenZones)"),
        ("zones=3: a zone=1; b zone=2 leader; c zone=2; d zone=3", "Drain { nodes: [c], force: false }"),
        ("zones=3: a zone=1 old; b zone=2; c zone=2; d zone=3", "Drain { nodes: [a], force: false }"),
    ];
    check(servers::plan, &cases);
}

#[test]
fn agents_leave_the_fullest_zone_at_each_choice() {
    let cases = [
        ("count=3: a zone=1; b zone=2; c zone=2; d zone=3", "Drain { nodes: [b], force: false }"),
        ("count=2: a zone=1; b zone=1; c zone=2; d zone=2", "Drain { nodes: [a, c], force: false }"),
        ("count=2: a zone=1; b zone=2; c zone=2; d zone=2", "Drain { nodes: [b, c], force: false }"),
    ];
    check(agents::plan, &cases);
}

#[test]
fn every_placement_ends_evenly_spread() {
    for kind in [HEALTHY, OUTDATED] {
        let placements = mixes(&[0, 1, 2].map(|zone| Machine { zone, ..kind }), 7);
        for placement in placements.into_iter().filter(|placement| placement.len() % 2 == 1) {
            let mut cluster = Cluster { brisk: true, ..Cluster::new(&placement, placement.len(), 3) };
            cluster.fleet.machines.iter_mut().zip(&placement).for_each(|(machine, placed)| machine.zone = placed.zone);
            let _case = Case(cluster.clone());
            assert_eq!(cluster.apply(), Ok(()));
        }
    }
}

#[test]
fn a_zone_without_room_ends_in_a_refusal_until_it_has_some() {
    let mut cluster = Cluster::new(&[OUTDATED; 3], 3, 3);
    cluster.fleet.full_zone = Some(2);
    assert_eq!(cluster.apply(), Err(Refusal::UnevenZones));
    cluster.fleet.full_zone = None;
    assert_eq!(cluster.apply(), Ok(()));
}
