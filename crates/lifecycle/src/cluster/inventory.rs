//! What Azure holds of a cluster's identity. It lies on two resources, so that either can rebuild the other.

use crate::inventory::{Presence, ScaleSet, is_taken_over};
use crate::record::{Phase, Record};
use crate::rotation::{Counts, Rotations};
use crate::version::Rke2Version;

#[derive(Clone, Debug)]
pub struct Inventory {
    /// The internal load balancer, which is made first and deleted last.
    pub balancer: Presence<Balancer>,
    pub servers: Presence<ScaleSet>,
    /// From the servers' user data.
    pub facts: Option<Facts>,
}

#[derive(Clone, Debug, Default)]
pub struct Balancer {
    /// It bears the mark of ownership. One whose tags were wiped has lost its record with them.
    pub marked: bool,
    /// The create that it belongs to.
    pub owner: Option<String>,
    pub record: Record,
    /// What an update last recorded of `deletion_protection`.
    pub protected: Option<bool>,
    /// The statestores on which the servers may hold roles for a restore or a replica, by their ids in lower case.
    pub lenders: Vec<String>,
}

/// What the servers' model was last written with.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub incarnation: String,
    /// The load balancer's, by which nodes know the servers.
    pub address: String,
    pub protected: bool,
    /// The Kubernetes objects that the last apply has left, since its plan did not announce their deletion.
    pub leftovers: Vec<String>,
}

static NO_RECORD: Record =
    Record { phase: Phase::Missing, restored: None, restored_from: None, highest: None, rotations: Rotations::NONE };

impl Inventory {
    pub fn record(&self) -> &Record {
        self.balancer.ours().map_or(&NO_RECORD, |balancer| &balancer.record)
    }

    pub fn exists(&self) -> bool {
        !(self.balancer.is_absent() && self.servers.is_absent())
    }

    pub fn has_lost_servers(&self) -> bool {
        self.servers.is_absent() && self.is_finished()
    }

    /// What all servers ran when an apply last ended well.
    pub fn version(&self) -> Option<Rke2Version> {
        self.servers.ours()?.version
    }

    /// Whose secrets the running cluster has. During a restore the model already names those that it is going to have.
    pub fn incarnation(&self) -> Option<&str> {
        match &self.record().phase {
            Phase::Formed { incarnation, .. } => Some(incarnation),
            _ => self.facts.as_ref().map(|facts| facts.incarnation.as_str()),
        }
    }

    /// Azure's word on `deletion_protection`, if it has one. It never holds what did not finish. The load balancer's
    /// comes first, since it can be written when the model cannot.
    pub fn protected(&self) -> Option<bool> {
        let of_model = self.facts.as_ref().filter(|_| self.is_finished()).map(|facts| facts.protected);
        self.balancer.ours().and_then(|balancer| balancer.protected).or(of_model)
    }

    /// Whether the record shows that the restore of this `generation` was not carried out. A wiped one shows nothing.
    pub fn lacks_restore(&self, generation: u64) -> bool {
        self.balancer.ours().is_some_and(|balancer| balancer.marked && Some(generation) > balancer.record.restored)
    }

    /// The `wanted` numbers of `rotation`, as far as they have been acted on. A wiped record shows nothing.
    pub fn begun_of(&self, wanted: Counts) -> Counts {
        let marked = self.balancer.ours().filter(|balancer| balancer.marked);
        marked.map_or(wanted, |balancer| wanted.min(balancer.record.rotations.used))
    }

    /// Whether a create has ended well, so that the cluster may hold somebody's data.
    pub(super) fn is_finished(&self) -> bool {
        match self.servers.ours() {
            Some(servers) => servers.finished,
            None => matches!(self.record().phase, Phase::Formed { .. } | Phase::Restoring { .. }),
        }
    }

    pub(super) fn is_taken_from(&self, owner: Option<&str>) -> bool {
        self.balancer.ours().is_some_and(|balancer| is_taken_over(balancer.owner.as_deref(), owner))
    }
}
