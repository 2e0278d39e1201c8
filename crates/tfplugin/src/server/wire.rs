//! Conversions between this crate's types and the protocol's messages.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value as Json, json};

use crate::codec::{conform, msgpack};
use crate::handler::unreadable;
use crate::path::Step;
use crate::{Diagnostic, Diagnostics, Field, Mode, Path, Schema, Schemas, Severity, Shape, Type, Value};
use pb::attribute_path::step::Selector;
use pb::nested_attributes::Nesting;

pub mod pb {
    tonic::include_proto!("tfplugin6");
}

pub mod go_plugin {
    tonic::include_proto!("plugin");
}

pub fn decode(ty: &Type, value: Option<pb::DynamicValue>) -> Result<Value, Diagnostic> {
    let value = value.map_or(Ok(Value::Null), |value| msgpack::decode(&value.msgpack));
    value.and_then(|value| conform(ty, value)).map_err(|error| unreadable("request from Terraform", error))
}

impl From<Value> for pb::DynamicValue {
    fn from(value: Value) -> Self {
        Self { msgpack: msgpack::encode(&value) }
    }
}

impl From<Path> for pb::AttributePath {
    fn from(path: Path) -> Self {
        let selectors = path.0.into_iter().map(|step| match step {
            Step::Attribute(name) => Selector::Attribute(name),
            Step::Key(key) => Selector::Key(key),
            Step::Index(index) => Selector::Index(index as i64),
        });
        Self { steps: selectors.map(|selector| pb::attribute_path::Step { selector: Some(selector) }).collect() }
    }
}

pub fn diagnostics(diagnostics: Diagnostics) -> Vec<pb::Diagnostic> {
    let convert = |Diagnostic { severity, summary, detail, path }| {
        let severity = match severity {
            Severity::Error => pb::diagnostic::Severity::Error,
            Severity::Warning => pb::diagnostic::Severity::Warning,
        };
        pb::Diagnostic { severity: severity.into(), summary, detail, path: path.map(Into::into) }
    };
    diagnostics.into_iter().map(convert).collect()
}

impl From<Schemas> for pb::SchemaResponse {
    fn from(schemas: Schemas) -> Self {
        fn all(schemas: BTreeMap<&str, Schema>) -> HashMap<String, pb::Schema> {
            schemas.into_iter().map(|(name, schema)| (name.to_owned(), schema.into())).collect()
        }
        Self {
            provider: Some(schemas.provider.into()),
            resources: all(schemas.resources),
            data_sources: all(schemas.data_sources),
            ephemerals: all(schemas.ephemerals),
            actions: HashMap::from_iter(
                all(schemas.actions).into_iter().map(|(name, it)| (name, pb::ActionSchema { schema: Some(it) })),
            ),
            capabilities: Some(pb::Capabilities { plan_destroy: true, schema_optional: true }),
            diagnostics: Vec::new(),
        }
    }
}

impl From<Schema> for pb::Schema {
    fn from(schema: Schema) -> Self {
        let block = pb::Block {
            attributes: schema.fields().iter().map(|field| attribute(field, false)).collect(),
            description: schema.description.to_owned(),
            description_format: pb::TextFormat::Markdown.into(),
        };
        Self { version: schema.version, block: Some(block) }
    }
}

impl From<Schema> for pb::IdentitySchema {
    fn from(schema: Schema) -> Self {
        let attribute = |field: &Field| pb::identity_schema::Attribute {
            name: field.name.to_owned(),
            r#type: type_json(&field.ty).to_string().into_bytes(),
            required_for_import: field.mode == Mode::Required,
            optional_for_import: field.mode != Mode::Required,
            description: field.description.to_owned(),
        };
        Self { version: schema.version, attributes: schema.fields().iter().map(attribute).collect() }
    }
}

impl From<Value> for pb::Identity {
    fn from(value: Value) -> Self {
        Self { value: Some(value.into()) }
    }
}

/// Everything inside an `output` is read-only, whatever its own mode.
fn attribute(field: &Field, output: bool) -> pb::Attribute {
    let mode = if output { &Mode::Computed } else { &field.mode };
    let nested = field.ty.nested().map(|object| {
        let nesting = match field.ty.shape {
            Shape::List(_) => Nesting::List,
            Shape::Map { .. } => Nesting::Map,
            _ => Nesting::Single,
        };
        let attributes = object.fields().iter().map(|field| attribute(field, *mode == Mode::Computed)).collect();
        pb::NestedAttributes { attributes, nesting: nesting.into() }
    });
    pb::Attribute {
        name: field.name.to_owned(),
        r#type: if nested.is_some() { Vec::new() } else { type_json(&field.ty).to_string().into_bytes() },
        nested,
        description: field.description.to_owned(),
        description_format: pb::TextFormat::Markdown.into(),
        required: *mode == Mode::Required,
        optional: !matches!(mode, Mode::Required | Mode::Computed),
        computed: !matches!(mode, Mode::Required | Mode::Optional),
        sensitive: field.is_hidden(),
    }
}

fn type_json(ty: &Type) -> Json {
    match &ty.shape {
        Shape::Bool => json!("bool"),
        Shape::Number => json!("number"),
        Shape::String => json!("string"),
        Shape::List(element) => json!(["list", type_json(element)]),
        Shape::Map { element, .. } => json!(["map", type_json(element)]),
        Shape::Object { fields, .. } => {
            json!(["object", fields.iter().map(|field| (field.name, type_json(&field.ty))).collect::<Json>()])
        }
    }
}
