//! The settings that the control plane and pools share.
//!
//! A new one is declared here, hashed in `stored::revision`, and sent in `infra::scale_set::model`.

use std::collections::{BTreeMap, BTreeSet};

use tfplugin::{Computed, Object};

use super::common::{at_most, within};
use super::policy::Change::*;
use super::policy::{Condition, TURNED_ON, private, public};
use super::values::text::literal;
use super::{
    Address, AdminUsername, Caching, ControlPlane, DiskEncryptionSetId, DiskType, ImageId, ImageVersion, LabelKey,
    LabelValue, MarketplaceName, Rke2Config, Role, Script, SshPublicKey, SysctlName, SysctlValue, Taint, VmSize, Zone,
};

/// The most VMs that Azure allows in a scale set.
pub(super) const MAX_NODES: u32 = 1000;

/// The VMs of one scale set.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Machine {
    /// How many nodes to run: 1, 3, 5 or 7 servers, or up to 1000 agents.
    #[tf(default = 1, check = within(0..=MAX_NODES), policy = public(InPlace))]
    pub node_count: u32,
    /// The size of each VM. One with another disk controller, as from v5 to v6, moves the nodes to a new scale set.
    #[tf(default = literal("Standard_D4s_v5"), policy = public(Rollout))]
    pub vm_size: VmSize,
    /// The availability zones to spread the nodes over, such as `["1", "2", "3"]`.
    #[tf(default, policy = public(NewScaleSet))]
    pub zones: BTreeSet<Zone>,
    /// Whether Azure fails a scale-out rather than leave the zones uneven. It needs two zones or more.
    #[tf(default, policy = public(NewScaleSet))]
    pub zone_balance: bool,
    /// Whether to keep the VMs in one placement group, which holds at most 100.
    #[tf(default, policy = public(InPlace).when(TURNED_ON, NewScaleSet))]
    pub single_placement_group: bool,
    /// A marketplace image. Without this or `source_image_id`, the nodes run Ubuntu 24.04.
    #[tf(policy = public(Rollout).when(ANOTHER_PUBLISHER, NewScaleSet))]
    pub source_image_reference: Option<ImageReference>,
    /// The id of a managed image, or of a gallery's image or image version.
    #[tf(policy = public(Rollout).when(ANOTHER_SOURCE, NewScaleSet))]
    pub source_image_id: Option<ImageId>,
    /// The purchase plan, for an image that has one.
    #[tf(policy = public(NewScaleSet))]
    pub plan: Option<PurchasePlan>,
    /// The size of the OS disk, from 30 to 4095 GB, and no less than the image's.
    #[tf(default = 128, check = within(30..=4095), policy = public(Rollout))]
    pub os_disk_size_gb: u32,
    /// The kind of the OS disk: `Standard_LRS`, `StandardSSD_LRS`, `StandardSSD_ZRS`, `Premium_LRS` or `Premium_ZRS`.
    #[tf(default, check = can_boot, policy = public(NewScaleSet))]
    pub os_disk_storage_account_type: DiskType,
    /// The disk encryption set that holds your own key for all disks.
    #[tf(policy = public(NewScaleSet))]
    pub disk_encryption_set_id: Option<DiskEncryptionSetId>,
    /// Whether the host also encrypts temporary disks and disk caches.
    #[tf(default, policy = public(Rollout))]
    pub host_encryption_enabled: bool,
    /// Whether to boot with Secure Boot and a virtual TPM.
    #[tf(default, policy = public(Rollout).when(OFF_OR_BESIDE_DISKS, NewScaleSet))]
    pub trusted_launch_enabled: bool,
    /// Empty disks to attach to each node. They go with the node; format and mount them in `pre_userdata`.
    #[tf(default, check = distinct_luns, policy = public(Rollout).when(ANOTHER_DISK_TYPE, NewScaleSet))]
    pub data_disks: Vec<DataDisk>,
    /// DNS servers to use, in order, instead of the virtual network's.
    #[tf(default, check = at_most(20), policy = public(Rollout))]
    pub dns_servers: Vec<Address>,
    /// Whether to use accelerated networking.
    #[tf(default, policy = public(Rollout))]
    pub accelerated_networking_enabled: bool,
    /// Whether each node gets a public address of its own.
    #[tf(default, policy = public(Rollout))]
    pub node_public_ip_enabled: bool,
    /// The administrator's user name.
    #[tf(default = literal("rke2"), policy = public(NewScaleSet))]
    pub admin_username: AdminUsername,
    /// The administrator's RSA or Ed25519 public key. By default, the one whose private half is the vault's secret
    /// `node-key`.
    #[tf(policy = public(Rollout))]
    pub admin_ssh_public_key: Option<SshPublicKey>,
    /// Labels for the Nodes.
    #[tf(default, policy = public(InPlace))]
    pub node_labels: BTreeMap<LabelKey, LabelValue>,
    /// Taints for the Nodes, each `key[=value]:Effect`. By default, servers have
    /// `CriticalAddonsOnly=true:NoExecute` and agents have none.
    #[tf(policy = public(InPlace))]
    pub node_taints: Option<BTreeSet<Taint>>,
    /// RKE2's `config.yaml`, which is merged with the provider's: lists are joined. Keys that the provider owns and
    /// keys that hold a secret are refused. So is an edit of one that all servers must share, such as `cluster-domain`.
    #[tf(warn = Rke2Config::warnings, policy = private(Rollout))]
    pub rke2_config: Option<Rke2Config>,
    /// Kernel parameters. `vm.max_map_count` is 262144 unless it is given here.
    #[tf(default, policy = public(Rollout))]
    pub sysctls: BTreeMap<SysctlName, SysctlValue>,
    /// A script that runs as root before RKE2 is installed; with bash, unless it has a `#!` line. If it fails, the node
    /// fails.
    #[tf(policy = private(Rollout))]
    pub pre_userdata: Option<Script>,
    /// A script like `pre_userdata` that runs once the node has joined.
    #[tf(policy = private(Rollout))]
    pub post_userdata: Option<Script>,
    /// Raise it to replace every node, for a fresh `latest` image and fresh certificates.
    #[tf(default, policy = public(Rollout))]
    pub node_generation: u32,

    /// The image version that the nodes run. `latest` is resolved once, and again when `node_generation` changes.
    // The one output among the settings: Terraform nests it here, and once it is known it chooses the image.
    #[tf(computed, stable)]
    pub image_version: Computed<String>,
}

