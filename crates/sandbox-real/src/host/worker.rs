//! Carries out what Azure does to the VMs and the network, one thing at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use sandbox_azure::machine::{Change, Vm, VmEvent, Write};
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use super::fleet::Fleet;
use super::judge;
use super::machine::Machine;
use super::network::Network;
use super::power::{Halt, Running};
use crate::files;

pub enum Task {
    Vm(Box<VmEvent>),
    Write(Box<Write>),
    /// It is dropped when all that came before it is done.
    Settle(mpsc::Sender<()>),
}

impl Fleet {
    /// Carries out the tasks in order, and keeps the network as Azure has it.
    pub async fn work(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Task>) {
        let mut network = Network::default();
        loop {
            // An operation that ends later, and gives a frontend its address, comes with no task.
            let task = tokio::time::timeout(Duration::from_secs(1), queue.recv()).await;
            let outcome = match task {
                Ok(None) => return,
                Ok(Some(Task::Vm(event))) => self.change(&event, &mut network).await.context(event.vm.computer_name),
                Ok(Some(Task::Write(write))) => {
                    self.state().checker.wrote(&self.azure, &write);
                    match write.resource_id.to_lowercase().contains("/microsoft.network/") {
                        true => {
                            super::judge::notice(&self);
                            super::credentials::judge(&self);
                            network.sync(&self.azure).await
                        }
                        false => Ok(()),
                    }
                }
                Ok(Some(Task::Settle(_waiter))) => network.sync_frontends(&self.azure).await,
                Err(_) => network.sync_frontends(&self.azure).await,
            };
            if let Err(error) = outcome.and(self.follow_halts().await) {
                eprintln!("rke2-sandbox: real nodes: {error:#}");
            }
        }
    }

    async fn change(&self, event: &VmEvent, network: &mut Network) -> anyhow::Result<()> {
        let VmEvent { vm, change, .. } = event;
        judge::vm_changed(self, event).await;
        let power = self.state().machines.get_mut(&vm.vm_id).and_then(|machine| machine.power.take());
        if let Some(running) = power {
            running.stop().await?;
        }
        match change {
            Change::Stopped => return Ok(()),
            Change::Deleted { .. } => {
                self.state().machines.remove(&vm.vm_id);
                // Gigabytes take a while to remove.
                return block_in_place(|| files::remove(self.disks.of(vm)));
            }
            Change::Created | Change::Reimaged => {
                block_in_place(|| self.platform.write_disk(vm))?;
                let (vm, disk) = (vm.clone(), self.disks.of(vm));
                let machine = Machine {
                    vm,
                    disk,
                    power: None,
                    cluster: None,
                    superseded: false,
                    told_by_client: None,
                    kube: None,
                };
                self.state().machines.insert(machine.vm.vm_id.clone(), machine);
            }
            Change::Started => {}
        }
        if vm.running {
            network.sync(&self.azure).await?;
            self.power_on(vm).await?;
        }
        Ok(())
    }

    async fn power_on(&self, vm: &Vm) -> anyhow::Result<()> {
        let running = self.platform.power_on(vm).await?;
        self.state().machines.get_mut(&vm.vm_id).context("it has no disk")?.power = Some(running);
        Ok(())
    }

    /// Boots a VM again if it has rebooted itself. Azure hears nothing of that.
    async fn follow_halts(&self) -> anyhow::Result<()> {
        let halted = |machine: &mut Machine| {
            let halt = machine.power.as_mut()?.halt()?;
            Some((machine.vm.clone(), halt, machine.power.take()?))
        };
        let Some((vm, halt, running)) = self.state().machines.values_mut().find_map(halted) else { return Ok(()) };
        running.stop().await?;
        match halt {
            Halt::Reboot => self.power_on(&vm).await.context(vm.computer_name),
            Halt::PowerOff => Ok(()),
            Halt::Crash(console) => anyhow::bail!("{} has crashed: {console}", vm.computer_name),
        }
    }

    pub async fn power_off_all(&self) {
        let all: Vec<_> = self.state().machines.values_mut().filter_map(|machine| machine.power.take()).collect();
        futures::future::join_all(all.into_iter().map(Running::stop)).await;
    }
}
