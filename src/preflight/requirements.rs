//! What a plan knows of the VMs that it asks for. What it does not know is left out, and breaks no check.

use azure::ResourceId;
use lifecycle::Surge;
use lifecycle::fit::image::{self, Boot};
use lifecycle::fit::network::{Egress, Network};
use lifecycle::fit::sharing::{Limits, Member, PodRanges, Ports};
use lifecycle::fit::size::Hardware;
use lifecycle::fit::supply::Footprint;
use lifecycle::fit::{Count, Name, Request};
use tfplugin::{Draft, Object, Path};

use crate::infra::{ClusterIds, catalog, network};
use crate::spec::{
    Address, Cidr, Cluster, ClusterId, ClusterName, Cni, ControlPlane, DataDisk, DiskType, GroupName, Image,
    ImageReference, ImageVersion, Location, Machine, MaxSurge, NodePool, NodeSettings, OutboundType, PoolName,
    Priority, PurchasePlan, Rke2Config, SubnetId, VaultId, VmSize, Zone,
};

/// One scale set.
#[derive(Clone, Debug, Default)]
pub struct Requirements {
    pub(super) request: Request,
    pub(super) name: Option<String>,
    pub(super) id: Option<ResourceId>,
    /// Of the cluster whose servers these are.
    pub(super) cluster: Option<ClusterIds>,
    /// Of the cluster that this pool joins, if that exists.
    pub(super) parent: Option<ClusterIds>,
    /// The cluster's name and the servers' subnet, by which the resources of one plan find each other before it has an id.
    pub(super) cluster_key: Option<(String, Option<ResourceId>)>,
    /// What the servers' cluster gives all its nodes.
    pub(super) limits: Option<Limits>,
    pub(super) surge: Option<Surge>,
    pub(super) location: Option<Location>,
    /// A cluster is built in its statestore's region if its network cannot be read.
    pub(super) statestore: Option<VaultId>,
    pub(super) subnet: Option<SubnetId>,
    /// At the version that the scale set has, if that stays.
    pub(super) image: Option<Image>,
    /// In full, since any edit of one makes new VMs, for which the size must still be on offer.
    pub(super) data_disks: Vec<DataDisk>,
    /// How many VMs the state lists.
    pub(super) running: usize,
}

impl Requirements {
    pub fn of_servers(draft: &Draft<Cluster>) -> Self {
        let mut needs = Self::of_machine(draft, "control_plane".into());
        let (name, subnet) = (draft.get::<ClusterName>("name"), draft.get::<SubnetId>("subnet_id"));
        let ids = name.as_ref().zip(subnet.as_ref()).map(|(name, subnet)| {
            // Until the apply, a group that is left to its default is as unknown as one that is not known yet.
            let group = draft.get::<GroupName>("resource_group_name").unwrap_or_else(|| subnet.group_name());
            ClusterIds { group: ResourceId::resource_group(subnet.subscription(), &group), name: name.to_string() }
        });
        needs.cluster_key = name.as_ref().map(|name| (name.to_string(), subnet.as_deref().cloned()));
        needs.name = name.map(|name| name.server_scale_set());
        (needs.limits, needs.surge) = (Some(limits(draft)), Some(Surge::Nodes(1)));
        needs.id = ids.as_ref().map(ClusterIds::servers);
        (needs.location, needs.statestore) = (draft.get("location"), draft.get("statestore_id"));
        let is_absent = |path| draft.is_null(path);
        needs.request.network = Network {
            subnet: subnet.as_ref().map(Name::of),
            egress: draft.get("network_profile.outbound_type").map(egress),
            needs_internet: is_absent("airgap") && is_absent("http_proxy_config"),
            pod_cidr: draft.get::<Cidr>("network_profile.pod_cidr").map(|range| network::range(*range)),
            service_cidr: draft.get::<Cidr>("network_profile.service_cidr").map(|range| network::range(*range)),
            balancer: ids.as_ref().map(|ids| ids.api_balancer().as_str().to_lowercase()),
            api_address: draft.get::<Address>("api_private_ip_address").map(|address| address.to_bits()),
            ..needs.request.network
        };
        (needs.subnet, needs.cluster, needs.request.is_cluster) = (subnet, ids, true);
        needs
    }

