//! Reads packets in the order of the file.

use std::collections::HashMap;

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::proto::{ClockSnapshot, Packet, TraceStats, TrackEvent};
use super::sequence::{BOOTTIME, IncrementalState, Sequence};
use super::timeline::{self, Event, Kind};
use super::tracks::Descriptors;
use super::{Allowed, Decoded};

const STATE_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

pub fn decode(bytes: &[u8], allowed: Allowed) -> Decoded {
    let mut reader = Reader {
        allowed,
        sequences: HashMap::new(),
        descriptors: Descriptors::default(),
        events: Vec::new(),
        last_global_snapshot: 0,
        has_extensions: false,
        metadata_bundles: 0,
        queue_names: HashMap::new(),
        trace: Decoded::default(),
    };
    reader.read_all(bytes);
    let Reader { mut trace, descriptors, events, .. } = reader;
    assert!(allowed.loss || trace.reported_loss == 0, "{} events were lost", trace.reported_loss);
    trace.processes = descriptors.processes();
    trace.stages.sort_by_key(|stage| stage.start);
    timeline::build(&mut trace, events, &descriptors.resolve(), allowed);
    trace
}

struct Reader {
    allowed: Allowed,
    sequences: HashMap<u32, Sequence>,
    descriptors: Descriptors,
    events: Vec<Event>,
    last_global_snapshot: u64,
    has_extensions: bool,
    metadata_bundles: u32,
    /// The viewer tells GPU queues apart by 32 bits of their iids, even across sequences.
    queue_names: HashMap<u32, String>,
    trace: Decoded,
}

impl Reader {
    fn read_all(&mut self, mut bytes: &[u8]) {
        while let [tag, rest @ ..] = bytes {
            assert_eq!(*tag, 0x0a, "no packet starts {} bytes from the end", bytes.len());
            bytes = rest;
            let length = decode_varint(&mut bytes).ok();
            let Some((packet, rest)) = length.and_then(|it| bytes.split_at_checked(it as usize))
            else {
                return assert!(self.allowed.edges, "the trace ends inside a packet");
            };
            self.read(Packet::decode(packet).expect("a packet is malformed"));
            bytes = rest;
        }
    }

    fn read(&mut self, mut packet: Packet) {
        if let Some(compressed) = &packet.compressed_packets {
            let packets = miniz_oxide::inflate::decompress_to_vec_zlib(compressed);
            return self.read_all(&packets.expect("compressed packets are no zlib stream"));
        }
        let (id, flags) = (packet.sequence_id.unwrap_or(0), packet.sequence_flags.unwrap_or(0));
        let has_event = packet.track_event.is_some() || packet.render_stage.is_some();
        assert!(id != 0 || !has_event && flags == 0, "a packet has no sequence id");

        let sequence = self.sequences.entry(id).or_default();
        // The daemon also marks the first packet of a sequence.
        if packet.previous_packet_dropped.is_some_and(|it| it != 0)
            && sequence.state.take().is_some()
        {
            assert!(self.allowed.loss, "sequence {id} lost packets");
        }
        if flags & STATE_CLEARED != 0 {
            sequence.state = Some(IncrementalState::default());
        }
        if let Some(state) = &mut sequence.state {
            packet.defaults.take().into_iter().for_each(|defaults| state.defaults = defaults);
            packet.interned_data.take().into_iter().for_each(|data| state.intern(data));
        } else if flags & NEEDS_STATE != 0 {
            return assert!(self.allowed.edges, "a packet of sequence {id} lacks its opening");
        } else {
            assert!(!has_event && packet.interned_data.is_none(), "sequence {id} was not opened");
        }

        if let Some(snapshot) = &packet.clock_snapshot {
            assert!(!has_event, "an event shares its packet with a clock snapshot");
            return self.read_snapshot(id, snapshot);
        }
        let time = sequence.advance(&packet);
        let time = || time.expect("an event has no timestamp");
        if let (Some(bytes), Some(state)) = (&packet.track_event, &sequence.state) {
            assert!(packet.track_descriptor.is_none(), "an event shares a descriptor's packet");
            check_event_fields(bytes, self.has_extensions);
            let event = TrackEvent::decode(&bytes[..]).expect("an event is malformed");
            let event = state.event(event, time());
            if let Kind::Sample(_) = event.kind {
                self.descriptors.assert_is_counter(event.track);
            }
            self.events.push(event);
        }
        if let (Some(stage), Some(state)) = (packet.render_stage, &sequence.state) {
            let (iid, stage) = (stage.queue_iid as u32, state.stage(stage, time()));
            let queue = self.queue_names.entry(iid).or_insert_with(|| stage.queue.clone());
            assert_eq!(*queue, stage.queue, "two GPU queues share an iid");
            self.trace.stages.push(stage);
        }
        let gpus = packet.gpu_info.into_iter().flat_map(|info| info.gpus).map(|gpu| gpu.name);
        self.trace.gpus.extend((0..).zip(gpus).filter(|(_, name)| !name.is_empty()));
        if let Some(descriptor) = packet.track_descriptor {
            self.descriptors.add(descriptor);
        }
        if let Some(bundle) = packet.chrome_events {
            self.metadata_bundles += 1;
            let prefix = match self.metadata_bundles {
                1 => String::new(),
                number => format!("{number}-"),
            };
            let entries = bundle.entries.into_iter();
            self.trace
                .metadata
                .extend(entries.map(|it| (format!("{prefix}{}", it.name), it.value)));
        }
        if let Some(stats) = &packet.trace_stats {
            self.read_stats(stats);
        }
        self.has_extensions |= packet.extension_descriptor.is_some();
    }

    fn read_snapshot(&mut self, id: u32, snapshot: &ClockSnapshot) {
        let boot = snapshot.clocks.iter().find(|clock| clock.id == BOOTTIME);
        let boot = boot.expect("a clock snapshot lacks the boot clock").timestamp;
        if !self.sequences.entry(id).or_default().add_snapshot(id, &snapshot.clocks, boot) {
            assert!(self.last_global_snapshot <= boot, "the boot clock goes back");
            self.last_global_snapshot = boot;
        }
    }

    /// The last report wins.
    fn read_stats(&mut self, stats: &TraceStats) {
        let mut lost_by_daemon = stats.chunks_discarded + stats.invalid_packets;
        for buffer in &stats.buffers {
            lost_by_daemon +=
                buffer.chunks_overwritten + buffer.chunks_discarded + buffer.abi_violations;
        }
        assert!(self.allowed.loss || lost_by_daemon == 0, "the daemon lost data: {stats:?}");
        self.trace.reported_loss = stats.buffers.iter().map(|it| it.writer_packet_loss).sum();
    }
}

/// Refuses what prost would pass over or forgive, and the viewer would not.
fn check_event_fields(mut event: &[u8], has_extensions: bool) {
    while !event.is_empty() {
        let (number, wire_type) = decode_key(&mut event).expect("an event is malformed");
        match number {
            3 | 47 | 48 => {
                assert_ne!(wire_type, WireType::LengthDelimited, "field {number} is packed");
            }
            4 | 9..=11 | 22 | 23 | 30 | 34 | 44 => {}
            // Log messages and correlation ids, which change no slice.
            21 | 52 | 53 => {}
            3000 => assert!(has_extensions, "the trace does not declare the GPU extension"),
            _ => panic!("the decoder does not know field {number} of an event"),
        }
        skip_field(wire_type, number, &mut event, DecodeContext::default())
            .expect("an event is malformed");
    }
}
