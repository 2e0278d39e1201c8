//! The verbs that only look: `status`, `wait` and `diagnose`.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_azure::machine::VmId;
use sandbox_nodes::sealing;
use serde_json::{Value, json};

use super::request::{ANSWER_LIMIT, Answer, Group, Request, Setback, Until, required, suffix};
use crate::session::Session;
use crate::state::cluster::Cluster;
use crate::state::job::{Job, shorten};
use crate::state::world::World;

const READY: u8 = 0x02;
const MOST_STRAYS: usize = 40;

pub(super) async fn wait(session: &Session, request: &Request) -> Answer {
    let (vm, group) = (&session.vm, request.group.as_ref());
    let (until, timeout) = (*required(&request.until, "until")?, *required(&request.timeout, "timeout")?);
    // Looking first at the node that was last in the way keeps a wait for many nodes linear.
    let mut laggard = 0;
    let holds = |world: &World| {
        let machine = &world.machines[vm];
        let job_failed = machine.job.as_ref().is_some_and(|job| matches!(job.outcome, Some(Err(_))));
        machine.nonce.is_some()
            && match until {
                Until::Installed => machine.is_installed() || machine.boot.has_ended(),
                Until::Booted => machine.boot.has_ended() || job_failed,
                Until::Job => !machine.job_is_running(),
                Until::Joined if job_failed || machine.boot.failure.is_some() => true,
                Until::Ready | Until::Joined => world.local_cluster(vm).is_ok_and(|(_, cluster)| {
                    let Some(group) = group else { return true };
                    let mut order = (laggard..group.nodes.len()).chain(0..laggard);
                    let late = order.find(|index| !world.is_ready(cluster, group, &group.nodes[*index]));
                    laggard = late.unwrap_or(0);
                    late.is_none()
                }),
            }
    };
    let waited = session.wait(timeout, holds).await;
    session.read(|world| world.status(vm, group, waited)).await
}

/// Adds to an order's `answer` what its `then` asks for, if that fits.
pub(super) async fn afterwards(session: &Session, then: Option<&Request>, answer: Value) -> Value {
    let status = match then {
        None => return answer,
        Some(then) if then.until.is_some() => wait(session, then).await,
        Some(then) => session.read(|world| world.status(&session.vm, then.group.as_ref(), 0)).await,
    };
    let Ok(status) = status else { return answer };
    let mut both = answer.clone();
    both["status"] = status;
    if both.to_string().len() + 40 < ANSWER_LIMIT { both } else { answer }
}

impl World {
    pub(super) fn status(&self, vm: &VmId, group: Option<&Group>, waited: u64) -> Answer {
        let machine = &self.machines[vm];
        let cluster = self.local_cluster(vm);
        let error = cluster.as_ref().err().filter(|_| machine.is_server()).map(|error| format!("{error:#}"));
        let is_own = group.is_none_or(|group| suffix(&machine.name, &group.prefix).is_some());
        let mut answer = json!({
            "nonce": machine.nonce.as_ref().ok_or(Setback::Booting)?,
            "key": (machine.is_server() && is_own).then(sealing::public_key),
            "waited": waited,
            "boot": machine.boot.describe(),
            "etcd_data": machine.has_etcd_data(),
            "job": machine.job.as_ref().map(Job::describe),
            "cluster": cluster.as_ref().ok().map(|(_, cluster)| self.describe_cluster(cluster, group)),
            "cluster_error": error,
        });
        if let (Ok((_, cluster)), Some(group)) = (cluster, group.filter(|group| group.explain)) {
            let room = ANSWER_LIMIT.saturating_sub(answer.to_string().len() + 100);
            answer["cluster"]["reasons"] = json!(self.reasons(cluster, group, room));
        }
        Ok(answer)
    }

