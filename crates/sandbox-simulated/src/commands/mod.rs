//! `ctl.sh`: its guards, and the shape of its answers.

mod changes;
mod keys;
mod logs;
mod request;
mod rotate;
mod status;

use std::sync::Arc;

use anyhow::Context;
use sandbox_azure::machine::{Command, CommandOutput, Vm, VmId};
use sandbox_nodes::protocol;
use serde_json::{Value, json};

use self::request::{ANSWER_LIMIT, Answer, Request, Setback, refuse_unless, required};
use crate::access::{audit, issuer, references};
use crate::objects::Applied;
use crate::replica;
use crate::session::Session;
use crate::simulation::Simulation;
use crate::snapshots;
use crate::state::job::{Work, shorten};
use crate::state::machine::Manifest;
use crate::state::world::World;

pub async fn run(simulation: &Arc<Simulation>, vm: &Vm, command: &Command) -> CommandOutput {
    let Some(verb) = protocol::verb(command).filter(|_| command.environment.contains_key("RKE2_HELPER")) else {
        let stderr = "simulated nodes run only commands with the parameters RKE2_VERB and RKE2_HELPER".into();
        return CommandOutput { exit_code: 127, stdout: String::new(), stderr };
    };
    simulation.settle().await;
    let line = |result: &str, mut fields: Value| {
        (fields["format"], fields["result"]) = (1.into(), result.into());
        format!("{fields}\n")
    };
    let mut stderr = String::new();
    let mut stdout = match answer(simulation, &vm.vm_id, verb, command).await {
        Ok(mut fields) => {
            let spill = fields.as_object_mut().and_then(|fields| fields.remove(logs::SPILL));
            stderr.extend(spill.as_ref().and_then(Value::as_str));
            line("ok", fields)
        }
        Err(Setback::Booting) => line("booting", json!({})),
        Err(Setback::Refused(message)) => line("refused", json!({ "message": shorten(&message) })),
        Err(Setback::Failed(error)) => line("failed", json!({ "message": shorten(&format!("{error:#}")) })),
    };
    if stdout.len() >= ANSWER_LIMIT {
        stdout = line("failed", json!({ "message": format!("the answer would take {} bytes", stdout.len()) }));
    }
    CommandOutput { exit_code: 0, stdout, stderr }
}

async fn answer(simulation: &Arc<Simulation>, vm: &VmId, verb: &str, command: &Command) -> Answer {
    let request: Request = serde_json::from_value(protocol::request(command)?).context("reading the request")?;
    let Some(session) = &Session::open(simulation, vm) else {
        simulation.pause(request.timeout.filter(|_| verb == "wait").unwrap_or(0)).await;
        return Err(Setback::Booting);
    };
    match verb {
        "status" => return session.read(|world| world.status(vm, request.group.as_ref(), 0)).await,
        "wait" => return status::wait(session, &request).await,
        "diagnose" => return session.read(|world| world.diagnose(vm)).await,
        "logs" => return session.change(|world| world.logs(vm, &request)).await,
        _ => session.read(|world| world.guard(vm, verb, &request)).await?,
    }
    let answer = order(session, verb, &request, command).await?;
    Ok(status::afterwards(session, request.then.as_deref(), answer).await)
}

async fn order(session: &Session, verb: &str, request: &Request, command: &Command) -> Answer {
    match verb {
        "apply" => apply(session, request).await,
        "publish" => Ok(issuer::publish(session, request.site.as_ref(), &request.also).await?),
        "flush" => Ok(audit::flush(session, request.patience.unwrap_or(0)).await),
        "drain" => changes::drain(session, request).await,
        "snapshot" => {
            let reason = required(&request.reason, "reason")?;
            Ok(json!({ "name": snapshots::save(session, reason, request.change.as_deref()).await? }))
        }
        "fetch" => {
            let (name, source) = (required(&request.name, "name")?, request.source.as_ref());
            let (snapshot, names) = snapshots::fetch(session, name, source, request.token.as_deref()).await?;
            let mut answer = json!(names);
            answer["rke2_version"] = snapshot.rke2_version.into();
            Ok(answer)
        }
        "rotate" => rotate::run(session, request).await,
        "replicate" => {
            let pass = replica::pass(session, request.patience.unwrap_or(0)).await;
            let pass = pass.ok_or(Setback::Refused("this server has no replica".into()))?;
            Ok(json!({ "left": pass.left, "error": pass.error.as_deref().map(shorten) }))
        }
        _ => session.change(|world| world.act(&session.vm, verb, request, command)).await,
    }
}

