//! What somebody who approves a plan has agreed to, read from its diff and its warnings alone.

use std::collections::{BTreeMap, BTreeSet};

use acceptance_tests::{CLUSTER, STORE};
use sandbox_azure::json::text;
use serde_json::Value;

use super::config::SERVERS;
use crate::terraform::{Action, Diff, Plan};

/// Why a VM may be deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Outdated,
    NotReady,
    Surplus,
    /// Its scale set is created, destroyed or restored.
    Any,
}

/// How a warning says each.
const CAUSES: [(&str, Cause); 3] =
    [("outdated", Cause::Outdated), ("not Ready", Cause::NotReady), ("surplus", Cause::Surplus)];

/// A scale set's size, and how far a change may go beyond it.
#[derive(Clone, Debug, Default)]
pub struct Allowance {
    pub size: usize,
    /// As `max_surge` has it.
    pub surge: String,
}

impl Allowance {
    pub fn most(&self) -> usize {
        let number = |text: &str| text.parse::<usize>().unwrap_or_default();
        let share = self.surge.strip_suffix('%').map(|percent| (self.size * number(percent)).div_ceil(100));
        self.size + share.unwrap_or_else(|| number(&self.surge)).max(1)
    }
}

/// The maps and sets are by the name of a scale set.
#[derive(Debug, Default)]
pub struct Contract {
    pub causes: BTreeMap<String, Vec<Cause>>,
    pub allowances: BTreeMap<String, Allowance>,
    /// The pools that need no drain when they are destroyed.
    pub undrained: BTreeSet<String>,
    /// Whether the cluster starts over, from nothing or from a snapshot.
    pub starts_over: bool,
    /// The addresses whose diff turns `deletion_protection` off.
    pub unprotects: Vec<String>,
    /// The details of the warnings that name objects to delete.
    deletions: String,
}

impl Contract {
    pub fn of(plan: &Plan) -> Self {
        let mut contract = Self::default();
        plan.diffs().for_each(|diff| contract.read_diff(&diff));
        plan.outcome.each_warning().for_each(|warning| contract.read_warning(&warning.summary, &warning.detail));
        contract
    }

    /// That of the command `replace`, for a node of this scale set.
    pub fn replacing(scale_set: &str) -> Self {
        Self { causes: [(scale_set.to_owned(), vec![Cause::Any])].into(), ..Self::default() }
    }

    /// Whether a warning names this object, in full, as one that will be deleted.
    pub fn deletes(&self, object: &str) -> bool {
        let goes_on = |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || "-/".contains(next));
        self.deletions.match_indices(object).any(|(at, _)| !goes_on(&self.deletions[at + object.len()..]))
    }

    fn read_diff(&mut self, Diff { address, action, is_tainted, before, after }: &Diff) {
        if before["deletion_protection"] == true && after["deletion_protection"] == false {
            self.unprotects.push((*address).to_owned());
        }
        let (scale_set, count, surge) = match *address {
            STORE => return,
            CLUSTER => (SERVERS.to_owned(), &after["control_plane"]["node_count"], &Value::Null),
            pool => {
                (pool.replace("rke2_nodepool.", "demo-"), &after["node_count"], &after["upgrade_settings"]["max_surge"])
            }
        };
        if let Some(size) = count.as_u64() {
            self.allowances.insert(scale_set.clone(), Allowance { size: size as usize, surge: text(surge).into() });
        }
        // A pool whose create never ended was not yet given to anybody.
        if *is_tainted || *action == Action::Create {
            self.undrained.insert(scale_set.clone());
        }
        if *action != Action::Update {
            self.starts_over |= *address == CLUSTER;
            self.causes.insert(scale_set, vec![Cause::Any]);
        }
    }

    fn read_warning(&mut self, title: &str, detail: &str) {
        let Some((subject, what)) = title.split_once(" will ") else { return };
        let scale_set = match subject.split_once(' ') {
            Some(("Cluster", "demo")) => SERVERS,
            Some(("Pool", name)) => name,
            _ => return,
        };
        if scale_set == SERVERS && what.starts_with("delete") {
            self.deletions += &format!("{detail}\n");
        }
        let causes = self.causes.entry(scale_set.to_owned()).or_default();
        if what.starts_with("restore") {
            self.starts_over = true;
            causes.push(Cause::Any);
        } else if what.starts_with("replace or remove nodes, if an unknown value changes") {
            causes.extend(CAUSES.map(|(_, cause)| cause));
        } else if what.contains("replace") || what.contains("remove") {
            // A title that counts nodes leaves the causes to the detail's last sentence.
            let scope = detail.rsplit_once("This covers").map_or(what, |(_, scope)| scope);
            causes.extend(CAUSES.into_iter().filter(|(words, _)| scope.contains(words)).map(|(_, cause)| cause));
        }
    }
}
