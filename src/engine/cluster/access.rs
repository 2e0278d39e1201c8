//! Carries out the steps of `lifecycle::cluster::access` in an apply.
//!
//! A DNS record can be found again only through a configuration that names it: the state's, or the one in the servers'
//! model. So a record is written after the model, and one that only the model knows of is deleted before.

use lifecycle::cluster::Issuers;

use super::reconciler::{Apply, Issuer};
use crate::engine::execute::ServerSteps;
use crate::engine::execute::endpoints::{self, Hosted};
use crate::engine::execute::scale_set;
use crate::engine::retry::{ATTEMPTS, retry};
use crate::error::{Error, Result};
use crate::node::issuer::Site;
use crate::node::protocol::{Jwk, Request};
use crate::spec::{Cluster, Config};

/// The attributes whose edit can give the issuer other keys, or another URL.
const CHANGE_KEYS: [&str; 3] = ["workload_identity", "etcd_snapshot_restore", "rotation"];

impl Apply<'_> {
    pub(super) async fn host_issuer(&self) -> Result<Hosted> {
        let account = self.cluster.issuer_account().expect("the planner was told that we host it");
        // Until the model names the account, only this has the next plan come back for it if the edit is reverted.
        if let Some(stored) = self.inventory.stored.as_ref().filter(|stored| !stored.cluster.hosts_issuer()) {
            scale_set::reopen(self.lease.run, &stored.scale_set.id).await?;
        }
        endpoints::host_issuer(self.lease.scope, &account).await
    }

    /// Those of the model that this run has written last, or is about to write first.
    pub(super) fn issuers(&self) -> Issuers {
        let Issuer { hosted, is_switched } = &self.replies.issuer;
        let built = self.inventory.stored.as_ref().map(|stored| (&stored.cluster, &stored.facts));
        let first = self.cluster.first_issuers(hosted.as_ref().map(|it| it.issuer_url.as_str()), built, self.prior);
        if *is_switched { first.switched() } else { first }
    }

    /// Has a server store the keys that it accepts, or tells the user who hosts them. Returns whether all is well, which
    /// it must be if it is `required`.
    pub(super) async fn publish_keys(&self, required: bool) -> Result<bool> {
        let is_published = self.publish_through(&self.server_steps(), None, required).await?;
        if self.replies.issuer.hosted.is_none() {
            self.warn_of_own_issuer();
        }
        Ok(is_published)
    }

    /// The first of those, with a key that no server has yet `also`.
    pub(super) async fn publish_through(
        &self,
        steps: &ServerSteps<'_>,
        also: Option<Jwk>,
        required: bool,
    ) -> Result<bool> {
        let Some(Hosted { issuer_url, container_url }) = &self.replies.issuer.hosted else { return Ok(true) };
        let run = self.lease.run;
        let audience = run.engine.azure.cloud().await?.storage_audience(container_url);
        let site = Site::new(issuer_url, container_url.clone(), audience);
        let request = Request::Publish { site: Some(site), also: Vec::from_iter(also) };
        let Err(error) = retry(run, ATTEMPTS, || steps.tell(&[], request.clone())).await else {
            return Ok(true);
        };
        let summary = format!("The keys of the cluster {} were not published", self.cluster.name);
        let detail = format!(
            "{error}\n\nMicrosoft Entra ID cannot check pods' tokens without them. Let the servers reach \
             {container_url}, and apply again."
        );
        if required {
            return Err(Error::attribute("workload_identity", summary, detail));
        }
        run.warn(summary, detail);
        Ok(false)
    }

    fn warn_of_own_issuer(&self) {
        let is_news = |prior: &Cluster| prior.edits(self.cluster).iter().any(|edit| CHANGE_KEYS.contains(&edit.name));
        let Some(url) = self.cluster.own_issuer_url().filter(|_| self.prior.is_none_or(is_news)) else { return };
        let detail = format!(
            "Pods get no tokens from Microsoft Entra ID until {url} serves its present keys. This writes the two files \
             to upload there:\n\n  terraform-provider-rke2 publish-issuer {} --dir issuer",
            self.cluster.ids().api_balancer()
        );
        self.lease.run.warn(format!("Publish the issuer of the cluster {}", self.cluster.name), detail);
    }

    pub(super) async fn name_api(&self) -> Result<()> {
        let record = self.cluster.api_record().expect("the planner was told that we keep one");
        record.ensure(&self.lease.scope.azure, &self.facts().private_address).await
    }

    /// Deletes the record of an apply that did not finish, if this one wants another.
    pub(super) async fn drop_abandoned_record(&self) -> Result<()> {
        let known = [Some(self.cluster), self.prior].map(|cluster| cluster?.api_record());
        let stored = self.inventory.stored.as_ref().and_then(|stored| stored.cluster.api_record());
        endpoints::remove_record(self.lease.run, Some(stored).filter(|record| !known.contains(record)).flatten()).await
    }

    /// Deletes the record and the issuer that only the earlier settings needed.
    pub(super) async fn prune_endpoints(&self) -> Result<()> {
        let stale =
            self.prior.and_then(Cluster::api_record).filter(|old| Some(old) != self.cluster.api_record().as_ref());
        endpoints::remove_record(self.lease.run, stale).await?;
        if self.cluster.hosts_issuer() {
            return Ok(());
        }
        let is_expected = self.prior.is_some_and(|prior| prior.hosts_issuer());
        endpoints::remove_issuer(self.lease.scope, &self.cluster.ids(), is_expected).await
    }
}
