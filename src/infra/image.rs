//! Pins the image version, so that every node of one revision boots the same.

use azure::{Azure, unless_forbidden};
use serde_json::Value;

use super::json::text;
use crate::error::{Error, Result};
use crate::spec::{Image, ImageReference, Machine};
use crate::stored::{UserData, image_choice};

pub const LATEST: &str = "latest";

/// The version that is settled without asking the marketplace: the plan's, the scale set's, or the user's own.
fn settled(machine: &Machine, stored: Option<&UserData>) -> Option<String> {
    let stored = stored.filter(|stored| stored.image == image_choice(machine)).map(|stored| &stored.image_version);
    machine.image_version.known().or(stored).cloned().or_else(|| match machine.image() {
        Image::Marketplace(reference) => (!reference.version.is_latest()).then(|| reference.version.to_string()),
        Image::Custom(id) => Some(id.to_lowercase().split_once("/versions/").map_or(LATEST, |(_, at)| at).to_owned()),
    })
}

/// The path that lists a marketplace image's versions.
pub(super) fn versions_path(subscription: &str, location: &str, image: &ImageReference) -> String {
    let ImageReference { publisher, offer, sku, .. } = image;
    format!(
        "/subscriptions/{subscription}/providers/Microsoft.Compute/locations/{location}/publishers/{publisher}\
         /artifacttypes/vmimage/offers/{offer}/skus/{sku}/versions"
    )
}

/// The marketplace lists versions in the order of their text.
pub(super) fn newest(versions: &[Value]) -> Option<&str> {
    versions.iter().map(|version| text(version, "name")).max_by_key(|version| numbers(version))
}

/// The settled version, or else the marketplace's newest. A caller without rights on the subscription may not ask, and
/// then Azure chooses for each VM.
pub async fn resolve(
    azure: &Azure,
    subscription: &str,
    location: &str,
    machine: &Machine,
    stored: Option<&UserData>,
) -> Result<String> {
    let (None, Image::Marketplace(image)) = (settled(machine, stored), machine.image()) else {
        return Ok(settled(machine, stored).unwrap_or_default());
    };
    let listed = azure.at(versions_path(subscription, location, &image)).list_or_empty().await;
    let Some(versions) = unless_forbidden(listed)? else { return Ok(LATEST.to_owned()) };
    newest(&versions).map(str::to_owned).ok_or_else(|| {
        let ImageReference { publisher, offer, sku, .. } = &image;
        let detail = format!("{location} has no image {publisher}:{offer}:{sku}. Correct source_image_reference.");
        Error::refused("The image does not exist", detail)
    })
}

/// The marketplace's newest version of the image, and whether it is newer than the one `in_use`. `None` if the image is not
/// from there, no version is pinned, or the caller may not ask.
pub async fn published(
    azure: &Azure,
    (subscription, location): (&str, &str),
    machine: &Machine,
    in_use: &str,
) -> Result<Option<(String, bool)>> {
    let (Image::Marketplace(image), false) = (machine.image(), in_use == LATEST) else { return Ok(None) };
    let versions = unless_forbidden(azure.at(versions_path(subscription, location, &image)).list_or_empty().await)?;
    Ok(versions.as_deref().and_then(newest).map(|newest| (newest.to_owned(), numbers(newest) > numbers(in_use))))
}

fn numbers(version: &str) -> Vec<u64> {
    version.split('.').map(|part| part.parse().unwrap_or(0)).collect()
}
