//! The gRPC calls: each decodes, delegates to a handler, and encodes.
//!
//! Every fault is answered as a diagnostic, since Terraform words a gRPC error as a crash.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::wire::go_plugin::grpc_controller_server::{GrpcController, GrpcControllerServer};
use super::wire::pb::action_event::{Kind, Progress};
use super::wire::pb::provider_server::{self, ProviderServer};
use super::wire::{self, go_plugin, pb};
use crate::handler::{Handler, ReaderHandler, accept, catch_panic, diagnose};
use crate::plugin::Registry;
use crate::{CancellationToken, Context, Diagnostic, Diagnostics, Plugin, Provider, Type, Value};

/// What providers written in Go accept. tonic's own limit, 4 MiB, is less than a large configuration.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// `cancel` is for Terraform's request to stop work, and `shutdown` for its request to exit.
pub fn routes<P: Provider>(plugin: Plugin<P>, cancel: CancellationToken, shutdown: CancellationToken) -> Routes {
    let service = Service { plugin: plugin.into(), client: Arc::default(), cancel };
    Routes::new(ProviderServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(GrpcControllerServer::new(Controller(shutdown)))
}

type Reply<T> = Result<Response<T>, Status>;

struct Controller(CancellationToken);

#[async_trait]
impl GrpcController for Controller {
    async fn shutdown(&self, _: Request<go_plugin::Empty>) -> Reply<go_plugin::Empty> {
        self.0.cancel();
        Ok(go_plugin::Empty {}.into())
    }
}

struct Service<P: Provider> {
    plugin: Arc<Plugin<P>>,
    /// Terraform starts one process for each configuration of the provider.
    client: Arc<OnceLock<Arc<P::Client>>>,
    cancel: CancellationToken,
}

/// An action outlives the call that starts it.
impl<P: Provider> Clone for Service<P> {
    fn clone(&self) -> Self {
        Self { plugin: self.plugin.clone(), client: self.client.clone(), cancel: self.cancel.clone() }
    }
}

/// What came of a call.
struct Answer<T> {
    value: Option<T>,
    diagnostics: Vec<pb::Diagnostic>,
}

/// Runs the work of a call, which gives a value or diagnostics; a validation gives only those, perhaps none. The log
/// names the call and never a value.
async fn answer<T>(call: &str, type_name: &str, work: impl Future<Output = Result<T, Diagnostics>>) -> Answer<T> {
    tracing::trace!(call, type_name, "Call started");
    let outcome = catch_panic(work).await.unwrap_or_else(|panic| Err(panic.into()));
    tracing::trace!(call, type_name, "Call finished");
    match outcome {
        Ok(value) => Answer { value: Some(value), diagnostics: Vec::new() },
        Err(found) => Answer { value: None, diagnostics: wire::diagnostics(found) },
    }
}

fn find<'a, H: Handler + ?Sized>(registry: &'a Registry<H>, name: &str) -> Result<(&'a H, Type), Diagnostic> {
    let handler = registry.get(name).ok_or_else(|| {
        Diagnostic::error(format!("Unknown type {name}"), "This release of the provider does not have it.")
    })?;
    Ok((handler, handler.schema().ty))
}

async fn validate<H: Handler + ?Sized>(
    registry: &Registry<H>,
    request: Request<pb::ConfigRequest>,
) -> Reply<pb::DiagnosticsResponse> {
    let pb::ConfigRequest { type_name, config } = request.into_inner();
    let work = async {
        let (handler, ty) = find(registry, &type_name)?;
        Err::<(), _>(handler.validate(wire::decode(&ty, config)?))
    };
    Ok(pb::DiagnosticsResponse { diagnostics: answer("validate", &type_name, work).await.diagnostics }.into())
}

impl<P: Provider> Service<P> {
    /// Like [`answer`], for work that needs a context. Its warnings outlive a failure.
    async fn answer_in_context<T, F: Future<Output = Result<T, Diagnostics>>>(
        &self,
        call: &str,
        type_name: &str,
        work: impl FnOnce(Arc<Context<P::Client>>) -> F,
    ) -> Answer<T> {
        let Some(client) = self.client.get() else {
            let error =
                Diagnostic::error("The provider is not configured", "Correct the errors in its configuration first.");
            return Answer { value: None, diagnostics: wire::diagnostics(error.into()) };
        };
        let context = Arc::new(Context::new(client.clone(), self.cancel.clone()));
        let mut answer = answer(call, type_name, work(context.clone())).await;
        answer.diagnostics.extend(wire::diagnostics(context.take_warnings()));
        answer
    }

    /// A resource's `state` for the wire, and its identity if it has one.
    fn identified(&self, type_name: &str, state: Value) -> (pb::DynamicValue, Option<pb::Identity>) {
        let identity = self.plugin.identities.get(type_name).and_then(|handler| handler.of(&state));
        (state.into(), identity.map(Into::into))
    }

