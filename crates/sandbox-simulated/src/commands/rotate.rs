//! The verb `rotate`: its steps for tokens and CAs. Those for encryption keys are in [`super::keys`].

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{AUTHORITIES, Credentials, Files, Kind, PASSWD, SERVICE_KEY};
use sandbox_nodes::protocol::{Generation, document};
use sandbox_nodes::rke2_config::Token;
use serde_json::{Value, json};

use super::request::{Answer, Request, refuse_unless, required};
use crate::boot::{self, Halt};
use crate::bootstrap::made_up;
use crate::session::Session;
use crate::snapshots::ROLE_DELAY;
use crate::state::agenda::{Program, Unit};
use crate::state::machine::Service;
use crate::state::world::World;
use crate::statestore::Statestore;

/// How long `adopt` waits for the API, and then for `kube-root-ca.crt`, in seconds.
const PATIENCE: u64 = 600;
const ROOT_PATIENCE: u64 = 180;
/// Without a speed, how long a server waits by the clock for the commands that restart its peers.
const PEERS: Duration = Duration::from_secs(120);

/// The values that a rotation leads to.
struct Secrets {
    server_token: String,
    agent_token: String,
    authorities: Value,
}

pub(super) async fn run(session: &Session, request: &Request) -> Answer {
    let (vm, step) = (&session.vm, required(&request.step, "step")?.as_str());
    if !session.machine(|machine| machine.is_server()).await {
        refuse_unless(step == "adopt", "this step runs only on a server")?;
        let token = session.secret(&session.secret_url(&session.data.settings.secrets.agent_token)).await;
        let token = token.map_err(anyhow::Error::from)?;
        session.change(|world| world.adopt_as_agent(vm, token)).await?;
        return Ok(json!({}));
    }
    let (id, cas) = (required(&request.id, "id")?, request.cas == Some(true));
    let names = || required(&request.secrets, "secrets");
    match step {
        "hold" => {
            read(session, names()?).await?;
            session.machine(|machine| machine.held.uploads_held = true).await;
        }
        "commit" => {
            let secrets = read(session, names()?).await?;
            return Ok(session.change(|world| world.commit(vm, id, &secrets, cas)).await?);
        }
        "adopt" => {
            refuse_unless(session.machine(|machine| machine.has_etcd_data()).await, "this server has no etcd data")?;
            let (names, secrets) = (names()?, read(session, names()?).await?);
            session.change(|world| world.adopt_as_server(vm, id, names, secrets, cas)).await?;
            await_server(session).await?;
            if cas {
                session.wait(ROOT_PATIENCE, |world| world.check_root(vm).is_ok()).await;
                session.read(|world| world.check_root(vm)).await?;
            }
        }
        "revoke" => session.change(|world| world.revoke(vm)).await?,
        "release" => {
            boot::publish_kubeconfig(session).await.map_err(|(Halt::Failed(error) | Halt::Stuck(error, _))| error)?;
            session.machine(|machine| machine.held.uploads_held = false).await;
        }
        _ => super::keys::run(session, step, id).await?,
    }
    Ok(json!({}))
}

async fn read(session: &Session, names: &Generation) -> anyhow::Result<Secrets> {
    let vault = Statestore::own(session)?.with_patience(ROLE_DELAY);
    Ok(Secrets {
        server_token: vault.value(&names.server_token).await?,
        agent_token: vault.value(&session.data.settings.secrets.agent_token).await?,
        authorities: document(vault.value(&names.authorities).await?.as_bytes())?,
    })
}

async fn await_server(session: &Session) -> anyhow::Result<()> {
    let (vm, simulation) = (&session.vm, &session.simulation);
    let serves = |world: &World| world.machines[vm].service == Service::Running && world.local_cluster(vm).is_ok();
    session.wait(PATIENCE, serves).await;
    if simulation.is_instant() {
        let awaits_peers = |world: &World| {
            let is_waiting = world.machines.get(vm).is_some_and(|it| matches!(it.service, Service::Waiting(_)));
            is_waiting && world.reach_supervisor(vm).is_err()
        };
        let _ = tokio::time::timeout(PEERS, simulation.until(|world| !awaits_peers(world))).await;
        simulation.settle().await;
    }
    let outcome = |world: &World| match &world.machines[vm].service {
        Service::Exiting(message) => bail!("RKE2 keeps exiting: {message}"),
        Service::Waiting(message) => bail!("RKE2 has not come back: {message}"),
        _ => world.call_supervisor(vm).and_then(|_| world.local_cluster(vm).map(drop)),
    };
    session.read(outcome).await
}

