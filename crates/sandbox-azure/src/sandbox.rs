//! The sandbox as its client and its operator see it.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use http::{Method, Request, Response};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::access::app_tokens::{self, User};
use crate::access::assertions;
use crate::arm::operations;
use crate::compute::fleet;
use crate::handle::{Azure, NodesFactory};
use crate::management::catalog;
use crate::report::{BlobReport, Report, RequestReport, ScaleSetReport, VmReport};
use crate::runtime::Runtime;
use crate::seam::{self, Caller, Nodes, Source, Vm};
use crate::service::Service;
use crate::state::world::World;
use crate::vault::deleted;
use crate::wire::{Call, Origin};
use crate::{clock, cloud, faults, gateway, genesis, types};

/// How to start a sandbox.
pub struct Options {
    /// Decides every id, secret and random fault of a new world.
    pub seed: u64,
    /// How many times faster than Azure things happen. With `None`, nothing waits.
    pub speed: Option<f64>,
    /// The time at the start. A saved world that is further on keeps its own.
    pub epoch: OffsetDateTime,
    pub nodes: NodesFactory,
    /// Where blobs are kept. With `None`, in memory.
    pub blob_directory: Option<PathBuf>,
}

impl Options {
    /// A world in memory that is the same every time, and in which nothing waits.
    pub fn new(nodes: NodesFactory) -> Self {
        let epoch = time::macros::datetime!(2027-01-04 09:00 UTC);
        Self { seed: 0, speed: None, epoch, nodes, blob_directory: None }
    }
}

/// The connection broke before a reply came. The request may have been carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection was lost before a reply came")]
pub struct ConnectionLost;

/// How a call by [`Sandbox::arm`] ended.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    /// The status of the refusal, or of the last reply. An operation that was accepted and then failed gives 409.
    pub status: u16,
    /// The resource, the error, or null.
    pub body: Value,
}

/// A local Azure. Clones share one world, whose tasks end when the last clone is dropped.
#[derive(Clone)]
pub struct Sandbox {
    owner: Arc<Owner>,
    nodes: Arc<dyn Nodes>,
}

struct Owner(Azure);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.0.stop();
    }
}

impl Sandbox {
    /// Starts a new world, inside a tokio runtime. [`crate::cloud`] names its hosts, ids, group and subnet.
    pub fn new(options: Options) -> anyhow::Result<Self> {
        let world = genesis::world(options.seed, clock::millis(options.epoch))?;
        Self::start(options, world, None, Vec::new())
    }

    pub(crate) fn start(
        options: Options,
        mut world: World,
        nodes: Option<Value>,
        requests: Vec<RequestReport>,
    ) -> anyhow::Result<Self> {
        anyhow::ensure!(options.speed.is_none_or(|speed| speed >= 0.001), "the speed must be at least 0.001");
        world.now = world.now.max(clock::millis(options.epoch));
        world.speed = options.speed;
        world.contents.keep_in(options.blob_directory);
        let owner = Owner(Azure(Runtime::new(world, requests)));
        let nodes = (options.nodes)(owner.0.clone(), nodes)?;
        owner.0.0.start(nodes.clone());
        Ok(Self { owner: Arc::new(owner), nodes })
    }

    /// The secret with which [`crate::cloud::CLIENT_ID`] logs in.
    pub fn client_secret(&self) -> String {
        self.runtime().world().client_secret.clone()
    }

    /// Lets [`crate::cloud::CLIENT_ID`] also log in with a certificate, given as the contents of a PEM or DER file.
    pub fn register_certificate(&self, file: &[u8]) -> anyhow::Result<()> {
        assertions::register(&mut self.runtime().world(), file)
    }