    /// The listed Nodes that Kubernetes holds back, by why, as far as they fit in `room` bytes.
    fn reasons<'a>(
        &self,
        cluster: &Cluster,
        group: &'a Group,
        mut room: usize,
    ) -> BTreeMap<&'static str, Vec<&'a str>> {
        let mut reasons = BTreeMap::<_, Vec<_>>::new();
        for (suffix, _) in group.nodes.iter().map(|entry| split(entry)) {
            let reason = match cluster.store.nodes.get(&format!("{}{suffix}", group.prefix)) {
                Some(node) if !node.alive => "NodeStatusUnknown: Kubelet stopped posting node status.",
                Some(node) if !self.is_ready_node(cluster, node) => {
                    "KubeletNotReady: container runtime network not ready"
                }
                Some(node) if !node.is_initialized() => "the cloud controller has not initialised its Node",
                _ => continue,
            };
            let length = suffix.len() + 3 + if reasons.contains_key(reason) { 0 } else { reason.len() + 6 };
            let Some(left) = room.checked_sub(length) else { break };
            room = left;
            reasons.entry(reason).or_default().push(suffix);
        }
        reasons
    }

    pub(super) fn diagnose(&self, vm: &VmId) -> Answer {
        let machine = &self.machines[vm];
        machine.nonce.as_ref().ok_or(Setback::Booting)?;
        let mut boot = machine.boot.describe();
        boot["message"] = shorten(machine.boot.failure.as_deref().unwrap_or_default()).into();
        let mut room = ANSWER_LIMIT - 100 - boot.to_string().len();
        let fits = |line: &&str| room.checked_sub(json!(line).to_string().len() + 1).map(|left| room = left).is_some();
        let mut log: Vec<_> = machine.log.iter().rev().map(|line| shorten(line)).take_while(fits).collect();
        log.reverse();
        Ok(json!({ "boot": boot, "log": log.join("\n") }))
    }

    fn describe_cluster(&self, cluster: &Cluster, group: Option<&Group>) -> Value {
        let Cluster { etcd, store, .. } = cluster;
        let members = etcd.members.iter().map(|member| {
            json!({
                "id": format!("{:x}", member.id), "node": member.node, "address": member.address,
                "learner": member.learner, "healthy": member.up, "leader": etcd.leader == Some(member.id),
            })
        });
        let (mut flags, mut strays) = (Vec::new(), Vec::new());
        if let Some(group) = group {
            flags.extend(group.nodes.iter().map(|entry| self.flags(cluster, group, entry)));
            let listed: BTreeSet<_> = group.nodes.iter().map(|entry| split(entry).0).collect();
            let suffixes = store.nodes.keys().filter_map(|name| suffix(name, &group.prefix));
            strays.extend(suffixes.filter(|suffix| !listed.contains(suffix)).take(MOST_STRAYS));
        }
        let applied = store.sets.iter().map(|(set, (digest, _))| (set, digest)).filter(|(_, it)| !it.is_empty());
        let present = cluster.servers.iter().filter(|vm| self.node_of(vm).is_some());
        let snapshot_error = present.filter_map(|vm| self.machines[vm].snapshot_error.as_ref()).max();
        let mut described = json!({
            "uid": store.uid,
            "flags": hex::encode(flags),
            "strays": strays,
            "members": Vec::from_iter(members),
            "applied": BTreeMap::from_iter(applied),
            "snapshot_error": snapshot_error.map(|(_, message)| &message[..message.floor_char_boundary(300)]),
        });
        if let Some(trouble) = self.audit_trouble(cluster) {
            described["audit_trouble"] = shorten(&trouble).into();
        }
        described
    }

    fn flags(&self, cluster: &Cluster, group: &Group, entry: &str) -> u8 {
        let (suffix, vm) = split(entry);
        let Some(node) = cluster.store.nodes.get(&format!("{}{suffix}", group.prefix)) else { return 0 };
        let booted_here = node.booted.as_ref().map(|booted| booted.0.get(..8) == Some(vm));
        let bits = [
            true,
            self.is_usable(cluster, node) && booted_here == Some(true),
            group.revision.is_some() && node.labels.get("rke2-azure/revision") == group.revision.as_ref(),
            node.is_marked(
                group.labels.as_ref().unwrap_or(&BTreeMap::new()),
                group.taints.as_deref().unwrap_or_default(),
            ),
            node.cordoned,
            node.is_drained(),
            node.shielded,
            booted_here == Some(false),
        ];
        bits.into_iter().rev().fold(0, |flags, bit| flags << 1 | u8::from(bit))
    }

    fn is_ready(&self, cluster: &Cluster, group: &Group, entry: &str) -> bool {
        let name = format!("{}{}", group.prefix, split(entry).0);
        self.flags(cluster, group, entry) & READY != 0
            && (!cluster.store.nodes[&name].is_server || cluster.etcd.voters().any(|it| it.node == name && it.up))
    }
}

fn split(entry: &str) -> (&str, &str) {
    entry.split_once(':').unwrap_or((entry, ""))
}
