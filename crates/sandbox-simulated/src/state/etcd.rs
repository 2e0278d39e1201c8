//! etcd's membership, with the checks that it makes before changing it.

use std::net::Ipv4Addr;

use anyhow::{Context, ensure};
use sandbox_azure::machine::VmId;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Etcd {
    pub members: Vec<Member>,
    /// `None` without a quorum.
    pub leader: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: u64,
    pub vm: VmId,
    pub node: String,
    pub address: Option<Ipv4Addr>,
    pub learner: bool,
    /// Whether its process runs, and is not estranged.
    pub up: bool,
    /// Its process runs, but it and the others do not accept each other's certificates.
    #[serde(default)]
    pub estranged: bool,
}

impl Etcd {
    pub fn alone(member: Member) -> Self {
        Self { leader: Some(member.id), members: vec![Member { learner: false, ..member }] }
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub fn member(&self, id: u64) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn member_on(&self, vm: &VmId) -> Option<&Member> {
        self.members.iter().find(|member| member.vm == *vm)
    }

    pub fn has_quorum(&self) -> bool {
        self.live_voters() > self.voters().count() / 2
    }

    pub fn set_up(&mut self, vm: &VmId, up: bool) {
        for member in self.members.iter_mut().filter(|member| member.vm == *vm) {
            (member.up, member.estranged) = (up, false);
        }
    }

    pub fn add_learner(&mut self, member: Member) -> anyhow::Result<()> {
        ensure!(self.voters().all(|voter| voter.up), "etcdserver: unhealthy cluster");
        ensure!(self.members.iter().all(|other| !other.learner), "etcdserver: too many learner members in cluster");
        self.members.push(member);
        Ok(())
    }

    pub fn remove(&mut self, id: u64) -> anyhow::Result<()> {
        ensure!(self.has_quorum(), "etcdserver: request timed out");
        let member = self.member(id).context("etcdserver: member not found")?;
        if !member.learner {
            let left = self.voters().count() - 1;
            ensure!(left > 0, "etcdserver: re-configuration failed due to not enough started members");
            ensure!(!member.up || self.live_voters() - 1 > left / 2, "etcdserver: unhealthy cluster");
        }
        self.members.retain(|member| member.id != id);
        Ok(())
    }

    pub fn move_leader(&mut self, to: u64) -> anyhow::Result<()> {
        let member = self.member(to).filter(|member| !member.learner).context("etcdserver: bad leader transferee")?;
        ensure!(member.up, "etcdserver: request timed out, leader transfer took too long");
        self.leader = Some(to);
        Ok(())
    }

    fn live_voters(&self) -> usize {
        self.voters().filter(|member| member.up).count()
    }

    pub fn elect(&mut self, rng: &mut fastrand::Rng) {
        let live: Vec<_> = self.voters().filter(|member| member.up && self.has_quorum()).map(|it| it.id).collect();
        self.leader = self.leader.filter(|leader| live.contains(leader)).or_else(|| rng.choice(live));
    }
}
