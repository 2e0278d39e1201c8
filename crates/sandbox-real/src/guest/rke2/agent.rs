//! `rke2 agent`, and the part of it that servers run too (k3s `pkg/agent`).

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use sandbox_nodes::encoding::to_base64;
use sandbox_nodes::rke2_config::{Role, Token};
use tokio::net::{TcpListener, TcpStream, UnixDatagram, UnixListener};
use tokio::time::{sleep, timeout};

use super::kubelet::{HEARTBEAT, Kubelet};
use super::log::info;
use super::loops::{on_change, retry};
use super::remote::Remote;
use super::settings::{Settings, has_fault};
use super::supervisor::{CERTIFICATE, NODE_NAME, NODE_PASSWORD};
use super::{credentials, pods};
use crate::kube::Kube;
use crate::layout::{self, DATA};
use crate::pki::{self, Pair};
use crate::{files, splice};

const PASSWORD: &str = "/etc/rancher/node/password";

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let token = Token::parse(&settings.secret("token")?.context("--token is required")?)?;
    let url = settings.text("server").context("--server is required")?;
    start_runtime()?;
    tokio::try_join!(balance(&url, &token), run_node(&settings, Role::Agent, &url, &token))?;
    Ok(())
}

/// Unpacks RKE2's programs, and opens containerd's socket for as long as this process lives.
pub fn start_runtime() -> anyhow::Result<()> {
    for program in ["kubectl", "crictl"] {
        files::link(layout::program(program), format!("{DATA}/bin/{program}"))?;
    }
    files::write(
        format!("{DATA}/agent/etc/crictl.yaml"),
        format!("runtime-endpoint: unix://{}\n", pods::SOCKET),
        0o600,
    )?;
    files::write(format!("{DATA}/agent/containerd/containerd.log"), "containerd successfully booted\n", 0o600)?;
    std::fs::create_dir_all("/run/k3s/containerd")?;
    files::remove(pods::SOCKET)?;
    let socket = UnixListener::bind(pods::SOCKET)?;
    tokio::spawn(async move { while socket.accept().await.is_ok() {} });
    Ok(())
}

/// Gets the kubelet's certificate, for which it waits without limit, and runs the kubelet.
pub async fn run_node(settings: &Settings, role: Role, url: &str, token: &Token) -> anyhow::Result<()> {
    let is_new = !Path::new(PASSWORD).exists();
    let password = files::read(PASSWORD).or_else(|_| {
        let password = pki::random_hex();
        files::write(PASSWORD, &password, 0o600).map(|()| password)
    })?;
    let (authority, client) = retry("Waiting to retrieve agent configuration; server is not ready", async || {
        let remote = Remote::validate(url, token, "node").await?;
        let headers = [(NODE_NAME, &*settings.node), (NODE_PASSWORD, password.trim()), (CERTIFICATE, &certificate())];
        let client: Pair = remote.get("/v1-rke2/client-kubelet.crt", &headers).await?;
        Ok((remote.authority, client))
    })
    .await;
    client.write(format!("{DATA}/agent/client-kubelet"))?;
    files::write(format!("{DATA}/agent/server-ca.crt"), &authority, 0o600)?;
    files::write(format!("{DATA}/agent/kubelet.kubeconfig"), credentials::kubeconfig(&authority, &client)?, 0o600)?;

    let kube = Kube::new("127.0.0.1", &authority, &client)?;
    let mut kubelet = Kubelet::new(settings, kube.clone());
    retry("Unable to register node with API server", async || kubelet.register().await).await;
    info("rke2 is up and running");
    if let Some(socket) = std::env::var_os("NOTIFY_SOCKET") {
        UnixDatagram::unbound()?.send_to(b"READY=1", socket).await?;
    }
    let mut held = is_new;
    on_change("kubelet", &kube, &[&kubelet.pods()], HEARTBEAT, async || {
        held &= has_fault("never-ready", role);
        kubelet.sync(held).await
    })
    .await;
    Ok(())
}

/// A node that has joined before gets in on this, whatever its token's password.
fn certificate() -> String {
    to_base64(files::read(format!("{DATA}/agent/client-kubelet.crt")).unwrap_or_default())
}

/// An agent's own port 6443, which leads to any API server that it has heard of, or else to the host of `url`.
async fn balance(url: &str, token: &Token) -> anyhow::Result<()> {
    let fallback = url::Url::parse(url)?.host_str().context("--server has no host")?.to_owned();
    let listener = TcpListener::bind("127.0.0.1:6443").await?;
    let known = Arc::new(Mutex::new(Vec::<String>::new()));
    let learn = async {
        let remote =
            retry("Failed to validate connection to cluster", async || Remote::validate(url, token, "node").await);
        let remote = remote.await;
        loop {
            if let Ok(servers) = remote.get("/v1-rke2/apiservers", &[(CERTIFICATE, &certificate())]).await {
                *known.lock().unwrap_or_else(PoisonError::into_inner) = servers;
            }
            sleep(Duration::from_secs(10)).await;
        }
    };
    let forward = async {
        loop {
            let (mut client, _) = listener.accept().await?;
            let mut hosts = known.lock().unwrap_or_else(PoisonError::into_inner).clone();
            fastrand::shuffle(&mut hosts);
            hosts.push(fallback.clone());
            tokio::spawn(async move {
                for host in hosts {
                    if let Ok(Ok(mut server)) = timeout(Duration::from_secs(1), TcpStream::connect((host, 6443))).await
                    {
                        return splice::splice(&mut client, &mut server).await;
                    }
                }
            });
        }
    };
    tokio::select! { outcome = learn => outcome, outcome = forward => outcome }
}
