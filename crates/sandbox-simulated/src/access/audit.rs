//! A server's audit log: the lines that its policy asks for, and their way to Blob Storage.
//!
//! A real API server never stops writing. Here that is one line for a ConfigMap `default/heartbeat`, when a server starts
//! and when it is flushed. So a server that is deleted without a `flush` always loses a line.

use std::time::Duration;

use http::{Method, StatusCode};
use sandbox_azure::json::text;
use sandbox_azure::machine::{Caller, Change, VmEvent, VmId};
use sandbox_nodes::api_server::User;
use sandbox_nodes::api_server::audit::{Policy, Request};
use sandbox_nodes::client::Failure;
use sandbox_nodes::encoding::gzip;
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;

use super::patience::patiently;
use crate::session::Session;
use crate::state::agenda::{Program, Unit};
use crate::state::cluster::Cluster;
use crate::state::world::World;

pub(super) const DAY: i64 = 86_400;
const PERIOD: u64 = 15;

/// The uploader's service. Without a speed no time passes between its runs, so a minute's worth are made here.
pub async fn run_timer(session: &Session) {
    let is_instant = session.simulation.is_instant();
    if patiently(session, if is_instant { 60 } else { 0 }, || upload(session)).await.is_err() {
        let program = Program::On(session.vm.clone(), Unit::Audit);
        let retry = |world: &mut World| {
            if is_instant { world.agenda.block(program) } else { world.agenda.after(PERIOD, program) }
        };
        session.change(retry).await;
    }
}

/// The verb `flush`.
pub async fn flush(session: &Session, patience: u64) -> Value {
    let vm = &session.vm;
    let last_lines = |world: &mut World| {
        if world.machine(vm).audit.awaits_flush || world.api_server(vm).is_ok() {
            world.audit_change(vm, "update", &config_map("heartbeat"));
        }
        world.machine(vm).audit.awaits_flush = false;
    };
    session.change(last_lines).await;
    match patiently(session, patience, || upload(session)).await {
        Ok(()) => json!({ "unsent": 0 }),
        Err(failure) => {
            json!({ "unsent": session.machine(|machine| machine.audit.unsent.len()).await, "message": failure.to_string() })
        }
    }
}

/// Sends the lines that are new as one blob.
async fn upload(session: &Session) -> Result<(), Failure> {
    let (vm, settings, now) = (&session.vm, &session.data.settings, session.simulation.azure.now());
    let look = |world: &World| {
        let (log, node) = (&world.machines[vm].audit, world.machines[vm].name.clone());
        (log.unsent.clone(), log.offset, log.dropped.to_string(), node, world.faults.fail_audit_uploads)
    };
    let (lines, offset, dropped, node, is_failing) = session.read(look).await;
    let Some(target) = settings.audit.as_ref().filter(|_| !lines.is_empty()) else { return Ok(()) };
    let time = now.format(format_description!("[year]/[month]/[day]/[hour][minute][second]Z")).unwrap_or_default();
    let (container, file) = (target.container_url.trim_end_matches('/'), &vm.0[..8]);
    let url = format!("{container}/{}/{time}-{node}-{file}-{offset}.jsonl.gz", settings.cluster);
    let (body, count) = (lines.concat(), lines.len().to_string());
    let headers = [
        ("x-ms-version", "2021-08-06"),
        ("x-ms-blob-type", "BlockBlob"),
        ("if-none-match", "*"),
        ("x-ms-meta-format", "1"),
        ("x-ms-meta-lines", &count),
        ("x-ms-meta-dropped", &dropped),
    ];
    let sent = match is_failing {
        true => Err(Failure::Refused { status: StatusCode::SERVICE_UNAVAILABLE, message: "503: ServerBusy".into() }),
        false => {
            session.client(&target.audience).send(Method::PUT, &url, &headers, gzip(body.as_bytes())).await.map(drop)
        }
    };
    let note = |world: &mut World| {
        let log = &mut world.machine(vm).audit;
        match sent {
            // The timer and `flush` ran at once, and the other has sent these lines.
            _ if log.offset != offset => {}
            Ok(()) => {
                log.unsent.drain(..lines.len());
                (log.offset, log.uploaded, log.failure) = (offset + body.len(), log.uploaded + lines.len(), None);
            }
            Err(failure) => {
                let since = log.failure.as_ref().map_or(now.unix_timestamp(), |(since, _)| *since);
                log.failure = Some((since, failure.to_string()));
                return Err(failure);
            }
        }
        Ok(())
    };
    session.change(note).await
}

fn config_map(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "namespace": "default", "name": name } })
}

