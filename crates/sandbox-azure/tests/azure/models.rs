//! The models that Compute refuses, and the changes to one that it refuses.

use sandbox_azure::json::merge;
use serde_json::{Value, json};

use crate::support::{Client, INTERFACE, id, located, scale_set};

fn set() -> String {
    id("Compute/virtualMachineScaleSets/a")
}

fn with(mut base: Value, more: &Value) -> Value {
    merge(&mut base, more);
    base
}

fn size(name: &str) -> Value {
    json!({ "sku": { "name": format!("Standard_{name}") } })
}

fn profile(profile: Value) -> Value {
    json!({ "properties": { "virtualMachineProfile": profile } })
}

fn storage(storage: Value) -> Value {
    profile(json!({ "storageProfile": storage }))
}

fn disks(count: u32, kind: &str) -> Value {
    let disk = |lun| json!({ "lun": lun, "createOption": "Empty", "diskSizeGB": 4, "managedDisk": { "storageAccountType": kind } });
    storage(json!({ "dataDisks": Vec::from_iter((0..count).map(disk)) }))
}

fn disk(changes: Value) -> Value {
    storage(json!({ "dataDisks": [with(json!({ "lun": 0, "createOption": "Empty", "diskSizeGB": 32 }), &changes)] }))
}

fn spot(price: f64) -> Value {
    profile(json!({ "priority": "Spot", "billingProfile": { "maxPrice": price } }))
}

fn trusted() -> Value {
    profile(json!({ "securityProfile": { "securityType": "TrustedLaunch" } }))
}

/// The error code of a new scale set with these changes, or the empty string.
async fn create(client: &Client, changes: &Value) -> String {
    client.arm("PUT", &set(), with(scale_set(1), changes)).await.outcome().1.into()
}

