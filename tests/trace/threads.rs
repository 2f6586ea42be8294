//! Threads that park, exit, and come in thousands.

use std::sync::mpsc::channel;
use std::thread::{self, Builder};

use solco::prelude::*;
use solco_test_support::{Decoded, Turn, eventually, thread_id};

use crate::record;

/// Each slice as `slice|thread|tid`.
fn who(trace: &Decoded) -> Vec<String> {
    trace
        .slices
        .iter()
        .map(|it| format!("{}|{}|{}", it.name, it.thread().name, it.thread().tid))
        .collect()
}

#[test]
fn parked_and_exited_threads_lose_nothing_and_are_named() {
    let mut expected = Vec::new();
    let trace = record(|| {
        for (name, parks) in [("exits", false), ("a parked thread with a long name", true)] {
            let (done, tid) = channel();
            let run = move || {
                trace_instant!("t", "once");
                done.send(thread_id()).unwrap();
                if parks {
                    loop {
                        thread::park();
                    }
                }
            };
            let thread = Builder::new().name(name.into()).spawn(run).unwrap();
            expected.push(format!("once|{name}|{}", tid.recv().unwrap()));
            if !parks {
                thread.join().unwrap();
            }
        }
    });
    assert_eq!(who(&trace), expected);
    let program = std::env::current_exe().unwrap().file_stem().unwrap().display().to_string();
    assert_eq!(trace.count(|it| it.thread().pid != std::process::id()), 0);
    assert_eq!(trace.processes, [(std::process::id(), program)].into());
}

#[test]
fn ten_thousand_short_threads_share_a_few_rings() {
    let mut expected = Vec::new();
    let trace = record(|| {
        #[cfg(unix)]
        let before = solco_test_support::process_status("VmSize");
        for index in 0..10_000 {
            let run = move || {
                trace_event!("t", format_args!("job {index}"));
                thread_id()
            };
            let tid =
                Builder::new().name(format!("short {index}")).spawn(run).unwrap().join().unwrap();
            expected.push(format!("job {index}|short {index}|{tid}"));
        }
        // A ring each would be 40 GiB. The rest is room for other tests' threads and arenas.
        #[cfg(unix)]
        assert!(solco_test_support::process_status("VmSize") < before + (2 << 20));
    });
    assert_eq!(who(&trace), expected);
}

#[test]
fn events_reach_the_file_with_no_flush_and_at_once_with_one() {
    let turn = Turn::take();
    let path = turn.path("trace");
    let session = Session::builder().file(&path).start().unwrap();
    trace_instant!("t", "unflushed");
    let holds = |name: &str| String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(name);
    eventually("the event is in the file", || holds("unflushed"));

    let _open = trace_scope!("t", "still open");
    session.flush().unwrap();
    assert!(holds("still open"));
    assert_eq!(Decoded::load(&path).tree(), ["unflushed", "still open…"]);
}
