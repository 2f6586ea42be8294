//! The trace ids of `tracing` spans, with and without tracing-opentelemetry.

use opentelemetry::trace::{TraceContextExt, TracerProvider};
use solco::TraceContext;
use solco::read::record;
use tracing::info_span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

#[test]
fn a_root_span_keeps_its_trace_between_its_entries_and_threads() {
    let dispatch =
        tracing::Dispatch::new(tracing_subscriber::registry().with(solco::tracing::layer()));
    let _default = tracing::dispatcher::set_default(&dispatch);
    let id = || TraceContext::current().trace_id();
    let work = || {
        let root = info_span!("root");
        let (first, child) = root.in_scope(|| (id(), info_span!("child")));
        let elsewhere = || tracing::dispatcher::with_default(&dispatch, || child.in_scope(id));
        assert_eq!(
            [root.in_scope(id), std::thread::scope(|it| it.spawn(elsewhere).join().unwrap())],
            [first; 2]
        );
        assert_ne!(info_span!("other").in_scope(id), first);
    };
    record(work).unwrap();
}

#[test]
fn with_opentelemetry_its_ids_are_used_in_either_order_of_the_layers() {
    let tracer = opentelemetry_sdk::trace::SdkTracerProvider::builder().build().tracer("test");
    let registry = tracing_subscriber::registry;
    let orders = [
        tracing::Dispatch::new(
            registry()
                .with(tracing_opentelemetry::layer().with_tracer(tracer.clone()))
                .with(solco::tracing::layer()),
        ),
        tracing::Dispatch::new(
            registry()
                .with(solco::tracing::layer())
                .with(tracing_opentelemetry::layer().with_tracer(tracer)),
        ),
    ];
    for dispatch in orders {
        let _default = tracing::dispatcher::set_default(&dispatch);
        let work = || {
            let _request = info_span!("request").entered();
            let call = info_span!("call").entered();
            let theirs = call.context().span().span_context().clone();
            assert_eq!(
                TraceContext::current().to_string(),
                format!("00-{}-{}-01", theirs.trace_id(), theirs.span_id())
            );
            u128::from_be_bytes(theirs.trace_id().to_bytes())
        };
        let (theirs, mut reader) = record(work).unwrap();
        assert_eq!(
            reader.slices().find(|it| it.name() == "request").unwrap().trace_id(),
            Some(theirs)
        );
    }
}
