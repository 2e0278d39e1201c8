//! What Azure holds of a cluster's identity: the record on its internal load balancer, and the configuration and facts
//! in its servers' user data. They are decoded here, once, for every operation.

use azure::{Azure, ResourceId};
use lifecycle::cluster::{self, Balancer};
use lifecycle::record::Record;
use lifecycle::{Presence, Refusal, Rke2Version};

use crate::error::{Error, Result};
use crate::infra::{ApiBalancer, ClusterIds, Resource, ScaleSet, ScaleSets, Tags, lenders, tags};
use crate::spec::{Cluster, ClusterConfig, Config, NodePool, NodePoolConfig, State};
use crate::stored::{Facts, UserData};

pub struct Inventory {
    /// What the planners are told.
    pub summary: cluster::Inventory,
    /// These two are `None` unless they are ours.
    pub balancer: Option<Resource>,
    pub stored: Option<StoredCluster>,
    /// The servers' scale sets, whoever owns them.
    pub sets: ScaleSets,
}

/// A cluster as its servers' scale set describes it. That is what the last apply aimed for, and may not have reached.
pub struct StoredCluster {
    /// Without outputs, and without the attributes that could hold a secret.
    pub cluster: Cluster,
    pub facts: Facts,
    pub user_data: UserData,
    pub scale_set: ScaleSet,
}

/// The same of a pool.
pub struct StoredPool {
    pub pool: NodePool,
    pub user_data: UserData,
    pub scale_set: ScaleSet,
}

impl Inventory {
    /// `tags` say what is ours.
    pub async fn read(azure: &Azure, ids: &ClusterIds, tags: &Tags) -> Result<Self> {
        let (balancer, servers) = (ids.api_balancer(), ids.servers());
        let (balancer, sets) = futures::try_join!(Resource::read(azure, &balancer), ScaleSets::read(azure, &servers))?;
        let (balancer, servers) = (ApiBalancer::judge(balancer, tags)?, ScaleSet::judge(sets.current.as_ref(), tags)?);
        let record = balancer.ours().map(ApiBalancer::record).transpose()?.unwrap_or_default();
        let stored = servers.ours().map(|servers| StoredCluster::of(servers)).transpose()?.flatten();
        let summary = cluster::Inventory {
            balancer: balancer.map(|balancer| Balancer {
                marked: balancer.tag(tags::PART_OF).is_some(),
                owner: balancer.tag(tags::OWNER).map(str::to_owned),
                record,
                protected: balancer.tag(tags::PROTECTED).and_then(|value| value.parse().ok()),
                lenders: lenders::list(balancer),
            }),
            servers: servers.map(|servers| sets.summary(servers)),
            facts: stored.as_ref().map(|StoredCluster { cluster, facts, .. }| cluster::Facts {
                incarnation: facts.keys.incarnation.clone(),
                address: facts.private_address.clone(),
                protected: cluster.deletion_protection,
                leftovers: facts.leftovers.clone(),
            }),
        };
        Ok(Self { summary, balancer: balancer.into_ours(), stored, sets })
    }

    /// For those who have only the cluster's id. With no state to go by, whatever looks like ours is taken to be.
    pub async fn read_by_id(azure: &Azure, ids: &ClusterIds) -> Result<Self> {
        Self::read(azure, ids, &Tags::new(ids.part_of(), true)).await
    }

    /// The same, for a cluster that must exist.
    pub async fn find(azure: &Azure, ids: &ClusterIds) -> Result<(cluster::Inventory, StoredCluster)> {
        let Self { summary, stored, .. } = Self::read_by_id(azure, ids).await?;
        match stored {
            Some(stored) => Ok((summary, stored)),
            None if summary.has_lost_servers() => Err(servers_gone(ids)),
            None => Err(not_found(ids)),
        }
    }

    pub fn facts(&self) -> Option<&Facts> {
        self.stored.as_ref().map(|stored| &stored.facts)
    }

    pub fn user_data(&self) -> Option<&UserData> {
        self.stored.as_ref().map(|stored| &stored.user_data)
    }

    /// Takes in a lender that was just recorded.
    pub fn add_lender(&mut self, vault: &ResourceId) {
        if let Presence::Ours(Balancer { lenders, .. }) = &mut self.summary.balancer {
            let id = lenders::key(vault);
            lenders.retain(|lender| *lender != id);
            lenders.push(id);
        }
    }

    /// Takes in the record as it was just read or written.
    pub fn set_record(&mut self, record: Record) {
        if let Presence::Ours(balancer) = &mut self.summary.balancer {
            balancer.record = record;
        }
    }
}

impl StoredCluster {
    /// Saves those who need no record its request.
    pub async fn read(azure: &Azure, ids: &ClusterIds) -> Result<Option<Self>> {
        ScaleSets::read(azure, &ids.servers()).await?.current.as_ref().map_or(Ok(None), Self::of)
    }

    /// The same, for a cluster that must exist.
    pub async fn find(azure: &Azure, ids: &ClusterIds) -> Result<Self> {
        match Self::read(azure, ids).await? {
            Some(stored) => Ok(stored),
            None => Ok(Inventory::find(azure, ids).await?.1),
        }
    }

    /// Whether an update can turn it into `wanted` within one scale set.
    pub fn can_become(&self, wanted: &Cluster) -> bool {
        (&self.cluster.subnet_id, &self.cluster.statestore_id) == (&wanted.subnet_id, &wanted.statestore_id)
            && !self.cluster.is_moved_by(wanted)
            && self.cluster.refusals(&self.facts.must_match, wanted).is_empty()
    }

    fn of(scale_set: &ScaleSet) -> Result<Option<Self>> {
        let Some(user_data @ UserData { cluster: Some(facts), .. }) = scale_set.user_data()? else { return Ok(None) };
        let cluster = State::new(user_data.config()?);
        Ok(Some(Self { cluster, facts: facts.clone(), user_data: user_data.clone(), scale_set: scale_set.clone() }))
    }
}

impl StoredPool {
    pub async fn read(azure: &Azure, id: &ResourceId) -> Result<Option<Self>> {
        ScaleSets::read(azure, id).await?.current.as_ref().map_or(Ok(None), Self::of)
    }

    pub fn of(scale_set: &ScaleSet) -> Result<Option<Self>> {
        let Some(user_data @ UserData { cluster: None, .. }) = scale_set.user_data()? else { return Ok(None) };
        let pool = State::new(user_data.config()?);
        Ok(Some(Self { pool, user_data: user_data.clone(), scale_set: scale_set.clone() }))
    }
}

pub fn servers_gone(ids: &ClusterIds) -> Error {
    Error::refused(format!("The servers of {} are gone", ids.name), Refusal::NoServers)
}

fn not_found(ids: &ClusterIds) -> Error {
    let detail = format!("Azure has no scale set {} that this provider has built.", ids.servers());
    Error::refused(format!("The cluster {} was not found", ids.name), detail)
}

/// What a VM was built with, as far as its user data tells.
#[derive(Clone, Default)]
pub struct Origin {
    pub version: Option<Rke2Version>,
    /// The client id of a server's identity.
    pub identity: Option<String>,
}

impl Origin {
    pub(super) fn of(user_data: &UserData) -> Self {
        let version = match user_data.cluster {
            Some(_) => user_data.config().ok().map(|cluster: ClusterConfig| *cluster.rke2_version),
            None => user_data.config().ok().map(|pool: NodePoolConfig| *pool.version()),
        };
        Self { version, identity: user_data.cluster.as_ref().map(|facts| facts.servers.client_id.clone()) }
    }
}
