//! Lists and maps.

use std::collections::{BTreeMap, BTreeSet};

use crate::path::Step;
use crate::{Attribute, DecodeError, Shape, Type, Value};

impl<T: Attribute> Attribute for Vec<T> {
    fn shape() -> Shape {
        Shape::List(Box::new(Type::of::<T>()))
    }

    fn encode(&self) -> Value {
        Value::List(self.iter().map(T::encode).collect())
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        let Value::List(elements) = value else { return Err(DecodeError::expected("a list", value)) };
        let decode = |(index, element)| T::decode(element).map_err(|error| error.inside(Step::Index(index)));
        elements.iter().enumerate().map(decode).collect()
    }
}

/// A list whose order and duplicates carry no meaning. It is no Terraform set, because a diagnostic cannot point
/// at an element of one.
impl<T: Attribute + Ord> Attribute for BTreeSet<T> {
    fn shape() -> Shape {
        Vec::<T>::shape()
    }

    fn encode(&self) -> Value {
        Value::List(self.iter().map(T::encode).collect())
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        Vec::decode(value).map(Self::from_iter)
    }
}

/// `K` is `String` or a parsed string.
impl<K: Attribute + Ord + ToString, T: Attribute> Attribute for BTreeMap<K, T> {
    fn shape() -> Shape {
        Shape::Map { key: Box::new(Type::of::<K>()), element: Box::new(Type::of::<T>()) }
    }

    fn encode(&self) -> Value {
        Value::Map(self.iter().map(|(key, element)| (key.to_string(), element.encode())).collect())
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        let Value::Map(entries) = value else { return Err(DecodeError::expected("a map", value)) };
        let mut decoded = BTreeMap::new();
        for (spelling, element) in entries {
            let here = |error: DecodeError| error.inside(Step::Key(spelling.clone()));
            let key = K::decode(&Value::String(spelling.clone())).map_err(here)?;
            if let Some((first, _)) = decoded.insert(key, (spelling, T::decode(element).map_err(here)?)) {
                let reason = format!("the keys {first:?} and {spelling:?} mean the same; remove one");
                return Err(here(DecodeError::invalid(reason)));
            }
        }
        Ok(decoded.into_iter().map(|(key, (_, element))| (key, element)).collect())
    }
}
