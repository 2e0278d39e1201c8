//! Judges what the client does to clusters. Azure permits all of it; the checker says which acts were harmful.
//!
//! It is fed plain facts, so simulated and real nodes share it. Harm that is done for good goes to
//! [`Azure::violation`] at once. Harm that the client can still mend is listed by [`Checker::standing`] while it lasts.

mod credentials;
mod drains;
mod entries;
mod foundings;
mod memory;
mod outsiders;
mod retirements;
mod secrets;
mod values;

use sandbox_azure::id::segment;
use sandbox_azure::json::text;
use sandbox_azure::machine::{Azure, Caller, Command, CommandOutput, Vm, Write};
use serde_json::Value;

pub use self::credentials::{VaultSecret, describe_access, placeholder_credential, vault_beside, vault_secrets};
pub use self::foundings::Founding;
use self::memory::scale_set;
pub use self::memory::{Checker, Suspect};
pub use self::retirements::{Remains, Standing};
use crate::protocol;

impl Checker {
    /// Takes every write that ARM accepts.
    pub fn wrote(&mut self, azure: &Azure, write: &Write) {
        let id = write.resource_id.to_lowercase();
        let has_custom_data = !write.body["properties"]["virtualMachineProfile"]["osProfile"]["customData"].is_null();
        let authored = match segment(&write.path, "runCommands") {
            Some(name) => (write.method != "DELETE").then(|| name.to_lowercase()),
            None => has_custom_data.then(|| id.clone()),
        };
        match (authored, write.caller) {
            (Some(key), Caller::Client) => drop(self.by_others.remove(&key)),
            (Some(key), _) => drop(self.by_others.insert(key)),
            (None, _) => {}
        }
        self.secrets.wrote(azure, write);
        self.judge_entries(azure, write);
        self.follow_creation(&id, write);
        if write.after.is_none() {
            self.deleted(azure, &id, write.caller);
        }
    }

    /// Takes every Run Command that ends.
    pub fn ran(&mut self, azure: &Azure, vm: &Vm, command: &Command, output: &CommandOutput) {
        if !self.is_clients(command) {
            return;
        }
        for stream in [&output.stdout, &output.stderr] {
            self.secrets.judge(azure, stream, || format!("the output of Run Command {}", command.name));
        }
        let answer: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        match protocol::verb(command).filter(|_| text(&answer["result"]) == "ok") {
            Some("fetch") => drop(self.fetched.insert(vm.vm_id.clone(), scale_set(vm))),
            // These verbs name the cluster's UID, so the client has taken the cluster as formed.
            Some(verb @ ("drain" | "mark" | "remove" | "apply" | "snapshot")) => {
                if verb == "drain" {
                    self.drain_ran(command);
                }
                if let Some(uid) = self.holders.get(&vm.vm_id).map(|holder| holder.uid.clone()) {
                    self.used(azure, &uid);
                }
            }
            _ => {}
        }
    }

    /// Takes what the client keeps on its own machine. A data source may hold a private key there.
    pub fn client_stored(&mut self, azure: &Azure, place: &str, text: &str) {
        self.secrets.judge_stored(azure, text, place);
    }

    /// Takes harm that follows from a VM's custom data, which counts if the client wrote that.
    pub fn misconfigured(&self, azure: &Azure, vm: &Vm, harm: String) {
        if !self.by_others.contains(&scale_set(vm)) {
            azure.violation(harm);
        }
    }

    /// Whether the client, and not `arm`, sent this command.
    pub fn is_clients(&self, command: &Command) -> bool {
        !self.by_others.contains(&command.name.to_lowercase())
    }

    /// The violations that hold now and may yet clear. `remains` says what is left of each VM that the client deleted.
    pub fn standing(&self, azure: &Azure, remains: impl Fn(&Suspect) -> Remains) -> Vec<String> {
        let orphans = self.suspects.iter().flat_map(|suspect| suspect.violations(remains(suspect)));
        self.unsettled(azure).into_iter().chain(orphans).collect()
    }

    /// The deleted VMs that [`Checker::standing`] will ask about.
    pub fn suspects(&self) -> &[Suspect] {
        &self.suspects
    }
}
