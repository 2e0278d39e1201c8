//! The checks of `api_dns` and `workload_identity`, on what is known of them. One whose reads fail is skipped with a note.

use tfplugin::Draft;

use crate::engine::Run;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, DnsRecord, IssuerAccount, Resource, roles};
use crate::spec::{Cluster, ClusterId, IdentityId, WorkloadIdentity};
use crate::stored::Principal;

/// Fails if the API's record cannot be made, and warns of a role that somebody else has yet to assign.
pub async fn check(run: &Run<'_>, config: &Draft<Cluster>, id: &ClusterId) -> Result<()> {
    let record = async {
        let Some(record) = config.get("api_dns").and_then(|dns| DnsRecord::of(&dns, id)) else { return Ok(()) };
        record.check(&run.engine.azure).await
    };
    match futures::try_join!(record, issuer_role(run, config, ClusterIds::of(id))) {
        Err(error @ Error::Azure(_)) => {
            let detail =
                format!("The apply may still work. This plan could not check api_dns or workload_identity. {error}");
            run.warn("Some checks were skipped", detail);
            Ok(())
        }
        checked => checked.map(drop),
    }
}

/// Only a warning, since a role on the container itself can be assigned only once an apply has made that.
async fn issuer_role(run: &Run<'_>, config: &Draft<Cluster>, ids: ClusterIds) -> Result<()> {
    let is_hosted = config.get("workload_identity") == Some(WorkloadIdentity { issuer_url: None });
    let is_theirs = is_hosted && config.get("identity.create_role_assignments") == Some(false);
    let Some(id) = config.get::<IdentityId>("identity.server_identity_id").filter(|_| is_theirs) else { return Ok(()) };
    let servers = Resource::read(&run.engine.azure, &id).await?.map(|found| Principal::new(&id, &found).grantee());
    let grants = Vec::from_iter(servers.map(|servers| IssuerAccount::of(&ids).writer(&servers)));
    for grant in roles::missing(&run.engine.azure, &grants, true).await? {
        let detail = format!(
            "create_role_assignments is false. Without this role, the apply makes the issuer's storage account and \
             stops, before it touches a node. If the cluster is new, untaint it then, or the next apply deletes that \
             account again:\n\n  {grant}"
        );
        run.warn(format!("The servers of {} lack the role {}", ids.name, grant.role.name), detail);
    }
    Ok(())
}
