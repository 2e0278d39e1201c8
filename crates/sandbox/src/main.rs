//! The `rke2-sandbox` command.

mod child;
mod control;
mod environment;
mod flags;
mod run;
mod state;

use std::io::Write;
use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use self::control::{Done, Order};
use self::flags::{Run, Token};

/// A local Azure on which to rehearse and test RKE2 clusters. Nothing that it does reaches real Azure.
#[derive(Parser)]
#[command(name = "rke2-sandbox", version)]
struct Cli {
    /// Where the simulated world is kept between runs
    #[arg(long, global = true, value_name = "DIR", default_value = ".rke2-sandbox")]
    state: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the sandbox, run a command in it, and exit with its status, or non-zero on a violation
    Run(Run),
    /// Show what exists, and any violations
    Report {
        /// Print everything, as JSON
        #[arg(long)]
        json: bool,
    },
    /// Make one ARM call as somebody else, wait for its end, and print the reply
    Arm { method: String, path: String, json: Option<String> },
    /// Send one request to a vault's or a storage account's own host as somebody else, and print the reply
    Data {
        method: String,
        url: String,
        #[arg(allow_hyphen_values = true)]
        body: Option<String>,
        #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
        headers: Vec<String>,
    },
    /// Print the access token that a user would get by signing in to an application with Entra ID
    Token(Token),
    /// Run a program as root inside a VM, wait for its end, and print its output
    Exec {
        node: String,
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Print the nodes at which a TCP connection would arrive, or fail and say what blocks it. No packet is sent
    Connect {
        /// A node's name, or any IPv4 address
        from: String,
        #[arg(value_name = "ADDRESS:PORT")]
        to: SocketAddrV4,
    },
    /// Let the client also log in with this certificate, in PEM or DER
    RegisterCertificate { file: PathBuf },
    /// Turn a fault on, or with `clear` all of them off. An unknown name lists them
    Fault {
        name: String,
        #[arg(allow_hyphen_values = true)]
        argument: Option<String>,
    },
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(status) = sandbox_real::stand_in() {
        return status;
    }
    let cli = Cli::parse();
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| runtime.block_on(execute(cli)));
    result.unwrap_or_else(|error| {
        eprintln!("rke2-sandbox: {error:#}");
        ExitCode::FAILURE
    })
}

async fn execute(Cli { state, command }: Cli) -> anyhow::Result<ExitCode> {
    let order = match command {
        Command::Run(run) => return run::run(&state, run).await,
        Command::Report { json } => Order::Report { json },
        Command::Exec { node, command } => Order::Exec { node, command },
        Command::Data { method, url, body, headers } => Order::Data { method, url, body, headers },
        Command::Token(token) => Order::Token(token.into()),
        Command::Connect { from, to } => Order::Connect { from, to },
        Command::RegisterCertificate { file } => {
            Order::RegisterCertificate(std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?)
        }
        Command::Fault { name, argument } => Order::Fault { name, argument },
        Command::Arm { method, path, json } => {
            let body = json.map(|json| serde_json::from_str(json.trim_start_matches('\u{feff}'))).transpose();
            Order::Arm { method, path, body: body.context("the body is not JSON")? }
        }
    };
    let Done { output, bytes, errors, status, failure } = control::send(&state, order).await?;
    eprint!("{errors}");
    match std::io::stdout().write_all(&[output.as_bytes(), &bytes].concat()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => failure.map_or(Ok(status.into()), |failure| Err(anyhow::anyhow!(failure))),
    }
}
