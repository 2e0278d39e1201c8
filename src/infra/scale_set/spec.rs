//! What we own of a scale set's model, and how it is merged into what the cloud controller and others have written.

use azure::ResourceId;
use serde_json::{Value, json};

use super::extensions;
use crate::error::Result;
use crate::infra::json::{self, overlay, share, text};
use crate::infra::resource::ResourceSpec;
use crate::infra::tags;
use crate::spec::{DataDisk, EvictionPolicy, Machine};
use crate::stored::UserData;

const PROFILE: &str = "/properties/virtualMachineProfile";
const INTERFACE: &str = "/networkProfile/networkInterfaceConfigurations/0/properties";

pub struct ScaleSetSpec<'a> {
    pub id: ResourceId,
    pub machine: &'a Machine,
    /// The size at creation. Afterwards only adding and deleting named VMs changes it.
    pub first_size: usize,
    pub custom_data: Vec<u8>,
    pub user_data: UserData,
    pub ssh_public_key: String,
    pub identity: ResourceId,
    pub subnet: ResourceId,
    pub security_group: ResourceId,
    /// Each backend pool of ours, and whether the VMs are in it.
    pub pools: Vec<(ResourceId, bool)>,
    pub etcd_disk: Option<DataDisk>,
    pub spot: Option<(EvictionPolicy, f64)>,
    pub auto_repair: bool,
}

impl ScaleSetSpec<'_> {
    /// Under the name `id`. One that `succeeds` another starts empty, and is filled by the rolling update.
    pub fn named(self, id: &ResourceId, succeeds: bool) -> Self {
        Self { id: id.clone(), first_size: if succeeds { 0 } else { self.first_size }, ..self }
    }
}

impl ResourceSpec for ScaleSetSpec<'_> {
    fn id(&self) -> &ResourceId {
        &self.id
    }

    fn shape(&self, resource: &mut Value) {
        if resource["sku"].is_null() {
            resource["sku"] = json!({ "capacity": self.first_size });
            if !self.machine.zones.is_empty() {
                resource["zones"] = json!(self.machine.zones);
            }
        }
        clear_optional_settings(resource);
        let ours = json!({
            "sku": { "name": self.machine.vm_size },
            "plan": self.plan(),
            "identity": { "userAssignedIdentities": { self.identity.as_str(): {} } },
            "properties": self.properties(),
        });
        overlay(resource, &ours);
        if !text(resource, "identity/type").contains("UserAssigned") {
            resource["identity"]["type"] = "UserAssigned".into();
        }
        // Azure repairs only VMs that all have the health extension, and must not repair during a roll.
        if resource["properties"]["automaticRepairsPolicy"]["enabled"] == true {
            resource["properties"]["automaticRepairsPolicy"]["enabled"] = false.into();
        }
        tags::set(resource, tags::CONVERGED, None);
        tags::set(resource, tags::RETIRING, None);

        if let Some(address) = resource.pointer_mut(&format!("{PROFILE}{INTERFACE}/ipConfigurations/0/properties")) {
            let is_ours = |id: &str| self.pools.iter().any(|(pool, _)| pool.as_str().eq_ignore_ascii_case(id));
            let joined: Vec<_> =
                self.pools.iter().filter(|(_, is_in)| *is_in).map(|(id, _)| json!({ "id": id })).collect();
            share(address, "loadBalancerBackendAddressPools", "id", is_ours, &joined);
        }
        extensions::write(&mut resource["properties"]["virtualMachineProfile"], self.auto_repair);
    }

    fn prepare(&self, resource: &mut Value, _exists: bool) {
        // Azure reports `requireGuestProvisionSignal` to every subscription, and takes it back from only some.
        let reported =
            ["uniqueId", "timeCreated", "principalId", "clientId", "tenantId", "requireGuestProvisionSignal"];
        let extensions = resource.pointer_mut(&format!("{PROFILE}/extensionProfile")).map(Value::take);
        json::strip(resource, &reported);
        // Other people's extensions have settings of their own, under any name.
        if let Some(extensions) = extensions {
            resource["properties"]["virtualMachineProfile"]["extensionProfile"] = extensions;
        }
    }

    fn looks_ours(&self, resource: &Value) -> bool {
        !matches!(user_data(resource), Ok(None))
    }
}

/// `None` if the scale set has no user data of ours.
pub(super) fn user_data(scale_set: &Value) -> Result<Option<UserData>> {
    UserData::decode(text(scale_set, "properties/virtualMachineProfile/userData"), text(scale_set, "id"))
}

/// The model leaves out what is off or empty, so merging alone would never turn these off.
fn clear_optional_settings(resource: &mut Value) {
    let emptied = [("/storageProfile".to_owned(), "dataDisks"), (format!("{INTERFACE}/dnsSettings"), "dnsServers")];
    let removed = [
        ("/storageProfile".to_owned(), ["imageReference"].as_slice()),
        ("/storageProfile/osDisk/managedDisk".to_owned(), &["diskEncryptionSet"]),
        (format!("{INTERFACE}/ipConfigurations/0/properties"), &["publicIPAddressConfiguration"]),
    ];
    let Some(profile) = resource.pointer_mut(PROFILE) else { return };
    for (parent, list) in emptied {
        profile.pointer_mut(&parent).into_iter().for_each(|parent| parent[list] = json!([]));
    }
    for (parent, keys) in removed {
        profile.pointer_mut(&parent).into_iter().for_each(|parent| json::remove(parent, keys));
    }
    if let Some(encrypted) = profile.pointer_mut("/securityProfile/encryptionAtHost") {
        *encrypted = false.into();
    }
}
