//! Builds a cluster, or brings it up to date.

use lifecycle::Refusal;
use serde_json::Value;

use super::blueprint::Blueprint;
use super::standing::Standing;
use super::{delete, lasting_changes, refresh, rejoin};
use crate::engine::commander::Commander;
use crate::engine::drive::{drive, persist};
use crate::engine::fleet::Fleet;
use crate::engine::ledger::Ledger;
use crate::engine::servers::{Goal, Servers};
use crate::engine::{Managed, Run, node_set, parsed, statestore};
use crate::error::{Error, Result};
use crate::infra::balancers::ApiBalancer;
use crate::infra::json::text;
use crate::infra::part::{self, Site, Tagged};
use crate::infra::record::{Phase, Record};
use crate::infra::scale_set::{self, Convergence, ScaleSet};
use crate::infra::secrets::{Holder, Keeper};
use crate::infra::storage::Account;
use crate::infra::stored::{Facts, Stored};
use crate::infra::vault::Vault;
use crate::infra::{image, leftovers, network, roles, tags};
use crate::spec::{Cluster, ClusterId, GroupName, Location, Role};

pub async fn apply(run: &Run<'_>, cluster: &mut Cluster, prior: Option<&Cluster>) -> Result<()> {
    let (engine, azure) = (run.engine, &run.engine.azure);
    let (ids, store) = (cluster.ids(), cluster.store());
    let keeper = Keeper { azure, store: &store };
    let (around, standing) = futures::try_join!(Surroundings::read(&keeper, cluster), Standing::read(azure, &ids))?;
    cluster.resource_group_name = parsed::<GroupName>(ids.group.name())?.into();
    cluster.location = parsed::<Location>(&around.location)?.into();
    let site = cluster.site(engine, prior);
    let subscription = ids.group.subscription();
    let image_version =
        image::resolve(azure, subscription, &site.location, &cluster.control_plane, standing.stored.as_ref()).await?;
    let starts_over = admit(&site, cluster, prior, &standing)?;

    let owner = cluster.owner_id.known().unwrap_or(&run.id).clone();
    (cluster.id, cluster.owner_id) = (parsed::<ClusterId>(ids.api_balancer())?.into(), owner.clone().into());
    if starts_over {
        delete::tear_down(run, &ids, &store, &site, None).await?;
    }
    // First of all, so that destroying the statestore finds what a create that was killed has left.
    let holder = around.holder.clone().unwrap_or(Holder { cluster: ids.api_balancer(), unused: None });
    if around.holder.is_none() {
        keeper.hold(&holder).await?;
    }
    // Nodes know the load balancer by its address, so one that was deleted must get the same again.
    let known_address = standing.facts().filter(|_| standing.balancer.is_null()).map(|facts| &facts.private_address);
    let address = cluster.api_private_ip_address.map(|address| address.to_string()).or(known_address.cloned());
    let ledger = Ledger { site: &site, balancer: ApiBalancer::new(&ids, (*cluster.subnet_id).clone(), address), run };
    ledger.claim(&owner).await?;

    // Whatever was read before the claim, another apply may have changed since.
    let standing = Standing::read(azure, &ids).await?;
    let (restore, is_new) = (standing.restore(cluster, prior), standing.servers.is_null());
    let may_found = !site.tags.vouched && !standing.is_finished();
    let allow_founding = async {
        if !(is_new && may_found && restore.is_none() && standing.record.phase == Phase::Missing) {
            return Ok(());
        }
        ledger.write(&standing.record, &Record { phase: Phase::Forming { founder: None }, restored: None }).await
    };
    let incarnation = standing.incarnation(cluster, prior);
    let (allowed, ground) =
        futures::join!(allow_founding, build_ground(&site, &keeper, cluster, &standing, around, incarnation, holder));
    let (facts, outbound) = allowed.and(ground)?;

    let cloud = azure.cloud().await?;
    let blueprint = Blueprint::new(cluster, &facts, cloud, &image_version);
    let model = blueprint.scale_set(if restore.is_some() { 1 } else { cluster.desired().count })?;
    let in_state = prior.filter(|prior| prior.is_finished()).map(|prior| prior.rke2_version);
    let running = node_set::running_version(&standing.servers).or(in_state);
    write_model(&ledger, &model, running.map(|version| version.to_string())).await?;

    let minor = cluster.rke2_version.minor();
    let goal = Goal {
        desired: cluster.desired(),
        version: *cluster.rke2_version,
        incarnation: facts.keys.incarnation.clone(),
        may_found,
        restore,
        interim_addons: blueprint.addons(running.map_or(minor, |running| running.minor().min(minor))),
        addons: blueprint.addons(minor),
        workloads: blueprint.workloads(),
    };
    let fleet = Fleet::new(azure, ids.servers(), &model.stored.revision, &cluster.control_plane, Role::Server, is_new);
    let mut servers = Servers::new(fleet, Commander::new(engine), &ledger, goal);
    drive(run, &mut servers).await?;
    if servers.deferred() > 0 {
        let detail =
            format!("{} of them are of a kind that does not exist yet. RKE2 keeps trying.", servers.deferred());
        run.warn("Some manifests are not applied yet", detail);
    }
    if prior.is_some() {
        tidy(&site, cluster, prior, &facts, outbound.len()).await?;
    }
    let nodes = node_set::nodes(azure, &model.id, &servers.fleet.instances).await?;

    let converged =
        Convergence { mark: blueprint.mark(), version: cluster.rke2_version.to_string(), auto_repair: false };
    rejoin::agents(&ledger, &ids, &servers.record).await?;
    ledger.read().await?;
    persist(|| scale_set::record(azure, &model.id, &run.id, &converged)).await?;
    rejoin::finish(&ledger, &servers.record).await?;

    cluster.certificates_expire_at = refresh::certificate_expiry(&servers.fleet.instances).into();
    (cluster.nodes, cluster.outbound_ip_addresses) = (nodes.into(), outbound.into());
    cluster.control_plane.image_version = image_version.clone().into();
    cluster.fill(&facts, cloud, &site.location)
}

