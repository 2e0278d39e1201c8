//! Azure's role-based access control: the built-in roles, and who holds them where.

use serde_json::{Value, json};

use crate::json::{overlay, text};
use crate::{Azure, ResourceId, Result};

pub const ASSIGNMENTS: &str = "Microsoft.Authorization/roleAssignments";

/// One of Azure's built-in roles, whose ids are the same in every cloud.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    pub name: &'static str,
    pub id: &'static str,
}

pub const SECRETS_USER: Role = Role { name: "Key Vault Secrets User", id: "4633458b-17de-408a-b874-0445c86b69e6" };
pub const SECRETS_OFFICER: Role =
    Role { name: "Key Vault Secrets Officer", id: "b86a8fe4-44ce-4948-aee5-eccb2c155cd7" };
pub const BLOB_READER: Role = Role { name: "Storage Blob Data Reader", id: "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1" };
pub const BLOB_CONTRIBUTOR: Role =
    Role { name: "Storage Blob Data Contributor", id: "ba92f5b4-2d11-453d-a403-e96b0029c9fe" };
pub const NETWORK_CONTRIBUTOR: Role = Role { name: "Network Contributor", id: "4d97b98b-1d4f-4787-a291-c67834d212e7" };
pub const VM_CONTRIBUTOR: Role =
    Role { name: "Virtual Machine Contributor", id: "9980e02c-c2be-4d73-94e8-173b1dc7cf3c" };
pub const SNAPSHOT_CONTRIBUTOR: Role =
    Role { name: "Disk Snapshot Contributor", id: "7efff54f-a5b4-42b5-a1c5-5411624893ce" };
const IDENTITY_OPERATOR: Role = Role { name: "Managed Identity Operator", id: "f1a07417-d97a-45cb-824c-7a7467783830" };
pub const READER: Role = Role { name: "Reader", id: "acdd72a7-3385-48ef-bd42-f606fba81ae7" };
pub const ACR_PULL: Role = Role { name: "AcrPull", id: "7f951dda-4ed3-4680-a7ca-43fe172d538d" };
pub const REPOSITORY_READER: Role =
    Role { name: "Container Registry Repository Reader", id: "b93aa761-3e63-49ed-ac28-beffa264f7ac" };

const KNOWN: [Role; 11] = [
    ACR_PULL,
    REPOSITORY_READER,
    SECRETS_USER,
    SECRETS_OFFICER,
    BLOB_READER,
    BLOB_CONTRIBUTOR,
    NETWORK_CONTRIBUTOR,
    VM_CONTRIBUTOR,
    SNAPSHOT_CONTRIBUTOR,
    IDENTITY_OPERATOR,
    READER,
];

/// An assignment that exists. All but its name and its description is in lower case.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// Above a subscription, it is no resource id.
    scope: String,
    /// The id of the role.
    pub role: String,
    pub principal: String,
    pub name: String,
    pub description: String,
}

impl Assignment {
    fn parse(assignment: &Value) -> Self {
        let property = |name| text(&assignment["properties"], name).to_lowercase();
        Self {
            scope: property("scope"),
            role: property("roleDefinitionId").rsplit('/').next().unwrap_or_default().to_owned(),
            principal: property("principalId"),
            name: text(assignment, "name").to_owned(),
            description: text(assignment, "properties/description").to_owned(),
        }
    }

    pub fn scope(&self) -> Option<ResourceId> {
        self.scope.parse().ok()
    }

    pub fn covers(&self, scope: &ResourceId) -> bool {
        !self.scope.starts_with("/subscriptions/")
            || format!("{scope}/").to_lowercase().starts_with(&format!("{}/", self.scope))
    }

    /// A role that we do not know may be a custom one that holds all that is needed.
    pub fn may_serve(&self, role: Role) -> bool {
        self.role == role.id
            || (role == SECRETS_USER && self.role == SECRETS_OFFICER.id)
            || KNOWN.iter().all(|known| known.id != self.role)
    }
}

/// Whose assignments to list, by object id.
#[derive(Clone, Copy, Debug)]
pub enum Holder<'a> {
    Any,
    Only(&'a str),
    OrItsGroups(&'a str),
}

impl Azure {
    /// The assignments at, above and below `scope`.
    pub async fn role_assignments(&self, scope: &ResourceId, holder: Holder<'_>) -> Result<Vec<Assignment>> {
        let call = self.at(format!("{scope}/providers/{ASSIGNMENTS}"));
        let call = match holder {
            Holder::Any => call,
            Holder::Only(principal) => call.query("$filter", format!("principalId eq '{principal}'")),
            Holder::OrItsGroups(principal) => call.query("$filter", format!("assignedTo('{principal}')")),
        };
        Ok(call.list_or_empty().await?.iter().map(Assignment::parse).collect())
    }

    /// Makes the assignment `id`, unless one of another name grants the same. Saying that the principal `is_identity`
    /// spares a new managed identity the wait for the directory to know it.
    pub async fn assign_role(
        &self,
        id: &ResourceId,
        role: Role,
        principal: &str,
        is_identity: bool,
        description: Option<&str>,
    ) -> Result<()> {
        let definitions =
            format!("/subscriptions/{}/providers/Microsoft.Authorization/roleDefinitions", id.subscription());
        let mut properties =
            json!({ "principalId": principal, "roleDefinitionId": format!("{definitions}/{}", role.id) });
        if is_identity {
            properties["principalType"] = "ServicePrincipal".into();
        }
        if let Some(description) = description {
            properties["description"] = description.into();
        }
        match self.at(id).put(&json!({ "properties": properties })).await {
            Err(error) if !error.has_code("RoleAssignmentExists") => Err(error),
            _ => Ok(()),
        }
    }

    /// Gives the assignment `id`, as it was `found`, another description. Any condition on it stays.
    pub async fn describe_assignment(&self, id: &ResourceId, found: &Value, description: &str) -> Result<()> {
        let mut body = json!({});
        for key in ["principalId", "principalType", "roleDefinitionId", "condition", "conditionVersion"] {
            overlay(&mut body, &json!({ "properties": { key: found["properties"][key], "description": description } }));
        }
        self.at(id).put(&body).await.map(drop)
    }
}
