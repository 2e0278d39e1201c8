//! What a machine's settings are in a scale set's model. `make conformance` holds it against Microsoft's schema.
//!
//! Microsoft's generated types are not used: they take longer to compile than the whole provider.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::spec::ScaleSetSpec;
use crate::spec::{DataDisk, DiskType, Image, PurchasePlan};

impl ScaleSetSpec<'_> {
    /// What is off or empty is left out, since Azure refuses some settings even when they are off.
    pub(super) fn properties(&self) -> Value {
        without_blanks(json!({
            "orchestrationMode": "Uniform",
            // Either of these would let Azure disturb a node that nobody has drained.
            "upgradePolicy": { "mode": "Manual" },
            "overprovision": false,
            "singlePlacementGroup": self.machine.single_placement_group,
            "zoneBalance": self.machine.zone_balance.then_some(true),
            "virtualMachineProfile": {
                "osProfile": self.os(),
                "storageProfile": self.storage(),
                "networkProfile": { "networkInterfaceConfigurations": [self.interface()] },
                "securityProfile": self.security(),
                "diagnosticsProfile": { "bootDiagnostics": { "enabled": true } },
                "priority": self.spot.map(|_| "Spot"),
                "evictionPolicy": self.spot.map(|(policy, _)| policy.to_string()),
                "billingProfile": self.spot.map(|(_, price)| json!({ "maxPrice": price })),
                "userData": self.user_data.encode(),
            },
        }))
    }

    pub(super) fn plan(&self) -> Option<Value> {
        let PurchasePlan { name, product, publisher } = self.machine.plan.as_ref()?;
        Some(json!({ "name": name.to_string(), "product": product.to_string(), "publisher": publisher.to_string() }))
    }

    fn os(&self) -> Value {
        let user = self.machine.admin_username.to_string();
        let key = self.machine.admin_ssh_public_key.as_ref().map_or(self.ssh_public_key.clone(), ToString::to_string);
        json!({
            "computerNamePrefix": self.id.name(),
            "adminUsername": user,
            "customData": BASE64_STANDARD.encode(&self.custom_data),
            "linuxConfiguration": {
                "disablePasswordAuthentication": true,
                "ssh": { "publicKeys": [{ "path": format!("/home/{user}/.ssh/authorized_keys"), "keyData": key }] },
            },
        })
    }

    fn image(&self) -> Value {
        match self.machine.image() {
            Image::Marketplace(image) => json!({
                "publisher": image.publisher.to_string(),
                "offer": image.offer.to_string(),
                "sku": image.sku.to_string(),
                "version": self.user_data.image_version,
            }),
            Image::Custom(id) => {
                let key = match id.to_lowercase() {
                    id if id.starts_with("/sharedgalleries/") => "sharedGalleryImageId",
                    id if id.starts_with("/communitygalleries/") => "communityGalleryImageId",
                    _ => "id",
                };
                json!({ key: id.to_string() })
            }
        }
    }

    fn storage(&self) -> Value {
        let machine = self.machine;
        let key = machine.disk_encryption_set_id.as_ref().map(|id| json!({ "id": id.as_str() }));
        let managed = |kind: DiskType| json!({ "storageAccountType": kind.to_string(), "diskEncryptionSet": key });
        let data_disk = |disk: &DataDisk| {
            json!({
                "lun": disk.lun,
                "createOption": "Empty",
                "caching": disk.caching.to_string(),
                "diskSizeGB": disk.disk_size_gb,
                "managedDisk": managed(disk.storage_account_type),
            })
        };
        json!({
            "imageReference": self.image(),
            "osDisk": {
                "createOption": "FromImage",
                "caching": "ReadWrite",
                "diskSizeGB": machine.os_disk_size_gb,
                "managedDisk": managed(machine.os_disk_storage_account_type),
            },
            "dataDisks": Vec::from_iter(self.etcd_disk.iter().chain(&machine.data_disks).map(data_disk)),
        })
    }

    /// Without backend pools, which we share with the cloud controller.
    fn interface(&self) -> Value {
        let machine = self.machine;
        // Without a load balancer to go by, Azure would choose Basic, which is retired.
        let public = json!({ "name": "public", "sku": { "name": "Standard" } });
        let address = json!({ "name": "primary", "properties": {
            "primary": true,
            "subnet": { "id": self.subnet.as_str() },
            "publicIPAddressConfiguration": machine.node_public_ip_enabled.then_some(public),
        }});
        json!({ "name": "primary", "properties": {
            "primary": true,
            "enableAcceleratedNetworking": machine.accelerated_networking_enabled,
            "networkSecurityGroup": { "id": self.security_group.as_str() },
            "dnsSettings": { "dnsServers": Vec::from_iter(machine.dns_servers.iter().map(ToString::to_string)) },
            "ipConfigurations": [address],
        }})
    }

    fn security(&self) -> Option<Value> {
        let (trusted, encrypted) = (self.machine.trusted_launch_enabled, self.machine.host_encryption_enabled);
        (trusted || encrypted).then(|| {
            json!({
                "securityType": trusted.then_some("TrustedLaunch"),
                "uefiSettings": trusted.then(|| json!({ "secureBootEnabled": true, "vTpmEnabled": true })),
                "encryptionAtHost": encrypted.then_some(true),
            })
        })
    }
}

/// Drops the members that are null or an empty list, at any depth.
fn without_blanks(value: Value) -> Value {
    let is_blank = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    match value {
        Value::Array(elements) => elements.into_iter().map(without_blanks).collect(),
        Value::Object(members) => {
            members.into_iter().filter(|(_, it)| !is_blank(it)).map(|(key, it)| (key, without_blanks(it))).collect()
        }
        leaf => leaf,
    }
}