impl World {
    fn commit(&mut self, vm: &VmId, id: &str, secrets: &Secrets, cas: bool) -> anyhow::Result<Value> {
        if let Some((_, answer)) = self.machines[vm].held.committed.as_ref().filter(|(done, _)| done == id) {
            return Ok(answer.clone());
        }
        self.reach_supervisor(vm)?;
        let (server, agent) = (Token::parse(&secrets.server_token)?, Token::parse(&secrets.agent_token)?.password);
        let (old, now) = (self.password(vm), self.write_time());
        self.machine(vm).held.files.set_passwords(&old, &agent, now);
        self.put_token(vm, &server.password)?;
        let machine = self.machine(vm);
        (machine.token, machine.agent_token) = (Some(secrets.server_token.clone()), Some(agent));
        let mut answer = json!({});
        if cas {
            let (mut staged, now) = (Files::default(), self.write_time());
            for path in AUTHORITIES.iter().map(|stem| format!("{stem}.crt")).chain([SERVICE_KEY.into()]) {
                let given = secrets.authorities[path.trim_start_matches("tls/")].as_str().map(String::from);
                staged.write(&path, given.unwrap_or_else(|| made_up(&self.guid())), now);
            }
            self.put_authorities(vm, &staged)?;
            answer["service_key"] = self.signing_keys.get(&Credentials::of(&staged).all(Kind::ServiceKeys)[0])?.jwk();
        }
        self.machine(vm).held.committed = Some((id.into(), answer.clone()));
        Ok(answer)
    }

    fn adopt_as_server(
        &mut self,
        vm: &VmId,
        id: &str,
        names: &Generation,
        secrets: Secrets,
        cas: bool,
    ) -> anyhow::Result<()> {
        let (agent, machine) = (Token::parse(&secrets.agent_token)?.password, self.machine(vm));
        if machine.held.adopted.replace(id.into()).as_deref() == Some(id) {
            return Ok(());
        }
        (machine.token, machine.agent_token) = (Some(secrets.server_token), Some(agent));
        machine.held.generation = Some(names.clone());
        machine.held.files.0.remove(PASSWD);
        self.restart_unit(vm, cas);
        Ok(())
    }

    fn adopt_as_agent(&mut self, vm: &VmId, token: String) -> anyhow::Result<()> {
        let (new, machine) = (Token::parse(&token)?, self.machine(vm));
        let old = Token::parse(&machine.token.replace(token).context("this node has no token yet")?)?;
        let (has_started, is_booting) = (machine.service != Service::Stopped, machine.boot.phase().is_some());
        if machine.boot.failure.is_some() {
            machine.boot.resume(&[]);
            self.agenda.start(Program::On(vm.clone(), Unit::Boot));
        }
        if old.ca_hash != new.ca_hash && (has_started || !is_booting) || old != new && has_started && is_booting {
            self.restart_unit(vm, old.ca_hash != new.ca_hash);
        }
        Ok(())
    }

    fn restart_unit(&mut self, vm: &VmId, with_containers: bool) {
        self.machine(vm).held.restarts += 1;
        if with_containers {
            self.kill_all(vm);
        }
        self.start_rke2(vm);
    }

    fn check_root(&self, vm: &VmId) -> anyhow::Result<()> {
        let (own, root) = (self.loaded(vm).map(|it| it.all(Kind::ServerCa)), &self.local_cluster(vm)?.1.store.root_ca);
        ensure!(own == Some(root), "kube-root-ca.crt does not have the new CA");
        Ok(())
    }

    fn revoke(&mut self, vm: &VmId) -> anyhow::Result<()> {
        let id = self.local_cluster(vm)?.0;
        let objects = &mut self.cluster(id).store.objects;
        objects.retain(|_, it| it["kind"] != "Secret" || text(&it["type"]) != "bootstrap.kubernetes.io/token");
        Ok(())
    }
}
