//! The episode in which somebody replaces one node with the command `replace`, and is perhaps cut off.

use std::collections::BTreeSet;

use acceptance_tests::CLUSTER;
use anyhow::{Context, Result, anyhow, ensure};
use sandbox_azure::json::text;
use sandbox_azure::{Report, id};

use super::config::group;
use super::contract::Contract;
use super::{Story, faults};
use crate::provider;
use crate::wire::Troubles;

impl Story {
    pub(super) async fn replace_node(&mut self) -> Result<()> {
        let before = self.sandbox.report().await;
        let victim = self.chance.choice(&before.vms).context("a node")?;
        self.tell_of("the command replace", &victim.name);
        let contract = || Contract::replacing(group(id::name(id::parent(&victim.id))));

        if self.chance.usize(..3) != 0 {
            faults::of_azure(&self.sandbox, &mut self.chance, &mut self.tally).await?;
            let troubles = faults::of_process(&mut self.chance, &mut self.tally);
            let ending = self.run_replace(&victim.name, contract(), troubles).await;
            self.heal().await?;
            if ending.is_err() {
                self.tell("an apply after a replace that did not end");
                return self.settle().await;
            }
        } else {
            let ending = self.run_replace(&victim.name, contract(), Troubles::default()).await;
            ending.map_err(|error| anyhow!("dead end: replace fails in calm: {error}"))?;
            self.disturb().await;
        }

        let vm_ids = |report: &Report| BTreeSet::from_iter(report.vms.iter().map(|vm| vm.vm_id.clone()));
        let (had, has) = (vm_ids(&before), vm_ids(&self.sandbox.report().await));
        let gone = Vec::from_iter(had.difference(&has));
        ensure!(gone == [&victim.vm_id] && had.len() == has.len(), "unannounced: replace made {has:?} of {had:?}");
        self.settle().await
    }

    async fn run_replace(&mut self, node: &str, contract: Contract, troubles: Troubles) -> Result<String, String> {
        let (wire, cluster) = (self.connect(troubles), self.state.attributes(CLUSTER));
        self.changes += 1;
        let _watch = self.witness.watch(contract);
        tokio::select! {
            biased;
            () = wire.crash.notified() => Err("it crashed".into()),
            ending = Box::pin(provider::replace(&wire, text(&cluster["id"]), node)) => ending,
        }
    }
}
