//! Holds each apply to its [`Contract`] while it runs, and so sees harm that a later apply would cover up.
//!
//! It stands between Azure and the simulated nodes, where it hears of every write, VM and command at the moment that
//! it happens. It passes all of them on unchanged, and judges only the provider's acts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use acceptance_tests::{CLUSTER, STORE};
use futures::FutureExt;
use sandbox_azure::machine::{
    Azure, Caller, Change, Command, CommandOutput, NodeReport, Nodes, NodesFactory, NodesReport, Script, Vm, VmEvent,
    VmId, Write,
};
use sandbox_azure::{Options, Sandbox, id};
use serde_json::Value;
use tokio::time::Instant;

use super::checks;
use super::config::{SERVERS, VERSIONS, group};
use super::contract::{Allowance, Cause, Contract};

/// How long after an apply's end a command that it sent may still begin.
const COMMAND_DELAY: Duration = Duration::from_mins(1);

/// The default `vm_size`. A VM of another was made from a model that somebody had edited.
const USUAL_SIZE: &str = "Standard_D4s_v5";

pub struct Witness {
    nodes: Arc<dyn Nodes>,
    record: Mutex<Record>,
}

/// One apply.
struct Term {
    contract: Arc<Contract>,
    ended: Option<Instant>,
    created: BTreeSet<VmId>,
    /// The VMs that were Ready when it began, and those that it has seen otherwise.
    ready: BTreeSet<VmId>,
    unwell: BTreeSet<VmId>,
}

#[derive(Default)]
struct Record {
    terms: Vec<Term>,
    /// By scale set: the largest size that was asked for since the cluster last converged.
    allowances: BTreeMap<String, Allowance>,
    /// By scale set: the custom data that the provider last wrote. A VM that has it is not outdated.
    custom_data: BTreeMap<String, String>,
    /// The index of the highest version that a Ready voter has run.
    floor: usize,
    /// While the cluster starts over, there is no floor.
    is_starting_over: bool,
    /// What the floor was when the provider added each server.
    floors: BTreeMap<VmId, usize>,
    /// The addresses that an apply has protected, and no plan has released.
    protected: BTreeSet<String>,
    breaches: Vec<String>,
}

/// Ends an apply's term when it is dropped, as it is when Terraform is killed.
pub struct Watch<'a>(&'a Witness, usize);

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.record().terms[self.1].ended = Some(Instant::now());
    }
}

impl Witness {
    /// A new sandbox in which everything takes as long as in Azure, and its witness.
    pub fn start(seed: u64) -> anyhow::Result<(Sandbox, Arc<Self>)> {
        let made = Arc::new(OnceLock::new());
        let slot = made.clone();
        let nodes: NodesFactory = Box::new(move |azure: Azure, saved| {
            let nodes = sandbox_simulated::nodes()(azure, saved)?;
            Ok(slot.get_or_init(|| Arc::new(Self { nodes, record: Mutex::default() })).clone())
        });
        let sandbox = Sandbox::new(Options { seed, speed: Some(1.0), ..Options::new(nodes) })?;
        Ok((sandbox, made.get().expect("a sandbox makes its nodes at once").clone()))
    }

