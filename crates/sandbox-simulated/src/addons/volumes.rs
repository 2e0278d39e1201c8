//! A disk for each claim, attached to the agent that runs its pod, and a snapshot for each VolumeSnapshot.

use sandbox_azure::json::text;
use sandbox_nodes::cloud_controller::charts::Addon;
use sandbox_nodes::cloud_controller::{CloudController, Disk};
use sandbox_nodes::labels::ZONE;
use serde_json::{Value, json};

use super::controller::{Addons, azure_id};
use crate::object_names::key;
use crate::state::cluster::{Cluster, Node, Store, Volume};
use crate::state::world::World;

impl Addons<'_> {
    pub(super) async fn disk_driver(&self) -> anyhow::Result<()> {
        let (claims, mut volumes) = self.read(|_, it| (claims(&it.store), it.store.volumes.clone()))?;
        let mut controller = None;
        for (claim, mut disk, retain) in claims {
            let uid = text(&claim["metadata"]["uid"]);
            let old = volumes.remove(uid);
            let user = self.read(|world, cluster| world.user_of(cluster, old.as_ref()))?;
            let attached = user.as_ref().map(|(provider_id, _)| provider_id.clone());
            if old.as_ref().and_then(|volume| volume.attached.as_ref()) == attached.as_ref() {
                continue;
            }
            let driver = self.driver(&mut controller).await?;
            let mut volume = match old {
                Some(volume) => volume,
                None => {
                    let zone = user.and_then(|(_, zone)| zone);
                    disk.zone = zone.as_ref().and_then(|zone| Some(zone.rsplit_once('-')?.1.to_owned()));
                    Volume { disk: driver.create_disk(&disk).await?, zone, retain, attached: None }
                }
            };
            if let Some(node) = volume.attached.take() {
                driver.detach_disk(&volume.disk, &node).await?;
            }
            self.store(|store| drop(store.volumes.insert(uid.into(), volume.clone())))?;
            self.set_status(key(&claim), json!({ "phase": "Bound" }))?;
            if let Some(node) = &attached {
                driver.attach_disk(&volume.disk, node).await?;
            }
            self.store(|store| drop(store.volumes.insert(uid.into(), Volume { attached, ..volume })))?;
        }
        // A snapshot is kept as a volume that is never attached.
        for (snapshot, disk) in self.read(|_, it| snapshots(&it.store))? {
            let uid = text(&snapshot["metadata"]["uid"]);
            if let (None, Some(disk)) = (volumes.remove(uid), disk) {
                let disk = self.driver(&mut controller).await?.create_snapshot(uid, &disk).await?;
                let volume = Volume { disk, zone: None, retain: false, attached: None };
                self.store(|store| drop(store.volumes.insert(uid.into(), volume)))?;
                self.set_status(key(&snapshot), json!({ "readyToUse": true }))?;
            }
        }
        for (uid, volume) in volumes {
            let driver = self.driver(&mut controller).await?;
            if let Some(node) = &volume.attached {
                driver.detach_disk(&volume.disk, node).await?;
            }
            if !volume.retain {
                driver.delete_disk(&volume.disk).await?;
            }
            self.store(|store| drop(store.volumes.remove(&uid)))?;
        }
        Ok(())
    }

    async fn driver(&self, started: &mut Option<CloudController>) -> anyhow::Result<CloudController> {
        Ok(match started {
            Some(driver) => driver.clone(),
            None => started.insert(self.start(Addon::DiskDriver).await?.0).clone(),
        })
    }
}

impl World {
    /// The provider id and zone of the agent that runs a claim's pod, which stays where it is until it is evicted.
    fn user_of(&self, cluster: &Cluster, volume: Option<&Volume>) -> Option<(String, Option<String>)> {
        let nodes = || cluster.store.nodes.values().filter(|node| !node.is_server);
        let stays = |node: &&Node| volume.is_some_and(|it| it.attached.is_some() && it.attached == node.provider_id);
        let fits = |node: &&Node| {
            let in_zone = volume.is_none_or(|volume| volume.zone.as_ref() == node.labels.get(ZONE));
            in_zone && !node.cordoned && self.is_usable(cluster, node)
        };
        let node = nodes().find(stays).filter(|node| node.has_pods).or_else(|| nodes().find(fits))?;
        Some((azure_id(node)?.into(), node.labels.get(ZONE).cloned()))
    }
}

/// Each claim of the driver's with its disk, and whether that outlives it.
fn claims(store: &Store) -> Vec<(Value, Disk, bool)> {
    let read = |claim: &Value| {
        let class = store.of_kind("StorageClass").find(|class| match claim["spec"]["storageClassName"].as_str() {
            Some(name) => class["metadata"]["name"] == name,
            None => class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true",
        })?;
        Some((claim.clone(), Disk::for_claim(claim, class)?, class["reclaimPolicy"] == "Retain"))
    };
    store.of_kind("PersistentVolumeClaim").filter_map(read).collect()
}

/// Each VolumeSnapshot, with the disk of its claim if there is one.
fn snapshots(store: &Store) -> Vec<(Value, Option<String>)> {
    let disk = |snapshot: &Value| {
        let name = &snapshot["spec"]["source"]["persistentVolumeClaimName"];
        let metadata = json!({ "name": name, "namespace": snapshot["metadata"]["namespace"] });
        let wanted = key(&json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata }));
        Some(store.volumes.get(text(&store.objects.get(&wanted)?["metadata"]["uid"]))?.disk.clone())
    };
    store.of_kind("VolumeSnapshot").map(|snapshot| (snapshot.clone(), disk(snapshot))).collect()
}
