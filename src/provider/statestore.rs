//! Plans `rke2_statestore`.

use tfplugin::{Diagnostics, Draft, Plan};

use super::Client;
use super::resource::Planner;
use crate::engine::{Managed, Run};
use crate::error::{Error, Result};
use crate::spec::Statestore;

impl Planner for Statestore {
    const LASTING: &'static [&'static str] = &["name", "resource_group_name", "location"];

    fn check(config: &Draft<Self>, found: &mut Diagnostics) {
        Self::validate(config, found);
    }

    /// What Azure fixes for a vault's life is refused, since a replacement would lose the snapshots.
    async fn plan(_client: &Client, _run: &Run<'_>, plan: &mut Plan<Self>) -> Result<()> {
        let Some(prior) = plan.prior.as_ref().filter(|_| !plan.replaces()) else { return Ok(()) };
        if prior.purge_protection_enabled && plan.planned.get("purge_protection_enabled") == Some(false) {
            let detail = "Azure never turns a vault's purge protection off. Set purge_protection_enabled = true.";
            return Err(Error::attribute("purge_protection_enabled", "Purge protection is for good", detail));
        }
        let (path, days) = ("soft_delete_retention_days", prior.soft_delete_retention_days);
        if plan.planned.get::<u32>(path).is_some_and(|planned| planned != days) {
            let detail = format!("Azure fixes it when a vault is made. Set {path} = {days}.");
            return Err(Error::attribute(path, format!("{path} cannot be changed"), detail));
        }
        Ok(())
    }

    fn announce_end(&self, client: &Client) {
        client.ending().extend(self.id.known().map(|id| (**id).clone()));
    }

    fn plan_end(&self, run: &Run<'_>) -> Result<()> {
        self.check_destroyable()?;
        if self.is_finished() {
            run.warn(
                format!("Destroying the statestore {} deletes its etcd snapshots", self.name),
                "The tokens and keys that restore them go too. To be able to bring the cluster back, destroy only the \
                 cluster, and keep the statestore.",
            );
        }
        Ok(())
    }
}
