//! Compares the API's DNS record and the issuer's account with those that are desired. A cluster that has neither costs
//! no request. The documents themselves are blobs, which the management API does not show.

use lifecycle::Pending;

use crate::error::Result;
use crate::infra::{IssuerAccount, Scope};
use crate::spec::Cluster;
use crate::stored::Facts;

/// What an apply would have to do, and whether the servers' issuer is gone, which outdates them.
pub async fn access_drift(scope: &Scope, cluster: &Cluster, facts: &Facts) -> Result<(Vec<Pending>, bool)> {
    let record = async {
        let Some(record) = cluster.api_record() else { return Ok(None) };
        record.pending(&scope.azure, &facts.private_address).await
    };
    let issuer = async {
        let Some(account) = cluster.issuer_account() else { return Ok((Vec::new(), false)) };
        let (found, write) = scope.inspect(&account).await?;
        let Some(found) = found else { return Ok((Vec::from_iter(write), true)) };
        let has_moved = IssuerAccount::issuer_url(&found).as_deref() != facts.issuers.wanted();
        Ok((write.into_iter().chain(account.pending(&scope.azure).await?).collect(), has_moved))
    };
    let (record, (mut pending, outdates)) = futures::try_join!(record, issuer)?;
    pending.extend(record);
    Ok((pending, outdates))
}
