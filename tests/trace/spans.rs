//! Spans that cross `.await`, threads and each other.

use std::pin::Pin;
use std::sync::mpsc::channel;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use futures::executor::{ThreadPool, block_on};
use futures::task::SpawnExt;
use solco::prelude::*;
use solco_test_support::{Turn, Value, eventually, thread_id};
use tokio::runtime::Builder;

use crate::{Gate, Window, assert_times, load, record, record_with, timed};

/// Pending once, and woken from another thread, so that any worker may resume it.
fn elsewhere() -> impl Future<Output = ()> {
    let mut is_first = true;
    std::future::poll_fn(move |context| {
        if !std::mem::take(&mut is_first) {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        thread::spawn(move || waker.wake());
        Poll::Pending
    })
}

/// Each lap's windows, and whether it ended on another thread than it began on.
type Laps = Vec<(usize, (Window, Window), bool)>;

/// The classic: three zones in a loop, each around an await.
async fn three_zones(first_id: usize, rounds: usize) -> Laps {
    let mut laps = Vec::new();
    for id in first_id..first_id + 3 * rounds {
        let (home, (span, begin)) = (thread_id(), timed(|| trace_span!("t", "zone", id)));
        elsewhere().await;
        laps.push((id, (begin, timed(|| drop(span)).1), thread_id() != home));
    }
    laps
}

/// Checks every lap against the test's own clock, and returns how many changed threads.
fn assert_laps(run: impl FnOnce() -> Vec<Laps>) -> usize {
    let mut laps = Vec::new();
    let trace = record(|| laps = run().concat());
    laps.sort();
    assert_times(&trace, "zone", &laps.iter().map(|lap| lap.1).collect::<Vec<_>>());
    laps.iter().filter(|lap| lap.2).count()
}

/// Blocks its worker after each poll in a way that makes tokio give the worker's tasks away.
async fn unsettle() {
    loop {
        tokio::task::block_in_place(|| thread::sleep(Duration::from_micros(200)));
        tokio::task::yield_now().await;
    }
}

#[test]
fn on_tokio_workers() {
    let run = || {
        let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let unsettle = runtime.spawn(unsettle());
        let spawn = |index: usize| {
            runtime.spawn(trace_task!("t", "loop").wrap(three_zones(1000 * index, 42)))
        };
        let tasks: Vec<_> = (0..8).map(spawn).collect();
        let laps = tasks.into_iter().map(|task| runtime.block_on(task).unwrap()).collect();
        unsettle.abort();
        laps
    };
    eventually("a task changes workers", || assert_laps(run) > 0);
}

#[test]
fn with_every_poll_on_a_new_thread() {
    let migrated = assert_laps(|| {
        let mut task = Box::pin(trace_task!("t", "loop").wrap(three_zones(0, 334)));
        loop {
            let poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            if let Poll::Ready(laps) = thread::scope(|scope| scope.spawn(poll).join().unwrap()) {
                return vec![laps];
            }
        }
    });
    assert_eq!(migrated, 1002);
}

#[test]
fn under_join_select_a_local_set_and_a_second_executor() {
    assert_laps(|| {
        let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let joined = async { tokio::join!(three_zones(0, 20), three_zones(100, 20)) };
        let joined =
            runtime.block_on(runtime.spawn(trace_task!("t", "join").wrap(joined))).unwrap();
        let selected = runtime.spawn(async {
            let loser = async {
                let _span = trace_span!("t", "loser");
                std::future::pending().await
            };
            tokio::select! { laps = three_zones(200, 20) => laps, laps = loser => laps }
        });
        let set = tokio::task::LocalSet::new();
        let local = [300, 400].map(|id| set.spawn_local(three_zones(id, 20)));
        let pool = ThreadPool::builder().pool_size(2).create().unwrap();
        let pooled = [500, 600].map(|id| {
            pool.spawn_with_handle(trace_task!("t", "pool").wrap(three_zones(id, 20))).unwrap()
        });

        let mut laps = vec![joined.0, joined.1, runtime.block_on(selected).unwrap()];
        laps.extend(local.map(|task| set.block_on(&runtime, task).unwrap()));
        laps.extend(pooled.map(block_on));
        laps
    });
}

#[test]
fn ends_that_come_first_in_the_file_still_close() {
    let trace = record(|| {
        // This thread's ring is drained first, and holds the ends.
        trace_instant!("t", "first ring");
        let (sender, spans) = channel();
        thread::spawn(move || {
            (0..20_000).for_each(|_| sender.send(trace_span!("t", "sent")).unwrap())
        });
        spans.into_iter().for_each(|span| span.arg("arrived", true));
    });
    let sent = trace.slices_where(|it| it.name == "sent" && it.duration() > 0);
    assert_eq!(sent.len(), 20_000);
    assert!(sent.iter().all(|it| it.argument("arrived") == Some(&Value::Bool(true))));
}

#[test]
fn a_span_ends_on_a_thread_whose_ring_is_full() {
    let (turn, gate) = (Turn::take(), Gate::default());
    let builder = Session::builder().writer(gate.writer(&turn)).ring_size(4096);
    let session = builder.when_full(WhenFull::Drop).start().unwrap();
    let spans: Vec<_> = (0..20).map(|id| timed(|| trace_span!("t", "span", id))).collect();
    gate.shut();
    let end_all = || {
        (0..1000).for_each(|_| trace_instant!("t", "filler"));
        assert!(!trace_span!("t", "no room").is_recording());
        spans.into_iter().map(|(span, begin)| (begin, timed(|| drop(span)).1)).collect::<Vec<_>>()
    };
    let windows = thread::spawn(end_all).join().unwrap();
    gate.open();
    let (trace, report) = load(&turn, session);
    assert_eq!(report.events_written + report.events_lost, 1022);
    assert_times(&trace, "span", &windows);
}

fn poll_once(future: &mut Pin<Box<impl Future + ?Sized>>) {
    let _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
}

#[test]
fn a_scope_held_across_await_on_a_local_executor_is_reported_and_shifts_nothing() {
    const LINE: u32 = line!() + 2;
    async fn holds(name: &str) {
        trace_event!("t", name);
        elsewhere().await;
    }
    for traced in [false, true] {
        let (trace, report) = record_with(Session::builder(), |_| {
            let mut tasks = ["a", "b"].map(|name| -> Pin<Box<dyn Future<Output = ()>>> {
                if traced {
                    Box::pin(trace_task!("tasks", "task").wrap(holds(name)))
                } else {
                    Box::pin(holds(name))
                }
            });
            (0..4).for_each(|turn| poll_once(&mut tasks[turn % 2]));
            trace_event!("t", "later");
            trace_event!("t", "inside");
        });
        let expected: &[_] = match traced {
            false => &["a", "  b", "b", "later", "  inside"],
            true => &["  a", "a", "  b", "b", "later", "  inside"],
        };
        assert_eq!(trace.tree_where(|it| it.category == "t"), expected);
        assert_eq!(
            trace.count(|it| !it.is_finished() || it.name.starts_with("poll") && it.depth > 0),
            0
        );
        let [scope] = report.misnested_scopes.as_slice() else { panic!("{report}") };
        assert_eq!((scope.file.as_str(), scope.line), (file!(), LINE));
        assert!(report.to_string().contains(&format!("spans.rs:{LINE}: ")), "{report}");
    }
}

#[test]
fn late_arguments_replace_each_other_and_never_cost_a_slice() {
    let (trace, report) = record_with(Session::builder().ring_size(4096), |_| {
        let span = trace_span!("t", "replaced");
        for round in 0..10_000 {
            span.arg("list", [round, 2]);
            span.arg("round", round);
        }
        drop(span);
        trace_span!("t", "span").arg("list", [7; 4096]);
        block_on(trace_task!("t", "task", list = [7; 4096]; polls = false).wrap(async {}));
    });
    assert_eq!((report.events_lost, report.arguments_lost), (0, 2));
    assert_eq!(
        trace.tree_where(|it| it.category == "t"),
        ["replaced", "span", "spawn task", "task"]
    );
    assert_eq!(trace.arguments("replaced"), ["list[0]=9999", "list[1]=2", "round=9999"]);
}
