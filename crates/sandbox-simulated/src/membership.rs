//! What follows from a change among etcd's members.

use crate::state::agenda::Program;
use crate::state::cluster::ClusterId;
use crate::state::world::World;

impl World {
    /// Draws the consequences of a member's coming, going, starting or stopping.
    pub fn servers_changed(&mut self, id: ClusterId) {
        if self.clusters.contains_key(&id) {
            self.regroup(id);
        }
        let Some(cluster) = self.clusters.get_mut(&id) else { return };
        cluster.etcd.elect(&mut self.rng);
        // RKE2 looks at a learner every 15 seconds, and gives up on one that has stalled for 5 minutes.
        if let Some(learner) = cluster.etcd.members.iter().find(|member| member.learner) {
            self.agenda.after(if learner.up { 15 } else { 300 }, Program::Learner(id));
        }
        self.agenda.after(10, Program::Addons(id));
        self.take_stock(id);
        self.rehome_agents();
        self.agenda.wake();
    }

    pub fn judge_learner(&mut self, id: ClusterId) {
        let Some(etcd) = self.clusters.get_mut(&id).map(|it| &mut it.etcd).filter(|etcd| etcd.has_quorum()) else {
            return;
        };
        etcd.members.retain(|member| member.up || !member.learner);
        etcd.members.iter_mut().for_each(|member| member.learner = false);
        self.servers_changed(id);
    }
}
