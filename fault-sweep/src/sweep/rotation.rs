//! The episode in which credentials are rotated, beside edits, kills and restores.

use anyhow::{Result, ensure};
use sandbox_azure::json::items;
use serde_json::Value;

use super::Story;
use crate::wire::Troubles;

/// What each number of `rotation` replaces, by the report's names.
const REPLACED: [&[&str]; 3] = [
    &["server_token", "agent_token"],
    &["encryption_keys"],
    &[
        "server_token",
        "agent_token",
        "server_ca",
        "client_ca",
        "request_header_ca",
        "etcd_server_ca",
        "etcd_peer_ca",
        "service_keys",
    ],
];

impl Story {
    pub(super) async fn rotate(&mut self) -> Result<()> {
        self.back_up().await?;
        let (before, earlier) = (self.credentials().await, self.config.rotation);
        let raised = self.chance.u8(1..8);
        let raised = [0, 1, 2].map(|kind| raised >> kind & 1 == 1);
        self.config.rotation = [0, 1, 2].map(|kind| earlier[kind] + u32::from(raised[kind]));
        self.tell_of("a rotation", &format!("{:?}", self.config.rotation));

        match self.chance.usize(..6) {
            0 => {
                self.tell("a rotation that is killed and taken back");
                self.kill_rotation().await;
                let wanted = std::mem::replace(&mut self.config.rotation, earlier);
                self.settle().await?;
                self.config.rotation = wanted;
            }
            1 => {
                self.tell("a rotation that is killed, and then a restore");
                self.kill_rotation().await;
                self.ask_for_restore();
            }
            2 => self.edit(),
            _ => {}
        }
        self.converge().await?;
        self.check_revoked(&before, raised).await?;

        if self.backup.is_some() && self.chance.bool() {
            self.tell("a restore from before a rotation");
            self.ask_for_restore();
            self.converge().await?;
            self.check_revoked(&before, raised).await?;
        }
        Ok(())
    }

    async fn kill_rotation(&mut self) {
        let crash_after = Some(self.chance.u64(..40 + 25 * self.config.servers as u64));
        self.try_once(Troubles { crash_after, ..Troubles::default() }).await;
        self.disturb().await;
    }

    async fn credentials(&self) -> Value {
        self.sandbox.report().await.clusters.first().map(|cluster| cluster["credentials"].clone()).unwrap_or_default()
    }

    async fn check_revoked(&self, before: &Value, raised: [bool; 3]) -> Result<()> {
        let now = self.credentials().await;
        for kind in REPLACED.into_iter().zip(raised).filter(|(_, is_raised)| *is_raised).flat_map(|(kinds, _)| kinds) {
            let (old, new) = (items(&before[kind]), items(&now[kind]));
            let is_replaced = !old.is_empty() && !new.is_empty() && old.iter().all(|it| !new.contains(it));
            ensure!(is_replaced, "not rotated: {kind} was {old:?}, and is {new:?}");
        }
        Ok(())
    }
}
