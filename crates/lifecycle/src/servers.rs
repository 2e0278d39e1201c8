//! Scales, replaces and repairs the servers of a formed cluster, one etcd member at a time.

use crate::announced::{Announced, Remainder};
use crate::decision::{Action, Decision, Refusal, Wait, settle, start, watch};
use crate::observed::{GRACE, Member, Vm, named};
use crate::zones;

#[derive(Clone, Debug)]
pub struct Desired {
    pub count: usize,
    pub zones: Vec<String>,
    pub announced: Announced,
}

impl Desired {
    /// Whether the plan for `count` servers expects the same ones afterwards.
    pub fn keeps(&self, count: usize) -> bool {
        self.announced.is_empty() && self.count == count
    }
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub vms: Vec<Vm>,
    /// `None` if no server could read it, which says nothing of its health.
    pub cluster: Option<Cluster>,
    /// Seconds waited since the last progress.
    pub waited: u64,
    /// How many servers this run has added.
    pub added: usize,
    /// This run has stored a snapshot.
    pub snapshot_stored: bool,
    /// The last drain ran out of time.
    pub drain_blocked: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub members: Vec<Member>,
    /// Server Nodes whose VM is gone.
    pub strays: Vec<String>,
    pub addons_current: bool,
    pub workloads_current: bool,
    /// Some of the user's objects set up the pod network.
    pub workloads_shape_network: bool,
}

impl Cluster {
    fn member(&self, vm: &Vm) -> Option<&Member> {
        self.members.iter().find(|member| member.node == vm.name)
    }

    fn votes(&self, vm: &Vm) -> bool {
        self.member(vm).is_some_and(Member::votes)
    }

    pub(crate) fn is_well(&self, vm: &Vm) -> bool {
        vm.ready() && self.votes(vm)
    }
}

/// The next step. It is `Done` also if there is a [`remainder`].
pub fn plan(desired: &Desired, observed: &Observed) -> Decision {
    let Observed { vms, waited, .. } = observed;
    if vms.is_empty() {
        return Decision::Refuse(Refusal::NoServers);
    }
    if let Some(decision) = settle(vms, *waited).or_else(|| start(vms)) {
        return decision;
    }
    let Some(cluster) = &observed.cluster else {
        return wait_or(*waited, Wait::Cluster, Refusal::Unreadable);
    };
    let voters = cluster.members.iter().filter(|member| !member.learner).count();
    let healthy = cluster.members.iter().filter(|member| member.votes()).count();
    if healthy <= voters / 2 {
        return wait_or(*waited, Wait::Cluster, Refusal::NoQuorum { healthy, voters });
    }
    let workloads = || (!cluster.workloads_current).then_some(Decision::Act(Action::ApplyWorkloads));
    clear_remains(observed, cluster)
        // No node turns Ready without the cloud controller.
        .or_else(|| (!cluster.addons_current).then_some(Decision::Act(Action::ApplyAddons)))
        // Nor without a network, and then replacing it would not help.
        .or_else(|| workloads().filter(|_| cluster.workloads_shape_network))
        .or_else(|| heal(desired.announced, observed, cluster))
        // Before any drain, since a manifest may be what relaxes a disruption budget.
        .or_else(workloads)
        .or_else(|| leave_unwell(desired, vms, cluster))
        .unwrap_or_else(|| reshape(desired, observed, cluster))
}

/// What is left of servers for which [`plan`] has no step.
pub fn remainder(desired: &Desired, vms: &[Vm], cluster: &Cluster) -> Vec<Remainder> {
    let uneven = (!zones::even(vms, &desired.zones)).then_some(Remainder::UnevenZones);
    Remainder::of(vms, desired.count, |vm| cluster.is_well(vm)).into_iter().chain(uneven).collect()
}

fn wait_or(waited: u64, wait: Wait, refusal: Refusal) -> Decision {
    if waited < GRACE { Decision::Wait(wait) } else { Decision::Refuse(refusal) }
}

