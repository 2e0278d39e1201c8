//! What somebody else does to the cluster's resources in Azure, and whether an apply has mended it.

use std::collections::BTreeSet;

use acceptance_tests::CLUSTER;
use anyhow::{Context, Result};
use sandbox_azure::json::{at, items, items_mut, members, text};
use sandbox_azure::{cloud, id};
use serde_json::{Value, json};

use super::config::{SERVERS, group};
use super::{Story, access, checks};

const BALANCERS: &str = "Microsoft.Network/loadBalancers";
const ADDRESSES: &str = "Microsoft.Network/publicIPAddresses";
const SECURITY_GROUPS: &str = "Microsoft.Network/networkSecurityGroups";
const IDENTITIES: &str = "Microsoft.ManagedIdentity/userAssignedIdentities";
const ROLES: &str = "Microsoft.Authorization/roleAssignments";
const SCALE_SETS: &str = "Microsoft.Compute/virtualMachineScaleSets";
const INSTANCES: &str = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";
const VAULTS: &str = "Microsoft.KeyVault/vaults";
const ACCOUNTS: &str = "Microsoft.Storage/storageAccounts";

/// The types whose resources carry the provider's tags.
const TAGGED: [&str; 7] = [BALANCERS, ADDRESSES, SECURITY_GROUPS, IDENTITIES, SCALE_SETS, VAULTS, ACCOUNTS];
/// The lists of named entries in load balancers and security groups.
const ENTRIES: [&str; 4] = ["loadBalancingRules", "outboundRules", "probes", "securityRules"];

const MODEL_NETWORK: &str = "properties/virtualMachineProfile/networkProfile";
const INSTANCE_NETWORK: &str = "properties/networkProfileConfiguration";

impl Story {
    /// Makes one edit or deletion.
    pub async fn edit_from_outside(&mut self) -> Result<()> {
        let scale_set = self.any(SCALE_SETS)?;
        match self.chance.usize(..14) {
            0 => self.drop_rules("outside: a load balancer's rules are dropped", BALANCERS).await,
            1 => self.drop_rules("outside: a security group's rules are dropped", SECURITY_GROUPS).await,
            2 => self.delete("outside: a load balancer is deleted", BALANCERS).await,
            3 => self.delete("outside: an address is deleted, with its load balancer", ADDRESSES).await,
            4 => self.delete("outside: a security group is deleted", SECURITY_GROUPS).await,
            5 => self.delete("outside: an identity is deleted", IDENTITIES).await,
            6 => self.delete("outside: a role assignment is deleted", ROLES).await,
            7 => self.delete("outside: a scale set is deleted", SCALE_SETS).await,
            8 => {
                let kind = [VAULTS, ACCOUNTS][self.chance.usize(..2)];
                self.delete("outside: the vault or the storage account is deleted", kind).await
            }
            9 | 10 => self.wipe_tags().await,
            11 => self.edit_model(&scale_set).await,
            12 => self.resize(&scale_set).await,
            _ => {
                self.tell_of("outside: VMs leave their backend pools", text(&scale_set["name"]));
                let with_model = self.chance.bool();
                self.detach(&scale_set, with_model, "/backendAddressPools/").await
            }
        }
    }

    /// What an apply must bring back: the resources, their rules, the roles, and what each scale set and its VMs are
    /// attached to.
    pub fn infrastructure(&self) -> BTreeSet<String> {
        let mut parts = BTreeSet::new();
        for resource in TAGGED.into_iter().flat_map(|kind| self.resources(kind)) {
            let name = format!("{} {}", id::name(text(&resource["type"])), group(text(&resource["name"])));
            let entries = ENTRIES.iter().flat_map(|list| items(&resource["properties"][list]));
            parts.extend(entries.map(|entry| format!("{name}: {}", text(&entry["name"]))));
            parts.insert(format!("{name} {}", text(&resource["sku"]["name"])));
        }
        for machine in [SCALE_SETS, INSTANCES].into_iter().flat_map(|kind| self.resources(kind)) {
            let (scale_set, mut attached) = (group(id::name(id::top(text(&machine["id"])))), BTreeSet::new());
            let network = [MODEL_NETWORK, INSTANCE_NETWORK].iter().find_map(|it| machine.pointer(&format!("/{it}")));
            network.into_iter().for_each(|network| references(network, &mut attached));
            parts.insert(format!("{scale_set} is attached to {attached:?}"));
        }
        parts.insert(format!("{} role assignments", self.working_roles()));
        parts
    }

