//! The cluster's planners, and the words in which their rows describe Terraform's side and Azure's.

mod access;
mod apply;
mod destroy;
mod goals;
mod nodes;
mod preview;
mod rotating;

use lifecycle::cluster::{Balancer, Facts, Finished, Goal, Inventory, Prior, Restore};
use lifecycle::record::{Disk, Phase, Record};

use crate::rotation::{counts, rotations};
use crate::table::{Words, minor};

/// The state is `unfinished` or `finished`, or there is none. Its owner is `me`, and its incarnation `state`.
fn prior(words: &mut Words) -> Option<Prior> {
    let finished = words.has("finished").then(|| Finished {
        incarnation: "state".into(),
        version: minor(words.get("state-version").unwrap_or(35)),
        restored: words.get("state-restored").map(|generation| restore(generation, words.get("state-from"))),
        rotation: counts(words, "state-rotated"),
    });
    let (protected, restoring) = (words.has("protected"), words.has("saw-restore"));
    (finished.is_some() || words.has("unfinished")).then(|| Prior {
        owner: Some("me".into()),
        finished,
        protected,
        restoring,
    })
}

/// Of the snapshot `s` unless another is named, of the incarnation `snapshot`.
fn restore(generation: u64, snapshot: Option<String>) -> Restore {
    Restore {
        snapshot: snapshot.unwrap_or("s".into()),
        incarnation: "snapshot".into(),
        generation,
        job: "r".into(),
        external: false,
    }
}

/// `restore=N` asks for a restore, which may be `external`, `replica=ID` for a replica, and `protect` for protection.
fn goal(words: &mut Words) -> Goal {
    Goal {
        servers: crate::servers::desired(words),
        protected: words.has("protect"),
        access: access::goal(words),
        version: minor(words.get("version").unwrap_or(35)),
        restore: words.get("restore").map(|it| Restore { external: words.has("external"), ..restore(it, None) }),
        replica: words.get("replica"),
        rotation: counts(words, "rotate"),
        prior: prior(words),
    }
}

/// The disk of the server `name`, as [`nodes`] describes it.
fn disk(name: String) -> Disk {
    Disk { vm_id: format!("vm-{name}"), nonce: "nonce".into() }
}

fn record(words: &mut Words) -> Record {
    let formed = |rejoining| move |incarnation| Phase::Formed { incarnation, uid: "uid".into(), rejoining };
    let phase = (words.has("forming").then_some(Phase::Forming { founder: None }))
        .or(words.get("founder").map(|name| Phase::Forming { founder: Some(disk(name)) }))
        .or(words.get("restorer").map(|name| Phase::Restoring { restorer: disk(name) }))
        .or(words.get("formed").map(formed(false)))
        .or(words.get("rejoining").map(formed(true)));
    Record {
        phase: phase.unwrap_or_default(),
        restored: words.get("restored"),
        restored_from: words.get("from"),
        highest: words.get("highest").map(minor),
        rotations: rotations(words),
    }
}

/// A record implies the load balancer `lb`, and `model=INCARNATION` the servers' scale set.
fn inventory(words: &mut Words) -> Inventory {
    let (record, owner) = (record(words), words.get("owner"));
    let (protected, leftovers) = (words.has("model-protected"), Vec::from_iter(words.get("leftover")));
    let facts =
        words.get("model").map(|incarnation| Facts { incarnation, address: "10.0.0.4".into(), protected, leftovers });
    let is_implied = record != Record::default() || owner.is_some();
    let lenders = Vec::from_iter(["lender", "lender2"].into_iter().filter_map(|word| words.get(word)));
    let balancer =
        Balancer { marked: !words.has("lb-unmarked"), owner, record, protected: words.get("lb-protected"), lenders };
    Inventory { balancer: words.presence("lb", is_implied, balancer), servers: words.scale_set(facts.is_some()), facts }
}
