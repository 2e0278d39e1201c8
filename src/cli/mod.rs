//! The commands that people run. They log in from the `ARM_*` variables or the Azure CLI.

mod install;
mod issuer;
mod status;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use azure::{Azure, Settings};
use clap::Parser;
use secrecy::ExposeSecret;

use crate::engine::access::{self, DEFAULT_GROUP, DEFAULT_USER};
use crate::engine::{Clock, Engine, Warning, identity};
use crate::error::{Error, Result};
use crate::spec::{ClusterId, Subject, Tags, Timespan};

/// A Terraform provider for RKE2 clusters on Azure. Terraform starts it by itself; these commands are for you.
#[derive(Parser)]
#[command(name = "terraform-provider-rke2", version)]
enum Command {
    /// Put this binary in Terraform's local plugin mirror
    Install {
        /// The mirror to use instead of the one that Terraform and OpenTofu search by default
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Print a kubeconfig with a short-lived certificate, or one that signs in with Entra ID
    Kubeconfig {
        /// The id of the rke2_cluster
        cluster_id: ClusterId,
        /// Sign in with Entra ID, through kubelogin. The file holds no key, and making it needs only Reader
        #[arg(long, conflicts_with_all = ["ttl", "username", "groups"])]
        entra: bool,
        /// For how long the certificate is valid [default: 1h]
        #[arg(long)]
        ttl: Option<Timespan>,
        /// The user that Kubernetes sees
        #[arg(long, default_value = DEFAULT_USER)]
        username: Subject,
        /// That user's groups, with commas between them or the option repeated
        #[arg(long, visible_alias = "group", value_delimiter = ',', default_value = DEFAULT_GROUP)]
        groups: Vec<Subject>,
    },
    /// Store the documents of the workload identity issuer again, or write them to files for you to host
    PublishIssuer {
        /// The id of the rke2_cluster
        cluster_id: ClusterId,
        /// The folder that stands for the issuer's URL
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Show the nodes, their versions, etcd's voters and the step under way
    Status {
        /// The id of the rke2_cluster
        cluster_id: ClusterId,
        /// Show them again whenever they change, until interrupted
        #[arg(long)]
        watch: bool,
    },
    /// Store an etcd snapshot now, and print its name
    Snapshot {
        /// The id of the rke2_cluster
        cluster_id: ClusterId,
    },
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::refused("The command could not start", error));
    match runtime.and_then(|runtime| runtime.block_on(run(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("Error: {}\n\n{error}", error.summary());
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Install { dir } => print(&format!("Installed {}\n", install::install(dir)?.display())),
        Command::Kubeconfig { cluster_id, entra: true, .. } => {
            print(&identity::kubeconfig(&engine()?, &cluster_id).await?)
        }
        Command::Kubeconfig { cluster_id, ttl, username, groups, entra: false } => {
            let groups: Vec<_> = groups.iter().map(ToString::to_string).collect();
            let ttl = ttl.map_or(access::DEFAULT_TTL, Timespan::duration);
            let (_, minted) = access::kubeconfig(&engine()?, &cluster_id, &username, &groups, ttl).await?;
            if let Some(Warning { summary, detail }) = access::lasting_admin(&groups, ttl) {
                eprintln!("Warning: {summary}\n\n{detail}");
            }
            print(minted.raw.expose_secret())
        }
        Command::PublishIssuer { cluster_id, dir } => {
            print(&issuer::publish(&engine()?, &cluster_id, dir.as_deref()).await?)
        }
        Command::Status { cluster_id, watch } => status::show(&engine()?, &cluster_id, watch).await,
        Command::Snapshot { cluster_id } => print(&format!("{}\n", access::snapshot(&engine()?, &cluster_id).await?)),
    }
}

fn engine() -> Result<Engine> {
    let settings = Settings::default().or_env(|name| std::env::var(name).ok())?;
    Ok(Engine::new(Azure::new(settings), Tags::new(), Clock::default()))
}

/// Unlike `print!`, this does not panic when the reader has gone.
fn print(text: &str) -> Result<()> {
    std::io::stdout().write_all(text.as_bytes()).map_err(|error| Error::refused("The output was lost", error))
}
