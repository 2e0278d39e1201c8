//! The detached jobs: founding a cluster, and restoring one.

use anyhow::{Context, ensure};
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{DIFFERENT_TOKEN, Files, PASSWD};
use sandbox_nodes::protocol::{Location, document};
use sandbox_nodes::release::Release;
use sandbox_nodes::rke2_config::Config;

use crate::bootstrap::Tokens;
use crate::session::Session;
use crate::snapshots;
use crate::state::agenda::{Program, Unit};
use crate::state::cluster::{Snapshot, Store};
use crate::state::job::{Job, Work};
use crate::state::machine::{Machine, Phase};
use crate::state::world::World;

pub async fn run(session: &Session) {
    let job = session.machine(|machine| machine.job.clone()).await;
    let Some(job) = job.filter(|job| job.outcome.is_none() && !job.started_rke2) else { return };
    let prepared = match &job.work {
        Work::Found { .. } => write_authorities(session).await,
        Work::Restore { snapshot, source, token } => reset(session, snapshot, source.as_ref(), token.as_deref()).await,
    };
    session.change(|world| world.hand_over(&session.vm, prepared)).await;
}

async fn write_authorities(session: &Session) -> anyhow::Result<()> {
    let name = session.data.settings.secrets.authorities.as_ref().context("node.json names no authorities")?;
    let url = session.secret_url(name);
    let mut secret = session.secret(&url).await;
    for _ in 0..20 {
        if secret.is_err() {
            session.simulation.pause(30).await;
            secret = session.secret(&url).await;
        }
    }
    let authorities = document(secret?.as_bytes()).with_context(|| format!("reading the secret {name}"))?;
    for file in ["server-ca.crt", "server-ca.key", "client-ca.crt", "client-ca.key"] {
        ensure!(text(&authorities[file]).contains("-----BEGIN "), "the secret {name} has no PEM text under {file}");
    }
    let write = |files: &mut Files, file| files.write(&format!("tls/{file}"), text(&authorities[file]), 0);
    session.machine(|it| ["server-ca.crt", "client-ca.crt"].map(|file| write(&mut it.held.files, file))).await;
    Ok(())
}

async fn reset(session: &Session, name: &str, source: Option<&Location>, token: Option<&str>) -> anyhow::Result<()> {
    let (vm, Snapshot { store, rke2_version, .. }) =
        (&session.vm, snapshots::fetch(session, name, source, token).await?.0);
    if token.is_some() || source.is_some() {
        let fetched = |machine: &Machine| machine.fetched_token.clone().map(|(_, value)| value);
        session.machine(|machine| (machine.held.uploads_held, machine.token) = (true, fetched(machine))).await;
    }
    session.change(|world| world.kill_all(vm)).await;
    session.simulation.pause(45).await;
    let (own, wrote) = (session.data.release.etcd(), rke2_version.parse::<Release>()?.etcd());
    ensure!(wrote.0 <= own.0, "{own} cannot open the data of {wrote}");
    let is_copy = source.is_some() && name.split('/').next() != Some(&session.data.settings.incarnation);
    let config = session.data.config(true)?;
    session.change(|world| world.reset(vm, store, config, is_copy)).await
}

impl World {
    pub fn start_job(&mut self, vm: &VmId, id: &str, work: Work) {
        self.machine(vm).job =
            Some(Job { id: id.into(), work, started_rke2: false, foreign_nodes: None, outcome: None });
        self.agenda.start(Program::On(vm.clone(), Unit::Job));
    }

    /// `rke2 server --cluster-reset`. It writes the snapshot's files to the disk, of which the job removes `passwd`.
    fn reset(&mut self, vm: &VmId, mut store: Store, config: &Config, is_copy: bool) -> anyhow::Result<()> {
        let tokens = Tokens::read(config, self.machine(vm))?;
        ensure!(store.opens_with(&tokens.server.password), DIFFERENT_TOKEN);
        self.upgrade_store(&mut store, config, &tokens);
        self.take_on(vm, &store.bootstrap, &tokens, true)?;
        let machine = self.machine(vm);
        machine.held.stale_copy = None;
        machine.held.files.0.remove(PASSWD);
        if let Some(job) = &mut machine.job {
            job.foreign_nodes = is_copy.then(|| store.nodes.keys().cloned().collect());
        }
        (store.must_match, store.balancers_are_current) = (config.must_match(), false);
        store.nodes.values_mut().for_each(|node| node.alive = false);
        self.lead_alone(vm, store, |world, founding| world.checker.restored(&world.azure, founding));
        Ok(())
    }

    /// Cuts a copy off from its source's volumes and Nodes. Says whether this server must then start again.
    pub fn isolate_copy(&mut self, vm: &VmId) -> bool {
        let machine = self.machine(vm);
        let nodes = machine.job.as_mut().filter(|job| job.outcome.is_none()).and_then(|job| job.foreign_nodes.take());
        let Some((nodes, id)) = nodes.zip(machine.cluster) else { return false };
        let (has_own_name, store) = (nodes.contains(&machine.name), &mut self.cluster(id).store);
        store.nodes.retain(|name, _| !nodes.contains(name));
        store.node_passwords.retain(|name, _| !nodes.contains(name));
        store.volumes.values_mut().for_each(|volume| (volume.retain, volume.attached) = (true, None));
        store.objects.retain(|_, object| object["kind"] != "VolumeAttachment");
        for volume in store.objects.values_mut().filter(|object| object["kind"] == "PersistentVolume") {
            volume["spec"]["persistentVolumeReclaimPolicy"] = "Retain".into();
        }
        has_own_name
    }

    /// Starts RKE2 after a job's own steps, and lets the boot go on.
    fn hand_over(&mut self, vm: &VmId, prepared: anyhow::Result<()>) {
        let machine = self.machine(vm);
        match prepared {
            Ok(()) => {
                machine.job.iter_mut().for_each(|job| job.started_rke2 = true);
                machine.boot.resume(&[Phase::Start, Phase::Finish]);
                self.agenda.cancel(&Program::On(vm.clone(), Unit::Patience));
                self.start_rke2(vm);
            }
            Err(error) => {
                machine.say(format!("{error:#}"));
                machine.end_job(Err(format!("{error:#}")));
            }
        }
        self.agenda.start(Program::On(vm.clone(), Unit::Boot));
    }
}