    /// Runs an action, and gives `send` each line of its progress, and last its end.
    async fn invoke(self, request: pb::ConfigRequest, send: impl Fn(Kind) + Send + Sync) {
        let (pb::ConfigRequest { ref type_name, config }, actions) = (request, &self.plugin.actions);
        let progress = &|line: &str| send(Kind::Progress(Progress { message: line.to_owned() }));
        let answer = self.answer_in_context("invoke", type_name, |context| async move {
            let (handler, ty) = find(actions, type_name)?;
            handler.invoke(&context, wire::decode(&ty, config)?, progress).await
        });
        let diagnostics = answer.await.diagnostics;
        send(Kind::Completed(pb::DiagnosticsResponse { diagnostics }));
    }

    async fn read(
        &self,
        registry: &Registry<dyn ReaderHandler<P::Client>>,
        request: Request<pb::ConfigRequest>,
    ) -> Answer<pb::DynamicValue> {
        let pb::ConfigRequest { ref type_name, config } = request.into_inner();
        self.answer_in_context("read", type_name, |context| async move {
            let (handler, ty) = find(registry, type_name)?;
            Ok(handler.read(&context, wire::decode(&ty, config)?).await?.into())
        })
        .await
    }
}

#[async_trait]
impl<P: Provider> provider_server::Provider for Service<P> {
    type InvokeActionStream = BoxStream<'static, Result<pb::ActionEvent, Status>>;

    async fn get_provider_schema(&self, _: Request<pb::Empty>) -> Reply<pb::SchemaResponse> {
        // A default's expression runs here, so even this call can panic.
        let Answer { value, diagnostics } = answer("describe", "provider", async { Ok(self.plugin.schemas()) }).await;
        Ok(pb::SchemaResponse { diagnostics, ..value.map(Into::into).unwrap_or_default() }.into())
    }

    async fn validate_provider_config(
        &self,
        request: Request<pb::ValidateProviderRequest>,
    ) -> Reply<pb::ValidateProviderResponse> {
        let work = async {
            let config = wire::decode(&Type::of::<P::Config>(), request.into_inner().config)?;
            Err::<(), _>(diagnose(config, P::validate))
        };
        Ok(pb::ValidateProviderResponse { diagnostics: answer("validate", "provider", work).await.diagnostics }.into())
    }

    async fn configure_provider(&self, request: Request<pb::ConfigureRequest>) -> Reply<pb::DiagnosticsResponse> {
        let work = async {
            let config = wire::decode(&Type::of::<P::Config>(), request.into_inner().config)?;
            let client = P::configure(accept(config, P::validate)?).await?;
            self.client.set(Arc::new(client)).map_err(|_| {
                Diagnostic::error("The provider is already configured", "One process serves one configuration.").into()
            })
        };
        Ok(pb::DiagnosticsResponse { diagnostics: answer("configure", "provider", work).await.diagnostics }.into())
    }

    async fn stop_provider(&self, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        self.cancel.cancel();
        Ok(pb::Empty {}.into())
    }

