//! Turns packets into events that no longer depend on their sequences, in the order of the file.

mod arguments;
mod authorship;
mod chrome;
mod clocks;
mod event;
mod gpu;
mod interned;
mod json_event;
mod stacks;
mod track_event;
mod tracks;

use std::sync::Arc;

pub(super) use arguments::tracing_span_id;
use authorship::Authorship;
pub(super) use clocks::Timing;
use clocks::{BOOTTIME, SequenceClocks, SharedClocks};
pub(super) use event::{Details, Event, FOREIGN, Label, What};
use foldhash::HashMap;
use interned::Interned;
use json_event::JsonState;
use solco_format::description::Description;
use solco_format::field::trace_packet::*;
use solco_format::field::{
    thread_descriptor, trace_packet_defaults, track_descriptor, track_event_defaults,
};
use solco_format::hash::mix;
use solco_format::wire::{Damage, Field, fields, lost_in_statistics, number, pick};
use stacks::SampledThreads;
pub(super) use tracks::Track;
use tracks::Tracks;

use super::budget::Budget;
use super::omissions::{Omission, Omissions};
use super::recordings::Recordings;

const MAX_SEQUENCES: usize = 1 << 19;
const MAX_MACHINES: usize = 256;
const MAX_INTERNED_BYTES: usize = 512 << 20;

#[derive(Default)]
struct Sequence {
    clocks: SequenceClocks,
    has_state: bool,
    default_clock: u32,
    default_uuid: u64,
    /// The track of `default_uuid`, once it has been needed.
    default_track: Option<Arc<Track>>,
    is_solcos: bool,
    /// The process that one of solco's has last described, or `FOREIGN`.
    pid: u32,
    /// The pid and tid of the thread that another producer's has last described.
    thread: Option<(u32, u64)>,
    /// The sum of `timestamp_delta_us`.
    micros: Option<u64>,
    /// Whether it names sampled threads. Its events may then be about other processes.
    has_samples: bool,
    interned: Interned,
}

/// What the sequences of one machine share. `traced` can collect from several.
#[derive(Default)]
struct Machine {
    id: u32,
    clocks: SharedClocks,
    tracks: Tracks,
    sampled: SampledThreads,
}

impl Machine {
    fn start_again(self) -> Self {
        let (clocks, tracks) = (self.clocks.start_again(), self.tracks.start_again());
        Self { id: self.id, clocks, tracks, sampled: SampledThreads::default() }
    }

    /// Changes the event's ids, so that they are not those of any other machine.
    fn salt(&self, event: &mut Event) {
        let salt = |id: &mut u64| *id ^= if *id == 0 { 0 } else { mix(0, self.id.into()) };
        salt(&mut event.uuid);
        if let What::Begin { writer, .. } | What::Instant { writer, .. } = &mut event.what {
            salt(writer);
        }
        if let Some(details) = &mut event.details {
            details.flows.iter_mut().for_each(|(id, _)| salt(id));
            [&mut details.task, &mut details.parent_task, &mut details.span]
                .into_iter()
                .for_each(salt);
        }
    }
}

/// The fields of a TracePacket that matter here.
#[derive(Default)]
struct Packet<'a> {
    timestamp: Option<u64>,
    clock: Option<u32>,
    /// The id of its machine, and then that of its sequence.
    sequence: (u32, u32),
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
    current: ((u32, u32), Box<Sequence>),
    sequences: HashMap<(u32, u32), Box<Sequence>>,
    /// That sequence's, likewise.
    machine: Machine,
    machines: HashMap<u32, Machine>,
    interned_bytes: usize,
    authorship: Authorship,
    json: JsonState,
    pub budget: Budget,
    /// What the trace's statistics say.
    pub events_lost: u64,
    recordings: Recordings,
    pub omissions: Omissions,
}

