//! Turns packets into events that no longer depend on their sequences, in the order of the file.

mod arguments;
mod clocks;
mod event;
mod gpu;
mod interned;
mod stacks;
mod track_event;
mod tracks;

use std::sync::Arc;

pub(super) use arguments::tracing_span_id;
pub(super) use clocks::Timing;
use clocks::{BuiltinClocks, SequenceClocks};
pub(super) use event::{Details, Event, Label, What};
use foldhash::HashMap;
use interned::Interned;
use solco_format::description::Description;
use solco_format::field::trace_packet::*;
use solco_format::field::track_event::{TIMESTAMP_ABSOLUTE_US, TIMESTAMP_DELTA_US};
use solco_format::field::{
    chrome_event_bundle, chrome_metadata, trace_packet_defaults, track_event_defaults,
};
use solco_format::vocabulary;
use solco_format::wire::{Damage, fields, lost_in_statistics, number, pick};
use stacks::SampledThreads;
pub(super) use tracks::Track;
use tracks::Tracks;

use super::omissions::{Omission, Omissions};
use super::recordings::Recordings;

const MAX_SEQUENCES: usize = 1 << 19;
const MAX_INTERNED_BYTES: usize = 512 << 20;

#[derive(Default)]
struct Sequence {
    clocks: SequenceClocks,
    has_state: bool,
    default_clock: u32,
    default_uuid: u64,
    /// The track of `default_uuid`, once it has been needed.
    default_track: Option<Arc<Track>>,
    /// The process that it has last described.
    pid: u32,
    /// Whether it names sampled threads. Its events may then be about other processes.
    has_samples: bool,
    interned: Interned,
}

/// The fields of a TracePacket that matter here.
#[derive(Default)]
struct Packet<'a> {
    timestamp: Option<u64>,
    clock: Option<u32>,
    sequence: u32,
    flags: u64,
    /// The number and the body of the field with its event.
    event: Option<(u32, &'a [u8])>,
    /// Whether it has any other field that is not to be ignored.
    has_more: bool,
}

/// Takes a decoder's events.
pub(super) trait EventSink {
    /// Whether to decode the next event, which is of this process and at this time. Each reading of a trace
    /// asks about the same events.
    fn wants(&mut self, pid: u32, time: u64, timing: Timing) -> bool;

    fn take(&mut self, event: Event);
}

#[derive(Default)]
pub(super) struct Decoder {
    /// Most packets follow one of the same sequence, which is kept out of the map.
    current: (u32, Box<Sequence>),
    sequences: HashMap<u32, Box<Sequence>>,
    interned_bytes: usize,
    clocks: BuiltinClocks,
    tracks: Tracks,
    sampled: SampledThreads,
    /// Whether solco wrote the trace, so that its ways of marking things hold.
    is_solcos: bool,
    /// What the trace's statistics say.
    pub events_lost: u64,
    recordings: Recordings,
    pub omissions: Omissions,
}

impl Decoder {
    /// A decoder for another reading, which knows from the start what only the whole trace tells.
    pub fn start_again(self) -> Self {
        let Self { tracks, is_solcos, events_lost, .. } = self;
        Self { tracks: tracks.start_again(), is_solcos, events_lost, ..Self::default() }
    }

    /// Call it once the whole trace is read.
    pub fn take_recordings(&mut self) -> Recordings {
        self.recordings.find_processes(|uuid| Some(self.tracks.get(uuid)?.pid));
        std::mem::take(&mut self.recordings)
    }

    /// Gives the thread of `event` the name that it has at the end of what was read.
    pub fn rename(&self, event: &mut Event) {
        if let What::Begin { track, .. }
        | What::Instant { track, .. }
        | What::Delegation { track, .. } = &mut event.what
        {
            self.tracks.rename(event.uuid, track);
        }
    }

