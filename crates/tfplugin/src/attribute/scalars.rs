//! Booleans, numbers and strings.

use crate::{Attribute, DecodeError, Number, Shape, Value};

/// Makes a type with `FromStr`, `Display` and `PartialEq` a string [`Attribute`](crate::Attribute).
///
/// The parser's error is the detail of the diagnostic, and `Display` gives the canonical spelling.
#[macro_export]
macro_rules! string_attribute {
    ($($ty:ty),+ $(,)?) => {$(
        impl $crate::Attribute for $ty {
            fn shape() -> $crate::Shape {
                $crate::Shape::String
            }

            fn encode(&self) -> $crate::Value {
                $crate::Value::String(::std::string::ToString::to_string(self))
            }

            fn decode(value: &$crate::Value) -> ::core::result::Result<Self, $crate::DecodeError> {
                match value {
                    $crate::Value::String(text) => text.parse().map_err($crate::DecodeError::invalid),
                    other => ::core::result::Result::Err($crate::DecodeError::expected("a string", other)),
                }
            }
        }
    )+};
}

string_attribute!(String, std::net::IpAddr, std::net::Ipv4Addr);

impl Attribute for bool {
    fn shape() -> Shape {
        Shape::Bool
    }

    fn encode(&self) -> Value {
        Value::Bool(*self)
    }

    fn decode(value: &Value) -> Result<Self, DecodeError> {
        match value {
            Value::Bool(flag) => Ok(*flag),
            other => Err(DecodeError::expected("true or false", other)),
        }
    }
}

macro_rules! number_attribute {
    ($($ty:ty: $parse:expr),+) => {$(
        impl Attribute for $ty {
            fn shape() -> Shape {
                Shape::Number
            }

            fn encode(&self) -> Value {
                Value::Number(Number::from_text(self.to_string()))
            }

            fn decode(value: &Value) -> Result<Self, DecodeError> {
                match value {
                    Value::Number(number) => $parse(&number.text()),
                    other => Err(DecodeError::expected("a number", other)),
                }
            }
        }
    )+};
}

macro_rules! integer_attribute {
    ($($ty:ty),+) => {
        number_attribute!($($ty: |text| integer(text, <$ty>::MIN, <$ty>::MAX)),+);
    };
}

integer_attribute!(u8, u16, u32, u64, i32, i64);
number_attribute!(f64: float);

fn integer<T: TryFrom<i128> + std::fmt::Display>(text: &str, min: T, max: T) -> Result<T, DecodeError> {
    let whole = text.parse::<i128>().ok().and_then(|whole| whole.try_into().ok());
    whole.ok_or_else(|| DecodeError::invalid(format!("expected a whole number from {min} to {max}")))
}

fn float(text: &str) -> Result<f64, DecodeError> {
    let finite = text.parse().ok().filter(|float: &f64| float.is_finite());
    finite.ok_or_else(|| DecodeError::invalid("expected a finite number"))
}
