//! Joins traces. They can simply follow each other in one file once no two share a sequence id, a pid, a
//! tid or a GPU's id: solco salts everything else. Those from other machines have their times moved.

mod alignment;
mod clocks;
mod gpus;
mod in_memory;
mod processes;

use std::collections::HashMap;

pub use alignment::{Alignment, Calls};
pub use clocks::InputClock;
use gpus::Gpus;
pub use in_memory::merge_in_memory;
use processes::Processes;
use prost::Message;
use prost::encoding::{bytes, message, uint32};
use solco_format::description::Description;
use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::{
    FTRACE_EVENTS, GENERIC_KERNEL_TASK_STATE_EVENT, GPU_INFO, GPU_RENDER_STAGE_EVENT, TRACE_STATS,
    TRACE_UUID, TRUSTED_PACKET_SEQUENCE_ID,
};
use solco_format::field::{ftrace_event, ftrace_event_bundle};
use solco_format::proto::trace_stats::BufferStats;
use solco_format::proto::{TraceStats, TraceUuid};
use solco_format::vocabulary::REPLAY_SEQUENCE_IDS;
use solco_format::wire::{Damage, Field, body, fields, lost_in_statistics, pick};

const MAX_SEQUENCES: usize = 1 << 19;

/// Calls `visit` for each field, up to any that is malformed.
fn for_each_field<'a>(message: &'a [u8], visit: impl FnMut(Field<'a>)) {
    fields(message).flatten().for_each(visit);
}

/// Why a packet cannot be merged.
pub enum MergeError {
    /// The rest of its trace cannot be either.
    Damage(Damage),
    /// The input with this index is from the same session, and this one is not its next part.
    SameSessionAs(usize),
}

/// What is known of the trace that is being copied.
#[derive(Default)]
struct Input {
    index: usize,
    session: i64,
    alignment: Alignment,
    /// Whether it is the next rotated file after an earlier input.
    continues: bool,
    /// Its sequence ids, and those that they have in the merged trace.
    sequences: HashMap<u64, u32>,
    /// Most packets follow one of the same sequence.
    last_sequence: Option<(u64, u32)>,
}

/// Copies the packets of one trace after another.
#[derive(Default)]
pub struct Merger {
    input: Input,
    /// By session: the number of its latest part, and that input's index.
    latest_parts: HashMap<i64, (i64, usize)>,
    /// By session, since each of its files counts from the session's start.
    losses: HashMap<i64, u64>,
    sequences_used: u32,
    processes: Processes,
    gpus: Gpus,
    copy: Vec<u8>,
    /// By input. One that has none stays as it is.
    pub alignments: Vec<Alignment>,
    /// The viewer adds them to those that the kernel has recorded, and so counts each twice.
    pub drops_thread_states: bool,
    has_dropped_states: bool,
}

/// Whether a packet has the kernel's record of context switches.
pub fn has_scheduler_events(packet: &[u8]) -> bool {
    let is_switch = |field: Field<'_>| match field.number {
        ftrace_event_bundle::COMPACT_SCHED => !field.body.is_empty(),
        ftrace_event_bundle::EVENT => {
            matches!(pick(field.body, [ftrace_event::SCHED_SWITCH]), Ok([Some(_)]))
        }
        _ => false,
    };
    let [bundle] = pick(packet, [FTRACE_EVENTS]).unwrap_or_default();
    fields(body(bundle)).flatten().any(is_switch)
}

impl Merger {
    /// Call it before the packets of each trace.
    pub fn start_input(&mut self, index: usize) {
        self.processes.start_input();
        self.gpus.start_input();
        let alignment = self.alignments.get(index).copied().unwrap_or_default();
        self.input = Input { index, session: index as i64, alignment, ..Input::default() };
    }

