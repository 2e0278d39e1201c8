//! What a change of a cluster would do, for the plan. It reads Azure's management API alone, and writes nothing.

use lifecycle::cluster::{UsedGeneration, apply, preview};
use lifecycle::forecast;

use super::rotation::RotationPreview;
use crate::engine::context::Engine;
use crate::engine::desired::ServerModel;
use crate::engine::explain;
use crate::engine::observe::{Fleet, Inventory, Move, StoredCluster, principal, recovery};
use crate::engine::preview::NodePreview;
use crate::error::{Error, Result};
use crate::infra::{ClusterIds, IssuerAccount, PublicAddress, Resource, SecretStore, image};
use crate::spec::{Cluster, ClusterId, Role};
use crate::stored::{Facts, Keys, PublicSettings};

#[derive(Default)]
pub struct Preview {
    /// `None` if Azure does not tell, or a restore comes first.
    pub nodes: Option<NodePreview>,
    pub doubts_quorum: bool,
    /// The snapshot that will be restored.
    pub restore: Option<String>,
    /// The last generation that was used, if the configured restore is new and will not happen.
    pub ignored_restore: Option<u64>,
    /// The keys that the cluster will have, if they are not those in the state.
    pub keys: Option<Keys>,
    /// Whether the agents' identity, or the API's public address, is not the one in the state and will be made anew.
    pub new_identity: bool,
    pub new_host: bool,
    /// `None` if Azure was not asked.
    pub rotation: Option<RotationPreview>,
    /// Whether a new issuer takes two rolls.
    pub rolls_twice: bool,
}

/// Fails if the update must be refused.
pub async fn preview(engine: &Engine, prior: &Cluster, planned: &Cluster) -> Result<Preview> {
    let (azure, ids) = (&engine.azure, prior.ids());
    PublicSettings::of(&planned.config)?;
    let inventory = Inventory::read(azure, &ids, &prior.azure_tags(Some(prior))).await?;
    let goal = recovery::goal(azure, planned, Some(prior), &inventory.summary).await?;
    let must_match = inventory.facts().map_or_else(|| prior.must_match(), |facts| facts.must_match.clone());
    if let Some(refusal) = prior.refusals(&must_match, planned).into_iter().next() {
        return Err(refusal.into());
    }
    let refused = |rejection| explain::cluster_rejection(rejection, &ids, None);
    apply::check(&goal, &inventory.summary, &[]).map_err(refused)?;
    let moves = Move::choose(azure, &inventory.sets, &planned.config, &planned.control_plane).await?;
    let update = preview::update(&goal, &inventory.summary);

    let mut preview = Preview { restore: update.restore.map(|restore| restore.snapshot.clone()), ..Preview::default() };
    if let Some(UsedGeneration::Ignored(last)) = goal.used_generation(&inventory.summary) {
        preview.ignored_restore = Some(last);
    }
    preview.rotation = Some(RotationPreview::new(&goal, &inventory));
    let Some(data) = prior.outputs.cluster_data.known() else { return Ok(preview) };
    if let Some(incarnation) = update.new_incarnation {
        preview.keys = Some(SecretStore { azure, store: &prior.store() }.keys(incarnation).await?);
    }
    let [servers, agents] = [Role::Server, Role::Agent].map(|role| planned.identity_id(role));
    let (servers, agents) = futures::try_join!(principal(azure, &servers), principal(azure, &agents))?;
    preview.new_identity = agents.is_none_or(|agents| agents.client_id != data.cluster_identity_client_id);
    if let Some(PublicAddress(id)) = planned.public_balancer().api_address() {
        let address = Resource::read(azure, &id).await?.as_ref().map(PublicAddress::address);
        let is_kept = |(host, address): (&String, String)| host.contains(&format!("//{address}:"));
        // A name tells nothing of the address.
        let built = inventory.facts().filter(|_| prior.api_dns.is_some()).map(Facts::host);
        preview.new_host = !built.as_ref().or(prior.outputs.host.known()).zip(address).is_some_and(is_kept);
    }
    if let Some(StoredCluster { cluster: stored, facts, user_data, .. }) =
        inventory.stored.as_ref().filter(|_| update.is_forecast)
    {
        let (subscription, machine) = (ids.group.subscription(), &planned.control_plane);
        let image_version = image::resolve(azure, subscription, &data.location, machine, Some(user_data)).await?;
        let (mut facts, keys): (Facts, _) = (facts.clone(), preview.keys.clone());
        facts.keys = keys.unwrap_or(facts.keys);
        // Whatever takes the place of a lost identity or address, no server was built with it.
        facts.servers.client_id = servers.map(|servers| servers.client_id).unwrap_or_default();
        facts.public_address.take_if(|_| preview.new_host);
        let hosted_url = hosted_issuer_url(engine, planned).await?;
        facts.issuers = planned.first_issuers(hosted_url.as_deref(), Some((stored, &facts)), Some(prior));
        preview.rolls_twice = facts.issuers.next.is_some();
        let revision = ServerModel::new(planned, &facts, azure.cloud().await?, &image_version).revision();
        let mut fleet = Fleet::of_servers(azure, planned, &revision).moving(&moves);
        fleet.list_without_cluster().await?;
        if !fleet.is_converged() {
            fleet.read_origins().await?;
            let live = preview::live_versions(&fleet.vms, &fleet.versions());
            apply::check(&goal, &inventory.summary, &live).map_err(refused)?;
        }
        let known = NodePreview::new(&prior.config, &planned.config, Some(user_data), &fleet, false);
        preview.doubts_quorum = preview::doubts_quorum(&fleet.vms);
        let forecast = forecast::servers(&goal.servers, &fleet.vms);
        preview.nodes = Some(NodePreview { forecast, image_version, moves: Some(moves), ..known });
    }
    Ok(preview)
}

/// The URL of the issuer that we host for `cluster`. No server has that of an account that is yet to be made.
async fn hosted_issuer_url(engine: &Engine, cluster: &Cluster) -> Result<Option<String>> {
    let Some(account) = cluster.issuer_account() else { return Ok(None) };
    let url = Resource::read(&engine.azure, &account.id).await?.as_ref().and_then(IssuerAccount::issuer_url);
    Ok(Some(url.unwrap_or_else(|| account.id.to_string())))
}

/// Fails if a cluster is to be created where a protected one stands. Terraform does not tell a provider of `-replace`: it
/// only plans a create, and would destroy the pools before the cluster could refuse.
///
/// Returns whether an earlier create was cut off, and has left servers.
pub async fn check_create(engine: &Engine, id: &ClusterId, restores: bool) -> Result<bool> {
    let ids = ClusterIds::of(id);
    let seen = Inventory::read_by_id(&engine.azure, &ids).await?.summary;
    if !preview::blocks_create(&seen, restores) {
        return Ok(seen.servers.ours().is_some_and(|servers| !servers.may_be_finished()));
    }
    let detail = format!(
        "To replace it, first set deletion_protection = false and apply. If it is not in this state, import {}.",
        ids.api_balancer()
    );
    Err(Error::attribute("deletion_protection", format!("The cluster {} exists, and is protected", ids.name), detail))
}
