//! The ways on that an error can name, and how the operator takes each.
//!
//! A way is taken only if the error's text names it. One that loses data is taken only if the story has done harm that
//! calls for it, or a provider could pass by breaking a cluster and asking for a restore.

use acceptance_tests::{CLUSTER, POOL, STORE};
use anyhow::{Result, ensure};
use sandbox_azure::id;

use super::Story;
use super::config::Extent;
use crate::wire::Troubles;

impl Story {
    /// Whether `errors` name a way on, which has then been taken.
    pub async fn take_way_on(&mut self, errors: &str) -> Result<bool> {
        let says = |words: &str| errors.contains(words);
        let is_revert = self.config.version < self.newest_version && says("cannot move to this version");
        let may_restore = says("etcd_snapshot_restore") && self.backup.is_some();
        let way = if says("import {") {
            for id in errors.split("id = \"").skip(1).filter_map(|rest| rest.split('"').next()) {
                self.import(id).await?;
            }
            "way on: import"
        } else if says("deletion_protection = false")
            && (self.config.extent != Extent::Everything || self.replaces_cluster)
        {
            self.unprotect().await;
            "way on: lift the protection"
        } else if says("The restore failed on") && says("killed by a sandbox fault") {
            // It was tried on a server that the story has killed, and the error asks for the cause to be corrected.
            self.heal().await?;
            "way on: repair the server that restores"
        } else if let Some(blocked) = errors.split_once(" is not a Ready voter or takes no command") {
            let (name, report) = (blocked.0.rsplit(' ').next().unwrap_or_default(), self.sandbox.report().await);
            for vm in report.vms.iter().filter(|vm| vm.name.eq_ignore_ascii_case(name)) {
                super::faults::act_on(&self.sandbox, &vm.id, "restart").await?;
            }
            self.disturb().await;
            "way on: restart the server that holds up a rotation"
        } else if says("identity was deleted") && says("terraform-provider-rke2 snapshot") {
            self.back_up().await?;
            self.ask_for_restore();
            "way on: take a snapshot, and restore it"
        } else if may_restore && (is_revert || self.may_lose_data) {
            self.ask_for_restore();
            self.may_lose_data = false;
            "way on: restore"
        } else if is_revert {
            self.config.version = self.newest_version;
            "way on: finish the upgrade"
        } else if says("-replace") && self.may_lose_data {
            (self.replaces_cluster, self.may_lose_data) = (true, false);
            (self.config.restore, self.backup) = (None, None);
            self.markers.clear();
            "way on: replace the cluster"
        } else if let Some((id, tags)) = self.lost_tags.take_if(|(id, _)| says(id::name(id)) && says("tag")) {
            self.write_tags(&id, tags).await?;
            "way on: put the tags back"
        } else {
            return Ok(false);
        };
        self.tell(way);
        Ok(true)
    }

    pub async fn import(&mut self, id: &str) -> Result<()> {
        let address = match super::config::group(id::name(id)) {
            _ if id.contains("/vaults/") => STORE.to_owned(),
            "demo-api" => CLUSTER.to_owned(),
            name => POOL.replace("general", name.trim_start_matches("demo-")),
        };
        let wire = self.connect(Troubles::default());
        let outcome = self.state.import(&wire, &address, id).await;
        ensure!(!outcome.failed(), "dead end: the import of {address} fails: {}", outcome.errors());
        Ok(())
    }

    /// Names the backup in `etcd_snapshot_restore`, with the version that it was taken under.
    pub fn ask_for_restore(&mut self) {
        let backup = self.backup.take().expect("the story has taken a snapshot");
        // It saves the state before it, and is followed by a change of its own if the servers need one.
        (self.restores, self.changes) = (self.restores + 1, self.changes + 1);
        self.config.restore = Some((backup.name, self.restores));
        (self.config.version, self.newest_version, self.markers) = (backup.version, backup.version, backup.markers);
    }

    /// That apply may fail, as it does on a cluster without servers, and must release the resources all the same.
    async fn unprotect(&mut self) {
        let (extent, replaces) = (self.config.extent, std::mem::take(&mut self.replaces_cluster));
        let has_cluster = !self.state.attributes(CLUSTER).is_null();
        self.config.extent = if has_cluster { Extent::Everything } else { Extent::Statestore };
        self.config.protected = false;
        self.try_once(Troubles::default()).await;
        (self.config.extent, self.replaces_cluster) = (extent, replaces);
    }
}
