//! Merges traces that lie in memory, and have one clock.

use std::io::Cursor;

use solco_format::field::trace_packet::{COMPRESSED_PACKETS, ZSTD_COMPRESSED_PACKETS};
use solco_format::wire::{Damage, Field, pick};

use super::{MergeError, Merger};
use crate::{PacketReader, PacketVisitor, Stop};

#[derive(Default)]
struct Copier {
    merger: Merger,
    out: Vec<u8>,
}

impl PacketVisitor for Copier {
    fn packet<'a>(
        &mut self,
        packet: &'a [u8],
        _: Option<u64>,
    ) -> Result<Option<Field<'a>>, Damage> {
        let [zlib, zstd] = pick(packet, [COMPRESSED_PACKETS, ZSTD_COMPRESSED_PACKETS])?;
        if let Some(compressed) = zlib.or(zstd) {
            return Ok(Some(compressed));
        }
        match self.merger.copy(packet, &mut self.out) {
            Ok(()) => Ok(None),
            Err(MergeError::Damage(damage)) => Err(damage),
            Err(MergeError::SameSessionAs(_)) => {
                Err(Damage("an earlier one is from the same session"))
            }
        }
    }
}

/// An error says which trace is at fault, counted from 0, and why.
pub fn merge_in_memory(traces: &[&[u8]]) -> Result<Vec<u8>, String> {
    let mut copier = Copier::default();
    for (index, trace) in traces.iter().enumerate() {
        copier.merger.start_input(index);
        match PacketReader::new(Box::new(Cursor::new(trace.to_vec()))).visit(
            u64::MAX,
            u64::MAX,
            &mut copier,
        ) {
            Ok(_) => {}
            Err(Stop::Damage(why)) => return Err(format!("number {index} cannot be taken: {why}")),
            Err(Stop::Io(why)) => return Err(format!("number {index} cannot be read: {why}")),
        }
    }
    copier.merger.finish(Vec::new(), &mut copier.out);
    Ok(copier.out)
}