impl World {
    /// The checks of a verb that changes something.
    fn guard(&self, vm: &VmId, verb: &str, request: &Request) -> Answer<()> {
        let needs_uid = ["publish", "drain", "mark", "remove", "apply", "snapshot"].contains(&verb);
        refuse_unless(
            needs_uid
                || ["flush", "found", "fetch", "restore", "replicate", "restart", "rotate", "withdraw"].contains(&verb),
            "no such verb",
        )?;
        let machine = &self.machines[vm];
        machine.nonce.as_ref().ok_or(Setback::Booting)?;
        refuse_unless(request.nonce == machine.nonce, "the nonce is not this disk's")?;
        let now = self.azure.now().unix_timestamp() as f64;
        refuse_unless(request.expires.is_some_and(|expires| expires >= now), "the command has expired")?;
        refuse_unless(machine.is_server() || ["restart", "rotate"].contains(&verb), "this verb runs only on a server")?;
        if !machine.is_installed() {
            return Err(Setback::Booting);
        }
        if needs_uid {
            let uid = &self.local_cluster(vm)?.1.store.uid;
            refuse_unless(request.uid.as_ref() == Some(uid), &format!("this cluster's UID is {uid}"))?;
        }
        Ok(())
    }

    /// The verbs that take no time.
    fn act(&mut self, vm: &VmId, verb: &str, request: &Request, command: &Command) -> Answer {
        let machine = &self.machines[vm];
        match verb {
            "found" if machine.has_etcd_data() || machine.job_is_running() => {}
            "found" => {
                let answers = machine.data.as_ref().is_some_and(|it| self.answers_ping(vm, &it.settings.server_url));
                refuse_unless(!answers, "a cluster already answers")?;
                let by_client = self.checker.is_clients(command);
                let staged = request.objects.iter().flatten().map(|it| Manifest { object: it.clone(), applied: false });
                self.machine(vm).manifests.insert("user".into(), staged.collect());
                self.start_job(vm, required(&request.id, "id")?, Work::Found { by_client });
            }
            "restore" => {
                let (id, snapshot) = (required(&request.id, "id")?, required(&request.name, "name")?.clone());
                if !machine.job.as_ref().is_some_and(|job| job.id == *id && !matches!(job.outcome, Some(Err(_)))) {
                    refuse_unless(!machine.job_is_running(), "another job is running")?;
                    self.start_job(
                        vm,
                        id,
                        Work::Restore { snapshot, source: request.source.clone(), token: request.token.clone() },
                    );
                }
            }
            "restart" => self.restart(vm)?,
            "withdraw" => self.withdraw(vm),
            "mark" => self.mark(vm, request)?,
            "remove" if request.member.is_some() => self.remove_member(vm, request, command)?,
            _ => self.remove_nodes(vm, request, command)?,
        }
        Ok(json!({}))
    }
}

async fn apply(session: &Session, request: &Request) -> Answer {
    let (set, digest) = (required(&request.set, "set")?, required(&request.digest, "digest")?);
    refuse_unless(["addons", "user"].contains(&set.as_str()), "the set is addons or user")?;
    let (mut objects, prune) = (required(&request.objects, "objects")?.clone(), request.prune.as_deref());
    let references = request.references.as_deref().unwrap_or_default();
    refuse_unless(set == "user" || references.is_empty(), "only the set user has references")?;
    let sourced = references::resolve(session, references, &mut objects).await?;
    let apply =
        |world: &mut World| world.apply(&session.vm, set, digest, &objects, prune.unwrap_or_default(), &sourced);
    let Applied { waiting, rejected, unread, kept } = session.change(apply).await?;
    let explain = |(object, message): (String, String)| json!({ "object": object, "message": shorten(&message) });
    let mut answer = json!({ "deferred": waiting.len() });
    answer["waiting"] = fitting(waiting, 600);
    answer["rejected"] = fitting(rejected.into_iter().map(explain), if unread.is_empty() { 2400 } else { 1500 });
    if !unread.is_empty() {
        answer["unread"] = fitting(unread.into_iter().map(explain), 900);
    }
    answer["kept"] = fitting(kept, ANSWER_LIMIT - 60 - answer.to_string().len());
    Ok(answer)
}

/// As many entries as fit in so many bytes of an answer.
fn fitting(entries: impl IntoIterator<Item = impl Into<Value>>, room: usize) -> Value {
    let mut length = 0;
    let fits = |entry: &Value| {
        length += entry.to_string().len() + 1;
        length < room
    };
    entries.into_iter().map(Into::into).take_while(fits).collect()
}
