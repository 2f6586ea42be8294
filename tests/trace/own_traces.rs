//! `solco::read::record`.

use std::sync::Barrier;

use futures::executor::block_on;
use solco::Parent;
use solco::prelude::*;
use solco::read::{Item, Reader, record, record_async};
use solco_test_support::{Decoded, Turn};

fn contents(mut reader: Reader) -> Vec<String> {
    let line = |item| match item {
        Item::Slice(slice) if !slice.name().contains(' ') => {
            Some(format!("{}={}", slice.name(), slice.argument("test")?))
        }
        Item::Counter(sample) => Some(format!("{}={}", sample.name(), sample.value)),
        _ => None,
    };
    let mut lines: Vec<_> = reader.by_ref().filter_map(line).collect();
    assert_eq!(reader.warnings(), [""; 0]);
    lines.sort();
    lines
}

fn work(test: u32, together: &Barrier) {
    trace_instant!("t", "instant", test);
    together.wait();
    let (parent, task) = (Parent::current(), trace_task!("t", "task", test).wrap(async {}));
    drop(trace_span!("t", "span", test));
    trace_counter!("t", "here", test);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            trace_instant!("t", "stranger", test);
            block_on(task);
            trace_event!("t", "delegated", test; parent = parent);
            trace_counter!("t", "there", test);
        });
    });
    together.wait();
}

fn run_side_by_side() {
    let together = &Barrier::new(4);
    std::thread::scope(|threads| {
        for test in 0..4 {
            threads.spawn(move || {
                trace_instant!("t", "before", test);
                let ((), reader) = record(|| work(test, together)).unwrap();
                let names = ["delegated", "here", "instant", "span", "task", "there"];
                assert_eq!(contents(reader), names.map(|name| format!("{name}={test}")));
            });
        }
    });
}

#[test]
fn each_test_has_its_own_work_and_no_others() {
    let turn = Turn::take();
    run_side_by_side();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    run_side_by_side();
    session.finish().unwrap();
    let trace = Decoded::load(turn.path("trace"));
    assert_eq!([trace.named("delegated").len(), trace.named("begin").len()], [4, 0]);
}

#[test]
fn an_async_test_has_nothing_of_the_tasks_beside_it() {
    let _turn = Turn::take();
    let test = |test: u32| {
        record_async(async move {
            for _ in 0..2 {
                trace_instant!("t", "step", test);
                tokio::task::yield_now().await;
            }
            tokio::spawn(trace_task!("t", "spawned", test).wrap(async {})).await.unwrap();
            test
        })
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let (one, two) = runtime
        .block_on(async { tokio::join!(test(1), async { tokio::spawn(test(2)).await.unwrap() }) });
    for (test, reader) in [one.unwrap(), two.unwrap()] {
        assert_eq!(
            contents(reader),
            ["spawned", "step", "step"].map(|name| format!("{name}={test}"))
        );
    }
}

#[test]
fn a_panic_leaves_no_session_and_a_session_that_ends_early_is_an_error() {
    let turn = Turn::take();
    assert!(std::panic::catch_unwind(|| record(|| panic!("the test fails"))).is_err());
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    assert!(record(|| session.finish().unwrap()).is_err());
}
