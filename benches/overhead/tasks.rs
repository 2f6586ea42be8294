//! Spans and traced futures.

use std::collections::VecDeque;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use solco::prelude::*;

use crate::measure::{self, Cost, against_floor, cost_row, on_threads, row};
use crate::{recorded_cost, recording};

#[inline(always)]
fn span(_: u64) {
    let _span = trace_span!("bench", "span");
}

/// Gives `measure` a function that polls a traced future which does nothing and never ends.
fn with_polls<R>(measure: impl FnOnce(&mut dyn FnMut(u64)) -> R) -> R {
    let idle = std::future::poll_fn(|_| black_box(Poll::<()>::Pending));
    let mut future = pin!(trace_task!("bench", "task").wrap(idle));
    let mut context = Context::from_waker(Waker::noop());
    measure(&mut |_| _ = future.as_mut().poll(&mut context))
}

fn whole_task(_: u64) {
    let task = pin!(trace_task!("bench", "task").wrap(async {}));
    _ = task.poll(&mut Context::from_waker(Waker::noop()));
}

fn measured(threads: usize, measure: fn() -> Cost) -> Cost {
    recorded_cost(Session::builder, || on_threads(threads, measure))
}

pub fn calling_thread() {
    for threads in [1, 2] {
        let cost = measured(threads, || against_floor(span));
        cost_row(&format!("trace_span!, {threads} thread(s)"), cost, Some(1.6));
    }
    cost_row("traced poll", measured(1, || with_polls(|poll| against_floor(poll))), Some(1.6));
    cost_row("whole task with one poll", measured(1, || against_floor(whole_task)), None);
    let (count, _) = recording(Session::builder(), || {
        measure::allocations(span) + with_polls(|poll| measure::allocations(poll))
    });
    row("allocations per span or poll", count, "", Some(0.0), "");
}

/// Runs tasks of two polls each, 16 at a time.
pub fn run_tasks(count: u64) {
    let mut context = Context::from_waker(Waker::noop());
    let mut alive = VecDeque::new();
    for index in 0..count {
        let mut task = Box::pin(trace_task!("bench", "task", index).wrap(async {
            let _span = trace_span!("bench", "wait");
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            std::future::poll_fn(|_| polls.next().unwrap()).await;
        }));
        assert!(task.as_mut().poll(&mut context).is_pending());
        alive.push_back(task);
        if alive.len() == 16 {
            assert!(alive.pop_front().unwrap().as_mut().poll(&mut context).is_ready());
        }
    }
}

pub fn memory() {
    let [few, many] = [100_000, 1_000_000].map(|count| measure::in_fresh_process("tasks", count));
    let note = format!("{many:.1} MiB and {few:.1} MiB");
    row("peak memory, 1,000,000 tasks over 100,000", many / few, "x", Some(1.1), &note);
}
