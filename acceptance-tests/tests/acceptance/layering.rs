//! What each crate, and each folder of `src`, may depend on. `docs/development/architecture.md` gives the reasons.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use acceptance_tests::repository;

/// A crate, the crates of ours that it may use, and the starts of the names of others that it must not reach.
const RULES: [(&str, &[&str], &[&str]); 11] = [
    ("terraform-provider-rke2", &["azure", "lifecycle", "tfplugin", "tfplugin-derive"], &[]),
    ("tfplugin", &["tfplugin-derive"], &["azure", "reqwest"]),
    ("tfplugin-derive", &[], &["azure", "tokio"]),
    ("azure", &[], &["tonic", "prost", "rmpv"]),
    ("lifecycle", &[], &[]),
    // A judge that shared our code, or the SDK that we use, would share their mistakes.
    ("rke2-sandbox", &["sandbox-azure", "sandbox-nodes", "sandbox-real", "sandbox-simulated"], &["azure", "tonic"]),
    ("sandbox-azure", &[], &[]),
    ("sandbox-nodes", &["sandbox-azure"], &[]),
    ("sandbox-real", &["sandbox-azure", "sandbox-nodes"], &[]),
    ("sandbox-simulated", &["sandbox-azure", "sandbox-nodes"], &[]),
    ("acceptance-tests", &[], &["azure", "tonic"]),
];

/// What does I/O or waits for it.
const IO: &[&str] = &["async ", "tokio", "azure::Azure", "{Azure", "fs::", "env::", "process::", "SystemTime"];

/// A module of `src`, the modules that it may import, and words that its code must not have. A file and an import each
/// belong to the longest row that fits. A row imports only rows above it, so no two of them are in a circle.
/// A row inside a folder also has the folder's rules, and may import the rows above it there.
const MODULES: &[(&str, &[&str], &[&str])] = &[
    ("spec", &[], IO),
    ("error", &["spec"], IO),
    ("stored", &["spec", "error"], IO),
    ("node", &["spec", "stored"], IO),
    ("infra", &["spec", "error", "stored", "node"], &["tfplugin", "kubeconfig::", "addons", "workloads"]),
    ("engine::context", &[], &[]),
    ("engine::run", &[], &[]),
    ("engine::retry", &[], &["Cluster", "NodePool", "ScaleSet"]),
    ("engine::client", &[], &[]),
    ("engine::desired", &[], IO),
    ("engine::observe", &[], &[".ensure", ".order(", ".hold(", "delete(", "::act(", "provide("]),
    ("engine::execute", &[], &["::plan(", "Decision"]),
    ("engine::explain", &[], &[]),
    ("engine::reconcile", &[], &["Cluster", "NodePool", "ScaleSet"]),
    ("engine::managed", &[], &[]),
    ("engine::preview", &[], &[]),
    ("engine::pool", &[], &[]),
    ("engine::cluster", &[], &[]),
    ("engine::statestore", &[], &[]),
    ("engine::locate", &[], &[]),
    ("engine::access", &[], &[]),
    ("engine::identity", &[], &[]),
    ("engine::logs", &[], &[]),
    ("engine::replace", &[], &[]),
    ("engine::survey", &[], &[]),
    ("engine", &["spec", "error", "stored", "node", "infra"], &["serde_json", "azure.at("]),
    ("preflight", &["spec", "error", "stored", "infra", "engine"], &["serde", "azure.at(", ".ensure", "delete("]),
    ("provider", &["spec", "error", "stored", "node", "engine", "preflight"], &[]),
    ("cli", &["spec", "error", "engine"], &[]),
];

/// The crates that `package` is built from outside its tests, down to `depth`: first ours, then the rest.
fn reach(package: &str, depth: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--locked", "--edges=normal,build", "--prefix=none", "--depth", depth, "--package", package]);
    let output = cargo.current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    // Cargo gives the folder of each crate that is not from a registry.
    let (ours, others): (Vec<_>, Vec<_>) = tree.lines().skip(1).partition(|line| line.contains(" (/"));
    let names = |lines: Vec<&str>| lines.iter().filter_map(|line| line.split(' ').next()).map(String::from).collect();
    (names(ours), names(others))
}

