//! What can happen to a cluster between its create and its destroy. Each episode ends with an empty plan.

use acceptance_tests::CLUSTER;
use anyhow::{Result, ensure};
use sandbox_azure::json::text;

use super::config::{Config, Extent, GENERAL};
use super::operator::{self, Ending};
use super::{Story, checks, faults};
use crate::terraform::Action;
use crate::wire::Troubles;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Episode {
    Change,
    Revert,
    Restore,
    BlockedDrains,
    FailingServers,
    FailingAgents,
    OldState,
    Import,
    Denial,
    DeadNodes,
    Protection,
    Drift,
    Rotation,
    Access,
    Replace,
}

/// Each episode, and how often it is chosen.
const WEIGHTS: [(Episode, usize); 15] = [
    (Episode::Change, 5),
    (Episode::Revert, 3),
    (Episode::Restore, 4),
    (Episode::BlockedDrains, 1),
    (Episode::FailingServers, 1),
    (Episode::FailingAgents, 1),
    (Episode::OldState, 3),
    (Episode::Import, 2),
    (Episode::Denial, 3),
    (Episode::DeadNodes, 3),
    (Episode::Protection, 2),
    (Episode::Drift, 7),
    (Episode::Rotation, 6),
    (Episode::Access, 4),
    (Episode::Replace, 3),
];

/// How often an apply is tried against a lasting fault. That is more than the snapshots that are kept.
const RETRIES: usize = 4;

/// What the caller can be denied, as the sandbox's faults and their arguments.
const DENIALS: [(&str, Option<&str>); 10] = [
    ("deny-action", Some("*/runCommands/*")),
    ("deny-action", Some("*/runCommands/write")),
    ("deny-action", Some("*/runCommands/read")),
    ("deny-action", Some("Microsoft.Compute/*/delete*")),
    ("deny-action", Some("Microsoft.Network/*/write")),
    ("deny-read", Some("demo-api")),
    ("deny-read", Some("demo-server")),
    ("deny-read", Some("demo-general")),
    ("deny-role-assignments", None),
    ("deny-vault", None),
];

impl Episode {
    pub fn choose(chance: &mut fastrand::Rng) -> Self {
        let lots = Vec::from_iter(WEIGHTS.into_iter().flat_map(|(episode, weight)| vec![episode; weight]));
        lots[chance.usize(..lots.len())]
    }

    /// Gives the cluster what this episode needs from the start.
    pub fn prepare(self, config: &mut Config, chance: &mut fastrand::Rng) {
        let agents = match self {
            Self::BlockedDrains | Self::DeadNodes => chance.usize(2..=4),
            Self::FailingAgents | Self::Denial => chance.usize(1..=2),
            _ => config.pools[GENERAL],
        };
        config.pools.insert(GENERAL, agents);
        config.autoscaled |= matches!(self, Self::BlockedDrains | Self::FailingAgents) && chance.bool();
        config.keeps_few |= self == Self::FailingServers;
    }
}

impl Story {
    pub async fn play(&mut self, episode: Episode) -> Result<()> {
        match episode {
            Episode::Change => {
                self.edit();
                self.converge().await
            }
            Episode::Revert => self.revert().await,
            Episode::Restore => self.restore().await,
            Episode::BlockedDrains => {
                self.tell("retries against blocked drains");
                self.config.agent_generation += 1;
                self.retry("block-evictions", None).await
            }
            Episode::FailingServers => self.fail_servers().await,
            Episode::FailingAgents => self.fail_agents().await,
            Episode::OldState => self.use_old_state().await,
            Episode::Import => self.lose_state().await,
            Episode::Denial => self.deny().await,
            Episode::DeadNodes => self.kill_nodes().await,
            Episode::Protection => self.protect().await,
            Episode::Drift => self.drift().await,
            Episode::Rotation => self.rotate().await,
            Episode::Access => self.change_access().await,
            Episode::Replace => self.replace_node().await,
        }
    }

