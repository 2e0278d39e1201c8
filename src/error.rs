//! Why an operation on a statestore, cluster or pool ended early.
//!
//! Each error is a headline, a cause and a remedy for a person. The variants exist only where code must tell them apart,
//! or where several places fail alike.

use azure::ResourceId;

use crate::spec::Refusal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Prints the cause and the remedy; [`Error::summary`] is the headline above them.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}{role}{registration}", role = role_remedy(.0), registration = registration_remedy(.0))]
    Azure(#[from] azure::Error),
    #[error("{detail}")]
    Refused { summary: String, detail: String },
    #[error("{detail}")]
    Attribute { path: String, summary: String, detail: String },
    /// A node gave no answer, or one that says to try again.
    #[error("The command {verb:?} failed on {node}: {message}")]
    Command { node: String, verb: &'static str, message: String },
    #[error(
        "{0} exists, and is not tagged as part of this resource, so it was left alone. Choose another name or \
         resource group, or delete it."
    )]
    NotOurs(ResourceId),
    #[error(
        "An earlier run has built it to the end. If this state does not have it, add:\n\n\
         import {{\n  to = {resource}.<name in your configuration>\n  id = \"{id}\"\n}}\n\n\
         Before Terraform 1.5, run `terraform import` with the same two values.\n\n\
         If it is in the state, and is being replaced under create_before_destroy, import nothing. Two cannot have one \
         name: remove create_before_destroy, or give the new one another name."
    )]
    Exists { resource: &'static str, id: ResourceId },
    #[error("Another apply has begun to work on {0}, so this one stopped. Let that one end, and plan again.")]
    Superseded(String),
    #[error("The capacity of {0} keeps changing, or does not match its VMs. Let it settle, and apply again.")]
    Resized(String),
    #[error(
        "{0} was written by a newer release of the provider, or was edited by hand. Upgrade the provider, or undo the \
         edit."
    )]
    Format(String),
}

impl Error {
    pub fn refused(summary: impl Into<String>, detail: impl ToString) -> Self {
        Self::Refused { summary: summary.into(), detail: detail.to_string() }
    }

    /// A refusal that one attribute of the configuration is to blame for.
    pub fn attribute(path: impl Into<String>, summary: impl Into<String>, detail: impl ToString) -> Self {
        Self::Attribute { path: path.into(), summary: summary.into(), detail: detail.to_string() }
    }

    pub fn command(node: &str, verb: &'static str, message: impl Into<String>) -> Self {
        Self::Command { node: node.to_owned(), verb, message: message.into() }
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Azure(error) if error.is_login() => "Could not log in to Azure".into(),
            Self::Azure(error) if error.is_forbidden() => "Azure denied a request".into(),
            Self::Azure(error) if error.unregistered().is_some() => "A resource provider is not registered".into(),
            Self::Azure(_) => "A request to Azure failed".into(),
            Self::Refused { summary, .. } | Self::Attribute { summary, .. } => summary.clone(),
            Self::Command { node, .. } => format!("Node {node} did not carry out a command"),
            Self::NotOurs(id) => format!("The name {} is taken", id.name()),
            Self::Exists { resource, .. } => format!("This {resource} already exists"),
            Self::Superseded(_) => "Another apply took over".into(),
            Self::Resized(_) => "A scale set does not hold still".into(),
            Self::Format(_) => "Stored data cannot be read".into(),
        }
    }

    /// Whether an operation that Azure had accepted has failed, and would again.
    pub fn is_lasting_failure(&self) -> bool {
        matches!(self, Self::Azure(error) if error.is_operation_failure() && !error.is_transient())
    }

    /// Whether looking again, and deciding again, may get past it.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Azure(error) => error.is_transient(),
            Self::Command { .. } | Self::Resized(_) => true,
            _ => false,
        }
    }
}

impl From<Refusal> for Error {
    fn from(Refusal { path, summary, detail }: Refusal) -> Self {
        Self::Attribute { path, summary, detail }
    }
}

/// Names the built-in role that holds an action which Azure has denied.
fn role_remedy(error: &azure::Error) -> String {
    let Some((action, scope)) = error.denied() else { return String::new() };
    let is = |prefix: &str| action.to_ascii_lowercase().starts_with(prefix);
    let (role, otherwise) = match () {
        () if is("microsoft.authorization/") => (
            "Role Based Access Control Administrator",
            ", or have the roles assigned for you and set create_role_assignments = false",
        ),
        () if is("microsoft.network/privatednszones/") => ("Private DNS Zone Contributor", ""),
        () if is("microsoft.network/") => ("Network Contributor", ""),
        () => ("Contributor", ""),
    };
    format!("\n\nThe caller lacks {action} on {scope}. Give it the role {role} there{otherwise}.")
}

/// Names all that a cluster needs, so that whoever may register them is asked once.
fn registration_remedy(error: &azure::Error) -> String {
    let Some(subscription) = error.unregistered() else { return String::new() };
    let commands = ["Compute", "KeyVault", "ManagedIdentity", "Network", "Storage"].map(|name| {
        format!("\n  az provider register --wait --subscription {subscription} --namespace Microsoft.{name}")
    });
    format!("\n\nHave a Contributor of the subscription run these, and apply again:\n{}", commands.concat())
}