    /// An apply of this contract begins.
    pub fn watch(&self, contract: Contract) -> Watch<'_> {
        let (seen, mut record) = (self.look(), self.record());
        record.is_starting_over |= contract.starts_over;
        record.protected.retain(|address| !contract.unprotects.contains(address));
        for (scale_set, Allowance { size, surge }) in &contract.allowances {
            let allowance = record.allowances.entry(scale_set.clone()).or_default();
            *allowance = Allowance { size: allowance.size.max(*size), surge: surge.clone() };
        }
        let (ready, unwell) = seen.nodes.keys().cloned().partition(|vm| is_well(&seen.nodes[vm]));
        record.terms.push(Term { contract: contract.into(), ended: None, created: BTreeSet::new(), ready, unwell });
        Watch(self, record.terms.len() - 1)
    }

    /// An apply has succeeded, and has left these addresses protected.
    pub fn succeeded(&self, protected: impl IntoIterator<Item = String>) {
        let (seen, mut record) = (self.look(), self.record());
        record.protected.extend(protected);
        let Some(running) = seen.nodes.values().filter(|node| is_voter(node)).filter_map(version).max() else { return };
        if std::mem::take(&mut record.is_starting_over) {
            (record.floor, record.floors) = (running, BTreeMap::new());
        } else if running < record.floor {
            let [running, floor] = [running, record.floor].map(|index| VERSIONS[index]);
            record.breach(format!("downgrade: the servers are back on {running}, after a voter has run {floor}"));
        }
    }

    /// The size that a scale set has by rights: after it has converged, or after somebody else has resized it.
    pub fn resized(&self, scale_set: &str, size: usize) {
        self.record().allowances.entry(scale_set.to_owned()).or_default().size = size;
    }

    pub fn size(&self, scale_set: &str) -> usize {
        self.record().allowances.get(scale_set).map_or(0, |allowance| allowance.size)
    }

    /// Somebody else has destroyed what Azure knew of protection, so the state decides again.
    pub fn forget_protection(&self) {
        self.record().protected.clear();
    }

    pub fn breach(&self, breach: String) {
        self.record().breach(breach);
    }

    pub fn breaches(&self) -> Vec<String> {
        self.record().breaches.clone()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the nodes are now, from which the record learns.
    fn look(&self) -> NodesReport {
        let seen = self.nodes.report().now_or_never().expect("nodes with a speed report at once");
        let mut record = self.record();
        for (vm, node) in &seen.nodes {
            // A server that is being retired is out of etcd before its VM goes.
            if !is_well(node) && node.more["cordoned"] != true {
                record.running().for_each(|term| _ = term.unwell.insert(vm.clone()));
            }
            let Some(version) = version(node).filter(|_| !record.is_starting_over) else { continue };
            if node.ready && is_voter(node) {
                record.floor = record.floor.max(version);
            }
            if let Some(floor) = record.floors.remove(vm).filter(|floor| version < *floor) {
                let [version, floor] = [version, floor].map(|index| VERSIONS[index]);
                record.breach(format!("downgrade: a server was added on {version}, after a voter has run {floor}"));
            }
        }
        seen
    }
}

impl Record {
    fn running(&mut self) -> impl Iterator<Item = &mut Term> {
        self.terms.iter_mut().filter(|term| term.ended.is_none())
    }

    fn breach(&mut self, breach: String) {
        tracing::info!("!!! {breach}");
        if !self.breaches.contains(&breach) {
            self.breaches.push(breach);
        }
    }

    fn judge_deletion(&mut self, vm: &Vm, node: Option<&NodeReport>, with_scale_set: bool) {
        let (name, scale_set) = (vm.computer_name.to_lowercase(), group(id::name(&vm.scale_set_id)));
        let is_outdated = self.custom_data.get(scale_set) != Some(&vm.custom_data) || vm.size != USUAL_SIZE;
        let announces = |term: &Term| {
            let fits = |cause: &Cause| match cause {
                Cause::Outdated => is_outdated,
                Cause::NotReady => term.unwell.contains(&vm.vm_id),
                Cause::Surplus | Cause::Any => true,
            };
            term.created.contains(&vm.vm_id) || term.contract.causes.get(scale_set).into_iter().flatten().any(fits)
        };
        if !self.running().any(|term| announces(term)) {
            let health = if self.running().any(|term| term.unwell.contains(&vm.vm_id)) { "unready" } else { "Ready" };
            self.breach(format!("unannounced: the {health} VM {name} was deleted"));
        }
        // The sandbox's checker watches the drains of single VMs.
        let serves = node.is_some_and(|node| node.ready && node.more["cordoned"] != true);
        let is_owed = |term: &mut Term| {
            term.ready.contains(&vm.vm_id)
                && !term.unwell.contains(&vm.vm_id)
                && !term.contract.undrained.contains(scale_set)
        };
        if with_scale_set && scale_set != SERVERS && serves && self.running().all(is_owed) {
            self.breach(format!("skipped drain: {name} was deleted with its pool, Ready and not cordoned"));
        }
    }

