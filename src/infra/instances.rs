//! The VMs of a scale set, as Azure lists them. Azure uses instance ids and names again, so whatever is remembered
//! of a VM goes by its VM id.

use azure::{Azure, Operation, ResourceId};
use lifecycle::succession::Slot;
use lifecycle::{Boot, Power, Probe, Vm};
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::json::{items, named, text};
use super::names::scale_set_in;
use super::scale_set::REPORTER;
use crate::error::Result;
use crate::node::protocol::{SECOND, SUFFIX};
use crate::stored::UserData;

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: ResourceId,
    /// Unlike the instance id and the name, it is never used again.
    pub vm_id: String,
    /// The computer name in lower case, which is the Node's name.
    pub name: String,
    pub location: String,
    pub zone: Option<String>,
    pub power: Power,
    pub probe: Probe,
    /// Azure's agent on it has stopped, so that a command would wait until it times out.
    pub is_hung: bool,
    /// Azure's word that the VM has the present model. Attaching a disk can clear it, so only `true` means much.
    pub latest_model: bool,
    pub created: Option<OffsetDateTime>,
    /// What Azure says went wrong with it.
    pub trouble: Option<String>,
    /// A persistent volume is attached to it that only VMs of its own zone can attach.
    pub has_zonal_volume: bool,
}

impl Instance {
    /// Whether a command may reach it.
    pub fn is_reachable(&self) -> bool {
        self.power == Power::Running
    }

    /// Whether a person means it by `text`: its Node's name, or its VM's name or id in Azure.
    pub fn is_called(&self, text: &str) -> bool {
        let in_azure = self.id.parent().map(|scale_set| format!("{}_{}", scale_set.name(), self.id.name()));
        [self.name.as_str(), self.id.as_str()]
            .into_iter()
            .chain(in_azure.as_deref())
            .any(|it| it.eq_ignore_ascii_case(text))
    }

    pub fn is_in(&self, scale_set: &ResourceId) -> bool {
        self.id.parent().as_ref() == Some(scale_set)
    }

    /// As a plan knows it: with no word from the cluster.
    pub fn as_vm(&self) -> Vm {
        let Self { name, zone, power, probe, .. } = self.clone();
        let created = self.created.map_or(0, OffsetDateTime::unix_timestamp);
        Vm { name, zone, power, probe, created, current: true, fresh: false, boot: Boot::Unknown, node: None }
    }

    fn parse(scale_set: &ResourceId, vm: &Value) -> Self {
        let instance_id = text(vm, "instanceId");
        let view = &vm["properties"]["instanceView"];
        let (statuses, probe) = (items(&view["statuses"]), probe(view));
        let power = statuses.iter().find_map(|status| text(status, "code").strip_prefix("PowerState/"));
        let power = self::power(text(vm, "properties/provisioningState"), power);
        let name = match text(vm, "properties/osProfile/computerName") {
            // A VM that is being created may not have its profile yet.
            "" => format!("{}{}", scale_set.name(), suffix(instance_id.parse().unwrap_or_default())),
            name => name.to_owned(),
        };
        let trouble = statuses.iter().find(|status| text(status, "level") == "Error");
        Self {
            id: scale_set.child("virtualMachines", instance_id),
            vm_id: text(vm, "properties/vmId").to_ascii_lowercase(),
            name: name.to_ascii_lowercase(),
            location: text(vm, "location").to_owned(),
            zone: vm["zones"][0].as_str().map(str::to_owned),
            power,
            probe,
            is_hung: power == Power::Running && probe != Probe::Starting && has_stopped(&view["vmAgent"]),
            latest_model: vm["properties"]["latestModelApplied"] == true,
            created: OffsetDateTime::parse(text(vm, "properties/timeCreated"), &Rfc3339).ok(),
            trouble: trouble.map(|status| format!("{}: {}", text(status, "code"), text(status, "message"))),
            has_zonal_volume: items(&vm["properties"]["storageProfile"]["dataDisks"]).iter().any(|disk| {
                text(disk, "createOption").eq_ignore_ascii_case("Attach")
                    && !text(disk, "managedDisk/storageAccountType").ends_with("ZRS")
            }),
        }
    }
}

/// `Failed` is only how the last operation ended, and one extension that a policy has pushed to all VMs is enough for it.
fn power(provisioning_state: &str, power_state: Option<&str>) -> Power {
    match (provisioning_state, power_state) {
        ("Creating" | "Deleting", _) => Power::Changing,
        (_, Some("running")) => Power::Running,
        (_, Some("stopped" | "deallocated")) => Power::Stopped,
        ("Failed", None | Some("unknown")) => Power::Failed,
        _ => Power::Changing,
    }
}

/// Azure may show a VM's last health for ever, so that counts only while the VM's agent is Ready. Without our reporter it
/// tells at most that a port is open.
fn probe(view: &Value) -> Probe {
    let health = text(view, "vmHealth/status/code").to_ascii_lowercase();
    match health.strip_prefix("healthstate/") {
        None => Probe::Absent,
        // A boot, during which the agent comes up too. Azure ends this state after the grace period.
        Some("initializing") => Probe::Starting,
        Some(_) if !has_succeeded(&view["vmAgent"]) => Probe::Silent,
        Some(_) if !named(&view["extensions"], REPORTER).is_some_and(has_succeeded) => Probe::Absent,
        Some("healthy") => Probe::Healthy,
        Some("unhealthy") => Probe::Unhealthy,
        Some(_) => Probe::Silent,
    }
}

fn has_stopped(agent: &Value) -> bool {
    !items(&agent["statuses"]).is_empty() && !has_succeeded(agent)
}

