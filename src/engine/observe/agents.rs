//! Observes one pool: its VMs from Azure, its Nodes from a server, and a sample of the boots that have not ended.
//!
//! One command to one server covers the whole pool, so the cost does not grow with its size.

use lifecycle::history::Boots;
use lifecycle::{Wait, agents};

use super::fleet::Fleet;
use crate::engine::client::{ControlPlane, NodeClient};
use crate::error::Result;
use crate::infra::{Instance, all};
use crate::node::protocol::Until;
use crate::spec::NodePool;

pub struct Agents<'a> {
    pub fleet: Fleet,
    pub control_plane: ControlPlane<'a>,
    boots: Boots,
}

impl<'a> Agents<'a> {
    pub fn new(client: NodeClient<'a>, pool: &NodePool, fleet: Fleet) -> Self {
        let control_plane = ControlPlane::new(client, pool.cluster_ids(), &pool.name);
        Self { fleet, control_plane, boots: Boots::default() }
    }

    /// Returns the seconds waited on a node. A run that `has_written` the model fails if that has changed.
    pub async fn observe(&mut self, wait: Option<&Wait>, has_written: bool) -> Result<u64> {
        self.boots.next_round();
        let mut waited = 0;
        if let Some(Wait::Booted(name)) = wait
            && let Ok(vm) = self.fleet.instance(name)
        {
            let reply = self.control_plane.client.ask(vm, None, Some(Until::Booted)).await?;
            self.boots.note(&vm.vm_id, reply.boot());
            waited = reply.waited();
        }
        self.fleet.list().await?;
        if has_written {
            self.fleet.check_model()?;
        }
        // A VM that Azure could not make will never be Ready, and is to be refused at once.
        let all_run = self.fleet.instances.iter().all(Instance::is_reachable);
        let waits = all_run && self.fleet.newcomer().is_some() || matches!(wait, Some(Wait::Ready(_)));
        let (cluster, on_server) = self.control_plane.view(&self.fleet.group(), waits).await?;
        self.fleet.join(Some(&cluster)).await?;
        self.sample_boots().await?;
        Ok(waited + on_server)
    }

    /// What the planners are told. The time waited is the loop's to add.
    pub fn summary(&self) -> agents::Observed {
        let Fleet { vms, strays, blocked, .. } = &self.fleet;
        let (initial, drain_blocked) = (self.fleet.history.inherited(), !blocked.is_empty());
        agents::Observed {
            vms: vms.clone(),
            strays: strays.clone(),
            initial,
            waited: 0,
            drain_blocked,
            is_retry: false,
        }
    }

    /// Asks a few agents, and fills in what is known of every boot.
    async fn sample_boots(&mut self) -> Result<()> {
        let Fleet { instances, vms, .. } = &mut self.fleet;
        let sample = self.boots.sample(instances.iter().map(|instance| instance.vm_id.as_str()).zip(&*vms));
        let replies = all(sample.iter().map(|it| self.control_plane.client.ask(&instances[*it], None, None))).await?;
        sample.into_iter().zip(replies).for_each(|(it, reply)| self.boots.note(&instances[it].vm_id, reply.boot()));
        for (instance, vm) in instances.iter().zip(vms).filter(|(_, vm)| !vm.ready() || vm.is_worth_asking()) {
            vm.boot = self.boots.get(&instance.vm_id).unwrap_or(vm.boot);
        }
        Ok(())
    }
}
