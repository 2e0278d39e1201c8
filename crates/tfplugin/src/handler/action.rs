//! Actions, which are planned without a result and report as they go.

use std::marker::PhantomData;

use async_trait::async_trait;

use super::{Handler, accept, decode, diagnose};
use crate::{Action, Context, Diagnostics, Progress, Schema, Value};

#[async_trait]
pub(crate) trait ActionHandler<C>: Handler {
    fn plan(&self, context: &Context<C>, config: Value) -> Result<(), Diagnostics>;

    async fn invoke(&self, context: &Context<C>, config: Value, progress: Progress<'_>) -> Result<(), Diagnostics>;
}

pub(crate) struct AsAction<A>(pub PhantomData<fn() -> A>);

impl<A: Action> Handler for AsAction<A> {
    fn schema(&self) -> Schema {
        Schema::of::<A::Model>(0)
    }

    fn validate(&self, config: Value) -> Diagnostics {
        diagnose(config, A::validate)
    }
}

#[async_trait]
impl<A: Action> ActionHandler<A::Client> for AsAction<A> {
    fn plan(&self, context: &Context<A::Client>, config: Value) -> Result<(), Diagnostics> {
        accept(config, A::validate).map(|config| A::plan(context, &config))
    }

    async fn invoke(
        &self,
        context: &Context<A::Client>,
        config: Value,
        progress: Progress<'_>,
    ) -> Result<(), Diagnostics> {
        let config = decode("configuration", &accept(config, A::validate)?.value)?;
        Ok(A::invoke(context, config, progress).await?)
    }
}
