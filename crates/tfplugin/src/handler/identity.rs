//! A resource's identity. It is worked out from the state for every answer, so a state that was written without one gains
//! it at its next refresh.

use std::marker::PhantomData;

use async_trait::async_trait;

use super::{Handler, diagnose, unreadable};
use crate::codec::{conform, json};
use crate::{Attribute, Context, DecodeError, Diagnostic, Diagnostics, Draft, Identity, Resource, Schema, Type, Value};

#[async_trait]
pub(crate) trait IdentityHandler<C>: Handler {
    fn of(&self, state: &Value) -> Option<Value>;

    /// Reads an identity that a state file holds.
    fn upgrade(&self, stored: &[u8]) -> Result<Value, Diagnostic>;

    async fn id(&self, context: &Context<C>, identity: Value) -> Result<String, Diagnostic>;
}

pub(crate) struct AsIdentity<I>(pub PhantomData<fn() -> I>);

impl<I: Identity> Handler for AsIdentity<I> {
    fn schema(&self) -> Schema {
        Schema::of::<I::Model>(0)
    }

    fn validate(&self, identity: Value) -> Diagnostics {
        diagnose::<I::Model>(identity, |_, _| {})
    }
}

#[async_trait]
impl<I: Identity> IdentityHandler<<I::Resource as Resource>::Client> for AsIdentity<I> {
    fn of(&self, state: &Value) -> Option<Value> {
        if state.is_null() { None } else { I::of(&Draft::new(state.clone())).map(|identity| identity.encode()) }
    }

    fn upgrade(&self, stored: &[u8]) -> Result<Value, Diagnostic> {
        let stored = serde_json::from_slice(stored).map_err(DecodeError::invalid);
        let identity = stored.and_then(|stored| conform(&Type::of::<I::Model>(), json::decode(stored)));
        identity.map_err(|error| unreadable("identity", error))
    }

    async fn id(
        &self,
        context: &Context<<I::Resource as Resource>::Client>,
        identity: Value,
    ) -> Result<String, Diagnostic> {
        let invalid = |error| Diagnostic::error("The identity cannot be imported", error);
        I::id(context, I::Model::decode(&identity).map_err(invalid)?).await
    }
}
