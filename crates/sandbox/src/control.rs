//! How the commands other than `run` reach a sandbox: the one that they run inside, one that runs on `--state`, or else
//! the world that is saved there. A running one takes a line of JSON on loopback, and answers with another.

use std::net::{SocketAddr, SocketAddrV4};
use std::path::Path;

use anyhow::{Context, ensure};
use sandbox_azure::{Sandbox, User};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::state::{Directory, Session};

/// Holds the [`Address`] of the sandbox that a command runs inside.
pub const VARIABLE: &str = "RKE2_SANDBOX";

#[derive(Serialize, Deserialize)]
pub enum Order {
    Report { json: bool },
    Arm { method: String, path: String, body: Option<Value> },
    Data { method: String, url: String, body: Option<String>, headers: Vec<String> },
    Token(User),
    Exec { node: String, command: Vec<String> },
    Connect { from: String, to: SocketAddrV4 },
    RegisterCertificate(Vec<u8>),
    Fault { name: String, argument: Option<String> },
}

/// What to print, and why the order failed, if it did.
#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub output: String,
    /// Further output, which need not be text.
    #[serde(default)]
    pub bytes: Vec<u8>,
    /// The standard error and the exit status of a program.
    pub errors: String,
    pub status: u8,
    pub failure: Option<String>,
}

/// Where a running sandbox takes orders, and the key that keeps the machine's other users out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub socket: SocketAddr,
    pub key: String,
}

pub async fn send(state: &Path, order: Order) -> anyhow::Result<Done> {
    let address = match std::env::var(VARIABLE) {
        Ok(address) => address,
        Err(_) => match Directory::open(state, matches!(order, Order::Report { .. } | Order::Connect { .. }))? {
            Some(directory) => return offline(directory, order).await,
            None => Directory::address(state)?,
        },
    };
    let Address { socket, key } = serde_json::from_str(&address).with_context(|| format!("{VARIABLE} is not valid"))?;
    ensure!(socket.ip().is_loopback(), "{VARIABLE} does not name this machine");
    let mut stream = TcpStream::connect(socket).await.context("the running sandbox cannot be reached from here")?;
    stream.write_all(format!("{}\n", serde_json::to_string(&(key, order))?).as_bytes()).await?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).await?;
    serde_json::from_slice(&reply).context("the running sandbox gave no answer")
}

async fn offline(directory: Directory, order: Order) -> anyhow::Result<Done> {
    let mut session = Session::resume(directory)?;
    let done = carry_out(&session.sandbox, order).await;
    session.end().await?;
    done
}

pub async fn serve(listener: TcpListener, key: String, sandbox: Sandbox) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer(stream, key.clone(), sandbox.clone()));
    }
}

async fn answer(mut stream: TcpStream, key: String, sandbox: Sandbox) -> anyhow::Result<()> {
    let mut line = String::new();
    BufReader::new(&mut stream).read_line(&mut line).await?;
    let (sent, order): (String, Order) = serde_json::from_str(&line)?;
    ensure!(sent == key, "the key is wrong");
    let done = carry_out(&sandbox, order).await;
    let done = done.unwrap_or_else(|error| Done { failure: Some(format!("{error:#}")), ..Done::default() });
    Ok(stream.write_all(&serde_json::to_vec(&done)?).await?)
}

async fn carry_out(sandbox: &Sandbox, order: Order) -> anyhow::Result<Done> {
    let (output, failure) = match order {
        Order::Report { json: true } => (serde_json::to_string(&sandbox.report().await)? + "\n", None),
        Order::Report { json: false } => (sandbox.report().await.to_string(), None),
        Order::Fault { name, argument } => {
            return sandbox.fault(&name, argument.as_deref()).await.map(|()| Done::default());
        }
        Order::Connect { from, to } => (sandbox.connect(&from, to)?.join("\n") + "\n", None),
        Order::RegisterCertificate(file) => return sandbox.register_certificate(&file).map(|()| Done::default()),
        Order::Token(user) => (sandbox.user_token(&user) + "\n", None),
        Order::Data { method, url, body, headers } => return data(sandbox, &method, &url, body, &headers),
        Order::Exec { node, command } => {
            let ended = sandbox.exec(&node, command).await?;
            return Ok(Done {
                output: ended.stdout,
                errors: ended.stderr,
                status: ended.exit_code as u8,
                ..Done::default()
            });
        }
        Order::Arm { method, path, body } => {
            let outcome = sandbox.arm(&method, &path, body).await?;
            let output = if outcome.body.is_null() { String::new() } else { format!("{:#}\n", outcome.body) };
            (output, (outcome.status >= 400).then(|| format!("ARM answered {}", outcome.status)))
        }
    };
    Ok(Done { output, failure, ..Done::default() })
}

fn data(sandbox: &Sandbox, method: &str, url: &str, body: Option<String>, headers: &[String]) -> anyhow::Result<Done> {
    let mut request = http::Request::builder().method(method.to_ascii_uppercase().as_str()).uri(url);
    for header in headers {
        let (name, value) = header.split_once(':').with_context(|| format!("write '{header}' as 'NAME: VALUE'"))?;
        request = request.header(name.trim(), value.trim());
    }
    let request = request.body(body.unwrap_or_default().into()).context("the method, URL or a header is not valid")?;
    let (head, bytes) = sandbox.data(request)?.into_parts();
    let failure = (!head.status.is_success()).then(|| format!("the service answered {}", head.status.as_u16()));
    Ok(Done { bytes: bytes.into(), failure, ..Done::default() })
}
