//! Finds out how a cluster stands, as its servers see it. A survey changes nothing, and may run beside an apply.

use std::collections::BTreeMap;
use std::time::Duration;

use lifecycle::health::{self, Health, NodeHealth};
use lifecycle::recovery::replica;
use lifecycle::{Member, Refusal, agents, servers};
use tokio::time::{Instant, sleep};

use super::client::NodeClient;
use super::context::Engine;
use super::observe::recovery::Replica;
use super::observe::{Agents, Fleet, Inventory, Origin, Servers, StoredCluster, StoredPool};
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, ScaleSet};
use crate::spec::ClusterId;

/// Azure refills each VM's commands at four a minute, which an apply needs too.
pub const INTERVAL: Duration = Duration::from_secs(30);

pub struct Surveyor<'a> {
    engine: &'a Engine,
    ids: ClusterIds,
    /// By VM id, for agents of an earlier model.
    origins: BTreeMap<String, Origin>,
}

impl<'a> Surveyor<'a> {
    pub fn new(engine: &'a Engine, id: &ClusterId) -> Self {
        Self { engine, ids: ClusterIds::of(id), origins: BTreeMap::new() }
    }

    /// Surveys until there is no problem, or `patience` has run out.
    pub async fn until_healthy(&mut self, min_ready: Option<usize>, patience: Duration) -> Result<Health> {
        let deadline = Instant::now() + patience;
        loop {
            let health = self.survey().await?;
            if health.all_problems(min_ready).is_empty() || Instant::now() >= deadline {
                return Ok(health);
            }
            sleep(INTERVAL.min(deadline - Instant::now())).await;
        }
    }

    pub async fn survey(&mut self) -> Result<Health> {
        let (engine, azure) = (self.engine, &self.engine.azure);
        let (mut health, pools) = futures::try_join!(self.servers(), ScaleSet::list_pools(azure, &self.ids))?;
        for found in pools {
            let Some(StoredPool { pool, user_data, .. }) = StoredPool::read(azure, &found.id).await? else {
                health
                    .problems
                    .push(format!("the nodes of {} are unknown, since it has lost its user data", found.id.name()));
                continue;
            };
            let mut fleet = Fleet::of_agents(azure, &pool, &user_data.revision);
            fleet.origins = std::mem::take(&mut self.origins);
            let (goal, mut agents) = (pool.goal(None), Agents::new(NodeClient::reader(engine), &pool, fleet));
            agents.fleet.list().await?;
            let view = match health.etcd_voters.is_some_and(|voters| voters > 0) {
                false => None,
                true => match agents.control_plane.view(&agents.fleet.group(), false).await {
                    Err(Error::Command { .. }) => None,
                    view => Some(view?.0),
                },
            };
            agents.fleet.join(view.as_ref()).await?;
            agents.fleet.read_origins().await?;
            let initial = agents.fleet.change().map_or(agents.fleet.vms.len(), |change| change.size);
            let step = agents::plan(&goal.agents, &agents::Observed { initial, ..agents.summary() }).to_string();
            self.add(&mut health, &agents.fleet, None, view.is_some(), &step);
            self.origins = agents.fleet.origins;
        }
        Ok(health)
    }

    async fn servers(&self) -> Result<Health> {
        let azure = &self.engine.azure;
        let gone = Health { etcd_voters: Some(0), problems: vec![Refusal::NoServers.to_string()], ..Health::default() };
        let Inventory { summary: seen, stored, .. } = Inventory::read_by_id(azure, &self.ids).await?;
        let StoredCluster { cluster, user_data, facts, .. } = match stored {
            Some(stored) => stored,
            None if seen.has_lost_servers() => return Ok(gone),
            None => StoredCluster::find(azure, &self.ids).await?,
        };
        let (goal, mut servers) =
            (cluster.goal(None), Servers::new(Fleet::of_servers(azure, &cluster, &user_data.revision)));
        servers.observe(&NodeClient::reader(self.engine), seen.record().uid(), None, None).await?;
        if servers.fleet.vms.is_empty() && seen.version().is_some() {
            return Ok(gone);
        }

        let mut health = Health { problems: problems(goal.servers.count, &servers), ..Health::default() };
        if let Some(Replica { ids, summary }) = Replica::read(azure, &cluster, &facts.servers).await? {
            let trouble = replica::trouble(&summary, self.engine.clock.now());
            health.problems.extend(trouble.map(|trouble| format!("the replica {} {trouble}", ids.vault.name())));
        }
        health.etcd_voters = servers.members().map(|members| members.iter().filter(|it| it.votes()).count());
        let statuses = servers.summary(None);
        let observed = servers::Observed { vms: statuses.vms, cluster: statuses.cluster, ..Default::default() };
        let step = health::next_server_step(&goal.servers, &seen.record().phase, observed);
        let members = servers.members().unwrap_or_default();
        self.add(&mut health, &servers.fleet, Some(members), servers.cluster().is_some(), &step);
        Ok(health)
    }

    /// Adds one scale set. Only the servers have `members`.
    fn add(&self, health: &mut Health, fleet: &Fleet, members: Option<&[Member]>, answered: bool, step: &str) {
        let nodes = fleet.vms.iter().zip(fleet.versions());
        let nodes = nodes.map(|(vm, version)| NodeHealth::of(vm, version, answered, members)).collect();
        let found = fleet.scale_set.as_ref().map(ScaleSet::summary).unwrap_or_default();
        health.add(&found, self.engine.clock.now(), nodes, step);
    }
}

fn problems(wanted: usize, servers: &Servers) -> Vec<String> {
    let Some((cluster, members)) = servers.cluster().zip(servers.members()) else {
        return vec![format!("no server can read the cluster. {}", servers.excuses()).trim_end().to_owned()];
    };
    let mut problems = health::etcd_problems(wanted, &servers.fleet.vms, members);
    problems.extend(cluster.snapshot_error.as_ref().map(|error| format!("snapshots cannot be uploaded: {error}")));
    problems.extend(cluster.audit_trouble.as_ref().map(|trouble| format!("the audit log is incomplete on {trouble}")));
    problems
}
