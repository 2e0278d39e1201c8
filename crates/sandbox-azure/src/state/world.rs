//! All of Azure's state, as plain data. It does no waiting: what takes time is a [`Step`] on its agenda, and what
//! concerns the nodes is an [`Effect`] in its outbox.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::deleted_vault::DeletedVault;
use super::faults::Faults;
use super::instance::{Fleet, Machine};
use super::operation::{Failure, Operation};
use super::store::Store;
use crate::clock::{Millis, timestamp};
use crate::json::{is, items, text};
use crate::seam::{Caller, Change, Command, DataDisk, Identity, Script, Vm, VmEvent, VmId, Write};

#[derive(Default, Serialize, Deserialize)]
pub struct World {
    pub now: Millis,
    /// The state of the generator from which all chance comes.
    pub seed: u64,
    pub client_secret: String,
    /// The certificates with which the client may log in, as DER in base64.
    #[serde(default)]
    pub client_certificates: BTreeSet<String>,
    pub signing_key: String,
    /// The RSA key of tokens for applications, as PKCS #8 in base64.
    #[serde(default)]
    pub app_signing_key: Option<String>,
    pub store: Store,
    pub operations: BTreeMap<String, Operation>,
    pub agenda: BTreeMap<Millis, Vec<Step>>,
    /// Steps that are due, and wait for a VM's guest agent.
    #[serde(default)]
    pub held: BTreeMap<VmId, Vec<Step>>,
    /// By the scale set's id in lower case.
    pub fleets: BTreeMap<String, Fleet>,
    /// How many VMs a scale set had each time that it had grown, by its id in lower case. It outlasts the scale set.
    #[serde(default)]
    pub growth: BTreeMap<String, Vec<usize>>,
    pub machines: BTreeMap<VmId, Machine>,
    /// By name in lower case.
    pub deleted_vaults: BTreeMap<String, DeletedVault>,
    pub contents: Contents,
    #[serde(default)]
    pub lingering: Vec<Lingering>,
    /// The marketplace plans whose terms are accepted, as `publisher/offer/plan` in lower case.
    pub accepted_terms: Vec<String>,
    /// How many newer versions of every platform image have come out.
    pub image_releases: u32,
    pub faults: Faults,
    pub client_writes: u64,
    pub violations: Vec<String>,
    #[serde(skip)]
    pub speed: Option<f64>,
    #[serde(skip)]
    pub buckets: Buckets,
    /// By a resource's id in lower case, when the client's write to it will be answered.
    #[serde(skip)]
    pub in_flight: BTreeMap<String, Millis>,
    #[serde(skip)]
    pub outbox: Vec<Effect>,
}

/// A link from a deleted scale set, which Network has yet to forget.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lingering {
    pub user: String,
    pub target: String,
    pub until: Millis,
}

/// Something that Azure will do later.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Settle {
        operation: String,
        failure: Option<Failure>,
    },
    /// As `Settle`, but only once the extensions of these VMs have reported.
    Provision {
        operation: String,
        failure: Option<Failure>,
        vms: Vec<VmId>,
    },
    Remove {
        id: String,
        operation: Option<String>,
        cause: Caller,
    },
    Boot {
        vm: VmId,
        wiped: bool,
        cause: Caller,
    },
    StartCommand {
        id: String,
        run: String,
    },
    ReportCommand {
        id: String,
        run: String,
    },
    Purge {
        vault: String,
    },
}

/// Something that the nodes must hear of, or do.
pub enum Effect {
    Wrote(Box<Write>),
    Changed(Box<VmEvent>),
    /// `run` tells this execution from earlier ones of the command with that id.
    Run {
        id: String,
        run: String,
        vm: Box<Vm>,
        command: Command,
    },
    RunScript {
        run: String,
        vm: Box<Vm>,
        script: Script,
    },
    Kill {
        run: String,
    },
}

