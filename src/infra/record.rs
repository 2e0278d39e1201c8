//! A cluster's record: whether it may be founded, or which cluster it is. It lives in tags on the internal load
//! balancer, which exists before any server and is written only with If-Match.

use serde_json::Value;

use super::tags;
use crate::error::{Error, Result};

const PHASE: &str = "rke2-azure-phase";
const CHOSEN: &str = "rke2-azure-chosen";
const INCARNATION: &str = "rke2-azure-incarnation";
const UID: &str = "rke2-azure-uid";
const RESTORED: &str = "rke2-azure-restored";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub phase: Phase,
    /// The last `etcd_snapshot_restore.generation` that was carried out.
    pub restored: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Missing,
    /// The only phase that allows founding.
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
    /// A record that has lost some of its tags is a missing one.
    pub fn read(balancer: &Value) -> Result<Self> {
        let tag = |key| tags::get(balancer, key);
        let chosen = tag(CHOSEN)
            .and_then(|chosen| chosen.split_once(':'))
            .map(|(vm_id, nonce)| Disk { vm_id: vm_id.to_owned(), nonce: nonce.to_owned() });
        let phase = match (tag(PHASE), tag(INCARNATION).zip(tag(UID))) {
            (Some("forming"), _) => Phase::Forming { founder: chosen },
            (Some("restoring"), _) => chosen.map_or(Phase::Missing, |restorer| Phase::Restoring { restorer }),
            (Some(phase @ ("formed" | "rejoining")), Some((incarnation, uid))) => {
                Phase::Formed { incarnation: incarnation.to_owned(), uid: uid.to_owned(), rejoining: phase != "formed" }
            }
            (None | Some("formed" | "rejoining"), _) => Phase::Missing,
            (Some(_), _) => return Err(Error::Format(format!("The tag {PHASE} of {}", balancer["id"]))),
        };
        Ok(Self { phase, restored: tag(RESTORED).and_then(|generation| generation.parse().ok()) })
    }

    pub fn write(&self, balancer: &mut Value) {
        let (phase, chosen, formed) = match &self.phase {
            Phase::Missing => (None, None, None),
            Phase::Forming { founder } => (Some("forming"), founder.as_ref(), None),
            Phase::Restoring { restorer } => (Some("restoring"), Some(restorer), None),
            Phase::Formed { incarnation, uid, rejoining } => (
                Some(if *rejoining { "rejoining" } else { "formed" }),
                None,
                Some((incarnation.as_str(), uid.as_str())),
            ),
        };
        let (incarnation, uid) = formed.unzip();
        tags::set(balancer, PHASE, phase);
        tags::set(balancer, CHOSEN, chosen.map(|disk| format!("{}:{}", disk.vm_id, disk.nonce)).as_deref());
        tags::set(balancer, INCARNATION, incarnation);
        tags::set(balancer, UID, uid);
        tags::set(balancer, RESTORED, self.restored.map(|generation| generation.to_string()).as_deref());
    }

    pub fn uid(&self) -> Option<&str> {
        match &self.phase {
            Phase::Formed { uid, .. } => Some(uid),
            _ => None,
        }
    }
}
