//! What people ask of a cluster that exists: a kubeconfig, a snapshot, and the list of snapshots. All go by its
//! id and need no state. The first and the last are the only operations that need more than the management API.

use std::time::Duration;

use azure::Blob;
use secrecy::ExposeSecret;

use super::client::{ControlPlane, NodeClient};
use super::context::Engine;
use super::observe::{Fleet, Inventory, StoredCluster};
use super::run::Warning;
use crate::error::{Error, Result};
use crate::infra::{Account, ClusterIds, Grantee, Resource, SecretStore, StoreIds, roles};
use crate::node::kubeconfig::{Kubeconfig, mint};
use crate::node::protocol::{Request, Stored};
use crate::spec::{ClusterId, SnapshotName, VaultId};
use crate::stored::Credentials;

/// Who a kubeconfig is for, unless the user says otherwise.
pub const DEFAULT_USER: &str = "terraform";
pub const DEFAULT_GROUP: &str = "system:masters";
pub const DEFAULT_TTL: Duration = Duration::from_secs(60 * 60);

/// For how long an administrator's certificate may last without a warning.
const ADMIN_TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// The warning for a certificate that no binding can disarm, and that lasts long.
pub fn lasting_admin(groups: &[String], ttl: Duration) -> Option<Warning> {
    (ttl > ADMIN_TTL && groups.iter().any(|group| group == DEFAULT_GROUP)).then(|| Warning {
        summary: "This kubeconfig is an administrator's for more than a day".into(),
        detail: format!(
            "Whoever gets it may do everything, as {DEFAULT_GROUP}, and Kubernetes cannot revoke it. Shorten its ttl, \
             give it a group whose binding you can delete, or have people sign in through entra_id."
        ),
    })
}

/// Mints a kubeconfig, and returns it with the API's URL. This needs a path to the vault.
pub async fn kubeconfig(
    engine: &Engine,
    id: &ClusterId,
    username: &str,
    groups: &[String],
    ttl: Duration,
) -> Result<(String, Kubeconfig)> {
    let (azure, ids) = (&engine.azure, ClusterIds::of(id));
    let (seen, StoredCluster { cluster, facts, .. }) = Inventory::find(azure, &ids).await?;
    let mut in_force = Credentials::first(seen.incarnation().unwrap_or(&facts.keys.incarnation));
    in_force.generation.authorities = match seen.record().rotations.of(&in_force.incarnation) {
        Some(rotation) => rotation.authorities_in_force(),
        None if in_force.incarnation == facts.keys.incarnation => facts.keys.generation.authorities,
        None => SecretStore { azure, store: &cluster.store() }.newest(&in_force.incarnation).await?.authorities,
    };
    let name = in_force.authorities();
    let vault_url = &facts.vault_url;
    let authorities = match azure.secret(vault_url, &name).await {
        Err(error)
            if error.has_code("ForbiddenByRbac") && role_is_on_its_way(engine, &cluster.statestore_id).await? =>
        {
            azure.secret_when_granted(vault_url, &name).await?
        }
        authorities => authorities?,
    };
    let host = cluster.host(&facts);
    let minted = mint(authorities.expose_secret(), &ids.name, &host, username, groups, ttl);
    Ok((host, minted.map_err(|error| Error::refused("No kubeconfig could be made", error))?))
}

/// Whether the caller has been assigned the role that the vault does not yet know of.
async fn role_is_on_its_way(engine: &Engine, vault: &VaultId) -> Result<bool> {
    let grant = Grantee::person(engine.azure.caller().await?.object_id).gets(roles::SECRETS_USER, vault);
    Ok(roles::missing(&engine.azure, &[grant], false).await?.is_empty())
}

/// Takes an etcd snapshot, and returns its name once it is stored.
pub async fn snapshot(engine: &Engine, id: &ClusterId) -> Result<String> {
    let ids = ClusterIds::of(id);
    let StoredCluster { cluster, user_data, .. } = StoredCluster::find(&engine.azure, &ids).await?;
    let servers = Fleet::of_servers(&engine.azure, &cluster, &user_data.revision);
    let mut control_plane = ControlPlane::new(NodeClient::reader(engine), ids, "");
    // Only the newest server may be able to upload, if the identity of the others was deleted.
    let mut others = cluster.control_plane.node_count;
    loop {
        control_plane.view(&servers.group(), false).await?;
        match control_plane.order(Request::Snapshot { reason: "manual", change: None }).await {
            Err(Error::Refused { .. }) if others > 0 => control_plane.move_on(),
            stored => return stored.map(|Stored { name }| name),
        }
        others -= 1;
    }
}

/// The statestore's snapshots, newest first. This needs a path to the storage account.
pub async fn snapshots(engine: &Engine, statestore: &VaultId) -> Result<Vec<Blob>> {
    let ids = StoreIds::of(statestore);
    let Some(account) = Resource::read(&engine.azure, &ids.account()).await? else {
        let detail = format!("Azure has no storage account {}.", ids.account());
        return Err(Error::attribute("statestore_id", "The statestore does not exist", detail));
    };
    let mut blobs = engine.azure.list_blobs(&Account::container_url(&ids, &account), "").await?;
    blobs.retain(|blob| blob.name.parse::<SnapshotName>().is_ok());
    // A replica stores its copies later, and in another order.
    for blob in &mut blobs {
        blob.created_at =
            blob.name.parse().ok().and_then(|name: SnapshotName| name.taken_at()).unwrap_or(blob.created_at);
    }
    blobs.sort_by(|a, b| (b.created_at, &b.name).cmp(&(a.created_at, &a.name)));
    Ok(blobs)
}
