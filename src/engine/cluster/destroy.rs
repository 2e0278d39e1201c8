//! Destroys a cluster, with what its cloud controller made. The inventory is read once, before the first step: the
//! servers go first, and only they store where roles were granted.

use azure::ResourceId;
use lifecycle::Decision;
use lifecycle::audit::Logging;
use lifecycle::cluster::Component;
use lifecycle::cluster::destroy::{self, Pool, Step, Tenancy};

use crate::engine::client::NodeClient;
use crate::engine::context::Engine;
use crate::engine::execute::{access, audit, endpoints, infrastructure};
use crate::engine::explain;
use crate::engine::observe::Inventory;
use crate::engine::reconcile::{Reconciler, reconcile};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, ScaleSet, ScaleSets, Scope, StoreIds, Tags, resource};
use crate::spec::{Cluster, ClusterConfig, Config};

impl Cluster {
    /// Azure is asked too if there is an `engine`, since the state may be from before the cluster was protected.
    pub async fn check_destroyable(&self, engine: Option<&Engine>) -> Result<()> {
        let seen = match engine {
            Some(engine) => Some(Inventory::read(&engine.azure, &self.ids(), &self.azure_tags(Some(self))).await?),
            None => None,
        };
        match destroy::is_protected(&self.as_prior(), seen.as_ref().map(|seen| &seen.summary)) {
            true => Err(explain::protected(ClusterConfig::NAME)),
            false => Ok(()),
        }
    }
}

pub async fn destroy(run: &Run<'_>, cluster: &Cluster) -> Result<()> {
    cluster.check_destroyable(Some(run.engine)).await?;
    let scope = run.engine.scope(cluster.location(), cluster.azure_tags(Some(cluster)));
    tear_down(run, &scope, &cluster.ids(), &cluster.store(), Some(cluster)).await
}

/// Makes way for destroying the statestore that last served the cluster `id`.
pub async fn release_statestore(run: &Run<'_>, id: &ResourceId, store: &StoreIds) -> Result<()> {
    let ids = ClusterIds::of(id);
    let Inventory { summary, stored, .. } = Inventory::read_by_id(&run.engine.azure, &ids).await?;
    match destroy::tenancy(&summary, stored.is_some_and(|stored| *stored.cluster.statestore_id != store.vault)) {
        Tenancy::Ended => Ok(()),
        Tenancy::Abandoned => {
            tear_down(run, &run.engine.scope("", Tags::new(ids.part_of(), false)), &ids, store, None).await
        }
        Tenancy::InUse => {
            let detail = format!("It holds the secrets of the cluster {id}. Destroy that cluster first.");
            Err(Error::refused("The statestore is in use", detail))
        }
    }
}

/// Deletes all that the `scope` says is ours. `state` is Terraform's, if there is one.
pub async fn tear_down(
    run: &Run<'_>,
    scope: &Scope,
    ids: &ClusterIds,
    store: &StoreIds,
    state: Option<&Cluster>,
) -> Result<()> {
    let azure = &scope.azure;
    let (inventory, pools) =
        futures::try_join!(Inventory::read(azure, ids, &scope.tags), ScaleSet::list_pools(azure, ids))?;
    let pools =
        pools.iter().map(|pool| Pool { id: pool.id.to_string(), finished: pool.summary().may_be_finished() }).collect();
    reconcile(run, &mut Destroy { run, scope, ids, store, state, inventory, pools, done: Vec::new() }).await
}

struct Destroy<'a> {
    run: &'a Run<'a>,
    scope: &'a Scope,
    ids: &'a ClusterIds,
    store: &'a StoreIds,
    state: Option<&'a Cluster>,
    inventory: Inventory,
    pools: Vec<Pool>,
    done: Vec<Step>,
}

impl Reconciler for Destroy<'_> {
    type Step = Step;
    type Reply = ();

    fn subject(&self) -> String {
        self.ids.name.clone()
    }

    fn plan(&self, _waited: u64) -> Decision<Vec<Step>> {
        destroy::plan(self.state.map(Cluster::as_prior).as_ref(), &self.inventory.summary, &self.pools, &self.done)
    }

    async fn execute(&self, step: &Step) -> Result<()> {
        let Self { scope: scope @ Scope { azure, .. }, ids, store, inventory, state, .. } = self;
        match step {
            Step::DeletePool(id) => {
                ScaleSets::read(azure, &id.parse().expect("it came from Azure")).await?.delete(azure).await
            }
            Step::DeleteServers => {
                flush_all(self.run, inventory).await?;
                inventory.sets.delete(azure).await
            }
            Step::DeleteEndpoints => {
                let known =
                    Vec::from_iter(state.iter().copied().chain(inventory.stored.as_ref().map(|it| &it.cluster)));
                for cluster in &known {
                    endpoints::remove_record(self.run, cluster.api_record()).await?;
                }
                endpoints::remove_issuer(scope, ids, known.iter().any(|cluster| cluster.hosts_issuer())).await
            }
            Step::Remove(Component::PublicNetwork) => infrastructure::remove_network(scope, ids).await,
            Step::Remove(Component::Identities) => access::revoke(scope, ids, store, inventory, *state).await,
            Step::Remove(component) => infrastructure::remove(scope, ids, *component).await,
            Step::ReportVolumes => infrastructure::report_volumes(self.run, ids).await,
            Step::DeleteBalancer => resource::delete(azure, &ids.api_balancer()).await,
        }
    }

    fn finish(&mut self, step: &Step, (): ()) {
        self.done.push(step.clone());
    }
}

/// Has the servers send their last audit lines.
async fn flush_all(run: &Run<'_>, inventory: &Inventory) -> Result<()> {
    if inventory.facts().is_some_and(|facts| facts.external.may_audit()) {
        let servers = inventory.sets.instances(&run.engine.azure).await?;
        let servers = servers.iter().map(|server| (server, server.as_vm())).collect();
        audit::attempt(run, &NodeClient::new(run.engine), Logging::Ending, servers).await;
    }
    Ok(())
}
