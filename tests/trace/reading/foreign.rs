//! Traces that use Perfetto's format in ways that solco does not.

use std::io::Cursor;

use solco::read::{Item, Reader};
use solco_test_support::protobuf::{bytes, number};
use solco_test_support::{Trace, Turn, message};

use super::{paths, slices_of};

/// On the monotonic clock, which is 1,000 behind.
fn event(time: u64, kind: u64, track: u64, more: Vec<u8>) -> Vec<u8> {
    message!(1; number(8, time), number(58, 3), number(10, 1), message!(11; number(9, kind), number(11, track), more))
}

/// Written as producers do that record a slice when it closes: children first.
fn understood() -> Vec<u8> {
    let clock = |id, time| message!(1; number(1, id), number(2, time));
    let map = message!(4; bytes(10, "user"), message!(11; bytes(10, "id"), number(3, 7)));
    let counter = message!(8; number(4, 10), number(5, 1));
    [
        message!(1; number(10, 1), number(13, 1), message!(6; clock(6, 1000), clock(3, 0))),
        message!(1; number(10, 1), message!(60; number(1, 5), message!(4; number(1, 40), number(2, 41), bytes(5, "io")))),
        message!(1; number(10, 1), message!(60; number(1, 6), bytes(2, "sent"), counter)),
        event(20, 1, 5, [bytes(23, "inner"), bytes(22, "a"), bytes(22, "b"), map].concat()),
        event(30, 2, 5, Vec::new()),
        event(10, 1, 5, [bytes(23, "outer"), message!(4; bytes(10, "task_id"), number(3, 7))].concat()),
        event(90, 2, 5, Vec::new()),
        event(40, 4, 6, number(30, 2)),
        event(50, 4, 6, number(30, 3)),
    ]
    .concat()
}

fn lines(items: &[Item]) -> Vec<String> {
    let slices = slices_of(items).into_iter().map(|it| {
        format!(
            "{}|{}|{}|{}",
            it.start(),
            it.duration().unwrap().as_nanos(),
            it.name(),
            it.category()
        )
    });
    let samples = items.iter().filter_map(|item| match item {
        Item::Counter(it) => Some(format!("{}|{}|{}|", it.time, it.value, it.name())),
        _ => None,
    });
    slices.chain(samples).collect()
}

#[test]
fn other_clocks_orders_and_values_are_read() {
    let items = super::items(Reader::new(Cursor::new(understood())).unwrap());
    assert_eq!(
        lines(&items),
        ["1010|80|outer|", "1020|10|inner|a,b", "1040|20|sent|", "1050|50|sent|"]
    );
    let slices = slices_of(&items);
    assert_eq!(paths(&slices), ["outer", "outer > inner"]);
    assert_eq!((slices[1].track(), slices[1].pid()), ("io", 40));
    assert_eq!(slices[1].argument("user").unwrap().to_string(), "{id: 7}");
}

#[test]
#[ignore = "needs the trace processor"]
fn the_trace_processor_reads_those_in_the_same_way() {
    let turn = Turn::take();
    std::fs::write(turn.path("trace"), understood()).unwrap();
    let theirs = Trace::load_sampled(turn.path("trace")).lines(
        "select * from (select ts, dur, name, coalesce(category, '') as category from slice order by ts) union all
         select ts, cast(value as int), name, '' from counter join counter_track t on t.id = track_id",
    );
    assert_eq!(lines(&super::items(Reader::open(turn.path("trace")).unwrap())), theirs);
}

#[test]
fn whatever_is_left_out_is_counted() {
    let trace = [
        understood(),
        message!(1; bytes(1, "")),
        message!(1; bytes(1, "")),
        message!(1; bytes(900, "")),
        event(59, 0, 5, message!(6; number(2, b's'.into()))),
        message!(1; number(10, 2), number(13, 2), number(8, 5), message!(11; number(9, 3))),
        message!(1; number(10, 1), number(58, 70), number(8, 5), message!(11; number(9, 3))),
        event(60, 9, 5, Vec::new()),
        event(61, 4, 77, number(30, 1)),
        event(62, 3, 5, [number(10, 9), message!(4; bytes(10, "nested"), bytes(8, ""))].concat()),
        event(99, 2, 5, Vec::new()),
    ];
    let mut reader = Reader::new(Cursor::new(trace.concat())).unwrap();
    assert_eq!(reader.slices().count(), 3);
    let expected = [
        "packets of kernel events (2)",
        "packets of the kind that TracePacket has as field 900 (1)",
        "arrows in Chrome's form (1)",
        "events of an unknown type (1)",
        "packets that depend on earlier ones which the trace lacks (1)",
        "events without a time, or on a clock that is not described (1)",
        "names that the trace does not define (1)",
        "samples of counters that the trace does not describe (1)",
        "arguments of an unknown type (1)",
        "ends whose begins the trace lacks (1)",
    ];
    assert_eq!(reader.warnings(), expected.map(|it| format!("left out: {it}")));
}
