//! What every request about one blob shares: finding it, its conditions, its headers and the errors.

use http::Method;
use quick_xml::escape::escape;

use crate::clock::http_date;
use crate::state::contents::Blob;
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply};

pub const METADATA: &str = "x-ms-meta-";

pub fn error(status: u16, code: &str, message: impl ToString) -> Reply {
    let message = escape(message.to_string());
    let xml = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?><Error><Code>{code}</Code><Message>{message}</Message></Error>"
    );
    Reply::bytes(status, "application/xml", xml).with("x-ms-error-code", code)
}

pub fn broken(cause: std::io::Error) -> Reply {
    error(500, "InternalError", format!("The sandbox cannot use its blob directory: {cause}"))
}

pub fn wrong_type() -> Reply {
    error(409, "InvalidBlobType", "The blob type is invalid for this operation.")
}

pub fn find<'a>(world: &'a World, container: &str, name: &str) -> Answer<&'a Blob> {
    let blob = world.contents.containers.get(container).and_then(|container| container.blobs.get(name));
    blob.ok_or_else(|| error(404, "BlobNotFound", "The specified blob does not exist."))
}

pub fn stamp(reply: Reply, blob: &Blob) -> Reply {
    reply.with("etag", format!("\"{}\"", blob.etag)).with("last-modified", http_date(blob.modified))
}

pub fn get(world: &World, call: &Call, container: &str, name: &str) -> Answer {
    let blob = find(world, container, name)?;
    check_conditions(call, Some(blob))?;
    let size = blob.size();
    let read = |status, range| {
        Ok::<_, Reply>(Reply::bytes(status, &blob.content_type, world.contents.read(blob, range).map_err(broken)?))
    };
    let range = call
        .header("x-ms-range")
        .or(call.header("range"))
        .and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
    let reply = match range.map(|(first, last)| (first.parse().unwrap_or(size), last.parse().unwrap_or(size))) {
        _ if call.method == Method::HEAD => read(200, 0..0)?.with("content-length", size),
        None => read(200, 0..size)?,
        Some((first, last)) if first < size && first <= last => {
            let last = last.min(size - 1);
            read(206, first..last + 1)?.with("content-range", format!("bytes {first}-{last}/{size}"))
        }
        Some(_) => {
            return Err(error(416, "InvalidRange", "The range is invalid for the current size of the resource."));
        }
    };
    let mut reply =
        stamp(reply, blob).with("x-ms-blob-type", blob.type_name()).with("x-ms-creation-time", http_date(blob.created));
    reply.headers.extend(blob.cache_control.clone().map(|value| ("cache-control".into(), value)));
    if blob.is_append {
        reply = reply.with("x-ms-blob-committed-block-count", blob.blocks.len());
    }
    Ok(with_metadata(reply, blob))
}

pub fn with_metadata(reply: Reply, blob: &Blob) -> Reply {
    blob.metadata.iter().fold(reply, |reply, (name, value)| reply.with(&format!("{METADATA}{name}"), value))
}

/// Checks `If-Match`, and for a write also `If-None-Match: *`.
pub fn check_conditions(call: &Call, old: Option<&Blob>) -> Answer<()> {
    let matches = |etag: &str| old.is_some_and(|old| [old.etag.as_str(), "*"].contains(&etag.trim_matches('"')));
    if call.is_write() && call.header("if-none-match") == Some("*") && old.is_some() {
        Err(error(409, "BlobAlreadyExists", "The specified blob already exists."))
    } else if call.header("if-match").is_some_and(|etag| !matches(etag)) {
        Err(error(412, "ConditionNotMet", "The condition specified using HTTP conditional header(s) is not met."))
    } else {
        Ok(())
    }
}

pub fn new_etag(world: &mut World) -> String {
    format!("0x{:015X}", world.rng().u64(..) >> 4)
}
