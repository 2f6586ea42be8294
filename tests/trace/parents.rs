//! `Parent`: arrows from a slice to the work that other threads do for it.

use std::thread;

use futures::executor::block_on;
use solco::prelude::*;
use solco::{Output, Parent};
use solco_test_support::{Decoded, Turn};

use crate::record;

/// For each arrow from a parent: the slice around its start, and the slice at its end.
fn delegations(trace: &Decoded) -> Vec<String> {
    let arrows = trace.flow_ends().filter(|(from, _)| from.name.starts_with("delegate "));
    let describe = |(from, to): (&solco_test_support::Slice, &solco_test_support::Slice)| {
        assert_eq!((from.name.strip_prefix("delegate "), from.duration()), (Some(&*to.name), 0));
        format!("{} -> {}", trace.parent(from).map_or("nothing", |it| &it.name), to.name)
    };
    let mut lines: Vec<_> = arrows.map(describe).collect();
    lines.sort();
    lines
}

fn elsewhere(work: impl FnOnce() + Send) {
    thread::scope(|threads| _ = threads.spawn(work));
}

#[test]
fn every_kind_of_child_gets_an_arrow_from_inside_its_parent() {
    let trace = record(|| {
        let parent = {
            trace_event!("t", "outer");
            trace_event!("t", "caller");
            drop(trace_scope!("t", "before"));
            let parent = Parent::current();
            drop(trace_scope!("t", "after"));
            parent
        };
        trace_event!("t", "unrelated");
        elsewhere(move || {
            trace_event!("t", "scope", n = 1; parent = parent);
            drop(trace_scope!("t", format_args!("block {}", 7); parent = parent));
            drop(trace_span!("t", "span"; parent = parent));
            trace_instant!("t", "instant"; parent = parent);
            block_on(trace_task!("t", "task"; parent = parent).wrap(async {}));
        });
        trace_event!("t", "same thread"; parent = parent);
    });
    let children = ["block 7", "instant", "same thread", "scope", "span", "task"];
    assert_eq!(delegations(&trace), children.map(|it| format!("caller -> {it}")));
    assert_eq!(trace.arguments("scope"), ["n=1"]);
    assert_eq!(trace.parent(trace.one("after")).unwrap().name, "caller");
}

#[test]
fn a_handle_without_a_slice_in_this_session_draws_nothing() {
    let mut stale = Parent::default();
    record(|| {
        trace_event!("t", "earlier");
        stale = Parent::current();
    });
    let trace = record(|| {
        let before_any_event = Parent::current();
        for parent in [stale, before_any_event, Parent::default()] {
            trace_event!("t", "child"; parent = parent);
        }
    });
    assert_eq!(trace.tree(), ["child"; 3]);
    assert!(trace.flows.is_empty());
}

#[test]
fn a_parent_inside_a_task_names_that_task() {
    let trace = record(|| {
        let parent = block_on(trace_task!("t", "request").wrap(async { Parent::current() }));
        elsewhere(move || drop(trace_scope!("t", "hash"; parent = parent)));
    });
    assert_eq!(delegations(&trace), ["poll request -> hash"]);
    let id = |name| trace.one(name).number("task_id");
    assert_eq!(id("delegate hash"), id("request"));
}

#[test]
fn an_output_that_never_saw_the_parents_thread_still_knows_its_track() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("all")).start().unwrap();
    let caller = thread::spawn(|| {
        trace_event!("t", "caller");
        (Parent::current(), solco_test_support::thread_id())
    });
    let (parent, tid) = caller.join().unwrap();
    session.flush().unwrap();
    let capture = session.add_output(Output::file(turn.path("late"))).unwrap();
    drop(trace_scope!("t", "child"; parent = parent));
    capture.finish().unwrap();
    session.finish().unwrap();
    let late = Decoded::load(turn.path("late"));
    assert_eq!(delegations(&late), ["nothing -> child"]);
    assert_eq!(late.one("delegate child").thread().tid, tid);
}

#[test]
fn a_long_job_points_at_one_moment_after_the_clock_map_has_moved_on() {
    let (trace, _) = crate::record_with(Session::builder(), |session| {
        trace_event!("t", "caller");
        let parent = Parent::current();
        for passes in [5000, 0] {
            elsewhere(move || drop(trace_scope!("t", "child"; parent = parent)));
            (0..passes).for_each(|_| session.flush().unwrap());
        }
    });
    let starts: Vec<_> = trace.named("delegate child").iter().map(|it| it.start).collect();
    assert_eq!(starts, [starts[0]; 2]);
}
