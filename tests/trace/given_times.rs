//! `trace_slice!`, and the option `at`.

use std::time::{Duration, Instant};

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, Turn, assert_between};

use crate::{assert_times, record, record_with, timed};

const SECOND: Duration = Duration::from_secs(1);

fn nanos(time: Timestamp) -> i64 {
    time.as_boot_nanos() as i64
}

fn slices(now: Timestamp) {
    let (disk, flow) = (Track::new("dma").parent(&Track::new("disk")), Flow::new());
    // Several, so that the later ones take the fast path. They overlap, and start ever earlier.
    for id in 0..3 {
        let start = now - Duration::from_nanos(id);
        trace_slice!("io", "read", id, list = [1, 2], why = ?"x"; at = start..start + SECOND, track = &disk);
    }
    trace_slice!("io", "ahead"; flow_end = flow, at = now + SECOND..now + SECOND);
    trace_slice!("io", format_args!("behind {}", 1); track = &disk, at = now - SECOND..now, flow = flow);
}

#[test]
fn a_slice_has_its_times_its_track_and_its_arguments() {
    let now = Timestamp::now();
    let trace = record(|| slices(now));
    let rows = trace.slices.iter().map(|it| {
        let (start, arguments) = (it.start - nanos(now), it.shown_arguments().join(" "));
        format!("{}|{}|{start}|{}|{arguments}", it.name, it.track.path(), it.duration())
    });
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            "behind 1|disk/dma|-1000000000|1000000000|",
            "read|disk/dma|-2|1000000000|id=2 list[0]=1 list[1]=2 why=\"x\"",
            "read|disk/dma|-1|1000000000|id=1 list[0]=1 list[1]=2 why=\"x\"",
            "read|disk/dma|0|1000000000|id=0 list[0]=1 list[1]=2 why=\"x\"",
            "ahead|ahead|1000000000|1|",
        ]
    );
    assert_eq!(trace.arrows(), ["behind 1 -> ahead"]);
}

#[test]
fn instants_of_the_standard_library_keep_their_distance() {
    let (start, window) = timed(Instant::now);
    let trace = record(|| {
        for length in 0..100 {
            trace_slice!("t", "slice", length; at = start..start + Duration::from_nanos(length));
        }
        trace_instant!("t", "instant"; at = start);
        trace_counter!("t", "counter", 1; at = start);
    });
    assert_eq!(trace.count(|it| it.name == "slice"), 100);
    for slice in trace.named("slice") {
        assert_between(slice.start, window);
        assert_eq!(slice.duration() as u64, slice.number("length").max(1));
    }
    assert_between(trace.one("instant").start, window);
    assert_between(trace.counter("counter")[0].time, window);
}

/// Out of order, from the clock's start to the last time that is allowed.
fn scattered(now: Timestamp) -> [Timestamp; 5] {
    let at = Timestamp::from_boot_nanos;
    [now + SECOND * 3600, now - SECOND, at((1 << 62) - 1), at(0), now]
}

fn instants_and_samples(time: Timestamp) {
    let track = Track::new("device");
    trace_instant!("t", "on thread", nanos = nanos(time); at = time);
    trace_instant!("t", "on track", nanos = nanos(time); at = time, track = &track);
    trace_counter!("t", "level", nanos(time) % 1000; at = time, unit = Unit::Count, track = &track);
}

#[test]
fn given_times_are_exact_and_leave_the_threads_own_alone() {
    let (mut times, mut windows) = (scattered(Timestamp::now()), Vec::new());
    let trace = record(|| {
        for (id, time) in times.into_iter().enumerate() {
            // The first round has them before the thread's first scope too.
            instants_and_samples(time);
            let (scope, begin) = timed(|| trace_scope!("t", "scope", id));
            instants_and_samples(time);
            windows.push((begin, timed(|| drop(scope)).1));
        }
    });
    assert_times(&trace, "scope", &windows);
    times.sort();
    let expected: Vec<_> = times.into_iter().flat_map(|time| [nanos(time); 2]).collect();
    for (name, is_on_thread) in [("on thread", true), ("on track", false)] {
        let instants = trace.named(name);
        assert_eq!(instants.iter().map(|it| it.start).collect::<Vec<_>>(), expected);
        assert!(instants.iter().all(|it| it.number("nanos") as i64 == it.start));
        assert!(instants.iter().all(|it| it.is_on_thread() == is_on_thread));
    }
    let samples = trace.counter("level");
    assert_eq!(samples.iter().map(|it| it.time).collect::<Vec<_>>(), expected);
    for sample in samples {
        assert_eq!(sample.value, (sample.time % 1000) as f64);
        assert_eq!(sample.track.path(), "device/level");
        assert_eq!(sample.track.unit.as_deref(), Some("count"));
    }
}

#[test]
fn samples_with_and_without_a_time_form_one_graph() {
    let trace = record(|| {
        trace_counter!("t", "level", 2; unit = Unit::Bytes);
        trace_counter!("t", "level", 1; unit = Unit::Bytes, at = Timestamp::now() - SECOND * 600);
    });
    let [first, second] = &trace.samples[..] else { panic!("not two samples") };
    assert_eq!((first.value, second.value, first.track.uuid), (1.0, 2.0, second.track.uuid));
}

#[test]
fn an_argument_named_at_is_still_an_argument() {
    let (at, time) = (5, Timestamp::now());
    let trace = record(|| {
        trace_instant!("t", "keyed", at = 7);
        trace_instant!("t", "short", at);
        trace_instant!("t", "both", at = 8; at = time);
        trace_counter!("t", "counter", at);
    });
    let arguments = ["keyed", "short", "both"].map(|name| trace.arguments(name).concat());
    assert_eq!(arguments, ["at=7", "at=5", "at=8"]);
    assert_eq!((trace.one("both").start, trace.samples[0].value), (nanos(time), 5.0));
}

#[test]
fn impossible_times_count_as_lost_and_those_that_are_off_are_not_evaluated() {
    let (now, far) = (Timestamp::now(), Timestamp::from_boot_nanos(1 << 62));
    let (instant, never) = (Instant::now(), || -> Timestamp { unreachable!() });
    let (trace, report) = record_with(Session::builder().categories("-off"), |_| {
        trace_slice!("t", "reversed"; at = now + SECOND..now);
        trace_slice!("t", "reversed"; at = instant + Duration::from_nanos(1)..instant);
        trace_slice!("t", "far"; at = now..far);
        trace_instant!("t", "far"; at = far);
        trace_counter!("t", "far", 1; at = far);
        trace_slice!("off", "slice"; at = never()..never());
        trace_instant!("off", "instant"; at = never());
        trace_counter!("off", "counter", 1; at = never());
    });
    assert_eq!((report.events_written, report.events_lost, trace.slices.len()), (0, 5, 0));
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_shows_given_times_as_the_decoder_says() {
    let (turn, now) = (Turn::take(), Timestamp::now());
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    for time in scattered(now) {
        instants_and_samples(time);
        trace_event!("t", "scope");
    }
    slices(now);
    session.finish().unwrap();
    Decoded::load(turn.path("trace")).assert_agrees_with(&mut Trace::load(turn.path("trace")));
}
