//! A stand-in for `rke2`. It decides as RKE2 does, and runs real etcd and Kubernetes.

mod agent;
mod bootstrap;
mod credentials;
mod datastore;
mod deploy;
mod election;
pub mod helm;
mod images;
mod kubelet;
mod listener;
mod local_etcd;
mod log;
mod loops;
mod members;
pub mod pods;
mod remote;
mod rotation;
mod server;
mod settings;
mod snapshot;
mod supervisor;

use std::io::Write;

use anyhow::{anyhow, ensure};
use sandbox_nodes::rke2_config::Role;

use self::log::{info, log};
use self::settings::{Settings, has_fault};
use super::systemd::{Verb, ask};
use crate::layout::VERSION_VARIABLE;

pub async fn run(arguments: Vec<String>) -> anyhow::Result<u8> {
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    let outcome = async {
        match &words[..] {
            ["--version" | "-v"] => {
                Ok(writeln!(std::io::stdout(), "rke2 version {}", std::env::var(VERSION_VARIABLE)?)?)
            }
            ["server", flags @ ..] => server::run(start(Role::Server, flags).await?).await,
            ["agent", flags @ ..] => agent::run(start(Role::Agent, flags).await?).await,
            ["etcd-snapshot", "save", flags @ ..] => snapshot::on_demand(&Settings::read(flags)?).await,
            _ => Err(anyhow!("the sandbox's rke2 knows only server, agent, etcd-snapshot save and --version")),
        }
    };
    Ok(outcome.await.map_or_else(
        |error| {
            log("fatal", &format!("{error:#}"));
            1
        },
        |()| 0,
    ))
}

async fn start(role: Role, flags: &[&str]) -> anyhow::Result<Settings> {
    let settings = Settings::read(flags)?;
    info(&format!("Starting rke2 {}", settings.version));
    settings.record(role)?;
    ensure!(!has_fault("rke2-exits", role), "the fault rke2-exits is on");
    settings.check(role)?;
    images::find(&settings, role).await?;
    Ok(settings)
}

/// `rke2-killall.sh`, which stops the pods as well as RKE2.
pub async fn kill_all() -> anyhow::Result<u8> {
    for unit in ["rke2-server", "rke2-agent"] {
        // As in the script, a unit that does not exist is no failure.
        let _ = ask(Verb::Stop, unit, true).await;
    }
    pods::stop_all().await;
    Ok(0)
}
