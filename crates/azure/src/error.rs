//! What went wrong, in a form that callers can act on and people can read.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::retry::Trouble;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The codes with which a 404 says that the thing is absent. Other 404s, such as `SubscriptionNotFound` or a proxy's
/// page, say nothing about it.
const NOT_FOUND: &[&str] = &[
    "ContainerNotFound",
    "DeletedVaultNotFound",
    "ManagementPolicyNotFound",
    "NotFound",
    "ParentResourceNotFound",
    "ResourceGroupNotFound",
    "ResourceNotFound",
    "RoleAssignmentNotFound",
    "RoleDefinitionDoesNotExist",
    "SecretNotFound",
    "StorageAccountNotFound",
];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Report>);

#[derive(Clone, Debug)]
struct Report {
    /// The method and the resource, or else what was being done.
    subject: String,
    stage: Stage,
    cause: Cause,
    /// The outermost first, then its details.
    faults: Vec<Fault>,
    remedy: Option<String>,
}

/// Which exchange failed. A status tells something about the resource only if it answers the request itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Login,
    Request,
    Poll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    /// A setting, an argument or a reply makes no sense.
    Invalid,
    /// No connection came about, so nothing was sent.
    Unreachable,
    /// The request may have been carried out.
    NoReply,
    Status {
        status: u16,
        retry_after: Option<Duration>,
    },
    /// The request was accepted, and the work ended `Failed` or `Canceled`.
    Operation,
    /// The request was accepted, and the work has not ended in the time allowed.
    Overdue,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub code: Option<String>,
    pub message: String,
}

impl Fault {
    pub fn uncoded(message: impl fmt::Display) -> Self {
        Self { code: None, message: message.to_string() }
    }

    /// Flattens an error object of Resource Manager, Key Vault or OAuth, with all that is nested in it.
    pub fn all_in(body: &Value) -> Vec<Self> {
        if let Some(list) = body.as_array() {
            return list.iter().flat_map(Self::all_in).collect();
        }
        let text = |keys: &[&str]| keys.iter().find_map(|key| body[key].as_str()).map(|text| text.trim().to_owned());
        let code = text(&["code", "Code", "error"]);
        let message = text(&["message", "Message", "error_description"]);
        let own = (code.is_some() || message.is_some()).then(|| Self { code, message: message.unwrap_or_default() });
        let nested = ["error", "details", "innererror", "innerError"].into_iter().filter_map(|key| body.get(key));
        own.into_iter().chain(nested.flat_map(Self::all_in)).collect()
    }
}

impl Error {
    /// Azure's outermost error code.
    pub fn code(&self) -> Option<&str> {
        self.codes().next()
    }

    /// Whether the error or one of its details has this code.
    pub fn has_code(&self, code: &str) -> bool {
        self.codes().any(|own| own.eq_ignore_ascii_case(code))
    }

    pub fn status(&self) -> Option<u16> {
        match self.0.cause {
            Cause::Status { status, .. } => Some(status),
            _ => None,
        }
    }

    /// Azure said that the resource, or something that holds it, does not exist.
    pub fn is_not_found(&self) -> bool {
        self.answers_request_with(404) && NOT_FOUND.iter().any(|code| self.has_code(code))
    }

    /// `If-Match` or `If-None-Match` did not hold. The other writer may be this very call, if its first reply was lost.
    pub fn is_precondition_failed(&self) -> bool {
        self.answers_request_with(412)
    }

    pub fn is_forbidden(&self) -> bool {
        self.answers_request_with(403)
    }

    /// No token could be had, or Azure refused a fresh one.
    pub fn is_login(&self) -> bool {
        self.0.stage == Stage::Login || self.status() == Some(401)
    }

    /// The same call may pass later. It has been retried already, as far as that is safe.
    pub fn is_transient(&self) -> bool {
        Trouble::of(self).is_some()
    }

    /// It can pass, and sending the same again was no cure: the resource has changed, or may have.
    pub fn needs_another_look(&self) -> bool {
        Trouble::of(self).is_some_and(|trouble| trouble == Trouble::Outdated || self.is_operation_failure())
    }

    /// The subscription in which the request's resource provider is not registered.
    pub fn unregistered(&self) -> Option<&str> {
        let subscription = self.0.subject.split('/').nth(2);
        subscription.filter(|_| self.has_code("MissingSubscriptionRegistration"))
    }