    pub async fn write_tags(&self, id: &str, tags: Value) -> Result<()> {
        let body = json!({ "properties": { "tags": tags } });
        self.arm("PUT", &format!("{id}/providers/Microsoft.Resources/tags/default"), Some(body)).await.map(drop)
    }

    /// Those of an identity that is gone do not count, and nor do the caller's own, which no plan shows.
    fn working_roles(&self) -> usize {
        let principal = |resource: &Value| text(&resource["properties"]["principalId"]).to_owned();
        let principals = Vec::from_iter(self.resources(IDENTITIES).iter().map(principal));
        self.resources(ROLES)
            .iter()
            .filter(|role| principals.contains(&principal(role)) && !self.is_stale(role))
            .count()
    }

    /// Whether it is a role on the secrets of a create that was given up, or on those that a rotation has replaced. No node
    /// needs either.
    fn is_stale(&self, role: &Value) -> bool {
        let scope = |role: &Value| text(&role["properties"]["scope"]).to_owned();
        if !["-token-", "/authorities-"].iter().any(|name| scope(role).contains(name)) {
            return false;
        }
        let cluster = self.state.attributes(CLUSTER);
        let secret = |role: &Value| {
            let scope = scope(role);
            let (kind, generation) = scope.split_once(text(&cluster["cluster_data"]["incarnation"]))?;
            Some((kind.to_owned(), generation.trim_start_matches('-').parse().unwrap_or(0_u32)))
        };
        secret(role).is_none_or(|(kind, generation)| {
            self.resources(ROLES).iter().filter_map(secret).any(|other| other.0 == kind && other.1 > generation)
        })
    }

    async fn drop_rules(&mut self, what: &'static str, kind: &str) -> Result<()> {
        let mut resource = self.any(kind)?;
        self.tell_of(what, text(&resource["name"]));
        members(&mut resource["properties"])
            .iter_mut()
            .filter(|(key, _)| ENTRIES.contains(&key.as_str()))
            .for_each(|(_, entries)| *entries = json!([]));
        self.arm("PUT", text(&resource["id"]), Some(resource.clone())).await.map(drop)
    }

    /// Azure deletes nothing that is in use, so this first takes away what refers to it.
    async fn delete(&mut self, what: &'static str, kind: &str) -> Result<()> {
        let resource = self.any(kind)?;
        let (id, name) = (text(&resource["id"]), text(&resource["name"]));
        self.tell_of(what, name);
        let balancer = (kind == ADDRESSES).then(|| self.resource(BALANCERS, "demo")).transpose()?;
        for id in balancer.iter().map(|balancer| text(&balancer["id"])).chain([id]) {
            if id.contains("/Microsoft.Network/") {
                for scale_set in self.resources(SCALE_SETS) {
                    self.detach(&scale_set, true, &format!("{id}/")).await?;
                }
            }
            self.arm("DELETE", id, None).await?;
        }
        self.may_lose_data |= kind == SCALE_SETS && group(name) == SERVERS;
        if kind == ACCOUNTS && !checks::is_issuer(id) {
            (self.backup, self.snapshots) = (None, Vec::new());
        }
        self.witness.forget_protection();
        Ok(())
    }

    /// Drops the references that contain `target` from a scale set's VMs, and perhaps from its model.
    async fn detach(&self, scale_set: &Value, with_model: bool, target: &str) -> Result<()> {
        let instances = self.resources(INSTANCES).into_iter();
        let instances = instances.filter(|vm| id::within(text(&vm["id"]), text(&scale_set["id"])));
        let model = with_model.then(|| (scale_set.clone(), MODEL_NETWORK));
        for (mut resource, path) in model.into_iter().chain(instances.map(|vm| (vm, INSTANCE_NETWORK))) {
            let before = at(&mut resource, path).clone();
            drop_references(at(&mut resource, path), &target.to_lowercase());
            if before != *at(&mut resource, path) {
                self.arm("PUT", text(&resource["id"]), Some(resource.clone())).await?;
            }
        }
        Ok(())
    }

