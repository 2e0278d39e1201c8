//! Finds out how a cluster stands, as its servers see it. A survey changes nothing, and may run beside an apply.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use lifecycle::health::{self, Evidence, Health, NodeHealth};
use lifecycle::recovery::replica;
use lifecycle::{Boot, Member, Refusal, Vm, agents, replacement, servers};
use tokio::time::{Instant, sleep};

use super::client::NodeClient;
use super::context::Engine;
use super::observe::recovery::Replica;
use super::observe::{Agents, Fleet, Inventory, Origin, Servers, StoredCluster, StoredPool};
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Instance, ScaleSet, all, image, lock, suffix_of};
use crate::node::protocol::ClusterStatus;
use crate::spec::{ClusterId, Machine};

/// Azure refills each VM's commands at four a minute, which an apply needs too.
pub const INTERVAL: Duration = Duration::from_secs(30);

/// How many nodes of one scale set are asked about their boot. They tend to fail alike.
const MOST_ASKED: usize = 10;

pub struct Surveyor<'a> {
    engine: &'a Engine,
    ids: ClusterIds,
    /// By VM id, for agents of an earlier model.
    origins: Mutex<BTreeMap<String, Origin>>,
    /// The scale sets of the last survey.
    models: Vec<Model>,
    images: Vec<ImageNews>,
}

/// What a scale set makes its VMs of.
struct Model {
    scale_set: ScaleSet,
    machine: Machine,
    image_version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ImageNews {
    pub scale_set: String,
    pub version: String,
    /// The newest that is published and whether it is newer, if that is known.
    pub newest: Option<(String, bool)>,
}

/// What was seen of one scale set.
struct Seen {
    model: Model,
    nodes: Vec<NodeHealth>,
    wanted: usize,
    fleet: Fleet,
    step: String,
}

impl<'a> Surveyor<'a> {
    pub fn new(engine: &'a Engine, id: &ClusterId) -> Self {
        Self { engine, ids: ClusterIds::of(id), origins: Mutex::default(), models: Vec::new(), images: Vec::new() }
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
        let ((mut health, servers), pools) =
            futures::try_join!(self.servers(), ScaleSet::list_pools(&self.engine.azure, &self.ids))?;
        let is_readable = health.etcd_voters.is_some_and(|voters| voters > 0);
        let agents = all(Vec::from_iter(pools.iter().map(|found| self.pool(found, is_readable)))).await?;
        for (found, _) in pools.iter().zip(&agents).filter(|(_, seen)| seen.is_none()) {
            let name = found.id.name();
            health.problems.push(format!("the nodes of {name} are unknown, since it has lost its user data"));
        }
        self.models.clear();
        for Seen { model, nodes, wanted, fleet, step } in servers.into_iter().chain(agents.into_iter().flatten()) {
            let found = fleet.scale_set.as_ref().unwrap_or(&model.scale_set).summary();
            health.add((&found, self.engine.clock.now()), (nodes, wanted), (step, fleet.roll()));
            self.models.push(model);
        }
        Ok(health)
    }

    /// The image of each scale set of the last survey. The marketplace is asked once about each, and its failure is no error.
    pub async fn images(&mut self) -> Vec<ImageNews> {
        let (azure, earlier) = (&self.engine.azure, &self.images);
        let news = self.models.iter().map(|Model { scale_set: found, machine, image_version }| async move {
            let (scale_set, version) = (found.id.name().to_owned(), image_version.clone());
            let newest = match earlier.iter().find(|it| it.scale_set == scale_set && it.version == version) {
                Some(known) => known.newest.clone(),
                None => {
                    let region = (found.id.subscription(), found.resource.location());
                    image::published(azure, region, machine, &version).await.unwrap_or_default()
                }
            };
            ImageNews { scale_set, version, newest }
        });
        self.images = join_all(news).await;
        self.images.clone()
    }

    async fn servers(&self) -> Result<(Health, Option<Seen>)> {
        let (azure, client) = (&self.engine.azure, NodeClient::reader(self.engine));
        let gone = Health { etcd_voters: Some(0), problems: vec![Refusal::NoServers.to_string()], ..Health::default() };
        let Inventory { summary: seen, stored, .. } = Inventory::read_by_id(azure, &self.ids).await?;
        let StoredCluster { cluster, user_data, facts, scale_set } = match stored {
            Some(stored) => stored,
            None if seen.has_lost_servers() => return Ok((gone, None)),
            None => StoredCluster::find(azure, &self.ids).await?,
        };
        let desired = cluster.goal(None).servers;
        let mut servers = Servers::new(Fleet::of_servers(azure, &cluster, &user_data.revision));
        servers.fleet.wanted.explain = true;
        servers.observe(&client, seen.record().uid(), None, None).await?;
        if servers.fleet.vms.is_empty() && seen.version().is_some() {
            return Ok((gone, None));
        }

        let mut health = Health { problems: problems(desired.count, &servers), ..Health::default() };
        if let Some(Replica { ids, summary }) = Replica::read(azure, &cluster, &facts.servers).await? {
            let trouble = replica::trouble(&summary, self.engine.clock.now());
            health.problems.extend(trouble.map(|trouble| format!("the replica {} {trouble}", ids.vault.name())));
        }
        let change = servers.fleet.change();
        let is_applying =
            change.as_ref().is_some_and(|it| it.replaces.is_none() && it.is_running(self.engine.clock.now()));
        health.problems.extend(health::rotation_problem(seen.record(), is_applying).map(str::to_owned));
        health.etcd_voters = servers.members().map(|members| members.iter().filter(|it| it.votes()).count());

        let statuses = servers.summary(None);
        let observed = servers::Observed {
            vms: statuses.vms,
            cluster: statuses.cluster,
            snapshot_stored: true,
            ..Default::default()
        };
        let step = match change.filter(|change| change.replaces.is_some()) {
            Some(change) => {
                replacement::server(servers.fleet.replacement(&change), &desired.zones, &observed).to_string()
            }
            None => health::next_server_step(&desired, seen.record(), observed),
        };
        let members = servers.members().unwrap_or_default();
        let nodes = describe(&client, &servers.fleet, servers.cluster(), Some(members)).await;
        let machine = Machine::clone(&cluster.control_plane);
        let model = Model { scale_set, machine, image_version: user_data.image_version };
        Ok((health, Some(Seen { model, nodes, wanted: desired.count, fleet: servers.fleet, step })))
    }

