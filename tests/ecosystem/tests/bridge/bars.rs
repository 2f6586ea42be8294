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
