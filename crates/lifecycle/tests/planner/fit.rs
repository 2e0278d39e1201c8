use lifecycle::capacity::Usage;
use lifecycle::fit::image::{self, Deprecation, Image, Plan, Traits};
use lifecycle::fit::network::{self, Egress, Network, Range, Subnet};
use lifecycle::fit::size::{self, Built, Hardware, Size};
use lifecycle::fit::supply::{self, Claim, Claims, Footprint, Supplies};
use lifecycle::fit::{Count, Lack, Misfit, Name, Request};
use lifecycle::forecast::Forecast;

use crate::table::{Words, check};

/// Each misfit's attribute and summary, or with `detail` its detail.
fn verdict(misfits: Vec<Misfit>, words: &mut Words) -> String {
    let detail = words.has("detail");
    let line = |it: Misfit| if detail { it.detail } else { format!("{}: {}", it.attribute, it.summary) };
    Vec::from_iter(misfits.into_iter().map(line)).join("; ")
}

fn list(words: &mut Words, key: &str) -> Vec<String> {
    words.get::<String>(key).iter().flat_map(|list| list.split(',')).map(String::from).collect()
}

/// `d4` can do anything unless it is `plain`. `d8` is of its family, `e4` is not, and `m4` is withheld.
fn sizes(words: &mut Words) -> Vec<Size> {
    let (plain, zones) = (words.has("plain"), list(words, "offered"));
    let size = |name: &str, vcpus| Size {
        name: name.into(),
        family: name[..1].into(),
        vcpus: Some(vcpus),
        is_withheld: name == "m4",
        ..Size::default()
    };
    let d4 = Size {
        zones,
        architecture: Some("x64".into()),
        generations: Some("V1,V2".into()),
        disk_controllers: Some("SCSI".into()),
        data_disks: Some(2),
        lacks_premium_disks: plain,
        lacks_accelerated_networking: plain,
        lacks_host_encryption: plain,
        lacks_trusted_launch: plain,
        lacks_spot: plain,
        ..size("d4", 4)
    };
    let e4 = Size { zones: list(words, "others"), ..size("e4", 4) };
    vec![Size { is_withheld: true, ..size("d4", 4) }, size("m4", 4), d4, size("d8", 8), e4]
}

#[test]
fn a_size_must_be_on_offer_and_able() {
    let judge = |text| {
        let mut words = Words::parse(text);
        let (disk, able) = (if words.has("premium") { "Premium_LRS" } else { "Standard_LRS" }, words.has("able"));
        let hardware = Hardware {
            size: words.get("size").map(Name),
            zones: list(&mut words, "zones").into_iter().collect(),
            os_disk: Some(disk),
            data_disks: vec![disk; words.get("disks").unwrap_or(0)],
            accelerated_networking: able,
            host_encryption: able,
            trusted_launch: able,
            spot: Some(able),
        };
        let needs = Request { hardware, is_cluster: words.has("cluster"), ..Request::default() };
        let distance = |a: &str, b: &str| a.chars().zip(b.chars()).filter(|(a, b)| a != b).count();
        verdict(size::check(&needs, "west", &sizes(&mut words), distance), &mut words)
    };
    let cases = [
        ("zones=9", ""),
        ("size=D4 able premium disks=2 zones=1 offered=1,2", ""),
        ("size=d4 plain disks=2", ""),
        ("size=x8 cluster", "control_plane.vm_size: x8 is not offered in west"),
        ("size=x8 detail", "The region has no size of this name. The nearest name on offer is d8."),
        (
            "size=m4 detail",
            "Azure withholds it from this subscription there. Ask for access, or choose another. The nearest name on \
             offer is d4.",
        ),
        ("size=d4 zones=1,3 offered=1,2", "zones: d4 is not offered in zone 3 of west"),
        (
            "size=d4 zones=3 offered=1 detail",
            r#"This subscription can have it in the zones ["1"]. Use those, or another size."#,
        ),
        ("size=d4 zones=1 others=1 detail", "The size is in no zone there. Remove zones, or choose another size."),
        ("size=d4 zones=1 detail", "west has no availability zones. Remove zones."),
        ("size=d4 disks=3 detail", "data_disks asks for that. Give it 2 at most, or choose another vm_size."),
        (
            "size=d4 plain premium disks=1",
            "os_disk_storage_account_type: d4 does not support premium disks; data_disks: d4 does not support premium disks",
        ),
        (
            "size=d4 plain able",
            "accelerated_networking_enabled: d4 does not support accelerated networking; host_encryption_enabled: d4 \
             does not support host encryption; trusted_launch_enabled: d4 does not support trusted launch; priority: \
             d4 does not support Spot priority",
        ),
    ];
    check(judge, &cases);
}

