//! Plans what `rke2_cluster` has to do with other statestores: a restore, and a replica.

use azure::ResourceId;
use lifecycle::recovery::source::Footprint;
use tfplugin::{Draft, Plan};

use super::Client;
use crate::engine::Run;
use crate::engine::cluster::{Planned, check_replica, check_restore};
use crate::error::Result;
use crate::spec::{
    Cluster, ClusterId, ClusterName, IdentityId, IssuerUrl, Rke2Config, SnapshotRestore, VaultId, snapshot_settings,
};

/// `id` is the cluster's, if that is known. `restores` says that the configured restore is going to happen.
pub async fn check(
    client: &Client,
    run: &Run<'_>,
    plan: &Plan<Cluster>,
    id: Option<ClusterId>,
    restores: bool,
) -> Result<()> {
    let (config, prior) = (&plan.config, plan.prior.as_ref());
    let id = prior.and_then(|prior| prior.outputs.id.known().cloned()).or(id);
    let ending = client.ending().iter().cloned().collect();
    let incarnation = prior.and_then(|prior| Some(prior.outputs.cluster_data.known()?.incarnation.clone()));
    let planned = Planned { incarnation, ending, ..describe(config, id.as_deref()) };

    let applied = prior.and_then(|prior| prior.etcd.replica_statestore_id.as_ref());
    if let Some(replica) = config.get::<VaultId>("etcd.replica_statestore_id").filter(|id| Some(id) != applied) {
        check_replica(run, &planned, &replica).await?;
    }
    if let Some(restore) = config.get::<SnapshotRestore>("etcd_snapshot_restore").filter(|_| restores)
        && check_restore(run, &planned, &restore).await?
    {
        let detail = "THE SOURCE'S WORKLOADS WILL RUN ON ITS AGENTS, with all their Secrets. They will send mail, write to \
                      databases and change DNS as they do in the source, unless its network stops them. To look first, \
                      apply without pools.\n\nThe snapshot's statestore is only read. The copy gets credentials of its \
                      own before any agent joins. The source's Nodes are deleted from it, and its PersistentVolumes, \
                      which still name the source's disks, are set to Retain.";
        run.warn(format!("{} will be a copy of another cluster", planned.subject), detail);
    }
    Ok(())
}

fn describe(config: &Draft<Cluster>, id: Option<&ResourceId>) -> Planned {
    let lower = |id: &ResourceId| id.as_str().to_lowercase();
    let [servers, agents] =
        ["server", "agent"].map(|role| config.get::<IdentityId>(&*format!("identity.{role}_identity_id")));
    let keys = config.get::<Option<Rke2Config>>("control_plane.rke2_config");
    let parts = config.get("network_profile").zip(config.get("addons")).zip(keys);
    Planned {
        subject: config.get::<ClusterName>("name").map_or("A new cluster".into(), |name| format!("Cluster {name}")),
        id: id.cloned(),
        incarnation: None,
        statestore: config.get("statestore_id"),
        footprint: Footprint {
            group: id.and_then(ResourceId::group_id).as_ref().map(lower),
            statestore_group: None,
            identities: servers.iter().chain(&agents).map(|id| lower(id)).collect(),
            issuer: config.get::<IssuerUrl>("workload_identity.issuer_url").map(|url| url.to_lowercase()),
        },
        settings: parts.map(|((network, addons), keys)| snapshot_settings(&network, &addons, keys.as_ref())),
        given_servers: servers.filter(|_| config.get("identity.create_role_assignments") == Some(false)),
        ending: Vec::new(),
    }
}
