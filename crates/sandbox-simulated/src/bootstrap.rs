//! Where a starting RKE2 gets its credentials from, and what makes that fatal.

use anyhow::{Context, anyhow, ensure};
use sandbox_azure::json::text;
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{
    AUTHORITIES, CLIENT_CA, Credentials, DIFFERENT_TOKEN, Files, Kind, SERVER_CA, SERVICE_KEY, fingerprint,
};
use sandbox_nodes::checker::vault_secrets;
use sandbox_nodes::encoding::{sha256, to_base64};
use sandbox_nodes::rke2_config::{Config, Token, ca_hash};
use serde_json::Value;

use crate::attempt::{Attempt, exits, waits};
use crate::state::cluster::{ClusterId, Store};
use crate::state::machine::{Machine, Service};
use crate::state::world::World;

/// The token that a server is configured with, and the password that it is to ask of agents.
pub struct Tokens {
    pub server: Token,
    pub agent: String,
}

impl Tokens {
    pub fn read(config: &Config, machine: &Machine) -> anyhow::Result<Self> {
        let [token, agent_token] = ["token", "agent-token"].map(|key| config.secret(key, |path| machine.file(path)));
        let server = Token::parse(&token?.unwrap_or_default())?;
        Ok(Self { agent: agent_token?.unwrap_or(server.password.clone()), server })
    }
}

/// PEM text that stands for a certificate or key which RKE2 or a script made.
pub fn made_up(seed: &str) -> String {
    format!("-----BEGIN SIMULATED-----\n{}\n-----END SIMULATED-----\n", to_base64(&sha256(seed)[..24]))
}

impl World {
    /// The time of a write to a disk. No two are within the few seconds that RKE2 would forgive.
    pub fn write_time(&mut self) -> i64 {
        self.last_write += 10;
        self.last_write
    }

    /// Makes each file that a founder's disk lacks, and gives etcd its first copy.
    pub fn generate(&self, mut files: Files, store: &mut Store, config: &Config, tokens: &Tokens) {
        let authorities = AUTHORITIES.iter().map(|stem| format!("{stem}.crt"));
        for path in authorities.chain([SERVICE_KEY.into()]) {
            if files.text(&path).is_empty() {
                files.write(&path, made_up(&format!("{path} of {}", store.uid)), 0);
            }
        }
        let provider = config.string("secrets-encryption-provider").unwrap_or("aescbc".into());
        files.start_encryption(&provider, to_base64(&sha256(&store.uid)[..32]), 0);
        files.set_passwords(&tokens.server.password, &tokens.agent, 0);
        store.root_ca = Credentials::of(&files).all(Kind::ServerCa).to_vec();
        store.bootstrap = files;
    }

    /// Gives bootstrap data to what release 0.1.0 of the sandbox stored, which was only the server CA.
    pub fn upgrade_store(&self, store: &mut Store, config: &Config, tokens: &Tokens) {
        if store.server_ca.is_empty() {
            return;
        }
        let documents = vault_secrets(&self.azure).into_iter().filter_map(|it| it.value.parse::<Value>().ok());
        let mut files = Files::default();
        for authorities in documents.filter(|document| document["server-ca.crt"] == store.server_ca) {
            files.write(CLIENT_CA, text(&authorities["client-ca.crt"]), 0);
        }
        files.write(SERVER_CA, std::mem::take(&mut store.server_ca), 0);
        self.generate(files, store, config, tokens);
    }

    /// Does that to a saved cluster, whose nodes then all hold the same.
    pub fn upgrade_cluster(&mut self, id: ClusterId) {
        let cluster = &self.clusters[&id];
        let tokens = |vm: &VmId| {
            let (machine, data) = (&self.machines[vm], self.machines[vm].data.clone()?);
            Some((Tokens::read(data.config(true).ok()?, machine).ok()?, data))
        };
        let found = cluster.servers.iter().find_map(tokens).filter(|_| !cluster.store.server_ca.is_empty());
        let Some((tokens, data)) = found else { return };
        let Ok(config) = data.config(true) else { return };
        let (mut store, vms) = (cluster.store.clone(), Vec::from_iter(cluster.servers.union(&cluster.agents).cloned()));
        self.upgrade_store(&mut store, config, &tokens);
        let credentials = Credentials::of(&store.bootstrap);
        for vm in vms {
            let machine = self.machine(&vm);
            if machine.is_server() {
                machine.held.files = store.bootstrap.clone();
                machine.held.loaded = Some(credentials.clone());
                machine.held.supervises = machine.service == Service::Running;
            } else {
                machine.held.loaded = Some(of_agent(&credentials));
            }
            machine.held.pods = (machine.service == Service::Running).then(|| of_pods(&credentials, &store));
        }
        self.cluster(id).store = store;
    }