#[test]
fn an_image_must_suit_the_size_and_have_its_plan() {
    let judge = |text| {
        let mut words = Words::parse(text);
        let plan = |name: String| Plan { name: Name(name), product: Name::of("os"), publisher: Name::of("maker") };
        let mut needs = Request::default();
        (needs.boot.image, needs.boot.disk_gb) = (Some(img(&mut words)), words.get("disk"));
        needs.boot.plan = Some(words.get("given").map(plan)).filter(|_| !words.has("unknown-plan"));
        needs.hardware.trusted_launch = words.has("trusted");
        let traits = Traits {
            architecture: words.get("cpu"),
            generation: words.get("generation"),
            disk_controllers: words.get("controllers"),
            plan: words.get("needed").map(plan),
            is_generalized_linux: !words.has("windows"),
            disk_gb: words.get("takes"),
            deprecation: words.has("deprecated").then_some(Deprecation::Done),
        };
        let (traits, sizes) = (Some(&traits).filter(|_| !words.has("absent")), sizes(&mut words));
        verdict(image::check(&needs, "west", traits, size::find(&sizes, &Name::of("d4"))), &mut words)
    };
    let cases = [
        ("cpu=X64 generation=V2 controllers=NVMe,scsi trusted", ""),
        ("generation=V1", ""),
        ("absent", "source_image_reference: The image does not exist"),
        ("windows own", "source_image_id: The image cannot run a node"),
        ("generation=V1 trusted", "trusted_launch_enabled: Trusted launch cannot boot the image"),
        ("cpu=Arm64 default", "vm_size: The image cannot boot on d4"),
        ("generation=V3", "source_image_reference: The image cannot boot on d4"),
        (
            "controllers=NVMe own detail",
            "The disk controller of img is NVMe, and that of the size is SCSI. Choose another vm_size, or set \
             source_image_id to an image that suits it.",
        ),
        ("given=a", "plan: The image has no purchase plan"),
        ("given=a own", ""),
        ("given=a needed=a", ""),
        ("given=b needed=a", "plan: The image needs its purchase plan"),
        ("needed=a", "plan: The image needs its purchase plan"),
        ("needed=a unknown-plan", ""),
        ("given=A needed=a", "plan: The image needs its purchase plan"),
        ("given=A needed=a kept", ""),
        ("given=b needed=a kept", "plan: The image needs its purchase plan"),
        ("disk=64 takes=64", ""),
        ("disk=63 takes=64", "os_disk_size_gb: The OS disk is smaller than the image"),
        ("disk=30 takes=64 detail", "img takes 64 GB, and the disk has 30. Give it 64 or more."),
        ("absent kept", ""),
        ("absent kept own", "source_image_id: The image does not exist"),
        ("deprecated windows", ""),
    ];
    check(judge, &cases);
}

fn img(words: &mut Words) -> Image {
    let [is_custom, is_default, follows_latest, is_kept] = ["own", "default", "latest", "kept"].map(|it| words.has(it));
    Image { name: Name::of("img"), is_custom, is_default, follows_latest, is_kept }
}

