//! Values that may be absent, or not known yet.

use super::Problem;
use crate::{Attribute, DecodeError, Shape, Value};

impl<T: Attribute> Attribute for Option<T> {
    const NULLABLE: bool = true;

    fn shape() -> Shape {
        T::shape()
    }

    fn encode(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::encode)
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        if value.is_null() { Ok(None) } else { T::decode(value).map(Some) }
    }
}

/// A value that the provider supplies. It is `Unknown` while any part that `T` needs is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Computed<T> {
    Unknown,
    #[default]
    Null,
    Known(T),
}

impl<T> Computed<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unknown | Self::Null => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

impl<T> From<T> for Computed<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl<T> From<Option<T>> for Computed<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::Known)
    }
}

impl<T: Attribute> Attribute for Computed<T> {
    const NULLABLE: bool = true;

    fn shape() -> Shape {
        T::shape()
    }

    fn encode(&self) -> Value {
        match self {
            Self::Unknown => Value::Unknown,
            Self::Null => Value::Null,
            Self::Known(value) => value.encode(),
        }
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        match Option::<T>::decode(value) {
            Err(DecodeError { problem: Problem::Unknown, .. }) => Ok(Self::Unknown),
            decoded => decoded.map(Self::from),
        }
    }
}