fn has_succeeded(part: &Value) -> bool {
    let code = |status: &Value| text(status, "code").to_ascii_lowercase();
    items(&part["statuses"]).iter().any(|status| code(status).starts_with("provisioningstate/succeeded"))
}

/// Azure names a VM by its instance id in base 36.
fn suffix(instance_id: u32) -> String {
    (0..SUFFIX as u32).rev().filter_map(|place| char::from_digit(instance_id / 36_u32.pow(place) % 36, 36)).collect()
}

/// The last characters of a node's name, which set it apart in its group.
pub fn suffix_of(name: &str) -> &str {
    let (prefix, _) = split(name);
    &name[prefix.strip_suffix(SECOND).unwrap_or(prefix).len()..]
}

/// Into the name of its scale set, and its instance id.
fn split(name: &str) -> (&str, &str) {
    name.split_at_checked(name.len().saturating_sub(SUFFIX)).unwrap_or(("", name))
}

/// All of them, by name. A scale set that is gone has none.
pub async fn list(azure: &Azure, scale_set: &ResourceId) -> Result<Vec<Instance>> {
    let call = azure.at(format!("{scale_set}/virtualMachines")).query("$expand", "instanceView");
    let mut instances = call.list_with(|vm| Instance::parse(scale_set, &vm)).await?;
    instances.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(instances)
}

/// The same, of several scale sets.
pub async fn list_all(azure: &Azure, scale_sets: impl Iterator<Item = &ResourceId>) -> Result<Vec<Instance>> {
    let lists = futures::future::try_join_all(scale_sets.map(|id| list(azure, id))).await?;
    Ok(lists.into_iter().flatten().collect())
}

/// The VM id that a node's name belongs to now, in either scale set of its group. A list can be stale; this reads the VM
/// itself.
pub async fn vm_id_of(azure: &Azure, scale_set: &ResourceId, name: &str) -> Result<Option<String>> {
    let (prefix, suffix) = split(name);
    let Ok(instance_id) = u32::from_str_radix(suffix, 36) else { return Ok(None) };
    let scale_set = scale_set_in(scale_set, if prefix.ends_with(SECOND) { Slot::Second } else { Slot::First });
    let vm = azure.at(scale_set.child("virtualMachines", &instance_id.to_string())).get().await?;
    Ok(vm.map(|vm| text(&vm, "properties/vmId").to_ascii_lowercase()))
}

/// What the scale set's user data was when this VM was made.
pub async fn user_data(azure: &Azure, vm: &Instance) -> Result<Option<UserData>> {
    let found = azure.at(&vm.id).query("$expand", "userData").get().await?.unwrap_or_default();
    UserData::decode(text(&found, "properties/userData"), text(&found, "id"))
}

/// Runs an action such as `start` or `delete` on these VMs, and no others.
pub async fn act(azure: &Azure, action: &str, vms: &[&Instance]) -> Result<()> {
    for operation in start(azure, action, vms).await? {
        operation.wait().await?;
    }
    Ok(())
}

/// The same, until Azure has accepted it.
pub async fn start(azure: &Azure, action: &str, vms: &[&Instance]) -> Result<Vec<Operation>> {
    let mut operations = Vec::new();
    // No list is empty. Without one, some of these actions take the whole scale set.
    for vms in vms.chunk_by(|a, b| a.id.parent() == b.id.parent()) {
        let (scale_set, ids) =
            (vms[0].id.parent().expect("a VM is in one"), Vec::from_iter(vms.iter().map(|vm| vm.id.name())));
        operations.push(azure.at(format!("{scale_set}/{action}")).start_post(&json!({ "instanceIds": ids })).await?);
    }
    Ok(operations)
}

#[cfg(test)]
mod tests {
    use lifecycle::Probe::*;
    use serde_json::json;

    #[test]
    fn only_our_reporter_behind_a_live_agent_makes_a_vm_healthy() {
        let (up, down) = ("ProvisioningState/succeeded", "ProvisioningState/Unavailable");
        for (health, agent, reporter, expected) in [
            ("HealthState/healthy", up, up, Healthy),
            ("HealthState/unhealthy", up, up, Unhealthy),
            ("HealthState/unknown", up, up, Silent),
            ("HealthState/healthy", down, up, Silent),
            ("HealthState/initializing", down, "", Starting),
            ("HealthState/healthy", up, "", Absent),
            ("HealthState/unknown", up, "ProvisioningState/failed/1", Absent),
            ("", down, "", Absent),
        ] {
            let view = json!({
                "vmHealth": { "status": { "code": health } },
                "vmAgent": { "statuses": [{ "code": agent }] },
                "extensions": [{ "name": super::REPORTER, "statuses": [{ "code": reporter }] }],
            });
            assert_eq!(super::probe(&view), expected, "{view}");
        }
    }

    #[test]
    fn a_vm_is_judged_by_its_power_and_not_by_its_last_operation() {
        use lifecycle::Power::*;
        for (state, power, expected) in [
            ("Failed", Some("running"), Running),
            ("Failed", Some("deallocated"), Stopped),
            ("Failed", Some("starting"), Changing),
            ("Failed", None, Failed),
            ("Updating", Some("running"), Running),
            ("Creating", Some("running"), Changing),
            ("Succeeded", None, Changing),
        ] {
            assert_eq!(super::power(state, power), expected, "{state} {power:?}");
        }
    }

    #[test]
    fn suffixes_are_base_36() {
        assert_eq!([8, 10, 11, 46].map(super::suffix), ["000008", "00000a", "00000b", "00001a"]);
    }
}
