//! A resource is its configuration, which the user writes, and its outputs, which the provider does.
//!
//! They are separate types so that what is built from a configuration, or stored of it, cannot come to depend on an
//! output. Terraform sees the attributes of both side by side.

use std::fmt::Debug;
use std::ops::Deref;

use tfplugin::{Computed, Object, Path, Type, Value};

use super::policy::{self, Change, Edit, Policy};
use super::{Tags, Timeouts};

/// The configuration of one kind of resource. The provided methods are what its attributes' policies yield.
pub trait Config: Object + Clone + Debug {
    type Outputs: Object + Clone + Debug + Default;

    /// The resource's type in Terraform.
    const NAME: &'static str;

    fn tags(&self) -> &Tags;

    fn timeouts(&self) -> &Timeouts;

    /// The same, with what it inherits spelled out, so that spelling it out is no edit.
    fn resolved(&self) -> Self {
        self.clone()
    }

    /// Each attribute that has a policy, with its path.
    fn policies() -> Vec<(Path, Policy)> {
        let ty = Type::of::<Self>();
        let declared = policy::declared(&ty, &Path::default());
        declared.into_iter().filter_map(|(path, policy)| Some((path, policy?.clone()))).collect()
    }

    /// What it takes to get from this to `after`, in the order of the attributes.
    fn edits(&self, after: &Self) -> Vec<Edit> {
        let [before, after] = [self, after].map(|config| config.resolved().encode());
        policy::edits(&Type::of::<Self>(), [&before, &after], &Path::default())
    }

    /// Whether an update can get from this to `after` within one scale set.
    fn can_become(&self, after: &Self) -> bool {
        !self
            .edits(after)
            .iter()
            .any(|edit| matches!(edit.change, Change::NewScaleSet | Change::Replace | Change::Refuse))
    }

    /// Whether `after` needs another scale set than the one that was built from this.
    fn is_moved_by(&self, after: &Self) -> bool {
        self.edits(after).iter().any(|edit| edit.change == Change::NewScaleSet)
    }

    /// The attributes that are marked public, with all others left out.
    fn public(&self) -> Self {
        select(self, &Value::Null, |policy| policy.is_public)
    }

    /// The paths of the attributes that are set and are not public.
    fn withheld(&self) -> Vec<String> {
        self.public().edits(self).iter().map(|edit| edit.path.to_string()).collect()
    }

    /// Whether the nodes that were built from this are outdated by `after`.
    fn is_rolled_by(&self, after: &Self) -> bool {
        self.edits(after).iter().any(|edit| edit.change.outdates())
    }

    /// Takes from `planned` the attributes that only steer the provider.
    fn take_provider_only(&mut self, planned: &Self) {
        *self = select(planned, &self.encode(), |policy| policy.change == Change::ProviderOnly);
    }
}

fn select<C: Config>(chosen: &C, other: &Value, test: fn(&Policy) -> bool) -> C {
    let selected = policy::select(&Type::of::<C>(), &chosen.encode(), other, test);
    C::decode(&selected).expect("each attribute has a value that was valid for it, or is optional")
}

/// A resource as Terraform plans and keeps it. It reads as its configuration.
#[derive(Clone, Debug, PartialEq, Object)]
#[tf(description = C::DESCRIPTION)]
pub struct State<C: Config> {
    #[tf(flatten)]
    pub config: C,
    #[tf(flatten)]
    pub outputs: C::Outputs,
    /// The provider's `default_tags` and `tags` together.
    #[tf(computed)]
    pub tags_all: Computed<Tags>,
    /// A random id that the create also wrote to a tag. A destroy leaves alone what a later create has taken over.
    #[tf(computed, stable)]
    pub owner_id: Computed<String>,
    /// What the last refresh found left to do. The next apply does it.
    #[tf(computed)]
    pub pending_changes: Computed<Vec<String>>,
}

impl<C: Config> State<C> {
    /// With every output null.
    pub fn new(config: C) -> Self {
        let (outputs, tags_all, owner_id, pending_changes) = Default::default();
        Self { config, outputs, tags_all, owner_id, pending_changes }
    }

    pub fn pending(&self) -> &[String] {
        self.pending_changes.known().map_or(&[], Vec::as_slice)
    }
}

impl<C: Config> Deref for State<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.config
    }
}
