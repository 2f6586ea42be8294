//! The public macros. `grammar` parses their input.

/// Records a scope: a slice on this thread's track, from here to the end of the enclosing block.
///
/// Every macro takes `category, name, arguments; options`:
///
/// - The category is a constant `&str`. Sessions filter by it.
/// - The name is a literal, or any [`Name`](crate::Name), such as `format_args!(..)`.
/// - An argument is `key = value` for a [`Value`](crate::Value), `key = ?value` for `Debug` or
///   `key = %value` for `Display`. An expression alone is its own key, as in `index`, `user.id`
///   or `block.len()`. Any other key can be written as a string literal.
/// - The options `flow = ..` and `flow_end = ..` draw arrows: see [`Flow`](crate::Flow).
/// - The option `parent = ..` says which slice on another thread the work is for: see
///   [`Parent`](crate::Parent).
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
/// A scope belongs to its thread, so it must not be open at an `.await`. Use
/// [`trace_span!`](crate::trace_span) there.
#[macro_export]
macro_rules! trace_event {
    ($($input:tt)+) => {
        let _use_trace_span_across_await = $crate::trace_scope!($($input)+);
    };
}

/// Records a scope as [`trace_event!`] does, and returns its guard, a [`Scope`](crate::Scope).
/// Use the guard to add arguments later, or drop it to end the scope early.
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

/// Begins a span: a slice that is tied to no thread. It ends when its [`Span`](crate::Span) is
/// dropped, on any thread and in any order, so it may be held across `.await`.
///
/// A span that starts inside a traced task is drawn with that task. Any other is drawn on a track
/// that has the span's name.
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

/// Records a slice whose times were measured elsewhere.
///
/// It needs the option `at = start..end`, with two [`Timestamp`](crate::Timestamp)s or two
/// `Instant`s. The slice is drawn on a track that has its name, or on the [`Track`](crate::Track)
/// that the option `track = &track` names. The rest of the input is as for [`trace_event!`].
///
/// The slice is made at least a nanosecond long. If it ends before it starts, or more than 146
/// years after boot, it is left out and counted as lost.
///
/// ```
/// use std::time::Duration;
/// use solco::{Timestamp, Track, trace_slice};
///
/// let (disk, end) = (Track::new("disk 0"), Timestamp::now());
/// let start = end - Duration::from_millis(3);
/// trace_slice!("io", "transfer", bytes = 4096; at = start..end, track = &disk);
/// ```
#[macro_export]
macro_rules! trace_slice {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Slice, $category) $($rest)+)
    };
}

/// Describes a [`Task`](crate::Task), which then wraps a future for any executor.
///
/// The trace shows the task as a bar, from its first poll until it completes or is cancelled. Each
/// poll is a slice on the thread that ran it, and an arrow leads from here to the first poll.
///
/// The input is as for [`trace_span!`], with two more options:
///
/// - `polls = false` leaves the polls out, and records only the bar.
/// - `wakes = true` adds an arrow from each wake-up to the poll that it caused, and the delay between them.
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

/// Records an instant: a moment on this thread's track, or on the track that the option
/// `track = &track` names. The rest of the input is as for [`trace_event!`].
///
/// ```
/// let error = "x".parse::<u32>().unwrap_err();
/// solco::trace_instant!("config", "bad value", ?error, line = 12);
/// ```
///
/// The option `at = time` records it at a [`Timestamp`](crate::Timestamp) or an `Instant`, in place
/// of now. If that is more than 146 years after boot, it is left out and counted as lost.
///
/// ```
/// let arrival = std::time::Instant::now();
/// solco::trace_instant!("net", "packet", bytes = 1500; at = arrival);
/// ```
#[macro_export]
macro_rules! trace_instant {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Instant, $category) $($rest)+)
    };
}

/// Records a sample of a counter: `category, name, value; options`.
///
/// The value is a [`CounterValue`](crate::CounterValue). Samples of one category and name form
/// one graph, whichever thread records them. The options are:
///
/// - `unit = ..`, a [`Unit`](crate::Unit).
/// - `track = &track`, which puts the graph under a [`Track`](crate::Track).
/// - `at = time`, which gives the sample's time, as for [`trace_instant!`].
///
/// ```
/// use solco::{Unit, trace_counter};
///
/// trace_counter!("cache", "hit rate", 0.93);
/// trace_counter!("cache", "size", 4096; unit = Unit::Bytes);
/// trace_counter!("sensor", "temperature", 21.5; at = solco::Timestamp::now());
/// ```
#[macro_export]
macro_rules! trace_counter {
    ($category:expr, $($rest:tt)+) => {
        $crate::__event!(@name (Counter, $category) $($rest)+)
    };
}

/// Ends one frame and starts the next. Frames of one name are drawn on a track with that name.
///
/// The input is as for [`trace_event!`], and the arguments belong to the frame that starts.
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

/// Whether a session is recording this category. Use it to skip work that only the trace needs.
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