/// What the cluster is built on and into.
struct Surroundings {
    location: String,
    subnet_prefixes: Vec<String>,
    vault_url: String,
    container_url: String,
    /// `None` unless it is this cluster.
    holder: Option<Holder>,
}

impl Surroundings {
    async fn read(keeper: &Keeper<'_>, cluster: &Cluster) -> Result<Self> {
        let (Keeper { azure, store }, account) = (keeper, keeper.store.account());
        let (subnet_prefixes, location, vault, account, holder) = futures::try_join!(
            network::prefixes(azure, &cluster.subnet_id),
            network::location(azure, &cluster.subnet_id),
            part::fetch(azure, &store.vault),
            part::fetch(azure, &account),
            keeper.holder(),
        )?;
        let is_ours =
            |vault: &Value| tags::get(vault, tags::PART_OF).is_none_or(|tag| tag.starts_with(statestore::PART_OF));
        let Some((vault, account)) = vault.filter(is_ours).zip(account) else {
            let detail = format!(
                "Azure lacks the vault {} or its storage account. Give the id of an rke2_statestore.",
                store.vault
            );
            return Err(Error::attribute("statestore_id", "The statestore does not exist", detail));
        };
        let id = cluster.ids().api_balancer();
        if let Some(other) = holder.as_ref().map(|holder| &holder.cluster).filter(|other| **other != id)
            && Standing::read(azure, &crate::infra::names::ClusterIds::of(other)).await?.exists()
        {
            let detail = format!("It serves one cluster at a time, and {other} exists. Destroy that, or make another.");
            return Err(Error::attribute("statestore_id", "The statestore is in use", detail));
        }
        let known = cluster.location.known().map(ToString::to_string);
        Ok(Self {
            location: known.or(location).unwrap_or_else(|| text(&vault, "location").to_owned()),
            subnet_prefixes,
            vault_url: Vault::url(&vault),
            container_url: Account::container_url(store, &account),
            holder: holder.filter(|holder| holder.cluster == id),
        })
    }
}

/// Refuses, before anything is written, what this apply must not touch. Returns whether it has found an unfinished
/// cluster that cannot be turned into the one that is wanted.
fn admit(site: &Site, cluster: &Cluster, prior: Option<&Cluster>, standing: &Standing) -> Result<bool> {
    let ids = cluster.ids();
    Stored::settings_of(&cluster.public())?;
    let parts = [
        (ids.api_balancer(), &standing.balancer, ApiBalancer::address(&standing.balancer).is_some()),
        (ids.servers(), &standing.servers, standing.stored.is_some()),
    ];
    for (id, found, looks_ours) in parts {
        if !found.is_null() && !site.tags.own(found, looks_ours)? {
            return Err(Error::NotOurs(id));
        }
    }
    if prior.is_some() && tags::taken_over(&standing.balancer, cluster.owner_id.known()) {
        return Err(Error::Superseded(ids.name));
    }
    if prior.is_none() && tags::get(&standing.servers, tags::FINISHED).is_some() {
        return Err(Error::Exists { resource: Cluster::NAME, id: ids.api_balancer() });
    }
    if standing.servers.is_null() && (site.tags.vouched || standing.is_finished()) {
        return match standing.restore(cluster, prior) {
            Some(_) => Ok(false),
            None => Err(Error::refused(format!("The servers of {} are gone", ids.name), Refusal::NoServers)),
        };
    }
    let (Some(stored), Some(facts), None) = (&standing.stored, standing.facts(), prior) else { return Ok(false) };
    let built: Cluster = stored.model()?;
    Ok(built.subnet_id != cluster.subnet_id
        || built.statestore_id != cluster.statestore_id
        || !lasting_changes(&built, &facts.must_match, cluster).is_empty())
}

