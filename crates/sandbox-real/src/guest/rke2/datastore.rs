//! Starts this server's etcd member: by founding, joining, resuming or resetting (k3s `pkg/etcd/etcd.go`).

use std::path::Path;

use anyhow::{Context, bail, ensure};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::credentials::{self, tls};
use super::local_etcd::{DIRECTORY, local};
use super::log::info;
use super::loops::retry;
use super::pods::{self, API_SERVER_URL};
use super::remote::Remote;
use super::settings::Settings;
use super::{bootstrap, listener};
use crate::etcd::{Etcd, Member};
use crate::layout::RESET_FLAG;
use crate::{files, layout, pki, process};

pub fn is_initialized() -> bool {
    Path::new(layout::ETCD_LOG).is_dir()
}

/// The member's name: the node's, with a suffix that lasts as long as the data.
pub fn name(settings: &Settings) -> anyhow::Result<String> {
    let path = format!("{DIRECTORY}/name");
    files::read(&path).or_else(|_| {
        let name = format!("{}-{}", settings.node, &pki::random_hex()[..8]);
        files::write(path, &name, 0o600).map(|()| name)
    })
}

/// Starts the member, and waits until it is a voter in a cluster with quorum. Without data it joins `remote`, or else
/// founds a cluster.
pub async fn start(settings: &Settings, remote: Option<&Remote>) -> anyhow::Result<()> {
    files::remove(RESET_FLAG)?;
    match remote {
        _ if is_initialized() => run(settings, Vec::new()).await?,
        Some(remote) => join(settings, remote).await?,
        None => {
            info("Starting etcd for new cluster, cluster-reset=false");
            files::write(layout::FOUNDED, "", 0o644)?;
            run(settings, vec![format!("initial-cluster={}={}", name(settings)?, peer_url(settings))]).await?;
        }
    }
    if let Some(remote) = remote {
        retry("Waiting to be promoted", async || promote(settings, remote).await).await;
    }
    retry("Failed to test etcd connection", async || local().run(&["get", "health"], "").await).await;
    Ok(())
}

async fn join(settings: &Settings, remote: &Remote) -> anyhow::Result<()> {
    let (name, peer_url) = (name(settings)?, peer_url(settings));
    let add = async || {
        let (members, etcd) = cluster(remote).await?;
        if members.iter().any(|member| member.node() == settings.node && member.name != name) {
            return Ok(Err("duplicate node name found, please use a unique name for this node"));
        }
        let (own, others): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| {
            member.address() == Some(settings.address) && (member.name.is_empty() || member.name == name)
        });
        if own.is_empty() {
            etcd.run(&["member", "add", &name, "--learner", "--peer-urls", &peer_url], "").await?;
        }
        Ok(Ok(others))
    };
    let others = retry("Waiting for other members to finish joining etcd cluster", add).await;
    let others = others.map_err(anyhow::Error::msg).context("etcd cluster join failed")?;
    let others = others.iter().map(|member| format!("{}={},", member.name, member.peer_urls.concat()));
    let cluster = format!("initial-cluster={}{name}={peer_url}", others.collect::<String>());
    info(&format!("Starting etcd to join cluster with {cluster}"));
    run(settings, vec![cluster, "initial-cluster-state=existing".into()]).await
}

/// In RKE2 the leader promotes a learner that has caught up, on a 15-second round. Here the learner asks, at once.
async fn promote(settings: &Settings, remote: &Remote) -> anyhow::Result<()> {
    TcpStream::connect((settings.address, 2379)).await.context("etcd has not started")?;
    let (members, etcd) = cluster(remote).await?;
    match members.iter().find(|member| member.learner && member.address() == Some(settings.address)) {
        Some(learner) => etcd.change("promote", learner).await,
        None => Ok(()),
    }
}

/// The members, and a client of any one voter.
async fn cluster(remote: &Remote) -> anyhow::Result<(Vec<Member>, Etcd)> {
    let members: Vec<Member> = remote.get("/db/info", &[]).await?;
    let voters: Vec<_> = members.iter().filter(|member| !member.learner).filter_map(Member::address).collect();
    Ok((members, Etcd::at(fastrand::choice(voters).context("etcd has no voter")?)))
}

