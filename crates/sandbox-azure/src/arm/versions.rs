//! The API versions that are served. All versions of a type share one shape here.

use crate::route::Route;
use crate::seam::Caller;
use crate::wire::{Answer, Call, refuse};

type Versions = &'static [&'static str];

/// For polling, where the version is that of the write.
pub const ANY: Versions = &[];
pub const RESOURCES: Versions =
    &["2021-04-01", "2020-06-01", "2022-09-01", "2023-07-01", "2024-03-01", "2024-07-01", "2024-11-01", "2025-04-01"];
pub const SUBSCRIPTIONS: Versions = &["2022-12-01", "2020-01-01", "2021-01-01"];
pub const AUTHORIZATION: Versions = &["2022-04-01", "2022-05-01-preview"];
pub const IDENTITY: Versions = &["2024-11-30", "2018-11-30", "2023-01-31"];
pub const FEDERATED_CREDENTIALS: Versions = &["2024-11-30", "2023-01-31"];
pub const REGISTRY: Versions = &["2025-11-01", "2023-07-01", "2025-04-01", "2025-05-01-preview"];
pub const NETWORK: Versions = &[
    "2024-07-01",
    "2020-11-01",
    "2023-09-01",
    "2023-11-01",
    "2024-01-01",
    "2024-03-01",
    "2024-05-01",
    "2025-01-01",
    "2025-05-01",
];
pub const PRIVATE_DNS: Versions = &["2024-06-01", "2018-09-01", "2020-06-01"];
pub const VAULT: Versions = &["2026-02-01", "2021-04-01-preview", "2023-02-01", "2023-07-01", "2024-11-01"];
pub const STORAGE: Versions = &["2024-01-01", "2023-01-01", "2023-05-01", "2025-01-01", "2025-06-01", "2025-08-01"];
/// Compute's versions, and these older ones.
macro_rules! compute {
    ($($older:literal),*) => {
        &[
            "2024-07-01", "2022-03-01", "2023-03-01", "2023-07-01", "2023-09-01", "2024-03-01", "2024-11-01",
            "2025-04-01", $($older),*
        ]
    };
}
pub const COMPUTE: Versions = compute!();
/// In a custom cloud, the cluster autoscaler before 1.35 uses Azure Stack's versions of these two.
pub const SCALE_SETS: Versions = compute!("2019-07-01");
pub const SINGLE_VMS: Versions = compute!("2017-12-01");
pub const DISKS: Versions = &["2024-03-02", "2022-03-02", "2023-04-02", "2023-10-02", "2025-01-02"];
pub const GALLERIES: Versions = &["2024-03-03", "2022-03-03", "2023-07-03"];
pub const SKUS: Versions = &["2021-07-01"];
pub const SCALE_SET_INTERFACES: Versions = &["2018-10-01"];
pub const MARKETPLACE: Versions = &["2021-01-01", "2015-06-01"];

pub fn check(call: &Call, route: &Route, served: Versions) -> Answer<()> {
    match call.parameter("api-version") {
        None if call.caller == Caller::Other => Ok(()),
        None => refuse!(400, "MissingApiVersionParameter", "The api-version query parameter is required."),
        Some(version) if served.is_empty() || served.contains(&version) => Ok(()),
        Some(version) => refuse!(
            400,
            "NoRegisteredProviderFound",
            "No registered resource provider found for API version '{version}' and type '{}'. The sandbox serves '{}'.",
            route.shape,
            served.join(", ")
        ),
    }
}
