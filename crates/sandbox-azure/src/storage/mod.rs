//! Storage accounts, with their services and containers.

mod admission;
mod appending;
mod blob;
pub mod blobs;
pub mod lifecycle;
mod listing;
pub mod website;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::arm::kind::{Draft, Endpoint, Kind, endpoint};
use crate::arm::versions::STORAGE;
use crate::arm::view;
use crate::json::{fill, text};
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Reply, refuse};
use crate::{cloud, timings, types};

pub static ACCOUNTS: Kind = Kind {
    name: types::STORAGE_ACCOUNT,
    versions: STORAGE,
    merges: true,
    pending: ["Creating", "Succeeded"],
    create: timings::STORAGE_CREATE,
    admit,
    stored: |world, draft| {
        for kind in [&BLOB_SERVICES, &FILE_SERVICES].into_iter().filter(|_| draft.is_new()) {
            let id = format!("{}/{}/default", draft.id, crate::id::name(kind.name));
            let body = json!({
                "id": id,
                "name": "default",
                "type": kind.name,
                "properties": { "cors": { "corsRules": [] } },
            });
            world.store.put(Entry { body, ..Entry::default() });
        }
    },
    present: |_, entry, body, _| {
        let host = cloud::website_host(crate::id::name(entry.id()));
        body["properties"]["primaryEndpoints"]["web"] = format!("https://{host}/").into();
    },
    ..Kind::PLAIN
};

const SERVICE: Kind = Kind { versions: STORAGE, merges: true, created: 200, ..Kind::CHILD };
pub static BLOB_SERVICES: Kind = Kind {
    name: "Microsoft.Storage/storageAccounts/blobServices",
    since: &[(WEBSITE, "2025-08-01")],
    stored: |world, draft| provide_website_container(world, &draft.id),
    ..SERVICE
};
pub static FILE_SERVICES: Kind = Kind { name: "Microsoft.Storage/storageAccounts/fileServices", ..SERVICE };

pub static CONTAINERS: Kind = Kind {
    name: "Microsoft.Storage/storageAccounts/blobServices/containers",
    versions: STORAGE,
    missing: "ContainerNotFound",
    admit: admit_container,
    removing: |world, id| world.contents.remove_container(id),
    ..Kind::CHILD
};

/// The keys open nothing: the sandbox takes only tokens.
pub const ENDPOINTS: &[Endpoint] = &[endpoint(
    ("POST", "Microsoft.Storage/storageAccounts/*/listKeys"),
    STORAGE,
    "Microsoft.Storage/storageAccounts/listKeys/action",
    |world, request| {
        let account = view::require(world, &ACCOUNTS, &request.route.id)?;
        let key = |name| {
            json!({
                "keyName": name,
                "value": BASE64_STANDARD.encode(format!("{name} of {}", account.id())),
                "permissions": "FULL",
            })
        };
        Reply::ok(&json!({ "keys": [key("key1"), key("key2")] }))
    },
)];

const NOT_PUBLIC: &str = "Public access is not permitted on this storage account.";

fn new_container() -> Value {
    json!({ "publicAccess": "None", "leaseState": "Available", "leaseStatus": "Unlocked" })
}

fn admit_container(world: &mut World, draft: &mut Draft) -> Answer<()> {
    fill(draft.properties(), new_container());
    let (name, level) = (draft.name(), text(&draft.body["properties"]["publicAccess"]));
    let account = &world.store.body(crate::id::top(&draft.id))["properties"];
    let is_plain = (3..=63).contains(&name.len()) && name.split('-').all(is_lower_case_word);
    if !is_plain && name != WEBSITE_CONTAINER {
        refuse!(400, "InvalidResourceName", "The container name '{name}' must be 3 to 63 of a-z, 0-9 and '-'.");
    } else if !["None", "Blob", "Container"].contains(&level) {
        refuse!(400, "InvalidRequestPropertyValue", "The value '{level}' is not allowed for property publicAccess.");
    } else if level != "None" && account["allowBlobPublicAccess"] != true {
        refuse!(409, "PublicAccessNotPermitted", "{NOT_PUBLIC}");
    }
    Ok(())
}

fn is_lower_case_word(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
}

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let (name, sku) = (draft.name().to_owned(), text(&draft.body["sku"]["name"]));
    let is_zonal = |sku: &str| sku.ends_with("ZRS");
    if !(3..=24).contains(&name.len()) || !is_lower_case_word(&name) {
        refuse!(400, "AccountNameInvalid", "{name} is not 3 to 24 numbers and lower-case letters.");
    } else if draft.is_new() && world.store.named(ACCOUNTS.name, &name).is_some() {
        refuse!(409, "StorageAccountAlreadyTaken", "The storage account named {name} is already taken.");
    } else if !matches!(
        sku.split_once('_'),
        Some(("Standard" | "Premium", "LRS" | "ZRS" | "GRS" | "RAGRS" | "GZRS" | "RAGZRS"))
    ) || !draft.body["kind"].is_string()
    {
        refuse!(400, "InvalidValuesForRequestParameters", "Values for request parameters are invalid: kind, sku.");
    } else if is_zonal(sku) && crate::arm::regions::zones(text(&draft.body["location"])).is_empty() {
        refuse!(400, "RedundancyConfigurationNotAvailableInRegion", "{sku} is not available in this region.");
    } else if !draft.is_new() && is_zonal(sku) != is_zonal(text(&draft.old["sku"]["name"])) {
        refuse!(400, "StorageAccountTypeConversionNotAllowed", "The account {name} cannot be changed to {sku}.");
    }
    let endpoints = ["blob", "dfs", "file", "queue", "table"]
        .map(|service| (service, format!("https://{name}.{service}.{}/", cloud::STORAGE_SUFFIX)));
    let open = json!({ "bypass": "AzureServices", "defaultAction": "Allow", "ipRules": [], "virtualNetworkRules": [] });
    let encrypted = json!({ "enabled": true, "keyType": "Account" });
    let defaults = json!({
        "tags": {},
        "sku": { "tier": sku.split('_').next() },
        "properties": {
            "accessTier": "Hot",
            "allowBlobPublicAccess": false,
            "encryption": { "keySource": "Microsoft.Storage", "services": { "blob": encrypted, "file": encrypted } },
            "minimumTlsVersion": "TLS1_0",
            "networkAcls": open,
            "primaryLocation": draft.body["location"],
            "statusOfPrimary": "available",
            "supportsHttpsTrafficOnly": true,
        },
    });
    fill(&mut draft.body, defaults);
    draft.keep("primaryEndpoints", Value::from_iter(endpoints));
    draft.keep("creationTime", world.timestamp());
    Ok(())
}

const WEBSITE_CONTAINER: &str = "$web";
/// Among the blob service's properties.
const WEBSITE: &str = "staticWebsite";

/// Makes the container, if the blob service with this id has its website on.
fn provide_website_container(world: &mut World, service: &str) {
    let id = format!("{service}/containers/{WEBSITE_CONTAINER}");
    if world.store.body(service)["properties"][WEBSITE]["enabled"] == true && world.store.get(&id).is_none() {
        let body =
            json!({ "id": id, "name": WEBSITE_CONTAINER, "type": CONTAINERS.name, "properties": new_container() });
        world.store.put(Entry { body, ..Entry::default() });
    }
}
