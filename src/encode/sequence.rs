//! A packet sequence: its running clock, and what it has already interned and described.

use std::cell::Cell;

use solco_format::description::text_attribute;
use solco_format::field::{trace, trace_packet, track_event};
use solco_format::hash::mix;
use solco_format::proto::clock_snapshot::Clock;
use solco_format::proto::track_event::Type;
use solco_format::proto::{
    BuiltinClock, ChromeEventBundle, ChromeMetadata, ClockSnapshot, ProcessDescriptor,
    ThreadDescriptor, TraceAttributes, TracePacket, TracePacketDefaults, TrackDescriptor,
    TrackEventDefaults,
};

use super::key_map::KeyMap;
use super::thread::Thread;
use super::wire::{Packets, Piece};
use super::{Options, Process, gpu};

const REALTIME: u32 = BuiltinClock::Realtime as u32;
pub(super) const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
/// The first id that a sequence may define for itself.
const INCREMENTAL: u32 = 64;
const STATE_CLEARED: u32 = trace_packet::SEQ_INCREMENTAL_STATE_CLEARED as u32;
const NEEDS_STATE: u32 = trace_packet::SEQ_NEEDS_INCREMENTAL_STATE as u32;
/// A sequence that has described this many tracks forgets them, and describes them again.
const MAX_REMEMBERED_TRACKS: usize = 4096;

/// When an event happened, in boot nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Time {
    /// About now, so it moves the sequence's clock on.
    Running(u64),
    /// Anywhere in time.
    Absolute(u64),
}

impl Time {
    pub fn nanos(self) -> u64 {
        let (Self::Running(nanos) | Self::Absolute(nanos)) = self;
        nanos
    }

    pub fn at_least(self, floor: u64) -> Self {
        match self {
            Self::Running(nanos) => Self::Running(nanos.max(floor)),
            Self::Absolute(nanos) => Self::Absolute(nanos.max(floor)),
        }
    }
}

/// A set of small numbers.
#[derive(Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    pub fn contains(&self, number: usize) -> bool {
        self.0.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 != 0)
    }

    /// Returns whether it is new.
    #[inline]
    pub fn insert(&mut self, number: usize) -> bool {
        let is_new = !self.contains(number);
        if is_new {
            self.0.resize(self.0.len().max(number / 64 + 1), 0);
            self.0[number / 64] |= 1 << (number % 64);
        }
        is_new
    }
}

/// The uuids of the tracks that a sequence has described lately.
#[derive(Default)]
pub(super) struct Described(KeyMap<()>);

impl Described {
    pub fn contains(&self, uuid: u64) -> bool {
        self.0.get(uuid).is_some()
    }

    /// Returns whether it is new.
    pub fn insert(&mut self, uuid: u64) -> bool {
        let is_new = !self.contains(uuid);
        if is_new {
            if self.0.len() == MAX_REMEMBERED_TRACKS {
                self.0 = KeyMap::default();
            }
            self.0.insert(uuid, ());
        }
        is_new
    }
}

pub(super) struct Sequence {
    id: Option<u32>,
    flags: Option<u32>,
    /// Whether the opening packets are written.
    pub is_open: bool,
    /// The incremental clock. It never goes back, not even on reopening: the viewer would refuse
    /// the snapshot.
    pub nanos: u64,
    process_uuid: u64,
    /// Different for each sequence of any trace.
    pub seed: u64,
    /// The fields that every packet has. Then those and the start of a TrackEvent, and those and a
    /// whole end.
    pub signature: Piece<8>,
    pub event_start: Piece<16>,
    pub scope_end: Piece<16>,
    /// What it has been told: by callsite id, by the name's iid, and by the template's index.
    pub sites: Bits,
    pub names: Bits,
    pub templates: Bits,
    pub has_own_keys: bool,
    /// The iid of its latest log message.
    pub last_log: Cell<u64>,
    pub tracks: Described,
    pub gpu: gpu::Interned,
    #[cfg(feature = "stacks")]
    pub samples: super::samples::Interned,
}

impl Sequence {
    pub fn new(index: usize, options: &Options, process: &Process, out: &mut Packets) -> Self {
        let id = options.first_sequence_id.map(|first| first + index as u32);
        let flags = options.may_lose_packets.then_some(NEEDS_STATE);
        let sign = |out: &mut Packets| {
            id.inspect(|id| out.uint(trace_packet::TRUSTED_PACKET_SEQUENCE_ID, (*id).into()));
            flags.inspect(|flags| out.uint(trace_packet::SEQUENCE_FLAGS, (*flags).into()));
        };
        let event = |out: &mut Packets, body: fn(&mut Packets)| {
            Piece::new(out, |out| {
                sign(out);
                out.message(trace_packet::TRACK_EVENT, body);
            })
        };
        let end = |out: &mut Packets| out.uint(track_event::TYPE, Type::SliceEnd as u64);
        Self {
            id,
            flags,
            is_open: false,
            nanos: process.start_nanos,
            process_uuid: process.uuid,
            seed: mix(mix(process.uuid, process.start_nanos), id.unwrap_or(index as u32).into()),
            // All fit, whatever the id.
            signature: Piece::new(out, sign).unwrap_or_default(),
            event_start: event(out, |_| ()).unwrap_or_default(),
            scope_end: event(out, end).unwrap_or_default(),
            sites: Bits::default(),
            names: Bits::default(),
            templates: Bits::default(),
            has_own_keys: false,
            last_log: Cell::new(0),
            tracks: Described::default(),
            gpu: gpu::Interned::default(),
            #[cfg(feature = "stacks")]
            samples: Default::default(),
        }
    }

