//! A cluster's scale sets as they are, for the checks that sum over them.

use azure::{Azure, ResourceId};
use futures::future::try_join_all;
use lifecycle::fit::sharing::Member;
use lifecycle::succession::Slot;
use serde_json::Value;

use crate::infra::json::{self, text};
use crate::infra::names::{ClusterIds, SCALE_SETS, scale_set_in};
use crate::infra::tags;
use crate::spec::{ClusterConfig, NodePoolConfig};
use crate::stored::UserData;

const ADDRESS: &str = "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties\
                       /ipConfigurations/0/properties/publicIPAddressConfiguration";

/// By name, in lower case. Only `with_surges` is each pool read for its `max_surge`.
pub(super) async fn members(
    azure: &Azure,
    ids: &ClusterIds,
    with_surges: bool,
) -> azure::Result<Vec<(String, Member)>> {
    let listed: Vec<Value> = azure.at(format!("{}/providers/{SCALE_SETS}", ids.group)).list_or_empty().await?;
    let is_pool = |it: &Value| tags::get(it, tags::PART_OF).is_some_and(|tag| tag.starts_with(&ids.pool_part_of("")));
    let ours =
        listed.iter().filter_map(|it| Some((json::id(it).filter(|id| first(id) == ids.servers() || is_pool(it))?, it)));
    let mut all =
        try_join_all(Vec::from_iter(ours.map(|(id, found)| member(azure, id, found, ids, with_surges)))).await?;
    // Nodes that are moving have two scale sets.
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.dedup_by(|(name, second), (kept, both)| {
        if name == kept {
            both.nodes += second.nodes;
            both.max = both.max.max(second.max).max(both.nodes);
        }
        name == kept
    });
    Ok(all)
}

fn first(id: &ResourceId) -> ResourceId {
    scale_set_in(id, Slot::First)
}

async fn member(
    azure: &Azure,
    id: ResourceId,
    found: &Value,
    ids: &ClusterIds,
    with_surge: bool,
) -> azure::Result<(String, Member)> {
    let (nodes, is_servers) =
        (found["sku"]["capacity"].as_u64().unwrap_or_default() as usize, first(&id) == ids.servers());
    let max = crate::infra::autoscaler::max_count(found).unwrap_or(nodes);
    let stored = if with_surge && !is_servers { user_data(azure, &id).await? } else { None };
    let pool = stored.and_then(|stored| stored.config::<NodePoolConfig>().ok());
    let surge = pool.map_or(is_servers.into(), |pool| pool.upgrade_settings.max_surge.of(max).min(max));
    let shares_egress = found.pointer(ADDRESS).is_none_or(Value::is_null);
    Ok((first(&id).name().to_lowercase(), Member { nodes, max, surge, is_servers, shares_egress }))
}

/// The settings that a cluster was last applied with, and whether its servers certainly have no `rke2_config`.
pub(super) async fn settings(azure: &Azure, ids: &ClusterIds) -> azure::Result<Option<(ClusterConfig, bool)>> {
    let stored = match user_data(azure, &ids.servers()).await? {
        None => user_data(azure, &scale_set_in(&ids.servers(), Slot::Second)).await?,
        stored => stored,
    };
    let Some(stored) = stored else { return Ok(None) };
    let is_whole = stored.withheld.as_ref().is_some_and(|names| !names.iter().any(|it| it.ends_with("rke2_config")));
    Ok(stored.config().ok().map(|config| (config, is_whole)))
}

async fn user_data(azure: &Azure, id: &ResourceId) -> azure::Result<Option<UserData>> {
    let found = azure.at(id).query("$expand", "userData").get().await?.unwrap_or_default();
    Ok(UserData::decode(text(&found, "properties/virtualMachineProfile/userData"), id.as_str()).unwrap_or_default())
}
