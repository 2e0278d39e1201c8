//! etcd snapshots on their way to and from Blob Storage.

use std::time::Duration;

use anyhow::{Context, ensure};
use sandbox_azure::machine::VmId;
use sandbox_nodes::cron::Schedule;
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::protocol::{Generation, Location, document};
use sandbox_nodes::rke2_config::Token;
use time::OffsetDateTime;
use time::macros::format_description;

use crate::session::Session;
use crate::state::agenda::{Program, Unit};
use crate::state::cluster::Snapshot;
use crate::state::world::World;
use crate::statestore::{Blob, Statestore, surplus};

/// The longest that a role takes to arrive, in seconds.
pub const ROLE_DELAY: u64 = 600;

impl World {
    /// How long it is until a server's next scheduled snapshot.
    pub fn next_snapshot(&self, vm: &VmId) -> Option<Duration> {
        let config = self.machines.get(vm).filter(|machine| machine.is_server())?.data.as_ref()?.config(true).ok()?;
        let cron = config.string("etcd-snapshot-schedule-cron").unwrap_or_else(|| "0 */12 * * *".into());
        let schedule = Schedule::parse(&cron).filter(|_| config.flag("etcd-disable-snapshots") != Some(true))?;
        schedule.next_after(self.azure.now())
    }

    pub fn schedule_snapshot(&mut self, vm: &VmId) {
        if let Some(delay) = self.next_snapshot(vm) {
            self.agenda.alarm(delay, Program::On(vm.clone(), Unit::Schedule));
        }
    }
}

pub async fn run_scheduled(session: &Session) {
    session.change(|world| world.schedule_snapshot(&session.vm)).await;
    // A failed upload is recorded on the disk, and a server that cannot read etcd has nothing to upload.
    let _ = save(session, "scheduled", None).await;
}

/// Saves a snapshot, uploads it and prunes, and returns its name.
pub async fn save(session: &Session, reason: &str, change: Option<&str>) -> anyhow::Result<String> {
    let (vm, settings) = (&session.vm, &session.data.settings);
    let taken = session.change(|world| {
        ensure!(!world.machines[vm].held.uploads_held, "no snapshot is taken while credentials are rotated");
        if reason != "scheduled" {
            world.call_supervisor(vm).context("rke2 etcd-snapshot save")?;
        }
        let store = world.local_cluster(vm)?.1.store.clone();
        // Saving takes seconds, so no two snapshots share a time, even where nothing waits.
        world.last_snapshot = world.azure.now().unix_timestamp().max(world.last_snapshot + 1);
        anyhow::Ok((store, world.last_snapshot, world.machines[vm].name.clone()))
    });
    let (store, time, node) = taken.await?;
    let stamp = format_description!("[year][month][day]T[hour][minute][second]Z");
    let name = format!("{}/{}-{node}", settings.incarnation, OffsetDateTime::from_unix_timestamp(time)?.format(stamp)?);
    let bytes = serde_json::to_vec(&Snapshot { format: 1, rke2_version: settings.rke2_version.clone(), store })?;
    session.simulation.pause(10).await;
    let uploaded = upload(session, &name, bytes, reason, change).await.context("uploading the snapshot");
    let error = uploaded.as_ref().err().map(|error| (time, format!("{node}: {error:#}")));
    session.machine(|machine| machine.snapshot_error = error).await;
    uploaded.map(|()| name)
}

/// Downloads and checks a snapshot, unless the disk has it, and likewise the secret that is to open it: `token`, or
/// from a `source` the one that the snapshot names.
pub async fn fetch(
    session: &Session,
    name: &str,
    source: Option<&Location>,
    token: Option<&str>,
) -> anyhow::Result<(Snapshot, Generation)> {
    let store = source.map_or_else(|| Statestore::own(session), |it| Ok(Statestore::at(session, it, ROLE_DELAY)))?;
    let had = session.machine(|machine| machine.fetched.clone().zip(machine.fetched_generation.clone())).await;
    let (snapshot, generation) = match had {
        Some(((had, snapshot), generation)) if had == name => (snapshot, generation),
        _ => {
            session.simulation.pause(10).await;
            let (blob, bytes) = store.download(name).await?;
            let snapshot: Snapshot =
                serde_json::from_value(document(&bytes)?).context("it is not a simulated node's snapshot")?;
            let kept = (Some((name.into(), snapshot.clone())), Some(blob.generation()), None);
            session.machine(|it| (it.fetched, it.fetched_generation, it.fetched_token) = kept).await;
            (snapshot, blob.generation())
        }
    };
    let had = session.machine(|machine| Some(machine.fetched_token.clone()?.0)).await;
    let token = token.or(source.map(|_| generation.server_token.as_str()));
    if let Some(token) = token.filter(|token| had.as_deref() != Some(token)) {
        let value = store.with_patience(ROLE_DELAY).value(token).await?;
        let opens = snapshot.store.opens_with(&Token::parse(&value)?.password);
        ensure!(opens, "the secret {token} does not open the snapshot {name}");
        session.machine(|machine| machine.fetched_token = Some((token.into(), value))).await;
    }
    Ok((snapshot, generation))
}

async fn upload(
    session: &Session,
    name: &str,
    bytes: Vec<u8>,
    reason: &str,
    change: Option<&str>,
) -> anyhow::Result<()> {
    let (settings, store) = (&session.data.settings, Statestore::own(session)?);
    ensure!(!session.read(|world| world.faults.fail_uploads).await, "503 Service Unavailable: ServerBusy");
    let checksum = sha256(&bytes);
    let metadata =
        [("format", "1"), ("sha256", &checksum), ("rke2_version", &settings.rke2_version), ("reason", reason)];
    let names = session.machine(|machine| machine.generation()).await.context("node.json names no server token")?;
    let names = [("server_token", names.server_token.as_str()), ("authorities", &names.authorities)];
    let metadata = metadata.into_iter().chain(names).chain(change.map(|change| ("change", change)));
    let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    store.upload(&Blob { name: name.into(), metadata }, bytes.into()).await?;
    let retention = settings.snapshots.as_ref().filter(|_| reason != "restore").map_or(usize::MAX, |it| it.retention);
    for old in surplus(store.list().await?, retention) {
        store.prune(&old).await;
    }
    session.change(|world| world.start_replica(&session.vm)).await;
    Ok(())
}
