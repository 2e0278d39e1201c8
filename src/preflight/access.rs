//! The checks of `api_dns` and `workload_identity`. One that the caller may not make is skipped with a note.

use crate::engine::Run;
use crate::error::{Error, Result};
use crate::infra::{Resource, roles};
use crate::spec::Cluster;
use crate::stored::Principal;

/// Fails if the API's record cannot be made, and warns of a role that somebody else has yet to assign.
pub async fn check(run: &Run<'_>, cluster: &Cluster) -> Result<()> {
    match futures::try_join!(record(run, cluster), issuer_role(run, cluster)) {
        Err(error @ Error::Azure(_)) => {
            let detail =
                format!("The apply may still work. This plan could not check api_dns or workload_identity. {error}");
            run.warn("Some checks were skipped", detail);
            Ok(())
        }
        checked => checked.map(drop),
    }
}

async fn record(run: &Run<'_>, cluster: &Cluster) -> Result<()> {
    let Some(record) = cluster.api_record() else { return Ok(()) };
    record.check(&run.engine.azure).await
}

/// Only a warning, since a role on the container itself can be assigned only once an apply has made that.
async fn issuer_role(run: &Run<'_>, cluster: &Cluster) -> Result<()> {
    let (azure, identity) = (&run.engine.azure, &cluster.identity);
    let theirs = identity.server_identity_id.as_ref().filter(|_| !identity.create_role_assignments);
    let Some(id) = theirs.filter(|_| cluster.hosts_issuer()) else { return Ok(()) };
    let servers = Resource::read(azure, id).await?.map(|found| Principal::new(id, &found).grantee());
    let grants = Vec::from_iter(servers.and_then(|servers| cluster.issuer_grant(&servers)));
    for grant in roles::missing(azure, &grants, true).await? {
        let detail = format!(
            "create_role_assignments is false. Without this role, the apply makes the issuer's storage account and \
             stops, before it touches a node. If the cluster is new, untaint it then, or the next apply deletes that \
             account again:\n\n  {grant}"
        );
        run.warn(format!("The servers of {} lack the role {}", cluster.name, grant.role.name), detail);
    }
    Ok(())
}
