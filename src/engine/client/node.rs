//! Asks and orders one VM. Every order carries a guard, so that a command which Azure delivers late, or to a disk or a
//! cluster other than the one that was observed, does nothing.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use azure::Outcome;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::engine::context::Engine;
use crate::error::{Error, Result};
use crate::infra::{Instance, lock};
use crate::node::protocol::{
    Answer, ClusterStatus, Diagnosis, Group, Guard, LogPiece, Ordered, Request, State, Status, Then, Until,
};

/// For how long after it was sent a command may still begin. That leaves room for throttling and for clocks that
/// differ, and keeps a VM that has hung from carrying out an old order when it wakes.
const VALID_SECONDS: u64 = 15 * 60;

const HUNG: &str = "Azure's agent on it does not answer";

/// How long one `wait` lasts. Between two, the other nodes are looked at.
pub const WAIT_SECONDS: u64 = 120;

/// For how long the status that came with an order stands in for a new one.
const FRESH: Duration = Duration::from_secs(45);

pub struct NodeClient<'a> {
    pub engine: &'a Engine,
    /// A reader must not end the commands of an apply that is under way.
    sweeps: bool,
    /// By VM id.
    disks: Mutex<BTreeMap<String, Disk>>,
    last_word: Mutex<Option<LastWord>>,
}

/// The status that came with the last order.
struct LastWord {
    vm_id: String,
    group: Group,
    status: Status,
    heard: Instant,
}

/// What an order needs to know of the disk that last answered.
#[derive(Clone)]
struct Disk {
    nonce: String,
    key: Option<String>,
}

/// What came of asking a node how it is.
#[derive(Clone, Debug)]
pub enum Reply {
    Status(Box<Status>),
    /// Its boot script has not begun.
    Booting,
    Silent(String),
    /// Azure's agent on it has stopped. Unless it was `asked`, that is Azure's word.
    Hung {
        asked: bool,
    },
}

impl Reply {
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    pub fn cluster(&self) -> Option<&ClusterStatus> {
        self.status()?.cluster.as_ref()
    }

    pub fn boot(&self) -> lifecycle::Boot {
        match self {
            Self::Status(status) => (&status.boot).into(),
            Self::Booting => lifecycle::Boot::Running { installed: false },
            Self::Silent(_) => lifecycle::Boot::Unknown,
            Self::Hung { asked } => lifecycle::Boot::Hung { asked: *asked },
        }
    }

    /// The seconds that a `wait` took on the node. One that got no answer counts in full.
    pub fn waited(&self) -> u64 {
        match self {
            Self::Status(status) => status.waited,
            Self::Booting | Self::Silent(_) => WAIT_SECONDS,
            Self::Hung { .. } => 0,
        }
    }

    /// Why this server gave no view of the cluster.
    pub fn excuse(&self) -> &str {
        match self {
            Self::Status(status) => status.cluster_error.as_deref().unwrap_or("it gave no reason"),
            Self::Booting => "it is still booting",
            Self::Silent(reason) => reason,
            Self::Hung { .. } => HUNG,
        }
    }
}

