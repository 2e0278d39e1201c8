//! A scale set that exists: what it says of itself, and the writes that leave its model alone. Each of those holds only
//! if nobody has changed the scale set since it was read.

use azure::{Azure, ResourceId};
use lifecycle::fit::Name;
use lifecycle::fit::size::Built;
use lifecycle::succession::Slot;
use lifecycle::{Convergence, OpenChange, Power, Presence};
use serde_json::{Value, json};

use super::autoscaler;
use super::extensions::{self, REPORTER};
use super::spec::user_data;
use crate::error::{Error, Result};
use crate::infra::instances;
use crate::infra::json::{self, named, text};
use crate::infra::names::{ClusterIds, SCALE_SETS, scale_set_in};
use crate::infra::resource::{self, Resource};
use crate::infra::tags::{self, Tags};
use crate::spec::NodePoolConfig;
use crate::stored::{UserData, change};

const MARKS: [&str; 4] = [tags::CHANGE, tags::CONVERGED, tags::FINISHED, tags::RETIRING];

#[derive(Clone, Debug)]
pub struct ScaleSet {
    pub id: ResourceId,
    pub resource: Resource,
    /// Data of a later format fails only those who need it, which a pool's destroy does not.
    user_data: Result<Option<UserData>>,
}

impl ScaleSet {
    /// Whoever owns it.
    pub async fn read(azure: &Azure, id: &ResourceId) -> Result<Option<Self>> {
        Ok(Resource::read(azure, id).await?.map(|resource| Self::new(id.clone(), resource)))
    }

    /// One scale set of each of the cluster's pools, by name. A list leaves out their user data, so that is read only where the
    /// tags are wiped.
    pub async fn list_pools(azure: &Azure, ids: &ClusterIds) -> Result<Vec<Self>> {
        let (mut pools, mark, name) = (Vec::new(), ids.pool_part_of(""), format!("{}-", ids.name));
        for found in Self::list(azure, &ids.group).await? {
            match found.resource.tag(tags::PART_OF) {
                Some(tag) if tag.starts_with(&mark) => pools.push(found),
                None if found.id.name().to_lowercase().starts_with(&name) => {
                    pools.extend(Self::read(azure, &found.id).await?.filter(|found| found.is_pool_of(ids)));
                }
                _ => {}
            }
        }
        let key = |found: &Self| scale_set_in(&found.id, Slot::First);
        pools.sort_by_key(|found| (key(found), found.is_retiring()));
        pools.dedup_by_key(|found| key(found));
        Ok(pools)
    }

    fn is_pool_of(&self, ids: &ClusterIds) -> bool {
        let pool = self.user_data().ok().flatten().and_then(|stored| stored.config::<NodePoolConfig>().ok());
        pool.is_some_and(|pool| *pool.cluster_data.id == ids.api_balancer())
    }

    /// All in a resource group, by name, whoever owns them.
    pub async fn list(azure: &Azure, group: &ResourceId) -> Result<Vec<Self>> {
        let all = resource::list(azure.at(format!("{group}/providers/{SCALE_SETS}"))).await?;
        let mut all = Vec::from_iter(all.into_iter().filter_map(|it| Some(Self::new(json::id(&it)?, Resource(it)))));
        all.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(all)
    }

    fn new(id: ResourceId, resource: Resource) -> Self {
        Self { id, user_data: user_data(&resource.0), resource }
    }

