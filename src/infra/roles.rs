//! Role assignments. They carry no tags, so ours are known by their names, which are hashes of what they grant.

use std::collections::BTreeSet;
use std::fmt;

pub use azure::roles::{
    ACR_PULL, BLOB_CONTRIBUTOR, BLOB_READER, NETWORK_CONTRIBUTOR, READER, REPOSITORY_READER, SECRETS_OFFICER,
    SECRETS_USER, SNAPSHOT_CONTRIBUTOR, VM_CONTRIBUTOR,
};
use azure::roles::{ASSIGNMENTS, Assignment, Holder, Role};
use azure::{Azure, ResourceId, unless_forbidden};
use lifecycle::statestore::preview::Reason;
use uuid::Uuid;

use super::concurrency::all;
use super::json::text;
use super::names::{StoreIds, group_of};
use super::resource;
use crate::error::{Error, Result};

/// The descriptions of a statestore's assignments, by which a refresh and an import tell readers from callers, and
/// from another cluster's servers.
const REASONS: [(Reason, &str); 4] = [
    (Reason::Listed, "rke2-azure: in reader_object_ids"),
    (Reason::Caller, "rke2-azure: applied the statestore"),
    (Reason::Restore, "rke2-azure: restores a snapshot"),
    (Reason::Replica, "rke2-azure: copies snapshots to a replica"),
];

/// Who is granted a role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grantee {
    pub object_id: String,
    /// How to name it to a person.
    pub name: String,
    /// Saying so spares a new identity the wait for the directory to know it.
    pub is_identity: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub role: Role,
    pub scope: ResourceId,
    pub to: Grantee,
    pub reason: Option<Reason>,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {} on {}", self.role.name, self.to.name, self.scope)
    }
}

impl Grantee {
    /// A user, a group or an application, of which only the object id is known.
    pub fn person(object_id: String) -> Self {
        Self { name: object_id.clone(), object_id, is_identity: false }
    }

    pub fn gets(&self, role: Role, scope: &ResourceId) -> Grant {
        Grant { role, scope: scope.clone(), to: self.clone(), reason: None }
    }
}

impl Grant {
    fn id(&self) -> ResourceId {
        assignment_id(&self.scope, &self.to.object_id, self.role.id)
    }

    async fn ensure(&self, azure: &Azure) -> Result<()> {
        let (id, Grantee { object_id, is_identity, .. }) = (self.id(), &self.to);
        let description = REASONS.into_iter().find(|(reason, _)| self.reason == Some(*reason)).map(|(_, text)| text);
        match (azure.at(&id).get().await?, description) {
            (None, _) => {
                tracing::info!("granting {self}");
                azure.assign_role(&id, self.role, object_id, *is_identity, description).await?;
            }
            // The role is in effect, so a caller who may not assign roles loses nothing.
            (Some(found), Some(description)) if text(&found, "properties/description") != description => {
                unless_forbidden(azure.describe_assignment(&id, &found, description).await)?;
            }
            (Some(_), _) => {}
        }
        Ok(())
    }
}

fn assignment_id(scope: &ResourceId, principal: &str, role: &str) -> ResourceId {
    let meaning = format!("rke2-azure:{scope}:{principal}:{role}").to_lowercase();
    scope.resource(ASSIGNMENTS, &Uuid::new_v5(&Uuid::NAMESPACE_URL, meaning.as_bytes()).to_string())
}

/// The id of an assignment that exists, if we made it.
fn ours(held: &Assignment) -> Option<ResourceId> {
    let id = assignment_id(&held.scope()?, &held.principal, &held.role);
    id.name().eq_ignore_ascii_case(&held.name).then_some(id)
}

/// The grants that are certainly not in effect. With `theirs`, somebody else assigns the roles, and may do so through
/// a group or a custom role.
pub async fn missing<'a>(azure: &Azure, grants: &'a [Grant], theirs: bool) -> Result<Vec<&'a Grant>> {
    let places: BTreeSet<_> = grants.iter().map(|grant| (group_of(&grant.scope), &grant.to.object_id)).collect();
    let lacking = all(places.iter().map(|(group, principal)| async move {
        let filter = if theirs { Holder::OrItsGroups(principal) } else { Holder::Only(principal) };
        let Some(held) = unless_forbidden(azure.role_assignments(group, filter).await)? else { return Ok(Vec::new()) };
        let serves = |held: &Assignment, grant: &Grant| {
            held.covers(&grant.scope) && if theirs { held.may_serve(grant.role) } else { held.role == grant.role.id }
        };
        let here = grants.iter().filter(|grant| group_of(&grant.scope) == *group && grant.to.object_id == **principal);
        Ok(here.filter(|grant| !held.iter().any(|held| serves(held, grant))).collect())
    }));
    Ok(lacking.await?.concat())
}

