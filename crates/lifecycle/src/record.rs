//! A cluster's record: whether it may be bootstrapped, or which cluster it is.
//!
//! It is the one fact that outlives both the servers and Terraform's state, and it changes only by compare-and-swap.

use crate::rotation::Rotations;
use crate::version::Rke2Version;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub phase: Phase,
    /// The last `etcd_snapshot_restore.generation` that was carried out.
    pub restored: Option<u64>,
    /// The snapshot that it restored. Version 0.1.0 did not record that.
    pub restored_from: Option<String>,
    /// The newest release that a Ready voter has run since then, if an upgrade has got that far.
    pub highest: Option<Rke2Version>,
    pub rotations: Rotations,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Missing,
    /// The only phase that allows a bootstrap.
    Forming {
        founder: Option<Disk>,
    },
    Restoring {
        restorer: Disk,
    },
    /// `rejoining` says that the agents have yet to be brought back after a restore.
    Formed {
        incarnation: String,
        uid: String,
        rejoining: bool,
    },
}

/// One OS disk of one VM. A reimage keeps the VM id and changes the nonce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub vm_id: String,
    pub nonce: String,
}

impl Record {
    /// The same record in another phase.
    pub fn with_phase(&self, phase: Phase) -> Self {
        Self { phase, ..self.clone() }
    }

    pub fn with_rotations(&self, rotations: Rotations) -> Self {
        Self { rotations, ..self.clone() }
    }

    /// The record once the cluster of this `uid` answers. `restored` is the generation and the snapshot of the restore
    /// that this ends. A generation that was used stays so.
    pub fn formed(&self, incarnation: &str, uid: &str, restored: Option<(u64, &str)>) -> Self {
        let phase = Phase::Formed { incarnation: incarnation.into(), uid: uid.into(), rejoining: restored.is_some() };
        let Some((generation, snapshot)) = restored else { return self.with_phase(phase) };
        Self {
            phase,
            restored: self.restored.max(Some(generation)),
            restored_from: Some(snapshot.into()),
            highest: None,
            ..self.clone()
        }
    }

    /// Whether a restore has replaced etcd's data, and has yet to bring the agents back.
    pub fn is_rejoining(&self) -> bool {
        matches!(self.phase, Phase::Formed { rejoining: true, .. })
    }

    /// The disk on which a bootstrap or a restore runs.
    pub fn chosen(&self) -> Option<&Disk> {
        match &self.phase {
            Phase::Forming { founder } => founder.as_ref(),
            Phase::Restoring { restorer } => Some(restorer),
            Phase::Missing | Phase::Formed { .. } => None,
        }
    }

    /// The UID of the cluster's `kube-system` namespace, which tells it from any other.
    pub fn uid(&self) -> Option<&str> {
        match &self.phase {
            Phase::Formed { uid, .. } => Some(uid),
            _ => None,
        }
    }
}
