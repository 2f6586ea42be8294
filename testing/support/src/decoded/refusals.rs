//! The decoder refuses each mistake that the viewer would pass over.

use prost::Message;

use super::proto::*;
use super::{Decoded, Value};

const THREAD: u64 = 7;

fn packet() -> Packet {
    Packet { sequence_id: Some(1), ..Packet::default() }
}

fn opening(nanos: u64) -> Packet {
    let clock = |id| Clock { id, timestamp: nanos, is_incremental: id == 64, unit_nanos: None };
    let track_event = Some(EventDefaults { track_uuid: Some(THREAD) });
    Packet {
        sequence_flags: Some(1),
        clock_snapshot: Some(ClockSnapshot { clocks: vec![clock(6), clock(64)] }),
        defaults: Some(Defaults { track_event, clock_id: Some(64) }),
        ..packet()
    }
}

fn track(uuid: u64, parent_uuid: Option<u64>) -> Packet {
    let descriptor = TrackDescriptor { uuid, parent_uuid, ..TrackDescriptor::default() };
    Packet { track_descriptor: Some(descriptor), ..packet() }
}

fn interned(text: &str) -> Option<InternedData> {
    let texts = || vec![InternedText { iid: 1, text: text.into() }];
    Some(InternedData {
        event_names: texts(),
        argument_names: texts(),
        string_values: texts(),
        ..InternedData::default()
    })
}

fn event(kind: u32, change: fn(&mut TrackEvent)) -> Packet {
    let mut event =
        TrackEvent { kind, name_iid: (kind != 2).then_some(1), ..TrackEvent::default() };
    change(&mut event);
    Packet { timestamp: Some(5), track_event: Some(event.encode_to_vec()), ..packet() }
}

/// A right trace of one slice, whose begin interns what it uses.
fn right() -> Vec<Packet> {
    let begin = event(1, |it| {
        it.arguments.push(Annotation {
            name_iid: Some(1),
            string_iid: Some(1),
            ..Annotation::default()
        })
    });
    vec![
        opening(100),
        track(THREAD, None),
        Packet { interned_data: interned("a"), ..begin },
        event(2, |_| {}),
    ]
}

/// Each length is a padded varint.
fn framed(packets: &[Packet]) -> Vec<u8> {
    let frame =
        |body: Vec<u8>| [vec![0x0a, u8::try_from(body.len()).unwrap() | 0x80, 0], body].concat();
    packets.iter().map(Packet::encode_to_vec).flat_map(frame).collect()
}

#[track_caller]
fn assert_refused(bytes: &[u8], reason: &str) {
    let panic = std::panic::catch_unwind(|| Decoded::from_bytes(bytes)).expect_err(reason);
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    assert!(message.unwrap().contains(reason), "{message:?} lacks {reason:?}");
}

#[test]
fn a_right_trace_is_read() {
    let trace = Decoded::from_bytes(&framed(&right()));
    let slice = trace.one("a");
    assert_eq!((slice.start, slice.end), (105, Some(110)));
    assert_eq!(slice.argument("a"), Some(&Value::Text("a".into())));
}

#[test]
fn each_wrong_packet_is_refused() {
    let instant = || event(3, |_| {});
    let with_bytes = |more: &[u8]| Packet {
        track_event: Some([&instant().track_event.unwrap(), more].concat()),
        ..instant()
    };
    for (wrong, reason) in [
        (event(3, |it| it.name_iid = Some(2)), "unknown iid 2"),
        (event(3, |it| it.track_uuid = Some(8)), "track 8 is never described"),
        (
            event(3, |it| {
                it.arguments.push(Annotation { name_iid: Some(1), ..Annotation::default() })
            }),
            "has no value",
        ),
        (event(2, |_| {}), "has no begin"),
        (event(2, |it| it.name_iid = Some(1)), "an end has a name"),
        (event(4, |it| it.counter_value = Some(1)), "before it is described as a counter"),
        (track(8, Some(9)), "parent track 9 is never described"),
        (track(THREAD, Some(9)), "described in two ways"),
        (opening(99), "goes back"),
        (Packet { sequence_id: Some(1 << 31), ..opening(100) }, "can have no clock"),
        (Packet { interned_data: interned("b"), ..packet() }, "defined again"),
        (Packet { timestamp: None, ..instant() }, "no timestamp"),
        (Packet { sequence_id: None, ..instant() }, "no sequence id"),
        (Packet { sequence_id: Some(2), ..instant() }, "was not opened"),
        (
            Packet { sequence_id: Some(2), sequence_flags: Some(2), ..instant() },
            "lacks its opening",
        ),
        (Packet { previous_packet_dropped: Some(1), ..opening(200) }, "lost packets"),
        (Packet { clock_id: Some(3), ..instant() }, "clock 3 has had no snapshot"),
        (Packet { track_event: instant().track_event, ..opening(200) }, "with a clock snapshot"),
        (with_bytes(&[0xfa, 0x02, 8, 1, 0, 0, 0, 0, 0, 0, 0]), "field 47 is packed"),
        (with_bytes(&[0xc2, 0xbb, 0x01, 0]), "does not declare the GPU extension"),
    ] {
        assert_refused(&framed(&[right(), vec![wrong]].concat()), reason);
    }
    let bytes = framed(&right());
    assert_refused(&bytes[..bytes.len() - 1], "ends inside a packet");
}
