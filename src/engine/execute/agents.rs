//! Carries out the node planners' actions on a pool. What concerns Nodes goes to the server that gave the last view.

use std::time::Duration;

use lifecycle::pool::destroy::Server;
use lifecycle::{Action, Power};
use tokio::time::timeout;

use super::nodes;
use crate::engine::client::{NodeClient, Reply};
use crate::engine::observe::Agents;
use crate::engine::retry::{FEW_ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, Instance, ScaleSets, all, fan_out};
use crate::node::protocol::{Acknowledged, Blocked, Drained, Request};

/// How long the servers get to answer a pool that is being destroyed.
const ANSWER_TIME: Duration = Duration::from_secs(3 * 60);

/// The reply of a drain is what held it up.
pub async fn execute(agents: &Agents<'_>, action: &Action, drain_seconds: u64) -> Result<Option<Vec<Blocked>>> {
    let fleet = &agents.fleet;
    match action {
        Action::Add(count) => nodes::add(fleet, *count).await?,
        Action::Start(names) => nodes::start(fleet, names).await?,
        Action::InstallReporter(names) => nodes::install_reporter(fleet, names).await?,
        Action::Drain { nodes: names, force } => return drain(agents, names, drain_seconds, *force).await.map(Some),
        Action::Delete(names) => {
            let remove = agents.control_plane.order_and_view(nodes::remove(fleet, names), fleet.group_without(names));
            nodes::delete(fleet, names, |node| node.ready && node.drained, async {
                remove.await.map(|Acknowledged {}| ())
            })
            .await?
        }
        Action::DeleteNodes(names) => delete_nodes(agents, names).await?,
        Action::Mark { shield, release } => order(agents, nodes::mark(fleet, *shield, release)).await?,
        other => unreachable!("no planner asks a pool for {other}"),
    }
    Ok(None)
}

pub async fn delete_nodes(agents: &Agents<'_>, names: &[String]) -> Result<()> {
    order(agents, nodes::remove(&agents.fleet, names)).await
}

/// Finds a server, and has it drain `names`, without waiting long for a cluster that may be dead. It leaves in the fleet
/// what held the drain up, and the Nodes that have no VM.
pub async fn evacuate<'a>(mut agents: Agents<'a>, names: &[String], seconds: u64) -> Result<Agents<'a>> {
    let silent = |_| Error::refused("No server answered", "No server answered in time.");
    let group = agents.fleet.group();
    let (view, _) = timeout(ANSWER_TIME, agents.control_plane.view(&group, false)).await.map_err(silent)??;
    agents.fleet.strays = agents.fleet.strays_in(&view);
    if !names.is_empty() {
        // Azure can throttle a command for longer than a destroy may take.
        let limit = Duration::from_secs(seconds) + 2 * ANSWER_TIME;
        agents.fleet.blocked = timeout(limit, drain(&agents, names, seconds, false)).await.map_err(silent)??;
    }
    Ok(agents)
}

/// Asks each of the cluster's servers whether it can read the cluster. `None` if they could not all be looked at.
pub async fn poll_servers(client: &NodeClient<'_>, ids: &ClusterIds) -> Option<Vec<Server>> {
    let (azure, id) = (&client.engine.azure, ids.servers());
    let poll = async {
        let sets = ScaleSets::read(azure, &id).await?;
        let vms = sets.instances(azure).await?;
        let mut servers = all(Vec::from_iter(vms.iter().map(|vm| poll_server(client, vm)))).await?;
        // A list can lag behind the scale set.
        servers.resize(servers.len().max(sets.capacity()), Server::Unknown);
        Ok::<_, Error>(servers)
    };
    timeout(ANSWER_TIME, poll).await.ok()?.ok()
}

async fn poll_server(client: &NodeClient<'_>, vm: &Instance) -> Result<Server> {
    Ok(match vm.power {
        Power::Stopped => Server::Stopped,
        _ if !vm.is_reachable() => Server::Unknown,
        _ => match client.ask(vm, None, None).await? {
            Reply::Silent(_) | Reply::Hung { .. } => Server::Unknown,
            reply if reply.cluster().is_some() => Server::Serving,
            _ => Server::CutOff,
        },
    })
}

async fn drain(agents: &Agents<'_>, names: &[String], seconds: u64, force: bool) -> Result<Vec<Blocked>> {
    let Drained { blocked } = agents
        .control_plane
        .order_and_view(nodes::drain(&agents.fleet, names, seconds, force), agents.fleet.group())
        .await?;
    Ok(blocked)
}

async fn order(agents: &Agents<'_>, request: Request) -> Result<()> {
    agents.control_plane.order_and_view(request, agents.fleet.group()).await.map(|Acknowledged {}| ())
}

/// Restarts agents for the restore that `id` names. One that fails keeps no other from its turn.
pub async fn restart(run: &Run<'_>, agents: &Agents<'_>, names: &[String], id: &str) -> Result<()> {
    let restarts = Vec::from_iter(agents.fleet.named(names).into_iter().map(|vm| async move {
        let restart = || agents.control_plane.client.order(vm, None, Request::Restart { id: id.to_owned() });
        match retry(run, FEW_ATTEMPTS, restart).await {
            // Its Node may look Ready all the same.
            Err(error @ Error::Command { .. }) => run.warn(
                format!("Node {} was not restarted after the restore", vm.name),
                format!("Its pods may act on objects from after the snapshot. Restart or delete its VM. {error}"),
            ),
            restarted => restarted.map(|Acknowledged {}| ())?,
        }
        Ok(())
    }));
    fan_out(restarts).await.map(drop)
}
