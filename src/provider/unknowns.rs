//! A plan's warnings of what it cannot tell yet, since an attribute is known only after apply.
//!
//! The apply will act on the real value. So the plan announces the most that any value could do.

use tfplugin::{Draft, Path, Type};

use crate::engine::Run;
use crate::spec::{Change, Config, Policy, State};

/// The attributes that decide how many nodes there are.
const SIZES: [&str; 5] = ["control_plane.node_count", "node_count", "auto_scaling_enabled", "min_count", "max_count"];

/// Warns of the unknown attributes that decide about the nodes of `subject`. Returns whether there are any.
pub fn warn_of_nodes<C: Config>(run: &Run<'_>, subject: &str, config: &Draft<State<C>>, prior: &State<C>) -> bool {
    let unknown = names(config, || {
        let rolling = C::policies().into_iter().filter(|(_, policy)| policy.may_replace_nodes());
        rolling.flat_map(|(path, policy)| rolling_parts(path, &policy, prior)).chain(SIZES.map(Path::from)).collect()
    });
    let Some(unknown) = unknown else { return false };
    let restore =
        if unknown.contains("etcd_snapshot_restore") { " A restore loses all writes since its snapshot." } else { "" };
    let detail = format!(
        "Only the apply will know {unknown}. If that turns out to differ, nodes are replaced or removed as by any edit \
         of it, and so are those that are not Ready.{restore}"
    );
    run.warn(format!("{subject} will replace or remove nodes, if an unknown value changes"), detail);
    true
}

/// The attribute at `path`, less its parts that are changed in place. If `prior` lacks it, adding it rolls whatever it has.
fn rolling_parts<C: Config>(path: Path, policy: &Policy, prior: &State<C>) -> Vec<Path> {
    let (ty, spared) = (Type::of::<C>(), Vec::from_iter(policy.in_place_parts()));
    let field = ty.fields().iter().find(|field| !spared.is_empty() && Path::from(field.name) == path);
    let Some(field) = field.filter(|_| !Draft::from(prior).is_null(&path)) else { return vec![path] };
    field.ty.fields().iter().filter(|part| !spared.contains(&part.name)).map(|part| path.attribute(part.name)).collect()
}

/// Whether an unknown attribute may turn out to need another scale set.
pub fn may_move_nodes<C: Config>(config: &Draft<State<C>>) -> bool {
    let moving = || C::policies().into_iter().filter(|(_, policy)| policy.may_move_nodes()).map(|(path, _)| path);
    names(config, || moving().chain(["vm_size".into()]).collect()).is_some()
}

/// Warns that any of the objects that `subject` now `has` may go, if an attribute that `gives` them is unknown.
pub fn warn_of_objects<C: Config>(
    run: &Run<'_>,
    subject: &str,
    config: &Draft<State<C>>,
    gives: &[&str],
    has: impl Fn() -> String,
) {
    let unknown = names(config, || gives.iter().copied().map(Path::from).collect());
    if let Some((unknown, has)) = unknown.map(|unknown| (unknown, has())).filter(|(_, has)| !has.is_empty()) {
        let detail = format!("Only the apply will know {unknown}. Any of these that it then lacks is deleted:\n{has}");
        run.warn(format!("{subject} will delete objects, if {unknown} drops them"), detail);
    }
}

/// Lists the unknown attributes that overlap any of the `deciding` ones.
fn names<C: Config>(config: &Draft<State<C>>, deciding: impl Fn() -> Vec<Path>) -> Option<String> {
    let unknown = config.unknowns();
    let deciding = if unknown.is_empty() { Vec::new() } else { deciding() };
    let unknown = unknown.iter().filter(|it| deciding.iter().any(|path| path.overlaps(it)));
    Some(Vec::from_iter(unknown.map(ToString::to_string)).join(", ")).filter(|names| !names.is_empty())
}

/// Warns of the unknown attributes that could replace the resource.
pub fn warn_of_assumptions<C: Config>(run: &Run<'_>, config: &Draft<State<C>>) {
    if config.unknowns().is_empty() {
        return;
    }
    let mut unknown = Vec::new();
    for (path, policy) in C::policies() {
        let exceptions = policy.exceptions.iter().map(|(condition, change)| (condition.part, *change));
        let replacing = exceptions.chain([(None, policy.change)]).filter(|it| it.1 == Change::Replace);
        let deciding = replacing.map(|(part, _)| part.map_or_else(|| path.clone(), |part| path.attribute(part)));
        unknown.extend(deciding.filter(|path| config.is_unknown(path)).map(|path| path.to_string()));
    }
    if !unknown.is_empty() {
        run.warn(
            format!("This plan assumes no change to {}", unknown.join(", ")),
            format!(
                "That is known only after apply. If it turns out to need a new {}, the apply stops before it touches \
                 this one, and the next plan shows the replacement. To replace it now, plan with -replace.",
                C::NAME
            ),
        );
    }
}
