//! The time from a wake-up to its poll, and streams.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use solco::prelude::*;
use solco_test_support::{CLOCK_SLACK, spin};

use crate::{record, record_with, timed};

const PAUSE: Duration = Duration::from_millis(2);

fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

#[test]
fn a_delay_runs_from_the_first_wake_up_or_else_from_the_end_of_the_poll() {
    let mut first_wake = (0, 0);
    let (trace, _) = record_with(Session::builder().wake_delays(true), |_| {
        let (waker, mut polls) = (std::cell::Cell::new(None::<Waker>), 0);
        let mut task = pin!(trace_task!("t", "task").wrap(poll_fn(|context| {
            polls += 1;
            waker.set(Some(context.waker().clone()));
            if polls == 2 {
                context.waker().wake_by_ref();
                spin(PAUSE);
            }
            if polls == 4 { Poll::Ready(()) } else { Poll::Pending }
        })));
        assert!(task.as_mut().poll(&mut context()).is_pending());
        spin(PAUSE);
        let waker = waker.take().unwrap();
        first_wake = timed(|| waker.wake_by_ref()).1;
        spin(PAUSE);
        waker.wake();
        // The last of these follows no wake-up.
        (0..3).for_each(|_| _ = task.as_mut().poll(&mut context()));
    });
    let (polls, bar) = (trace.named("poll task"), trace.one("task"));
    let has_delay: Vec<_> = polls.iter().map(|it| it.argument("wake_delay_ns").is_some()).collect();
    assert_eq!(has_delay, [false, true, true, false]);
    let [woken, yielded] = [1, 2].map(|index| polls[index].number("wake_delay_ns") as i64);
    solco_test_support::assert_between(polls[1].start - woken, first_wake);
    assert!((yielded - (polls[2].start - polls[1].end.unwrap())).abs() < CLOCK_SLACK, "{yielded}");
    assert!((bar.number("wake_delay_ns") as i64 - woken - yielded).abs() < CLOCK_SLACK);
    assert!((bar.number("max_wake_delay_ns") as i64 - woken.max(yielded)).abs() < CLOCK_SLACK);
    assert!(trace.named("wake task").is_empty());
}

#[test]
fn by_default_a_future_gets_its_executors_own_waker() {
    let trace = record(|| {
        let executors = Waker::noop();
        let is_own = poll_fn(|context| Poll::Ready(context.waker().will_wake(executors)));
        let task = pin!(trace_task!("t", "task").wrap(is_own));
        assert_eq!(task.poll(&mut std::task::Context::from_waker(executors)), Poll::Ready(true));
    });
    assert!(trace.one("task").argument("wake_delay_ns").is_none());
}

#[test]
#[cfg(feature = "stream")]
fn a_stream_is_one_bar_with_its_items_counted() {
    use futures::stream::{Stream, StreamExt, iter};

    let trace = record(|| {
        let rows = iter(0..3).inspect(|_| drop(trace_scope!("t", "row"))).fuse();
        let mut whole = pin!(trace_task!("t", "whole").wrap_stream(rows));
        assert_eq!(whole.size_hint(), (3, Some(3)));
        let items: Vec<_> = (0..5).map(|_| whole.as_mut().poll_next(&mut context())).collect();
        assert_eq!(items, [Some(0), Some(1), Some(2), None, None].map(Poll::Ready));
        let dropped = pin!(trace_task!("t", "dropped").wrap_stream(iter(0..3)));
        assert!(dropped.poll_next(&mut context()).is_ready());
    });
    let result = |name| {
        let bar = trace.one(name);
        (bar.text("outcome"), bar.number("items"), bar.number("polls"))
    };
    assert_eq!([result("whole"), result("dropped")], [("completed", 3, 4), ("cancelled", 1, 1)]);
    assert_eq!(trace.named("poll whole").len(), 4);
    assert!(trace.named("row").iter().all(|it| trace.parent(it).unwrap().name == "poll whole"));
}
