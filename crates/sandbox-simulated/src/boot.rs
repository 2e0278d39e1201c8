//! `boot.sh`, phase by phase.

use anyhow::{Context, anyhow};
use http::Method;
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{Credentials, Kind, SERVER_CA};
use sandbox_nodes::checker::placeholder_credential;
use sandbox_nodes::client::Failure;
use sandbox_nodes::encoding::to_base64;
use sandbox_nodes::rke2_config::{Role, Token};
use serde_json::json;

use crate::access::registries;
use crate::session::Session;
use crate::state::agenda::{self, Program, Unit};
use crate::state::custom_data::{CustomData, run_hook};
use crate::state::machine::{Phase, Service};
use crate::state::world::World;

const RELEASES: &str = "https://github.com/rancher/rke2/releases/download";

/// Why a phase did not finish.
pub enum Halt {
    Failed(anyhow::Error),
    /// It keeps trying, for this many seconds or else for ever.
    Stuck(anyhow::Error, Option<u64>),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        let limit = if matches!(failure, Failure::Refused { .. }) { 600 } else { 120 };
        Self::Stuck(failure.into(), Some(limit))
    }
}

pub async fn run(session: &Session) {
    let vm = &session.vm;
    let mut attempts = 0;
    loop {
        let next = session.change(|world| {
            if world.machine(vm).nonce.is_none() {
                world.machine(vm).nonce = Some(format!("{:032x}", world.rng.u128(..)));
            }
            let boot = &world.machine(vm).boot;
            Some((boot.phase().filter(|_| boot.failure.is_none())?, boot.overdue))
        });
        let Some((phase, overdue)) = next.await else { return };
        let outcome = perform(session, phase).await;
        // Without a speed no time passes between attempts, so Azure gets here the attempts that it would have got.
        let is_vaults = matches!((phase, &outcome), (Phase::Secrets | Phase::Finish, Err(Halt::Stuck(..))));
        attempts += usize::from(is_vaults);
        if is_vaults && session.simulation.is_instant() && attempts < if overdue { 20 } else { 4 } {
            continue;
        }
        if !session.change(|world| world.conclude(vm, phase, outcome)).await {
            return;
        }
    }
}

async fn perform(session: &Session, phase: Phase) -> Result<(), Halt> {
    let vm = &session.vm;
    match phase {
        Phase::Prepare => session.simulation.pause(5).await,
        Phase::PreUserdata => {
            hook(session, "pre_userdata").await?;
            session.change(|world| world.check_host(vm, &session.data)).await?;
        }
        Phase::Secrets => read_secrets(session).await?,
        Phase::Install => install(session).await?,
        Phase::Join => session.change(|world| world.join_phase(vm, &session.data.settings.server_url)).await?,
        Phase::Start => session.change(|world| world.start_phase(vm)).await?,
        Phase::PostUserdata => hook(session, "post_userdata").await?,
        Phase::Finish => {
            publish_kubeconfig(session).await?;
            session.change(|world| world.annotate(vm)).await.map_err(|error| Halt::Stuck(error, Some(600)))?;
        }
    }
    Ok(())
}

async fn hook(session: &Session, name: &str) -> anyhow::Result<()> {
    let Some(script) = session.data.file(&format!("/etc/rke2-azure/{}", name.replace('_', "-"))) else { return Ok(()) };
    let (output, status) = run_hook(script);
    session.machine(|machine| output.into_iter().for_each(|line| machine.say(line))).await;
    anyhow::ensure!(status == 0, "{name} exited with status {status}");
    Ok(())
}

async fn read_secrets(session: &Session) -> Result<(), Halt> {
    let settings = &session.data.settings;
    let agent = session.secret(&session.secret_url(&settings.secrets.agent_token)).await?;
    let tokens = match settings.role {
        Role::Agent => (Some(agent), None),
        Role::Server => {
            let name = settings.secrets.server_token.as_ref().context("node.json names no server token")?;
            (Some(session.secret(&session.secret_url(name)).await?), Some(Token::parse(&agent)?.password))
        }
    };
    let entries = settings.registries.iter().flat_map(|registries| registries.values());
    for url in Vec::from_iter(entries.filter_map(|registry| registry.password_url.as_ref())) {
        session.secret(url).await?;
    }
    registries::await_role(session).await.map_err(|error| Halt::Stuck(error, Some(600)))?;
    session.machine(|machine| (machine.token, machine.agent_token) = tokens).await;
    Ok(())
}

async fn install(session: &Session) -> Result<(), Halt> {
    let settings = &session.data.settings;
    let origin = settings.airgap.as_ref().map_or(RELEASES, |airgap| airgap.artifact_url.trim_end_matches('/'));
    let url = format!("{origin}/{}", settings.rke2_version.replace('+', "%2B"));
    let reached = session.read(|world| world.reach_download(&session.vm, &url, settings.proxy.as_ref())).await;
    reached.map_err(|error| Halt::Stuck(error.context(format!("could not download RKE2 from {url}")), Some(120)))?;
    session.simulation.pause(25).await;
    match session.read(|world| world.faults.corrupt_downloads).await {
        true => Err(anyhow!("the RKE2 tarball from {url} does not have the expected checksum").into()),
        false => Ok(()),
    }
}

