use std::sync::{Arc, Weak, mpsc};

use solco::prelude::*;
use solco_test_support::{Trace, Turn, eventually};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::common::{THREAD_SLICES, argument};
use crate::record_with;

fn largest(trace: &mut Trace, counter: &str) -> f64 {
    trace.one(&format!(
        "select max(value) from counter join counter_track t on t.id = track_id where name = '{counter}'"
    ))
}

#[test]
fn a_blocked_runtime_shows_its_queue_and_an_idle_one_its_parking() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let mut builder = Builder::new_multi_thread();
    let runtime = solco::build_tokio(builder.worker_threads(1).thread_name("worker")).unwrap();
    let metrics = runtime.metrics();
    let sample = || (0..2).for_each(|_| session.flush().unwrap());
    let is_idle =
        || metrics.global_queue_depth() == 0 && metrics.worker_park_unpark_count(0) % 2 == 1;
    let (wake, woken) = tokio::sync::oneshot::channel::<()>();
    let sleeper = runtime.spawn(trace_task!("t", "sleeper").wrap(woken));
    eventually("the worker parks", is_idle);
    sample();

    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    runtime.spawn(async move { (enter.send(()), released.recv()) });
    entered.recv().unwrap();
    wake.send(()).unwrap();
    let blocked = trace_scope!("t", "blocked");
    (0..6).for_each(|_| drop(runtime.spawn(async {})));
    sample();
    drop((blocked, release));
    runtime.block_on(sleeper).unwrap().unwrap();
    drop(runtime);
    assert!(session.finish().unwrap().is_clean());

    let mut trace = Trace::load(turn.path("trace"));
    let counters = ["global queue depth", "alive tasks", "parked workers"];
    assert_eq!(counters.map(|name| largest(&mut trace, name)), [7.0, 8.0, 1.0]);
    assert!(trace.count(&format!("{THREAD_SLICES} where name = 'park' and thread = 'worker'")) > 0);
    assert_eq!(trace.count("slice where dur < 0"), 0);
    let delay: u64 = trace
        .one(&format!("select {} from slice where name = 'sleeper'", argument("wake_delay_ns")));
    assert!(delay >= trace.one::<u64>("select dur from slice where name = 'blocked'"), "{delay}");
}

/// A watched runtime, and something that lives for as long as its memory and descriptors do.
fn watched(mut builder: Builder) -> (Runtime, Weak<()>) {
    let kept = Arc::new(());
    let witness = Arc::downgrade(&kept);
    // The runtime's shared part owns this closure.
    let runtime = builder.enable_all().on_thread_park(move || _ = &kept).build().unwrap();
    solco::watch_tokio(runtime.handle());
    (runtime, witness)
}

fn both_kinds() -> [Builder; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
}

async fn park() {
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
}

#[test]
fn a_watched_runtime_has_only_the_programs_tasks() {
    let _turn = Turn::take();
    for mut builder in both_kinds() {
        assert_eq!(solco::build_tokio(&mut builder).unwrap().metrics().num_alive_tasks(), 0);
        assert_eq!(watched(builder).0.metrics().num_alive_tasks(), 0);
    }
}

#[test]
fn a_session_can_refuse_wake_delays_and_a_runtime_that_is_gone_is_let_go() {
    let mut trace = record_with(Session::builder().wake_delays(false), || {
        let witnesses = both_kinds().map(|builder| {
            let (runtime, witness) = watched(builder);
            runtime.spawn(std::future::pending::<()>());
            runtime.block_on(trace_task!("t", "task").wrap(park()));
            witness
        });
        eventually("both are freed", || witnesses.iter().all(|it| it.strong_count() == 0));
    });
    assert_eq!(trace.count("slice where name = 'task'"), 2);
    assert_eq!(trace.count("args where key = 'debug.wake_delay_ns'"), 0);
}

#[test]
fn without_a_session_few_runtimes_that_are_gone_are_kept() {
    let _turn = Turn::take();
    let witnesses: Vec<_> = (0..200).map(|_| watched(Builder::new_current_thread()).1).collect();
    let kept = witnesses.iter().filter(|it| it.strong_count() != 0).count();
    assert!(kept <= 33, "{kept}");
}

#[test]
fn runtimes_that_idle_for_longer_than_a_dropped_one_is_kept_still_have_counters() {
    let turn = Turn::take();
    let session = Session::builder().file(turn.path("trace")).start().unwrap();
    let built = solco::build_tokio(Builder::new_current_thread().enable_all()).unwrap();
    let entered = Builder::new_current_thread().enable_all().build().unwrap();
    entered.block_on(async { solco::watch_tokio(&Handle::current()) });
    let (threaded, _) = watched(Builder::new_multi_thread());
    let (_, dropped) = watched(Builder::new_current_thread());
    eventually("the dropped one is freed", || dropped.strong_count() == 0);

    for (runtime, tasks) in [(&built, 11), (&entered, 12), (&threaded, 13)] {
        (0..tasks).for_each(|_| drop(runtime.spawn(std::future::pending::<()>())));
        let parks = runtime.metrics().worker_park_count(0);
        eventually("it parks", || {
            runtime.block_on(park());
            runtime.metrics().worker_park_count(0) > parks
        });
    }
    (0..2).for_each(|_| session.flush().unwrap());
    assert!(session.finish().unwrap().is_clean());
    let peaks = Trace::load(turn.path("trace")).rows::<f64>(
        "select max(value) as peak from counter join counter_track t on t.id = track_id \
         where name = 'alive tasks' group by t.id having peak > 0 order by peak",
    );
    assert_eq!(peaks, [11.0, 12.0, 13.0]);
}
