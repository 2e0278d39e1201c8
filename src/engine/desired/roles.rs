//! Who needs which role, and where. `docs/guides/security.md` gives the reason for each.

use std::collections::BTreeSet;

use azure::ResourceId;

use crate::infra::{Grant, Grantee, StoreIds, group_of, roles};
use crate::spec::{Cluster, IdentityId, Role};
use crate::stored::{Credentials, Facts, KUBECONFIG_NAME, Principal};

impl Cluster {
    /// The user's own identity for this role.
    pub(in crate::engine) fn given_identity(&self, role: Role) -> Option<&IdentityId> {
        match role {
            Role::Server => self.identity.server_identity_id.as_ref(),
            Role::Agent => self.identity.agent_identity_id.as_ref(),
        }
    }

    pub(in crate::engine) fn identity_id(&self, role: Role) -> ResourceId {
        self.given_identity(role).map_or_else(|| self.ids().identity(role), |id| (**id).clone())
    }

    /// The roles of the nodes that have these credentials.
    pub(in crate::engine) fn grants(&self, of: &Credentials, servers: &Principal, agents: &Principal) -> Vec<Grant> {
        let (store, group) = (self.store(), self.ids().group);
        let (servers, agents) = (servers.grantee(), agents.grantee());
        let shared: BTreeSet<_> = self.passwords().chain([store.secret(&of.agent_token())]).collect();
        let own = [of.server_token(), of.authorities()].map(|name| store.secret(&name));

        let mut grants: Vec<_> = shared.iter().map(|secret| agents.gets(roles::SECRETS_USER, secret)).collect();
        grants.extend(shared.iter().chain(&own).map(|secret| servers.gets(roles::SECRETS_USER, secret)));
        grants.push(servers.gets(roles::SECRETS_OFFICER, &store.secret(KUBECONFIG_NAME)));
        grants.push(servers.gets(roles::BLOB_CONTRIBUTOR, &store.container()));
        grants.extend(self.issuer_account().map(|account| account.writer(&servers)));
        // The other add-ons need the cloud controller.
        if self.addons.cloud_controller {
            grants.push(servers.gets(roles::VM_CONTRIBUTOR, &group));
            grants.push(servers.gets(roles::NETWORK_CONTRIBUTOR, &group));
            grants.extend(self.subnet_grant(&self.subnet_id, &servers));
        }
        grants
    }

    /// The roles of ours that `prior` needed and this does not. Pools may still run nodes that need a registry's
    /// password from another vault, so only roles in the statestore's go.
    pub(in crate::engine) fn stale_grants(&self, prior: &Self, facts: &Facts) -> Vec<Grant> {
        let Some(data) = prior.outputs.cluster_data.known().filter(|_| self.identity.create_role_assignments) else {
            return Vec::new();
        };
        let (wanted, vault) =
            (self.grants(&facts.keys.credentials(), &facts.servers, &facts.agents), self.store().vault);
        // The roles on earlier generations of the same incarnation stay, since its snapshots need them.
        let is_same = data.incarnation == facts.keys.incarnation;
        let had = if is_same { facts.keys.credentials() } else { Credentials::first(&data.incarnation) };
        let mut stale = prior.grants(&had, &facts.servers, &facts.agents);
        stale.retain(|grant| !wanted.contains(grant) && grant.scope.parent().as_ref() == Some(&vault));
        stale
    }

    /// What lets the servers open a snapshot that has these credentials.
    pub(in crate::engine) fn opening_grant(&self, of: &Credentials, servers: &Principal) -> Grant {
        servers.grantee().gets(roles::SECRETS_USER, &self.store().secret(&of.server_token()))
    }

    /// What the cloud controller needs on a subnet of the nodes' that its role on the cluster's group does not cover.
    pub(in crate::engine) fn subnet_grant(&self, subnet: &ResourceId, servers: &Grantee) -> Option<Grant> {
        (self.addons.cloud_controller && group_of(subnet) != self.ids().group)
            .then(|| servers.gets(roles::NETWORK_CONTRIBUTOR, subnet))
    }

    /// What the disk driver needs for a VolumeSnapshot.
    pub(in crate::engine) fn snapshot_grant(&self, servers: &Grantee) -> Grant {
        servers.gets(roles::SNAPSHOT_CONTRIBUTOR, &self.ids().group)
    }

    /// Whoever writes to a VM, as the cloud controller and the disk driver do, must be able to read its disks' key.
    pub(in crate::engine) fn key_grant(&self, key: Option<&ResourceId>, servers: &Grantee) -> Option<Grant> {
        let key = key.filter(|_| self.addons.cloud_controller)?;
        Some(servers.gets(roles::READER, key))
    }

    /// Every resource group in which the cluster or its pools may have granted a role.
    pub(in crate::engine) fn granted_groups(&self) -> BTreeSet<ResourceId> {
        let scopes = self.passwords().chain([self.ids().group, self.store().vault, (*self.subnet_id).clone()]);
        let scopes = scopes.chain(self.control_plane.disk_encryption_set_id.as_deref().cloned());
        let scopes = scopes.chain(self.replica().map(|replica| replica.vault));
        scopes.map(|scope| group_of(&scope)).collect()
    }

    /// The secrets that hold the registries' passwords.
    fn passwords(&self) -> impl Iterator<Item = ResourceId> {
        self.registries.values().filter_map(|registry| registry.password_secret_id.as_ref()?.scope())
    }
}

/// What lets each of `readers`, by object id, mint a kubeconfig and list the snapshots.
pub fn reader_grants(ids: &StoreIds, readers: impl Iterator<Item = String>) -> Vec<Grant> {
    let grants = |reader: Grantee| {
        [reader.gets(roles::SECRETS_USER, &ids.vault), reader.gets(roles::BLOB_READER, &ids.container())]
    };
    readers.map(Grantee::person).flat_map(grants).collect()
}
