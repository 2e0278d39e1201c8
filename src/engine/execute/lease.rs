//! One apply's right to act on a cluster, and its access to the record.
//!
//! Terraform's lock does not cover two states, or a run that has lost its lock. So an apply writes its id to the internal
//! load balancer and looks at it before each step: the last to have written goes on, and any other stops.

use azure::ResourceId;
use lifecycle::record::Record;

use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::{ApiBalancer, Resource, ResourceSpec, Scope, lenders, tags};

pub struct Lease<'a> {
    pub run: &'a Run<'a>,
    pub scope: &'a Scope,
    pub balancer: ApiBalancer,
}

impl Lease<'_> {
    /// Builds the load balancer if need be, at `address` unless it has its own, and takes the lease for the create `owner`.
    pub async fn claim(&self, owner: &str, address: Option<String>) -> Result<()> {
        let claim = |balancer: &mut Resource| {
            balancer.set_tag(tags::OWNER, Some(owner));
            balancer.set_tag(tags::RUN, Some(&self.run.id));
            Ok(())
        };
        self.scope.ensure_with(&self.balancer.or_address(address), &claim).await.map(drop)
    }

    /// Records `deletion_protection`. That takes no lease, so that nothing else that is broken can stand in its way.
    pub async fn protect(&self, protected: bool) -> Result<()> {
        let edit = |balancer: &mut Resource| {
            balancer.set_tag(tags::PROTECTED, Some(&protected.to_string()));
            Ok(())
        };
        self.scope.ensure_with(&self.balancer, &edit).await.map(drop)
    }

    /// Records whether the servers may hold roles on the statestore of this `vault`.
    pub async fn set_lender(&self, vault: &ResourceId, is_lender: bool) -> Result<()> {
        let edit = |balancer: &mut Resource| self.check(balancer).map(|_| lenders::set(balancer, vault, is_lender));
        self.scope.ensure_with(&self.balancer, &edit).await.map(drop)
    }

    /// Fails if the lease is lost.
    pub async fn read(&self) -> Result<Record> {
        self.check(&self.scope.read(&self.balancer).await?.ok_or_else(|| self.superseded())?)
    }

    /// Changes the record, provided that it is still `from`, and reads it back.
    pub async fn write(&self, from: &Record, to: Record) -> Result<Record> {
        let change = |balancer: &mut Resource| {
            // It is `to` already if the reply to our own write was lost.
            if ![from, &to].contains(&&self.check(balancer)?) {
                return Err(self.superseded());
            }
            ApiBalancer::set_record(balancer, &to);
            Ok(())
        };
        self.scope.ensure_with(&self.balancer, &change).await?;
        if self.read().await? == to { Ok(to) } else { Err(self.superseded()) }
    }

    fn check(&self, balancer: &Resource) -> Result<Record> {
        let is_held = balancer.tag(tags::RUN) == Some(&self.run.id);
        if is_held { ApiBalancer::record(balancer) } else { Err(self.superseded()) }
    }

    fn superseded(&self) -> Error {
        Error::Superseded(self.balancer.id().name().to_owned())
    }
}
