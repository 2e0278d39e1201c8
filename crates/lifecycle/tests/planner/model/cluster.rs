//! The servers of a formed cluster, and etcd's rules for changing its members.

use lifecycle::servers::{self, Desired, Observed};
use lifecycle::{Action, Announced, Decision, GRACE, Member, Refusal};

use super::fleet::Fleet;
use super::machine::{Flaw, Machine, Phase};
use super::{End, Run, World};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub fleet: Fleet,
    pub count: usize,
    pub leader: usize,
    /// A server still lists the members when there is no quorum.
    pub stale_reads: bool,
    /// A wait lasts until every boot has gone as far as it can, instead of for one phase.
    pub brisk: bool,
    /// Boots take longer than a broken server is waited for.
    pub slow: bool,
}

fn voter(machine: &Machine) -> bool {
    machine.member && machine.phase >= Phase::Registered
}

fn votes(machine: &Machine) -> bool {
    voter(machine) && machine.alive()
}

impl Cluster {
    pub fn new(machines: &[Machine], count: usize, zones: usize) -> Self {
        Self { fleet: Fleet::new(machines, zones), count, leader: 0, stale_reads: false, brisk: false, slow: false }
    }

    pub fn desired(&self) -> Desired {
        Desired {
            count: self.count,
            zones: (0..self.fleet.zones).map(|zone| zone.to_string()).collect(),
            announced: self.fleet.announced,
        }
    }

    pub fn quorum(&self) -> bool {
        2 * self.fleet.count(votes) > self.fleet.count(voter)
    }

    fn reachable(&self) -> bool {
        self.fleet.count(|machine| votes(machine) && machine.answers()) > 0
    }

    /// etcd takes one learner at a time, and none beside a dead voter.
    fn admits(&self) -> bool {
        self.quorum() && self.fleet.count(|machine| machine.member && !votes(machine)) == 0
    }

    pub fn observe(&self) -> Observed {
        let Self { fleet, .. } = self;
        let member = |machine: &Machine| Member {
            id: machine.name(),
            node: if machine.phase == Phase::Admitted { String::new() } else { machine.name() },
            learner: !voter(machine),
            healthy: machine.alive() && machine.phase != Phase::Admitted,
            leader: machine.id == self.leader,
        };
        let cluster = (self.reachable() && (self.stale_reads || self.quorum())).then(|| servers::Cluster {
            members: fleet.machines.iter().filter(|machine| machine.member).map(member).collect(),
            strays: fleet.strays(),
            addons_current: true,
            workloads_current: true,
            workloads_shape_network: false,
        });
        let Run { waited, added, snapshot, drain_blocked, .. } = fleet.run;
        let vms = fleet.vms(&fleet.run, cluster.is_some(), |machine| machine.member && machine.ready());
        Observed { vms, cluster, waited, added, snapshot_stored: snapshot, drain_blocked }
    }

    /// Panics unless the cluster can do without `machine`, which votes.
    fn assert_spare(&self, machine: &Machine) {
        let fleet = &self.fleet;
        assert!(self.admits(), "takes a voter away while another member is dead or learning");
        assert!(fleet.count(votes) > self.count, "takes a voter away before its replacement votes");
        assert!(fleet.run.snapshot, "takes a voter away without a snapshot");
        let proven = fleet.count(|other| other.id != machine.id && !fleet.rolls(other) && other.ready()) > 0;
        let useless = machine.flaw == Flaw::PostHook || !machine.ready() && fleet.count(Machine::ready) >= self.count;
        // No configuration has an even number, so one of them is what an earlier roll has added.
        let extra = fleet.count(votes).is_multiple_of(2) && fleet.count(Machine::ready) == fleet.count(votes);
        assert!(proven || useless || extra, "takes an old server away before a new one is Ready");
    }

    fn remove_member(&mut self, id: &str, survivor: &str) {
        let (machine, survivor) = (self.fleet.get(id), self.fleet.get(survivor));
        assert!(machine.member, "removes a member twice");
        assert!(survivor.id != machine.id && votes(&survivor) && survivor.answers(), "the survivor is unfit");
        assert!(!machine.advancing(), "removes a member that is on its way in");
        assert!(!(machine.exists && machine.stopped && machine.flaw == Flaw::None), "removes what it could start");
        if votes(&machine) {
            self.assert_spare(&machine);
            assert!(machine.node.is_some_and(|node| node.drained), "removes a voter before its drain");
        }
        if self.leader == machine.id {
            self.leader = survivor.id;
        }
        self.fleet.get_mut(id).member = false;
        self.fleet.forget();
    }