#[test]
fn each_crate_reaches_only_what_it_may() {
    for (package, allowed, banned) in RULES {
        let (ours, others) = reach(package, "99");
        assert_eq!(Vec::from_iter(ours), allowed, "the crates of ours in {package}");
        let found: Vec<_> = others.iter().filter(|name| banned.iter().any(|start| name.starts_with(start))).collect();
        assert!(found.is_empty(), "{package} must not depend on {found:?}");
    }
}

#[test]
fn the_provider_leaves_the_wire_to_its_crates() {
    let (_, direct) = reach("terraform-provider-rke2", "1");
    for name in ["tonic", "prost", "rmpv", "reqwest", "hyper", "azure_core", "azure_identity"] {
        assert!(!direct.contains(name), "the provider must not use {name} itself");
    }
}

#[test]
fn the_planner_has_no_way_to_the_world() {
    assert_eq!(Vec::from_iter(reach("lifecycle", "1").1), ["thiserror"]);
    // Hash maps are seeded at random.
    let impure = [
        "async ",
        "fs::",
        "io::",
        "net::",
        "env::",
        "process::",
        "thread::",
        "Instant",
        "SystemTime",
        "HashMap",
        "HashSet",
    ];
    for (path, text) in crate::manual::files("crates/lifecycle/src", "rs") {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let found: Vec<_> = code.filter(|line| impure.iter().any(|word| line.contains(word))).collect();
        assert!(found.is_empty(), "{} is not pure: {found:#?}", path.display());
    }
}

#[test]
fn each_module_of_the_provider_knows_only_what_it_may() {
    let mut faults = Vec::new();
    for (path, text) in crate::manual::files("src", "rs") {
        let module = module_of(path.strip_prefix(repository().join("src")).unwrap());
        if module.contains("tests") || ["lib", "main", "provider::reference"].contains(&module.as_str()) {
            continue;
        }
        let own = row_of(&module).unwrap_or_else(|| panic!("{module} needs a row in MODULES"));
        let folder = |row: usize| MODULES[row].0.split("::").next().unwrap();
        let (name, allowed, banned) = MODULES[row_of(folder(own)).unwrap()];
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        let code = code.replace("pub(in crate::", "pub(in ");
        let strays = imports(&module, &code).into_iter().filter(|import| {
            row_of(import).is_none_or(|row| row > own || (folder(row) != name && !allowed.contains(&folder(row))))
        });
        faults.extend(strays.map(|import| format!("{module} imports {import}, which {name} may not")));
        let banned = BTreeSet::from_iter(banned.iter().chain(MODULES[own].2));
        faults.extend(
            banned.into_iter().filter(|word| code.contains(**word)).map(|word| format!("{module} has {word:?}")),
        );
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_file_of_the_engine_imports_one_that_leads_back_to_it() {
    let sources = crate::manual::files("src/engine", "rs").into_iter().map(|(path, text)| {
        let module = module_of(path.strip_prefix(repository().join("src")).unwrap());
        (module.split("::").map(String::from).collect(), text)
    });
    assert_eq!(crate::sandbox_imports::circles(&sources.collect()), [""; 0]);
}

#[test]
fn imports_are_found_in_each_spelling() {
    let code = "use super::b;\nuse super::super::{c::{d, e}, f};\npub(super) fn g() { crate::h::i(); }";
    assert_eq!(imports("x::y::a", code), ["x::y::b", "x::c::d", "x::c::e", "x::f", "h::i"]);
}

fn module_of(file: &Path) -> String {
    file.with_extension("").to_str().unwrap().trim_end_matches("/mod").replace('/', "::")
}

fn row_of(path: &str) -> Option<usize> {
    let fits = |row: &usize| format!("{path}::").starts_with(&format!("{}::", MODULES[*row].0));
    (0..MODULES.len()).filter(fits).max_by_key(|row| MODULES[*row].0.len())
}

/// Each path in `code` that starts with `crate` or `super`, from the crate's root.
fn imports(module: &str, code: &str) -> Vec<String> {
    let from_root = |path: &String| {
        let mut steps = Vec::from_iter(module.split("::"));
        path.split("::").for_each(|step| match step {
            "crate" => steps.clear(),
            "super" => steps.truncate(steps.len() - 1),
            name => steps.push(name),
        });
        steps.join("::")
    };
    let paths = crate::sandbox_imports::paths(code);
    paths.iter().filter(|path| path.starts_with("crate::") || path.starts_with("super::")).map(from_root).collect()
}