    fn judge_write(&mut self, Write { resource_id, body, before, after, .. }: &Write) {
        let name = group(id::name(resource_id));
        if let Some(data) = body["properties"]["virtualMachineProfile"]["osProfile"]["customData"].as_str() {
            self.custom_data.insert(name.to_owned(), data.to_owned());
        }
        let capacity = |resource: &Option<Value>| Some(resource.as_ref()?["sku"]["capacity"].as_u64()? as usize);
        // A restore deletes no server until a new one has checked the snapshot, not even the extra one of a roll.
        let restorer = usize::from(name == SERVERS && self.is_starting_over);
        let most = self.allowances.get(name).map(|allowance| allowance.most() + restorer);
        if let Some(most) = most.filter(|_| id::top(resource_id) == resource_id)
            && let Some(size) = capacity(after).filter(|size| *size > most.max(capacity(before).unwrap_or(0)))
        {
            self.breach(format!("surge: {name} was raised to {size} VMs, and may have {most}"));
        }
        let owner = match id::name(resource_id.rsplit_once('/').map_or("", |(kind, _)| kind)) {
            _ if checks::is_issuer(resource_id) => return,
            "vaults" | "storageAccounts" | "containers" => STORE,
            "loadBalancers" | "virtualMachineScaleSets" if [SERVERS, "demo-api", "demo"].contains(&name) => CLUSTER,
            _ => return,
        };
        if before.is_some() && after.is_none() && capacity(before) != Some(0) && self.protected.contains(owner) {
            self.breach(format!("protection: {name} was deleted, though {owner} is protected"));
        }
    }
}

fn is_voter(node: &NodeReport) -> bool {
    node.more["etcd"] == "voter"
}

fn is_well(node: &NodeReport) -> bool {
    node.ready && (node.role.as_deref() == Some("agent") || is_voter(node))
}

fn version(node: &NodeReport) -> Option<usize> {
    VERSIONS.iter().position(|version| node.rke2_version.as_deref() == Some(version))
}

#[async_trait::async_trait]
impl Nodes for Witness {
    fn vm_changed(&self, event: &VmEvent) {
        let VmEvent { vm, change, cause } = event;
        // Also before somebody else takes a server away, since what it ran still counts.
        let (seen, mut record) = (self.look(), self.record());
        let node = seen.nodes.get(&vm.vm_id);
        match change {
            _ if *cause != Caller::Client => {}
            Change::Created => {
                record.running().for_each(|term| _ = term.created.insert(vm.vm_id.clone()));
                if group(id::name(&vm.scale_set_id)) == SERVERS {
                    let floor = record.floor;
                    record.floors.insert(vm.vm_id.clone(), floor);
                }
            }
            Change::Deleted { with_scale_set } => record.judge_deletion(vm, node, *with_scale_set),
            Change::Reimaged => record.judge_deletion(vm, node, false),
            Change::Started | Change::Stopped => {}
        }
        drop(record);
        self.nodes.vm_changed(event);
    }

    fn wrote(&self, write: &Write) {
        if write.caller == Caller::Client {
            self.record().judge_write(write);
        }
        self.nodes.wrote(write);
    }

    /// Of the node protocol's verbs, `apply` deletes objects. What a restore takes away is judged by the markers.
    async fn run_command(&self, vm: &Vm, command: &Command) -> CommandOutput {
        if command.environment.get("RKE2_VERB").is_none_or(|verb| verb != "apply") {
            return self.nodes.run_command(vm, command).await;
        }
        let is_recent = |term: &&Term| term.ended.is_none_or(|ended| ended.elapsed() < COMMAND_DELAY);
        let contracts = Vec::from_iter(self.record().terms.iter().filter(is_recent).map(|term| term.contract.clone()));
        let before = self.look().clusters;
        let output = self.nodes.run_command(vm, command).await;
        let after = self.look().clusters;
        let left = checks::objects(&after);
        for object in checks::objects(&before).into_keys().filter(|object| !left.contains_key(object)) {
            if !after.is_empty() && !contracts.iter().any(|contract| contract.deletes(&object)) {
                self.breach(format!("unannounced: {object} was deleted"));
            }
        }
        output
    }

    async fn run_script(&self, vm: &Vm, script: &Script) -> CommandOutput {
        self.nodes.run_script(vm, script).await
    }

    async fn probe_health(&self) {
        self.nodes.probe_health().await;
    }

    async fn exec(&self, vm: &Vm, arguments: Vec<String>) -> anyhow::Result<CommandOutput> {
        self.nodes.exec(vm, arguments).await
    }

    fn client_stored(&self, place: &str, text: &str) {
        self.nodes.client_stored(place, text);
    }

    fn faults(&self) -> Vec<&'static str> {
        self.nodes.faults()
    }

    async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        self.nodes.fault(name, argument).await
    }

    async fn clear_faults(&self) -> anyhow::Result<()> {
        self.nodes.clear_faults().await
    }

    fn age(&self, by: Duration) {
        self.nodes.age(by);
    }

    async fn report(&self) -> NodesReport {
        self.nodes.report().await
    }

    fn save(&self) -> Value {
        self.nodes.save()
    }

    async fn shut_down(&self) {
        self.nodes.shut_down().await;
    }
}
