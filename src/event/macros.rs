//! The public macros. `grammar` parses their input.

/// Records a slice on this thread's track, from here to the end of the enclosing scope.
///
/// Every macro takes `category, name, arguments; options`:
///
/// - The category is a constant `&str`. Sessions filter by it.
/// - The name is a literal, or any [`Name`](crate::Name), such as `format_args!(..)`.
/// - An argument is `key = value` for a [`Value`](crate::Value), `key = ?value` for `Debug` or
///   `key = %value` for `Display`. A variable alone is its own key, and a key may be a literal.
/// - The options `flow = ..` and `flow_end = ..` draw arrows: see [`Flow`](crate::Flow).
///
/// Nothing after the category is evaluated unless the category is on.
///
/// ```
/// use solco::trace_event;
///
/// fn decode(block: &[u8], index: u32, path: &std::path::Path) {
///     trace_event!("codec", "decode", bytes = block.len(), index, file = %path.display());
///     trace_event!("codec", format_args!("block {index}"), "http.status" = 200);
/// }
/// ```
///
/// The slice belongs to this thread, so it must not be open at an `.await`. Use
/// [`trace_span!`](crate::trace_span) there.
#[macro_export]
macro_rules! trace_event {
    ($($input:tt)+) => {
        let _use_trace_span_across_await = $crate::trace_scope!($($input)+);
    };
}

/// Like [`trace_event!`], but gives the guard, a [`Scope`](crate::Scope), which ends the slice
/// when it is dropped.
///
/// ```
/// let scope = solco::trace_scope!("db", "query", table = "users");
/// let rows = 3;
/// scope.arg("rows", rows);
/// drop(scope);
/// ```
#[macro_export]
macro_rules! trace_scope {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Scope, $category) $($rest)+)
    };
}

/// Begins a slice that ends when its [`Span`](crate::Span) is dropped, on any thread and in any
/// order. It may be held across `.await`.
///
/// Inside a traced task it is drawn with that task, and otherwise on a track named after it.
/// The option `track = &track` puts it on a [`Track`](crate::Track). The rest of the input is as
/// for [`trace_event!`].
///
/// ```
/// async fn send(batch: &[u8]) {
///     let _span = solco::trace_span!("net", "send", bytes = batch.len());
///     std::future::ready(()).await;
/// }
/// ```
#[macro_export]
macro_rules! trace_span {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Span, $category) $($rest)+)
    };
}

/// Describes a [`Task`](crate::Task), which then wraps a future for any executor.
///
/// The trace shows a bar from the first poll to completion or cancellation, each poll as a
/// slice on its thread, and an arrow from here to the first poll. Besides the input of
/// [`trace_span!`] it takes the options `polls = false`, for the bar alone, and `wakes = true`,
/// for an arrow from each wake-up to the poll that it caused.
///
/// ```
/// let request = solco::trace_task!("net", "request", id = 7; wakes = true).wrap(async { 200 });
/// assert_eq!(futures::executor::block_on(request), 200);
/// ```
#[macro_export]
macro_rules! trace_task {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Task, $category) $($rest)+)
    };
}

/// Records a moment on this thread's track, or on the one given by `track = &track`. The rest
/// of the input is as for [`trace_event!`].
///
/// ```
/// let error = "x".parse::<u32>().unwrap_err();
/// solco::trace_instant!("config", "bad value", ?error, line = 12);
/// ```
#[macro_export]
macro_rules! trace_instant {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Instant, $category) $($rest)+)
    };
}

/// Records a sample of a counter: `category, name, value; options`.
///
/// The value is a [`CounterValue`](crate::CounterValue). Samples of one name form one graph,
/// whichever thread records them. The options are `unit = ..`, a [`Unit`](crate::Unit), and
/// `track = &track`, which puts the graph under a [`Track`](crate::Track).
///
/// ```
/// use solco::{Unit, trace_counter};
///
/// trace_counter!("cache", "hit rate", 0.93);
/// trace_counter!("cache", "size", 4096; unit = Unit::Bytes);
/// ```
#[macro_export]
macro_rules! trace_counter {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Counter, $category) $($rest)+)
    };
}

/// Ends one frame and starts the next, on a track of that name. Arguments belong to the frame
/// that starts. The input is as for [`trace_event!`].
///
/// ```
/// for number in 0..3 {
///     solco::trace_frame!("render", "frame", number);
/// }
/// ```
#[macro_export]
macro_rules! trace_frame {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Frame, $category) $($rest)+)
    };
}

/// Whether a session is recording this category.
///
/// ```
/// if solco::trace_enabled!("heap") {
///     let live: usize = [16, 48].iter().sum();
///     solco::trace_counter!("heap", "live", live);
/// }
/// ```
#[macro_export]
macro_rules! trace_enabled {
    ($category:expr $(,)?) => {
        $crate::__callsite!(new, $category, "", []).enabled().is_some()
    };
}
