use std::sync::mpsc;

use solco::prelude::*;
use solco_test_support::{Trace, Turn, eventually};
use tokio::runtime::Builder;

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

#[test]
fn a_session_can_refuse_wake_delays_and_a_runtime_that_is_gone_is_let_go() {
    let mut trace = record_with(Session::builder().wake_delays(false), || {
        let kept = std::sync::Arc::new(());
        let (copy, mut builder) = (std::sync::Arc::clone(&kept), Builder::new_current_thread());
        // The runtime's shared part owns this closure.
        builder.on_thread_park(move || _ = &copy);
        let runtime = builder.build().unwrap();
        solco::watch_tokio(runtime.handle());
        runtime.block_on(trace_task!("t", "task").wrap(tokio::task::yield_now()));
        drop((builder, runtime));
        eventually("the runtime is freed", || std::sync::Arc::strong_count(&kept) == 1);
    });
    assert_eq!(trace.count("slice where name = 'task'"), 1);
    assert_eq!(trace.count("args where key = 'debug.wake_delay_ns'"), 0);
}
