//! The steps of an apply by which others find and trust the cluster: the API's DNS record, and the issuer of pods' tokens.

use super::step::Step;
use crate::announced::Remainder;
use crate::observed::Vm;
use crate::version::Rke2Version;

#[derive(Clone, Copy, Debug, Default)]
pub struct Goal {
    pub keeps_record: bool,
    pub has_issuer: bool,
    /// The issuer's documents are in a storage account of ours.
    pub hosts_issuer: bool,
}

/// What this run has done of that.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    is_hosted: bool,
    is_published: bool,
    /// The model has an issuer that it accepts, and does not sign with yet.
    pub is_staged: bool,
    /// The keys could not be published, and the run went on.
    pub has_failed: bool,
}

impl RunState {
    pub(super) fn finish(&mut self, step: &Step) {
        self.is_hosted |= *step == Step::HostIssuer;
        self.is_published |= matches!(step, Step::PublishKeys { .. });
    }

    /// Before all that refers to the issuer's account: the servers' role on it, and their model.
    pub(super) fn before_provisioning(&self, goal: Goal) -> Option<Step> {
        (goal.hosts_issuer && !self.is_hosted).then_some(Step::HostIssuer)
    }

    /// What is due once no step is left for `vms`. The keys are published before they sign for the issuer. A run that
    /// `must_go_on` does so without. `running` is as in [`Step::WriteModel`], for servers that are all current.
    pub(super) fn after_nodes(
        &self,
        goal: Goal,
        vms: &[Vm],
        must_go_on: bool,
        running: Option<Rke2Version>,
    ) -> Option<Step> {
        if goal.has_issuer && !self.is_published {
            return Some(Step::PublishKeys { required: !must_go_on });
        }
        let is_accepted = vms.iter().all(|vm| vm.current);
        (self.is_staged && is_accepted && !self.has_failed).then_some(Step::SwitchIssuer { running })
    }

    pub(super) fn remainder(&self) -> Option<Remainder> {
        self.has_failed.then_some(Remainder::Unpublished)
    }
}
