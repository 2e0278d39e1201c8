//! What Azure offers: sizes, quotas, images, and room in a subnet or a cluster. Only the checks at plan read it, and a
//! process asks each question once, however many pools it plans.

mod cluster;
pub mod image;
pub mod size;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use azure::{Azure, ResourceId};
use lifecycle::capacity::Usage;
use lifecycle::fit::Name;
use lifecycle::fit::image::{Plan, Traits};
use lifecycle::fit::network::Subnet;
use lifecycle::fit::sharing::Member;
use lifecycle::fit::size::Size;
use lifecycle::succession::Slot;
use serde::Deserialize;
use tokio::sync::OnceCell;

pub use self::image::describe;
pub use self::size::Region;
use self::size::{Offer, Quota};
use super::concurrency::lock;
use super::json::text;
use super::{ClusterIds, network};
use crate::infra::scale_set_in;
use crate::spec::{ClusterConfig, Image, SubnetId};

const FEATURES_API: &str = "2021-07-01";

pub type Answer<T> = azure::Result<Arc<T>>;

#[derive(Default)]
pub struct Catalog {
    locations: Memo<Option<String>>,
    subnets: Memo<Option<Subnet>>,
    sizes: Memo<Vec<Size>>,
    quotas: Memo<Vec<(String, Usage)>>,
    images: Memo<Option<Traits>>,
    terms: Memo<Option<bool>>,
    features: Memo<String>,
    members: Memo<Vec<(String, Member)>>,
    settings: Memo<Option<(ClusterConfig, bool)>>,
}

impl Catalog {
    pub async fn location(&self, azure: &Azure, id: &ResourceId) -> Answer<Option<String>> {
        #[derive(Deserialize)]
        struct Located {
            location: String,
        }
        let read = async { Ok(azure.at(id).get_as::<Located>().await?.map(|found| found.location)) };
        self.locations.get(id.as_str(), read).await
    }

    pub async fn subnet(&self, azure: &Azure, id: &SubnetId) -> Answer<Option<Subnet>> {
        self.subnets.get(id.as_str(), network::read(azure, id)).await
    }

    pub async fn sizes(&self, azure: &Azure, region: Region<'_>) -> Answer<Vec<Size>> {
        let call = azure.at(region.path("skus")).query("$filter", format!("location eq '{}'", region.location));
        let read = async { Ok(call.list_as().await?.into_iter().filter_map(|Offer(size)| size).collect()) };
        self.sizes.get(&region.key(), read).await
    }

    pub async fn quotas(&self, azure: &Azure, region: Region<'_>) -> Answer<Vec<(String, Usage)>> {
        let path = region.path(&format!("locations/{}/usages", region.location));
        let read = async { Ok(azure.at(path).list_as().await?.into_iter().map(Quota::usage).collect()) };
        self.quotas.get(&region.key(), read).await
    }

    pub async fn image(&self, azure: &Azure, region: Region<'_>, image: &Image) -> Answer<Option<Traits>> {
        let key = format!("{} {}", region.key(), image::describe(image));
        self.images.get(&key, image::read(azure, region, image)).await
    }

    pub async fn is_accepted(&self, azure: &Azure, subscription: &str, plan: &Plan) -> Answer<Option<bool>> {
        self.terms.get(&format!("{subscription} {plan:?}"), image::is_accepted(azure, subscription, plan)).await
    }

    /// The state of the subscription's feature for host encryption. Empty if Azure does not know the feature.
    pub async fn host_encryption(&self, azure: &Azure, subscription: &str) -> Answer<String> {
        let path = format!(
            "/subscriptions/{subscription}/providers/Microsoft.Features/providers/Microsoft.Compute/features\
             /EncryptionAtHost"
        );
        let call = azure.at(path).query("api-version", FEATURES_API);
        let read = async { Ok(text(&call.get().await?.unwrap_or_default(), "properties/state").to_owned()) };
        self.features.get(subscription, read).await
    }

    pub async fn members(&self, azure: &Azure, ids: &ClusterIds, with_surges: bool) -> Answer<Vec<(String, Member)>> {
        self.members.get(&format!("{} {with_surges}", ids.servers()), cluster::members(azure, ids, with_surges)).await
    }

    pub async fn settings(&self, azure: &Azure, ids: &ClusterIds) -> Answer<Option<(ClusterConfig, bool)>> {
        self.settings.get(ids.servers().as_str(), cluster::settings(azure, ids)).await
    }
}

/// The size of each VM that a scale set and its second have now. After a roll that was cut off, they differ.
pub async fn running_sizes(azure: &Azure, scale_set: &ResourceId) -> azure::Result<Vec<Name>> {
    #[derive(Deserialize)]
    struct Vm {
        sku: Sku,
    }
    #[derive(Deserialize)]
    struct Sku {
        name: String,
    }
    let list = |slot| azure.at(format!("{}/virtualMachines", scale_set_in(scale_set, slot))).list_or_empty::<Vm>();
    let (first, second) = futures::try_join!(list(Slot::First), list(Slot::Second))?;
    Ok(first.into_iter().chain(second).map(|vm| Name(vm.sku.name)).collect())
}

/// Answers by a key that is read in any letter case. Those who ask at the same time share one request.
struct Memo<T>(Mutex<BTreeMap<String, Arc<OnceCell<Answer<T>>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    async fn get(&self, key: &str, read: impl Future<Output = azure::Result<T>>) -> Answer<T> {
        let cell = lock(&self.0).entry(key.to_lowercase()).or_default().clone();
        cell.get_or_init(|| async { read.await.map(Arc::new) }).await.clone()
    }
}
