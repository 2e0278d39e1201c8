//! The group that a node is replaced in, as its scale set describes it: the servers, or one pool.

use azure::ResourceId;
use lifecycle::agents::Size;
use lifecycle::audit::Logging;
use lifecycle::record::Record;
use lifecycle::replacement::{self, RunState};
use lifecycle::{Action, Decision, OpenChange, Refusal, Remainder, Wait, agents, progress, servers};

use crate::engine::client::NodeClient;
use crate::engine::desired::Objects;
use crate::engine::execute::{self, Lease, ServerReply, ServerSteps};
use crate::engine::explain;
use crate::engine::observe::{Agents, Fleet, Inventory, Servers, StoredCluster, StoredPool, servers_gone};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Scope};
use crate::node::protocol::Blocked;
use crate::spec::NodePool;

pub struct Nodes<'a> {
    run: &'a Run<'a>,
    pub record: Record,
    group: Group<'a>,
}

enum Group<'a> {
    Servers(Box<OfServers<'a>>),
    Pool(Box<OfPool<'a>>),
}

struct OfServers<'a> {
    stored: StoredCluster,
    desired: servers::Desired,
    scope: Scope,
    /// Never applied: Azure does not store the user's.
    objects: Objects,
    client: NodeClient<'a>,
    servers: Servers,
    /// How many sets of objects the cluster had whole when it was first seen.
    sets_applied: Option<usize>,
}

struct OfPool<'a> {
    pool: NodePool,
    desired: agents::Desired,
    agents: Agents<'a>,
}

impl<'a> Nodes<'a> {
    /// Those of the scale set `id`. Their client leaves the commands of others alone, which may be an apply's.
    pub async fn of(run: &'a Run<'a>, ids: &ClusterIds, id: &ResourceId, inventory: Inventory) -> Result<Self> {
        let (azure, client) = (&run.engine.azure, NodeClient::reader(run.engine));
        let Inventory { summary: seen, stored, .. } = inventory;
        let stored = stored.ok_or_else(|| servers_gone(ids))?;
        let group = if stored.scale_set.id == *id {
            let StoredCluster { cluster, facts, user_data, scale_set } = &stored;
            let goal = cluster.goal(None);
            Group::Servers(Box::new(OfServers {
                scope: run.engine.scope(scale_set.resource.location(), cluster.azure_tags(None)),
                objects: cluster.objects(None, (&goal, &seen), facts, azure.cloud().await?),
                servers: Servers::new(Fleet::of_servers(azure, cluster, &user_data.revision)),
                desired: goal.servers,
                sets_applied: None,
                client,
                stored,
            }))
        } else {
            let unreadable = || Error::Format(format!("The user data of {}", id.name()));
            let StoredPool { pool, user_data, .. } = StoredPool::read(azure, id).await?.ok_or_else(unreadable)?;
            let agents = Agents::new(client, &pool, Fleet::of_agents(azure, &pool, &user_data.revision));
            Group::Pool(Box::new(OfPool { desired: pool.goal(None).agents, pool, agents }))
        };
        Ok(Self { run, record: seen.record().clone(), group })
    }

    pub fn fleet(&self) -> &Fleet {
        match &self.group {
            Group::Servers(it) => &it.servers.fleet,
            Group::Pool(it) => &it.agents.fleet,
        }
    }

    pub fn fleet_mut(&mut self) -> &mut Fleet {
        match &mut self.group {
            Group::Servers(it) => &mut it.servers.fleet,
            Group::Pool(it) => &mut it.agents.fleet,
        }
    }

    /// As the last apply left it.
    pub fn size(&self) -> Size {
        match &self.group {
            Group::Servers(it) => Size::Fixed(it.desired.count),
            Group::Pool(it) => it.desired.size,
        }
    }

    pub fn drain_seconds(&self) -> u64 {
        match &self.group {
            Group::Servers(_) => ServerSteps::DRAIN_SECONDS,
            Group::Pool(it) => it.pool.drain_seconds(),
        }
    }

    pub fn is_sound(&self) -> bool {
        match &self.group {
            Group::Servers(it) => progress::is_sound(it.servers.members()),
            Group::Pool(_) => true,
        }
    }

    pub async fn observe(&mut self, wait: Option<&Wait>) -> Result<u64> {
        match &mut self.group {
            Group::Servers(it) => {
                let waited = it.servers.observe(&it.client, self.record.uid(), None, wait).await?;
                it.sets_applied = it.sets_applied.or(it.count_sets());
                it.servers.fleet.check_model().map(|_| waited)
            }
            Group::Pool(it) => it.agents.observe(wait, true).await,
        }
    }

    pub fn plan(&self, change: &OpenChange, state: &RunState, waited: u64) -> Decision {
        let goal = self.fleet().replacement(change);
        match &self.group {
            Group::Servers(it) => replacement::server(goal, &it.desired.zones, &it.observed(state, waited)),
            Group::Pool(it) => {
                replacement::agent(goal, &it.desired, &agents::Observed { waited, ..it.agents.summary() })
            }
        }
    }

    /// What only an apply can do, once there is no step left.
    pub fn remainder(&self, change: &OpenChange, state: &RunState) -> Vec<String> {
        let Group::Servers(it) = &self.group else { return Vec::new() };
        let left = replacement::remainder(change.size, &it.desired.zones, &it.observed(state, 0));
        let lost =
            (it.count_sets() < it.sets_applied).then(|| "objects that were waiting on the old server".to_owned());
        left.iter().map(Remainder::to_string).chain(lost).collect()
    }

    /// The reply of a drain is what held it up.
    pub async fn execute(&self, action: &Action) -> Result<Option<Vec<Blocked>>> {
        let OfServers { stored: StoredCluster { cluster, facts, .. }, scope, objects, client, servers, .. } =
            match &self.group {
                Group::Servers(it) => &**it,
                Group::Pool(it) => return execute::agents::execute(&it.agents, action, self.drain_seconds()).await,
            };
        let steps = ServerSteps {
            // It is not held, and no action of a formed cluster's planner writes the record.
            lease: &Lease { run: self.run, scope, balancer: cluster.api_balancer() },
            client,
            servers,
            objects,
            record: &self.record,
            incarnation: &facts.keys.incarnation,
            restore: None,
            uid: self.record.uid(),
            logging: Logging::of(cluster.audit_log.is_some(), false),
            source: cluster.store(),
            snapshot_token: None,
        };
        Ok(match steps.execute(action).await? {
            ServerReply::Drained(blocked) => Some(blocked),
            _ => None,
        })
    }

    pub async fn explain(&self, refusal: Refusal) -> Error {
        match &self.group {
            Group::Servers(it) => explain::server_refusal(&it.servers, &it.client, refusal).await,
            Group::Pool(it) => {
                explain::node_refusal(self.fleet(), &it.agents.control_plane.client, refusal, self.drain_seconds())
                    .await
            }
        }
    }
}

impl OfServers<'_> {
    fn observed(&self, state: &RunState, waited: u64) -> servers::Observed {
        let seen = self.servers.summary(None);
        let (added, snapshot_stored) = (state.added, state.snapshot_stored);
        servers::Observed {
            vms: seen.vms,
            cluster: seen.cluster,
            waited,
            added,
            snapshot_stored,
            drain_blocked: seen.drain_blocked,
        }
    }

    fn count_sets(&self) -> Option<usize> {
        self.servers.cluster().map(|cluster| cluster.applied.values().flatten().count())
    }
}
