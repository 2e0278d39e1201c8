//! The seam between Azure and what runs inside its VMs.
//!
//! Azure tells a [`Nodes`] what it does to VMs. Nodes use Azure through an `Azure` handle, under the checks that any
//! VM is subject to. Azure knows nothing of RKE2, and nodes never see Azure's state except through the handle.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Everything inside the VMs.
///
/// The plain methods are called one at a time, in the order in which things happened, before the request that caused
/// them is answered, and with no lock of Azure's held: they may use every plain method of `Azure`. They must return
/// promptly, and leave what takes time to `Azure::spawn`.
#[async_trait]
pub trait Nodes: Send + Sync + 'static {
    /// A VM was powered on, powered off or wiped.
    fn vm_changed(&self, event: &VmEvent);

    /// ARM accepted a write. It comes before the [`VmEvent`]s that the write causes.
    fn wrote(&self, write: &Write);

    /// Runs a managed Run Command on a running VM, perhaps just after [`Change::Created`].
    ///
    /// Azure **drops the future to kill the command**: when it times out and when the VM stops, but not when it is
    /// deleted or replaced. A command that is still attached runs again after [`Change::Reimaged`].
    async fn run_command(&self, vm: &Vm, command: &Command) -> CommandOutput;

    /// Runs the script of a CustomScript extension on a running VM, perhaps just after [`Change::Created`]. Azure
    /// drops the future to kill it.
    async fn run_script(&self, vm: &Vm, script: &Script) -> CommandOutput;

    /// Azure is about to show the VMs' health, or to act on it. Tells `Azure::probed` how each of
    /// `Azure::health_probes` is answered. Nodes that do so at other times too give the health its true course.
    async fn probe_health(&self);

    /// Runs a program on a VM for whoever watches the sandbox. Neither Azure nor a checker hears of it.
    async fn exec(&self, _vm: &Vm, _arguments: Vec<String>) -> anyhow::Result<CommandOutput> {
        anyhow::bail!("these nodes run no programs; use `run --nodes real` or `run --nodes rke2`")
    }

    /// The client has kept this on its own machine, as a resource's state. Nodes with a checker show it to that.
    fn client_stored(&self, _place: &str, _text: &str) {}

    /// The faults that [`Nodes::fault`] takes, each as its usage: the name, then any argument, as in `kill-node NAME`.
    fn faults(&self) -> Vec<&'static str>;

    /// Turns on one of [`Nodes::faults`].
    async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()>;

    /// Turns off all of [`Nodes::faults`].
    async fn clear_faults(&self) -> anyhow::Result<()>;

    /// Everything that exists became older by this much. The clock itself does not jump.
    fn age(&self, by: Duration);

    /// The nodes' part of the report. A checker may record violations while it answers.
    async fn report(&self) -> NodesReport;

    /// What the next run needs in order to go on. It is called every few seconds, and after [`Nodes::shut_down`].
    fn save(&self) -> Value;

    /// The run is ending: stop whatever would outlive the process. The VMs stay as they are for Azure.
    async fn shut_down(&self);
}

/// Who made a request. Only the client's acts can be violations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Caller {
    /// The program under test.
    Client,
    /// A program on a VM, such as the cloud controller.
    Node,
    /// `arm`, `fault`, or Azure itself.
    Other,
}

/// A VM's `vmId`, a GUID. Unlike a resource id, name or address, it is never used again. A reimage keeps it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VmId(pub String);

/// A scale set instance, as it was when this value was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vm {
    pub vm_id: VmId,
    /// The resource id, `<scale_set_id>/virtualMachines/<instance_id>`.
    pub id: String,
    pub scale_set_id: String,
    pub instance_id: u64,
    /// The host name: the prefix, then the instance id as six upper-case digits in base 36.
    pub computer_name: String,
    pub address: Ipv4Addr,
    pub subnet_id: String,
    pub location: String,
    /// `1`, `2` or `3`.
    pub zone: Option<String>,
    pub image: Image,
    /// Such as `Standard_D4s_v5`.
    pub size: String,
    pub architecture: Architecture,
    pub admin_username: String,
    /// The identities of its scale set.
    pub identities: Vec<Identity>,
    /// In base64, as its OS disk was given it. A later change of the model does not alter it.
    pub custom_data: String,
    /// The empty disks of the model that it was built from or last upgraded to. An upgrade that adds, grows or removes
    /// one is a [`Write`], and no [`VmEvent`].
    #[serde(default)]
    pub data_disks: Vec<DataDisk>,
    /// Whether its disks are on an NVMe controller, and not on a SCSI one.
    #[serde(default)]
    pub nvme: bool,
    pub running: bool,
}

/// A managed data disk that was made blank with its VM, and goes with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataDisk {
    /// Never used again, so a new name is a blank disk. `reimage` keeps the disk, and `reimageAll` does not.
    pub name: String,
    pub lun: u64,
    pub size_gb: u64,
    /// `None`, `ReadOnly` or `ReadWrite`.
    pub caching: String,
    /// Such as `Premium_LRS`.
    pub storage_type: String,
}

