//! Everything at once, for the sanitizers: threads that come and go, guards that cross them,
//! full rings, filter changes, snapshots and restarts.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, Waker};
use std::thread;

use solco::prelude::*;
use solco_test_programs::rounds;

type Task = std::pin::Pin<Box<dyn Future<Output = ()> + Send>>;

static STOP: AtomicBool = AtomicBool::new(false);
static LAPS: AtomicU64 = AtomicU64::new(0);
static HANDED_OVER: Mutex<Option<(Span, Task)>> = Mutex::new(None);

fn poll(task: &mut Task) {
    let _ = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
}

fn lap(track: &Track) {
    let lap = LAPS.fetch_add(1, Relaxed);
    let scope = trace_scope!(
        "a",
        format_args!("lap {}", lap % 7),
        lap,
        text = "x".repeat(lap as usize % 900)
    );
    // These end wherever the ring is full by then, so also in the common ring.
    let spans: Vec<_> = (0..20).map(|_| trace_span!("b", "span"; track = track)).collect();
    let mut task: Task = Box::pin(trace_task!("a", "task"; wakes = true).wrap(async {
        let wakes_itself = |context: &mut Context<'_>| {
            context.waker().wake_by_ref();
            Poll::Pending
        };
        trace_task!("b", "child").wrap(std::future::poll_fn(wakes_itself)).await
    }));
    poll(&mut task);
    let handed = HANDED_OVER.lock().unwrap().replace((trace_span!("a", "handed"), task));
    if let Some((span, mut task)) = handed {
        span.arg("lap", [lap]);
        poll(&mut task);
    }
    (0..100).for_each(|_| trace_counter!("b", "lap", lap));
    drop(spans);
    scope.arg("late", format_args!("{lap}"));
}

fn main() {
    let folder = std::path::PathBuf::from(std::env::args().nth(1).unwrap());
    let track = Track::new("track");
    let mut written = 0;
    thread::scope(|scope| {
        let run = |most| (0..most).take_while(|_| !STOP.load(Relaxed)).for_each(|_| lap(&track));
        scope.spawn(move || run(u64::MAX));
        for _ in 0..2 {
            scope.spawn(move || {
                while !STOP.load(Relaxed) {
                    thread::scope(|scope| scope.spawn(|| run(5)).join().unwrap());
                }
            });
        }
        for round in 0..rounds(24, 2000) {
            let builder = match round % 3 {
                0 => Session::builder().file(folder.join("file")).drain_threads(2).ring_size(4096),
                1 => {
                    Session::builder().file(folder.join("part")).rotate(64 << 10, 2).ring_size(4096)
                }
                _ => Session::builder().shared_memory(folder.join("buffer"), 256 << 10),
            };
            let session = builder
                .when_full([WhenFull::Wait, WhenFull::Drop][round as usize % 2])
                .start()
                .unwrap();
            for filter in ["a", "*"] {
                session.set_categories(filter).unwrap();
                let start = LAPS.load(Relaxed);
                while LAPS.load(Relaxed) < start + 40 {
                    thread::yield_now();
                }
                assert_eq!(session.snapshot(folder.join("snapshot")).is_ok(), round % 3 == 2);
            }
            written += session.finish().unwrap().events_written;
        }
        STOP.store(true, Relaxed);
    });
    assert!(written > 1000);
    println!("{written} events written");
}
