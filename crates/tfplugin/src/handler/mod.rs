//! Puts the provider's typed traits behind untyped ones, and does around each call what is the same for all.

mod action;
mod identity;
mod reader;
mod resource;

pub(crate) use action::{ActionHandler, AsAction};
pub(crate) use identity::{AsIdentity, IdentityHandler};
pub(crate) use reader::{AsDataSource, AsEphemeral, ReaderHandler};
pub(crate) use resource::{AsResource, ResourceHandler};

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use crate::plan::{apply_defaults, clear_computed};
use crate::respell::respell;
use crate::validate::{CrossCheck, revalidate, validate};
use crate::{Attribute, DecodeError, Diagnostic, Diagnostics, Draft, Object, Schema, Type, Value};

/// What all that has a schema shares.
pub(crate) trait Handler: Send + Sync {
    fn schema(&self) -> Schema;
    fn validate(&self, config: Value) -> Diagnostics;
}

/// Answers a request to validate.
pub(crate) fn diagnose<M: Object>(config: Value, cross_check: CrossCheck<M>) -> Diagnostics {
    let mut config = Draft::new(config);
    apply_defaults(&config.ty, &mut config.value);
    validate(&config, cross_check)
}

/// The configuration that a call is to act on, with its defaults.
pub(crate) fn accept<M: Object>(config: Value, cross_check: CrossCheck<M>) -> Result<Draft<M>, Diagnostics> {
    let mut config = Draft::new(config);
    clear_computed(&config.ty, &mut config.value);
    apply_defaults(&config.ty, &mut config.value);
    revalidate(&config, cross_check)?;
    Ok(config)
}

/// Turns a panic into an error. Terraform would otherwise report only that the request was cancelled.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, Diagnostic> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message");
        let detail = format!("{text}\n\nThis is a bug in the provider. TF_LOG=ERROR shows where; please report both.");
        Diagnostic::error("The provider failed unexpectedly", detail)
    })
}

/// A returned model as Terraform must see it: wholly known, and spelled like `spellings`, of which the last wins.
fn to_state<M: Object>(mut state: Value, spellings: &[&Value]) -> Value {
    let ty = Type::of::<M>();
    state.forget_unknowns();
    for spelling in spellings {
        respell(&ty, &mut state, spelling);
    }
    state
}

fn decode<T: Attribute>(what: &str, value: &Value) -> Result<T, Diagnostic> {
    T::decode(value).map_err(|error| unreadable(what, error))
}

pub(crate) fn unreadable(what: &str, error: DecodeError) -> Diagnostic {
    let detail = format!("{error}.\n\nUnless it was edited by hand, this is a bug in the provider.");
    Diagnostic::error(format!("The {what} cannot be read"), detail)
}