/// Assigns `grants`, or with `theirs` makes sure that somebody else has.
pub async fn provide(azure: &Azure, grants: &[Grant], theirs: bool) -> Result<()> {
    if !theirs {
        return all(grants.iter().map(|grant| grant.ensure(azure))).await.map(drop);
    }
    let lacking: String = missing(azure, grants, true).await?.iter().map(|grant| format!("\n  {grant}")).collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let detail = format!("create_role_assignments is false. Have these roles assigned, and apply again:\n{lacking}");
    Err(Error::refused("The nodes' identities lack roles", detail))
}

/// Like [`provide`], for a role that can be done without, and that a cloud may lack. Returns whether it is in effect.
pub async fn try_provide(azure: &Azure, grant: &Grant, theirs: bool) -> Result<bool> {
    if theirs {
        return Ok(missing(azure, std::slice::from_ref(grant), true).await?.is_empty());
    }
    match grant.ensure(azure).await {
        Err(Error::Azure(error)) if error.is_forbidden() || error.has_code("RoleDefinitionDoesNotExist") => Ok(false),
        assigned => assigned.map(|()| true),
    }
}

/// Deletes our assignment of `grant`, if the caller may.
pub async fn try_withdraw(azure: &Azure, grant: &Grant) -> Result<()> {
    match resource::delete(azure, &grant.id()).await {
        Err(Error::Azure(error)) if error.is_forbidden() => Ok(()),
        deleted => deleted,
    }
}

/// Deletes our assignments of exactly these grants.
pub async fn withdraw(azure: &Azure, grants: &[Grant]) -> Result<()> {
    let ids: Vec<_> = grants.iter().map(Grant::id).collect();
    all(ids.iter().map(|id| resource::delete(azure, id))).await.map(drop)
}

/// Deletes our assignments to `principal` that lie within `within`.
pub async fn revoke(azure: &Azure, principal: &str, within: &ResourceId) -> Result<()> {
    delete_ours(
        azure,
        unless_forbidden(azure.role_assignments(within, Holder::Only(principal)).await)?.unwrap_or_default(),
        within,
    )
    .await
}

/// Deletes our assignments on `resource` and its children, to whomever they are. They would outlive it.
/// It fails if the caller may not list them.
pub async fn revoke_all(azure: &Azure, resource: &ResourceId) -> Result<()> {
    delete_ours(azure, azure.role_assignments(resource, Holder::Any).await?, resource).await
}

/// Deletes our assignments within any of `scopes` that were made for one of these `reasons`: to `principal`, or to anybody.
pub async fn recall(azure: &Azure, scopes: &[ResourceId], principal: Option<&str>, reasons: &[Reason]) -> Result<()> {
    for scope in scopes {
        let mut held = azure.role_assignments(scope, principal.map_or(Holder::Any, Holder::Only)).await?;
        held.retain(|held| REASONS.iter().any(|(reason, text)| reasons.contains(reason) && *text == held.description));
        delete_ours(azure, held, scope).await?;
    }
    Ok(())
}

/// The built-in roles, whoever has assigned them, with which `to` can read a secret or a snapshot of a statestore.
pub async fn opening(azure: &Azure, store: &StoreIds, to: &Grantee) -> Result<Vec<String>> {
    let mut found = BTreeSet::new();
    let parts =
        [(store.vault.clone(), [SECRETS_USER, SECRETS_OFFICER]), (store.account(), [BLOB_READER, BLOB_CONTRIBUTOR])];
    for (part, roles) in parts {
        for held in azure.role_assignments(&part, Holder::OrItsGroups(&to.object_id)).await? {
            let role = roles.into_iter().find(|role| role.id == held.role);
            found.extend(role.map(|role| to.gets(role, &held.scope().unwrap_or(part.clone())).to_string()));
        }
    }
    Ok(found.into_iter().collect())
}

async fn delete_ours(azure: &Azure, held: Vec<Assignment>, within: &ResourceId) -> Result<()> {
    let is_within = |id: &ResourceId| id.as_str().to_lowercase().starts_with(&format!("{within}/").to_lowercase());
    let ours: Vec<_> = held.iter().filter_map(ours).filter(is_within).collect();
    all(ours.iter().map(|id| resource::delete(azure, id))).await.map(drop)
}

/// Each object id to which we have granted a reader's role on the statestore, and why.
pub async fn readers(azure: &Azure, ids: &StoreIds) -> azure::Result<Vec<(String, Option<Reason>)>> {
    let roles = [(SECRETS_USER.id, Some(ids.vault.clone())), (BLOB_READER.id, Some(ids.container()))];
    let account = ids.account();
    let (on_vault, on_account) = futures::try_join!(
        azure.role_assignments(&ids.vault, Holder::Any),
        azure.role_assignments(&account, Holder::Any)
    )?;
    let is_readers = |held: &Assignment| ours(held).is_some() && roles.contains(&(&held.role, held.scope()));
    let reason = |held: &Assignment| REASONS.into_iter().find(|(_, text)| *text == held.description).map(|it| it.0);
    Ok(on_vault
        .iter()
        .chain(&on_account)
        .filter(|it| is_readers(it))
        .map(|it| (it.principal.clone(), reason(it)))
        .collect())
}
