//! Allocations on the calling thread, and the process's peak memory.

use std::collections::VecDeque;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use solco::prelude::*;

use crate::measure::{self, row};
use crate::{kinds, recording};

fn every_kind(index: u64) {
    let scope = trace_scope!("bench", format_args!("name {}", index % 8), debug = ?Some(index));
    scope.arg("late", [1, 2, 3]);
    trace_span!("bench", "span", index).arg("late", index);
    trace_instant!("bench", "instant", display = %index);
    trace_counter!("bench", "counter", index);
    trace_frame!("bench", "frame");
}

fn allocations() -> f64 {
    let idle = std::future::poll_fn(|_| black_box(Poll::<()>::Pending));
    let mut future = pin!(trace_task!("bench", "task").wrap(idle));
    measure::allocations(|index| {
        every_kind(index);
        _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    })
}

/// Runs tasks of two polls each, 16 at a time.
fn run_tasks(count: u64) -> u64 {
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
    count
}

/// 100 threads each record 10 scopes a millisecond, for so many milliseconds.
fn run_threads(millis: u64) -> u64 {
    let work = || {
        for _ in 0..millis {
            kinds::SCOPE(10);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    };
    std::thread::scope(|threads| (0..100).for_each(|_| drop(threads.spawn(work))));
    millis
}

/// Does `job` in this process, and prints its peak memory.
pub fn peak_here(job: &str, count: u64) {
    let work = match job {
        "tasks" => run_tasks,
        "threads" => run_threads,
        _ => kinds::SCOPE,
    };
    recording(Session::builder(), || work(count));
    println!("{}", measure::peak_mib());
}

pub fn run() {
    let count = recording(Session::builder(), allocations);
    row("allocations per event or poll, of every kind", count, "", Some(0.0), "");
    let this = std::env::current_exe().unwrap();
    let peak = measure::in_fresh_process(&this, "threads", 14_000)[0];
    row("peak memory, 100 threads with 10 scopes a millisecond", peak, "MiB", Some(38.0), "");
    for (job, few) in [("scopes", 5_000_000), ("tasks", 100_000)] {
        let peak = |count| measure::in_fresh_process(&this, job, count)[0];
        let (small, large) = (peak(few), peak(10 * few));
        row(&format!("peak memory, {few} {job}"), small, "MiB", Some(24.0), "");
        let note = format!("{large:.1} MiB");
        row("ten times as many, over that", large / small, "x", Some(1.1), &note);
    }
}
