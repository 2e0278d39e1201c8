//! Plans `rke2_statestore`.

use tfplugin::{Diagnostics, Draft, Plan};

use super::Client;
use super::resource::Planner;
use crate::engine::Run;
use crate::error::Result;
use crate::spec::{Statestore, StatestoreConfig};

impl Planner for Statestore {
    fn check(config: &Draft<Self>, found: &mut Diagnostics) {
        Self::validate(config, found);
    }

    async fn plan(client: &Client, run: &Run<'_>, plan: &mut Plan<Self>) -> Result<()> {
        if !plan.changes() || plan.replaces() {
            return Ok(());
        }
        let Some(prior) = &plan.prior else {
            let (name, group) = (plan.config.get("name"), plan.config.get("resource_group_name"));
            return match client.online().and(name.zip(group)) {
                Some((name, group)) => Self::new(StatestoreConfig::named(&name, &group)).preview_create(run).await,
                None => Ok(()),
            };
        };
        if let Some(refusal) =
            plan.planned.assuming(prior).and_then(|planned| prior.refusals(&planned).into_iter().next())
        {
            return Err(refusal.into());
        }
        if client.online().is_some() && prior.is_finished() {
            prior.preview_update(run).await;
        }
        Ok(())
    }

    fn announce_end(&self, client: &Client) {
        client.ending().extend(self.outputs.id.known().map(|id| (**id).clone()));
    }

    async fn plan_end(&self, client: &Client, run: &Run<'_>) -> Result<()> {
        match client.online() {
            Some(engine) => {
                self.check_destroyable(engine).await?;
                let ending = Vec::from_iter(client.ending().iter().cloned());
                self.preview_end(run, &ending).await;
            }
            None => self.check_unprotected(None)?,
        }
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
