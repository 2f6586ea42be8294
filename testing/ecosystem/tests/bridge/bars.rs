//! Instrumented futures, and the other spans that get a bar.

use solco::Session;
use solco::tracing::{Bars, layer};
use solco_test_support::{Trace, assert_between, boot_nanos};
use tokio::task::yield_now;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

use crate::common::*;

fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

#[test]
#[ignore = "needs the trace processor"]
fn a_future_has_a_bar_around_its_polls_and_a_plain_span_has_none() {
    let mut times = [0; 4];
    let mut trace = record(|| {
        times[0] = boot_nanos();
        let work = async {
            times[1] = boot_nanos();
            yield_now().await;
            info_span!("plain").in_scope(|| times[2] = boot_nanos());
        };
        block_on(work.instrument(info_span!("task", id = 7)));
        times[3] = boot_nanos();
    });
    // The last entry is for the future's drop.
    assert_eq!(trace.tree(ON_THREAD), ["task", "task", "  plain", "task"]);
    let (start, end) = trace.one(&format!("select ts, ts + dur as e from slice where {IS_BAR}"));
    assert_between(start, (times[0], times[1]));
    assert_between(end, (times[2], times[3]));
    assert_eq!(arguments(&mut trace, IS_BAR), ["id=7 level=INFO"]);
    let ids = format!("select count(distinct {}) from slice", argument("span_id"));
    assert_eq!(trace.one::<u64>(&format!("{ids} where name = 'task'")), 1);
    assert_eq!(trace.one::<u64>(&ids), 2);
}

#[test]
#[ignore = "needs the trace processor"]
fn awaited_futures_nest_and_concurrent_ones_move_aside() {
    let mut trace = record(|| {
        let work = async {
            yield_now().instrument(info_span!("first")).await;
            let second = async { yield_now().instrument(info_span!("inner")).await };
            second.instrument(info_span!("second")).await;
            let (left, right) = (info_span!("joined"), info_span!("joined"));
            tokio::join!(yield_now().instrument(left), yield_now().instrument(right));
            tokio::spawn(yield_now().instrument(info_span!("spawned"))).await.unwrap();
        };
        block_on(work.instrument(info_span!("parent")));
    });
    let mut bars = trace.tree(IS_BAR);
    bars[4..6].sort();
    assert_eq!(
        bars,
        ["parent", "  first", "  second", "    inner", "  joined", "joined", "spawned"]
    );
}

#[test]
#[ignore = "needs the trace processor"]
fn many_tasks_on_many_workers_each_get_their_own_times() {
    let mut seen = Vec::new();
    let mut trace = record(|| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
        let spawn = |id: u64| {
            let work = async move {
                let first = boot_nanos();
                for _ in 0..id % 5 {
                    yield_now().instrument(info_span!("step", id)).await;
                }
                (first, boot_nanos())
            };
            runtime.spawn(work.instrument(info_span!("task", id)))
        };
        let tasks: Vec<_> = (0..1000).map(spawn).collect();
        seen.extend(tasks.into_iter().map(|task| runtime.block_on(task).unwrap()));
    });
    let id = argument("id");
    let bars: Vec<(i64, i64)> = trace.rows(&format!(
        "select ts, ts + dur as e from slice where name = 'task' and {IS_BAR} order by {id}"
    ));
    assert_eq!(bars.len(), 1000);
    for (bar, (first, last)) in bars.into_iter().zip(seen) {
        assert_between(first, bar);
        assert_between(last, bar);
    }
    let in_own_task = format!(
        "slice as step where name = 'step' and {IS_BAR} and dur > 0
         and {id} = (select {id} from slice where id = step.parent_id)"
    );
    assert_eq!(trace.count(&in_own_task), 2000);
}

fn every_sort_of_span(bars: Bars) -> Trace {
    record(|| {
        let _default = tracing_subscriber::registry().with(layer().bars(bars)).set_default();
        drop(info_span!("never"));
        info_span!("once").in_scope(|| ());
        block_on(async {}.instrument(info_span!("future")));
    })
}

