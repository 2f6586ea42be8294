//! Turns packets into events that no longer depend on their sequences, in the order of the file.

mod annotations;
mod authorship;
mod chrome;
mod clocks;
mod code;
mod gpu;
mod interned;
mod json_event;
mod packet;
mod sites;
mod stacks;
mod track_event;
mod tracks;
mod usual_event;

use std::sync::Arc;

use authorship::Authorship;
pub(super) use clocks::Timing;
use clocks::{BOOTTIME, SequenceClocks, SharedClocks};
use code::LineTable;
use foldhash::HashMap;
use interned::Interned;
use json_event::JsonState;
pub(crate) use packet::Decoding;
use solco_format::description::Description;
use solco_format::field::trace_packet::*;
use solco_format::field::{
    thread_descriptor, trace_packet_defaults, track_descriptor, track_event_defaults,
};
use solco_format::hash::SPREAD;
use solco_format::wire::{Damage, fields, lost_in_statistics, number, pick};
use stacks::SampledThreads;
use tracks::Tracks;

use super::budget::Budget;
use super::event::{Block, Event, FOREIGN, Site, Track};
use super::omissions::{Omission, Omissions};
use super::recordings::Recordings;

const MAX_SEQUENCES: usize = 1 << 19;
const MAX_MACHINES: usize = 256;

/// That of its machine, and then its own.
pub(crate) type SequenceId = (u32, u32);

/// Where a packet starts, and how many come before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub offset: u64,
    pub number: u64,
}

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

    #[inline(always)]
    fn salt(&self) -> u64 {
        salt_of_machine(self.id)
    }
}

/// Makes a machine's ids differ from those of any other.
#[inline(always)]
pub(crate) fn salt_of_machine(id: u32) -> u64 {
    u64::from(id).wrapping_mul(SPREAD)
}

/// Takes a decoder's events.
pub(super) trait EventSink {
    /// Whether it wants all events that were recorded at their time. If not, it wants none of them. The decoder may
    /// push them to the block, or pass over them, without asking.
    const TAKES_PRESENT: bool = true;

    /// Tells of so many of those, which follow each other from `time` on.
    fn note_present(&mut self, _pid: u32, _time: u64, _count: u64) {}

    /// Whether to take the event of packet `number`, which is of this process and at this time.
    fn wants(&mut self, pid: u32, time: u64, timing: Timing, number: u64) -> bool;

    /// Where to put what the next event refers to.
    fn block(&mut self) -> &mut Block;

    fn take(&mut self, event: Event);

    /// Says that the next packet is of another sequence. It has no place if it is inside a compressed one.
    fn turn_to(&mut self, _: SequenceId, _: Option<Place>) {}
}

impl EventSink for Block {
    fn wants(&mut self, _: u32, _: u64, _: Timing, _: u64) -> bool {
        true
    }

    fn block(&mut self) -> &mut Block {
        self
    }

    fn take(&mut self, event: Event) {
        self.push(event);
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    /// Most packets follow one of the same sequence, which is kept out of the map.
    current: (SequenceId, Box<Sequence>),
    sequences: HashMap<SequenceId, Box<Sequence>>,
    /// That sequence's, likewise.
    machine: Machine,
    machines: HashMap<u32, Machine>,
    /// That of the latest packet.
    pub number: u64,
    has_foreign_events: bool,
    /// For ends, whose sites need none.
    no_track: Arc<Track>,
    authorship: Authorship,
    json: JsonState,
    lines: LineTable,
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
            lines: self.lines,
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

    /// Gives the site's thread the name that it has at the end of what was read.
    pub fn rename(&self, site: &mut Arc<Site>) {
        let tracks = &self.machines.get(&0).unwrap_or(&self.machine).tracks;
        if let Some(track) = tracks.renamed(&site.track) {
            let texts = [site.name.clone(), site.category.clone()];
            *site = Site::new(texts, track, site.writer, site.syntax.clone(), &self.budget)
                .unwrap_or(Arc::clone(site));
        }
    }

    pub fn unix_offset(&self) -> Option<u64> {
        self.machines.get(&0).unwrap_or(&self.machine).clocks.unix_offset()
    }

    /// Whether they can be decoded in any order. solco's describe all that they use.
    pub fn are_sequences_independent(&self) -> bool {
        !self.has_foreign_events
            && self.machines.is_empty()
            && self.machine.clocks.is_on_boot_clock()
    }

    #[inline(never)]
    fn switch_to(&mut self, id: SequenceId) -> Result<(), Damage> {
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
        sequence.has_state &= !dropped;
        if cleared || flags & SEQ_INCREMENTAL_STATE_CLEARED != 0 {
            let is_solcos = self.authorship.is_solcos_opening(packet)?;
            *sequence = Sequence {
                clocks: std::mem::take(&mut sequence.clocks),
                has_state: true,
                is_solcos,
                pid: if is_solcos { sequence.pid } else { FOREIGN },
                thread: sequence.thread,
                interned: Interned::new(is_solcos),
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
            MODULE_SYMBOLS => self.lines.add(body, &self.budget)?,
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
                sequence.interned.writer = sequence.default_uuid;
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
            | SERVICE_EVENT
            | EXTENSION_DESCRIPTOR
            | UI_STATE
            | FIRST_PACKET_ON_SEQUENCE
            | TRACE_UUID
            | TRACK_EVENT_RANGE_OF_INTEREST
            | CHROME_TRIGGER
            | TRACE_PROVENANCE
            | GPU_INFO => {}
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