    /// Whether a message has these words, which are in lower case. For codes that Azure uses in several senses.
    pub fn mentions(&self, words: &str) -> bool {
        self.0.faults.iter().any(|fault| fault.message.to_lowercase().contains(words))
    }

    /// The request was accepted, and the work ended `Failed` or `Canceled`.
    pub fn is_operation_failure(&self) -> bool {
        self.0.cause == Cause::Operation
    }

    /// The action that the caller lacks and the scope where it lacks it.
    pub fn denied(&self) -> Option<(&str, &str)> {
        let is_denial = |code| matches!(code, "AuthorizationFailed" | "LinkedAuthorizationFailed");
        let fault = self.0.faults.iter().find(|fault| fault.code.as_deref().is_some_and(is_denial))?;
        // A linked denial first quotes an action that the caller does have.
        let mut quoted = fault.message.split_once("does not have")?.1.split('\'').skip(1).step_by(2);
        quoted.next().zip(quoted.next())
    }

    pub(crate) fn new(subject: impl Into<String>, cause: Cause, faults: Vec<Fault>) -> Self {
        Self(Box::new(Report { subject: subject.into(), stage: Stage::Request, cause, faults, remedy: None }))
    }

    pub(crate) fn invalid(subject: impl Into<String>, message: impl fmt::Display) -> Self {
        Self::new(subject, Cause::Invalid, vec![Fault::uncoded(message)])
    }

    /// Recovers the error that our transport handed to the SDK, or else keeps the SDK's own words.
    pub(crate) fn from_sdk(subject: &str, error: &azure_core::Error) -> Self {
        let ours = causes(error).find_map(|cause| {
            cause.downcast_ref::<Self>().or_else(|| cause.downcast_ref::<azure_core::Error>()?.downcast_ref())
        });
        ours.cloned().unwrap_or_else(|| Self::invalid(subject, root_cause(error).trim()))
    }

    pub(crate) fn stage(&self) -> Stage {
        self.0.stage
    }

    pub(crate) fn cause(&self) -> Cause {
        self.0.cause
    }

    pub(crate) fn during(mut self, stage: Stage, subject: impl Into<String>) -> Self {
        self.0.stage = stage;
        self.0.subject = subject.into();
        self
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy.get_or_insert(remedy.into());
        self
    }

    /// Azure sometimes quotes the value that it objects to.
    pub(crate) fn without(mut self, secrets: &[impl AsRef<str>]) -> Self {
        for fault in &mut self.0.faults {
            for secret in secrets {
                fault.message = fault.message.replace(secret.as_ref(), "(hidden)");
            }
        }
        self
    }

    pub(crate) fn codes(&self) -> impl Iterator<Item = &str> {
        self.0.faults.iter().filter_map(|fault| fault.code.as_deref())
    }

    fn answers_request_with(&self, status: u16) -> bool {
        self.0.stage == Stage::Request && self.status() == Some(status)
    }
}

/// The answer, or `None` if the caller lacks the right to ask.
pub fn unless_forbidden<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.is_forbidden() => Ok(None),
        answer => answer.map(Some),
    }
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost cause. The layers around it repeat it, and one of them prints the whole URL.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.subject)?;
        match self.cause {
            Cause::Invalid => {}
            Cause::Unreachable => write!(f, ": could not connect")?,
            Cause::NoReply => write!(f, ": no reply came")?,
            Cause::Status { status, .. } => write!(f, ": HTTP {status}")?,
            Cause::Operation => write!(f, ": the operation failed")?,
            Cause::Overdue => write!(f, ": the operation has not ended")?,
        }
        let mut said: Vec<&str> = Vec::new();
        for (index, fault) in self.faults.iter().enumerate() {
            let mut separator = if index == 0 { ": " } else { "\n" };
            for part in [fault.code.as_deref().unwrap_or_default(), &fault.message] {
                if !part.is_empty() && !said.contains(&part) {
                    write!(f, "{separator}{part}")?;
                    said.push(part);
                    separator = ": ";
                }
            }
        }
        self.remedy.iter().try_for_each(|remedy| write!(f, "\n\n{remedy}"))
    }
}
