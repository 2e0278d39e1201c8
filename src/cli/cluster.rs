//! How every command is told its cluster: by id, or by name and resource group.

use std::str::FromStr;

use clap::Args;

use crate::engine::{Engine, locate};
use crate::error::{Error, Result};
use crate::spec::{ClusterId, ClusterName, GroupName};

#[derive(Args)]
pub struct Cluster {
    /// The id of the rke2_cluster, or its name with --resource-group
    cluster: Reference,
    /// The cluster's resource group, in the subscription of ARM_SUBSCRIPTION_ID or of the Azure CLI
    #[arg(short = 'g', long)]
    resource_group: Option<GroupName>,
}

#[derive(Clone)]
pub enum Reference {
    Id(ClusterId),
    Name(ClusterName),
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') { text.parse().map(Self::Id) } else { text.parse().map(Self::Name) }
    }
}

impl Cluster {
    pub fn new(cluster: Reference, resource_group: Option<GroupName>) -> Self {
        Self { cluster, resource_group }
    }

    pub async fn id(self, engine: &Engine) -> Result<ClusterId> {
        match (self.cluster, self.resource_group) {
            (Reference::Name(name), Some(group)) => {
                Ok(ClusterId::new(&locate::group(engine, None, &group).await?, &name))
            }
            (Reference::Name(name), None) => {
                let detail = format!("Add -g with the resource group of {name}, or give the id of the rke2_cluster.");
                Err(Error::refused("The cluster's resource group is missing", detail))
            }
            (Reference::Id(id), Some(group))
                if id.group().and_then(|own| own.parse().ok()).as_ref() != Some(&group) =>
            {
                let detail = format!("{id} is not in {group}. Leave out -g, or give the cluster's name.");
                Err(Error::refused("The id names another resource group", detail))
            }
            (Reference::Id(id), _) => Ok(id),
        }
    }
}