    /// Returns the packet's field `compressed_packets`, if it has one.
    #[inline(always)]
    pub fn packet<'a>(
        &mut self,
        bytes: &'a [u8],
        sink: &mut impl EventSink,
    ) -> Result<Option<&'a [u8]>, Damage> {
        let mut packet = Packet::default();
        for field in fields(bytes) {
            let field = field?;
            match field.number {
                TIMESTAMP => packet.timestamp = Some(field.value),
                TRUSTED_PACKET_SEQUENCE_ID => packet.sequence = field.value as u32,
                TRACK_EVENT
                | GPU_RENDER_STAGE_EVENT
                | PERF_SAMPLE
                | GENERIC_KERNEL_TASK_STATE_EVENT => {
                    packet.event = Some((field.number, field.body))
                }
                SEQUENCE_FLAGS => packet.flags |= field.value,
                TIMESTAMP_CLOCK_ID => packet.clock = Some(field.value as u32),
                COMPRESSED_PACKETS => return Ok(Some(field.body)),
                // Who sent it, as the daemon adds to every packet.
                TRUSTED_UID | TRUSTED_PID | MACHINE_ID => {}
                _ => packet.has_more = true,
            }
        }
        if packet.sequence != self.current.0 {
            self.switch_to(packet.sequence)?;
        }
        let is_usable = packet.flags & SEQ_NEEDS_INCREMENTAL_STATE == 0 || self.current.1.has_state;
        if (packet.has_more || packet.flags & SEQ_INCREMENTAL_STATE_CLEARED != 0 || !is_usable)
            && !self.prepare(bytes, packet.flags)?
        {
            return Ok(None);
        }
        let sequence = &mut *self.current.1;
        let clock = packet.clock.unwrap_or(sequence.default_clock);
        let time = packet.timestamp.and_then(|it| sequence.clocks.advance(clock, it, &self.clocks));
        match (packet.event, time) {
            (None, _) => {}
            (Some((TRACK_EVENT, body)), Some(time)) if !sequence.has_samples => {
                if sink.wants(sequence.pid, time, sequence.clocks.timing(time)) {
                    self.track_event(body, time)?.into_iter().for_each(|event| sink.take(event));
                }
            }
            (Some((number, body)), Some(time)) => self.other_event(number, body, time, sink)?,
            (Some((number, body)), None) => {
                let times = [TIMESTAMP_DELTA_US, TIMESTAMP_ABSOLUTE_US];
                let is_legacy =
                    number == TRACK_EVENT && pick(body, times)?.iter().any(Option::is_some);
                self.omissions.count(if is_legacy {
                    Omission::LegacyEvent
                } else {
                    Omission::WithoutTime
                });
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn other_event(
        &mut self,
        number: u32,
        body: &[u8],
        time: u64,
        sink: &mut impl EventSink,
    ) -> Result<(), Damage> {
        let event = match number {
            TRACK_EVENT => self.track_event(body, time)?.map(|event| {
                let track = self.tracks.get(event.uuid).filter(|track| track.sleeper.is_some());
                Event { pid: track.map_or(event.pid, |track| track.pid), ..event }
            }),
            GPU_RENDER_STAGE_EVENT => self.gpu_stage(body, time)?,
            PERF_SAMPLE => self.stack_sample(body, time)?,
            _ => self.state_change(body, time)?,
        };
        if let Some(event) =
            event.filter(|event| sink.wants(event.pid, time, self.current.1.clocks.timing(time)))
        {
            sink.take(event);
        }
        Ok(())
    }

    #[inline(never)]
    fn switch_to(&mut self, id: u32) -> Result<(), Damage> {
        let next = self.sequences.remove(&id).unwrap_or_default();
        let (earlier, sequence) = std::mem::replace(&mut self.current, (id, next));
        self.sequences.insert(earlier, sequence);
        if self.sequences.len() > MAX_SEQUENCES {
            return Err(Damage("it has over 500,000 packet sequences"));
        }
        Ok(())
    }

    /// Takes in all of a packet but its event. Returns false if the packet cannot be used.
    #[inline(never)]
    fn prepare(&mut self, packet: &[u8], flags: u64) -> Result<bool, Damage> {
        let [cleared, dropped] =
            pick(packet, [INCREMENTAL_STATE_CLEARED, PREVIOUS_PACKET_DROPPED])?
                .map(|field| number(field) != 0);
        let sequence = &mut *self.current.1;
        self.interned_bytes -= sequence.interned.bytes;
        sequence.has_state &= !dropped;
        if cleared || flags & SEQ_INCREMENTAL_STATE_CLEARED != 0 {
            let (clocks, pid) = (std::mem::take(&mut sequence.clocks), sequence.pid);
            *sequence = Sequence { clocks, pid, has_state: true, ..Sequence::default() };
        }
        let is_usable = flags & SEQ_NEEDS_INCREMENTAL_STATE == 0 || sequence.has_state;
        if is_usable {
            fields(packet)
                .try_for_each(|field| field.and_then(|it| self.take_in(it.number, it.body)))?;
        } else {
            self.omissions.count(Omission::WithoutState);
        }
        self.interned_bytes += self.current.1.interned.bytes;
        if self.interned_bytes > MAX_INTERNED_BYTES {
            return Err(Damage("it has over 512 MiB of names"));
        }
        Ok(is_usable)
    }

    fn take_in(&mut self, field: u32, body: &[u8]) -> Result<(), Damage> {
        let sequence = &mut *self.current.1;
        match field {
            PROCESS_TREE => {
                sequence.has_samples = true;
                self.sampled.add_tree(body)?;
            }
            CHROME_EVENTS => self.chrome_events(body)?,
            TRACE_ATTRIBUTES => {
                Description::parse(body).into_iter().for_each(|it| self.recordings.add(it))
            }
            CLOCK_SNAPSHOT => sequence.clocks.add_snapshot(body, &mut self.clocks)?,
            INTERNED_DATA => sequence.interned.add(body)?,
            TRACE_STATS => self.events_lost = lost_in_statistics(body)?,
            TRACE_PACKET_DEFAULTS => {
                let [event, clock] = pick(
                    body,
                    [
                        trace_packet_defaults::TRACK_EVENT_DEFAULTS,
                        trace_packet_defaults::TIMESTAMP_CLOCK_ID,
                    ],
                )?;
                let [uuid] = pick(
                    event.map_or(&[], |event| event.body),
                    [track_event_defaults::TRACK_UUID],
                )?;
                (sequence.default_uuid, sequence.default_track) = (number(uuid), None);
                sequence.default_clock = number(clock) as u32;
            }
            TRACK_DESCRIPTOR => {
                let (uuid, track) = self.tracks.describe(body, &mut self.sampled)?;
                sequence.default_track.take_if(|_| uuid == sequence.default_uuid);
                if track.pid != 0 && track.sleeper.is_none() {
                    sequence.pid = track.pid;
                }
            }
            // `packet` and `prepare` deal with these.
            TRUSTED_UID
            | TIMESTAMP
            | TRUSTED_PACKET_SEQUENCE_ID
            | TRACK_EVENT
            | SEQUENCE_FLAGS
            | INCREMENTAL_STATE_CLEARED
            | PREVIOUS_PACKET_DROPPED
            | GPU_RENDER_STAGE_EVENT
            | TIMESTAMP_CLOCK_ID
            | PERF_SAMPLE
            | TRUSTED_PID
            | MACHINE_ID
            | GENERIC_KERNEL_TASK_STATE_EVENT => {}
            // These describe the trace or the machine, and hold no events.
            TRACE_CONFIG
            | FTRACE_STATS
            | SYNCHRONIZATION_MARKER
            | PROCESS_DESCRIPTOR
            | THREAD_DESCRIPTOR
            | SYSTEM_INFO
            | TRIGGER
            | PACKAGES_LIST
            | CHROME_METADATA
            | MODULE_SYMBOLS
            | SERVICE_EVENT
            | EXTENSION_DESCRIPTOR
            | UI_STATE
            | FIRST_PACKET_ON_SEQUENCE
            | TRACE_UUID
            | GPU_INFO => {}
            // The manual says that the reader does not give solco's heap profile.
            PROFILE_PACKET if self.is_solcos => {}
            other => self.omissions.count(Omission::Packet(other)),
        }
        Ok(())
    }

    fn chrome_events(&mut self, bundle: &[u8]) -> Result<(), Damage> {
        let mut has_events = false;
        for field in fields(bundle) {
            match field? {
                entry if entry.number == chrome_event_bundle::METADATA => {
                    let [name] = pick(entry.body, [chrome_metadata::NAME])?;
                    self.is_solcos |= name.is_some_and(|name| {
                        name.body.starts_with(vocabulary::OWN_PREFIX.as_bytes())
                    });
                }
                _ => has_events = true,
            }
        }
        if has_events {
            self.omissions.count(Omission::Packet(CHROME_EVENTS));
        }
        Ok(())
    }
}
