//! Plans `rke2_nodepool`.
//!
//! `cluster_data` is often unknown in part. The pool is replaced only when its cluster certainly is.

use tfplugin::{Diagnostics, Draft, Path, Plan};

use super::disruption::{Disruption, warn_of_remains, with_repair_advice};
use super::resource::{Planner, keep, plan_image, refuse};
use super::{Client, expiry, unknowns};
use crate::engine::{NodePreview, Run, pool};
use crate::error::{Error, Result};
use crate::node;
use crate::preflight::Requirements;
use crate::spec::{ClusterId, Config, NodePool, NodePoolConfig, Objection, Version};

impl Planner for NodePool {
    fn check(config: &Draft<Self>, found: &mut Diagnostics) {
        Self::validate(config, found);
        node::rules::validate_pool(config, found);
    }

    fn objections(config: &Draft<Self>) -> Vec<Objection> {
        Objection::to_machine(config, &tfplugin::Path::default())
    }

    async fn plan(client: &Client, run: &Run<'_>, plan: &mut Plan<Self>) -> Result<()> {
        let prior = plan.prior.clone();
        plan_image(plan, &Path::default(), prior.as_ref().map(|prior| &prior.machine));
        if let Some(prior) = &prior {
            let subject = format!("the pool {}", prior.full_name());
            expiry::warn(run, &subject, &prior.outputs.certificates_expire_at, "its node_generation");
        }
        let (needs, was) =
            (Requirements::of_agents(&plan.planned), prior.as_ref().map(|it| Requirements::of_agents(&it.into())));
        client.preflight.enrol(&needs, was.as_ref());
        if !plan.changes() {
            return Ok(());
        }
        check_skew(&plan.planned)?;
        if prior.as_ref().is_some_and(|prior| has_new_cluster(client, &plan.planned, &prior.cluster_data.id)) {
            plan.require_replace("cluster_data");
        }
        if plan.replaces() {
            return Ok(());
        }
        let update = prior.as_ref().and_then(|prior| Some((prior, assume(plan, prior)?)));
        if let Some(prior) = &prior {
            let is_uncertain =
                unknowns::warn_of_nodes(run, &format!("Pool {}", prior.full_name()), &plan.config, prior);
            let nodes = prior.outputs.nodes.known().map_or(0, Vec::len);
            if !is_uncertain && update.as_ref().is_some_and(|(_, it)| it.goal(Some(prior)).agents.keeps(nodes)) {
                keep(plan, "nodes", &prior.outputs.nodes);
                keep(plan, "certificates_expire_at", &prior.outputs.certificates_expire_at);
            }
            let may_move = |(_, it): &(_, Self)| {
                prior.is_moved_by(it) || prior.machine.vm_size != it.machine.vm_size || !prior.pending().is_empty()
            };
            if unknowns::may_move_nodes(&plan.config) || client.online().is_none() && update.iter().any(may_move) {
                plan.planned.set_unknown("scale_set_id");
            }
        }
        if client.online().is_none() {
            update.iter().for_each(|(prior, planned)| disruption(prior, planned, None, None).warn(run));
            return Ok(());
        }

        if let Some(new) = plan.config.known().filter(|_| prior.is_none())
            && pool::has_remains(run.engine, &new).await?
        {
            warn_of_remains(run, &format!("Pool {}", new.full_name()));
        }
        let checks = client.preflight.begin(run, needs, was);
        let (misfits, preview) = futures::join!(checks.fit(), async {
            match &update {
                Some((prior, planned)) => pool::preview(run.engine, prior, planned).await,
                None => Ok(NodePreview::default()),
            }
        });
        if refuse(plan, misfits) {
            return Ok(());
        }
        let preview = preview?;
        let built = prior.as_ref().and_then(|prior| prior.outputs.scale_set_id.known());
        if preview.moves.as_ref().zip(built).is_some_and(|(moves, built)| moves.to != **built) {
            plan.planned.set_unknown("scale_set_id");
        }
        let (shortages, vcpus) = checks.capacity(&preview.forecast).await;
        refuse(plan, with_repair_advice(shortages, prior.as_ref()));
        update.iter().for_each(|(prior, planned)| disruption(prior, planned, Some(&preview), vcpus).warn(run));
        Ok(())
    }

    fn announce_end(&self, client: &Client) {
        client.preflight.release(&Requirements::of_agents(&self.into()));
    }

    async fn plan_end(&self, _client: &Client, run: &Run<'_>) -> Result<()> {
        if let Some(nodes) = self.outputs.nodes.known().filter(|nodes| self.is_finished() && !nodes.is_empty()) {
            let detail =
                format!("Its {} nodes are drained together, for ten minutes at most, and then deleted.", nodes.len());
            run.warn(format!("The pool {} will be destroyed", self.full_name()), detail);
        }
        Ok(())
    }
}

impl NodePool {
    /// Two clusters in one configuration may each have a pool of one name.
    fn full_name(&self) -> String {
        format!("{}-{}", self.cluster_data.name, self.name)
    }
}

fn disruption<'a>(
    prior: &'a NodePool,
    planned: &'a NodePool,
    preview: Option<&'a NodePreview>,
    vcpus: Option<usize>,
) -> Disruption<'a, NodePoolConfig> {
    let method = format!(
        "They must be Ready before old ones are drained. A drain respects disruption budgets for {} minutes, and \
         undrainable_node_behavior is \"{}\".",
        planned.upgrade_settings.drain_timeout_in_minutes, planned.upgrade_settings.undrainable_node_behavior
    );
    let (subject, announced) = (format!("Pool {}", planned.full_name()), planned.goal(Some(prior)).agents.announced);
    let (machine, version) = (&planned.machine, planned.version());
    Disruption { subject, noun: "agent", prior, planned, machine, version, announced, preview, vcpus, method }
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

/// The planned pool, if what is unknown turns out to be as it was.
fn assume(plan: &Plan<NodePool>, prior: &NodePool) -> Option<NodePool> {
    let mut assumed = plan.planned.assuming(prior)?;
    assumed.config.machine.image_version = plan.planned.get::<String>("image_version").into();
    Some(assumed)
}

/// Whether `cluster_data` certainly describes another cluster than `old`.
fn has_new_cluster(client: &Client, planned: &Draft<NodePool>, old: &ClusterId) -> bool {
    match planned.get::<ClusterId>("cluster_data.id") {
        Some(id) => id != *old,
        // Only a cluster that is still to be created gives out a part of its data. All of it is unknown as well when
        // it comes from a data source or another resource, whether or not anything changes.
        None => !planned.unknowns().contains(&"cluster_data".into()) || client.ending().contains(old),
    }
}
