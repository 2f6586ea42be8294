//! Traced futures: bars, polls, outcomes, nesting and arrows.

use std::collections::{HashSet, VecDeque};
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::executor::block_on;
use solco::prelude::*;
use solco_test_support::{Decoded, Slice, spin};
use tokio::runtime::{Builder, Runtime};

use crate::{assert_times, record, record_with, timed};

const MS: i64 = 1_000_000;

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap()
}

fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

async fn yield_once() {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    poll_fn(|context| {
        context.waker().wake_by_ref();
        polls.next().unwrap()
    })
    .await;
}

/// The bars and spans, without the threads' slices.
pub fn bars(trace: &Decoded) -> Vec<String> {
    trace.tree_where(|it| !it.is_on_thread())
}

fn outcomes(trace: &Decoded) -> Vec<String> {
    let ended = trace.slices_where(|it| it.argument("outcome").is_some());
    ended
        .iter()
        .map(|it| format!("{}|{}|{}", it.name, it.text("outcome"), it.number("polls")))
        .collect()
}

#[test]
fn work_sleep_work_is_one_bar_and_two_polls() {
    let trace = record(|| {
        let work = || {
            trace_event!("t", "work");
            spin(Duration::from_millis(1));
        };
        let (sender, wait) = tokio::sync::oneshot::channel();
        let task = trace_task!("t", "job", input = 7).wrap(async move {
            work();
            // The sleep starts only once this poll has registered its waker.
            let (mut sender, mut wait) = (Some(sender), pin!(wait));
            let sleep = |sender: tokio::sync::oneshot::Sender<()>| {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_millis(50));
                    sender.send(())
                })
            };
            poll_fn(|context| {
                let poll = wait.as_mut().poll(context);
                drop(sender.take().map(sleep));
                poll
            })
            .await
            .unwrap();
            work();
        });
        let runtime = runtime();
        runtime.block_on(runtime.spawn(task)).unwrap();
    });
    assert_eq!(trace.tree(), ["spawn job", "job", "poll job", "  work", "poll job", "  work"]);
    assert_eq!(outcomes(&trace), ["job|completed|2"]);
    let job = trace.one("job");
    let (duration, busy) = (job.duration(), job.number("busy_ns") as i64);
    let polled: i64 = trace.named("poll job").into_iter().map(Slice::duration).sum();
    assert!(
        duration >= 52 * MS && busy >= 2 * MS && (busy - polled).abs() < polled / 100,
        "{duration} {busy} {polled}"
    );
    assert_eq!(job.number("input"), 7);
    assert_eq!(
        trace.count(|it| it.name != "work" && it.number("task_id") != job.number("task_id")),
        0
    );
}

#[test]
fn cancelled_and_panicked_tasks_end_then_and_say_so() {
    let mut windows = Vec::new();
    let trace = record(|| {
        let mut task = Box::pin(trace_task!("t", "dropped").wrap(async {
            let _span = trace_span!("t", "held");
            trace_task!("t", "child").wrap(pending::<()>()).await;
        }));
        let begin = timed(|| poll(task.as_mut())).1;
        spin(Duration::from_millis(2));
        windows.push((begin, std::thread::spawn(|| timed(|| drop(task)).1).join().unwrap()));

        drop(trace_task!("t", "never polled").wrap(async {}));
        let runtime = runtime();
        let panics = trace_task!("t", "panics").wrap(async {
            yield_once().await;
            panic!("on purpose")
        });
        assert!(runtime.block_on(runtime.spawn(panics)).is_err());
    });
    assert_eq!(
        outcomes(&trace),
        [
            "dropped|cancelled|1",
            "child|cancelled|1",
            "never polled|cancelled|0",
            "panics|panicked|2"
        ]
    );
    ["dropped", "held", "child"].into_iter().for_each(|name| assert_times(&trace, name, &windows));
    assert_eq!(trace.count(|it| !it.is_finished()), 0);
}

pub fn a_family_of_tasks() {
    let child = |name: &'static str| trace_task!("t", name).wrap(yield_once());
    block_on(trace_task!("t", "parent").wrap(async {
        trace_task!("t", "first").wrap(async { child("grandchild").await }).await;
        child("second").await;
        tokio::join!(biased; child("left"), child("right"));
        let _span = trace_span!("t", "span");
    }));
}

#[test]
fn awaited_children_nest_and_concurrent_ones_sit_beside_each_other() {
    let trace = record(a_family_of_tasks);
    assert_eq!(
        bars(&trace),
        ["parent", "  first", "    grandchild", "  second", "  left", "right", "span"]
    );
    assert_eq!(trace.count(|it| !it.is_on_thread() && it.track.name != "parent"), 0);
    assert_eq!(trace.one("span").number("task_id"), trace.one("parent").number("task_id"));
    assert_eq!(
        trace.tree_where(|it| it.name.starts_with("poll "))[..3],
        ["poll parent", "  poll first", "    poll grandchild"]
    );
}