/// Removes the members, and then the Nodes, of VMs that are gone. Deleting a Node makes RKE2 remove its member too,
/// unchecked, so the order matters.
fn clear_remains(observed: &Observed, cluster: &Cluster) -> Option<Decision> {
    let mut orphans = cluster.members.iter().filter(|member| orphaned(member, observed, cluster));
    // A healthy member has a VM, whatever Azure's list says.
    if let Some(Member { node, .. }) = orphans.clone().find(|member| member.healthy) {
        return Some(wait_or(observed.waited, Wait::Azure(node.clone()), Refusal::ForeignMember(node.clone())));
    }
    if let Some(orphan) = orphans.next() {
        return Some(remove(orphan, observed, cluster));
    }
    // After a restore, a leftover Node can bear the name of a live server, which would stop if it were deleted.
    let unclaimed = |name: &&String| !cluster.members.iter().any(|member| member.node == **name);
    let strays: Vec<_> = cluster.strays.iter().filter(unclaimed).cloned().collect();
    (!strays.is_empty()).then_some(Decision::Act(Action::DeleteNodes(strays)))
}

/// Whether no listed VM runs `member`, or is about to.
fn orphaned(member: &Member, observed: &Observed, cluster: &Cluster) -> bool {
    let Observed { vms, waited, .. } = observed;
    if member.node.is_empty() {
        // A server adds its member before it starts etcd, and only then does the member get a name.
        return !vms.iter().any(|vm| cluster.member(vm).is_none() && !vm.hopeless(*waited));
    }
    // Azure reuses names, so the VM of this name may not be the one that the member ran on.
    let superseded = || {
        cluster.strays.contains(&member.node)
            || cluster.members.iter().any(|other| other.healthy && other.node == member.node)
    };
    !vms.iter().any(|vm| vm.name == member.node) || !member.healthy && superseded()
}

/// Deals with servers that are not well. Once it has nothing to say, every server that may go is a healthy voter.
fn heal(announced: Announced, observed: &Observed, cluster: &Cluster) -> Option<Decision> {
    let unwell = observed.vms.iter().filter(|vm| !cluster.is_well(vm));
    let may_go = |vm: &Vm| announced.removes(vm, false);
    // A server that has joined and is now out of etcd is in the last steps of its retirement, however new it is.
    let joined = |vm: &Vm| vm.cordoned() || vm.node.is_some() && !vm.fresh && !vm.booting();
    if let Some(retired) = unwell.clone().find(|vm| may_go(vm) && joined(vm) && cluster.member(vm).is_none()) {
        return Some(retire(retired, observed, cluster));
    }
    let (hopeless, pending): (Vec<_>, Vec<_>) = unwell.partition(|vm| vm.hopeless(observed.waited));
    // A dead member goes first: etcd adds none beside it, so it may be what holds up the others.
    if let Some(dead) = hopeless.iter().find(|vm| may_go(vm) && !vm.fresh && !cluster.votes(vm)) {
        return Some(retire(dead, observed, cluster));
    }
    if let Some(failed) = hopeless.iter().find(|vm| vm.fresh) {
        return Some(Decision::Refuse(Refusal::NodeFailed(failed.name.clone())));
    }
    watch(&pending)
}

/// Ends the run beside a dead server whose repair was not announced. No change of etcd's members is safe beside it.
fn leave_unwell(desired: &Desired, vms: &[Vm], cluster: &Cluster) -> Option<Decision> {
    let dead = vms.iter().find(|vm| !cluster.is_well(vm) && !desired.announced.removes(vm, false))?;
    Some(mark(vms, None).unwrap_or_else(|| match vms.len() == desired.count {
        true => Decision::Done,
        false => Decision::Refuse(Refusal::UnannouncedRepair(dead.name.clone())),
    }))
}

/// Brings the Nodes' labels and taints up to date, and uncordons all but the `victim`.
fn mark(vms: &[Vm], victim: Option<&Vm>) -> Option<Decision> {
    let release = named(vms, |vm| vm.cordoned() && victim != Some(vm));
    let is_due = release.is_some() || vms.iter().any(|vm| vm.node.is_some_and(|node| node.ready && !node.labelled));
    is_due.then(|| Decision::Act(Action::Mark { shield: false, release: release.unwrap_or_default() }))
}

