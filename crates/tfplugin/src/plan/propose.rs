//! The first draft of a plan, within Terraform's rules: a configured attribute is planned exactly as configured or
//! exactly as it was, and only nested attributes are judged one by one.

use crate::{Field, Mode, Path, Shape, Type, Value};

/// Fills in the defaults of nested attributes. Inside other values Terraform allows no edit, so there they appear
/// only in decoding.
pub(crate) fn apply_defaults(ty: &Type, value: &mut Value) {
    visit(ty, value, &Value::Null, &Path::default(), &mut |field, _, value, _| {
        if let (Value::Null, Mode::Default(default)) = (&value, &field.mode) {
            value.clone_from(default);
        }
    });
}

/// Nulls the read-only attributes, which `ignore_changes` can copy from the state into a configuration.
pub(crate) fn clear_computed(ty: &Type, value: &mut Value) {
    visit(ty, value, &Value::Null, &Path::default(), &mut |field, _, value, _| {
        if field.mode == Mode::Computed {
            *value = Value::Null;
        }
    });
}

/// An attribute that the configuration leaves to the provider.
pub(super) struct Slot {
    pub path: Path,
    /// Unknown where the object that holds the attribute is new.
    pub prior: Value,
    /// Whether an update leaves it as it is. A stable attribute that a failed create left null must stay free.
    pub kept: bool,
}

/// Gives what the configuration leaves to the provider its prior value.
pub(super) fn propose(ty: &Type, planned: &mut Value, prior: &Value) -> Vec<Slot> {
    let mut slots = Vec::new();
    visit(ty, planned, prior, &Path::default(), &mut |field, path, value, prior_object| {
        if value.is_null() && matches!(field.mode, Mode::Computed | Mode::OptionalComputed) {
            let prior = if prior_object.is_null() { Value::Unknown } else { prior_object.child(&field.step()).clone() };
            slots.push(Slot { path: path.clone(), kept: field.stable && !prior.is_null(), prior });
            // Hides the prior value's own parts from this walk.
            *value = Value::Unknown;
        }
    });
    for slot in &slots {
        slot.fill(planned, slot.prior.clone());
    }
    slots
}

/// Plans each attribute that means the same as before exactly as it was: each scalar, or with `collections_too` all.
pub(super) fn keep_unchanged(ty: &Type, planned: &mut Value, prior: &Value, collections_too: bool) {
    visit(ty, planned, prior, &Path::default(), &mut |field, _, value, prior_object| {
        let prior = prior_object.child(&field.step());
        let is_scalar = matches!(field.ty.shape, Shape::Bool | Shape::Number | Shape::String);
        if (is_scalar || collections_too) && field.ty.same(value, prior) {
            value.clone_from(prior);
        }
    });
}

impl Slot {
    pub fn value_in<'a>(&self, planned: &'a mut Value) -> Option<&'a mut Value> {
        self.path.0.iter().try_fold(planned, Value::child_mut)
    }

    pub fn fill(&self, planned: &mut Value, value: Value) {
        if let Some(place) = self.value_in(planned) {
            *place = value;
        }
    }
}

/// Shows `edit` each nested attribute, parents first, with its path and the counterpart in `other` of the object
/// that holds it.
fn visit(
    ty: &Type,
    value: &mut Value,
    other: &Value,
    path: &Path,
    edit: &mut impl FnMut(&Field, &Path, &mut Value, &Value),
) {
    if ty.nested().is_none() {
        return;
    }
    let fields = ty.fields().iter().map(|field| (field.step(), &field.ty, Some(field)));
    let elements = ty.elements(value).into_iter().map(|(step, ty)| (step, ty, None));
    for (step, ty, field) in fields.chain(elements) {
        let Some(part) = value.child_mut(&step) else { continue };
        let path = path.join(step.clone());
        if let Some(field) = field {
            edit(field, &path, part, other);
        }
        visit(ty, part, other.child(&step), &path, edit);
    }
}
