//! Data sources and ephemeral resources, which differ only in what Terraform does with the result.

use std::marker::PhantomData;

use async_trait::async_trait;

use super::{Handler, accept, decode, diagnose, to_state};
use crate::validate::CrossCheck;
use crate::{Context, DataSource, Diagnostic, Diagnostics, Ephemeral, Object, Schema, Value};

#[async_trait]
pub(crate) trait ReaderHandler<C>: Handler {
    async fn read(&self, context: &Context<C>, config: Value) -> Result<Value, Diagnostics>;
}

pub(crate) struct AsDataSource<D>(pub PhantomData<fn() -> D>);
pub(crate) struct AsEphemeral<E>(pub PhantomData<fn() -> E>);

macro_rules! reader {
    ($adapter:ident, $kind:ident::$read:ident) => {
        impl<T: $kind> Handler for $adapter<T> {
            fn schema(&self) -> Schema {
                Schema::of::<T::Model>(0)
            }

            fn validate(&self, config: Value) -> Diagnostics {
                diagnose(config, T::validate)
            }
        }

        #[async_trait]
        impl<T: $kind> ReaderHandler<T::Client> for $adapter<T> {
            async fn read(&self, context: &Context<T::Client>, config: Value) -> Result<Value, Diagnostics> {
                read(config, T::validate, |model| T::$read(context, model)).await
            }
        }
    };
}

reader!(AsDataSource, DataSource::read);
reader!(AsEphemeral, Ephemeral::open);

async fn read<M: Object, F: Future<Output = Result<M, Diagnostic>>>(
    config: Value,
    cross_check: CrossCheck<M>,
    read: impl FnOnce(M) -> F,
) -> Result<Value, Diagnostics> {
    let config = accept(config, cross_check)?.value;
    let result = read(decode("configuration", &config)?).await?;
    Ok(to_state::<M>(result.encode(), &[&config]))
}
