//! More data and more threads than the daemon's buffers and ids hold.

use std::sync::Barrier;

use solco::prelude::*;
use solco_test_support::{Decoded, Trace, rounds, thread_id};

use crate::daemon::{Daemon, config, connected, track_event};

fn sign() {
    trace_event!("app", "signed", tid = thread_id());
    trace_event!("app", "inside");
}

fn assert_signed_by_their_threads(trace: &Decoded, count: u64) {
    let signed = trace.slices_where(|it| it.name == "signed" && it.depth == 0);
    assert!(signed.iter().all(|it| it.number("tid") == it.thread().tid as u64));
    assert_eq!(signed.len() as u64, count);
    assert_eq!(trace.count(|it| it.name == "inside" && it.depth == 1), count);
    assert_eq!(trace.count(|it| it.is_finished()), 2 * count);
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn two_thousand_short_threads_each_get_their_own_track() {
    let daemon = Daemon::running();
    let _session = daemon.session();
    let recording = daemon.record("system", &config(""));
    (0..2000).for_each(|_| std::thread::spawn(sign).join().unwrap());
    let path = recording.stop();
    assert_signed_by_their_threads(&Decoded::load(&path), 2000);
    assert_eq!(Trace::load(path).count("thread_track"), 2000);
}

#[test]
#[ignore = "needs traced"]
fn more_living_threads_than_writer_ids_share_them() {
    const THREADS: usize = 1200;
    let daemon = Daemon::running();
    let session = connected(Session::builder().system().ring_size(16 << 10).start().unwrap());
    let recordings = ["first", "second"].map(|name| daemon.record(name, &config("")));
    let together = Barrier::new(THREADS);
    let work = || {
        for _ in 0..3 {
            sign();
            if together.wait().is_leader() {
                session.flush().unwrap();
            }
            together.wait();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, work).unwrap();
        }
    });
    for recording in recordings {
        assert_signed_by_their_threads(&Decoded::load(recording.stop()), 3 * THREADS as u64);
    }
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn a_ring_buffer_that_wraps_keeps_the_latest_slices() {
    const COUNT: u64 = 100_000;
    let daemon = Daemon::running();
    let session = daemon.session();
    let ring = format!("buffers {{ size_kb: 1024 fill_policy: RING_BUFFER }} {}", track_event(""));
    let recording = daemon.record("system", &ring);
    let whole = trace_scope!("app", "overwritten");
    let count = || {
        for index in 0..COUNT {
            trace_event!("app", "outer", index);
            trace_event!("app", "inner");
        }
    };
    std::thread::spawn(count).join().unwrap();
    session.flush().unwrap();
    // This thread's opening packets are long gone.
    trace_instant!("app", "quiet thread");
    drop(whole);
    let path = recording.stop();

    let mut trace = Trace::load_overwritten(path);
    assert!(
        trace.one::<u64>("select value from stats where name = 'traced_buf_write_wrap_count'") > 2
    );
    let (first, last, kept): (u64, u64, u64) = trace.one(
        "select min(int_value) as first, max(int_value) as last, count(*) as kept
         from slice join args using (arg_set_id) where key = 'debug.index' and depth = 0 and dur >= 0",
    );
    assert_eq!((last, kept), (COUNT - 1, COUNT - first));
    // A pair takes under 70 bytes, so nearly all of the buffer is readable.
    assert!(kept > (900 << 10) / 70, "{kept}");
    let inner = trace.count("slice where name = 'inner' and depth = 1 and dur >= 0");
    assert_eq!(inner, kept);
    let others = trace.tree("name is null or name not in ('outer', 'inner', 'solco: ring full')");
    assert_eq!(others, ["quiet thread"]);
}

#[test]
#[ignore = "needs traced and the trace processor"]
fn spans_flat_out_arrive_or_are_counted() {
    let total = rounds(200_000, 1_000_000);
    let daemon = Daemon::running();
    let session = daemon.session();
    let recording = daemon.record("system", &config(""));
    let flat_out = || {
        for _ in 0..total / 4 {
            trace_event!("app", "outer");
            trace_event!("app", "inner");
        }
    };
    std::thread::scope(|scope| _ = [scope.spawn(flat_out), scope.spawn(flat_out)]);
    let path = recording.stop();
    let report = session.finish().unwrap();
    println!("{report}");
    assert_eq!(report.events_written + report.events_lost, total);

    let mut trace = if report.is_clean() { Trace::load(path) } else { Trace::load_lossy(path) };
    assert_eq!(trace.count("slice where category = 'app' and dur >= 0"), report.events_written);
    assert_eq!(trace.count("slice where name = 'outer' and depth != 0"), 0);
    assert!(trace.count("slice where name = 'inner' and depth != 1") <= report.events_lost);
    assert_eq!(crate::failures::shown_loss(&mut trace), report.events_lost);
}
