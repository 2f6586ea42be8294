//! The flight recorder, from inside its process.

use std::collections::VecDeque;
use std::sync::Barrier;
use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Release},
};
use std::thread;

use futures::executor::block_on;
use solco::ErrorKind;
use solco::prelude::*;
use solco_test_support::{Trace, Turn, rounds, thread_id};

use crate::{assert_times, timed};

const SMALL: usize = 256 << 10;

fn snapshot(turn: &Turn, session: &Session) -> Trace {
    session.snapshot(turn.path("snapshot")).unwrap();
    Trace::load(turn.path("snapshot"))
}

fn overwrite_everything() {
    (0..SMALL / 8).for_each(|_| drop(trace_scope!("filler", "filler")));
}

#[test]
#[ignore = "needs the trace processor"]
fn everything_is_still_right_after_a_hundred_laps() {
    let turn = Turn::take();
    let session = Session::builder().shared_memory(turn.path("buffer"), SMALL).start().unwrap();
    let (reads, gpu) =
        (Track::new("reads").parent(&Track::new("disk")), GpuTimeline::new("card", 1.0));
    let (queue, ticks) = (gpu.queue("graphics"), || Timestamp::now().as_boot_nanos());
    let work = move || {
        for id in 0..60_000 {
            trace_event!("t", format_args!("name {}", id % 3), id);
            drop(trace_span!("t", "read"; track = &reads));
            trace_counter!("t", "level", id; unit = Unit::Bytes);
            block_on(trace_task!("t", "task").wrap(async {}));
            trace_gpu_stage!(queue, "t", "stage").finish(ticks()..ticks()).unwrap();
        }
        thread_id()
    };
    let tid = thread::Builder::new().name("worker".into()).spawn(work).unwrap().join().unwrap();
    let (handle, mut trace) = (session.handle(), snapshot(&turn, &session));
    assert!(session.finish().unwrap().bytes_written > 100 * SMALL as u64);

    let (count, first, last, wrong): (u64, u64, u64, u64) = trace.one(
        "select count(*), min(n), max(n), sum(name != 'name ' || (n % 3) or depth != 0 or dur < 0)
         from (select *, extract_arg(arg_set_id, 'debug.id') as n from slice where name glob 'name *')",
    );
    assert!(count > 100 && (first + count - 1, last, wrong) == (59_999, 59_999, 0));
    let who = "select distinct tid, thread.name, pid from slice join thread_track t on t.id = track_id join thread using (utid) join process using (upid)";
    assert_eq!(trace.lines(who), [format!("{tid}|worker|{}", std::process::id())]);
    for rows in [
        "slice s join track t on t.id = track_id join track p on p.id = t.parent_id where s.name = 'read' and t.name = 'reads' and p.name = 'disk' and dur > 0",
        "counter join counter_track t on t.id = track_id where name = 'level' and unit = 'bytes'",
        "slice where name = 'task' and extract_arg(arg_set_id, 'debug.outcome') = 'completed'",
        "gpu_slice s join gpu_track t on t.id = track_id where s.name = 'stage' and t.name glob 'card: graphics*'",
    ] {
        assert!(trace.count(rows).abs_diff(count) <= 1, "{rows}");
    }
    assert_eq!(trace.count("slice where name is null or dur < 0"), 0);

    handle.snapshot(turn.path("after the end")).unwrap();
    assert_eq!(
        Trace::load(turn.path("after the end"))
            .count("slice where extract_arg(arg_set_id, 'debug.id') = 59999"),
        1
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn slices_that_end_after_their_begins_were_overwritten_are_whole() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(SMALL).start().unwrap();
    let _open = trace_scope!("t", "open", big = "x".repeat(2000));
    drop(trace_scope!("t", "gone"));
    trace_frame!("t", "frame");
    let ((scope, span), begin) =
        timed(|| (trace_scope!("t", "scope", id = 1), trace_span!("t", "span")));
    let inner_task = trace_task!("t", "inner task").wrap(async { overwrite_everything() });
    let ((), task) = timed(|| block_on(trace_task!("t", "task").wrap(inner_task)));
    let ((), end) = timed(|| thread::spawn(|| drop(span)).join().map(|()| drop(scope)).unwrap());
    trace_frame!("t", "frame");

    // The ends are in the rings, most likely, and then in the history.
    for _ in 0..2 {
        let mut trace = snapshot(&turn, &session);
        let expected = [
            "open…",
            "frame",
            "  scope",
            "span",
            "task",
            "    poll task",
            "  inner task",
            "      poll inner task",
            "frame…",
        ];
        assert_eq!(trace.tree("category = 't' and name not glob 'spawn*'"), expected);
        assert_times(&mut trace, "scope", &[(begin, end)]);
        assert_times(&mut trace, "span", &[(begin, end)]);
        assert_times(&mut trace, "inner task", &[(task, task)]);
        assert_eq!(trace.count("slice where name = 'filler' and depth != 4"), 0);
        session.flush().unwrap();
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn snapshots_in_a_loop_against_threads_running_flat_out() {
    let (turn, stop, latest) = (Turn::take(), AtomicBool::new(false), AtomicU64::new(0));
    let session = Session::builder().in_memory(1 << 20).max_threads(2).start().unwrap();
    let (sender, spans) = std::sync::mpsc::sync_channel(64);
    let mut floors = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            for n in (1..).take_while(|_| !stop.load(Acquire)) {
                trace_event!("t", "step", n, text = format_args!("{n:x}"));
                latest.store(n, Release);
                sender.send(trace_span!("t", "sent", n)).unwrap();
            }
            drop(sender);
        });
        scope.spawn(|| spans.into_iter().for_each(drop));
        for round in 0..rounds(10, 300) {
            let wanted = latest.load(Acquire) + 3000;
            while latest.load(Acquire) < wanted {
                thread::yield_now();
            }
            floors.push((wanted, session.snapshot(turn.path(&round.to_string()))));
        }
        stop.store(true, Release);
    });
    for (round, (floor, result)) in floors.into_iter().enumerate() {
        result.unwrap();
        let mut trace = Trace::load(turn.path(&round.to_string()));
        let numbered = "(select *, extract_arg(arg_set_id, 'debug.n') as n from slice)";
        let (count, distinct, first, last, torn): (u64, u64, u64, u64, u64) = trace.one(&format!(
            "select count(*), count(distinct n), min(n), max(n), sum(depth != 0 or extract_arg(arg_set_id, 'debug.text') != printf('%x', n))
             from {numbered} where name = 'step'"
        ));
        assert!(
            last >= floor && (distinct, last - first + 1, torn) == (count, count, 0),
            "round {round}"
        );
        assert_eq!(
            trace.count(&format!(
                "(select 1 from {numbered} where name = 'sent' group by n having count(*) > 1)"
            )),
            0
        );
        // Spans end in order, so an unfinished one before a finished one has lost its end.
        let last_ended =
            format!("(select max(n) from {numbered} where name = 'sent' and dur >= 0)");
        assert_eq!(
            trace
                .count(&format!("{numbered} where name = 'sent' and dur < 0 and n < {last_ended}")),
            0,
            "round {round}"
        );
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn threads_and_open_spans_past_their_limits_are_counted() {
    let (turn, all_there) = (Turn::take(), Barrier::new(5));
    let session = Session::builder().in_memory(SMALL).max_threads(3).start().unwrap();
    let hold_a_ring = || (trace_instant!("t", "thread"), all_there.wait());
    thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(hold_a_ring)).map(|thread| thread.join().unwrap())
    });
    session.snapshot(turn.path("threads")).unwrap();
    let mut trace = Trace::load_lossy(turn.path("threads"));
    assert_eq!((trace.count("slice"), trace.reported_loss()), (3, 2));

    let _spans: VecDeque<_> = (0..1000).map(|_| trace_span!("t", "open")).collect();
    overwrite_everything();
    session.snapshot(turn.path("spans")).unwrap();
    let (report, kept) = (
        session.finish().unwrap(),
        Trace::load_lossy(turn.path("spans")).count("slice where name = 'open'"),
    );
    assert!(
        kept > 100 && kept + report.starts_not_kept == 1000 && report.events_lost == 2,
        "{kept} {report}"
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn callsites_past_the_limit_are_counted() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(SMALL).categories("many.*").start().unwrap();
    for index in 0..300 {
        Track::new("t").slice_at(
            format!("many.{index}").leak(),
            "slice",
            Timestamp::now(),
            Timestamp::now(),
        );
    }
    session.snapshot(turn.path("snapshot")).unwrap();
    let (mut trace, report) = (Trace::load_lossy(turn.path("snapshot")), session.finish().unwrap());
    assert!(
        report.events_lost > 0 && report.events_written + report.events_lost == 300,
        "{report}"
    );
    assert_eq!(
        (trace.count("slice where name = 'slice' and dur > 0"), trace.reported_loss()),
        (report.events_written, report.events_lost)
    );
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let turn = Turn::take();
    let (memory, file) =
        (|| Session::builder().in_memory(SMALL), || Session::builder().file(turn.path("trace")));
    for (builder, hint) in [
        (Session::builder().in_memory(64), "use 256 KiB to 1 TiB"),
        (memory().max_threads(0), "use 1 to 16384"),
        (memory().max_threads(100), "too small for 100 ring(s) of 4096 bytes"),
        (memory().ring_size(4 << 20), "lower `max_threads` or `ring_size`"),
        (
            memory()
                .metadata("a", "x".repeat(4000))
                .metadata("b", "x".repeat(4000))
                .metadata("c", "x".repeat(4000))
                .metadata("d", "x".repeat(4000)),
            "under 14 KiB",
        ),
        (memory().rotate(1 << 20, 2), "`rotate` needs the destination `.file`"),
        (file().triggers(solco::Triggers::new("x")), "needs the destination `.shared_memory`"),
        (file().max_size(100), "use at least 65536"),
        (file().rotate(1 << 20, 0), "at least one file"),
    ] {
        let error = builder.start().unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidSetting && error.to_string().contains(hint),
            "{error}"
        );
    }
    let error = file().start().unwrap().snapshot(turn.path("snapshot")).unwrap_err();
    assert!(error.to_string().contains("only a flight recorder has snapshots"));
}

