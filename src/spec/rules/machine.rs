//! The rules of the machine settings.

use std::collections::{BTreeMap, BTreeSet};

use tfplugin::{Object, Path};

use super::Rules;
use crate::spec::{
    Caching, DataDisk, DiskType, ImageId, ImageReference, Machine, NodeSettings, Rke2Config, Role, Taint, Zone,
};

/// What RKE2 insists on under its CIS profile.
const CIS_SYSCTLS: [(&str, &str); 4] =
    [("vm.overcommit_memory", "1"), ("vm.panic_on_oom", "0"), ("kernel.panic", "10"), ("kernel.panic_on_oops", "1")];

impl<M: Object> Rules<'_, M> {
    /// The machine settings under `base` that rules read. What is not known yet counts as nothing, which breaks no rule.
    pub fn known_machine(&self, base: &Path) -> Machine {
        let at = |name| base.attribute(name);
        Machine {
            node_labels: self.get(at("node_labels")).unwrap_or_default(),
            node_taints: self.get(at("node_taints")).unwrap_or_else(|| Some(BTreeSet::new())),
            rke2_config: self.get(at("rke2_config")),
            sysctls: self.get(at("sysctls")).unwrap_or_default(),
            pre_userdata: self.get(at("pre_userdata")),
            post_userdata: self.get(at("post_userdata")),
            ..Machine::default()
        }
    }

    /// Checks the machine settings under `base`. `settings` has what is known of the cluster's.
    pub(super) fn machine(&mut self, base: &Path, role: Role, settings: &NodeSettings) {
        let known = self.known_machine(base);
        self.placement(base);
        self.image(base);
        self.data_disks(base);
        self.registration(base, role, &known);
        self.configuration(base, role, &known, settings);
        if settings.acr {
            self.credential_provider(base);
        }
    }

    fn placement(&mut self, base: &Path) {
        let zones = self.get::<BTreeSet<Zone>>(base.attribute("zones"));
        if self.is(base.attribute("zone_balance"), true) && zones.is_some_and(|zones| zones.len() < 2) {
            self.refuse(base.attribute("zone_balance"), "Azure balances only between two zones or more. Set zones.");
        }
    }

    fn image(&mut self, base: &Path) {
        let Some(id) = self.get::<ImageId>(base.attribute("source_image_id")) else { return };
        if self.get::<ImageReference>(base.attribute("source_image_reference")).is_some() {
            self.refuse(base.attribute("source_image_id"), "Set source_image_id or source_image_reference, not both.");
        }
        let launch = base.attribute("trusted_launch_enabled");
        if self.is(&launch, true) && id.to_lowercase().contains("/microsoft.compute/images/") {
            self.refuse(launch, "Trusted launch cannot boot a managed image. Publish the image in a gallery.");
        }
    }

    fn data_disks(&mut self, base: &Path) {
        let path = base.attribute("data_disks");
        for (index, disk) in self.get::<Vec<DataDisk>>(&path).unwrap_or_default().iter().enumerate() {
            let uncached = disk.storage_account_type == DiskType::PremiumV2Lrs || disk.disk_size_gb > 4095;
            if uncached && disk.caching != Caching::None {
                let detail = "Azure caches neither PremiumV2_LRS disks nor disks above 4095 GB. Use \"None\".";
                self.refuse(path.index(index).attribute("caching"), detail);
            }
        }
    }

    /// Labels and taints, which come both from their own attributes and from `rke2_config`.
    fn registration(&mut self, base: &Path, role: Role, machine: &Machine) {
        let config = machine.rke2_config.clone().unwrap_or_default();
        let own = machine.taints(role).into_iter().map(|taint| ("node_taints", taint));
        let taints: Vec<(&str, Taint)> = own.chain(config.taints().map(|taint| ("rke2_config", taint))).collect();
        for (index, (attribute, taint)) in taints.iter().enumerate() {
            if let Some((_, other)) = taints[..index].iter().find(|(_, other)| other.collides_with(taint)) {
                let detail = format!("A Node cannot have both {other} and {taint}, which differ only in their value.");
                self.refuse(base.attribute(attribute), detail);
            }
            if role == Role::Server && !taint.lets_bootstrap_jobs_run() {
                let detail = format!(
                    "The jobs that install the network plugin do not tolerate {taint}, so no server would turn Ready. \
                     Servers can have CriticalAddonsOnly=true:NoExecute, \
                     node-role.kubernetes.io/control-plane:NoSchedule, node-role.kubernetes.io/etcd:NoExecute, and \
                     any taint with PreferNoSchedule."
                );
                self.refuse(base.attribute(attribute), detail);
            }
        }

        let mut labels: BTreeMap<&str, &str> =
            machine.node_labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        for (key, value) in config.labels() {
            if let Some(other) = labels.insert(key, value).filter(|other| *other != value) {
                let detail = format!("The label {key} is given as both {other:?} and {value:?}. Keep one.");
                self.refuse(base.attribute("rke2_config"), detail);
            }
        }
    }

    fn configuration(&mut self, base: &Path, role: Role, machine: &Machine, settings: &NodeSettings) {
        let (config, path) = (machine.rke2_config.clone().unwrap_or_default(), base.attribute("rke2_config"));
        let setting = |key: &str| Rke2Config::settings(&config).get(key).map(ToString::to_string);
        for key in config.server_only_keys().filter(|_| role == Role::Agent) {
            self.refuse(&path, format!("Only servers take the key {key:?}. Move it to the cluster's control_plane."));
        }
        let has_registry = settings.airgap.as_ref().is_some_and(|airgap| airgap.system_default_registry.is_some());
        if has_registry && setting("system-default-registry").is_some() {
            self.refuse(&path, "The cluster's airgap.system_default_registry sets system-default-registry already.");
        }
        if !settings.cis_profile {
            return;
        }
        if setting("protect-kernel-defaults").as_deref() == Some("false") {
            self.refuse(&path, "With cis_profile, RKE2 exits if protect-kernel-defaults is false. Remove that key.");
        }
        for (name, needed) in CIS_SYSCTLS {
            if let Some((_, value)) = machine.sysctls.iter().find(|(key, value)| ***key == name && ***value != needed) {
                let detail = format!("With cis_profile, RKE2 exits unless {name} is {needed}, and here it is {value}.");
                self.refuse(base.attribute("sysctls"), detail);
            }
        }
    }
}
