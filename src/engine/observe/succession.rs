//! Finds out which scale set an update puts the nodes in, for its plan and for its apply.

use azure::{Azure, ResourceId};
use lifecycle::Presence;
use lifecycle::fit::{Name, size};
use lifecycle::succession::{self, Candidate, Obstacle};

use crate::error::{Error, Result};
use crate::infra::catalog::{Catalog, Region};
use crate::infra::{ScaleSet, ScaleSets, instances, scale_set_in};
use crate::spec::{Config, Machine};

#[derive(Clone, Debug)]
pub struct Move {
    pub to: ResourceId,
    /// `None` if the nodes stay where they are.
    pub from: Option<ResourceId>,
    /// An empty scale set of other settings has the name `to`.
    pub clears: bool,
}

impl Move {
    /// For a create, which starts over where a scale set does not fit.
    pub fn none(sets: &ScaleSets) -> Self {
        Self { to: sets.id.clone(), from: sets.other.ours().map(|other| other.id.clone()), clears: false }
    }

    /// Fails if the update to the `wanted` configuration, which has this `machine`, must be refused.
    pub async fn choose<C: Config>(azure: &Azure, sets: &ScaleSets, wanted: &C, machine: &Machine) -> Result<Self> {
        let Some(current) = &sets.current else { return Ok(Self::none(sets)) };
        let catalog = Catalog::default();
        let own = candidate(azure, &catalog, current, wanted, machine).await?;
        let sets = if own.fits { sets.clone() } else { sets.complete(azure).await? };
        let other = match &sets.other {
            Presence::Ours(other) => Presence::Ours(candidate(azure, &catalog, other, wanted, machine).await?),
            other => other.map(|_| own),
        };
        let chosen = succession::choose(sets.slot, own, &other).map_err(|it| explain(it, &sets))?;
        let from = chosen.retires.then(|| scale_set_in(&sets.id, chosen.to.other()));
        if let Some(from) = &from {
            check_volumes(azure, from, machine).await?;
        }
        Ok(Self { to: scale_set_in(&sets.id, chosen.to), from, clears: chosen.clears })
    }
}

async fn candidate<C: Config>(
    azure: &Azure,
    catalog: &Catalog,
    found: &ScaleSet,
    wanted: &C,
    machine: &Machine,
) -> Result<Candidate> {
    let built: Option<C> = found.user_data()?.map(|stored| stored.config()).transpose()?;
    let (hardware, size) = (found.hardware(), Name::of(&machine.vm_size));
    let mut fits = built.is_none_or(|built| !built.is_moved_by(wanted));
    if fits && hardware.size != size {
        let region = Region { subscription: found.id.subscription(), location: found.resource.location() };
        // The right to list sizes is optional. Without it, Azure is left to refuse the size.
        fits = match catalog.sizes(azure, region).await {
            Err(error) if error.is_forbidden() => true,
            sizes => !size::has_other_controller(&size, &hardware, &sizes?),
        };
    }
    Ok(Candidate { fits, is_empty: !fits && found.is_spent(azure).await? })
}

async fn check_volumes(azure: &Azure, from: &ResourceId, machine: &Machine) -> Result<()> {
    let zones = Vec::from_iter(machine.zones.iter().map(ToString::to_string));
    let mut holders = instances::list(azure, from).await?;
    holders.retain(|vm| vm.has_zonal_volume && succession::strands(vm.zone.as_deref(), &zones));
    let Some(vm) = holders.first() else { return Ok(()) };
    let place = vm.zone.as_ref().map_or("in no zone".into(), |zone| format!("in zone {zone}"));
    let detail = format!(
        "Node {} is {place}, and has a persistent volume that only a VM {place} can attach. No new node would be. Keep \
         zones as it was, or first move the data to a volume of a ZRS StorageClass, or move its pod to another pool. Nodes \
         with such volumes: {}.",
        vm.name,
        holders.len()
    );
    Err(Error::refused("The new zones would strand a volume", detail))
}

fn explain(obstacle: Obstacle, sets: &ScaleSets) -> Error {
    match obstacle {
        Obstacle::Taken(slot) => Error::NotOurs(scale_set_in(&sets.id, slot)),
        Obstacle::BothInUse => {
            let (new, old) = (sets.id.name(), sets.other_id());
            let detail = format!(
                "An earlier apply has begun to move the nodes from {} to {new}, and these settings would need a third \
                 scale set. Apply the settings of either of the two, which finishes or undoes that move. Then make this edit. \
                 If no VM of {new} has joined the cluster, you can instead delete those VMs.",
                old.name()
            );
            Error::refused("The nodes are between two scale sets", detail)
        }
    }
}
