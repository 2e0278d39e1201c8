//! Terraform's view: the provider's settings, and one file for each resource and data source.
//!
//! It turns Terraform's calls into the engine's operations, and their outcome into plans and diagnostics. It names no
//! Azure resource, and keeps no list of attributes: what an edit does is declared on the attribute, in `spec`.

mod access;
mod actions;
mod cluster;
mod cluster_health;
mod cluster_lookup;
mod disruption;
mod expiry;
mod identity;
mod kubeconfig;
mod node_pool;
mod recovery;
#[cfg(test)]
mod reference;
pub(crate) mod resource;
mod rotation;
mod settings;
mod snapshots;
mod statestore;
mod unknowns;

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use azure::ResourceId;
use tfplugin::{Context, Diagnostic, Plugin};

use self::resource::AsResource;
pub use self::settings::Rke2;
use crate::engine::{Engine, Run};
use crate::error::{Error, Result};
use crate::preflight::Preflight;
use crate::spec::{ClusterConfig, NodePoolConfig, StatestoreConfig};

pub fn plugin() -> Plugin<Rke2> {
    Plugin::new()
        .resource::<AsResource<StatestoreConfig>>()
        .resource::<AsResource<ClusterConfig>>()
        .resource::<AsResource<NodePoolConfig>>()
        .identity::<identity::OfStatestore>()
        .identity::<identity::OfCluster>()
        .identity::<identity::OfPool>()
        .data_source::<cluster_lookup::ClusterLookup>()
        .data_source::<cluster_health::ClusterHealth>()
        .data_source::<kubeconfig::Kubeconfig>()
        .data_source::<snapshots::Snapshots>()
        .ephemeral::<kubeconfig::Kubeconfig>()
        .action::<actions::Snapshot>()
        .action::<actions::ReplaceNode>()
        .log_crate("azure")
}

/// What the provider's settings make. During a plan they may depend on what is not applied yet.
pub struct Client {
    engine: Engine,
    login_is_known: bool,
    tags_are_known: bool,
    preflight: Preflight,
    /// The ids of what this plan destroys or replaces. Terraform plans those before what refers to them.
    ending: Mutex<BTreeSet<ResourceId>>,
}

impl Client {
    /// For settings that are all known.
    pub fn new(engine: Engine) -> Self {
        let (preflight, ending) = Default::default();
        Self { engine, login_is_known: true, tags_are_known: true, preflight, ending }
    }

    fn ending(&self) -> MutexGuard<'_, BTreeSet<ResourceId>> {
        self.ending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The engine, if Azure can be asked.
    fn online(&self) -> Option<&Engine> {
        self.login_is_known.then_some(&self.engine)
    }

    fn engine(&self) -> Result<&Engine> {
        self.online().ok_or_else(|| {
            let detail =
                "Its settings depend on values that are known only after apply. Apply those first, with -target.";
            Error::refused("The provider cannot log in yet", detail)
        })
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        let diagnostic = Self::error(error.summary(), &error);
        match &error {
            Error::Attribute { path, .. } => diagnostic.at(path.as_str()),
            _ => diagnostic,
        }
    }
}

/// Passes a run's warnings on to Terraform.
fn relay(context: &Context<Client>, run: &Run<'_>) {
    for warning in run.take_warnings() {
        context.warn(Diagnostic::warning(warning.summary, warning.detail));
    }
}

/// Runs reads, which the user may interrupt.
async fn reading<T>(context: &Context<Client>, work: impl Future<Output = Result<T>>) -> Result<T, Diagnostic> {
    match context.cancel.run_until_cancelled(Box::pin(work)).await {
        Some(outcome) => Ok(outcome?),
        None => Err(Diagnostic::error("Interrupted", "Nothing was changed.")),
    }
}
