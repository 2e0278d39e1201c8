//! Copying snapshots, and the tokens that open them, to a second statestore.
//!
//! The script makes a pass every ten minutes. Here one is made when it could find something to do.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::protocol::{Replica, Snapshots};
use serde_json::json;

use crate::session::Session;
use crate::state::agenda::{self, Program, Unit};
use crate::state::world::World;
use crate::statestore::{Blob, Statestore, surplus};

/// A report that is this old is written again.
const RENEWAL: Duration = Duration::from_secs(12 * 3600);

/// How a pass ended.
#[derive(Default)]
pub struct Pass {
    /// The snapshots that the replica still lacks.
    pub left: usize,
    pub error: Option<String>,
}

impl World {
    pub fn start_replica(&mut self, vm: &VmId) {
        let settings = self.machines[vm].data.as_ref().and_then(|data| data.settings.snapshots.as_ref());
        if settings.is_some_and(|snapshots| snapshots.replica.is_some()) {
            self.agenda.start(Program::On(vm.clone(), Unit::Replica));
        }
    }
}

/// `None` on a server that has no replica. `patience` is for roles, in seconds.
pub async fn pass(session: &Session, patience: u64) -> Option<Pass> {
    let Snapshots { replica, retention, .. } = session.data.settings.snapshots.as_ref()?;
    let (replica, mut pass) = (replica.as_ref()?, Pass::default());
    if let Err(error) = copy(session, replica, *retention, patience, &mut pass).await {
        pass.error = Some(format!("{error:#}"));
    }
    let reported = report(session, replica, pass.error.as_deref()).await;
    let (program, has_failed) =
        (Program::On(session.vm.clone(), Unit::Replica), pass.error.is_some() || reported.is_err());
    session
        .change(|world| match has_failed {
            true if agenda::is_instant(&world.azure) => {
                world.agenda.alarm(Duration::from_secs(3600), program.clone());
                world.agenda.block(program);
            }
            true => world.agenda.after(60, program),
            false => world.agenda.alarm(RENEWAL, program),
        })
        .await;
    Some(pass)
}

async fn copy(session: &Session, to: &Replica, retention: usize, patience: u64, pass: &mut Pass) -> anyhow::Result<()> {
    let (own, replica) = (Statestore::own(session)?, Statestore::at(session, &to.location, patience));
    let mut wanted = own.list().await?;
    wanted.sort_by(|one, other| other.name.cmp(&one.name));
    pass.left = wanted.len();
    let present = replica.list().await?;
    let is_among = |blobs: &[Blob], name: &str| blobs.iter().any(|blob| blob.name == name);
    let missing = Vec::from_iter(wanted.iter().filter(|blob| !is_among(&present, &blob.name)));
    pass.left = missing.len();

    let mut names = BTreeSet::from_iter(session.machine(|machine| Some(machine.generation()?.server_token)).await);
    names.extend(wanted.iter().chain(&present).map(|blob| blob.generation().server_token));
    let (mut copied, mut outcome) = (BTreeSet::new(), Ok(()));
    for name in names {
        let attempt = async {
            if replica.secret(&name).await?.is_none() {
                check_fault(session).await?;
                replica.set_secret(&name, &json!({ "value": own.value(&name).await? })).await?;
            }
            anyhow::Ok(())
        };
        let attempt = attempt.await.with_context(|| format!("copying the secret {name}"));
        copied.extend(attempt.is_ok().then_some(name));
        outcome = outcome.and(attempt);
    }
    for blob in missing {
        if copied.contains(&blob.generation().server_token) {
            let attempt = async {
                let (blob, bytes) = own.download(&blob.name).await?;
                check_fault(session).await?;
                replica.upload(&blob, bytes).await
            };
            let attempt = attempt.await.with_context(|| format!("copying the snapshot {}", blob.name));
            pass.left -= usize::from(attempt.is_ok());
            outcome = outcome.and(attempt);
        }
    }
    outcome?;

    let both = [&wanted[..], &present].concat();
    if both.iter().max_by_key(|blob| &blob.name).is_none_or(|newest| newest.get("reason") != Some("restore")) {
        for name in surplus(both, retention).iter().filter(|name| !is_among(&wanted, name)) {
            replica.prune(name).await;
        }
    }
    Ok(())
}

async fn check_fault(session: &Session) -> anyhow::Result<()> {
    ensure!(!session.read(|world| world.faults.fail_replica_uploads).await, "503 Service Unavailable: ServerBusy");
    Ok(())
}

async fn report(session: &Session, replica: &Replica, error: Option<&str>) -> anyhow::Result<()> {
    let (own, now) = (Statestore::own(session)?, session.simulation.azure.now().unix_timestamp());
    let last = own.secret(&replica.report).await?.unwrap_or_default()["tags"].take();
    let is_fresh = text(&last["time"]).parse().is_ok_and(|time: i64| now - time < RENEWAL.as_secs() as i64);
    if is_fresh && last["vault"] == replica.location.vault_url && last["error"].is_null() == error.is_none() {
        return Ok(());
    }
    let mut tags = json!({ "format": "1", "vault": replica.location.vault_url, "time": now.to_string() });
    if let Some(error) = error {
        tags["error"] = error[..error.floor_char_boundary(256)].into();
    }
    own.set_secret(&replica.report, &json!({ "value": "see the tags", "tags": tags })).await
}
