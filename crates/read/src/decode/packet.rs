//! Finds a packet's sequence, its time and its event.

use solco_format::field::trace_packet::*;
use solco_format::field::track_event;
use solco_format::wire::{Damage, Field, fields, number, pick};

use super::{Decoder, EventSink, Place, SequenceId, Timing};
use crate::event::{FOREIGN, Kind};
use crate::omissions::Omission;
use crate::packets::{PacketVisitor, UsualPacket};

/// The fields of a TracePacket that matter here.
#[derive(Default)]
struct Packet<'a> {
    timestamp: Option<u64>,
    clock: Option<u32>,
    sequence: SequenceId,
    flags: u64,
    /// The number and the body of the field with its event.
    event: Option<(u32, &'a [u8])>,
    /// Whether it has any other field that is not to be ignored.
    has_more: bool,
}

/// A decoder, and where its events go.
pub(crate) struct Decoding<'a, S> {
    pub decoder: &'a mut Decoder,
    pub sink: &'a mut S,
}

impl<S: EventSink> PacketVisitor for Decoding<'_, S> {
    #[inline(always)]
    fn packet<'a>(
        &mut self,
        packet: &'a [u8],
        offset: Option<u64>,
    ) -> Result<Option<Field<'a>>, Damage> {
        self.decoder.packet(packet, offset, self.sink)
    }

    #[inline(always)]
    fn packets(&mut self, bytes: &mut &[u8]) {
        self.decoder.usual_packets(bytes, self.sink);
    }
}

impl Decoder {
    /// Takes packets off `bytes` while they are usual ones of the current sequence, and that is solco's.
    #[inline(never)]
    fn usual_packets<S: EventSink>(&mut self, bytes: &mut &[u8], sink: &mut S) {
        let ((machine, id), sequence) = (self.current.0, &*self.current.1);
        let is_usual = machine == 0 && sequence.is_solcos && !sequence.has_samples;
        let start = sequence.clocks.running_time(sequence.default_clock, &self.machine.clocks);
        let Some(start) = start.filter(|_| is_usual) else { return };
        let (mut rest, mut time, mut first_time, first_number) = (*bytes, start, None, self.number);
        let mut number = first_number;
        while let Some(packet) = UsualPacket::first(rest, id) {
            let next_time = time.wrapping_add(packet.timestamp);
            if S::TAKES_PRESENT
                && self.usual_event(packet.event, next_time, number + 1, sink.block()).is_none()
            {
                break;
            }
            (rest, time, number) = (packet.rest, next_time, number + 1);
            first_time.get_or_insert(time);
        }
        if let Some(first_time) = first_time {
            let sequence = &mut *self.current.1;
            sequence.clocks.advance(
                sequence.default_clock,
                time.wrapping_sub(start),
                &mut self.machine.clocks,
            );
            sink.note_present(sequence.pid, first_time, number - first_number);
            (*bytes, self.number) = (rest, number);
        }
    }