/// Builds, side by side, all that the servers' model refers to. Returns the facts and the outbound addresses.
async fn build_ground(
    site: &Site,
    keeper: &Keeper<'_>,
    cluster: &Cluster,
    standing: &Standing,
    around: Surroundings,
    incarnation: Option<String>,
    holder: Holder,
) -> Result<(Facts, Vec<String>)> {
    let keys = async {
        match (incarnation.as_ref().or(holder.unused.as_ref()), standing.facts()) {
            (Some(wanted), Some(facts)) if facts.keys.incarnation == *wanted => Ok(facts.keys.clone()),
            (Some(wanted), _) => keeper.keys(wanted).await,
            (None, _) => keeper.generate().await,
        }
    };
    let access = async {
        let identity = |role| cluster.build_identity(site, role);
        let (keys, servers, agents) = futures::join!(keys, identity(Role::Server), identity(Role::Agent));
        let (keys, servers, agents) = (keys?, servers?, agents?);
        let grants = cluster.grants(&keys.incarnation, &servers, &agents);
        let granted = roles::provide(&site.azure, &grants, !cluster.identity.create_role_assignments).await;
        let unused = (granted.is_err() && incarnation.is_none()).then(|| keys.incarnation.clone());
        if unused != holder.unused {
            keeper.hold(&Holder { unused, ..holder.clone() }).await?;
        }
        granted.map(|()| (keys, servers, agents))
    };
    let groups = cluster.security_groups(&around.subnet_prefixes);
    let groups = part::all(groups.iter().map(|group| site.ensure(group)));
    let (access, public, groups) = futures::join!(access, cluster.build_public_side(site), groups);
    let ((keys, servers, agents), (public_address, outbound), _) = (access?, public?, groups?);
    let facts = Facts {
        keys,
        private_address: ApiBalancer::address(&standing.balancer).unwrap_or_default().to_owned(),
        public_address,
        vault_url: around.vault_url,
        container_url: around.container_url,
        subnet_prefixes: around.subnet_prefixes,
        servers,
        agents,
        must_match: cluster.must_match(),
    };
    Ok((facts, outbound))
}

/// Writes the servers' model, unless another apply has claimed the cluster. The record and the model are two
/// resources, so the write holds only if nobody has written the model since the record was read.
async fn write_model(ledger: &Ledger<'_>, model: &ScaleSet<'_>, running: Option<String>) -> Result<()> {
    loop {
        let found = part::fetch(&ledger.site.azure, &model.id).await?.unwrap_or_default();
        ledger.read().await?;
        let writers = [tags::get(&found, tags::RUN), Some(ledger.run.id.as_str())];
        let sign = |scale_set: &mut Value| {
            if !writers.contains(&tags::get(scale_set, tags::RUN)) {
                return Err(Error::Superseded(model.id.name().to_owned()));
            }
            tags::set(scale_set, tags::RUN, Some(&ledger.run.id));
            tags::set(scale_set, tags::FINISHED, running.as_deref());
            Ok(())
        };
        match node_set::write_model(ledger.site, model, !found.is_null(), &sign).await {
            Err(Error::Superseded(_)) => {}
            written => return written,
        }
    }
}

/// Removes the outbound addresses and the roles that are no longer needed.
async fn tidy(site: &Site, cluster: &Cluster, prior: Option<&Cluster>, facts: &Facts, outbound: usize) -> Result<()> {
    let (azure, ids) = (&site.azure, cluster.ids());
    let is_surplus = |id: &azure::ResourceId| {
        let index = id.name().rsplit('-').next().and_then(|index| index.parse().ok());
        index.is_some_and(|index| index >= outbound && *id == ids.outbound_address(index))
    };
    for id in leftovers::addresses(azure, &ids).await?.into_iter().filter(is_surplus) {
        site.remove(&Tagged(id)).await?;
    }
    if !cluster.identity.create_role_assignments {
        return Ok(());
    }
    let wanted = cluster.grants(&facts.keys.incarnation, &facts.servers, &facts.agents);
    let earlier = prior
        .and_then(|prior| Some(prior.grants(&prior.cluster_data.known()?.incarnation, &facts.servers, &facts.agents)));
    // Pools may still run nodes that need an earlier registry's password, so only another incarnation's roles go.
    let vault = cluster.store().vault;
    let is_stale = |grant: &roles::Grant| !wanted.contains(grant) && grant.scope.parent().as_ref() == Some(&vault);
    let stale: Vec<_> = earlier.into_iter().flatten().filter(is_stale).collect();
    roles::withdraw(azure, &stale).await
}
