//! What a provider offers, and the way to serve it.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;

use crate::handler::{
    ActionHandler, AsAction, AsDataSource, AsEphemeral, AsIdentity, AsResource, Handler, IdentityHandler,
    ReaderHandler, ResourceHandler,
};
use crate::{Action, DataSource, Ephemeral, Identity, Provider, Resource, Schema, Schemas, server};

pub(crate) type Registry<H> = BTreeMap<&'static str, Box<H>>;

/// A provider with its resources, data sources, ephemeral resources and actions.
pub struct Plugin<P: Provider> {
    pub(crate) resources: Registry<dyn ResourceHandler<P::Client>>,
    pub(crate) data_sources: Registry<dyn ReaderHandler<P::Client>>,
    pub(crate) ephemerals: Registry<dyn ReaderHandler<P::Client>>,
    pub(crate) actions: Registry<dyn ActionHandler<P::Client>>,
    /// By the name of their resource.
    pub(crate) identities: Registry<dyn IdentityHandler<P::Client>>,
    pub(crate) logged_crates: Vec<&'static str>,
}

impl<P: Provider> Plugin<P> {
    pub fn new() -> Self {
        let logged_crates = [module_path!(), std::any::type_name::<P>()].map(server::crate_of).to_vec();
        let (resources, data_sources, ephemerals, actions, identities) = Default::default();
        Self { resources, data_sources, ephemerals, actions, identities, logged_crates }
    }

    #[must_use]
    pub fn resource<R: Resource<Client = P::Client>>(mut self) -> Self {
        self.resources.insert(R::NAME, Box::new(AsResource::<R>::new()));
        self
    }

    #[must_use]
    pub fn data_source<D: DataSource<Client = P::Client>>(mut self) -> Self {
        self.data_sources.insert(D::NAME, Box::new(AsDataSource::<D>(PhantomData)));
        self
    }

    #[must_use]
    pub fn ephemeral<E: Ephemeral<Client = P::Client>>(mut self) -> Self {
        self.ephemerals.insert(E::NAME, Box::new(AsEphemeral::<E>(PhantomData)));
        self
    }

    #[must_use]
    pub fn action<A: Action<Client = P::Client>>(mut self) -> Self {
        self.actions.insert(A::NAME, Box::new(AsAction::<A>(PhantomData)));
        self
    }

    #[must_use]
    pub fn identity<I: Identity<Resource: Resource<Client = P::Client>>>(mut self) -> Self {
        self.identities.insert(I::Resource::NAME, Box::new(AsIdentity::<I>(PhantomData)));
        self
    }

    /// Lets one more crate's `tracing` events into Terraform's log. Only this crate and the one that defines `P`
    /// are let in unasked, because HTTP and cloud libraries log headers and bodies.
    #[must_use]
    pub fn log_crate(mut self, name: &'static str) -> Self {
        self.logged_crates.push(name);
        self
    }

    pub fn schemas(&self) -> Schemas {
        Schemas {
            provider: Schema::of::<P::Config>(0),
            resources: all(&self.resources),
            data_sources: all(&self.data_sources),
            ephemerals: all(&self.ephemerals),
            actions: all(&self.actions),
        }
    }

    /// Apart from the other schemas, as Terraform asks for them, so that neither call builds the other's.
    pub fn identity_schemas(&self) -> BTreeMap<&'static str, Schema> {
        all(&self.identities)
    }

    /// Serves the Terraform that started this process, until it says to stop or dies.
    ///
    /// This takes over standard output, logging and the interrupt signals, and runs its own single-threaded
    /// runtime: call it from a plain `main`, and do not block in a handler.
    pub fn serve(self) -> io::Result<()> {
        server::serve(self)
    }
}

fn all<H: Handler + ?Sized>(registry: &Registry<H>) -> BTreeMap<&'static str, Schema> {
    registry.iter().map(|(name, handler)| (*name, handler.schema())).collect()
}

impl<P: Provider> Default for Plugin<P> {
    fn default() -> Self {
        Self::new()
    }
}
