//! The cloud controller and the disk driver at work, where their charts let them run.

mod controller;
mod volumes;

use anyhow::Context;
use sandbox_azure::json::text;
use sandbox_nodes::cloud_controller::charts::{Addon, Chart};
use sandbox_nodes::cloud_controller::{Backend, CONFIG_PATH, CloudController, Service, initialize};
use sandbox_nodes::labels::UNINITIALIZED;
use serde_json::{Value, json};

use self::controller::{Addons, azure_id};
use crate::object_names::key;
use crate::simulation::Simulation;
use crate::state::agenda::Program;
use crate::state::cluster::{Cluster, ClusterId, Node, Store};
use crate::state::world::World;

pub async fn run(simulation: &Simulation, id: ClusterId) {
    let addons = Addons { simulation, id };
    let mut outcome = addons.work().await;
    // Without a speed no time passes between attempts, so they are made here.
    for _ in 0..4 {
        if outcome.is_err() && simulation.is_instant() {
            outcome = addons.work().await;
        }
    }
    simulation.change(|world| {
        let Some(cluster) = world.clusters.get_mut(&id).filter(|cluster| cluster.etcd.has_quorum()) else { return };
        cluster.addon_error = outcome.err().map(|error| format!("{error:#}"));
        if cluster.addon_error.is_some() {
            world.agenda.block(Program::Addons(id));
            world.agenda.limit(60, Program::Addons(id));
        }
    });
}

