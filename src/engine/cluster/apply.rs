//! Creates, updates or restores a cluster: reads what exists, has the planner admit the apply, runs the loop, and fills
//! in the outputs.

use super::reconciler::{Apply, Replies, admit, choose_move};
use super::{external, workloads};
use crate::engine::client::NodeClient;
use crate::engine::desired::{parsed, settle};
use crate::engine::execute::Lease;
use crate::engine::observe::{Inventory, Prerequisites, recovery};
use crate::engine::reconcile::reconcile;
use crate::engine::run::Run;
use crate::error::Result;
use crate::infra::image;
use crate::spec::{Cluster, ClusterId, GroupName, Location};
use crate::stored::PublicSettings;

pub async fn apply(run: &Run<'_>, cluster: &mut Cluster, prior: Option<&Cluster>) -> Result<()> {
    let (azure, ids, tags) = (&run.engine.azure, cluster.ids(), cluster.azure_tags(prior));
    let (prerequisites, inventory) =
        futures::join!(Prerequisites::read(azure, cluster), Inventory::read(azure, &ids, &tags));
    let inventory = inventory?;
    if let Some(protected) = cluster.goal(prior).protection_to_record(&inventory.summary) {
        let scope = &run.engine.scope(cluster.location(), tags.clone());
        Lease { run, scope, balancer: cluster.api_balancer() }.protect(protected).await?;
    }
    let (prerequisites, goal) = (prerequisites?, recovery::goal(azure, cluster, prior, &inventory.summary).await?);
    cluster.config.resource_group_name = parsed::<GroupName>(ids.group.name())?.into();
    cluster.outputs.location = parsed::<Location>(&prerequisites.location)?.into();
    let (scope, machine) = (run.engine.scope(cluster.location(), tags), &cluster.control_plane);
    let image_version =
        image::resolve(azure, ids.group.subscription(), &scope.location, machine, inventory.user_data()).await?;
    // The model would refuse settings that do not fit only after much had been built.
    PublicSettings::of(&cluster.config)?;

    if let Some(record) = cluster.api_record() {
        record.check(azure).await?;
    }

    let state = admit(&goal, cluster, &prerequisites, &inventory)?;
    // Each step reads again, but what this refuses should be refused before the first write.
    choose_move(azure, &inventory, cluster, prior).await?;
    let lookups = external::look_up(run, cluster, &inventory).await?;
    cluster.outputs.id = parsed::<ClusterId>(ids.api_balancer())?.into();
    cluster.owner_id = cluster.owner_id.known().unwrap_or(&run.id).clone().into();

    let balancer = cluster.api_balancer().across(&prerequisites.zones);
    let (lease, client) = (Lease { run, scope: &scope, balancer }, NodeClient::new(run.engine));
    let (image, replies) = (image_version.as_str(), Replies::default());
    let mut apply =
        Apply { lease, client, cluster, prior, image, goal, prerequisites, lookups, inventory, state, replies };
    if let Err(error) = reconcile(run, &mut apply).await {
        apply.give_back_early().await;
        return Err(error);
    }

    let (facts, Replies { built, workloads: applied, listing, .. }) = (apply.facts(), apply.replies);
    workloads::warn(run, cluster, &applied);
    let addresses = cluster.public_addresses(&built).1;
    settle(&mut cluster.outputs.nodes, Some(listing.nodes()));
    settle(&mut cluster.outputs.certificates_expire_at, listing.certificate_expiry());
    settle(&mut cluster.outputs.outbound_ip_addresses, Some(addresses));
    cluster.config.control_plane.image_version = image_version.into();
    cluster.fill(&facts, azure.cloud().await?, &scope.location)
}
