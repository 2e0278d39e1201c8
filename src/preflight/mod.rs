//! The checks at plan: what Azure would refuse, or what would keep a node from joining, found from reads alone.
//!
//! A check runs when the plan changes something that it concerns, on what is known. One whose reads fail is skipped
//! with a note. `lifecycle::fit` decides, on what `infra::catalog` reads.

pub mod access;
mod requirements;
mod sharing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use azure::ResourceId;
use lifecycle::fit::sharing::Member;
use lifecycle::fit::size::{self, Size};
use lifecycle::fit::supply::{self, Claim, Claims, Stake, Supplies};
use lifecycle::fit::{Lack, Misfit, image, network};
use lifecycle::forecast::Forecast;

pub use self::requirements::Requirements;
use crate::engine::Run;
use crate::error::Error;
use crate::infra::catalog::{self, Catalog, Region};
use crate::infra::{ClusterIds, leftovers, lock};
use crate::spec::SubnetId;

/// What the checks of one process share.
#[derive(Default)]
pub struct Preflight {
    catalog: Catalog,
    claims: Mutex<Claims>,
    /// By group and name, each cluster that this plan creates (`true`) or ends.
    clusters: Mutex<BTreeMap<(ResourceId, String), bool>>,
    planned: Mutex<BTreeMap<(String, Option<ResourceId>), sharing::Planned>>,
}

impl Preflight {
    /// Checks `needs`. `prior` is what the scale set is now, unless it is to be created.
    pub fn begin<'a>(&'a self, run: &'a Run<'a>, needs: Requirements, prior: Option<Requirements>) -> Checks<'a> {
        Checks { shared: self, run, needs, prior, skipped: Mutex::default() }
    }

    /// Notes that a scale set ends, so that what comes in its place may use its room.
    pub fn release(&self, ending: &Requirements) {
        let before = ending.footprint(ending.location.as_ref().map(ToString::to_string), ending.sizes(ending.running));
        lock(&self.claims).enter(ending.name.as_deref(), Claim { before, ..Claim::default() });
        self.note(ending, Some(Member::default()));
        lock(&self.clusters).extend(ending.cluster.clone().map(|ids| ((ids.group, ids.name), false)));
    }
}

/// The checks of one resource. When they end, they warn of those that were skipped.
pub struct Checks<'a> {
    shared: &'a Preflight,
    run: &'a Run<'a>,
    needs: Requirements,
    prior: Option<Requirements>,
    /// What was not checked, and why.
    skipped: Mutex<BTreeMap<&'static str, String>>,
}

