//! One seed's story: a create, one or two episodes and a destroy. The seed decides all chance.
//!
//! The story is judged as a user could judge it: by what plans and errors say, and by the sandbox's record. Nothing
//! here reads the provider's internals.
//!
//! | Module | Job |
//! |---|---|
//! | `config`, `episodes`, `faults`, `drift` | What the user writes, and what happens to it |
//! | `access`, `replace`, `rotation` | The episodes that have checks of their own |
//! | `operator`, `advice` | Planning and applying until the plan is empty, and taking the ways on that errors name |
//! | `contract`, `witness` | What a plan announced, and whether its apply kept to that |
//! | `checks` | What must hold once the plan is empty |

mod access;
mod advice;
mod checks;
mod config;
mod contract;
mod drift;
mod episodes;
mod faults;
mod operator;
mod replace;
mod rotation;
mod witness;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use acceptance_tests::{CLUSTER, STORE};
use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use sandbox_azure::Sandbox;
use sandbox_azure::json::{items, text};
use serde_json::{Value, json};
use tokio::time::Instant;

use self::config::{Config, Extent};
use self::episodes::Episode;
use self::witness::Witness;
use crate::terraform::{self, State};
use crate::wire::Troubles;
use crate::{provider, simulation};

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// How many snapshots the servers' schedule can add in one episode: one each, with the surge.
const SCHEDULED: usize = 6;

struct Story {
    sandbox: Sandbox,
    witness: Arc<Witness>,
    chance: fastrand::Rng,
    tally: Tally,
    /// What has happened so far, for the report of a failure.
    told: Vec<String>,

    config: Config,
    state: State,
    /// Whether the user follows a failed create with `untaint`.
    untaints: bool,
    /// Whether the next plan has `-replace` for the cluster.
    replaces_cluster: bool,
    /// The highest version that was asked for since the last restore, and how many restores were.
    newest_version: usize,
    restores: u32,
    /// The configuration that was last tried, unless that try succeeded.
    unfinished: Option<Config>,

    /// The ids of the resources that were there before the create.
    landscape: BTreeSet<String>,
    /// The objects that users have written, and that no step may lose.
    markers: BTreeSet<String>,
    /// What the other team's vault holds now.
    password: String,
    /// The snapshots that were last listed, newest first, and how many changes have been made since.
    snapshots: Vec<String>,
    changes: usize,
    /// When a fault last ended, or harm was last done.
    disturbed: Option<Instant>,

    /// The snapshot that this episode can go back to.
    backup: Option<Backup>,
    /// Whether this episode has done harm that only a restore or a new cluster can end.
    may_lose_data: bool,
    /// The last plan had nothing but nodes that had stopped reporting their health.
    only_asks: bool,
    /// A resource whose tags this episode has wiped, and what they were.
    lost_tags: Option<(String, Value)>,
}

struct Backup {
    name: String,
    version: usize,
    markers: BTreeSet<String>,
}

/// An error starts with the story up to the failure.
pub fn run(seed: u64) -> Result<Tally> {
    simulation(seed).block_on(async {
        let mut story = Story::new(seed).await?;
        // Terraform's part panics where Terraform would blame the provider.
        let ending = AssertUnwindSafe(story.unfold()).catch_unwind().await.unwrap_or_else(|panic| {
            Err(anyhow!("it panicked: {}", panic.downcast_ref::<String>().map_or("", String::as_str)))
        });
        // A breach is the earlier of the two.
        story.check_witness().and(ending).with_context(|| format!("[{}]", story.told.join("; ")))?;
        Ok(story.tally)
    })
}