#[test]
#[ignore = "needs the trace processor"]
fn the_setting_chooses_the_bars() {
    assert_eq!(every_sort_of_span(Bars::All).tree(IS_BAR), ["never", "once", "future"]);
    assert_eq!(every_sort_of_span(Bars::Reentered).tree(IS_BAR), ["future"]);
    assert_eq!(every_sort_of_span(Bars::OnlyIfNeeded).tree("true"), ["once", "future", "future"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_bar_ends_with_cancellation_and_stays_open_without() {
    let (turn, mut kept) = (turn(), None);
    let (mut trace, _) = record_in(&turn, Session::builder(), || {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        for name in ["cancelled", "hung"] {
            let span = info_span!("wait", otel.name = name);
            let mut future = Box::pin(std::future::pending::<()>().instrument(span));
            (0..2).for_each(|_| assert!(future.as_mut().poll(&mut context).is_pending()));
            kept = Some(future);
        }
    });
    assert_eq!(trace.tree(IS_BAR), ["cancelled", "hung…"]);
}

/// The start and end of the one whole bar named `name`.
fn extent(trace: &mut Trace, name: &str) -> (i64, i64) {
    trace.one(&format!(
        "select ts, ts + dur as e from slice where name = '{name}' and {IS_BAR} and {} is null",
        argument("cut")
    ))
}

/// Runs `work`, and returns the test's own readings around it. Then waits, so that whatever comes
/// next is later by more than the clock's slack.
fn timed(work: impl FnOnce()) -> (i64, i64) {
    let times = (boot_nanos(), work(), boot_nanos());
    std::thread::sleep(std::time::Duration::from_millis(1));
    (times.0, times.2)
}

#[test]
#[ignore = "needs the trace processor"]
fn a_detached_task_does_not_lengthen_the_bar_of_its_parent() {
    for bars in [Bars::Reentered, Bars::All] {
        let (mut request, mut later) = ((0, 0), (0, 0));
        let mut trace = record(|| {
            let _default = tracing_subscriber::registry().with(layer().bars(bars)).set_default();
            let mut detached = None;
            let work = async {
                yield_now().await;
                detached = Some(yield_now().instrument(info_span!("detached")));
            };
            request = timed(|| block_on(work.instrument(info_span!("request"))));
            later = timed(|| block_on(detached.unwrap()));
        });
        assert_between(extent(&mut trace, "request").1, request);
        assert_between(extent(&mut trace, "detached").1, later);
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn the_loser_of_a_select_moves_out_of_its_parent_with_its_children() {
    let (mut request, mut later) = ((0, 0), (0, 0));
    let mut trace = record(|| {
        let (finish, finished) = tokio::sync::oneshot::channel();
        let mut loser = None;
        let work = async {
            yield_now().await;
            let slow = async { finished.instrument(info_span!("inner")).await.unwrap() };
            let slow = loser.insert(Box::pin(slow.instrument(info_span!("slow", id = 7))));
            let quick = async {
                for _ in 0..3 {
                    yield_now().await;
                }
            };
            tokio::select! { biased; () = slow => unreachable!(), () = quick => () }
        };
        request = timed(|| block_on(work.instrument(info_span!("request"))));
        finish.send(()).unwrap();
        later = timed(|| block_on(loser.unwrap()));
    });
    assert_between(extent(&mut trace, "request").1, request);
    for name in ["slow", "inner"] {
        let (start, end) = extent(&mut trace, name);
        assert_between(start, request);
        assert_between(end, later);
    }
    let bars = |is_cut| format!("{IS_BAR} and {} is {is_cut}", argument("cut"));
    assert_eq!(trace.tree(&bars("null")), ["request", "slow", "  inner"]);
    assert_eq!(trace.tree(&bars("not null")), ["  slow", "    inner"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_bar_lasts_until_the_last_exit_on_any_thread() {
    let mut exit = (0, 0);
    let mut trace = record(|| {
        let span = info_span!("shared");
        let outer = span.enter();
        timed(|| std::thread::scope(|scope| _ = scope.spawn(|| span.in_scope(|| ()))));
        exit = timed(|| drop(outer));
    });
    assert_between(extent(&mut trace, "shared").1, exit);
}

#[test]
#[ignore = "needs the trace processor"]
fn bars_that_are_too_deep_for_the_viewer_start_a_new_track() {
    fn descend(levels: u32) {
        let span = info_span!("level");
        span.in_scope(|| ());
        span.in_scope(|| (levels > 1).then(|| descend(levels - 1)));
    }
    let turn = turn();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    descend(600);
    session.finish().unwrap();
    // Slices that deep on the thread's own track count as lost.
    let mut trace = Trace::load_lossy(turn.path("trace"));
    assert_eq!(trace.count(&format!("slice where {IS_BAR} and dur > 0")), 600);
    assert_eq!(trace.count("slice where dur < 0"), 0);
}
