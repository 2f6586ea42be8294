//! Deletes the oldest files of a rotating recording, whichever run wrote them.
//!
//! A name proves nothing. A file is deleted only if it starts as solco's recordings do, and no
//! process is writing it.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use prost::Message;
use solco_format::field::trace;
use solco_format::proto::{TracePacket, TraceUuid};
use solco_format::wire::varint;

use crate::os::{self, Descriptor};
use crate::report::Problems;

/// Enough of a compressed file to unpack its first packet from.
const START_BYTES: u64 = 4096;
/// The keys of `Trace.packet` and `TracePacket.compressed_packets`.
const PACKET: u64 = (trace::PACKET << 3 | 2) as u64;
#[cfg(feature = "compress")]
const COMPRESSED: u64 = (solco_format::field::trace_packet::COMPRESSED_PACKETS << 3 | 2) as u64;

pub(super) struct Retention {
    /// Oldest first.
    files: VecDeque<PathBuf>,
    files_kept: usize,
}

/// The first field, as far as it is there, if it has `key`.
fn first_field(mut bytes: &[u8], key: u64) -> Option<&[u8]> {
    varint(&mut bytes).filter(|found| *found == key)?;
    let length = varint(&mut bytes)?;
    Some(bytes.get(..length as usize).unwrap_or(bytes))
}

/// solco starts each file with a packet that holds only a uuid, half of which is the file's number.
/// Other producers' uuids are random, and a snapshot's is negative.
fn starts_a_recording(start: &[u8]) -> bool {
    let Some(packet) = first_field(start, PACKET) else { return false };
    #[cfg(feature = "compress")]
    if let Some(packed) = first_field(packet, COMPRESSED) {
        return starts_a_recording(&super::compress::unpack_start(packed));
    }
    let trace_uuid = TracePacket::decode(packet).ok().and_then(|packet| packet.trace_uuid);
    matches!(trace_uuid, Some(TraceUuid { msb: Some(_), lsb: Some(0..=0xffff_ffff) }))
        && TracePacket { trace_uuid, ..Default::default() }.encode_to_vec() == packet
}

fn may_delete(path: &Path) -> io::Result<bool> {
    if !path.symlink_metadata()?.is_file() {
        return Ok(false);
    }
    let file = Descriptor::open_to_read(path)?;
    // Where there are no locks, nothing shows that a process is writing.
    let is_in_use = file.is_locked_elsewhere().unwrap_or(false);
    Ok(!is_in_use && starts_a_recording(&file.read(START_BYTES)?))
}

impl Retention {
    /// `earlier` are the files with the recording's name, oldest first.
    pub fn new(mut earlier: Vec<PathBuf>, files_kept: usize) -> Self {
        // One that cannot be read now is looked at again when its turn comes.
        earlier.retain(|path| may_delete(path).unwrap_or(true));
        Self { files: earlier.into(), files_kept }
    }

    /// Counts a new file, and deletes those that are now too old.
    pub fn add(&mut self, path: PathBuf, problems: &Problems) {
        self.files.push_back(path);
        let mut surplus = self.files.len().saturating_sub(self.files_kept);
        self.files.retain(|path| {
            let Some(rest) = surplus.checked_sub(1) else { return true };
            surplus = rest;
            match may_delete(path).and_then(|may| if may { os::remove(path) } else { Ok(()) }) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    problems.note(format_args!("cannot delete the old trace {path:?}: {cause}"));
                    // Other causes, such as too many open files, may pass.
                    cause.kind() != io::ErrorKind::PermissionDenied
                }
                _ => false,
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encode::Packets;

    fn start(lsb: i64, sequence: Option<u32>) -> Vec<u8> {
        let (trace_uuid, mut packets) =
            (TraceUuid { msb: Some(-7), lsb: Some(lsb) }, Packets::default());
        let packet = TracePacket {
            trace_uuid: Some(trace_uuid),
            trusted_packet_sequence_id: sequence,
            ..Default::default()
        };
        (0..1000).for_each(|_| packets.packet(&packet));
        packets.as_bytes().to_vec()
    }

    #[test]
    fn only_a_recording_of_solcos_is_recognised() {
        for (bytes, is_ours) in [
            (start(0, None), true),
            (start(12, None), true),
            (start(-1, None), false),
            (start(0x1234_5678_9abc, None), false),
            (start(0, Some(1)), false),
            (b"\n\nnotes".to_vec(), false),
        ] {
            assert_eq!(starts_a_recording(&bytes), is_ours);
            #[cfg(feature = "compress")]
            assert_eq!(
                starts_a_recording(crate::output::compress::Compressor::new().pack(&bytes)),
                is_ours
            );
        }
    }
}
