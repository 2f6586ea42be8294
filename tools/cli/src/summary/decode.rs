//! Follows each packet sequence's clock and names. The types hold only the fields it needs.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use prost::Message;

use super::slices::{Edge, NameId, Slices};
use super::statistics::Statistics;
use crate::packets::{Damage, TraceStats};

const STATE_CLEARED: u32 = 1;
const SLICE_BEGIN: u32 = 1;
const SLICE_END: u32 = 2;
const MAX_INTERNED: usize = 4_000_000;

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = "6")]
    clocks: Option<ClockSnapshot>,
    #[prost(uint64, tag = "8")]
    timestamp: u64,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "11")]
    event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    flags: u32,
    #[prost(message, optional, tag = "35")]
    stats: Option<TraceStats>,
    #[prost(message, optional, tag = "53")]
    gpu_stage: Option<GpuStage>,
    #[prost(uint32, optional, tag = "58")]
    clock: Option<u32>,
    #[prost(message, optional, tag = "59")]
    defaults: Option<Defaults>,
}

#[derive(Message)]
struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    clocks: Vec<Clock>,
}

#[derive(Message)]
struct Clock {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint64, tag = "2")]
    timestamp: u64,
    #[prost(bool, tag = "3")]
    is_incremental: bool,
    #[prost(uint64, optional, tag = "4")]
    unit_nanos: Option<u64>,
}

/// TrackEventDefaults has the same number for its track.
#[derive(Message)]
struct TrackEvent {
    #[prost(uint32, tag = "9")]
    kind: u32,
    #[prost(uint64, optional, tag = "10")]
    name_iid: Option<u64>,
    #[prost(uint64, optional, tag = "11")]
    track: Option<u64>,
    #[prost(bytes = "vec", tag = "23")]
    name: Vec<u8>,
}

#[derive(Message)]
struct Defaults {
    #[prost(message, optional, tag = "11")]
    event: Option<TrackEvent>,
    #[prost(uint32, optional, tag = "58")]
    clock: Option<u32>,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, repeated, tag = "2")]
    event_names: Vec<Named>,
    #[prost(message, repeated, tag = "24")]
    gpu_names: Vec<Named>,
}

#[derive(Message)]
struct Named {
    #[prost(uint64, tag = "1")]
    iid: u64,
    #[prost(bytes = "vec", tag = "2")]
    name: Vec<u8>,
}

#[derive(Message)]
struct GpuStage {
    #[prost(uint64, tag = "2")]
    duration: u64,
    #[prost(uint64, tag = "14")]
    stage_iid: u64,
}

#[derive(Default)]
struct Sequence {
    default_clock: Option<u32>,
    default_track: u64,
    incremental: Option<Clock>,
    /// By whether it is a GPU stage's, and iid.
    names: HashMap<(bool, u64), NameId>,
}

#[derive(Default)]
pub struct Decoder {
    sequences: HashMap<u32, Sequence>,
    interned: usize,
    slices: Slices,
    lost: u64,
}

impl Sequence {
    fn nanos(&mut self, packet: &Packet) -> u64 {
        match self
            .incremental
            .as_mut()
            .filter(|clock| Some(clock.id) == packet.clock.or(self.default_clock))
        {
            Some(clock) => {
                clock.timestamp = clock.timestamp.wrapping_add(packet.timestamp);
                clock.timestamp.wrapping_mul(clock.unit_nanos.unwrap_or(1))
            }
            None => packet.timestamp,
        }
    }
}

impl Decoder {
    pub fn packet(&mut self, bytes: &[u8]) -> Result<()> {
        let mut packet = Packet::decode(bytes).map_err(|_| Damage("a packet is malformed"))?;
        ensure!(
            self.interned + 16 * self.sequences.len() <= MAX_INTERNED,
            Damage("it has too many sequences and names")
        );
        let (sequence, slices) =
            (self.sequences.entry(packet.sequence).or_default(), &mut self.slices);
        if packet.flags & STATE_CLEARED != 0 {
            self.interned -= std::mem::take(sequence).names.len();
        }
        if let Some(Defaults { event, clock }) = packet.defaults.take() {
            sequence.default_clock = clock;
            sequence.default_track = event.and_then(|event| event.track).unwrap_or(0);
        }
        if let Some(InternedData { event_names, gpu_names }) = packet.interned.take() {
            for (is_gpu, names) in [(false, event_names), (true, gpu_names)] {
                for Named { iid, name } in names {
                    let prefix = if is_gpu { "GPU: " } else { "" };
                    let id = slices.name(&format!("{prefix}{}", String::from_utf8_lossy(&name)));
                    self.interned +=
                        usize::from(sequence.names.insert((is_gpu, iid), id).is_none());
                }
            }
        }
        let nanos = sequence.nanos(&packet);
        if let Some(clock) =
            packet.clocks.and_then(|it| it.clocks.into_iter().find(|clock| clock.is_incremental))
        {
            sequence.incremental = Some(clock);
        }
        self.lost = packet.stats.map_or(self.lost, |stats| stats.lost());
        if let Some(stage) = packet.gpu_stage
            && let Some(name) = sequence.names.get(&(true, stage.stage_iid))
        {
            slices.whole(*name, stage.duration);
        }

        let Some(event) = packet.event else { return Ok(()) };
        let edge = match event.kind {
            SLICE_BEGIN => {
                let interned =
                    event.name_iid.and_then(|iid| sequence.names.get(&(false, iid)).copied());
                Edge::Begin(
                    interned.unwrap_or_else(|| slices.name(&String::from_utf8_lossy(&event.name))),
                )
            }
            SLICE_END => Edge::End,
            _ => return Ok(()),
        };
        match event.track {
            None => slices.on_thread(sequence.default_track, nanos, edge),
            Some(track) => slices.on_other_track(track, nanos, edge),
        }
    }

    /// The number of lost events, and the figures by name.
    pub fn finish(self) -> (u64, Vec<(String, Statistics)>) {
        (self.lost, self.slices.finish())
    }
}