/// `--cluster-reset`: makes this server the only member, of its own data or of a snapshot's.
pub async fn reset(settings: &Settings, password: &str) -> anyhow::Result<()> {
    let snapshot = settings.text("cluster-reset-restore-path");
    if snapshot.is_none() && Path::new(RESET_FLAG).exists() {
        bail!(
            "Managed etcd cluster membership was previously reset, please remove the cluster-reset flag and start rke2 \
             normally. If you need to perform another cluster reset, you must first manually delete {RESET_FLAG}"
        );
    }
    pods::stop_all().await;
    credentials::generate(settings, password)?;
    files::write(RESET_FLAG, "", 0o600)?;
    files::remove(tls(listener::CACHE))?;
    if let Some(snapshot) = &snapshot {
        restore(settings, snapshot).await?;
    }
    run(settings, vec!["force-new-cluster".into()]).await?;
    retry("Failed to test etcd connection", async || local().run(&["get", "health"], "").await).await;
    let stored = bootstrap::load().await;
    pods::stop_all().await;
    if let Some(stored) = stored? {
        let stored = stored.open(password)?;
        bootstrap::edit(|disk| disk.reconcile(&stored, true))?;
        // The certificates from before were signed by authorities that are now gone.
        credentials::generate(settings, password)?;
    }
    files::write(layout::RESET, "", 0o644)?;
    info("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.");
    Ok(())
}

async fn restore(settings: &Settings, snapshot: &str) -> anyhow::Result<()> {
    // With S3 on, the path is taken for the name of an object, and the sandbox has no S3.
    ensure!(!settings.is_set("etcd-s3"), "failed to download snapshot {snapshot} from S3");
    ensure!(Path::new(snapshot).is_file(), "etcd: snapshot path does not exist: {snapshot}");
    if Path::new(DIRECTORY).exists() {
        std::fs::rename(DIRECTORY, format!("{DIRECTORY}-old-{}", time::OffsetDateTime::now_utc().unix_timestamp()))?;
    }
    let name = format!("{}-{}", settings.node, &pki::random_hex()[..8]);
    let peer_url = peer_url(settings);
    let program = Some(layout::program("etcdutl")).filter(|path| Path::new(path).exists());
    let mut command = Command::new(program.unwrap_or(layout::program("etcdctl")));
    command.args(["snapshot", "restore", snapshot, "--data-dir", DIRECTORY, "--name", &name]);
    command.args(["--initial-cluster", &format!("{name}={peer_url}"), "--initial-advertise-peer-urls", &peer_url]);
    process::output(&mut command, "").await?;
    files::write(format!("{DIRECTORY}/name"), name, 0o600)
}

fn peer_url(settings: &Settings) -> String {
    format!("https://{}:2380", settings.address)
}

async fn run(settings: &Settings, mut flags: Vec<String>) -> anyhow::Result<()> {
    let address = settings.address;
    flags.extend([
        format!("name={}", name(settings)?),
        format!("data-dir={DIRECTORY}"),
        format!("listen-client-urls=https://127.0.0.1:2379,https://{address}:2379,{API_SERVER_URL}"),
        format!("advertise-client-urls=https://{address}:2379"),
        format!("listen-peer-urls={}", peer_url(settings)),
        format!("initial-advertise-peer-urls={}", peer_url(settings)),
        "enable-grpc-gateway=false".into(),
        "heartbeat-interval=250".into(),
        "election-timeout=2500".into(),
    ]);
    for (prefix, stem, authority) in [("", "server-client", "server-ca"), ("peer-", "peer-server-client", "peer-ca")] {
        flags.extend([
            format!("{prefix}cert-file={}", tls(&format!("etcd/{stem}.crt"))),
            format!("{prefix}key-file={}", tls(&format!("etcd/{stem}.key"))),
            format!("{prefix}trusted-ca-file={}", tls(&format!("etcd/{authority}.crt"))),
            format!("{prefix}client-cert-auth"),
        ]);
    }
    pods::start(settings, "etcd", flags).await
}
