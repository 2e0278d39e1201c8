//! Append Block.

use super::blob::{broken, check_conditions, error, find, new_etag, stamp, wrong_type};
use crate::state::world::World;
use crate::wire::{Answer, Call, Reply};

const MOST_BLOCKS: usize = 50_000;
/// The first version that takes blocks of more than 4 MiB.
const LARGE_BLOCKS: &str = "2022-11-02";

pub fn append(world: &mut World, call: &Call, container: &str, name: &str) -> Answer {
    let blob = find(world, container, name)?;
    let (offset, count, length) = (blob.size(), blob.blocks.len(), call.bytes.len());
    let largest = if call.header("x-ms-version") >= Some(LARGE_BLOCKS) { 100 << 20 } else { 4 << 20 };
    let number = |header: &str| {
        let parsed = call.header(header).map(str::parse::<usize>).transpose();
        parsed.map_err(|_| error(400, "InvalidHeaderValue", format!("{header} must be a number.")))
    };
    check_conditions(call, Some(blob))?;
    if !blob.is_append {
        return Err(wrong_type());
    } else if length == 0 {
        return Err(error(400, "InvalidHeaderValue", "The Content-Length of a block must not be 0."));
    } else if length > largest {
        return Err(error(413, "RequestBodyTooLarge", format!("A block holds at most {largest} bytes.")));
    } else if number("x-ms-blob-condition-appendpos")?.is_some_and(|position| position != offset) {
        return Err(error(412, "AppendPositionConditionNotMet", "The append position condition was not met."));
    } else if number("x-ms-blob-condition-maxsize")?.is_some_and(|size| offset + length > size) {
        return Err(error(412, "MaxBlobSizeConditionNotMet", "The max blob size condition was not met."));
    } else if count >= MOST_BLOCKS {
        return Err(error(409, "BlockCountExceedsLimit", format!("A blob has at most {MOST_BLOCKS} blocks.")));
    }
    let (block, etag, now) = (world.contents.write(&call.bytes).map_err(broken)?, new_etag(world), world.now);
    let blob = world.contents.container(container).blobs.entry(name.into()).or_default();
    blob.blocks.push((String::new(), block));
    (blob.etag, blob.modified) = (etag, now);
    let reply = stamp(Reply::empty(201), blob).with("x-ms-blob-append-offset", offset);
    Ok(reply.with("x-ms-blob-committed-block-count", count + 1))
}