    /// Whether what was `found` belongs to the Terraform resource that has these `tags`.
    pub fn judge<'a>(found: Option<&'a Self>, tags: &Tags) -> Result<Presence<&'a Self>> {
        let Some(found) = found else { return Ok(Presence::Absent) };
        let is_ours = tags.own(&found.resource.0, !matches!(found.user_data, Ok(None)))?;
        Ok(if is_ours { Presence::Ours(found) } else { Presence::Foreign })
    }

    /// For whichever resource.
    pub(super) fn is_built_by_us(&self) -> bool {
        self.resource.tag(tags::PART_OF).is_some() || !matches!(self.user_data, Ok(None))
    }

    pub(super) fn is_retiring(&self) -> bool {
        self.resource.tag(tags::RETIRING).is_some()
    }

    /// Whether it has no VM but those that Azure could not make or start.
    pub async fn is_spent(&self, azure: &Azure) -> Result<bool> {
        let vms = if self.capacity() > 0 { instances::list(azure, &self.id).await? } else { Vec::new() };
        Ok(vms.len() == self.capacity() && vms.iter().all(|vm| vm.power == Power::Failed))
    }

    pub fn hardware(&self) -> Built {
        let controller = Some(text(self.storage(), "diskControllerType")).filter(|it| !it.is_empty());
        Built { size: Name::of(text(&self.resource.0, "sku/name")), controller: controller.map(str::to_owned) }
    }

    /// Its tags, for the planners.
    pub fn summary(&self) -> lifecycle::ScaleSet {
        let tag = |key| self.resource.tag(key).map(str::to_owned);
        lifecycle::ScaleSet {
            name: self.id.name().to_owned(),
            marked: tag(tags::PART_OF).is_some(),
            owner: tag(tags::OWNER),
            finished: tag(tags::FINISHED).is_some(),
            version: tag(tags::FINISHED).and_then(|version| version.parse().ok()),
            converged: tag(tags::CONVERGED),
            change: self.resource.tag(tags::CHANGE).and_then(change::decode),
            capacity: self.capacity(),
        }
    }

    /// `None` if it has none of ours.
    pub fn user_data(&self) -> Result<Option<&UserData>> {
        self.user_data.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn capacity(&self) -> usize {
        self.resource.0["sku"]["capacity"].as_u64().and_then(|capacity| capacity.try_into().ok()).unwrap_or_default()
    }

    pub fn disk_encryption_set(&self) -> Option<ResourceId> {
        json::id(&self.storage()["osDisk"]["managedDisk"]["diskEncryptionSet"])
    }

    fn storage(&self) -> &Value {
        &self.resource.0["properties"]["virtualMachineProfile"]["storageProfile"]
    }

    /// Whether it will have the health reporter once its model is written.
    pub fn takes_reporter(&self, auto_repair: bool) -> bool {
        let mut profile = self.resource.0["properties"]["virtualMachineProfile"].clone();
        extensions::write(&mut profile, auto_repair);
        named(&profile["extensionProfile"]["extensions"], REPORTER).is_some()
    }

    /// Whether it has the capacity and the model of an `earlier` reading.
    pub fn is_like(&self, earlier: &Self) -> bool {
        self.capacity() == earlier.capacity() && self.user_data().ok() == earlier.user_data().ok()
    }

    pub async fn grow(&self, azure: &Azure, by: usize) -> Result<()> {
        let mut sku = self.resource.0["sku"].clone();
        sku["capacity"] = (self.capacity() + by).into();
        self.call(azure).patch(&json!({ "sku": sku })).await?;
        Ok(())
    }

    pub async fn mark_converged(&self, azure: &Azure, convergence: &Convergence) -> Result<()> {
        let mut body = json!({ "tags": self.resource.0["tags"] });
        tags::set(&mut body, tags::CHANGE, None);
        tags::set(&mut body, tags::CONVERGED, convergence.digest.as_deref());
        convergence.version.iter().for_each(|it| tags::set(&mut body, tags::FINISHED, Some(&it.to_string())));
        if convergence.auto_repair {
            // The grace period outlasts a first boot.
            let repairs = json!({ "enabled": true, "gracePeriod": "PT30M", "repairAction": "Replace" });
            body["properties"] = json!({ "automaticRepairsPolicy": repairs });
        }
        self.write_marks(azure, &body).await
    }

    /// Does not wait for Azure to call the write done.
    pub async fn set_change(&self, azure: &Azure, change: &OpenChange) -> Result<()> {
        let mut body = json!({ "tags": self.resource.0["tags"] });
        tags::set(&mut body, tags::CHANGE, Some(&change::encode(change)));
        Ok(self.call(azure).start_patch(&body).await.map(drop)?)
    }

    /// Takes the lease for this `run`, and records the `change` that it begins without a new model.
    pub async fn open(&self, azure: &Azure, run: &str, change: &OpenChange) -> Result<()> {
        let (mut body, change) = (json!({ "tags": self.resource.0["tags"] }), change::encode(change));
        for (key, value) in [(tags::RUN, Some(run)), (tags::CHANGE, Some(&change)), (tags::CONVERGED, None)] {
            tags::set(&mut body, key, value);
        }
        self.write_marks(azure, &body).await
    }

    /// Records that this `run` moves the nodes out of it, and has neither the autoscaler nor Azure's repairs add any.
    pub async fn retire(&self, azure: &Azure, run: &str) -> Result<()> {
        let mut body = json!({ "tags": self.resource.0["tags"] });
        autoscaler::replace(&mut body, &[]);
        for (key, value) in [(tags::RETIRING, Some("true")), (tags::RUN, Some(run)), (tags::CONVERGED, None)] {
            tags::set(&mut body, key, value);
        }
        if self.resource.0["properties"]["automaticRepairsPolicy"]["enabled"] == true {
            body["properties"] = json!({ "automaticRepairsPolicy": { "enabled": false } });
        }
        self.write_marks(azure, &body).await
    }

    /// Records that it needs another apply.
    pub async fn reopen(&self, azure: &Azure) -> Result<()> {
        let mut body = json!({ "tags": self.resource.0["tags"] });
        tags::set(&mut body, tags::CONVERGED, None);
        self.write_marks(azure, &body).await
    }

    /// Azure stores tags at once, and takes most of a minute to call the operation done. It then reports a broken VM as
    /// the operation's failure. So what counts is what a new reading shows.
    async fn write_marks(&self, azure: &Azure, body: &Value) -> Result<()> {
        let write = self.call(azure).start_patch(body).await?;
        let is_stored = || async {
            let shows = |found: &Resource, key| found.tag(key) == tags::get(body, key);
            let found = Resource::read(azure, &self.id).await?;
            Ok::<_, Error>(found.is_some_and(|found| MARKS.iter().all(|key| shows(&found, key))))
        };
        if body["properties"].is_null() && is_stored().await? {
            return Ok(());
        }
        match write.wait().await.map_err(Error::Azure) {
            Err(error) if error.is_lasting_failure() && is_stored().await? => tracing::warn!("{error}"),
            written => drop(written?),
        }
        Ok(())
    }

    fn call(&self, azure: &Azure) -> azure::Call {
        azure.at(&self.id).if_match(self.resource.0["etag"].as_str())
    }
}
