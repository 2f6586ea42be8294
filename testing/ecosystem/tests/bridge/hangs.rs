//! Instrumented futures that never end, in a flight recorder.

use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use solco::__private::Buffer;
use solco::{Session, Triggers, trace_task};
use solco_format::stuck::OpenSlice;
use solco_test_support::{Decoded, Turn, assert_between, boot_nanos, eventually};
use tracing::{Instrument, info_span};

use crate::common::turn;

fn outline(slices: &[OpenSlice]) -> String {
    let each = slices.iter().map(|it| format!("{}({})", it.name, outline(&it.inside)));
    each.collect::<Vec<_>>().join(" ").replace("()", "")
}

fn stuck(turn: &Turn) -> Vec<OpenSlice> {
    Buffer::open(&turn.path("buffer")).unwrap().stuck().unwrap().others
}

#[test]
fn a_request_that_awaits_a_query_shows_however_often_it_was_polled() {
    for polls in [1, 2, 3] {
        let turn = turn();
        let triggers = Triggers::new(turn.path("slow")).on_slow("query", Duration::from_millis(1));
        let builder = Session::builder().shared_memory(turn.path("buffer"), 1 << 20);
        let session = builder.triggers(triggers).start().unwrap();
        let _on_thread = info_span!("main").entered();
        let query = || pending::<()>().instrument(info_span!("query", table = "users"));
        let request = async { query().await }.instrument(info_span!("request", id = 7));
        let mut task = Box::pin(trace_task!("t", "connection").wrap(request));
        let mut poll = || task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending();
        let (before, _, after) = (boot_nanos(), poll(), boot_nanos());
        assert!((1..polls).all(|_| poll()));

        eventually("all show", || outline(&stuck(&turn)) == "connection(request(query))");
        let arguments = &stuck(&turn)[0].inside[0].inside[0].arguments;
        assert!(arguments.iter().any(|it| it.key == "table" && it.value == "users"));

        (0..100_000).for_each(|_| drop(solco::trace_scope!("t", "filler")));
        session.snapshot(turn.path("snapshot")).unwrap();
        let trace = Decoded::load(turn.path("snapshot"));
        let bars = trace.slices_where(|it| !it.is_on_thread());
        assert_eq!(
            trace.tree_where(|it| !it.is_on_thread()),
            ["connection…", "request…", "  query…"]
        );
        assert_eq!(trace.count(|it| it.name == "poll connection"), 0);
        bars.iter().for_each(|bar| assert_between(bar.start, (before, after)));

        drop(task);
        session.flush().unwrap();
        assert_eq!(outline(&stuck(&turn)), "");
        assert_eq!(session.finish().unwrap().snapshots.len(), 1);
    }
}

#[test]
fn a_span_that_is_never_entered_again_ends_at_its_exit() {
    let turn = turn();
    let session = Session::builder().shared_memory(turn.path("buffer"), 1 << 20).start().unwrap();
    let span = info_span!("kept");
    let (before, (), after) = (boot_nanos(), span.in_scope(|| ()), boot_nanos());
    eventually("it shows", || outline(&stuck(&turn)) == "kept");
    drop(span);
    session.snapshot(turn.path("snapshot")).unwrap();
    let trace = Decoded::load(turn.path("snapshot"));
    assert_between(trace.slices_where(|it| !it.is_on_thread())[0].end.unwrap(), (before, after));
}

#[test]
fn an_output_that_joins_a_plain_file_has_a_future_that_was_polled_once() {
    let turn = turn();
    let session = Session::builder().file(turn.path("main")).start().unwrap();
    let query = || pending::<()>().instrument(info_span!("query"));
    let mut request = Box::pin(async { query().await }.instrument(info_span!("request")));
    assert!(request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    session.add_output(solco::Output::file(turn.path("late"))).unwrap().finish().unwrap();
    assert_eq!(Decoded::load(turn.path("late")).tree(), ["request…", "  query…"]);
}
