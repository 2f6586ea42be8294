//! Guards that are wrongly held across `.await`. The futures are polled by hand, so that each
//! order of events is certain.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use solco::Session;
use solco_test_support::{Trace, assert_between, boot_nanos};
use tracing::{Instrument, Span, info_span};

use crate::common::*;

/// A future that holds the span's guard from its first poll to its second.
fn holding(span: Span) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        let _guard = span.enter();
        let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
        std::future::poll_fn(|_| polls.next().unwrap()).await;
    })
}

fn poll(future: &mut (impl Future + Unpin)) {
    let _ = Pin::new(future).poll(&mut Context::from_waker(Waker::noop()));
}

fn poll_elsewhere(future: &mut (impl Future + Unpin + Send)) {
    std::thread::scope(|scope| scope.spawn(|| poll(future)).join().unwrap());
}

/// The test's own readings before, inside and after a correct span.
struct Bystander([i64; 3]);

impl Bystander {
    fn run() -> Self {
        Self([boot_nanos(), info_span!("bystander").in_scope(boot_nanos), boot_nanos()])
    }

    fn assert_untouched(all: &[Self], trace: &mut Trace) {
        let slices: Vec<(i64, i64, u32)> = trace.rows(
            "select ts, ts + dur as e, depth from slice where name = 'bystander' order by ts",
        );
        assert_eq!(slices.len(), all.len());
        for ((start, end, depth), Self([before, inside, after])) in slices.into_iter().zip(all) {
            assert_between(start, (*before, *inside));
            assert_between(end, (*inside, *after));
            assert_eq!(depth, 0);
        }
        assert_eq!(trace.count("slice where dur < 0"), 0);
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn guards_that_overlap_on_one_thread_are_cut_and_reported() {
    let mut bystanders = Vec::new();
    let (mut trace, report) = record_in(&turn(), Session::builder(), || {
        let mut tasks = [holding(info_span!("a")), holding(info_span!("b"))];
        (0..2).for_each(|_| tasks.iter_mut().for_each(poll));
        bystanders.push(Bystander::run());
    });
    Bystander::assert_untouched(&bystanders, &mut trace);
    assert_eq!(trace.tree(IS_BAR), ["b"]);
    let blamed: Vec<_> = report.misnested_scopes.iter().map(|it| (&*it.name, &*it.file)).collect();
    assert_eq!(blamed, [("a", file!()), ("b", file!())]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_guard_inside_an_instrumented_future_ends_with_the_poll() {
    let mut bystanders = Vec::new();
    let (mut trace, _) = record_in(&turn(), Session::builder(), || {
        let mut task = holding(info_span!("held")).instrument(info_span!("task"));
        poll(&mut task);
        bystanders.push(Bystander::run());
        poll_elsewhere(&mut task);
        bystanders.push(Bystander::run());
    });
    Bystander::assert_untouched(&bystanders, &mut trace);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_guard_that_moves_ends_in_time_and_its_callsite_leaves_the_threads() {
    let (mut bystanders, mut exit) = (Vec::new(), (0, 0));
    let mut trace = record(|| {
        let task = || holding(info_span!("moving"));
        let mut first = task();
        poll(&mut first);
        exit.0 = boot_nanos();
        poll_elsewhere(&mut first);
        exit.1 = boot_nanos();
        std::thread::sleep(std::time::Duration::from_millis(1));
        bystanders.push(Bystander::run());

        let mut later: Vec<_> = (0..600).map(|_| task()).collect();
        later.iter_mut().for_each(poll);
        bystanders.push(Bystander::run());
        later.iter_mut().for_each(poll_elsewhere);
        bystanders.push(Bystander::run());
    });
    Bystander::assert_untouched(&bystanders, &mut trace);
    let moving = "slice where name = 'moving' and";
    assert_between(trace.one(&format!("select ts + dur from {moving} {ON_THREAD}")), exit);
    assert_eq!(trace.count(&format!("{moving} {IS_BAR}")), 601);
}

#[test]
#[ignore = "needs the trace processor"]
fn an_exit_elsewhere_does_not_cut_the_slice_that_is_running_here() {
    let mut trace = record(|| {
        let mut task = holding(info_span!("held"));
        poll(&mut task);
        info_span!("running").in_scope(|| {
            poll_elsewhere(&mut task);
            tracing::info!("still running");
        });
        tracing::info!("after");
    });
    assert_eq!(trace.tree(ON_THREAD), ["held", "  running", "    still running", "after"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_thread_that_never_traces_again_ends_the_slice_as_it_exits() {
    let mut trace = record(|| {
        let worker = std::thread::spawn(|| {
            let mut task = holding(info_span!("held"));
            poll(&mut task);
            poll_elsewhere(&mut task);
        });
        worker.join().unwrap();
    });
    assert_eq!(trace.tree(ON_THREAD), ["held"]);
}