#[tokio::test(start_paused = true)]
async fn a_size_must_suit_the_image_the_disks_and_the_priority() {
    let image = |sku: &str| storage(json!({ "imageReference": { "sku": sku } }));
    for (changes, code) in [
        (size("D4s_v6"), ""),
        (with(size("D4s_v6"), &storage(json!({ "diskControllerType": "SCSI" }))), "InvalidParameter"),
        (with(size("D4s_v6"), &image("server-gen1")), "BadRequest"),
        (with(size("D4d_v5"), &disks(1, "Premium_LRS")), "BadRequest"),
        (disks(8, "Premium_LRS"), ""),
        (disks(9, "Premium_LRS"), "OperationNotAllowed"),
        (with(size("DS2_v2"), &disks(8, "Premium_LRS")), ""),
        (disk(json!({ "diskSizeGB": 32768 })), "InvalidParameter"),
        (disk(json!({ "diskSizeGB": 4096 })), ""),
        (disk(json!({ "diskSizeGB": 4096, "caching": "ReadOnly" })), "InvalidParameter"),
        (disk(json!({ "createOption": "Attach" })), "InvalidParameter"),
        (disks(1, "PremiumV2_LRS"), "InvalidParameter"),
        (with(disks(1, "PremiumV2_LRS"), &json!({ "zones": ["1"] })), ""),
        (trusted(), ""),
        (with(trusted(), &image("server-gen1")), "BadRequest"),
        (with(size("D4ps_v5"), &image("server-arm64")), ""),
        (with(with(size("D4ps_v5"), &image("server-arm64")), &trusted()), "BadRequest"),
        (spot(-1.0), ""),
        (spot(0.5), ""),
        (spot(0.0), "InvalidParameter"),
        (spot(0.00001), "OperationNotAllowed"),
        (with(size("B2s"), &spot(-1.0)), "BadRequest"),
        (profile(json!({ "evictionPolicy": "Delete" })), "InvalidParameter"),
        (profile(json!({ "osProfile": { "adminUsername": "support" } })), "InvalidParameter"),
    ] {
        assert_eq!(create(&Client::new(None), &changes).await, code, "{changes}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_interface_needs_a_standard_address_and_a_size_that_can_accelerate_it() {
    let address = |sku: Value| {
        let mut interface = scale_set(1).pointer(INTERFACE).unwrap().clone();
        interface["ipConfigurations"][0]["properties"]["publicIPAddressConfiguration"] =
            json!({ "name": "own", "sku": sku });
        interface
    };
    let accelerated = json!({ "enableAcceleratedNetworking": true });
    for (name, interface, code) in [
        ("D4s_v5", address(Value::Null), "IPv4BasicSkuPublicIpCountLimitReached"),
        ("D4s_v5", address(json!({ "name": "Standard" })), ""),
        ("D4s_v5", accelerated.clone(), ""),
        ("B2s", accelerated, "VMSizeIsNotPermittedToEnableAcceleratedNetworking"),
    ] {
        let mut body = with(scale_set(1), &size(name));
        merge(body.pointer_mut(INTERFACE).unwrap(), &interface);
        assert_eq!(create(&Client::new(None), &body).await, code, "{name} {interface}");
    }
}

#[tokio::test(start_paused = true)]
async fn some_changes_are_never_allowed_and_some_only_without_allocated_vms() {
    const FIXED: [&str; 2] = ["PropertyChangeNotAllowed"; 2];
    const IF_DEALLOCATED: [&str; 2] = ["OperationNotAllowed", ""];
    let image = |reference: Value| storage(json!({ "imageReference": reference }));
    let (none, jammy) = (json!({}), json!({ "offer": "0001-com-ubuntu-server-jammy", "sku": "22_04-lts-gen2" }));
    let keys = id("Compute/diskEncryptionSets/keys");
    let second = |network: &str| id(&format!("Network/virtualNetworks/{network}/subnets/second"));
    let subnet = |network: &str| {
        let mut set = scale_set(1);
        set.pointer_mut(INTERFACE).unwrap()["ipConfigurations"][0]["properties"]["subnet"]["id"] =
            second(network).into();
        set
    };
    for (before, change, codes) in [
        (&none, size("D8s_v5"), ["", ""]),
        (&none, image(jammy), ["", ""]),
        (&none, trusted(), ["", ""]),
        (&json!({ "zones": ["1"] }), json!({ "zones": ["1", "2"] }), ["", ""]),
        (&json!({ "zones": ["1", "2"] }), json!({ "zones": ["1"] }), FIXED),
        (&none, image(json!({ "publisher": "RedHat", "offer": "RHEL", "sku": "9-lvm-gen2" })), FIXED),
        (&none, spot(-1.0), FIXED),
        (&none, json!({ "properties": { "singlePlacementGroup": true } }), FIXED),
        (&none, storage(json!({ "osDisk": { "managedDisk": { "diskEncryptionSet": { "id": keys } } } })), FIXED),
        (&none, storage(json!({ "osDisk": { "managedDisk": { "storageAccountType": "Standard_LRS" } } })), FIXED),
        (&none, storage(json!({ "osDisk": { "diffDiskSettings": { "option": "Local" } } })), FIXED),
        (&none, subnet("sandbox"), IF_DEALLOCATED),
        (&none, subnet("other"), FIXED),
        (&disks(1, "Premium_LRS"), disks(1, "Standard_LRS"), FIXED),
        (
            &none,
            image(json!({ "communityGalleryImageId": "/CommunityGalleries/a/Images/b" })),
            ["OperationNotAllowed"; 2],
        ),
        (&disks(1, "Premium_LRS"), trusted(), ["OperationNotAllowed"; 2]),
        (&none, size("D4s_v6"), ["InvalidParameter"; 2]),
        (&none, with(size("D4s_v6"), &storage(json!({ "diskControllerType": "NVMe" }))), IF_DEALLOCATED),
        (&spot(-1.0), spot(0.5), IF_DEALLOCATED),
        (&none, json!({ "properties": { "additionalCapabilities": { "ultraSSDEnabled": true } } }), IF_DEALLOCATED),
    ] {
        let client = Client::new(None);
        client.given("PUT", &keys, json!({ "location": "usgovvirginia" })).await;
        let space = json!({ "addressSpace": { "addressPrefixes": ["10.0.0.0/16"] } });
        client.given("PUT", &id("Network/virtualNetworks/other"), located(space)).await;
        for network in ["sandbox", "other"] {
            client.given("PUT", &second(network), json!({ "properties": { "addressPrefix": "10.0.16.0/24" } })).await;
        }
        assert_eq!(create(&client, before).await, "");
        for code in codes {
            assert_eq!(client.arm("PATCH", &set(), change.clone()).await.outcome().1, code, "{change}");
            client.given("POST", &format!("{}/deallocate", set()), json!({})).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_sold_image_needs_its_own_plan_and_accepted_terms() {
    let client = Client::new(None);
    let plan = |name: &str| json!({ "plan": { "publisher": "resf", "product": "rockylinux-x86_64", "name": name } });
    let rocky =
        storage(json!({ "imageReference": { "publisher": "resf", "offer": "rockylinux-x86_64", "sku": "9-base" } }));
    assert_eq!(create(&client, &with(rocky.clone(), &plan("9-base"))).await, "ResourcePurchaseValidationFailed");
    let terms = format!(
        "{}/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine/publishers/resf/offers/rockylinux-x86_64\
         /plans/9-base/agreements/current",
        sandbox_azure::id::subscription()
    );
    client.given("PUT", &terms, json!({ "properties": { "accepted": true } })).await;
    for (changes, code) in [
        (plan("9-base"), "ResourcePurchaseValidationFailed"),
        (with(rocky.clone(), &plan("9-BASE")), "VMMarketplaceInvalidInput"),
        (with(rocky.clone(), &plan("9-base")), ""),
        (with(rocky, &plan("9-lvm")), "PropertyChangeNotAllowed"),
    ] {
        assert_eq!(create(&client, &changes).await, code, "{changes}");
    }
}

#[tokio::test(start_paused = true)]
async fn encryption_at_host_is_refused_until_its_feature_is_registered() {
    let (client, encrypted) = (Client::new(None), profile(json!({ "securityProfile": { "encryptionAtHost": true } })));
    let call = async |method, tail: &str| {
        let feature = "providers/Microsoft.Features/providers/Microsoft.Compute/features/EncryptionAtHost";
        let path = format!("{}/{feature}{tail}?api-version=2021-07-01", sandbox_azure::id::subscription());
        client.arm(method, &path, Value::Null).await.body["properties"]["state"].take()
    };
    client.fault("unregistered-features").await;
    let declined = profile(json!({ "securityProfile": { "encryptionAtHost": false } }));
    assert_eq!([create(&client, &declined).await, create(&client, &json!({})).await], ["InvalidParameter", ""]);
    assert_eq!(
        (call("GET", "").await, &*create(&client, &encrypted).await),
        (json!("NotRegistered"), "InvalidParameter")
    );
    assert_eq!((call("POST", "/register").await, &*create(&client, &encrypted).await), (json!("Registered"), ""));
}

#[tokio::test(start_paused = true)]
async fn a_data_disk_follows_the_model_on_an_upgrade_and_is_blank_only_after_a_full_reimage() {
    let client = Client::new(None);
    assert_eq!(create(&client, &json!({})).await, "");
    let act = async |verb: &str| {
        let instances = json!({ "instanceIds": [client.vms()[0].instance_id.to_string()] });
        client.given("POST", &format!("{}/{verb}", set()), instances).await;
        client.vms().remove(0).data_disks
    };
    let resize = async |size: u32| client.arm("PATCH", &set(), disk(json!({ "diskSizeGB": size }))).await.status;
    assert_eq!((resize(32).await, client.vms()[0].data_disks.len()), (200, 0));
    let first = act("manualUpgrade").await.remove(0);
    assert_eq!((first.lun, first.size_gb, &*first.caching, &*first.storage_type), (0, 32, "ReadOnly", "Premium_LRS"));
    assert_eq!([resize(16).await, resize(64).await], [400, 200]);
    let grown = act("manualUpgrade").await;
    assert_eq!((&grown[0].name, grown[0].size_gb), (&first.name, 64));
    assert_eq!(act("reimage").await, grown);
    assert_ne!(act("reimageAll").await[0].name, first.name);
    client.given("PATCH", &set(), storage(json!({ "dataDisks": [] }))).await;
    assert_eq!(act("manualUpgrade").await, []);
}
