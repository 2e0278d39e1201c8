//! What a plan can tell of a restore and of a new replica. It reads Azure's management API alone.
//!
//! A drill makes its statestore in the same apply, so these checks take the parts of a configuration that are known.
//! Terraform plans again just before the apply, when all are.

use std::collections::BTreeMap;

use azure::{Azure, ResourceId};
use lifecycle::cluster::preview::mismatches;
use lifecycle::recovery::source::{self, Footprint, Shared, Source};

use crate::engine::desired::source_grants;
use crate::engine::observe::recovery::{tenant, within_patience};
use crate::engine::observe::{Inventory, StoredCluster, principal};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, SecretStore, StoreIds, WholeStore, group_of, lenders, roles};
use crate::spec::{IdentityId, SnapshotRestore, VaultId};
use crate::stored::Credentials;

/// What is known of the cluster that is planned.
pub struct Planned {
    /// Such as `Cluster demo`.
    pub subject: String,
    pub id: Option<ResourceId>,
    /// `None` until it has been built.
    pub incarnation: Option<String>,
    pub statestore: Option<VaultId>,
    pub footprint: Footprint,
    /// Those that a snapshot depends on.
    pub settings: Option<BTreeMap<String, String>>,
    /// The servers' identity, if somebody else assigns its roles.
    pub given_servers: Option<IdentityId>,
    /// What this plan destroys or replaces.
    pub ending: Vec<ResourceId>,
}

impl Planned {
    /// The clusters that will not stand beside it.
    fn excused(&self) -> Vec<ResourceId> {
        self.ending.iter().chain(&self.id).cloned().collect()
    }
}

/// Fails if the `restore` cannot work, or would endanger another cluster. Returns whether it makes a copy of another.
pub async fn check_restore(run: &Run<'_>, planned: &Planned, restore: &SnapshotRestore) -> Result<bool> {
    let Some(id) = restore.statestore_id.as_ref().or(planned.statestore.as_ref()) else { return Ok(false) };
    match examine(run, planned, restore, &StoreIds::of(id)).await {
        // Whoever may update a cluster need not have been allowed to look into its vault.
        Err(Error::Azure(error)) if error.is_forbidden() && planned.statestore.as_ref() == Some(id) => {
            warn_of_unknown_fit(run, planned);
            Ok(false)
        }
        examined => examined,
    }
}

async fn examine(run: &Run<'_>, planned: &Planned, restore: &SnapshotRestore, store: &StoreIds) -> Result<bool> {
    let (azure, incarnation) = (&run.engine.azure, restore.name.incarnation());
    let (secrets, name) = (SecretStore { azure, store }, store.vault.name());
    let is_own = planned.statestore.as_ref().is_some_and(|own| **own == store.vault);
    let refuse = |summary: &str, detail: String| Err(Error::attribute("etcd_snapshot_restore", summary, detail));

    let Some(found) = WholeStore::read(azure, store).await? else {
        // The same apply may be about to recover it.
        if is_own {
            warn_of_unknown_fit(run, planned);
            return Ok(false);
        }
        let detail = format!("Azure lacks the vault {}, its storage account or its container.", store.vault);
        return refuse("The snapshot's statestore does not exist", detail);
    };
    if planned.ending.contains(&store.vault) {
        return refuse(
            "The snapshot would be deleted",
            format!("This plan destroys the statestore {name}, which has it."),
        );
    }
    let first = Credentials::first(incarnation);
    let (tokens, had, copied_from, holder) = futures::try_join!(
        secrets.server_tokens(incarnation),
        secrets.settings(&first),
        secrets.copied_from(incarnation),
        secrets.holder()
    )?;
    if tokens.is_empty() {
        let detail = format!(
            "The vault {name} lacks the secret {}, or has it disabled. If the snapshot is in another statestore, name \
             that in etcd_snapshot_restore.statestore_id. If it was deleted, recover it.",
            first.server_token()
        );
        return refuse("Nothing opens the snapshot", detail);
    }
    match had.as_ref().zip(planned.settings.as_ref()).map(|(had, wanted)| mismatches(had, wanted)) {
        Some(differing) if !differing.is_empty() => {
            let detail = format!(
                "It is of a cluster with {}, and its Nodes, Services and pods depend on that. Restore it into a new \
                 cluster that has the same.",
                differing.join(", ")
            );
            return refuse("The snapshot does not fit this cluster", detail);
        }
        _ if had.is_none() => warn_of_unknown_fit(run, planned),
        _ => {}
    }
    if is_own
        && planned.incarnation.is_none()
        && let Some(other) = tenant(azure, store, &planned.excused()).await?
    {
        let detail = format!(
            "It serves {other}, which exists. Give this cluster a statestore of its own, and name that one in \
             etcd_snapshot_restore.statestore_id."
        );
        return Err(Error::attribute("statestore_id", "The statestore is in use", detail));
    }
    if is_own && copied_from.is_none() {
        return Ok(false);
    }

    let origin = copied_from.or(holder.map(|holder| holder.cluster));
    if let Some(origin) = origin.filter(|origin| !planned.ending.contains(origin)) {
        keep_apart(run, planned, &origin).await?;
    }
    if !is_own
        && planned.incarnation.is_none()
        && planned.footprint.group == Some(lenders::key(&group_of(&store.vault)))
    {
        let detail =
            format!("Its servers' roles there let them delete the storage account of {name}. Use another group.");
        run.warn(format!("{} will be in the group of the snapshot's statestore", planned.subject), detail);
    }
    if found.is_closed && !is_own {
        warn_of_closed(run, planned, name, "the restore fails before it changes anything");
    }
    warn_of_missing_roles(run, planned, store, &tokens).await?;
    Ok(planned.incarnation.as_deref() != Some(incarnation))
}