    async fn validate_resource_config(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::DiagnosticsResponse> {
        validate(&self.plugin.resources, request).await
    }

    async fn upgrade_resource_state(&self, request: Request<pb::UpgradeRequest>) -> Reply<pb::StateResponse> {
        let pb::UpgradeRequest { type_name, version, state } = request.into_inner();
        let work = async {
            let (handler, _) = find(&self.plugin.resources, &type_name)?;
            Ok(handler.upgrade(version, &state.unwrap_or_default().json)?.into())
        };
        let Answer { value: state, diagnostics } = answer("upgrade", &type_name, work).await;
        Ok(pb::StateResponse { state, diagnostics }.into())
    }

    async fn read_resource(&self, request: Request<pb::ReadRequest>) -> Reply<pb::ReadResponse> {
        let pb::ReadRequest { ref type_name, state } = request.into_inner();
        let unchanged = state.clone();
        let answer = self.answer_in_context("read", type_name, |context| async move {
            let (handler, ty) = find(&self.plugin.resources, type_name)?;
            Ok(self.identified(type_name, handler.read(&context, wire::decode(&ty, state)?).await?))
        });
        let Answer { value, diagnostics } = answer.await;
        let (state, identity) = value.unzip();
        Ok(pb::ReadResponse { state: state.or(unchanged), identity: identity.flatten(), diagnostics }.into())
    }

    async fn plan_resource_change(&self, request: Request<pb::ChangeRequest>) -> Reply<pb::PlanResponse> {
        // Terraform's proposal cannot tell a default from what the user removed, so the plan starts afresh.
        let pb::ChangeRequest { ref type_name, prior, next: _, config } = request.into_inner();
        let answer = self.answer_in_context("plan", type_name, |context| async move {
            let (handler, ty) = find(&self.plugin.resources, type_name)?;
            let planned = handler.plan(&context, wire::decode(&ty, prior)?, wire::decode(&ty, config)?).await?;
            let (state, identity) = self.identified(type_name, planned.state);
            Ok((Some(state), identity, planned.replace.into_iter().map(Into::into).collect()))
        });
        let Answer { value, diagnostics } = answer.await;
        let (planned, identity, requires_replace) = value.unwrap_or_default();
        Ok(pb::PlanResponse { planned, identity, requires_replace, diagnostics }.into())
    }

    async fn apply_resource_change(&self, request: Request<pb::ChangeRequest>) -> Reply<pb::ApplyResponse> {
        let pb::ChangeRequest { ref type_name, prior, next, config } = request.into_inner();
        let unchanged = prior.clone();
        let answer = self.answer_in_context("apply", type_name, |context| async move {
            let (handler, ty) = find(&self.plugin.resources, type_name)?;
            let decode = |value| wire::decode(&ty, value);
            handler.apply(&context, &decode(prior)?, decode(next)?, decode(config)?).await
        });
        let Answer { value, mut diagnostics } = answer.await;
        let value = value.map(|(state, error): (Value, Option<Diagnostic>)| {
            diagnostics.extend(wire::diagnostics(error.into_iter().collect()));
            self.identified(type_name, state)
        });
        let (state, identity) = value.unzip();
        Ok(pb::ApplyResponse { state: state.or(unchanged), identity: identity.flatten(), diagnostics }.into())
    }

    async fn import_resource_state(&self, request: Request<pb::ImportRequest>) -> Reply<pb::ImportResponse> {
        let pb::ImportRequest { ref type_name, mut id, identity } = request.into_inner();
        let answer = self.answer_in_context("import", type_name, |context| async move {
            if let Some(identity) = identity.filter(|_| id.is_empty()) {
                let (handler, ty) = find(&self.plugin.identities, type_name)?;
                id = handler.id(&context, wire::decode(&ty, identity.value)?).await?;
            }
            Ok(self.identified(type_name, find(&self.plugin.resources, type_name)?.0.import(&context, &id).await?))
        });
        let Answer { value, diagnostics } = answer.await;
        let imported = |(state, identity)| pb::import_response::Imported {
            type_name: type_name.clone(),
            state: Some(state),
            identity,
        };
        Ok(pb::ImportResponse { resources: value.map(imported).into_iter().collect(), diagnostics }.into())
    }

    async fn get_resource_identity_schemas(&self, _: Request<pb::Empty>) -> Reply<pb::IdentitySchemasResponse> {
        let schemas = self.plugin.identity_schemas().into_iter();
        let identities = schemas.map(|(name, schema)| (name.to_owned(), schema.into())).collect();
        Ok(pb::IdentitySchemasResponse { identities, diagnostics: Vec::new() }.into())
    }

    async fn upgrade_resource_identity(
        &self,
        request: Request<pb::UpgradeRequest>,
    ) -> Reply<pb::UpgradeIdentityResponse> {
        let pb::UpgradeRequest { type_name, version: _, state } = request.into_inner();
        let work = async {
            let (handler, _) = find(&self.plugin.identities, &type_name)?;
            Ok(handler.upgrade(&state.unwrap_or_default().json)?.into())
        };
        let Answer { value: identity, diagnostics } = answer("upgrade", &type_name, work).await;
        Ok(pb::UpgradeIdentityResponse { identity, diagnostics }.into())
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<pb::ConfigRequest>,
    ) -> Reply<pb::DiagnosticsResponse> {
        validate(&self.plugin.data_sources, request).await
    }

    async fn read_data_source(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::StateResponse> {
        let Answer { value: state, diagnostics } = self.read(&self.plugin.data_sources, request).await;
        Ok(pb::StateResponse { state, diagnostics }.into())
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<pb::ConfigRequest>,
    ) -> Reply<pb::DiagnosticsResponse> {
        validate(&self.plugin.ephemerals, request).await
    }

    async fn open_ephemeral_resource(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::OpenResponse> {
        let Answer { value: result, diagnostics } = self.read(&self.plugin.ephemerals, request).await;
        Ok(pb::OpenResponse { result, diagnostics }.into())
    }

    async fn close_ephemeral_resource(&self, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        Ok(pb::Empty {}.into())
    }

    async fn validate_action_config(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::DiagnosticsResponse> {
        validate(&self.plugin.actions, request).await
    }

    async fn plan_action(&self, request: Request<pb::ConfigRequest>) -> Reply<pb::DiagnosticsResponse> {
        let pb::ConfigRequest { ref type_name, config } = request.into_inner();
        let answer = self.answer_in_context("plan", type_name, |context| async move {
            let (handler, ty) = find(&self.plugin.actions, type_name)?;
            handler.plan(&context, wire::decode(&ty, config)?)
        });
        Ok(pb::DiagnosticsResponse { diagnostics: answer.await.diagnostics }.into())
    }

    async fn invoke_action(&self, request: Request<pb::ConfigRequest>) -> Reply<Self::InvokeActionStream> {
        let (sender, events) = mpsc::unbounded();
        let send = move |kind| sender.unbounded_send(Ok(pb::ActionEvent { kind: Some(kind) })).unwrap_or_default();
        // The stream drives the work, so that the work ends if Terraform hangs up.
        let work = self.clone().invoke(request.into_inner(), send).boxed();
        Ok(Response::new(stream::select(events, work.into_stream().filter_map(|()| async { None })).boxed()))
    }
}
