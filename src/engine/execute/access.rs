//! Gives the nodes their keys, identities and roles, and takes the last two away again. The keys stay in the vault, since
//! they open the cluster's snapshots.

use std::collections::BTreeSet;

use lifecycle::cluster::{self, Component};

use super::infrastructure;
use crate::engine::desired::{Found, Infrastructure, ROLES, external_groups};
use crate::engine::observe::{Inventory, Lookups, principal};
use crate::error::{Error, Result};
use crate::infra::{ApiBalancer, ClusterIds, Grant, Holder, Scope, SecretStore, StoreIds, all, group_of, roles};
use crate::spec::{Cluster, Role};
use crate::stored::{Facts, Keys, Principal};

/// What lets the nodes in.
#[derive(Clone)]
pub struct Access {
    pub keys: Keys,
    pub servers: Principal,
    pub agents: Principal,
}

/// Writes into the statestore that it serves `cluster`, and which keys it has `reserved` for it.
pub async fn hold(scope: &Scope, cluster: &Cluster, reserved: Option<String>) -> Result<()> {
    let secrets = SecretStore { azure: &scope.azure, store: &cluster.store() };
    secrets.hold(&Holder { cluster: cluster.ids().api_balancer(), unused: reserved }).await
}

/// Gets the keys from `source`, and the identities, side by side. `kept` are the keys that the servers' model has.
pub async fn prepare(
    scope: &Scope,
    cluster: &Cluster,
    desired: &Infrastructure,
    source: &cluster::Keys,
    kept: Option<&Keys>,
) -> Result<Access> {
    let secrets = SecretStore { azure: &scope.azure, store: &cluster.store() };
    let keys = async {
        match source {
            cluster::Keys::Kept => Ok(kept.expect("the planner saw them").clone()),
            cluster::Keys::Load(incarnation) => secrets.keys(incarnation).await,
            cluster::Keys::Exactly(generation) => secrets.keys_of(generation.clone()).await,
            cluster::Keys::Generate => secrets.generate().await,
        }
    };
    let (keys, ours) = futures::join!(keys, infrastructure::ensure(scope, desired, Component::Identities));
    let (keys, ours) = (keys?, ours?);
    let (servers, agents) =
        futures::join!(identity(scope, cluster, &ours, Role::Server), identity(scope, cluster, &ours, Role::Agent));
    Ok(Access { keys, servers: servers?, agents: agents? })
}

/// One of `ours`, or else the user's own.
async fn identity(scope: &Scope, cluster: &Cluster, ours: &Found, role: Role) -> Result<Principal> {
    let id = cluster.identity_id(role);
    if let Some(built) = ours.get(&id) {
        return Ok(Principal::new(&id, built));
    }
    principal(&scope.azure, &id).await?.ok_or_else(|| {
        let path = format!("identity.{role}_identity_id");
        Error::attribute(path, "The identity does not exist", format!("Azure has no {id}."))
    })
}

/// Records what the snapshots that open with `keys` depend on, so that a restore can be checked before it begins.
pub async fn record_settings(scope: &Scope, cluster: &Cluster, keys: &Keys) -> Result<()> {
    let secrets = SecretStore { azure: &scope.azure, store: &cluster.store() };
    match secrets.record_settings(&keys.credentials(), &cluster.snapshot_settings()).await {
        // Whoever may update a cluster need not have been allowed to write to its vault.
        Err(Error::Azure(error)) if error.is_forbidden() => tracing::warn!("{error}"),
        recorded => recorded?,
    }
    Ok(())
}

/// With those that are `borrowed` for a restore, so that one error names all that somebody else must assign.
pub async fn grant(scope: &Scope, cluster: &Cluster, access: &Access, borrowed: Vec<Grant>) -> Result<()> {
    let mut grants = cluster.grants(&access.keys.credentials(), &access.servers, &access.agents);
    grants.extend(borrowed);
    roles::provide(&scope.azure, &grants, !cluster.identity.create_role_assignments).await
}

/// Deletes the roles of the identities that the servers' model was `built` with, and that somebody has deleted since. The
/// model is the last trace of them, and is about to be written.
pub async fn revoke_lost(scope: &Scope, cluster: &Cluster, built: Option<&Facts>, access: &Access) -> Result<()> {
    let (mut groups, mut revocations) = (cluster.granted_groups(), Vec::new());
    groups.extend(external_groups(built.into_iter().flat_map(|facts| facts.external.all())));
    for lost in built.into_iter().flat_map(|facts| [&facts.servers, &facts.agents]) {
        if cluster.identity.create_role_assignments && ![&access.servers, &access.agents].contains(&lost) {
            revocations.extend(groups.iter().map(|group| roles::revoke(&scope.azure, &lost.object_id, group)));
        }
    }
    all(revocations).await.map(drop)
}

/// Deletes the roles that we granted, and then the identities that we made. Where those roles may be is told by
/// Terraform's `state` and by the `inventory`, either of which may have lost something.
pub async fn revoke(
    scope: &Scope,
    ids: &ClusterIds,
    store: &StoreIds,
    inventory: &Inventory,
    state: Option<&Cluster>,
) -> Result<()> {
    let azure = &scope.azure;
    let known = Vec::from_iter(state.into_iter().chain(inventory.stored.as_ref().map(|stored| &stored.cluster)));
    let mut identities = BTreeSet::from(ROLES.map(|role| ids.identity(role)));
    for cluster in known.iter().filter(|cluster| cluster.identity.create_role_assignments) {
        identities.extend(ROLES.map(|role| cluster.identity_id(role)));
    }
    let found = all(identities.iter().map(|id| principal(azure, id))).await?;
    // The stored ones are the only trace of an identity that somebody has deleted.
    let stored = inventory.facts().into_iter().flat_map(|facts| [&facts.servers, &facts.agents]);
    let principals = BTreeSet::from_iter(stored.chain(found.iter().flatten()).map(|principal| &principal.object_id));

    let subnet = inventory.balancer.as_ref().and_then(ApiBalancer::subnet);
    let mut groups = BTreeSet::from_iter([&ids.group, &store.vault].into_iter().chain(&subnet).map(group_of));
    groups.extend(known.iter().flat_map(|cluster| cluster.granted_groups()));
    match (inventory.facts(), state) {
        (Some(facts), _) => groups.extend(external_groups(facts.external.all())),
        // A create grants these before it has a model to record them in.
        (None, Some(cluster)) => {
            let found = Lookups::read(azure, &cluster.references(), &Default::default()).await?;
            groups.extend(external_groups(&found.external.needs));
        }
        (None, None) => {}
    }
    let lenders = inventory.summary.balancer.ours().into_iter().flat_map(|balancer| &balancer.lenders);
    groups.extend(lenders.filter_map(|id| id.parse().ok()).map(|id| group_of(&id)));
    let mut revocations = Vec::new();
    for principal in principals {
        revocations.extend(groups.iter().map(|group| roles::revoke(azure, principal, group)));
    }
    all(revocations).await?;
    infrastructure::remove(scope, ids, Component::Identities).await
}
