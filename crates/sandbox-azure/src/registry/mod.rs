//! Container registries, through ARM and at their own hosts. They hold no images: the nodes bring those.

pub mod data_plane;

use serde_json::json;

use crate::arm::kind::{Draft, Endpoint, Kind, endpoint};
use crate::arm::versions::REGISTRY;
use crate::arm::{paging, view};
use crate::json::{fill, is, text};
use crate::state::world::World;
use crate::wire::{Answer, Reply, refuse};
use crate::{cloud, types};

const LEGACY: &str = "LegacyRegistryPermissions";
const ABAC: &str = "AbacRepositoryPermissions";

pub static REGISTRIES: Kind = Kind {
    name: types::REGISTRY,
    versions: REGISTRY,
    since: &[("roleAssignmentMode", "2025-05-01-preview")],
    created: 200,
    admit,
    ..Kind::PLAIN
};

/// azurerm asks for both.
pub const ENDPOINTS: &[Endpoint] = &[
    endpoint(("POST", "Microsoft.ContainerRegistry/checkNameAvailability"), REGISTRY, "", |world, request| {
        Reply::ok(&match world.store.named(REGISTRIES.name, text(&request.call.body["name"])) {
            Some(_) => json!({ "nameAvailable": false, "reason": "AlreadyExists", "message": "The name is in use." }),
            None => json!({ "nameAvailable": true }),
        })
    }),
    endpoint(
        ("GET", "Microsoft.ContainerRegistry/registries/*/replications"),
        REGISTRY,
        "Microsoft.ContainerRegistry/registries/replications/read",
        |world, request| {
            view::require(world, &REGISTRIES, &request.route.id)?;
            paging::values(world, request.call, [])
        },
    ),
];

fn admit(world: &mut World, draft: &mut Draft) -> Answer<()> {
    let (name, sku) = (draft.name().to_ascii_lowercase(), text(&draft.body["sku"]["name"]).to_owned());
    let defaults = json!({
        "adminUserEnabled": false,
        "anonymousPullEnabled": false,
        "dataEndpointEnabled": false,
        "networkRuleBypassOptions": "AzureServices",
        "policies": { "azureADAuthenticationAsArmPolicy": { "status": "enabled" } },
        "publicNetworkAccess": "Enabled",
        "roleAssignmentMode": draft.old["properties"]["roleAssignmentMode"].as_str().unwrap_or(LEGACY),
        "zoneRedundancy": "Disabled",
    });
    fill(draft.properties(), defaults);
    let properties = &draft.body["properties"];
    let is_closed = is(&properties["publicNetworkAccess"], "Disabled")
        || is(&properties["networkRuleSet"]["defaultAction"], "Deny");
    if !(5..=50).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric()) {
        refuse!(400, "ResourceNameInvalid", "The registry name '{name}' must be 5 to 50 letters and digits.");
    } else if draft.is_new() && world.store.named(REGISTRIES.name, &name).is_some() {
        refuse!(409, "AlreadyInUse", "The registry DNS name {name}.{} is already in use.", cloud::REGISTRY_SUFFIX);
    } else if !["Basic", "Standard", "Premium"].contains(&sku.as_str()) {
        refuse!(400, "InvalidSku", "The SKU '{sku}' is not Basic, Standard or Premium.");
    } else if is_closed && sku != "Premium" || properties["anonymousPullEnabled"] == true && sku == "Basic" {
        refuse!(400, "SkuNotSupported", "Network rules need the Premium SKU, and anonymous pulls at least Standard.");
    } else if ![LEGACY, ABAC].contains(&text(&properties["roleAssignmentMode"])) {
        refuse!(400, "InvalidRoleAssignmentMode", "The role assignment mode must be {LEGACY} or {ABAC}.");
    }
    fill(&mut draft.body, json!({ "tags": {} }));
    draft.body["sku"]["tier"] = sku.into();
    draft.properties()["loginServer"] = format!("{name}.{}", cloud::REGISTRY_SUFFIX).into();
    draft.keep("creationDate", world.timestamp());
    Ok(())
}
