//! Azure as the nodes see it.

use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::Value;
use time::OffsetDateTime;
use tokio::task::AbortHandle;

use crate::management::catalog;
use crate::network::interface::Interface;
use crate::network::{outbound, reach};
use crate::runtime::Runtime;
use crate::seam::{Blocked, Caller, Landing, Nodes, Probe, ProbeReply, Source, Vm, VmId};
use crate::wire::{self, Call, Origin, Reply};
use crate::{clock, cloud, gateway};

/// A cheap handle through which nodes use Azure.
#[derive(Clone)]
pub struct Azure(pub(crate) Arc<Runtime>);

impl Azure {
    /// Sends a request from a VM to IMDS or to one of Azure's hosts, chosen by the host of its absolute URI or
    /// else its `Host` header (see [`crate::cloud`]). The VM must be able to reach that host, and the request passes
    /// the same token, audience, role and firewall checks as the client's.
    ///
    /// A container registry holds no images. It answers a pull that it allows with an empty 200, for the nodes to fill.
    pub async fn request(&self, from: &VmId, request: Request<Bytes>) -> Result<Response<Bytes>, Blocked> {
        let origin = match wire::host(&request) {
            host if host == cloud::IMDS_HOST => self.vm_exists(from).map(|()| Origin::Host(from.clone()))?,
            host => outbound::to_service(&self.0.world(), from, &host)?,
        };
        self.send(origin, request).await
    }

    /// As [`Azure::request`], but through an HTTP proxy that has its own way to Azure's public endpoints.
    pub async fn request_by_proxy(&self, from: &VmId, request: Request<Bytes>) -> Result<Response<Bytes>, Blocked> {
        self.vm_exists(from)?;
        self.send(Origin::Internet(outbound::APPLIANCE_ADDRESS), request).await
    }

    /// Where a TCP connection can land: on the VM with that address, or on each backend of the load balancer with
    /// that address that the NSGs on both sides allow. The list is never empty. Whether anything listens there, and
    /// answers the probe, is for the nodes to say.
    pub fn connect(&self, from: &Source, to: SocketAddrV4) -> Result<Vec<Landing>, Blocked> {
        reach::connect(&self.0.world(), from, to)
    }

    /// Whether the NSGs on both sides let a UDP datagram from one VM to another.
    pub fn send_datagram(&self, from: &VmId, to: &VmId, port: u16) -> Result<(), Blocked> {
        let world = self.0.world();
        Interface::of(&world, from)?.sends_datagram(&Interface::of(&world, to)?, port)
    }

    /// Whether a VM can reach HTTPS hosts on the internet, outside Azure.
    pub fn reach_internet(&self, from: &VmId) -> Result<(), Blocked> {
        outbound::to_internet(&self.0.world(), from)
    }

    /// Whether a VM has a path to one of Azure's own hosts, by a private endpoint or by its way out. The service's
    /// firewall may still answer 403.
    pub fn reach_service(&self, from: &VmId, host: &str) -> Result<(), Blocked> {
        outbound::to_service(&self.0.world(), from, &host.to_ascii_lowercase()).map(drop)
    }

    /// Whether a VM's NSGs let it out to a private address that the sandbox does not model, such as a proxy's.
    pub fn reach_private(&self, from: &VmId, to: SocketAddrV4) -> Result<(), Blocked> {
        reach::leave(&self.0.world(), from, to)
    }

    /// A VM that has booted at least once and is not being deleted.
    pub fn vm(&self, id: &VmId) -> Option<Vm> {
        let world = self.0.world();
        world.machines.get(id).filter(|machine| machine.is_known()).map(|machine| machine.describe(&world))
    }

    /// Every such VM.
    pub fn vms(&self) -> Vec<Vm> {
        let world = self.0.world();
        world.machines.values().filter(|machine| machine.is_known()).map(|machine| machine.describe(&world)).collect()
    }

    /// The probe of each application health extension that is running.
    pub fn health_probes(&self) -> Vec<(VmId, Probe)> {
        let world = self.0.world();
        let probes = world.machines.iter().filter_map(|(vm, machine)| {
            let monitor = machine.guest.health.as_ref().filter(|monitor| monitor.is_running())?;
            Some((vm.clone(), monitor.settings.probe.clone()?))
        });
        probes.collect()
    }

    /// Says how one of [`Azure::health_probes`] is answered. If that is news, it has been so since this time.
    pub fn probed(&self, vm: &VmId, since: OffsetDateTime, reply: &ProbeReply) {
        if let Some(monitor) = self.0.world().machines.get_mut(vm).and_then(|machine| machine.guest.health.as_mut()) {
            monitor.observe(clock::millis(since), reply);
        }
    }

    /// A resource as a GET returns it, with no check and no entry in the report. For judging, not for acting.
    pub fn resource(&self, id: &str) -> Option<Value> {
        catalog::find(&self.0.world(), id)
    }

    /// Every resource of a type such as `Microsoft.Network/loadBalancers`, in the same way.
    pub fn resources(&self, resource_type: &str) -> Vec<Value> {
        let world = self.0.world();
        world.store.list(resource_type, "").map(|entry| catalog::describe(&world, entry)).collect()
    }

    /// The time: a stored epoch plus tokio's clock. It runs at the same pace at every speed.
    pub fn now(&self) -> OffsetDateTime {
        clock::date(self.0.now())
    }

    /// How long something takes here that takes `real` in Azure: divided by the speed, and zero by default.
    pub fn scaled(&self, real: Duration) -> Duration {
        self.0.world().scaled(real)
    }

    /// A new generator, drawn from the sandbox's seed.
    pub fn rng(&self) -> fastrand::Rng {
        self.0.world().rng()
    }

    /// Records a violation, once however often it is said.
    pub fn violation(&self, text: impl Into<String>) {
        let (text, mut world) = (text.into(), self.0.world());
        if !world.violations.contains(&text) {
            world.violations.push(text);
        }
    }

    /// Starts a task that ends with the sandbox at the latest.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.0.spawn(task)
    }

    fn vm_exists(&self, id: &VmId) -> Result<(), Blocked> {
        Interface::of(&self.0.world(), id).map(drop)
    }

    async fn send(&self, origin: Origin, request: Request<Bytes>) -> Result<Response<Bytes>, Blocked> {
        tokio::task::yield_now().await;
        let host = wire::host(&request);
        let reply = gateway::exchange(&self.0, Call::new(Caller::Node, origin, request));
        reply.map(Reply::into_response).ok_or_else(|| Blocked(format!("{host} does not resolve")))
    }
}

/// Makes the nodes of a sandbox, inside its tokio runtime, from what [`Nodes::save`] last returned, if anything.
///
/// No event is repeated for VMs that already exist: [`Azure::vms`] lists them.
pub type NodesFactory = Box<dyn FnOnce(Azure, Option<Value>) -> anyhow::Result<Arc<dyn Nodes>> + Send>;
