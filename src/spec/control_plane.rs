//! The servers' settings: those of any machine, and what only etcd needs.

use std::ops::{Deref, DerefMut};

use tfplugin::Object;

use super::common::within;
use super::policy::Change::*;
use super::policy::{Condition, public};
use super::{Caching, DataDisk, Machine};

/// Linux finds the disks of a SCSI controller only if it has one at this number.
pub const ETCD_LUN: u32 = 0;

/// The servers.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct ControlPlane {
    #[tf(flatten)]
    pub machine: Machine,
    /// The size of a disk for etcd alone, from 8 to 32767 GB, so that nothing else on a server can slow it or fill it.
    /// It is of the OS disk's kind, has no cache, and takes `lun` 0. Larger disks are faster.
    #[tf(check = within(8..=32767), policy = public(Rollout).when(TRADES_ITS_LUN, NewScaleSet))]
    pub etcd_disk_size_gb: Option<u32>,
}

impl ControlPlane {
    pub fn etcd_disk(&self) -> Option<DataDisk> {
        let (caching, storage_account_type) = (Caching::None, self.os_disk_storage_account_type);
        Some(DataDisk { lun: ETCD_LUN, disk_size_gb: self.etcd_disk_size_gb?, caching, storage_account_type })
    }
}

impl Deref for ControlPlane {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl DerefMut for ControlPlane {
    fn deref_mut(&mut self) -> &mut Machine {
        &mut self.machine
    }
}

const TRADES_ITS_LUN: Condition = Condition {
    subject: "Trading `lun` 0 with a data disk of another kind",
    part: None,
    holds: |it| {
        let kind = |servers: ControlPlane| {
            let disks = servers.etcd_disk().into_iter().chain(servers.machine.data_disks);
            disks.filter(|disk| disk.lun == ETCD_LUN).map(|disk| disk.storage_account_type).next()
        };
        matches!(it.object().map(kind), [Some(before), Some(after)] if before != after)
    },
};
