//! Filters, and stopping and starting again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use solco::prelude::*;
use solco_test_support::{Decoded, Turn};

use crate::{load, record_with};

fn never() -> &'static str {
    panic!("evaluated while its category is off")
}

#[test]
fn nothing_is_evaluated_without_a_session_or_for_a_category_that_is_off() {
    let emit = || {
        trace_event!("off", never(), a = never(), b = ?never(); flow = Flow::from_id(never().len() as u64));
        trace_counter!("off", never(), never().len());
        trace_instant!("debug.chatty", never());
        assert!(!trace_span!("off", never()).is_recording());
        drop(trace_task!("off", never()));
        assert!(!trace_enabled!("off"));
    };
    let _turn = Turn::take();
    emit();
    let session =
        Session::builder().writer(std::io::sink()).categories(" *, -OFF, ").start().unwrap();
    emit();
    assert!(trace_enabled!("on"));
    assert_eq!(session.finish().unwrap().events_written, 0);
    assert!(!trace_enabled!("on"));
}

#[test]
fn a_filter_can_change_inside_open_scopes() {
    let (trace, report) = record_with(Session::builder().categories("net.*"), |session| {
        let (kept, unseen) = (trace_scope!("net.tcp", "began on"), trace_scope!("db", "began off"));
        session.handle().set_categories("db, debug.db").unwrap();
        assert!(session.set_categories("db net").is_err());
        trace_instant!("net.tcp", "now off");
        trace_instant!("debug.db", "asked for");
        drop(unseen);
        drop(trace_scope!("db", "now on"));
        drop(kept);
        trace_instant!("db", "last");
    });
    assert!(report.is_clean());
    assert_eq!(trace.tree(), ["began on", "  asked for", "  now on", "last"]);
}

#[test]
fn guards_from_an_earlier_session_end_nothing_in_the_next() {
    let turn = Turn::take();
    let first = Session::builder().file(turn.path("first")).start().unwrap();
    let (stale_scope, stale_span) =
        (trace_scope!("t", "stale scope"), trace_span!("t", "stale span"));
    first.finish().unwrap();

    let second = Session::builder().file(turn.path("trace")).start().unwrap();
    // It begins at the very ring position that the stale one did.
    let fresh = trace_scope!("t", "fresh");
    stale_scope.arg("stale", true);
    drop((stale_scope, stale_span));
    trace_instant!("t", "inside");
    drop(fresh);

    let (trace, report) = load(&turn, second);
    assert!(report.is_clean());
    assert_eq!(trace.tree(), ["fresh", "  inside"]);
    assert_eq!(trace.arguments("fresh"), [""; 0]);
    assert_eq!(Decoded::load(turn.path("first")).tree(), ["stale scope…", "stale span…"]);
}

#[test]
fn restarts_under_threads_that_keep_recording() {
    let (turn, stop, laps) = (Turn::take(), AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    let lap = laps.fetch_add(1, Relaxed);
                    trace_event!("t", "outer", lap);
                    let _span = trace_span!("t", "span");
                    trace_event!("t", "inner", lap);
                    thread::yield_now();
                }
            });
        }
        for round in 0..100 {
            let builder = Session::builder().file(turn.path(&(round % 2).to_string()));
            let session = builder.ring_size(4096).start().unwrap();
            let start = laps.load(Relaxed);
            while laps.load(Relaxed) < start + 100 {
                thread::yield_now();
            }
            assert!(session.finish().unwrap().misnested_scopes.is_empty());
        }
        stop.store(true, Relaxed);
    });
    for name in ["0", "1"] {
        let trace = Decoded::load(turn.path(name));
        assert!(trace.count(|it| it.name == "inner" && it.depth == 1) > 50);
        assert_eq!(trace.count(|it| it.name == "outer" && it.depth != 0), 0);
        for inner in trace.named("inner") {
            assert!(
                trace.parent(inner).is_none_or(|outer| outer.number("lap") == inner.number("lap"))
            );
        }
    }
}
