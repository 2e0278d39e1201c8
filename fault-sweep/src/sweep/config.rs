//! What the user has written, in the few terms that stories edit.

use std::collections::BTreeMap;

use acceptance_tests::Stack;
use serde_json::{Value, json};

use super::access::Access;

pub const VERSIONS: [&str; 4] = ["v1.34.3+rke2r1", "v1.35.2+rke2r1", "v1.35.7+rke2r1", "v1.36.3+rke2r1"];

/// The servers' scale set.
pub const SERVERS: &str = "demo-server";

/// What a plan calls a scale set. Nodes move between two, which have one name there.
pub fn group(scale_set: &str) -> &str {
    scale_set.strip_suffix("--b").unwrap_or(scale_set)
}

/// The pool that every story starts with.
pub const GENERAL: &str = "general";

/// What `manifests` and `helm_charts` can hold, as a plan names it. Objects in one row come and go together.
pub const WORKLOADS: [&[&str]; 3] = [
    &["ConfigMap settings"],
    &["Namespace shop", "ConfigMap shop/cart"],
    &["HelmChart.helm.cattle.io kube-system/web"],
];

/// Which resources the configuration has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Nothing,
    Statestore,
    Everything,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub extent: Extent,
    /// An index into [`VERSIONS`].
    pub version: usize,
    /// The `node_generation` of all nodes, and what the pools add to it.
    pub generation: u32,
    pub agent_generation: u32,
    pub servers: usize,
    /// Each pool's `node_count`.
    pub pools: BTreeMap<&'static str, usize>,
    pub autoscaled: bool,
    pub max_surge: &'static str,
    pub zoned: bool,
    /// Changes the kind of the OS disks, which takes other scale sets.
    pub has_moved: bool,
    /// Decides the labels, the taints and the ConfigMaps' data.
    pub edition: u32,
    /// Which of [`WORKLOADS`] are there.
    pub workloads: [bool; 3],
    pub tag: u32,
    /// Whether the servers have a setting that no import can read.
    pub has_private_setting: bool,
    /// Whether few snapshots are kept. None is then scheduled, so only changes push them out.
    pub keeps_few: bool,
    pub protected: bool,
    /// A snapshot's name, and the restore's generation.
    pub restore: Option<(String, u32)>,
    /// The numbers for the tokens, the encryption keys and the authorities.
    pub rotation: [u32; 3],
    pub access: Access,
}

impl Config {
    pub fn choose(chance: &mut fastrand::Rng) -> Self {
        let mut access = Access::default();
        if chance.bool() {
            access.choose(chance);
        }
        Self {
            extent: Extent::Everything,
            version: 0,
            generation: 0,
            agent_generation: 0,
            servers: [1, 3][chance.usize(..2)],
            pools: [(GENERAL, chance.usize(..3))].into(),
            autoscaled: chance.usize(..6) == 0,
            max_surge: ["1", "2", "25%"][chance.usize(..3)],
            zoned: chance.bool(),
            has_moved: false,
            edition: 0,
            workloads: std::array::from_fn(|_| chance.bool()),
            tag: 0,
            has_private_setting: chance.bool(),
            keeps_few: chance.bool(),
            protected: false,
            restore: None,
            rotation: [0; 3],
            access,
        }
    }

    pub fn upgrade(&mut self) {
        self.version = (self.version + 1).min(VERSIONS.len() - 1);
    }

    pub fn retention(&self) -> usize {
        if self.keeps_few { 3 } else { 14 }
    }

    /// The labels of every node. One of them comes and goes.
    pub fn labels(&self) -> BTreeMap<&'static str, String> {
        let odd = (self.edition % 2 == 1).then_some("edition-is-odd");
        odd.into_iter().chain(["edition"]).map(|key| (key, self.edition.to_string())).collect()
    }

    /// The taint of every node, if this edition has one.
    pub fn taint(&self) -> Option<String> {
        (self.edition % 3 != 2).then(|| format!("edition={}:PreferNoSchedule", self.edition))
    }

    /// The address and attributes of each resource.
    pub fn resources(&self) -> Vec<(String, Value)> {
        let mut stack = Stack::new(0, 0);
        stack.store["deletion_protection"] = self.protected.into();
        stack.store["tags"] = json!({ "tag": self.tag.to_string() });
        match self.extent {
            Extent::Nothing => stack = Stack::empty(),
            Extent::Statestore => stack.cluster = Value::Null,
            Extent::Everything => {
                self.write_cluster(&mut stack.cluster);
                stack.pools = self.pools.iter().map(|(name, count)| (*name, self.pool(*count))).collect();
            }
        }
        stack.resources()
    }

    fn write_cluster(&self, cluster: &mut Value) {
        let mut servers = self.machines(self.servers, Some("CriticalAddonsOnly=true:NoExecute"));
        servers["rke2_config"] = json!(self.has_private_setting.then_some("debug: true"));
        cluster["control_plane"] = servers;
        cluster["rke2_version"] = VERSIONS[self.version].into();
        cluster["tags"] = json!({ "tag": self.tag.to_string() });
        cluster["deletion_protection"] = self.protected.into();
        cluster["addons"] = json!({ "cluster_autoscaler": self.autoscaled });
        let in_summer = self.keeps_few.then_some("0 0 1 7 *");
        cluster["etcd"] = json!({ "snapshot_retention": self.retention(), "snapshot_schedule_cron": in_summer });
        let [tokens, encryption_keys, authorities] = self.rotation;
        cluster["rotation"] =
            json!({ "tokens": tokens, "encryption_keys": encryption_keys, "authorities": authorities });
        if let Some((name, generation)) = &self.restore {
            cluster["etcd_snapshot_restore"] = json!({ "name": name, "generation": generation });
        }

        let config_map = |namespace: &str, name: &str| {
            let (metadata, data) = (json!({ "namespace": namespace, "name": name }), self.edition.to_string());
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "edition": data } })
        };
        let [has_settings, has_shop, has_chart] = self.workloads;
        if has_settings {
            cluster["manifests"]["settings"] = config_map("default", "settings").to_string().into();
        }
        if has_shop {
            let namespace = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop" } });
            cluster["manifests"]["shop"] = format!("{namespace}\n---\n{}", config_map("shop", "cart")).into();
        }
        if has_chart {
            cluster["helm_charts"]["web"] = json!({ "chart": "web", "repo": "https://charts.example.test" });
        }
        self.access.write(cluster);
    }

    fn pool(&self, count: usize) -> Value {
        let mut pool = self.machines(count, None);
        pool["node_generation"] = (self.generation + self.agent_generation).into();
        pool["tags"] = json!({ "tag": self.tag.to_string() });
        pool["upgrade_settings"] = json!({ "max_surge": self.max_surge, "drain_timeout_in_minutes": 2 });
        if self.autoscaled {
            (pool["auto_scaling_enabled"], pool["min_count"], pool["max_count"]) = (true.into(), 0.into(), 20.into());
        }
        pool
    }

    fn machines(&self, count: usize, usual_taint: Option<&str>) -> Value {
        json!({
            "node_count": count,
            "node_generation": self.generation,
            "zones": if self.zoned { json!(["1", "2", "3"]) } else { json!([]) },
            "os_disk_storage_account_type": self.has_moved.then_some("StandardSSD_LRS"),
            "node_labels": self.labels(),
            "node_taints": Vec::from_iter(usual_taint.map(str::to_owned).into_iter().chain(self.taint())),
        })
    }
}
