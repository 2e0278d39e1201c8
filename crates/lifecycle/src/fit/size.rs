//! Whether a region offers a VM size, and whether the size can do what the settings ask of it.

use std::collections::BTreeSet;

use super::{Misfit, Name, Request};

/// What the settings ask of a size. Disks are given by their types, such as `Premium_LRS`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hardware {
    pub size: Option<Name>,
    pub zones: BTreeSet<String>,
    pub os_disk: Option<&'static str>,
    pub data_disks: Vec<&'static str>,
    pub accelerated_networking: bool,
    pub host_encryption: bool,
    pub trusted_launch: bool,
    pub spot: Option<bool>,
}

/// A size as a region offers it to one subscription.
#[derive(Clone, Debug, Default)]
pub struct Size {
    pub name: String,
    /// The name of the quota that it counts against.
    pub family: String,
    /// What it counts as there.
    pub vcpus: Option<usize>,
    pub is_withheld: bool,
    pub zones: Vec<String>,
    pub architecture: Option<String>,
    /// Such as `V1,V2`.
    pub generations: Option<String>,
    /// Such as `SCSI,NVMe`.
    pub disk_controllers: Option<String>,
    pub data_disks: Option<usize>,
    pub lacks_premium_disks: bool,
    pub lacks_accelerated_networking: bool,
    pub lacks_host_encryption: bool,
    pub lacks_trusted_launch: bool,
    pub lacks_spot: bool,
}

/// What a scale set was made with.
#[derive(Clone, Debug)]
pub struct Built {
    pub size: Name,
    /// `None` if Azure does not say.
    pub controller: Option<String>,
}

impl Size {
    /// The older sizes name no controller.
    fn takes(&self, controller: &str) -> bool {
        self.disk_controllers
            .as_deref()
            .unwrap_or("SCSI")
            .split(',')
            .any(|it| it.trim().eq_ignore_ascii_case(controller))
    }
}

pub fn find<'a>(sizes: &'a [Size], name: &Name) -> Option<&'a Size> {
    sizes.iter().filter(|size| size.name.eq_ignore_ascii_case(&name.0)).min_by_key(|size| size.is_withheld)
}

/// `sizes` are all that `location` lists. `distance` says how unlike two names are spelt.
pub fn check(needs: &Request, location: &str, sizes: &[Size], distance: fn(&str, &str) -> usize) -> Vec<Misfit> {
    let Some(name) = &needs.hardware.size else { return Vec::new() };
    let unavailable = |reason: String| {
        let distance = |size: &&Size| distance(&size.name.to_lowercase(), &name.0.to_lowercase());
        let nearest = sizes.iter().filter(|size| !size.is_withheld).min_by_key(distance);
        let hint = nearest.map(|size| format!(" The nearest name on offer is {}.", size.name)).unwrap_or_default();
        vec![Misfit::new(needs.at("vm_size"), format!("{name} is not offered in {location}"), reason + &hint)]
    };
    match find(sizes, name) {
        None => unavailable("The region has no size of this name.".into()),
        Some(size) if size.is_withheld => {
            unavailable("Azure withholds it from this subscription there. Ask for access, or choose another.".into())
        }
        Some(size) => {
            check_zones(needs, location, size, sizes).into_iter().chain(check_abilities(needs, size)).collect()
        }
    }
}

/// Whether the size `name` needs another scale set than the one that was `built`: Azure fixes the disk controller for
/// its life. What the `sizes` do not tell counts as no.
pub fn has_other_controller(name: &Name, built: &Built, sizes: &[Size]) -> bool {
    let chosen = || find(sizes, &built.size).map(|old| if old.takes("SCSI") { "SCSI" } else { "NVMe" });
    let controller = built.controller.as_deref().or_else(chosen);
    find(sizes, name).zip(controller).is_some_and(|(size, controller)| !size.takes(controller))
}

/// `state` is that of the subscription's feature for it. One that is on its way may be there by the apply.
pub fn check_host_encryption(needs: &Request, state: &str) -> Option<Misfit> {
    let detail = "Turn the feature on, which takes some minutes:\n\n  \
                  az feature register --namespace Microsoft.Compute --name EncryptionAtHost\n\n\
                  The apply fails unless that is done first, by you or by another resource.";
    let is_off = ["NotRegistered", "Unregistered"].iter().any(|off| off.eq_ignore_ascii_case(state));
    is_off.then(|| Misfit::new(needs.at("host_encryption_enabled"), "The subscription lacks host encryption", detail))
}

fn check_zones(needs: &Request, location: &str, size: &Size, sizes: &[Size]) -> Option<Misfit> {
    let zone = needs.hardware.zones.iter().find(|zone| !size.zones.contains(zone))?;
    let detail = match () {
        () if sizes.iter().all(|size| size.zones.is_empty()) => {
            format!("{location} has no availability zones. Remove zones.")
        }
        () if size.zones.is_empty() => "The size is in no zone there. Remove zones, or choose another size.".into(),
        () => format!("This subscription can have it in the zones {:?}. Use those, or another size.", size.zones),
    };
    let summary = format!("{} is not offered in zone {zone} of {location}", size.name);
    Some(Misfit::new(needs.at("zones"), summary, detail))
}

fn check_abilities(needs: &Request, size: &Size) -> Vec<Misfit> {
    let wanted = &needs.hardware;
    let is_premium = |disk: &str| disk.starts_with("Premium") && size.lacks_premium_disks;
    let (off, standard) = ("Turn it off", "Use StandardSSD_LRS");
    let has_premium_data = wanted.data_disks.iter().any(|disk| is_premium(disk));
    let has_too_many = size.data_disks.is_some_and(|most| wanted.data_disks.len() > most);
    let fewer = format!("Give it {} at most", size.data_disks.unwrap_or_default());
    let lacks_acceleration = wanted.accelerated_networking && size.lacks_accelerated_networking;
    let abilities = [
        ("os_disk_storage_account_type", wanted.os_disk.is_some_and(is_premium), "premium disks", standard),
        ("data_disks", has_premium_data, "premium disks", standard),
        ("data_disks", has_too_many, "so many data disks", &fewer),
        ("accelerated_networking_enabled", lacks_acceleration, "accelerated networking", off),
        ("host_encryption_enabled", wanted.host_encryption && size.lacks_host_encryption, "host encryption", off),
        ("trusted_launch_enabled", wanted.trusted_launch && size.lacks_trusted_launch, "trusted launch", off),
        ("priority", wanted.spot == Some(true) && size.lacks_spot, "Spot priority", "Use Regular"),
    ];
    let unmet = abilities.into_iter().filter(|(_, is_unmet, ..)| *is_unmet).map(|(name, _, what, remedy)| {
        let path = needs.at(name);
        let detail = format!("{path} asks for that. {remedy}, or choose another vm_size.");
        Misfit::new(path, format!("{} does not support {what}", size.name), detail)
    });
    unmet.collect()
}
