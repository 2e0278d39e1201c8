//! A storage account's own host, for block blobs and append blobs.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::admission::{Access, admit};
use super::blob::{METADATA, broken, check_conditions, error, find, get, new_etag, stamp, with_metadata, wrong_type};
use super::{ACCOUNTS, appending, lifecycle, listing, website};
use crate::state::contents::{Blob, Block};
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply, not_modelled};

pub fn serve(world: &mut World, call: &Call, account: &str) -> Answer {
    lifecycle::run(world);
    let account = world.store.named(ACCOUNTS.name, account).ok_or_else(|| not_modelled(call))?;
    let (service, comp) = (format!("{}/blobServices/default", account.id()), call.parameter("comp"));
    if call.path == "/" && call.parameter("restype") == Some("service") && comp == Some("properties") {
        admit(world, call, &service, if call.is_write() { Access::WriteService } else { Access::ReadService })?;
        return website::service_properties(world, call, &service);
    }
    let (container, name) = call.path[1..].split_once('/').unwrap_or((&call.path[1..], ""));
    let container = format!("{service}/containers/{container}").to_ascii_lowercase();
    let access = match (call.method.as_str(), comp) {
        ("PUT", Some("appendblock")) => Access::Add,
        ("PUT", None) if find(world, &container, name).is_err() => Access::Add,
        ("PUT", _) => Access::Write,
        ("DELETE", _) => Access::Delete,
        (_, Some("list")) => Access::List,
        _ if name.is_empty() => Access::ReadContainer,
        _ => Access::Read,
    };
    admit(world, call, &container, access)?;
    if world.store.get(&container).is_none() {
        return Err(error(404, "ContainerNotFound", "The specified container does not exist."));
    }
    let is_container = call.parameter("restype") == Some("container");
    match (call.method.as_str(), comp, name.is_empty()) {
        _ if call.header("x-ms-copy-source").is_some() => Err(not_modelled(call)),
        ("GET", Some("list"), true) if is_container && call.parameter("delimiter").is_none() => {
            let page_size = world.faults.page_size(call);
            Ok(listing::list(call, world.contents.container(&container), page_size))
        }
        ("GET" | "HEAD", None, true) if is_container => Ok(Reply::empty(200)),
        ("GET" | "HEAD", None, false) => get(world, call, &container, name),
        ("GET" | "HEAD", Some("metadata"), false) => {
            find(world, &container, name).map(|blob| with_metadata(stamp(Reply::empty(200), blob), blob))
        }
        ("PUT", Some("appendblock"), false) => appending::append(world, call, &container, name),
        ("PUT", Some("block"), false) if find(world, &container, name).is_ok_and(|blob| blob.is_append) => {
            Err(wrong_type())
        }
        ("PUT", Some("metadata" | "properties"), false) => amend(world, call, &container, name),
        ("PUT", Some("block"), false) => {
            let id = call.parameter("blockid").ok_or_else(|| error(400, "MissingRequiredQueryParameter", "blockid"))?;
            let block = world.contents.write(&call.bytes).map_err(broken)?;
            let staged = world.contents.container(&container).staged.entry(name.into()).or_default();
            if staged.keys().next().is_some_and(|other| other.len() != id.len()) {
                return Err(error(400, "InvalidBlobOrBlock", "All block ids of a blob must be of the same length."));
            }
            staged.insert(id.into(), block);
            Ok(Reply::empty(201))
        }
        ("PUT", None | Some("blocklist"), false) => put(world, call, &container, name),
        ("DELETE", None, false) => {
            check_conditions(call, Some(find(world, &container, name)?))?;
            world.contents.commit(&container, name, None);
            Ok(Reply::empty(202))
        }
        _ => Err(not_modelled(call)),
    }
}

/// The content type and cache control that a write sets. Only Put Blob also takes them from the standard headers.
fn properties(call: &Call) -> (String, Option<String>) {
    let header = |name: &str| {
        let standard = call.header(name).filter(|_| call.parameter("comp").is_none());
        call.header(&format!("x-ms-blob-{name}")).or(standard).map(String::from)
    };
    (header("content-type").unwrap_or_else(|| "application/octet-stream".into()), header("cache-control"))
}

