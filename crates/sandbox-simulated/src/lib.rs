//! Nodes modelled in memory.
//!
//! All state is in one [`World`] behind one lock. What runs on a VM or in a cluster is a [`Program`] that reads its
//! place from that state, goes as far as it can, and ends. So nothing polls, and a saved world simply starts its
//! programs again.
//!
//! `state` holds the data and imports nothing above it. The other modules each add one subject's rules to [`World`].

mod access;
mod addons;
mod admission;
mod api;
mod attempt;
mod boot;
mod bootstrap;
mod commands;
mod faults;
mod health;
mod jobs;
mod joining;
mod membership;
mod network;
mod object_names;
mod objects;
mod openings;
mod power;
mod replica;
mod report;
mod rke2;
mod session;
mod simulation;
mod snapshots;
mod state;
mod statestore;
mod supervisor;
#[cfg(test)]
mod tests;
mod trust;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use sandbox_azure::machine::{Command, CommandOutput, Nodes, NodesFactory, NodesReport, Script, Vm, VmEvent, Write};
use serde_json::Value;
use tokio::sync::watch;

use self::session::Session;
use self::simulation::Simulation;
use self::state::agenda::{Agenda, Driver, Program, Unit};
use self::state::world::World;

/// Nodes modelled in memory. `--nodes simulated` uses them.
pub fn nodes() -> NodesFactory {
    Box::new(|azure, saved| {
        let simulation = Arc::new_cyclic(|this: &Weak<Simulation>| Simulation {
            world: Mutex::new(World::new(azure.clone(), Agenda::new(azure.clone(), this.clone()))),
            changed: watch::Sender::new(()),
            azure,
        });
        if let Some(saved) = saved.filter(|saved| !saved.is_null()) {
            simulation.change(|world| world.load(saved))?;
        }
        Ok(Arc::new(Simulated(simulation)))
    })
}

#[async_trait]
impl Driver for Simulation {
    fn amend(&self, change: &mut dyn FnMut(&mut Agenda) -> bool) -> bool {
        self.change(|world| change(&mut world.agenda))
    }

    async fn run(self: Arc<Self>, program: &Program) {
        match program {
            Program::Addons(cluster) => addons::run(&self, *cluster).await,
            Program::Learner(cluster) => self.change(|world| world.judge_learner(*cluster)),
            Program::RootCa(cluster) => self.change(|world| world.publish_root(*cluster)),
            Program::On(vm, unit) => {
                let Some(session) = Session::open(&self, vm) else { return };
                match unit {
                    Unit::Boot => boot::run(&session).await,
                    Unit::Patience => session.change(|world| world.lose_patience(vm)).await,
                    Unit::Rke2 => session.change(|world| world.run_rke2(vm)).await,
                    Unit::Audit => access::audit::run_timer(&session).await,
                    Unit::Job => jobs::run(&session).await,
                    Unit::Replica => drop(replica::pass(&session, 0).await),
                    Unit::Schedule => snapshots::run_scheduled(&session).await,
                }
            }
        }
    }
}

struct Simulated(Arc<Simulation>);

#[async_trait]
impl Nodes for Simulated {
    fn vm_changed(&self, event: &VmEvent) {
        self.0.change(|world| world.vm_changed(event));
    }

    fn wrote(&self, write: &Write) {
        self.0.change(|world| world.wrote(write));
    }

    async fn run_command(&self, vm: &Vm, command: &Command) -> CommandOutput {
        let output = commands::run(&self.0, vm, command).await;
        self.0.change(|world| world.checker.ran(&self.0.azure, vm, command, &output));
        output
    }

    async fn run_script(&self, vm: &Vm, script: &Script) -> CommandOutput {
        self.0.pause(10).await;
        self.0.change(|world| world.run_script(&vm.vm_id, script))
    }

    async fn probe_health(&self) {
        self.0.settle().await;
        self.0.probe();
    }

    async fn exec(&self, vm: &Vm, arguments: Vec<String>) -> anyhow::Result<CommandOutput> {
        access::exec(&self.0, &vm.vm_id, &arguments).await
    }

    fn client_stored(&self, place: &str, text: &str) {
        self.0.change(|world| world.checker.client_stored(&self.0.azure, place, text));
    }

    fn faults(&self) -> Vec<&'static str> {
        faults::USAGE.into()
    }

    async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        self.0.settle().await;
        self.0.change(|world| world.fault(name, argument))?;
        self.0.settle().await;
        Ok(())
    }

    async fn clear_faults(&self) -> anyhow::Result<()> {
        self.0.change(World::clear_faults);
        self.0.settle().await;
        Ok(())
    }

    fn age(&self, by: Duration) {
        self.0.change(|world| world.age(by));
    }

    async fn report(&self) -> NodesReport {
        self.0.settle().await;
        self.0.read(World::report)
    }

    fn save(&self) -> Value {
        self.0.read(World::save)
    }

    async fn shut_down(&self) {
        self.0.settle().await;
        self.0.change(|world| world.agenda.cancel_all());
    }
}
