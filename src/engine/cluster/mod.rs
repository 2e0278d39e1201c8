//! The operations on a cluster: its load balancers, identities and secrets, and its servers. `lifecycle::cluster`
//! decides them.

mod access;
mod apply;
mod checks;
mod destroy;
mod external;
mod preview;
mod reconciler;
mod recovery;
mod refresh;
mod rotation;
mod workloads;

pub use checks::{Planned, check_replica, check_restore};
pub(super) use destroy::release_statestore;
pub use external::check_external;
pub use preview::{Preview, check_create, preview};
pub use refresh::find;
pub use rotation::RotationPreview;

use azure::ResourceId;

use super::managed::{Managed, import_id};
use super::run::Run;
use crate::error::Result;
use crate::spec::{Cluster, ClusterConfig};

impl Managed for ClusterConfig {
    async fn apply(run: &Run<'_>, state: &mut Cluster, prior: Option<&Cluster>) -> Result<()> {
        apply::apply(run, state, prior).await
    }

    fn scale_set(state: &Cluster) -> Option<ResourceId> {
        Some(state.ids().servers())
    }

    async fn refresh(run: &Run<'_>, state: Cluster) -> Result<Option<Cluster>> {
        refresh::refresh(run, state).await
    }

    async fn destroy(run: &Run<'_>, state: &Cluster) -> Result<()> {
        destroy::destroy(run, state).await
    }

    async fn find(run: &Run<'_>, id: &str) -> Result<Cluster> {
        refresh::find(run.engine, &import_id(id)?).await
    }
}
