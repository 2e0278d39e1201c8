//! `rke2 server`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use sandbox_nodes::bootstrap::{Files, SERVER};
use sandbox_nodes::rke2_config::{Role, Token};
use tokio::sync::Mutex;

use super::credentials::{self, LOCAL_URL, tls, token_path};
use super::election::Election;
use super::listener::Listener;
use super::log::{info, warn};
use super::loops::{every_second, on_change, retry};
use super::remote::{Remote, secure_token};
use super::settings::Settings;
use super::supervisor::Supervisor;
use super::{agent, bootstrap, datastore, deploy, helm, members, pods, rotation, snapshot};
use crate::files;
use crate::kube::Kube;
use crate::layout::DATA;
use crate::pki::{self, Pair};

const RESYNC: Duration = Duration::from_secs(20);
/// How long a server with etcd data waits for the bootstrap data of another.
const PATIENCE: Duration = Duration::from_secs(15);

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let settings = Arc::new(settings);
    let token = settings.secret("token")?.or_else(|| Some(files::read(token_path()).ok()?.trim().to_owned()));
    let url = settings.text("server");
    if settings.is_set("cluster-reset") {
        ensure!(
            url.is_none(),
            "cannot perform cluster-reset while server URL is set - remove server from configuration before resetting"
        );
        // Here `token-file` does not count, though it is what is then used.
        ensure!(
            settings.text("cluster-reset-restore-path").is_none()
                || settings.text("token").is_some()
                || Path::new(&token_path()).exists(),
            "{} does not exist, please pass --token to complete the restoration",
            token_path()
        );
        let token = token.with_context(|| format!("{} does not exist, please pass --token", token_path()))?;
        return datastore::reset(&settings, &Token::parse(&token)?.password).await;
    }
    ensure!(
        settings.text("cluster-reset-restore-path").is_none(),
        "invalid flag use; --cluster-reset required with --cluster-reset-restore-path"
    );

    let is_initialized = datastore::is_initialized();
    ensure!(is_initialized || url.is_none() || token.is_some(), "--token is required to join a cluster");
    let token = Token::parse(&token.unwrap_or_else(pki::random_hex))?;
    let remote = match url {
        url if is_initialized => reconcile(url, &token).await.map(|()| None),
        Some(url) => join(&settings, &url, &token).await.map(Some),
        None => Ok(None),
    };
    let remote = remote.context("preparing server: failed to bootstrap cluster data")?;
    credentials::generate(&settings, &token.password)?;
    let authority = files::read(tls("server-ca.crt"))?;
    let kube = Kube::new("127.0.0.1", &authority, &Pair::read(tls("client-admin"))?)?;
    let server_password = token.password;
    let agent_password = bootstrap::read_from(SERVER).password("node").unwrap_or_default().to_owned();
    let listener = Listener::new(&settings)?;
    let own_token = secure_token(&authority, "server", &server_password);
    files::write(token_path(), format!("{own_token}\n"), 0o600)?;
    let agent_token = secure_token(&authority, "node", &agent_password);
    files::write(format!("{DATA}/server/agent-token"), &agent_token, 0o600)?;
    let supervisor = Supervisor {
        settings: settings.clone(),
        kube: kube.clone(),
        server_password: server_password.clone(),
        agent_password,
        client_authorities: files::read(tls("client-ca.crt"))?,
        seal: Mutex::new(server_password.clone()),
    };
    supervisor.listen(listener.clone()).await?;
    agent::start_runtime()?;

    datastore::start(&settings, remote.as_ref()).await?;
    // A start never overwrites etcd's copy. It learns here if a peer's disk has let it come this far on an old token.
    match retry("Failed to read bootstrap data", bootstrap::load).await {
        Some(stored) => stored.open(&server_password).map(drop),
        None => bootstrap::save(bootstrap::read_from(SERVER), &server_password).await,
    }
    .context("failed to save bootstrap data")?;
    pods::start_api_server(&settings).await?;
    retry("Waiting for API server to become available", async || {
        ensure!(kube.is_ready().await, "it is not ready");
        Ok(())
    })
    .await;
    info("Kube API server is now running");
    pods::start_controllers(&settings).await?;
    retry("Failed to create CRDs", async || helm::define(&kube).await).await;
    helm::stage_packaged(&settings)?;

    let (mut deployer, mut election) = (deploy::Deployer::default(), Election::default());
    let controllers = async {
        tokio::join!(
            members::watch_own_node(&settings, &kube),
            retry("Unable to set encryption hash annotation", async || rotation::annotate(&kube, &settings.node).await),
            listener.share(&kube),
            on_change("Failed to sync nodes", &kube, &["/api/v1/nodes"], RESYNC, async || members::reconcile(
                &settings,
                &kube,
                &mut election
            )
            .await),
            every_second("Failed to process config", async || deployer.apply_changes().await),
            on_change("Failed to sync charts", &kube, &[helm::CHARTS, helm::JOBS], RESYNC, async || helm::reconcile(
                &kube
            )
            .await),
        );
        Ok(())
    };
    let agent_token = Token::parse(&agent_token)?;
    tokio::try_join!(
        controllers,
        snapshot::schedule(&settings),
        agent::run_node(&settings, Role::Server, LOCAL_URL, &agent_token)
    )?;
    Ok(())
}

/// Checks the cluster at `url` against our token and settings, and takes on its authorities.
async fn join(settings: &Settings, url: &str, token: &Token) -> anyhow::Result<Remote> {
    let remote = Remote::validate(url, token, "server").await.context("failed to validate token")?;
    let password = settings.secret("agent-token")?.unwrap_or(token.password.clone());
    let as_agent = Remote::validate(url, &Token { user: None, password, ..token.clone() }, "node").await?;
    match as_agent.get("/v1-rke2/config", &[]).await {
        Ok(theirs) => settings.config.must_match().check(&theirs)?,
        Err(error) => warn(&format!("Skipping cluster configuration validation: {error:#}")),
    }
    let stored = fetch(&remote).await?;
    bootstrap::edit(|disk| disk.reconcile(&stored, false))?;
    Ok(remote)
}

/// With etcd data, a server squares its disk with the bootstrap data at `url`, or else with its own member's.
async fn reconcile(url: Option<String>, token: &Token) -> anyhow::Result<()> {
    let mut stored = None;
    if let Some(url) = url {
        let fetched = async { fetch(&Remote::validate(&url, token, "server").await?).await };
        let fetched = tokio::time::timeout(PATIENCE, fetched).await.unwrap_or_else(|error| Err(error.into()));
        stored =
            fetched.inspect_err(|error| warn(&format!("Unable to reconcile with remote datastore: {error:#}"))).ok();
    }
    let local = || bootstrap::load_locally()?.open(&token.password);
    let stored = stored.map_or_else(local, Ok).context("failed to reconcile with local datastore")?;
    bootstrap::edit(|disk| disk.reconcile(&stored, false))
}

async fn fetch(remote: &Remote) -> anyhow::Result<Files> {
    bootstrap::from_wire(&remote.get("/v1-rke2/server-bootstrap", &[]).await?)
}