impl Decoder {
    /// A decoder for another reading, which knows from the start what only the whole trace tells.
    pub fn start_again(self) -> Self {
        Self {
            machines: (self.machines.into_values().chain([self.machine]))
                .map(|machine| (machine.id, machine.start_again()))
                .collect(),
            authorship: self.authorship.start_again(),
            budget: self.budget,
            events_lost: self.events_lost,
            ..Self::default()
        }
        .on_first_machine()
    }

    fn on_first_machine(mut self) -> Self {
        self.machine = self.machines.remove(&0).unwrap_or_default();
        self
    }

    /// Whether it would have decoded anything differently, had it known the whole trace.
    pub fn has_guessed(&self) -> bool {
        let mut machines = self.machines.values().chain([&self.machine]);
        self.authorship.has_guessed()
            || machines.any(|it| it.clocks.has_guessed || it.tracks.has_guessed)
    }

    /// Call it once the whole trace is read.
    pub fn take_recordings(&mut self) -> Recordings {
        self.recordings.find_processes(|uuid| {
            let mut machines = [&mut self.machine].into_iter().chain(self.machines.values_mut());
            machines.find_map(|machine| Some(machine.tracks.get(uuid)?.pid))
        });
        std::mem::take(&mut self.recordings)
    }

    /// Gives the thread of `event` the name that it has at the end of what was read.
    pub fn rename(&self, event: &mut Event) {
        if let What::Begin { track, .. }
        | What::Instant { track, .. }
        | What::Complete { track, .. }
        | What::Delegation { track, .. } = &mut event.what
        {
            self.machines.get(&0).unwrap_or(&self.machine).tracks.rename(event.uuid, track);
        }
    }

