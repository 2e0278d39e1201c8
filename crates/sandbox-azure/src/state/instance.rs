//! What Azure knows of scale sets and their VMs beyond their resources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::guest::Guest;
use crate::clock::Millis;
use crate::json::text;
use crate::seam::{Vm, VmId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Power {
    Starting,
    Running,
    Stopped,
    Deallocated,
    /// It is being deleted.
    Retired,
}

/// What the instances of one scale set share.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fleet {
    /// Each custom data, user data and extension that an instance was given, once.
    pub texts: Vec<String>,
    pub next_instance: u64,
    /// The VMs that are being deleted, and that the capacity which a GET shows still counts.
    #[serde(default)]
    pub leaving: Vec<VmId>,
    /// Until when a further write conflicts, by the id in lower case of the scale set or an instance.
    #[serde(skip)]
    pub busy_until: BTreeMap<String, Millis>,
}

/// What Azure knows of an instance beyond its resource. Its data are indexes into [`Fleet::texts`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Machine {
    /// Without its custom data, identities and disks, which [`Machine::describe`] adds.
    pub vm: Vm,
    pub power: Power,
    pub has_booted: bool,
    /// The version of the model that it has.
    pub model: u64,
    /// The custom data that its disk was given, and that a reimage would give it.
    pub disk_data: usize,
    pub model_data: usize,
    pub user_data: usize,
    #[serde(default)]
    pub guest: Guest,
}

impl Machine {
    /// Whether the nodes know of it.
    pub fn is_known(&self) -> bool {
        self.has_booted && self.power != Power::Retired
    }

    /// Whether its guest agent is running.
    pub fn has_agent(&self) -> bool {
        self.power == Power::Running && self.guest.hung.is_none()
    }
}

pub fn vm_id(instance: &Value) -> VmId {
    VmId(text(&instance["properties"]["vmId"]).into())
}