#[test]
fn a_deprecated_version_is_refused_unless_the_nodes_have_it() {
    let judge = |text| {
        let mut words = Words::parse(text);
        let mut needs = Request::default();
        needs.boot.image = Some(img(&mut words));
        let scheduled = words.has("scheduled").then_some(Deprecation::Scheduled(words.get("on")));
        let deprecation = scheduled.or(words.has("done").then_some(Deprecation::Done));
        let traits = Some(Traits { deprecation, ..Traits::default() }).filter(|_| !words.has("absent"));
        let line = match image::check_deprecation(&needs, traits.as_ref()) {
            Some(Lack::Now(it)) => format!("{}: {}. {}", it.attribute, it.summary, it.detail),
            Some(Lack::Later { summary, detail }) => format!("{summary}. {detail}"),
            None => String::new(),
        };
        line.replace(", Azure makes no VM from it, so no scale-out, roll or repair works", "")
    };
    let raise =
        "The image img is deprecated. From now on. Raise node_generation to replace the nodes with the newest version.";
    let cases = [
        ("kept", ""),
        ("absent", ""),
        ("done kept latest", raise),
        ("absent kept latest", raise),
        (
            "done latest",
            "source_image_reference: The image img is deprecated. From now on. Choose another version or SKU in \
             source_image_reference.",
        ),
        (
            "scheduled on=Monday kept",
            "The image img will be deprecated. From Monday. Choose another version or SKU in source_image_reference.",
        ),
        (
            "scheduled",
            "The image img will be deprecated. Then. Choose another version or SKU in source_image_reference.",
        ),
    ];
    check(judge, &cases);
}

#[test]
fn host_encryption_needs_the_subscriptions_feature() {
    let judge = |state| {
        let found = size::check_host_encryption(&Request { is_cluster: true, ..Request::default() }, state);
        found.map_or(String::new(), |it| it.attribute)
    };
    let refused = "control_plane.host_encryption_enabled";
    check(judge, &[("NotRegistered", refused), ("unregistered", refused), ("Registering", ""), ("Registered", "")]);
}

#[test]
fn a_scale_set_keeps_its_disk_controller() {
    let judge = |text| {
        let mut words = Words::parse(text);
        let sizes = [("old", None), ("both", Some("SCSI, NVMe")), ("new", Some("NVMe"))].map(|(name, controllers)| {
            Size { name: name.into(), disk_controllers: controllers.map(String::from), ..Size::default() }
        });
        let built = Built { size: Name(words.get("from").unwrap()), controller: words.get("has") };
        size::has_other_controller(&Name(words.get("to").unwrap()), &built, &sizes).to_string()
    };
    let cases = [
        ("from=old to=both", "false"),
        ("from=both to=old", "false"),
        ("from=new to=both", "false"),
        ("from=both has=nvme to=new", "false"),
        ("from=unlisted to=new", "false"),
        ("from=old to=unlisted", "false"),
        ("from=both to=new", "true"),
        ("from=both has=NVMe to=old", "true"),
        ("from=new to=old", "true"),
    ];
    check(judge, &cases);
}

fn address(text: String) -> u32 {
    text.split('.').fold(0, |bits, part| bits << 8 | part.parse::<u32>().unwrap())
}

fn range(text: String) -> Range {
    let (first, prefix) = text.split_once('/').unwrap();
    Range { first: address(first.into()), prefix: prefix.parse().unwrap() }
}

