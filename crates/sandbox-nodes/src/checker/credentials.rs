//! Credentials that should no longer open a cluster, and snapshots that nothing opens.
//!
//! A credential is revoked when the last living cluster that accepted it stops doing so, other than by a restore.

use std::collections::BTreeSet;

use sandbox_azure::id::{self, segment};
use sandbox_azure::json::text;
use sandbox_azure::machine::{Azure, Vm};
use serde_json::{Value, json};

use super::memory::Checker;
use super::outsiders;
use crate::bootstrap::{Credentials, Kind};
use crate::encoding::to_base64;

const CONVERGED: &str = "rke2-azure-converged";

/// The newest value of a secret that is enabled.
pub struct VaultSecret {
    /// The resource id in lower case.
    pub id: String,
    pub value: String,
}

impl VaultSecret {
    /// `VAULT/SECRET`.
    fn name(&self) -> String {
        format!("{}/{}", id::name(id::parent(&self.id)), id::name(&self.id))
    }
}

/// Every secret of every vault.
pub fn vault_secrets(azure: &Azure) -> Vec<VaultSecret> {
    let newest = |secret: Value| {
        let version = azure.secret_versions(text(&secret["id"])).pop()?;
        let found = VaultSecret { id: text(&secret["id"]).to_lowercase(), value: text(&version["value"]).into() };
        (version["attributes"]["enabled"] != false).then_some(found)
    };
    azure.resources("Microsoft.KeyVault/vaults/secrets").into_iter().filter_map(newest).collect()
}

/// The id in lower case of the vault that forms a statestore with a container's account.
pub fn vault_beside(azure: &Azure, container: &str) -> Option<String> {
    let account = azure.resource(id::top(container))?;
    let group = |id: &str| segment(id, "resourceGroups").map(str::to_lowercase);
    let is_partner = |vault: &Value| {
        group(text(&vault["id"])) == group(container)
            && vault["tags"]["rke2-azure-part-of"] == account["tags"]["rke2-azure-part-of"]
    };
    let vault = azure.resources("Microsoft.KeyVault/vaults").into_iter().find(is_partner)?;
    Some(text(&vault["id"]).to_lowercase())
}

/// What a simulated kubeconfig has for a certificate and key, given the fingerprint of the client CA.
pub fn placeholder_credential(signer: &str) -> String {
    to_base64(format!("simulated, signed by {signer}"))
}

/// Adds to a cluster's report what it accepts, which of the vaults' secrets hold any of that, and who can reach it.
pub fn describe_access(azure: &Azure, accepted: &Credentials, servers: &[Vm], report: &mut Value) {
    let opens = |secret: &VaultSecret| {
        let held = Credentials::in_secret(&secret.value);
        accepted.each().any(|(_, fingerprint)| held.contains(fingerprint))
            || accepted.all(Kind::ClientCa).iter().any(|it| secret.value.contains(&placeholder_credential(it)))
    };
    report["opened_by"] = vault_secrets(azure).into_iter().filter(opens).map(|secret| secret.name()).collect();
    report["credentials"] = json!(accepted);
    report["open_to_outsiders"] = outsiders::way_in(azure, servers).is_some().into();
    report["resource_group"] = json!(servers.first().and_then(|vm| segment(&vm.id, "resourceGroups")));
}

impl Checker {
    /// Takes all that a cluster accepts, whenever that or the network may have changed. `servers` are those that run.
    pub fn accepts(&mut self, azure: &Azure, cluster: &str, servers: &[Vm], accepted: &Credentials) {
        let is_current = |vm: &Vm| self.holders.get(&vm.vm_id).is_some_and(|holder| !holder.superseded);
        if !servers.iter().any(is_current) {
            return;
        }
        let before = self.accepted.by_cluster.insert(cluster.into(), accepted.clone()).unwrap_or_default();
        let is_in_use = |kind, it: &str| self.living().any(|(_, credentials)| credentials.has(kind, it));
        let dropped =
            Vec::from_iter(before.each().filter(|(kind, it)| !is_in_use(*kind, it)).map(|(_, it)| it.clone()));
        self.accepted.revoked.extend(dropped);

        let revived = kinds(accepted.each().filter(|(kind, it)| kind.admits() && self.accepted.revoked.contains(*it)));
        if !revived.is_empty()
            && let Some(way) = outsiders::way_in(azure, servers)
        {
            azure.violation(format!("revoked credentials: {way}, which accepts an earlier {revived}"));
        }
    }

    /// A restore takes away what was newer than its snapshot, and that revokes nothing.
    pub(super) fn forget_accepted(&mut self, cluster: &str) {
        self.accepted.by_cluster.remove(cluster);
    }

    /// An agent has connected. If its cluster is a copy, whoever holds that one's credentials must not hold the source's.
    pub fn agent_joined(&self, azure: &Azure, cluster: &str, node: &str) {
        let Some((own, (uid, _))) = self.accepted.by_cluster.get(cluster).zip(cluster.split_once(' ')) else { return };
        for (_, source) in self.living().filter(|(other, _)| *other != cluster && other.starts_with(uid)) {
            let shared = kinds(own.each().filter(|(kind, it)| source.has(*kind, it)));
            if !shared.is_empty() {
                azure.violation(format!("shared credentials: {node} joined a copy that has its source's {shared}"));
            }
        }
    }

    /// Whether the client says that it has finished with a cluster's servers, so that no rotation can be under way.
    pub fn is_converged(&self, azure: &Azure, cluster: &str) -> bool {
        let holders = self.holders.values().filter(|holder| holder.uid == cluster);
        let mut scale_sets = BTreeSet::from_iter(holders.map(|holder| &holder.scale_set)).into_iter();
        scale_sets.all(|id| azure.resource(id).is_some_and(|set| set["tags"].get(CONVERGED).is_some()))
    }

    fn living(&self) -> impl Iterator<Item = (&String, &Credentials)> {
        let lives = |cluster: &String| self.holders.values().any(|holder| holder.uid == *cluster);
        self.accepted.by_cluster.iter().filter(move |(cluster, _)| lives(cluster))
    }
}

fn kinds<'a>(credentials: impl Iterator<Item = (Kind, &'a String)>) -> String {
    let kinds = BTreeSet::from_iter(credentials.map(|(kind, _)| kind));
    Vec::from_iter(kinds.into_iter().map(Kind::name)).join(", ")
}