    /// Returns the packet's field with compressed packets, if it has one. Those have no `offset`.
    #[inline(never)]
    pub fn packet<'a>(
        &mut self,
        bytes: &'a [u8],
        offset: Option<u64>,
        sink: &mut impl EventSink,
    ) -> Result<Option<Field<'a>>, Damage> {
        self.number += 1;
        let mut packet = Packet::default();
        for field in fields(bytes) {
            let field = field?;
            match field.number {
                TIMESTAMP => packet.timestamp = Some(field.value),
                TRUSTED_PACKET_SEQUENCE_ID => packet.sequence.1 = field.value as u32,
                TRACK_EVENT
                | GPU_RENDER_STAGE_EVENT
                | PERF_SAMPLE
                | GENERIC_KERNEL_TASK_STATE_EVENT => {
                    packet.event = Some((field.number, field.body))
                }
                PROFILE_PACKET => {
                    (packet.event, packet.has_more) = (Some((field.number, field.body)), true)
                }
                SEQUENCE_FLAGS => packet.flags |= field.value,
                TIMESTAMP_CLOCK_ID => packet.clock = Some(field.value as u32),
                COMPRESSED_PACKETS | ZSTD_COMPRESSED_PACKETS => return Ok(Some(field)),
                MACHINE_ID => packet.sequence.0 = field.value as u32,
                // Who sent it, as the daemon adds to every packet.
                TRUSTED_UID | TRUSTED_PID => {}
                _ => packet.has_more = true,
            }
        }
        if packet.sequence != self.current.0 {
            self.switch_to(packet.sequence)?;
            sink.turn_to(
                packet.sequence,
                offset.map(|offset| Place { offset, number: self.number - 1 }),
            );
        }
        let is_usable = packet.flags & SEQ_NEEDS_INCREMENTAL_STATE == 0 || self.current.1.has_state;
        if (packet.has_more || packet.flags & SEQ_INCREMENTAL_STATE_CLEARED != 0 || !is_usable)
            && !self.prepare(bytes, packet.flags)?
        {
            return Ok(None);
        }
        let (sequence, shared) = (&mut *self.current.1, &mut self.machine.clocks);
        let clock = packet.clock.unwrap_or(sequence.default_clock);
        let time = packet.timestamp.and_then(|it| sequence.clocks.advance(clock, it, shared));
        if let Some((field, body)) = packet.event {
            self.any_event(field, body, time, sink)?;
        }
        Ok(None)
    }

    #[inline(always)]
    fn any_event(
        &mut self,
        field: u32,
        body: &[u8],
        mut time: Option<u64>,
        sink: &mut impl EventSink,
    ) -> Result<(), Damage> {
        use track_event::{LEGACY_EVENT, TIMESTAMP_ABSOLUTE_US, TIMESTAMP_DELTA_US, TYPE};

        if field == PROFILE_PACKET && !self.current.1.is_solcos {
            return Ok(());
        }
        let is_foreign = field == TRACK_EVENT && !self.current.1.is_solcos;
        // Otherwise only decoding tells its process, or it may change how later events are decoded.
        let mut can_ask_first = field == TRACK_EVENT && !self.current.1.has_samples;
        if is_foreign {
            let numbers = [TIMESTAMP_DELTA_US, TIMESTAMP_ABSOLUTE_US, TYPE, LEGACY_EVENT];
            let [delta, absolute, kind, legacy] = pick(body, numbers)?;
            time = self.time_in_event(delta, absolute).or(time);
            can_ask_first = number(kind) != track_event::TYPE_COUNTER && legacy.is_none();
            self.has_foreign_events = true;
        }
        let Some(time) = time else {
            self.omissions.count(Omission::WithoutTime);
            return Ok(());
        };
        // Only solco's sequences are written out soon after their time.
        let timing = if is_foreign { Timing::Unknown } else { self.current.1.clocks.timing(time) };
        if can_ask_first && !sink.wants(self.current.1.pid, time, timing, self.number) {
            return Ok(());
        }
        let event = match field {
            TRACK_EVENT => self.track_event(body, time, sink.block())?,
            GPU_RENDER_STAGE_EVENT => self.gpu_stage(body, time, sink.block())?,
            PERF_SAMPLE => self.stack_sample(body, time, sink.block())?,
            PROFILE_PACKET => self.heap_dump(body, time, sink.block())?,
            _ => self.state_change(body, time, sink.block())?,
        };
        let Some(mut event) = event else { return Ok(()) };
        if !can_ask_first && field == TRACK_EVENT && event.pid != FOREIGN {
            let of_sleeps = self.machine.tracks.get(event.uuid).filter(|it| it.sleeper.is_some());
            event.pid = of_sleeps.map_or(event.pid, |track| track.pid);
        }
        if can_ask_first || sink.wants(event.pid, time, timing, self.number) {
            event.uuid ^= self.machine.salt();
            if matches!(event.kind, Kind::Begin | Kind::Instant) && event.value != 0 {
                event.value ^= self.machine.salt();
            }
            sink.take(event);
        }
        Ok(())
    }
}
