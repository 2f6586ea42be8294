//! A named pipe that has no reader holds up nothing.
#![cfg(unix)]

use std::path::PathBuf;
use std::process::Command;

use solco::{ErrorKind, Output, Session, trace_instant};
use solco_test_support::{Trace, Turn};

fn pipe(turn: &Turn) -> PathBuf {
    assert!(Command::new("mkfifo").arg(turn.path("pipe")).status().unwrap().success());
    turn.path("pipe")
}

fn record(events: u64, bytes: usize) {
    let text = "x".repeat(bytes);
    (0..events).for_each(|_| trace_instant!("t", "event", text));
}

/// Reads the pipe while `finish` runs, and returns the file that has what came.
fn read_during(turn: &Turn, finish: impl FnOnce()) -> PathBuf {
    let mut reader = std::fs::File::open(turn.path("pipe")).unwrap();
    let mut copy = std::fs::File::create(turn.path("copy")).unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| std::io::copy(&mut reader, &mut copy).unwrap());
        finish();
    });
    turn.path("copy")
}

#[test]
#[ignore = "needs the trace processor"]
fn a_reader_that_comes_late_gets_the_whole_trace() {
    let turn = Turn::take();
    let session = Session::builder().file(pipe(&turn)).start().unwrap();
    record(1000, 1000);
    session.flush().unwrap();
    let copy = read_during(&turn, || {
        record(1000, 1000);
        assert_eq!(session.finish().unwrap().events_written, 2000);
    });
    assert_eq!(Trace::load(copy).count("slice where name = 'event'"), 2000);
}

#[test]
#[ignore = "needs the trace processor"]
fn what_does_not_fit_the_queue_meanwhile_is_counted() {
    let turn = Turn::take();
    let session = Session::builder().file(pipe(&turn)).start().unwrap();
    for _ in 0..40 {
        record(100, 10_000);
        session.flush().unwrap();
    }
    let mut report = None;
    let mut trace = Trace::load_lossy(read_during(&turn, || report = session.finish().ok()));
    let (report, kept) = (report.unwrap(), trace.count("slice where name = 'event'"));
    assert!((3000..4000).contains(&kept), "{kept}");
    assert_eq!((report.events_written, report.events_lost), (kept, 4000 - kept));
    assert_eq!(trace.reported_loss(), report.events_lost);
}

#[test]
fn finish_gives_up_on_a_reader_that_never_comes() {
    let turn = Turn::take();
    let pipe = pipe(&turn);
    let session = Session::builder().file(&pipe).output(Output::file(&pipe)).start().unwrap();
    record(10, 1);
    let error = session.finish().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Stalled);
    assert!(error.to_string().starts_with("nothing has opened the pipe"), "{error}");
    let report = error.report().unwrap();
    assert_eq!((report.events_written, report.events_lost), (0, 10));
    assert_eq!(report.outputs[0].events_lost, 10);
}
