//! An A record in a private DNS zone of the user's.
//!
//! A record set has no tags, so ours bears the cluster's id in its metadata. One without is never adopted, even if it has
//! the right address: somebody made it by hand, and a destroy must leave it.

use azure::{Azure, ResourceId};
use lifecycle::{Pending, Presence};
use serde_json::{Value, json};

use super::concurrency::merge_again;
use super::json::{items, text};
use super::resource;
use crate::error::{Error, Result};
use crate::spec::ApiDns;

/// Azure takes only letters, digits and underscores in a key.
const MARK: &str = "rke2_azure_part_of";
const TTL_SECONDS: u32 = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DnsRecord {
    zone: ResourceId,
    id: ResourceId,
    cluster: ResourceId,
}

impl DnsRecord {
    /// `None` if the user keeps the record.
    pub fn of(dns: &ApiDns, cluster: &ResourceId) -> Option<Self> {
        let zone: &ResourceId = dns.private_dns_zone_id.as_ref()?;
        Some(Self { zone: zone.clone(), id: zone.child("A", dns.relative_name()?), cluster: cluster.clone() })
    }

    pub fn id(&self) -> &ResourceId {
        &self.id
    }

    /// Fails unless the zone exists and the name is free or ours.
    pub async fn check(&self, azure: &Azure) -> Result<()> {
        let alias = self.zone.child("CNAME", self.id.name());
        let (zone, found, alias_found) =
            futures::join!(azure.at(&self.zone).get(), self.find(azure), azure.at(&alias).get());
        if zone?.is_none() {
            let detail = format!("Azure has no {}. Create it, or remove private_dns_zone_id.", self.zone);
            return Err(Error::attribute("api_dns.private_dns_zone_id", "The private DNS zone does not exist", detail));
        }
        match (found?, alias_found?) {
            (Presence::Foreign, _) => Err(taken(&self.id)),
            (_, Some(_)) => Err(taken(&alias)),
            _ => Ok(()),
        }
    }

    /// What [`ensure`](Self::ensure) would do.
    pub async fn pending(&self, azure: &Azure, address: &str) -> Result<Option<Pending>> {
        let name = format!("the DNS record {} in {}", self.id.name(), self.zone.name());
        Ok(match self.find(azure).await?.ours() {
            None => Some(Pending::Create(name)),
            Some(found) => (!has_only(found, address)).then_some(Pending::Update(name)),
        })
    }

    /// Points it at `address`. Its TTL and its other metadata stay as somebody has set them.
    pub async fn ensure(&self, azure: &Azure, address: &str) -> Result<()> {
        merge_again(|| async {
            let (call, mut properties) = match self.find(azure).await? {
                Presence::Foreign => return Err(taken(&self.id)),
                Presence::Ours(found) if has_only(&found, address) => return Ok(()),
                Presence::Ours(found) => {
                    let kept =
                        json!({ "ttl": found["properties"]["ttl"], "metadata": found["properties"]["metadata"] });
                    (azure.at(&self.id).if_match(found["etag"].as_str()), kept)
                }
                Presence::Absent => {
                    let mark = self.cluster.as_str().to_lowercase();
                    (azure.at(&self.id).if_none_match(), json!({ "ttl": TTL_SECONDS, "metadata": { MARK: mark } }))
                }
            };
            tracing::info!("pointing the DNS record {} in {} at {address}", self.id.name(), self.zone.name());
            properties["aRecords"] = json!([{ "ipv4Address": address }]);
            Ok(call.put(&json!({ "properties": properties })).await.map(drop)?)
        })
        .await
    }

    /// Deletes it if it is ours.
    pub async fn remove(&self, azure: &Azure) -> Result<()> {
        if self.find(azure).await?.ours().is_some() { resource::delete(azure, &self.id).await } else { Ok(()) }
    }

    async fn find(&self, azure: &Azure) -> Result<Presence<Value>> {
        let Some(found) = azure.at(&self.id).get().await? else { return Ok(Presence::Absent) };
        let is_ours =
            text(&found["properties"]["metadata"], MARK).parse().is_ok_and(|id: ResourceId| id == self.cluster);
        Ok(if is_ours { Presence::Ours(found) } else { Presence::Foreign })
    }
}

fn has_only(record: &Value, address: &str) -> bool {
    matches!(items(&record["properties"]["aRecords"]), [only] if only["ipv4Address"] == address)
}

fn taken(id: &ResourceId) -> Error {
    let detail = format!(
        "{id} exists, and this cluster did not make it, so it was left alone. Choose another name, delete that record, \
         or remove private_dns_zone_id to go on keeping it yourself."
    );
    Error::attribute("api_dns.name", "The DNS name is taken", detail)
}
