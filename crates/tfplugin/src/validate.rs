//! Validation is decoding, part by part, so that every fault is found at once and unknowns pass.

use crate::attribute::Problem;
use crate::{DecodeError, Diagnostic, Diagnostics, Draft, Field, Mode, Object, Path, Severity, Shape, Type, Value};

/// A model's checks across attributes.
pub(crate) type CrossCheck<M> = fn(&Draft<M>, &mut Diagnostics);

/// All errors and warnings about a configuration.
pub(crate) fn validate<M: Object>(config: &Draft<M>, cross_check: CrossCheck<M>) -> Diagnostics {
    let mut found = Diagnostics::default();
    check_value(&config.ty, &config.value, &Path::default(), true, &mut found);
    cross_check(config, &mut found);
    found
}

/// Validates again now that more is known. The user has seen the warnings.
pub(crate) fn revalidate<M: Object>(config: &Draft<M>, cross_check: CrossCheck<M>) -> Result<(), Diagnostics> {
    let errors: Diagnostics = validate(config, cross_check).into_iter().filter(Diagnostic::is_error).collect();
    if errors.has_errors() { Err(errors) } else { Ok(()) }
}

/// Returns whether the value decodes, as far as it is known. `nested` is false inside a value that is passed whole.
fn check_value(ty: &Type, value: &Value, path: &Path, nested: bool, found: &mut Diagnostics) -> bool {
    let nested = nested && ty.nested().is_some();
    let mut sound = true;
    if let Value::Map(entries) = value {
        for field in ty.fields() {
            sound &= check_field(field, value.child(&field.step()), &path.attribute(field.name), nested, found);
        }
        if let Shape::Map { key, .. } = &ty.shape {
            for name in entries.keys() {
                sound &= check_value(key, &Value::String(name.clone()), &path.key(name), false, found);
            }
        }
    }
    for (step, element) in ty.elements(value) {
        sound &= check_value(element, value.child(&step), &path.join(step.clone()), nested, found);
    }
    if !sound {
        return false;
    }
    match (ty.parse)(value) {
        Ok(()) | Err(DecodeError { problem: Problem::Unknown, .. }) => true,
        Err(DecodeError { path: below, problem }) => {
            found.push(complaint(Severity::Error, &Path([path.0.clone(), below.0].concat()), problem.to_string()));
            false
        }
    }
}

fn check_field(field: &Field, value: &Value, path: &Path, nested: bool, found: &mut Diagnostics) -> bool {
    if value.is_null() && field.mode != Mode::Required {
        return true;
    }
    if nested && field.mode == Mode::Computed {
        let detail = "The provider sets this attribute. Remove it from the configuration.";
        found.push(Diagnostic::error(format!("{path} is read-only"), detail).at(path));
        return false;
    }
    let sound = check_value(&field.ty, value, path, nested, found);
    if sound && value.is_wholly_known() {
        for (severity, rule) in &field.rules {
            found.extend(rule(value).into_iter().map(|detail| complaint(*severity, path, detail)));
        }
    }
    sound
}

fn complaint(severity: Severity, path: &Path, detail: String) -> Diagnostic {
    match severity {
        Severity::Error => Diagnostic::error(format!("Invalid value for {path}"), detail),
        Severity::Warning => Diagnostic::warning(format!("Check the value of {path}"), detail),
    }
    .at(path)
}