    /// Makes any edit to the configuration.
    pub(super) fn edit(&mut self) {
        match self.chance.usize(..10) {
            9 => self.edit_access(),
            8 => {
                self.config.has_moved ^= true;
                self.tell("edit: a move to other scale sets");
            }
            0 | 1 => {
                self.config.servers = [1, 1, 3, 3, 3, 5][self.chance.usize(..6)];
                if !self.config.autoscaled {
                    self.config.pools.insert(GENERAL, self.chance.usize(..4));
                }
                self.config.edition += 1;
                self.tell("edit: sizes");
            }
            2..=4 => {
                self.config.upgrade();
                self.tell("edit: an upgrade");
            }
            _ => self.edit_in_place(),
        }
    }

    /// Makes an edit that replaces no node.
    fn edit_in_place(&mut self) {
        match self.chance.usize(..4) {
            0 => {
                self.config.tag += 1;
                self.tell("edit: tags");
            }
            1 => {
                if self.config.pools.remove("spare").is_none() {
                    self.config.pools.insert("spare", 1);
                }
                self.config.edition += 1;
                self.tell("edit: a pool comes or goes");
            }
            _ => {
                self.config.edition += self.chance.u32(1..=2);
                self.config.workloads = std::array::from_fn(|_| self.chance.bool());
                self.tell("edit: labels, taints and objects");
            }
        }
    }

    /// Interrupts a roll at any point, and takes its edit back.
    async fn revert(&mut self) -> Result<()> {
        let before = self.config.clone();
        if self.chance.usize(..3) == 0 {
            self.tell("a reverted roll");
            self.config.generation += 1;
        } else if self.chance.usize(..3) == 0 {
            self.tell("a reverted move");
            self.config.has_moved ^= true;
        } else if self.chance.usize(..3) == 0 {
            self.tell("a reverted edit of access");
            self.edit_access();
        } else {
            self.tell("a reverted upgrade");
            self.perhaps_back_up().await?;
            self.config.upgrade();
        }
        if self.chance.usize(..3) == 0 {
            self.try_under_faults().await?;
        } else {
            let crash_after = Some(self.chance.u64(..20 + 20 * before.servers as u64));
            self.try_once(Troubles { crash_after, ..Troubles::default() }).await;
            self.disturb().await;
        }
        self.config = before;
        self.settle().await
    }

    async fn restore(&mut self) -> Result<()> {
        self.back_up().await?;
        if self.chance.bool() {
            match self.chance.usize(..4) {
                0 => self.edit(),
                _ => self.edit_in_place(),
            }
            self.settle().await?;
        }
        let report = self.sandbox.report().await;
        let servers: Vec<_> = checks::of_role(&report, "server").collect();
        let (name, lost) = match self.chance.usize(..5) {
            0 | 1 => ("restore a live cluster", 0),
            2 => ("restore after losing quorum", servers.len() / 2 + 1),
            3 => ("restore after losing every server", servers.len()),
            _ => {
                self.config.extent = Extent::Statestore;
                self.settle().await?;
                self.config.extent = Extent::Everything;
                ("restore into a new cluster", 0)
            }
        };
        self.tell(name);
        for server in &servers[..lost] {
            faults::act_on(&self.sandbox, &server.id, "delete").await?;
        }
        if self.chance.usize(..3) == 0 {
            self.edit_in_place();
        }
        self.ask_for_restore();
        self.converge().await
    }

    /// Applies again and again while a fault lasts, and then heals it.
    async fn retry(&mut self, fault: &str, argument: Option<&str>) -> Result<()> {
        self.sandbox.fault(fault, argument).await?;
        for _ in 0..RETRIES {
            let crash_after = (self.chance.usize(..4) == 0).then(|| self.chance.u64(..20));
            self.count("retries against a lasting fault");
            self.try_once(Troubles { crash_after, ..Troubles::default() }).await;
            self.check_witness()?;
        }
        self.heal().await?;
        self.settle().await
    }

    async fn fail_servers(&mut self) -> Result<()> {
        self.tell("retries against failing servers");
        self.back_up().await?;
        self.back_up().await?;
        self.backup = None;
        self.config.upgrade();
        let fault = ["never-ready", "rke2-exits"][self.chance.usize(..2)];
        self.retry(fault, Some("server")).await
    }

