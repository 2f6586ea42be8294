//! Several outputs at once, and outputs that come and go.

use std::future::pending;
use std::pin::pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Waker};

use solco::prelude::*;
use solco::{ErrorKind, Output};
use solco_test_support::{Decoded, Trace, Turn, assert_between, eventually};

use crate::{Gate, timed};

/// Opens one of everything, adds the output `late`, ends some of it, and finishes that output.
fn join_late(turn: &Turn) -> crate::Window {
    let session = Session::builder().file(turn.path("main")).start().unwrap();
    let inner = trace_task!("t", "query", table = "users").wrap(pending::<()>());
    let mut task = pin!(trace_task!("t", "request", id = 7).wrap(inner));
    let ((_serve, step, _upload), window) = timed(|| {
        drop(trace_scope!("t", "over"));
        let serve = trace_scope!("t", "serve", port = 80);
        serve.arg("user", "ada");
        let step = trace_scope!("t", "step", list = [1, 2]);
        step.arg("rows", 3);
        (1..=3).for_each(|depth| trace_counter!("t", "depth", depth));
        (0..3).for_each(|number| trace_frame!("t", "frame", number));
        assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        (serve, step, trace_span!("t", "upload", body = "x".repeat(5000)))
    });
    let capture = session.add_output(Output::file(turn.path("late"))).unwrap();
    trace_instant!("t", "after");
    drop(step);
    let report = capture.finish().unwrap();
    trace_instant!("t", "too late");
    assert!(report.is_clean() && report.events_written == 8, "{report}");
    assert_eq!(report.bytes_written, turn.path("late").metadata().unwrap().len());
    window
}

