//! Azure as the nodes see it.
#![allow(unused_variables)]

use std::net::SocketAddrV4;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::Value;
use time::OffsetDateTime;
use tokio::task::AbortHandle;

use crate::machine::{Blocked, Landing, Source, Vm, VmId};

/// A cheap handle through which nodes use Azure.
#[derive(Clone)]
pub struct Azure {}

impl Azure {
    /// Sends a request from a VM to IMDS, ARM, a vault or a storage account, chosen by the host of its absolute URI or
    /// else its `Host` header (see [`crate::cloud`]). The VM must be able to reach that host, and the request passes
    /// the same token, audience, role and firewall checks as the client's.
    pub async fn request(&self, from: &VmId, request: Request<Bytes>) -> Result<Response<Bytes>, Blocked> {
        unimplemented!()
    }

    /// As [`Azure::request`], but through an HTTP proxy that has its own way to Azure's public endpoints.
    pub async fn request_by_proxy(&self, from: &VmId, request: Request<Bytes>) -> Result<Response<Bytes>, Blocked> {
        unimplemented!()
    }

    /// Where a TCP connection can land: on the VM with that address, or on each backend of the load balancer with
    /// that address that the NSGs on both sides allow. The list is never empty. Whether anything listens there, and
    /// answers the probe, is for the nodes to say.
    pub fn connect(&self, from: &Source, to: SocketAddrV4) -> Result<Vec<Landing>, Blocked> {
        unimplemented!()
    }

    /// Whether a VM can reach HTTPS hosts on the internet, outside Azure.
    pub fn reach_internet(&self, from: &VmId) -> Result<(), Blocked> {
        unimplemented!()
    }

    /// Whether a VM has a path to one of Azure's own hosts, by a private endpoint or by its way out. The service's
    /// firewall may still answer 403.
    pub fn reach_service(&self, from: &VmId, host: &str) -> Result<(), Blocked> {
        unimplemented!()
    }

    /// Whether a VM's NSGs let it out to a private address that the sandbox does not model, such as a proxy's.
    pub fn reach_private(&self, from: &VmId, to: SocketAddrV4) -> Result<(), Blocked> {
        unimplemented!()
    }

    /// A VM that has booted at least once and is not being deleted.
    pub fn vm(&self, id: &VmId) -> Option<Vm> {
        unimplemented!()
    }

    /// Every such VM.
    pub fn vms(&self) -> Vec<Vm> {
        unimplemented!()
    }

    /// A resource as a GET returns it, with no check and no entry in the report. For judging, not for acting.
    pub fn resource(&self, id: &str) -> Option<Value> {
        unimplemented!()
    }

    /// Every resource of a type such as `Microsoft.Network/loadBalancers`, in the same way.
    pub fn resources(&self, resource_type: &str) -> Vec<Value> {
        unimplemented!()
    }

    /// The time: a stored epoch plus tokio's clock. It runs at the same pace at every speed.
    pub fn now(&self) -> OffsetDateTime {
        unimplemented!()
    }

    /// How long something takes here that takes `real` in Azure: divided by the speed, and zero by default.
    pub fn scaled(&self, real: Duration) -> Duration {
        unimplemented!()
    }

    /// A new generator, drawn from the sandbox's seed.
    pub fn rng(&self) -> fastrand::Rng {
        unimplemented!()
    }

    /// Records a violation, once however often it is said.
    pub fn violation(&self, text: impl Into<String>) {
        unimplemented!()
    }

    /// Starts a task that ends with the sandbox at the latest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        unimplemented!()
    }
}
