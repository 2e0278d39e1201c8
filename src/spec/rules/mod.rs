//! The rules that span attributes. Each is checked as soon as what it reads is known, and is silent until then.
//!
//! Those that must first render the configuration for a node are in `node::rules`.

mod access;
mod cluster;
mod external;
mod machine;
mod node_pool;
mod objections;
mod statestore;

use std::fmt::Display;

use tfplugin::{Attribute, Diagnostic, Diagnostics, Draft, Object, Path};

pub use objections::Objection;

/// A configuration under check, and what has been found wrong with it.
pub(crate) struct Rules<'a, M> {
    pub draft: &'a Draft<M>,
    pub found: &'a mut Diagnostics,
}

impl<M: Object> Rules<'_, M> {
    /// The attribute, if it is set or has a default, and is known and valid.
    pub fn get<T: Attribute>(&self, path: impl Into<Path>) -> Option<T> {
        self.draft.get(path)
    }

    pub fn is<T: Attribute>(&self, path: impl Into<Path>, value: T) -> bool {
        self.get(path) == Some(value)
    }

    pub fn refuse(&mut self, path: impl Into<Path>, detail: impl Display) {
        let path = path.into();
        self.found.push(Diagnostic::error(format!("Invalid value for {path}"), detail).at(path));
    }

    pub fn warn(&mut self, path: impl Into<Path>, detail: impl Display) {
        let path = path.into();
        self.found.push(Diagnostic::warning(format!("Check the value of {path}"), detail).at(path));
    }
}