#[test]
fn one_that_joins_late_starts_with_what_is_open() {
    let turn = Turn::take();
    let window = join_late(&turn);
    let trace = Decoded::load(turn.path("late"));
    assert_eq!(
        trace.tree(),
        ["serve…", "  step", "frame…", "request…", "  query…", "upload…", "    after"]
    );
    trace
        .slices_where(|it| it.name != "after")
        .iter()
        .for_each(|it| assert_between(it.start, window));
    assert_eq!(trace.arguments("serve"), ["port=80", "user=ada"]);
    assert_eq!(trace.arguments("step"), ["list[0]=1", "list[1]=2", "rows=3"]);
    assert_eq!(trace.arguments("frame"), ["number=2"]);
    assert_eq!(trace.one("query").text("table"), "users");
    assert_eq!(trace.one("upload").text("body").len(), 5000);
    assert!(trace.samples.iter().map(|it| it.value).eq([3.0]));
    assert_between(trace.samples[0].time, window);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_viewer_shows_one_that_joined_late_as_the_decoder_says() {
    let turn = Turn::take();
    join_late(&turn);
    Decoded::load(turn.path("late")).assert_agrees_with(&mut Trace::load(turn.path("late")));
}

#[test]
fn each_has_no_gap_while_threads_run_on_several_workers() {
    let (turn, stop, steps) =
        (Turn::take(), AtomicBool::new(false), [(); 3].map(|()| AtomicU64::new(0)));
    let session = Session::builder().writer(std::io::sink()).drain_threads(3).start().unwrap();
    let outputs = [
        Output::file(turn.path("0")),
        // This one takes all rings back to one worker.
        Output::file(turn.path("1")).max_size(1 << 30),
        Output::writer(std::fs::File::create(turn.path("2")).unwrap()).categories("t"),
    ];
    let progress = || steps.each_ref().map(|it| it.load(Relaxed));
    let mut windows = Vec::new();
    std::thread::scope(|threads| {
        for (thread, steps) in steps.iter().enumerate() {
            let stop = &stop;
            threads.spawn(move || {
                trace_event!("t", "life", thread);
                for n in (1_u64..).take_while(|_| !stop.load(Relaxed)) {
                    drop(trace_scope!("t", "step", thread, n));
                    steps.store(n, Relaxed);
                    if n % 8000 == 0 {
                        std::thread::sleep(std::time::Duration::from_millis(100));
                    }
                }
            });
        }
        let run_on = |from: [u64; 3]| {
            let has_run = || progress().iter().zip(from).all(|(now, then)| *now > then + 8000);
            eventually("the threads run on", has_run);
            progress()
        };
        for output in outputs {
            run_on(progress());
            let capture = session.add_output(output).unwrap();
            let first = progress();
            windows.push((first, run_on(first), capture.finish()));
        }
        stop.store(true, Relaxed);
    });
    for (index, (first, last, report)) in windows.into_iter().enumerate() {
        assert!(report.unwrap().is_clean());
        let trace = Decoded::load(turn.path(&index.to_string()));
        assert_eq!(trace.tree_where(|it| it.depth == 0 && it.category == "t"), ["life…"; 3]);
        for thread in 0..3 {
            let own =
                trace.slices_where(|it| it.name == "step" && it.number("thread") == thread as u64);
            let numbers: Vec<_> = own.iter().map(|it| it.number("n")).collect();
            assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
            assert!(numbers[0] <= first[thread] + 2 && numbers.last() >= Some(&last[thread]));
            assert!(own.iter().rev().skip(1).all(|it| it.is_finished() && it.depth == 1));
        }
    }
    assert!(session.finish().unwrap().is_clean());
}

#[test]
fn a_gap_in_an_outputs_frames_is_marked() {
    let turn = Turn::take();
    let builder = Session::builder().file(turn.path("main")).output(Output::file(turn.path("all")));
    let session = builder.start().unwrap();
    for filter in ["t", "-t", "t", "t"] {
        session.set_categories(filter).unwrap();
        trace_frame!("t", "frame");
    }
    assert!(session.finish().unwrap().is_clean());
    let gaps = |name| {
        let trace = Decoded::load(turn.path(name));
        trace.slices.iter().map(|it| it.argument("gap").is_some()).collect::<Vec<_>>()
    };
    assert_eq!((gaps("main"), gaps("all")), (vec![true, false, false], vec![false; 4]));
}

#[test]
fn a_blocked_one_loses_only_its_own_events_and_goes_on_later() {
    const EVENTS: u64 = 1000;
    for is_main_blocked in [false, true] {
        let (turn, gate, text) = (Turn::take(), Gate::default(), "x".repeat(60_000));
        let (gated, free) = (Output::writer(gate.writer(&turn)), Output::file(turn.path("free")));
        let [first, second] = if is_main_blocked { [gated, free] } else { [free, gated] };
        let builder = Session::builder().output(first).output(second).ring_size(128 << 20);
        let session = builder.start().unwrap();
        let (before, start) = timed(|| trace_span!("t", "from before"));
        gate.shut();
        let size = || turn.path("free").metadata().unwrap().len();
        for sent in 1..=EVENTS {
            trace_instant!("t", "event", text);
            if sent % 100 == 0 {
                eventually("the other output has them", || size() > sent * 60_000);
            }
        }
        let (in_gap, end) = (trace_span!("t", "from the gap"), timed(|| drop(before)).1);
        let so_far = size();
        eventually("the other output has the span", || size() > so_far);
        gate.open();
        (0..2).for_each(|_| eventually("the queue is empty", || session.flush().is_ok()));
        eventually("it has caught up", || turn.path("trace").metadata().unwrap().len() > 32 << 20);
        (0..2).for_each(|_| session.flush().unwrap());
        drop(in_gap);
        trace_instant!("t", "afterwards");

        let mut report = session.finish().unwrap();
        let other = report.outputs.remove(0);
        let (gated, free) = if is_main_blocked { (report, other) } else { (other, report) };
        assert!(free.is_clean() && free.events_written == EVENTS + 4, "{free}");
        assert!(gated.events_lost > 100 && gated.problems[0].contains("blocked"), "{gated}");
        assert_eq!(gated.events_written + gated.events_lost, EVENTS + 4);
        let trace = Decoded::load_lossy(turn.path("trace"));
        assert_eq!(
            (trace.slices.len() as u64, trace.reported_loss),
            (gated.events_written, gated.events_lost)
        );
        assert_eq!(
            trace.tree_where(|it| it.name != "event"),
            ["from before", "knock", "afterwards"]
        );
        crate::assert_times(&trace, "from before", &[(start, end)]);
    }
}

#[test]
fn one_that_fails_or_stays_blocked_is_no_failure_of_the_session() {
    let (turn, gate) = (Turn::take(), Gate::default());
    let full = || Output::writer(std::io::Cursor::new([0; 8]));
    let builder = Session::builder().file(turn.path("main")).output(full());
    let session = builder.output(Output::writer(gate.writer(&turn))).start().unwrap();
    let capture = session.add_output(full()).unwrap();
    session.flush().unwrap();
    gate.shut();

    let error = capture.finish().unwrap_err();
    assert_eq!((error.kind(), error.report().unwrap().events_lost), (ErrorKind::Io, 1));
    let report = session.finish().unwrap();
    gate.open();
    assert!(!report.is_clean() && report.events_written == 1 && report.events_lost == 0);
    for (other, cause) in report.outputs.iter().zip(["cannot write", "has been blocked"]) {
        assert!((other.events_written, other.events_lost) == (0, 1), "{other}");
        assert!(other.problems[0].contains(cause) && report.to_string().contains(cause), "{other}");
    }
}

#[test]
fn a_capture_ends_with_its_guard_or_with_the_session() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("main")).categories("db").start().unwrap();
    let handle = session.handle();
    let add = |name| handle.add_output(Output::file(turn.path(name)));
    let dropped = add("dropped").unwrap();
    assert!(trace_enabled!("net"));
    trace_instant!("net", "first");
    drop(dropped);
    assert!(!trace_enabled!("net"));
    assert_eq!(Decoded::load(turn.path("dropped")).tree(), ["first"]);

    let outliving = add("outliving").unwrap();
    trace_instant!("net", "second");
    assert_eq!(session.finish().unwrap().events_written, 0);
    assert_eq!(Decoded::load(turn.path("outliving")).tree(), ["second"]);
    assert_eq!(outliving.finish().unwrap().events_written, 1);
    assert_eq!(add("never").unwrap_err().kind(), ErrorKind::Finished);
    assert!(!turn.path("never").exists());
}