    async fn fail_agents(&mut self) -> Result<()> {
        if self.chance.bool() {
            self.tell("retries of a roll against failing agents");
            self.config.agent_generation += 1;
        } else {
            self.tell("retries of a repair against failing agents");
            self.kill("agent", usize::MAX).await?;
        }
        self.retry("never-ready", Some("agent")).await
    }

    /// A colleague keeps a copy of the state, or a plan made from it, and applies it after the world has moved on.
    async fn use_old_state(&mut self) -> Result<()> {
        let (mut theirs, mut their_config) = (self.state.clone(), self.config.clone());
        if self.chance.usize(..4) == 0 {
            self.tell("restore a live cluster");
            self.back_up().await?;
            self.ask_for_restore();
        } else {
            self.edit();
        }
        match self.chance.bool() {
            true => their_config = self.config.clone(),
            false => their_config.edition += 3,
        }
        let (wire, wanted) = (self.connect(Troubles::default()), their_config.resources());
        let saved = match self.chance.bool() {
            true => Some(operator::plan(&self.witness, &wire, &theirs, &wanted, &[]).await),
            false => None,
        };
        self.settle().await?;
        self.write_marker().await?;
        if self.chance.usize(..4) == 0 {
            self.tell("dead nodes: one agent");
            self.kill("agent", 1).await?;
        }

        let which = if their_config == self.config { "the same configuration" } else { "an old configuration" };
        self.tell_of(if saved.is_some() { "an old saved plan" } else { "an old state" }, which);
        let plan = match saved {
            Some(saved) => saved,
            None => operator::plan(&self.witness, &wire, &theirs, &wanted, &[]).await,
        };
        operator::apply(&self.witness, &wire, &mut theirs, plan).await;
        self.changes += 1;
        // A pool that only the colleague's state has is theirs to destroy.
        if their_config.pools.keys().any(|pool| !self.config.pools.contains_key(pool)) {
            self.state = theirs;
        }
        self.settle().await
    }

    /// Imports everything into an empty state, and applies the HCL that Terraform generates, or the user's own.
    async fn lose_state(&mut self) -> Result<()> {
        self.import_all().await?;
        if self.chance.usize(..4) == 0 {
            self.tell("an import under the user's HCL");
            self.edit_in_place();
        } else {
            self.tell("an import with generated HCL");
            self.apply_generated().await?;
        }
        self.settle().await
    }

    async fn import_all(&mut self) -> Result<()> {
        let lost = std::mem::take(&mut self.state);
        for address in lost.addresses() {
            self.import(text(&lost.attributes(address)["id"])).await?;
        }
        Ok(())
    }

    /// An edit of a tag follows, since the first plan may be empty.
    async fn apply_generated(&mut self) -> Result<()> {
        let (wire, mut wanted) = (self.connect(Troubles::default()), self.state.generate_configuration());
        for _ in 0..2 {
            let plan = operator::plan(&self.witness, &wire, &self.state, &wanted, &[]).await;
            ensure!(plan.diffs().all(|it| it.action == Action::Update), "an import plans {:?}", plan.changes());
            let ending = operator::apply(&self.witness, &wire, &mut self.state, plan).await;
            ensure!(!matches!(ending, Ending::Failed(_)), "dead end: generated HCL ends with {ending:?}");
            wanted.iter_mut().for_each(|(_, settings)| settings["tags"]["imported"] = "yes".into());
            self.changes += 1;
        }
        self.check_witness()
    }

    /// Tries an edit, or the end of the pools, while the caller lacks a permission.
    async fn deny(&mut self) -> Result<()> {
        let (fault, argument) = DENIALS[self.chance.usize(..DENIALS.len())];
        self.tell_of("a denied permission", argument.unwrap_or(fault));
        if self.chance.bool() {
            self.tell("edit: the pools go");
            self.config.pools.clear();
        } else {
            self.edit();
        }
        self.sandbox.fault(fault, argument).await?;
        let before = self.state.clone();
        self.try_once(Troubles::default()).await;
        for address in before.addresses().filter(|address| self.state.attributes(address).is_null()) {
            let exists = self.sandbox.azure().resource(text(&before.attributes(address)["id"])).is_some();
            ensure!(!exists, "unknown taken for absent: {address} has left the state, and still exists");
        }
        self.heal().await?;
        self.settle().await
    }

