//! The sandbox's side of the nodes that run programs.

mod addons;
mod balancer;
mod blocker;
mod cables;
mod credentials;
mod disks;
mod dns;
mod download;
mod extensions;
mod faults;
mod fleet;
mod image;
mod judge;
mod machine;
mod memory;
mod network;
mod platform;
mod power;
mod release;
mod report;
mod rke2;
mod services;
mod stand_ins;
mod view;
mod volumes;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use sandbox_azure::machine::{Command, CommandOutput, Nodes, NodesFactory, NodesReport, Script, Vm, VmEvent, Write};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::disks::Disks;
use self::fleet::Fleet;
use self::image::Image;
use self::platform::Platform;
use self::rke2::Rke2;
pub use self::rke2::Sources;
use self::worker::Task;
use crate::pki::Pair;

/// What runs in the VMs.
#[derive(Clone)]
pub enum Kind {
    /// The scripts, etcd and Kubernetes' control plane, among stand-ins.
    Real,
    /// A whole Linux, with RKE2 itself.
    Rke2(Sources),
}

/// Makes the nodes, in a process that [`super::isolate`] started.
pub fn nodes(kind: Kind) -> NodesFactory {
    Box::new(|azure, _| {
        ensure!(
            azure.vms().is_empty(),
            "this state holds {} VMs from an earlier run, and real nodes do not outlive their run. Apply and destroy in \
             one run, as in `rke2-sandbox run --nodes real -- bash`; to start afresh, delete the state directory and \
             Terraform's state",
            azure.vms().len()
        );
        let authority = Pair::authority("rke2-sandbox image authority")?;
        let has_stand_ins = matches!(kind, Kind::Real);
        let disks = if has_stand_ins { Disks::in_memory()? } else { Disks::in_file()? };
        let hasty = azure.scaled(Duration::from_secs(3600)).is_zero();
        let platform: Box<dyn Platform> = match kind {
            Kind::Real => Box::new(Image::new(disks.clone(), &authority.cert, hasty)?),
            Kind::Rke2(sources) => Box::new(Rke2::new(disks.clone(), sources, &authority.cert)?),
        };
        let (fleet, (tasks, queue)) = (Arc::new(Fleet::new(azure.clone(), disks, platform)), mpsc::unbounded_channel());
        network::bring_up()?;
        services::start(fleet.clone(), &authority)?;
        azure.spawn(fleet.clone().work(queue));
        if !hasty {
            azure.spawn(extensions::keep_probing(fleet.clone()));
        }
        if has_stand_ins {
            azure.spawn(addons::run(fleet.clone()));
        } else {
            azure.spawn(judge::watch(fleet.clone()));
        }
        Ok(Arc::new(Real { fleet, tasks }))
    })
}

fn failed(error: anyhow::Error) -> CommandOutput {
    CommandOutput { exit_code: 1, stdout: String::new(), stderr: format!("rke2-sandbox: {error:#}") }
}

struct Real {
    fleet: Arc<Fleet>,
    tasks: mpsc::UnboundedSender<Task>,
}

impl Real {
    fn queue(&self, task: Task) {
        // The queue closes only when the sandbox ends.
        let _ = self.tasks.send(task);
    }

    /// Waits until everything that Azure has done so far has taken effect.
    async fn settle(&self) {
        let (done, mut waiting) = mpsc::channel(1);
        self.queue(Task::Settle(done));
        waiting.recv().await;
    }
}

#[async_trait]
impl Nodes for Real {
    fn vm_changed(&self, event: &VmEvent) {
        self.queue(Task::Vm(Box::new(event.clone())));
    }

    fn wrote(&self, write: &Write) {
        self.queue(Task::Write(Box::new(write.clone())));
    }

    async fn run_command(&self, vm: &Vm, command: &Command) -> CommandOutput {
        self.settle().await;
        let run = async {
            let door = self.fleet.door(&vm.vm_id).context("the VM is not running")?;
            judge::command(&self.fleet, vm, command, door.run(command)).await
        };
        run.await.unwrap_or_else(failed)
    }

    async fn run_script(&self, vm: &Vm, script: &Script) -> CommandOutput {
        self.settle().await;
        extensions::run_script(&self.fleet, vm, script).await.unwrap_or_else(failed)
    }

    async fn probe_health(&self) {
        self.settle().await;
        extensions::probe_all(&self.fleet).await;
    }

    async fn exec(&self, vm: &Vm, arguments: Vec<String>) -> anyhow::Result<CommandOutput> {
        self.settle().await;
        self.fleet.door(&vm.vm_id).context("the VM is not running")?.exec(arguments).await
    }

    fn client_stored(&self, place: &str, text: &str) {
        self.fleet.state().checker.client_stored(&self.fleet.azure, place, text);
    }

    fn faults(&self) -> Vec<&'static str> {
        self.fleet.platform.faults().into()
    }

    async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        faults::turn_on(&self.fleet, name, argument).await
    }

    async fn clear_faults(&self) -> anyhow::Result<()> {
        faults::clear(&self.fleet).await
    }

    fn age(&self, _: Duration) {
        eprintln!("rke2-sandbox: real nodes keep the host's clock, so only Azure's side has aged");
    }

    async fn report(&self) -> NodesReport {
        self.settle().await;
        report::report(&self.fleet).await
    }

    fn save(&self) -> Value {
        json!({ "format": 1, "nodes": "real" })
    }

    async fn shut_down(&self) {
        self.settle().await;
        self.fleet.power_off_all().await;
    }
}