#[test]
fn a_bad_one_is_refused_and_the_session_runs_on() {
    let turn = Turn::take();
    let bad_filter = || Output::file(turn.path("other")).categories("a b");
    assert!(Session::builder().file(turn.path("main")).output(bad_filter()).start().is_err());
    assert_eq!(turn.path("").read_dir().unwrap().count(), 0);

    let session = Session::builder().file(turn.path("main")).start().unwrap();
    for (output, cause) in [
        (bad_filter(), "separate them with commas"),
        (Output::file(turn.path("main")), "is being written by another process or output"),
        (Output::file(turn.path("absent/other")), "does not exist"),
        (Output::writer(std::io::sink()).rotate(1 << 20, 2), "`rotate` needs"),
    ] {
        let message = session.add_output(output).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    trace_instant!("t", "still here");
    assert!(session.finish().unwrap().is_clean());
    assert_eq!(Decoded::load(turn.path("main")).tree(), ["still here"]);
}

#[test]
fn a_flight_recorder_neither_caps_the_threads_of_a_file_nor_shrinks_its_rings() {
    const THREADS: usize = 200;
    // Only Linux can give a file's rings their room as they fill.
    for is_shared in [false, cfg!(target_os = "linux")] {
        let (turn, all_alive) = (Turn::take(), Barrier::new(THREADS));
        let builder = Session::builder().output(Output::file(turn.path("file"))).categories("few");
        let builder = match is_shared {
            true => builder.shared_memory(turn.path("buffer"), 1 << 20),
            false => builder.in_memory(1 << 20),
        };
        let session = builder.start().unwrap();
        // The buffer's own rings would be 4 KiB, and would cut it.
        trace_instant!("many", "long", text = "x".repeat(50_000));
        let work = || {
            trace_event!("few", "thread");
            trace_instant!("many", "instant");
            all_alive.wait();
        };
        std::thread::scope(|threads| (0..THREADS).for_each(|_| drop(threads.spawn(work))));
        session.snapshot(turn.path("snapshot")).unwrap();
        assert!(session.finish().unwrap().is_clean());

        let file = Decoded::load(turn.path("file"));
        assert_eq!(
            (file.slices.len(), file.one("long").text("text").len()),
            (2 * THREADS + 1, 50_000)
        );
        assert_eq!(Decoded::load(turn.path("snapshot")).tree(), ["thread"; THREADS]);
    }
}

#[test]
fn a_snapshot_has_nothing_that_was_recorded_for_another_output() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(4 << 20).categories("db").start().unwrap();
    let _capture = session.add_output(Output::writer(std::io::sink())).unwrap();
    // Most of these are still in the ring.
    for round in 1..=20 {
        drop((trace_span!("net", "theirs"), trace_span!("db", "ours")));
        session.snapshot(turn.path("snapshot")).unwrap();
        assert_eq!(Decoded::load(turn.path("snapshot")).tree(), vec!["ours"; round]);
    }
}

#[test]
fn one_that_joins_late_has_every_counter_and_no_value_that_may_be_stale() {
    let turn = Turn::take();
    let session = Session::builder().in_memory(1 << 20).categories("on").start().unwrap();
    let add = |name| session.add_output(Output::file(turn.path(name))).unwrap();
    (0..2000).for_each(|index| trace_counter!("on", format_args!("counter {index}"), 1));
    let step = |value| (trace_counter!("off", "depth", value), trace_frame!("off", "frame"));
    let first = add("first");
    step(1);
    first.finish().unwrap();
    step(2);
    assert!(add("second").finish().unwrap().is_clean());
    let trace = Decoded::load(turn.path("second"));
    assert_eq!(
        (trace.samples.len(), trace.counter("depth").len(), trace.slices.len()),
        (2000, 0, 0)
    );
}

#[test]
fn a_category_that_was_off_for_a_moment_leaves_no_stale_value() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("main")).start().unwrap();
    for (value, filter) in [(1, "-t"), (2, "t")] {
        trace_counter!("t", "depth", value);
        session.set_categories(filter).unwrap();
    }
    session.add_output(Output::file(turn.path("late"))).unwrap().finish().unwrap();
    assert_eq!(Decoded::load(turn.path("late")).counter("depth").len(), 0);
}