impl<'a> NodeClient<'a> {
    /// For a run that changes things.
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, sweeps: true, disks: Mutex::default(), last_word: Mutex::default() }
    }

    pub fn reader(engine: &'a Engine) -> Self {
        Self { sweeps: false, ..Self::new(engine) }
    }

    /// Whether Azure or the last command has found the VM hung.
    pub fn is_hung(&self, vm: &Instance) -> bool {
        vm.is_hung || self.engine.run_command.is_hung(vm)
    }

    /// Asks a node for its status, at once or when `until` holds.
    pub async fn ask(&self, vm: &Instance, group: Option<&Group>, until: Option<Until>) -> Result<Reply> {
        if vm.is_hung {
            return Ok(Reply::Hung { asked: self.engine.run_command.is_hung(vm) });
        }
        let group = group.cloned();
        let request = match until {
            Some(until) => Request::Wait { group, until, timeout: WAIT_SECONDS },
            None => Request::Status { group },
        };
        Ok(match self.send::<Status>(vm, &request, None).await {
            Ok(Answer::Ok(status)) => {
                let disk = Disk { nonce: status.nonce.clone(), key: status.key.clone() };
                lock(&self.disks).insert(vm.vm_id.clone(), disk);
                Reply::Status(Box::new(status))
            }
            Ok(Answer::Booting) => Reply::Booting,
            Ok(Answer::Hung) => Reply::Hung { asked: true },
            Ok(Answer::Refused { message } | Answer::Failed { message }) | Err(Error::Command { message, .. }) => {
                Reply::Silent(message)
            }
            Err(error) => return Err(error),
        })
    }

    /// The VM id and the answer of the node that took the last order, if that is of late and about this `group`. It is
    /// given only once.
    pub fn take_status(&self, group: &Group) -> Option<(String, Reply)> {
        let last = lock(&self.last_word).take().filter(|last| last.group == *group && last.heard.elapsed() < FRESH)?;
        Some((last.vm_id, Reply::Status(Box::new(last.status))))
    }

    /// Whether an order to the VM can do without asking it first.
    pub fn knows(&self, vm: &Instance) -> bool {
        lock(&self.disks).contains_key(&vm.vm_id)
    }

    /// Runs a verb that changes something, on the disk that last answered and in the cluster of this `uid`.
    pub async fn order<T: DeserializeOwned>(&self, vm: &Instance, uid: Option<&str>, request: Request) -> Result<T> {
        Ok(self.command(vm, uid, request, None).await?.answer)
    }

    /// The same, and keeps for [`take_status`](Self::take_status) what the node then says of `group`, at once or when
    /// `until` holds.
    pub async fn order_and_ask<T: DeserializeOwned>(
        &self,
        vm: &Instance,
        uid: Option<&str>,
        request: Request,
        (group, until): (Group, Option<Until>),
    ) -> Result<T> {
        let then = Then { group: group.clone(), until, timeout: WAIT_SECONDS };
        let Ordered { answer, status } = self.command(vm, uid, request, Some(then)).await?;
        *lock(&self.last_word) =
            status.map(|status| LastWord { vm_id: vm.vm_id.clone(), group, status, heard: Instant::now() });
        Ok(answer)
    }

    async fn command<T: DeserializeOwned>(
        &self,
        vm: &Instance,
        uid: Option<&str>,
        request: Request,
        then: Option<Then>,
    ) -> Result<Ordered<T>> {
        lock(&self.last_word).take();
        let (node, failure) = (&vm.name, |message: String| Error::command(&vm.name, request.verb(), message));
        let known = lock(&self.disks).get(&vm.vm_id).cloned();
        let Disk { nonce, key } = match known {
            Some(disk) => disk,
            None => match self.ask(vm, None, None).await? {
                Reply::Status(status) => Disk { nonce: status.nonce, key: status.key },
                reply => return Err(failure(reply.excuse().to_owned())),
            },
        };
        let guard =
            Guard { nonce, expires: self.engine.clock.now() + VALID_SECONDS, uid: uid.map(str::to_owned), then };
        match self.send(vm, &request, Some((&guard, key.as_deref()))).await? {
            Answer::Ok(answer) => Ok(answer),
            Answer::Hung => Err(failure(HUNG.into())),
            Answer::Booting => Err(failure("it is still booting".into())),
            Answer::Refused { message } => {
                lock(&self.disks).remove(&vm.vm_id);
                Err(failure(message))
            }
            // These retry on the node, and are too slow to repeat from here.
            Answer::Failed { message } => Err(match request {
                Request::Snapshot { .. } => Error::refused(
                    "The etcd snapshot could not be stored",
                    format!("On {node}: {message}\n\nNo server is replaced or removed until a snapshot is stored."),
                ),
                Request::Fetch { name, .. } => Error::refused(
                    format!("The snapshot {name} cannot be restored"),
                    format!("On {node}: {message}\n\nNothing was stopped. Name another snapshot."),
                ),
                Request::Rotate { step, .. } => Error::refused(
                    "The rotation has stopped",
                    format!(
                        "Its step {step} failed on {node}: {message}\n\nCorrect the cause and apply again, and it goes on \
                         from there."
                    ),
                ),
                Request::Publish { .. } => {
                    Error::refused("The issuer was not published", format!("On {node}: {message}"))
                }
                _ => failure(message),
            }),
        }
    }

    /// Tells where a node's boot stands, with the end of its logs.
    pub async fn diagnose(&self, vm: &Instance) -> String {
        let Diagnosis { boot, log } = match self.send(vm, &Request::Diagnose {}, None).await {
            Ok(Answer::Ok(diagnosis)) => diagnosis,
            Ok(Answer::Booting) => return "Its boot script never began. The image needs a working cloud-init.".into(),
            Ok(Answer::Refused { message } | Answer::Failed { message }) => return format!("It said: {message}"),
            Ok(Answer::Hung) => return format!("{HUNG}. See its boot diagnostics."),
            Err(error) => return vm.trouble.clone().unwrap_or_else(|| error.to_string()),
        };
        let (phase, message) = (boot.phase, boot.message.unwrap_or_default());
        let stand = match boot.state {
            State::Failed => format!("Its boot failed in the phase {phase}: {message}"),
            State::Running => format!("Its boot is still in the phase {phase}."),
            State::Done => format!(
                "Its boot ended, in the phase {phase}, but its Node is not Ready, has not been initialised by the cloud \
                 controller or, on a server, has no vote in etcd."
            ),
        };
        let trouble = vm.trouble.as_ref().map(|trouble| format!("\nAzure says: {trouble}")).unwrap_or_default();
        // Terraform does not wrap a line that starts with a space.
        let log: String = log.lines().map(|line| format!("\n  {line}")).collect();
        format!("{stand}{trouble}\n\nThe last log lines:{log}")
    }

    /// Where a node's boot stands, in a few words, if it says.
    pub async fn account_of_boot(&self, vm: &Instance) -> Option<String> {
        Some(match self.send(vm, &Request::Diagnose {}, None).await.ok()? {
            Answer::Ok(Diagnosis { boot, .. }) => match boot.state {
                State::Failed => format!("its boot failed in the phase {}: {}", boot.phase, boot.message?.trim()),
                State::Running => format!("its boot is in the phase {}", boot.phase),
                State::Done => return None,
            },
            Answer::Booting => "its boot script has not begun".into(),
            _ => return None,
        })
    }

    /// One piece of a node's logs, and the size of the whole.
    pub async fn read_logs(&self, vm: &Instance, request: &Request) -> Result<(Vec<u8>, usize)> {
        let failure = |message: &str| Error::command(&vm.name, request.verb(), message);
        match self.exchange::<LogPiece>(vm, request, None).await? {
            (Answer::Ok(piece), stderr) => {
                let bytes = piece.bytes(&stderr).filter(|bytes| !bytes.is_empty());
                Ok((bytes.ok_or_else(|| failure("its answer cannot be read"))?, piece.size))
            }
            (Answer::Refused { message } | Answer::Failed { message }, _) => Err(failure(&message)),
            (Answer::Booting, _) => Err(failure("its boot script has not begun. The image needs a working cloud-init")),
            (Answer::Hung, _) => Err(failure(&format!("{HUNG}. See its boot diagnostics"))),
        }
    }

    async fn send<T: DeserializeOwned>(
        &self,
        vm: &Instance,
        request: &Request,
        order: Option<(&Guard, Option<&str>)>,
    ) -> Result<Answer<T>> {
        Ok(self.exchange(vm, request, order).await?.0)
    }

    /// The answer, and what came beside it on standard error.
    async fn exchange<T: DeserializeOwned>(
        &self,
        vm: &Instance,
        request: &Request,
        order: Option<(&Guard, Option<&str>)>,
    ) -> Result<(Answer<T>, String)> {
        let failure = |message: String| Error::command(&vm.name, request.verb(), message);
        if vm.is_hung {
            return Ok((Answer::Hung, String::new()));
        }
        let (guard, key) = order.unzip();
        let parameters = request.parameters(guard, key.flatten()).ok_or_else(|| {
            failure("it has no key to encrypt the request to. Its image needs a working openssl command".into())
        })?;
        match self.engine.run_command.call(vm, request, parameters, self.sweeps).await? {
            Outcome::Printed(output, stderr) => match Answer::parse(&output) {
                Ok(answer) => Ok((answer, stderr)),
                Err(error) => Err(failure(format!("its answer cannot be read: {error}"))),
            },
            Outcome::Failed(message) => Err(failure(message)),
            Outcome::Hung => Ok((Answer::Hung, String::new())),
        }
    }
}