impl Story {
    async fn new(seed: u64) -> Result<Self> {
        let (sandbox, witness) = Witness::start(seed)?;
        let mut chance = fastrand::Rng::with_seed(seed);
        Ok(Self {
            landscape: BTreeSet::new(),
            config: Config::choose(&mut chance),
            untaints: chance.bool(),
            sandbox,
            witness,
            chance,
            tally: Tally::new(),
            told: Vec::new(),
            state: State::default(),
            replaces_cluster: false,
            newest_version: 0,
            restores: 0,
            unfinished: None,
            markers: BTreeSet::new(),
            password: String::new(),
            snapshots: Vec::new(),
            changes: 0,
            disturbed: None,
            backup: None,
            may_lose_data: false,
            only_asks: false,
            lost_tags: None,
        })
    }

    async fn unfold(&mut self) -> Result<()> {
        let count = [1, 1, 2][self.chance.usize(..3)];
        let episodes = Vec::from_iter((0..count).map(|_| Episode::choose(&mut self.chance)));
        episodes.iter().for_each(|episode| episode.prepare(&mut self.config, &mut self.chance));

        self.build_team().await?;
        self.landscape = checks::resource_ids(&self.sandbox.report().await);
        self.begin_or_end("create").await?;
        for episode in episodes {
            self.write_marker().await?;
            self.changes = 0;
            Box::pin(self.play(episode)).await?;
            self.check_snapshots().await?;
            (self.backup, self.may_lose_data, self.lost_tags) = (None, false, None);
        }
        self.config.extent = Extent::Nothing;
        self.begin_or_end("destroy").await
    }

    /// Every story has both, so only some are tried under faults.
    async fn begin_or_end(&mut self, what: &'static str) -> Result<()> {
        self.tell(what);
        if self.chance.usize(..3) == 0 { self.converge().await } else { self.settle().await }
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn tell(&mut self, what: &'static str) {
        self.tell_of(what, "");
    }

    fn tell_of(&mut self, what: &'static str, detail: &str) {
        let told = if detail.is_empty() { what.to_owned() } else { format!("{what} ({detail})") };
        tracing::info!("=== {told}: {:?}", self.config);
        self.told.push(told);
        self.count(what);
    }

    async fn write_marker(&mut self) -> Result<()> {
        let name = format!("marker-{}", self.chance.u32(..));
        self.sandbox.fault("write-marker", Some(&name)).await?;
        self.markers.insert(name);
        Ok(())
    }

    /// Takes a snapshot on demand, and then writes an object that it lacks.
    async fn back_up(&mut self) -> Result<()> {
        let wire = self.connect(Troubles::default());
        let name = provider::snapshot(&wire, text(&self.state.attributes(CLUSTER)["id"])).await?;
        self.check_replica(&name).await?;
        self.backup = Some(Backup { name, version: self.config.version, markers: self.markers.clone() });
        self.changes += 1;
        self.check_snapshots().await?;
        self.write_marker().await
    }

    /// Lists the snapshots, and demands that none has gone before its time since they were last listed.
    async fn check_snapshots(&mut self) -> Result<()> {
        let names = self.list_snapshots(text(&self.state.attributes(STORE)["id"])).await?;
        let before = std::mem::replace(&mut self.snapshots, names);
        let changes = std::mem::take(&mut self.changes) + if self.config.keeps_few { 0 } else { SCHEDULED };
        checks::snapshots(&before, &self.snapshots, self.config.retention(), changes)
    }

    async fn list_snapshots(&mut self, statestore_id: &str) -> Result<Vec<String>> {
        let settings = json!({ "statestore_id": statestore_id });
        let listed = terraform::read(&self.connect(Troubles::default()), "rke2_snapshots", settings).await;
        let listed = listed.map_err(|outcome| anyhow!("the snapshots cannot be listed: {}", outcome.errors()))?;
        Ok(items(&listed["snapshots"]).iter().map(|snapshot| text(&snapshot["name"]).to_owned()).collect())
    }

    /// A request of somebody else's, which must succeed.
    async fn arm(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let outcome = self.sandbox.arm(method, path, body).await?;
        ensure!(outcome.status < 400, "the story's own {method} of {path} failed: {}", outcome.body);
        Ok(outcome.body)
    }
}