    pub fn of_agents(draft: &Draft<NodePool>) -> Self {
        let mut needs = Self::of_machine(draft, Path::default());
        let name = draft.get::<PoolName>("name");
        needs.name = (draft.get::<ClusterName>("cluster_data.name").zip(name.as_ref()))
            .map(|(cluster, name)| cluster.pool_scale_set(name));
        needs.parent = draft.get::<ClusterId>("cluster_data.id").map(|id| ClusterIds::of(&id));
        needs.id = needs.parent.as_ref().zip(name).map(|(ids, name)| ids.pool(&name));
        let subnet = draft.get::<SubnetId>("cluster_data.subnet_id").as_deref().cloned();
        needs.cluster_key = draft.get::<ClusterName>("cluster_data.name").map(|name| (name.to_string(), subnet));
        needs.surge = draft.get::<MaxSurge>("upgrade_settings.max_surge").map(|surge| *surge);
        needs.location = draft.get("cluster_data.location");
        needs.request.hardware.spot = draft.get("priority").map(|priority: Priority| priority == Priority::Spot);
        let settings = draft.get::<NodeSettings>("cluster_data.node_settings");
        needs.subnet = draft.get(if draft.is_null("subnet_id") { "cluster_data.subnet_id" } else { "subnet_id" });
        needs.request.network = Network {
            subnet: needs.subnet.as_ref().map(Name::of),
            egress: draft.get("cluster_data.outbound_type").map(egress),
            needs_internet: settings.as_ref().is_some_and(|it| it.airgap.is_none() && it.http_proxy_config.is_none()),
            pod_cidr: settings.as_ref().map(|settings| network::range(*settings.pod_cidr)),
            service_cidr: settings.as_ref().map(|settings| network::range(*settings.service_cidr)),
            ..needs.request.network
        };
        if draft.get("auto_scaling_enabled") != Some(false) {
            let bound = |path| draft.get::<u32>(path).map(|bound| bound as usize);
            needs.request.count = (needs.request.count.zip(bound("min_count").zip(bound("max_count"))))
                .map(|(count, (min, max))| Count { min, max, ..count });
        }
        needs
    }

    fn of_machine<M: Object>(draft: &Draft<M>, base: Path) -> Self {
        let at = |name| base.attribute(name);
        let is_on = |name| draft.get(at(name)) == Some(true);
        let mut data_disks: Vec<DataDisk> = draft.get(at("data_disks")).unwrap_or_default();
        if base != Path::default() {
            let os_disk_storage_account_type = draft.get(at("os_disk_storage_account_type")).unwrap_or_default();
            let machine = Machine { os_disk_storage_account_type, ..Machine::default() };
            data_disks
                .extend(ControlPlane { machine, etcd_disk_size_gb: draft.get(at("etcd_disk_size_gb")) }.etcd_disk());
        }
        let hardware = Hardware {
            size: draft.get::<VmSize>(at("vm_size")).map(Name::of),
            zones: draft.get::<Vec<Zone>>(at("zones")).iter().flatten().map(Zone::to_string).collect(),
            os_disk: draft.get(at("os_disk_storage_account_type")).map(DiskType::as_str),
            data_disks: data_disks.iter().map(|disk| disk.storage_account_type.as_str()).collect(),
            accelerated_networking: is_on("accelerated_networking_enabled"),
            host_encryption: is_on("host_encryption_enabled"),
            trusted_launch: is_on("trusted_launch_enabled"),
            spot: Some(false),
        };
        let image = (draft.get(at("source_image_reference")).zip(draft.get(at("source_image_id")))).map(
            |(source_image_reference, source_image_id)| {
                Machine { source_image_reference, source_image_id, ..Machine::default() }.image()
            },
        );
        let (image, described) = image.map(|image| pin(image, draft.get(at("image_version")))).unzip();
        let plan = draft.get::<Option<PurchasePlan>>(at("plan")).map(|plan| plan.map(purchase_plan));
        let count = draft.get::<u32>(at("node_count")).map(|count| count as usize);
        let request = Request {
            is_cluster: false,
            hardware,
            boot: Boot { image: described, plan, disk_gb: draft.get(at("os_disk_size_gb")) },
            network: Network {
                shares_egress: draft.get(at("node_public_ip_enabled")) == Some(false),
                ..Network::default()
            },
            count: count.map(|count| Count { first: count, min: count, max: count }),
        };
        let running = draft.get::<Vec<crate::spec::Node>>("nodes").map_or(0, |nodes| nodes.len());
        Self { request, image, data_disks, running, ..Self::default() }
    }

