//! The output of `rke2-sandbox report --json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

/// What exists in the sandbox, and what was asked of it.
#[derive(Clone, Debug, Deserialize)]
pub struct Report {
    /// Each ARM resource as a GET returns it, those that exist from the start included.
    pub resources: Vec<Value>,
    pub deleted_vaults: Vec<Value>,
    pub vms: Vec<Vm>,
    #[serde(default)]
    pub clusters: Vec<Cluster>,
    /// Oldest first.
    pub requests: Vec<Request>,
    pub clusters_founded: usize,
    pub violations: Vec<String>,
    /// Whether the fault `hang-after-write` has triggered.
    pub hanging: bool,
    /// Counted as the faults `fail-write` and `hang-after-write` count.
    pub client_writes: u64,
}

/// A VM, and the node on it.
#[derive(Clone, Debug, Deserialize)]
pub struct Vm {
    /// The resource id.
    pub id: String,
    /// Never used again, unlike the id and the name.
    pub vm_id: String,
    pub name: String,
    pub private_ip: String,
    pub zone: Option<String>,
    pub running: bool,
    /// In base64.
    pub custom_data: String,
    pub role: Option<String>,
    pub ready: bool,
    pub rke2_version: Option<String>,
    /// As RKE2 read it at first start.
    pub config: Value,
    /// The other fields, such as `labels`, `taints`, `etcd`, `cordoned`, `boot` and `log`.
    #[serde(flatten)]
    pub more: BTreeMap<String, Value>,
}

/// A Kubernetes cluster.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub uid: String,
    pub voters: Vec<String>,
    pub learners: Vec<String>,
    pub nodes: Vec<String>,
    pub objects: Vec<Value>,
    /// The other fields, such as `resource_group` and `credentials`.
    #[serde(flatten)]
    pub more: BTreeMap<String, Value>,
}

/// A request to the sandbox.
#[derive(Clone, Debug, Deserialize)]
pub struct Request {
    /// `client`, `node` or `other`.
    pub caller: String,
    pub method: String,
    pub url: String,
    pub status: u16,
    pub body: Value,
}

impl Report {
    pub fn servers(&self) -> Vec<&Vm> {
        self.vms.iter().filter(|vm| vm.role.as_deref() == Some("server")).collect()
    }

    pub fn agents(&self) -> Vec<&Vm> {
        self.vms.iter().filter(|vm| vm.role.as_deref() == Some("agent")).collect()
    }

    /// Equal before and after exactly when no VM came or went.
    pub fn vm_ids(&self) -> BTreeSet<&str> {
        self.vms.iter().map(|vm| vm.vm_id.as_str()).collect()
    }

    /// The resources whose type ends in `kind`, such as `loadBalancers`.
    pub fn of_type(&self, kind: &str) -> Vec<&Value> {
        let ending = format!("/{kind}").to_lowercase();
        let matches = |found: &str| found.to_lowercase().ends_with(&ending);
        self.resources.iter().filter(|resource| resource["type"].as_str().is_some_and(matches)).collect()
    }

    /// The resource of this type and name.
    #[track_caller]
    pub fn resource(&self, kind: &str, name: &str) -> &Value {
        let Some(found) = self.of_type(kind).into_iter().find(|resource| resource["name"] == name) else {
            panic!("no {kind} is named {name}: {:#?}", self.resource_ids());
        };
        found
    }

    /// In lower case.
    pub fn resource_ids(&self) -> BTreeSet<String> {
        self.resources.iter().filter_map(|resource| resource["id"].as_str()).map(str::to_lowercase).collect()
    }

    /// The only cluster.
    #[track_caller]
    pub fn cluster(&self) -> &Cluster {
        assert_eq!(self.clusters.len(), 1, "there should be one cluster");
        &self.clusters[0]
    }

    /// The cluster in this resource group, among simulated ones.
    #[track_caller]
    pub fn cluster_in(&self, group: &str) -> &Cluster {
        self.clusters.iter().find(|cluster| cluster.more["resource_group"] == group).expect(group)
    }

    /// The client's PUT, PATCH, DELETE and POST requests to ARM since `earlier`.
    pub fn writes_since(&self, earlier: &Report) -> Vec<&Request> {
        let is_write = |request: &&Request| request.method != "GET" && request.url.contains("/subscriptions/");
        self.requests[earlier.requests.len()..]
            .iter()
            .filter(|request| request.caller == "client")
            .filter(is_write)
            .collect()
    }

    /// Demands that exactly the resources of `earlier` exist.
    #[track_caller]
    pub fn assert_nothing_left_since(&self, earlier: &Report) {
        assert_eq!(self.resource_ids(), earlier.resource_ids());
        assert_eq!(self.vm_ids(), earlier.vm_ids());
    }

    /// Demands one cluster with exactly these nodes, all of them Ready, and every server an etcd voter.
    #[track_caller]
    pub fn assert_ready(&self, servers: usize, agents: usize) {
        let states: Vec<_> = self.vms.iter().map(|vm| (&vm.name, vm.ready)).collect();
        assert!(self.vms.iter().all(|vm| vm.ready), "not every node is Ready: {states:?}");
        assert_eq!((self.servers().len(), self.agents().len()), (servers, agents), "{states:?}");
        assert_eq!(self.clusters_founded, 1);
        let Cluster { voters, learners, nodes, .. } = self.cluster();
        assert_eq!((voters.len(), learners.len()), (servers, 0), "voters {voters:?}, learners {learners:?}");
        assert_eq!(nodes.len(), servers + agents, "Nodes {nodes:?}");
    }
}

impl Request {
    /// The URL without its query.
    pub fn path(&self) -> &str {
        self.url.split('?').next().unwrap_or_default()
    }

    /// Whether it starts this verb of `ctl.sh`.
    pub fn runs(&self, verb: &str) -> bool {
        self.method == "PUT" && self.url.contains(&format!("/runCommands/rke2-{verb}-"))
    }

    /// Whether it deletes VMs of this scale set.
    pub fn deletes_from(&self, scale_set: &str) -> bool {
        self.method == "POST" && self.path().ends_with(&format!("/{scale_set}/delete"))
    }
}

impl Cluster {
    pub fn object(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }
}
