//! Finds the W3C trace that the code which is running is part of.

use std::cell::Cell;
use std::sync::OnceLock;

use crate::event::task;
use crate::record::traces::{self, Trace};

/// Gives the trace of this thread's `tracing` span, if it is in one.
pub(crate) static OF_TRACING_SPAN: OnceLock<fn() -> Option<Trace>> = OnceLock::new();

thread_local!(static SERVED: Cell<Option<Trace>> = const { Cell::new(None) });

/// Calls `work` as a part of `trace`, whether or not anything is recorded.
#[cfg(feature = "tower")]
pub(crate) fn serve<R>(trace: Trace, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Trace>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SERVED.set(self.0);
        }
    }
    let _restore = Restore(SERVED.replace(Some(trace)));
    work()
}

/// That of the innermost scope or task which has one.
#[inline(always)]
pub(crate) fn known() -> Option<Trace> {
    let (task, of_task) = task::current_trace();
    traces::of_scope(task).or(of_task)
}

/// The same, or else that of the request that is being served.
#[cfg(feature = "tracing")]
#[inline(always)]
pub(crate) fn known_or_served() -> Option<Trace> {
    known().filter(|it| it.is_given()).or(SERVED.get()).or_else(known)
}

/// The same as `known`, or else that of the thread's outermost scope.
#[inline(always)]
pub(in crate::event) fn known_or_new() -> Trace {
    known().unwrap_or_else(traces::begin_implicit)
}

#[cfg(feature = "opentelemetry")]
pub(super) fn of_opentelemetry() -> Option<(Trace, u64)> {
    use opentelemetry::trace::TraceContextExt;
    opentelemetry::Context::map_current(|context| {
        let span = context.span();
        let ids = Some(span.span_context()).filter(|it| it.is_valid())?;
        let trace = Trace::with_id(
            u128::from_be_bytes(ids.trace_id().to_bytes()),
            ids.trace_flags().to_u8(),
            0,
        );
        Some((trace, u64::from_be_bytes(ids.span_id().to_bytes())))
    })
}

/// The trace for a context, and its span id if that is not solco's to choose. `of_slice` is what a `Parent` has.
#[inline]
pub(super) fn of_context(of_slice: Option<Trace>) -> (Trace, Option<u64>) {
    #[cfg(feature = "opentelemetry")]
    if let Some((trace, span_id)) = of_opentelemetry() {
        return (trace, Some(span_id));
    }
    if let Some(given) = of_slice.filter(|it| it.is_given()).or(SERVED.get()) {
        return (given, None);
    }
    let own = OF_TRACING_SPAN.get().and_then(|find| find()).or(of_slice);
    (own.unwrap_or_else(|| Trace::beginning_at(super::new_id()).unsampled()), None)
}
