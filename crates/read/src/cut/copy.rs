//! Copies the chosen packets, and all that describes them.
//!
//! Times and some counters are sums over a sequence. What a packet that is left out would have added goes to the next.

use foldhash::{HashMap, HashSet};
use prost::Message;
use prost::encoding::{bytes, double, fixed64, message, uint64};
use solco_format::description::Description;
use solco_format::field::trace::PACKET;
use solco_format::field::trace_packet::*;
use solco_format::field::{
    counter_descriptor, interned_data, trace_packet_defaults, track_descriptor, track_event,
    track_event_defaults,
};
use solco_format::hash::mix;
use solco_format::proto::{ClockSnapshot, TraceUuid};
use solco_format::vocabulary::counter;
use solco_format::wire::{Damage, Field, body, fields, number, pick};

use super::Choice;
use super::symbols::{Code, Symbols};
use crate::decode::{SequenceId, salt_of_machine};
use crate::packets::{PacketVisitor, UsualPacket};

#[derive(Default)]
struct Sequence {
    default_clock: u32,
    default_uuid: u64,
    /// What is owed to each incremental clock, to `timestamp_delta_us`, and to each incremental counter.
    clocks: Vec<(u32, u64)>,
    micros: u64,
    counters: HashMap<u64, f64>,
    code: Code,
}

impl Sequence {
    #[inline(always)]
    fn owed(&mut self, clock: u32) -> Option<&mut u64> {
        self.clocks.iter_mut().find(|(id, _)| *id == clock).map(|(_, owed)| owed)
    }

    fn take_in(&mut self, field: &Field<'_>) -> Result<(), Damage> {
        match field.number {
            CLOCK_SNAPSHOT => {
                for clock in ClockSnapshot::decode(field.body).unwrap_or_default().clocks {
                    self.clocks.retain(|(id, _)| *id != clock.clock_id());
                    self.clocks.extend(clock.is_incremental().then_some((clock.clock_id(), 0)));
                }
            }
            TRACE_PACKET_DEFAULTS => {
                let numbers = [
                    trace_packet_defaults::TIMESTAMP_CLOCK_ID,
                    trace_packet_defaults::TRACK_EVENT_DEFAULTS,
                ];
                let [clock, event] = pick(field.body, numbers)?;
                let [uuid] = pick(body(event), [track_event_defaults::TRACK_UUID])?;
                (self.default_clock, self.default_uuid) = (number(clock) as u32, number(uuid));
            }
            THREAD_DESCRIPTOR => self.micros = 0,
            _ => {}
        }
        Ok(())
    }
}

pub(super) struct Copier<'a> {
    choice: &'a Choice,
    number: u64,
    /// Most packets follow one of the same sequence, which is kept out of the map.
    current: (SequenceId, Sequence),
    sequences: HashMap<SequenceId, Sequence>,
    incremental_counters: HashSet<u64>,
    /// The tracks of the counter that marks a recording's end.
    end_marks: HashSet<u64>,
    symbols: Symbols,
    packet: Vec<u8>,
    /// The trace so far, until someone takes it.
    pub out: Vec<u8>,
}

impl PacketVisitor for Copier<'_> {
    fn packet<'p>(
        &mut self,
        packet: &'p [u8],
        _: Option<u64>,
    ) -> Result<Option<Field<'p>>, Damage> {
        let mut out = std::mem::take(&mut self.out);
        let result = self.copy(packet, &mut out);
        self.out = out;
        result
    }

    /// Passes over the usual packets that are left out.
    #[inline(always)]
    fn packets(&mut self, bytes: &mut &[u8]) {
        let ((machine, id), sequence) = &mut self.current;
        let is_usual = *machine == 0 && self.incremental_counters.is_empty();
        let Some(owed) = sequence.owed(sequence.default_clock).filter(|_| is_usual) else { return };
        let next_chosen = self.choice.next_from(self.number + 1);
        while self.number + 1 < next_chosen
            && let Some(packet) = UsualPacket::first(bytes, *id)
        {
            (*bytes, *owed, self.number) =
                (packet.rest, owed.wrapping_add(packet.timestamp), self.number + 1);
        }
    }
}

impl<'a> Copier<'a> {
    pub fn new(choice: &'a Choice) -> Self {
        let (current, sequences, incremental_counters, end_marks, symbols, packet, out) =
            Default::default();
        Self {
            choice,
            number: 0,
            current,
            sequences,
            incremental_counters,
            end_marks,
            symbols,
            packet,
            out,
        }
    }