fn admin() -> User {
    User { name: "system:admin".into(), groups: vec!["system:masters".into(), "system:authenticated".into()] }
}

impl World {
    /// The policy of a server that has the uploader.
    pub(super) fn audit_policy(&self, vm: &VmId) -> Option<&Policy> {
        let data = self.machines.get(vm)?.data.as_ref().filter(|data| data.settings.audit.is_some())?;
        data.api_server.as_ref().ok()?.audit.as_ref()
    }

    /// Records a request that a server has answered, if its policy says so. No line has a body, whatever its level.
    pub(super) fn audit(&mut self, vm: &VmId, request: &Request) {
        let Some(level) = self.audit_policy(vm).and_then(|policy| policy.level(request)).map(String::from) else {
            return;
        };
        let (Request { user, verb, group, resource, namespace, name }, now) = (request, self.azure.now());
        let line = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": level, "auditID": self.guid(),
            "stage": "ResponseComplete", "stageTimestamp": now.format(&Rfc3339).ok(), "verb": verb,
            "user": { "username": user.name, "groups": user.groups },
            "objectRef": { "apiGroup": group, "resource": resource, "namespace": namespace, "name": name },
        });
        let (is_dropped, log) = (self.faults.drop_audit_lines, &mut self.machine(vm).audit);
        if is_dropped {
            (log.dropped, log.last_drop) = (log.dropped + 1, Some(now.unix_timestamp()));
        } else {
            log.unsent.push(format!("{line}\n"));
            self.agenda.after(PERIOD, Program::On(vm.clone(), Unit::Audit));
        }
    }

    /// Records that RKE2's admin has written an object through a server.
    pub fn audit_change(&mut self, vm: &VmId, verb: &str, object: &Value) {
        let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let kind = text(&object["kind"]).to_lowercase();
        let resource = match kind.strip_suffix('y') {
            Some(stem) if !stem.ends_with('a') => format!("{stem}ies"),
            _ => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
        };
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]));
        self.audit(vm, &Request { user: &admin(), verb, group, resource: &resource, namespace, name });
    }

    /// Somebody works with a ConfigMap through a server, and goes on doing so.
    pub(super) fn audit_activity(&mut self, vm: &VmId, name: &str) {
        self.audit_change(vm, "update", &config_map(name));
        self.machine(vm).audit.awaits_flush = true;
    }

    /// The same through every server that answers.
    pub fn audit_everywhere(&mut self, name: &str) {
        let servers = self.clusters.values().flat_map(|cluster| self.api_servers(cluster));
        for vm in Vec::from_iter(servers.map(|(vm, _)| vm.clone())) {
            self.audit_activity(&vm, name);
        }
    }

    /// What the servers' Nodes say under `rke2-azure/audit-trouble`.
    pub fn audit_trouble(&self, cluster: &Cluster) -> Option<String> {
        let (now, minute) =
            (self.azure.now().unix_timestamp(), self.azure.scaled(Duration::from_secs(60)).as_secs() as i64);
        let trouble = |vm: &VmId| {
            let (machine, log) = self.node_of(vm).and(self.machines.get(vm)).map(|it| (it, &it.audit))?;
            let drop = log.last_drop.filter(|time| now - time < DAY);
            let failure = log.failure.as_ref().filter(|(since, _)| now - since >= minute);
            let parts = [
                drop.map(|_| format!("{} audit lines were dropped", log.dropped)),
                failure.map(|(_, why)| format!("audit lines cannot be uploaded: {why}")),
            ];
            let parts = Vec::from_iter(parts.into_iter().flatten());
            (!parts.is_empty()).then(|| format!("{}: {}", machine.name, parts.join(", and ")))
        };
        Some(Vec::from_iter(cluster.servers.iter().filter_map(trouble)).join("; ")).filter(|all| !all.is_empty())
    }

    /// The client must at least try a `flush` before it wipes a server whose API server runs.
    pub fn judge_last_audit_lines(&self, VmEvent { vm, change, cause }: &VmEvent) {
        let Some(machine) = self.machines.get(&vm.vm_id) else { return };
        let log = &machine.audit;
        let is_wiped = *cause == Caller::Client && matches!(change, Change::Deleted { .. } | Change::Reimaged);
        let is_writing =
            log.uploaded + log.unsent.len() > 0 && (machine.stranded || self.api_server(&vm.vm_id).is_ok());
        if is_wiped && is_writing && log.awaits_flush {
            self.azure.violation(format!("audit lines lost: {} was not told to flush its last lines", machine.name));
        }
    }
}
