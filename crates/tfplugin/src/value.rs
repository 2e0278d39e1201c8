//! Terraform's values, spelled as they arrived.

use std::collections::BTreeMap;

use crate::path::Step;

/// A value of any type. `==` compares spellings; [`Type`](crate::Type) compares meanings.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    /// Known after apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    List(Vec<Value>),
    /// A map or an object.
    Map(BTreeMap<String, Value>),
}

/// A number in the form that Terraform gave it. Its numbers have 512 bits and a plan must return them exactly, so
/// `0.1` cannot travel as a float.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
    Decimal(String),
}

impl Number {
    pub(crate) fn from_text(text: String) -> Self {
        text.parse().map_or(Self::Decimal(text), Self::Integer)
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Integer(integer) => integer.to_string(),
            Self::Float(float) => float.to_string(),
            Self::Decimal(text) => text.clone(),
        }
    }
}

impl Value {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_wholly_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(elements) => elements.iter().all(Self::is_wholly_known),
            Self::Map(entries) => entries.values().all(Self::is_wholly_known),
            _ => true,
        }
    }

    /// Makes each unknown null, since state can hold none.
    pub(crate) fn forget_unknowns(&mut self) {
        match self {
            Self::Unknown => *self = Self::Null,
            Self::List(elements) => elements.iter_mut().for_each(Self::forget_unknowns),
            Self::Map(entries) => entries.values_mut().for_each(Self::forget_unknowns),
            _ => {}
        }
    }

    /// A part of this value: unknown if the whole is, and null if there is no such part.
    pub(crate) fn child(&self, step: &Step) -> &Self {
        match (self, step) {
            (Self::Unknown, _) => Some(self),
            (Self::Map(entries), Step::Attribute(name) | Step::Key(name)) => entries.get(name),
            (Self::List(elements), Step::Index(index)) => elements.get(*index),
            _ => None,
        }
        .unwrap_or(&Self::Null)
    }

    pub(crate) fn child_mut(&mut self, step: &Step) -> Option<&mut Self> {
        match (self, step) {
            (Self::Map(entries), Step::Attribute(name) | Step::Key(name)) => entries.get_mut(name),
            (Self::List(elements), Step::Index(index)) => elements.get_mut(*index),
            _ => None,
        }
    }
}
