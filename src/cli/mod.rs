//! The commands that people run. They log in from the `ARM_*` variables or the Azure CLI.

mod cluster;
mod install;
mod issuer;
mod report;
mod snapshots;
mod status;
mod text;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use azure::{Azure, Settings};
use clap::Parser;
use secrecy::ExposeSecret;

use self::cluster::{Cluster, Reference};
use crate::engine::access::{self, DEFAULT_GROUP, DEFAULT_USER};
use crate::engine::{Clock, Engine, Run, Warning, identity, logs, replace};
use crate::error::{Error, Result};
use crate::spec::{ClusterId, GroupName, Subject, Tags, Timespan, VaultId};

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
        #[command(flatten)]
        cluster: Cluster,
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
        #[command(flatten)]
        cluster: Cluster,
        /// The folder that stands for the issuer's URL
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Show the nodes and why any is not Ready, etcd's voters, what is wrong, and the step under way
    Status {
        #[command(flatten)]
        cluster: Cluster,
        /// Show them again whenever they change, until interrupted
        #[arg(long)]
        watch: bool,
        /// Print JSON. With --watch, one line for each change
        #[arg(long)]
        json: bool,
        /// Exit with status 1 unless all is well
        #[arg(long, conflicts_with = "watch")]
        check: bool,
    },
    /// Print the logs of a node's boot, RKE2, kubelet and containerd
    Logs {
        #[command(flatten)]
        cluster: Cluster,
        /// The Node's name, or its VM's name or id in Azure
        node: String,
        /// How many lines of each log [default: 1000, or as many as come in two minutes]
        #[arg(short = 'n', long, value_parser = clap::value_parser!(u32).range(1..=20_000))]
        lines: Option<u32>,
    },
    /// Replace one node: add a new one, drain the old one, and delete it
    Replace {
        #[command(flatten)]
        cluster: Cluster,
        /// The Node's name, or its VM's name or id in Azure
        node: String,
    },
    /// List the etcd snapshots in a cluster's statestore, newest first
    Snapshots {
        /// The id of the rke2_cluster, or its name with --resource-group
        #[arg(required_unless_present = "statestore")]
        cluster: Option<Reference>,
        /// The cluster's resource group, in the subscription of ARM_SUBSCRIPTION_ID or of the Azure CLI
        #[arg(short = 'g', long)]
        resource_group: Option<GroupName>,
        /// The id of an rke2_statestore, in place of the cluster: for one that is gone, or for a replica
        #[arg(long, conflicts_with_all = ["cluster", "resource_group"])]
        statestore: Option<VaultId>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Store an etcd snapshot now, and print its name
    Snapshot {
        #[command(flatten)]
        cluster: Cluster,
    },
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::refused("The command could not start", error));
    match runtime.and_then(|runtime| runtime.block_on(run(command))) {
        Ok(code) => code,
        Err(error) => {
            tell(&format!("Error: {}\n\n{error}", error.summary()));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Install { dir } => print(&format!("Installed {}\n", install::install(dir)?.display())),
        Command::Kubeconfig { cluster, entra: true, .. } => {
            let (engine, id) = open(cluster).await?;
            print(&identity::kubeconfig(&engine, &id).await?)
        }
        Command::Kubeconfig { cluster, ttl, username, groups, entra: false } => {
            let (engine, id) = open(cluster).await?;
            let groups: Vec<_> = groups.iter().map(ToString::to_string).collect();
            let ttl = ttl.map_or(access::DEFAULT_TTL, Timespan::duration);
            let (_, minted) = access::kubeconfig(&engine, &id, &username, &groups, ttl).await?;
            warn(access::lasting_admin(&groups, ttl));
            print(minted.raw.expose_secret())
        }
        Command::PublishIssuer { cluster, dir } => {
            let (engine, id) = open(cluster).await?;
            print(&issuer::publish(&engine, &id, dir.as_deref()).await?)
        }
        Command::Status { cluster, watch: true, json, .. } => {
            let (engine, id) = open(cluster).await?;
            status::watch(&engine, &id, json).await
        }
        Command::Status { cluster, watch: false, json, check } => {
            let (engine, id) = open(cluster).await?;
            let is_well = status::show(&engine, &id, json).await?;
            return Ok(if check && !is_well { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        Command::Logs { cluster, node, lines } => {
            let (engine, id) = open(cluster).await?;
            let progress = |read: usize, size: usize| tell(&format!("Read {}% of the logs", 100 * read / size));
            print(&text::printable(&logs::read(&engine, &id, &node, lines, progress).await?))
        }
        Command::Replace { cluster, node } => {
            let (engine, id) = open(cluster).await?;
            let run = Run::new(&engine).telling(&tell);
            let replaced = replace::replace(&run, &id, &node, interrupt()).await;
            warn(run.take_warnings());
            print(&format!("{}\n", replaced?))
        }
        Command::Snapshot { cluster } => {
            let (engine, id) = open(cluster).await?;
            print(&format!("{}\n", access::snapshot(&engine, &id).await?))
        }
        Command::Snapshots { cluster: Some(cluster), resource_group, json, .. } => {
            let (engine, id) = open(Cluster::new(cluster, resource_group)).await?;
            print(&snapshots::of_cluster(&engine, &id, json).await?)
        }
        Command::Snapshots { cluster: None, statestore, json, .. } => {
            let statestore = statestore.expect("clap demands one of the two");
            print(&snapshots::list(&engine()?, &statestore, None, json).await?)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn open(cluster: Cluster) -> Result<(Engine, ClusterId)> {
    let engine = engine()?;
    let id = cluster.id(&engine).await?;
    Ok((engine, id))
}

/// Completes at Ctrl-C. If that cannot be caught, it ends the process as usual.
async fn interrupt() {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending::<()>().await;
    }
}

fn warn(warnings: impl IntoIterator<Item = Warning>) {
    warnings.into_iter().for_each(|Warning { summary, detail }| tell(&format!("Warning: {summary}\n\n{detail}")));
}

/// Writes to standard error. Work goes on if nobody reads that any more.
fn tell(text: &str) {
    writeln!(std::io::stderr(), "{}", text::printable(text)).unwrap_or_default();
}

fn engine() -> Result<Engine> {
    let settings = Settings::default().or_env(|name| std::env::var(name).ok())?;
    Ok(Engine::new(Azure::new(settings), Tags::new(), Clock::default()))
}

/// Unlike `print!`, this does not panic when the reader has gone.
fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .map_err(|error| Error::refused("The output was lost", error))
}