/// Put Blob and Put Block List.
fn put(world: &mut World, call: &Call, container: &str, name: &str) -> Answer {
    let (old, metadata) = (find(world, container, name).ok(), metadata(call)?);
    check_conditions(call, old)?;
    let (is_list, kind) = (call.parameter("comp").is_some(), call.header("x-ms-blob-type"));
    let (created, is_append) = (old.map_or(world.now, |old| old.created), !is_list && kind == Some("AppendBlob"));
    let blocks = match kind {
        _ if old.is_some_and(|old| old.is_append != is_append) => return Err(wrong_type()),
        _ if is_list => listed_blocks(world, call, container, name)?,
        Some("BlockBlob") => vec![(String::new(), world.contents.write(&call.bytes).map_err(broken)?)],
        Some("AppendBlob") if call.bytes.is_empty() => Vec::new(),
        Some("AppendBlob") => return Err(error(400, "InvalidHeaderValue", "A new append blob must be empty.")),
        _ => return Err(error(400, "MissingRequiredHeader", "x-ms-blob-type must be BlockBlob or AppendBlob.")),
    };
    let ((content_type, cache_control), etag) = (properties(call), new_etag(world));
    let blob = Blob { blocks, is_append, content_type, cache_control, metadata, etag, created, modified: world.now };
    let reply = stamp(Reply::empty(201), &blob);
    world.contents.commit(container, name, Some(blob));
    Ok(reply)
}

/// Set Blob Metadata and Set Blob Properties. Each replaces all of its kind.
fn amend(world: &mut World, call: &Call, container: &str, name: &str) -> Answer {
    check_conditions(call, Some(find(world, container, name)?))?;
    let (metadata, etag, now) = (metadata(call)?, new_etag(world), world.now);
    let blob = world.contents.container(container).blobs.entry(name.into()).or_default();
    match call.parameter("comp") {
        Some("metadata") => blob.metadata = metadata,
        _ => (blob.content_type, blob.cache_control) = properties(call),
    }
    (blob.etag, blob.modified) = (etag, now);
    Ok(stamp(Reply::empty(200), blob))
}

fn metadata(call: &Call) -> Answer<BTreeMap<String, String>> {
    let headers = call.headers.iter().filter_map(|(name, value)| Some((name.as_str().strip_prefix(METADATA)?, value)));
    let checked = headers.map(|(name, value)| {
        let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let value = value.to_str().ok().filter(|_| is_identifier);
        value
            .map(|value| (name.into(), value.into()))
            .ok_or_else(|| error(400, "InvalidMetadata", format!("The metadata '{name}' is invalid.")))
    });
    checked.collect()
}

#[derive(Deserialize)]
struct BlockList {
    #[serde(rename = "$value", default)]
    blocks: Vec<Listed>,
}

#[derive(Deserialize)]
enum Listed {
    Latest(String),
    Committed(String),
    Uncommitted(String),
}

fn listed_blocks(world: &World, call: &Call, container: &str, name: &str) -> Answer<Vec<(String, Block)>> {
    let list: BlockList =
        quick_xml::de::from_reader(&call.bytes[..]).map_err(|cause| error(400, "InvalidXmlDocument", cause))?;
    let staged = |id: &String| world.contents.containers.get(container)?.staged.get(name)?.get(id).copied();
    let committed = |id: &String| {
        find(world, container, name).ok()?.blocks.iter().find(|(own, _)| own == id).map(|(_, block)| *block)
    };
    let blocks = list.blocks.into_iter().map(|listed| match listed {
        Listed::Latest(id) => staged(&id).or_else(|| committed(&id)).map(|block| (id, block)),
        Listed::Committed(id) => committed(&id).map(|block| (id, block)),
        Listed::Uncommitted(id) => staged(&id).map(|block| (id, block)),
    });
    blocks.collect::<Option<_>>().ok_or_else(|| error(400, "InvalidBlockList", "The specified block list is invalid."))
}
