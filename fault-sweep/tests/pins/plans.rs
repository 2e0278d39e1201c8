//! What a plan says of each edit, and of each attribute that is known only after apply.

use rke2_provider::spec::{ClusterConfig, NodePoolConfig, StatestoreConfig};
use serde_json::{Value, json};
use tfplugin::{Mode, Type};

use crate::edits::{self, Edit};
use crate::lab::{CLUSTER, Lab, Outcome, RESOURCES, Stack, UNKNOWN, simulate};
use crate::mask::Mask;
use crate::{check, policies};

/// One edit of one resource, and its plan.
pub struct Planned {
    pub resource: &'static str,
    pub edit: Value,
    /// The whole configuration.
    pub before: Value,
    pub after: Value,
    pub outcome: Outcome,
}

#[test]
fn edits() {
    let plain = simulate(async || plan(Stack::plain(), |_| edits::of_plain()).await);
    let furnished = simulate(async || plan(edits::furnished(), |_| edits::of_furnished()).await);
    let custom = simulate(async || plan(edits::customized(), |_| edits::of_customized("2.0.0", false)).await);
    let all = Vec::from_iter([&plain, &furnished, &custom].into_iter().flat_map(|(_, plans)| plans));
    policies::hold::<StatestoreConfig>(&all);
    policies::hold::<ClusterConfig>(&all);
    policies::hold::<NodePoolConfig>(&all);
    check("plans-plain.txt", &describe(&plain));
    check("plans-furnished.txt", &describe(&furnished));
}

#[test]
fn unknowns() {
    let each_unknown = |stack: &Stack| {
        let schemas = rke2_provider::provider::plugin().schemas().resources;
        let of = |name| unknown_inputs(&schemas[name].ty, stack.config(name)).into_iter().map(move |edit| (name, edit));
        RESOURCES.into_iter().flat_map(of).collect()
    };
    check("plans-unknown.txt", &describe(&simulate(async || plan(edits::furnished(), each_unknown).await)));
}

/// One edit for each input of an object, and of the objects in it, that makes it unknown.
fn unknown_inputs(ty: &Type, config: &Value) -> Vec<Value> {
    let mut inputs = Vec::from_iter(ty.fields().iter().filter(|field| field.mode != Mode::Computed));
    inputs.sort_by_key(|field| field.name);
    let mut edits = Vec::new();
    for field in inputs {
        let exists = config[field.name].is_object() || matches!(field.mode, Mode::Default(_));
        let parts = if exists { unknown_inputs(&field.ty, &config[field.name]) } else { Vec::new() };
        edits.extend([UNKNOWN.into()].into_iter().chain(parts).map(|part: Value| json!({ field.name: part })));
    }
    edits
}

/// Builds `stack`, and plans each edit by itself.
async fn plan(stack: Stack, edits: impl FnOnce(&Stack) -> Vec<Edit>) -> (Mask, Vec<Planned>) {
    let mut lab = Lab::new();
    lab.add_registries(edits::registries(2)).await;
    let stack = lab.apply(&stack).await;
    let (mut plans, cluster) = (Vec::new(), lab.attributes(CLUSTER));
    let incarnation = cluster["cluster_data"]["incarnation"].as_str().unwrap();
    for (resource, edit) in edits(&stack) {
        let mut edited = stack.clone();
        edited.edit(resource, &edit.to_string().replace("<incarnation>", incarnation).parse().unwrap());
        let [before, after] = [&stack, &edited].map(|stack| stack.config(resource).clone());
        plans.push(Planned { resource, edit, outcome: lab.plan(resource, &after).await, before, after });
    }
    (Mask::new(&lab.report().await), plans)
}

fn describe((mask, plans): &(Mask, Vec<Planned>)) -> String {
    let mut text = String::new();
    for Planned { resource, edit, outcome, .. } in plans {
        text += &format!("\n# {resource}: {}\n{}\n", mask.lines("", edit).join(", "), outcome.action);
        if !outcome.unknown_outputs.is_empty() {
            text += &format!("no longer known: {}\n", outcome.unknown_outputs.join(", "));
        }
        for found in outcome.diagnostics.iter() {
            let at = found.path.as_ref().map(|path| format!(" at {path}")).unwrap_or_default();
            text += &mask.text(&format!("{:?}{at}: {}\n  {}\n", found.severity, found.summary, found.detail));
        }
    }
    text
}