/// What an OS disk was made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// `publisher:offer:sku:version` with the version resolved, or a gallery image's id.
    pub name: String,
    /// The `ID` of `/etc/os-release`: `ubuntu`, `rhel`, `sles`, `rocky` or `almalinux`. For a gallery image it is the
    /// first of these that occurs in its id, else `ubuntu`.
    pub os: String,
    /// The `VERSION_ID` of `/etc/os-release`.
    pub os_version: String,
}

/// A size's or an image's processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Architecture {
    X64,
    Arm64,
}

/// A user-assigned managed identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: String,
    pub client_id: String,
    pub principal_id: String,
}

/// Something that Azure did to a VM. A VM that was never allocated has no events.
#[derive(Clone, Debug)]
pub struct VmEvent {
    pub vm: Vm,
    pub change: Change,
    pub cause: Caller,
}

/// A restart is `Stopped`, then `Started`. A reimage of a running VM is `Reimaged` alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It boots for the first time, on a blank disk.
    Created,
    /// It boots again, with its disk as it was.
    Started,
    /// It was powered off or deallocated, or it hangs. It keeps its disk.
    Stopped,
    /// Its disk is lost, and it boots on a blank one with the event's custom data and image.
    Reimaged,
    /// It is powered off for good. ARM lists it as `Deleting` for a while yet.
    Deleted {
        /// Whether its whole scale set, or resource group, is being deleted.
        with_scale_set: bool,
    },
}

/// A PUT, PATCH, POST or DELETE that ARM accepted.
#[derive(Clone, Debug)]
pub struct Write {
    pub caller: Caller,
    /// In upper case.
    pub method: String,
    /// The request's path, without its query.
    pub path: String,
    /// The request's body, or null.
    pub body: Value,
    /// What was written to. A part that a GET shows inside its parent, such as a backend pool or a security rule,
    /// counts as the parent. An action counts as the scale set or instance that it acts on.
    pub resource_id: String,
    /// That resource as a GET returned it before, if it existed.
    pub before: Option<Value>,
    /// That resource as a GET returns it now. `None` if the write deletes it, even if that takes a while.
    pub after: Option<Value>,
}

/// A managed Run Command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The name of the `runCommands` resource.
    pub name: String,
    pub script: String,
    /// The named parameters and protected parameters.
    pub environment: BTreeMap<String, String>,
    /// The values of the parameters that have no name.
    pub arguments: Vec<String>,
    /// After this long Azure drops the command's future. It is not scaled by the speed.
    pub timeout: Duration,
}

/// What a CustomScript extension runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    /// The extension's name.
    pub extension: String,
    pub source: ScriptSource,
}

/// The setting that gives a [`Script`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScriptSource {
    /// `script`: a file in base64, perhaps gzipped.
    Encoded(String),
    /// `commandToExecute`: a line for `/bin/sh -c`.
    Command(String),
}

/// How a command ended. Azure keeps the last 4 KB of each stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// What the nodes add to the report.
#[derive(Clone, Debug, Default)]
pub struct NodesReport {
    /// A VM that is left out is reported as not ready, with no role.
    pub nodes: BTreeMap<VmId, NodeReport>,
    /// Foundings of the clusters that exist now.
    pub clusters_founded: usize,
    /// Each cluster that exists, with its `uid`, `voters`, `learners`, `leader`, `nodes` and `objects`.
    pub clusters: Vec<Value>,
    /// Violations that hold now and may yet clear, such as orphans. The report adds them to the recorded ones.
    pub violations: Vec<String>,
}

/// One node in the report.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeReport {
    /// `server` or `agent`.
    pub role: Option<String>,
    pub ready: bool,
    pub rke2_version: Option<String>,
    /// As RKE2 read it at first start, with token files resolved.
    pub config: Value,
    /// Further fields, shown beside the others.
    #[serde(flatten)]
    pub more: BTreeMap<String, Value>,
}

/// Where a TCP connection starts.
#[derive(Clone, Debug)]
pub enum Source {
    Vm(VmId),
    /// A machine that the sandbox does not model. With a private address it is on a network joined to the target's;
    /// with any other, on the internet.
    Outside(Ipv4Addr),
}

/// A running VM's port at which a connection can arrive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landing {
    pub vm: VmId,
    pub address: Ipv4Addr,
    pub port: u16,
    /// The load balancer sends connections here only while this probe succeeds. NSGs are known to let it in.
    pub probe: Option<Probe>,
    /// This is the source itself, behind an internal load balancer. A connection that is sent here fails.
    pub hairpin: bool,
    /// Its packets arrive with the frontend's address as their destination, not the VM's.
    pub floating: bool,
}

/// A load balancer's health probe, or that which the application health extension sends to `localhost`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub port: u16,
    /// `Tcp`, `Http` or `Https`.
    pub protocol: String,
    pub path: Option<String>,
}

/// What came of a [`Probe`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeReply {
    /// No connection, or no answer in time.
    Silent,
    /// A connection was made, and no HTTP came of it.
    Connected,
    Http {
        status: u16,
        body: String,
    },
}

/// Why packets do not arrive, in words. A VM would see only a timeout.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Blocked(pub String);
