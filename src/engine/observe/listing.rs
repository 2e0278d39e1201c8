//! A scale set's VMs as a refresh and the outputs know them, from one list and without asking the cluster.

use std::collections::BTreeMap;

use azure::{Azure, ResourceId};
use lifecycle::succession::Slot;
use lifecycle::{Power, Vm};
use time::format_description::well_known::Rfc3339;

use super::fleet::Fleet;
use crate::error::Result;
use crate::infra::interfaces::{self, Attachments, Interface};
use crate::infra::{Instance, ScaleSets, instances, scale_set_in};
use crate::spec::Node;

/// For how long RKE2 issues a node's certificates.
const CERTIFICATE_LIFE: time::Duration = time::Duration::days(365);

#[derive(Default)]
pub struct Listing {
    instances: Vec<Instance>,
    interfaces: BTreeMap<ResourceId, Interface>,
}

impl Listing {
    pub async fn read(azure: &Azure, id: &ResourceId) -> Result<Self> {
        let (instances, interfaces) = futures::try_join!(instances::list(azure, id), interfaces::list(azure, id))?;
        Ok(Self { instances, interfaces })
    }

    /// Turns that of the first of these `sets`, which a refresh reads beside them, into that of both.
    pub async fn complete(self, azure: &Azure, sets: &ScaleSets) -> Result<Self> {
        let (first, mut both) = (scale_set_in(&sets.id, Slot::First), Self::default());
        if sets.existing().any(|found| found.id == first) {
            both = self;
        }
        if let Some(second) = sets.existing().find(|found| found.id != first) {
            let Self { instances, interfaces } = Self::read(azure, &second.id).await?;
            both.instances.extend(instances);
            both.interfaces.extend(interfaces);
        }
        both.instances.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(both)
    }

    /// Of the VMs that were just listed.
    pub async fn of(fleet: &Fleet) -> Result<Self> {
        let mut instances = fleet.instances.clone();
        instances.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { instances, interfaces: interfaces::list_all(&fleet.azure, fleet.ids()).await? })
    }

    pub fn nodes(&self) -> Vec<Node> {
        let address = |id| self.interfaces.get(&id).map(|interface| interface.address.clone());
        let node = |Instance { id, name, zone, .. }| Node { name, private_ip: address(id), zone };
        self.instances.iter().cloned().map(node).collect()
    }

    pub fn vms(&self) -> Vec<Vm> {
        self.instances.iter().map(Instance::as_vm).collect()
    }

    /// The VMs whose interface lacks any of the `wanted` attachments.
    pub fn detached(&self, wanted: &Attachments) -> Vec<(&Instance, &Interface)> {
        let settled = self.instances.iter().filter(|vm| vm.power != Power::Changing);
        let pairs = settled.filter_map(|vm| Some((vm, self.interfaces.get(&vm.id)?)));
        pairs.filter(|(_, interface)| interface.is_detached(wanted)).collect()
    }

    pub fn count(&self) -> u32 {
        self.instances.len().try_into().unwrap_or(u32::MAX)
    }

    /// When the oldest VM's certificates end. A restart in their last months renews them, which Azure cannot see.
    pub fn certificate_expiry(&self) -> Option<String> {
        let oldest = self.instances.iter().filter_map(|vm| vm.created).min()?;
        (oldest + CERTIFICATE_LIFE).to_offset(time::UtcOffset::UTC).replace_nanosecond(0).ok()?.format(&Rfc3339).ok()
    }
}