impl Addons<'_> {
    async fn work(&self) -> anyhow::Result<()> {
        let (cloud, disks) = (self.cloud_controller().await, self.disk_driver().await);
        cloud.context("cloud-controller-manager").and(disks.context("csi-azuredisk-controller"))
    }

    fn read<T>(&self, read: impl FnOnce(&World, &Cluster) -> T) -> anyhow::Result<T> {
        self.simulation.read(|world| {
            let cluster = world.clusters.get(&self.id).context("the cluster is gone")?;
            world.check_api(cluster).map(|()| read(world, cluster))
        })
    }

    fn change(&self, change: impl FnOnce(&mut World)) -> anyhow::Result<()> {
        self.simulation.change(|world| {
            world.check_api(world.clusters.get(&self.id).context("the cluster is gone")?).map(|()| change(world))
        })
    }

    fn store(&self, change: impl FnOnce(&mut Store)) -> anyhow::Result<()> {
        self.change(|world| change(&mut world.cluster(self.id).store))
    }

    /// Installs a chart, schedules its controller, and logs in as that node.
    async fn start(&self, addon: Addon) -> anyhow::Result<(CloudController, Chart)> {
        let (chart, vm, data) = self.read(|world, Cluster { store, .. }| {
            let read = |object: &Value| Ok(Chart::from_object(object)?.zip(Some(object["status"]["failed"] == true)));
            let charts: anyhow::Result<Vec<_>> = store.of_kind("HelmChart").map(read).collect();
            let found = charts?.into_iter().flatten().find(|(chart, _)| chart.addon == addon);
            let (chart, has_failed) = found.context("no chart installs it")?;
            anyhow::ensure!(!has_failed, "its release has failed, and with the policy `abort` waits for an operator");
            let host = |node: &Node| Some((node.vm.clone(), world.machines.get(&node.vm)?.data.clone()?));
            let (vm, data) = store.place(&chart.job).and_then(host).context("no node fits its Helm job")?;
            if let Some(source) = &chart.source {
                world.reach_download(&vm, &format!("https://{source}"), data.settings.proxy.as_ref())?;
            }
            let (vm, data) = store.place(&chart.controller).and_then(host).context("no node fits its pod")?;
            anyhow::Ok((chart, vm, data))
        })??;
        let config = data.file(CONFIG_PATH).with_context(|| format!("{CONFIG_PATH} does not exist"))?;
        let (azure, proxy) = (&self.simulation.azure, data.settings.proxy.clone());
        Ok((CloudController::start(azure, &vm, config, &chart.cluster_name, proxy).await?, chart))
    }

    async fn cloud_controller(&self) -> anyhow::Result<()> {
        let (has_work, vanished) = self.read(|world, Cluster { store, .. }| {
            let orphans = store.nodes.iter().filter(|(_, node)| !world.machines.contains_key(&node.vm));
            let vanished = orphans.filter_map(|(name, node)| Some((name.clone(), azure_id(node)?.to_owned())));
            let services = services(store);
            let has_work = store.nodes.values().any(|node| node.taints.iter().any(|taint| taint.key == UNINITIALIZED))
                || !store.balancers_are_current && !services.is_empty()
                || store.balanced.len() != services.len();
            (has_work, Vec::from_iter(vanished))
        })?;
        if !has_work && vanished.is_empty() {
            return Ok(());
        }
        let (controller, chart) = self.start(Addon::CloudController).await?;
        if chart.node_manager {
            self.change(|world| world.initialize_nodes(self.id))?;
        }
        for (name, provider_id) in vanished {
            // The name may belong to a new VM, or ARM may still list the old one as being deleted.
            let exists = controller.instance_exists(&provider_id).await?;
            self.change(|world| {
                let node = world.clusters[&self.id].store.nodes.get(&name);
                if exists {
                    world.agenda.block(Program::Addons(self.id));
                    world.agenda.limit(60, Program::Addons(self.id));
                } else if node.is_some_and(|node| !node.alive) {
                    world.delete_node(self.id, &name, true);
                    world.agenda.wake();
                }
            })?;
        }
        self.balance(&controller)
            .await
            .or_else(|error| self.store(|it| it.balancers_are_current = false).and(Err(error)))
    }

    async fn balance(&self, controller: &CloudController) -> anyhow::Result<()> {
        let (wanted, had, is_current, backends) = self.read(|_, Cluster { store, .. }| {
            let backend =
                |node: &Node| Some(Backend { provider_id: azure_id(node)?.into(), labels: node.labels.clone() });
            let backends = Vec::from_iter(store.nodes.values().filter_map(backend));
            (services(store), store.balanced.clone(), store.balancers_are_current, backends)
        })?;
        self.store(|store| store.balancers_are_current = true)?;
        for (uid, old) in had.iter().filter(|(_, old)| wanted.iter().all(|(_, _, service)| service != *old)) {
            controller.delete_load_balancer(old).await?;
            self.store(|store| drop(store.balanced.remove(uid)))?;
        }
        for (key, uid, service) in wanted.into_iter().filter(|(_, uid, _)| !is_current || !had.contains_key(uid)) {
            self.store(|store| drop(store.balanced.insert(uid, service.clone())))?;
            let address = controller.ensure_load_balancer(&service, &backends).await?;
            self.set_status(key, json!({ "loadBalancer": { "ingress": [{ "ip": address }] } }))?;
        }
        Ok(())
    }

    fn set_status(&self, key: String, status: Value) -> anyhow::Result<()> {
        self.store(|store| store.objects.get_mut(&key).into_iter().for_each(|object| object["status"] = status.clone()))
    }
}

impl World {
    fn initialize_nodes(&mut self, id: ClusterId) {
        let Some(Cluster { store, .. }) = self.clusters.get_mut(&id) else { return };
        let waits = |node: &&mut Node| node.alive && node.taints.iter().any(|taint| taint.key == UNINITIALIZED);
        for node in store.nodes.values_mut().filter(waits) {
            let Some(initialized) = self.azure.vm(&node.vm).as_ref().map(initialize) else { continue };
            node.provider_id = Some(initialized.provider_id);
            node.labels.extend(initialized.labels);
            node.taints.retain(|taint| taint.key != UNINITIALIZED);
            store.balancers_are_current = false;
        }
    }
}

/// Each LoadBalancer Service with its key and UID.
fn services(store: &Store) -> Vec<(String, String, Service)> {
    let read = |object| Some((key(object), text(&object["metadata"]["uid"]).to_owned(), Service::from_object(object)?));
    store.of_kind("Service").filter_map(read).collect()
}
