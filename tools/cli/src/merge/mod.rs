//! `solco merge`. Traces can simply follow each other in one file once no two share a sequence
//! id, a pid, a tid or a GPU's id: solco salts everything else, and uses one clock.

mod gpus;
mod processes;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use gpus::Gpus;
use processes::Processes;
use prost::Message;
use prost::encoding::{WireType, encode_key, message, uint32};
use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::{
    GPU_INFO, GPU_RENDER_STAGE_EVENT, TRACE_STATS, TRACE_UUID, TRUSTED_PACKET_SEQUENCE_ID,
};
use solco_format::proto::trace_stats::BufferStats;
use solco_format::proto::{TraceStats, TraceUuid};
use solco_format::vocabulary::REPLAY_SEQUENCE_IDS;
use solco_format::wire::{Damage, lost_in_statistics};

use crate::output::Output;
use crate::packets::{self, for_each_field};
use crate::terminal::progress;

const MAX_SEQUENCES: usize = 1 << 19;

fn write_packet(output: &mut Output<'_>, packet: &[u8], frame: &mut Vec<u8>) -> Result<()> {
    frame.clear();
    encode_key(PACKET, WireType::LengthDelimited, frame);
    prost::encode_length_delimiter(packet.len(), frame)?;
    output.write(frame)?;
    output.write(packet)
}

pub fn run(inputs: &[PathBuf], output: &Path) -> Result<()> {
    merge(inputs, Output::derived_from(inputs, output)?)
}

pub fn merge(inputs: &[PathBuf], mut output: Output<'_>) -> Result<()> {
    // Before the long work, so that a bad last input is found at once.
    inputs
        .iter()
        .filter(|input| input.is_file() || !input.exists())
        .try_for_each(|input| packets::open(input).map(drop))?;
    let total =
        inputs.iter().filter_map(|input| input.metadata().ok()).map(|found| found.len()).sum();
    let progress = progress("merging", Some(total));
    let mut latest_parts = HashMap::<i64, (i64, &Path)>::new();
    // By session, since each of its files counts from the session's start.
    let mut losses = HashMap::new();
    let (mut sequences_used, mut copy, mut frame) = (0, Vec::new(), Vec::new());
    let (mut processes, mut gpus) = (Processes::default(), Gpus::default());

    for (index, input) in inputs.iter().enumerate() {
        processes.start_input();
        gpus.start_input();
        let (mut ids, mut continues, mut session) = (HashMap::new(), false, index as i64);
        // Most packets follow one of the same sequence.
        let mut last_id = (u64::MAX, 0);
        packets::for_each(input, &progress, |packet| {
            let (mut id, mut part, mut stats) = (None, None, None);
            copy.clear();
            for_each_field(packet, |field| match field.number {
                TRUSTED_PACKET_SEQUENCE_ID => id = Some(field.value),
                TRACE_UUID => part = TraceUuid::decode(field.body).ok(),
                TRACE_STATS => stats = lost_in_statistics(field.body).ok(),
                GPU_INFO => gpus.copy_info(&field, &mut copy),
                GPU_RENDER_STAGE_EVENT => gpus.copy_stage(&field, &mut copy),
                _ => processes.copy_field(packet, &field, &mut copy),
            });
            if let Some(part) = part {
                session = part.msb();
                if let Some((number, earlier)) =
                    latest_parts.insert(session, (part.lsb(), input)).filter(|_| !continues)
                {
                    if number < 0 || part.lsb().checked_sub(1) != Some(number) {
                        bail!(
                            "{earlier:?} and {input:?} are from one session, and would show its \
                             events twice or out of order: give one snapshot of a session, or its \
                             rotated files in order with none left out"
                        );
                    }
                    continues = true;
                }
            }
            losses.extend(stats.map(|lost| (session, lost)));
            // The file before has these begins where they belong.
            if copy.is_empty() || continues && id.is_some_and(|id| id >= REPLAY_SEQUENCE_IDS.into())
            {
                return Ok(());
            }
            if let Some(id) = id {
                if id != last_id.0 {
                    ensure!(
                        ids.len() < MAX_SEQUENCES,
                        Damage("it has over 500,000 packet sequences")
                    );
                    let next = sequences_used + ids.len() as u32 + 1;
                    last_id = (id, *ids.entry(id).or_insert(next));
                }
                uint32::encode(TRUSTED_PACKET_SEQUENCE_ID, &last_id.1, &mut copy);
            }
            write_packet(&mut output, &copy, &mut frame)
        })?;
        sequences_used += ids.len() as u32;
    }

    if let lost @ 1.. = losses.into_values().fold(0, u64::saturating_add) {
        copy.clear();
        message::encode(
            TRACE_STATS,
            &TraceStats {
                buffer_stats: vec![BufferStats { trace_writer_packet_loss: Some(lost) }],
            },
            &mut copy,
        );
        write_packet(&mut output, &copy, &mut frame)?;
    }
    output.finish()
}
