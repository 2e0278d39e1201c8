//! Feeds the checker from what is really on the disks and in the clusters.

use std::sync::Arc;
use std::time::Duration;

use sandbox_azure::machine::{Caller, Change, Command, CommandOutput, Vm, VmEvent};
use sandbox_nodes::checker::{Founding, Remains, Standing};
use sandbox_nodes::protocol::{self, SETTINGS_PATH, Settings};

use super::fleet::{Fleet, State};
use super::platform::Membership;
use super::view::{self, Cluster, Members, Workloads};
use super::{blocker, credentials};
use crate::kube;

/// One cluster at one moment.
pub struct Sight {
    pub cluster: Cluster,
    pub workloads: Option<Workloads>,
    pub members: Members,
}

impl Sight {
    pub async fn of(cluster: Cluster) -> Self {
        let (workloads, members) = tokio::join!(cluster.workloads(), cluster.members());
        Self { cluster, workloads, members }
    }

    /// Of the cluster that a VM belongs to.
    async fn around(fleet: &Fleet, vm: &Vm) -> Option<Self> {
        let holds = |cluster: &Cluster| cluster.vms.values().any(|id| *id == vm.vm_id);
        Some(Self::of(view::clusters(fleet).into_iter().find(holds)?).await)
    }

    fn standing(&self, node: &str) -> Standing {
        let healthy = || self.members.iter().filter(|(_, healthy)| *healthy);
        Standing {
            cluster: self.cluster.id.clone(),
            needs_drain: self.workloads.as_ref().is_some_and(|seen| seen.is_ready(node) && !seen.is_drained(node)),
            is_cordoned: self.workloads.as_ref().is_some_and(|seen| seen.is_cordoned(node)),
            is_healthy_voter: healthy().any(|(member, _)| member.node() == node),
            voters: self.members.iter().filter(|(member, _)| !member.learner).count(),
            healthy_voters: healthy().count(),
        }
    }

    pub fn remains(&self, node: &str) -> Remains {
        Remains {
            node: self.workloads.as_ref().and_then(|seen| seen.node(node)).is_some_and(|it| !kube::is_terminating(it)),
            member: self.members.iter().any(|(member, _)| member.node() == node),
        }
    }
}

/// Tells the checker of each disk that has founded, joined or been reset since the last look.
pub fn notice(fleet: &Fleet) {
    let State { machines, checker } = &mut *fleet.state();
    let mut resets = Vec::new();
    for machine in machines.values_mut() {
        let Some((how, uid)) = fleet.platform.membership(machine) else { continue };
        let uid = checker.identify(&uid, &machine.vm);
        let settings = machine.read(SETTINGS_PATH).and_then(|text| Settings::parse(&text).ok());
        let (name, incarnation) = settings.map(|settings| (settings.cluster, settings.incarnation)).unwrap_or_default();
        let founding = Founding { vm: &machine.vm, uid: &uid, name: &name, incarnation: &incarnation };
        match how {
            Membership::Founded => checker.founded(&fleet.azure, founding, machine.told_by_client),
            Membership::Joined => checker.joined(&machine.vm, &uid),
            Membership::Reset => {
                checker.restored(&fleet.azure, founding);
                resets.push(machine.vm.clone());
            }
        }
        (machine.cluster, machine.kube) = (Some(uid), None);
    }
    for reset in resets {
        for machine in
            machines.values_mut().filter(|it| it.cluster.is_some() && it.vm.scale_set_id == reset.scale_set_id)
        {
            machine.superseded = machine.vm.vm_id != reset.vm_id;
        }
    }
}

/// Keeps the checker and the fault `block-evictions` up to date, where no stand-in for the controllers does.
pub async fn watch(fleet: Arc<Fleet>) {
    let disks = async {
        loop {
            notice(&fleet);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let clusters = async {
        loop {
            for cluster in view::clusters(&fleet) {
                let Some(workloads) = cluster.workloads().await else { continue };
                notice_use(&fleet, &cluster, &workloads);
                // The next round tries again.
                let _ = blocker::sync(&fleet, &cluster, &workloads).await;
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    };
    futures::future::join(disks, clusters).await.0
}

/// A cluster is in use once an agent has registered.
pub fn notice_use(fleet: &Fleet, cluster: &Cluster, workloads: &Workloads) {
    if let Some(agent) = cluster.agents.iter().find(|name| workloads.node(name).is_some()) {
        let checker = &mut fleet.state().checker;
        checker.used(&fleet.azure, &cluster.id);
        checker.agent_joined(&fleet.azure, &cluster.id, agent);
    }
}

/// Judges an event before it takes effect.
pub async fn vm_changed(fleet: &Fleet, event: &VmEvent) {
    notice(fleet);
    let is_server = fleet.state().machines.get(&event.vm.vm_id).is_some_and(|machine| machine.cluster.is_some());
    // Reading a cluster that has lost its quorum takes seconds, so it is read only where the answer can matter.
    let matters = match event.change {
        Change::Created | Change::Started => false,
        Change::Deleted { with_scale_set: true } if is_server => false,
        _ => event.cause == Caller::Client,
    };
    let sight = if matters { Sight::around(fleet, &event.vm).await } else { None };
    let standing = sight.map(|sight| sight.standing(&event.vm.computer_name.to_lowercase()));
    fleet.state().checker.vm_changed(&fleet.azure, event, standing.as_ref());
}

/// Runs a command, and judges its output and whatever it took out of the cluster.
pub async fn command(
    fleet: &Fleet,
    vm: &Vm,
    command: &Command,
    run: impl Future<Output = anyhow::Result<CommandOutput>>,
) -> anyhow::Result<CommandOutput> {
    let verb = protocol::verb(command);
    if verb == Some("found") {
        let State { machines, checker } = &mut *fleet.state();
        machines
            .entry(vm.vm_id.clone())
            .and_modify(|machine| machine.told_by_client = Some(checker.is_clients(command)));
    }
    let before = if verb == Some("remove") { Sight::around(fleet, vm).await } else { None };
    let output = run.await?;
    notice(fleet);
    credentials::judge(fleet);
    if let Some(before) = before
        && let Some(after) = Sight::around(fleet, vm).await
    {
        for (node, victim) in before.cluster.vms.iter().filter_map(|(node, id)| Some((node, fleet.azure.vm(id)?))) {
            let (had, has, standing) = (before.remains(node), after.remains(node), before.standing(node));
            if had.node && !has.node && after.workloads.is_some() {
                fleet.state().checker.node_deleted(&fleet.azure, command, &victim, &standing);
            } else if had.member && !has.member && !after.members.is_empty() {
                fleet.state().checker.member_removed(&fleet.azure, command, &victim, &standing);
            }
        }
    }
    fleet.state().checker.ran(&fleet.azure, vm, command, &output);
    Ok(output)
}
