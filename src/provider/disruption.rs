//! Words the planner's forecast as a warning in the plan.

use lifecycle::forecast::Forecast;
use serde_json::Value;
use tfplugin::{Draft, Object};

use crate::engine::Run;
use crate::spec::{Cluster, Machine, NodePool, Version};

/// The machine settings that reach live nodes, or that follow from others.
const QUIET: [&str; 6] =
    ["node_count", "node_labels", "node_taints", "zone_balance", "single_placement_group", "image_version"];

/// A pool's own settings that no agent is built from.
const QUIET_IN_POOLS: [&str; 7] =
    ["name", "tags", "timeouts", "upgrade_settings", "auto_scaling_enabled", "min_count", "max_count"];

/// The cluster's own settings that its servers are built from.
const OF_SERVERS: [&str; 8] =
    ["tls_san", "etcd", "cis_profile", "selinux", "airgap", "registries", "trusted_ca_pem", "http_proxy_config"];

pub fn of_servers(run: &Run<'_>, prior: &Cluster, planned: &Cluster, forecast: Forecast, vcpus: Option<usize>) {
    let mut causes = causes((prior.rke2_version, &prior.control_plane), (planned.rke2_version, &planned.control_plane));
    let (old, new) = (tfplugin::to_json(prior), tfplugin::to_json(planned));
    causes.extend(OF_SERVERS.into_iter().filter(|name| old[name] != new[name]).map(str::to_owned));
    let detail = "A snapshot of etcd is stored first. A new server must be Ready and a voter before an old one is \
                  drained, taken out of etcd and deleted.";
    warn(run, &format!("cluster {}", planned.name), "server", &causes, (forecast, vcpus), detail);
}

pub fn of_agents(run: &Run<'_>, prior: &NodePool, planned: &NodePool, forecast: Forecast, vcpus: Option<usize>) {
    let mut causes = causes((prior.version(), &prior.machine), (planned.version(), &planned.machine));
    let others = [
        ("auto_repair_enabled", prior.auto_repair_enabled != planned.auto_repair_enabled),
        ("the cluster's node settings", prior.cluster_data.node_settings != planned.cluster_data.node_settings),
    ];
    causes.extend(others.into_iter().filter(|(_, changed)| *changed).map(|(name, _)| name.to_owned()));
    let detail = format!(
        "New agents must be Ready before old ones are drained. A drain respects disruption budgets for {} minutes, \
         and undrainable_node_behavior is \"{}\".",
        planned.upgrade_settings.drain_timeout_in_minutes, planned.upgrade_settings.undrainable_node_behavior
    );
    warn(run, &format!("pool {}", planned.name), "agent", &causes, (forecast, vcpus), &detail);
}

/// Warns of the unknown settings that nodes are built from, as `concerns` tells by their path.
pub fn of_unknowns<M: Object>(run: &Run<'_>, config: &Draft<M>, concerns: fn(&[&str]) -> bool) {
    let unknown = config.unknowns().into_iter().map(|path| path.to_string());
    let unknown: Vec<_> = unknown.filter(|path| concerns(&Vec::from_iter(path.split('.')))).collect();
    if !unknown.is_empty() {
        let detail = format!(
            "Only the apply will know {}. If that turns out to differ, nodes are replaced as in any upgrade.",
            unknown.join(", ")
        );
        run.warn("This apply may replace nodes", detail);
    }
}

pub fn concerns_servers(path: &[&str]) -> bool {
    match path {
        ["control_plane", name, ..] => !QUIET.contains(name),
        [name, ..] => {
            OF_SERVERS.contains(name) || ["control_plane", "rke2_version", "etcd_snapshot_restore"].contains(name)
        }
        [] => false,
    }
}

pub fn concerns_agents(path: &[&str]) -> bool {
    path.first().is_some_and(|name| !QUIET.contains(name) && !QUIET_IN_POOLS.contains(name))
}

/// The changes that make nodes outdated.
fn causes((old_version, old): (Version, &Machine), (new_version, new): (Version, &Machine)) -> Vec<String> {
    let version = (old_version != new_version).then(|| format!("rke2_version {old_version} to {new_version}"));
    let (Value::Object(old), new) = (tfplugin::to_json(old), tfplugin::to_json(new)) else { return Vec::new() };
    let changed = old.iter().filter(|(name, value)| !QUIET.contains(&name.as_str()) && new[name.as_str()] != **value);
    let describe = |(name, value): (&String, &Value)| match (name.as_str(), value, &new[name]) {
        ("vm_size", Value::String(old), Value::String(new)) => format!("{name} {old} to {new}"),
        (_, Value::Number(old), Value::Number(new)) => format!("{name} {old} to {new}"),
        _ => name.clone(),
    };
    version.into_iter().chain(changed.map(describe)).collect()
}

/// `work` is the forecast, with the vCPUs of one node if they are known.
fn warn(run: &Run<'_>, subject: &str, noun: &str, causes: &[String], work: (Forecast, Option<usize>), detail: &str) {
    let (Forecast { replaced, added, removed, started, batch, spare }, vcpus) = work;
    if replaced + removed + started == 0 {
        return;
    }
    let count = |count: usize| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let pace = match batch {
        _ if replaced == 1 => String::new(),
        0 | 1 => " one at a time".to_owned(),
        batch => format!(" {batch} at a time"),
    };
    let room = match vcpus {
        Some(vcpus) => format!("needs {} spare vCPUs", spare * vcpus),
        None => format!("needs room for {} more", count(spare)),
    };
    let effects = [
        (started, format!("starts {}", count(started))),
        (replaced, format!("replaces {}{pace}", count(replaced))),
        (added, format!("adds {}", count(added))),
        (removed, format!("drains and removes {}", count(removed))),
        (spare.min(replaced), room),
    ];
    let effects: Vec<_> = effects.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
    let cause = if causes.is_empty() || replaced == 0 { String::new() } else { format!("{}: ", causes.join(", ")) };
    let detail = if replaced + removed > 0 { detail } else { "" };
    run.warn(format!("{cause}{}", effects.join("; ")), format!("This is the {subject}. {detail}").trim_end());
}