    fn advance(&mut self) -> bool {
        let mut moved = false;
        for index in 0..self.fleet.machines.len() {
            let machine = self.fleet.machines[index];
            let may = machine.advancing()
                && match machine.phase {
                    Phase::Creating | Phase::Installing => true,
                    Phase::Joining => self.admits(),
                    _ => self.quorum(),
                };
            if may {
                self.fleet.machines[index].member |= machine.phase == Phase::Joining;
                self.fleet.machines[index].advance();
                moved = true;
            }
        }
        moved
    }
}

impl World for Cluster {
    fn decide(&self) -> Decision {
        servers::plan(&self.desired(), &self.observe())
    }

    fn act(&mut self, action: Action) {
        if matches!(action, Action::Start(_)) {
            return self.fleet.act(action);
        }
        assert!(self.quorum() && self.reachable(), "acts without a quorum that it can see: {action}");
        match &action {
            Action::Snapshot => return self.fleet.run.snapshot = true,
            Action::RemoveMember { id, survivor, .. } => self.remove_member(id, survivor),
            Action::Add(count) => {
                assert!(self.admits(), "adds a server that etcd would turn away");
                let rolling = self.fleet.count(|machine| self.fleet.rolls(machine)) > 0;
                assert!(!rolling || *count == 1 && self.fleet.run.snapshot, "rolls in bulk or without a snapshot");
                assert!(*count == 1 || self.fleet.size() + count == self.count, "adds the wrong number");
            }
            Action::Drain { nodes, force } => {
                assert!(nodes.len() == 1 && !force, "drains servers in bulk or by force");
                let machine = self.fleet.get(&nodes[0]);
                if machine.member {
                    self.assert_spare(&machine);
                }
            }
            Action::Delete(names) | Action::DeleteNodes(names) => {
                assert!(names.iter().all(|name| !self.fleet.get(name).member), "still a member: {action}");
            }
            _ => {}
        }
        if !matches!(action, Action::RemoveMember { .. }) {
            self.fleet.act(action);
        }
        assert!(self.quorum(), "quorum is lost");
    }

    fn tick(&mut self) -> bool {
        let ready = self.fleet.count(Machine::ready);
        let moved = self.advance();
        while moved && self.brisk && self.advance() {}
        if self.fleet.count(Machine::ready) > ready {
            self.fleet.run.waited = 0;
        } else if moved && self.slow {
            self.fleet.run.waited = self.fleet.run.waited.max(GRACE);
        }
        moved
    }

    fn judge(&self, end: &End) {
        let fleet = &self.fleet;
        if matches!(end, Ok(()) | Err(Refusal::UnannouncedRepair(_))) && fleet.announced != Announced::ALL {
            return assert!(fleet.run.added == 0 || fleet.size() <= self.count, "leaves a server too many");
        }
        let Err(refusal) = end else {
            fleet.assert_settled();
            assert_eq!((fleet.size(), fleet.count(votes)), (self.count, self.count));
            return assert!(fleet.even(), "Done with uneven zones");
        };
        let startable = |machine: &Machine| machine.exists && machine.stopped && machine.flaw == Flaw::None;
        assert_eq!(fleet.count(startable), 0, "refuses before it has started every server");
        match refusal {
            Refusal::NoServers => assert_eq!(fleet.size(), 0),
            Refusal::Unreadable => assert!(fleet.size() > 0 && !(self.quorum() && self.reachable())),
            Refusal::NoQuorum { healthy, voters } => {
                assert!(!self.quorum());
                assert_eq!((*healthy, *voters), (fleet.count(votes), fleet.count(voter)));
            }
            Refusal::NodeFailed(name) => fleet.assert_failed(name),
            Refusal::ServerDrainBlocked(name) => assert!(fleet.get(name).pinned && fleet.run.drain_blocked),
            Refusal::UnevenZones => assert!(fleet.full_zone.is_some() && !fleet.even() && fleet.size() == self.count),
            other => panic!("does not fit: {other}"),
        }
    }

    fn run(&mut self) -> &mut Run {
        &mut self.fleet.run
    }

    fn resume(&mut self) {
        self.fleet.resume();
    }
}
