//! Compares the API's DNS record and the issuer's account with those that are desired. A cluster that has neither costs
//! no request. The documents themselves are blobs, which the management API does not show.

use lifecycle::Pending;

use crate::engine::desired::Found;
use crate::error::Result;
use crate::infra::{IssuerAccount, Scope};
use crate::spec::Cluster;
use crate::stored::Facts;

#[derive(Default)]
pub struct AccessDrift {
    pub found: Found,
    pub pending: Vec<Pending>,
    /// The servers' issuer is gone, which outdates them.
    pub outdates: bool,
}

pub async fn access_drift(scope: &Scope, cluster: &Cluster, facts: &Facts) -> Result<AccessDrift> {
    let record = async {
        let Some(record) = cluster.api_record() else { return Ok(None) };
        record.pending(&scope.azure, &facts.private_address).await
    };
    let issuer = async {
        let Some(account) = cluster.issuer_account() else { return Ok(AccessDrift::default()) };
        let (found, write) = scope.inspect(&account).await?;
        let Some(found) = found else {
            return Ok(AccessDrift { pending: Vec::from_iter(write), outdates: true, ..AccessDrift::default() });
        };
        let outdates = IssuerAccount::issuer_url(&found).as_deref() != facts.issuers.wanted();
        let pending = write.into_iter().chain(account.pending(&scope.azure).await?).collect();
        Ok(AccessDrift { found: [(account.id, found)].into(), pending, outdates })
    };
    let (record, mut drift) = futures::try_join!(record, issuer)?;
    drift.pending.extend(record);
    Ok(drift)
}
