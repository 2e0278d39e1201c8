//! What an edit of an attribute does, declared once, on the attribute:
//!
//! ```text
//! #[tf(default, policy = public(Rollout).when(TURNED_OFF, NewScaleSet))]
//! pub trusted_launch_enabled: bool,
//! ```
//!
//! The plan's replacements, refusals and warnings, what is stored in user data, what a failed update keeps, and a line
//! of the reference page all follow from that. The revision does not: it is a stored format, and deriving it could
//! replace every node. A test holds the two together.
//!
//! A policy covers its attribute whole. An object that is always there, such as `network_profile`, may instead leave
//! the policies to its own attributes.

use tfplugin::{Attribute, Field, Mode, Path, Type, Value};

/// What it takes to carry out an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing: the attribute steers the provider. A failed update keeps its new value, so that a broken resource can
    /// still be released.
    ProviderOnly,
    /// Writes to Azure or to live nodes.
    InPlace,
    /// New nodes. The attribute is a part of the revision.
    Rollout,
    /// A restore of etcd.
    Restore,
    /// New nodes in a second scale set, since Azure fixes the attribute when it makes one.
    NewScaleSet,
    /// A new resource.
    Replace,
    /// Nothing can, or nothing without losing data that the user would not expect to lose.
    Refuse,
}

impl Change {
    /// Whether it replaces the nodes by a rolling update.
    pub fn outdates(self) -> bool {
        matches!(self, Self::Rollout | Self::NewScaleSet)
    }
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// For an edit that meets no exception.
    pub change: Change,
    /// The first whose condition holds decides.
    pub exceptions: Vec<(Condition, Change)>,
    pub is_public: bool,
}

/// For an attribute that cannot hold a secret in any of its parts, and may be stored where every reader can see it.
pub(super) fn public(change: Change) -> Policy {
    Policy { is_public: true, ..private(change) }
}

/// For an attribute that can hold a secret. It must be optional, since an import cannot bring it back.
pub(super) fn private(change: Change) -> Policy {
    Policy { change, exceptions: Vec::new(), is_public: false }
}

impl Policy {
    pub(super) fn when(mut self, condition: Condition, change: Change) -> Self {
        self.exceptions.push((condition, change));
        self
    }

    /// The parts of the attribute that are changed in place, whatever the rest takes.
    pub fn in_place_parts(&self) -> impl Iterator<Item = &'static str> {
        self.exceptions.iter().filter(|(_, change)| *change == Change::InPlace).filter_map(|(it, _)| it.part)
    }

    /// Whether some value of the attribute would mean other nodes.
    pub fn may_replace_nodes(&self) -> bool {
        let mut changes = self.exceptions.iter().map(|(_, change)| change).chain([&self.change]);
        changes.any(|change| change.outdates() || *change == Change::Restore)
    }

    pub fn may_move_nodes(&self) -> bool {
        self.change == Change::NewScaleSet || self.exceptions.iter().any(|(_, change)| *change == Change::NewScaleSet)
    }
}

/// A kind of edit.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    /// The subject of its sentence on the reference page.
    pub subject: &'static str,
    /// The one part of the attribute that decides, if there is one.
    pub part: Option<&'static str>,
    /// Is asked only about an attribute that has changed.
    pub(super) holds: fn(&Versions<'_>) -> bool,
}

pub(super) const TURNED_ON: Condition =
    Condition { subject: "Turning it on", part: None, holds: |it| it.value::<bool>() == [false, true] };

pub(super) const TURNED_OFF: Condition =
    Condition { subject: "Turning it off", part: None, holds: |it| it.value::<bool>() == [true, false] };

/// An attribute before and after an edit. To ask for another type than it has is a bug, and panics.
pub(super) struct Versions<'a> {
    values: [&'a Value; 2],
    objects: [&'a Value; 2],
}

impl Versions<'_> {
    pub fn value<T: Attribute>(&self) -> [T; 2] {
        self.values.map(decode)
    }

    /// The struct that declares the attribute.
    pub fn object<T: Attribute>(&self) -> [T; 2] {
        self.objects.map(decode)
    }
}

fn decode<T: Attribute>(value: &Value) -> T {
    T::decode(value).expect("the value was encoded from this type")
}

/// An attribute whose meaning differs between two configurations.
#[derive(Clone, Debug)]
pub struct Edit {
    pub path: Path,
    /// The last step of `path`.
    pub name: &'static str,
    pub change: Change,
    /// Before and after, for messages. Those of a private attribute are null.
    pub values: [serde_json::Value; 2],
}

/// The attributes under `path` that must each have a policy, with the one that they have.
pub(super) fn declared<'a>(ty: &'a Type, path: &Path) -> Vec<(Path, Option<&'a Policy>)> {
    let of_field = |field: &'a Field| match path.attribute(field.name) {
        path if delegates(field) => declared(&field.ty, &path),
        path => vec![(path, field.policy())],
    };
    ty.fields().iter().filter(|field| field.mode != Mode::Computed).flat_map(of_field).collect()
}

/// The edits between two objects of the type `ty`, in the order of its attributes.
pub(super) fn edits(ty: &Type, objects: [&Value; 2], path: &Path) -> Vec<Edit> {
    let mut found = Vec::new();
    for field in ty.fields() {
        let values = objects.map(|object| field.value_in(object));
        if delegates(field) {
            found.extend(edits(&field.ty, values, &path.attribute(field.name)));
        } else if let Some(policy) = field.policy::<Policy>().filter(|_| field.ty.differ(values[0], values[1])) {
            let exception = policy.exceptions.iter().find(|(it, _)| (it.holds)(&Versions { values, objects }));
            found.push(Edit {
                path: path.attribute(field.name),
                name: field.name,
                change: exception.map_or(policy.change, |(_, change)| *change),
                values: values.map(|value| if policy.is_public { value.into() } else { serde_json::Value::Null }),
            });
        }
    }
    found
}

/// An object with `chosen`'s value of each attribute whose policy passes `test`, and `other`'s of all the rest.
pub(super) fn select(ty: &Type, chosen: &Value, other: &Value, test: fn(&Policy) -> bool) -> Value {
    let entries = ty.fields().iter().map(|field| {
        let (chosen, other) = (field.value_in(chosen), field.value_in(other));
        let value = match field.policy() {
            Some(policy) if test(policy) => chosen.clone(),
            _ if delegates(field) => select(&field.ty, chosen, other, test),
            _ => other.clone(),
        };
        (field.name.to_owned(), value)
    });
    Value::Map(entries.collect())
}

/// Whether `field` is an object that leaves the policies to its attributes.
fn delegates(field: &Field) -> bool {
    field.policy::<Policy>().is_none() && matches!(field.mode, Mode::Default(_)) && !field.ty.fields().is_empty()
}
