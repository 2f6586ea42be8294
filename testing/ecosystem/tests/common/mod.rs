//! Records a test's work and loads the result.
#![allow(dead_code)]

use std::sync::Once;

use solco::{Report, Session, SessionBuilder};
use solco_test_support::{Trace, Turn};
use tracing_subscriber::prelude::*;

/// Waits for the test's turn, with the layer installed as an application would.
pub fn turn() -> Turn {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing_subscriber::registry().with(solco::tracing::layer()).init());
    Turn::take()
}

pub fn record_in(turn: &Turn, builder: SessionBuilder, work: impl FnOnce()) -> (Trace, Report) {
    let path = turn.path("test.perfetto-trace");
    let session = builder.file(&path).start().unwrap();
    work();
    let report = session.finish().unwrap();
    (Trace::load(path), report)
}

/// The trace of `work`, which must lose and misnest nothing.
pub fn record_with(builder: SessionBuilder, work: impl FnOnce()) -> Trace {
    let (trace, report) = record_in(&turn(), builder, work);
    assert!(report.is_clean(), "{report}");
    trace
}

pub fn record(work: impl FnOnce()) -> Trace {
    record_with(Session::builder(), work)
}

/// Conditions on `slice`.
pub const ON_THREAD: &str = "track_id in (select id from thread_track)";
pub const IS_BAR: &str = "track_id not in (select id from thread_track)";

/// A table of the slices on threads, with the name of each one's `thread`.
pub const THREAD_SLICES: &str = "(select slice.*, thread.name as thread from slice
    join thread_track on track_id = thread_track.id join thread using (utid))";

/// An SQL expression for a slice's argument.
pub fn argument(key: &str) -> String {
    format!("extract_arg(arg_set_id, 'debug.{key}')")
}

/// The sorted `key=value` arguments of each slice that meets `condition`, but for its `span_id`.
pub fn arguments(trace: &mut Trace, condition: &str) -> Vec<String> {
    trace.rows(&format!(
        "select (select group_concat(pair, ' ') from (
           select substr(key, 7) || '=' || display_value as pair from args
           where arg_set_id = slice.arg_set_id and key glob 'debug.*' and key != 'debug.span_id'
           order by key)) as pairs
         from slice where {condition} order by ts"
    ))
}
