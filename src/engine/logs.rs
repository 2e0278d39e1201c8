//! Fetches a node's logs through Run Command, piece by piece. It changes nothing, and may run beside an apply.

use std::io::Read;

use flate2::read::GzDecoder;

use super::client::NodeClient;
use super::context::Engine;
use super::locate;
use crate::error::{Error, Result};
use crate::infra::ClusterIds;
use crate::node::protocol::Request;
use crate::spec::ClusterId;

/// The gzipped bytes that one command brings.
const PIECE: usize = 2 * 2880;

/// Unless told how many lines are wanted, it takes these or as many as so many commands bring.
const USUAL: (u32, usize) = (1000, 4);
const MOST_COMMANDS: usize = 40;

/// The last `lines` lines of each log. `progress` is told how many bytes of how many have come, while more are to.
pub async fn read(
    engine: &Engine,
    cluster: &ClusterId,
    node: &str,
    lines: Option<u32>,
    progress: impl Fn(usize, usize),
) -> Result<String> {
    let sets = locate::scale_sets(&engine.azure, &ClusterIds::of(cluster)).await?;
    let (_, vm) = locate::node(&engine.azure, &sets, node).await?;
    if !vm.is_reachable() {
        let detail =
            "Its logs are on its disk, which only a running VM can read. Start it, or see its boot diagnostics.";
        return Err(Error::refused(format!("The VM of {} is not running", vm.name), detail));
    }
    let (lines, commands) = lines.map_or(USUAL, |lines| (lines, MOST_COMMANDS));
    let (client, id, mut packed) = (NodeClient::reader(engine), format!("{:016x}", fastrand::u64(..)), Vec::new());
    loop {
        let request = Request::Logs { id: id.clone(), lines, size: commands * PIECE, offset: packed.len() };
        let (piece, size) = client.read_logs(&vm, &request).await?;
        packed.extend(piece);
        if packed.len() >= size {
            break;
        }
        progress(packed.len(), size);
    }
    let mut text = String::new();
    let unpacked = GzDecoder::new(packed.as_slice()).read_to_string(&mut text);
    unpacked.map_err(|error| Error::command(&vm.name, "logs", format!("they arrived damaged: {error}")))?;
    Ok(text)
}
