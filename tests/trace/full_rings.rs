//! Threads that record faster than the drain writes.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use solco::prelude::*;
use solco_test_support::{Turn, assert_between};

use crate::{Gate, Window, load, record_with, timed};

#[test]
#[ignore = "needs the trace processor"]
fn threads_recording_flat_out_wait_and_lose_nothing() {
    let (mut trace, report) = record_with(Session::builder().ring_size(16 << 10), |_| {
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
    let counts = "select name, depth, count(*) from slice where dur >= 0 and category = 't' group by track_id, name, depth order by name";
    assert_eq!(trace.lines(counts), [["inner|1|40000"; 4], ["outer|0|40000"; 4]].concat());
    assert!(report.waits > 0);
    assert_eq!(trace.count("slice where name = 'solco: ring full' and dur > 0"), report.waits);
}

#[test]
#[ignore = "needs the trace processor"]
fn dropping_loses_whole_slices_and_counts_them() {
    let mut windows: Vec<(Window, Window)> = Vec::new();
    let builder = Session::builder().ring_size(4096).when_full(WhenFull::Drop);
    let (mut trace, report) = record_with(builder, |session| {
        for round in 0..30_000 {
            let id = windows.len();
            let (outer, outer_begin) = timed(|| trace_scope!("t", "outer", id));
            let (inner, inner_begin) = timed(|| trace_scope!("t", "inner", id = id + 1));
            let (inner_end, outer_end) = (timed(|| drop(inner)).1, timed(|| drop(outer)).1);
            windows.extend([(outer_begin, outer_end), (inner_begin, inner_end)]);
            if round % 3000 == 0 {
                session.flush().unwrap();
            }
        }
    });
    assert!(report.events_lost > 0 && report.events_written > 500 && report.waits == 0, "{report}");
    assert_eq!(report.events_written + report.events_lost, 60_000);

    let rows: Vec<(usize, i64, i64, u32)> = trace.rows(
        "select extract_arg(arg_set_id, 'debug.id') as id, ts, dur, depth from slice order by 1",
    );
    assert_eq!(rows.len() as u64, report.events_written);
    let mut previous = None;
    for (id, start, duration, depth) in rows {
        assert_between(start, windows[id].0);
        assert_between(start + duration, windows[id].1);
        let parent_is_kept = id % 2 == 1 && previous == Some(id - 1);
        assert_eq!((depth, duration >= 0), (parent_is_kept.into(), true));
        previous = Some(id);
    }
    let shown = "select max(value) from counter join counter_track t on t.id = track_id where name = 'solco: events lost'";
    assert_eq!(trace.one::<u64>(shown), report.events_lost);
}

#[test]
#[ignore = "needs the trace processor"]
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

    let (mut trace, report) = load(&turn, session);
    assert_eq!((report.events_written + report.events_lost, report.arguments_lost), (105_002, 1));
    assert_eq!(
        trace.count("slice where name = 'during' and depth = 1") + report.events_lost,
        100_000
    );
    assert_eq!(trace.count("slice where name = 'after' and depth = 0"), 5_000);
    assert_eq!(trace.count("slice where dur < 0"), 0);
}

#[test]
#[ignore = "needs the trace processor"]
fn several_drain_threads_write_one_right_trace() {
    struct Watched(std::fs::File, Arc<Mutex<HashSet<thread::ThreadId>>>);
    impl Write for Watched {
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
    let writer = Watched(std::fs::File::create(turn.path("trace")).unwrap(), Arc::clone(&writers));
    let session = Session::builder().writer(writer).drain_threads(3).start().unwrap();
    let handed = Mutex::new(Span::none());
    let work = || {
        let mut too_deep: Vec<_> = (0..501).map(|_| trace_scope!("t", "deep")).collect();
        while too_deep.pop().is_some() {}
        all_there.wait();
        for n in 0..30_000 {
            trace_event!("t", format_args!("step {}", n % 2), n);
            *handed.lock().unwrap() =
                if n % 10 == 0 { trace_span!("t", "handed") } else { Span::none() };
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    let (mut trace, report) = load(&turn, session);
    assert_eq!((report.events_written, report.events_lost), (4 * (500 + 33_000), 4));
    assert_eq!(trace.count("slice where depth = 0 and dur >= 0 and name = 'step ' || (extract_arg(arg_set_id, 'debug.n') % 2)"), 120_000);
    assert_eq!(trace.count("slice where name = 'handed' and dur > 0"), 12_000);
    assert!(writers.lock().unwrap().len() > 1);
}
