//! A packet sequence: its running clock, and what it has already interned and described.

use std::collections::HashSet;

use super::proto::clock_snapshot::Clock;
use super::proto::{
    ChromeEventBundle, ChromeMetadata, ClockSnapshot, ProcessDescriptor, ThreadDescriptor,
    TracePacket, TracePacketDefaults, TrackDescriptor, TrackEventDefaults,
};
use super::thread::Thread;
use super::wire::{Packets, field};
use super::{Options, Process, gpu};

const REALTIME: u32 = 1;
const BOOTTIME: u32 = 6;
/// The first id that a sequence may define for itself.
const INCREMENTAL: u32 = 64;
const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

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

pub(super) struct Sequence {
    id: Option<u32>,
    flags: Option<u32>,
    /// Whether the opening packets are written.
    pub is_open: bool,
    /// The incremental clock. It never goes back, not even on reopening: the viewer would refuse
    /// the snapshot.
    pub nanos: u64,
    /// By `interning::slot`.
    pub sites: Bits,
    pub run_time_names: Bits,
    pub tracks: HashSet<u64>,
    pub gpu: gpu::Interned,
}

impl Sequence {
    pub fn new(index: usize, options: &Options, process: &Process) -> Self {
        Self {
            id: options.first_sequence_id.map(|first| first + index as u32),
            flags: options.may_lose_packets.then_some(NEEDS_STATE),
            is_open: false,
            nanos: process.start_nanos,
            sites: Bits::default(),
            run_time_names: Bits::default(),
            tracks: HashSet::new(),
            gpu: gpu::Interned::default(),
        }
    }

    /// Makes the next packets independent of all earlier ones.
    pub fn close(&mut self) {
        self.is_open = false;
        self.sites.0.clear();
        self.run_time_names.0.clear();
        self.tracks.clear();
        self.gpu = gpu::Interned::default();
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
        };
        let mut clocks = vec![clock(BOOTTIME, self.nanos), clock(INCREMENTAL, self.nanos)];
        if thread.is_none() {
            let since_start = self.nanos - process.start_nanos;
            clocks.push(clock(REALTIME, process.start_unix_nanos.saturating_add(since_start)));
        }
        let track_uuid = Some(thread.map_or(process.uuid, |thread| thread.uuid));
        out.packet(&TracePacket {
            sequence_flags: Some(STATE_CLEARED),
            clock_snapshot: Some(ClockSnapshot { clocks }),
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
            let descriptor = ThreadDescriptor { pid, tid: Some(thread.tid as i64), thread_name };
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
    #[inline(always)]
    pub fn sign(&self, out: &mut Packets) {
        if let Some(id) = self.id {
            out.uint(field::packet::SEQUENCE_ID, id.into());
        }
        if let Some(flags) = self.flags {
            out.uint(field::packet::SEQUENCE_FLAGS, flags.into());
        }
    }

    /// Writes a packet at `time`, whose other fields `body` writes.
    #[inline(always)]
    pub fn timed_packet(&mut self, out: &mut Packets, time: Time, body: impl FnOnce(&mut Packets)) {
        out.message(field::PACKET, |out| {
            match time {
                Time::Running(nanos) if nanos >= self.nanos => {
                    out.uint(field::packet::TIMESTAMP, nanos - self.nanos);
                    self.nanos = nanos;
                }
                _ => {
                    out.uint(field::packet::TIMESTAMP, time.nanos());
                    out.uint(field::packet::CLOCK_ID, BOOTTIME.into());
                }
            }
            self.sign(out);
            body(out);
        });
    }
}