    /// Returns the rest of the trace.
    pub fn finish(mut self) -> Vec<u8> {
        self.symbols.release(&mut self.out);
        self.out
    }

    /// Appends what becomes of `packet` to `out`. Returns its field with compressed packets, if it has one.
    fn copy<'p>(
        &mut self,
        packet: &'p [u8],
        out: &mut Vec<u8>,
    ) -> Result<Option<Field<'p>>, Damage> {
        self.number += 1;
        let is_chosen = self.choice.has(self.number);
        let [machine, id, flags, cleared, timestamp, clock, zlib, zstd] = pick(
            packet,
            [
                MACHINE_ID,
                TRUSTED_PACKET_SEQUENCE_ID,
                SEQUENCE_FLAGS,
                INCREMENTAL_STATE_CLEARED,
                TIMESTAMP,
                TIMESTAMP_CLOCK_ID,
                COMPRESSED_PACKETS,
                ZSTD_COMPRESSED_PACKETS,
            ],
        )?;
        if let Some(compressed) = zlib.or(zstd) {
            return Ok(Some(compressed));
        }
        self.turn_to((number(machine) as u32, number(id) as u32));
        let mut is_needed =
            number(flags) & SEQ_INCREMENTAL_STATE_CLEARED != 0 || number(cleared) != 0;
        if is_needed {
            self.current.1 = Sequence {
                clocks: std::mem::take(&mut self.current.1.clocks),
                ..Sequence::default()
            };
        }
        let mut copy = std::mem::take(&mut self.packet);
        copy.clear();
        for field in fields(packet).flatten() {
            self.current.1.take_in(&field)?;
            is_needed |= self.copy_field(&field, is_chosen, &mut copy)?;
        }
        let sequence = &mut self.current.1;
        let clock = clock.map_or(sequence.default_clock, |it| it.value as u32);
        let time = timestamp.map(|timestamp| match sequence.owed(clock) {
            Some(owed) => {
                let sum = owed.wrapping_add(timestamp.value);
                *owed = if is_needed { 0 } else { sum };
                sum
            }
            None => timestamp.value,
        });
        if is_needed {
            // The time comes first, as in the packets that are read most quickly.
            let length = time.map_or(0, |time| uint64::encoded_len(TIMESTAMP, &time)) + copy.len();
            prost::encoding::encode_key(PACKET, prost::encoding::WireType::LengthDelimited, out);
            prost::encoding::encode_varint(length as u64, out);
            time.iter().for_each(|time| uint64::encode(TIMESTAMP, time, out));
            out.extend_from_slice(&copy);
        }
        self.packet = copy;
        Ok(None)
    }

    fn turn_to(&mut self, id: SequenceId) {
        if id != self.current.0 {
            let next = self.sequences.remove(&id).unwrap_or_default();
            let (earlier, sequence) = std::mem::replace(&mut self.current, (id, next));
            self.sequences.insert(earlier, sequence);
        }
    }

    /// Returns whether the packet is needed for this field.
    fn copy_field(
        &mut self,
        field: &Field<'_>,
        is_chosen: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool, Damage> {
        let is_needed = match field.number {
            TIMESTAMP => return Ok(false),
            TRUSTED_PACKET_SEQUENCE_ID
            | SEQUENCE_FLAGS
            | TIMESTAMP_CLOCK_ID
            | TRUSTED_UID
            | TRUSTED_PID
            | MACHINE_ID => {
                out.extend_from_slice(field.whole);
                return Ok(false);
            }
            TRACK_EVENT => return self.copy_event(field.body, is_chosen, out),
            PERF_SAMPLE if is_chosen => {
                self.symbols.add_sample(&mut self.current.1.code, field.body)?;
                true
            }
            PROFILE_PACKET => {
                self.symbols.add_heap_profile(&mut self.current.1.code, field.body)?;
                true
            }
            MODULE_SYMBOLS => {
                self.symbols.hold(self.current.0, field.body);
                false
            }
            GPU_RENDER_STAGE_EVENT | PERF_SAMPLE | GENERIC_KERNEL_TASK_STATE_EVENT => is_chosen,
            TRACK_DESCRIPTOR => self.needs_track(field.body)?,
            INTERNED_DATA => {
                self.symbols.add_interned(&mut self.current.1.code, field.body)?;
                // A row of the log panel brings its own text.
                is_chosen
                    || fields(field.body)
                        .flatten()
                        .any(|it| it.number != interned_data::LOG_MESSAGE_BODY)
            }
            TRACE_UUID => {
                // The viewer caches traces by their uuid. A negative part is no file of a series.
                let (uuid, selection) =
                    (TraceUuid::decode(field.body).unwrap_or_default(), &self.choice.selection);
                let parts = [selection.times.start, selection.times.end, selection.min_nanos];
                let lsb = Some((parts.into_iter().fold(uuid.lsb() as u64, mix) | 1 << 63) as i64);
                message::encode(TRACE_UUID, &TraceUuid { lsb, ..uuid }, out);
                return Ok(true);
            }
            TRACE_ATTRIBUTES if Description::parse(field.body).is_some() => {
                // Counts of losses and of CPU time then start with the selection.
                let mut description = Description::parse(field.body).unwrap_or_default();
                let from = self.choice.selection.times.start;
                description.start.iter_mut().for_each(|start| start.nanos = start.nanos.max(from));
                out.extend_from_slice(body(pick(&description.to_trace(), [PACKET])?[0]));
                return Ok(true);
            }
            _ => true,
        };
        if is_needed {
            out.extend_from_slice(field.whole);
        }
        Ok(is_needed)
    }

    fn needs_track(&mut self, descriptor: &[u8]) -> Result<bool, Damage> {
        use track_descriptor::{COUNTER, NAME, PROCESS, THREAD, UUID};

        let [uuid, name, process, thread, counter] =
            pick(descriptor, [UUID, NAME, PROCESS, THREAD, COUNTER])?;
        let (uuid, uuids) = (number(uuid), &self.choice.uuids);
        if number(pick(body(counter), [counter_descriptor::IS_INCREMENTAL])?[0]) != 0 {
            self.incremental_counters.insert(uuid);
        }
        // The viewer draws a slice without an end up to there.
        if self.choice.has_unfinished && body(name) == counter::END.as_bytes() {
            self.end_marks.insert(uuid);
            return Ok(true);
        }
        let salted = uuid ^ salt_of_machine(self.current.0.0);
        Ok(process.or(thread).is_some() || uuids.contains(&uuid) || uuids.contains(&salted))
    }

    fn copy_event(
        &mut self,
        event: &[u8],
        is_chosen: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool, Damage> {
        use track_event::*;

        let (sequence, salt) = (&mut self.current.1, salt_of_machine(self.current.0.0));
        let uuid = pick(event, [TRACK_UUID])?[0].map_or(sequence.default_uuid, |it| it.value);
        let is_kept = is_chosen || self.end_marks.contains(&uuid);
        let mut copy = Vec::new();
        for field in fields(event).flatten() {
            match field.number {
                TIMESTAMP_DELTA_US => {
                    sequence.micros = sequence.micros.wrapping_add(field.value);
                    if is_kept {
                        uint64::encode(
                            TIMESTAMP_DELTA_US,
                            &std::mem::take(&mut sequence.micros),
                            &mut copy,
                        );
                    }
                }
                COUNTER_VALUE | DOUBLE_COUNTER_VALUE
                    if self.incremental_counters.contains(&uuid) =>
                {
                    let owed = sequence.counters.entry(uuid).or_default();
                    *owed += if field.number == COUNTER_VALUE {
                        field.value as i64 as f64
                    } else {
                        f64::from_bits(field.value)
                    };
                    if is_kept {
                        double::encode(DOUBLE_COUNTER_VALUE, &std::mem::take(owed), &mut copy);
                    }
                }
                _ if !is_kept => {}
                // These are sums too, and a wrong one is worse than none.
                EXTRA_COUNTER_VALUES
                | EXTRA_DOUBLE_COUNTER_VALUES
                | THREAD_TIME_DELTA_US
                | THREAD_INSTRUCTION_COUNT_DELTA => {}
                FLOW_IDS if self.choice.ends_flow(self.number, field.value ^ salt) => {
                    fixed64::encode(TERMINATING_FLOW_IDS, &field.value, &mut copy);
                }
                FLOW_IDS_OLD if self.choice.ends_flow(self.number, field.value ^ salt) => {
                    uint64::encode(TERMINATING_FLOW_IDS_OLD, &field.value, &mut copy);
                }
                _ => copy.extend_from_slice(field.whole),
            }
        }
        if is_kept {
            bytes::encode(TRACK_EVENT, &copy, out);
        }
        Ok(is_kept)
    }
}
