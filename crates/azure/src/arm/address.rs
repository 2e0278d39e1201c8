//! From a resource's path to the URL of a request.

use url::Url;

use crate::id::is_segment;
use crate::{Error, Result};

/// For resource groups, lists across services, and tags.
pub(super) const RESOURCES_VERSION: &str = "2021-04-01";

/// The API version by namespace, or by a type that is versioned apart from its namespace. The first match wins.
const VERSIONS: &[(&str, &str)] = &[
    ("Microsoft.Authorization", "2022-04-01"),
    ("Microsoft.Compute/disks", "2024-03-02"),
    ("Microsoft.Compute/diskEncryptionSets", "2024-03-02"),
    ("Microsoft.Compute/galleries", "2024-03-03"),
    ("Microsoft.Compute/skus", "2021-07-01"),
    ("Microsoft.Compute", "2024-07-01"),
    ("Microsoft.ContainerRegistry", "2025-11-01"),
    ("Microsoft.KeyVault", "2026-02-01"),
    ("Microsoft.ManagedIdentity", "2024-11-30"),
    ("Microsoft.Network/privateDnsZones", "2024-06-01"),
    ("Microsoft.Network", "2024-07-01"),
    ("Microsoft.Resources", RESOURCES_VERSION),
    ("Microsoft.Storage", "2024-01-01"),
];

pub(super) fn url(arm_url: &str, path: &str, query: &[(String, String)]) -> Result<Url> {
    let invalid = |reason: &str| Error::invalid(format!("{path:?}"), reason);
    let segments: Vec<_> = path.strip_prefix('/').unwrap_or(path).split('/').collect();
    if !segments.iter().all(|segment| is_segment(segment)) {
        return Err(invalid("a name in this path is empty or holds a character that Azure does not allow"));
    }
    let mut parameters: Vec<_> = query.iter().map(|(key, value)| format!("{key}={}", encode(value))).collect();
    if !query.iter().any(|(key, _)| key == "api-version") {
        let version = api_version(&segments).ok_or_else(|| invalid("no API version is known for this service"))?;
        parameters.insert(0, format!("api-version={version}"));
    }
    let path: Vec<_> = segments.into_iter().map(encode).collect();
    Url::parse(&format!("{arm_url}/{}?{}", path.join("/"), parameters.join("&")))
        .map_err(|error| invalid(&error.to_string()))
}

/// The resource provider that a path belongs to.
pub(super) fn namespace(path: &str) -> Option<&str> {
    resource_type(&Vec::from_iter(path.trim_start_matches('/').split('/'))).map(|(namespace, _)| namespace)
}

/// The last namespace in a path decides, since an extension resource belongs to its own service.
fn resource_type<'a>(segments: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let mut tails = (0..segments.len()).step_by(2).rev().map(|index| &segments[index..]);
    let tail = tails.find(|tail| tail[0].eq_ignore_ascii_case("providers"))?;
    Some((tail.get(1)?, tail.get(2)?))
}

fn api_version(segments: &[&str]) -> Option<&'static str> {
    let Some((namespace, kind)) = resource_type(segments) else { return Some(RESOURCES_VERSION) };
    let full = format!("{namespace}/{kind}");
    let entry = VERSIONS.iter().find(|(key, _)| key.eq_ignore_ascii_case(&full) || key.eq_ignore_ascii_case(namespace));
    entry.map(|(_, version)| *version)
}

fn encode(text: &str) -> String {
    // Form encoding differs from a path's only in the space. A plus sign has become %2B by now.
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Resolves a link in a reply to `origin`. Following it sends our token, so it must stay on that host.
pub(super) fn link(subject: &str, origin: &Url, link: &str) -> Result<Url> {
    match origin.join(link) {
        Ok(url) if url.origin() == origin.origin() => Ok(url),
        Ok(url) => {
            let other = url.origin().ascii_serialization();
            Err(Error::invalid(subject, format!("the reply links to another host, {other}, which gets no token")))
        }
        Err(error) => Err(Error::invalid(subject, format!("the reply holds a broken link: {error}"))),
    }
}
