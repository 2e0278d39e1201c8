//! The plugin's handlers on a sandbox of their own, one resource at a time, on a simulated clock.
//!
//! A story plans a whole stack, as Terraform would. The pins must plan one resource by itself, with any of its
//! attributes unknown, so they call the handlers directly.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use std::{panic, thread};

use fault_sweep::{STACK_BYTES, Troubles, Wire, launch, simulation, snapshot};
use sandbox_azure::{Options, Report, Sandbox, cloud};
use serde_json::{Value as Json, json};
use tfplugin::{Answer, Diagnostics, Value};

pub const STORE: &str = "rke2_statestore";
pub const CLUSTER: &str = "rke2_cluster";
pub const POOL: &str = "rke2_nodepool";
/// In the order in which they are built.
pub const RESOURCES: [&str; 3] = [STORE, CLUSTER, POOL];

/// Stands, in a configuration, for a value that is known only after apply.
pub const UNKNOWN: &str = "(unknown)";

/// The configuration of one resource of each kind.
#[derive(Clone)]
pub struct Stack(BTreeMap<&'static str, Json>);

impl Stack {
    /// Only what is required. [`Lab::apply`] adds what each resource takes from the one before.
    pub fn plain() -> Self {
        Self(BTreeMap::from([
            (STORE, json!({ "name": "demo", "resource_group_name": cloud::GROUP })),
            (CLUSTER, json!({ "name": "demo", "subnet_id": cloud::SUBNET_ID, "rke2_version": "v1.35.7+rke2r1" })),
            (POOL, json!({ "name": "general" })),
        ]))
    }

    pub fn config(&self, resource: &str) -> &Json {
        &self.0[resource]
    }

    /// Merges objects member by member, and replaces all else.
    pub fn edit(&mut self, resource: &str, edit: &Json) {
        fn merge(base: &mut Json, edit: &Json) {
            match edit.as_object().filter(|_| base.is_object()) {
                Some(members) => members.iter().for_each(|(name, member)| merge(&mut base[name], member)),
                None => base.clone_from(edit),
            }
        }
        merge(self.0.get_mut(resource).unwrap(), edit);
    }
}

/// What came of a plan.
pub struct Outcome {
    /// `refused`, `no change`, `update`, or `replace` with the attributes that force it.
    pub action: String,
    /// The outputs that an update usually keeps, and that this one does not know.
    pub unknown_outputs: Vec<String>,
    pub diagnostics: Diagnostics,
}

pub struct Lab {
    wire: Arc<Wire>,
    state: BTreeMap<&'static str, Value>,
}

/// Runs `work` with a clock that jumps ahead whenever everything waits.
pub fn simulate<T: Send>(work: impl AsyncFnOnce() -> T + Send) -> T {
    let runner = thread::Builder::new().stack_size(STACK_BYTES);
    let ending = thread::scope(|scope| runner.spawn_scoped(scope, || simulation(0).block_on(work())).unwrap().join());
    ending.unwrap_or_else(|failure| panic::resume_unwind(failure))
}

impl Lab {
    pub fn new() -> Self {
        let sandbox = Sandbox::new(Options::new(sandbox_simulated::nodes())).unwrap();
        let wire = Wire::new(&sandbox, Troubles::default(), fastrand::Rng::with_seed(0));
        Self { wire, state: RESOURCES.map(|name| (name, Value::Null)).into() }
    }

    pub async fn report(&self) -> Report {
        self.wire.sandbox.report().await
    }

    pub async fn add_registries(&self, ids: Vec<String>) {
        for id in ids {
            let body = json!({ "location": "usgovvirginia", "sku": { "name": "Basic" } });
            self.wire.sandbox.arm("PUT", &format!("{id}?api-version=2025-11-01"), Some(body)).await.unwrap();
        }
    }

    /// Applies `stack`, and returns it with its references filled in.
    pub async fn apply(&mut self, stack: &Stack) -> Stack {
        let mut stack = stack.clone();
        for resource in RESOURCES {
            match resource {
                CLUSTER => stack.edit(CLUSTER, &json!({ "statestore_id": self.attributes(STORE)["id"] })),
                POOL => stack.edit(POOL, &json!({ "cluster_data": self.attributes(CLUSTER)["cluster_data"] })),
                _ => {}
            }
            self.change(resource, stack.config(resource).clone().into()).await;
        }
        stack
    }

    pub async fn destroy(&mut self) {
        for resource in RESOURCES.into_iter().rev() {
            self.change(resource, Value::Null).await;
        }
    }

    pub async fn snapshot(&self) -> String {
        snapshot(&self.wire, self.attributes(CLUSTER)["id"].as_str().unwrap()).await.unwrap()
    }

    pub fn attributes(&self, resource: &str) -> Json {
        (&self.state[resource]).into()
    }

    /// Refreshes and plans one resource in a new process, as Terraform does.
    pub async fn plan(&self, resource: &str, config: &Json) -> Outcome {
        let provider = launch(&self.wire);
        let prior = passed(provider.read(resource, self.state[resource].clone()).await);
        let (planned, diagnostics) = provider.plan(resource, prior.clone(), with_unknowns(config)).await;
        let Some((planned, replace)) = planned else {
            return Outcome { action: "refused".into(), unknown_outputs: Vec::new(), diagnostics };
        };
        let replace = Vec::from_iter(BTreeSet::from_iter(replace.iter().map(ToString::to_string)));
        let action = match () {
            () if !replace.is_empty() => format!("replace, for {}", replace.join(", ")),
            () if planned == prior => "no change".into(),
            () => "update".into(),
        };
        let mut unknown_outputs = unknowns("", &planned);
        let (configured, usual) =
            (unknowns("", &with_unknowns(config)), ["nodes", "outbound_ip_addresses", "certificates_expire_at"]);
        unknown_outputs.retain(|path| !configured.contains(path) && !usual.contains(&path.as_str()));
        Outcome { action, unknown_outputs, diagnostics }
    }

    async fn change(&mut self, resource: &'static str, config: Value) {
        let (provider, mut prior) = (launch(&self.wire), self.state[resource].clone());
        if prior != Value::Null {
            prior = passed(provider.read(resource, prior).await);
        }
        let (planned, _) = passed(provider.plan(resource, prior.clone(), config.clone()).await);
        self.state.insert(resource, passed(provider.apply(resource, &prior, planned, config).await));
        // The nodes finish what the apply has set off.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[track_caller]
fn passed<T>((value, diagnostics): Answer<T>) -> T {
    assert!(!diagnostics.has_errors(), "{diagnostics:#?}");
    value.unwrap()
}

fn with_unknowns(config: &Json) -> Value {
    match config {
        Json::Object(members) => {
            Value::Map(members.iter().map(|(name, it)| (name.clone(), with_unknowns(it))).collect())
        }
        unknown if unknown == UNKNOWN => Value::Unknown,
        known => known.clone().into(),
    }
}

fn unknowns(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Unknown => vec![path.trim_start_matches('.').to_owned()],
        Value::Map(members) => members.iter().flat_map(|(name, it)| unknowns(&format!("{path}.{name}"), it)).collect(),
        _ => Vec::new(),
    }
}
