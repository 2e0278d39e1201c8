//! Serves Terraform's plugin protocol, version 6.
//!
//! A provider describes each of its models as a plain struct that derives [`Object`], implements [`Provider`],
//! [`Resource`], [`Identity`], [`DataSource`], [`Ephemeral`] and [`Action`], and hands them to [`Plugin`]. This crate
//! validates, plans and keeps spellings, so that the provider handles only decoded, canonical values.

// The derive names this crate by its full path.
#[cfg(test)]
extern crate self as tfplugin;

mod attribute;
mod codec;
mod context;
#[doc(hidden)]
pub mod derive;
mod diagnostic;
mod draft;
mod handler;
mod in_process;
mod markdown;
pub mod mirror;
mod path;
mod plan;
mod plugin;
mod provider;
mod respell;
mod schema;
mod server;
#[cfg(test)]
mod tests;
pub mod text;
mod validate;
mod value;

pub use tfplugin_derive::Object;
pub use tokio_util::sync::CancellationToken;

pub use attribute::{Attribute, Computed, DecodeError, Object};
pub use codec::json::{from_json, to_json};
pub use context::Context;
pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use draft::Draft;
pub use in_process::{Answer, InProcess};
pub use markdown::markdown;
pub use path::Path;
pub use plan::Plan;
pub use plugin::Plugin;
pub use provider::{Action, DataSource, Ephemeral, Failure, Identity, Progress, Provider, Resource};
pub use schema::{Field, Mode, Schema, Schemas, Shape, Type};
pub use server::launched_by_terraform;
pub use value::{Number, Value};
