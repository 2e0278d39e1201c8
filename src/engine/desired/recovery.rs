//! What a cluster needs of statestores other than its own: a restore's source, and its replica.

use azure::ResourceId;
use lifecycle::recovery::source::Footprint;
use lifecycle::statestore::preview::Reason;

use super::infrastructure::ROLES;
use crate::infra::{Grant, Grantee, StoreIds, group_of, lenders, roles};
use crate::spec::Cluster;
use crate::stored::{Facts, REPLICA_REPORT_NAME};

impl Cluster {
    pub(in crate::engine) fn replica(&self) -> Option<StoreIds> {
        self.etcd.replica_statestore_id.as_ref().map(|id| StoreIds::of(id))
    }

    /// Where the snapshot is that the configuration names.
    pub(in crate::engine) fn source(&self) -> StoreIds {
        let named = self.etcd_snapshot_restore.as_ref().and_then(|restore| restore.statestore_id.as_ref());
        StoreIds::of(named.unwrap_or(&self.statestore_id))
    }

    /// Tokens of every generation go to the replica, and no role can be scoped to one before it is there.
    pub(in crate::engine) fn replica_grants(&self, replica: &StoreIds, servers: &Grantee) -> Vec<Grant> {
        let grants = [
            servers.gets(roles::SECRETS_OFFICER, &replica.vault),
            servers.gets(roles::BLOB_CONTRIBUTOR, &replica.container()),
            servers.gets(roles::SECRETS_OFFICER, &self.store().secret(REPLICA_REPORT_NAME)),
        ];
        grants.into_iter().map(|grant| Grant { reason: Some(Reason::Replica), ..grant }).collect()
    }

    pub(in crate::engine) fn footprint(&self, facts: &Facts) -> Footprint {
        Footprint {
            group: Some(lenders::key(&self.ids().group)),
            statestore_group: Some(lenders::key(&group_of(&self.statestore_id))),
            identities: ROLES.iter().map(|role| lenders::key(&self.identity_id(*role))).collect(),
            issuer: facts.issuers.wanted().map(str::to_lowercase),
        }
    }
}

/// What lets `servers` read a snapshot in `source`, and nothing else of its vault than the `tokens` that may open it.
/// They need no more on their `own` container.
pub fn source_grants(source: &StoreIds, own: Option<&ResourceId>, tokens: &[String], servers: &Grantee) -> Vec<Grant> {
    let secrets = tokens.iter().map(|token| servers.gets(roles::SECRETS_USER, &source.secret(token)));
    let blobs = (own != Some(&source.vault)).then(|| servers.gets(roles::BLOB_READER, &source.container()));
    secrets.chain(blobs).map(|grant| Grant { reason: Some(Reason::Restore), ..grant }).collect()
}
