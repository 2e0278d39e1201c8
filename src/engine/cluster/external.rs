//! A cluster's secrets by reference, its registries and its audit log's container, in a plan, an apply and a destroy.

use std::collections::BTreeSet;

use azure::ResourceId;
use lifecycle::audit::Logging;
use lifecycle::external::retired;
use tfplugin::Draft;

use super::reconciler::Apply;
use crate::engine::desired::{References, external_grants};
use crate::engine::observe::{Inventory, Lookups, StoredCluster, principal};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{Grant, all, external, roles};
use crate::node::acr::{azure_host, mirror_login};
use crate::spec::{Cluster, IdentityId, NodeSettings};
use crate::stored::{External, Facts, Need, Principal};

/// What an apply goes by. It fails, before anything is written, if a new reference cannot be followed.
pub(super) async fn look_up(run: &Run<'_>, cluster: &Cluster, inventory: &Inventory) -> Result<Lookups> {
    let applied = inventory.facts().map(|facts| facts.external.clone()).unwrap_or_default();
    let found = Lookups::read(&run.engine.azure, &cluster.references(), &applied).await?;
    let refusal = found.refusals().next();
    refusal.map_or(Ok(found), Err)
}

impl Apply<'_> {
    /// What the model records.
    pub(super) fn external(&self) -> External {
        let Some(Facts { external: had, .. }) = self.inventory.facts() else { return self.lookups.external.clone() };
        let ended = self.inventory.summary.servers.ours().is_some_and(|servers| servers.converged.is_some());
        let retired = retired(&self.lookups.external.needs, &had.needs, &had.retired, ended);
        External { retired, ..self.lookups.external.clone() }
    }

    pub(super) fn logging(&self) -> Logging {
        Logging::of(self.cluster.audit_log.is_some(), self.external().may_audit())
    }

    /// It is called before the model is written, and again after. On a cluster that exists we assign the roles only
    /// then, so that none is left that the model does not record.
    pub(super) async fn grant_external(
        &self,
        servers: &Principal,
        agents: &Principal,
        is_recorded: bool,
    ) -> Result<()> {
        let (azure, theirs) = (&self.lease.scope.azure, !self.cluster.identity.create_role_assignments);
        if let Some(store) = self.cluster.references().audit.filter(|_| !is_recorded) {
            store.ensure(azure).await?;
        }
        if is_recorded == (theirs || self.inventory.facts().is_none()) {
            return Ok(());
        }
        roles::provide(azure, &external_grants(self.lookups.present(), servers, agents), theirs).await
    }

    /// Of the `stale` roles and those that were retired, the ones that nothing needs. A registry's password and a Secret
    /// may be the same secret.
    pub(super) fn with_retired(&self, mut stale: Vec<Grant>) -> Vec<Grant> {
        let Facts { external, servers, agents, keys, .. } = &self.facts();
        if self.cluster.identity.create_role_assignments {
            let own = self.cluster.grants(&keys.credentials(), servers, agents);
            stale
                .extend(external_grants(&external.retired, servers, agents).into_iter().filter(|it| !own.contains(it)));
        }
        let wanted = external_grants(&external.needs, servers, agents);
        stale.retain(|grant| !wanted.contains(grant));
        stale
    }
}

/// The checks at plan, of as much as is known. Returns the refusals, and warns of the rest.
pub async fn check_external(run: &Run<'_>, planned: &Draft<Cluster>, prior: Option<&Cluster>) -> Result<Vec<Error>> {
    let azure = &run.engine.azure;
    let is_used = |it: &References| !it.secrets.is_empty() || !it.registries.is_empty() || it.audit.is_some();
    let Some(wanted) = References::planned(planned).filter(is_used) else { return Ok(Vec::new()) };
    let stored = match prior {
        Some(prior) => StoredCluster::read(azure, &prior.ids()).await?.map(|stored| stored.facts),
        None => None,
    };
    let applied = stored.as_ref().map(|facts| facts.external.clone()).unwrap_or_default();
    let found = Lookups::read(azure, &wanted, &applied).await?;
    for trouble in found.troubles.iter().filter(|trouble| trouble.is_applied) {
        run.warn(format!("The {}", trouble.fact), format!("{} The cluster keeps what it has.", trouble.remedy));
    }
    if let Some(store) = &wanted.audit
        && let Some(days) = store.present_retention(azure).await?.filter(|days| *days > store.retention_days.into())
    {
        let detail = format!("They were kept for {days} days. Azure deletes the older ones within a day or two.");
        let (name, days) = (&store.cluster, store.retention_days);
        run.warn(format!("Cluster {name} will delete its audit logs after {days} days"), detail);
    }
    if let Some((settings, suffix)) = NodeSettings::planned(planned).zip(azure.cloud().await?.registry_suffix.as_ref())
    {
        let hosts = found.hosts.as_deref().filter(|_| !planned.is_unknown("container_registry_ids"));
        warn_of_mirrors(run, &settings, suffix, hosts);
    }

    let given = async |path: &str| match planned.get::<IdentityId>(path) {
        Some(id) => principal(azure, &id).await,
        None => Ok(None),
    };
    let (servers, agents) = (given("identity.server_identity_id").await?, given("identity.agent_identity_id").await?);
    if let (Some(false), Some(servers), Some(agents)) =
        (planned.get("identity.create_role_assignments"), &servers, &agents)
    {
        let grants = external_grants(found.present(), servers, agents);
        let lacking =
            String::from_iter(roles::missing(azure, &grants, true).await?.iter().map(|it| format!("\n  {it}")));
        if !lacking.is_empty() {
            let detail = "create_role_assignments is false. Unless these are assigned by then, the apply stops before it \
                          changes a node or a Secret:";
            run.warn("The nodes' identities lack roles", format!("{detail}\n{lacking}"));
        }
    }
    warn_of_access_policies(run, &found, &applied, servers.or(stored.map(|facts| facts.servers))).await?;
    Ok(found.refusals().chain(prior.into_iter().flat_map(|prior| type_changes(prior, &wanted))).collect())
}

