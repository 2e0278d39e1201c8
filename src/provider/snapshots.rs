//! The data source `rke2_snapshots`.
//!
//! It asks the statestore and no cluster, since it is needed most when the cluster is gone.

use tfplugin::{Computed, Context, DataSource, Diagnostic, Object};
use time::format_description::well_known::Rfc3339;

use super::{Client, reading};
use crate::engine::access;
use crate::spec::VaultId;

/// Lists the etcd snapshots in a statestore, those of earlier clusters too. It needs a network path to the storage
/// account, and the role Storage Blob Data Reader.
#[derive(Clone, PartialEq, Object)]
pub struct Snapshots {
    /// The `id` of the `rke2_statestore`.
    statestore_id: VaultId,
    /// The snapshots, newest first.
    #[tf(computed)]
    snapshots: Computed<Vec<Snapshot>>,
}

/// One etcd snapshot.
#[derive(Clone, PartialEq, Object)]
struct Snapshot {
    /// What to give `etcd_snapshot_restore`.
    name: String,
    /// When it was taken, in RFC 3339.
    created_at: String,
    /// In bytes.
    size: u64,
    /// The release that took it.
    rke2_version: Option<String>,
}

impl DataSource for Snapshots {
    type Client = Client;
    type Model = Self;
    const NAME: &'static str = "rke2_snapshots";

    async fn read(context: &Context<Client>, config: Self) -> Result<Self, Diagnostic> {
        let blobs = reading(context, access::snapshots(context.client.engine()?, &config.statestore_id)).await?;
        let snapshots = blobs.into_iter().map(|mut blob| Snapshot {
            created_at: blob.created_at.format(&Rfc3339).unwrap_or_default(),
            size: blob.size,
            rke2_version: blob.metadata.remove("rke2_version"),
            name: blob.name,
        });
        Ok(Self { snapshots: Vec::from_iter(snapshots).into(), ..config })
    }
}