impl World {
    /// A new generator, drawn from the seed.
    pub fn rng(&mut self) -> fastrand::Rng {
        let mut parent = fastrand::Rng::with_seed(self.seed);
        let child = parent.fork();
        self.seed = parent.get_seed();
        child
    }

    pub fn guid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.rng().u128(..).to_le_bytes()).into_uuid().to_string()
    }

    /// 32 random hexadecimal digits.
    pub fn token(&mut self) -> String {
        format!("{:032x}", self.rng().u128(..))
    }

    /// How long something takes here that takes `real` in Azure.
    pub fn scaled(&self, real: Duration) -> Duration {
        self.speed.map_or(Duration::ZERO, |speed| real.div_f64(speed))
    }

    /// When something ends that starts now and takes Azure this many seconds.
    pub fn due(&self, seconds: u32) -> Millis {
        self.now + self.scaled(Duration::from_secs(seconds.into())).as_millis() as Millis
    }

    /// As [`World::due`], for a time limit. Where nothing waits it goes by the clock, or it would always have passed.
    pub fn deadline(&self, seconds: u32) -> Millis {
        self.speed.map_or(self.now + Millis::from(seconds) * 1000, |_| self.due(seconds))
    }

    pub fn after(&mut self, seconds: u32, step: Step) {
        self.agenda.entry(self.due(seconds)).or_default().push(step);
    }

    /// Whether the client still waits for the reply to a write to this resource.
    pub fn is_in_flight(&self, id: &str) -> bool {
        self.in_flight.get(&id.to_ascii_lowercase()).is_some_and(|until| *until > self.now)
    }

    /// Tells the nodes what happened to a VM.
    pub fn announce(&mut self, vm: &VmId, change: Change, cause: Caller) {
        if let Some(vm) = self.machines.get(vm).map(|machine| machine.describe(self)) {
            self.outbox.push(Effect::Changed(Box::new(VmEvent { vm, change, cause })));
        }
    }

    /// The present, as ARM writes it.
    pub fn timestamp(&self) -> String {
        timestamp(self.now)
    }
}

/// The tokens left in each bucket, and when that was so.
#[derive(Default)]
pub struct Buckets(pub BTreeMap<String, (f64, Millis)>);

impl Machine {
    pub fn text<'a>(&self, world: &'a World, index: usize) -> &'a str {
        world.fleets.get(&self.vm.scale_set_id.to_ascii_lowercase()).map_or("", |fleet| &fleet.texts[index])
    }

    pub fn user_data<'a>(&self, world: &'a World) -> &'a str {
        self.text(world, self.user_data)
    }

    pub fn describe(&self, world: &World) -> Vm {
        let assigned = world.store.body(&self.vm.scale_set_id)["identity"]["userAssignedIdentities"].as_object();
        let identities =
            assigned.into_iter().flatten().filter_map(|(id, _)| world.store.get(id)).map(|identity| Identity {
                id: identity.id().into(),
                client_id: text(&identity.properties()["clientId"]).into(),
                principal_id: text(&identity.properties()["principalId"]).into(),
            });
        let storage = &world.store.body(&self.vm.id)["properties"]["storageProfile"];
        let empty = items(&storage["dataDisks"]).iter().filter(|disk| is(&disk["createOption"], "Empty"));
        let data_disks = empty.map(|disk| DataDisk {
            name: text(&disk["name"]).into(),
            lun: disk["lun"].as_u64().unwrap_or_default(),
            size_gb: disk["diskSizeGB"].as_u64().unwrap_or_default(),
            caching: text(&disk["caching"]).into(),
            storage_type: text(&disk["managedDisk"]["storageAccountType"]).into(),
        });
        Vm {
            identities: identities.collect(),
            custom_data: self.text(world, self.disk_data).into(),
            data_disks: data_disks.collect(),
            nvme: is(&storage["diskControllerType"], "NVMe"),
            ..self.vm.clone()
        }
    }
}
