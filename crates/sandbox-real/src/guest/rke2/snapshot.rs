//! etcd snapshots, on demand and on a schedule (k3s `pkg/etcd/snapshot.go`).

use anyhow::{Context, ensure};
use sandbox_nodes::cron::Schedule;
use sandbox_nodes::rke2_config::Token;
use time::OffsetDateTime;

use super::log::{info, warn};
use super::remote::Remote;
use super::settings::Settings;
use super::{credentials, local_etcd};
use crate::etcd::Member;
use crate::{files, layout};

/// `rke2 etcd-snapshot save`, which needs the local server to be running.
pub async fn on_demand(settings: &Settings) -> anyhow::Result<()> {
    let token = Token::parse(files::read(credentials::token_path())?.trim())?;
    let remote = Remote::validate(credentials::LOCAL_URL, &token, "server").await?;
    remote.get::<Vec<Member>>("/db/info", &[]).await?;
    save(settings, &settings.text("name").unwrap_or("on-demand".into())).await?;
    ensure!(!settings.is_set("etcd-s3"), "failed to initialize S3 client: the sandbox has no S3");
    Ok(())
}

pub async fn schedule(settings: &Settings) -> anyhow::Result<()> {
    if settings.is_set("etcd-disable-snapshots") {
        return Ok(());
    }
    let text = settings.text("etcd-snapshot-schedule-cron").unwrap_or("0 */12 * * *".into());
    let Some(schedule) = Schedule::parse(&text) else {
        warn(&format!("No snapshot is scheduled, because the schedule '{text}' cannot be parsed"));
        return Ok(());
    };
    let prefix = settings.text("etcd-snapshot-name").unwrap_or("etcd-snapshot".into());
    let retention = settings.text("etcd-snapshot-retention").map_or(Ok(5), |count| count.parse())?;
    while let Some(pause) = schedule.next_after(OffsetDateTime::now_utc()) {
        tokio::time::sleep(pause).await;
        if let Err(error) = save(settings, &prefix).await {
            warn(&format!("Failed to take scheduled snapshot: {error:#}"));
        }
        let own = files::list(directory(settings)).into_iter().filter(|path| files::name(path).starts_with(&prefix));
        own.rev().skip(retention).try_for_each(files::remove)?;
    }
    Ok(())
}

fn directory(settings: &Settings) -> String {
    let chosen = settings.text("dir").or_else(|| settings.text("etcd-snapshot-dir"));
    chosen.unwrap_or(format!("{}/server/db/snapshots", layout::DATA))
}

async fn save(settings: &Settings, prefix: &str) -> anyhow::Result<()> {
    ensure!(!settings.is_set("etcd-snapshot-compress"), "the sandbox's rke2 cannot compress snapshots");
    let name = format!("{prefix}-{}-{}", settings.node, OffsetDateTime::now_utc().unix_timestamp());
    std::fs::create_dir_all(directory(settings))?;
    let path = format!("{}/{name}", directory(settings));
    local_etcd::local().run(&["snapshot", "save", &path], "").await.context("failed to save snapshot")?;
    info(&format!("Snapshot {name} saved."));
    Ok(())
}
