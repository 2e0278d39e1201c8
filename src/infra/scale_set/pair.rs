//! The two names under which a pool's or a cluster's nodes can have a scale set, and what stands under them.
//!
//! Both exist only while the nodes move. Neither is marked as converged then, so a first one that is needs no second read.

use azure::{Azure, ResourceId};
use lifecycle::Presence;
use lifecycle::succession::{self, Slot};

use super::existing::ScaleSet;
use crate::error::Result;
use crate::infra::names::scale_set_in;
use crate::infra::{Instance, instances, resource, tags};

#[derive(Clone, Debug)]
pub struct ScaleSets {
    /// The name whose model counts.
    pub slot: Slot,
    pub id: ResourceId,
    /// Whoever owns it.
    pub current: Option<ScaleSet>,
    pub other: Presence<ScaleSet>,
}

impl ScaleSets {
    /// `id` is either of the two.
    pub async fn read(azure: &Azure, id: &ResourceId) -> Result<Self> {
        let first = ScaleSet::read(azure, &scale_set_in(id, Slot::First)).await?;
        let second = match first.as_ref().and_then(|first| first.resource.tag(tags::CONVERGED)) {
            Some(_) => None,
            None => ScaleSet::read(azure, &scale_set_in(id, Slot::Second)).await?,
        };
        Ok(Self::new(id, first, second))
    }

    /// The same with both names read, before the other is taken.
    pub async fn complete(&self, azure: &Azure) -> Result<Self> {
        if self.slot == Slot::Second || !self.other.is_absent() {
            return Ok(self.clone());
        }
        Ok(Self::new(&self.id, self.current.clone(), ScaleSet::read(azure, &self.other_id()).await?))
    }

    fn new(id: &ResourceId, first: Option<ScaleSet>, second: Option<ScaleSet>) -> Self {
        let is_retiring =
            |it: &Option<ScaleSet>| it.as_ref().filter(|it| it.is_built_by_us()).map(ScaleSet::is_retiring);
        let slot = succession::current(is_retiring(&first), is_retiring(&second));
        let (current, other) = if slot == Slot::First { (first, second) } else { (second, first) };
        let other = other
            .map_or(Presence::Absent, |it| if it.is_built_by_us() { Presence::Ours(it) } else { Presence::Foreign });
        Self { slot, id: scale_set_in(id, slot), current, other }
    }

    pub fn other_id(&self) -> ResourceId {
        scale_set_in(&self.id, self.slot.other())
    }

    /// The current one comes last.
    pub fn existing(&self) -> impl Iterator<Item = &ScaleSet> {
        self.other.ours().into_iter().chain(&self.current)
    }

    /// The marks of the `current` one, with the VMs of both.
    pub fn summary(&self, current: &ScaleSet) -> lifecycle::ScaleSet {
        lifecycle::ScaleSet { capacity: self.capacity(), ..current.summary() }
    }

    pub fn capacity(&self) -> usize {
        self.existing().map(ScaleSet::capacity).sum()
    }

    pub async fn instances(&self, azure: &Azure) -> Result<Vec<Instance>> {
        instances::list_all(azure, self.existing().map(|found| &found.id)).await
    }

    /// The current one goes last, since it tells a second try what there is to remove.
    pub async fn delete(&self, azure: &Azure) -> Result<()> {
        if let Some(other) = self.other.ours() {
            resource::delete(azure, &other.id).await?;
        }
        resource::delete(azure, &self.id).await
    }
}
