//! A cluster's record as tags. They are on the internal load balancer, which exists before any server and is written
//! only with If-Match.

use lifecycle::record::{Disk, Phase, Record};

use super::rotation;
use crate::error::{Error, Result};

const PHASE: &str = "rke2-azure-phase";
const CHOSEN: &str = "rke2-azure-chosen";
const INCARNATION: &str = "rke2-azure-incarnation";
const UID: &str = "rke2-azure-uid";
const RESTORED: &str = "rke2-azure-restored";
const RESTORED_FROM: &str = "rke2-azure-restored-from";
const HIGHEST: &str = "rke2-azure-highest";
const ROTATION: &str = "rke2-azure-rotation";

/// `tag` looks one tag up, and `whose` names the resource in an error. A record that has lost some of its tags is a
/// missing one.
pub fn decode<'a>(tag: impl Fn(&str) -> Option<&'a str>, whose: &str) -> Result<Record> {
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
        (Some(_), _) => return Err(Error::Format(format!("The tag {PHASE} of {whose:?}"))),
    };
    let rotations = tag(ROTATION).map_or(Some(Default::default()), rotation::decode);
    Ok(Record {
        phase,
        restored: tag(RESTORED).and_then(|generation| generation.parse().ok()),
        restored_from: tag(RESTORED_FROM).map(str::to_owned),
        highest: tag(HIGHEST).and_then(|version| version.parse().ok()),
        rotations: rotations.ok_or_else(|| Error::Format(format!("The tag {ROTATION} of {whose:?}")))?,
    })
}

/// Each of the record's tags with its value, or with `None` if it must be removed.
pub fn encode(record: &Record) -> [(&'static str, Option<String>); 8] {
    let (phase, chosen, formed) = match &record.phase {
        Phase::Missing => (None, None, None),
        Phase::Forming { founder } => (Some("forming"), founder.as_ref(), None),
        Phase::Restoring { restorer } => (Some("restoring"), Some(restorer), None),
        Phase::Formed { incarnation, uid, rejoining } => {
            (Some(if *rejoining { "rejoining" } else { "formed" }), None, Some((incarnation.clone(), uid.clone())))
        }
    };
    let (incarnation, uid) = formed.unzip();
    [
        (PHASE, phase.map(str::to_owned)),
        (CHOSEN, chosen.map(|disk| format!("{}:{}", disk.vm_id, disk.nonce))),
        (INCARNATION, incarnation),
        (UID, uid),
        (RESTORED, record.restored.map(|generation| generation.to_string())),
        (RESTORED_FROM, record.restored_from.clone()),
        (HIGHEST, record.highest.map(|version| version.to_string())),
        (ROTATION, rotation::encode(&record.rotations)),
    ]
}