    /// Nodes die inside VMs that keep running, and stay dead.
    async fn kill_nodes(&mut self) -> Result<()> {
        let (what, agents, servers) = match self.chance.usize(..6) {
            0 => ("dead nodes: one agent", 1, 0),
            1 | 2 => ("dead nodes: all agents", usize::MAX, 0),
            3 | 4 => ("dead nodes: a server and an agent", 1, 1),
            _ => ("dead nodes: all", usize::MAX, usize::MAX),
        };
        self.tell(what);
        if servers > self.config.servers / 2 {
            self.back_up().await?;
            self.may_lose_data = true;
        }
        self.kill("agent", agents).await?;
        self.kill("server", servers).await?;
        if self.chance.bool() {
            self.edit_in_place();
        }
        if self.chance.bool() {
            let troubles = faults::of_process(&mut self.chance, &mut self.tally);
            self.try_once(troubles).await;
            self.disturb().await;
        }
        self.settle().await
    }

    async fn kill(&mut self, role: &str, count: usize) -> Result<()> {
        let report = self.sandbox.report().await;
        let mut nodes = Vec::from_iter(checks::of_role(&report, role));
        self.chance.shuffle(&mut nodes);
        for vm in nodes.into_iter().take(count) {
            tracing::info!("{} dies", vm.name);
            self.sandbox.fault("kill-node", Some(&vm.name)).await?;
        }
        self.disturb().await;
        Ok(())
    }

    /// Turns protection on, and then tries to get round it.
    async fn protect(&mut self) -> Result<()> {
        let (mut old, mut old_config) = (self.state.clone(), self.config.clone());
        let wire = self.connect(Troubles::default());
        let way = self.chance.usize(..5);
        old_config.edition += 1;
        let saved = match way {
            0 => Some(operator::plan(&self.witness, &wire, &old, &[], &[]).await),
            1 => Some(operator::plan(&self.witness, &wire, &old, &old_config.resources(), &[]).await),
            _ => None,
        };
        self.config.protected = true;
        self.tell("protection is turned on");
        self.converge().await?;

        self.tell(
            [
                "protection: an old plan of a destroy",
                "protection: an old plan of an edit, then a destroy",
                "protection: a destroy from an old state",
                "protection: -replace from an old state",
                "protection: a destroy after an import",
            ][way],
        );
        if let Some(saved) = saved {
            operator::apply(&self.witness, &wire, &mut old, saved).await;
        }
        if way == 4 {
            self.import_all().await?;
            self.apply_generated().await?;
            old = self.state.clone();
        }
        let (wanted, replace) = if way == 3 { (old_config.resources(), &[CLUSTER][..]) } else { (Vec::new(), &[][..]) };
        let plan = operator::plan(&self.witness, &wire, &old, &wanted, replace).await;
        operator::apply(&self.witness, &wire, &mut old, plan).await;

        if self.chance.bool() {
            self.tell("protection is turned off");
            self.config.protected = false;
        }
        self.settle().await
    }

    /// Somebody else edits or deletes a resource, perhaps just before a change.
    async fn drift(&mut self) -> Result<()> {
        self.perhaps_back_up().await?;
        let before = self.infrastructure();
        self.edit_from_outside().await?;
        self.disturb().await;
        match self.chance.usize(..6) {
            0 => {
                self.config.upgrade();
                self.tell("edit: an upgrade");
            }
            1 => {
                self.config.edition += 1;
                self.tell("edit: labels, taints and objects");
            }
            _ => {}
        }
        if self.chance.usize(..4) == 0 {
            let troubles = faults::of_process(&mut self.chance, &mut self.tally);
            self.try_once(troubles).await;
            self.disturb().await;
        }
        self.settle().await?;
        let after = self.infrastructure();
        let (lost, new) = (Vec::from_iter(before.difference(&after)), Vec::from_iter(after.difference(&before)));
        ensure!(before == after, "unmended: the plan is empty, and Azure has {new:?} in place of {lost:?}");
        Ok(())
    }

    async fn perhaps_back_up(&mut self) -> Result<()> {
        if self.chance.bool() { self.back_up().await } else { Ok(()) }
    }
}
