//! A model that may still hold unknowns.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::path::Step;
use crate::respell::respell;
use crate::{Attribute, Object, Path, Type, Value};

/// A configuration or plan of the model `M`, in which any part may be unknown.
///
/// Paths use Terraform's names. One that `M` does not have is a bug in the provider, and panics.
pub struct Draft<M> {
    pub(crate) ty: Arc<Type>,
    pub(crate) value: Value,
    /// What the provider has set, and planning must therefore leave alone.
    pub(crate) edited: Vec<Path>,
    model: PhantomData<fn() -> M>,
}

impl<M: Object> Draft<M> {
    pub(crate) fn new(value: Value) -> Self {
        Self { ty: Arc::new(Type::of::<M>()), value, edited: Vec::new(), model: PhantomData }
    }

    /// The model, if it is valid and only its [`Computed`](crate::Computed) fields hold unknowns.
    pub fn known(&self) -> Option<M> {
        M::decode(&self.value).ok()
    }

    /// The model as it would be if each attribute that holds an unknown were as in `other`.
    pub fn assuming(&self, other: &M) -> Option<M> {
        fn fill(ty: &Type, value: &Value, other: &Value) -> Value {
            match value {
                _ if value.is_wholly_known() => value.clone(),
                Value::Map(_) if !ty.fields().is_empty() && !other.is_null() => {
                    let filled = ty.fields().iter().map(|field| {
                        (field.name.to_owned(), fill(&field.ty, field.value_in(value), field.value_in(other)))
                    });
                    Value::Map(filled.collect())
                }
                _ => other.clone(),
            }
        }
        M::decode(&fill(&self.ty, &self.value, &other.encode())).ok()
    }

    /// One attribute, if it is known and valid. Ask for `Option<T>` to tell null from unknown. The attributes of an
    /// absent object have their defaults.
    pub fn get<T: Attribute>(&self, path: impl Into<Path>) -> Option<T> {
        T::decode(self.find(&path.into()).1).ok()
    }

    /// Whether the attribute is certain to be null.
    pub fn is_null(&self, path: impl Into<Path>) -> bool {
        self.find(&path.into()).1.is_null()
    }

    /// Whether the attribute, or any part of it, is unknown.
    pub fn is_unknown(&self, path: impl Into<Path>) -> bool {
        !self.find(&path.into()).1.is_wholly_known()
    }

    /// The attributes that hold an unknown. An object is named only if it is unknown as a whole.
    pub fn unknowns(&self) -> Vec<Path> {
        fn collect(ty: &Type, value: &Value, path: Path) -> Vec<Path> {
            match value {
                _ if value.is_wholly_known() => Vec::new(),
                Value::Map(_) if !ty.fields().is_empty() => (ty.fields().iter())
                    .flat_map(|field| collect(&field.ty, field.value_in(value), path.attribute(field.name)))
                    .collect(),
                _ => vec![path],
            }
        }
        collect(&self.ty, &self.value, Path::default())
    }

    /// Gives an attribute a value, keeping the present spelling where that means the same. The other attributes of
    /// an unknown object stay unknown.
    pub fn set<T: Attribute>(&mut self, path: impl Into<Path>, value: &T) {
        self.put(path.into(), value.encode());
    }

    /// Makes an attribute "known after apply".
    pub fn set_unknown(&mut self, path: impl Into<Path>) {
        self.put(path.into(), Value::Unknown);
    }

    pub(crate) fn find(&self, path: &Path) -> (&Type, &Value) {
        path.0.iter().fold((&self.ty, &self.value), |(ty, value), step| {
            match (ty.fields().iter().find(|field| field.step() == *step), ty.element()) {
                (Some(field), _) => (&field.ty, field.value_in(value)),
                (None, Some(element)) => (element, value.child(step)),
                (None, None) => panic!("the schema has no attribute {path}"),
            }
        })
    }

    fn put(&mut self, path: Path, mut value: Value) {
        let (ty, present) = self.find(&path);
        respell(ty, &mut value, present);
        if value != *present {
            self.replace(&path.0, value);
        }
        self.edited.push(path);
    }

    fn replace(&mut self, steps: &[Step], value: Value) {
        let Some((last, above)) = steps.split_last() else {
            self.value = value;
            return;
        };
        let (ty, parent) = self.find(&Path(above.to_vec()));
        let mut parent = match parent {
            Value::Null | Value::Unknown => Value::Map(
                ty.fields().iter().map(|field| (field.name.to_owned(), field.value_in(parent).clone())).collect(),
            ),
            present => present.clone(),
        };
        *parent.child_mut(last).unwrap_or_else(|| panic!("there is no element {}", Path(steps.to_vec()))) = value;
        self.replace(above, parent);
    }
}

impl<M: Object> From<&M> for Draft<M> {
    fn from(model: &M) -> Self {
        Self::new(model.encode())
    }
}

impl<M> Clone for Draft<M> {
    fn clone(&self) -> Self {
        Self { ty: self.ty.clone(), value: self.value.clone(), edited: self.edited.clone(), model: PhantomData }
    }
}