pub async fn publish_kubeconfig(session: &Session) -> Result<(), Halt> {
    let settings = &session.data.settings;
    let Some(name) = settings.secrets.kubeconfig.as_ref().filter(|_| settings.role == Role::Server) else {
        return Ok(());
    };
    let files = session.read(|world| world.machines[&session.vm].held.files.clone()).await;
    let signer = Credentials::of(&files).all(Kind::ClientCa).first().cloned().unwrap_or_default();
    let (authority, credential) = (to_base64(files.text(SERVER_CA)), placeholder_credential(&signer));
    let kubeconfig = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: default\n\
         clusters:\n- name: default\n  cluster:\n    server: {}\n    certificate-authority-data: {authority}\n\
         contexts:\n- name: default\n  context:\n    cluster: default\n    user: default\n\
         users:\n- name: default\n  user:\n    client-certificate-data: {credential}\n    client-key-data: {credential}\n",
        settings.api_url
    );
    let url = format!("{}?api-version=7.4", session.secret_url(name));
    Ok(session.client(&settings.vault.audience).write(Method::PUT, &url, &json!({ "value": kubeconfig })).await?)
}

impl World {
    pub fn lose_patience(&mut self, vm: &VmId) {
        self.machine(vm).boot.overdue = true;
        self.agenda.start(Program::On(vm.clone(), Unit::Boot));
    }

    /// The hook has had its chance to fix the host. What is still wrong counts against `prepare`.
    fn check_host(&mut self, vm: &VmId, data: &CustomData) -> anyhow::Result<()> {
        let Ok(config) = data.config(false) else { return Ok(()) };
        config.check_cgroups(data.release, &self.host(vm)).inspect_err(|_| {
            self.machine(vm).boot.finished.remove(&Phase::Prepare);
        })
    }

    fn join_phase(&mut self, vm: &VmId, url: &str) -> Result<(), Halt> {
        let machine = self.machine(vm);
        if machine.service != Service::Stopped || machine.has_etcd_data() {
            return Ok(());
        }
        if machine.job_is_running() {
            return Err(Halt::Stuck(anyhow!("waiting for the job to start RKE2"), None));
        }
        self.servers_at(vm, url)
            .map(drop)
            .map_err(|error| Halt::Stuck(error.context(format!("waiting for {url}")), None))
    }

    fn start_phase(&mut self, vm: &VmId) -> Result<(), Halt> {
        let stuck = |why: &str| Err(Halt::Stuck(anyhow!("RKE2 has not registered this node: {why}"), Some(1200)));
        match self.machine(vm).service.clone() {
            Service::Running => Ok(()),
            Service::Exiting(message) => Err(anyhow!("RKE2 keeps exiting: {message}").into()),
            Service::Waiting(message) => stuck(&message),
            Service::Starting => stuck("it is starting"),
            Service::Stopped if self.machine(vm).job_is_running() => stuck("a job has stopped it"),
            Service::Stopped => {
                self.start_rke2(vm);
                stuck("it is starting")
            }
        }
    }

    /// Records how a phase ended, and says whether the boot goes on.
    fn conclude(&mut self, vm: &VmId, phase: Phase, outcome: Result<(), Halt>) -> bool {
        let [boot, patience] = [Unit::Boot, Unit::Patience].map(|unit| Program::On(vm.clone(), unit));
        let (now, machine) = (self.azure.now().unix_timestamp(), self.machine(vm));
        let finished = outcome.is_ok();
        match outcome {
            Ok(()) => {
                machine.boot.finished.insert(phase);
                machine.boot.advanced = now;
            }
            Err(Halt::Stuck(error, limit)) if limit.is_none() || !machine.boot.overdue => {
                if phase != Phase::Start {
                    machine.say(format!("{error:#}"));
                }
                limit.into_iter().for_each(|seconds| self.agenda.limit(seconds, patience.clone()));
                // A role takes effect some time after it is written, and no event says when.
                if matches!(phase, Phase::Secrets | Phase::Finish) && !agenda::is_instant(&self.azure) {
                    self.agenda.after(15, boot.clone());
                }
                self.agenda.block(boot);
                return false;
            }
            Err(Halt::Failed(error) | Halt::Stuck(error, _)) => {
                let message = format!("{error:#}");
                machine.say(&message);
                if phase == Phase::Start && machine.job.as_ref().is_some_and(|job| job.started_rke2) {
                    machine.end_job(Err(message.clone()));
                }
                machine.boot.failure = Some(message);
            }
        }
        self.machine(vm).boot.overdue = false;
        self.agenda.cancel(&patience);
        finished
    }
}
