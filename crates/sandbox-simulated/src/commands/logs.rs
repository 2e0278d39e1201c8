//! The verb `logs`. A simulated node has one log, which stands for its boot's.

use anyhow::Context;
use sandbox_azure::machine::VmId;
use sandbox_nodes::encoding::{gzip, to_base64};
use serde_json::json;

use super::request::{Answer, Request, Setback, required};
use crate::state::world::World;

/// For each of the two streams.
const PIECE: usize = 2880;

/// The field that the answer loses to standard error.
pub(super) const SPILL: &str = "stderr";

impl World {
    pub(super) fn logs(&mut self, vm: &VmId, request: &Request) -> Answer {
        let machine = self.machine(vm);
        machine.nonce.as_ref().ok_or(Setback::Booting)?;
        let (id, offset) = (required(&request.id, "id")?, *required(&request.offset, "offset")?);
        if offset == 0 {
            let (lines, size) = (*required(&request.lines, "lines")?, *required(&request.size, "size")?);
            let pack = |count: usize| {
                let log = machine.log.iter().skip(machine.log.len() - count).map(|line| format!("{line}\n"));
                gzip(format!("--- boot\n{}--- RKE2\n--- kubelet\n--- containerd\n", String::from_iter(log)).as_bytes())
            };
            let packed = (0..=lines.min(machine.log.len())).rev().map(pack).find(|packed| packed.len() <= size);
            machine.log_copies.insert(id.clone(), packed.context("not even the headings fit")?);
        }
        let packed = machine.log_copies.get(id).context("its copy of the logs is gone")?;
        let mut pieces = packed.get(offset..).unwrap_or_default().chunks(PIECE);
        let (data, spilled) = (pieces.next().unwrap_or_default(), pieces.next().unwrap_or_default());
        Ok(
            json!({ "size": packed.len(), "data": to_base64(data), "spilled": spilled.len(), SPILL: to_base64(spilled) }),
        )
    }
}
