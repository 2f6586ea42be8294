//! Threads that record faster than the drain writes.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use solco::prelude::*;
use solco_test_support::{Slice, Turn, assert_between, eventually};

use crate::{Gate, Window, load, record_with, timed};

#[test]
fn threads_recording_flat_out_wait_and_lose_nothing() {
    eventually("a thread outruns the drain", || waits_of_threads_recording_flat_out() > 0);
}

fn waits_of_threads_recording_flat_out() -> u64 {
    let (trace, report) = record_with(Session::builder().ring_size(16 << 10), |_| {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..40_000 {
                        trace_event!("t", "outer");
                        trace_event!("t", "inner");
                    }
                });
            }
        });
    });
    assert_eq!((report.events_written, report.events_lost), (320_000, 0));
    let mut counts = BTreeMap::new();
    for it in trace.slices_where(|it| it.category == "t" && it.is_finished()) {
        *counts.entry((&*it.name, it.depth, it.track.uuid)).or_insert(0) += 1;
    }
    let counts: Vec<_> =
        counts.into_iter().map(|((name, depth, _), count)| (name, depth, count)).collect();
    assert_eq!(counts, [[("inner", 1, 40_000); 4], [("outer", 0, 40_000); 4]].concat());
    assert_eq!(trace.count(|it| it.name == "solco: ring full" && it.duration() > 0), report.waits);
    report.waits
}

#[test]
fn dropping_loses_whole_slices_and_counts_them() {
    let mut windows: Vec<(Window, Window)> = Vec::new();
    let (turn, gate) = (Turn::take(), Gate::default());
    let builder = Session::builder().writer(gate.writer(&turn)).ring_size(4096);
    let session = builder.when_full(WhenFull::Drop).start().unwrap();
    for round in 0..30_000 {
        let id = windows.len();
        let (outer, outer_begin) = timed(|| trace_scope!("t", "outer", id));
        let (inner, inner_begin) = timed(|| trace_scope!("t", "inner", id = id + 1));
        let (inner_end, outer_end) = (timed(|| drop(inner)).1, timed(|| drop(outer)).1);
        windows.extend([(outer_begin, outer_end), (inner_begin, inner_end)]);
        if round % 3000 == 0 {
            gate.open();
            session.flush().unwrap();
        }
        // However quick the drain is, it misses this stretch.
        if round == 15_000 {
            gate.shut();
        }
    }
    let (trace, report) = load(&turn, session);
    assert!(report.events_lost > 0 && report.events_written > 500 && report.waits == 0, "{report}");
    assert_eq!(report.events_written + report.events_lost, 60_001);

    assert_eq!(trace.slices.len() as u64, report.events_written);
    let mut previous = None;
    for slice in trace.slices_where(|it| it.name != "knock") {
        let id = slice.number("id") as usize;
        assert_between(slice.start, windows[id].0);
        assert_between(slice.start + slice.duration(), windows[id].1);
        let parent_is_kept = id % 2 == 1 && previous == Some(id - 1);
        assert_eq!(slice.depth, usize::from(parent_is_kept));
        previous = Some(id);
    }
    assert_eq!(
        trace.counter("solco: events lost").last().unwrap().value,
        report.events_lost as f64
    );
}

#[test]
fn a_stuck_drain_is_waited_for_once_and_then_recovers() {
    let (turn, gate) = (Turn::take(), Gate::default());
    let session = Session::builder().writer(gate.writer(&turn)).ring_size(4096).start().unwrap();
    gate.shut();
    let open = trace_scope!("t", "open throughout");
    // At a second's wait each, these would not end.
    (0..100_000).for_each(|_| drop(trace_scope!("t", "during")));
    open.arg("no room", "x".repeat(100));
    drop(open);
    gate.open();
    session.flush().unwrap();
    (0..5_000).for_each(|_| drop(trace_scope!("t", "after")));

    let (trace, report) = load(&turn, session);
    assert_eq!((report.events_written + report.events_lost, report.arguments_lost), (105_002, 1));
    assert_eq!(
        trace.count(|it| it.name == "during" && it.depth == 1) + report.events_lost,
        100_000
    );
    assert_eq!(trace.count(|it| it.name == "after" && it.depth == 0), 5_000);
    assert_eq!(trace.count(|it| !it.is_finished()), 0);
}

#[test]
fn several_drain_threads_write_one_right_trace() {
    struct Watched<W>(W, Arc<Mutex<HashSet<thread::ThreadId>>>);
    impl<W: Write> Write for Watched<W> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1.lock().unwrap().insert(thread::current().id());
            // In pieces, so that a write from another thread could land in between.
            self.0.write(&bytes[..bytes.len().min(1000)])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (turn, writers, all_there) = (Turn::take(), Arc::default(), Barrier::new(4));
    let gate = Gate::default();
    let writer = Watched(gate.writer(&turn), Arc::clone(&writers));
    let session = Session::builder().writer(writer).drain_threads(3).start().unwrap();
    // The drain uses more threads only for a backlog, so it is held for the first half.
    gate.shut();
    let handed = Mutex::new(Span::none());
    let work = || {
        let mut too_deep: Vec<_> = (0..501).map(|_| trace_scope!("t", "deep")).collect();
        while too_deep.pop().is_some() {}
        all_there.wait();
        for n in 0..30_000 {
            if n == 15_000 && all_there.wait().is_leader() {
                gate.open();
            }
            trace_event!("t", format_args!("step {}", n % 2), n);
            *handed.lock().unwrap() =
                if n % 10 == 0 { trace_span!("t", "handed") } else { Span::none() };
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    let (trace, report) = load(&turn, session);
    assert_eq!((report.events_written, report.events_lost), (1 + 4 * (500 + 33_000), 4));
    let is_right = |it: &Slice| {
        it.name.starts_with("step")
            && it.name == format!("step {}", it.number("n") % 2)
            && it.depth == 0
            && it.is_finished()
    };
    assert_eq!(trace.count(is_right), 120_000);
    assert_eq!(trace.count(|it| it.name == "handed" && it.end > Some(it.start)), 12_000);
    assert!(writers.lock().unwrap().len() > 1);
}