#[test]
#[ignore = "needs the trace processor"]
fn a_crowded_table_of_open_slices_tells_no_lies() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(1 << 20).max_threads(2).start().unwrap();
    // This ring is drained first, so the ends below come before their begins.
    trace_instant!("t", "first ring");
    for _ in 0..5 {
        session.flush().unwrap();
        let begin_many = || (0..400).map(|_| trace_span!("t", "handed")).collect::<Vec<_>>();
        drop(thread::spawn(begin_many).join().unwrap());
    }
    let mut crowd = Vec::new();
    let ((), window) = timed(|| {
        block_on(trace_task!("t", "parent").wrap(async {
            crowd.extend((0..400).map(|_| trace_span!("t", "crowd")));
            // More scopes than fit with their arguments.
            let mut deep: Vec<_> =
                (0..300).map(|id| trace_scope!("t", "deep", id, text = "x".repeat(64))).collect();
            let child = async { (0..4).for_each(|_| overwrite_everything()) };
            trace_task!("t", "child").wrap(child).await;
            session.flush().unwrap();
            while deep.pop().is_some() {}
        }));
    });
    drop(crowd);
    let mut trace = snapshot(&turn, &session);
    assert_eq!(trace.tree("name in ('parent', 'child', 'handed')"), ["parent", "  child"]);
    assert_times(&mut trace, "parent", &[(window, window)]);
    assert_eq!(
        trace.lines("select count(*), max(depth) from slice where name = 'deep' and dur > 0"),
        ["300|300"]
    );
}
