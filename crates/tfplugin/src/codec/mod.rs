//! The two encodings of values. Neither carries types, so what they give is then fitted to the schema.

pub(crate) mod json;
pub(crate) mod msgpack;

use crate::path::Step;
use crate::{DecodeError, Number, Shape, Type, Value};

/// Gives `value` exactly the attributes of `ty`, as Terraform demands: removed ones are dropped, and added ones
/// are null.
pub(crate) fn conform(ty: &Type, value: Value) -> Result<Value, DecodeError> {
    let part = |ty, value, step| conform(ty, value).map_err(|error| error.inside(step));
    match (&ty.shape, value) {
        (_, value @ (Value::Null | Value::Unknown))
        | (Shape::Bool, value @ Value::Bool(_))
        | (Shape::Number, value @ Value::Number(_))
        | (Shape::String, value @ Value::String(_)) => Ok(value),
        (Shape::Number, Value::String(text)) if text.parse::<f64>().is_ok() => {
            Ok(Value::Number(Number::from_text(text)))
        }
        (Shape::List(element), Value::List(elements)) => {
            let elements = elements.into_iter().enumerate();
            let elements = elements.map(|(index, value)| part(element, value, Step::Index(index)));
            elements.collect::<Result<_, _>>().map(Value::List)
        }
        (Shape::Map { element, .. }, Value::Map(entries)) => {
            let entries =
                entries.into_iter().map(|(key, value)| Ok((key.clone(), part(element, value, Step::Key(key))?)));
            entries.collect::<Result<_, _>>().map(Value::Map)
        }
        (Shape::Object { fields, .. }, Value::Map(mut entries)) => {
            let entries = fields.iter().map(|field| {
                let value = entries.remove(field.name).unwrap_or(Value::Null);
                Ok((field.name.to_owned(), part(&field.ty, value, field.step())?))
            });
            entries.collect::<Result<_, _>>().map(Value::Map)
        }
        _ => Err(DecodeError::invalid("the value has another type than the schema gives it")),
    }
}
