//! A survey of a cluster as text for a person, and as JSON for a program.

use lifecycle::health::{Health, NodeHealth, Step};
use lifecycle::progress;
use serde_json::{Value, json};

use super::text::{printable, table};
use crate::engine::survey::ImageNews;

#[derive(Default, PartialEq)]
pub struct Report {
    pub health: Health,
    pub images: Vec<ImageNews>,
}

fn role(node: &NodeHealth) -> &'static str {
    if node.is_server { "server" } else { "agent" }
}

impl Report {
    /// A survey that failed, in a way that may pass.
    pub fn unknown(problem: String) -> Self {
        Self { health: Health { problems: vec![problem], ..Health::default() }, images: Vec::new() }
    }

    pub fn is_healthy(&self) -> bool {
        self.health.findings().is_empty()
    }

    /// All but the [`steps`](Self::steps).
    pub fn body(&self) -> String {
        let health = &self.health;
        let reason = if health.nodes.iter().any(|node| node.reason.is_some()) { "REASON" } else { "" };
        let mut rows = vec![["NAME", "ROLE", "STATUS", "VERSION", "ETCD", reason].map(String::from)];
        rows.extend(health.nodes.iter().map(|node| {
            let version = node.version.map_or_else(|| "-".to_owned(), |version| version.to_string());
            let (etcd, reason) = (node.etcd.unwrap_or_default(), node.reason.as_deref().unwrap_or_default());
            [node.name.as_str(), role(node), node.status, &version, etcd, reason].map(String::from)
        }));
        let (ready, all) = (health.ready_nodes(), health.nodes.len());
        let readiness = match health.nodes.iter().filter(|node| node.readiness().is_none()).count() {
            0 => format!("{ready} of {all} nodes are Ready."),
            unknown => format!("Whether {unknown} of {all} nodes are Ready is unknown, and {ready} are."),
        };
        let voters = health.etcd_voters.map_or("unknown".to_owned(), |voters| voters.to_string());
        let mut lines = vec![table(&rows), format!("{readiness} Healthy etcd voters: {voters}.")];
        if health.steps.is_empty() {
            lines.push("No change is under way.".into());
        }
        lines.extend(health.unfinished.iter().map(|unfinished| format!("Unfinished: {unfinished}")));
        lines.extend(health.problems.iter().map(|problem| format!("Problem: {problem}")));
        for ImageNews { scale_set, version, newest } in &self.images {
            if let Some((newest, true)) = newest {
                lines.push(format!("Image: {scale_set} has {version}, and the newer {newest} is published."));
            }
        }
        printable(&(lines.join("\n") + "\n"))
    }

    /// A line for each change that is under way, with its time so far if it is told the time `now`.
    pub fn steps(&self, now: Option<u64>) -> String {
        let line = |Step { scale_set, action, roll, began }: &Step| {
            let seconds = now.zip(*began).map(|(now, began)| now.saturating_sub(began));
            format!("Step: {}\n", progress::line(&format!("{scale_set}: {action}"), *roll, seconds))
        };
        printable(&String::from_iter(self.health.steps.iter().map(line)))
    }

    pub fn json(&self, now: u64) -> Value {
        let node = |node: &NodeHealth| {
            json!({
                "name": node.name,
                "role": role(node),
                "ready": node.readiness(),
                "status": node.status,
                "reason": node.reason,
                "vm_id": node.id,
                "rke2_version": node.version.map(|version| version.to_string()),
                "etcd": node.etcd,
            })
        };
        let step = |Step { scale_set, action, roll, began }: &Step| {
            json!({
                "scale_set": scale_set,
                "step": action,
                "replaced": roll.map(|roll| roll.replaced),
                "total": roll.map(|roll| roll.total),
                "seconds": began.map(|began| now.saturating_sub(began)),
            })
        };
        let image = |ImageNews { scale_set, version, newest }: &ImageNews| {
            let (newest, is_newer) = newest.clone().unzip();
            json!({ "scale_set": scale_set, "version": version, "newest": newest, "outdated": is_newer })
        };
        json!({
            "healthy": self.is_healthy(),
            "problems": self.health.findings(),
            "etcd_voters": self.health.etcd_voters,
            "nodes": Vec::from_iter(self.health.nodes.iter().map(node)),
            "changes": Vec::from_iter(self.health.steps.iter().map(step)),
            "images": Vec::from_iter(self.images.iter().map(image)),
        })
    }
}
