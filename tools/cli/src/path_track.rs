//! A critical path as a track of its own, in packets that can follow any protobuf trace.

use prost::encoding::{bytes, message, string, uint32, uint64};
use solco_format::field::{trace, trace_packet, track_event};
use solco_format::hash::hash;
use solco_format::proto::TrackDescriptor;

use crate::explain::NamedStep;

/// Above those of any session or merge.
const SEQUENCE_ID: u32 = u32::MAX - 1;

/// `steps` follow each other.
pub fn packets(call: &str, steps: &[NamedStep]) -> Vec<u8> {
    let (name, mut out) = (format!("critical path of {call}"), Vec::new());
    let uuid = hash(0, name.as_bytes());
    let mut add = |mut packet: Vec<u8>| {
        uint32::encode(trace_packet::TRUSTED_PACKET_SEQUENCE_ID, &SEQUENCE_ID, &mut packet);
        bytes::encode(trace::PACKET, &packet, &mut out);
    };
    let (descriptor, mut packet) =
        (TrackDescriptor { uuid: Some(uuid), name: Some(name), ..Default::default() }, Vec::new());
    message::encode(trace_packet::TRACK_DESCRIPTOR, &descriptor, &mut packet);
    add(packet);
    for (title, times) in steps {
        for (kind, time, title) in [
            (track_event::TYPE_SLICE_BEGIN, times.start, Some(title)),
            (track_event::TYPE_SLICE_END, times.end, None),
        ] {
            let (mut packet, mut event) = (Vec::new(), Vec::new());
            uint64::encode(track_event::TYPE, &kind, &mut event);
            uint64::encode(track_event::TRACK_UUID, &uuid, &mut event);
            title
                .into_iter()
                .for_each(|title| string::encode(track_event::NAME, title, &mut event));
            uint64::encode(trace_packet::TIMESTAMP, &time, &mut packet);
            bytes::encode(trace_packet::TRACK_EVENT, &event, &mut packet);
            add(packet);
        }
    }
    out
}
