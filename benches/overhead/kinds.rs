//! One call of each kind of event, for the sustained table.

use std::collections::VecDeque;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use solco::prelude::*;

/// Makes so many calls, and returns how many events they were.
pub type Calls = fn(u64) -> u64;

/// A loop that is compiled for this one body, as a program's would be.
#[inline(never)]
fn repeat(calls: u64, events_per_call: u64, mut call: impl FnMut(u64)) -> u64 {
    for index in 0..calls {
        call(index);
    }
    calls * events_per_call
}

#[inline(always)]
fn scope(_: u64) {
    trace_event!("bench", "scope");
}

#[inline(always)]
fn one_argument(index: u64) {
    trace_event!("bench", "number", index);
}

#[inline(always)]
fn two_arguments(index: u64) {
    trace_event!("bench", "two", index, text = black_box("sixteen bytes.ok"));
}

#[inline(always)]
fn other_arguments(index: u64) {
    let (signed, float, flag) = (-(index as i64), index as f64 * 0.5, index.is_multiple_of(3));
    let (maybe, time) = (flag.then_some(index), Duration::from_nanos(index));
    trace_event!("bench", "types", signed, float, flag, maybe, time, text = black_box("größer"));
}

#[inline(always)]
fn instant(_: u64) {
    trace_instant!("bench", "instant");
}

#[inline(always)]
fn counter(index: u64) {
    trace_counter!("bench", "counter", index);
}

fn names() -> Vec<String> {
    (0..100).map(|index| format!("stage number {index}")).collect()
}

#[inline(always)]
fn named(names: &[String], index: u64) {
    trace_event!("bench", names[index as usize % 100]);
}

#[inline(always)]
fn flow(_: u64) {
    let flow = Flow::new();
    drop(trace_scope!("bench", "send"; flow = flow));
    drop(trace_scope!("bench", "receive"; flow_end = flow));
}

#[inline(always)]
fn span(_: u64) {
    let _span = trace_span!("bench", "span");
}

#[inline(always)]
fn task(index: u64) {
    let task = pin!(trace_task!("bench", "task", index).wrap(async {}));
    _ = task.poll(&mut Context::from_waker(Waker::noop()));
}

pub const SCOPE: Calls = |calls| repeat(calls, 1, scope);
pub const ONE_ARGUMENT: Calls = |calls| repeat(calls, 1, one_argument);
pub const TWO_ARGUMENTS: Calls = |calls| repeat(calls, 1, two_arguments);
pub const OTHER_ARGUMENTS: Calls = |calls| repeat(calls, 1, other_arguments);
pub const INSTANT: Calls = |calls| repeat(calls, 1, instant);
pub const COUNTER: Calls = |calls| repeat(calls, 1, counter);
pub const FLOW: Calls = |calls| repeat(calls, 2, flow);
pub const SPAN: Calls = |calls| repeat(calls, 1, span);
pub const TASK: Calls = |calls| repeat(calls, 3, task);
pub const FRAME: Calls = |calls| repeat(calls, 1, |_| trace_frame!("bench", "frame"));

pub const NAMED: Calls = |calls| {
    let names = names();
    repeat(calls, 1, |index| named(&names, index))
};

pub const LATE_ARGUMENT: Calls =
    |calls| repeat(calls, 1, |index| trace_scope!("bench", "late").arg("index", index));

/// Each outlives what the drain reads at a time, so it needs a track uuid of its own.
pub const LONG_SPAN: Calls = |calls| {
    let mut open = VecDeque::new();
    repeat(calls, 1, |_| {
        if open.len() == 10_000 {
            open.pop_front();
        }
        open.push_back(trace_span!("bench", "span"));
    })
};

pub const WITH_PARENT: Calls = |calls| {
    let _caller = trace_scope!("bench", "caller");
    1 + repeat(calls, 2, |_| {
        let parent = solco::Parent::current();
        trace_event!("bench", "child"; parent = parent);
    })
};

/// One task, which keeps its waker as a channel would, and is woken before each poll.
pub const POLL: Calls = |calls| {
    struct Executor;
    impl std::task::Wake for Executor {
        fn wake(self: std::sync::Arc<Self>) {
            black_box(self);
        }
    }
    let (own, kept) = (Waker::from(std::sync::Arc::new(Executor)), std::cell::Cell::new(None));
    let mut task = pin!(trace_task!("bench", "task").wrap(std::future::poll_fn(|context| {
        kept.set(Some(context.waker().clone()));
        std::task::Poll::<()>::Pending
    })));
    2 + repeat(calls, 1, |_| {
        _ = task.as_mut().poll(&mut Context::from_waker(&own));
        kept.take().into_iter().for_each(Waker::wake);
    })
};

/// The kinds that `MIX` makes in turn.
pub const PARTS_OF_MIX: [&str; 10] =
    ["scope", "u64", "two", "types", "instant", "counter", "named", "flow", "span", "task"];

pub const MIX: Calls = |calls| {
    let names = names();
    repeat(calls, 13, |index| {
        scope(index);
        one_argument(index);
        two_arguments(index);
        other_arguments(index);
        instant(index);
        counter(index);
        named(&names, index);
        flow(index);
        span(index);
        task(index);
    })
};

/// Each call is for a subscriber with solco's layer, or with one that does nothing.
#[cfg(feature = "tracing")]
pub mod layer {
    use std::hint::black_box;
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use tracing::Instrument;
    use tracing_subscriber::layer::{Identity, SubscriberExt};

    fn repeat<const IS_SOLCO: bool>(
        calls: u64,
        events_per_call: u64,
        call: impl FnMut(u64),
    ) -> u64 {
        let (registry, set) =
            (tracing_subscriber::registry(), tracing::dispatcher::set_global_default);
        let installed = match IS_SOLCO {
            true => set(registry.with(solco::tracing::layer()).into()),
            false => set(registry.with(Identity::new()).into()),
        };
        installed.unwrap();
        super::repeat(calls, events_per_call * u64::from(IS_SOLCO), call)
    }

    pub fn span<const IS_SOLCO: bool>(calls: u64) -> u64 {
        repeat::<IS_SOLCO>(calls, 1, |_| drop(tracing::info_span!("span").entered()))
    }

    pub fn two_fields<const IS_SOLCO: bool>(calls: u64) -> u64 {
        repeat::<IS_SOLCO>(calls, 1, |index| {
            drop(tracing::info_span!("two", index, text = black_box("sixteen bytes.ok")).entered());
        })
    }

    pub fn event<const IS_SOLCO: bool>(calls: u64) -> u64 {
        repeat::<IS_SOLCO>(calls, 1, |index| tracing::info!(index, "event"))
    }

    /// It has a bar, two polls, and a slice in which it is dropped.
    pub fn future<const IS_SOLCO: bool>(calls: u64) -> u64 {
        repeat::<IS_SOLCO>(calls, 4, |_| {
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            let future = std::future::poll_fn(|_| black_box(polls.next().unwrap()));
            let mut future = pin!(future.instrument(tracing::info_span!("future")));
            while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
        })
    }
}