    /// Answers one of the client's requests, to the host of its absolute URI or else its `Host` header.
    pub async fn handle(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ConnectionLost> {
        // A client that polls without a pause must not starve the nodes.
        tokio::task::yield_now().await;
        let call = Call::new(Caller::Client, Origin::Internet(cloud::CLIENT_ADDRESS), request);
        self.freshen(&call).await;
        if let Some(reply) = gateway::exchange(self.runtime(), call) {
            if !reply.latency.is_zero() {
                tokio::time::sleep(reply.latency).await;
            }
            return Ok(reply.into_response());
        }
        self.runtime().until(|world| (!world.faults.hanging).then_some(())).await;
        Err(ConnectionLost)
    }

    /// Makes one ARM call as somebody else, an Owner whom no fault touches, and waits for its end. `path` may leave
    /// out `api-version`.
    pub async fn arm(&self, method: &str, path: &str, body: Option<Value>) -> anyhow::Result<Outcome> {
        let call = genesis::operators_call(method, path, body.map(|body| body.to_string().into()).unwrap_or_default())?;
        self.freshen(&call).await;
        let (id, writes) = (call.path.clone(), matches!(call.method, Method::PUT | Method::PATCH));
        let reply = gateway::exchange(self.runtime(), call).ok_or(ConnectionLost)?;
        let written = (writes && reply.status < 300).then_some(id.as_str());
        let pending = || self.runtime().world().store.get(written?)?.operation.clone();
        let operation = operations::named_by(&reply).or_else(pending);
        if let Some(operation) = &operation
            && let Err(failure) = self.runtime().until(|world| world.operations.get(operation)?.outcome.clone()).await
        {
            return Ok(Outcome { status: 409, body: json!({ "error": failure }) });
        }
        let resource = written.and_then(|id| self.azure().resource(id));
        let body = resource.unwrap_or_else(|| serde_json::from_slice(&reply.body).unwrap_or_default());
        Ok(Outcome { status: if operation.is_some() { 200 } else { reply.status }, body })
    }

    /// Sends one request to a vault's or a storage account's own host as somebody else, whom no firewall, role or
    /// fault stops, and who needs no token and no API version.
    pub fn data(&self, request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
        let call = Call::new(Caller::Other, Origin::Operator, request);
        let host = call.host.clone();
        anyhow::ensure!(
            matches!(Service::at(&host), Some(Service::Vault(_) | Service::Blob(_) | Service::Website(_))),
            "'{host}' is not the host of a vault or a storage account, such as NAME.{} or NAME.blob.{}",
            cloud::VAULT_SUFFIX,
            cloud::STORAGE_SUFFIX
        );
        let reply = gateway::exchange(self.runtime(), call).with_context(|| format!("{host} does not resolve"))?;
        Ok(reply.into_response())
    }

    /// The access token that a user would get by signing in to an application.
    pub fn user_token(&self, user: &User) -> String {
        self.runtime().change(|world| app_tokens::for_user(world, user))
    }

    /// Turns a fault on, or with `clear` all of them off.
    pub async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        faults::switch::switch(self.runtime(), self.nodes(), name, argument).await
    }

    /// Ends a hang that `hang-after-write` began, and leaves the other faults on.
    pub fn stop_hanging(&self) {
        self.runtime().change(|world| world.faults.hanging = false);
    }

    /// What exists, what was asked, and any violations.
    pub async fn report(&self) -> Report {
        let mut nodes = self.nodes.report().await;
        let requests = self.runtime().requests().clone();
        self.runtime().change(|world| {
            let vms = world.machines.values().filter(|machine| machine.is_known()).map(|machine| {
                let vm = machine.describe(world);
                VmReport {
                    node: nodes.nodes.remove(&vm.vm_id).unwrap_or_default(),
                    name: vm.computer_name.to_ascii_lowercase(),
                    private_ip: vm.address.to_string(),
                    id: vm.id,
                    vm_id: vm.vm_id,
                    zone: vm.zone,
                    running: vm.running,
                    custom_data: vm.custom_data,
                }
            });
            let mut vms: Vec<_> = vms.collect();
            vms.sort_by(|one, other| one.name.cmp(&other.name));
            Report {
                resources: world.store.all().map(|entry| catalog::describe(world, entry)).collect(),
                deleted_vaults: deleted::all(world).collect(),
                vms,
                scale_sets: scale_sets(world),
                blobs: blobs(world),
                requests,
                clusters_founded: nodes.clusters_founded,
                clusters: nodes.clusters,
                violations: world.violations.iter().cloned().chain(nodes.violations).collect(),
                hanging: world.faults.hanging,
                client_writes: world.client_writes,
            }
        })
    }