#[test]
fn a_subnet_needs_egress_and_a_range_of_its_own() {
    let judge = |text| {
        let mut words = Words::parse(text);
        let kinds = [("nat", Egress::NatGateway), ("routed", Egress::RouteTable)];
        let network = Network {
            subnet: Some(Name::of("/net/nodes")),
            egress: Some(kinds.into_iter().find(|(word, _)| words.has(word)).map_or(Egress::LoadBalancer, |it| it.1)),
            needs_internet: !words.has("airgap"),
            shares_egress: !words.has("public"),
            pod_cidr: words.get("pods").map(range),
            service_cidr: words.get("services").map(range),
            balancer: None,
            api_address: words.get("api").map(address),
        };
        let found = Subnet {
            ranges: vec![range("10.0.1.0/24".into())],
            has_route_table: words.has("table"),
            has_nat_gateway: words.has("gateway"),
            ..Subnet::default()
        };
        let needs = Request { network, is_cluster: !words.has("pool"), ..Request::default() };
        verdict(network::check(&needs, Some(&found).filter(|_| !words.has("absent"))), &mut words)
    };
    let cases = [
        ("pods=10.0.0.0/24 services=10.0.2.0/24 api=10.0.1.4", ""),
        ("api=10.0.1.254", ""),
        ("absent", "subnet_id: The subnet does not exist"),
        ("services=10.0.1.255/32", "network_profile.service_cidr: service_cidr overlaps the subnet"),
        ("pods=10.0.0.0/16 pool", "subnet_id: pod_cidr overlaps the subnet"),
        (
            "pods=10.0.0.0/16 detail",
            "The subnet nodes has 10.0.1.0/24, and the cluster's pod_cidr is 10.0.0.0/16. Move one of them.",
        ),
        ("api=10.0.1.3", "api_private_ip_address: The subnet cannot give 10.0.1.3"),
        ("api=10.0.1.255", "api_private_ip_address: The subnet cannot give 10.0.1.255"),
        ("nat table", "network_profile.outbound_type: The nodes would have no way out"),
        ("nat gateway", ""),
        ("nat public", ""),
        ("routed pool", "subnet_id: The nodes would have no way out"),
        ("routed table", ""),
        ("routed gateway", ""),
        ("routed airgap", ""),
    ];
    check(judge, &cases);
}

/// `3xd4` is three VMs of the size `d4`.
fn vms(text: Option<String>, spot: bool) -> Option<Footprint> {
    let (count, size) = text.as_ref()?.split_once('x').unwrap();
    let sizes = vec![Name::of(size); count.parse().unwrap()];
    let (subscription, subnet) = (Name::of("s"), Name::of("/net/nodes"));
    Some(Footprint { subscription, subnet, location: Some("west".into()), spot, sizes })
}

/// A quota's name gives its free vCPUs. `other` is the rest of the plan, and `first` the same scale set planned earlier.
fn lacks(text: &str) -> String {
    let mut words = Words::parse(text);
    let (spot, mut claims) = (words.has("spot"), Claims::default());
    let roll = words.get("other-spare").map(|spare| Forecast { spare, ..Forecast::default() });
    let mut other = Claim { before: vms(words.get("other-from"), false), after: vms(words.get("other"), false), roll };
    if let Some(after) = other.after.as_mut().filter(|_| words.has("elsewhere")) {
        (after.subnet, after.location) = (Name::of("/net/other"), Some("east".into()));
    }
    claims.enter(Some("other"), other);
    claims.enter(Some("own"), Claim { before: vms(words.get("first"), spot), ..Claim::default() });
    let (is_cluster, most) = (words.has("cluster"), usize::from(words.has("auto")));
    let forecast = Forecast { spare: words.has("roll").into(), ..Forecast::default() };
    let roll = (!is_cluster).then_some(forecast);
    let own = Claim { before: vms(words.get("from"), spot), after: vms(words.get("to"), spot), roll };
    let request = |vms: &Footprint| {
        let mut request = Request { is_cluster, ..Request::default() };
        let count = vms.sizes.len();
        request.count = Some(Count { first: count, min: count, max: count + most });
        (request.hardware.size, request.network.subnet) = (vms.sizes.first().cloned(), Some(vms.subnet.clone()));
        request.network.balancer = is_cluster.then(|| "/api".into());
        request
    };
    let (needs, prior) = (request(own.after.as_ref().unwrap()), own.before.as_ref().map(request));
    let quota = |name: &str| Some((name.into(), Usage { used: 100 - words.get::<i64>(name)?, limit: 100 }));
    let quotas = Vec::from_iter(["D", "cores", "lowPriorityCores"].into_iter().filter_map(quota));
    let (ranges, frontends) = (vec![range("10.0.0.0/28".into())], list(&mut words, "frontend"));
    let subnet = words.get("used").map(|used| Subnet { ranges, used, frontends, ..Subnet::default() });
    let supplies = Supplies { subnet: subnet.as_ref(), sizes: &sizes(&mut words), quotas: &quotas };
    let line = |lack| match lack {
        Lack::Now(it) => format!("{}: {}, by {}", it.attribute, it.summary, it.detail.split(' ').nth(2).unwrap()),
        Lack::Later { summary, .. } => summary,
    };
    let lacks = supply::check(&needs, prior.as_ref(), &claims.enter(Some("own"), own), &forecast, supplies);
    Vec::from_iter(lacks.into_iter().map(line)).join("; ")
}

