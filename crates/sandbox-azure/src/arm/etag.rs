//! ETags, and the preconditions that name them.

use serde_json::Value;

use super::kind::{Etag, Kind};
use crate::json::text;
use crate::state::store::Entry;
use crate::state::world::World;
use crate::wire::{Answer, Call, refuse};

/// The form of the ETag that a resource has.
pub fn form(body: &Value) -> Etag {
    match body["etag"].as_str() {
        None => Etag::None,
        Some(etag) if etag.starts_with("W/") => Etag::Weak,
        Some(etag) if etag.starts_with('"') => Etag::Counter,
        Some(_) => Etag::Guid,
    }
}

/// Gives a resource a new ETag, if it has one.
pub fn touch(world: &mut World, id: &str) {
    renew(world, id, form(world.store.body(id)));
}

/// Gives a resource its first ETag of this form, or its next.
pub fn renew(world: &mut World, id: &str, form: Etag) {
    let etag = match form {
        Etag::Weak => format!("W/\"{}\"", world.guid()),
        Etag::Counter => {
            let count = text(&world.store.body(id)["etag"]).trim_matches('"').parse().unwrap_or(0_u64);
            format!("\"{}\"", count + 1)
        }
        Etag::Guid => world.guid(),
        Etag::None => return,
    };
    if let Some(entry) = world.store.get_mut(id) {
        entry.body["etag"] = etag.into();
    }
}

/// Checks `If-Match`, and for Compute and record sets also `If-None-Match`.
pub fn check_preconditions(call: &Call, kind: &Kind, old: Option<&Entry>) -> Answer<()> {
    let etag = old.map(|old| text(&old.body["etag"]));
    if let Some(wanted) = call.header("if-match").filter(|wanted| kind.etag != Etag::None && !wanted.is_empty())
        && etag.is_none_or(|etag| wanted != "*" && wanted != etag)
    {
        let etag = etag.unwrap_or_default();
        refuse!(412, "PreconditionFailed", "Etag provided in if-match header {wanted} does not match etag {etag}.");
    }
    if matches!(kind.etag, Etag::Counter | Etag::Guid) && call.header("if-none-match") == Some("*") && old.is_some() {
        refuse!(412, "PreconditionFailed", "The resource exists, and the if-none-match header is *.");
    }
    Ok(())
}
