//! Builds and removes what others find the cluster by: the issuer's account, and the API's DNS record.

use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, DnsRecord, IssuerAccount, Scope, resource, roles};

/// Where an issuer that we host is read, and where it is written.
#[derive(Clone)]
pub struct Hosted {
    pub issuer_url: String,
    pub container_url: String,
}

impl Hosted {
    pub fn of(account: &IssuerAccount, found: &resource::Resource) -> Result<Self> {
        let issuer_url = IssuerAccount::issuer_url(found).ok_or_else(|| {
            let detail = format!("Azure gives {} no static website. Host it yourself, and set issuer_url.", account.id);
            Error::attribute("workload_identity", "The issuer cannot be hosted", detail)
        })?;
        Ok(Self { issuer_url, container_url: account.container_url(found) })
    }
}

pub async fn host_issuer(scope: &Scope, account: &IssuerAccount) -> Result<Hosted> {
    let hosted = Hosted::of(account, &scope.ensure(account).await?)?;
    account.serve(&scope.azure).await?;
    Ok(hosted)
}

/// Deletes the issuer's account if the cluster has one, and first our roles on it, which would outlive it. An apply that
/// was cut off may have left one that nothing records, so it is always looked for. Only if it `is_expected` must the
/// caller be allowed to look.
pub async fn remove_issuer(scope: &Scope, ids: &ClusterIds, is_expected: bool) -> Result<()> {
    let (azure, account) = (&scope.azure, IssuerAccount::of(ids));
    let found = match scope.find(&account).await {
        Err(Error::Azure(error)) if error.is_forbidden() && !is_expected => return Ok(()),
        found => found?,
    };
    if found.ours().is_none() {
        return Ok(());
    }
    match roles::revoke_all(azure, &account.id).await {
        // Then somebody else has assigned them.
        Err(Error::Azure(error)) if error.is_forbidden() => {}
        revoked => revoked?,
    }
    resource::delete(azure, &account.id).await
}

/// The zone is somebody else's, who may have closed it to the caller since. That must not keep a cluster alive.
pub async fn remove_record(run: &Run<'_>, record: Option<DnsRecord>) -> Result<()> {
    let Some(record) = record else { return Ok(()) };
    match record.remove(&run.engine.azure).await {
        Err(error @ Error::Azure(_)) if matches!(&error, Error::Azure(it) if it.is_forbidden()) => {
            run.warn("The API's DNS record may be left", format!("Have {} deleted. {error}", record.id()));
            Ok(())
        }
        removed => removed,
    }
}
