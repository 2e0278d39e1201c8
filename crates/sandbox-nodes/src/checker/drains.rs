//! When a node that still runs pods may go with its whole scale set.
//!
//! Deleting a scale set ends its nodes' pods as surely as deleting their VMs one by one, so each VM is judged. But a
//! destroy must be able to end, and so it has a few excuses that the replacement of a node has not.

use sandbox_azure::json::{items, text};
use sandbox_azure::machine::{Command, Vm, Write};
use serde_json::Value;

use super::memory::Checker;
use super::retirements::Standing;
use crate::protocol;

/// The tag of the client's scale sets, and those by which it says that their nodes have all been as it wanted them.
const OWNED: &str = "rke2-azure-part-of";
const FINISHED: [&str; 2] = ["rke2-azure-converged", "rke2-azure-finished"];

impl Checker {
    /// Follows each scale set from its creation by the client until it first says that it is finished.
    pub(super) fn follow_creation(&mut self, id: &str, write: &Write) {
        let Some(after) = write.after.as_ref().filter(|it| it["type"] == "Microsoft.Compute/virtualMachineScaleSets")
        else {
            return;
        };
        let has = |tag: &str| after["tags"].get(tag).is_some();
        if FINISHED.into_iter().any(has) || write.before.is_none() && !has(OWNED) {
            self.unfinished.remove(id);
        } else if write.before.is_none() {
            self.unfinished.insert(id.into());
        }
    }

    /// A `drain` has answered `ok`, so it has cordoned its nodes and asked for their pods' eviction.
    pub(super) fn drain_ran(&mut self, command: &Command) {
        let request = protocol::request(command).unwrap_or(Value::Null);
        let name = |suffix| format!("{}{}", text(&request["prefix"]), text(suffix));
        self.drains_tried.extend(items(&request["nodes"]).iter().map(name));
    }

    pub(super) fn may_go_with_its_scale_set(&self, vm: &Vm, standing: &Standing) -> bool {
        let mut records = self.clusters.values().filter(|record| record.uid == standing.cluster);
        let goes_with_cluster = self.holders.contains_key(&vm.vm_id) || records.all(|record| record.destroyed);
        let resisted_a_drain = standing.is_cordoned && self.drains_tried.contains(&vm.computer_name.to_lowercase());
        goes_with_cluster || resisted_a_drain || self.unfinished.contains(&vm.scale_set_id.to_lowercase())
    }
}
