//! Plans `rke2_nodepool`.

use tfplugin::{Diagnostics, Draft, Path, Plan};

use super::disruption;
use super::resource::{Planner, plan_image};
use crate::engine::{Managed, Run, pool};
use crate::error::{Error, Result};
use crate::spec::{ClusterId, NodePool, Version};

/// What a scale set may keep for life. If one of these is unknown, the pool may have to be replaced, and Terraform
/// does not let an apply find that out.
const LASTING: [&str; 10] = [
    "zones",
    "zone_balance",
    "os_disk_storage_account_type",
    "admin_username",
    "plan",
    "spot_max_price",
    "subnet_id",
    "single_placement_group",
    "trusted_launch_enabled",
    "source_image_reference.publisher",
];

impl Planner for NodePool {
    fn check(config: &Draft<Self>, found: &mut Diagnostics) {
        Self::validate(config, found);
    }

    async fn plan(run: &Run<'_>, online: bool, plan: &mut Plan<Self>) -> Result<()> {
        let prior = plan.prior.clone();
        plan_image(plan, &Path::default(), prior.as_ref().map(|prior| &prior.machine));
        if !plan.changes() {
            return Ok(());
        }
        check_skew(&plan.planned)?;
        let Some(prior) = prior else { return Ok(()) };
        let (data, planned) = (&prior.cluster_data, plan.planned.known());
        if plan.planned.get::<String>("cluster_data.incarnation").as_ref() != Some(&data.incarnation)
            || plan.planned.get::<ClusterId>("cluster_data.id").as_ref() != Some(&data.id)
        {
            plan.require_replace("cluster_data");
        }
        let lasting = match &planned {
            Some(planned) => pool::lasting_changes(&prior, planned),
            None => lasting_changes_so_far(&prior, &plan.planned),
        };
        lasting.into_iter().for_each(|path| plan.require_replace(path));
        match planned.filter(|_| online) {
            _ if plan.replaces() => {}
            Some(planned) => disruption::of_agents(run, &prior, &planned, pool::forecast(run.engine, &planned).await?),
            None => disruption::unknown(run, &prior.name),
        }
        Ok(())
    }

    fn plan_end(&self, run: &Run<'_>) -> Result<()> {
        if let Some(nodes) = self.nodes.known().filter(|nodes| self.is_finished() && !nodes.is_empty()) {
            let detail =
                format!("Its {} nodes are drained together, for ten minutes at most, and then deleted.", nodes.len());
            run.warn(format!("The pool {} will be destroyed", self.name), detail);
        }
        Ok(())
    }
}

fn check_skew(planned: &Draft<NodePool>) -> Result<()> {
    let Some((servers, agents)) =
        planned.get::<Version>("cluster_data.rke2_version").zip(planned.get::<Version>("rke2_version"))
    else {
        return Ok(());
    };
    lifecycle::check_agents(*servers, *agents)
        .map_err(|skew| Error::attribute("rke2_version", "The agents cannot run this version", skew))
}

/// The lasting changes of a plan that has unknowns: those among what is known, and each unknown one of [`LASTING`].
fn lasting_changes_so_far(prior: &NodePool, planned: &Draft<NodePool>) -> Vec<&'static str> {
    let unknown = LASTING.into_iter().filter(|path| planned.is_unknown(*path));
    let known = planned.assuming(prior).map(|assumed| pool::lasting_changes(prior, &assumed));
    unknown.chain(known.into_iter().flatten()).collect()
}
