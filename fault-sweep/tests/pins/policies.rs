//! Holds the attributes' policies against what plans really do.
//!
//! A plan counts the nodes that it replaces by comparing revisions, which are written by hand and know no policy. So
//! this shows that every rolling edit changes the revision, and that no other edit which an update carries out does.

use rke2_provider::spec::{Change, Config, Edit};
use tfplugin::from_json;

use crate::plans::Planned;

pub fn hold<C: Config>(plans: &[&Planned]) {
    let mut tried = Vec::new();
    for Planned { edit, before, after, outcome, .. } in plans.iter().filter(|plan| plan.resource == C::NAME) {
        let edits = from_json::<C>(before.clone()).unwrap().edits(&from_json(after.clone()).unwrap());
        let with = |change| Vec::from_iter(edits.iter().filter(|edit| edit.change == change));
        let count =
            |title: &str| title.split_once("will replace ").is_some_and(|(_, rest)| rest.starts_with(char::is_numeric));
        let rolls = outcome.diagnostics.iter().any(|it| count(&it.summary));
        let is_update = outcome.action == "update";
        if edits.iter().any(names_what_is_in_use) {
            assert!(is_update && !rolls, "{edit} changes nothing");
        } else if is_update {
            assert!(with(Change::Replace).is_empty() && with(Change::Refuse).is_empty(), "{edit} is no update");
            let outdates = edits.iter().any(|edit| edit.change.outdates());
            assert_eq!(rolls, outdates, "whether {edit} replaces the nodes, and its policy");
            let moves = outcome.diagnostics.iter().any(|it| it.summary.contains("will move"));
            assert_eq!(moves, !with(Change::NewScaleSet).is_empty(), "whether {edit} moves the nodes, and its policy");
        }
        // A rolling edit counts only where nothing else could have caused the roll.
        let counts = |edit: &&Edit| edit.change != Change::Rollout || rolls && with(Change::Rollout).len() == 1;
        tried.extend(edits.iter().filter(counts).map(|edit| (edit.path.clone(), edit.change)));
    }
    for (path, policy) in C::policies() {
        for change in policy.exceptions.iter().map(|(_, change)| *change).chain([policy.change]) {
            assert!(
                tried.contains(&(path.clone(), change)),
                "edits.rs needs a {change:?} edit of {path} in {}",
                C::NAME
            );
        }
    }
}

/// The default image and the address that Azure has chosen, spelled out. No policy can tell that from the values.
fn names_what_is_in_use(Edit { name, values: [old, new], .. }: &Edit) -> bool {
    let is_in_use = (*name == "source_image_reference" && new["sku"] == "server") || new == "10.0.0.4";
    old.is_null() && is_in_use
}
