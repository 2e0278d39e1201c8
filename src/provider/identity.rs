//! The resources' identities: the names that users wrote, from which each `id` follows.
//!
//! All are in lower case, since Azure returns a group's name in any.

use azure::ResourceId;
use tfplugin::{Context, Diagnostic, Draft, Identity, Object};

use super::Client;
use super::resource::AsResource;
use crate::engine::locate;
use crate::spec::{
    Cluster, ClusterConfig, ClusterId, ClusterName, GroupName, NodePool, NodePoolConfig, PoolName, ScaleSetId,
    Statestore, StatestoreConfig, StatestoreName, VaultId,
};

#[derive(Clone, PartialEq, Object)]
struct Group {
    /// The resource group that it is in.
    resource_group_name: GroupName,
    /// That group's subscription. Without it, the provider's.
    subscription_id: Option<String>,
}

impl Group {
    fn of(id: &ResourceId) -> Option<Self> {
        let resource_group_name = id.group()?.to_lowercase().parse().ok()?;
        Some(Self { resource_group_name, subscription_id: Some(id.subscription().to_lowercase()) })
    }

    async fn id(&self, context: &Context<Client>) -> Result<ResourceId, Diagnostic> {
        let subscription = self.subscription_id.as_deref();
        Ok(locate::group(context.client.engine()?, subscription, &self.resource_group_name).await?)
    }
}

#[derive(Clone, PartialEq, Object)]
pub struct OfStatestore {
    /// The statestore's `name`.
    name: StatestoreName,
    #[tf(flatten)]
    group: Group,
}

impl Identity for OfStatestore {
    type Resource = AsResource<StatestoreConfig>;
    type Model = Self;

    fn of(state: &Draft<Statestore>) -> Option<Self> {
        let id: VaultId = state.get("id")?;
        Some(Self { name: state.get("name")?, group: Group::of(&id)? })
    }

    async fn id(context: &Context<Client>, Self { name, group }: Self) -> Result<String, Diagnostic> {
        Ok(locate::statestore(&group.id(context).await?, &name).to_string())
    }
}

#[derive(Clone, PartialEq, Object)]
pub struct OfCluster {
    /// The cluster's `name`.
    name: ClusterName,
    #[tf(flatten)]
    group: Group,
}

impl Identity for OfCluster {
    type Resource = AsResource<ClusterConfig>;
    type Model = Self;

    fn of(state: &Draft<Cluster>) -> Option<Self> {
        let id: ClusterId = state.get("id")?;
        Some(Self { name: id.cluster_name(), group: Group::of(&id)? })
    }

    async fn id(context: &Context<Client>, Self { name, group }: Self) -> Result<String, Diagnostic> {
        Ok(ClusterId::new(&group.id(context).await?, &name).to_string())
    }
}

#[derive(Clone, PartialEq, Object)]
pub struct OfPool {
    /// The pool's `name`.
    name: PoolName,
    /// Its cluster's `name`.
    cluster_name: ClusterName,
    #[tf(flatten)]
    group: Group,
}

impl Identity for OfPool {
    type Resource = AsResource<NodePoolConfig>;
    type Model = Self;

    /// From the `id`, since a plan may not know `cluster_data`.
    fn of(state: &Draft<NodePool>) -> Option<Self> {
        let (id, name): (ScaleSetId, PoolName) = (state.get("id")?, state.get("name")?);
        let cluster_name = id.name().to_lowercase().strip_suffix(&format!("-{name}"))?.parse().ok()?;
        Some(Self { name, cluster_name, group: Group::of(&id)? })
    }

    async fn id(context: &Context<Client>, Self { name, cluster_name, group }: Self) -> Result<String, Diagnostic> {
        Ok(locate::pool(&ClusterId::new(&group.id(context).await?, &cluster_name), &name).to_string())
    }
}
