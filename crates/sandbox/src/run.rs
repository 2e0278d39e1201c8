//! `run`: one command, with the sandbox around it.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use sandbox_azure::json::{items, text};
use sandbox_azure::server::Authority;
use sandbox_azure::{Sandbox, proxy};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::control::{self, Address};
use crate::flags::{NodeKind, Run};
use crate::state::{self, Directory, Session};
use crate::{child, environment};

/// How much is lost if the sandbox is killed.
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The exit status when the command succeeded, and there are violations.
const VIOLATED: u8 = 3;

pub async fn run(state: &Path, options: Run) -> anyhow::Result<ExitCode> {
    ensure!(
        options.nodes == NodeKind::Rke2 || options.releases.is_none() && options.vm_image.is_none(),
        "--releases and --vm-image are only for --nodes rke2"
    );
    let factory = match options.nodes {
        NodeKind::Simulated => sandbox_simulated::nodes(),
        #[cfg(target_os = "linux")]
        NodeKind::Real | NodeKind::Rke2 => {
            use sandbox_real::{Kind, Sources};
            let sources = options.releases.as_ref().map(|folder| Sources::find(folder, options.vm_image.as_deref()));
            let kind = sources.transpose()?.map_or(Kind::Real, Kind::Rke2);
            if let Some(status) = sandbox_real::isolate(options.nodes == NodeKind::Rke2).await? {
                return Ok(status);
            }
            sandbox_real::nodes(kind)
        }
        #[cfg(not(target_os = "linux"))]
        NodeKind::Real | NodeKind::Rke2 => anyhow::bail!("these nodes need Linux"),
    };
    let directory =
        Directory::open(state, false)?.with_context(|| format!("another sandbox is using {}", state.display()))?;
    let mut session = Session::start(directory, options.nodes, factory, options.speed, options.seed)?;
    // The client that was left hanging went with the last run.
    session.sandbox.stop_hanging();

    let status = supervise(&mut session, &options).await;
    show_state(&session.sandbox);
    let violations = session.sandbox.report().await.violations;
    session.end().await?;
    violations.iter().for_each(|violation| eprintln!("rke2-sandbox: violation: {violation}"));
    Ok(status.map(|status| if status == 0 && !violations.is_empty() { VIOLATED } else { status })?.into())
}

/// Shows the checker this provider's part of a local state. azurerm's part holds the secrets that azurerm manages.
fn show_state(sandbox: &Sandbox) {
    let state: Value =
        serde_json::from_slice(&std::fs::read("terraform.tfstate").unwrap_or_default()).unwrap_or_default();
    for resource in items(&state["resources"]).iter().filter(|resource| text(&resource["type"]).starts_with("rke2_")) {
        let place = format!("the state of {}.{}", text(&resource["type"]), text(&resource["name"]));
        sandbox.client_stored(&place, &resource["instances"].to_string());
    }
}

async fn supervise(session: &mut Session, options: &Run) -> anyhow::Result<u8> {
    let Session { sandbox, directory, .. } = &*session;
    let (proxy, orders) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
    let (authority, key) = (Authority::new()?, uuid::Uuid::new_v4().to_string());
    let address = serde_json::to_string(&Address { socket: orders.local_addr()?, key: key.clone() })?;
    directory.write(state::ADDRESS, &address)?;

    let mut command = Command::new(&options.command[0]);
    environment::set_cloud(&mut command, proxy.local_addr()?, &sandbox.client_secret(), options.nodes);
    command.args(&options.command[1..]).env(control::VARIABLE, address);
    let trusted = directory.write("authority.pem", authority.pem())?;
    // Microsoft's libraries for Python read only the second.
    command.env("SSL_CERT_FILE", &trusted).env("REQUESTS_CA_BUNDLE", &trusted);
    command.env("TF_CLI_CONFIG_FILE", environment::terraform_configuration(directory, &options.mirror)?);

    let mut servers = JoinSet::new();
    servers.spawn(proxy::serve(proxy, authority.acceptor()?, sandbox.clone(), options.nodes != NodeKind::Simulated));
    servers.spawn(control::serve(orders, key, sandbox.clone()));
    let mut child = std::pin::pin!(child::run(command));
    let mut pause = SAVE_EVERY;
    loop {
        if let Ok(status) = tokio::time::timeout(pause, &mut child).await {
            return status.with_context(|| format!("cannot run {}", options.command[0].display()));
        }
        let started = std::time::Instant::now();
        if let Err(error) = session.save() {
            eprintln!("rke2-sandbox: cannot save the state: {error:#}");
        }
        // A large world is saved less often, so that saving never takes much of the time.
        pause = SAVE_EVERY.max(started.elapsed() * 20);
    }
}
