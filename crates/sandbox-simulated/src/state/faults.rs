//! The faults that are on.

use std::collections::BTreeSet;

use sandbox_azure::machine::{Vm, VmId};
use sandbox_nodes::rke2_config::Role;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Faults {
    /// How many more agents can be drained before a budget holds every agent's pod.
    pub evictions_left: Option<u32>,
    pub rke2_exits: Vec<Role>,
    pub never_ready: Vec<Role>,
    /// The VMs that first registered under `never_ready`.
    pub unready: BTreeSet<VmId>,
    pub killed: BTreeSet<VmId>,
    pub api_down: bool,
    pub boot_order: Option<BootOrder>,
    #[serde(default)]
    pub drop_audit_lines: bool,
    #[serde(default)]
    pub fail_audit_uploads: bool,
    pub corrupt_downloads: bool,
    #[serde(default)]
    pub interrupt_installs: bool,
    #[serde(default)]
    pub fail_scripts: bool,
    pub fail_uploads: bool,
    #[serde(default)]
    pub fail_replica_uploads: bool,
    pub truncate_snapshots: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum BootOrder {
    Reverse,
    Random,
}

impl Faults {
    /// How many seconds longer than usual a server takes to boot, and to start RKE2.
    pub fn boot_lag(&self, vm: &Vm, rng: &mut fastrand::Rng) -> u64 {
        match self.boot_order {
            None => 0,
            Some(BootOrder::Reverse) => 192 - vm.instance_id % 64 * 3,
            Some(BootOrder::Random) => rng.u64(..192),
        }
    }
}