    /// Appends what becomes of `packet`, which is not compressed, to the trace in `out`.
    pub fn copy(&mut self, packet: &[u8], out: &mut Vec<u8>) -> Result<(), MergeError> {
        let Alignment { first, shift, .. } = self.input.alignment;
        if (first, shift) == (0, 0) {
            return self.copy_in_time(packet, out);
        }
        let mut shifted = Vec::with_capacity(packet.len() + 8);
        clocks::shifted(packet, shift, first == 0, &mut shifted);
        self.copy_in_time(&shifted, out)
    }

    fn copy_in_time(&mut self, packet: &[u8], out: &mut Vec<u8>) -> Result<(), MergeError> {
        let (mut sequence, mut part, mut lost) = (None, None, None);
        self.copy.clear();
        for_each_field(packet, |field| match field.number {
            TRUSTED_PACKET_SEQUENCE_ID => sequence = Some(field.value),
            TRACE_UUID => part = TraceUuid::decode(field.body).ok(),
            TRACE_STATS => lost = lost_in_statistics(field.body).ok(),
            // The rest of the packet moves its sequence's clock on.
            GENERIC_KERNEL_TASK_STATE_EVENT if self.drops_thread_states => {
                self.has_dropped_states = true;
            }
            GPU_INFO => self.gpus.copy_info(&field, &mut self.copy),
            GPU_RENDER_STAGE_EVENT => self.gpus.copy_stage(&field, &mut self.copy),
            _ => self.processes.copy_field(packet, &field, &mut self.copy),
        });
        part.into_iter().try_for_each(|part| self.note_part(part))?;
        self.losses.extend(lost.map(|lost| (self.input.session, lost)));
        // The file before has these begins where they belong.
        let is_replay = sequence.is_some_and(|id| id >= REPLAY_SEQUENCE_IDS.into());
        if self.copy.is_empty() || self.input.continues && is_replay {
            return Ok(());
        }
        if let Some(id) = sequence {
            uint32::encode(TRUSTED_PACKET_SEQUENCE_ID, &self.sequence(id)?, &mut self.copy);
        }
        bytes::encode(PACKET, &self.copy, out);
        Ok(())
    }

    fn note_part(&mut self, part: TraceUuid) -> Result<(), MergeError> {
        self.input.session = part.msb();
        let earlier = self.latest_parts.insert(part.msb(), (part.lsb(), self.input.index));
        if let Some((number, index)) = earlier.filter(|_| !self.input.continues) {
            if number < 0 || part.lsb().checked_sub(1) != Some(number) {
                return Err(MergeError::SameSessionAs(index));
            }
            self.input.continues = true;
        }
        Ok(())
    }

    fn sequence(&mut self, id: u64) -> Result<u32, MergeError> {
        let Input { sequences, last_sequence, .. } = &mut self.input;
        if let Some((_, new)) = last_sequence.filter(|(last, _)| *last == id) {
            return Ok(new);
        }
        if sequences.len() >= MAX_SEQUENCES {
            return Err(MergeError::Damage(Damage("it has over 500,000 packet sequences")));
        }
        let new = *sequences.entry(id).or_insert_with(|| {
            self.sequences_used += 1;
            self.sequences_used
        });
        *last_sequence = Some((id, new));
        Ok(new)
    }

    /// Whether any thread state was left out.
    pub fn has_dropped_states(&self) -> bool {
        self.has_dropped_states
    }

    /// Appends the last packets. `gaps` say what the trace lacks besides what its inputs say.
    pub fn finish(self, gaps: Vec<String>, out: &mut Vec<u8>) {
        if !gaps.is_empty() {
            out.extend(Description::of_gaps(gaps).to_trace());
        }
        if let lost @ 1.. = self.losses.into_values().fold(0, u64::saturating_add) {
            let buffer_stats = vec![BufferStats { trace_writer_packet_loss: Some(lost) }];
            let mut packet = Vec::new();
            message::encode(TRACE_STATS, &TraceStats { buffer_stats }, &mut packet);
            bytes::encode(PACKET, &packet, out);
        }
    }
}
