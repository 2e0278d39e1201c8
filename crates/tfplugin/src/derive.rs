//! What the code that `#[derive(Object)]` writes calls.

use std::collections::BTreeMap;

use crate::path::Step;
use crate::{Attribute, DecodeError, Field, Object, Type, Value};

pub fn expect_object(value: &Value) -> Result<(), DecodeError> {
    match value {
        Value::Map(_) => Ok(()),
        other => Err(DecodeError::expected("an object", other)),
    }
}

pub fn field<T: Attribute>(object: &Value, name: &str) -> Result<T, DecodeError> {
    let step = Step::Attribute(name.to_owned());
    T::decode(object.child(&step)).map_err(|error| error.inside(step))
}

pub fn field_or<T: Attribute>(object: &Value, name: &str, default: fn() -> T) -> Result<T, DecodeError> {
    field::<Option<T>>(object, name).map(|value| value.unwrap_or_else(default))
}

pub fn flat_fields<T: Object>() -> Vec<Field> {
    Type::of::<T>().fields().to_vec()
}

pub fn flat_entries(object: &impl Object) -> BTreeMap<String, Value> {
    match object.encode() {
        Value::Map(entries) => entries,
        _ => unreachable!("an Object encodes as a map"),
    }
}
