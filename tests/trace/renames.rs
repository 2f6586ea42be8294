//! Threads that get another name after their first event.

use std::sync::mpsc;
use std::thread::{self, Scope};

use solco::{Session, trace_event, trace_instant};
use solco_test_support::{Decoded, Turn, eventually};

use crate::record;

#[cfg(windows)]
#[allow(unsafe_code)]
fn rename(name: &str) {
    unsafe extern "system" {
        fn SetThreadDescription(thread: isize, name: *const u16) -> i32;
    }
    let (this_thread, name) = (-2, name.encode_utf16().chain([0]).collect::<Vec<_>>());
    // SAFETY: the name ends in a NUL.
    assert!(unsafe { SetThreadDescription(this_thread, name.as_ptr()) } >= 0);
}

#[cfg(unix)]
fn rename(name: &str) {
    std::fs::write("/proc/thread-self/comm", name).unwrap();
}

/// A thread that is renamed inside a scope, and stays there until the sender is dropped.
fn renamed_and_idle<'a>(threads: &'a Scope<'a, '_>) -> mpsc::Sender<()> {
    let ((hold, held), (ready, is_ready)) = (mpsc::channel::<()>(), mpsc::channel());
    threads.spawn(move || {
        trace_event!("t", "open");
        rename("new name");
        ready.send(()).unwrap();
        held.recv().unwrap_err();
    });
    is_ready.recv().unwrap();
    hold
}

fn name_in(trace: &Decoded) -> &str {
    &trace.one("open").thread().name
}

#[test]
fn a_thread_that_exits_has_its_last_name() {
    let trace = record(|| {
        let life = || {
            trace_event!("t", "open");
            rename("new name");
        };
        thread::spawn(life).join().unwrap();
    });
    assert_eq!((name_in(&trace), trace.tree()), ("new name", vec!["open".to_owned()]));
}

#[test]
fn a_thread_that_outlives_the_session_has_its_last_name() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    thread::scope(|threads| {
        let _hold = renamed_and_idle(threads);
        session.finish().unwrap();
    });
    assert_eq!(name_in(&Decoded::load(turn.path("trace"))), "new name");
}

#[test]
fn the_new_name_outlasts_the_packets_that_gave_it() {
    for rotates in [false, true] {
        let (turn, text) = (Turn::take(), "x".repeat(1000));
        let session = match rotates {
            true => Session::builder().file(turn.path("trace")).rotate(64 << 10, 1),
            false => Session::builder().in_memory(1 << 20).max_threads(2),
        };
        let session = session.start().unwrap();
        let latest = || {
            session.flush().unwrap();
            if !rotates {
                session.snapshot(turn.path("trace")).unwrap();
            }
            Decoded::load(turn.path("").read_dir().unwrap().next().unwrap().unwrap().path())
        };
        thread::scope(|threads| {
            let hold = renamed_and_idle(threads);
            eventually("the drain notices", || name_in(&latest()) == "new name");
            (0..2000).for_each(|_| trace_instant!("t", "filler", text));
            assert_eq!(name_in(&latest()), "new name");
            drop(hold);
        });
        assert!(latest().one("open").is_finished());
    }
}
