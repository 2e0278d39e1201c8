//! Compares the resources around the servers with those that are desired, by the same merge that an apply would send.

use azure::{Azure, ResourceId};
use lifecycle::Pending;
use lifecycle::cluster::preview::Drift;

use super::access::access_drift;
use super::external::Lookups;
use crate::engine::desired::{Found, Infrastructure, ROLES, external_grants};
use crate::error::Result;
use crate::infra::{Resource, Scope, all, roles};
use crate::spec::{Cluster, Role};
use crate::stored::{Facts, Principal};

/// Returns those that exist, and what an apply would have to do.
pub async fn infrastructure_drift(scope: &Scope, cluster: &Cluster, facts: &Facts) -> Result<(Found, Drift)> {
    let infrastructure =
        Infrastructure::new(&cluster.ids(), Some(cluster), &facts.subnet_prefixes, facts.inside.as_deref());
    let (specs, mut grants) =
        (infrastructure.all(), cluster.grants(&facts.keys.credentials(), &facts.servers, &facts.agents));
    grants.extend(facts.takes_snapshots.then(|| cluster.snapshot_grant(&facts.servers.grantee())));
    let wanted = cluster.references();
    let lookups = Lookups::read(&scope.azure, &wanted, &facts.external).await?;
    grants.extend(external_grants(lookups.present(), &facts.servers, &facts.agents));
    let (inspected, lacking, access) = futures::try_join!(
        all(Vec::from_iter(specs.iter().map(|spec| scope.inspect(*spec)))),
        roles::missing(&scope.azure, &grants, !cluster.identity.create_role_assignments),
        access_drift(scope, cluster, facts),
    )?;
    let (mut found, mut pending) = (access.found, access.pending);
    for (spec, (resource, write)) in specs.iter().zip(inspected) {
        found.extend(resource.map(|resource| (spec.id().clone(), resource)));
        pending.extend(write);
    }
    for id in ROLES.map(|role| cluster.identity_id(role)).iter().rev() {
        let principal = found.get(id).map(|identity| Principal::new(id, identity));
        if principal.is_some_and(|principal| principal != facts.servers && principal != facts.agents) {
            pending.push(Pending::NewIdentity(id.name().to_owned()));
        }
    }
    pending.extend(lacking.iter().map(|grant| Pending::Grant(grant.to_string())));
    pending.extend(lookups.pending(&wanted, &facts.external));
    if let Some(audit) = &wanted.audit {
        pending.extend(audit.pending(&scope.azure).await?);
    }
    let servers = found.get(&facts.servers.id).map(|identity| Principal::new(&facts.servers.id, identity));
    let has_lost_identity = cluster.given_identity(Role::Server).is_none() && servers.as_ref() != Some(&facts.servers);
    let outdates = has_lost_identity || access.outdates || cluster.public_addresses(&found).0 != facts.public_address;
    Ok((found, Drift { infrastructure: pending, outdates, ..Drift::default() }))
}

/// The identity of this id as it is now, whoever made it.
pub async fn principal(azure: &Azure, id: &ResourceId) -> Result<Option<Principal>> {
    Ok(Resource::read(azure, id).await?.map(|found| Principal::new(id, &found)))
}
