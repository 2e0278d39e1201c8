//! The rules of `rke2_statestore`.

use tfplugin::{Diagnostics, Draft};

use super::Rules;
use crate::spec::Statestore;

impl Statestore {
    /// Checks the rules that span attributes.
    pub fn validate(draft: &Draft<Self>, found: &mut Diagnostics) {
        let mut rules = Rules { draft, found };
        if rules.is("public_network_access_enabled", false) && rules.draft.is_null("private_endpoint") {
            rules.warn(
                "public_network_access_enabled",
                "Without public access or private_endpoint, nodes cannot read their tokens or store snapshots until \
                 you add private endpoints of your own to the vault and the storage account.",
            );
        }
    }
}
