//! The operations on a pool, which is one scale set of agents. `lifecycle::pool` decides them.

mod apply;
mod destroy;
mod refresh;
mod rejoin;
pub(super) mod rotation;

pub use refresh::{has_remains, preview};
pub(super) use rejoin::rejoin;

use azure::ResourceId;

use super::managed::{Managed, import_id};
use super::run::Run;
use crate::error::Result;
use crate::spec::{NodePool, NodePoolConfig};

impl Managed for NodePoolConfig {
    async fn apply(run: &Run<'_>, state: &mut NodePool, prior: Option<&NodePool>) -> Result<()> {
        apply::apply(run, state, prior).await
    }

    fn scale_set(state: &NodePool) -> Option<ResourceId> {
        Some(state.scale_set())
    }

    async fn refresh(run: &Run<'_>, state: NodePool) -> Result<Option<NodePool>> {
        refresh::refresh(run.engine, state).await
    }

    async fn destroy(run: &Run<'_>, state: &NodePool) -> Result<()> {
        destroy::destroy(run, state).await
    }

    async fn find(run: &Run<'_>, id: &str) -> Result<NodePool> {
        refresh::find(run.engine, &import_id(id)?).await
    }
}
