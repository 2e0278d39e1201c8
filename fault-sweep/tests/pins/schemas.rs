//! Every attribute's name, type, mode and default. The reference pages pin the descriptions.

use tfplugin::{Field, Mode, Shape, Type};

use crate::check;

#[test]
fn schemas() {
    let schemas = rke2_provider::provider::plugin().schemas();
    let kinds = [
        ("provider", [("rke2", schemas.provider)].into()),
        ("resource", schemas.resources),
        ("data", schemas.data_sources),
        ("ephemeral", schemas.ephemerals),
        ("action", schemas.actions),
        ("identity", rke2_provider::provider::plugin().identity_schemas()),
    ];
    let mut text = String::new();
    for (kind, schemas) in kinds {
        for (name, schema) in schemas {
            text += &format!("\n# {kind} {name}, version {}\n", schema.version);
            text += &attributes(&schema.ty, 0);
        }
    }
    check("schemas.txt", &text);
}

fn attributes(ty: &Type, depth: usize) -> String {
    let mut fields = Vec::from_iter(ty.element().unwrap_or(ty).fields());
    fields.sort_by_key(|field| field.name);
    let line = |field: &Field| {
        let mode = match &field.mode {
            // An object's default stands with its attributes.
            Mode::Default(_) if !field.ty.fields().is_empty() => "Default".to_owned(),
            mode => format!("{mode:?}"),
        };
        let flags = [(field.sensitive, ", sensitive"), (field.stable, ", stable")];
        let flags: String = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
        format!("{}{}: {}, {mode}{flags}\n", "  ".repeat(depth), field.name, type_name(&field.ty))
    };
    fields.into_iter().map(|field| line(field) + &attributes(&field.ty, depth + 1)).collect()
}

fn type_name(ty: &Type) -> String {
    match &ty.shape {
        Shape::Bool => "bool".into(),
        Shape::Number => "number".into(),
        Shape::String => "string".into(),
        Shape::List(element) => format!("list({})", type_name(element)),
        Shape::Map { element, .. } => format!("map({})", type_name(element)),
        Shape::Object { opaque: true, .. } => "object".into(),
        Shape::Object { opaque: false, .. } => "attributes".into(),
    }
}
