//! Gives Terraform back the spelling that it knows. It compares values letter by letter, while providers handle
//! canonical ones.

use std::collections::BTreeMap;

use crate::{Shape, Type, Value};

/// Rewrites each part of `value` that means the same as its counterpart in `model` to be spelled as there.
pub(crate) fn respell(ty: &Type, value: &mut Value, model: &Value) {
    if ty.same(value, model) {
        return value.clone_from(model);
    }
    descend(ty, value, model, respell);
}

/// Respells only the keys of maps, so that each element is found at the path of its counterpart in `model`.
pub(crate) fn align_keys(ty: &Type, value: &mut Value, model: &Value) {
    descend(ty, value, model, align_keys);
}

/// Respells this value's own keys, and hands each part to `next` with its counterpart.
fn descend(ty: &Type, value: &mut Value, model: &Value, next: fn(&Type, &mut Value, &Value)) {
    if let (Shape::Map { key, .. }, Value::Map(entries), Value::Map(model)) = (&ty.shape, &mut *value, model) {
        let respelled = std::mem::take(entries).into_iter();
        *entries = respelled.map(|(name, element)| (respell_key(key, name, model), element)).collect();
    }
    let fields = ty.fields().iter().map(|field| (field.step(), &field.ty));
    for (step, ty) in fields.chain(ty.elements(value)) {
        if let Some(part) = value.child_mut(&step) {
            next(ty, part, model.child(&step));
        }
    }
}

fn respell_key(ty: &Type, key: String, model: &BTreeMap<String, Value>) -> String {
    if model.contains_key(&key) {
        return key;
    }
    let ours = Value::String(key.clone());
    model.keys().find(|theirs| ty.same(&ours, &Value::String((*theirs).clone()))).cloned().unwrap_or(key)
}