    /// `running` is how many VMs there are, unless the scale set is to be created.
    pub(super) fn member(&self, running: Option<usize>) -> Option<Member> {
        let Request { count, is_cluster: is_servers, network: Network { shares_egress, .. }, .. } = self.request;
        let (count, surge) = (count?, self.surge.unwrap_or(Surge::Nodes(1)));
        let (nodes, max) = (count.after(running), count.max);
        Some(Member { nodes, max, surge: surge.of(max).min(max), is_servers, shares_egress })
    }

    /// So many VMs of the size that is asked for.
    pub(super) fn sizes(&self, count: usize) -> Vec<Name> {
        vec![self.request.hardware.size.clone().unwrap_or_default(); count]
    }

    pub(super) fn footprint(&self, location: Option<String>, sizes: Vec<Name>) -> Option<Footprint> {
        let (subnet, spot) = self.subnet.as_ref().zip(self.request.hardware.spot)?;
        Some(Footprint {
            subscription: Name::of(subnet.subscription()),
            subnet: Name::of(subnet),
            location,
            spot,
            sizes,
        })
    }
}

fn egress(outbound_type: OutboundType) -> Egress {
    match outbound_type {
        OutboundType::LoadBalancer => Egress::LoadBalancer,
        OutboundType::UserAssignedNatGateway => Egress::NatGateway,
        OutboundType::UserDefinedRouting => Egress::RouteTable,
    }
}

fn limits(draft: &Draft<Cluster>) -> Limits {
    let number = |path| draft.get::<u32>(path).map(|number| number as usize);
    let ports = number("network_profile.outbound_ip_count").zip(number("network_profile.outbound_ports_allocated"));
    let config = draft.get::<Option<Rke2Config>>("control_plane.rke2_config");
    let arguments = config.iter().flatten().flat_map(|config| config.list("kube-controller-manager-arg"));
    let mut masks = arguments.filter_map(|argument| argument.trim_start_matches('-').split_once('='));
    let mask = masks.rfind(|(key, _)| ["node-cidr-mask-size", "node-cidr-mask-size-ipv4"].contains(key));
    let node_prefix = mask.map_or(Some(24), |(_, size)| size.parse().ok().filter(|size| *size <= 32));
    // Calico gives out addresses itself, in small blocks that nodes borrow from each other.
    let has_ranges = draft.get::<Cni>("network_profile.cni").is_some_and(|cni| cni != Cni::Calico);
    let pods = draft.get::<Cidr>("network_profile.pod_cidr").zip(node_prefix).filter(|_| has_ranges);
    Limits {
        pods: pods.map(|(cidr, node_prefix)| PodRanges {
            cidr: network::range(*cidr),
            node_prefix,
            is_certain: config.is_some(),
        }),
        ports: ports.filter(|(_, each)| *each > 0).map(|(addresses, each)| Ports { addresses, each }),
    }
}

/// The image at the version that is `kept`, if one is, and what the checks are told of it.
fn pin(mut chosen: Image, kept: Option<String>) -> (Image, image::Image) {
    let (is_custom, is_default) = (matches!(chosen, Image::Custom(_)), chosen == Machine::default().image());
    let (mut follows_latest, mut is_kept) = (false, false);
    if let Image::Marketplace(ImageReference { version, .. }) = &mut chosen {
        follows_latest = version.is_latest();
        if let Some(kept) = kept.and_then(|kept| kept.parse::<ImageVersion>().ok()).filter(|kept| !kept.is_latest()) {
            (*version, is_kept) = (kept, true);
        }
    }
    let name = Name(catalog::describe(&chosen));
    (chosen, image::Image { name, is_custom, is_default, follows_latest, is_kept })
}

fn purchase_plan(PurchasePlan { name, product, publisher }: PurchasePlan) -> image::Plan {
    image::Plan { name: Name::of(name), product: Name::of(product), publisher: Name::of(publisher) }
}