/// Kubernetes would reject these, and deleting a Secret to make it anew is for the user to ask.
fn type_changes(prior: &Cluster, wanted: &References) -> Vec<Error> {
    let had = prior.references().secrets;
    let changes = wanted.secrets.iter().filter_map(|new| {
        let old = had.iter().find(|old| old.name() == new.name() && old.kind() != new.kind())?;
        let detail = format!(
            "Kubernetes keeps it as {}. Give {} another name, or remove it in one apply and add it in the next.",
            old.kind(),
            new.entry
        );
        Some(Error::attribute("secrets", format!("The type of {} cannot be changed", new.name()), detail))
    });
    changes.collect()
}

/// `listed` are the hosts of `container_registry_ids`, if all are known.
fn warn_of_mirrors(run: &Run<'_>, settings: &NodeSettings, suffix: &str, listed: Option<&[String]>) {
    let system = settings.airgap.iter().flat_map(|airgap| &airgap.system_default_registry);
    let system =
        system.filter_map(|prefix| prefix.split('/').next()).filter(|host| host.ends_with(&format!(".{suffix}")));
    let has_entry = |host: &&str| settings.registries.keys().any(|it| it.as_str() == *host || it.as_str() == "*");
    let mut used = BTreeSet::from_iter(system.filter(|host| !has_entry(host)));
    for (name, registry) in settings.registries.iter().filter(|(_, it)| it.password_secret_id.is_none()) {
        let mut hosts = registry.endpoints.iter().filter_map(|endpoint| azure_host(endpoint, suffix));
        match (mirror_login(registry, suffix), hosts.next()) {
            (Some(host), _) => drop(used.insert(host)),
            (None, Some(host)) if settings.acr => run.warn(
                format!("Nodes will not log in to {host} as a mirror of {name}"),
                "containerd would offer that login to the entry's other endpoints too. Make it the only one.",
            ),
            (None, _) => {}
        }
    }
    for host in
        used.into_iter().filter(|host| settings.acr && listed.is_some_and(|all| all.iter().all(|it| it != host)))
    {
        let detail = "Nodes are to pull from it, and have no role there unless you have assigned one. Add its id.";
        run.warn(format!("container_registry_ids does not have {host}"), detail);
    }
}

/// A role does nothing in a vault that has access policies. Each vault is looked at when it is first used.
async fn warn_of_access_policies(
    run: &Run<'_>,
    found: &Lookups,
    applied: &External,
    servers: Option<Principal>,
) -> Result<()> {
    let vault = |need: &Need| matches!(need, Need::Secret(_)).then(|| need.scope().parent()).flatten();
    let known = BTreeSet::from_iter(applied.needs.iter().filter_map(vault));
    let new: BTreeSet<ResourceId> = found.present().filter_map(vault).filter(|it| !known.contains(it)).collect();
    let readers = all(new.iter().map(|vault| external::policy_readers(&run.engine.azure, vault))).await?;
    for (vault, readers) in new.iter().zip(readers) {
        if readers.is_some_and(|readers| !servers.as_ref().is_some_and(|it| readers.contains(&it.object_id))) {
            let detail = "So no role lets the servers read its secrets. Give their identity, or a group that has it, an \
                          access policy with Get for secrets, or switch the vault to Azure RBAC.";
            run.warn(format!("The vault {} uses access policies", vault.name()), detail);
        }
    }
    Ok(())
}