    /// `None` for one that has lost its user data.
    async fn pool(&self, found: &ScaleSet, is_readable: bool) -> Result<Option<Seen>> {
        let azure = &self.engine.azure;
        let Some(StoredPool { pool, user_data, scale_set }) = StoredPool::read(azure, &found.id).await? else {
            return Ok(None);
        };
        let mut fleet = Fleet::of_agents(azure, &pool, &user_data.revision);
        (fleet.origins, fleet.wanted.explain) = (lock(&self.origins).clone(), true);
        let (desired, mut agents) =
            (pool.goal(None).agents, Agents::new(NodeClient::reader(self.engine), &pool, fleet));
        agents.fleet.list().await?;
        let view = match is_readable {
            false => None,
            true => match agents.control_plane.view(&agents.fleet.group(), false).await {
                Err(Error::Command { .. }) => None,
                view => Some(view?.0),
            },
        };
        agents.fleet.join(view.as_ref()).await?;
        agents.fleet.read_origins().await?;
        lock(&self.origins).extend(agents.fleet.origins.clone());

        let (fleet, change) = (&agents.fleet, agents.fleet.change());
        let initial = change.as_ref().map_or(fleet.vms.len(), |change| change.size);
        let observed = agents::Observed { initial, ..agents.summary() };
        let step = match change.filter(|change| change.replaces.is_some()) {
            Some(change) => replacement::agent(fleet.replacement(&change), &desired, &observed),
            None => agents::plan(&desired, &observed),
        };
        let nodes = describe(&agents.control_plane.client, fleet, view.as_ref(), None).await;
        let model = Model { scale_set, machine: pool.machine.clone(), image_version: user_data.image_version };
        Ok(Some(Seen { model, nodes, wanted: desired.size.nearest(0), fleet: agents.fleet, step: step.to_string() }))
    }
}

/// The nodes of one scale set, by the cluster's `view` of them. Those that it does not explain are asked themselves. Only the
/// servers have `members`.
async fn describe(
    client: &NodeClient<'_>,
    fleet: &Fleet,
    view: Option<&ClusterStatus>,
    members: Option<&[Member]>,
) -> Vec<NodeHealth> {
    let reasons = view.into_iter().flat_map(|view| &view.reasons);
    let conditions =
        BTreeMap::from_iter(reasons.flat_map(|(text, nodes)| nodes.iter().map(move |it| (it.as_str(), text))));
    let condition = |vm: &Instance| conditions.get(suffix_of(&vm.name)).map(|text| (*text).clone());
    let is_unexplained = |instance: &Instance, vm: &Vm| {
        // Without a view, only a server that has said so is known to have trouble with its boot.
        let is_unbooted = matches!(vm.boot, Boot::Running { .. } | Boot::Failed { .. });
        let may_tell = is_unbooted || view.is_some() && condition(instance).is_none();
        may_tell && !vm.ready() && instance.is_reachable() && !client.is_hung(instance)
    };
    let pairs = || fleet.instances.iter().zip(&fleet.vms);
    let asked = Vec::from_iter(pairs().filter(|(it, vm)| is_unexplained(it, vm)).map(|(it, _)| it).take(MOST_ASKED));
    let accounts = join_all(Vec::from_iter(asked.iter().map(|vm| client.account_of_boot(vm)))).await;
    let mut boots = BTreeMap::from_iter(asked.iter().map(|vm| &vm.vm_id).zip(accounts));

    let mut nodes = Vec::new();
    for ((instance, vm), version) in pairs().zip(fleet.versions()) {
        let evidence = Evidence {
            trouble: instance.trouble.clone(),
            is_hung: client.is_hung(instance),
            condition: condition(instance),
            boot: boots.remove(&instance.vm_id).flatten(),
        };
        let (id, reason) = (instance.id.to_string(), health::reason(vm, view.is_some(), evidence));
        nodes.push(NodeHealth { id, reason, ..NodeHealth::of(vm, version, view.is_some(), members) });
    }
    nodes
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