    /// Takes all tags from one resource, or all but those that say whose it is.
    async fn wipe_tags(&mut self) -> Result<()> {
        let kind = TAGGED[self.chance.usize(..TAGGED.len())];
        let resource = self.any(kind)?;
        let (id, mut tags) = (text(&resource["id"]), resource["tags"].clone());
        let keeps_mark = self.chance.bool();
        members(&mut tags).retain(|name, _| keeps_mark && (name.ends_with("-part-of") || name.ends_with("-format")));
        let what = if keeps_mark { "outside: most tags are wiped" } else { "outside: all tags are wiped" };
        self.tell_of(what, &format!("{} {}", id::name(kind), id::name(id)));
        self.lost_tags = Some((id.to_owned(), resource["tags"].clone()));
        self.witness.forget_protection();
        self.write_tags(id, tags).await
    }

    async fn edit_model(&mut self, scale_set: &Value) -> Result<()> {
        let profile = |profile: Value| json!({ "properties": { "virtualMachineProfile": profile } });
        let edits = [
            json!({ "sku": { "name": "Standard_D8s_v5" } }),
            profile(json!({ "storageProfile": { "osDisk": { "diskSizeGB": 256 } } })),
            profile(json!({ "extensionProfile": { "extensions": [] } })),
            json!({ "properties": { "overprovision": true } }),
        ];
        let edit = &edits[self.chance.usize(..edits.len())];
        self.tell_of("outside: a model is edited", &format!("{} {edit}", text(&scale_set["name"])));
        self.arm("PATCH", text(&scale_set["id"]), Some(edit.clone())).await.map(drop)
    }

    /// Servers are only added, since Azure's choice of one to take away may cost the quorum.
    async fn resize(&mut self, scale_set: &Value) -> Result<()> {
        let (name, size) = (text(&scale_set["name"]), scale_set["sku"]["capacity"].as_u64().context("a capacity")?);
        let wanted = if group(name) != SERVERS && size > 0 && self.chance.bool() { size - 1 } else { size + 1 };
        self.tell_of("outside: a capacity is changed", &format!("{name} to {wanted}"));
        self.witness.resized(group(name), size.max(wanted) as usize);
        self.arm("PATCH", text(&scale_set["id"]), Some(json!({ "sku": { "capacity": wanted } }))).await.map(drop)
    }

    fn resources(&self, kind: &str) -> Vec<Value> {
        let mut resources = self.sandbox.azure().resources(kind);
        resources.retain(|it| !access::is_teams(text(&it["id"])));
        // A role's name is a hash of ids that differ from run to run.
        resources.sort_by_key(|it| it["properties"]["roleDefinitionId"].as_str().map(str::to_owned));
        resources
    }

    fn resource(&self, kind: &str, name: &str) -> Result<Value> {
        self.resources(kind).into_iter().find(|it| it["name"] == name).with_context(|| format!("{name} is missing"))
    }

    fn any(&mut self, kind: &str) -> Result<Value> {
        let mut resources = self.resources(kind);
        // A plan leaves out the caller's own roles, since it may run as somebody other than the apply.
        resources.retain(|it| it["properties"]["principalId"] != cloud::CLIENT_OBJECT_ID);
        resources.retain(|it| !self.is_stale(it));
        self.chance.choice(resources).with_context(|| format!("there are no {kind}"))
    }
}

/// Collects the name of everything that `value` refers to.
fn references(value: &Value, names: &mut BTreeSet<String>) {
    names.extend(value["id"].as_str().map(|id| id::name(id).to_lowercase()));
    let parts = value.as_object().into_iter().flat_map(|object| object.values()).chain(items(value));
    parts.for_each(|part| references(part, names));
}

fn drop_references(value: &mut Value, target: &str) {
    let stays = |part: &Value| !format!("{}/", text(&part["id"])).to_lowercase().contains(target);
    if value.is_array() {
        items_mut(value).retain(stays);
        items_mut(value).iter_mut().for_each(|part| drop_references(part, target));
    } else if value.is_object() {
        members(value).retain(|_, part| stays(part));
        members(value).values_mut().for_each(|part| drop_references(part, target));
    }
}
