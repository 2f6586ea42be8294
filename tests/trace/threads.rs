//! Threads that park, exit, and come in thousands.

use std::sync::mpsc::channel;
use std::thread::{self, Builder};

use solco::prelude::*;
use solco_test_support::{Trace, Turn, process_status, thread_id};

use crate::record;

const WHO: &str = "select slice.name as slice, thread.name as thread, tid from slice
    join thread_track on thread_track.id = track_id join thread using (utid) order by ts";

#[test]
#[ignore = "needs the trace processor"]
fn parked_and_exited_threads_lose_nothing_and_are_named() {
    let mut expected = Vec::new();
    let mut trace = record(|| {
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
    assert_eq!(trace.lines(WHO), expected);
    let program = std::env::current_exe().unwrap().file_name().unwrap().display().to_string();
    let process = trace.lines(
        "select distinct pid, process.name from thread join process using (upid) where tid > 0",
    );
    assert_eq!(process, [format!("{}|{program}", std::process::id())]);
}

fn mapped_kib() -> u64 {
    process_status("VmSize")
}

#[test]
#[ignore = "needs the trace processor"]
fn ten_thousand_short_threads_share_a_few_rings() {
    let mut expected = Vec::new();
    let mut trace = record(|| {
        let before = mapped_kib();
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
        assert!(mapped_kib() < before + (2 << 20));
    });
    assert_eq!(trace.lines(WHO), expected);
}

#[test]
#[ignore = "needs the trace processor"]
fn events_reach_the_file_with_no_flush_and_at_once_with_one() {
    let turn = Turn::take();
    let path = turn.path("trace");
    let session = Session::builder().file(&path).start().unwrap();
    trace_instant!("t", "unflushed");
    let holds = |name: &str| String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(name);
    let mut naps = (0..3000).map(|_| thread::sleep(std::time::Duration::from_millis(10)));
    assert!(naps.any(|()| holds("unflushed")));

    let _open = trace_scope!("t", "still open");
    session.flush().unwrap();
    assert!(holds("still open"));
    assert_eq!(Trace::load(&path).tree("true"), ["unflushed", "still open…"]);
}
