//! What the derive learns from a model: enough to describe, validate and plan it without knowing its Rust type.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::path::Step;
use crate::{Attribute, DecodeError, Object, Severity, Value};

/// Everything that a plugin offers, by type name.
#[derive(Clone)]
pub struct Schemas {
    pub provider: Schema,
    pub resources: BTreeMap<&'static str, Schema>,
    pub data_sources: BTreeMap<&'static str, Schema>,
    pub ephemerals: BTreeMap<&'static str, Schema>,
    pub actions: BTreeMap<&'static str, Schema>,
}

/// The provider's configuration, or one resource, identity, data source, ephemeral resource or action.
#[derive(Clone)]
pub struct Schema {
    pub version: i64,
    /// Markdown.
    pub description: &'static str,
    pub ty: Type,
}

impl Schema {
    pub fn of<M: Object>(version: i64) -> Self {
        Self { version, description: M::DESCRIPTION, ty: Type::of::<M>() }
    }

    pub fn fields(&self) -> &[Field] {
        self.ty.fields()
    }
}

/// An [`Attribute`] type at run time.
#[derive(Clone)]
pub struct Type {
    pub shape: Shape,
    pub(crate) parse: fn(&Value) -> Result<(), DecodeError>,
    equal: fn(&Value, &Value) -> bool,
}

/// A type as Terraform sees it.
#[derive(Clone)]
pub enum Shape {
    Bool,
    Number,
    String,
    List(Box<Type>),
    Map {
        key: Box<Type>,
        element: Box<Type>,
    },
    /// An opaque object is one value to Terraform; the fields of any other are nested attributes.
    Object {
        fields: Vec<Field>,
        opaque: bool,
    },
}

impl Type {
    pub fn of<T: Attribute>() -> Self {
        Self {
            shape: T::shape(),
            parse: |value| T::decode(value).map(drop),
            equal: |a, b| matches!((T::decode(a), T::decode(b)), (Ok(a), Ok(b)) if a == b),
        }
    }

    /// Whether both values are wholly known and mean the same.
    pub(crate) fn same(&self, a: &Value, b: &Value) -> bool {
        a.is_wholly_known() && b.is_wholly_known() && (a == b || (self.equal)(a, b))
    }

    /// Whether both values are wholly known and mean different things.
    pub fn differ(&self, a: &Value, b: &Value) -> bool {
        a.is_wholly_known() && b.is_wholly_known() && !self.same(a, b)
    }

    /// The fields of an object; nothing for another type.
    pub fn fields(&self) -> &[Field] {
        match &self.shape {
            Shape::Object { fields, .. } => fields,
            _ => &[],
        }
    }

    /// The type of the elements of a list or map.
    pub fn element(&self) -> Option<&Type> {
        match &self.shape {
            Shape::List(element) | Shape::Map { element, .. } => Some(element),
            _ => None,
        }
    }

    /// The object whose fields Terraform treats as nested attributes: this one, or this collection's element.
    /// Everything else it plans as a whole.
    pub(crate) fn nested(&self) -> Option<&Type> {
        let object = self.element().unwrap_or(self);
        matches!(object.shape, Shape::Object { opaque: false, .. }).then_some(object)
    }

    /// Whether a field at any depth passes the test.
    pub(crate) fn contains(&self, test: fn(&Field) -> bool) -> bool {
        self.element().is_some_and(|element| element.contains(test))
            || self.fields().iter().any(|field| test(field) || field.ty.contains(test))
    }

    /// The elements that a list or map has, with their type; nothing for another type.
    pub(crate) fn elements(&self, value: &Value) -> Vec<(Step, &Type)> {
        match (&self.shape, value) {
            (Shape::List(element), Value::List(elements)) => {
                (0..elements.len()).map(|index| (Step::Index(index), &**element)).collect()
            }
            (Shape::Map { element, .. }, Value::Map(entries)) => {
                entries.keys().map(|key| (Step::Key(key.clone()), &**element)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Who gives an attribute its value.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    Required,
    Optional,
    /// The user, or else this value.
    Default(Value),
    /// The user, or else the provider.
    OptionalComputed,
    /// The provider.
    Computed,
}

/// Gives the complaints about a wholly known value.
pub(crate) type Rule = Arc<dyn Fn(&Value) -> Vec<String> + Send + Sync>;

/// One attribute of an object. The methods are the flags of [`Object`]'s derive.
#[derive(Clone)]
pub struct Field {
    pub name: &'static str,
    /// Markdown.
    pub description: &'static str,
    pub ty: Type,
    pub mode: Mode,
    pub sensitive: bool,
    pub stable: bool,
    pub(crate) rules: Vec<(Severity, Rule)>,
    policy: Option<Arc<dyn Any + Send + Sync>>,
}

#[doc(hidden)]
impl Field {
    pub fn new<T: Attribute>(name: &'static str, description: &'static str) -> Self {
        let mode = if T::NULLABLE { Mode::Optional } else { Mode::Required };
        let ty = Type::of::<T>();
        Self { name, description, ty, mode, sensitive: false, stable: false, rules: Vec::new(), policy: None }
    }

    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn default<T: Attribute>(self, default: T) -> Self {
        self.mode(Mode::Default(default.encode()))
    }

    pub fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    pub fn with_policy(self, policy: impl Any + Send + Sync) -> Self {
        Self { policy: Some(Arc::new(policy)), ..self }
    }

    pub fn stable(self) -> Self {
        Self { stable: true, ..self }
    }

    pub fn check<T: Attribute>(self, check: fn(&T) -> Result<(), String>) -> Self {
        self.rule(Severity::Error, move |value| check(value).err().into_iter().collect())
    }

    pub fn warn<T: Attribute>(self, warn: fn(&T) -> Vec<String>) -> Self {
        self.rule(Severity::Warning, warn)
    }
}

impl Field {
    /// What was given as `policy`, if it is a `P`. It means whatever the provider makes of it.
    pub fn policy<P: Any>(&self) -> Option<&P> {
        self.policy.as_ref()?.downcast_ref()
    }

    fn rule<T: Attribute>(
        mut self,
        severity: Severity,
        rule: impl Fn(&T) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push((severity, Arc::new(move |value| T::decode(value).iter().flat_map(&rule).collect())));
        self
    }

    pub(crate) fn step(&self) -> Step {
        Step::Attribute(self.name.to_owned())
    }

    /// This attribute's value in `object`, or its default if it has none there.
    pub fn value_in<'a>(&'a self, object: &'a Value) -> &'a Value {
        match (object.child(&self.step()), &self.mode) {
            (Value::Null, Mode::Default(default)) => default,
            (value, _) => value,
        }
    }

    /// Terraform cannot hide a part of a value that it treats as a whole, so one secret part hides all of it.
    pub(crate) fn is_hidden(&self) -> bool {
        self.sensitive || (self.ty.nested().is_none() && self.ty.contains(|field| field.sensitive))
    }
}
