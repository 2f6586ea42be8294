//! The layer among sessions, filters, other layers and solco's own macros.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use solco::{Session, trace_event, trace_instant};
use tracing::{debug_span, info, info_span};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::common::*;

#[test]
#[ignore = "needs the trace processor"]
fn spans_and_macros_nest_in_each_other() {
    let mut trace = record(|| {
        trace_event!("app", "macro");
        let _span = info_span!("span").entered();
        trace_event!("app", "inner macro");
        info!("event");
    });
    assert_eq!(trace.tree("true"), ["macro", "  span", "    inner macro", "      event"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn the_filter_matches_targets_and_what_is_off_is_not_formatted() {
    struct Unseen;
    impl std::fmt::Debug for Unseen {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("formatted while its category was off")
        }
    }
    let mut trace = record_with(Session::builder().categories("db*, -db::pool"), || {
        let span = info_span!(target: "net", "off", value = ?Unseen).entered();
        span.record("value", tracing::field::debug(Unseen));
        let _span = info_span!(target: "db::query", "span").entered();
        info!(target: "db::pool", "{Unseen:?}");
        log::info!(target: "net", "{Unseen:?}");
        log::info!(target: "db", "log");
        trace_instant!("db", "macro");
    });
    assert_eq!(trace.tree("true"), ["span", "  log", "  macro"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_span_may_outlive_sessions() {
    let turn = turn();
    let span = info_span!("system", size = 1, otel.name = "steer");
    let entered_before = info_span!("before").entered();
    let (mut first, _) = record_in(&turn, Session::builder(), || {
        drop(entered_before);
        (0..2).for_each(|_| span.in_scope(|| ()));
    });
    span.in_scope(|| ());
    let (mut second, _) = record_in(&turn, Session::builder(), move || {
        trace_instant!("test", "start");
        (0..2).for_each(|_| span.in_scope(|| ()));
    });
    assert_eq!(first.tree(ON_THREAD), ["steer", "steer"]);
    assert_eq!(first.tree(IS_BAR), ["steer…"]);
    assert_eq!(second.tree("true"), ["start", "steer", "steer", "steer"]);
}

#[test]
#[ignore = "needs the trace processor"]
fn other_layers_see_everything_and_a_layer_filter_applies() {
    struct Count(Arc<AtomicUsize>);
    impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Count {
        fn on_enter(&self, _: &tracing::Id, _: tracing_subscriber::layer::Context<'_, S>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    let entries = Arc::new(AtomicUsize::new(0));
    let mut trace = record_with(Session::builder().categories("-hidden"), || {
        let layer = solco::tracing::layer().with_filter(LevelFilter::INFO);
        let subscriber = tracing_subscriber::registry().with(layer).with(Count(entries.clone()));
        let _default = subscriber.set_default();
        let _outer = info_span!("outer").entered();
        let _verbose = debug_span!("verbose").entered();
        let _hidden = info_span!(target: "hidden", "hidden").entered();
        let _inner = info_span!("inner").entered();
    });
    assert_eq!(trace.tree("true"), ["outer", "  inner"]);
    assert_eq!(entries.load(Relaxed), 4);
}

#[test]
#[ignore = "needs the trace processor"]
fn a_panic_ends_the_slices_that_it_unwinds_through() {
    let mut trace = record(|| {
        let failing = || info_span!("failing").in_scope(|| std::panic::resume_unwind(Box::new(())));
        assert!(std::panic::catch_unwind(failing).is_err());
        info_span!("next").in_scope(|| ());
    });
    assert_eq!(trace.tree("true"), ["failing", "next"]);
}