/// Moves a set of healthy voters one step towards the desired number, revision and spread.
fn reshape(desired: &Desired, observed: &Observed, cluster: &Cluster) -> Decision {
    let (vms, announced) = (&observed.vms, desired.announced);
    let good = vms.iter().filter(|vm| vm.ready() && !announced.rolls(vm)).count();
    let worst = worst(announced, vms, cluster);
    let victim = worst.filter(|worst| can_spare(desired, vms, worst));

    if let Some(decision) = mark(vms, victim) {
        return decision;
    }
    if good == vms.len() && good < desired.count {
        return Decision::Act(Action::Add(desired.count - good));
    }
    if good == vms.len() && victim.is_none() {
        if worst.is_none() || zones::even(vms, &desired.zones) {
            return Decision::Done;
        }
        // A whole roll adds `count`, and as many again fix the worst spread.
        if observed.added >= 2 * desired.count {
            return Decision::Refuse(Refusal::UnevenZones);
        }
    }
    if !observed.snapshot_stored {
        return Decision::Act(Action::Snapshot);
    }
    match victim {
        Some(victim) => retire(victim, observed, cluster),
        None => Decision::Act(Action::Add(1)),
    }
}

/// The server that should go next, if it may.
fn worst<'a>(announced: Announced, vms: &'a [Vm], cluster: &Cluster) -> Option<&'a Vm> {
    let may_go = |vm: &Vm| announced.removes(vm, vm.ready());
    let leads = |vm: &Vm| cluster.member(vm).is_some_and(|member| member.leader);
    let rank = |vm: &Vm| (vm.ready(), !vm.boot.failed(), !announced.rolls(vm));
    zones::victims(vms, 1, rank, |vm| (!may_go(vm), leads(vm))).pop().filter(|vm| may_go(vm))
}

/// Whether there are too many servers, and the others can do without the `worst`.
fn can_spare(desired: &Desired, vms: &[Vm], worst: &Vm) -> bool {
    let ready = || vms.iter().filter(|vm| vm.ready());
    // No old server goes until a new one has shown that the revision works. What an earlier attempt left need not
    // wait for that, or each failed apply would add a voter.
    let failed_attempt = worst.boot.failed() || !worst.ready() && ready().count() >= desired.count;
    // Nor need the extra server of a roll that was cut off, which makes their number even and etcd no safer.
    let is_surging = vms.len().is_multiple_of(2) && ready().count() == vms.len();
    vms.len() > desired.count && (failed_attempt || is_surging || ready().any(|vm| !desired.announced.rolls(vm)))
}

/// The next step in taking one server away: its pods, its member, then its VM. A dead voter goes before the pods, so
/// that a disruption budget cannot keep etcd degraded. A learner does not: it may be serving by the time it is removed.
fn retire(vm: &Vm, observed: &Observed, cluster: &Cluster) -> Decision {
    match cluster.member(vm) {
        Some(member) if member.is_dead_voter() || !vm.needs_drain() => remove(member, observed, cluster),
        _ if !vm.needs_drain() => Decision::Act(Action::Delete(vec![vm.name.clone()])),
        _ if observed.drain_blocked => Decision::Refuse(Refusal::ServerDrainBlocked(vm.name.clone())),
        _ => Decision::Act(Action::Drain { nodes: vec![vm.name.clone()], force: false }),
    }
}

/// Removes `member`, which is dead or else one of several voters that are all healthy: either way a quorum remains.
/// The survivor is the server that will stay longest, so that the leader moves at most once in a roll.
fn remove(member: &Member, observed: &Observed, cluster: &Cluster) -> Decision {
    let survivors = observed.vms.iter().filter(|vm| vm.name != member.node && cluster.votes(vm));
    match survivors.max_by_key(|vm| (!vm.is_hung(), vm.ready(), vm.current)) {
        Some(survivor) => Decision::Act(Action::RemoveMember {
            id: member.id.clone(),
            node: member.node.clone(),
            survivor: survivor.name.clone(),
        }),
        None => Decision::Refuse(Refusal::Unreadable),
    }
}