    /// What a server gives to one that joins or restarts: etcd's copy, or else its own disk.
    pub fn serve_bootstrap(&self, server: &VmId, token: &Token) -> anyhow::Result<Files> {
        let held = &self.machines[server].held;
        token.check_ca(&ca_hash(held.files.text(SERVER_CA)))?;
        let accepts = held.loaded.as_ref().is_some_and(|it| it.has(Kind::ServerToken, &fingerprint(&token.password)));
        ensure!(accepts, "401 Unauthorized: the token is not valid");
        let stored = self.cluster_of(server).filter(|it| it.etcd.has_quorum() && it.store.opens_with(&token.password));
        Ok(stored.map_or(&held.files, |cluster| &cluster.store.bootstrap).clone())
    }

    /// A server with etcd data squares its disk with the data of a server at `server:`, or else with its own etcd's.
    pub fn reconcile(&mut self, vm: &VmId, id: ClusterId, url: Option<String>, tokens: &Tokens) -> Attempt<()> {
        if self.machines[vm].held.supervises {
            return Ok(());
        }
        let servers = url.and_then(|url| self.servers_at(vm, &url).ok()).unwrap_or_default();
        let peers = servers.iter().filter(|(cluster, _)| *cluster == id);
        let remote = peers.filter_map(|(_, server)| self.serve_bootstrap(server, &tokens.server).ok()).next();
        let (store, stale) = (&self.clusters[&id].store, self.machines[vm].held.stale_copy.as_ref());
        let (seal, local) = stale.map_or((&store.server_password, &store.bootstrap), |(seal, files)| (seal, files));
        let local = (*seal == sha256(&tokens.server.password)).then(|| local.clone());
        let stored = remote.or(local).context(DIFFERENT_TOKEN).context("failed to reconcile with local datastore");
        self.take_on(vm, &stored.map_err(exits)?, tokens, false).map_err(exits)?;
        self.machine(vm).held.supervises = true;
        self.servers_changed(id);
        Ok(())
    }

    /// Writes bootstrap data to a server's disk, then its own passwords, and loads the result.
    pub fn take_on(&mut self, vm: &VmId, stored: &Files, tokens: &Tokens, is_reset: bool) -> anyhow::Result<()> {
        let (now, held) = (self.write_time(), &mut self.machine(vm).held);
        held.files.reconcile(stored, is_reset)?;
        held.files.set_passwords(&tokens.server.password, &tokens.agent, now);
        held.loaded = Some(Credentials::of(&held.files));
        Ok(())
    }

    /// What a server does once its etcd answers. It finds out here that a peer's disk let it start on an old token.
    pub fn finish_start(&mut self, vm: &VmId, id: ClusterId, token: &Token) -> Attempt<()> {
        let held = &mut self.machines.get_mut(vm).expect("programs end when their VM does").held;
        held.stale_copy = None;
        let store = &self.clusters[&id].store;
        if !store.opens_with(&token.password) {
            return Err(exits(anyhow!("failed to save bootstrap data: {DIFFERENT_TOKEN}")));
        }
        match held.loaded.as_ref().is_some_and(|loaded| store.can_be_read_with(loaded)) {
            true => Ok(()),
            false => Err(waits(anyhow!("Waiting for the API server: failed to decrypt a Secret: no matching key"))),
        }
    }

    /// What a server gives an agent. One that has joined before gets in on its certificate, whatever its password.
    pub fn admit_agent(&self, server: &VmId, agent: &VmId, token: &Token) -> anyhow::Result<Credentials> {
        let held = &self.machines[server].held;
        token.check_ca(&ca_hash(held.files.text(SERVER_CA)))?;
        let loaded = held.loaded.as_ref().context("the server is not ready")?;
        let kind = if token.user.as_deref() == Some("server") { Kind::ServerToken } else { Kind::AgentToken };
        let is_known = self.machines[agent].held.loaded.as_ref().is_some_and(|it| loaded.accept(it, Kind::ClientCa));
        ensure!(
            is_known || loaded.has(kind, &fingerprint(&token.password)),
            "401 Unauthorized: the token is not valid"
        );
        Ok(of_agent(loaded))
    }
}

/// The server CAs, and the signer of an agent's certificate.
fn of_agent(server: &Credentials) -> Credentials {
    Credentials([(Kind::ServerCa, server.all(Kind::ServerCa).to_vec()), signer(server, Kind::ClientCa)].into())
}

/// The CAs that pods are given, and the signer of their tokens.
pub fn of_pods(server: &Credentials, store: &Store) -> Credentials {
    Credentials([(Kind::ServerCa, store.root_ca.clone()), signer(server, Kind::ServiceKeys)].into())
}

fn signer(server: &Credentials, kind: Kind) -> (Kind, Vec<String>) {
    (kind, server.all(kind).iter().take(1).cloned().collect())
}