/// A marketplace image.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct ImageReference {
    /// The publisher, such as `RedHat`.
    pub publisher: MarketplaceName,
    /// The offer, such as `RHEL`.
    pub offer: MarketplaceName,
    /// The SKU, such as `9-lvm-gen2`.
    pub sku: MarketplaceName,
    /// The version, or `latest`.
    #[tf(default = literal("latest"))]
    pub version: ImageVersion,
}

/// A marketplace image's purchase plan. The subscription must have accepted its terms.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct PurchasePlan {
    /// The plan's name, which is usually the image's SKU.
    pub name: MarketplaceName,
    /// The product, which is usually the image's offer.
    pub product: MarketplaceName,
    /// The publisher.
    pub publisher: MarketplaceName,
}

/// An empty managed disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Object)]
pub struct DataDisk {
    /// Its logical unit number, from 0 to 63.
    #[tf(check = within(0..=63))]
    pub lun: u32,
    /// Its size, from 1 to 32767 GB.
    #[tf(check = within(1..=32767))]
    pub disk_size_gb: u32,
    /// The host's cache: `None`, `ReadOnly` or `ReadWrite`.
    #[tf(default)]
    pub caching: Caching,
    /// Its kind: one of the OS disk's, or `PremiumV2_LRS`.
    #[tf(default)]
    pub storage_account_type: DiskType,
}

/// What the nodes boot from.
#[derive(Clone, Debug, PartialEq)]
pub enum Image {
    Marketplace(ImageReference),
    Custom(ImageId),
}

impl Machine {
    /// The image that was chosen, or the default.
    pub fn image(&self) -> Image {
        match (&self.source_image_id, &self.source_image_reference) {
            (Some(id), _) => Image::Custom(id.clone()),
            (None, Some(reference)) => Image::Marketplace(reference.clone()),
            (None, None) => Image::Marketplace(ImageReference {
                publisher: literal("Canonical"),
                offer: literal("ubuntu-24_04-lts"),
                sku: literal("server"),
                version: literal("latest"),
            }),
        }
    }

    /// `node_taints`, or the role's default.
    pub fn taints(&self, role: Role) -> BTreeSet<Taint> {
        self.node_taints.clone().unwrap_or_else(|| match role {
            Role::Server => [literal("CriticalAddonsOnly=true:NoExecute")].into(),
            Role::Agent => BTreeSet::new(),
        })
    }

    /// `sysctls`, over the defaults.
    pub fn all_sysctls(&self) -> BTreeMap<SysctlName, SysctlValue> {
        [(literal("vm.max_map_count"), literal("262144"))].into_iter().chain(self.sysctls.clone()).collect()
    }
}

const ANOTHER_PUBLISHER: Condition = Condition {
    subject: "Changing the publisher",
    part: Some("publisher"),
    holds: |it| match it.object::<Machine>().map(|machine| machine.image()) {
        [Image::Marketplace(before), Image::Marketplace(after)] => before.publisher != after.publisher,
        // `source_image_id` takes the blame.
        _ => false,
    },
};

/// Azure does not move a scale set between the marketplace, galleries and managed images.
const ANOTHER_SOURCE: Condition = Condition {
    subject: "Setting or removing it, or moving between a gallery and a managed image,",
    part: None,
    holds: |it| {
        let is_managed = |id: ImageId| id.to_lowercase().contains("/microsoft.compute/images/");
        let [before, after] = it.value::<Option<ImageId>>().map(|id| id.map(is_managed));
        before != after
    },
};

const ANOTHER_DISK_TYPE: Condition = Condition {
    subject: "Changing the `storage_account_type` at one `lun`",
    part: None,
    holds: |it| {
        let [before, after] = it.value::<Vec<DataDisk>>();
        let differs = |a: &DataDisk, b: &DataDisk| a.lun == b.lun && a.storage_account_type != b.storage_account_type;
        before.iter().any(|old| after.iter().any(|new| differs(old, new)))
    },
};

/// Azure turns trusted launch on beside data disks only in an upgrade mode in which it replaces VMs itself, undrained.
const OFF_OR_BESIDE_DISKS: Condition = Condition {
    subject: "Turning it off, or on with disks beside the OS disk,",
    part: None,
    holds: |it| {
        // A pool reads as servers without a disk for etcd.
        let [before, after] = it.object::<ControlPlane>();
        let has_disks = |it: &ControlPlane| !it.data_disks.is_empty() || it.etcd_disk().is_some();
        before.trusted_launch_enabled || has_disks(&before) || has_disks(&after)
    },
};

pub(super) fn can_boot(disk: &DiskType) -> Result<(), String> {
    match disk {
        DiskType::PremiumV2Lrs => Err(format!("Azure cannot boot from a {disk} disk. Use Premium_LRS.")),
        _ => Ok(()),
    }
}

pub(super) fn distinct_luns(disks: &[DataDisk]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match disks.iter().find(|disk| !seen.insert(disk.lun)) {
        Some(disk) => Err(format!("Two disks have lun = {}. Give each its own.", disk.lun)),
        None => Ok(()),
    }
}
