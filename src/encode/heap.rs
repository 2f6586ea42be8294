//! The heap profile, as ProfilePackets.
//!
//! The viewer subtracts a stack's last totals from its new ones, and forgets them when the sequence
//! starts afresh. So a packet has what the stack has gained since then, and the encoder remembers what
//! the trace has had before.

use std::collections::HashMap;

use solco_format::field::profile_packet::{heap_sample, process_heap_samples};
use solco_format::field::{profile_packet, trace_packet};
use solco_format::proto::clock_snapshot::Clock;
use solco_format::proto::{BuiltinClock, ClockSnapshot, TracePacket};

use super::RingEncoder;
use super::sequence::{BOOTTIME, Time};
use crate::record::layout::{Tag, Word};
use crate::record::reader::Record;

const TOTALS: [u32; 4] = [
    heap_sample::SELF_ALLOCATED,
    heap_sample::SELF_FREED,
    heap_sample::ALLOC_COUNT,
    heap_sample::FREE_COUNT,
];

/// The clock that the viewer reads a dump's time on.
const MONOTONIC_COARSE: u32 = BuiltinClock::MonotonicCoarse as u32;
/// Snapshots of the same clocks must not go back in time. With a clock of its own, each sequence's stand
/// apart from the others'.
const OWN_CLOCK: u32 = 65;

type Totals = [u64; 4];

/// What the trace has had of each stack, by the stack's id in the table.
#[derive(Default)]
pub(super) struct Written(HashMap<u32, Totals>);

/// What a sequence has been told since it was opened.
#[derive(Default)]
pub(super) struct Told {
    /// By the stack's id: its interning id, and its totals here.
    stacks: HashMap<u32, (u32, Totals)>,
    packets: u64,
    /// How far the dumps' clock is behind the boot clock.
    offset: Option<u64>,
    /// The samples and the new places of the next packet.
    samples: Vec<(u32, Totals)>,
    new_places: Vec<u32>,
}

impl RingEncoder<'_> {
    /// The records of one dump become one packet, as far as they are in one batch.
    pub(super) fn heap_stack(&mut self, record: &Record<'_>, rest: &[Word]) {
        match record.field(Tag::HeapTotals) {
            Some(field) => {
                _ = self.add_heap_sample(field.label.extra(), [0, 1, 2, 3].map(|at| field.word(at)))
            }
            None => self.heap.0.clear(),
        }
        if Record::first(rest)
            .is_none_or(|next| next.header != record.header || next.time != record.time)
        {
            self.write_dump(record.time);
        }
    }

    fn add_heap_sample(&mut self, stack: u32, totals: Totals) -> Option<()> {
        if self.heap.0.get(&stack) == Some(&totals) {
            return None;
        }
        let places = self.context.catalog.code.stack(stack)?;
        if !self.sequence.samples.heap.stacks.contains_key(&stack) {
            let (iid, new_places) = self.intern_stack(places)?;
            self.sequence.samples.heap.new_places.extend(new_places);
            self.sequence.samples.heap.stacks.insert(stack, (iid, Totals::default()));
        }
        let (told, before) =
            (&mut self.sequence.samples.heap, self.heap.0.entry(stack).or_default());
        let (iid, since_opening) = told.stacks.get_mut(&stack)?;
        for ((sum, before), total) in since_opening.iter_mut().zip(before).zip(totals) {
            *sum = sum.saturating_add(total.saturating_sub(*before));
            *before = total.max(*before);
        }
        told.samples.push((*iid, *since_opening));
        Some(())
    }

    fn write_dump(&mut self, nanos: u64) {
        let samples = std::mem::take(&mut self.sequence.samples.heap.samples);
        if samples.is_empty() {
            return;
        }
        let offset = self.sequence.samples.heap.offset.unwrap_or_else(|| self.tie_dump_clock());
        let (told, pid, time) =
            (&mut self.sequence.samples.heap, self.process.pid, Time::Absolute(nanos));
        let (index, new_places) = (told.packets, std::mem::take(&mut told.new_places));
        (told.packets, told.offset) = (index + 1, Some(offset));
        self.sequence.timed_packet(self.out, time, |out| {
            out.message(trace_packet::PROFILE_PACKET, |out| {
                out.uint(profile_packet::INDEX, index);
                out.message(profile_packet::PROCESS_DUMPS, |out| {
                    out.uint(process_heap_samples::PID, pid.into());
                    out.uint(process_heap_samples::TIMESTAMP, nanos.saturating_sub(offset));
                    out.bytes(process_heap_samples::HEAP_NAME, "Rust heap");
                    for (iid, totals) in samples {
                        out.message(process_heap_samples::SAMPLES, |out| {
                            out.uint(heap_sample::CALLSTACK_ID, iid.into());
                            TOTALS
                                .into_iter()
                                .zip(totals)
                                .for_each(|(field, total)| out.uint(field, total));
                        });
                    }
                });
            });
        });
        new_places.into_iter().for_each(|place| self.give_lines(place, time));
    }

    /// Returns the offset. It is 0, unless the daemon's own snapshots have the real clock.
    fn tie_dump_clock(&mut self) -> u64 {
        #[cfg(unix)]
        let offset = self.options.first_sequence_id.map_or_else(crate::os::suspended_nanos, |_| 0);
        #[cfg(not(unix))]
        let offset = 0;
        let now = self.sequence.nanos;
        let clocks =
            [(BOOTTIME, now), (MONOTONIC_COARSE, now.saturating_sub(offset)), (OWN_CLOCK, now)];
        let clock =
            |(id, nanos)| Clock { clock_id: Some(id), timestamp: Some(nanos), ..Clock::default() };
        let clock_snapshot =
            Some(ClockSnapshot { clocks: clocks.map(clock).into(), ..Default::default() });
        self.out.packet(&TracePacket { clock_snapshot, ..self.sequence.packet() });
        offset
    }
}