    /// Runs a program on the VM with this host name, as [`Nodes::exec`] does.
    pub async fn exec(&self, node: &str, arguments: Vec<String>) -> anyhow::Result<seam::CommandOutput> {
        self.nodes().exec(&self.vm_named(node)?, arguments).await
    }

    /// Has the checker look for secrets in what the client has kept, as [`Nodes::client_stored`] does.
    pub fn client_stored(&self, place: &str, text: &str) {
        self.nodes().client_stored(place, text);
    }

    /// The names of the nodes at which a TCP connection can arrive, or why it arrives at none. `from` is a node's name,
    /// or any address. Only the network is asked: nothing need listen there.
    pub fn connect(&self, from: &str, to: SocketAddrV4) -> anyhow::Result<Vec<String>> {
        let source = match from.parse() {
            Ok(address) => Source::Outside(address),
            Err(_) => Source::Vm(self.vm_named(from)?.vm_id),
        };
        let landings = self.azure().connect(&source, to)?.into_iter().filter(|landing| !landing.hairpin);
        let vms = landings.filter_map(|landing| self.azure().vm(&landing.vm));
        let mut names: Vec<_> = vms.map(|vm| vm.computer_name.to_lowercase()).collect();
        anyhow::ensure!(!names.is_empty(), "{from} is the only backend of {to}, and cannot reach itself that way");
        names.sort();
        Ok(names)
    }

    fn vm_named(&self, node: &str) -> anyhow::Result<Vm> {
        let vms = self.azure().vms();
        let Some(vm) = vms.iter().find(|vm| vm.computer_name.eq_ignore_ascii_case(node)) else {
            let names: Vec<_> = vms.iter().map(|vm| vm.computer_name.to_lowercase()).collect();
            anyhow::bail!("there is no node {node} among [{}]", names.join(", "));
        };
        Ok(vm.clone())
    }

    /// The handle that the nodes have.
    pub fn azure(&self) -> &Azure {
        &self.owner.0
    }

    /// Health is worked out when somebody asks for an instance's view, and at no other request.
    async fn freshen(&self, call: &Call) {
        let url = call.url.to_ascii_lowercase();
        if url.contains("instanceview") && !url.contains("/runcommands") {
            self.nodes.probe_health().await;
        }
    }

    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.azure().0
    }

    pub(crate) fn nodes(&self) -> &dyn Nodes {
        &*self.nodes
    }
}

fn scale_sets(world: &World) -> Vec<ScaleSetReport> {
    let mut all = world.growth.clone();
    for set in world.store.list(types::SCALE_SET, "") {
        all.entry(set.id().to_ascii_lowercase()).or_default();
    }
    let describe = |(id, growth): (String, Vec<usize>)| {
        let peak_vms = growth.iter().copied().fold(fleet::members(world, &id).len(), usize::max);
        ScaleSetReport { id, peak_vms, growth }
    };
    all.into_iter().map(describe).collect()
}

fn blobs(world: &World) -> Vec<BlobReport> {
    let all = world.contents.containers.iter().flat_map(|(id, container)| {
        container.blobs.iter().map(|(name, blob)| BlobReport {
            container: id.clone(),
            name: name.clone(),
            size: blob.size(),
            metadata: blob.metadata.clone(),
        })
    });
    all.collect()
}