    /// Returns the packet's field with compressed packets, if it has one.
    #[inline(always)]
    pub fn packet<'a>(
        &mut self,
        bytes: &'a [u8],
        sink: &mut impl EventSink,
    ) -> Result<Option<Field<'a>>, Damage> {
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
        }
        let is_usable = packet.flags & SEQ_NEEDS_INCREMENTAL_STATE == 0 || self.current.1.has_state;
        if (packet.has_more || packet.flags & SEQ_INCREMENTAL_STATE_CLEARED != 0 || !is_usable)
            && !self.prepare(bytes, packet.flags)?
        {
            return Ok(None);
        }
        let sequence = &mut *self.current.1;
        let clock = packet.clock.unwrap_or(sequence.default_clock);
        let shared = &mut self.machine.clocks;
        let time = packet.timestamp.and_then(|it| sequence.clocks.advance(clock, it, shared));
        let is_plain = sequence.is_solcos && !sequence.has_samples && packet.sequence.0 == 0;
        match (packet.event, time) {
            (None, _) => {}
            (Some((TRACK_EVENT, body)), Some(time)) if is_plain => {
                if sink.wants(sequence.pid, time, sequence.clocks.timing(time)) {
                    self.track_event(body, time)?.into_iter().for_each(|event| sink.take(event));
                }
            }
            (Some((number, body)), time) => self.other_event(number, body, time, sink)?,
        }
        Ok(None)
    }

    #[inline(never)]
    fn other_event(
        &mut self,
        number: u32,
        body: &[u8],
        time: Option<u64>,
        sink: &mut impl EventSink,
    ) -> Result<(), Damage> {
        let is_foreign = number == TRACK_EVENT && !self.current.1.is_solcos;
        let own_time = if is_foreign { self.time_in_event(body)? } else { None };
        let Some(time) = own_time.or(time) else {
            self.omissions.count(Omission::WithoutTime);
            return Ok(());
        };
        let event = match number {
            TRACK_EVENT => self.track_event(body, time)?.map(|event| {
                let track = self.machine.tracks.get(event.uuid).filter(|it| it.sleeper.is_some());
                Event { pid: track.filter(|_| !is_foreign).map_or(event.pid, |it| it.pid), ..event }
            }),
            GPU_RENDER_STAGE_EVENT => self.gpu_stage(body, time)?,
            PERF_SAMPLE => self.stack_sample(body, time)?,
            _ => self.state_change(body, time)?,
        };
        // Only solco's sequences are written out soon after their time.
        let timing = if is_foreign { Timing::Unknown } else { self.current.1.clocks.timing(time) };
        if let Some(mut event) = event.filter(|event| sink.wants(event.pid, time, timing)) {
            if self.machine.id != 0 {
                self.machine.salt(&mut event);
            }
            sink.take(event);
        }
        Ok(())
    }

    #[inline(never)]
    fn switch_to(&mut self, id: (u32, u32)) -> Result<(), Damage> {
        let next = self.sequences.remove(&id).unwrap_or_default();
        let (earlier, sequence) = std::mem::replace(&mut self.current, (id, next));
        self.sequences.insert(earlier, sequence);
        if id.0 != self.machine.id {
            let next = Machine { id: id.0, ..self.machines.remove(&id.0).unwrap_or_default() };
            self.machines.insert(earlier.0, std::mem::replace(&mut self.machine, next));
        }
        if self.sequences.len() > MAX_SEQUENCES {
            Err(Damage("it has over 500,000 packet sequences"))
        } else if self.machines.len() >= MAX_MACHINES {
            Err(Damage("it is from over 256 machines"))
        } else {
            Ok(())
        }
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
            let is_solcos = self.authorship.is_solcos_opening(packet)?;
            *sequence = Sequence {
                clocks: std::mem::take(&mut sequence.clocks),
                has_state: true,
                is_solcos,
                pid: if is_solcos { sequence.pid } else { FOREIGN },
                thread: sequence.thread,
                ..Sequence::default()
            };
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
                self.machine.sampled.add_tree(body)?;
            }
            CHROME_EVENTS => {
                let has_events = self.authorship.add_bundle(body)?;
                self.omissions.add(Omission::Packet(CHROME_EVENTS), has_events.into());
            }
            TRACE_ATTRIBUTES => {
                if let Some(mut part) = Description::parse(body) {
                    let start = part.start.as_mut().map(|it| &mut it.nanos);
                    for nanos in start.into_iter().chain(&mut part.end_nanos) {
                        *nanos = self.machine.clocks.trace_time(BOOTTIME, *nanos);
                    }
                    self.recordings.add(part);
                }
            }
            THREAD_DESCRIPTOR => self.describe_thread(body)?,
            CLOCK_SNAPSHOT => sequence.clocks.add_snapshot(body, &mut self.machine.clocks)?,
            INTERNED_DATA => sequence.interned.add(body, &self.budget)?,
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
                let Machine { tracks, sampled, .. } = &mut self.machine;
                let (uuid, track) = tracks.describe(body, sampled, &self.budget)?;
                sequence.default_track.take_if(|_| uuid == sequence.default_uuid);
                if sequence.is_solcos && track.pid != 0 && track.sleeper.is_none() {
                    sequence.pid = track.pid;
                } else if !sequence.is_solcos
                    && let [Some(thread)] = pick(body, [track_descriptor::THREAD])?
                {
                    self.describe_thread(thread.body)?;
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
            | TRACK_EVENT_RANGE_OF_INTEREST
            | CHROME_TRIGGER
            | TRACE_PROVENANCE
            | GPU_INFO => {}
            // The manual says that the reader does not give solco's heap profile.
            PROFILE_PACKET if sequence.is_solcos => {}
            other => self.omissions.count(Omission::Packet(other)),
        }
        Ok(())
    }

    /// Makes it the thread of the sequence's events that name no track.
    fn describe_thread(&mut self, descriptor: &[u8]) -> Result<(), Damage> {
        let thread = tracks::thread_of(descriptor)?;
        self.machine.tracks.of_thread(thread.pid, thread.tid, &thread.name, &self.budget)?;
        self.current.1.thread = Some((thread.pid, thread.tid));
        let [reference] = pick(descriptor, [thread_descriptor::REFERENCE_TIMESTAMP_US])?;
        self.current.1.micros = Some(number(reference));
        Ok(())
    }
}
