//! Names, nesting, arguments, counters, frames and times.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use solco::prelude::*;
use solco_test_support::{Decoded, Value, rounds, spin};

use crate::{assert_times, record, record_with, timed};

#[test]
fn names_categories_and_nesting_are_as_emitted() {
    const CATEGORY: &str = "constant";
    let trace = record(|| {
        trace_event!("a", "outer");
        {
            trace_event!(CATEGORY, format_args!("block {}", 7));
            trace_event!("a", "owned".to_string());
            trace_instant!("b", Cow::from("naïve ✓"));
        }
        let scope = trace_scope!("b", Arc::<str>::from("shared"));
        drop(scope);
        for _ in 0..2 {
            trace_event!("a", "plain",);
            trace_event!("a", "inner");
        }
    });
    let expected = [
        "outer",
        "  block 7",
        "    owned",
        "      naïve ✓",
        "  shared",
        "  plain",
        "    inner",
        "  plain",
        "    inner",
    ];
    assert_eq!(trace.tree(), expected);
    let categories: Vec<_> = trace.slices.iter().map(|it| &it.category).collect();
    assert_eq!(categories[..5], ["a", "constant", "a", "b", "b"]);
}

pub fn every_type_of_argument() {
    let (short, error, address) =
        (5_u8, std::num::IntErrorKind::InvalidDigit, std::net::Ipv4Addr::LOCALHOST);
    trace_instant!(
        "t",
        "numbers",
        short,
        negative = i64::MIN,
        float = 0.25_f32,
        big = u64::MAX,
        wide = -5_i128,
        wider = u128::MAX,
        yes = true,
        no = false
    );
    trace_instant!("t", "texts", borrowed = "a\"b", owned = String::from("é"), letter = '✓', empty = "", ?error, %address, peer = %address, made = format_args!("{short}!"), "http.status" = 503, r#type = 1);
    trace_instant!(
        "t",
        "others",
        some = Some(3),
        none = None::<&str>,
        wait = Duration::from_micros(7),
        list = [1, 2],
        nested = vec![vec!["x"], vec![]],
        holes = &[Some(1.5), None][..]
    );
    let scope = trace_scope!("t", "late", early = 1, replaced = 1);
    scope.arg("replaced", 2);
    (0..10_000).for_each(|round| scope.arg("round", round));
}

#[test]
fn every_type_of_argument_keeps_its_value() {
    let trace = record(every_type_of_argument);
    assert_eq!(
        trace.arguments("numbers").join(" "),
        format!(
            "big={} float=0.25 negative={} no=false short=5 wide=-5 wider={} yes=true",
            u64::MAX,
            i64::MIN,
            u128::MAX
        )
    );
    assert_eq!(
        trace.arguments("texts").join(" "),
        "address=127.0.0.1 borrowed=a\"b empty= error=InvalidDigit http_status=503 letter=✓ made=5! owned=é peer=127.0.0.1 type=1"
    );
    assert_eq!(
        trace.arguments("others").join(" "),
        "holes[0]=1.5 holes[1]=None list[0]=1 list[1]=2 nested[0][0]=x nested[1]=[] none=None some=3 wait=7000"
    );
    assert_eq!(trace.arguments("late"), ["early=1", "replaced=2", "round=9999"]);
    assert_eq!(
        ["float", "short", "yes"].map(|key| trace.one("numbers").argument(key).cloned()),
        [Value::Float(0.25), Value::Unsigned(5), Value::Bool(true)].map(Some)
    );
}

#[test]
fn times_agree_with_the_boot_clock() {
    let mut windows = Vec::new();
    let trace = record(|| {
        // The long run takes ten minutes.
        for id in 0..rounds(60, 60_000) {
            let (scope, begin) = timed(|| trace_scope!("t", "timed", id));
            spin(Duration::from_micros(id % 60 * 4));
            windows.push((begin, timed(|| drop(scope)).1));
            // One gap is too long for the encoder's fast path.
            std::thread::sleep(Duration::from_millis(if id == 58 { 300 } else { id % 21 }));
        }
    });
    assert_times(&trace, "timed", &windows);
}

pub fn every_sort_of_counter() {
    trace_counter!("t", "depth", 17);
    std::thread::spawn(|| trace_counter!("t", "depth", 0_usize)).join().unwrap();
    trace_counter!("t", "depth", -2.5);
    trace_counter!("t", "size", 4096; unit = Unit::Bytes);
    trace_counter!("t", "lag", Duration::from_micros(3); unit = Unit::Nanoseconds);
    trace_counter!("t", format_args!("fan {}", 1), 900; unit = Unit::Custom("rpm"));
    trace_counter!("t", "huge", u64::MAX; unit = Unit::Count);
    trace_counter!("t", "odd", f64::NAN);
}

#[test]
fn counters_keep_values_and_units_across_threads() {
    let trace = record(every_sort_of_counter);
    let samples = trace.samples.iter().map(|it| {
        format!("{}|{}|{:?}", it.track.name, it.track.unit.as_deref().unwrap_or(""), it.value)
    });
    assert_eq!(
        samples.collect::<Vec<_>>(),
        [
            "depth||17.0",
            "depth||0.0",
            "depth||-2.5",
            "size|bytes|4096.0",
            "lag|ns|3000.0",
            "fan 1|rpm|900.0",
            "huge|count|1.8446744073709552e19",
            "odd||NaN"
        ]
    );
    assert!(trace.samples.iter().all(|it| it.track.pid == Some(std::process::id())));
    assert!(trace.counter("depth").is_sorted_by(|a, b| a.track.uuid == b.track.uuid));
}

#[test]
fn frames_tile_their_track_and_own_up_to_gaps() {
    let (trace, _) = record_with(Session::builder(), |session| {
        for number in 0..6 {
            session.set_categories(if number == 3 { "-frames" } else { "*" }).unwrap();
            let mark = move || trace_frame!("frames", "frame", number);
            if number == 1 { std::thread::spawn(mark).join().unwrap() } else { mark() }
        }
    });
    assert_eq!(trace.tree(), ["frame", "frame", "frame", "frame", "frame…"]);
    let frames = trace.slices.iter().map(|it| (it.number("number"), it.argument("gap").is_some()));
    assert_eq!(
        frames.collect::<Vec<_>>(),
        [(0, false), (1, false), (2, true), (4, false), (5, false)]
    );
    assert!(trace.slices.is_sorted_by(|frame, next| frame.end == Some(next.start)));
}

#[test]
fn source_locations_are_an_option() {
    const LINE: u32 = line!() + 1;
    let emit = |_: &Session| (0..3).for_each(|_| drop(trace_scope!("t", "here")));
    let places = |trace: Decoded| -> Vec<_> {
        trace.slices.into_iter().map(|it| it.source.map(|it| (it.file, it.line))).collect()
    };
    let (trace, _) = record_with(Session::builder().source_locations(true), emit);
    assert_eq!(places(trace), vec![Some(("tests/trace/events.rs".to_owned(), LINE)); 3]);
    assert_eq!(places(record_with(Session::builder(), emit).0), [None, None, None]);
}

#[test]
fn long_values_are_cut_between_characters_and_marked() {
    let long = format!("x{}", "é".repeat(50_000));
    let trace = record(|| {
        trace_instant!("t", "text", value = long);
        trace_instant!("t", "formatted", value = %long);
        trace_span!("t", "held").arg("value", &long);
        trace_instant!("t", "exact", value = "y".repeat(65_536));
        trace_instant!("t", "list", value = vec![7; 5000]);
        trace_instant!("name", long);
    });
    for name in ["text", "formatted", "held"] {
        assert_eq!(trace.arguments(name), [format!("value={}…[cut]", &long[..65_535])]);
    }
    assert_eq!(trace.arguments("exact"), [format!("value={}", "y".repeat(65_536))]);
    let list = trace.arguments("list");
    assert!(list.len() == 4097 && list.contains(&"value[4096]=…[cut]".to_owned()));
    assert_eq!(trace.tree_where(|it| it.category == "name"), [format!("{}…[cut]", &long[..1023])]);
}

#[test]
fn a_small_ring_cuts_values_further_and_keeps_the_event() {
    let long = "z".repeat(3000);
    let (trace, report) = record_with(Session::builder().ring_size(4096), |_| {
        trace_instant!("t", "direct", a = long, b = 5);
        trace_span!("t", "held").arg("a", &long);
    });
    assert!(report.is_clean());
    let cut = format!("a={}…[cut]", &long[..512]);
    assert_eq!(trace.arguments("direct"), [&cut, "b=5"]);
    assert_eq!(trace.arguments("held"), [cut]);
}

#[test]
fn run_time_names_beyond_the_interned_ones_stay_right() {
    let trace = record(|| {
        (0..6000).for_each(|id| drop(trace_scope!("t", format_args!("name {}", id % 5000), id)))
    });
    assert_eq!(trace.count(|it| it.name == format!("name {}", it.number("id") % 5000)), 6000);
}

#[test]
#[cfg(feature = "compress")]
fn a_compressed_trace_holds_the_same() {
    let emit = |_: &Session| (0..30_000).for_each(|id| drop(trace_scope!("t", "work", id)));
    let (trace, packed) = record_with(Session::builder().compress(true), emit);
    assert_eq!(trace.tree(), ["work"; 30_000]);
    assert!(trace.slices.iter().map(|it| it.number("id")).eq(0..30_000));
    assert!(packed.bytes_written < record_with(Session::builder(), emit).1.bytes_written / 2);
}
