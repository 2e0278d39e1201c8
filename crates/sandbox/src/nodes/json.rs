//! Lenient reading of ARM resources and Kubernetes objects, in which most fields may be left out.

use serde_json::Value;

/// A string, or the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A list to edit, made if it is missing.
pub fn items_mut(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = Value::Array(Vec::new());
    }
    value.as_array_mut().expect("it was just made a list")
}

/// The segment of a resource id that follows `key`, such as `resourceGroups`.
pub fn segment<'a>(id: &'a str, key: &str) -> Option<&'a str> {
    id.split('/').skip_while(|segment| !segment.eq_ignore_ascii_case(key)).nth(1)
}
