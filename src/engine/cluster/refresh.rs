//! Reads a cluster back for a refresh or an import, from Azure's management API alone.

use lifecycle::cluster::preview::{self, Drift, Existence};
use lifecycle::{Comparison, Pending};

use super::recovery;
use crate::engine::context::Engine;
use crate::engine::desired::ServerModel;
use crate::engine::explain;
use crate::engine::observe::{Inventory, Listing, StoredCluster, infrastructure_drift};
use crate::engine::run::Run;
use crate::error::Result;
use crate::infra::{ClusterIds, Expected, IssuerAccount};
use crate::spec::{Cluster, ClusterConfig, ClusterId, Config};

pub async fn refresh(run: &Run<'_>, mut cluster: Cluster) -> Result<Option<Cluster>> {
    let engine = run.engine;
    let (azure, ids) = (&engine.azure, cluster.ids());
    let (scope, servers) = (engine.scope(cluster.location(), cluster.azure_tags(Some(&cluster))), ids.servers());
    let (inventory, listing) =
        futures::try_join!(Inventory::read(azure, &ids, &scope.tags), Listing::read(azure, &servers))?;
    // So that the plan shows it if the configuration would lift it.
    cluster.config.deletion_protection |= inventory.summary.protected() == Some(true);
    match preview::existence(&cluster.as_prior(), &inventory.summary) {
        Existence::Gone => return Ok(None),
        Existence::Unfinished => {
            cluster.pending_changes = vec![Pending::FinishCreate("cluster").to_string()].into();
            return Ok(Some(cluster));
        }
        Existence::Finished => {}
    }
    let listing = listing.complete(azure, &inventory.sets).await?;

    let mut drift = Drift::default();
    if let Some(StoredCluster { cluster: stored, facts, user_data, scale_set }) = &inventory.stored {
        // The state's count is the one that the last refresh saw, and not the one that was asked for.
        cluster.config.control_plane.node_count = stored.control_plane.node_count;
        let model = ServerModel::new(&cluster, facts, azure.cloud().await?, &user_data.image_version);
        let digest = (stored.config == cluster.public()).then(|| model.digest());
        let (machine, attachments) = (&cluster.control_plane, &cluster.attachments());
        let edited = scale_set.is_edited(&Expected { machine, attachments, auto_repair: false, tags: &scope.tags });
        let disconnected = listing.detached(attachments).into_iter().map(|(vm, _)| vm.name.clone()).collect();
        let (found, around) = infrastructure_drift(&scope, &cluster, facts).await?;
        drift = Drift { model: Some(Comparison { digest, edited, disconnected }), ..around };
        drift.infrastructure.extend(recovery::inspect(run, &cluster, &inventory.summary, &facts.servers).await?);
        cluster.outputs.outbound_ip_addresses = cluster.public_addresses(&found).1.into();
        // An apply that failed may have made the account anew.
        if let Some(url) = cluster.issuer_account().and_then(|it| IssuerAccount::issuer_url(found.get(&it.id)?)) {
            cluster.outputs.oidc_issuer_url = url.into();
        }
        // Another state, or an apply that failed later on, may have rotated it.
        let is_same = cluster.outputs.cluster_data.known().is_some_and(|it| it.incarnation == facts.keys.incarnation);
        if is_same && inventory.summary.record().rotations.under_way.is_none() {
            cluster.outputs.cluster_ca_certificate = facts.keys.ca_certificate.clone().into();
        }
    }
    drift.balancer = scope.pending(&cluster.api_balancer(), inventory.balancer.as_ref())?;
    let pending = preview::pending(&cluster.goal(None), &inventory.summary, &listing.vms(), drift);
    cluster.config.control_plane.node_count = listing.count();
    cluster.outputs.nodes = listing.nodes().into();
    cluster.outputs.certificates_expire_at = listing.certificate_expiry().into();
    cluster.pending_changes = Vec::from_iter(pending.iter().map(ToString::to_string)).into();
    Ok(Some(cluster))
}

/// The finished cluster of this id, without the settings that could hold a secret.
pub async fn find(engine: &Engine, id: &ClusterId) -> Result<Cluster> {
    let (seen, stored) = Inventory::find(&engine.azure, &ClusterIds::of(id)).await?;
    let StoredCluster { mut cluster, facts, user_data, scale_set } = stored;
    if !scale_set.summary().may_be_finished() {
        return Err(explain::not_importable(ClusterConfig::NAME, id));
    }
    // The stored settings are those that an apply aimed for, and may not have reached.
    cluster.config.rke2_version = seen.version().map_or(cluster.rke2_version, Into::into);
    cluster.config.etcd_snapshot_restore.take_if(|restore| seen.lacks_restore(restore.generation.into()));
    cluster.config.rotation = seen.begun_of(cluster.rotation.into()).into();
    cluster.config.deletion_protection = seen.protected() == Some(true);
    cluster.config.control_plane.image_version = user_data.image_version.into();
    cluster.owner_id = seen.balancer.into_ours().and_then(|balancer| balancer.owner).into();
    cluster.fill(&facts, engine.azure.cloud().await?, scale_set.resource.location())?;
    Ok(cluster)
}