#[test]
fn what_outlives_its_parent_keeps_its_own_end() {
    let (mut parent, mut others) = (Vec::new(), Vec::new());
    let trace = record(|| {
        let ((child, span), window) = timed(|| {
            block_on(trace_task!("t", "parent").wrap(async {
                let mut child = Box::pin(trace_task!("t", "child").wrap(pending::<()>()));
                let _ = poll(child.as_mut());
                (child, trace_span!("t", "span"))
            }))
        });
        spin(Duration::from_millis(2));
        parent.push((window, window));
        others.push((window, timed(|| drop((child, span))).1));

        // This parent completes while its child is still stored in it.
        let loser = trace_task!("t", "loser").wrap(pending::<()>());
        let mut polls_once =
            pin!(trace_task!("t", "combinator").wrap(futures::future::poll_immediate(loser)));
        assert_eq!(poll(polls_once.as_mut()), Poll::Ready(None));
    });
    assert_times(&trace, "parent", &parent);
    assert_times(&trace, "child", &others);
    assert_times(&trace, "span", &others);
    assert_eq!(outcomes(&trace)[2..], ["combinator|completed|1", "loser|cancelled|1"]);
}

#[test]
fn three_children_have_three_arrows() {
    let trace = record(|| {
        let runtime = runtime();
        let parent = trace_task!("t", "parent").wrap(async {
            for child in
                ["a", "b", "c"].map(|name| tokio::spawn(trace_task!("t", name).wrap(yield_once())))
            {
                child.await.unwrap();
            }
        });
        runtime.block_on(runtime.spawn(parent)).unwrap();
    });
    assert_eq!(
        trace.arrows(),
        ["a", "b", "c", "parent"].map(|name| format!("spawn {name} -> poll {name}"))
    );
    let from_parent_to_first_poll = trace.flow_ends().filter(|(spawn, poll)| {
        trace.parent(spawn).is_some_and(|it| it.name == "poll parent")
            && spawn.start < poll.start
            && poll.start == trace.named(&poll.name)[0].start
    });
    assert_eq!(from_parent_to_first_poll.count(), 3);
}

#[test]
fn options_hide_polls_and_show_wake_ups() {
    let trace = record(|| {
        block_on(trace_task!("t", "quiet"; polls = false).wrap(yield_once()));
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let mut task = pin!(trace_task!("t", "woken"; wakes = true).wrap(receiver));
        assert!(poll(task.as_mut()).is_pending());
        let send = || {
            trace_event!("t", "send");
            sender.send(5)
        };
        std::thread::spawn(send).join().unwrap().unwrap();
        assert_eq!(poll(task), Poll::Ready(Ok(5)));
        // The executor's own waker must still be reached.
        block_on(trace_task!("other", "self"; wakes = true).wrap(yield_once()));
    });
    let expected = [
        "spawn quiet",
        "quiet",
        "spawn woken",
        "woken",
        "poll woken",
        "send",
        "  wake woken",
        "poll woken",
    ];
    assert_eq!(trace.tree_where(|it| it.category == "t"), expected);
    assert_eq!(outcomes(&trace)[0], "quiet|completed|2");
    let expected = [
        "spawn quiet -> quiet",
        "spawn self -> poll self",
        "spawn woken -> poll woken",
        "wake self -> poll self",
        "wake woken -> poll woken",
    ];
    assert_eq!(trace.arrows(), expected);
}

#[test]
fn a_task_from_before_its_category_was_on_shows_polls_and_no_false_bar() {
    let (trace, report) = record_with(Session::builder().categories("-t"), |session| {
        let mut task = pin!(trace_task!("t", "old").wrap(async {
            yield_once().await;
            drop(trace_span!("t", "span"));
        }));
        assert!(poll(task.as_mut()).is_pending());
        session.set_categories("t").unwrap();
        assert!(poll(task).is_ready());
    });
    assert!(report.is_clean());
    assert_eq!(trace.tree(), ["poll old", "span"]);
}

/// Sixteen are alive at a time.
pub fn requests(count: u64) {
    let mut alive = VecDeque::new();
    for id in 0..count {
        let mut task = Box::pin(trace_task!("t", "request", id; polls = false).wrap(yield_once()));
        assert!(poll(task.as_mut()).is_pending());
        alive.push_back(task);
        if alive.len() == 16 {
            assert!(poll(alive.pop_front().unwrap().as_mut()).is_ready());
        }
    }
}

#[test]
fn a_hundred_thousand_tasks_each_have_their_own_bar_and_id() {
    let trace = record(|| requests(100_000));
    let bars = trace.named("request");
    assert!(bars.iter().map(|it| it.number("id")).eq(0..100_000));
    assert!(bars.iter().all(|it| it.depth == 0 && it.duration() > 0));
    assert_eq!(bars.iter().map(|it| it.number("task_id")).collect::<HashSet<_>>().len(), 100_000);
}

#[test]
fn traced_wake_ups_do_not_keep_an_abandoned_task_alive() {
    /// As in executors that free a pending task when its last waker goes.
    struct OwnsItsTask(std::sync::Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>);
    impl std::task::Wake for OwnsItsTask {
        fn wake(self: Arc<Self>) {
            unreachable!("nothing wakes it");
        }
    }
    let trace = record(|| {
        let task = trace_task!("t", "abandoned"; wakes = true).wrap(pending::<()>());
        let owner = Arc::new(OwnsItsTask(std::sync::Mutex::new(Box::pin(task))));
        let waker = Waker::from(Arc::clone(&owner));
        assert!(
            owner.0.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        );
    });
    assert_eq!(outcomes(&trace), ["abandoned|cancelled|1"]);
}
