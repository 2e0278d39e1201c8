//! Every machine and cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sandbox_azure::machine::{Azure, VmId};
use sandbox_nodes::checker::Checker;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::access::SigningKeys;
use super::agenda::Agenda;
use super::cluster::{Cluster, ClusterId};
use super::custom_data::CustomData;
use super::faults::Faults;
use super::machine::Machine;

pub const FORMAT: u64 = 1;
pub struct World {
    pub azure: Azure,
    pub agenda: Agenda,
    pub rng: fastrand::Rng,
    pub machines: BTreeMap<VmId, Machine>,
    pub clusters: BTreeMap<ClusterId, Cluster>,
    pub signing_keys: SigningKeys,
    pub faults: Faults,
    pub checker: Checker,
    /// The time in the name of the latest snapshot, in seconds since 1970.
    pub last_snapshot: i64,
    /// The time of the latest write of a bootstrap file, by a clock of its own.
    pub last_write: i64,
    /// Custom data that has been read, by its text.
    pub parsed: BTreeMap<String, Arc<CustomData>>,
    /// The least time between two health probes, by the sandbox's clock.
    pub probe_interval: Duration,
    /// With a speed, the time of the first change that no health probe has seen, and of the last change.
    pub unprobed: Option<OffsetDateTime>,
    pub changed: OffsetDateTime,
}

impl World {
    pub fn new(azure: Azure, agenda: Agenda) -> Self {
        let (machines, clusters, faults, checker, parsed) = Default::default();
        let (probe_interval, unprobed) = (azure.scaled(Duration::from_secs(5)), None);
        Self {
            rng: azure.rng(),
            changed: azure.now(),
            probe_interval,
            unprobed,
            azure,
            agenda,
            machines,
            clusters,
            signing_keys: SigningKeys::default(),
            faults,
            checker,
            last_snapshot: 0,
            last_write: 0,
            parsed,
        }
    }

    pub fn save(&self) -> Value {
        json!({
            "format": FORMAT, "nodes": "simulated", "machines": self.machines, "clusters": self.clusters,
            "faults": self.faults, "checker": self.checker, "last_snapshot": self.last_snapshot,
            "last_write": self.last_write, "rng": self.rng.get_seed(), "signing_keys": self.signing_keys,
        })
    }
}

impl World {
    /// A machine that is known to exist.
    pub fn machine(&mut self, vm: &VmId) -> &mut Machine {
        self.machines.get_mut(vm).expect("programs end when their VM does")
    }

    pub fn cluster_of(&self, vm: &VmId) -> Option<&Cluster> {
        self.clusters.get(&self.machines.get(vm)?.cluster?)
    }

    pub fn guid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.rng.u128(..).to_le_bytes()).into_uuid().to_string()
    }
}