/// Fails if the planned cluster shares anything with the one of this `id`.
async fn keep_apart(run: &Run<'_>, planned: &Planned, id: &ResourceId) -> Result<()> {
    let source = observe(&run.engine.azure, planned, id).await;
    if source::may_share(&planned.footprint, &source) {
        let detail = format!("{id} could not be read. If it runs again, the two must share no identity and no issuer.");
        run.warn(format!("{} may share an identity with its source", planned.subject), detail);
    }
    let Some(shared) = source::shared(&planned.footprint, &source).into_iter().next() else { return Ok(()) };
    let (path, what, remedy) = match &shared {
        Shared::Group => ("resource_group_name", "resource group".into(), "Set resource_group_name to another group"),
        Shared::Identity(id) => {
            ("identity", format!("identity {id}"), "Give it its own, or let the provider make them")
        }
        Shared::Issuer => ("workload_identity", "issuer".into(), "Give it another issuer_url, or leave that out"),
    };
    let state = if matches!(source, Source::Live(_)) { "exists" } else { "could not be read, and may exist" };
    let detail = format!(
        "The snapshot's cluster {id} {state}. With the same {what}, the controllers and workloads of the copy could \
         change or delete what is the source's. {remedy}."
    );
    Err(Error::attribute(path, "The copy is not kept apart from its source", detail))
}

async fn observe(azure: &Azure, planned: &Planned, id: &ResourceId) -> Source {
    // The planned cluster may have its source's name, and have been built already, or in part.
    let is_planned = |StoredCluster { cluster, scale_set, .. }: &StoredCluster| {
        let has_statestore = planned.statestore.as_ref() == Some(&cluster.statestore_id);
        planned.id.as_ref() == Some(id) && (has_statestore || !scale_set.summary().may_be_finished())
    };
    let by_id = Footprint { group: Some(lenders::key(&group_of(id))), ..Footprint::default() };
    match within_patience(Inventory::read_by_id(azure, &ClusterIds::of(id))).await {
        Err(_) => Source::Unknown(by_id),
        Ok(Inventory { stored: Some(stored), .. }) if !is_planned(&stored) => {
            Source::Live(stored.cluster.footprint(&stored.facts))
        }
        Ok(Inventory { summary, .. }) if summary.has_lost_servers() && planned.id.as_ref() != Some(id) => {
            Source::Live(by_id)
        }
        Ok(_) => Source::Gone,
    }
}

/// Somebody may be about to assign them in the same apply, so this refuses nothing.
async fn warn_of_missing_roles(run: &Run<'_>, planned: &Planned, store: &StoreIds, tokens: &[String]) -> Result<()> {
    let (azure, Some(id)) = (&run.engine.azure, &planned.given_servers) else { return Ok(()) };
    let Some(servers) = principal(azure, id).await? else { return Ok(()) };
    let grants = source_grants(store, planned.statestore.as_deref(), tokens, &servers.grantee());
    let lacking: String = roles::missing(azure, &grants, true).await?.iter().map(|it| format!("\n  {it}")).collect();
    if !lacking.is_empty() {
        let detail = format!(
            "create_role_assignments is false. Have these roles assigned before the apply, and removed after it:\n{lacking}"
        );
        run.warn(format!("{} cannot read the snapshot yet", planned.subject), detail);
    }
    Ok(())
}

/// Fails if a statestore that is newly named cannot be the `replica`.
pub async fn check_replica(run: &Run<'_>, planned: &Planned, replica: &VaultId) -> Result<()> {
    let (azure, store, name) = (&run.engine.azure, StoreIds::of(replica), replica.name());
    let refuse = |summary: &str, detail: String| Err(Error::attribute("etcd.replica_statestore_id", summary, detail));
    let Some(found) = WholeStore::read(azure, &store).await? else {
        let detail = format!("Azure lacks the vault {replica}, its storage account or its container.");
        return refuse("The replica does not exist", format!("{detail} Give the id of an rke2_statestore."));
    };
    if let Some(other) = tenant(azure, &store, &planned.excused()).await? {
        let detail =
            format!("It serves {other}, whose secrets these servers could then read. Make another statestore.");
        return refuse("The replica is in use", detail);
    }
    if found.is_closed {
        warn_of_closed(run, planned, name, "the replica gets no snapshot");
    }
    if let Some(own) = &planned.statestore
        && WholeStore::read(azure, &StoreIds::of(own)).await?.is_some_and(|own| own.location == found.location)
    {
        let detail = format!("Both statestores are in {}, so one outage takes both.", found.location);
        run.warn(format!("{} has its replica in its own region", planned.subject), detail);
    }
    Ok(())
}

fn warn_of_closed(run: &Run<'_>, planned: &Planned, name: &str, otherwise: &str) {
    let detail = format!(
        "It admits only private endpoints. Unless the servers' network reaches those of its vault and its storage \
         account, and resolves their names, {otherwise}."
    );
    run.warn(format!("{} may not reach the statestore {name}", planned.subject), detail);
}

fn warn_of_unknown_fit(run: &Run<'_>, planned: &Planned) {
    let detail = "The statestore does not say which cni, pod_cidr, service_cidr and shared keys of rke2_config its \
                  cluster had. With others, the restored cluster will not work.";
    run.warn(format!("{} may not fit the snapshot", planned.subject), detail);
}
