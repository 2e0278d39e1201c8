//! Terraform's part: refresh, plan, apply, and keep state.
//!
//! It makes the calls that Terraform makes, in Terraform's order, with a new process of the plugin for each plan and
//! each apply. It panics where Terraform would blame the provider: for a plan that departs from the configuration, and
//! for an apply that departs from its plan. It knows no HCL, no `lifecycle` block and no other provider.

mod apply;
mod generate;
mod plan;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use sandbox_azure::Sandbox;
use serde_json::Value as Json;
use tfplugin::{Answer, Diagnostic, Value};

pub use self::plan::{Action, Diff, Plan};
use crate::provider;
use crate::wire::Wire;

/// Each resource's address and attributes, in which a string such as `${TYPE.NAME.ATTRIBUTE}` is a reference.
pub type Configuration = [(String, Json)];

/// The resources by their address.
#[derive(Clone, Default)]
pub struct State(BTreeMap<String, Resource>);

#[derive(Clone)]
struct Resource {
    value: Value,
    /// Whether its create failed.
    tainted: bool,
}

/// The types of resource. Each may refer only to those before it, so this is the order of Terraform's graph.
const KINDS: [&str; 3] = ["rke2_statestore", "rke2_cluster", "rke2_nodepool"];

fn kind(address: &str) -> &str {
    address.split('.').next().unwrap_or_default()
}

/// The diagnostics of one command.
#[derive(Clone, Debug, Default)]
pub struct Outcome(Vec<Diagnostic>);

impl Outcome {
    pub fn failed(&self) -> bool {
        self.0.iter().any(Diagnostic::is_error)
    }

    pub fn errors(&self) -> String {
        self.text_of(true)
    }

    pub fn warnings(&self) -> String {
        self.text_of(false)
    }

    pub fn each_warning(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter().filter(|found| !found.is_error())
    }

    fn text_of(&self, errors: bool) -> String {
        let chosen = self.0.iter().filter(|found| found.is_error() == errors);
        chosen.map(|found| format!("{}\n{}\n", found.summary, found.detail)).collect()
    }

    /// Keeps an answer's diagnostics, and gives its value.
    fn note<T>(&mut self, (value, diagnostics): Answer<T>) -> Option<T> {
        for found in diagnostics {
            assert!(!found.detail.contains("bug in the provider"), "{found}");
            self.0.push(found);
        }
        value
    }
}

impl State {
    /// Null if there is no such resource.
    pub fn attributes(&self, address: &str) -> Json {
        self.0.get(address).map_or(Json::Null, |resource| (&resource.value).into())
    }

    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Has the sandbox's checker look for secrets in it.
    pub fn show_to(&self, sandbox: &Sandbox) {
        for address in self.addresses() {
            sandbox.client_stored(&format!("the state of {address}"), &self.attributes(address).to_string());
        }
    }

    pub fn untaint(&mut self) {
        self.0.values_mut().for_each(|resource| resource.tainted = false);
    }

    pub async fn import(&mut self, wire: &Arc<Wire>, address: &str, id: &str) -> Outcome {
        let (provider, mut outcome) = (provider::launch(wire), Outcome::default());
        if let Some(imported) = outcome.note(provider.import(kind(address), id).await)
            && let Some(value) = outcome.note(provider.read(kind(address), imported).await)
        {
            self.save(address, value, false);
        }
        outcome
    }

    fn value(&self, address: &str) -> Value {
        self.0.get(address).map_or(Value::Null, |resource| resource.value.clone())
    }

    /// A null value is that of a resource that is gone.
    fn save(&mut self, address: &str, value: Value, tainted: bool) {
        match value {
            Value::Null => self.0.remove(address),
            value => self.0.insert(address.to_owned(), Resource { value, tainted }),
        };
    }
}

/// The attributes of a data source.
pub async fn read(wire: &Arc<Wire>, kind: &str, settings: Json) -> Result<Json, Outcome> {
    let mut outcome = Outcome::default();
    let value = outcome.note(provider::launch(wire).read_data_source(kind, settings.into()).await);
    value.as_ref().map(Json::from).ok_or(outcome)
}
