//! The traits that a provider implements.
//!
//! Models reach them decoded, with defaults in place. What they return is given back its planned or prior spelling
//! wherever it means the same, and leftover unknowns become null.
//!
//! Each `validate` holds the checks across attributes. It sees the configuration whenever Terraform validates,
//! again at plan, and last before apply, when all is known.

use crate::{Context, Diagnostic, Diagnostics, Draft, Object, Plan};

pub trait Provider: 'static {
    type Config: Object;
    /// What all calls of one run share.
    type Client: Send + Sync + 'static;

    fn validate(_config: &Draft<Self::Config>, _diagnostics: &mut Diagnostics) {}

    /// During a plan the configuration may hold unknowns.
    fn configure(config: Draft<Self::Config>) -> impl Future<Output = Result<Self::Client, Diagnostic>> + Send;
}

pub trait Resource: 'static {
    type Client: Send + Sync + 'static;
    type Model: Object;
    const NAME: &'static str;
    /// Raise it when a stored state needs [`upgrade`](Self::upgrade). Adding or removing an attribute does not.
    const VERSION: i64 = 0;

    fn validate(_config: &Draft<Self::Model>, _diagnostics: &mut Diagnostics) {}

    /// Amends or refuses a create or an update. It runs again just before apply, and must then give the same known
    /// values.
    fn plan(
        _context: &Context<Self::Client>,
        _plan: &mut Plan<Self::Model>,
    ) -> impl Future<Output = Result<(), Diagnostic>> + Send {
        async { Ok(()) }
    }

    /// May refuse a destroy. For a replacement Terraform does not ask, except under `create_before_destroy`, and then
    /// only during the apply, once the new resource exists.
    fn plan_destroy(
        _context: &Context<Self::Client>,
        _prior: &Self::Model,
    ) -> impl Future<Output = Result<(), Diagnostic>> + Send {
        async { Ok(()) }
    }

    /// Values that the plan knew must come back with the same meaning.
    fn create(
        context: &Context<Self::Client>,
        planned: Self::Model,
    ) -> impl Future<Output = Result<Self::Model, Failure<Self::Model>>> + Send;

    /// `None` means that the resource is certainly gone.
    fn read(
        context: &Context<Self::Client>,
        state: Self::Model,
    ) -> impl Future<Output = Result<Option<Self::Model>, Diagnostic>> + Send;

    /// Values that the plan knew must come back with the same meaning.
    fn update(
        context: &Context<Self::Client>,
        prior: Self::Model,
        planned: Self::Model,
    ) -> impl Future<Output = Result<Self::Model, Failure<Self::Model>>> + Send;

    fn delete(
        context: &Context<Self::Client>,
        state: Self::Model,
    ) -> impl Future<Output = Result<(), Diagnostic>> + Send;

    /// Terraform calls [`read`](Self::read) next.
    fn import(
        context: &Context<Self::Client>,
        id: &str,
    ) -> impl Future<Output = Result<Self::Model, Diagnostic>> + Send;

    /// Rewrites a state of the older version `from` for [`VERSION`](Self::VERSION). Afterwards removed attributes
    /// are dropped, and added ones get their default or null.
    fn upgrade(_from: i64, state: serde_json::Value) -> Result<serde_json::Value, Diagnostic> {
        Ok(state)
    }
}

/// A failed create or update, and what it left behind.
#[derive(Debug)]
pub struct Failure<M> {
    /// What exists now; after a create Terraform marks it tainted. With `None`, a create saves nothing and an update
    /// keeps the prior state.
    pub state: Option<M>,
    pub error: Diagnostic,
}

impl<M> From<Diagnostic> for Failure<M> {
    fn from(error: Diagnostic) -> Self {
        Self { state: None, error }
    }
}

pub trait DataSource: 'static {
    type Client: Send + Sync + 'static;
    type Model: Object;
    const NAME: &'static str;

    fn validate(_config: &Draft<Self::Model>, _diagnostics: &mut Diagnostics) {}

    fn read(
        context: &Context<Self::Client>,
        config: Self::Model,
    ) -> impl Future<Output = Result<Self::Model, Diagnostic>> + Send;
}

/// Like a [`DataSource`], but Terraform stores the result in neither plan nor state.
pub trait Ephemeral: 'static {
    type Client: Send + Sync + 'static;
    type Model: Object;
    const NAME: &'static str;

    fn validate(_config: &Draft<Self::Model>, _diagnostics: &mut Diagnostics) {}

    fn open(
        context: &Context<Self::Client>,
        config: Self::Model,
    ) -> impl Future<Output = Result<Self::Model, Diagnostic>> + Send;
}

/// What names one resource for life, by which an `import` block can ask for it. Terraform before 1.12 never asks.
pub trait Identity: 'static {
    type Resource: Resource;
    /// Has only plain attributes. An import may leave out those that are optional.
    type Model: Object;

    /// `None` while the resource has none, as in the plan of its create. It must not depend on a spelling, since
    /// Terraform refuses an identity that changes.
    fn of(state: &Draft<<Self::Resource as Resource>::Model>) -> Option<Self::Model>;

    /// The id that [`Resource::import`] takes for the same resource.
    fn id(
        context: &Context<<Self::Resource as Resource>::Client>,
        identity: Self::Model,
    ) -> impl Future<Output = Result<String, Diagnostic>> + Send;
}

/// Shows a line in Terraform's output at once.
pub type Progress<'a> = &'a (dyn Fn(&str) + Send + Sync);

/// Work that leaves nothing in the state. Terraform before 1.14 and OpenTofu never ask for it.
pub trait Action: 'static {
    type Client: Send + Sync + 'static;
    type Model: Object;
    const NAME: &'static str;

    fn validate(_config: &Draft<Self::Model>, _diagnostics: &mut Diagnostics) {}

    /// May warn. The configuration may hold unknowns.
    fn plan(_context: &Context<Self::Client>, _config: &Draft<Self::Model>) {}

    fn invoke(
        context: &Context<Self::Client>,
        config: Self::Model,
        progress: Progress<'_>,
    ) -> impl Future<Output = Result<(), Diagnostic>> + Send;
}
