//! The layer is added, replaced or removed while spans are entered.

use std::sync::Barrier;

use solco::trace_instant;
use solco::tracing::{Layer, layer};
use solco_test_support::Trace;
use tracing::{info, info_span};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, reload};

use crate::common::*;

fn record_reloading(work: impl FnOnce(reload::Handle<Option<Layer>, Registry>)) -> Trace {
    record(|| {
        let (layer, handle) = reload::Layer::new(Some(layer()));
        let _default = tracing_subscriber::registry().with(layer).set_default();
        work(handle);
    })
}

fn cut_slices(trace: &mut Trace) -> Vec<String> {
    trace.tree(&format!("{} glob '*layer*'", argument("cut")))
}

#[test]
#[ignore = "needs the trace processor"]
fn a_layer_that_is_removed_cuts_its_slices_and_bars() {
    let mut trace = record_reloading(|handle| {
        let span = info_span!("old");
        span.in_scope(|| ());
        span.in_scope(|| handle.reload(None).unwrap());
        trace_instant!("t", "macro");
        handle.reload(layer()).unwrap();
        info_span!("later").in_scope(|| ());
    });
    assert_eq!(trace.tree(ON_THREAD), ["old", "old", "macro", "later"]);
    assert_eq!(trace.tree(IS_BAR), ["old"]);
    assert_eq!(cut_slices(&mut trace), ["old", "old"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn another_threads_slice_is_cut_too() {
    let mut trace = record_reloading(|handle| {
        let (step, subscriber) = (Barrier::new(2), tracing::dispatcher::get_default(Clone::clone));
        let meet_twice = |between: &dyn Fn()| _ = (step.wait(), between(), step.wait());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let _default = tracing::dispatcher::set_default(&subscriber);
                info_span!("old").in_scope(|| meet_twice(&|| ()));
                meet_twice(&|| ());
                info!("later");
            });
            meet_twice(&|| handle.reload(None).unwrap());
            meet_twice(&|| handle.reload(layer()).unwrap());
        });
    });
    assert_eq!(trace.tree("true"), ["old", "later"]);
    assert_eq!(cut_slices(&mut trace), ["old"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_replacement_carries_on() {
    let mut trace = record_reloading(|handle| {
        let span = info_span!("old", id = 7);
        span.in_scope(|| ());
        span.in_scope(|| {
            handle.reload(layer()).unwrap();
            info!("inside");
        });
        span.in_scope(|| ());
    });
    assert_eq!(trace.tree(ON_THREAD), ["old", "old", "  inside", "old"]);
    assert_eq!(arguments(&mut trace, "name = 'old'"), ["id=7 level=INFO"; 4]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_layer_that_is_put_back_cuts_the_slices_whose_exits_it_missed() {
    let mut trace = record_reloading(|handle| {
        let mut kept = None;
        info_span!("old").in_scope(|| handle.modify(|layer| kept = layer.take()).unwrap());
        handle.reload(kept).unwrap();
        info_span!("later").in_scope(|| ());
    });
    assert_eq!(trace.tree("true"), ["old", "later"]);
    assert_eq!(cut_slices(&mut trace), ["old"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_layer_that_is_added_inside_a_span_does_not_take_its_exit_for_a_moved_guard() {
    let mut trace = record_reloading(|handle| {
        handle.reload(None).unwrap();
        let span = || info_span!("request");
        span().in_scope(|| handle.reload(layer()).unwrap());
        span().in_scope(|| ());
    });
    assert_eq!(trace.tree(ON_THREAD), ["request"]);
    assert_eq!(trace.count("slice"), 1);
}
