//! The parts that several resources have.

use std::fmt::Display;
use std::ops::RangeInclusive;

use tfplugin::Object;

use super::Timespan;
use super::values::text::literal;

/// How long each operation may take, such as `"90m"`. One that runs out of time can be applied again.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Timeouts {
    /// The limit for creating.
    #[tf(default = literal("1h"))]
    pub create: Timespan,
    /// The limit for an update, with all the nodes that it replaces.
    #[tf(default = literal("12h"))]
    pub update: Timespan,
    /// The limit for destroying.
    #[tf(default = literal("1h"))]
    pub delete: Timespan,
}

/// One VM of a scale set.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct Node {
    /// The name of its Kubernetes Node.
    pub name: String,
    /// Its address in the subnet.
    pub private_ip: Option<String>,
    /// Its availability zone, if it is in one.
    pub zone: Option<String>,
}

/// A check that a number is in `range`.
pub(super) fn within<T: PartialOrd + Display>(range: RangeInclusive<T>) -> impl Fn(&T) -> Result<(), String> {
    move |number| match range.contains(number) {
        true => Ok(()),
        false => Err(format!("{number} is out of range: use {} to {}.", range.start(), range.end())),
    }
}

/// A check that a list or map has at most `limit` elements.
pub(super) fn at_most<C>(limit: usize) -> impl Fn(&C) -> Result<(), String>
where
    for<'a> &'a C: IntoIterator,
{
    move |collection| match collection.into_iter().count() {
        count if count > limit => Err(format!("There are {count} elements, and the limit is {limit}.")),
        _ => Ok(()),
    }
}