    /// The track uuid for an id that the process gave out.
    #[inline(always)]
    pub fn uuid(&self, id: u64) -> u64 {
        self.process_uuid.wrapping_add(id)
    }

    /// Makes the next packets independent of all earlier ones.
    pub fn close(&mut self) {
        (self.is_open, self.has_own_keys) = (false, false);
        (self.sites, self.names, self.templates) = Default::default();
        (self.tracks, self.gpu, self.last_log) = Default::default();
        #[cfg(feature = "stacks")]
        self.samples.clear();
    }

    /// Writes the opening packets: the clock, the default track, and who is speaking.
    pub fn open(
        &mut self,
        out: &mut Packets,
        process: &Process,
        thread: Option<&Thread>,
        time: Time,
    ) {
        if let Time::Running(nanos) = time {
            self.nanos = self.nanos.max(nanos);
        }
        let clock = |id, nanos| Clock {
            clock_id: Some(id),
            timestamp: Some(nanos),
            is_incremental: (id == INCREMENTAL).then_some(true),
            ..Clock::default()
        };
        let mut clocks = vec![clock(BOOTTIME, self.nanos), clock(INCREMENTAL, self.nanos)];
        if thread.is_none() {
            let since_start = self.nanos - process.start_nanos;
            clocks.push(clock(REALTIME, process.start_unix_nanos.saturating_add(since_start)));
        }
        let track_uuid = Some(thread.map_or(process.uuid, |thread| thread.uuid));
        out.packet(&TracePacket {
            sequence_flags: Some(STATE_CLEARED),
            clock_snapshot: Some(ClockSnapshot { clocks, ..Default::default() }),
            trace_packet_defaults: Some(TracePacketDefaults {
                timestamp_clock_id: Some(INCREMENTAL),
                track_event_defaults: Some(TrackEventDefaults { track_uuid }),
            }),
            ..self.packet()
        });

        let pid = Some(process.pid as i32);
        let descriptor = ProcessDescriptor { pid, process_name: Some(process.name.clone()) };
        self.describe(
            out,
            TrackDescriptor {
                uuid: Some(process.uuid),
                process: Some(descriptor),
                ..Default::default()
            },
        );
        if let Some(thread) = thread {
            let thread_name = Some(thread.name.clone()).filter(|name| !name.is_empty());
            let descriptor = ThreadDescriptor {
                pid,
                tid: Some(thread.tid as i64),
                thread_name,
                ..Default::default()
            };
            self.describe(
                out,
                TrackDescriptor {
                    uuid: track_uuid,
                    thread: Some(descriptor),
                    ..Default::default()
                },
            );
        }
        if thread.is_none() && !process.metadata.is_empty() {
            self.write_metadata(out, process);
        }
        self.is_open = true;
    }

    fn write_metadata(&self, out: &mut Packets, process: &Process) {
        let entries = process.metadata.iter().cloned();
        let entry = |(key, value)| ChromeMetadata { name: Some(key), string_value: Some(value) };
        let chrome_events = Some(ChromeEventBundle { metadata: entries.map(entry).collect() });
        out.packet(&TracePacket { chrome_events, ..self.packet() });
        // Older viewers know only the first, and newer ones show that under "Chrome".
        let attribute = process.metadata.iter().map(|(key, value)| text_attribute(key, value));
        let trace_attributes = Some(TraceAttributes { attribute: attribute.collect() });
        out.packet(&TracePacket { trace_attributes, ..self.packet() });
    }

    /// An empty packet of this sequence, for prost.
    pub fn packet(&self) -> TracePacket {
        TracePacket {
            trusted_packet_sequence_id: self.id,
            sequence_flags: self.flags,
            ..Default::default()
        }
    }

    pub fn describe(&self, out: &mut Packets, descriptor: TrackDescriptor) {
        out.packet(&TracePacket { track_descriptor: Some(descriptor), ..self.packet() });
    }

    /// Writes the fields that every packet of this sequence has.
    pub fn sign(&self, out: &mut Packets) {
        out.raw(&self.signature.bytes[..self.signature.len.into()]);
    }

    /// Writes a packet at `time`, whose other fields `body` writes.
    pub fn timed_packet(&mut self, out: &mut Packets, time: Time, body: impl FnOnce(&mut Packets)) {
        out.message(trace::PACKET, |out| {
            match time {
                Time::Running(nanos) if nanos >= self.nanos => {
                    out.uint(trace_packet::TIMESTAMP, nanos - self.nanos);
                    self.nanos = nanos;
                }
                _ => {
                    out.uint(trace_packet::TIMESTAMP, time.nanos());
                    out.uint(trace_packet::TIMESTAMP_CLOCK_ID, BOOTTIME.into());
                }
            }
            self.sign(out);
            body(out);
        });
    }
}
