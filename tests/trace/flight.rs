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
use solco_test_support::{Decoded, Slice, Thread, Turn, rounds, thread_id};

use crate::{assert_times, timed};

const SMALL: usize = 256 << 10;

fn snapshot(turn: &Turn, session: &Session) -> Decoded {
    session.snapshot(turn.path("snapshot")).unwrap();
    Decoded::load(turn.path("snapshot"))
}

fn overwrite_everything() {
    (0..SMALL / 8).for_each(|_| drop(trace_scope!("filler", "filler")));
}

#[test]
fn everything_is_still_right_after_many_laps() {
    let (turn, total) = (Turn::take(), rounds(15_000, 150_000));
    let session = Session::builder().shared_memory(turn.path("buffer"), SMALL).start().unwrap();
    let (reads, gpu) =
        (Track::new("reads").parent(&Track::new("disk")), GpuTimeline::new("card", 1.0));
    let (queue, ticks) = (gpu.queue("graphics"), || Timestamp::now().as_boot_nanos());
    let work = move || {
        for id in 0..total {
            trace_event!("t", format_args!("name {}", id % 3), id);
            drop(trace_span!("t", "read"; track = &reads));
            trace_counter!("t", "level", id; unit = Unit::Bytes);
            block_on(trace_task!("t", "task").wrap(async {}));
            trace_gpu_stage!(queue, "t", "stage").finish(ticks()..ticks()).unwrap();
        }
        thread_id()
    };
    let tid = thread::Builder::new().name("worker".into()).spawn(work).unwrap().join().unwrap();
    let (handle, trace) = (session.handle(), snapshot(&turn, &session));
    session.finish().unwrap();

    let steps = trace.slices_where(|it| it.name.starts_with("name "));
    let count = steps.len() as u64;
    assert!(count > 100 && total / count >= rounds(10, 100), "the buffer holds {count} steps");
    for (step, id) in steps.into_iter().zip(total - count..) {
        assert_eq!(
            (step.number("id"), &step.name, step.depth),
            (id, &format!("name {}", id % 3), 0)
        );
    }
    let worker = Thread { pid: std::process::id(), tid, name: "worker".into() };
    assert_eq!(trace.count(|it| it.is_on_thread() && *it.thread() != worker), 0);
    let is_read =
        |it: &Slice| it.name == "read" && it.track.path() == "disk/reads" && it.duration() > 0;
    let levels =
        trace.counter("level").into_iter().filter(|it| it.track.unit.as_deref() == Some("bytes"));
    let stages =
        trace.stages.iter().filter(|it| it.name == "stage" && it.queue == "card: graphics");
    let others = [
        trace.count(is_read),
        levels.count() as u64,
        trace.count(|it| it.name == "task" && it.text("outcome") == "completed"),
        stages.count() as u64,
    ];
    assert!(others.iter().all(|other| other.abs_diff(count) <= 1), "{count} steps, {others:?}");
    assert_eq!(trace.count(|it| !it.is_finished()), 0);

    handle.snapshot(turn.path("after the end")).unwrap();
    let is_last = |it: &Slice| it.name.starts_with("name ") && it.number("id") == total - 1;
    assert_eq!(Decoded::load(turn.path("after the end")).count(is_last), 1);
}

#[test]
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
        let trace = snapshot(&turn, &session);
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
        assert_eq!(
            trace.tree_where(|it| it.category == "t" && !it.name.starts_with("spawn")),
            expected
        );
        assert_times(&trace, "scope", &[(begin, end)]);
        assert_times(&trace, "span", &[(begin, end)]);
        assert_times(&trace, "inner task", &[(task, task)]);
        assert_eq!(trace.count(|it| it.name == "filler" && it.depth != 4), 0);
        session.flush().unwrap();
    }
}

#[test]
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
        // A span may begin in a ring that is already copied, and end in one that is not.
        let trace = Decoded::load_excerpt(turn.path(&round.to_string()));
        let steps = trace.named("step");
        for (step, n) in steps.iter().zip(steps[0].number("n")..) {
            let found = (step.number("n"), step.text("text"), step.depth);
            assert_eq!(found, (n, &*format!("{n:x}"), 0), "round {round}");
        }
        assert!(steps.last().unwrap().number("n") >= floor, "round {round}");
        // Spans end in order, so an unfinished one before a finished one has lost its end.
        let follows = |earlier: &&Slice, later: &&Slice| {
            earlier.number("n") < later.number("n")
                && (earlier.is_finished() || !later.is_finished())
        };
        assert!(trace.named("sent").is_sorted_by(follows), "round {round}");
    }
}

#[test]
fn threads_and_open_spans_past_their_limits_are_counted() {
    let (turn, all_there) = (Turn::take(), Barrier::new(5));
    let session = Session::builder().in_memory(SMALL).max_threads(3).start().unwrap();
    let hold_a_ring = || (trace_instant!("t", "thread"), all_there.wait());
    thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(hold_a_ring)).map(|thread| thread.join().unwrap())
    });
    session.snapshot(turn.path("threads")).unwrap();
    let trace = Decoded::load_lossy(turn.path("threads"));
    assert_eq!((trace.slices.len(), trace.reported_loss), (3, 2));

    let _spans: VecDeque<_> = (0..1000).map(|_| trace_span!("t", "open")).collect();
    overwrite_everything();
    session.snapshot(turn.path("spans")).unwrap();
    let (report, kept) = (
        session.finish().unwrap(),
        Decoded::load_lossy(turn.path("spans")).count(|it| it.name == "open"),
    );
    assert!(
        kept > 100 && kept + report.starts_not_kept == 1000 && report.events_lost == 2,
        "{kept} {report}"
    );
}

#[test]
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
    let (trace, report) = (Decoded::load_lossy(turn.path("snapshot")), session.finish().unwrap());
    assert!(
        report.events_lost > 0 && report.events_written + report.events_lost == 300,
        "{report}"
    );
    assert_eq!(
        (trace.count(|it| it.name == "slice" && it.end > Some(it.start)), trace.reported_loss),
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
    session.snapshot(turn.path("snapshot")).unwrap();
    // Some of the crowd found no room for their begins.
    let trace = Decoded::load_excerpt(turn.path("snapshot"));
    assert_eq!(
        trace.tree_where(|it| ["parent", "child", "handed"].contains(&&*it.name)),
        ["parent", "  child"]
    );
    assert_times(&trace, "parent", &[(window, window)]);
    let deep = trace.slices_where(|it| it.name == "deep" && it.duration() > 0);
    assert!(deep.iter().map(|it| it.depth).eq(1..=300));
}