const AT_ONCE: &str = "The quota D in west is too small for all pools to roll at once";

#[test]
fn quota_must_cover_the_nodes_and_the_surge() {
    let cases = [
        ("to=3xd4 D=16 cores=16 lowPriorityCores=0", ""),
        (
            "to=3xd4 D=12 cores=11",
            "The quota D in west is too small to replace a node later; node_count: The quota cores in west is too \
             small, by 12",
        ),
        ("from=2xd4 to=3xd4 D=8 cores=8", ""),
        ("first=0xd4 from=2xd4 to=3xd4 D=8", "node_count: The quota D in west is too small, by 12"),
        ("to=3xd4 other=2xd4 D=19 cores=24", "node_count: The quota D in west is too small, by 12"),
        ("to=3xd4 other=2xe4 D=16 cores=19", "node_count: The quota cores in west is too small, by 12"),
        ("to=3xd4 other=2xd4 elsewhere D=16 used=7", ""),
        ("to=3xd4 other-from=2xd4 D=8 cores=8", ""),
        ("from=3xd4 to=3xd4 roll D=3 cores=4", "upgrade_settings.max_surge: The quota D in west is too small, by 4"),
        ("from=3xd4 to=3xd4 roll D=3 cluster", "control_plane.node_count: The quota D in west is too small, by 4"),
        ("from=3xd4 to=4xd4 auto D=3", "min_count: The quota D in west is too small, by 4"),
        ("from=3xd4 to=1xd4 D=-4 cores=0", ""),
        ("from=3xd4 to=3xd8 roll D=15 cores=20", "vm_size: The quota D in west is too small, by 16"),
        ("from=3xe4 to=3xd4 roll D=11 cores=4", "vm_size: The quota D in west is too small, by 12"),
        ("from=3xd4 to=3xd4 roll other-from=4xd4 other=4xd4 other-spare=2 D=12", ""),
        ("from=3xd4 to=3xd4 roll other-from=4xd4 other=4xd4 other-spare=2 D=11", AT_ONCE),
        ("from=3xd4 to=4xd4 other-from=4xd4 other=4xd4 other-spare=1 D=7", AT_ONCE),
        ("from=3xd4 to=3xd4 roll other-from=4xd4 other=4xd4 other-spare=2 D=4 cluster", ""),
        ("from=3xd4 to=3xd4 other-from=4xd4 other=4xd4 other-spare=2 D=4", ""),
        ("from=3xd4 to=3xd4 roll other-from=4xd4 other=3xd4 other-spare=0 D=0", ""),
        ("to=3xd4 spot other=2xd4 D=0 cores=0 lowPriorityCores=16", ""),
        ("to=3xd4 spot lowPriorityCores=11", "node_count: The quota lowPriorityCores in west is too small, by 12"),
    ];
    check(lacks, &cases);
}

#[test]
fn a_subnet_gives_what_azure_and_others_leave() {
    let later = "The subnet nodes has too few addresses to replace a node later";
    let cases = [
        ("to=9xd4 used=1", ""),
        ("to=10xd4 used=1", later),
        ("to=11xd4 used=1", "node_count: The subnet nodes has too few addresses, by 11"),
        ("to=7xd4 used=3 cluster frontend=/api/a", ""),
        ("to=7xd4 used=3 cluster frontend=/api-2/a", later),
    ];
    check(lacks, &cases);
}

#[test]
fn a_scale_set_stays_within_its_bounds() {
    let count = Count { first: 9, min: 2, max: 5 };
    assert_eq!([None, Some(0), Some(3), Some(7)].map(|running| count.after(running)), [5, 2, 3, 5]);
}
