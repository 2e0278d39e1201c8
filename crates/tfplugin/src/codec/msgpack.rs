//! Values as MessagePack, which is how they cross the wire.

use rmpv::Value as Pack;

use crate::{DecodeError, Number, Value};

pub(crate) fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(value)).expect("writing to memory cannot fail");
    bytes
}

/// A number that came as text stays a string here; [`conform`](super::conform) tells the two apart.
pub(crate) fn decode(mut bytes: &[u8]) -> Result<Value, DecodeError> {
    unpack(rmpv::decode::read_value(&mut bytes).map_err(DecodeError::invalid)?)
}

fn pack(value: &Value) -> Pack {
    match value {
        Value::Null => Pack::Nil,
        Value::Unknown => Pack::Ext(0, vec![0]),
        Value::Bool(flag) => Pack::from(*flag),
        Value::Number(Number::Integer(integer)) => Pack::from(*integer),
        Value::Number(Number::Float(float)) => Pack::from(*float),
        Value::Number(Number::Decimal(text)) | Value::String(text) => Pack::from(text.as_str()),
        Value::List(elements) => Pack::Array(elements.iter().map(pack).collect()),
        Value::Map(entries) => {
            Pack::Map(entries.iter().map(|(key, value)| (key.as_str().into(), pack(value))).collect())
        }
    }
}

fn unpack(pack: Pack) -> Result<Value, DecodeError> {
    Ok(match pack {
        Pack::Nil => Value::Null,
        // Extension 12 adds what is known of an unknown, such as a prefix. Dropping that is allowed.
        Pack::Ext(..) => Value::Unknown,
        Pack::Boolean(flag) => Value::Bool(flag),
        Pack::Integer(integer) => Value::Number(Number::from_text(integer.to_string())),
        Pack::F32(float) => Value::Number(Number::Float(float.into())),
        Pack::F64(float) => Value::Number(Number::Float(float)),
        Pack::Array(elements) => Value::List(elements.into_iter().map(unpack).collect::<Result<_, _>>()?),
        Pack::Map(entries) => {
            let entries = entries.into_iter().map(|(key, element)| Ok((text(key)?, unpack(element)?)));
            Value::Map(entries.collect::<Result<_, _>>()?)
        }
        Pack::String(_) | Pack::Binary(_) => Value::String(text(pack)?),
    })
}

fn text(pack: Pack) -> Result<String, DecodeError> {
    String::try_from(pack).map_err(|_| DecodeError::invalid("expected UTF-8 text"))
}