impl Checks<'_> {
    /// Whether the size, the image and the subnet suit each other and the settings.
    pub async fn fit(&self) -> Vec<Error> {
        let (needs, catalog, azure) = (&self.needs, &self.shared.catalog, &self.run.engine.azure);
        let Some(subnet) = &needs.subnet else { return Vec::new() };
        if let Some(ids) = needs.cluster.as_ref().filter(|_| self.prior.is_none()) {
            self.warn_of_neighbours(ids).await;
        }
        let mut misfits = Vec::new();
        if self.changes(|needs| &needs.request.network)
            && let Some(found) = self.attempt("the subnet", catalog.subnet(azure, subnet).await)
        {
            misfits = network::check(&needs.request, found.as_ref().as_ref());
        }
        let has_new_hardware = self.changes(|needs| &needs.request.hardware) || self.changes(|needs| &needs.data_disks);
        let has_new_boot = has_new_hardware || self.changes(|needs| &needs.request.boot);
        // Any change is the time to say that a version will not last, since a plan without one asks Azure nothing.
        let is_pinned = needs.request.boot.image.as_ref().is_some_and(|image| image.is_kept);
        let mut lacks = Vec::new();
        if (has_new_boot || is_pinned)
            && let Some(location) = self.location(subnet).await
        {
            let region = Region { subscription: subnet.subscription(), location: &location };
            let traits = async { self.attempt("the image", catalog.image(azure, region, needs.image.as_ref()?).await) };
            let sizes = async { if has_new_boot { self.sizes(region).await } else { Arc::default() } };
            let (sizes, traits, terms, feature) =
                futures::join!(sizes, traits, self.terms(region), self.host_encryption(region));
            if has_new_hardware && !sizes.is_empty() {
                misfits.extend(size::check(&needs.request, &location, &sizes, strsim::levenshtein));
            }
            if let Some(traits) = traits.as_deref().map(Option::as_ref) {
                if has_new_boot {
                    misfits.extend(image::check(&needs.request, &location, traits, self.size(&sizes)));
                }
                lacks.extend(image::check_deprecation(&needs.request, traits));
            }
            // Another resource of this apply may yet supply these. The terms of a wrong plan are beside the point.
            let awaited = terms.filter(|_| misfits.is_empty()).into_iter().chain(feature);
            lacks.extend(awaited.map(|Misfit { summary, detail, .. }| Lack::Later { summary, detail }));
        }
        self.sort(misfits.into_iter().map(Lack::Now).chain(lacks).collect())
    }

    async fn terms(&self, region: Region<'_>) -> Option<Misfit> {
        let plan =
            self.needs.request.boot.plan.as_ref()?.as_ref().filter(|_| self.changes(|it| &it.request.boot.plan))?;
        let accepted = self.shared.catalog.is_accepted(&self.run.engine.azure, region.subscription, plan).await;
        (*self.attempt("the image's terms", accepted)? == Some(false))
            .then(|| image::unaccepted(&self.needs.request, plan))
    }

    async fn host_encryption(&self, region: Region<'_>) -> Option<Misfit> {
        if !self.needs.request.hardware.host_encryption || !self.changes(|it| &it.request.hardware.host_encryption) {
            return None;
        }
        let state = self.shared.catalog.host_encryption(&self.run.engine.azure, region.subscription).await;
        size::check_host_encryption(&self.needs.request, &self.attempt("host encryption", state)?)
    }

    /// Warns of what is lacking later, and returns what is lacking now.
    fn sort(&self, lacks: Vec<Lack>) -> Vec<Error> {
        let mut errors = Vec::new();
        for lack in lacks {
            match lack {
                Lack::Now(misfit) => errors.push(misfit.into()),
                Lack::Later { summary, detail } => self.run.warn(summary, detail),
            }
        }
        errors
    }

    /// Warns if a new cluster will share its group with one that exists, or that this plan creates.
    async fn warn_of_neighbours(&self, ids: &ClusterIds) {
        let found = self.attempt("the resource group", leftovers::neighbours(&self.run.engine.azure, ids).await);
        let mut others = BTreeSet::from_iter(found.unwrap_or_default());
        let mut planned = lock(&self.shared.clusters);
        for ((_, name), is_created) in
            planned.iter().filter(|((group, name), _)| *group == ids.group && *name != ids.name)
        {
            _ = if *is_created { others.insert(name.clone()) } else { others.remove(name) };
        }
        planned.insert((ids.group.clone(), ids.name.clone()), true);
        if !others.is_empty() {
            let detail = format!(
                "{} also holds {}. With addons.cloud_controller, a cluster's servers have rights over every VM, disk \
                 and network in their group, so whoever controls one cluster controls the others. Give each its own \
                 resource_group_name.",
                ids.group.name(),
                Vec::from_iter(others).join(", ")
            );
            self.run.warn(format!("The cluster {} will share its resource group", ids.name), detail);
        }
    }

    /// Whether there is room for the nodes and the surge. Also returns the vCPUs of one node, if known.
    pub async fn capacity(&self, forecast: &Forecast) -> (Vec<Error>, Option<usize>) {
        let ((mut errors, vcpus), shared) = futures::join!(self.supply(forecast), self.sharing(forecast));
        errors.extend(shared.unwrap_or_default());
        (errors, vcpus)
    }

    /// The same, of quota and the subnet.
    async fn supply(&self, forecast: &Forecast) -> (Vec<Error>, Option<usize>) {
        let (needs, catalog, azure) = (&self.needs, &self.shared.catalog, &self.run.engine.azure);
        let resizes = self.changes(|needs| &needs.request.count) || self.changes(|needs| &needs.request.hardware.size);
        let Some(subnet) = needs.subnet.as_ref().filter(|_| resizes || forecast.spare > 0) else {
            return Default::default();
        };
        let location = self.location(subnet).await;
        let Some(stake) = self.stake(location.clone(), forecast).await else { return Default::default() };
        let found = self.attempt("the subnet", catalog.subnet(azure, subnet).await).unwrap_or_default();
        let region = location.as_deref().map(|location| Region { subscription: subnet.subscription(), location });
        let (sizes, quotas) = match region {
            Some(region) => futures::join!(self.sizes(region), async {
                self.attempt("the quota", catalog.quotas(azure, region).await).unwrap_or_default()
            }),
            None => Default::default(),
        };
        let supplies = Supplies { subnet: found.as_ref().as_ref(), sizes: &sizes, quotas: &quotas };
        let prior = self.prior.as_ref().map(|prior| &prior.request);
        let errors = self.sort(supply::check(&needs.request, prior, &stake, forecast, supplies));
        (errors, self.size(&sizes).and_then(|size| size.vcpus))
    }

    /// Enters what this plan does to the scale set.
    async fn stake(&self, location: Option<String>, forecast: &Forecast) -> Option<Stake> {
        let (needs, count) = (&self.needs, self.needs.request.count?);
        // Even a create may find VMs: those of a replacement, or of a create that was killed.
        let running = match &needs.id {
            Some(id) => self.attempt("the quota", catalog::running_sizes(&self.run.engine.azure, id).await)?,
            None => Vec::new(),
        };
        let wanted = needs.sizes(count.after(self.prior.as_ref().map(|_| running.len())));
        let had = self.prior.as_ref().unwrap_or(needs);
        let (before, after) = (had.footprint(location.clone(), running), needs.footprint(location, wanted));
        let roll = (!needs.request.is_cluster).then_some(*forecast);
        Some(lock(&self.shared.claims).enter(needs.name.as_deref(), Claim { before, after, roll }))
    }

    fn size<'s>(&self, sizes: &'s [Size]) -> Option<&'s Size> {
        size::find(sizes, self.needs.request.hardware.size.as_ref()?)
    }

    fn changes<T: PartialEq>(&self, part: impl Fn(&Requirements) -> &T) -> bool {
        self.prior.as_ref().is_none_or(|prior| part(prior) != part(&self.needs))
    }

    async fn location(&self, subnet: &SubnetId) -> Option<String> {
        if let Some(location) = &self.needs.location {
            return Some(location.to_string());
        }
        let (catalog, azure) = (&self.shared.catalog, &self.run.engine.azure);
        let found = match (catalog.location(azure, &subnet.network()).await, &self.needs.statestore) {
            (Err(error), Some(vault)) if error.is_forbidden() => catalog.location(azure, vault).await,
            (found, _) => found,
        };
        Option::clone(&*self.attempt("the size, the image and the quota", found)?)
    }

    /// Empty if they cannot be read.
    async fn sizes(&self, region: Region<'_>) -> Arc<Vec<Size>> {
        let sizes = self.shared.catalog.sizes(&self.run.engine.azure, region).await;
        self.attempt("the size", sizes).unwrap_or_default()
    }

    fn attempt<T>(&self, what: &'static str, read: azure::Result<T>) -> Option<T> {
        let note = |error: &azure::Error| {
            let denial = error.denied().map(|(action, scope)| format!("the caller lacks {action} on {scope}"));
            lock(&self.skipped).insert(what, denial.unwrap_or_else(|| error.to_string()));
        };
        read.inspect_err(note).ok()
    }
}

impl Drop for Checks<'_> {
    fn drop(&mut self) {
        let skipped: String = lock(&self.skipped).iter().map(|(what, why)| format!("\n  {what}: {why}")).collect();
        if !skipped.is_empty() {
            let detail = format!("The apply may still work. This plan could not check\n{skipped}");
            self.run.warn("Some checks were skipped", detail);
        }
    }
}

impl From<Misfit> for Error {
    fn from(Misfit { attribute, summary, detail }: Misfit) -> Self {
        Self::attribute(attribute, summary, detail)
    }
}
