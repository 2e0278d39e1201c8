//! What a plan must say before a statestore is created or updated. It only reads.
//!
//! A read that fails is a warning here. The apply reads again, and a plan that lifts protection must not be held up.

use azure::ResourceId;
use lifecycle::statestore::preview::{self, Loss, Occupant};

use super::resources::Resources;
use crate::engine::observe::recovery::copies_to;
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{Resource, SecretStore, StoreIds};
use crate::spec::{Config, Statestore, StatestoreConfig};

impl Statestore {
    /// Fails if this is to be created where a protected statestore stands, as under `-replace`.
    pub async fn preview_create(&self, run: &Run<'_>) -> Result<()> {
        let read = async {
            let resources = Resources::of(run.engine, self, None).await?;
            Ok((preview::occupant(&resources.observe().await?), resources.ids.vault))
        };
        match attempt(run, read.await) {
            Some((Some(Occupant::Protected), id)) => {
                let detail = format!(
                    "To replace it, first set deletion_protection = false and apply, after `terraform untaint` if it \
                     is tainted.\n\nOr this state lacks it. {}",
                    Error::Exists { resource: StatestoreConfig::NAME, id }
                );
                let summary = format!("The statestore {} exists, and is protected", self.name);
                return Err(Error::attribute("deletion_protection", summary, detail));
            }
            Some((Some(Occupant::MayHoldSnapshots), _)) => run.warn(
                format!("Replacing the statestore {} deletes its etcd snapshots", self.name),
                "The tokens and keys that restore them go too. If this plan only creates it, nothing is deleted.",
            ),
            _ => {}
        }
        Ok(())
    }

    /// Warns if a cluster that is not `ending` too has it for its replica. Terraform destroys a statestore before it
    /// updates the cluster that drops it, so that cannot be refused.
    pub async fn preview_end(&self, run: &Run<'_>, ending: &[ResourceId]) {
        let (azure, Some(id)) = (&run.engine.azure, self.outputs.id.known()) else { return };
        let store = &StoreIds::of(id);
        if let Some(Some(cluster)) = attempt(run, SecretStore { azure, store }.replica_of().await)
            && !ending.contains(&cluster)
            && copies_to(azure, &cluster, store).await
        {
            let detail = format!("{cluster} copies its snapshots to it, and will run on without a replica.");
            run.warn(format!("The statestore {} is a replica", self.name), detail);
        }
    }

    /// Warns of what somebody has deleted, and an update of this state would make again.
    pub async fn preview_update(&self, run: &Run<'_>) {
        let read = async {
            let (azure, resources) = (&run.engine.azure, Resources::of(run.engine, self, Some(self)).await?);
            let (seen, container) =
                (resources.observe().await?, Resource::read(azure, &resources.ids.container()).await?);
            let is_recoverable = match seen.vault.is_absent() {
                true => resources.vault.is_soft_deleted(azure, &resources.scope.location).await?,
                false => None,
            };
            Ok(preview::losses(&seen, is_recoverable, container.is_some()))
        };
        attempt(run, read.await).into_iter().flatten().for_each(|loss| warn_of(run, &self.name, loss));
    }
}

fn attempt<T>(run: &Run<'_>, read: Result<T>) -> Option<T> {
    let warn = |error: &Error| {
        run.warn(
            "Some checks were skipped",
            format!("This plan could not check what Azure has of the statestore. {error}"),
        );
    };
    read.inspect_err(warn).ok()
}

fn warn_of(run: &Run<'_>, name: &str, loss: Loss) {
    const EMPTY_VAULT: &str = "No node can join with an empty vault, and no snapshot can be restored. Move the \
                               workloads out, and replace the cluster.";
    let (what, detail) = match loss {
        Loss::Vault { is_recoverable: Some(true) } => (
            "its vault",
            "The apply recovers it with its secrets. The cluster gets its roles on it back in this apply or the next."
                .into(),
        ),
        Loss::Vault { is_recoverable: Some(false) } => {
            ("its secrets", format!("The vault was deleted and purged, so the apply makes a new one. {EMPTY_VAULT}"))
        }
        Loss::Vault { is_recoverable: None } => (
            "its vault",
            format!(
                "The apply recovers it with its secrets if Azure still has it, or else makes a new one. {EMPTY_VAULT}"
            ),
        ),
        Loss::Account => (
            "its etcd snapshots",
            "The storage account was deleted. Azure may be able to restore it for 14 days, but not after this apply \
             has made an empty one of the same name. To keep the snapshots, restore it first."
                .into(),
        ),
        Loss::Container => (
            "its etcd snapshots",
            "Their container was deleted, and the apply makes an empty one. To keep the snapshots, restore the \
             container first, within 14 days."
                .into(),
        ),
    };
    run.warn(format!("The statestore {name} has lost {what}"), detail);
}
