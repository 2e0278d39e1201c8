//! Any value may be unknown at plan. Terraform itself fails an apply that contradicts its plan.

use std::cell::Cell;

use acceptance_tests::{CLUSTER, NEXT_VERSION, POOL, STORE, Scenario, Stack, Tool, Workspace, assert_mentions};
use serde_json::{Map, Value, json};

use super::{furnished, respelled};

const PROVIDER: &str = "provider";

/// Whether the value at a path is to be unknown. The path starts with the resource's address.
type Choice<'a> = &'a dyn Fn(&[String], &Value) -> bool;

/// Writes configurations in which values come from a `terraform_data` that is new in every plan.
struct Feeder<'a> {
    tf: &'a Workspace<'a>,
    schema: Value,
    round: Cell<usize>,
}

impl<'a> Feeder<'a> {
    fn new(tf: &'a Workspace<'a>) -> Self {
        tf.configure(Stack::new(1, 0));
        let schemas = tf.terraform(&["providers", "schema", "-json"]).run().success().json();
        Self { tf, schema: schemas["provider_schemas"]["terraform.local/rke2-azure/rke2"].clone(), round: Cell::new(0) }
    }

    /// Each block's address and all that can be set in it, which is null where `stack` leaves it out.
    fn blocks(&self, stack: &Stack) -> [(&'static str, Value); 4] {
        let mut pool = stack.pools["general"].clone();
        (pool["name"], pool["cluster_data"]) = (json!("general"), json!("${rke2_cluster.demo.cluster_data}"));
        let provider = json!({ "environment": "usgovernment", "use_cli": false, "default_tags": { "owner": "me" } });
        let blocks =
            [(PROVIDER, provider), (STORE, stack.store.clone()), (CLUSTER, stack.cluster.clone()), (POOL, pool)];
        blocks.map(|(address, given)| {
            let kind = address.split_once('.').map(|(kind, _)| &self.schema["resource_schemas"][kind]);
            let attributes = kind.unwrap_or(&self.schema[PROVIDER])["block"]["attributes"].as_object().unwrap();
            let settable = attributes.iter().filter(|(_, it)| it["optional"] == true || it["required"] == true);
            (address, settable.map(|(name, _)| (name.clone(), given[name].clone())).collect::<Map<_, _>>().into())
        })
    }

    fn configure(&self, stack: &Stack, is_unknown: Choice) {
        let round = self.round.replace(self.round.get() + 1);
        let mut text = stack.more.clone();
        for (index, (address, mut attributes)) in self.blocks(stack).into_iter().enumerate() {
            let mut inputs = Vec::new();
            walk(&mut attributes, &mut vec![address.to_owned()], &mut |path, value| {
                let is_fed = is_unknown(path, value);
                if is_fed {
                    let reference = format!("${{terraform_data.b{index}.output[{}]}}", inputs.len());
                    inputs.push(std::mem::replace(value, reference.into()));
                }
                !is_fed
            });
            let inputs = Value::from(inputs);
            text += &format!("resource terraform_data b{index} {{\ninput = {inputs}\ntriggers_replace = {round}\n}}\n");
            text += &match address {
                PROVIDER => "provider rke2 {\n".to_owned(),
                _ => format!("resource {} {{\n", address.replace('.', " ")),
            };
            text.extend(attributes.as_object().unwrap().iter().map(|(name, value)| format!("{name} = {value}\n")));
            text += "}\n";
        }
        self.tf.configure(text);
    }

    /// Applies, and demands that nothing but a `terraform_data` was planned to be replaced.
    fn apply(&self, stack: &Stack, is_unknown: Choice) {
        self.configure(stack, is_unknown);
        let outcome = self.tf.apply_command().run().success();
        for message in outcome.messages("planned_change") {
            let change = &message["change"];
            assert!(
                change["action"] != "replace" || change["resource"]["resource_type"] == "terraform_data",
                "{outcome}"
            );
        }
    }
}

/// Shows `visit` each part of `value`, and goes into it if that returns true.
fn walk(value: &mut Value, path: &mut Vec<String>, visit: &mut dyn FnMut(&[String], &mut Value) -> bool) {
    let parts: Vec<(String, &mut Value)> = match value {
        Value::Object(members) => members.iter_mut().map(|(name, part)| (name.clone(), part)).collect(),
        Value::Array(elements) => elements.iter_mut().enumerate().map(|(at, part)| (at.to_string(), part)).collect(),
        _ => Vec::new(),
    };
    for (step, part) in parts {
        path.push(step);
        if visit(path, part) {
            walk(part, path, visit);
        }
        path.pop();
    }
}

fn whole_attributes(path: &[String], _: &Value) -> bool {
    path[0] != PROVIDER
}

/// The whole lists and objects inside `control_plane`, among others.
fn members(path: &[String], _: &Value) -> bool {
    path.len() == 3
}

fn one_element(path: &[String], _: &Value) -> bool {
    path.last().is_some_and(|step| step == "0" || step.eq_ignore_ascii_case("stage"))
}

fn the_provider(path: &[String], _: &Value) -> bool {
    path[0] == PROVIDER
}

fn any_value_may_be_unknown(tool: Tool, on_create: [Choice; 2]) {
    Scenario::new().tool(tool).run(|tf| {
        let feeder = Feeder::new(tf);
        feeder.apply(&furnished(), on_create[0]);
        tf.destroy();
        feeder.apply(&furnished(), on_create[1]);
        tf.assert_empty_plan();
        let built = tf.report();
        built.assert_ready(1, 1);

        // The state keeps one spelling, so a known element beside an unknown one differs from it.
        for choice in [&whole_attributes as Choice, &members, &one_element, &the_provider] {
            feeder.apply(&respelled(), choice);
        }
        assert!(tf.report().writes_since(&built).is_empty(), "values that stayed the same caused a write");

        let mut stack = furnished();
        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        feeder.apply(&stack, &whole_attributes);
        tf.assert_empty_plan();
        let upgraded = tf.report();
        upgraded.assert_ready(1, 1);
        assert!(upgraded.vms.iter().all(|vm| vm.rke2_version.as_deref() == Some(NEXT_VERSION)));
    });
}

#[test]
fn any_value_may_be_unknown_under_terraform() {
    any_value_may_be_unknown(Tool::Terraform, [&the_provider, &whole_attributes]);
}

#[test]
fn any_value_may_be_unknown_under_opentofu() {
    any_value_may_be_unknown(Tool::Tofu, [&members, &one_element]);
}

#[test]
fn a_late_value_is_checked_before_any_write_and_replaces_only_in_the_next_plan() {
    Scenario::new().run(|tf| {
        let (feeder, mut stack) = (Feeder::new(tf), Stack::new(1, 1));
        feeder.apply(&stack, &|_, _| false);
        // An update takes this one, so the first plan must leave scale_set_id open.
        stack.pool()["zones"] = json!(["1"]);
        feeder.configure(&stack, &|path, _| path == [POOL, "zones"]);
        tf.apply_command().run().success();
        let built = tf.report();
        built.resource("virtualMachineScaleSets", "demo-general--b");
        for (address, name, value, refusal) in [
            (POOL, "node_taints", json!(["gpu=true"]), "is not a taint"),
            (POOL, "vm_size", json!("Standard_D3000s_v5"), "is not offered"),
            (CLUSTER, "name", json!("other"), "name cannot change in place"),
        ] {
            let mut edited = stack.clone();
            (if address == POOL { edited.pool() } else { &mut edited.cluster })[name] = value;
            feeder.configure(&edited, &|path, _| path == [address, name]);
            let outcome = tf.apply_command().run().failure();
            assert_mentions(&outcome.errors(), &[refusal]);
            assert!(!outcome.errors().contains("inconsistent"), "{outcome}");
            assert_eq!(outcome.warnings().contains("assumes no change"), refusal.contains("in place"), "{outcome}");
        }
        assert!(tf.report().writes_since(&built).is_empty(), "a refused value caused a write");
        assert_eq!(tf.plan().changes(), [CLUSTER, POOL].map(|address| format!("replace {address}")));

        // What certainly goes takes with it what is built on it, however that refers to it.
        let mut moved = stack;
        moved.store["name"] = "other".into();
        feeder.configure(&moved, &|path, _| path == [POOL, "cluster_data"]);
        let replaced = [CLUSTER, POOL, STORE].map(|address| format!("replace {address}"));
        assert_eq!(tf.plan().changes()[..3], replaced);
    });
}

#[test]
#[ignore = "`make sweep` runs it: one apply for each attribute, member and element"]
fn each_value_alone_may_be_unknown() {
    Scenario::new().run(|tf| {
        let feeder = Feeder::new(tf);
        feeder.apply(&furnished(), &|_, _| false);
        let (built, mut paths) = (tf.report(), Vec::new());
        for (address, mut attributes) in feeder.blocks(&respelled()) {
            walk(&mut attributes, &mut vec![address.to_owned()], &mut |path, _| {
                paths.push(path.to_vec());
                true
            });
        }
        for chosen in paths {
            feeder.apply(&respelled(), &|path, _| path == chosen);
        }
        assert!(tf.report().writes_since(&built).is_empty(), "values that stayed the same caused a write");
    });
}
