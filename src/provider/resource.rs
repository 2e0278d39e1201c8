//! Serves any of the engine's resources to Terraform. Only their plans differ.
//!
//! What follows from an attribute's policy alone is planned here. An attribute that is not known yet is taken to stay
//! as it is, with a warning, since Terraform would destroy a resource before it learns the value.

use std::marker::PhantomData;

use tfplugin::{Attribute, Computed, Context, Diagnostic, Diagnostics, Draft, Failure, Object, Plan, Resource};

use super::{Client, reading, relay, unknowns};
use crate::engine::{self, Managed, Run};
use crate::error::{Error, Result};
use crate::spec::{Change, MAX_TAGS, Machine, Objection, State, Tags};
use crate::stored::image_choice;

pub trait Planner: Object {
    /// Checks the rules that span attributes.
    fn check(config: &Draft<Self>, found: &mut Diagnostics);

    /// What is refused only in a value that is not applied yet.
    fn objections(_config: &Draft<Self>) -> Vec<Objection> {
        Vec::new()
    }

    /// Fills in what can be known, warns of what will happen, and refuses what must not.
    fn plan(client: &Client, run: &Run<'_>, plan: &mut Plan<Self>) -> impl Future<Output = Result<()>> + Send;

    /// Warns of, or refuses, the end of this resource, by a destroy or a replacement.
    fn plan_end(&self, client: &Client, run: &Run<'_>) -> impl Future<Output = Result<()>> + Send;

    /// Tells the rest of this plan or apply that the resource ends.
    fn announce_end(&self, client: &Client);
}

pub struct AsResource<C>(PhantomData<C>);

impl<C: Managed> Resource for AsResource<C>
where
    State<C>: Planner,
{
    type Client = Client;
    type Model = State<C>;
    const NAME: &'static str = C::NAME;

    fn validate(config: &Draft<State<C>>, found: &mut Diagnostics) {
        State::<C>::check(config, found);
    }

    async fn plan(context: &Context<Client>, plan: &mut Plan<State<C>>) -> Result<(), Diagnostic> {
        let (client, run) = (&context.client, Run::new(&context.client.engine));
        let planned = reading(context, async {
            object(context, plan);
            plan_tags(client, plan)?;
            if plan.prior.as_ref().is_some_and(|prior| !prior.pending().is_empty()) {
                plan.force_update();
            }
            plan.planned.set("pending_changes", &Vec::<String>::new());
            if plan.changes() {
                plan_replacement(plan);
                if let Some(engine) = client.online() {
                    // A missing login should show now, and not half-way through an apply.
                    engine.azure.caller().await?;
                }
            }
            State::<C>::plan(client, &run, plan).await?;
            match &plan.prior {
                Some(prior) if plan.replaces() => {
                    prior.announce_end(client);
                    return prior.plan_end(client, &run).await;
                }
                Some(_) => unknowns::warn_of_assumptions(&run, &plan.config),
                None => {}
            }
            Ok(())
        });
        let planned = planned.await;
        relay(context, &run);
        planned
    }

    async fn plan_destroy(context: &Context<Client>, prior: &State<C>) -> Result<(), Diagnostic> {
        let run = Run::new(&context.client.engine);
        prior.announce_end(&context.client);
        let planned = reading(context, prior.plan_end(&context.client, &run)).await;
        relay(context, &run);
        planned
    }

    async fn create(context: &Context<Client>, planned: State<C>) -> Result<State<C>, Failure<State<C>>> {
        change(context, None, &planned).await
    }

    async fn update(
        context: &Context<Client>,
        prior: State<C>,
        planned: State<C>,
    ) -> Result<State<C>, Failure<State<C>>> {
        change(context, Some(&prior), &planned).await
    }

    async fn read(context: &Context<Client>, state: State<C>) -> Result<Option<State<C>>, Diagnostic> {
        let Some(engine) = context.client.online() else { return Ok(Some(state)) };
        let run = Run::new(engine);
        let refreshed = reading(context, C::refresh(&run, state)).await;
        relay(context, &run);
        refreshed
    }

    async fn delete(context: &Context<Client>, state: State<C>) -> Result<(), Diagnostic> {
        let run = Run::new(context.client.engine()?);
        state.announce_end(&context.client);
        let deleted = engine::destroy(&run, &state, context.cancel.cancelled()).await;
        relay(context, &run);
        Ok(deleted?)
    }

    async fn import(context: &Context<Client>, id: &str) -> Result<State<C>, Diagnostic> {
        reading(context, engine::import(&Run::new(context.client.engine()?), id)).await
    }
}

async fn change<C: Managed>(
    context: &Context<Client>,
    prior: Option<&State<C>>,
    planned: &State<C>,
) -> Result<State<C>, Failure<State<C>>> {
    let run = Run::new(context.client.engine().map_err(Diagnostic::from)?);
    let changed = engine::change(&run, prior, planned, context.cancel.cancelled()).await;
    relay(context, &run);
    changed.map_err(|failure| {
        let mut error = Diagnostic::from(failure.error);
        if prior.is_none() && failure.state.is_some() {
            error.detail += "\n\nWhat was built is kept in the state. The next apply replaces it, or finishes it if \
                             you first run `terraform untaint` on it.";
        }
        Failure { state: failure.state, error }
    })
}

fn object<M: Planner>(context: &Context<Client>, plan: &mut Plan<M>) {
    for objection in M::objections(&plan.config) {
        let applied = plan.prior.as_ref().map(|prior| M::objections(&prior.into())).unwrap_or_default();
        match objection.judge(&applied) {
            error if error.is_error() => plan.error(error),
            warning => context.warn(warning),
        }
    }
}

fn plan_replacement<C: Managed>(plan: &mut Plan<State<C>>) {
    let Some(prior) = &plan.prior else { return };
    let edits = plan.planned.assuming(prior).map(|planned| prior.edits(&planned)).unwrap_or_default();
    edits.into_iter().filter(|edit| edit.change == Change::Replace).for_each(|edit| plan.require_replace(edit.path));
}

/// Refuses the plan for each of `errors`. Returns whether there were any.
pub fn refuse<M: Object>(plan: &mut Plan<M>, errors: Vec<Error>) -> bool {
    let any = !errors.is_empty();
    errors.into_iter().for_each(|error| plan.error(error.into()));
    any
}

fn plan_tags<M: Object>(client: &Client, plan: &mut Plan<M>) -> Result<()> {
    let Some(own) = plan.planned.get::<Tags>("tags").filter(|_| client.tags_are_known) else {
        plan.planned.set_unknown("tags_all");
        return Ok(());
    };
    let all = client.engine.all_tags(&own);
    if all.len() > MAX_TAGS {
        let detail = format!("With the provider's default_tags there are {}, and the limit is {MAX_TAGS}.", all.len());
        return Err(Error::attribute("tags", "There are too many tags", detail));
    }
    plan.planned.set("tags_all", &all);
    Ok(())
}

/// Plans an output as it was. The apply then leaves it so.
pub fn keep<M: Object, T: Attribute>(plan: &mut Plan<M>, path: &str, prior: &Computed<T>) {
    prior.known().into_iter().for_each(|value| plan.planned.set(path, value));
}

/// Keeps the image version under `base` while the settings that choose it stay the same.
pub fn plan_image<M: Object>(plan: &mut Plan<M>, base: &tfplugin::Path, prior: Option<&Machine>) {
    let Some(prior) = prior else { return };
    let field = |name| base.attribute(name);
    let chosen = (plan.planned.get(field("source_image_reference")))
        .zip(plan.planned.get(field("source_image_id")))
        .zip(plan.planned.get(field("node_generation")))
        .map(|((source_image_reference, source_image_id), node_generation)| Machine {
            source_image_reference,
            source_image_id,
            node_generation,
            ..Machine::default()
        });
    if chosen.is_none_or(|chosen| image_choice(&chosen) != image_choice(prior)) {
        plan.planned.set_unknown(field("image_version"));
    }
}
